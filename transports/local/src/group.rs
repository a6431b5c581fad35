//! A worker and its descendants, as a process group that cannot outlive this process.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

/// The group's leader. Its input is a pipe from this process, so it reads the end of the file when
/// this process dies, even of SIGKILL, and then kills the group. No signal handler is needed.
const GUARD: &str = r#"
trap '' HUP INT QUIT TERM
exec 2>/dev/null
read -r worker && read -r _
kill -s KILL -- ${worker:+"-$worker"} 0
"#;

/// Where signals for one worker go: the guard's group, and the one that the worker has if it made
/// its own, as `timeout` and shells with job control do.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Targets([Pid; 2]);

impl Targets {
    pub(crate) fn signal(self, signal: Signal) {
        for group in self.0 {
            // The second group seldom exists, and one that is gone needs no signal.
            let _ = kill_process_group(group, signal);
        }
    }
}

/// Neither process is reaped until [`finish`](Self::finish), so that their ids cannot be reused
/// while a signal may still be sent to them.
pub(crate) struct Group {
    guard: Child,
    worker: Child,
}

/// A group that has no worker yet.
pub(crate) struct Guard(Child);

impl Guard {
    /// The guard holds `keep_open` until the moment at which the group is killed.
    pub(crate) fn start(keep_open: Stdio) -> io::Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", GUARD, "wharfinger-guard"]).env_clear().process_group(0);
        let mut guard =
            command.stdin(Stdio::piped()).stdout(keep_open).stderr(Stdio::piped()).spawn()?;
        // It closes this pipe once it ignores the signals that are meant for the worker.
        if let Some(mut ready) = guard.stderr.take() {
            io::copy(&mut ready, &mut io::sink())?;
        }
        Ok(Self(guard))
    }

    pub(crate) fn spawn(self, command: &mut Command) -> io::Result<Group> {
        let Self(mut guard) = self;
        match command.process_group(Pid::from_child(&guard).as_raw_pid()).spawn() {
            Ok(worker) => {
                if let Some(input) = &mut guard.stdin {
                    // It fails only if someone has killed the guard, and the worker can run without.
                    let _ = input.write_all(format!("{}\n", worker.id()).as_bytes());
                }
                Ok(Group { guard, worker })
            }
            // Waiting closes the guard's input, which ends it.
            Err(error) => guard.wait().and(Err(error)),
        }
    }
}

impl Group {
    pub(crate) fn targets(&self) -> Targets {
        Targets([&self.guard, &self.worker].map(Pid::from_child))
    }

    /// Blocks until the worker has ended.
    pub(crate) fn await_worker(&self) {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        // Whatever makes this fail makes `finish` fail too.
        let _ = retry_on_intr(|| waitid(WaitId::Pid(Pid::from_child(&self.worker)), options));
    }

    /// Kills what is left, and returns how the worker ended.
    pub(crate) fn finish(mut self) -> io::Result<ExitStatus> {
        self.targets().signal(Signal::KILL);
        self.guard.wait().and(self.worker.wait())
    }
}
