//! When and where each job ran.

use anyhow::Result;

use crate::swf::Job;

/// A job that is shorter than this counts as this long in its slowdown.
const SLOWDOWN_BOUND: u64 = 10;

/// An uninterrupted run, of at least a second.
#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// Each node's index, and the processors held on it.
    pub(crate) nodes: Vec<(u32, u64)>,
}

/// What became of a job. Every run but the last ended in an eviction.
#[derive(Debug)]
pub(crate) struct Outcome<'a> {
    pub(crate) job: &'a Job,
    pub(crate) runs: Vec<Run>,
    /// The cost of its evictions took it past its time limit, and the master ended it there.
    pub(crate) timed_out: bool,
}

impl Outcome<'_> {
    pub(crate) fn evictions(&self) -> usize {
        self.runs.len().saturating_sub(1)
    }

    pub(crate) fn time_running(&self) -> u64 {
        self.runs.iter().map(|run| run.end - run.start).sum()
    }

    pub(crate) fn delay(&self) -> u64 {
        self.runs.last().map_or(0, |last| last.end - self.job.submit - self.job.run_time)
    }

    pub(crate) fn bounded_slowdown(&self) -> f64 {
        let run_time = self.job.run_time;
        ((self.delay() + run_time) as f64 / run_time.max(SLOWDOWN_BOUND) as f64).max(1.0)
    }

    /// The start and end of the wait before each run.
    pub(crate) fn waits(&self) -> impl Iterator<Item = (u64, u64)> {
        let starts = [self.job.submit].into_iter().chain(self.runs.iter().map(|run| run.end));
        starts.zip(self.runs.iter().map(|run| run.start))
    }
}

/// A row for each run, in order of start and then of arrival.
pub(crate) fn to_csv(outcomes: &[Outcome<'_>]) -> Result<Vec<u8>> {
    let runs = outcomes.iter().flat_map(|of| of.runs.iter().map(|run| (of.job.number, run)));
    let mut runs: Vec<_> = runs.collect();
    runs.sort_by_key(|(_, run)| run.start);
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(["job", "start_s", "end_s", "nodes"])?;
    for (job, run) in runs {
        let nodes = run.nodes.iter().map(|(node, count)| format!("{node}:{count}"));
        csv.serialize((job, run.start, run.end, nodes.collect::<Vec<_>>().join("|")))?;
    }
    Ok(csv.into_inner()?)
}
