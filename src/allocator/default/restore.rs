//! From a snapshot to an allocator. Every count is derived again, and none is trusted.

use std::sync::Arc;
use std::time::Duration;

use super::DefaultAllocator;
use super::ledger::State;
use crate::allocator::snapshot::{StoredContainer, StoredProfile, StoredState};
use crate::allocator::{AllocatorConfig, AllocatorSnapshot, Notice, Policies};
use crate::model::message::{Details, StopReason};
use crate::model::{Error, ErrorKind, Time};
use crate::request::Preferences;

impl DefaultAllocator {
    /// The allocator that `snapshot` saved, with fresh `policies` of the same kinds, at `now` on a
    /// clock that may have another origin. The time between saving and restoring does not count.
    ///
    /// Grants that had not been launched are released. Everything goes to the manager again, and
    /// it is asked for its list of containers. The notices of blacklisted hosts and draining
    /// workers come again.
    ///
    /// # Errors
    /// `incarnation` is not above the saved one, a policy does not match its saved state, or the
    /// snapshot is damaged.
    pub fn restore(
        snapshot: AllocatorSnapshot,
        config: AllocatorConfig,
        policies: Policies,
        now: Time,
        incarnation: u32,
    ) -> Result<Self, Error> {
        if incarnation <= snapshot.incarnation {
            let rule = format_args!("must be above the saved one, {}", snapshot.incarnation);
            return Err(Error::invalid("incarnation", incarnation, rule));
        }
        let mut this = Self::with_policies(
            config.with_incarnation(incarnation).with_view(snapshot.view),
            policies,
        )?;
        let now = this.now.advance(now);
        this.policies.builder.restore(now, &snapshot.request_builder)?;
        this.policies.matcher.restore(now, &snapshot.locality_matcher)?;
        this.policies.tracker.restore(now, &snapshot.failure_tracker)?;
        this.take_up(snapshot).map_err(|error| match error.kind() {
            ErrorKind::Stored => error,
            _ => Error::damaged(error),
        })?;
        Ok(this)
    }

    fn take_up(&mut self, mut snapshot: AllocatorSnapshot) -> Result<(), Error> {
        (self.shut_down, self.hosts.cluster_size) = (snapshot.shut_down, snapshot.cluster_size);
        for stored in &snapshot.hosts {
            if self.demand.topology().host_id(&stored.name).is_some() {
                return Err(Error::conflict("host", &stored.name, "is listed twice"));
            }
            let host = self.demand.add_host(&stored.name)?;
            self.demand.set_rack(host, stored.rack.as_ref())?;
            let state = self.hosts.get_mut(host);
            (state.named_by_manager, state.lost) =
                (stored.named_by_manager || stored.lost, stored.lost);
            self.hosts.present += u32::from(stored.named_by_manager && !stored.lost);
            self.update_avoidance(host);
        }
        for drain in snapshot.drains {
            let host = self.demand.add_host(&drain.host)?;
            self.begin_drain(host, drain.node, self.now + Duration::from_nanos(drain.nanos_left));
        }
        snapshot.profiles.iter().try_for_each(|stored| self.take_up_profile(stored))?;
        snapshot.containers.sort_by_key(|stored| stored.nanos_left);
        snapshot.containers.into_iter().try_for_each(|stored| self.take_up_container(stored))?;
        // Unplaced preferences are measured against the running workers, so they come after them.
        snapshot.profiles.into_iter().try_for_each(|stored| self.take_up_preferences(stored))?;

        let counters = snapshot.counters;
        let counted = [counters.host_local, counters.rack_local, counters.anywhere];
        let others = [counters.returned, counters.ended, counters.failed, counters.preempted];
        if let Some(count) = counted.iter().chain(&others).find(|count| **count > u64::MAX / 2) {
            return Err(Error::too_large("counter", count, "63 bits"));
        }
        self.metrics.placed = counted;
        [self.metrics.returned, self.metrics.ended, self.metrics.failed, self.metrics.preempted] =
            others;

        self.scale_changed = true;
        self.follow_blacklist();
        self.notices.retain(|notice| matches!(notice, Notice::Blacklisted(_)));
        let draining = self
            .ledger
            .workers()
            .map(|slot| &self.ledger[slot])
            .filter(|entry| entry.flags.draining);
        self.notices
            .extend(draining.filter_map(|entry| Some(Notice::Draining(entry.worker()?, None))));
        self.offers.assume_filtered();

        self.start_afresh();
        Ok(())
    }

