//! What a request builder plans from.

use std::sync::Arc;

use super::Preferences;
use super::paged::Paged;
use super::preferences::Wishes;
use crate::model::{
    Error, HostId, HostName, Locality, OrderedMap, Profile, ProfileId, RackName, Topology, grown,
};

/// The targets, preferences and holdings of every profile, and what changed since the last plan.
///
/// The allocator keeps one. A caller that uses a [`RequestBuilder`](super::RequestBuilder) alone
/// keeps its own.
#[derive(Clone, Debug, Default)]
pub struct Demand {
    pub(crate) topology: Topology,
    profiles: OrderedMap<ProfileId, ProfileDemand>,
    changed: Vec<usize>,
    /// By host id.
    avoided: Vec<bool>,
    max_per_host: Option<u32>,
}

/// One profile's part of a [`Demand`].
#[derive(Clone, Debug)]
pub struct ProfileDemand {
    profile: Arc<Profile>,
    target: u32,
    held: u32,
    limit: u32,
    wishes: Wishes<HostId>,
    hosts: Paged<OnHost>,
    changed: bool,
    preferences_changed: bool,
    avoidance_changed: bool,
    changed_hosts: Vec<HostId>,
}

#[derive(Clone, Copy, Debug, Default)]
struct OnHost {
    held: u32,
    running: u32,
    /// Workers that were already busy when [unplaced](Preferences::unplaced) preferences were set,
    /// and so do not count toward them.
    taken: u32,
    preferred: bool,
}

impl Demand {
    /// The most profiles.
    pub const MAX_PROFILES: usize = 1 << 16;

    /// A demand with no profiles.
    pub fn new() -> Self {
        Self::default()
    }

    /// Caps the containers on one host.
    #[must_use]
    pub fn with_max_per_host(self, max_per_host: Option<u32>) -> Self {
        Self { max_per_host, ..self }
    }

    /// Adds a profile with a target of 0, or gives a known one a new launch spec.
    ///
    /// # Errors
    /// The profile is malformed, or its id is taken by one that differs in more than the spec.
    pub fn define(&mut self, profile: Profile) -> Result<(), Error> {
        profile.check()?;
        let id = profile.id();
        if let Some(known) = self.profiles.get_mut(&id) {
            if (*known.profile).clone().with_launch(profile.launch().clone()) != profile {
                return Err(Error::conflict(
                    "profile",
                    id,
                    "is already defined with another shape",
                ));
            }
            known.profile = Arc::new(profile);
        } else if self.profiles.len() >= Self::MAX_PROFILES {
            return Err(Error::too_large(
                "profile",
                id,
                format_args!("{} profiles", Self::MAX_PROFILES),
            ));
        } else {
            self.profiles.insert(id, ProfileDemand::new(profile));
        }
        Ok(())
    }

    /// Sets how many workers of `profile` are wanted in all.
    ///
    /// # Errors
    /// The profile is not defined.
    pub fn set_target(&mut self, profile: ProfileId, target: u32) -> Result<(), Error> {
        self.set_target_at(self.index_of(profile)?, target);
        Ok(())
    }

    #[inline]
    pub(crate) fn set_target_at(&mut self, index: usize, target: u32) {
        if self.at(index).target != target {
            self.change(index).target = target;
        }
    }

    /// Replaces the preferences of `profile`.
    ///
    /// # Errors
    /// The profile is not defined, a name is malformed, or there are too many.
    pub fn set_preferences(
        &mut self,
        profile: ProfileId,
        preferences: &Preferences,
    ) -> Result<(), Error> {
        let index = self.index_of(profile)?;
        let wishes = self.intern(preferences)?;
        self.set_wishes(index, wishes);
        Ok(())
    }

    pub(crate) fn intern(&mut self, preferences: &Preferences) -> Result<Wishes<HostId>, Error> {
        preferences.check()?;
        preferences.0.try_map(|host| self.topology.add_host(host))
    }

    pub(crate) fn set_wishes(&mut self, index: usize, wishes: Wishes<HostId>) {
        // Unplaced preferences discount the workers that are running now. Those may have changed,
        // so even equal preferences are applied again.
        if wishes != self.at(index).wishes || (wishes.unplaced && !wishes.is_empty()) {
            self.change(index).prefer(wishes);
        }
    }

    /// The id of `host`, which is added if it is new.
    ///
    /// # Errors
    /// As for [`Topology::add_host`].
    #[inline]
    pub fn add_host(&mut self, host: &HostName) -> Result<HostId, Error> {
        self.topology.add_host(host)
    }

