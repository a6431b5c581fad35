//! Whole applications that share the cluster through queues.

use wharfinger::allocator::{Allocator, Metrics, Notice};
use wharfinger::app::{Application, ApplicationConfig, ApplicationNotice, Work};
use wharfinger::cluster::PreemptionConfig;
use wharfinger::launch::LaunchSpec;
use wharfinger::message::{FinalStatus, View};
use wharfinger::share::{Limit, QueueSpec};
use wharfinger::sim::SimCluster;
use wharfinger::task::{AttemptId, ScalingConfig, Task, TaskConfig};
use wharfinger::transport::{ContainerStage, Driver, EmbeddedManager};
use wharfinger::{ErrorKind, Exit};

use crate::support::*;

/// An application with a worker for each task. Each task has one attempt.
struct Tenant {
    app: Application,
    driver: Driver<EmbeddedManager>,
    starts: Vec<AttemptId>,
    warnings: usize,
    /// Whether its tasks succeed. Until then they run on.
    is_ending: bool,
}

impl Tenant {
    fn new(cluster: &SimCluster, queue: &str, priority: i32, tasks: u32) -> Self {
        let worker = profile(size(1)).with_launch(LaunchSpec::new("worker"));
        let config = ApplicationConfig::new()
            .with_workers(worker, ScalingConfig::fixed(tasks))
            .with_tasks(TaskConfig::new().with_max_attempts(1).with_max_losses(1));
        let mut app = Application::new(config).unwrap();
        (0..u64::from(tasks)).for_each(|id| app.submit(cluster.now(), Task::new(id)).unwrap());
        app.finish_when_done();
        let driver = Driver::new(cluster.connect_to(queue, priority).unwrap());
        Self { app, driver, starts: Vec::new(), warnings: 0, is_ending: false }
    }

    fn step(&mut self, cluster: &SimCluster) {
        let now = cluster.now();
        self.driver.step(now, &mut self.app);
        while let Some(work) = self.app.poll_work() {
            match work {
                Work::Start(start) => self.starts.push(start.attempt()),
                Work::Stop { attempt, .. } => self.app.stopped(now, attempt),
                _ => {}
            }
        }
        while let Some(notice) = self.app.poll_notice() {
            if let ApplicationNotice::Allocator(Notice::Draining(..)) = notice {
                self.warnings += 1;
            }
        }
        if self.is_ending {
            self.starts.iter().for_each(|&attempt| self.app.succeeded(now, attempt));
        }
    }

    /// Its containers that have a node, by the cluster's books.
    fn holds(&self, cluster: &SimCluster) -> usize {
        let containers = cluster.containers(self.driver.transport().application());
        containers.iter().filter(|it| it.stage() != ContainerStage::Pending).count()
    }

    fn metrics(&self) -> Metrics {
        self.app.master().metrics()
    }

    fn status(&self) -> Option<FinalStatus> {
        self.app.final_report().map(|report| report.status())
    }
}

fn pass<const N: usize>(cluster: &SimCluster, seconds: u32, mut tenants: [&mut Tenant; N]) {
    for _ in 0..seconds * 10 {
        tenants.iter_mut().for_each(|tenant| tenant.step(cluster));
        cluster.step(cluster.now() + SECOND / 10);
    }
}

fn limited(cores: u32) -> [QueueSpec; 1] {
    [QueueSpec::new("small").with_limit(Limit::new().with_cores(cores))]
}

/// Four nodes of one core.
fn shared(
    view: View,
    queues: impl IntoIterator<Item = QueueSpec>,
    preemption: PreemptionConfig,
) -> SimCluster {
    println!("{view:?}");
    let cluster = cluster(view, 1);
    cluster.set_queues(cluster.now(), queues, preemption.with_grace(30 * SECOND)).unwrap();
    cluster
}

