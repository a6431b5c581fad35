//! What decides whether a task fits a worker.

use std::sync::Arc;

use super::keys::GroupKey;
use crate::device::{DeviceClaim, DevicePool, DeviceRequest};
use crate::model::{HostId, Resources, WorkerId};

/// Tasks with equal needs fit the same workers and draw on the same share, so they share a queue.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Needs {
    slots: u32,
    group: Option<GroupKey>,
    /// `None` exactly if it would be the default, so that equal needs compare equal.
    special: Option<Arc<Special>>,
}

/// What most tasks do not have. Keeping it apart makes the usual needs small and quick to compare.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Special {
    devices: Option<Arc<DeviceRequest>>,
    /// Oldest first. It is empty only in the needs of a [parked](Needs::parked) queue.
    failed_on: Option<Arc<[Site]>>,
    isolation: Isolation,
    wish: Option<Wish>,
}

/// The one worker that a task wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Wish {
    pub(super) worker: WorkerId,
    pub(super) is_required: bool,
}

/// How a task is kept from others, so that the next death of a worker shows whose doing it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Isolation {
    #[default]
    None,
    /// A worker has died under it, which makes it a suspect. It shares no worker with another one.
    Apart,
    /// It has the whole of a worker.
    Alone,
}

/// Where an attempt ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Site {
    pub(super) worker: WorkerId,
    pub(super) host: Option<HostId>,
}

/// How far a retry keeps from the sites where it failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Avoid {
    #[default]
    Hosts,
    Workers,
    Nothing,
}

impl Needs {
    const MAX_SITES: usize = 8;

    #[inline]
    pub(super) fn new(slots: u32, devices: Option<Arc<DeviceRequest>>) -> Self {
        let plain = Self { slots, group: None, special: None };
        match devices {
            None => plain,
            devices => plain.with_special(|it| it.devices = devices),
        }
    }

    #[inline]
    pub(super) fn with_ties(self, group: Option<GroupKey>, wish: Option<Wish>) -> Self {
        let needs = Self { group, ..self };
        if wish.is_none() { needs } else { needs.with_special(|it| it.wish = wish) }
    }

    fn with_special(mut self, change: impl FnOnce(&mut Special)) -> Self {
        self.change_special(change);
        self
    }

    fn change_special(&mut self, change: impl FnOnce(&mut Special)) {
        change(Arc::make_mut(self.special.get_or_insert_default()));
        self.special.take_if(|special| **special == Special::default());
    }

    #[inline]
    pub(super) fn group(&self) -> Option<GroupKey> {
        self.group
    }

    pub(super) fn leave_group(&mut self) {
        self.group = None;
    }

    #[inline]
    pub(super) fn wish(&self) -> Option<Wish> {
        self.special.as_ref()?.wish
    }

    pub(super) fn required_worker(&self) -> Option<WorkerId> {
        self.wish().filter(|wish| wish.is_required).map(|wish| wish.worker)
    }

    pub(super) fn without_wish(&self) -> Self {
        self.clone().with_special(|it| it.wish = None)
    }

    /// The same slots and devices, with no history.
    pub(super) fn size(&self) -> Self {
        match self.is_ordinary() {
            true => Self { group: None, ..self.clone() },
            false => Self::new(self.slots, self.devices().cloned()),
        }
    }

    #[inline]
    pub(super) fn has_size_of(&self, other: &Self) -> bool {
        self.slots == other.slots && self.devices() == other.devices()
    }

