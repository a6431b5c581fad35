//! Checks that the first job in line starts no later than the running jobs' time limits guarantee.
//!
//! The check holds only with one queue ordered by arrival, gangs that all have time limits, and
//! nodes that stop them at once.

use std::cmp::Reverse;

use super::books::{Books, Held};
use crate::cluster::JobId;
use crate::model::Time;
use crate::sim::chaos::journal::Journal;

#[derive(Debug, Default)]
pub(super) struct Backfill {
    /// The holder of the first reservation, its priority and its latest start.
    assured: Option<(JobId, i32, Time)>,
    newest: Option<JobId>,
}

impl Backfill {
    /// Call it after each round. It returns the first reservation's holder and latest start, if
    /// the master can be expected to tell them now.
    pub(super) fn check(
        &mut self,
        now: Time,
        books: &Books,
        journal: &Journal,
    ) -> Option<(JobId, Time)> {
        if let Some((job, priority, start)) = self.assured {
            let arrivals = books.jobs.iter().filter(|(id, _)| Some(**id) > self.newest);
            let is_overtaken = arrivals.into_iter().any(|(_, it)| it.job.priority > priority);
            let waits = books.jobs.get(&job).is_some_and(|it| it.is_gathering);
            journal.require(
                now <= start,
                format_args!("job {job} was delayed past its reservation at {start}"),
            );
            self.assured.take_if(|_| is_overtaken || !waits);
        }
        self.newest = self.newest.max(books.jobs.keys().next_back().copied());
        if !books.is_at_rest() {
            return None;
        }
        let could_start =
            |&job: &JobId| books.admits(job, &books.jobs[&job].job.members(), |_| false);
        let first = books
            .waiting()
            .filter(could_start)
            .min_by_key(|id| (Reverse(books.jobs[id].job.priority), *id))?;
        let (account, members) = (&books.jobs[&first], books.jobs[&first].job.members());
        if now < account.submitted_at + books.settings.reserve_after {
            return None;
        }
        let end = |it: &Held| {
            let limit = books.jobs.get(&it.seat.id.job()).and_then(|it| it.job.time_limit);
            limit.map_or(Time::MAX, |limit| it.placed_at + limit)
        };
        let mut ends = Vec::from_iter(books.held.values().map(end).chain([now]));
        ends.sort_unstable();
        ends.dedup();
        let start =
            ends.into_iter().find(|&at| books.admits(first, &members, |it| end(it) > at))?;
        let earlier = self.assured.filter(|it| it.0 == first).map_or(Time::MAX, |it| it.2);
        journal.require(
            start <= earlier,
            format_args!("job {first} was delayed past its reservation at {earlier}"),
        );
        self.assured = Some((first, account.job.priority, start));
        Some((first, start))
    }
}
