//! What came of one run.

use std::fmt;

use crate::model::message::{FinalReport, View};
use crate::sim::FaultCounts;

/// A run in which every rule held.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChaosReport {
    pub(super) view: View,
    pub(super) nodes: u32,
    pub(super) tasks: u32,
    pub(super) steps: u64,
    pub(super) faults: FaultCounts,
    pub(super) outcome: FinalReport,
}

impl ChaosReport {
    /// The cluster's view.
    pub fn view(&self) -> View {
        self.view
    }

    /// How many nodes the cluster had.
    pub fn nodes(&self) -> u32 {
        self.nodes
    }

    /// How many tasks were submitted.
    pub fn tasks(&self) -> u32 {
        self.tasks
    }

    /// How many steps were taken and audited.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The faults that were injected.
    pub fn faults(&self) -> &FaultCounts {
        &self.faults
    }

    /// How the application ended.
    pub fn outcome(&self) -> &FinalReport {
        &self.outcome
    }
}

/// A run that broke a rule. It prints the seed, the rule and the last steps.
#[derive(Clone, PartialEq, Eq)]
pub struct ChaosFailure {
    pub(super) seed: u64,
    pub(super) rule: String,
    pub(super) last_steps: Vec<String>,
}

impl ChaosFailure {
    /// The seed that replays the run.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// What was wrong.
    pub fn rule(&self) -> &str {
        &self.rule
    }

    /// The last 2,000 inputs, actions, notices and faults, oldest first. The last 40 are printed.
    pub fn last_steps(&self) -> &[String] {
        &self.last_steps
    }
}

impl fmt::Display for ChaosFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "seed {}: {}", self.seed, self.rule)?;
        let shown = &self.last_steps[self.last_steps.len().saturating_sub(40)..];
        shown.iter().try_for_each(|step| write!(f, "\n  {step}"))
    }
}

/// The same text as `Display`, since this is what a failed `unwrap` prints.
impl fmt::Debug for ChaosFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for ChaosFailure {}