    fn take_up_profile(&mut self, stored: &StoredProfile) -> Result<(), Error> {
        let (id, class) = (stored.profile.id(), self.classes.len());
        if self.demand.find(id).is_some() {
            return Err(Error::conflict("profile", id, "is listed twice"));
        }
        self.define_class(stored.profile.clone())?;
        self.set_class_target(id, stored.target)?;
        self.set_asked(class, stored.pending);
        // The tracker may be counting failed starts, and a start that works must end that count.
        self.classes[class].failing = true;
        self.follow_backoff(class);
        self.update_limit(class);
        Ok(())
    }

    fn take_up_preferences(&mut self, stored: StoredProfile) -> Result<(), Error> {
        let mut preferences = match stored.replicas.is_empty() {
            true => Preferences::weights(stored.weights),
            false => Preferences::replicas(stored.replicas),
        }
        .with_free_slots(stored.free_slots);
        (preferences.0.tasks, preferences.0.unplaced) = (stored.tasks, stored.unplaced);
        self.demand.set_preferences(stored.profile.id(), &preferences)
    }

    fn take_up_container(&mut self, stored: StoredContainer) -> Result<(), Error> {
        stored.id.check()?;
        stored.resources.iter().try_for_each(crate::Resources::check)?;
        stored.node.iter().try_for_each(|node| node.check())?;
        let broken = |rule: &str| Error::conflict("container", &stored.id, rule);
        if self.ledger.find(&stored.id).is_some() {
            return Err(broken("is listed twice"));
        }
        let class = stored.profile.map(|profile| self.demand.index_of(profile)).transpose()?;
        let host = stored.host.map(|host| self.demand.add_host(&host)).transpose()?;
        let slot = self.ledger.insert(stored.id.clone(), class, 0);
        host.inspect(|host| self.ledger.place(slot, *host));
        let entry = &mut self.ledger[slot];
        let details = (stored.node.is_some() || !stored.devices.is_empty()).then(|| {
            Arc::new(Details { node: stored.node, devices: stored.devices, ..Details::default() })
        });
        entry.describe(stored.resources, details);
        (entry.locality, entry.flags.draining) = (stored.locality, stored.draining);
        (entry.flags.launched, entry.flags.accounted_for) = (true, true);

        let left = Duration::from_nanos(stored.nanos_left);
        let (state, deadline) = match stored.state {
            // Pending workers are adopted before the session names its view, so any view will do.
            StoredState::Pending if host.is_some() => {
                return Err(broken("cannot be pending"));
            }
            StoredState::Pending => {
                (State::Pending, self.now + left.min(self.config.create_timeout()))
            }
            StoredState::Starting => {
                (State::Starting, self.now + left.min(self.config.launch_timeout()))
            }
            // Workers need time to find the restarted host, so their silence starts anew.
            StoredState::Running { .. } => (State::Running, self.heartbeat_deadline()),
            StoredState::Releasing => {
                self.release(slot, StopReason::Surplus);
                return Ok(());
            }
            StoredState::Ended { confirmed } => {
                entry.flags.exit_reported = confirmed;
                self.ledger.advance(
                    slot,
                    State::Ended,
                    self.now + left.min(self.config.remember_ended()),
                );
                return Ok(());
            }
        };
        let worker = stored
            .worker
            .filter(|worker| class.is_some() && self.ledger.find_worker(*worker).is_none());
        let worker = worker
            .filter(|_| !self.shut_down)
            .ok_or_else(|| broken("has no profile or worker of its own"))?;
        self.reserve_worker(worker);
        self.ledger.assign(slot, worker, state, deadline);
        match state {
            State::Pending => self.note_pending(slot),
            _ => self.count_in(slot),
        }
        if let StoredState::Running { nanos_run } = stored.state {
            self.ledger[slot].started = self.now.nanos().wrapping_sub(nanos_run);
            self.count_running(slot);
        }
        Ok(())
    }
}
