//! Greedy placement, to compare the library with. It uses nothing of the library's scheduling.
//!
//! Tasks go in order of arrival, and each takes the nearest free slot at once: on a replica, else in
//! a replica's rack, else anywhere. It sees every free slot and starts a task with no delay, which
//! an application that must ask a manager cannot do.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::num::NonZeroU16;
use std::time::Duration;

use anyhow::{Context, Result};
use wharfinger::{HostName, RackName, Time};

use crate::rumen;
use crate::run::{AttemptRun, JobRun};

/// Places `jobs`, which are in order of submission, and returns their runs in that order.
pub(crate) fn replay<'a>(
    hosts: &[(HostName, RackName)],
    slots: NonZeroU16,
    jobs: &'a [rumen::Job],
) -> Result<Vec<JobRun<'a>>> {
    let origin = jobs.first().map_or(0, |job| job.submit_time);
    let (mut cluster, mut now, mut runs) = (Slots::new(hosts, slots), Time::ZERO, Vec::new());
    for job in jobs {
        let (submitted, mut attempts) = (Time::from_millis(job.submit_time - origin), Vec::new());
        for task in &job.map_tasks {
            let Some(millis) = task.duration_ms()? else { continue };
            now = cluster.wait_for_room(now.max(submitted));
            let end = now + Duration::from_millis(millis);
            let host = cluster.take_nearest(task, end).context("the topology has no host")?;
            let host = hosts[host].0.clone();
            attempts.push(AttemptRun {
                task,
                host,
                start: now,
                end,
                is_copy: false,
                has_won: true,
            });
        }
        attempts.sort_by_key(|attempt| attempt.end);
        runs.push(JobRun { job, submitted, attempts });
    }
    Ok(runs)
}

/// The cluster's slots. A host is known by its place in the topology.
struct Slots<'a> {
    hosts: &'a [(HostName, RackName)],
    by_name: HashMap<&'a HostName, usize>,
    by_rack: HashMap<&'a RackName, Vec<usize>>,
    free: Vec<u16>,
    total: usize,
    /// When each busy slot comes free, and its host.
    busy: BinaryHeap<Reverse<(Time, usize)>>,
}

impl<'a> Slots<'a> {
    fn new(hosts: &'a [(HostName, RackName)], slots: NonZeroU16) -> Self {
        let (mut by_name, mut by_rack) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for (index, (host, rack)) in hosts.iter().enumerate() {
            by_name.insert(host, index);
            by_rack.entry(rack).or_default().push(index);
        }
        let (free, total) =
            (vec![slots.get(); hosts.len()], hosts.len() * usize::from(slots.get()));
        Self { hosts, by_name, by_rack, free, total, busy: BinaryHeap::new() }
    }

    /// Returns the first time from `now` on with a free slot, and frees all that have ended by then.
    fn wait_for_room(&mut self, mut now: Time) -> Time {
        while let Some(&Reverse((end, host))) = self.busy.peek() {
            if end > now && self.busy.len() < self.total {
                break;
            }
            now = now.max(end);
            self.busy.pop();
            self.free[host] += 1;
        }
        now
    }

    /// Takes the free slot that is nearest to the task's data, until `end`.
    fn take_nearest(&mut self, task: &rumen::Task, end: Time) -> Option<usize> {
        let replicas: Vec<_> =
            task.replicas().filter_map(|name| self.by_name.get(&name).copied()).collect();
        let neighbours = replicas.iter().flat_map(|&host| &self.by_rack[&self.hosts[host].1]);
        let host = self
            .emptiest(replicas.iter().copied())
            .or_else(|| self.emptiest(neighbours.copied()))
            .or_else(|| self.emptiest(0..self.hosts.len()))?;
        self.free[host] -= 1;
        self.busy.push(Reverse((end, host)));
        Some(host)
    }

    /// The first of the hosts with the most free slots, if any has one.
    fn emptiest(&self, hosts: impl Iterator<Item = usize>) -> Option<usize> {
        hosts.filter(|&host| self.free[host] > 0).min_by_key(|&host| Reverse(self.free[host]))
    }
}
