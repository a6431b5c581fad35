//! The [`LocalityMatcher`] trait, and the values that pass through it.

use std::fmt;

use crate::model::{Error, HostId, Locality, PolicyState, ProfileId, RackId, Time, Topology};

/// Chooses which of a batch of containers to use, at which level of locality and in which order.
///
/// It is called for grants in the ask view, and for offers in the offer view. **It is not called in
/// the [create view](crate::message::View::Create)**, as on Kubernetes or with a `Provisioner`,
/// since there are no spare containers to choose from. To steer workers there, set preferences or
/// replace the [`RequestBuilder`](crate::request::RequestBuilder).
///
/// # Implementing it
///
/// ```
/// use wharfinger::allocator::{Allocator, AllocatorConfig, DefaultAllocator, Policies};
/// use wharfinger::locality::{LocalityMatcher, MatchContext, Matches};
/// use wharfinger::message::{Action, Event, Grant};
/// use wharfinger::{Locality, Profile, ProfileId, Time};
///
/// /// Uses the containers on hosts named `ssd-*` first, wherever the data is.
/// #[derive(Debug)]
/// struct FastDisksFirst;
///
/// impl LocalityMatcher for FastDisksFirst {
///     fn assign(&mut self, _now: Time, context: &MatchContext<'_>, matches: &mut Matches) {
///         let mut candidates = Vec::from_iter(context.candidates().iter().enumerate());
///         candidates.sort_by_key(|(_, candidate)| {
///             let name = context.topology().host_name(candidate.host());
///             !name.is_some_and(|name| name.as_str().starts_with("ssd-"))
///         });
///         for (index, _) in candidates.into_iter().take(context.wanted() as usize) {
///             // This suits profiles that may run anywhere, as they do by default.
///             matches.accept(index, Locality::Anywhere);
///         }
///     }
/// }
///
/// let policies = Policies::new().with_locality_matcher(FastDisksFirst);
/// let mut allocator = DefaultAllocator::with_policies(AllocatorConfig::default(), policies)?;
/// let (now, profile) = (Time::ZERO, ProfileId::DEFAULT);
/// allocator.define(now, Profile::default())?;
/// allocator.set_target(now, profile, 1)?;
/// allocator.handle_event(now, Event::Granted(Grant::new("c1", profile, "hdd-1")))?;
/// allocator.handle_event(now, Event::Granted(Grant::new("c2", profile, "ssd-1")))?;
///
/// let launch = std::iter::from_fn(|| allocator.poll_action(now)).find_map(|action| match action {
///     Action::Launch(launch) => Some(launch),
///     _ => None,
/// });
/// assert_eq!(launch.unwrap().host().as_str(), "ssd-1");
/// # Ok::<(), wharfinger::Error>(())
/// ```
///
/// # Calling one without an allocator
///
/// ```
/// use wharfinger::locality::{
///     Candidate, DefaultLocalityMatcher, LocalityMatcher, MatchContext, Matches,
/// };
/// use wharfinger::{Locality, Time, Topology};
///
/// let mut topology = Topology::new();
/// let far = topology.add_host(&"far".into())?;
/// let near = topology.add_host(&"near".into())?;
/// let grants = [Candidate::new(far), Candidate::new(near).with_host_wishes(1)];
///
/// let mut matches = Matches::new();
/// let context = MatchContext::new(&topology, &grants, 1);
/// DefaultLocalityMatcher::new().assign(Time::ZERO, &context, &mut matches);
/// assert_eq!(matches.accepted(), [(1, Locality::Host)]);
/// # Ok::<(), wharfinger::Error>(())
/// ```
pub trait LocalityMatcher: fmt::Debug {
    /// Accepts candidates of one profile in the order in which they should launch. The others are
    /// given back. The allocator ignores any choice that breaks the context's limits, and reports
    /// it in a `Notice::PolicyFault`.
    fn assign(&mut self, now: Time, context: &MatchContext<'_>, matches: &mut Matches);

    /// The host ids that it has kept from earlier calls, as for a
    /// [request builder](crate::request::RequestBuilder::hosts_in_use). By default it is `None`, and no
    /// host is forgotten.
    fn hosts_in_use(&self) -> Option<Vec<HostId>> {
        None
    }

    /// The state to keep across a restart. By default there is none.
    fn save(&self, _now: Time) -> PolicyState {
        PolicyState::default()
    }

    /// Restores what [`save`](Self::save) returned.
    ///
    /// # Errors
    /// The state is damaged, or is another policy's.
    fn restore(&mut self, _now: Time, state: &PolicyState) -> Result<(), Error> {
        state.check("", 0)
    }
}

/// A container that could be used: a grant, or room in an offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Candidate {
    host: HostId,
    host_wishes: u32,
    rack_wishes: u32,
    held: u32,
}

