//! Turns a launch into a command, with its directories, files, logs and environment.

use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileTypeExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::fs::{Mode, OFlags, fcntl_setfl};
use rustix::io::Errno;
use wharfinger::launch::{self, Bindings, FileKind, LaunchFile, Placeholder};
use wharfinger::message::{Launch, View};
use wharfinger::{DeviceAddresses, Exit, ExitCause};

use crate::DeviceLease;
use crate::error::AtPath;
use crate::group::Lifeline;
use crate::ports::Ports;
use crate::turn::Setback;

/// The resource whose addresses go into `CUDA_VISIBLE_DEVICES`.
const GPU: &str = "gpu";

/// Where a supervisor's launches come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Launcher {
    Agent,
    /// The embedded cluster, which numbers containers itself, and to which an operator may add nodes.
    Cluster(View),
}

/// What all the workers of one supervisor share.
#[derive(Debug)]
pub(crate) struct Workplace {
    pub(crate) run_dir: PathBuf,
    pub(crate) work_dir: Option<PathBuf>,
    pub(crate) launcher: Launcher,
    pub(crate) devices: Vec<DeviceAddresses>,
    pub(crate) lease: Option<DeviceLease>,
    pub(crate) lifeline: Lifeline,
}

/// A launch whose directories and links exist. It holds no descriptor, and can be tried again.
pub(crate) struct Prepared {
    program: PathBuf,
    resolved: launch::Command,
    gpus: Option<String>,
    log_dir: PathBuf,
    work_dir: PathBuf,
    stdout: PathBuf,
    stderr: PathBuf,
}

/// The machine is at fault.
pub(crate) fn launch_failed(why: impl Display) -> Exit {
    Exit::new(ExitCause::LaunchFailed).with_diagnostics(why.to_string())
}

/// The spec is at fault.
fn bad_spec(why: impl Display) -> Exit {
    Exit::new(ExitCause::BadLaunchSpec).with_diagnostics(why.to_string())
}

impl Workplace {
    pub(crate) fn prepare(&self, launch: &Launch, ports: &Ports) -> Result<Prepared, Exit> {
        let spec = launch.spec();
        if self.launcher == Launcher::Agent {
            self.check_devices(launch)?;
        }
        let log_dir = self.run_dir.join(log_dir_name(launch));
        let shared = self.work_dir.clone().filter(|_| spec.files().is_empty());
        let work_dir = shared.unwrap_or_else(|| log_dir.join("work"));
        let bindings = self.bindings(launch, ports, &log_dir, &work_dir);
        let resolved = spec.resolve(&bindings).map_err(bad_spec)?;
        let Some(program) = resolved.argv().first() else {
            return Err(bad_spec("the launch spec names no program"));
        };

        // The directory remembers the launch, so that no list of ended ones has to grow.
        if self.launcher == Launcher::Agent && log_dir.exists() {
            let why = format!("it has been launched before; see {}", log_dir.display());
            return Err(Exit::new(ExitCause::Aborted).with_diagnostics(why));
        }
        for dir in [&log_dir, &work_dir] {
            fs::create_dir_all(dir).at(dir).map_err(launch_failed)?;
        }
        spec.files().iter().try_for_each(|file| link(file, &work_dir))?;

        let log =
            |path: Option<&str>, name| path.map_or(log_dir.join(name), |it| work_dir.join(it));
        let (stdout, stderr) = (log(resolved.stdout(), "stdout"), log(resolved.stderr(), "stderr"));

        // The standard library leaves open which directory a relative program is taken from.
        let program = if program.contains('/') { work_dir.join(program) } else { program.into() };
        let gpus = bindings.get(&Placeholder::Devices(GPU.into())).unwrap_or_default();
        let has_gpus = self.devices.iter().any(|kind| kind.name() == GPU);
        let gpus = has_gpus.then(|| gpus.to_owned());
        Ok(Prepared { program, resolved, gpus, log_dir, work_dir, stdout, stderr })
    }

    /// An address that is not held here may be another agent's.
    fn check_devices(&self, launch: &Launch) -> Result<(), Exit> {
        for kind in launch.devices() {
            let name = kind.name();
            let held = self.devices.iter().filter(|held| held.name() == name);
            let is_held = |address| held.clone().any(|held| held.addresses().contains(address));
            if let Some(address) = kind.addresses().iter().find(|address| !is_held(address)) {
                return Err(launch_failed(format_args!("this node holds no {name} `{address}`")));
            }
        }
        Ok(())
    }

