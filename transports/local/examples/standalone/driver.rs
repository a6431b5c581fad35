//! An ordinary `Application` on a `JobTransport`, and the executor that runs its tasks.

use std::collections::HashMap;
use std::path::{self, Path};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use wharfinger::app::{
    Application, ApplicationConfig, ApplicationNotice, ApplicationSnapshot, Work,
};
use wharfinger::device::DeviceRequest;
use wharfinger::launch::{LaunchSpec, Placeholder};
use wharfinger::message::FinalStatus;
use wharfinger::task::{AttemptId, Failure, ScalingConfig, Task, TaskNotice};
use wharfinger::transport::{Driver, JobTransport};
use wharfinger::{Bytes, Profile, Resources, Time, WorkerId};

use crate::wire::{self, Message, Peer};

const TASKS: u64 = 250;

/// Each worker's latest [`Message::Run`], which it is sent again whenever it connects.
type Runs = HashMap<WorkerId, Message>;

pub(crate) fn run(dir: &Path, script: &str) -> Result<()> {
    let state_file = dir.join("driver.json");
    let config = config(dir, script)?;
    let (mut app, mut runs) = match wire::load::<(ApplicationSnapshot, Runs)>(&state_file)? {
        Some((saved, runs)) => {
            let life = saved.next_incarnation();
            (Application::restore(saved, config, Time::ZERO, life)?, runs)
        }
        None => {
            let mut app = Application::new(config)?;
            for id in 0..TASKS {
                app.submit(Time::ZERO, Task::new(id).with_devices(DeviceRequest::whole("gpu", 1)))?;
            }
            app.finish_when_done();
            (app, Runs::new())
        }
    };
    let (inbox, receive) = wire::inbox();
    wire::listen(&dir.join("driver"), inbox.clone())?;
    wire::dial(dir.join("master"), inbox);
    let mut driver = Driver::new(JobTransport::new());
    let (mut master, mut executors) = (None, HashMap::<WorkerId, Peer>::new());

    while app.final_report().is_none() {
        let (now, messages) = receive(driver.poll_timeout(&app));
        let mut to_send = Vec::new();
        for (peer, message) in messages {
            match message {
                Message::Dialed => {
                    master = Some(peer);
                    driver.transport_mut().reconnected();
                }
                Message::Update(update) => driver.transport_mut().handle_update(update),
                Message::Refused(why) => bail!("the master refuses the driver: {why}"),
                Message::Hello(worker) => {
                    executors.insert(worker, peer);
                    to_send.push(worker);
                }
                Message::Done { attempt, success: true } => app.succeeded(now, attempt.parse()?),
                Message::Done { attempt, .. } => {
                    app.failed(now, attempt.parse()?, Failure::counted("it failed"))
                }
                Message::Closed => executors.retain(|_, executor| !executor.is(&peer)),
                _ => {}
            }
        }

        driver.step(now, &mut app);
        while let Some(work) = app.poll_work() {
            let Work::Start(start) = work else { continue };
            let gpu = start.devices().context("every task has a GPU")?.addresses().join(",");
            runs.insert(start.worker(), Message::Run { attempt: start.attempt().to_string(), gpu });
            to_send.push(start.worker());
        }
        while let Some(notice) = app.poll_notice() {
            if !matches!(notice, ApplicationNotice::Task(TaskNotice::Ended { .. })) {
                println!("driver: {notice}");
            }
        }

        // Saved first, so that the next driver knows of every worker and every attempt.
        wire::save(&state_file, &(app.save(now)?, &runs))?;
        while let Some(message) = driver.transport_mut().poll_message() {
            master.iter().for_each(|master| master.send(&Message::Driver(message.clone())));
        }
        for (executor, run) in to_send.iter().filter_map(|it| executors.get(it).zip(runs.get(it))) {
            executor.send(run);
        }
    }
    let report = app.final_report().context("the application is over")?;
    println!("driver: {report}");
    ensure!(report.status() == FinalStatus::Succeeded, "the application did not succeed");
    Ok(())
}

fn config(dir: &Path, script: &str) -> Result<ApplicationConfig> {
    let text = |path: &Path| path.to_str().map(str::to_owned).context("a path is not UTF-8");
    let launch = LaunchSpec::new(text(&std::env::current_exe()?)?)
        .with_args(["executor", &text(&path::absolute(dir)?)?])
        .with_arg(Placeholder::WorkerId)
        .with_arg(script);
    let size = Resources::new().with_cores(1).with_memory(Bytes::gib(1)).with_named("gpu", 1);
    let profile = Profile::new(size).with_launch(launch);
    Ok(ApplicationConfig::new().with_workers(profile, ScalingConfig::fixed(4)))
}

/// The executor. It runs one task at a time, and outlives its driver.
pub(crate) fn execute(dir: &Path, worker: WorkerId, script: &str) -> Result<()> {
    let (inbox, receive) = wire::inbox();
    wire::dial(dir.join("driver"), inbox);
    let (mut last, mut success) = (String::new(), false);
    loop {
        for (driver, message) in receive(None).1 {
            match message {
                Message::Dialed => driver.send(&Message::Hello(worker)),
                Message::Run { attempt, gpu } => {
                    // A repeat comes from a driver that may have missed the result.
                    if attempt != last {
                        let task = attempt.parse::<AttemptId>()?.task().to_string();
                        let mut shell = Command::new("sh");
                        shell.args(["-c", script]).envs([("TASK", task), ("TASK_GPU", gpu)]);
                        (last, success) = (attempt.clone(), shell.status()?.success());
                    }
                    driver.send(&Message::Done { attempt, success });
                }
                _ => {}
            }
        }
    }
}
