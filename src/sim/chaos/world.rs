//! The cluster, the application under test, and the other application beside it.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::journal::Journal;
use super::plan::{Job, Plan};
use super::programs::{self, Programs};
use super::record::Record;
use super::subject::Subject;
use super::witness::Witness;
use crate::allocator::{DefaultAllocator, Policies};
use crate::app::{Application, ApplicationConfig, ApplicationSnapshot};
use crate::failure::{DefaultFailureTracker, ExitContext, FailureConfig, FailureTracker, Verdict};
use crate::model::{Error, HostName, Profile, Time, WorkerId};
use crate::request::DefaultRequestBuilder;
use crate::sim::rng::Rng;
use crate::sim::{FaultCounts, FaultyLink, SimCluster};
use crate::support::lock;
use crate::task::{ScalingConfig, Task};
use crate::transport::{ApplicationId, ContainerRecord, ContainerStage, Driver, EmbeddedManager};

/// A tracker with only the methods that the trait requires.
#[derive(Debug)]
struct BareTracker;

impl FailureTracker for BareTracker {
    fn record_exit(&mut self, _: Time, _: &ExitContext<'_>) -> Verdict {
        Verdict::BLAMELESS
    }

    fn is_budget_spent(&self) -> bool {
        false
    }

    fn failures(&self, _: Time) -> u32 {
        0
    }
}

/// The cluster and the application are lent out, since the run acts on both as a user would.
pub(super) struct World<'a> {
    subject: &'a Subject,
    journal: Journal,
    pub(super) cluster: SimCluster,
    pub(super) app: Application,
    id: ApplicationId,
    hosts: Vec<HostName>,
    link: FaultyLink,
    link_fault_percent: u32,
    /// Those of the links of earlier lives.
    link_faults: FaultCounts,
    driver: Driver<FaultyLink>,
    life: u32,
    neighbour: Option<(Driver<EmbeddedManager>, Application)>,
    record: Arc<Mutex<Record>>,
    programs: Arc<Mutex<Programs>>,
}

impl<'a> World<'a> {
    pub(super) fn new(
        subject: &'a Subject,
        plan: &Plan,
        rng: &mut Rng,
        journal: Journal,
    ) -> Result<Self, Error> {
        let programs = Arc::new(Mutex::new(Programs::new(Rng(rng.next()), plan.has_faults)));
        let workload = programs.clone();
        let cluster = SimCluster::new(plan.cluster())
            .with_launch_delay(rng.delay(2))
            .with_stop_delay(rng.delay(1))
            .with_workload(move |launch| lock(&workload).fate(launch));
        plan.nodes().try_for_each(|node| cluster.add_node(Time::ZERO, node))?;
        let neighbour = plan.has_neighbour.then(|| neighbour(plan, rng)).transpose()?;
        let neighbour = neighbour.map(|app| (Driver::new(cluster.connect()), app));

        let (manager, record) =
            (cluster.connect(), Arc::new(Mutex::new(Record::new(journal.clone()))));
        if plan.link_fault_percent > 0 {
            lock(&record).disturb();
        }
        let (id, link) = (manager.application(), FaultyLink::new(manager, rng.next()));
        link.set_fault_percent(plan.link_fault_percent);
        let allocator =
            DefaultAllocator::with_policies(plan.allocator(), policies(subject, plan)?)?;
        let witness = Witness::new(subject.allocator(allocator), record.clone(), journal.clone());
        Ok(Self {
            app: Application::with_allocator(plan.application(rng), witness)?,
            driver: Driver::new(link.clone()),
            hosts: cluster.hosts(),
            link_fault_percent: plan.link_fault_percent,
            link_faults: FaultCounts::default(),
            life: 1,
            subject,
            journal,
            cluster,
            id,
            link,
            neighbour,
            record,
            programs,
        })
    }

    /// Jumps to the next moment at which anything happens.
    pub(super) fn advance(&mut self, own: Option<Time>) -> Option<Time> {
        let neighbour = self.neighbour.as_mut().and_then(|(driver, app)| driver.poll_timeout(app));
        self.cluster.advance([own, self.driver.poll_timeout(&self.app), neighbour])
    }

    /// Steps both applications. With `crash`, ours stops before it sends anything.
    pub(super) fn step(&mut self, now: Time, crash: bool) -> Result<(), Error> {
        if let Some((driver, app)) = &mut self.neighbour {
            driver.step(now, app);
        }
        self.neighbour.take_if(|(_, app)| app.final_report().is_some());
        _ = self.driver.step_with(now, &mut self.app, |_| if crash { Err(()) } else { Ok(()) });
        self.driver.take_error().map_or(Ok(()), Err)
    }

