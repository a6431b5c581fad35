//! What a seed decides before the run begins.
//!
//! Invariant: every task and gang fits the cluster and the settings, so all work can be done.

use std::time::Duration;

use crate::allocator::AllocatorConfig;
use crate::app::{ApplicationConfig, MasterConfig};
use crate::cluster::Node;
use crate::device::{Device, DeviceRequest, Share};
use crate::failure::FailureConfig;
use crate::model::message::View;
use crate::model::{Bytes, HostName, Profile, ProfileId, Resources, Time};
use crate::request::RequestConfig;
use crate::sim::rng::Rng;
use crate::task::{ScalingConfig, Task, TaskConfig};
use crate::transport::EmbeddedConfig;

/// For how many seconds tasks arrive and faults happen, and how long a task takes, at a pace of 1.
const STORM_SECS: u32 = 120;
const LONGEST_TASK_SECS: u32 = 8;
/// In containers.
pub(super) const LARGEST_GANG: u32 = 3;
const NODE_CORES: u32 = 4;
const NODE_GPUS: u32 = 2;
/// The slots of a gang that fits two workers of seven, but not if the largest are seated first.
const AWKWARD_GANG: [u32; 6] = [3, 3, 2, 2, 2, 2];

const fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

/// One task, and what it will do.
#[derive(Clone, Debug)]
pub(super) struct Job {
    pub(super) task: Task,
    pub(super) is_command: bool,
    /// Whether it brings down every worker that runs it.
    pub(super) is_poison: bool,
    pub(super) duration: Duration,
}

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) view: View,
    pub(super) racks: u32,
    pub(super) hosts_per_rack: u32,
    /// How many times slower than seconds things go. At 1,000 a task takes up to two hours.
    pub(super) pace: u32,
    pub(super) has_faults: bool,
    pub(super) link_fault_percent: u32,
    /// Whether another application fills the cluster first.
    pub(super) has_neighbour: bool,
    pub(super) command_percent: u32,
    pub(super) await_ready: bool,
    /// Whether the failure tracker has only the methods that the trait requires.
    pub(super) bare_tracker: bool,
    pub(super) max_attempts: u32,
    pub(super) max_losses: u32,
    pub(super) reuse: bool,
    max_per_host: Option<u32>,
    max_pending: Option<u32>,
    short_timeouts: bool,
    slow_heartbeat: bool,
    pub(super) profiles: Vec<Profile>,
}

impl Plan {
    pub(super) fn draw(rng: &mut Rng) -> Self {
        let (is_scarce, is_slow, has_faults) = (rng.chance(50), rng.chance(25), rng.chance(80));
        let profile = |rng: &mut Rng, id: u32| {
            let size = Resources::new()
                .with_cores(1 + id)
                .with_memory(Bytes::gib(2))
                .with_named("gpu", id.into());
            Profile::new(size).with_id(ProfileId::new(id)).with_slots(rng.choose([1, 2, 3, 4, 7]))
        };
        Self {
            view: rng.choose([View::Ask, View::Create, View::Offer]),
            racks: if is_scarce { 1 } else { rng.between(2, 5) },
            hosts_per_rack: if is_scarce { rng.between(1, 3) } else { rng.between(3, 6) },
            pace: if is_slow { rng.choose([100, 1000]) } else { 1 },
            has_faults,
            link_fault_percent: if has_faults { rng.between(0, 4) } else { 0 },
            has_neighbour: is_scarce && rng.chance(40),
            command_percent: rng.choose([0, 0, 0, 50, 100]),
            await_ready: rng.chance(25),
            bare_tracker: rng.chance(10),
            max_attempts: rng.choose([3, 3, 3, 1, 5]),
            max_losses: rng.choose([8, 8, 8, 3]),
            reuse: rng.chance(92),
            max_per_host: rng.chance(20).then(|| rng.between(1, 2)),
            max_pending: rng.chance(20).then(|| rng.between(1, 4)),
            short_timeouts: !is_slow && rng.chance(60),
            // Hours of heartbeats are slow to simulate, so few runs have them.
            slow_heartbeat: is_slow && rng.chance(97),
            profiles: (0..rng.between(1, 2)).map(|id| profile(rng, id)).collect(),
        }
    }

