//! Queries the accounting database's users, accounts and settings with sacctmgr.

use super::config::parse_settings;
use super::environment::create_command;
use crate::client::{AccountParents, Coordinator, Roles};
use crate::command::{get_command_timeout, run_command};
use crate::error::Result;

fn run_show(arguments: &[&str]) -> Result<String> {
    run_command(create_command("sacctmgr").args(["-n", "-P", "show"]).args(arguments), get_command_timeout())
}

/// Whether `PrivateData` in slurmdbd.conf is known to include jobs.
pub(super) fn has_private_jobs() -> bool {
    run_show(&["config"])
        .is_ok_and(|output| parse_settings(&output).get("PrivateData").is_some_and(|value| value.contains("jobs")))
}

/// Whether `user` is known to be an operator or an administrator.
pub(super) fn is_admin(user: &str) -> bool {
    run_show(&["user", user, "format=AdminLevel"]).is_ok_and(|level| !matches!(level.trim(), "" | "None"))
}

pub(super) fn query_account_parents() -> Result<AccountParents> {
    let output = run_show(&["assoc", "format=Account,ParentName"])?;
    let rows = output.lines().filter_map(|line| line.split_once('|')).filter(|(_, parent)| !parent.is_empty());
    Ok(rows.map(|(account, parent)| (account.into(), parent.into())).collect())
}

pub(super) fn query_roles() -> Result<Roles> {
    let output = run_show(&["user", "withcoord", "format=User,AdminLevel,Coordinators"])?;
    let mut roles = Roles::default();
    for line in output.lines() {
        let [user, admin_level, accounts] = line.split('|').collect::<Vec<_>>()[..] else { continue };
        if matches!(admin_level, "Operator" | "Administrator") {
            roles.admins.push(user.into());
        }
        for account in accounts.split_terminator(',') {
            roles.coordinators.push(Coordinator { user: user.into(), account: account.into() });
        }
    }
    Ok(roles)
}
