//! Whole applications.

use std::time::{Duration, Instant};

use wharfinger::message::View;
use wharfinger::sim::{Conformance, Rule};
use wharfinger_local::LocalCluster;

use crate::support::*;

fn conforms(view: View) {
    let dir = tempfile::tempdir().unwrap();
    let cluster = LocalCluster::start(config(dir.path()).with_view(view)).unwrap();
    let origin = Instant::now();
    let report = Conformance::new(sh("sleep 300"), sh("exit 3"), 3)
        .with_quiet_time(Duration::from_millis(400))
        .with_call_limit(Duration::from_secs(20))
        .check(&mut cluster.connect(), |wait| {
            std::thread::sleep(wait);
            origin.elapsed().into()
        });
    assert!(report.passed() && report.held().any(|rule| rule == Rule::Lists), "{report}");
}

#[test]
fn it_conforms_in_the_create_view() {
    conforms(View::Create);
}

#[test]
fn it_conforms_in_the_ask_view() {
    conforms(View::Ask);
}

#[test]
fn it_conforms_in_the_offer_view() {
    conforms(View::Offer);
}
