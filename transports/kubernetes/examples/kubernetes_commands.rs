//! Runs a list of shell commands as pods, with retries.
//!
//! ```text
//! printf 'sleep 1\necho hello\n' |
//!     cargo run -p wharfinger-kubernetes --example kubernetes_commands -- --name hello --image busybox
//! ```

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::{Context, Result};
use clap::Parser;
use wharfinger::allocator::Allocator;
use wharfinger::app::{Application, ApplicationConfig, ApplicationNotice};
use wharfinger::launch::LaunchSpec;
use wharfinger::message::FinalStatus;
use wharfinger::task::{ScalingConfig, Task, TaskConfig, TaskNotice};
use wharfinger::{Bytes, Profile, ProfileId, Resources, Time};
use wharfinger_kubernetes::{Kubernetes, KubernetesConfig};
use wharfinger_runner::{Handle, Runner, StateFile};

/// Runs each line of a file as a shell command, in a pod of its own.
#[derive(Parser)]
struct Options {
    /// The commands. Blank lines and lines that begin with `#` are skipped. [default: standard input]
    file: Option<PathBuf>,
    /// The application's name, which its pods bear. No other live run in the namespace may have it.
    #[arg(long)]
    name: String,
    /// The image to run the commands in. It must have `sh`.
    #[arg(long, required_unless_present = "config")]
    image: Option<String>,
    /// A YAML or JSON file of transport settings, such as the namespace and the pod template.
    #[arg(long)]
    config: Option<PathBuf>,
    /// The kubeconfig. [default: the one that kubectl would use, or else the in-cluster account]
    #[arg(long)]
    kubeconfig: Option<PathBuf>,
    /// How many commands run at a time.
    #[arg(short, long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    jobs: u32,
    /// How often a command is tried.
    #[arg(long, default_value_t = 3)]
    attempts: u32,
    /// The cores of each pod.
    #[arg(long, default_value_t = 1)]
    cores: u32,
    /// The memory of each pod.
    #[arg(long, default_value = "512m")]
    memory: Bytes,
    /// The nodes that the commands prefer, such as `node-1,node-2`.
    #[arg(long, value_delimiter = ',')]
    hosts: Vec<String>,
    /// Where to keep the state, so that the same command line goes on after a crash or an interrupt.
    #[arg(long)]
    state: Option<PathBuf>,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let transport = connect(&options)?;
    let handle =
        runner(&options, transport)?.with_ctrl_c()?.on_notice(|_, notice| warn(&notice)).spawn()?;
    let watched = handle.clone();
    thread::spawn(move || show(&watched));

    let report = handle.end().wait()?;
    let is_over =
        !handle.is_interrupted() && handle.read(|app| app.master().should_clean_staging());
    if let Some(path) = options.state.as_ref().filter(|_| is_over) {
        // The result matters more than a file left behind.
        fs::remove_file(path).ok();
    }
    println!("{report}");
    Ok(if report.status() == FinalStatus::Succeeded {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn connect(options: &Options) -> Result<Kubernetes> {
    let mut config = match &options.config {
        Some(path) => serde_saphyr::from_str(&read(path)?)
            .with_context(|| format!("cannot use the settings in {}", path.display()))?,
        None => KubernetesConfig::default(),
    };
    if let Some(image) = &options.image {
        config = config.with_image(image);
    }
    Ok(match &options.kubeconfig {
        Some(path) => Kubernetes::from_kubeconfig(path, &options.name, config)?,
        None => Kubernetes::connect(&options.name, config)?,
    })
}

fn runner(options: &Options, transport: Kubernetes) -> Result<Runner> {
    let text = match &options.file {
        Some(path) => read(path)?,
        None => io::read_to_string(io::stdin()).context("cannot read standard input")?,
    };
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let commands = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    let start = |app: &mut Application| {
        for (id, line) in (0..).zip(commands) {
            let spec = LaunchSpec::new("sh").with_args(["-c", line]);
            app.submit_command(Time::ZERO, Task::new(id).with_hosts(&options.hosts), spec)?;
        }
        app.finish_when_done();
        Ok(())
    };
    let size = Resources::new().with_cores(options.cores).with_memory(options.memory);
    let scaling = ScalingConfig::default().with_max(options.jobs).with_ramp_up(Duration::ZERO);
    let config = ApplicationConfig::new()
        .with_workers(Profile::new(size).with_overhead(Bytes::ZERO), scaling)
        .with_tasks(TaskConfig::default().with_max_attempts(options.attempts))
        .with_commands(true);
    Ok(match options.state.as_ref().map(StateFile::open).transpose()? {
        Some(mut file) => {
            Runner::new(file.resume_or_start(config, start)?, transport).with_state_file(file)
        }
        None => {
            let mut app = Application::new(config)?;
            start(&mut app)?;
            Runner::new(app, transport)
        }
    })
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

fn warn(notice: &ApplicationNotice) {
    if let ApplicationNotice::Task(TaskNotice::AttemptFailed { attempt, failure, .. }) = notice {
        eprintln!("command {}: {failure}", attempt.task());
    }
}

/// Prints how things stand whenever that has changed.
fn show(handle: &Handle) {
    let mut shown = String::new();
    loop {
        let (progress, pods) =
            handle.read(|app| (app.progress(), app.master().explain(ProfileId::DEFAULT)));
        let state =
            format!("{} succeeded, {} failed; {pods}", progress.succeeded(), progress.failed());
        if state != shown {
            eprintln!("{state}");
            shown = state;
        }
        thread::sleep(Duration::from_millis(100));
    }
}
