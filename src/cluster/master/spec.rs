//! What a job asks for.

use crate::cluster::ClaimRequest;
use crate::model::{Error, ProfileId, check_name};

/// An executor's record holds its kind in a byte.
const MAX_PROFILES: usize = 256;

/// One kind of executor of a job.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct ExecutorSpec {
    #[cfg_attr(feature = "serde", serde(default))]
    pub(super) profile: ProfileId,
    pub(super) request: ClaimRequest,
    #[cfg_attr(feature = "serde", serde(default))]
    pub(super) elastic_cores: bool,
    pub(super) limit: Option<u32>,
}

impl ExecutorSpec {
    /// As many executors of `request` as the job's core cap and the cluster allow.
    pub fn new(request: impl Into<ClaimRequest>) -> Self {
        let request = request.into();
        Self { profile: ProfileId::DEFAULT, request, elastic_cores: false, limit: None }
    }

    /// Sets the id that tells this kind from the job's others. Lower ids are served first.
    /// Default: [`ProfileId::DEFAULT`].
    #[must_use]
    pub fn with_profile(self, profile: ProfileId) -> Self {
        Self { profile, ..self }
    }

    /// Starts one executor on a node where there would be several, with the cores of them all
    /// and the memory and devices of one. The request's cores are then the step in which an
    /// executor is sized. Default: off.
    #[must_use]
    pub fn with_elastic_cores(self, elastic_cores: bool) -> Self {
        Self { elastic_cores, ..self }
    }

    /// Sets the most executors of this kind at a time. Default: no limit.
    #[must_use]
    pub fn with_limit(self, limit: u32) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// The id.
    pub fn profile(&self) -> ProfileId {
        self.profile
    }

    /// What one executor needs.
    pub fn request(&self) -> &ClaimRequest {
        &self.request
    }

    /// Whether a node's cores go to one executor.
    pub fn elastic_cores(&self) -> bool {
        self.elastic_cores
    }

    /// The most executors at a time.
    pub fn limit(&self) -> Option<u32> {
        self.limit
    }

    pub(super) fn millicores(&self) -> u64 {
        self.request.resources().millicores()
    }
}

/// A job: its executors, its cap and its place in the queue.
///
/// ```
/// use wharfinger::cluster::{ExecutorSpec, JobSpec};
/// use wharfinger::{Bytes, Resources};
///
/// let executor = Resources::new().with_cores(4).with_memory(Bytes::gib(8));
/// let job = JobSpec::new("train", ExecutorSpec::new(executor).with_limit(8))
///     .with_priority(10)
///     .with_all_or_nothing(true);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct JobSpec {
    pub(super) name: String,
    pub(super) executors: Vec<ExecutorSpec>,
    pub(super) max_cores: Option<u32>,
    #[cfg_attr(feature = "serde", serde(default))]
    pub(super) priority: i32,
    #[cfg_attr(feature = "serde", serde(default))]
    pub(super) all_or_nothing: bool,
}

impl JobSpec {
    /// A job with one kind of executor. The name is for people, and need not be unique.
    pub fn new(name: impl Into<String>, executors: ExecutorSpec) -> Self {
        let (name, executors) = (name.into(), vec![executors]);
        Self { name, executors, max_cores: None, priority: 0, all_or_nothing: false }
    }

    /// Adds another kind of executor, which needs a profile id of its own.
    #[must_use]
    pub fn with_executors(mut self, executors: ExecutorSpec) -> Self {
        self.executors.push(executors);
        self
    }

    /// Caps the cores of all its executors together. Default: no cap.
    #[must_use]
    pub fn with_max_cores(self, max_cores: u32) -> Self {
        Self { max_cores: Some(max_cores), ..self }
    }

    /// Sets the priority. Higher is served first, and nothing is preempted. Default: 0.
    #[must_use]
    pub fn with_priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Starts no executor until all that the limits and the cap allow can start. Replacements
    /// then start one by one. Default: off.
    #[must_use]
    pub fn with_all_or_nothing(self, all_or_nothing: bool) -> Self {
        Self { all_or_nothing, ..self }
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The kinds of executor.
    pub fn executors(&self) -> &[ExecutorSpec] {
        &self.executors
    }

    /// The core cap.
    pub fn max_cores(&self) -> Option<u32> {
        self.max_cores
    }

    /// The priority.
    pub fn priority(&self) -> i32 {
        self.priority
    }

    /// Whether its first executors start together.
    pub fn all_or_nothing(&self) -> bool {
        self.all_or_nothing
    }

    pub(super) fn max_millicores(&self) -> u64 {
        self.max_cores.map_or(u64::MAX, |cores| u64::from(cores) * 1000)
    }

    /// The same job with its executors in the order in which they are served, if it is sound.
    pub(super) fn checked(mut self) -> Result<Self, Error> {
        check_name("job name", &self.name)?;
        let kinds = self.executors.len();
        if kinds > MAX_PROFILES {
            return Err(Error::too_large("the number of executor profiles", kinds, MAX_PROFILES));
        }
        self.executors.sort_by_key(ExecutorSpec::profile);
        let broken = |rule| Err(Error::invalid("job", &self.name, rule));
        if self.executors.is_empty() {
            return broken("must have a kind of executor");
        }
        if self.executors.windows(2).any(|pair| pair[0].profile == pair[1].profile) {
            return broken("has two kinds of executor with one profile id");
        }
        for executors in &self.executors {
            executors.request.check()?;
            if executors.millicores() == 0 {
                return broken("has executors with no cores");
            }
            if executors.millicores() > self.max_millicores() {
                return broken("has a core cap below the cores of one executor");
            }
            let has_size = executors.limit.is_some() && !executors.elastic_cores;
            if self.all_or_nothing && !has_size && self.max_cores.is_none() {
                return broken(
                    "is all or nothing, so it needs a core cap, or fixed cores and a limit",
                );
            }
        }
        Ok(self)
    }
}
