//! Every released format opens, with field names and without. The tests of each layer restore the
//! JSON fixtures; here each postcard fixture must hold the same value.

use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;
use wharfinger::PolicyState;
use wharfinger::allocator::AllocatorSnapshot;
use wharfinger::app::{ApplicationSnapshot, MasterSnapshot};
use wharfinger::cluster::JobMasterSnapshot;
use wharfinger::device::DeviceLedger;
use wharfinger::launch::LaunchSpec;
use wharfinger::task::TaskSnapshot;

fn opens<T: Serialize + DeserializeOwned + PartialEq + Debug>(name: &str) {
    let read = |ending| {
        std::fs::read(format!("{}/tests/fixtures/{name}.{ending}", env!("CARGO_MANIFEST_DIR")))
            .unwrap()
    };
    let (named, compact) = (read("json"), read("postcard"));
    let (value, rest) = postcard::take_from_bytes::<T>(&compact).unwrap();
    assert_eq!((&value, rest), (&serde_json::from_slice(&named).unwrap(), &[][..]), "{name}");
    assert_eq!(postcard::to_allocvec(&value).unwrap(), compact, "{name}");
}

#[test]
fn version_1_of_every_format_opens_without_field_names() {
    opens::<AllocatorSnapshot>("allocator_v1");
    opens::<ApplicationSnapshot>("application_v1");
    opens::<DeviceLedger>("device_ledger_v1");
    opens::<PolicyState>("failure_tracker_v1");
    opens::<JobMasterSnapshot>("job_master_v1");
    opens::<LaunchSpec>("launch_spec_v1");
    opens::<MasterSnapshot>("master_v1");
    opens::<TaskSnapshot>("tasks_v1");
}

#[test]
fn later_versions_open_without_field_names() {
    opens::<JobMasterSnapshot>("job_master_v2");
    opens::<TaskSnapshot>("tasks_v3");
}
