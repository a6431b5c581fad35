//! What a seed decides: the style of a run, its nodes, its settings and its jobs.

use std::time::Duration;

use super::fit::{LEVELS, Load, Machine, WHOLE};
use super::queues::{LEAVES, NAMES, Tree, resources};
use crate::cluster::{
    ClaimRequest, ExecutorSpec, JobMasterConfig, JobSpec, Node, PlacementKind, PreemptionConfig,
};
use crate::device::{Device, DeviceRequest, Share};
use crate::failure::FailureConfig;
use crate::model::{NodeId, ProfileId};
use crate::sim::rng::Rng;

pub(super) const HEARTBEAT: Duration = secs(40);
pub(super) const LAUNCH_TIMEOUT: Duration = secs(45);
pub(super) const KILL_TIMEOUT: Duration = secs(60);

pub(super) const fn secs(secs: u32) -> Duration {
    Duration::from_secs(secs as u64)
}

/// Some rules can be checked only under conditions, which a style makes common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Style {
    /// Every kind of job, setting and fault.
    Storm,
    /// Long jobs and preemption, with one job waiting at a time, so that each victim's taker is known.
    Duel,
    /// Gangs with time limits in one queue, on nodes that never fail or delay.
    Backfill,
    /// Gangs with no reservations or preemption, so that whatever fits must start.
    Packing,
}

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) tree: Tree,
    pub(super) reclaim: bool,
    pub(super) by_priority: bool,
    pub(super) grace: Duration,
    pub(super) min_run_time: Duration,
    pub(super) reserve_after: Duration,
    pub(super) starving_after: Duration,
    pub(super) placement: PlacementKind,
    pub(super) backs_off: bool,
}

impl Settings {
    pub(super) fn random(rng: &mut Rng, style: Style, cluster: Load) -> Self {
        use PlacementKind::{BestFit, LeastWaste, Pack, Spread};
        let preempts = matches!(style, Style::Storm | Style::Duel);
        let is_flat = style == Style::Backfill || rng.chance(10);
        Self {
            tree: if is_flat { Tree::default() } else { Tree::random(rng, cluster) },
            reclaim: preempts && rng.chance(85),
            by_priority: preempts && rng.chance(70),
            grace: secs(rng.choose([0, 3, 10, 30])),
            min_run_time: secs(rng.choose([0, 0, 5, 40])),
            reserve_after: match style {
                Style::Packing => Duration::MAX,
                _ => secs(rng.choose([0, 0, 10, 60])),
            },
            starving_after: secs(if style == Style::Storm && rng.chance(30) {
                90
            } else {
                200_000
            }),
            placement: rng.choose([Spread, Pack, BestFit, LeastWaste]),
            backs_off: false,
        }
    }

    pub(super) fn config(&self) -> JobMasterConfig {
        let preemption = PreemptionConfig::new()
            .with_reclaim(self.reclaim)
            .with_by_priority(self.by_priority)
            .with_grace(self.grace)
            .with_min_run_time(self.min_run_time);
        let failures = FailureConfig::new().without_budget().without_blacklist();
        JobMasterConfig::new()
            .with_node_timeout(HEARTBEAT * 2)
            .with_launch_timeout(LAUNCH_TIMEOUT)
            .with_kill_timeout(KILL_TIMEOUT)
            .with_queues(self.tree.specs())
            .with_preemption(preemption)
            .with_reserve_after(self.reserve_after)
            .with_starving_after(self.starving_after)
            .with_placement(self.placement)
            .with_topology(LEVELS)
            .with_failures(if self.backs_off { failures } else { failures.without_backoff() })
    }
}

#[derive(Clone, Debug)]
pub(super) struct Job {
    /// The size and number of each kind of executor.
    pub(super) kinds: Vec<(Load, u32)>,
    pub(super) queue: usize,
    pub(super) priority: i32,
    pub(super) is_gang: bool,
    pub(super) restarts_whole: bool,
    pub(super) required: Option<usize>,
    pub(super) preferred: Option<usize>,
    /// How long each executor of a batch job works. A service has none.
    pub(super) work: Option<Duration>,
    pub(super) retries: u32,
    pub(super) time_limit: Option<Duration>,
    pub(super) protection: Option<Duration>,
    pub(super) user: Option<&'static str>,
}

