//! Work that is the process of a container of its own.

use std::sync::Arc;
use std::time::Duration;

use super::launch::LaunchSpec;
use super::{Error, HostName, ProfileId, Share, check_name};

/// One run of a program in a container of its own: near these hosts, and away from those.
///
/// ```
/// use wharfinger::allocator::{Allocator, Command, DefaultAllocator, Input};
/// use wharfinger::{Profile, Time, launch::LaunchSpec};
///
/// let mut allocator = DefaultAllocator::default();
/// allocator.define(Time::ZERO, Profile::default())?;
/// let command = Command::new(7, LaunchSpec::new("align")).with_hosts(["node3"]);
/// allocator.handle(Time::ZERO, Input::Run(vec![command]))?;
/// # Ok::<(), wharfinger::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    pub(crate) id: u64,
    pub(crate) spec: Arc<LaunchSpec>,
    pub(crate) profile: ProfileId,
    pub(crate) priority: i32,
    pub(crate) retry: bool,
    pub(crate) hosts: Vec<HostName>,
    pub(crate) avoided: Vec<HostName>,
    pub(crate) patience: Duration,
    pub(crate) share: Option<(Arc<str>, Share)>,
}

impl Command {
    /// The most hosts that a command may prefer, and the most that it may avoid.
    pub const MAX_HOSTS: usize = 256;

    /// A command that runs `spec` in a container of the default profile. The caller picks `id`.
    pub fn new(id: u64, spec: impl Into<Arc<LaunchSpec>>) -> Self {
        Self {
            id,
            spec: spec.into(),
            profile: ProfileId::DEFAULT,
            priority: 0,
            retry: false,
            hosts: Vec::new(),
            avoided: Vec::new(),
            patience: Duration::ZERO,
            share: None,
        }
    }

    /// Sets the profile of its container.
    #[must_use]
    pub fn with_profile(self, profile: ProfileId) -> Self {
        Self { profile, ..self }
    }

    /// Sets its priority among the commands of its profile. Higher goes first. Default: 0.
    #[must_use]
    pub fn with_priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Makes it a retry, which goes before the first tries of its priority. Default: off.
    #[must_use]
    pub fn with_retry(self, retry: bool) -> Self {
        Self { retry, ..self }
    }

    /// Prefers these hosts. Its profile says how far from them it may run.
    #[must_use]
    pub fn with_hosts(self, hosts: impl IntoIterator<Item = impl Into<HostName>>) -> Self {
        Self { hosts: bounded(hosts), ..self }
    }

    /// Avoids these hosts. The command accepts them after all once it has turned down room there
    /// for `patience`.
    #[must_use]
    pub fn with_avoided(
        self,
        hosts: impl IntoIterator<Item = impl Into<HostName>>,
        patience: Duration,
    ) -> Self {
        Self { avoided: bounded(hosts), patience, ..self }
    }

    /// Takes a share of one device of the resource `name`, in place of the profile's whole ones.
    /// It is refused unless the [session](crate::message::Session::with_shares) has shares.
    #[must_use]
    pub fn with_share(self, name: &str, share: Share) -> Self {
        Self { share: (share != Share::WHOLE).then(|| (name.into(), share)), ..self }
    }

    /// The id.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// What to run.
    pub fn spec(&self) -> &Arc<LaunchSpec> {
        &self.spec
    }

    /// The profile of its container.
    pub fn profile(&self) -> ProfileId {
        self.profile
    }

    /// Its priority.
    pub fn priority(&self) -> i32 {
        self.priority
    }

    /// Whether it is a retry.
    pub fn is_retry(&self) -> bool {
        self.retry
    }

    /// The preferred hosts.
    pub fn hosts(&self) -> &[HostName] {
        &self.hosts
    }

    /// The hosts that it keeps off.
    pub fn avoided(&self) -> &[HostName] {
        &self.avoided
    }

    /// For how long it passes over room on those hosts.
    pub fn patience(&self) -> Duration {
        self.patience
    }

    /// The resource of which it takes a share of one device, and that share.
    pub fn share(&self) -> Option<(&str, Share)> {
        self.share.as_ref().map(|(name, share)| (&**name, *share))
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.hosts.len().max(self.avoided.len()) > Self::MAX_HOSTS {
            let limit = format_args!("{} hosts", Self::MAX_HOSTS);
            return Err(Error::too_large("command", self.id, limit));
        }
        self.hosts.iter().chain(&self.avoided).try_for_each(HostName::check)?;
        self.share().map_or(Ok(()), |(name, _)| check_name("device resource name", name))?;
        self.spec.check()
    }
}

/// Keeps at most one host more than the limit, which is enough for the check to refuse the list.
fn bounded(hosts: impl IntoIterator<Item = impl Into<HostName>>) -> Vec<HostName> {
    hosts.into_iter().take(Command::MAX_HOSTS + 1).map(Into::into).collect()
}
