//! Whose jobs each user may see, according to the settings and the scheduler.

use std::sync::RwLock;

use config::ServeConfig;
use model::Viewer;
use scheduler::Roles;

pub(crate) struct AccessPolicy {
    settings: ServeConfig,
    roles: RwLock<Roles>,
}

impl AccessPolicy {
    pub fn new(settings: ServeConfig) -> Self {
        Self { settings, roles: RwLock::default() }
    }

    pub fn set_roles(&self, roles: Roles) {
        *self.roles.write().expect("no thread panics with the lock") = roles;
    }

    /// Returns `None` for a user who may see every job. May block on the name service.
    pub fn get_viewer(&self, user: &str) -> Option<Viewer> {
        let is_support = self.settings.support_group.as_ref().is_some_and(|group| collector::is_in_group(user, group));
        let roles = self.roles.read().expect("no thread panics with the lock");
        if is_support || user == "root" || self.settings.admins.iter().chain(&roles.admins).any(|admin| admin == user) {
            return None;
        }
        let scheduler_accounts = roles.coordinators.iter().filter(|role| role.user == user).map(|role| &role.account);
        let configured_accounts = self.settings.coordinators.get(user).into_iter().flatten();
        Some(Viewer { user: user.into(), accounts: scheduler_accounts.chain(configured_accounts).cloned().collect() })
    }
}
