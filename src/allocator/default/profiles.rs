//! What each profile wants, what it holds, and what has been asked for it.
//!
//! Invariant: after a [`plan`](Profiles::plan), no profile asks for more than its target less what
//! it holds. One that is impossible asks for nothing, and one that is held back for nothing new.

use std::mem;
use std::ops::Index;

use smallvec::SmallVec;

use crate::allocator::Notice;
use crate::model::message::Ask;
use crate::model::{
    ClusterLimits, Error, Exit, HostId, HostName, Profile, ProfileId, RackName, Resources, Time,
    Topology,
};
use crate::request::{
    AskRows, AskTable, Demand, Preferences, ProfileDemand, RequestBuilder, Wishes,
};
use crate::support::{Key, Notices, keys};

keys! {
    /// A profile, by the order in which they were defined.
    pub(super) struct ProfileKey;
}

/// The containers of a profile's commands.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CommandCounts {
    /// Starting and running.
    pub(super) held: u32,
    /// How many more are wanted.
    pub(super) wanted: u32,
    pub(super) limit: Option<u32>,
}

/// What is known of a profile beside its [`ProfileDemand`]. Only [`Profiles`] changes it.
#[derive(Debug, Default)]
pub(super) struct Standing {
    pub(super) id: ProfileId,
    pub(super) size: Resources,
    /// The caller's target. That of the demand also has the commands.
    pub(super) worker_target: u32,
    pub(super) commands: CommandCounts,
    /// The caller's wishes, while those of the commands are in force.
    set_aside: Option<Wishes<HostId>>,
    /// How many containers the table asks for, less those that have come since.
    pub(super) asked: u32,
    pub(super) running: u32,
    pub(super) releasing: u32,
    pub(super) impossible: Option<String>,
    pub(super) held_back_until: Option<Time>,
    pub(super) last_exit: Option<Exit>,
    /// What is wrong with the latest container that could not be used, or is slow to start.
    pub(super) complaint: Option<String>,
}

#[derive(Debug)]
pub(super) struct Profiles {
    builder: Box<dyn RequestBuilder + Send + Sync>,
    demand: Demand,
    table: AskTable,
    standings: Vec<Standing>,
    limits: Option<ClusterLimits>,
    /// The cap on the cores of all workers, in a view that has one.
    max_millicores: Option<u64>,
    /// Sums over all profiles. The cores are those of starting and running workers.
    target: u64,
    asked: u64,
    millicores: u128,
    retargeted: bool,
    shut_down: bool,
}

impl Profiles {
    pub(super) fn new(
        builder: Box<dyn RequestBuilder + Send + Sync>,
        max_per_host: Option<u32>,
    ) -> Self {
        Self {
            builder,
            demand: Demand::new().with_max_per_host(max_per_host),
            table: AskTable::new(),
            standings: Vec::new(),
            limits: None,
            max_millicores: None,
            target: 0,
            asked: 0,
            millicores: 0,
            retargeted: false,
            shut_down: false,
        }
    }

    pub(super) fn define(
        &mut self,
        profile: Profile,
        notices: &mut Notices<Notice>,
    ) -> Result<ProfileKey, Error> {
        let (id, size) = (profile.id(), profile.container_size());
        self.demand.define(profile)?;
        let key = self.key_of(id)?;
        if key.index() == self.standings.len() {
            self.standings.push(Standing { id, size, ..Standing::default() });
            self.check_possible(key, notices);
        }
        Ok(key)
    }

    pub(super) fn set_target(&mut self, profile: ProfileId, target: u32) -> Result<(), Error> {
        let key = self.key_of(profile)?;
        self.standing_mut(key).worker_target = target;
        self.retarget(key);
        Ok(())
    }

    pub(super) fn set_command_limit(&mut self, key: ProfileKey, limit: u32) {
        self.standing_mut(key).commands.limit = Some(limit);
    }

    /// Wants containers for as many of the `waiting` commands as the limit admits.
    pub(super) fn want_commands(&mut self, key: ProfileKey, waiting: u32) {
        self.standing_mut(key).commands.wanted = waiting.min(self.room_for_commands(key));
        self.retarget(key);
    }

    /// Counts a container of a command that begins or ceases to be held.
    pub(super) fn change_commands_held(&mut self, key: ProfileKey, by: i32) {
        let commands = &mut self.standing_mut(key).commands;
        commands.held = commands.held.wrapping_add_signed(by);
        commands.wanted = commands.wanted.saturating_sub(u32::from(by > 0));
    }

    fn retarget(&mut self, key: ProfileKey) {
        let target = match self[key].commands.held + self[key].commands.wanted {
            0 => self[key].worker_target,
            // Workers beyond their target stay, and must not take the commands' places.
            commands => {
                self[key].worker_target.max(self.workers_held(key)).saturating_add(commands)
            }
        };
        let before = self.demand(key).target();
        self.demand.set_target_at(key.index(), target);
        self.target = self.target - u64::from(before) + u64::from(target);
        self.retargeted |= target != before;
    }

