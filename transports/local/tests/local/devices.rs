//! Device addresses, and the ledger that keeps processes apart.

use std::fs;
use std::path::Path;

use rustix::fs::{FlockOperation, flock};
use wharfinger::DeviceAddresses;
use wharfinger::device::{DeviceLedger, LedgerOwner};
use wharfinger_local::{DeviceLease, LocalCluster, LocalError};

use crate::support::*;

const ROUNDS: usize = 10;

fn acquire(dir: &Path, count: usize) -> Result<DeviceLease, LocalError> {
    DeviceLease::acquire(dir, &[(gpus(8), count)])
}

fn acquire_when_free(dir: &Path, count: usize) -> DeviceLease {
    eventually("free devices", || match acquire(dir, count) {
        Err(LocalError::DevicesBusy(_)) => None,
        other => Some(other.unwrap()),
    })
}

fn addresses(devices: &[DeviceAddresses]) -> String {
    devices[0].addresses().join(",")
}

#[test]
fn a_worker_sees_only_its_own_gpus() {
    let (_dir, mut host) = Host::new(|config| config.with_devices(gpus(4), 3));
    let print =
        || sh(r#"printf %s "${CUDA_VISIBLE_DEVICES-unset}""#).with_env("CUDA_VISIBLE_DEVICES", "7");
    host.create(sh("sleep 300"), 1);
    for gpus in [2, 0] {
        let worker = host.create(print(), gpus);
        host.exit_of(worker);
    }
    assert_eq!([host.log(2, "stdout"), host.log(3, "stdout")], ["1,2", ""]);
}

#[test]
fn two_clusters_take_disjoint_pairs_and_a_third_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let start = || LocalCluster::start(config(dir.path()).with_devices(gpus(4), 2));
    let (first, second) = (start().unwrap(), start().unwrap());
    assert_eq!([addresses(first.devices()), addresses(second.devices())], ["0,1", "2,3"]);
    assert!(matches!(start(), Err(LocalError::DevicesBusy(_))));
    drop(first);
    assert_eq!(addresses(start().unwrap().devices()), "0,1");
}

#[test]
fn clusters_without_coordination_or_with_other_directories_take_the_same_devices() {
    let dir = tempfile::tempdir().unwrap();
    let base = config(dir.path()).with_devices(gpus(4), 2);
    let off = base.clone().without_coordination();
    let configs = [off.clone(), off, base.clone().with_ledger_dir(dir.path().join("other")), base];
    for cluster in &configs.map(|config| LocalCluster::start(config).unwrap()) {
        assert_eq!(addresses(cluster.devices()), "0,1");
    }
}

#[test]
fn a_refused_lease_takes_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let wanted = [(gpus(8), 8), (DeviceAddresses::new("fpga", ["a"]), 2)];
    assert!(matches!(DeviceLease::acquire(&dir, &wanted), Err(LocalError::Invalid(_))));
    assert!(acquire(dir.path(), 8).is_ok());
}

#[test]
fn a_reused_process_id_inherits_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let mut ledger = DeviceLedger::new();
    ledger.acquire(&LedgerOwner::new(std::process::id(), "lease-earlier"), &gpus(8), 8).unwrap();
    fs::write(dir.path().join("devices.json"), serde_json::to_vec(&ledger).unwrap()).unwrap();
    assert_eq!(addresses(acquire(dir.path(), 1).unwrap().devices()), "0");
}

#[test]
fn a_damaged_or_newer_ledger_is_an_error_and_stays_as_it_is() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("devices.json");
    let _held = acquire(dir.path(), 1).unwrap();
    let sound = fs::read_to_string(&file).unwrap();
    for damaged in ["", &sound[..sound.len() / 2], "[]", r#"{"version":2,"held":[]}"#] {
        fs::write(&file, damaged).unwrap();
        let error = acquire(dir.path(), 1).unwrap_err();
        assert!(matches!(error, LocalError::DamagedLedger { .. }), "{error}");
        assert!(error.to_string().contains("devices.json"));
        assert_eq!(fs::read_to_string(&file).unwrap(), damaged);
    }
}

/// Empties `dir` unless the directory itself is locked, which is systemd-tmpfiles' rule.
fn clean(dir: &Path) {
    let handle = fs::File::open(dir).unwrap();
    if flock(&handle, FlockOperation::NonBlockingLockExclusive).is_ok() {
        fs::read_dir(dir).unwrap().for_each(|file| fs::remove_file(file.unwrap().path()).unwrap());
    }
}

