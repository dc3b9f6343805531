//! Runs the launcher process of one route, and reads its output.

use std::io::{self, BufRead, BufReader};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::Sender;

use model::Text;
use scheduler::launcher::{LaunchRequest, Route};

use crate::protocol::{NodeMessage, ProbeRequest, ProbeTask, parse_message};
use crate::target::JobTarget;

const SSH_OPTIONS: [&str; 5] =
    ["BatchMode=yes", "ConnectTimeout=5", "LogLevel=ERROR", "ServerAliveInterval=15", "ClearAllForwardings=yes"];
const READER_STACK_BYTES: usize = 128 << 10;

/// What a launcher's reader thread reports.
pub(crate) enum LauncherEvent {
    Message(NodeMessage),
    Exited {
        is_success: bool,
        /// The last line of output that was not a message; usually an error.
        last_line: Option<String>,
    },
}

/// A [`LauncherEvent`] with the launcher's pid.
pub(crate) struct LauncherOutput {
    pub pid: u32,
    pub event: LauncherEvent,
}

/// A running launcher. Its probes exit when `stdin` is closed.
pub(crate) struct LauncherProcess {
    pub pid: u32,
    pub stdin: Option<ChildStdin>,
}

/// The name of a route in error messages.
pub(crate) fn describe_route(route: Route, target: &JobTarget) -> &'static str {
    match route {
        Route::Local => "the probe",
        Route::Ssh => "ssh",
        Route::Step | Route::Task => target.get_launcher().get_program_names()[0],
    }
}

/// The command that starts probes with `task` on `nodes`, of which only [`Route::Step`] takes more than one.
pub(crate) fn build_command(task: ProbeTask, route: Route, target: &JobTarget, nodes: &[Text]) -> io::Result<Command> {
    let node = if route == Route::Step { None } else { nodes.first().cloned() };
    let command_line = ProbeRequest { task, route, node }.to_command_line()?;
    match route {
        Route::Local => {
            let mut command = Command::new(&command_line[0]);
            command.args(&command_line[1..]);
            Ok(command)
        }
        Route::Ssh => Ok(build_ssh_command(&nodes[0], &command_line)),
        Route::Step | Route::Task => target.get_launcher().build_command(LaunchRequest {
            raw_id: &target.raw_id,
            gpu_count: target.gpu_count,
            nodes,
            command_line: &command_line,
        }),
    }
}

fn build_ssh_command(node: &str, command_line: &[String]) -> Command {
    let quote = |argument: &String| format!("'{}'", argument.replace('\'', r"'\''"));
    let shell_command = format!("exec {}", command_line.iter().map(quote).collect::<Vec<_>>().join(" "));
    let mut ssh = Command::new("ssh");
    ssh.args(["-T", "-x", "-a"]).args(SSH_OPTIONS.iter().flat_map(|option| ["-o", option]));
    ssh.args(["--", node, &shell_command]);
    ssh
}

/// Spawns `command` detached from the terminal, with a thread that passes its output and its exit to `sender`.
pub(crate) fn spawn_launcher(mut command: Command, sender: Sender<LauncherOutput>) -> io::Result<LauncherProcess> {
    let (reader, writer) = io::pipe()?;
    let mut child =
        collector::spawn_detached(command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer))?;
    // `command` holds the pipe's write end, which would keep the reader from getting EOF.
    drop(command);
    let pid = child.id();
    let stdin = child.stdin.take();
    let read_output = move || {
        // The pool may be gone, but the pipe must still be drained and the child reaped.
        let send_event = |event| drop(sender.send(LauncherOutput { pid, event }));
        let mut last_line = None;
        for line in BufReader::new(reader).split(b'\n').map_while(Result::ok) {
            if let Some(message) = parse_message(&line) {
                send_event(LauncherEvent::Message(message));
            } else if !line.trim_ascii().is_empty() {
                last_line = Some(String::from_utf8_lossy(line.trim_ascii()).into_owned());
            }
        }
        send_event(LauncherEvent::Exited { is_success: child.wait().is_ok_and(|status| status.success()), last_line });
    };
    std::thread::Builder::new().stack_size(READER_STACK_BYTES).spawn(read_output)?;
    Ok(LauncherProcess { pid, stdin })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ssh_arguments_are_quoted_for_the_remote_shell() {
        let ssh = build_ssh_command("n1", &["/opt/job meter".into(), "it's $HOME".into()]);
        let arguments: Vec<_> = ssh.get_args().collect();
        assert_eq!(arguments[arguments.len() - 3..], ["--", "n1", r"exec '/opt/job meter' 'it'\''s $HOME'"]);
    }
}