    pub(super) fn set_preferences(
        &mut self,
        profile: ProfileId,
        preferences: &Preferences,
    ) -> Result<(), Error> {
        let (key, wishes) = (self.key_of(profile)?, self.demand.intern(preferences)?);
        match &mut self.standing_mut(key).set_aside {
            Some(own) => *own = wishes,
            None => self.demand.set_wishes(key.index(), wishes),
        }
        Ok(())
    }

    /// Puts the wishes of the commands in force, or with `None` the caller's own again.
    pub(super) fn set_command_wishes(&mut self, key: ProfileKey, wishes: Option<Wishes<HostId>>) {
        let own = self.standing_mut(key).set_aside.take();
        match (wishes, own) {
            (Some(wishes), own) => {
                self.standing_mut(key).set_aside =
                    own.or_else(|| Some(self.demand(key).wishes().clone()));
                self.demand.set_wishes(key.index(), wishes);
            }
            (None, Some(own)) => self.demand.set_wishes(key.index(), own),
            (None, None) => {}
        }
    }

    pub(super) fn own_wishes(&self, key: ProfileKey) -> &Wishes<HostId> {
        self[key].set_aside.as_ref().unwrap_or(self.demand(key).wishes())
    }

    /// How many more containers the limit on a profile's commands admits.
    pub(super) fn room_for_commands(&self, key: ProfileKey) -> u32 {
        self[key].commands.limit.unwrap_or(u32::MAX).saturating_sub(self[key].commands.held)
    }

    pub(super) fn workers_missing(&self, key: ProfileKey) -> u32 {
        self[key].worker_target.saturating_sub(self.workers_held(key))
    }

    /// How many of `count` containers should go to commands. Whichever kind holds fewer goes first.
    pub(super) fn part_for_commands(&self, key: ProfileKey, count: u32) -> u32 {
        let CommandCounts { held, wanted, .. } = self[key].commands;
        let even = (u64::from(count) + u64::from(self.workers_held(key)))
            .saturating_sub(held.into())
            .div_ceil(2);
        (even.min(count.into()) as u32)
            .max(count.saturating_sub(self.workers_missing(key)))
            .min(wanted)
    }

    fn workers_held(&self, key: ProfileKey) -> u32 {
        self.demand(key).held() - self[key].commands.held
    }

    pub(super) fn set_max_millicores(&mut self, cap: Option<u64>, notices: &mut Notices<Notice>) {
        if mem::replace(&mut self.max_millicores, cap) != cap {
            self.keys().for_each(|key| self.check_possible(key, notices));
        }
    }

    pub(super) fn set_limits(&mut self, limits: ClusterLimits, notices: &mut Notices<Notice>) {
        if self.limits.as_ref() != Some(&limits) {
            self.limits = Some(limits);
            self.keys().for_each(|key| self.check_possible(key, notices));
        }
    }

    fn check_possible(&mut self, key: ProfileKey, notices: &mut Notices<Notice>) {
        let size = &self[key].size;
        let mut problems =
            self.limits.as_ref().map(|limits| limits.problems(size)).unwrap_or_default();
        if let Some(cap) = self.max_millicores.filter(|&cap| cap < size.millicores()) {
            problems.push(format!(
                "it needs {} millicores, and `max_millicores` is {cap}",
                size.millicores()
            ));
        }
        self.set_impossible(key, (!problems.is_empty()).then(|| problems.join("; ")), notices);
    }

    pub(super) fn set_impossible(
        &mut self,
        key: ProfileKey,
        why: Option<String>,
        notices: &mut Notices<Notice>,
    ) {
        let Standing { id, impossible, .. } = self.standing_mut(key);
        if *impossible != why {
            impossible.clone_from(&why);
            notices.push(why.map_or(Notice::Possible(*id), |why| Notice::Impossible(*id, why)));
            self.update_limit(key);
        }
    }

    /// While a profile is held back, what it has asked for stands and nothing is added.
    pub(super) fn hold_back(&mut self, key: ProfileKey, until: Option<Time>) {
        self.standing_mut(key).held_back_until = until;
        self.update_limit(key);
    }

    /// Asks for nothing more, for good.
    pub(super) fn shut_down(&mut self) {
        self.shut_down = true;
        self.keys().for_each(|key| self.update_limit(key));
    }

    #[inline(never)]
    fn update_limit(&mut self, key: ProfileKey) {
        let standing = &self[key];
        let limit = match standing.held_back_until {
            _ if self.shut_down || standing.impossible.is_some() => 0,
            Some(_) => standing.asked,
            None => u32::MAX,
        };
        self.demand.set_limit(key.index(), limit);
    }