impl Candidate {
    /// A container on a host that was not asked for.
    pub fn new(host: HostId) -> Self {
        Self { host, host_wishes: 0, rack_wishes: 0, held: 0 }
    }

    /// Says how many containers were wanted on the host before this batch.
    #[must_use]
    pub fn with_host_wishes(self, host_wishes: u32) -> Self {
        Self { host_wishes, ..self }
    }

    /// Says how many were wanted in its rack, those for the rack's hosts included.
    #[must_use]
    pub fn with_rack_wishes(self, rack_wishes: u32) -> Self {
        Self { rack_wishes, ..self }
    }

    /// Says how many containers the application held on the host before this batch.
    #[must_use]
    pub fn with_held(self, held: u32) -> Self {
        Self { held, ..self }
    }

    /// The host.
    pub fn host(&self) -> HostId {
        self.host
    }

    /// How many containers were wanted on the host.
    pub fn host_wishes(&self) -> u32 {
        self.host_wishes
    }

    /// How many containers were wanted in the host's rack.
    pub fn rack_wishes(&self) -> u32 {
        self.rack_wishes
    }

    /// How many containers the application held on the host.
    pub fn held(&self) -> u32 {
        self.held
    }
}

/// One batch of candidates, and the limits on using them.
#[derive(Clone, Debug)]
pub struct MatchContext<'a> {
    topology: &'a Topology,
    candidates: &'a [Candidate],
    wanted: u32,
    profile: ProfileId,
    relax: Locality,
    max_per_host: Option<u32>,
}

impl<'a> MatchContext<'a> {
    /// A batch of which `wanted` containers may be used, anywhere.
    pub fn new(topology: &'a Topology, candidates: &'a [Candidate], wanted: u32) -> Self {
        let (profile, relax) = (ProfileId::DEFAULT, Locality::Anywhere);
        Self { topology, candidates, wanted, profile, relax, max_per_host: None }
    }

    /// Names the profile.
    #[must_use]
    pub fn with_profile(self, profile: ProfileId) -> Self {
        Self { profile, ..self }
    }

    /// Sets the farthest level that may be used.
    #[must_use]
    pub fn with_relax(self, relax: Locality) -> Self {
        Self { relax, ..self }
    }

    /// Caps the containers on one host, those already held included.
    #[must_use]
    pub fn with_max_per_host(self, max_per_host: Option<u32>) -> Self {
        Self { max_per_host, ..self }
    }

    /// The names and racks of the hosts.
    pub fn topology(&self) -> &'a Topology {
        self.topology
    }

    /// The batch.
    pub fn candidates(&self) -> &'a [Candidate] {
        self.candidates
    }

    /// How many containers may be used.
    pub fn wanted(&self) -> u32 {
        self.wanted
    }

    /// The profile.
    pub fn profile(&self) -> ProfileId {
        self.profile
    }

    /// The farthest level that may be used.
    pub fn relax(&self) -> Locality {
        self.relax
    }

    /// The most containers on one host.
    pub fn max_per_host(&self) -> Option<u32> {
        self.max_per_host
    }

    pub(super) fn rack_of(&self, candidate: &Candidate) -> Option<RackId> {
        self.topology.rack_of(candidate.host)
    }
}

/// A matcher's answer.
#[derive(Clone, Debug, Default)]
pub struct Matches {
    accepted: Vec<(usize, Locality)>,
}

impl Matches {
    /// An empty answer.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses the candidate at `index`, at `level`.
    #[inline]
    pub fn accept(&mut self, index: usize, level: Locality) {
        self.accepted.push((index, level));
    }

    /// The index and level of each accepted candidate, in launch order.
    pub fn accepted(&self) -> &[(usize, Locality)] {
        &self.accepted
    }

    /// Empties the answer for the next batch.
    pub fn clear(&mut self) {
        self.accepted.clear();
    }
}
