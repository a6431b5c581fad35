//! A cloud in which every worker gets a host with a new name.

use std::collections::VecDeque;

use wharfinger::allocator::Allocator;
use wharfinger::app::{Application, ApplicationConfig};
use wharfinger::message::Create;
use wharfinger::task::ScalingConfig;
use wharfinger::transport::{Driver, Provisioned, Provisioner, WorkerReport};
use wharfinger::{Exit, ExitCause, Profile, Time, WorkerId};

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
