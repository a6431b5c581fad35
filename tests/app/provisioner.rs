//! A provisioner whose workers wait in a queue.

use std::collections::VecDeque;

use wharfinger::allocator::AllocatorConfig;
use wharfinger::app::{Application, ApplicationConfig, Work};
use wharfinger::device::DeviceRequest;
use wharfinger::message::Create;
use wharfinger::task::{ScalingConfig, Task};
use wharfinger::transport::{Driver, Provisioned, Provisioner, WorkerReport};
use wharfinger::{DeviceAddresses, Profile, Resources, Time, WorkerId};

#[derive(Default)]
struct BatchQueue {
    created: Vec<WorkerId>,
    reports: VecDeque<WorkerReport>,
}

impl Provisioner for BatchQueue {
    fn create(&mut self, order: &Create) -> Result<(), Box<dyn std::error::Error>> {
        self.created.push(order.worker());
        self.reports.push_back(WorkerReport::Queued(order.worker(), "behind 40 jobs".into()));
        Ok(())
    }

    fn stop(&mut self, worker: WorkerId) {
        panic!("worker {worker} lost its place in the queue");
    }

    fn poll_report(&mut self) -> Option<WorkerReport> {
        self.reports.pop_front()
    }
}

#[test]
fn a_queued_worker_waits_as_long_as_it_takes_and_brings_its_devices() {
    let profile = Profile::new(Resources::new().with_cores(1).with_named("gpu", 1));
    let config = ApplicationConfig::new()
        .with_allocator(AllocatorConfig::new().with_await_ready(true))
        .with_workers(profile, ScalingConfig::new());
    let (mut app, mut driver) =
        (Application::new(config).unwrap(), Driver::new(Provisioned::new(BatchQueue::default())));
    app.submit(Time::ZERO, Task::new(0).with_devices(DeviceRequest::whole("gpu", 1))).unwrap();
    let later = Time::from_secs(8 * 3600);
    while let Some(now) = driver.poll_timeout(&app).filter(|&now| now < later) {
        driver.step(now, &mut app);
    }
    assert!(
        app.explain().to_string().ends_with("to have room (behind 40 jobs)"),
        "{}",
        app.explain()
    );

    let (queue, gpu) =
        (driver.transport_mut().provisioner_mut(), DeviceAddresses::new("gpu", ["5"]));
    let [worker] = queue.created[..] else { panic!("{:?}", queue.created) };
    queue.reports.push_back(WorkerReport::PlacedWithDevices(
        worker,
        "node7".into(),
        vec![gpu.clone()],
    ));
    driver.step(later, &mut app);
    app.worker_alive(later, worker);
    driver.step(later, &mut app);
    assert!(matches!(app.poll_work(), Some(Work::Start(start)) if start.devices() == Some(&gpu)));
}
