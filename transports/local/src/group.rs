//! A worker and its descendants, as a process group that cannot outlive this process.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::members;
use crate::turn::Turn;

/// The group's leader. On descriptor 0 it says that it is ready, and is told the worker's id.
/// Descriptor 2 is the [`Lifeline`], at whose end it kills the group.
///
/// When any member asks at the terminal, the whole group gets TTIN or TTOU, which would stop it
/// for good. The guard then makes the file `$1`, and kills the group.
const GUARD: &str = r#"
end() { kill -s KILL -- ${worker:+"-$worker"} 0; }
trap '' HUP INT PIPE QUIT TERM TSTP
trap 'true >"$1"; end' TTIN TTOU
echo >&0
read -r worker
read -r _ <&2
end
"#;

/// A pipe that nobody writes to. It ends when this process dies, even of SIGKILL, so no signal
/// handler is needed. The guards share one, so that a running worker costs no descriptor here.
#[derive(Debug)]
pub(crate) struct Lifeline {
    reader: PipeReader,
    _writer: PipeWriter,
}

impl Lifeline {
    pub(crate) fn new(_: &Turn) -> io::Result<Self> {
        io::pipe().map(|(reader, _writer)| Self { reader, _writer })
    }
}

/// Where signals for one worker go: the guard's group, and the one that the worker has if it made
/// its own, as `timeout` and shells with job control do.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Targets([Pid; 2]);

impl Targets {
    pub(crate) fn signal(self, signal: Signal) {
        for group in self.0 {
            // The second group seldom exists, and one that is gone needs no signal.
            let _ = kill_process_group(group, signal);
            // A paused process would not see the signal.
            let _ = kill_process_group(group, Signal::CONT);
        }
    }
}

/// A group that has no worker yet. Dropping it ends the guard.
pub(crate) struct Guard {
    process: Child,
    terminal_mark: PathBuf,
}

impl Guard {
    /// The guard holds `keep_open` until the group is killed, and may make a file in `log_dir`.
    /// The stream goes to [`spawn`](Self::spawn).
    pub(crate) fn start(
        _: &Turn,
        lifeline: &Lifeline,
        keep_open: Stdio,
        log_dir: &Path,
    ) -> io::Result<(Self, UnixStream)> {
        let terminal_mark = log_dir.join("used-terminal");
        let (mut near, far) = UnixStream::pair()?;
        let process = Command::new("/bin/sh")
            .args(["-c", GUARD, "wharfinger-guard"])
            .arg(&terminal_mark)
            .env_clear()
            .process_group(0)
            .stdin(OwnedFd::from(far))
            .stdout(keep_open)
            .stderr(lifeline.reader.try_clone()?)
            .spawn()?;
        let guard = Self { process, terminal_mark };
        // Until it has answered, a signal that is meant for the worker would end it.
        near.read_exact(&mut [0])?;
        Ok((guard, near))
    }

    pub(crate) fn spawn(
        self,
        _: &Turn,
        mut to_guard: UnixStream,
        mut command: Command,
    ) -> io::Result<Group> {
        let worker = command.process_group(self.id().as_raw_pid()).spawn()?;
        // It fails only if someone has killed the guard, and the worker can run without.
        let _ = to_guard.write_all(format!("{}\n", worker.id()).as_bytes());
        Ok(Group { guard: self, worker, stopped_at_terminal: false })
    }

    fn id(&self) -> Pid {
        Pid::from_child(&self.process)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // These fail only if something else has reaped it.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// Neither process is reaped until [`finish`](Self::finish), so that their ids cannot be reused
/// while a signal may still be sent to them.
pub(crate) struct Group {
    guard: Guard,
    worker: Child,
    stopped_at_terminal: bool,
}

impl Group {
    pub(crate) fn worker_id(&self) -> u32 {
        self.worker.id()
    }

    pub(crate) fn targets(&self) -> Targets {
        Targets([self.guard.id(), Pid::from_child(&self.worker)])
    }

    /// Blocks until the worker has ended. A pause is no end, though macOS reports one unasked.
    pub(crate) fn await_worker(&mut self) {
        let worker = Pid::from_child(&self.worker);
        let wait = |options| retry_on_intr(|| waitid(WaitId::Pid(worker), options));
        let peek = WaitIdOptions::EXITED | WaitIdOptions::STOPPED | WaitIdOptions::NOWAIT;
        let terminal = [Signal::TTIN, Signal::TTOU].map(|signal| Some(signal.as_raw()));
        // Whatever makes this fail makes `finish` fail too.
        while let Ok(Some(status)) = wait(peek)
            && !(status.exited() || status.killed() || status.dumped())
        {
            // The guard does not hear of it if the worker has made its own group.
            if terminal.contains(&status.stopping_signal()) {
                self.stopped_at_terminal = true;
                self.targets().signal(Signal::KILL);
            }
            // Takes the news of the pause, which would otherwise be given again.
            let _ = wait(WaitIdOptions::STOPPED | WaitIdOptions::NOHANG);
        }
    }

    /// Whether the group was killed because a member asked at the terminal.
    pub(crate) fn used_terminal(&self) -> bool {
        self.stopped_at_terminal || self.guard.terminal_mark.exists()
    }

    /// Whether anything but the guard still runs, or may.
    pub(crate) fn has_members(&self) -> bool {
        let is_guard = |member: &Pid| *member == self.guard.id();
        !members::of(&self.targets().0).is_ok_and(|members| members.iter().all(is_guard))
    }

    /// Kills what is left, and returns how the worker ended.
    pub(crate) fn finish(mut self) -> io::Result<ExitStatus> {
        self.targets().signal(Signal::KILL);
        self.worker.wait()
    }
}
