//! The command line, and the files that it names.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Parser, value_parser};
use encoding_rs_io::DecodeReaderBytes;
use serde::de::value::{Error as ValueError, StrDeserializer};
use toml::{Table, Value};
use wharfinger::app::ApplicationConfig;
use wharfinger::task::ScalingConfig;
use wharfinger::{Bytes, DeviceAddresses, Profile, Resources};
use wharfinger_local::LocalConfig;

/// Runs each line of a file as a shell command, in the present directory.
#[derive(Parser)]
pub(crate) struct Options {
    /// The commands. Blank lines and lines that begin with `#` are skipped. [default: standard input]
    file: Option<PathBuf>,
    /// How many commands run at a time. [default: one for each core]
    #[arg(short, long, value_parser = value_parser!(u32).range(1..))]
    jobs: Option<u32>,
    /// How often a command is tried. [default: 3]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    attempts: Option<u32>,
    /// How long one attempt may run, such as `90s` or `2h`. [default: no limit]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub(crate) timeout: Option<Duration>,
    /// The addresses of the GPUs to hand out, such as `0,1`.
    #[arg(long, value_delimiter = ',')]
    gpus: Vec<String>,
    /// How many GPUs each command gets.
    #[arg(long, default_value_t = 1, requires = "gpus")]
    gpus_each: u64,
    /// The directory of the device ledger. [default: one for each user]
    #[arg(long, requires = "gpus")]
    ledger_dir: Option<PathBuf>,
    /// Where to keep the logs. [default: the directory of --resume, or a new temporary one]
    #[arg(long)]
    logs: Option<PathBuf>,
    /// Keeps the state and the job log in this directory, and goes on from them if they are there.
    /// [default: the run's own directory of logs]
    #[arg(long, value_name = "DIR")]
    pub(crate) resume: Option<PathBuf>,
    /// A TOML file of the application's settings, with the machine's under `[local]`. Flags overrule it.
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Writes when each command ran to a file that Perfetto opens.
    #[arg(long, value_name = "FILE")]
    pub(crate) timeline: Option<PathBuf>,
}

fn duration(text: &str) -> Result<Duration> {
    let duration =
        wharfinger::serde_duration::deserialize(StrDeserializer::<ValueError>::new(text))?;
    ensure!(!duration.is_zero(), "it must be above zero");
    Ok(duration)
}

impl Options {
    pub(crate) fn commands(&self) -> Result<Vec<String>> {
        let text = match &self.file {
            Some(path) => read(path)?,
            None => decode(io::stdin()).context("cannot read standard input")?,
        };
        let lines = text.lines().map(str::trim);
        Ok(lines
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(Into::into)
            .collect())
    }

    pub(crate) fn settings(&self) -> Result<(ApplicationConfig, LocalConfig)> {
        let Some(path) = &self.config else { return self.overrule(Table::new()) };
        let settings = read(path)?.parse().map_err(Into::into).and_then(|file| self.overrule(file));
        settings.with_context(|| format!("cannot use the settings in {}", path.display()))
    }

    fn overrule(&self, mut file: Table) -> Result<(ApplicationConfig, LocalConfig)> {
        let gpus = self.gpus.len() as u64;
        let gpus_each = if gpus == 0 { 0 } else { self.gpus_each };
        ensure!(gpus_each <= gpus, "--gpus-each {gpus_each} is more than the {gpus} of --gpus");
        let has_workers = file.contains_key("workers");
        ensure!(
            !has_workers || (gpus == 0 && self.jobs.is_none()),
            "`workers` takes the place of --jobs and --gpus"
        );
        let local: Table = file.remove("local").map_or(Ok(Table::new()), Value::try_into)?;
        if let Some(attempts) = self.attempts {
            let tasks = file.entry("tasks").or_insert(Table::new().into()).as_table_mut();
            tasks
                .context("`tasks` must be a table")?
                .insert("max_attempts".into(), attempts.into());
        }
        let mut application = file.try_into::<ApplicationConfig>()?.with_commands(true);
        let mut machine: LocalConfig = local.clone().try_into()?;

        if !has_workers {
            let size = Profile::new(Resources::new().with_cores(1).with_named("gpu", gpus_each));
            let scaling = ScalingConfig::new().with_ramp_up(Duration::ZERO);
            let jobs = self.jobs.map_or_else(
                || anyhow::Ok(std::thread::available_parallelism()?.get().try_into()?),
                Ok,
            )?;
            let is_sized = local.contains_key("resources") && self.jobs.is_none();
            application = application.with_workers(
                size.with_overhead(Bytes::ZERO),
                if is_sized { scaling } else { scaling.with_max(jobs) },
            );
            if !is_sized {
                machine = machine.with_resources(Resources::new().with_cores(jobs));
            }
        }
        if !local.contains_key("work_dir") {
            machine = machine.with_work_dir(".");
        }
        if gpus > 0 {
            machine =
                machine.with_devices(DeviceAddresses::new("gpu", &self.gpus), self.gpus.len());
        }
        machine = self.ledger_dir.iter().fold(machine, LocalConfig::with_ledger_dir);
        machine = match (&self.logs, &self.resume) {
            (None, _) if local.contains_key("log_dir") => machine,
            (Some(logs), _) | (None, Some(logs)) => machine.with_log_dir(logs),
            (None, None) => machine
                .with_log_dir(tempfile::Builder::new().prefix("wharfinger-").tempdir()?.keep()),
        };
        Ok((application, machine))
    }
}

fn read(path: &Path) -> Result<String> {
    File::open(path).and_then(decode).with_context(|| format!("cannot read {}", path.display()))
}

fn decode(bytes: impl Read) -> io::Result<String> {
    io::read_to_string(DecodeReaderBytes::new(bytes))
}