#[test]
fn the_cleaning_of_old_files_spares_a_ledger_while_it_is_in_use() {
    let dir = tempfile::tempdir().unwrap();
    let first = acquire(dir.path(), 1).unwrap();
    clean(dir.path());
    assert_eq!(addresses(acquire(dir.path(), 1).unwrap().devices()), "1");

    drop(first);
    eventually("the idle ledger to be cleaned", || {
        clean(dir.path());
        fs::read_dir(dir.path()).unwrap().next().is_none().then_some(())
    });
}

#[test]
fn a_deleted_ledger_is_rebuilt_from_the_live_leases() {
    let dir = tempfile::tempdir().unwrap();
    let [_first, second, _third] = [2, 1, 2].map(|count| acquire(dir.path(), count).unwrap());
    drop(second);
    fs::remove_file(dir.path().join("devices.json")).unwrap();
    assert_eq!(addresses(acquire(dir.path(), 2).unwrap().devices()), "2,5");
}

#[test]
fn a_lease_that_lists_no_devices_counts_by_the_ledger_and_cannot_do_without_it() {
    let dir = tempfile::tempdir().unwrap();
    let (lease, file) = (dir.path().join("lease-bare"), dir.path().join("devices.json"));
    let lease = fs::File::create(lease).unwrap();
    flock(&lease, FlockOperation::LockExclusive).unwrap();
    let mut ledger = DeviceLedger::new();
    ledger.acquire(&LedgerOwner::new(1, "lease-bare"), &gpus(8), 2).unwrap();
    fs::write(&file, serde_json::to_vec(&ledger).unwrap()).unwrap();
    assert_eq!(addresses(acquire(dir.path(), 1).unwrap().devices()), "2");

    fs::remove_file(&file).unwrap();
    let error = acquire(dir.path(), 1).unwrap_err().to_string();
    assert!(error.contains("lease-bare") && !file.exists(), "{error}");
}

/// Takes addresses again and again, and proves each its own by making a file that must not exist.
#[test]
#[ignore = "another test runs this as a process"]
fn racer() {
    let Some(dir) = helper_dir() else { return };
    eventually("the start", || dir.join("go").exists().then_some(()));
    for round in 0..ROUNDS {
        let lease = acquire_when_free(&dir, 1 + round % 3);
        let marks =
            || lease.devices()[0].addresses().iter().map(|it| dir.join(format!("in-use-{it}")));
        marks().for_each(|mark| drop(fs::File::create_new(mark).expect("an address is shared")));
        std::thread::sleep(std::time::Duration::from_millis(10));
        marks().for_each(|mark| fs::remove_file(mark).unwrap());
    }
}

/// Writes the ledger without pause, and always holds an address.
#[test]
#[ignore = "another test runs this as a process"]
fn victim() {
    let Some(dir) = helper_dir() else { return };
    let _held = acquire_when_free(&dir, 1);
    fs::write(dir.join(format!("ready-{}", std::process::id())), "").unwrap();
    loop {
        drop(acquire_when_free(&dir, 0));
    }
}

fn start_victim(dir: &Path) -> std::process::Child {
    let victim = helper("devices::victim", dir).spawn().unwrap();
    eventually("a victim", || dir.join(format!("ready-{}", victim.id())).exists().then_some(()));
    victim
}

#[test]
fn twenty_processes_never_share_one_of_eight_addresses_while_others_are_killed() {
    let dir = tempfile::tempdir().unwrap();
    let mut racers = [(); 20].map(|()| helper("devices::racer", dir.path()).spawn().unwrap());
    let victims = [(); 3].map(|()| start_victim(dir.path()));
    fs::write(dir.path().join("go"), "").unwrap();
    victims.into_iter().for_each(kill);
    kill(start_victim(dir.path()));
    for racer in &mut racers {
        assert!(eventually("a racer to finish", || racer.try_wait().unwrap()).success());
    }
    assert_eq!(addresses(acquire(dir.path(), 8).unwrap().devices()), "0,1,2,3,4,5,6,7");
}

#[test]
fn a_process_killed_in_mid_write_loses_the_others_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let draft = dir.path().join("devices.json.new");
    let _others = [2, 1].map(|count| acquire(dir.path(), count).unwrap());
    for _ in 0..3 {
        // A draft that is left behind shows that the kill came between the write's start and end.
        eventually("a kill in mid-write", || {
            let victim = start_victim(dir.path());
            eventually("a write", || draft.exists().then_some(()));
            kill(victim);
            draft.exists().then_some(())
        });
        assert!(matches!(acquire(dir.path(), 6), Err(LocalError::DevicesBusy(_))));
        assert_eq!(addresses(acquire(dir.path(), 5).unwrap().devices()), "3,4,5,6,7");
    }
}