    fn bindings(
        &self,
        launch: &Launch,
        ports: &Ports,
        log_dir: &Path,
        work_dir: &Path,
    ) -> Bindings {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let bindings = Bindings::from(launch)
            .with(Placeholder::LogDir, log_dir.display())
            .with(Placeholder::WorkDir, work_dir.display())
            .with_variables(variables);
        let bindings = ports.by_name().iter().fold(bindings, |bindings, (name, port)| {
            bindings.with(Placeholder::Port(name.clone()), port)
        });
        match self.launcher {
            Launcher::Agent | Launcher::Cluster(View::Ask) => bindings,
            // The launch has the cluster's own number, and the application knows the worker's id.
            Launcher::Cluster(_) => bindings.with(Placeholder::ContainerId, launch.worker()),
        }
    }

    /// What a guard holds open, so that no device is reclaimed before its worker has been killed.
    pub(crate) fn lease_handle(&self) -> io::Result<Stdio> {
        self.lease.as_ref().map_or(Ok(Stdio::null()), |lease| lease.share().map(Stdio::from))
    }
}

impl Prepared {
    pub(crate) fn log_dir(&self) -> &Path {
        &self.log_dir
    }

    pub(crate) fn stderr(&self) -> &Path {
        &self.stderr
    }

    /// The command, with its logs open.
    pub(crate) fn command(&self) -> Result<Command, Setback> {
        let out = open_log(&self.stdout)?;
        let err = match self.stdout == self.stderr {
            true => out.try_clone().map_err(|error| unusable(&self.stderr, &error))?,
            false => open_log(&self.stderr)?,
        };
        let mut command = Command::new(&self.program);
        command.args(&self.resolved.argv()[1..]).current_dir(&self.work_dir);
        command.env("PWD", &self.work_dir).envs(self.resolved.env());
        command.envs(self.gpus.iter().map(|gpus| ("CUDA_VISIBLE_DEVICES", gpus)));
        command.stdin(Stdio::null()).stdout(out).stderr(err);
        Ok(command)
    }
}

/// One file name, whatever text the id is, and a different one for each id.
fn log_dir_name(launch: &Launch) -> String {
    let escape = |byte: u8| match byte {
        // Every executor's id has one, and many programs expand a `%` in the path of a log.
        b'/' => "+".to_owned(),
        _ if byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    };
    let container: String = launch.container().to_string().bytes().map(escape).collect();
    format!("{container}-worker-{}", launch.worker())
}

/// Does not block on a named pipe that has no reader yet, since other starts wait behind this one.
fn open_log(path: &Path) -> Result<File, Setback> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC | OFlags::CLOEXEC;
    let opened = rustix::fs::open(path, flags | OFlags::NONBLOCK, Mode::from(0o666));
    match opened.and_then(|file| fcntl_setfl(&file, OFlags::empty()).map(|()| file)) {
        Ok(file) => Ok(file.into()),
        Err(Errno::NXIO) if fs::metadata(path).is_ok_and(|it| it.file_type().is_fifo()) => {
            Err(Setback::Passing(format!("{} has no reader yet", path.display())))
        }
        Err(errno) => Err(unusable(path, &errno.into())),
    }
}

fn unusable(log: &Path, error: &io::Error) -> Setback {
    Setback::new(ExitCause::LaunchFailed, format_args!("cannot use {}", log.display()), error)
}

fn link(file: &LaunchFile, work_dir: &Path) -> Result<(), Exit> {
    let is_local = file.scheme().is_none_or(|scheme| scheme.eq_ignore_ascii_case("file"));
    if !is_local || file.kind() != FileKind::File {
        let uri = file.uri();
        return Err(bad_spec(format_args!("`{uri}` is an archive or is not on this machine")));
    }
    let source = Path::new(file.path());
    let source = source.canonicalize().at(source).map_err(bad_spec)?;
    let link = work_dir.join(file.link());
    let made =
        link.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| symlink(source, &link));
    made.at(&link).map_err(launch_failed)
}
