//! The replay's summary, and its file of attempts.

use std::collections::HashMap;
use std::time::Duration;
use std::{fmt, io};

use anyhow::Result;
use wharfinger::{HostName, RackName};

use crate::run::{AttemptRun, JobRun};

/// Locality is judged from the trace and the topology, not taken from the scheduler's word.
#[derive(Debug, Default)]
pub(crate) struct Summary {
    pub(crate) tasks: usize,
    pub(crate) host_local: usize,
    pub(crate) rack_local: usize,
    pub(crate) off_rack: usize,
    pub(crate) copies: usize,
    /// The most attempts that ran at once.
    pub(crate) peak: usize,
    /// Of all attempts, and of the copies.
    slot_time: Duration,
    copy_time: Duration,
    /// For each job with tasks: from its submission to its last task's end, and its longest task.
    job_times: Vec<(Duration, Duration)>,
}

impl Summary {
    pub(crate) fn of(runs: &[JobRun], hosts: &[(HostName, RackName)]) -> Self {
        let racks: HashMap<_, _> = hosts.iter().map(|(host, rack)| (host, rack)).collect();
        let mut summary = Self::default();
        for run in runs {
            let end = run.attempts.iter().map(|it| it.end.since(run.submitted)).max();
            let recorded = run.attempts.iter().filter_map(|it| it.task.duration_ms().ok()?);
            let longest = recorded.max().map(Duration::from_millis);
            summary.job_times.extend(end.zip(longest));
        }
        let attempts = || runs.iter().flat_map(|run| &run.attempts);
        let length = |it: &AttemptRun| it.end.since(it.start);
        summary.copies = attempts().filter(|it| it.is_copy).count();
        summary.peak = peak(attempts());
        summary.slot_time = attempts().map(length).sum();
        summary.copy_time = attempts().filter(|it| it.is_copy).map(length).sum();
        for AttemptRun { task, host, .. } in attempts().filter(|it| it.has_won) {
            summary.tasks += 1;
            let replicas: Vec<_> = task.replicas().collect();
            if replicas.contains(host) {
                summary.host_local += 1;
            } else if replicas.iter().any(|replica| racks.get(replica) == racks.get(host)) {
                summary.rack_local += 1;
            } else if !replicas.is_empty() {
                summary.off_rack += 1;
            }
        }
        summary
    }

    /// The copies' slot time, as a percentage of all slot time in a replay `without` them.
    pub(crate) fn extra_slot_percent(&self, without: &Self) -> f64 {
        100.0 * self.copy_time.div_duration_f64(without.slot_time.max(Duration::from_millis(1)))
    }

    /// The mean job time in seconds, and the mean of each job's longest task, which bounds it.
    pub(crate) fn mean_job_time(&self) -> (f64, f64) {
        let (times, bounds): (Vec<_>, Vec<_>) = self.job_times.iter().copied().unzip();
        let mean = |all: Vec<Duration>| {
            all.iter().sum::<Duration>().as_secs_f64() / all.len().max(1) as f64
        };
        (mean(times), mean(bounds))
    }
}

fn peak<'a>(attempts: impl Iterator<Item = &'a AttemptRun<'a>>) -> usize {
    // At one instant ends sort before starts, so a slot that is used again counts once.
    let mut changes: Vec<_> = attempts.flat_map(|it| [(it.start, 1), (it.end, -1)]).collect();
    changes.sort_unstable();
    let running = changes.iter().scan(0isize, |running, (_, change)| {
        *running += change;
        Some(*running)
    });
    running.max().map_or(0, isize::unsigned_abs)
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let placed = self.host_local + self.rack_local + self.off_rack;
        writeln!(f, "{} tasks, of which {placed} name replicas:", self.tasks)?;
        let levels = [
            ("host-local", self.host_local),
            ("rack-local", self.rack_local),
            ("off-rack", self.off_rack),
        ];
        for (level, count) in levels {
            let share = 100.0 * count as f64 / placed.max(1) as f64;
            writeln!(f, "  {level:10} {share:6.2}% ({count})")?;
        }
        writeln!(f, "most slots in use at once: {}", self.peak)?;
        let (jobs, (mean, bound)) = (self.job_times.len(), self.mean_job_time());
        writeln!(
            f,
            "mean job time: {mean:.1} s over {jobs} jobs with tasks (lower bound: {bound:.1} s)"
        )
    }
}

pub(crate) fn write_attempts(runs: &[JobRun], to: impl io::Write) -> Result<()> {
    let mut csv = csv::Writer::from_writer(to);
    csv.write_record(["job", "task", "host", "start_ms", "end_ms"])?;
    for run in runs {
        for AttemptRun { task, host, start, end, .. } in &run.attempts {
            let names = [&run.job.id, &task.id, host.as_str()].map(as_text);
            csv.serialize((names, start.as_millis(), end.as_millis()))?;
        }
    }
    Ok(csv.flush()?)
}

/// Keeps a spreadsheet from taking a name for a formula.
fn as_text(name: &str) -> String {
    let is_formula = name.starts_with(['=', '+', '-', '@', '\t', '\r']);
    if is_formula { format!("'{name}") } else { name.to_owned() }
}
