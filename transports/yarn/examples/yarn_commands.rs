//! Runs N copies of a command on a YARN cluster, and exits with the application's result.
//!
//! ```text
//! export HADOOP_CONF_DIR=/etc/hadoop/conf
//! cargo run -p wharfinger-yarn --example yarn_commands -- --staging /nfs/staging -n 8 -- hostname
//! ```
//!
//! With `--features hdfs` the staging may be an `hdfs:` URI. A cluster with Kerberos also needs
//! `--features kerberos`, and `kinit` first.
//!
//! This one binary is both the client and the master that YARN starts for it.

use std::path::{self, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use anyhow::{Context, Result};
use clap::Parser;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use wharfinger::app::{Application, ApplicationConfig, MonitorConfig, Submission};
use wharfinger::launch::{LaunchFile, LaunchSpec};
use wharfinger::message::{FinalReport, FinalStatus};
use wharfinger::task::{ScalingConfig, Task, TaskConfig};
use wharfinger::{Bytes, Locality, Profile, Resources, Time};
use wharfinger_runner::{Runner, StateFile};
#[cfg(feature = "hdfs")]
use wharfinger_yarn::HdfsDirectory;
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
    /// A directory that this machine and every node can read, or an hdfs: URI
    #[arg(long)]
    staging: String,
    /// Run the master in this process, and not in a container
    #[arg(long)]
    unmanaged: bool,
    /// Print the application's id and leave it running
    #[arg(long, conflicts_with = "unmanaged")]
    detach: bool,
    /// The staging directory made absolute. Only the master is given it.
    #[arg(long, hide = true)]
    master: Option<String>,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

fn named_count(text: &str) -> Result<(String, u64)> {
    let (name, count) = text.split_once('=').context("expected NAME=COUNT")?;
    Ok((name.into(), count.parse()?))
}

/// Where the files are staged.
#[derive(Clone)]
enum Store {
    Shared(SharedDirectory),
    #[cfg(feature = "hdfs")]
    Hdfs(Box<HdfsDirectory>),
}

impl Store {
    #[cfg_attr(not(feature = "hdfs"), expect(unused_variables))]
    fn open(place: &str, config: &YarnConfig) -> Result<Self> {
        #[cfg(feature = "hdfs")]
        if is_on_hdfs(place) {
            let hdfs =
                HdfsDirectory::new(config, place)?.with_credentials(Credentials::from_env()?);
            return Ok(Self::Hdfs(Box::new(hdfs)));
        }
        anyhow::ensure!(!is_on_hdfs(place), "staging on HDFS needs `--features hdfs`");
        Ok(Self::Shared(SharedDirectory::new(place)))
    }

    fn serve(self, client: Client) -> Client {
        match self {
            Self::Shared(staging) => client.with_staging(staging),
            #[cfg(feature = "hdfs")]
            Self::Hdfs(staging) => client.with_staging(*staging),
        }
    }

    /// A file that every attempt of the master can write. There is none on HDFS, or for a master
    /// that runs as its node's user, and a later attempt then runs every copy again.
    fn state_file(&self, id: ApplicationId) -> Option<PathBuf> {
        match self {
            Self::Shared(staging) => {
                let directory = staging.directory(id);
                tempfile::tempfile_in(&directory).is_ok().then(|| directory.join("state"))
            }
            #[cfg(feature = "hdfs")]
            Self::Hdfs(_) => None,
        }
    }

    fn clean(self, id: ApplicationId) -> io::Result<()> {
        match self {
            Self::Shared(mut staging) => staging.clean(id),
            #[cfg(feature = "hdfs")]
            Self::Hdfs(mut staging) => staging.clean(id),
        }
    }
}

fn is_on_hdfs(place: &str) -> bool {
    place.starts_with("hdfs:")
}

fn main() -> Result<ExitCode> {
    let levels =
        Targets::new().with_default(Level::WARN).with_target("wharfinger_runner", Level::INFO);
    tracing_subscriber::fmt().with_writer(io::stderr).finish().with(levels).init();
    let (options, config) = (Options::parse(), YarnConfig::from_env()?);
    let result = match &options.master {
        Some(staging) => {
            let store = Store::open(staging, &config)?;
            master(&options, YarnTransport::managed(config)?, store)?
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
    let store = Store::open(&options.staging, &config)?;
    let connect = || {
        let client = Client::new(config.clone()).with_credentials(Credentials::from_env()?);
        anyhow::Ok(store.clone().serve(client))
    };
    let mut client = connect()?;
    let submission = submission(options)?;
    let (id, unmanaged) = if options.unmanaged {
        let yarn = client.start_unmanaged(&submission, Duration::from_secs(600))?;
        (yarn.application(), Some(yarn))
    } else {
        (client.submit(&submission)?, None)
    };
    kill_on_interrupt(connect()?.with_keep_staging(true), id)?;
    println!("{id}");
    if options.detach {
        return Ok(None);
    }
    if let Some(yarn) = unmanaged {
        master(options, yarn, store)?;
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
        let staging = match is_on_hdfs(&options.staging) {
            true => options.staging.clone(),
            false => text(path::absolute(&options.staging)?)?,
        };
        let spec = LaunchSpec::new("./yarn_commands")
            .with_file(
                LaunchFile::new("").with_uri(text(env::current_exe()?)?).with_link("yarn_commands"),
            )
            .with_args(["--master".into(), staging])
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

/// The last attempt may still have the file. If YARN only gave its node up for lost, it runs on until
/// its next heartbeat is refused.
fn open_when_free(path: PathBuf) -> Result<StateFile<Application>, wharfinger_runner::Error> {
    let give_up_at = Instant::now() + Duration::from_secs(120);
    loop {
        match StateFile::open(&path) {
            Err(wharfinger_runner::Error::File { cause, .. })
                if cause.kind() == io::ErrorKind::WouldBlock && Instant::now() < give_up_at =>
            {
                thread::sleep(Duration::from_millis(200))
            }
            opened => return opened,
        }
    }
}

fn master(options: &Options, yarn: YarnTransport, store: Store) -> Result<FinalReport> {
    let (id, worker) = (yarn.application(), worker(options));
    let scaling = ScalingConfig::default()
        .with_max(options.parallel.unwrap_or(options.copies))
        .with_ramp_up(Duration::ZERO);
    let config = ApplicationConfig::new()
        .with_workers(worker.clone(), scaling)
        .with_tasks(TaskConfig::default().with_max_attempts(options.attempts))
        .with_commands(true);
    let start = |app: &mut Application| {
        let mut hosts = options.hosts.iter().cycle();
        for copy in 0..options.copies {
            let spec = LaunchSpec::clone(worker.launch()).with_env("COPY", copy.to_string());
            app.submit_command(
                Time::ZERO,
                Task::new(u64::from(copy)).with_hosts(hosts.next()),
                spec,
            )?;
        }
        app.finish_when_done();
        Ok(())
    };
    // With a state file, the next attempt knows which copy runs in each container that it adopts.
    let runner = match store
        .state_file(id)
        .filter(|_| !options.unmanaged)
        .map(open_when_free)
        .transpose()?
    {
        Some(mut file) => {
            Runner::new(file.resume_or_start(config, start)?, yarn).with_state_file(file)
        }
        None => {
            let mut app = Application::new(config)?;
            start(&mut app)?;
            Runner::new(app, yarn)
        }
    };
    let handle = runner.handle();
    let result = runner.run()?;
    let clean = handle.read(|app| app.master().should_clean_staging());
    // The client may be long gone.
    if clean && let Err(error) = store.clean(id) {
        eprintln!("the staged files are left to the client: {error}");
    }
    Ok(result)
}
