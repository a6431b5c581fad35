//! What each team is guaranteed, what it used, and how long its jobs were owed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::schedule::Outcome;
use crate::table;

/// Processors, by group.
pub(crate) struct Guarantees(BTreeMap<u64, u64>);

impl Guarantees {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let groups = RefCell::new(BTreeMap::new());
        table::read(path, &["group", "processors"], |row| {
            let group = row.number("group")?;
            let earlier = groups.borrow_mut().insert(group, row.number("processors")?);
            ensure!(earlier.is_none(), "group {group} is listed twice");
            Ok(())
        })?;
        Ok(Self(groups.into_inner()))
    }

    pub(crate) fn groups(&self) -> impl Iterator<Item = u64> {
        self.0.keys().copied()
    }

    pub(crate) fn of(&self, group: u64) -> Option<u64> {
        self.0.get(&group).copied()
    }

    pub(crate) fn total(&self) -> u64 {
        self.0.values().sum()
    }
}

/// The jobs of one group, or those whose group is unknown.
pub(crate) struct Team<'a> {
    pub(crate) name: String,
    pub(crate) guarantee: Option<u64>,
    pub(crate) outcomes: Vec<&'a Outcome<'a>>,
    /// Each time at which its use may change, and the processors that it holds from then on.
    /// It starts at time 0, and ends with nothing held.
    pub(crate) usage: Vec<(u64, u64)>,
}

/// The teams that have jobs, by group.
pub(crate) fn split<'a>(
    outcomes: &'a [Outcome<'a>],
    guarantees: Option<&Guarantees>,
) -> Vec<Team<'a>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for outcome in outcomes {
        groups.entry(outcome.job.group).or_default().push(outcome);
    }
    let team = |(group, outcomes): (Option<u64>, Vec<_>)| Team {
        name: group.map_or("unknown".into(), |group| group.to_string()),
        guarantee: group.and_then(|group| guarantees?.of(group)),
        usage: usage(&outcomes),
        outcomes,
    };
    groups.into_iter().map(team).collect()
}

fn usage(outcomes: &[&Outcome<'_>]) -> Vec<(u64, u64)> {
    let mut changes = BTreeMap::from([(0, (0, 0))]);
    for Outcome { job, runs, .. } in outcomes {
        for run in runs {
            changes.entry(run.start).or_default().0 += job.size;
            changes.entry(run.end).or_default().1 += job.size;
        }
    }
    let mut held = 0;
    let step = |(time, (taken, freed))| {
        held = held + taken - freed;
        (time, held)
    };
    changes.into_iter().map(step).collect()
}

impl Team<'_> {
    /// The seconds that its jobs waited although they would have been within its guarantee.
    pub(crate) fn owed(&self) -> u64 {
        let mut waits = BTreeMap::<u64, Vec<_>>::new();
        for outcome in &self.outcomes {
            // The most that the team can hold while this job is still within the guarantee.
            if let Some(most) = self.guarantee.and_then(|all| all.checked_sub(outcome.job.size)) {
                waits.entry(most).or_default().extend(outcome.waits());
            }
        }
        waits.iter().map(|(&most, waits)| self.time_holding_at_most(most, waits)).sum()
    }

    /// Sums over `spans`. Running totals make a long span as cheap as a short one.
    fn time_holding_at_most(&self, most: u64, spans: &[(u64, u64)]) -> u64 {
        let counted = |(from, held): (u64, u64), to: u64| if held <= most { to - from } else { 0 };
        let mut totals = vec![0];
        for (step, pair) in self.usage.windows(2).enumerate() {
            totals.push(totals[step] + counted(pair[0], pair[1].0));
        }
        let until = |time: u64| {
            let step = self.usage.partition_point(|&(from, _)| from <= time) - 1;
            totals[step] + counted(self.usage[step], time)
        };
        spans.iter().map(|&(from, to)| until(to) - until(from)).sum()
    }
}
