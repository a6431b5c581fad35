//! Runs a list of shell commands on this machine, with retries and a progress bar.
//!
//! ```text
//! printf 'sleep 1\necho hello\n' | cargo run -p wharfinger-local --example local_commands
//! ```

#[path = "../../../examples/commands/run.rs"]
mod run;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};
use wharfinger::app::{ApplicationConfig, ApplicationNotice};
use wharfinger::launch::LaunchSpec;
use wharfinger::message::FinalStatus;
use wharfinger::task::{Outcome, ScalingConfig, TaskConfig, TaskNotice};
use wharfinger::{Bytes, DeviceAddresses, Profile, Resources};
use wharfinger_local::{LocalCluster, LocalConfig};

use self::run::{Command, Job, Update};

/// Runs each line of a file as a shell command, in the present directory.
#[derive(Parser)]
struct Options {
    /// The commands. Blank lines and lines that begin with `#` are skipped. [default: standard input]
    file: Option<PathBuf>,
    /// How many commands run at a time. [default: one for each core]
    #[arg(short, long, value_parser = clap::value_parser!(u32).range(1..))]
    jobs: Option<u32>,
    /// How often a command is tried.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    attempts: u32,
    /// The addresses of the GPUs to hand out, such as `0,1`.
    #[arg(long, value_delimiter = ',')]
    gpus: Vec<String>,
    /// How many GPUs each command gets.
    #[arg(long, default_value_t = 1, requires = "gpus")]
    gpus_each: u64,
    /// The directory of the device ledger. [default: one for each user]
    #[arg(long, requires = "gpus")]
    ledger_dir: Option<PathBuf>,
    /// Where to keep the logs. [default: a new temporary directory]
    #[arg(long)]
    logs: Option<PathBuf>,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let gpus = options.gpus.len() as u64;
    let gpus_each = if gpus == 0 { 0 } else { options.gpus_each };
    ensure!(gpus_each <= gpus, "--gpus-each {gpus_each} is more than the {gpus} of --gpus");
    let lines = read_lines(&options)?;
    let jobs = match options.jobs {
        Some(jobs) => jobs,
        None => std::thread::available_parallelism()?.get().try_into()?,
    };
    let cluster = start_cluster(&options, jobs)?;
    eprintln!("logs are in {}", cluster.run_dir().display());

    let size = Resources::new().with_cores(1).with_named("gpu", gpus_each);
    let scaling = ScalingConfig::default().with_max(jobs).with_ramp_up(Duration::ZERO);
    let config = ApplicationConfig::new()
        .with_workers(Profile::new(size).with_overhead(Bytes::ZERO), scaling)
        .with_tasks(TaskConfig::default().with_max_attempts(options.attempts))
        .with_fail_fast(false);
    let command = |line: &String| Command {
        spec: LaunchSpec::new("sh").with_arg("-c").with_arg(line),
        hosts: Vec::new(),
    };
    let job = Job { config, commands: lines.iter().map(command).collect(), state_file: None };

    // The first signal gives the commands their grace. A second one ends everything at once.
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, stop.clone())?;
        signal_hook::flag::register(signal, stop.clone())?;
    }

    let style = ProgressStyle::with_template("{elapsed} {wide_bar} {pos}/{len}, {msg}")?;
    let bar = ProgressBar::new(lines.len() as u64).with_style(style);
    let report = run::run(cluster.connect(), job, &stop, |update| show(&bar, &lines, update))?;
    bar.finish_and_clear();
    println!("{report}");
    Ok(if report.status() == FinalStatus::Succeeded {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn read_lines(options: &Options) -> Result<Vec<String>> {
    let text = match &options.file {
        Some(file) => {
            fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?
        }
        None => io::read_to_string(io::stdin()).context("cannot read standard input")?,
    };
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    Ok(lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(Into::into).collect())
}

fn start_cluster(options: &Options, jobs: u32) -> Result<LocalCluster> {
    let logs = match &options.logs {
        Some(logs) => logs.clone(),
        None => tempfile::Builder::new().prefix("wharfinger-").tempdir()?.keep(),
    };
    let mut config =
        LocalConfig::new(logs).with_work_dir(".").with_resources(Resources::new().with_cores(jobs));
    if !options.gpus.is_empty() {
        config =
            config.with_devices(DeviceAddresses::new("gpu", &options.gpus), options.gpus.len());
    }
    if let Some(dir) = &options.ledger_dir {
        config = config.with_ledger_dir(dir);
    }
    Ok(LocalCluster::start(config)?)
}

fn show(bar: &ProgressBar, lines: &[String], update: &Update<'_>) {
    let progress = update.app.progress();
    bar.set_position(progress.succeeded() + progress.failed());
    bar.set_message(format!("{} running, {} failed", progress.running(), progress.failed()));
    for notice in update.notices {
        let (task, news) = match notice {
            ApplicationNotice::Task(TaskNotice::AttemptFailed { attempt, failure, .. }) => {
                (attempt.task(), failure.to_string())
            }
            ApplicationNotice::Task(TaskNotice::Ended {
                task,
                outcome: Outcome::Failed(_),
                ..
            }) => (*task, "given up".into()),
            _ => continue,
        };
        bar.suspend(|| eprintln!("`{}`: {news}", lines[task.get() as usize]));
    }
}
