//! Runs N copies of a command on a YARN cluster, and exits with the application's result.
//!
//! ```text
//! export HADOOP_CONF_DIR=/etc/hadoop/conf
//! cargo run -p wharfinger-yarn --example yarn_commands -- --staging /nfs/staging -n 8 -- hostname
//! ```
//!
//! This one binary is both the client and the master that YARN starts for it.

#[path = "../../../examples/commands/run.rs"]
mod run;

use std::env;
use std::path::{self, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use wharfinger::app::{ApplicationConfig, MonitorConfig, Submission};
use wharfinger::launch::{LaunchFile, LaunchSpec};
use wharfinger::message::{FinalReport, FinalStatus};
use wharfinger::task::{ScalingConfig, TaskConfig};
use wharfinger::{Bytes, HostName, Locality, Profile, Resources};
use wharfinger_yarn::{
    ApplicationId, Client, Credentials, SharedDirectory, Staging, YarnConfig, YarnTransport,
};

/// Runs copies of a command on YARN. Each finds its number, from 0, in the variable COPY.
#[derive(Parser)]
struct Options {
    /// How many copies to run
    #[arg(short = 'n', long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    copies: u32,
    /// How many to run at once [default: all]
    #[arg(long)]
    parallel: Option<u32>,
    /// How often to try each copy
    #[arg(long, default_value_t = 3)]
    attempts: u32,
    /// The hosts that the copies prefer, dealt out in turn
    #[arg(long, value_delimiter = ',')]
    hosts: Vec<String>,
    /// Run on those hosts or not at all
    #[arg(long, requires = "hosts")]
    strict: bool,
    /// The memory of each copy, before overhead
    #[arg(long, default_value = "512m")]
    memory: Bytes,
    /// The cores of each copy
    #[arg(long, default_value_t = 1)]
    cores: u32,
    /// Another resource for each copy, such as gpu=1
    #[arg(long = "resource", value_name = "NAME=COUNT", value_parser = named_count)]
    resources: Vec<(String, u64)>,
    /// A file for each copy's working directory
    #[arg(long = "file", value_name = "URI[#LINK]")]
    files: Vec<String>,
    /// The queue
    #[arg(long, default_value = "default")]
    queue: String,
    /// A directory that this machine and every node can read
    #[arg(long)]
    staging: PathBuf,
    /// Run the master in this process, and not in a container
    #[arg(long)]
    unmanaged: bool,
    /// Print the application's id and leave it running
    #[arg(long, conflicts_with = "unmanaged")]
    detach: bool,
    /// The staging directory made absolute. Only the master is given it.
    #[arg(long, hide = true)]
    master: Option<PathBuf>,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

fn named_count(text: &str) -> Result<(String, u64)> {
    let (name, count) = text.split_once('=').context("expected NAME=COUNT")?;
    Ok((name.into(), count.parse()?))
}

fn main() -> Result<ExitCode> {
    let (options, config) = (Options::parse(), YarnConfig::from_env()?);
    let result = match &options.master {
        Some(staging) => {
            master(&options, YarnTransport::managed(config)?, SharedDirectory::new(staging))?
        }
        None => match client(&options, config)? {
            Some(result) => result,
            None => return Ok(ExitCode::SUCCESS),
        },
    };
    println!("{result}");
    Ok(if result.status() == FinalStatus::Succeeded {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// Submits the application and, unless it is to detach, returns the manager's verdict.
fn client(options: &Options, config: YarnConfig) -> Result<Option<FinalReport>> {
    let staging = SharedDirectory::new(&options.staging);
    let mut client = Client::new(config.clone())
        .with_staging(staging.clone())
        .with_credentials(Credentials::from_env()?);
    let submission = submission(options)?;
    let (id, unmanaged) = if options.unmanaged {
        let yarn = client.start_unmanaged(&submission, Duration::from_secs(600))?;
        (yarn.application(), Some(yarn))
    } else {
        (client.submit(&submission)?, None)
    };
    kill_on_interrupt(Client::new(config), id)?;
    println!("{id}");
    if options.detach {
        return Ok(None);
    }
    if let Some(yarn) = unmanaged {
        master(options, yarn, staging)?;
    }
    Ok(Some(client.follow(id, MonitorConfig::new(), |report| {
        eprintln!("{id}: {}", report.status().state())
    })?))
}

fn kill_on_interrupt(mut client: Client, id: ApplicationId) -> Result<()> {
    Ok(ctrlc::set_handler(move || {
        if let Err(error) = client.kill(id, "interrupted") {
            eprintln!("cannot kill {id}, which may still be running: {error}");
            std::process::exit(130);
        }
    })?)
}

fn submission(options: &Options) -> Result<Submission> {
    let name = &options.command[0];
    let submission = if options.unmanaged {
        Submission::unmanaged(name)
    } else {
        let spec = LaunchSpec::new("./yarn_commands")
            .with_file(
                LaunchFile::new("").with_uri(text(env::current_exe()?)?).with_link("yarn_commands"),
            )
            .with_args(["--master".into(), text(path::absolute(&options.staging)?)?])
            .with_args(env::args().skip(1));
        Submission::new(
            name,
            Profile::new(Resources::new().with_cores(1).with_memory(Bytes::mib(128)))
                .with_launch(spec),
        )
    };
    let submission = submission.with_queue(&options.queue).with_worker(worker(options));
    Ok(options.files.iter().cloned().fold(submission, Submission::with_shared_file))
}

fn text(path: PathBuf) -> Result<String> {
    path.to_str().map(String::from).with_context(|| format!("{} is not UTF-8", path.display()))
}

fn worker(options: &Options) -> Profile {
    let size = Resources::new().with_cores(options.cores).with_memory(options.memory);
    Profile::new(
        options.resources.iter().fold(size, |size, (name, count)| size.with_named(name, *count)),
    )
    .with_relax(if options.strict { Locality::Host } else { Locality::Anywhere })
    .with_launch(LaunchSpec::default().with_args(&options.command))
}

fn master(
    options: &Options,
    yarn: YarnTransport,
    mut staging: SharedDirectory,
) -> Result<FinalReport> {
    let (id, worker) = (yarn.application(), worker(options));
    let mut hosts = options.hosts.iter().map(HostName::from).cycle();
    let commands = (0..options.copies).map(|copy| run::Command {
        spec: LaunchSpec::clone(worker.launch()).with_env("COPY", copy.to_string()),
        hosts: Vec::from_iter(hosts.next()),
    });
    let scaling = ScalingConfig::default()
        .with_max(options.parallel.unwrap_or(options.copies))
        .with_ramp_up(Duration::ZERO);
    let job = run::Job {
        commands: commands.collect(),
        config: ApplicationConfig::new()
            .with_workers(worker, scaling)
            .with_tasks(TaskConfig::default().with_max_attempts(options.attempts)),
        // With it, the next attempt knows which copy runs in each container that it adopts.
        state_file: (!options.unmanaged).then(|| staging.directory(id).join("state.json")),
    };

    let mut clean = false;
    let result = run::run(yarn, job, &AtomicBool::new(false), |update| {
        update.notices.iter().for_each(|notice| eprintln!("{notice}"));
        clean = update.app.master().should_clean_staging();
    })?;
    // The client may be long gone.
    if clean {
        staging.clean(id)?;
    }
    Ok(result)
}
