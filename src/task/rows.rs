//! A scheduler's snapshot as [rows](crate::support::rows).

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use super::ids::Stamp;
use super::stored::{
    Span, StoredGroup, StoredNode, StoredProfile, StoredSetback, StoredStage, StoredTies,
    StoredWork, StoredWorker,
};
use super::{GroupId, StageId, TaskId, TaskSnapshot};
use crate::model::launch::LaunchSpec;
use crate::model::{Error, HostName, Map, OrderedMap, ProfileId, RackName, Set, WorkerId};
use crate::support::rows::{self, Tracking};
use crate::support::stored;

stored! {
    pub(crate) struct Row(Part);

    enum Part {
        Rack(HostName, RackName),
        Profile(Box<StoredProfile>),
        Worker { stored: Box<StoredWorker>, drained: bool, resized: Option<u32> },
        Hold(WorkerId, Arc<str>, Stamp),
        HoldExpiry(Arc<str>, Span),
        Work(StoredWork, Box<Annex>),
        Command(TaskId, Arc<LaunchSpec>),
        Group(Box<StoredGroup>),
        GroupHold(GroupId, Arc<str>),
        GroupWorker(GroupId, WorkerId),
        /// With its position in the group.
        Stage(GroupId, u32, StoredStage),
        Node(GroupId, StageId, StoredNode),
    }

    /// What the snapshot's other tables have on one task or gang.
    #[derive(Default)]
    struct Annex {
        stragglers: Vec<TaskId>,
        suspects: Vec<(TaskId, bool)>,
        setbacks: Vec<StoredSetback>,
        ties: Vec<StoredTies>,
    }

    #[derive(Hash)]
    pub(crate) enum Key {
        Rack(HostName),
        Profile(ProfileId),
        Worker(WorkerId),
        Hold(WorkerId, Arc<str>),
        HoldExpiry(Arc<str>),
        /// A gang goes by its first member.
        Work(Option<TaskId>),
        Command(TaskId),
        Group(GroupId),
        GroupHold(GroupId, Arc<str>),
        GroupWorker(GroupId, WorkerId),
        Stage(GroupId, StageId),
        Node(TaskId),
    }
}

impl Key {
    /// Every row that a task may have.
    pub(super) fn all_of(task: TaskId) -> [Self; 3] {
        [Self::Work(Some(task)), Self::Command(task), Self::Node(task)]
    }
}

impl rows::Row for Row {
    type Key = Key;

    fn key(&self) -> Key {
        match &self.0 {
            Part::Rack(host, _) => Key::Rack(host.clone()),
            Part::Profile(profile) => Key::Profile(profile.id),
            Part::Worker { stored, .. } => Key::Worker(stored.id),
            Part::Hold(worker, key, _) => Key::Hold(*worker, key.clone()),
            Part::HoldExpiry(key, _) => Key::HoldExpiry(key.clone()),
            Part::Work(work, _) => Key::Work(work.tasks().first().map(|task| task.id)),
            Part::Command(task, _) => Key::Command(*task),
            Part::Group(group) => Key::Group(group.id),
            Part::GroupHold(group, key) => Key::GroupHold(*group, key.clone()),
            Part::GroupWorker(group, worker) => Key::GroupWorker(*group, *worker),
            Part::Stage(group, _, stage) => Key::Stage(*group, stage.id),
            Part::Node(.., node) => Key::Node(node.task),
        }
    }

    fn tracking(&self) -> Tracking {
        match self.0 {
            Part::Work(..) | Part::Command(..) | Part::Node(..) => Tracking::Marked,
            _ => Tracking::Listed,
        }
    }

    fn age(&mut self, elapsed: Duration) {
        match &mut self.0 {
            Part::HoldExpiry(_, left) => left.age(elapsed),
            Part::Group(group) if group.outcome.is_some() => group.linger.age(elapsed),
            _ => {}
        }
    }

    /// Work that waits changes only by joining the line, at its back.
    fn goes_last(&self) -> bool {
        matches!(self.0, Part::Work(..))
    }
}

impl TaskSnapshot {
    /// Takes out all that grows with the work or the cluster.
    pub(crate) fn take_rows(&mut self) -> Vec<Row> {
        let mut parts = Vec::from_iter(
            take(&mut self.racks).into_iter().map(|(host, rack)| Part::Rack(host, rack)),
        );
        parts.extend(take(&mut self.profiles).into_iter().map(|it| Part::Profile(Box::new(it))));
        parts.extend(
            take(&mut self.hold_expiries)
                .into_iter()
                .map(|(key, left)| Part::HoldExpiry(key, left)),
        );
        parts.extend(
            take(&mut self.commands).into_iter().map(|(task, spec)| Part::Command(task, spec)),
        );
        self.take_workers(&mut parts);
        self.take_work(&mut parts);
        take(&mut self.groups).into_iter().for_each(|group| split_group(group, &mut parts));
        parts.into_iter().map(Row).collect()
    }

