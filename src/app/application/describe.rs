//! From the allocator's view of a worker to the scheduler's.

use crate::allocator::Worker;
use crate::device::Device;
use crate::model::{DeviceAddresses, Profile};
use crate::task::WorkerSpec;

/// A named resource of which a container has more than this is an amount, not a set of devices.
const MAX_NUMBERED_DEVICES: u64 = 64;

/// A worker as the scheduler is told it.
pub(super) fn describe(worker: &Worker, profile: Option<&Profile>) -> WorkerSpec {
    let mut described = WorkerSpec::new(worker.id()).with_profile(worker.profile());
    if let Some(host) = worker.host() {
        described = described.with_host(host.clone());
    }
    described = described.with_devices(worker.devices().iter().flat_map(Device::discovered));
    let Some(profile) = profile else { return described };

    // If the manager names no addresses, each container sees only its own devices, numbered from
    // zero.
    for (name, count) in profile.resources().all_named() {
        let named = worker.devices().iter().any(|devices| devices.name() == name);
        if !named && count <= MAX_NUMBERED_DEVICES {
            let addresses = (0..count).map(|index| index.to_string());
            let found = DeviceAddresses::new(name, addresses);
            described = described.with_devices(Device::discovered(&found));
        }
    }
    // Only an offer's size can be trusted: other managers round, or always report one core.
    let least = profile.resources().millicores();
    let cores = if profile.elastic_cores() { worker.resources().millicores() } else { least };
    let slots = u64::from(profile.slots()).saturating_mul(cores) / least.max(1);
    let slots = u32::try_from(slots).unwrap_or(u32::MAX).max(profile.slots());
    described.with_slots(slots).with_millicores(cores.max(least))
}
