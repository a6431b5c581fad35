//! Where the work's data is.

use crate::model::{Error, HostName};

/// Where one profile's containers should be: by host weights, or beside each task's replicas.
///
/// ```
/// use wharfinger::request::Preferences;
///
/// let by_weight = Preferences::weights([("a", 30), ("b", 10)]).with_tasks(40);
/// let by_task = Preferences::replicas([["a", "b"], ["b", "c"]]).with_free_slots([("b", 1)]);
/// assert!(!by_weight.is_empty() && !by_task.is_empty() && Preferences::none().is_empty());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Preferences(pub(crate) Wishes<HostName>);

/// Preferences over names, or over the ids that they are interned to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Wishes<H> {
    pub(crate) weights: Vec<(H, u32)>,
    pub(crate) tasks: Option<u64>,
    pub(crate) replicas: Vec<H>,
    /// Where each task's replicas end in `replicas`.
    pub(crate) ends: Vec<usize>,
    pub(crate) free_slots: Vec<(H, u32)>,
    pub(crate) unplaced: bool,
    /// Whether the tasks are commands: each fills a container, and none is for a worker that exists.
    pub(crate) of_commands: bool,
}

impl Preferences {
    /// The most host mentions in one set of preferences.
    pub const MAX_MENTIONS: usize = 1 << 26;

    /// No preference.
    pub fn none() -> Self {
        Self::default()
    }

    /// Containers in proportion to each host's weight, such as the number of tasks with data there.
    /// Weights of a repeated host add up.
    pub fn weights(weights: impl IntoIterator<Item = (impl Into<HostName>, u32)>) -> Self {
        let weighty = weights.into_iter().filter(|(_, weight)| *weight > 0);
        Self(Wishes { weights: named(weighty), ..Wishes::default() })
    }

    /// Containers such that as many tasks as possible can run on one of their replica hosts.
    /// Where not all can, earlier tasks win.
    pub fn replicas(
        tasks: impl IntoIterator<Item = impl IntoIterator<Item = impl Into<HostName>>>,
    ) -> Self {
        let mut wishes = Wishes::default();
        for hosts in tasks {
            wishes.add_task(hosts.into_iter().map(Into::into));
        }
        Self(wishes)
    }

    /// Says how many tasks the weights stand for. Only the containers that these tasks fill follow
    /// the weights. Default: the whole target does.
    #[must_use]
    pub fn with_tasks(mut self, tasks: u64) -> Self {
        self.0.tasks = Some(tasks);
        self
    }

    /// Says how many task slots hosts have free for new containers. A host that is left out may
    /// have any number.
    #[must_use]
    pub fn with_free_slots(
        mut self,
        free: impl IntoIterator<Item = (impl Into<HostName>, u32)>,
    ) -> Self {
        self.0.free_slots = named(free);
        self
    }

    /// Says that this work found no room on the workers that are running, so that only workers
    /// that start later count toward it. Default: every worker counts.
    #[must_use]
    pub fn unplaced(mut self) -> Self {
        self.0.unplaced = true;
        self
    }

    /// Whether no host is preferred.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let mentions = self.0.weights.len() + self.0.replicas.len() + self.0.free_slots.len();
        if mentions > Self::MAX_MENTIONS {
            return Err(Error::too_large(
                "the number of host mentions",
                mentions,
                Self::MAX_MENTIONS,
            ));
        }
        let counted = self.0.weights.iter().chain(&self.0.free_slots).map(|(host, _)| host);
        counted.chain(&self.0.replicas).try_for_each(HostName::check)
    }
}

fn named(pairs: impl IntoIterator<Item = (impl Into<HostName>, u32)>) -> Vec<(HostName, u32)> {
    pairs.into_iter().map(|(host, count)| (host.into(), count)).collect()
}

impl<H> Default for Wishes<H> {
    fn default() -> Self {
        let (weights, replicas, ends, free_slots) = Default::default();
        Self {
            weights,
            tasks: None,
            replicas,
            ends,
            free_slots,
            unplaced: false,
            of_commands: false,
        }
    }
}

impl<H> Wishes<H> {
    /// The wishes of commands, each given by its hosts.
    pub(crate) fn of_commands(commands: impl Iterator<Item = impl Iterator<Item = H>>) -> Self {
        let mut wishes = Self { unplaced: true, of_commands: true, ..Self::default() };
        commands.for_each(|hosts| wishes.add_task(hosts));
        wishes
    }

    fn add_task(&mut self, hosts: impl Iterator<Item = H>) {
        let start = self.replicas.len();
        self.replicas.extend(hosts);
        if self.replicas.len() > start {
            self.ends.push(self.replicas.len());
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.weights.is_empty() && self.replicas.is_empty()
    }

    /// Every mention of a preferred host.
    pub(crate) fn hosts(&self) -> impl Iterator<Item = &H> {
        self.weights.iter().map(|(host, _)| host).chain(&self.replicas)
    }

    /// The same, and the hosts whose free slots are given.
    pub(crate) fn all_hosts(&self) -> impl Iterator<Item = &H> {
        self.hosts().chain(self.free_slots.iter().map(|(host, _)| host))
    }

    pub(crate) fn tasks(&self) -> impl ExactSizeIterator<Item = &[H]> {
        self.ends.iter().enumerate().map(|(task, &end)| {
            &self.replicas[task.checked_sub(1).map_or(0, |previous| self.ends[previous])..end]
        })
    }

    pub(crate) fn try_map<T, E>(
        &self,
        mut map: impl FnMut(&H) -> Result<T, E>,
    ) -> Result<Wishes<T>, E> {
        let mut pairs = |pairs: &[(H, u32)]| -> Result<Vec<_>, E> {
            pairs.iter().map(|(host, count)| Ok((map(host)?, *count))).collect()
        };
        Ok(Wishes {
            weights: pairs(&self.weights)?,
            free_slots: pairs(&self.free_slots)?,
            replicas: self.replicas.iter().map(map).collect::<Result<_, E>>()?,
            tasks: self.tasks,
            ends: self.ends.clone(),
            unplaced: self.unplaced,
            of_commands: self.of_commands,
        })
    }
}