    pub(super) fn storm_secs(&self) -> u32 {
        STORM_SECS * self.pace.min(100)
    }

    /// When the faults end.
    pub(super) fn calm(&self) -> Time {
        Time::from_secs(u64::from(self.storm_secs()) + 1)
    }

    pub(super) fn task_duration(&self, rng: &mut Rng) -> Duration {
        rng.delay(LONGEST_TASK_SECS) * self.pace
    }

    pub(super) fn hosts(&self) -> u32 {
        self.racks * self.hosts_per_rack
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = Node> {
        (0..self.hosts()).map(|index| {
            let size = Resources::new().with_cores(NODE_CORES).with_memory(Bytes::gib(16));
            let gpus = (0..NODE_GPUS).map(|gpu| Device::new("gpu", &gpu.to_string()));
            let rack = format!("rack{}", index / self.hosts_per_rack + 1);
            Node::new(format!("host{}", index + 1), size).with_rack(rack).with_devices(gpus)
        })
    }

    pub(super) fn cluster(&self) -> EmbeddedConfig {
        let config = EmbeddedConfig::new(self.view).with_offer_interval(secs(1));
        match self.short_timeouts {
            true => config.with_grant_expiry(secs(40)).with_offer_expiry(secs(10)),
            // Only an expiry brings back an offer that the link has lost.
            false if self.link_fault_percent > 0 => config.with_offer_expiry(secs(300)),
            false => config,
        }
    }

    pub(super) fn allocator(&self) -> AllocatorConfig {
        let mut config = AllocatorConfig::new().with_await_ready(self.await_ready);
        if self.short_timeouts {
            config = config
                .with_launch_timeout(secs(25))
                .with_release_timeout(secs(50))
                .with_reply_timeout(secs(5))
                .with_reconcile_interval(secs(30));
        } else if self.slow_heartbeat {
            config = config.with_short_decline(secs(100));
        }
        self.max_per_host.into_iter().fold(config, AllocatorConfig::with_max_per_host)
    }

    pub(super) fn requests(&self) -> RequestConfig {
        self.max_pending.into_iter().fold(RequestConfig::new(), RequestConfig::with_max_pending)
    }

    pub(super) fn failures(&self) -> FailureConfig {
        match self.pace {
            1 => FailureConfig::new()
                .with_expiry(secs(60), secs(240))
                .with_backoff(secs(1), secs(16)),
            _ => FailureConfig::new(),
        }
    }

    pub(super) fn master(&self) -> MasterConfig {
        // A few lost messages in a row would otherwise count as a lost manager.
        let timeout = (self.link_fault_percent > 0 || self.slow_heartbeat).then_some(secs(3600));
        let config =
            timeout.into_iter().fold(MasterConfig::new(), MasterConfig::with_manager_timeout);
        if self.slow_heartbeat { config.with_heartbeat(secs(100)) } else { config }
    }

    pub(super) fn application(&self, rng: &mut Rng) -> ApplicationConfig {
        let tasks = TaskConfig::new()
            .with_max_attempts(self.max_attempts)
            .with_max_losses(self.max_losses)
            .with_reuse(self.reuse)
            .with_host_wait(secs(rng.choose([0, 3, 3, 10])))
            .with_shun_wait(secs(rng.choose([0, 5, 30, 30])))
            .with_reserve_after(secs(rng.choose([0, 5, 5, 60])));
        let config = ApplicationConfig::new()
            .with_commands(self.command_percent == 100)
            .with_master(self.master())
            .with_allocator(self.allocator())
            .with_tasks(tasks);
        self.profiles.iter().fold(config, |config, profile| {
            config.with_workers(profile.clone(), self.scaling(rng, profile))
        })
    }

    /// Limits that hold any gang of `profile`, and keep no worker warm that would be in its way.
    pub(super) fn scaling(&self, rng: &mut Rng, profile: &Profile) -> ScalingConfig {
        let fewest = self.largest_gang(profile);
        let has_spare = self.racks > 1 && self.max_per_host.is_none();
        let is_alone = self.profiles.len() == 1 && self.command_percent == 0 && !self.has_neighbour;
        ScalingConfig::new()
            .with_min(if has_spare || is_alone { rng.between(0, fewest.min(2)) } else { 0 })
            .with_max(if rng.chance(40) { fewest } else { rng.between(fewest, 24) })
            .with_ramp_up(secs(rng.choose([0, 1, 1])))
            .with_idle_timeout(secs(if self.short_timeouts { 10 } else { 60 }))
    }

    /// The most containers that a gang of `profile` takes.
    fn largest_gang(&self, profile: &Profile) -> u32 {
        let on_a_node =
            (NODE_CORES / (1 + profile.id().get())).min(self.max_per_host.unwrap_or(u32::MAX));
        let wish = match profile.slots() {
            4 => 1,
            7 => 2,
            _ => LARGEST_GANG,
        };
        (self.hosts() * on_a_node).min(wish)
    }

    pub(super) fn waves(&self, rng: &mut Rng) -> u32 {
        if self.pace > 1 { rng.between(1, 3) } else { rng.between(3, 7) }
    }

    /// One wave of tasks, numbered from `first`, as gangs that mostly have one member. The data of
    /// each wave is on other hosts.
    pub(super) fn wave(&self, rng: &mut Rng, first: u64, hosts: &[HostName]) -> Vec<Vec<Job>> {
        let hot = Vec::from_iter((0..rng.between(2, 12)).filter_map(|_| rng.pick(hosts)));
        let most = if self.pace > 1 { 5 } else { 8 + 2 * self.hosts() };
        let (mut gangs, mut next) = (Vec::new(), first);
        for _ in 0..rng.between(2, most) {
            let profile = &self.profiles[rng.between(1, self.profiles.len() as u32) as usize - 1];
            let (is_command, priority) =
                (rng.chance(self.command_percent), rng.between(0, 2) as i32);
            let slots = self.gang(rng, profile, is_command);
            let (is_single, is_awkward) = (slots.len() == 1, slots == AWKWARD_GANG);
            let job = |slots| {
                let replicas =
                    Vec::from_iter((0..rng.between(0, 3)).filter_map(|_| rng.pick(&hot).copied()));
                let task = Task::new(next)
                    .with_profile(profile.id())
                    .with_priority(priority)
                    .with_slots(slots);
                let share = Share::new(1, rng.choose([1, 2, 4])).unwrap_or(Share::WHOLE);
                let wants_gpu =
                    profile.resources().named("gpu") > 0 && !is_awkward && rng.chance(50);
                // Under other managers a command's share is refused, which counts as a fault.
                let may_share =
                    !is_command || self.view == View::Create || (self.has_faults && rng.chance(10));
                let gpu =
                    DeviceRequest::shared("gpu", if may_share { share } else { Share::WHOLE });
                next += 1;
                Job {
                    task: wants_gpu
                        .then_some(gpu)
                        .into_iter()
                        .fold(task.with_hosts(replicas), Task::with_devices),
                    is_command,
                    is_poison: self.has_faults
                        && is_single
                        && !is_command
                        && rng.between(0, 149) == 0,
                    duration: self.task_duration(rng),
                }
            };
            gangs.push(slots.into_iter().map(job).collect());
        }
        gangs
    }

    /// The slots of each member.
    fn gang(&self, rng: &mut Rng, profile: &Profile, is_command: bool) -> Vec<u32> {
        let most = self.largest_gang(profile);
        let members = if rng.chance(if self.pace > 1 { 20 } else { 6 }) { most } else { 1 };
        if members == 2 && profile.slots() == 7 && self.reuse && !is_command {
            return AWKWARD_GANG.into();
        }
        (0..members)
            .map(|_| if rng.chance(15) { rng.between(1, profile.slots()) } else { 1 })
            .collect()
    }
}
