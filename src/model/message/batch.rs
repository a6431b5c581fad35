//! The frozen unit of asks, releases and blacklist changes.

use std::sync::Arc;

use crate::model::{ContainerId, HostName, Locality, Profile, ProfileId, RackName};

/// Tells batches apart. A batch that is sent again keeps its id, and a later batch has a higher one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BatchId(pub(crate) u64);

impl BatchId {
    /// The batch with this number.
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// The number.
    pub const fn get(self) -> u64 {
        self.0
    }
}

/// Where an [`Ask`] applies.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Location {
    /// One host.
    Host(HostName),
    /// One rack.
    Rack(RackName),
    /// The whole cluster. This row is the total: without it nothing is wanted.
    Anywhere,
}

/// One row of the manager's table: an absolute count that replaces the row's last one.
///
/// The key is the profile, [`relax`](Self::relax) and the location. A profile can have strict and
/// relaxed rows at once, and the two sets are independent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ask {
    profile: ProfileId,
    relax: Locality,
    location: Location,
    count: u32,
}

impl Ask {
    /// A row. A `count` of 0 cancels it.
    pub fn new(profile: ProfileId, relax: Locality, location: Location, count: u32) -> Self {
        Self { profile, relax, location, count }
    }

    /// The profile. [`Batch::profile`] has its size and label.
    pub fn profile(&self) -> ProfileId {
        self.profile
    }

    /// The farthest level at which this set of rows may be served. A row for a farther level only
    /// gives a count, and allows no grant there.
    pub fn relax(&self) -> Locality {
        self.relax
    }

    /// Where the row applies.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// How many containers are wanted there.
    pub fn count(&self) -> u32 {
        self.count
    }
}

/// One heartbeat and the changes that go with it. It is cheap to clone.
///
/// One batch is out at a time. It does not change until its [`BatchOutcome`] is known.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    id: BatchId,
    progress: f32,
    /// `None` for a bare heartbeat, which then costs no allocation.
    body: Option<Arc<BatchBody>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct BatchBody {
    pub(crate) asks: Vec<Ask>,
    /// Sorted by id.
    pub(crate) profiles: Vec<Arc<Profile>>,
    pub(crate) releases: Vec<ContainerId>,
    pub(crate) additions: Vec<HostName>,
    pub(crate) removals: Vec<HostName>,
}

impl Batch {
    /// A bare heartbeat.
    pub fn new(id: BatchId) -> Self {
        Self { id, progress: 0.0, body: None }
    }

    pub(crate) fn with_body(self, body: Option<Arc<BatchBody>>) -> Self {
        Self { body, ..self }
    }

    /// Sets the progress, which is held within 0 to 1.
    #[must_use]
    pub fn with_progress(self, progress: f32) -> Self {
        Self { progress: if progress > 0.0 { progress.min(1.0) } else { 0.0 }, ..self }
    }

    /// Adds rows for `profile`, each as its relax limit, location and count.
    #[must_use]
    pub fn with_asks(
        mut self,
        profile: &Profile,
        rows: impl IntoIterator<Item = (Locality, Location, u32)>,
    ) -> Self {
        let (id, body) = (profile.id(), self.body_mut());
        body.asks.extend(rows.into_iter().map(|(relax, at, count)| Ask::new(id, relax, at, count)));
        if let Err(place) = body.profiles.binary_search_by_key(&id, |known| known.id()) {
            body.profiles.insert(place, Arc::new(profile.clone()));
        }
        self
    }

    /// Adds containers to release.
    #[must_use]
    pub fn with_releases(mut self, containers: impl IntoIterator<Item = ContainerId>) -> Self {
        self.body_mut().releases.extend(containers);
        self
    }

    /// Adds changes to the blacklist.
    #[must_use]
    pub fn with_blacklist(
        mut self,
        additions: impl IntoIterator<Item = HostName>,
        removals: impl IntoIterator<Item = HostName>,
    ) -> Self {
        let body = self.body_mut();
        body.additions.extend(additions);
        body.removals.extend(removals);
        self
    }

    pub(crate) fn body(&self) -> BatchBody {
        self.body.as_deref().cloned().unwrap_or_default()
    }

    fn body_mut(&mut self) -> &mut BatchBody {
        Arc::make_mut(self.body.get_or_insert_default())
    }

    /// The id to answer with.
    pub fn id(&self) -> BatchId {
        self.id
    }

    /// The application's progress, from 0 to 1.
    pub fn progress(&self) -> f32 {
        self.progress
    }

    /// The rows that changed. Only the ask view has any.
    pub fn asks(&self) -> &[Ask] {
        self.body.as_ref().map_or(&[], |body| &body.asks)
    }

    /// A profile that one of the [`asks`](Self::asks) names.
    pub fn profile(&self, id: ProfileId) -> Option<&Profile> {
        let profiles = &self.body.as_ref()?.profiles;
        Some(&profiles[profiles.binary_search_by_key(&id, |profile| profile.id()).ok()?])
    }

    /// Containers to give back. Only the ask view has any.
    pub fn releases(&self) -> &[ContainerId] {
        self.body.as_ref().map_or(&[], |body| &body.releases)
    }

    /// Hosts to place nothing more on.
    pub fn blacklist_additions(&self) -> &[HostName] {
        self.body.as_ref().map_or(&[], |body| &body.additions)
    }

    /// Hosts that may be used again.
    pub fn blacklist_removals(&self) -> &[HostName] {
        self.body.as_ref().map_or(&[], |body| &body.removals)
    }
}

/// The fate of a [`Batch`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BatchOutcome {
    /// The manager applied all of it.
    Applied,
    /// The call failed for the given reason, and may have been applied. The same batch goes again.
    Unknown(String),
    /// The manager applied none of it, because of one item and for the given reason. The rest goes again.
    Rejected(BatchItem, String),
    /// The manager has forgotten the application. Everything goes again.
    RegistrationLost,
}

/// The part of a [`Batch`] that a manager rejected.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BatchItem {
    /// The asks of a profile. It counts as impossible until the cluster's limits change,
    /// and its rows go again as zeros, which a transport must not reject.
    Profile(ProfileId),
    /// A release, which is dropped.
    Release(ContainerId),
    /// A blacklist change, which is dropped.
    Blacklist(HostName),
}
