//! Runs a list of commands on any transport. The local, YARN and Kubernetes examples all include
//! this file, and differ only in the transport that they pass to [`run`].

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use wharfinger::app::{Application, ApplicationConfig, ApplicationNotice, ApplicationSnapshot};
use wharfinger::launch::LaunchSpec;
use wharfinger::message::{FinalReport, FinalStatus};
use wharfinger::task::Task;
use wharfinger::transport::{Driver, ResourceManager};
use wharfinger::{HostName, Time};

/// A signal handler can set a flag but cannot wake a thread, so the flag is read this often.
const STOP_CHECK: Duration = Duration::from_millis(100);

/// What to run.
#[derive(Debug, Default)]
pub(crate) struct Job {
    /// The size and the most containers, the attempts of each command, and so on.
    pub(crate) config: ApplicationConfig,
    /// The commands. Each is the task whose id is its place in this list.
    pub(crate) commands: Vec<Command>,
    /// Where to keep the state, so that a new attempt of the master goes on where the last one
    /// died: it runs no finished command again, and takes over those that are running.
    pub(crate) state_file: Option<PathBuf>,
}

/// One command.
#[derive(Clone, Debug)]
pub(crate) struct Command {
    /// Its arguments, environment and files.
    pub(crate) spec: LaunchSpec,
    /// The hosts that it would like to run on, best first.
    pub(crate) hosts: Vec<HostName>,
}

/// What the progress callback is shown after each step.
#[derive(Debug)]
pub(crate) struct Update<'a> {
    /// The application, for its `progress()`, `explain()` and `master()`.
    pub(crate) app: &'a Application,
    /// What has happened since the last update.
    pub(crate) notices: &'a [ApplicationNotice],
}

/// Runs `job` to its end, or until `stop` is set, and returns how it ended.
pub(crate) fn run(
    transport: impl ResourceManager + Send + 'static,
    job: Job,
    stop: &AtomicBool,
    mut progress: impl FnMut(&Update<'_>),
) -> Result<FinalReport> {
    let origin = Instant::now();
    let clock = || Time::from(origin.elapsed());
    let state_file = job.state_file.as_deref();
    let config = job.config.with_commands(true);
    let mut app = match state_file.map(load).transpose()?.flatten() {
        Some(saved) => {
            let incarnation = saved.next_incarnation();
            Application::restore(saved, config, clock(), incarnation)?
        }
        None => start(config, job.commands, clock())?,
    };
    let mut driver = Driver::new(transport);
    driver.set_waker(Waker::from(Arc::new(Unpark(thread::current()))));

    loop {
        let now = clock();
        if stop.load(Ordering::Relaxed) {
            app.finish(now, FinalStatus::Killed, "stopped on request");
        }
        driver.step_with(now, &mut app, |app| match state_file {
            Some(path) => save(path, &app.save(now)?),
            None => Ok(()),
        })?;
        let notices = Vec::from_iter(std::iter::from_fn(|| app.poll_notice()));
        progress(&Update { app: &app, notices: &notices });
        if let Some(report) = app.final_report() {
            if let Some(path) = state_file.filter(|_| app.master().should_clean_staging()) {
                // The result matters more than a file left behind, or cleaned away already.
                fs::remove_file(path).ok();
            }
            return Ok(report.clone());
        }
        let wait = driver.poll_timeout(&app).map_or(STOP_CHECK, |next| next.since(clock()));
        thread::park_timeout(wait.min(STOP_CHECK));
    }
}

fn start(config: ApplicationConfig, commands: Vec<Command>, now: Time) -> Result<Application> {
    let mut app = Application::new(config)?;
    for (id, Command { spec, hosts }) in (0..).zip(commands) {
        app.submit_command(now, Task::new(id).with_hosts(hosts), spec)
            .with_context(|| format!("command {id} cannot run"))?;
    }
    app.finish_when_done();
    Ok(app)
}

fn load(path: &Path) -> Result<Option<ApplicationSnapshot>> {
    let context = || format!("cannot resume from {}", path.display());
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => {
            serde_json::from_slice(&read.with_context(context)?).map(Some).with_context(context)
        }
    }
}

/// Replaces the file in one move, so that a crash leaves the old state or the new.
fn save(path: &Path, snapshot: &ApplicationSnapshot) -> Result<()> {
    let mut draft = path.as_os_str().to_owned();
    draft.push(".new");
    let write = || -> Result<()> {
        let mut options = File::options();
        // Commands' variables may hold secrets.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.write(true).create(true).truncate(true).open(&draft)?;
        file.write_all(&serde_json::to_vec(snapshot)?)?;
        file.sync_data()?;
        Ok(fs::rename(&draft, path)?)
    };
    write().with_context(|| format!("cannot save the state to {}", path.display()))
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
