//! A cloud in which every worker gets a host with a new name.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use wharfinger::allocator::{Allocator, DefaultAllocator, Policies};
use wharfinger::app::{Application, ApplicationConfig, Work};
use wharfinger::message::{Create, Event, NodeState, NodeUpdate};
use wharfinger::request::{AskTable, DefaultRequestBuilder, Demand, RequestBuilder};
use wharfinger::task::{Failure, ScalingConfig, Task};
use wharfinger::transport::{Driver, Provisioned, Provisioner, WorkerReport};
use wharfinger::{Exit, ExitCause, HostId, HostName, Locality, Profile, Time, WorkerId};

#[derive(Default)]
struct Cloud {
    reports: VecDeque<WorkerReport>,
    live: Vec<WorkerId>,
}

impl Provisioner for Cloud {
    fn create(&mut self, order: &Create) -> Result<(), Box<dyn std::error::Error>> {
        let host = format!("cloud-{}", order.worker().number());
        self.reports.push_back(WorkerReport::Placed(order.worker(), host.into()));
        self.live.push(order.worker());
        Ok(())
    }

    fn stop(&mut self, _: WorkerId) {}

    fn poll_report(&mut self) -> Option<WorkerReport> {
        self.reports.pop_front()
    }
}

#[test]
fn a_snapshot_drops_hosts_that_are_long_gone_but_none_that_is_used_or_described() {
    let config = ApplicationConfig::new().with_workers(Profile::default(), ScalingConfig::fixed(2));
    let mut app = Application::new(config.clone()).unwrap();
    app.set_rack(Time::ZERO, "described".into(), Some("/rack".into())).unwrap();
    let mut driver = Driver::new(Provisioned::new(Cloud::default()));
    let end = Time::from_secs(3000);
    for now in (0..3000).map(Time::from_secs) {
        driver.step(now, &mut app);
        while app.poll_notice().is_some() {}
        // The first worker stays throughout.
        let cloud = driver.transport_mut().provisioner_mut();
        let gone = cloud.live.drain(1..);
        cloud
            .reports
            .extend(gone.map(|it| WorkerReport::Exited(it, Exit::new(ExitCause::Preempted))));
    }
    driver.step(end, &mut app);
    let first = driver.transport_mut().provisioner_mut().live[0].number();

    let json = serde_json::to_string(&app.save(end).unwrap()).unwrap();
    let has = |host: &str| json.contains(&format!("\"{host}\""));
    assert!(has("described") && has(&format!("cloud-{first}")) && has("cloud-2500"));
    assert!(!has("cloud-500"));
    let restored =
        Application::restore(serde_json::from_str(&json).unwrap(), config, end, 2).unwrap();
    let running = |app: &Application| app.master().metrics().counts().running();
    assert_eq!((running(&restored), running(&app)), (2, 2));
}

/// An application whose one worker is replaced every second.
struct Churn {
    app: Application,
    driver: Driver<Provisioned<Cloud>>,
    now: Time,
}

impl Churn {
    fn config() -> ApplicationConfig {
        ApplicationConfig::new().with_workers(Profile::default(), ScalingConfig::fixed(1))
    }

    fn of(app: Application) -> Self {
        let mut churn =
            Self { app, driver: Driver::new(Provisioned::new(Cloud::default())), now: Time::ZERO };
        churn.step();
        churn
    }

    fn step(&mut self) {
        self.driver.step(self.now, &mut self.app);
        while self.app.poll_notice().is_some() {}
    }

    fn host(&mut self) -> HostName {
        format!("cloud-{}", self.driver.transport_mut().provisioner_mut().live[0].number()).into()
    }

