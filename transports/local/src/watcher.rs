//! One worker's life, on the thread that watches it.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use wharfinger::message::{Event, Launch, LaunchResult};
use wharfinger::{ContainerId, Exit, ExitCause};

use crate::LocalProcess;
use crate::board::Board;
use crate::group::{Group, Guard};
use crate::ports::Ports;
use crate::turn::{Setback, Turn};
use crate::workplace::{Prepared, Workplace};

/// How often to look again at what gives no notice: a shortage, or a process that is not a child.
const POLL: Duration = Duration::from_millis(50);

/// Runs one worker to its end, and returns the last report of it.
pub(crate) fn watch(board: &Board, workplace: &Workplace, launch: &Launch) -> Event {
    let id = launch.container();
    let (mut group, prepared, ports) = match start(board, workplace, launch) {
        Ok(started) => started,
        Err(exit) => return Event::Launched(id.clone(), LaunchResult::Refused(exit)),
    };
    let process = LocalProcess {
        worker: launch.worker(),
        id: group.worker_id(),
        log_dir: prepared.log_dir().into(),
        ports: ports.by_name().clone(),
    };
    board.set_running(id, Some((group.targets(), process)));
    board.report(Event::Launched(id.clone(), LaunchResult::Accepted));
    board.wake();

    group.await_worker();
    let stopped = board.last_signal(id).is_some();
    // A shell dies of SIGTERM at once, while the commands under it are still tidying up.
    while board.last_signal(id) == Some(Signal::TERM) && group.has_members() {
        thread::sleep(POLL);
    }
    board.set_running(id, None);
    let used_terminal = group.used_terminal();
    let exit = match group.finish() {
        Ok(status) if stopped => Exit::new(ExitCause::Released).with_code(code_of(status)),
        Ok(status) => exit_of(status, used_terminal, prepared.stderr()),
        Err(error) => Exit::new(ExitCause::Vanished).with_diagnostics(error.to_string()),
    };
    Event::Exited(id.clone(), exit)
}

fn start(
    board: &Board,
    workplace: &Workplace,
    launch: &Launch,
) -> Result<(Group, Prepared, Ports), Exit> {
    let id = launch.container();
    let ports = persist(board, id, |turn| {
        Ports::reserve(turn, launch.spec())
            .map_err(|error| Setback::new(ExitCause::LaunchFailed, "no free port", &error))
    })?;
    let prepared = workplace.prepare(launch, &ports)?;
    let group = persist(board, id, |turn| spawn(turn, workplace, &prepared))?;
    Ok((group, prepared, ports))
}

/// Tries `step` until it succeeds or fails for good, or the worker is stopped.
fn persist<T>(
    board: &Board,
    id: &ContainerId,
    step: impl Fn(&Turn) -> Result<T, Setback>,
) -> Result<T, Exit> {
    let mut last_reason = None;
    loop {
        let result = Turn::with(|turn| match board.last_signal(id) {
            Some(_) => Err(Setback::Lasting(Exit::new(ExitCause::Released))),
            None => step(turn),
        });
        let reason = match result {
            Ok(done) => return Ok(done),
            Err(Setback::Lasting(exit)) => return Err(exit),
            Err(Setback::Passing(reason)) => reason,
        };
        if last_reason.replace(reason.clone()).as_ref() != Some(&reason) {
            board.report(Event::Waiting(id.clone(), reason));
            board.wake();
        }
        thread::sleep(POLL);
    }
}

fn spawn(turn: &Turn, workplace: &Workplace, prepared: &Prepared) -> Result<Group, Setback> {
    let command = prepared.command()?;
    let (guard, to_guard) = workplace
        .lease_handle()
        .and_then(|lease| Guard::start(turn, &workplace.lifeline, lease, prepared.log_dir()))
        .map_err(|error| Setback::new(ExitCause::LaunchFailed, "cannot run /bin/sh", &error))?;
    let what = format!("cannot run {}", command.get_program().display());
    guard.spawn(turn, to_guard, command).map_err(|error| {
        let cause = match error.kind() {
            io::ErrorKind::NotFound
            | io::ErrorKind::PermissionDenied
            | io::ErrorKind::ArgumentListTooLong => ExitCause::BadLaunchSpec,
            _ => ExitCause::LaunchFailed,
        };
        Setback::new(cause, what, &error)
    })
}

/// A shell, YARN and Kubernetes all number a death by signal in this way.
fn code_of(status: ExitStatus) -> i32 {
    status.code().unwrap_or(128 + status.signal().unwrap_or(0))
}

fn exit_of(status: ExitStatus, used_terminal: bool, stderr: &Path) -> Exit {
    let see = format!("see {}", stderr.display());
    let exit = Exit::from_code(code_of(status));
    match status.code() {
        Some(0) => exit,
        _ if used_terminal => exit.with_diagnostics(format!(
            "killed because it tried to use the terminal, as a password prompt does; {see}"
        )),
        Some(_) => exit.with_diagnostics(see),
        None => exit.with_diagnostics(format!("killed by {status}; {see}")),
    }
}