    /// Kills the application master and starts its next attempt.
    pub(super) fn restart(
        &mut self,
        plan: &Plan,
        rng: &mut Rng,
        snapshot: Option<ApplicationSnapshot>,
    ) -> Result<(), Error> {
        let now = self.cluster.now();
        self.link_faults += &self.link.faults();
        self.link = FaultyLink::new(self.cluster.next_attempt(now, self.id)?, rng.next());
        self.link.set_fault_percent(self.link_fault_percent);
        self.driver = Driver::new(self.link.clone());
        self.life += 1;

        let (config, policies) = (plan.application(rng), policies(self.subject, plan)?);
        let settings = plan.allocator().with_incarnation(self.life);
        let witness = |inner| {
            Witness::new(self.subject.allocator(inner), self.record.clone(), self.journal.clone())
        };
        self.app = match snapshot {
            Some(snapshot) => {
                Application::restore_with(snapshot, config, now, self.life, |saved| {
                    DefaultAllocator::restore(saved, settings, policies, now, self.life)
                        .map(witness)
                })?
            }
            None => {
                let allocator =
                    witness(DefaultAllocator::with_policies(settings.clone(), policies)?);
                Application::with_allocator(config.with_allocator(settings), allocator)?
            }
        };
        Ok(())
    }

    pub(super) fn submit(&mut self, now: Time, gang: &[&Job]) -> Result<(), Error> {
        let spec = |job: &Job| programs::spec(Some(job.task.id().get()), job.duration);
        match gang {
            [job] if job.is_command => self.app.submit_command(now, job.task.clone(), spec(job)),
            [job] => self.app.submit(now, job.task.clone()),
            [first, ..] if first.is_command => self
                .app
                .submit_command_gang(now, gang.iter().map(|job| (job.task.clone(), spec(job)))),
            _ => self.app.submit_gang(now, gang.iter().map(|job| job.task.clone())),
        }
    }

    /// Ends the faults of the link and of the commands.
    pub(super) fn calm_down(&mut self) {
        self.link_fault_percent = 0;
        self.link.set_fault_percent(0);
        lock(&self.programs).calm_down();
    }

    /// What the cluster has on a worker's container, whatever the books say.
    pub(super) fn truth(&self, worker: WorkerId) -> Option<ContainerRecord> {
        let container = self.record().live().get(&worker)?.0.clone();
        self.cluster.container(self.id, container)
    }

    pub(super) fn is_truly_running(&self, worker: WorkerId) -> bool {
        self.truth(worker).is_some_and(|truth| truth.stage() == ContainerStage::Running)
    }

    pub(super) fn record(&self) -> MutexGuard<'_, Record> {
        lock(&self.record)
    }

    pub(super) fn has_run(&self, command: u64) -> bool {
        lock(&self.programs).has_run(command)
    }

    /// Those of the links and of the commands.
    pub(super) fn faults(&self) -> FaultCounts {
        let mut faults = self.link.faults();
        faults += &self.link_faults;
        faults += lock(&self.programs).faults();
        faults
    }

    pub(super) fn id(&self) -> ApplicationId {
        self.id
    }

    pub(super) fn hosts(&self) -> &[HostName] {
        &self.hosts
    }
}

fn policies(subject: &Subject, plan: &Plan) -> Result<Policies, Error> {
    let policies =
        Policies::default().with_request_builder(DefaultRequestBuilder::new(plan.requests()));
    Ok(subject.policies(match plan.bare_tracker {
        true => policies.with_failure_tracker(BareTracker),
        false => policies.with_failure_tracker(DefaultFailureTracker::new(plan.failures())?),
    }))
}

/// How long the other application's commands take at most.
pub(super) fn neighbours_stay(plan: &Plan) -> Duration {
    Duration::from_secs(16) * plan.pace
}

/// An application with a command for each core of the cluster.
fn neighbour(plan: &Plan, rng: &mut Rng) -> Result<Application, Error> {
    let config = ApplicationConfig::new()
        .with_master(plan.master())
        .with_failures(FailureConfig::new().without_budget());
    let scaling = ScalingConfig::new().with_ramp_up(Duration::ZERO);
    let mut app =
        Application::new(config.with_commands(true).with_workers(Profile::default(), scaling))?;
    for task in 0..4 * plan.hosts() {
        let duration = neighbours_stay(plan) / 2 + plan.task_duration(rng);
        app.submit_command(Time::ZERO, Task::new(u64::from(task)), programs::spec(None, duration))?;
    }
    app.finish_when_done();
    Ok(app)
}
