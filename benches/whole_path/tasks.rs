//! Tasks with replicas through an `Application`: the workloads of `TaskBench.java`.

use std::collections::VecDeque;
use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::Criterion;
use wharfinger::allocator::Allocator;
use wharfinger::app::{Application, ApplicationConfig, Work};
use wharfinger::message::Create;
use wharfinger::task::{Assignment, ScalingConfig, Task, TaskConfig};
use wharfinger::transport::{Driver, Provisioned, Provisioner, WorkerReport};
use wharfinger::{HostName, Profile, ProfileId, RackName, Time, WorkerId};

use crate::rng::Rng;
use crate::{case, each, timed};

pub(crate) const SLOTS: usize = 4;
const HOSTS_PER_RACK: usize = 40;
const WAITING_PER_HOST: usize = 40;

pub(crate) fn register(criterion: &mut Criterion) {
    case(criterion, "application/bind", &[1000, 10_000], bind);
    case(criterion, "application/turnover", &[1000, 10_000], turnover);
}

/// Puts each new worker on the next host.
pub(crate) struct Hosts {
    free: std::vec::IntoIter<HostName>,
    reports: VecDeque<WorkerReport>,
}

impl Provisioner for Hosts {
    fn create(&mut self, order: &Create) -> Result<(), Box<dyn std::error::Error>> {
        let host = self.free.next().ok_or("there is one worker a host")?;
        self.reports.push_back(WorkerReport::Placed(order.worker(), host));
        Ok(())
    }

    fn stop(&mut self, worker: WorkerId) {
        panic!("{worker} was stopped");
    }

    fn poll_report(&mut self) -> Option<WorkerReport> {
        self.reports.pop_front()
    }
}

/// An application with one idle worker on every host.
pub(crate) struct Cluster {
    pub(crate) app: Application,
    driver: Driver<Provisioned<Hosts>>,
    hosts: Vec<HostName>,
    ready: (Time, Instant),
}

impl Cluster {
    /// The workers are dealt out evenly among so many `profiles`.
    pub(crate) fn new(hosts: usize, profiles: usize) -> Self {
        let no_waits =
            TaskConfig::new().with_host_wait(Duration::ZERO).with_rack_wait(Duration::ZERO);
        let config =
            (0..profiles).fold(ApplicationConfig::new().with_tasks(no_waits), |config, id| {
                let profile =
                    Profile::default().with_id(ProfileId::new(id as u32)).with_slots(SLOTS as u32);
                config.with_workers(profile, ScalingConfig::fixed((hosts / profiles) as u32))
            });
        let (mut app, hosts) = (Application::new(config).unwrap(), names(hosts));
        for (index, host) in hosts.iter().enumerate() {
            app.set_rack(Time::ZERO, host.clone(), Some(rack(index))).unwrap();
        }
        let (pool, mut now) =
            (Hosts { free: hosts.clone().into_iter(), reports: VecDeque::new() }, Time::ZERO);
        let mut driver = Driver::new(Provisioned::new(pool));
        while (app.master().metrics().counts().running() as usize) < hosts.len() {
            now = driver.poll_timeout(&app).unwrap();
            driver.step(now, &mut app);
            while app.poll_notice().is_some() {}
        }
        Self { app, driver, hosts, ready: (now, Instant::now()) }
    }

    pub(crate) fn now(&self) -> Time {
        self.ready.0 + self.ready.1.elapsed()
    }

    /// One turn of a caller's loop: the step and every poll.
    pub(crate) fn turn(&mut self, now: Time, starts: &mut Vec<Assignment>) {
        self.driver.step(now, &mut self.app);
        while let Some(work) = self.app.poll_work() {
            let Work::Start(start) = work else { panic!("unexpected {work:?}") };
            starts.push(start);
        }
        while black_box(self.app.poll_notice()).is_some() {}
        black_box(self.driver.poll_timeout(&self.app));
    }

    pub(crate) fn tasks(&self, replicas: &[[usize; 3]]) -> Vec<Task> {
        let task = |(id, hosts): (u64, &[usize; 3])| {
            Task::new(id).with_hosts(hosts.map(|host| &self.hosts[host]))
        };
        (0..).zip(replicas).map(task).collect()
    }

    /// Submits `tasks`, and turns until every slot is taken.
    pub(crate) fn fill(&mut self, tasks: &mut Vec<Task>, starts: &mut Vec<Assignment>) {
        let now = self.now();
        tasks.drain(..).for_each(|task| self.app.submit(now, task).unwrap());
        while starts.len() < self.hosts.len() * SLOTS {
            self.turn(self.now(), starts);
        }
    }
}

fn names(hosts: usize) -> Vec<HostName> {
    (0..hosts).map(|host| format!("host{host:05}").into()).collect()
}

fn rack(host: usize) -> RackName {
    format!("/rack{:03}", host / HOSTS_PER_RACK).into()
}

fn host_of(start: &Assignment) -> usize {
    start.host().unwrap().as_str()["host".len()..].parse().unwrap()
}

/// Three different hosts for each task.
pub(crate) fn replicas(hosts: usize, tasks: usize) -> Vec<[usize; 3]> {
    let mut rng = Rng::new(1);
    let draw = |_| {
        let mut chosen = [usize::MAX; 3];
        for place in 0..3 {
            chosen[place] = std::iter::repeat_with(|| rng.below(hosts))
                .find(|it| !chosen.contains(it))
                .unwrap();
        }
        chosen
    };
    (0..tasks).map(draw).collect()
}

fn assert_local(starts: &[Assignment], replicas: &[[usize; 3]]) {
    let local = starts
        .iter()
        .filter(|it| replicas[it.task().get() as usize].contains(&host_of(it)))
        .count();
    assert!(local * 1000 >= starts.len() * 999, "{local} of {} are host-local", starts.len());
}

fn bind(hosts: usize) -> Duration {
    let (mut cluster, replicas) = (Cluster::new(hosts, 1), replicas(hosts, hosts * SLOTS));
    let (mut tasks, mut starts) = (cluster.tasks(&replicas), Vec::with_capacity(replicas.len()));
    let time = timed(|| cluster.fill(&mut tasks, &mut starts));
    assert_local(&starts, &replicas);
    time
}

fn turnover(hosts: usize) -> Duration {
    let (mut cluster, replicas) =
        (Cluster::new(hosts, 1), replicas(hosts, hosts * (SLOTS + WAITING_PER_HOST)));
    let (mut tasks, mut starts, mut rng) = (cluster.tasks(&replicas), Vec::new(), Rng::new(2));
    cluster.fill(&mut tasks, &mut starts);
    starts.sort_by_key(host_of);
    let mut running = Vec::from_iter(starts.drain(..).map(|start| start.attempt()));
    let ends = Vec::from_iter((0..running.len()).map(|_| rng.below(running.len())));
    let time = each(ends.len(), |round| {
        let now = cluster.now();
        cluster.app.succeeded(now, running[ends[round]]);
        cluster.turn(now, &mut starts);
        running[ends[round]] = starts[round].attempt();
    });
    assert!(starts.iter().zip(ends).all(|(start, seat)| host_of(start) == seat / SLOTS));
    assert_local(&starts, &replicas);
    time
}
