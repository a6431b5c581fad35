//! An allocator's snapshot as [rows](crate::support::rows).
//!
//! They leave out the preferences, and the commands that have no container yet. An application
//! supplies both again after a restore.

use std::mem::take;
use std::time::Duration;

use super::AllocatorSnapshot;
use super::snapshot::{
    StoredCommand, StoredContainer, StoredDrain, StoredHost, StoredProfile, StoredState,
};
use crate::model::{ContainerId, HostName, Map, NodeId, PolicyState, ProfileId, Set, Time};
use crate::support::rows::{self, Tracking};
use crate::support::stored;

stored! {
    pub(crate) struct Row(Part);

    enum Part {
        Host(StoredHost),
        Drain(StoredDrain),
        Profile(Box<StoredProfile>),
        Container { stored: Box<StoredContainer>, command: Option<u64>, unconstrained: bool, preempting: bool },
        Gang(Vec<StoredCommand>),
        Tracker(PolicyState),
    }

    #[derive(Hash)]
    pub(crate) enum Key {
        Host(HostName),
        Drain(HostName, Option<NodeId>),
        Profile(ProfileId),
        Container(ContainerId),
        Gang(Option<u64>),
        Tracker,
    }
}

impl rows::Row for Row {
    type Key = Key;

    fn key(&self) -> Key {
        match &self.0 {
            Part::Host(host) => Key::Host(host.name.clone()),
            Part::Drain(drain) => Key::Drain(drain.host.clone(), drain.node.clone()),
            Part::Profile(stored) => Key::Profile(stored.profile.id()),
            Part::Container { stored, .. } => Key::Container(stored.id.clone()),
            Part::Gang(members) => Key::Gang(members.first().map(|first| first.id)),
            Part::Tracker(_) => Key::Tracker,
        }
    }

    fn tracking(&self) -> Tracking {
        match &self.0 {
            Part::Container { stored, .. } if has_ended(stored) => Tracking::Lapsing,
            // The times in the tracker's opaque state cannot be aged, so a comparison would find a
            // change at every save.
            Part::Tracker(_) => Tracking::Marked,
            _ => Tracking::Listed,
        }
    }

    fn age(&mut self, elapsed: Duration) {
        let nanos = Time::from(elapsed).nanos();
        match &mut self.0 {
            Part::Drain(drain) => drain.nanos_left = drain.nanos_left.saturating_sub(nanos),
            Part::Container { stored, .. } => match &mut stored.state {
                StoredState::Running { nanos_run } => *nanos_run = nanos_run.wrapping_add(nanos),
                _ => stored.nanos_left = stored.nanos_left.saturating_sub(nanos),
            },
            _ => {}
        }
    }
}

fn has_ended(container: &StoredContainer) -> bool {
    matches!(container.state, StoredState::Ended { .. })
}

impl AllocatorSnapshot {
    /// Takes out all that grows with the cluster. The failure tracker's state is dropped unless it is wanted.
    pub(crate) fn take_rows(&mut self, with_tracker: bool) -> Vec<Row> {
        let bindings = Map::from_iter(take(&mut self.bindings));
        let [unconstrained, preempting] =
            [&mut self.unconstrained, &mut self.preempting].map(|it| Set::from_iter(take(it)));
        let container = |mut stored: StoredContainer| {
            // A restore restarts a running worker's heartbeat timeout. Zeroing it here keeps each
            // heartbeat from looking like a change.
            if matches!(stored.state, StoredState::Running { .. }) {
                stored.nanos_left = 0;
            }
            Part::Container {
                command: stored.worker.and_then(|worker| bindings.get(&worker).copied()),
                unconstrained: stored.worker.is_some_and(|worker| unconstrained.contains(&worker)),
                preempting: stored.worker.is_some_and(|worker| preempting.contains(&worker)),
                stored: Box::new(stored),
            }
        };
        let profile = |stored| {
            let (weights, tasks, replicas, free_slots, unplaced) = Default::default();
            Part::Profile(Box::new(StoredProfile {
                weights,
                tasks,
                replicas,
                free_slots,
                unplaced,
                ..stored
            }))
        };
        let has_worker = |gang: &Vec<StoredCommand>| gang.iter().any(|it| it.worker.is_some());
        let tracker = take(&mut self.failure_tracker);
        let parts = take(&mut self.hosts)
            .into_iter()
            .map(Part::Host)
            .chain(take(&mut self.drains).into_iter().map(Part::Drain))
            .chain(take(&mut self.profiles).into_iter().map(profile))
            .chain(take(&mut self.containers).into_iter().map(container))
            .chain(take(&mut self.commands).into_iter().filter(has_worker).map(Part::Gang))
            .chain(with_tracker.then_some(Part::Tracker(tracker)));
        parts.map(Row).collect()
    }

    /// Undoes [`take_rows`](Self::take_rows).
    pub(crate) fn put_rows(&mut self, rows: Vec<Row>) {
        for Row(part) in rows {
            match part {
                Part::Host(host) => self.hosts.push(host),
                Part::Drain(drain) => self.drains.push(drain),
                Part::Profile(profile) => self.profiles.push(*profile),
                Part::Container { stored, .. } if has_ended(&stored) && stored.nanos_left == 0 => {}
                Part::Container { stored, command, unconstrained, preempting } => {
                    self.bindings.extend(stored.worker.zip(command));
                    self.unconstrained.extend(stored.worker.filter(|_| unconstrained));
                    self.preempting.extend(stored.worker.filter(|_| preempting));
                    self.containers.push(*stored);
                }
                Part::Gang(members) => self.commands.push(members),
                Part::Tracker(state) => self.failure_tracker = state,
            }
        }
    }
}
