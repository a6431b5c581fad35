//! What a job asks for.

use std::sync::Arc;
use std::time::Duration;

use crate::cluster::ClaimRequest;
use crate::model::launch::LaunchSpec;
use crate::model::{Error, ProfileId, check_name};
use crate::share::QueueSpec;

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
    pub(super) launch: Option<Arc<LaunchSpec>>,
}

impl ExecutorSpec {
    /// As many executors of `request` as the job's core cap and the cluster allow.
    pub fn new(request: impl Into<ClaimRequest>) -> Self {
        let request = request.into();
        Self {
            profile: ProfileId::DEFAULT,
            request,
            elastic_cores: false,
            limit: None,
            launch: None,
        }
    }

    /// Sets the id that tells this kind from the job's others. Lower ids are served first.
    /// Default: [`ProfileId::DEFAULT`].
    #[must_use]
    pub fn with_profile(self, profile: ProfileId) -> Self {
        Self { profile, ..self }
    }

    /// Merges the executors that would share a node into one. It gets all their cores, but the
    /// memory and devices of a single executor. Its cores are thus a multiple of the request's.
    /// Default: off.
    #[must_use]
    pub fn with_elastic_cores(self, elastic_cores: bool) -> Self {
        Self { elastic_cores, ..self }
    }

    /// Sets the most executors of this kind at a time or, in a batch job, how many must succeed.
    /// Default: no limit.
    #[must_use]
    pub fn with_limit(self, limit: u32) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Sets what each executor runs. It comes back in [`Executor::launch`](super::Executor::launch).
    /// Default: nothing, for nodes that know what to start.
    #[must_use]
    pub fn with_launch(self, launch: impl Into<Arc<LaunchSpec>>) -> Self {
        Self { launch: Some(launch.into()), ..self }
    }

    /// What each executor runs.
    pub fn launch(&self) -> Option<&LaunchSpec> {
        self.launch.as_deref()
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
    #[cfg_attr(feature = "serde", serde(default))]
    pub(super) executors: Vec<ExecutorSpec>,
    pub(super) max_cores: Option<u32>,
    #[cfg_attr(feature = "serde", serde(default))]
    pub(super) priority: i32,
    #[cfg_attr(feature = "serde", serde(default))]
    pub(super) all_or_nothing: bool,
    pub(super) queue: Option<String>,
    pub(super) user: Option<String>,
    #[cfg_attr(feature = "serde", serde(default, rename = "batch"))]
    pub(super) is_batch: bool,
    #[cfg_attr(feature = "serde", serde(default))]
    pub(super) retries: u32,
    #[cfg_attr(feature = "serde", serde(default, with = "crate::model::units::optional_duration"))]
    pub(super) time_limit: Option<Duration>,
    #[cfg_attr(feature = "serde", serde(default, with = "crate::model::units::optional_duration"))]
    pub(super) protected_for: Option<Duration>,
    #[cfg_attr(feature = "serde", serde(default, rename = "restart_whole"))]
    pub(super) restarts_whole: bool,
    pub(super) required_domain: Option<String>,
    pub(super) preferred_domain: Option<String>,
    #[cfg_attr(feature = "serde", serde(default, rename = "driven"))]
    pub(super) is_driven: bool,
}

impl JobSpec {
    /// A job with one kind of executor. The name is for people, and need not be unique.
    pub fn new(name: impl Into<String>, executors: ExecutorSpec) -> Self {
        Self { is_driven: false, ..Self::driven(name) }.with_executors(executors)
    }

    /// A job whose driver process orders each executor itself, as an `Application` does through a
    /// `transport::JobTransport`. The master replaces none of them, and judges no exit.
    pub fn driven(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            executors: Vec::new(),
            max_cores: None,
            priority: 0,
            all_or_nothing: false,
            queue: None,
            user: None,
            is_batch: false,
            retries: 0,
            time_limit: None,
            protected_for: None,
            restarts_whole: false,
            required_domain: None,
            preferred_domain: None,
            is_driven: true,
        }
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

    /// Sets the priority within its queue. Higher is served first. Default: 0.
    #[must_use]
    pub fn with_priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Makes it a gang: no executor starts until all that the limits and the cap allow can, each has
    /// a [rank](super::Executor::rank), and it is evicted whole. Replacements start one by one.
    /// Default: off.
    #[must_use]
    pub fn with_all_or_nothing(self, all_or_nothing: bool) -> Self {
        Self { all_or_nothing, ..self }
    }