    /// Puts `host` in `rack`, or in none.
    ///
    /// # Errors
    /// As for [`Topology::set_rack`].
    pub fn set_rack(&mut self, host: HostId, rack: Option<&RackName>) -> Result<(), Error> {
        self.topology.set_rack(host, rack)
    }

    /// Says whether new containers should stay off `host`.
    pub fn set_avoided(&mut self, host: HostId, avoided: bool) {
        if std::mem::replace(grown(&mut self.avoided, host.index()), avoided) == avoided {
            return;
        }
        for index in 0..self.profiles.len() {
            if self.at(index).hosts.get(host.0).preferred {
                self.change(index).avoidance_changed = true;
            }
        }
    }

    /// Sets how many workers of `profile` are starting and running on `host`.
    ///
    /// # Errors
    /// The profile is not defined.
    pub fn set_held(
        &mut self,
        profile: ProfileId,
        host: HostId,
        starting: u32,
        running: u32,
    ) -> Result<(), Error> {
        let demand = self.change(self.index_of(profile)?);
        let held = starting.saturating_add(running);
        let before = demand.update(host, |on_host| {
            (on_host.held, on_host.running) = (held, running);
            on_host.taken = on_host.taken.min(running);
        });
        demand.held = demand.held.saturating_sub(before.held).saturating_add(held);
        Ok(())
    }

    /// The names and racks of the hosts.
    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// Whether new containers should stay off `host`.
    pub fn is_avoided(&self, host: HostId) -> bool {
        self.avoided.get(host.index()).is_some_and(|avoided| *avoided)
    }

    /// The most containers on one host.
    pub fn max_per_host(&self) -> Option<u32> {
        self.max_per_host
    }

    /// One profile's part.
    pub fn profile(&self, profile: ProfileId) -> Option<&ProfileDemand> {
        self.profiles.get(&profile)
    }

    /// Every profile's part, in the order of definition.
    pub fn profiles(&self) -> impl ExactSizeIterator<Item = &ProfileDemand> {
        self.profiles.values()
    }

    /// The parts that changed since the last plan.
    pub fn changed(&self) -> impl ExactSizeIterator<Item = &ProfileDemand> {
        self.changed.iter().map(|&index| self.at(index))
    }

    #[inline]
    pub(crate) fn find(&self, profile: ProfileId) -> Option<usize> {
        self.profiles.get_index_of(&profile)
    }

    pub(crate) fn index_of(&self, profile: ProfileId) -> Result<usize, Error> {
        self.find(profile).ok_or_else(|| Error::unknown("profile", profile))
    }

    #[inline]
    pub(crate) fn at(&self, index: usize) -> &ProfileDemand {
        &self.profiles[index]
    }

    /// Caps the shortfall of a profile at `limit`.
    pub(crate) fn set_limit(&mut self, index: usize, limit: u32) {
        if self.at(index).limit != limit {
            self.change(index).limit = limit;
        }
    }

    /// Marks a profile to be planned again, although its numbers have not changed.
    #[inline]
    pub(crate) fn touch(&mut self, index: usize) {
        self.change(index);
    }

    /// Counts one more worker, as starting.
    #[inline]
    pub(crate) fn add_worker(&mut self, index: usize, host: Option<HostId>) {
        let demand = self.change(index);
        demand.held += 1;
        if let Some(host) = host {
            demand.update(host, |on_host| on_host.held += 1);
        }
    }

    /// Counts a starting worker as running, which changes no plan.
    #[inline]
    pub(crate) fn start_worker(&mut self, index: usize, host: Option<HostId>) {
        if let Some(host) = host {
            self.profiles[index].hosts.get_mut(host.0).running += 1;
        }
    }

    #[inline]
    pub(crate) fn remove_worker(&mut self, index: usize, host: Option<HostId>, running: bool) {
        let demand = self.change(index);
        demand.held -= 1;
        if let Some(host) = host {
            demand.update(host, |on_host| {
                on_host.held -= 1;
                on_host.running -= u32::from(running);
                on_host.taken = on_host.taken.saturating_sub(running.into()).min(on_host.held);
            });
        }
    }

    pub(super) fn forget_changes(&mut self) {
        for index in self.changed.drain(..) {
            let demand = &mut self.profiles[index];
            (demand.changed, demand.preferences_changed, demand.avoidance_changed) =
                (false, false, false);
            demand.changed_hosts.clear();
        }
    }

