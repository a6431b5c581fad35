//! What a client submits, and whether the cluster can run it.

use std::collections::BTreeSet;
use std::fmt;

use crate::model::launch::{LaunchFile, LaunchSpec};
use crate::model::{Bytes, ClusterLimits, Error, ErrorKind, Profile, Resources, check_name};

/// An application to hand to a manager: its name, its queue, its master and its files.
///
/// ```
/// use wharfinger::app::Submission;
/// use wharfinger::launch::LaunchSpec;
/// use wharfinger::{Bytes, ClusterLimits, Profile, Resources};
///
/// let eight_gib = Resources::new().with_cores(4).with_memory(Bytes::gib(8));
/// let master = Profile::default().with_launch(LaunchSpec::new("bin/master"));
/// let submission = Submission::new("nightly", master).with_worker(Profile::new(eight_gib.clone()));
///
/// // The worker does not fit once its overhead is added.
/// let error = submission.check(&ClusterLimits::new(eight_gib)).unwrap_err();
/// assert_eq!(error.problems().len(), 1);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct Submission {
    name: String,
    queue: String,
    max_attempts: u32,
    unmanaged: bool,
    pub(super) master: Profile,
    pub(super) workers: Vec<Profile>,
    pub(super) shared_files: Vec<LaunchFile>,
}

impl Default for Submission {
    /// It lacks a name and a command, so it does not pass its check.
    fn default() -> Self {
        Self::new("", Profile::default())
    }
}

impl Submission {
    /// An application whose master has the size, the label and the launch spec of `master`. The
    /// files of that spec are for the master alone.
    pub fn new(name: impl Into<String>, master: Profile) -> Self {
        Self {
            name: name.into(),
            queue: "default".to_owned(),
            max_attempts: 2,
            unmanaged: false,
            master,
            workers: Vec::new(),
            shared_files: Vec::new(),
        }
    }

    /// An application whose master the client runs itself, outside the cluster.
    pub fn unmanaged(name: impl Into<String>) -> Self {
        Self { unmanaged: true, max_attempts: 1, ..Self::new(name, Profile::default()) }
    }

    /// Sets the queue. Default: `default`.
    #[must_use]
    pub fn with_queue(self, queue: impl Into<String>) -> Self {
        Self { queue: queue.into(), ..self }
    }

    /// Sets how many times the master may be started. Default: 2. More attempts outlive more lost
    /// nodes, and take longer to report a master that cannot work. The manager may allow fewer.
    #[must_use]
    pub fn with_max_attempts(self, max_attempts: u32) -> Self {
        Self { max_attempts, ..self }
    }

    /// Declares a profile that the master will ask for, so that it is checked and its files are
    /// staged before anything is queued.
    #[must_use]
    pub fn with_worker(mut self, profile: Profile) -> Self {
        self.workers.push(profile);
        self
    }

    /// Adds a file for the master and for every worker.
    #[must_use]
    pub fn with_shared_file(mut self, file: impl Into<LaunchFile>) -> Self {
        self.shared_files.push(file.into());
        self
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The queue.
    pub fn queue(&self) -> &str {
        &self.queue
    }

    /// How many times the master may be started.
    pub fn max_attempts(&self) -> u32 {
        self.max_attempts
    }

    /// Whether the client runs the master itself.
    pub fn is_unmanaged(&self) -> bool {
        self.unmanaged
    }

    /// The master's profile.
    pub fn master(&self) -> &Profile {
        &self.master
    }

    /// The declared profiles of the workers.
    pub fn workers(&self) -> &[Profile] {
        &self.workers
    }

    /// The files for the master and for every worker.
    pub fn shared_files(&self) -> &[LaunchFile] {
        &self.shared_files
    }

    /// What a container of `profile` runs: the profile's spec, with the shared files added.
    pub fn spec_for(&self, profile: &Profile) -> LaunchSpec {
        let own = LaunchSpec::clone(profile.launch());
        self.shared_files.iter().cloned().fold(own, LaunchSpec::with_file)
    }

    /// The size of the master's container, with its overhead and the manager's rounding.
    pub fn master_size(&self, limits: &ClusterLimits) -> Resources {
        limits.round(&self.master.container_size())
    }

    /// Checks the submission, and that each container's final size is within `limits`.
    ///
    /// # Errors
    /// Every problem that was found.
    pub fn check(&self, limits: &ClusterLimits) -> Result<(), SubmissionError> {
        let names = [check_name("application name", &self.name), check_name("queue", &self.queue)];
        let mut problems: Vec<_> = names.into_iter().filter_map(Result::err).collect();
        if self.max_attempts == 0 {
            problems.push(Error::invalid("max_attempts", 0, "must be at least 1"));
        }
        let of_shared = LaunchSpec::default().with_files(self.shared_files.clone()).problems();
        problems.extend(of_shared.iter().map(|problem| about("shared files", problem)));

        let mut check_profile = |who: &str, profile: &Profile, more: Option<Error>| {
            let of_spec = self.spec_for(profile).problems();
            let own = of_spec.into_iter().filter(|problem| !of_shared.contains(problem));
            let shape = profile.clone().with_launch(LaunchSpec::default()).check().err();
            let all = more.into_iter().chain(shape).chain(own).chain(misfits(profile, limits));
            problems.extend(all.map(|problem| about(who, &problem)));
        };
        if !self.unmanaged {
            let idle = self.master.launch().argv().is_empty();
            let idle = idle.then(|| Error::new(ErrorKind::Invalid, "there is no command to run"));
            check_profile("master", &self.master, idle);
        }
        let mut ids = BTreeSet::new();
        for worker in &self.workers {
            let repeated = !ids.insert(worker.id());
            let repeated = repeated.then(|| Error::conflict("id", worker.id(), "is used twice"));
            check_profile(&format!("worker profile {}", worker.id()), worker, repeated);
        }
        if problems.is_empty() { Ok(()) } else { Err(SubmissionError { problems }) }
    }
}

fn about(who: &str, problem: &Error) -> Error {
    Error::new(problem.kind(), format!("{who}: {problem}"))
}

/// Why no container of `profile` can be had under `limits`.
fn misfits(profile: &Profile, limits: &ClusterLimits) -> Vec<Error> {
    let size = limits.round(&profile.container_size());
    let mut reasons = limits.problems(&size.clone().with_memory(Bytes::ZERO));
    // The figure that is too large is not the one that the user wrote, so show the sum.
    let own = profile.resources().memory();
    let added = Bytes::new(size.memory().get() - own.get());
    let of_memory = limits.problems(&Resources::new().with_memory(size.memory()));
    reasons
        .extend(of_memory.iter().map(|reason| format!("{reason} ({own} plus {added} overhead)")));
    reasons.into_iter().map(|reason| Error::new(ErrorKind::TooLarge, reason)).collect()
}

/// Everything that is wrong with a [`Submission`]. It prints one problem a line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SubmissionError {
    problems: Vec<Error>,
}

impl SubmissionError {
    /// The problems, of which there is at least one.
    pub fn problems(&self) -> &[Error] {
        &self.problems
    }
}

impl fmt::Display for SubmissionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the application cannot be submitted:")?;
        self.problems.iter().try_for_each(|problem| write!(f, "\n  - {problem}"))
    }
}

impl std::error::Error for SubmissionError {}
