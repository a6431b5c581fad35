//! What a cluster can give.

use super::{Bytes, Resources};

/// The sizes that a manager accepts, and how it rounds them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct ClusterLimits {
    maximum: Resources,
    #[cfg_attr(feature = "serde", serde(default))]
    memory_step: Bytes,
    #[cfg_attr(feature = "serde", serde(default = "yes"))]
    counts_cores: bool,
}

#[cfg(feature = "serde")]
fn yes() -> bool {
    true
}

impl ClusterLimits {
    /// Limits under which no container is larger than `maximum`. A named resource that `maximum`
    /// lacks is one that the cluster does not have.
    pub fn new(maximum: Resources) -> Self {
        Self { maximum, memory_step: Bytes::ZERO, counts_cores: true }
    }

    /// Says that memory is rounded up to a multiple of `step`. Default: no rounding.
    #[must_use]
    pub fn with_memory_step(self, step: Bytes) -> Self {
        Self { memory_step: step, ..self }
    }

    /// Says whether grants report their cores truthfully. Default: they do. A manager that
    /// schedules by memory alone reports one core whatever was asked.
    #[must_use]
    pub fn with_counts_cores(self, counts_cores: bool) -> Self {
        Self { counts_cores, ..self }
    }

    /// The largest container.
    pub fn maximum(&self) -> &Resources {
        &self.maximum
    }

    /// Whether grants report their cores truthfully.
    pub fn counts_cores(&self) -> bool {
        self.counts_cores
    }

    /// The size that the manager makes of `size`. Rounding stops at the maximum.
    pub fn round(&self, size: &Resources) -> Resources {
        let asked = size.memory().get();
        let step = self.memory_step.get().max(1);
        let rounded = asked.max(1).div_ceil(step).saturating_mul(step);
        let memory =
            if step == 1 { asked } else { rounded.min(self.maximum.memory().get()).max(asked) };
        size.clone().with_memory(Bytes::new(memory))
    }

    /// Every reason why the cluster can never give a container of `size`.
    pub fn problems(&self, size: &Resources) -> Vec<String> {
        let (most, mut problems) = (&self.maximum, Vec::new());
        let mut over = |what: &str, asked: String, limit: String| {
            problems.push(format!("{asked} {what} is above the cluster's maximum of {limit}"));
        };
        if size.millicores() > most.millicores() {
            let cores = |of: &Resources| super::units::thousandths(of.millicores());
            over("cores", cores(size), cores(most));
        }
        if size.memory() > most.memory() {
            over("of memory", size.memory().to_string(), most.memory().to_string());
        }
        for (name, count) in size.all_named() {
            match most.named(name) {
                0 => problems.push(format!("the cluster has no resource `{name}`")),
                limit if count > limit => problems
                    .push(format!("{count} of `{name}` is above the cluster's maximum of {limit}")),
                _ => {}
            }
        }
        problems
    }
}