    /// With `in_racks`, the manager tells of each host's coming, drain and loss.
    fn replace(&mut self, count: u32, in_racks: bool) {
        for _ in 0..count {
            self.now += std::time::Duration::from_secs(1);
            let host = self.host();
            let cloud = self.driver.transport_mut().provisioner_mut();
            cloud.reports.push_back(WorkerReport::Exited(
                cloud.live.remove(0),
                Exit::new(ExitCause::Preempted),
            ));
            self.step();
            for state in [NodeState::Usable, NodeState::Draining, NodeState::Lost]
                .into_iter()
                .filter(|_| in_racks)
            {
                self.app
                    .handle_event(
                        self.now,
                        Event::Node(NodeUpdate::new(&host, state).with_rack("/zone")),
                    )
                    .unwrap();
            }
        }
    }
}

#[test]
fn memory_stays_flat_however_many_hosts_come_and_go() {
    for in_racks in [false, true] {
        let mut churn = Churn::of(Application::new(Churn::config()).unwrap());
        let mut heap =
            |hosts| allocation_counter::measure(|| churn.replace(hosts, in_racks)).bytes_current;
        let (kept, growth) = (heap(12_000), heap(24_000));
        assert!(growth < kept / 20, "{growth} bytes on top of {kept}");
        let json = serde_json::to_string(&churn.app.save(churn.now).unwrap()).unwrap();
        assert!(!json.contains("\"cloud-20000\""));
    }
}

#[test]
fn a_task_keeps_the_hosts_that_it_prefers_or_failed_on_while_thousands_of_others_pass() {
    let mut churn = Churn::of(Application::new(Churn::config()).unwrap());
    let failed_on = churn.host();
    churn.app.submit(churn.now, Task::new(1)).unwrap();
    churn.step();
    let Some(Work::Start(start)) = churn.app.poll_work() else { panic!("it starts at once") };
    churn.app.failed(churn.now, start.attempt(), Failure::counted("flaky"));
    churn.app.submit(churn.now, Task::new(2).with_hosts(["data"])).unwrap();

    churn.replace(5000, false);
    assert_eq!(churn.app.tasks().shunned_hosts(1), [failed_on]);
    churn.app.cancel(churn.now, 1);
    churn.step();
    let Some(Work::Start(start)) = churn.app.poll_work() else { panic!("the worker is free") };
    assert_eq!((start.task().get(), start.locality()), (2, Some(Locality::Anywhere)));
    assert!(
        serde_json::to_string(&churn.app.tasks().save(churn.now)).unwrap().contains("\"data\"")
    );
}

/// Keeps the id of the first host, and notes how many hosts there are and what that id names.
#[derive(Debug)]
struct Keeper {
    inner: DefaultRequestBuilder,
    says_so: bool,
    first: Option<HostId>,
    seen: Arc<Mutex<(usize, Option<HostName>)>>,
}

impl RequestBuilder for Keeper {
    fn plan(&mut self, now: Time, demand: &Demand, table: &mut AskTable) {
        let topology = demand.topology();
        self.first = self.first.or(topology.hosts().next().map(|(id, _)| id));
        *self.seen.lock().unwrap() =
            (topology.hosts().len(), self.first.and_then(|id| topology.host_name(id).cloned()));
        self.inner.plan(now, demand, table);
    }

    fn hosts_in_use(&self) -> Option<Vec<HostId>> {
        let mut hosts = self.inner.hosts_in_use().filter(|_| self.says_so)?;
        hosts.extend(self.first);
        Some(hosts)
    }
}

#[test]
fn a_policy_keeps_the_ids_that_it_names_and_all_of_them_if_it_does_not_say() {
    for says_so in [false, true] {
        let seen = Arc::default();
        let builder =
            Keeper { inner: Default::default(), says_so, first: None, seen: Arc::clone(&seen) };
        let allocator = DefaultAllocator::with_policies(
            Default::default(),
            Policies::new().with_request_builder(builder),
        );
        let mut churn =
            Churn::of(Application::with_allocator(Churn::config(), allocator.unwrap()).unwrap());
        let first = churn.host();
        churn.replace(5000, false);
        let (hosts, name) = seen.lock().unwrap().clone();
        assert_eq!((hosts < 2500, hosts > 5000, name), (says_so, !says_so, Some(first)));
    }
}
