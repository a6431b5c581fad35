//! What has changed in an application since its last save.

use std::mem::take;
use std::time::Duration;

use super::ApplicationSnapshot;
use crate::model::stored::Span;
use crate::model::{Error, HostName, Profile, ProfileId, Time};
use crate::support::rows::{self, Baseline, Tracking};
use crate::support::{stored, versioned};
use crate::{allocator, task};

versioned! {
    /// What an [`Application`](super::Application) has changed since its last save. Its size follows
    /// the change, and not the work that waits.
    ///
    /// ```
    /// use wharfinger::Time;
    /// use wharfinger::app::{Application, ApplicationConfig};
    /// use wharfinger::task::Task;
    ///
    /// let (now, config) = (Time::ZERO, ApplicationConfig::new());
    /// let mut app = Application::new(config.clone())?;
    /// let (checkpoint, mut log) = (app.checkpoint(now)?, Vec::new());
    /// for id in 0..3 {
    ///     app.submit(now, Task::new(id))?;
    ///     log.extend(app.save_changes(now)?);
    /// }
    ///
    /// let snapshot = checkpoint.with_changes(log)?;
    /// let incarnation = snapshot.next_incarnation();
    /// assert_eq!(Application::restore(snapshot, config, now, incarnation)?.progress().waiting(), 3);
    /// # Ok::<(), wharfinger::Error>(())
    /// ```
    #[derive(Clone, Debug, PartialEq)]
    pub struct ApplicationChanges, version 1 {
        /// It counts from 1 after each checkpoint.
        number: u64,
        since_checkpoint: Span,
        deleted: Vec<Key>,
        put: Vec<Row>,
    }
}

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
enum Row {
    /// The snapshot without its other rows.
    Head(Box<ApplicationSnapshot>),
    Profile(Box<Profile>),
    Excluded(Vec<HostName>),
    Allocator(allocator::rows::Row),
    Task(task::rows::Row),
}

stored! {
    #[derive(Hash)]
    enum Key {
        Head,
        Profile(ProfileId),
        Excluded,
        Allocator(allocator::rows::Key),
        Task(task::rows::Key),
    }
}

impl rows::Row for Row {
    type Key = Key;

    fn key(&self) -> Key {
        match self {
            Self::Head(_) => Key::Head,
            Self::Profile(profile) => Key::Profile(profile.id()),
            Self::Excluded(_) => Key::Excluded,
            Self::Allocator(row) => Key::Allocator(row.key()),
            Self::Task(row) => Key::Task(row.key()),
        }
    }

    fn tracking(&self) -> Tracking {
        match self {
            Self::Allocator(row) => row.tracking(),
            Self::Task(row) => row.tracking(),
            _ => Tracking::Listed,
        }
    }

    fn age(&mut self, elapsed: Duration) {
        match self {
            Self::Allocator(row) => row.age(elapsed),
            Self::Task(row) => row.age(elapsed),
            _ => {}
        }
    }

    fn goes_last(&self) -> bool {
        matches!(self, Self::Task(row) if row.goes_last())
    }
}

fn split(mut snapshot: ApplicationSnapshot, with_tracker: bool) -> Vec<Row> {
    let mut rows = vec![Row::Excluded(take(&mut snapshot.excluded))];
    rows.extend(take(&mut snapshot.profiles).into_iter().map(|it| Row::Profile(Box::new(it))));
    rows.extend(snapshot.master.allocator.take_rows(with_tracker).into_iter().map(Row::Allocator));
    rows.extend(snapshot.tasks.take_rows().into_iter().map(Row::Task));
    rows.push(Row::Head(Box::new(snapshot)));
    rows
}

fn join(rows: Vec<Row>) -> Result<ApplicationSnapshot, Error> {
    let (mut head, mut profiles, mut excluded, mut of_allocator, mut of_tasks) =
        (None, Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for row in rows {
        match row {
            Row::Head(snapshot) => head = Some(*snapshot),
            Row::Profile(profile) => profiles.push(*profile),
            Row::Excluded(hosts) => excluded = hosts,
            Row::Allocator(row) => of_allocator.push(row),
            Row::Task(row) => of_tasks.push(row),
        }
    }
    let mut snapshot = head.ok_or_else(|| Error::damaged("the changes delete the application"))?;
    (snapshot.profiles, snapshot.excluded) = (profiles, excluded);
    snapshot.master.allocator.put_rows(of_allocator);
    snapshot.tasks.put_rows(of_tasks).map_err(Error::damaged)?;
    Ok(snapshot)
}

/// A checkpoint, brought up to date.
pub(super) fn apply(
    checkpoint: ApplicationSnapshot,
    all: Vec<ApplicationChanges>,
) -> Result<ApplicationSnapshot, Error> {
    if let Some((due, changes)) = (1..).zip(&all).find(|(due, changes)| changes.number != *due) {
        return Err(Error::damaged(format_args!(
            "changes number {} come where number {due} is due",
            changes.number
        )));
    }
    if all.is_empty() {
        return Ok(checkpoint);
    }
    let deltas = all.into_iter().map(|it| (it.since_checkpoint.0, (it.deleted, it.put)));
    join(rows::merge(split(checkpoint, true), deltas))
}

/// What has been saved since a checkpoint.
#[derive(Debug)]
pub(super) struct Saved {
    baseline: Baseline<Row>,
    checkpoint_at: Time,
    latest_at: Time,
    count: u64,
    has_failures: bool,
}

impl Saved {
    pub(super) fn new(now: Time, checkpoint: ApplicationSnapshot) -> Self {
        let baseline = Baseline::new(split(checkpoint, false));
        Self { baseline, checkpoint_at: now, latest_at: now, count: 0, has_failures: false }
    }

    pub(super) fn latest_at(&self) -> Time {
        self.latest_at
    }

    /// Makes the next saved changes include the failure tracker's state, which is otherwise left
    /// out.
    pub(super) fn note_failure(&mut self) {
        self.has_failures = true;
    }

    /// What is new in `recent`, a snapshot that has only the tasks that have changed.
    pub(super) fn advance(
        &mut self,
        now: Time,
        recent: ApplicationSnapshot,
        void: Vec<task::rows::Key>,
    ) -> Option<ApplicationChanges> {
        self.latest_at = now;
        let (at, void) = (now.since(self.checkpoint_at), void.into_iter().map(Key::Task).collect());
        let (deleted, put) =
            self.baseline.advance(at, (void, split(recent, take(&mut self.has_failures))));
        (!deleted.is_empty() || !put.is_empty()).then(|| {
            self.count += 1;
            let (version, number) = (ApplicationChanges::VERSION, self.count);
            ApplicationChanges { version, number, since_checkpoint: Span(at), deleted, put }
        })
    }
}
