//! Runs a list of shell commands on this machine, with retries and a progress bar.
//!
//! ```text
//! printf 'sleep 1\necho hello\n' | cargo run -p wharfinger-local --example local_commands
//! ```

mod options;
mod records;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use wharfinger::Time;
use wharfinger::app::{Application, ApplicationNotice};
use wharfinger::message::FinalStatus;
use wharfinger::task::{AttemptEnd, AttemptId, Failure, Outcome, Task, TaskId, TaskNotice};
use wharfinger_local::LocalCluster;
use wharfinger_runner::{Handle, Runner, StateFile};

use self::options::Options;
use self::records::Records;

/// When each running command's present attempt began.
type Started = Arc<Mutex<BTreeMap<TaskId, (AttemptId, Time)>>>;

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let ((config, local), lines) = (options.settings()?, options.commands()?);
    let cluster = LocalCluster::start(local)?;
    eprintln!("logs are in {}", cluster.run_dir().display());

    let directory = options.resume.clone().unwrap_or_else(|| cluster.run_dir().into());
    std::fs::create_dir_all(&directory)?;
    let mut state = StateFile::open(directory.join("state"))?;
    let mut records = Records::open(&directory, lines)?;
    let app = state.resume_or_start(config, |app| {
        let specs = records
            .specs()
            .try_for_each(|(id, spec)| app.submit_command(Time::ZERO, Task::new(id), spec));
        specs.map(|()| app.finish_when_done())
    })?;
    let style = ProgressStyle::with_template("{elapsed} {wide_bar} {pos}/{len}, {msg}")?;
    let (bar, started) =
        (ProgressBar::new(app.progress().total()).with_style(style), Started::default());

    let mut runner = Runner::new(app, cluster.connect()).with_state_file(state).with_ctrl_c()?;
    if let Some(path) = &options.timeline {
        runner = runner.with_timeline(path)?;
    }
    let (printer, starts) = (bar.clone(), started.clone());
    let runner = runner.on_notice(move |handle, notice| {
        if let Err(error) = hear(&notice, handle.now(), &mut records, &starts, &printer) {
            printer.suspend(|| eprintln!("cannot write the job log: {error}"));
            handle.interrupt();
        }
    });
    let (handle, run) = (runner.handle(), thread::spawn(|| runner.run()));
    while !run.is_finished() {
        let progress = handle.read(Application::progress);
        bar.set_position(progress.succeeded() + progress.failed());
        bar.set_message(format!("{} running, {} failed", progress.running(), progress.failed()));
        options.timeout.into_iter().for_each(|limit| enforce(limit, &handle, &started));
        thread::sleep(Duration::from_millis(20));
    }
    bar.finish_and_clear();

    let report = handle.end().wait()?;
    println!("{report}");
    if handle.is_interrupted() {
        let progress = handle.read(Application::progress);
        println!(
            "{} succeeded, {} failed, {} are left",
            progress.succeeded(),
            progress.failed(),
            progress.cancelled()
        );
        eprintln!("to go on, add --resume {}", directory.display());
    }
    eprintln!("the job log is {}", directory.join(records::JOB_LOG).display());
    Ok(if report.status() == FinalStatus::Succeeded {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn hear(
    notice: &ApplicationNotice,
    now: Time,
    records: &mut Records,
    started: &Started,
    bar: &ProgressBar,
) -> Result<()> {
    match notice {
        ApplicationNotice::CommandLaunched(it) => {
            _ = started.lock().insert(it.task(), (it.attempt(), now))
        }
        ApplicationNotice::Task(TaskNotice::AttemptFailed { attempt, failure, .. }) => {
            bar.suspend(|| eprintln!("`{}`: {failure}", records.command(attempt.task())));
        }
        ApplicationNotice::Task(TaskNotice::Ended { task, outcome, .. }) => {
            started.lock().remove(task);
            if matches!(outcome, Outcome::Failed(_)) {
                bar.suspend(|| eprintln!("`{}`: given up", records.command(*task)));
            }
            records.log(*task, outcome)?;
        }
        _ => {}
    }
    Ok(())
}

/// Fails the attempts that have run for `limit`, which stops their processes.
fn enforce(limit: Duration, handle: &Handle, started: &Started) {
    started.lock().retain(|_, &mut (attempt, began)| {
        let is_late = began + limit <= handle.now();
        if is_late {
            handle.report(
                attempt,
                AttemptEnd::Failed(Failure::counted(format!("timed out after {limit:?}"))),
            );
        }
        !is_late
    });
}
