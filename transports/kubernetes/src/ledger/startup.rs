//! How long a placed pod may take to start, and whose fault it is if it does not.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use tokio::time::Instant;
use wharfinger::{ExitCause, ProfileId};

use crate::KubernetesConfig;
use crate::status::{self, Obstacle};

#[derive(Clone, Copy)]
pub(super) struct Limits {
    stuck: Duration,
    start: Duration,
}

impl Limits {
    pub(super) fn new(config: &KubernetesConfig) -> Self {
        Self { stuck: config.stuck_timeout, start: config.start_timeout.max(config.stuck_timeout) }
    }
}

/// One pod's way from its placement to its start.
pub(super) struct Startup {
    limits: Limits,
    placed: Instant,
    /// The latest obstacle, and since when the pod has had one of its kind.
    stuck: Option<(Obstacle, Instant)>,
}

impl Startup {
    pub(super) fn new(limits: Limits, placed: Instant) -> Self {
        Self { limits, placed, stuck: None }
    }

    /// Takes the pod's present obstacle, and says when to give the pod up if nothing changes.
    pub(super) fn see(&mut self, now: Instant, obstacle: Option<Obstacle>) -> Instant {
        let (last_chance, before) = (self.placed + self.limits.start, self.stuck.take());
        let Some(obstacle) = obstacle else { return last_chance };
        // The kubelet alternates between failing and backing off, which is all one wait.
        let before = before.filter(|(before, _)| before.image() == obstacle.image());
        let since = before.as_ref().map_or(now, |(_, since)| *since);
        let enough = since + self.limits.stuck;
        let has_just_failed = before.is_none_or(|(before, _)| {
            before != obstacle && matches!(obstacle, Obstacle::PullFailed(_))
        });
        let give_up_at = match obstacle {
            Obstacle::ImageName => now,
            // The status keeps its old error all through the next pull, which may be long and
            // healthy. Only a new error shows that pulls still fail.
            Obstacle::PullFailed(_) | Obstacle::PullBackOff(_) => {
                if has_just_failed && enough <= now { now } else { last_chance }
            }
            _ => enough,
        };
        self.stuck = Some((obstacle, since));
        give_up_at
    }
}

/// A digest of something that a start needs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Need(u64);

impl Need {
    /// What the pod is stuck on, unless no node could be to blame for it.
    pub(super) fn behind(
        obstacle: Option<&Obstacle>,
        profile: ProfileId,
        pod: &Pod,
    ) -> Option<Self> {
        match obstacle {
            Some(Obstacle::ImageName | Obstacle::Config) => None,
            _ => Some(
                obstacle
                    .and_then(Obstacle::image)
                    .map_or_else(|| Self::pod(profile, pod), Self::of),
            ),
        }
    }

    /// All that a pod may lack on every node alike. Arguments are left out, as they hold ids.
    pub(super) fn pod(profile: ProfileId, pod: &Pod) -> Self {
        let containers = status::containers(pod);
        let programs = containers.map(|it| (&it.image, it.command.iter().flatten().next()));
        let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        // The server adds the account's token under a random name.
        let volumes: Vec<_> =
            volumes.filter(|it| !it.name.starts_with("kube-api-access-")).collect();
        Self::of((profile, programs.collect::<Vec<_>>(), serde_json::to_string(&volumes).ok()))
    }

    fn of(what: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        what.hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// The needs that some node has met. A node is blamed only for failing where another has succeeded.
#[derive(Default)]
pub(super) struct Precedents(HashSet<Need>);

impl Precedents {
    pub(super) fn record_start(&mut self, profile: ProfileId, pod: &Pod) {
        let images = status::containers(pod).filter_map(|container| container.image.as_deref());
        self.0.extend(images.map(Need::of).chain([Need::pod(profile, pod)]));
    }

    pub(super) fn cause(&self, unmet: Option<Need>) -> ExitCause {
        match unmet.is_some_and(|need| self.0.contains(&need)) {
            true => ExitCause::LaunchFailed,
            false => ExitCause::BadLaunchSpec,
        }
    }
}
