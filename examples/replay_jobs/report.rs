//! Prints the waits of each team, and then the figures of the whole log.

use std::io::{self, Write};

use crate::schedule::Outcome;
use crate::swf::{LinesByReason, Log};
use crate::teams::Team;

/// Sums and maxima over some jobs.
#[derive(Default)]
struct Totals {
    jobs: usize,
    slowdown: f64,
    delay: u64,
    longest_delay: u64,
    owed: u64,
    evictions: usize,
    most_evictions: usize,
    timed_out: usize,
}

impl Totals {
    fn add(&mut self, outcomes: &[&Outcome<'_>], owed: u64) {
        self.owed += owed;
        for outcome in outcomes {
            self.jobs += 1;
            self.slowdown += outcome.bounded_slowdown();
            self.delay += outcome.delay();
            self.longest_delay = self.longest_delay.max(outcome.delay());
            self.evictions += outcome.evictions();
            self.most_evictions = self.most_evictions.max(outcome.evictions());
            self.timed_out += usize::from(outcome.timed_out);
        }
    }

    fn mean(&self, sum: u64) -> f64 {
        sum as f64 / self.jobs as f64
    }
}

pub(crate) fn write(out: &mut impl Write, log: &Log, teams: &[Team<'_>]) -> io::Result<()> {
    let mut all = Totals::default();
    writeln!(
        out,
        "   team  guarantee     jobs  mean delay (s)  longest (s)  mean owed (s)  evictions"
    )?;
    for team in teams {
        let mut own = Totals::default();
        own.add(&team.outcomes, team.owed());
        all.add(&team.outcomes, own.owed);
        writeln!(
            out,
            "{:>7} {:>10} {:>8} {:>15.1} {:>12} {:>14.2} {:>10}",
            team.name,
            team.guarantee.map_or("-".into(), |processors| processors.to_string()),
            own.jobs,
            own.mean(own.delay),
            own.longest_delay,
            own.mean(own.owed),
            own.evictions,
        )?;
    }

    writeln!(out, "\njobs replayed: {}", all.jobs)?;
    write_lines(out, &log.changed)?;
    if all.timed_out > 0 {
        writeln!(out, "  {} killed at the time limit after an eviction", all.timed_out)?;
    }
    writeln!(out, "jobs dropped: {}", log.dropped.values().map(Vec::len).sum::<usize>())?;
    write_lines(out, &log.dropped)?;
    writeln!(out, "mean bounded slowdown: {:.2}", all.slowdown / all.jobs as f64)?;
    writeln!(out, "mean delay: {:.1} s", all.mean(all.delay))?;
    writeln!(out, "longest delay: {} s", all.longest_delay)?;
    writeln!(out, "mean time owed: {:.2} s", all.mean(all.owed))?;
    writeln!(out, "most evictions of one job: {} ({} in all)", all.most_evictions, all.evictions)
}

fn write_lines(out: &mut impl Write, by_reason: &LinesByReason) -> io::Result<()> {
    by_reason.iter().try_for_each(|(why, lines)| {
        writeln!(out, "  {} {why} (first on line {})", lines.len(), lines[0])
    })
}
