//! What a seed decides before the run begins.

use std::time::Duration;

use crate::allocator::AllocatorConfig;
use crate::app::ApplicationConfig;
use crate::failure::FailureConfig;
use crate::model::message::View;
use crate::model::{Bytes, HostName, Profile, ProfileId, Resources, Time};
use crate::sim::rng::Rng;
use crate::task::{ScalingConfig, Task};
use crate::transport::EmbeddedConfig;

/// For how many seconds tasks arrive and faults happen.
pub(super) const STORM_SECS: u32 = 120;
pub(super) const CALM: Time = Time::from_secs(STORM_SECS as u64 + 1);
const LARGEST_GANG: u32 = 3;

const fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) view: View,
    pub(super) racks: u32,
    pub(super) hosts_per_rack: u32,
    pub(super) commands: bool,
    pub(super) await_ready: bool,
    pub(super) link_fault_percent: u32,
    pub(super) profiles: Vec<Profile>,
    pub(super) allocator: AllocatorConfig,
}

impl Plan {
    pub(super) fn draw(rng: &mut Rng) -> Self {
        let commands = rng.chance(25);
        let await_ready = !commands && rng.chance(30);
        let profile = |rng: &mut Rng, id: u32| {
            let size = Resources::new().with_cores(1 + id).with_memory(Bytes::gib(2));
            Profile::new(size).with_id(ProfileId::new(id)).with_slots(if commands {
                1
            } else {
                rng.between(1, 3)
            })
        };
        // Short timeouts, so that a run of a few minutes meets all of them.
        let allocator = AllocatorConfig::default()
            .with_await_ready(await_ready)
            .with_launch_timeout(secs(25))
            .with_create_timeout(secs(60))
            .with_release_timeout(secs(50))
            .with_reply_timeout(secs(5))
            .with_reconcile_interval(secs(30));
        Self {
            view: [View::Ask, View::Create, View::Offer][rng.between(0, 2) as usize],
            racks: rng.between(3, 6),
            hosts_per_rack: rng.between(4, 7),
            commands,
            await_ready,
            link_fault_percent: rng.between(1, 4),
            profiles: (0..rng.between(1, 2)).map(|id| profile(rng, id)).collect(),
            allocator: if rng.chance(15) { allocator.with_max_per_host(2) } else { allocator },
        }
    }

    pub(super) fn node() -> Resources {
        Resources::new().with_cores(4).with_memory(Bytes::gib(16))
    }

    pub(super) fn cluster(&self) -> EmbeddedConfig {
        EmbeddedConfig::new(self.view)
            .with_grant_expiry(secs(40))
            .with_offer_expiry(secs(10))
            .with_offer_interval(secs(1))
    }

    pub(super) fn failures() -> FailureConfig {
        FailureConfig::new().with_expiry(secs(60), secs(240)).with_backoff(secs(1), secs(16))
    }

    pub(super) fn application(&self, rng: &mut Rng) -> ApplicationConfig {
        let config = ApplicationConfig::new()
            .with_commands(self.commands)
            .with_allocator(self.allocator.clone());
        self.profiles.iter().fold(config, |config, profile| {
            config.with_workers(profile.clone(), Self::scaling(rng, 16))
        })
    }

    /// A minimum, and a maximum of at least `fewest` that holds any gang.
    pub(super) fn scaling(rng: &mut Rng, fewest: u32) -> ScalingConfig {
        let max = rng.between(fewest.max(LARGEST_GANG + 1), 24);
        ScalingConfig::default()
            .with_min(rng.between(0, 2))
            .with_max(max)
            .with_idle_timeout(secs(10))
    }

    /// One wave of tasks, numbered from `first`, as gangs that mostly have one member. The data of
    /// each wave is on other hosts.
    pub(super) fn wave(&self, rng: &mut Rng, first: u32, hosts: &[HostName]) -> Vec<Vec<Task>> {
        let hot: Vec<_> = (0..rng.between(2, 12)).filter_map(|_| rng.pick(hosts)).collect();
        let (mut gangs, mut next, end) = (Vec::new(), first, first + rng.between(20, 60));
        while next < end {
            let size = if rng.chance(3) { rng.between(2, LARGEST_GANG) } else { 1 };
            let profile = rng.pick(&self.profiles).map_or(ProfileId::DEFAULT, Profile::id);
            let priority = rng.between(0, 2) as i32;
            let task = |id: u32| {
                let replicas: Vec<_> =
                    (0..rng.between(0, 3)).filter_map(|_| rng.pick(&hot).copied()).collect();
                Task::new(u64::from(id))
                    .with_profile(profile)
                    .with_priority(priority)
                    .with_hosts(replicas)
            };
            gangs.push((next..next + size).map(task).collect());
            next += size;
        }
        gangs
    }
}