/// `victim` fills the cluster, and has to give two workers to the tenant that `taker` makes.
fn preempts_at_no_cost(cluster: &SimCluster, mut victim: Tenant, taker: impl Fn() -> Tenant) {
    pass(cluster, 10, [&mut victim]);
    assert_eq!(victim.holds(cluster), 4);
    let mut taker = taker();
    pass(cluster, 20, [&mut victim, &mut taker]);
    assert_eq!((victim.warnings, victim.holds(cluster), taker.holds(cluster)), (2, 4, 0));
    pass(cluster, 30, [&mut victim, &mut taker]);
    assert_eq!((victim.holds(cluster), taker.holds(cluster)), (2, 2));

    taker.is_ending = true;
    pass(cluster, 30, [&mut victim, &mut taker]);
    assert_eq!((victim.holds(cluster), victim.starts.len()), (4, 6));
    victim.is_ending = true;
    pass(cluster, 30, [&mut victim]);
    assert_eq!([victim.status(), taker.status()], [Some(FinalStatus::Succeeded); 2]);
    assert_eq!((victim.metrics().preempted(), victim.metrics().failed()), (2, 0));
}

#[test]
fn an_application_is_held_to_its_queues_limit_until_that_is_raised() {
    for view in [View::Ask, View::Create, View::Offer] {
        let cluster = shared(view, limited(2), PreemptionConfig::new());
        let mut it = Tenant::new(&cluster, "small", 0, 4);
        pass(&cluster, 60, [&mut it]);
        assert_eq!((it.holds(&cluster), it.starts.len(), it.metrics().failed()), (2, 2, 0));
        let queue = cluster.queues().into_iter().find(|it| it.name() == "small").unwrap();
        assert_eq!(*queue.used(), size(2));

        cluster.set_queues(cluster.now(), limited(3), PreemptionConfig::new()).unwrap();
        pass(&cluster, 60, [&mut it]);
        assert_eq!((it.holds(&cluster), it.starts.len()), (3, 3));
    }
}

#[test]
fn what_a_limit_keeps_free_goes_to_another_queue() {
    for view in [View::Ask, View::Create, View::Offer] {
        let cluster = shared(view, limited(1), PreemptionConfig::new());
        let mut first = Tenant::new(&cluster, "small", 0, 4);
        let mut second = Tenant::new(&cluster, QueueSpec::DEFAULT, 0, 3);
        pass(&cluster, 60, [&mut first, &mut second]);
        assert_eq!((first.holds(&cluster), second.holds(&cluster)), (1, 3));
    }
}

#[test]
fn a_queue_reclaims_its_guarantee_at_no_cost_to_the_borrowers_tasks() {
    for view in [View::Ask, View::Create] {
        let queues = [QueueSpec::new("owner").with_guarantee(size(2)), QueueSpec::new("guest")];
        let cluster = shared(view, queues, PreemptionConfig::new().with_reclaim(true));
        let guest = Tenant::new(&cluster, "guest", 0, 4);
        preempts_at_no_cost(&cluster, guest, || Tenant::new(&cluster, "owner", 0, 2));
    }
}

#[test]
fn a_higher_priority_preempts_at_no_cost_to_the_lowers_tasks() {
    for view in [View::Ask, View::Create] {
        let preemption = PreemptionConfig::new().with_by_priority(true);
        let cluster = shared(view, [QueueSpec::new("team")], preemption);
        let low = Tenant::new(&cluster, "team", 0, 4);
        preempts_at_no_cost(&cluster, low, || Tenant::new(&cluster, "team", 9, 2));
    }
}

/// Shows that these tenants have no attempt to spare, so the preemptions above took none.
#[test]
fn a_crash_does_cost_the_task_its_attempt() {
    let cluster = shared(View::Create, limited(1), PreemptionConfig::new());
    let mut it = Tenant::new(&cluster, "small", 0, 1);
    pass(&cluster, 10, [&mut it]);
    let id = it.driver.transport().application();
    let container = cluster.containers(id)[0].id().clone();
    assert!(cluster.end_container(cluster.now(), id, container, Exit::from_code(1)));
    pass(&cluster, 60, [&mut it]);
    assert_eq!((it.status(), it.app.progress().failed()), (Some(FinalStatus::Failed), 1));
}

#[test]
fn an_unknown_queue_is_refused_and_one_in_use_cannot_be_taken_away() {
    let cluster = shared(View::Create, limited(2), PreemptionConfig::new());
    assert_eq!(cluster.connect_to("large", 0).unwrap_err().kind(), ErrorKind::Unknown);
    let mut it = Tenant::new(&cluster, "small", 0, 4);
    let error = cluster.set_queues(cluster.now(), [], PreemptionConfig::new()).unwrap_err();
    assert!(error.to_string().contains("small"), "{error}");
    pass(&cluster, 10, [&mut it]);
    assert_eq!(it.holds(&cluster), 2);
}
