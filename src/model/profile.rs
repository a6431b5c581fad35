//! One shape of container.

use std::sync::Arc;

use super::launch::LaunchSpec;
use super::{Bytes, Error, Locality, ProfileId, Resources, check_name};

/// One kind of worker: its size, where it may run and what it runs.
///
/// Two defaults are easy to miss:
///
/// - A worker has **one slot**, so it runs one task at a time even if it has 8 cores. Set
///   [`with_slots`](Self::with_slots) to run more.
/// - Its container is **larger than the memory that you give**, by an overhead of 10% and at least
///   384 MiB. So 1 GiB is asked for as 1,408 MiB, which the manager may round up further.
///   [`with_overhead`](Self::with_overhead) changes that.
///
/// ```
/// use wharfinger::{Bytes, Profile, Resources};
///
/// let profile = Profile::new(Resources::new().with_cores(8).with_memory(Bytes::gib(1)));
/// assert_eq!(profile.slots(), 1);
/// assert_eq!(profile.container_size().memory(), Bytes::mib(1408));
///
/// let exact = profile.with_slots(8).with_overhead(Bytes::ZERO);
/// assert_eq!(exact.container_size().memory(), Bytes::gib(1));
/// ```
///
/// From 3,840 MiB up, the percentage decides:
///
/// ```
/// use wharfinger::{Bytes, Profile, Resources};
///
/// let profile = Profile::new(Resources::new().with_cores(4).with_memory(Bytes::gib(10)));
/// assert_eq!(profile.container_size().memory(), Bytes::gib(11));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct Profile {
    id: ProfileId,
    #[cfg_attr(feature = "serde", serde(deserialize_with = "super::resources::or_a_workers"))]
    resources: Resources,
    overhead: Option<Bytes>,
    overhead_percent: u32,
    off_heap: Bytes,
    priority: i32,
    label: Option<String>,
    slots: u32,
    relax: Locality,
    elastic_cores: bool,
    launch: Arc<LaunchSpec>,
}

impl Default for Profile {
    /// One core, one slot and 1 GiB. With its overhead, the container is 1,408 MiB.
    fn default() -> Self {
        Self::new(Resources::new().with_cores(1).with_memory(Bytes::gib(1)))
    }
}

impl Profile {
    const MIN_OVERHEAD: Bytes = Bytes::mib(384);

    /// Workers that use `resources`. Each has one [slot](Self::with_slots) whatever its cores, and
    /// its container adds a memory [overhead](Self::overhead) of at least 384 MiB by default.
    pub fn new(resources: Resources) -> Self {
        Self {
            id: ProfileId::DEFAULT,
            resources,
            overhead: None,
            overhead_percent: 10,
            off_heap: Bytes::ZERO,
            priority: 0,
            label: None,
            slots: 1,
            relax: Locality::Anywhere,
            elastic_cores: false,
            launch: Arc::default(),
        }
    }

    /// Sets the id, which tells this profile from the others. Default: [`ProfileId::DEFAULT`].
    #[must_use]
    pub fn with_id(self, id: ProfileId) -> Self {
        Self { id, ..self }
    }

    /// Sets the memory overhead exactly, in place of the percentage and its floor.
    #[must_use]
    pub fn with_overhead(self, overhead: Bytes) -> Self {
        Self { overhead: Some(overhead), ..self }
    }

    /// Sets the overhead as a percentage of the memory. It is still at least 384 MiB, even with 0;
    /// use [`with_overhead`](Self::with_overhead) for less. Default: 10.
    #[must_use]
    pub fn with_overhead_percent(self, overhead_percent: u32) -> Self {
        Self { overhead_percent, ..self }
    }

    /// Adds memory to the container on which no overhead is charged. Default: none.
    #[must_use]
    pub fn with_off_heap(self, off_heap: Bytes) -> Self {
        Self { off_heap, ..self }
    }

    /// Sets the priority among this application's profiles. Higher is served first. Default: 0.
    #[must_use]
    pub fn with_priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Keeps workers on nodes with `label`. With none the manager's default applies, and an empty
    /// label asks for unlabelled nodes.
    #[must_use]
    pub fn with_label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    /// Sets how many tasks one worker runs at a time. Default: 1, however many cores it has.
    #[must_use]
    pub fn with_slots(self, slots: u32) -> Self {
        Self { slots, ..self }
    }

    /// Sets how far from the preferred hosts a worker may land. Default: anywhere. With a tighter
    /// limit, a worker waits for as long as those hosts or racks are full. It has no effect while
    /// there are no preferences.
    #[must_use]
    pub fn with_relax(self, relax: Locality) -> Self {
        Self { relax, ..self }
    }

    /// In the offer view, lets a worker take all the cores that the offer and the core cap leave.
    /// The profile's cores are then the least that it takes. Default: off.
    #[must_use]
    pub fn with_elastic_cores(self, elastic_cores: bool) -> Self {
        Self { elastic_cores, ..self }
    }

    /// Sets what each worker runs. Default: an empty spec, for transports that know what to start.
    #[must_use]
    pub fn with_launch(self, launch: impl Into<Arc<LaunchSpec>>) -> Self {
        Self { launch: launch.into(), ..self }
    }

    /// The id.
    pub fn id(&self) -> ProfileId {
        self.id
    }

    /// What the worker itself uses, before overhead.
    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    /// The memory overhead. A percentage is rounded down to whole mebibytes.
    pub fn overhead(&self) -> Bytes {
        self.overhead.unwrap_or_else(|| {
            let mib = self.resources.memory().to_mib().saturating_mul(self.overhead_percent.into());
            Bytes::mib(mib / 100).max(Self::MIN_OVERHEAD)
        })
    }

    /// The size to ask for: the resources plus overhead and off-heap memory.
    pub fn container_size(&self) -> Resources {
        self.resources.clone().with_memory(Bytes::new(self.total_memory().unwrap_or(u64::MAX)))
    }

    /// The priority. Higher is served first.
    pub fn priority(&self) -> i32 {
        self.priority
    }

    /// The node label.
    pub fn label(&self) -> Option<&str> {
        self.label.as_deref()
    }

    /// How many tasks one worker runs at a time.
    pub fn slots(&self) -> u32 {
        self.slots
    }

    /// How far from the preferred hosts a worker may land.
    pub fn relax(&self) -> Locality {
        self.relax
    }

    /// Whether a worker takes all the cores of an offer.
    pub fn elastic_cores(&self) -> bool {
        self.elastic_cores
    }

    /// What each worker runs.
    pub fn launch(&self) -> &Arc<LaunchSpec> {
        &self.launch
    }

    fn total_memory(&self) -> Option<u64> {
        let with_overhead = self.resources.memory().get().checked_add(self.overhead().get())?;
        with_overhead.checked_add(self.off_heap.get())
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.resources.check()?;
        if self.slots == 0 {
            return Err(Error::invalid("profile", self.id, "must have at least one slot"));
        }
        if self.total_memory().is_none() {
            return Err(Error::too_large(
                "memory",
                self.resources.memory(),
                "64 bits with its overhead",
            ));
        }
        if let Some(label) = self.label().filter(|label| !label.is_empty()) {
            check_name("node label", label)?;
        }
        self.launch.check()
    }
}