    #[inline]
    pub(super) fn set_asked(&mut self, key: ProfileKey, asked: u32) {
        let before = mem::replace(&mut self.standing_mut(key).asked, asked);
        self.asked = self.asked - u64::from(before) + u64::from(asked);
    }

    /// Counts one container that was asked for as having come, or as having failed before it came.
    #[inline]
    pub(super) fn consume_ask(&mut self, key: ProfileKey) {
        self.set_asked(key, self[key].asked.saturating_sub(1));
        self.demand.touch(key.index());
        if self[key].held_back_until.is_some() {
            self.update_limit(key);
        }
    }

    /// Counts one more worker, as starting.
    #[inline]
    pub(super) fn add_worker(&mut self, key: ProfileKey, host: Option<HostId>, millicores: u64) {
        self.demand.add_worker(key.index(), host);
        self.add_millicores(millicores);
    }

    #[inline]
    pub(super) fn add_millicores(&mut self, millicores: u64) {
        self.millicores += u128::from(millicores);
    }

    /// Counts a starting worker as running.
    #[inline]
    pub(super) fn start_worker(&mut self, key: ProfileKey, host: Option<HostId>) {
        self.demand.start_worker(key.index(), host);
        self.standing_mut(key).running += 1;
    }

    #[inline]
    pub(super) fn remove_worker(
        &mut self,
        key: ProfileKey,
        host: Option<HostId>,
        millicores: u64,
        running: bool,
    ) {
        self.demand.remove_worker(key.index(), host, running);
        self.standing_mut(key).running -= u32::from(running);
        self.millicores -= u128::from(millicores);
    }

    /// Counts a container whose release begins or ends.
    pub(super) fn change_releasing(&mut self, key: ProfileKey, by: i32) {
        self.standing_mut(key).releasing = self[key].releasing.wrapping_add_signed(by);
    }

    #[inline]
    pub(super) fn set_complaint(&mut self, key: ProfileKey, complaint: Option<String>) {
        self.standing_mut(key).complaint = complaint;
    }

    pub(super) fn set_last_exit(&mut self, key: ProfileKey, exit: Exit) {
        self.standing_mut(key).last_exit = Some(exit);
    }

    #[inline]
    fn standing_mut(&mut self, key: ProfileKey) -> &mut Standing {
        &mut self.standings[key.index()]
    }

    /// Has the builder bring the table up to date. Returns the profiles whose asks may have
    /// changed, each with whether they rose.
    pub(super) fn plan(
        &mut self,
        now: Time,
        notices: &mut Notices<Notice>,
    ) -> SmallVec<[(ProfileKey, bool); 4]> {
        let due = self.builder.poll_timeout().is_some_and(|at| at <= now);
        if !due && !self.table.needs_settling(&self.demand) {
            return SmallVec::new();
        }
        self.builder.plan(now, &self.demand, &mut self.table);
        let mut settled = SmallVec::<[_; 4]>::new();
        self.table.settle(&mut self.demand, |profile, broken| {
            settled.push(profile);
            if let Some(rule) = broken {
                let fault = format!("for profile {profile} the request builder {rule}");
                notices.push(Notice::PolicyFault(fault));
            }
        });
        let take_up = |profile| {
            let (key, asked) = (self.find(profile)?, self.table.pending(profile));
            let rose = asked > self[key].asked;
            self.set_asked(key, asked);
            Some((key, rose))
        };
        settled.into_iter().filter_map(take_up).collect()
    }

    /// The manager has lowered its own copy of some rows, so they go out again.
    #[inline]
    pub(super) fn record_grant(&mut self, profile: ProfileId, host: HostId) {
        self.table.record_grant(&self.demand, profile, host);
    }

    /// The rows that the manager has yet to hear, or with `all` every row.
    pub(super) fn take_asks(&mut self, all: bool) -> Vec<Ask> {
        if all {
            self.table.resend_all();
        }
        self.table.take_unsent(self.demand.topology())
    }

    #[inline]
    pub(super) fn add_host(&mut self, name: &HostName) -> Result<HostId, Error> {
        self.demand.add_host(name)
    }

    pub(super) fn set_rack(
        &mut self,
        host: &HostName,
        rack: Option<&RackName>,
    ) -> Result<HostId, Error> {
        rack.map_or(Ok(()), RackName::check)?;
        let host = self.add_host(host)?;
        self.demand.set_rack(host, rack)?;
        Ok(host)
    }

    pub(super) fn set_avoided(&mut self, host: HostId, avoided: bool) {
        self.demand.set_avoided(host, avoided);
    }

