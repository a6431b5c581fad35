//! Two masters of one name.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use wharfinger::message::{Event, ListId, Registration, Request};
use wharfinger::{Profile, WorkerId};
use wharfinger_kubernetes::{Kubernetes, KubernetesConfig};

use crate::support::{Bare, Cable, Fault, Faults, RUNTIME, Site, eventually};

/// It does not run out in a test.
const LONG: Duration = Duration::from_secs(3600);
const SHORT: Duration = Duration::from_secs(3);

fn site(name: &'static str) -> Site {
    let site = Site::new(name, 1);
    site.allow_lease();
    site
}

fn config(site: &Site, lease: Duration) -> KubernetesConfig {
    site.config().with_lease(lease)
}

fn lease(site: &Site) -> Option<Lease> {
    RUNTIME.block_on(site.api().get_opt(&format!("wharfinger-{}", site.name))).unwrap()
}

/// Registers once, and says why that failed.
fn try_to_register(bare: &mut Bare) -> Result<(), String> {
    bare.log.clear();
    bare.submit(Request::Register(Registration::default()));
    bare.expect("an answer", |event| match event {
        Event::Registered(_) => Some(Ok(())),
        Event::Failed(error) if !error.is_fatal() => Some(Err(error.to_string())),
        _ => None,
    })
}

fn master_of_one_worker(transport: Kubernetes) -> (Bare, WorkerId) {
    let mut bare = Bare::new(transport);
    eventually("the Lease", || try_to_register(&mut bare).ok());
    let worker = bare.create(Profile::default());
    bare.expect_start(worker);
    (bare, worker)
}

fn take_over(site: &Site, worker: WorkerId) -> Bare {
    let mut bare = Bare::new(site.connect(config(site, LONG)));
    eventually("the Lease", || try_to_register(&mut bare).ok());
    let adopted =
        |it: &Event| matches!(it, Event::Adopted(grant) if grant.worker() == Some(worker));
    assert!(bare.log.iter().any(adopted));
    bare
}

#[test]
fn a_second_master_waits_and_touches_nothing_until_the_first_has_left() {
    let site = site("standby");
    let (first, worker) = master_of_one_worker(site.connect(config(&site, LONG)));

    // The holder's duration counts, and not its own.
    let mut second = Bare::new(site.connect(config(&site, SHORT)));
    second.submit(Request::List(ListId::new(1)));
    let refusal = |bare: &mut Bare| {
        eventually("the refusal", || {
            let why = try_to_register(bare).unwrap_err();
            why.contains("holds Lease `wharfinger-standby`").then_some(())
        });
    };
    refusal(&mut second);
    std::thread::sleep(SHORT);
    refusal(&mut second);
    second.finish();
    assert!(!second.log.iter().any(|event| matches!(event, Event::Adopted(_))));
    assert_eq!(site.pod(worker).metadata.deletion_timestamp, None);
    assert!(lease(&site).is_some());

    drop(first);
    take_over(&site, worker).finish();
    assert_eq!((site.pods().len(), lease(&site)), (0, None));
}

#[test]
fn a_master_that_was_cut_off_and_replaced_ends_and_leaves_the_pods_alone() {
    let site = site("deposed");
    let faults = Faults::default();
    let (mut first, worker) = master_of_one_worker(faults.connect(&site, config(&site, SHORT)));

    // It can still reach the pods, so only its own restraint keeps it from them.
    faults.set_for_leases(Some(Fault::NoAnswer));
    let mut second = take_over(&site, worker);
    faults.take_log();
    first.delete(worker);
    first.create(Profile::default());
    assert!(first.heartbeat().unwrap_err().contains("Lease"));
    faults.set_for_leases(None);

    let why = first.expect("the end", |event| match event {
        Event::ShutDown(why) => Some(why.clone()),
        _ => None,
    });
    assert!(why.contains("has taken Lease `wharfinger-deposed`"), "{why}");
    first.finish();
    assert_eq!((faults.take_log(), site.pods().len()), (vec![], 1));
    assert!(lease(&site).is_some());
    second.finish();
}

#[test]
fn an_outage_longer_than_the_lease_costs_nothing_if_no_rival_came() {
    let site = site("lapsed");
    let cable = Cable::to(&site);
    let kubeconfig = site.kubeconfig_at(cable.port);
    let transport = Kubernetes::from_kubeconfig(kubeconfig, site.name, config(&site, SHORT));
    let (mut bare, old) = master_of_one_worker(transport.unwrap());

    cable.set_plugged(false);
    std::thread::sleep(SHORT);
    let new = bare.create(Profile::default());
    cable.set_plugged(true);

    bare.expect_start(new);
    assert_eq!(site.pod_names(), [old, new].map(|worker| site.pod_name(worker)));
    bare.finish();
}

#[test]
fn the_missing_rights_to_a_lease_are_named() {
    let site = Site::new("no-lease", 0);
    let error = Bare::registering(site.connect(config(&site, LONG))).expect_fatal();
    assert!(error.ends_with("get leases, create leases, update leases, delete leases"), "{error}");
}