    /// Whether the two differ at most in their groups.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.slots == other.slots && self.special == other.special
    }

    /// Whether it needs nothing but room of its size, wherever that is.
    #[inline]
    fn is_ordinary(&self) -> bool {
        self.special.as_deref().is_none_or(|it| {
            it.wish.is_none() && it.failed_on.is_none() && it.isolation == Isolation::None
        })
    }

    /// Whether its size is one slot and no device.
    #[inline]
    pub(super) fn is_small(&self) -> bool {
        self.slots == 1 && self.devices().is_none()
    }

    /// For a plain retry, the needs of the queue in which it can be parked with all others of its size.
    #[inline]
    pub(super) fn parked(&self) -> Option<Self> {
        let Special { failed_on, wish, isolation, .. } = self.special.as_deref()?;
        let is_plain_retry = failed_on.is_some() && wish.is_none() && *isolation == Isolation::None;
        is_plain_retry.then(|| self.clone().with_special(|it| it.failed_on = Some(Arc::default())))
    }

    /// The same for a task that has never failed.
    pub(super) fn unfailed(&self) -> Self {
        self.clone().with_special(|it| it.failed_on = None)
    }

    pub(super) fn is_parked(&self) -> bool {
        self.special.as_ref().is_some_and(|it| it.failed_on.as_deref() == Some(&[]))
    }

    pub(super) fn slots(&self) -> u32 {
        self.slots
    }

    pub(super) fn devices(&self) -> Option<&Arc<DeviceRequest>> {
        self.special.as_ref()?.devices.as_ref()
    }

    /// Whether it has never failed, and is small if it wishes for a worker.
    pub(super) fn may_be_calm(&self) -> bool {
        self.special.as_deref().is_none_or(|it| {
            it.failed_on.is_none()
                && it.isolation == Isolation::None
                && (it.wish.is_none() || self.is_small())
        })
    }

    /// Whether smaller tasks could take its room piece by piece.
    pub(super) fn is_large(&self) -> bool {
        !self.is_small() || self.isolation() == Isolation::Alone
    }

    /// How many slots it takes of a worker that has `slots`.
    pub(super) fn slots_of(&self, slots: u32) -> u32 {
        if self.isolation() == Isolation::Alone { slots.max(self.slots) } else { self.slots }
    }

    /// Whether a command's container of this `size` has its devices. Managers name no models.
    pub(super) fn fits_container(&self, size: &Resources) -> bool {
        self.devices().is_none_or(|request| {
            request.models().len() == 0 && size.named(request.name()) >= request.count().into()
        })
    }

    pub(super) fn isolation(&self) -> Isolation {
        self.special.as_ref().map_or(Isolation::None, |it| it.isolation)
    }

    pub(super) fn set_isolation(&mut self, isolation: Isolation) {
        self.change_special(|it| it.isolation = isolation);
    }

    pub(super) fn failed_on(&self) -> &[Site] {
        self.special.as_ref().and_then(|it| it.failed_on.as_deref()).unwrap_or_default()
    }

    pub(super) fn add_failure(&mut self, site: Site) {
        let forgotten = (self.failed_on().len() + 1).saturating_sub(Self::MAX_SITES);
        let failed_on = self.failed_on()[forgotten..].iter().copied().chain([site]).collect();
        self.change_special(|it| {
            it.wish.take_if(|wish| !wish.is_required && wish.worker == site.worker);
            it.failed_on = Some(failed_on);
        });
    }

    pub(super) fn has_failed_on(&self, host: HostId) -> bool {
        self.failed_on().iter().any(|site| site.host == Some(host))
    }

    /// Whether the task stays off `site`, because it failed there or wants another worker. A
    /// preferred worker is waited for until `avoid` is `Nothing`.
    pub(super) fn avoids(&self, site: Site, avoid: Avoid) -> bool {
        if let Some(wish) = self.wish() {
            return site.worker != wish.worker && (wish.is_required || avoid != Avoid::Nothing);
        }
        let worker = || self.failed_on().iter().any(|failed| failed.worker == site.worker);
        match avoid {
            Avoid::Hosts => worker() || site.host.is_some_and(|host| self.has_failed_on(host)),
            Avoid::Workers => worker(),
            Avoid::Nothing => false,
        }
    }
}

/// What is free on one worker.
#[derive(Clone, Debug)]
pub(super) struct Room {
    pub(super) slots: u32,
    /// Boxed, since most work never reads it, and small workers stay in the cache.
    pub(super) devices: Box<DevicePool>,
}

impl Room {
    /// How many tasks with `needs` fit, if `kept` slots stay free.
    pub(super) fn times(&self, needs: &Needs, kept: u32) -> u32 {
        let by_slots = self.slots.saturating_sub(kept) / needs.slots;
        u64::from(by_slots).min(self.device_times(needs)) as u32
    }

    pub(super) fn device_times(&self, needs: &Needs) -> u64 {
        needs.devices().map_or(u64::MAX, |request| self.devices.room_for(request))
    }

    pub(super) fn claim_devices(&mut self, needs: &Needs) -> Option<DeviceClaim> {
        self.devices.claim(needs.devices()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(worker: u64, host: u32) -> Site {
        Site { worker: WorkerId::new(0, worker), host: Some(HostId(host)) }
    }

    #[test]
    fn a_retry_avoids_the_latest_sites_of_its_failures() {
        let mut needs = Needs::new(1, None);
        (0..9).for_each(|number| needs.add_failure(site(number, number as u32)));
        assert!(!needs.avoids(site(0, 0), Avoid::Hosts));
        assert!(
            needs.avoids(site(99, 1), Avoid::Hosts) && !needs.avoids(site(99, 1), Avoid::Workers)
        );
        assert!(
            needs.avoids(site(1, 1), Avoid::Workers) && !needs.avoids(site(1, 1), Avoid::Nothing)
        );
    }
}