    /// Makes a gang that loses a member stop the others, and start again as a whole. Default: off.
    #[must_use]
    pub fn with_restart_whole(self, restarts_whole: bool) -> Self {
        Self { restarts_whole, ..self }
    }

    /// Keeps a gang within one domain of this [level](super::JobMasterConfig::with_topology), such as
    /// one rack. It waits until one holds it. Default: anywhere.
    #[must_use]
    pub fn with_required_domain(self, level: impl Into<String>) -> Self {
        Self { required_domain: Some(level.into()), ..self }
    }

    /// Starts a gang within one domain of this level if one holds it now, and else within one of
    /// the next wider level that does, up to the required one. Default: no preference.
    #[must_use]
    pub fn with_preferred_domain(self, level: impl Into<String>) -> Self {
        Self { preferred_domain: Some(level.into()), ..self }
    }

    /// Puts it in a queue that has no children. Default: [`QueueSpec::DEFAULT`].
    #[must_use]
    pub fn with_queue(self, queue: impl Into<String>) -> Self {
        Self { queue: Some(queue.into()), ..self }
    }

    /// Names who submits it. A batch job is expected to run as long as its user's last two did.
    /// Default: nobody.
    #[must_use]
    pub fn with_user(self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// Makes it run to completion: an executor that succeeds is not replaced, and the job succeeds
    /// when as many have as each kind's limit. Default: off, so it runs until it is removed.
    #[must_use]
    pub fn with_batch(self, is_batch: bool) -> Self {
        Self { is_batch, ..self }
    }

    /// Sets how many failed executors a batch job gets replaced before it fails. Those that are
    /// preempted or lose their node are always replaced. Default: 0.
    #[must_use]
    pub fn with_retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Ends the job once one of its executors has been placed for this long. One that replaces
    /// another has the whole time again. Default: no limit. With one, the job can use nodes that
    /// are reserved for later.
    #[must_use]
    pub fn with_time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit: Some(time_limit).filter(|&it| it != Duration::MAX), ..self }
    }

    /// Sets how long an executor runs before it can be evicted. `Duration::MAX` protects it for
    /// good. Default: the master's [minimum run time](crate::cluster::PreemptionConfig::with_min_run_time).
    #[must_use]
    pub fn with_protection(self, protected_for: Duration) -> Self {
        Self { protected_for: Some(protected_for), ..self }
    }

    /// The queue.
    pub fn queue(&self) -> &str {
        self.queue.as_deref().unwrap_or(QueueSpec::DEFAULT)
    }

    /// The user.
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// Whether it runs to completion.
    pub fn is_batch(&self) -> bool {
        self.is_batch
    }

    /// The time limit.
    pub fn time_limit(&self) -> Option<Duration> {
        self.time_limit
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

    #[inline]
    pub(super) fn has_ranks(&self) -> bool {
        self.all_or_nothing || self.is_batch
    }

    /// The thousandths of a core of all its executors. A user's jobs of equal size are expected to
    /// run equally long.
    pub(super) fn size(&self) -> u64 {
        let kinds = self
            .executors
            .iter()
            .map(|it| it.millicores().saturating_mul(it.limit.unwrap_or(1).into()));
        kinds.fold(0, u64::saturating_add)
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
        self.user.iter().try_for_each(|user| check_name("user", user))?;
        self.time_limit.take_if(|limit| *limit == Duration::MAX);
        if self.is_driven && (kinds > 0 || self.max_cores.is_some() || self.has_ranks()) {
            return broken(
                "is driven, so it cannot have kinds of executor or a cap, or be a gang or a batch",
            );
        }
        if self.executors.is_empty() && !self.is_driven {
            return broken("must have a kind of executor");
        }
        let has_domain = self.required_domain.is_some() || self.preferred_domain.is_some();
        if (has_domain || self.restarts_whole) && !self.all_or_nothing {
            return broken("must be all or nothing to have a domain, or to restart whole");
        }
        if self.retries > 0 && !self.is_batch {
            return broken("must be a batch job to have retries");
        }
        if self.time_limit == Some(Duration::ZERO) {
            return broken("has a time limit of zero");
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
            executors.launch.iter().try_for_each(|launch| launch.check())?;
            if self.is_batch && !has_size {
                return broken("is a batch job, so each kind needs fixed cores and a limit");
            }
            if self.all_or_nothing && !has_size && self.max_cores.is_none() {
                return broken(
                    "is all or nothing, so it needs a core cap, or fixed cores and a limit",
                );
            }
        }
        Ok(self)
    }
}