    fn take_workers(&mut self, parts: &mut Vec<Part>) {
        let (drained, resized) =
            (Set::from_iter(take(&mut self.drained)), Map::from_iter(take(&mut self.resized)));
        let mut stamps = take(&mut self.hold_stamps).into_iter();
        for mut worker in take(&mut self.workers) {
            let (id, holds) = (worker.id, take(&mut worker.holds));
            parts.push(Part::Worker {
                stored: Box::new(worker),
                drained: drained.contains(&id),
                resized: resized.get(&id).copied(),
            });
            parts.extend(
                holds.into_iter().map(|key| Part::Hold(id, key, stamps.next().unwrap_or_default())),
            );
        }
    }

    fn take_work(&mut self, parts: &mut Vec<Part>) {
        let (stragglers, suspects) =
            (Set::from_iter(take(&mut self.stragglers)), Map::from_iter(take(&mut self.suspects)));
        let mut setbacks =
            Map::from_iter(take(&mut self.setbacks).into_iter().map(|it| (it.attempt.task(), it)));
        let mut ties = Map::from_iter(take(&mut self.ties).into_iter().map(|it| (it.task, it)));
        for work in take(&mut self.work) {
            let mut annex = Box::<Annex>::default();
            for id in work.tasks().iter().map(|task| task.id) {
                annex.stragglers.extend(stragglers.get(&id));
                annex.suspects.extend(suspects.get(&id).map(|&is_alone| (id, is_alone)));
                annex.setbacks.extend(setbacks.remove(&id));
                annex.ties.extend(ties.remove(&id));
            }
            parts.push(Part::Work(work, annex));
        }
    }

    /// Undoes [`take_rows`](Self::take_rows).
    ///
    /// # Errors
    /// A row belongs to a worker, a group or a stage that is not there.
    pub(crate) fn put_rows(&mut self, rows: Vec<Row>) -> Result<(), Error> {
        let (mut holds, mut groups) = (Map::<_, Vec<_>>::default(), OrderedMap::default());
        let (mut stages, mut nodes, mut ties) =
            (Vec::new(), Map::<_, Vec<_>>::default(), Vec::new());
        for Row(part) in rows {
            match part {
                Part::Rack(host, rack) => self.racks.push((host, rack)),
                Part::Profile(profile) => self.profiles.push(*profile),
                Part::Worker { stored, drained, resized } => {
                    self.drained.extend(drained.then_some(stored.id));
                    self.resized.extend(resized.map(|slots| (stored.id, slots)));
                    self.workers.push(*stored);
                }
                Part::Hold(worker, key, stamp) => {
                    holds.entry(worker).or_default().push((key, stamp))
                }
                Part::HoldExpiry(key, left) => self.hold_expiries.push((key, left)),
                Part::Work(work, annex) => {
                    self.work.push(work);
                    self.stragglers.extend(annex.stragglers);
                    self.suspects.extend(annex.suspects);
                    self.setbacks.extend(annex.setbacks);
                    self.ties.extend(annex.ties);
                }
                Part::Command(task, spec) => self.commands.push((task, spec)),
                Part::Group(group) => drop(groups.insert(group.id, *group)),
                Part::GroupHold(group, key) => ties.push((group, Some(key), None)),
                Part::GroupWorker(group, worker) => ties.push((group, None, Some(worker))),
                Part::Stage(group, position, stage) => stages.push((group, position, stage)),
                Part::Node(group, stage, node) => {
                    nodes.entry((group, stage)).or_default().push(node)
                }
            }
        }
        for worker in &mut self.workers {
            let (keys, stamps): (_, Vec<_>) =
                holds.remove(&worker.id).into_iter().flatten().unzip();
            worker.holds = keys;
            self.hold_stamps.extend(stamps);
        }
        for (id, key, worker) in ties {
            let group = groups.get_mut(&id).ok_or_else(|| Error::unknown("group", id))?;
            group.keys.extend(key);
            group.workers.extend(worker);
        }
        stages.sort_by_key(|&(_, position, _)| position);
        for (id, _, stage) in stages {
            let tasks = nodes.remove(&(id, stage.id)).unwrap_or_default();
            groups
                .get_mut(&id)
                .ok_or_else(|| Error::unknown("group", id))?
                .stages
                .push(StoredStage { tasks, ..stage });
        }
        self.groups = groups.into_values().collect();
        holds.keys().min().map_or(Ok(()), |worker| Err(Error::unknown("worker", worker)))?;
        nodes.keys().min().map_or(Ok(()), |(_, stage)| Err(Error::unknown("stage", stage)))
    }
}

fn split_group(mut group: StoredGroup, parts: &mut Vec<Part>) {
    let id = group.id;
    parts.extend(take(&mut group.keys).into_iter().map(|key| Part::GroupHold(id, key)));
    parts.extend(take(&mut group.workers).into_iter().map(|worker| Part::GroupWorker(id, worker)));
    for (position, mut stage) in (0..).zip(take(&mut group.stages)) {
        parts.extend(take(&mut stage.tasks).into_iter().map(|node| Part::Node(id, stage.id, node)));
        parts.push(Part::Stage(id, position, stage));
    }
    parts.push(Part::Group(Box::new(group)));
}