    /// Drops hosts that no profile prefers or has a worker on.
    pub(crate) fn forget_hosts(&mut self, hosts: &[HostId]) {
        hosts.iter().for_each(|&host| self.set_avoided(host, false));
        self.topology.forget(hosts);
    }

    #[inline]
    fn change(&mut self, index: usize) -> &mut ProfileDemand {
        let demand = &mut self.profiles[index];
        if !std::mem::replace(&mut demand.changed, true) {
            self.changed.push(index);
        }
        demand
    }
}

impl ProfileDemand {
    fn new(profile: Profile) -> Self {
        Self {
            profile: Arc::new(profile),
            target: 0,
            held: 0,
            limit: u32::MAX,
            wishes: Wishes::default(),
            hosts: Paged::default(),
            changed: false,
            preferences_changed: false,
            avoidance_changed: false,
            changed_hosts: Vec::new(),
        }
    }

    /// The profile.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// How many workers are wanted in all.
    pub fn target(&self) -> u32 {
        self.target
    }

    /// How many workers are starting or running.
    pub fn held(&self) -> u32 {
        self.held
    }

    /// How many containers may be pending: the target less what is held, or fewer while the
    /// profile backs off or cannot be served.
    pub fn shortfall(&self) -> u32 {
        self.target.saturating_sub(self.held).min(self.limit)
    }

    /// The farthest level that may be asked for: the profile's, unless it has no preferences.
    pub fn relax(&self) -> Locality {
        if self.wishes.is_empty() { Locality::Anywhere } else { self.profile.relax() }
    }

    /// How many of the tasks in the preferences one container takes: the profile's slots, or 1 if
    /// they are commands.
    pub fn slots(&self) -> u32 {
        if self.wishes.of_commands { 1 } else { self.profile.slots() }
    }

    /// The preferred hosts, if they were given by weight. A host may repeat.
    pub fn weights(&self) -> &[(HostId, u32)] {
        &self.wishes.weights
    }

    /// How many tasks the weights stand for, if that was said.
    pub fn tasks(&self) -> Option<u64> {
        self.wishes.tasks
    }

    /// The replica hosts of each task, if preferences were given by task.
    pub fn replicas(&self) -> impl ExactSizeIterator<Item = &[HostId]> {
        self.wishes.tasks()
    }

    /// The task slots that hosts had free when the preferences were given.
    pub fn free_slots(&self) -> &[(HostId, u32)] {
        &self.wishes.free_slots
    }

    /// How many workers on `host` serve the preferences.
    #[inline]
    pub fn held_on(&self, host: HostId) -> u32 {
        let on_host = self.hosts.get(host.0);
        on_host.held - on_host.taken
    }

    /// Whether the preferences were replaced since the last plan.
    pub fn preferences_changed(&self) -> bool {
        self.preferences_changed
    }

    /// Whether a preferred host has begun or ceased to be avoided since the last plan.
    pub fn avoidance_changed(&self) -> bool {
        self.avoidance_changed
    }

    /// The preferred hosts whose workers changed since the last plan. A host may repeat.
    pub fn changed_hosts(&self) -> &[HostId] {
        &self.changed_hosts
    }

    pub(crate) fn shared_profile(&self) -> &Arc<Profile> {
        &self.profile
    }

    pub(crate) fn wishes(&self) -> &Wishes<HostId> {
        &self.wishes
    }

    fn prefer(&mut self, wishes: Wishes<HostId>) {
        for host in self.wishes.hosts() {
            let on_host = self.hosts.get_mut(host.0);
            (on_host.preferred, on_host.taken) = (false, 0);
        }

        for host in wishes.hosts() {
            let on_host = self.hosts.get_mut(host.0);
            on_host.preferred = true;
            let busy = if wishes.of_commands { on_host.held } else { on_host.running };
            on_host.taken = if wishes.unplaced { busy } else { 0 };
        }
        self.wishes = wishes;
        self.preferences_changed = true;
    }

    /// Applies `edit` to what is on `host`, and returns what was there before.
    #[inline]
    fn update(&mut self, host: HostId, edit: impl FnOnce(&mut OnHost)) -> OnHost {
        let on_host = self.hosts.get_mut(host.0);
        let before = *on_host;
        edit(on_host);
        if before.preferred {
            self.changed_hosts.push(host);
        }
        before
    }
}
