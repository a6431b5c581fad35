//! One run: the cluster, the application and the agenda, on virtual time.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::plan::{CALM, Plan, STORM_SECS};
use super::witness::{Record, Witness};
use super::work::{Backlog, Commands};
use super::{Chaos, ChaosFailure, ChaosReport};
use crate::allocator::{DefaultAllocator, Policies};
use crate::app::Application;
use crate::failure::DefaultFailureTracker;
use crate::model::{Error, HostName, Time, WorkerId};
use crate::sim::rng::Rng;
use crate::sim::{FaultCounts, FaultyLink, SimCluster};
use crate::task::AttemptId;
use crate::transport::{ApplicationId, Driver, EmbeddedManager, lock};

/// Something that the run has arranged to happen.
#[derive(Clone, Debug)]
pub(super) enum Item {
    Wave,
    Fault,
    Kill(HostName),
    Restore(HostName),
    Mend(HostName),
    Calm,
    AttemptEnds(AttemptId),
    WorkerReports(WorkerId),
    ReleaseHold(String),
}

pub(super) struct Run<'a> {
    chaos: &'a Chaos,
    pub(super) plan: Plan,
    pub(super) rng: Rng,
    pub(super) now: Time,
    agenda: BTreeMap<(Time, u64), Item>,
    arranged: u64,
    pub(super) cluster: SimCluster,
    pub(super) hosts: Vec<HostName>,
    pub(super) id: ApplicationId,
    pub(super) link: FaultyLink,
    driver: Driver<FaultyLink>,
    pub(super) app: Application,
    life: u32,
    pub(super) record: Arc<Mutex<Record>>,
    pub(super) backlog: Backlog,
    pub(super) commands: Arc<Mutex<Commands>>,
    pub(super) faults: FaultCounts,
    pub(super) steps: u64,
}

impl<'a> Run<'a> {
    pub(super) fn play(
        chaos: &'a Chaos,
        seed: u64,
        keep_trail: bool,
    ) -> Result<ChaosReport, ChaosFailure> {
        let record = Arc::<Mutex<Record>>::default();
        lock(&record).trail = keep_trail.then(Default::default);
        let played = Self::new(chaos, Rng(seed), record.clone()).and_then(Self::run_to_the_end);
        let mut record = lock(&record);
        let rule = match (record.broken.take(), played) {
            (None, Ok(Some(report))) => return Ok(report),
            (Some(rule), _) => rule,
            (None, Ok(None)) => "the application stopped without a final report".to_owned(),
            (None, Err(error)) => format!("a sound input was refused: {error}"),
        };
        Err(ChaosFailure { seed, rule, last_steps: record.trail.take().unwrap_or_default().into() })
    }

    fn new(chaos: &'a Chaos, mut rng: Rng, record: Arc<Mutex<Record>>) -> Result<Self, Error> {
        let plan = Plan::draw(&mut rng);
        lock(&record).note(format_args!("{plan:?}"));
        let commands = Arc::new(Mutex::new(Commands::new(Rng(rng.next()))));
        let workload = commands.clone();
        let cluster = SimCluster::new(plan.cluster())
            .with_racks(plan.racks, plan.hosts_per_rack, Plan::node())?
            .with_launch_delay(rng.delay(2))
            .with_stop_delay(rng.delay(1))
            .with_workload(move |launch| lock(&workload).fate(launch));
        let manager = cluster.connect();
        let id = manager.application();
        let link = connect(manager, &plan, &mut rng);
        let allocator = DefaultAllocator::with_policies(plan.allocator.clone(), policies(chaos)?)?;
        let witness = Witness::new((chaos.allocator)(allocator), record.clone());
        Ok(Self {
            app: Application::with_allocator(plan.application(&mut rng), witness)?,
            driver: Driver::new(link.clone()),
            hosts: cluster.hosts(),
            now: Time::ZERO,
            agenda: BTreeMap::new(),
            arranged: 0,
            life: 1,
            backlog: Backlog::default(),
            faults: FaultCounts::default(),
            steps: 0,
            chaos,
            plan,
            rng,
            cluster,
            id,
            link,
            record,
            commands,
        })
    }

