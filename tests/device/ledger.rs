use wharfinger::device::{DeviceLedger, LedgerOwner};
use wharfinger::{DeviceAddresses, ErrorKind};

fn four_gpus() -> DeviceAddresses {
    DeviceAddresses::new("gpu", ["0", "1", "2", "3"])
}

fn process(id: u32) -> LedgerOwner {
    LedgerOwner::new(id, "first")
}

fn acquire(
    ledger: &mut DeviceLedger,
    owner: &LedgerOwner,
    count: usize,
) -> Result<String, ErrorKind> {
    let taken = ledger.acquire(owner, &four_gpus(), count);
    taken.map(|taken| taken.addresses().join(",")).map_err(|error| error.kind())
}

#[test]
fn two_workers_on_one_host_get_disjoint_pairs_and_a_third_is_refused() {
    let mut ledger = DeviceLedger::new();
    let taken = [1, 2, 3].map(|id| acquire(&mut ledger, &process(id), 2));
    assert_eq!(taken, [Ok("0,1".into()), Ok("2,3".into()), Err(ErrorKind::Conflict)]);
}

#[test]
fn a_refusal_takes_nothing_and_tells_busy_from_impossible() {
    let mut ledger = DeviceLedger::new();
    acquire(&mut ledger, &process(1), 3).unwrap();
    let before = ledger.clone();
    assert_eq!(acquire(&mut ledger, &process(2), 2), Err(ErrorKind::Conflict));
    assert_eq!(acquire(&mut ledger, &process(2), 5), Err(ErrorKind::Invalid));
    let repeated = ledger.acquire(&process(2), &DeviceAddresses::new("gpu", ["3", "3"]), 2);
    assert_eq!(repeated.unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(ledger, before);
}

#[test]
fn a_reused_process_id_inherits_nothing() {
    let (old, new) = (process(7), LedgerOwner::new(7, "second"));
    let mut ledger = DeviceLedger::new();
    acquire(&mut ledger, &old, 2).unwrap();
    ledger.release(&new, &four_gpus());
    assert_eq!(acquire(&mut ledger, &new, 1).unwrap(), "2");

    assert_eq!(ledger.reclaim(|owner| *owner == new), 2);
    assert_eq!(ledger.held().collect::<Vec<_>>(), [("gpu", "2", &new)]);
}

#[test]
fn a_second_acquisition_adds_to_the_first_and_each_is_released_alone() {
    let mut ledger = DeviceLedger::new();
    let first = ledger.acquire(&process(1), &four_gpus(), 1).unwrap();
    assert_eq!(acquire(&mut ledger, &process(1), 2).unwrap(), "1,2");
    ledger.acquire(&process(1), &DeviceAddresses::new("fpga", ["0"]), 1).unwrap();
    ledger.release(&process(1), &first);
    let held: Vec<_> = ledger.held().map(|(name, address, _)| (name, address)).collect();
    assert_eq!(held, [("fpga", "0"), ("gpu", "1"), ("gpu", "2")]);
}

#[cfg(feature = "serde")]
mod stored {
    use super::*;

    const VERSION_1: &str = include_str!("../fixtures/device_ledger_v1.json");

    #[test]
    fn a_version_1_ledger_is_read_and_written_back_the_same() {
        let mut ledger: DeviceLedger = serde_json::from_str(VERSION_1).unwrap();
        let written = serde_json::to_value(&ledger).unwrap();
        assert_eq!(written, serde_json::from_str::<serde_json::Value>(VERSION_1).unwrap());
        assert_eq!(ledger.owner("gpu", "3"), Some(&LedgerOwner::new(4177, "boot-a:5630")));
        assert_eq!(acquire(&mut ledger, &process(1), 1).unwrap(), "2");
    }

    #[test]
    fn a_damaged_or_newer_ledger_is_an_error() {
        let error =
            |text: &str| serde_json::from_str::<DeviceLedger>(text).unwrap_err().to_string();
        assert!(error(&VERSION_1.replace("\"version\": 1", "\"version\": 2")).contains("newer"));
        assert!(error(&VERSION_1.replace("\"3\"", "\"0\"")).contains("`0` is listed twice"));
        assert!(error(&VERSION_1.replace("boot-a:5630", "")).contains("start token"));
        (0..VERSION_1.trim_end().len()).for_each(|end| drop(error(&VERSION_1[..end])));
    }
}