impl Job {
    pub(super) fn random(rng: &mut Rng, style: Style) -> Self {
        let (gangs, batches, limits) = match style {
            Style::Storm => (50, 65, 40),
            Style::Duel => (50, 15, 5),
            Style::Backfill => (100, 100, 100),
            Style::Packing => (90, 85, 30),
        };
        let is_gang = rng.chance(gangs);
        let kinds = rng.choose(if is_gang { [1, 1, 2, 3] } else { [1, 1, 1, 2] });
        let kind = |_| {
            let gpus = rng.choose([0, 0, 0, 0, 0, 0, 3, 4, 6, WHOLE, WHOLE, 2 * WHOLE]);
            let size = Load([rng.choose([1, 1, 2, 2, 3, 4]), rng.between(1, 5), gpus]);
            (size, rng.between(1, if kinds == 1 { 5 } else { 2 }))
        };
        let kinds = (0..kinds).map(kind).collect();
        let mut level =
            |percent| (is_gang && rng.chance(percent)).then(|| rng.between(0, 2) as usize);
        let (required, preferred) = (level(40), level(30));
        let work = rng.chance(batches).then(|| secs(1) + rng.delay(120));
        let limit = work.unwrap_or(secs(60)) + secs(rng.choose([0, 1, 10, 100]));
        let limit = if rng.chance(10) { secs(rng.between(1, 60)) } else { limit };
        let protection = rng.choose([secs(0), secs(20), secs(100), Duration::MAX]);
        let is_plain = style == Style::Backfill;
        Self {
            kinds,
            queue: if is_plain { 0 } else { rng.between(0, LEAVES as u32 - 1) as usize },
            priority: if is_plain && rng.chance(80) { 0 } else { priority(rng) },
            is_gang,
            restarts_whole: is_gang && rng.chance(40),
            required,
            preferred: preferred.filter(|_| preferred >= required),
            work,
            retries: work.map_or(0, |_| rng.choose([0, 0, 1, 3])),
            time_limit: rng.chance(limits).then_some(limit),
            protection: rng.chance(20).then_some(protection),
            user: rng.choose([None, Some("ann"), Some("bob")]).filter(|_| !is_plain),
        }
    }

    /// The size of each executor, in the order of a gang's ranks.
    pub(super) fn members(&self) -> Vec<Load> {
        self.kinds.iter().flat_map(|&(size, count)| (0..count).map(move |_| size)).collect()
    }

    pub(super) fn spec(&self) -> JobSpec {
        let mut kinds = self.kinds.iter().zip(0..).map(|(&(size, count), kind)| {
            let request = ClaimRequest::new(resources(size));
            let request = match size.gpus() {
                (0, _) => request,
                (count, WHOLE) => request.with_devices(DeviceRequest::whole("gpu", count)),
                (_, part) => {
                    let share = Share::new(part, WHOLE).expect("it is at most a whole");
                    request.with_devices(DeviceRequest::shared("gpu", share))
                }
            };
            ExecutorSpec::new(request).with_profile(ProfileId::new(kind)).with_limit(count)
        });
        let spec = JobSpec::new("job", kinds.next().expect("a job has a kind"));
        let spec = kinds
            .fold(spec, JobSpec::with_executors)
            .with_queue(NAMES[self.queue])
            .with_priority(self.priority)
            .with_all_or_nothing(self.is_gang)
            .with_restart_whole(self.restarts_whole)
            .with_batch(self.work.is_some())
            .with_retries(self.retries);
        let spec = self.required.iter().fold(spec, |it, &at| it.with_required_domain(LEVELS[at]));
        let spec = self.preferred.iter().fold(spec, |it, &at| it.with_preferred_domain(LEVELS[at]));
        let spec = self.time_limit.into_iter().fold(spec, JobSpec::with_time_limit);
        let spec = self.protection.into_iter().fold(spec, JobSpec::with_protection);
        self.user.into_iter().fold(spec, JobSpec::with_user)
    }
}

pub(super) fn priority(rng: &mut Rng) -> i32 {
    rng.choose([i32::MIN, 0, 0, 0, 1, 1, 2, i32::MAX])
}

pub(super) fn machine(rng: &mut Rng) -> Machine {
    Machine { zone: rng.between(0, 1), rack: rng.between(0, 1), size: machine_size(rng) }
}

pub(super) fn machine_size(rng: &mut Rng) -> Load {
    Load([rng.between(2, 10), rng.between(4, 20), WHOLE * rng.choose([0, 1, 2, 2, 4])])
}

pub(super) fn node_id(node: usize) -> NodeId {
    format!("n{node}").as_str().into()
}

pub(super) fn node_index(id: &NodeId) -> usize {
    id.as_str()[1..].parse().expect("the master knows no other nodes")
}

pub(super) fn gpu(at: usize) -> Device {
    Device::new("gpu", &at.to_string())
}

pub(super) fn describe(node: usize, machine: &Machine) -> Node {
    Node::new(node_id(node), resources(machine.size))
        .with_label(&format!("zone=z{}", machine.zone))
        .with_label(&format!("rack=r{}", machine.rack))
        .with_devices((0..machine.size.gpus().0 as usize).map(gpu))
}