    fn run_to_the_end(mut self) -> Result<Option<ChaosReport>, Error> {
        self.arrange(Duration::ZERO, Item::Wave);
        for (item, count) in
            [(Item::Wave, self.rng.between(3, 7)), (Item::Fault, self.rng.between(15, 35))]
        {
            for _ in 0..count {
                let after = self.rng.delay(STORM_SECS);
                self.arrange(after, item.clone());
            }
        }
        self.arrange(CALM.since(self.now), Item::Calm);

        let mut steps_at_this_moment = 0;
        while self.app.final_report().is_none() && lock(&self.record).broken.is_none() {
            let next_item = self.agenda.first_key_value().map(|((at, _), _)| *at);
            let Some(now) = self.cluster.advance([self.driver.poll_timeout(&self.app), next_item])
            else {
                break;
            };
            steps_at_this_moment = if now > self.now { 0 } else { steps_at_this_moment + 1 };
            (self.now, lock(&self.record).now) = (now, now);
            self.require(steps_at_this_moment < 1000, format_args!("it spins"));
            self.step()?;
        }
        let Some(outcome) = self.app.final_report().cloned() else { return Ok(None) };
        self.check_the_end(&outcome);
        self.faults += &self.link.faults();
        self.faults += &lock(&self.commands).faults;
        let (view, nodes, tasks) =
            (self.plan.view, self.hosts.len() as u32, self.backlog.submitted());
        Ok(Some(ChaosReport {
            view,
            nodes,
            tasks,
            steps: self.steps,
            faults: self.faults,
            outcome,
        }))
    }

    fn step(&mut self) -> Result<(), Error> {
        if let Some(first) = self.agenda.first_entry().filter(|first| first.key().0 <= self.now) {
            let item = first.remove();
            self.note(format_args!("{item:?}"));
            self.carry_out(item)?;
        }
        self.driver.step(self.now, &mut self.app);
        self.driver.take_error().map_or(Ok(()), Err)?;
        self.serve_the_application();
        self.steps += 1;
        self.audit()
    }

    fn carry_out(&mut self, item: Item) -> Result<(), Error> {
        match item {
            Item::Wave => self.submit_wave()?,
            Item::Fault => self.inject_fault()?,
            Item::Kill(host) if self.now < CALM => self.cluster.kill_node(self.now, host)?,
            Item::Kill(_) => {}
            Item::Restore(host) => self.cluster.resume_node(self.now, host)?,
            Item::Mend(host) => self.cluster.mend_node(host),
            Item::Calm => self.end_the_faults()?,
            Item::AttemptEnds(attempt) => self.end_attempt(attempt),
            Item::WorkerReports(worker) => self.report_ready(worker),
            Item::ReleaseHold(key) => self.app.release_hold(self.now, &key),
        }
        Ok(())
    }

    /// Kills the application master and starts its next attempt. Says whether that had a snapshot.
    pub(super) fn restart_master(&mut self, with_snapshot: bool) -> Result<bool, Error> {
        let snapshot = with_snapshot.then(|| self.app.save(self.now).ok()).flatten();
        self.faults += &self.link.faults();
        self.link =
            connect(self.cluster.next_attempt(self.now, self.id)?, &self.plan, &mut self.rng);
        self.driver = Driver::new(self.link.clone());
        self.life += 1;

        let (config, policies) = (self.plan.application(&mut self.rng), policies(self.chaos)?);
        let settings = self.plan.allocator.clone().with_incarnation(self.life);
        let witness =
            |allocator| Witness::new((self.chaos.allocator)(allocator), self.record.clone());
        let Some(snapshot) = snapshot else {
            let allocator = witness(DefaultAllocator::with_policies(settings.clone(), policies)?);
            self.app = Application::with_allocator(config.with_allocator(settings), allocator)?;
            self.submit_again()?;
            return Ok(false);
        };
        self.app = Application::restore_with(snapshot, config, self.now, self.life, |saved| {
            DefaultAllocator::restore(saved, settings, policies, self.now, self.life).map(witness)
        })?;
        Ok(true)
    }

    pub(super) fn arrange(&mut self, after: Duration, item: Item) {
        self.arranged += 1;
        self.agenda.insert((self.now + after, self.arranged), item);
    }

    pub(super) fn note(&self, what: fmt::Arguments<'_>) {
        lock(&self.record).note(what);
    }

    pub(super) fn require(&self, holds: bool, otherwise: fmt::Arguments<'_>) {
        if !holds {
            lock(&self.record).require(holds, otherwise);
        }
    }
}

fn connect(manager: EmbeddedManager, plan: &Plan, rng: &mut Rng) -> FaultyLink {
    let link = FaultyLink::new(manager, rng.next());
    link.set_fault_percent(plan.link_fault_percent);
    link
}

fn policies(chaos: &Chaos) -> Result<Policies, Error> {
    let tracker = DefaultFailureTracker::new(Plan::failures())?;
    Ok((chaos.policies)(Policies::default().with_failure_tracker(tracker)))
}