    /// The hosts that are preferred or asked for, or have changed since the last plan.
    pub(super) fn hosts_in_use(&self) -> impl Iterator<Item = HostId> {
        let of_profile = |key| {
            let wishes = self[key].set_aside.iter().chain([self.demand(key).wishes()]);
            wishes.flat_map(Wishes::all_hosts).chain(self.demand(key).changed_hosts()).copied()
        };
        self.keys().flat_map(of_profile).chain(self.table.hosts_in_use())
    }

    pub(super) fn forget_hosts(&mut self, hosts: &[HostId]) {
        self.demand.forget_hosts(hosts);
    }

    /// Takes up the manager's spelling of a host's name.
    pub(super) fn respell(&mut self, host: HostId, name: &HostName) {
        self.table.respell(host, self.demand.topology().name(host));
        self.demand.topology.respell(host, name);
    }

    /// Whether the sum of the targets may have changed since the last call.
    #[inline]
    pub(super) fn take_retargeted(&mut self) -> bool {
        mem::take(&mut self.retargeted)
    }

    #[inline]
    pub(super) fn find(&self, profile: ProfileId) -> Option<ProfileKey> {
        self.demand.find(profile).map(ProfileKey::new)
    }

    pub(super) fn key_of(&self, profile: ProfileId) -> Result<ProfileKey, Error> {
        self.demand.index_of(profile).map(ProfileKey::new)
    }

    pub(super) fn keys(&self) -> impl ExactSizeIterator<Item = ProfileKey> + use<> {
        (0..self.standings.len()).map(ProfileKey::new)
    }

    /// Profiles with lower ranks are served first.
    pub(super) fn rank(&self, key: ProfileKey) -> impl Ord + use<> {
        (std::cmp::Reverse(self.demand(key).profile().priority()), key)
    }

    #[inline]
    pub(super) fn demand(&self, key: ProfileKey) -> &ProfileDemand {
        self.demand.at(key.index())
    }

    /// A profile's asks, nearest relax limit first.
    #[inline]
    pub(super) fn rows(&self, key: ProfileKey) -> &[AskRows] {
        self.table.lanes(self[key].id)
    }

    /// Whether a container of `size` holds a worker of a profile. Some managers report one core
    /// whatever they gave, so cores are compared only where the manager is known to count them.
    pub(super) fn fits(&self, key: ProfileKey, size: &Resources) -> bool {
        match self.limits.as_ref().is_some_and(ClusterLimits::counts_cores) {
            true => self[key].size.fits_within(size),
            false => self[key].size.clone().with_millicores(0).fits_within(size),
        }
    }

    #[inline]
    pub(super) fn topology(&self) -> &Topology {
        self.demand.topology()
    }

    pub(super) fn builder(&self) -> &dyn RequestBuilder {
        &*self.builder
    }

    pub(super) fn may_have_unsent_asks(&self) -> bool {
        self.table.may_have_unsent()
    }

    pub(super) fn total_target(&self) -> u64 {
        self.target
    }

    pub(super) fn total_asked(&self) -> u64 {
        self.asked
    }

    pub(super) fn total_millicores(&self) -> u128 {
        self.millicores
    }

    #[inline]
    pub(super) fn is_shut_down(&self) -> bool {
        self.shut_down
    }
}

impl Index<ProfileKey> for Profiles {
    type Output = Standing;

    #[inline]
    fn index(&self, key: ProfileKey) -> &Standing {
        &self.standings[key.index()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::request::DefaultRequestBuilder;

    fn wanting(target: u32) -> (Profiles, ProfileKey) {
        let mut profiles = Profiles::new(Box::<DefaultRequestBuilder>::default(), None);
        let key = profiles.define(Profile::default(), &mut Notices::default()).unwrap();
        profiles.set_target(ProfileId::DEFAULT, target).unwrap();
        (profiles, key)
    }

    fn asked(profiles: &mut Profiles) -> u64 {
        profiles.plan(Time::ZERO, &mut Notices::default());
        profiles.total_asked()
    }

    #[test]
    fn a_profile_that_is_held_back_keeps_its_asks_and_adds_none() {
        let (mut profiles, key) = wanting(3);
        assert_eq!(asked(&mut profiles), 3);
        profiles.hold_back(key, Some(Time::MAX));
        profiles.consume_ask(key);
        assert_eq!(asked(&mut profiles), 2);
        profiles.hold_back(key, None);
        assert_eq!(asked(&mut profiles), 3);
    }

    #[test]
    fn a_profile_above_the_limits_asks_for_nothing_and_says_so() {
        let ((mut profiles, _), mut notices) = (wanting(3), Notices::default());
        profiles.set_limits(ClusterLimits::new(Resources::new()), &mut notices);
        assert_eq!(asked(&mut profiles), 0);
        assert!(matches!(notices.pop(), Some(Notice::Impossible(..))));
    }
}
