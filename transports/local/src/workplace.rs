//! Turns a launch into a command, with its directories, files, logs and environment.

use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use wharfinger::launch::{Bindings, FileKind, LaunchFile, Placeholder};
use wharfinger::message::{Launch, View};
use wharfinger::{Exit, ExitCause};

use crate::DeviceLease;
use crate::error::AtPath;

/// The resource whose addresses go into `CUDA_VISIBLE_DEVICES`.
pub(crate) const GPU: &str = "gpu";

/// What all the workers of one cluster share.
#[derive(Debug)]
pub(crate) struct Workplace {
    pub(crate) run_dir: PathBuf,
    pub(crate) work_dir: Option<PathBuf>,
    pub(crate) view: View,
    pub(crate) has_gpus: bool,
    pub(crate) lease: Option<DeviceLease>,
}

pub(crate) struct Prepared {
    pub(crate) command: Command,
    pub(crate) stderr: PathBuf,
}

/// The machine is at fault.
pub(crate) fn launch_failed(why: impl Display) -> Exit {
    Exit::new(ExitCause::LaunchFailed).with_diagnostics(why.to_string())
}

/// The spec is at fault.
pub(crate) fn bad_spec(why: impl Display) -> Exit {
    Exit::new(ExitCause::BadLaunchSpec).with_diagnostics(why.to_string())
}

impl Workplace {
    pub(crate) fn prepare(&self, launch: &Launch) -> Result<Prepared, Exit> {
        let spec = launch.spec();
        let log_dir =
            self.run_dir.join(format!("{}-worker-{}", launch.container(), launch.worker()));
        let shared = self.work_dir.clone().filter(|_| spec.files().is_empty());
        let work_dir = shared.unwrap_or_else(|| log_dir.join("work"));
        let bindings = self.bindings(launch, &log_dir, &work_dir);
        let resolved = spec.resolve(&bindings).map_err(bad_spec)?;
        let [program, args @ ..] = resolved.argv() else {
            return Err(bad_spec("the launch spec names no program"));
        };

        for dir in [&log_dir, &work_dir] {
            fs::create_dir_all(dir).at(dir).map_err(launch_failed)?;
        }
        spec.files().iter().try_for_each(|file| link(file, &work_dir))?;

        let log =
            |path: Option<&str>, name| path.map_or(log_dir.join(name), |it| work_dir.join(it));
        let (stdout, stderr) = (log(resolved.stdout(), "stdout"), log(resolved.stderr(), "stderr"));
        let out = File::create(&stdout).at(&stdout).map_err(launch_failed)?;
        let err = if stdout == stderr { out.try_clone() } else { File::create(&stderr) };
        let err = err.at(&stderr).map_err(launch_failed)?;

        // The standard library leaves open which directory a relative program is taken from.
        let program = if program.contains('/') { work_dir.join(program) } else { program.into() };
        let mut command = Command::new(program);
        command.args(args).current_dir(&work_dir).env("PWD", &work_dir).envs(resolved.env());
        command.stdin(Stdio::null()).stdout(out).stderr(err);
        if self.has_gpus {
            let gpus = bindings.get(&Placeholder::Devices(GPU.into()));
            command.env("CUDA_VISIBLE_DEVICES", gpus.unwrap_or_default());
        }
        Ok(Prepared { command, stderr })
    }

    fn bindings(&self, launch: &Launch, log_dir: &Path, work_dir: &Path) -> Bindings {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let bindings = Bindings::from(launch)
            .with(Placeholder::LogDir, log_dir.display())
            .with(Placeholder::WorkDir, work_dir.display())
            .with_variables(variables);
        match self.view {
            View::Ask => bindings,
            // The launch has the cluster's own number, and the application knows the worker's id.
            _ => bindings.with(Placeholder::ContainerId, launch.worker()),
        }
    }

    /// What a guard holds open, so that no device is reclaimed before its worker has been killed.
    pub(crate) fn lease_handle(&self) -> io::Result<Stdio> {
        self.lease.as_ref().map_or(Ok(Stdio::null()), |lease| lease.share().map(Stdio::from))
    }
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
