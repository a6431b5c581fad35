//! A master's state across a restart.

use super::{ApplicationMaster, MasterConfig};
use crate::allocator::{Allocator, AllocatorSnapshot, Input};
use crate::model::message::FinalReport;
use crate::model::{Error, ProfileId, Time};
use crate::support::versioned;

const MILLION: u32 = 1_000_000;

versioned! {
    /// What an [`ApplicationMaster`] needs in order to go on after a restart.
    #[derive(Clone, Debug, PartialEq)]
    pub struct MasterSnapshot, version 2 {
        progress_millionths: u32,
        ready: bool,
        held_targets: Option<Vec<(ProfileId, u32)>>,
        finish: Option<FinalReport>,
        pub(in crate::app) allocator: AllocatorSnapshot,
        held_limits: Vec<(ProfileId, u32)> = since 2,
        application_id: Option<String> = since 2,
    }
}

impl MasterSnapshot {
    /// The lowest incarnation that its allocator may be restored in.
    pub fn next_incarnation(&self) -> u32 {
        self.allocator.incarnation.saturating_add(1)
    }
}

impl ApplicationMaster {
    /// The state to [`restore`](Self::restore) after a restart.
    ///
    /// # Errors
    /// The allocator cannot be saved.
    pub fn save(&self, now: Time) -> Result<MasterSnapshot, Error> {
        Allocator::save(self, now).map(|allocator| self.save_around(allocator))
    }

    pub(in crate::app) fn save_around(&self, allocator: AllocatorSnapshot) -> MasterSnapshot {
        MasterSnapshot {
            version: MasterSnapshot::VERSION,
            progress_millionths: (f64::from(self.progress) * f64::from(MILLION)).round() as u32,
            ready: self.start_up.ready,
            held_targets: self.start_up.held_targets.clone().map(Vec::from_iter),
            finish: self.verdict().cloned(),
            allocator,
            held_limits: self.start_up.held_limits.clone().into_iter().collect(),
            application_id: self.application_id.clone(),
        }
    }

    /// A master that registers again and goes on from `snapshot`, with the allocator that
    /// `restore_allocator` makes of its part. One that was finishing finishes with the same
    /// report. The waits for the driver and the manager begin anew.
    ///
    /// # Errors
    /// A setting is out of range, or the snapshot is damaged.
    pub fn restore<A: Allocator + Send + Sync + 'static>(
        snapshot: MasterSnapshot,
        config: MasterConfig,
        now: Time,
        restore_allocator: impl FnOnce(AllocatorSnapshot) -> Result<A, Error>,
    ) -> Result<Self, Error> {
        if snapshot.progress_millionths > MILLION {
            return Err(Error::damaged("the progress is above 1"));
        }
        let mut master = Self::new(config, restore_allocator(snapshot.allocator)?)?;
        master.advance(now);
        master.set_progress(snapshot.progress_millionths.into(), MILLION.into());
        master.start_up.ready = snapshot.ready;
        master.start_up.held_targets = snapshot.held_targets.as_ref().map(|_| Default::default());
        for (profile, target) in snapshot.held_targets.into_iter().flatten() {
            master.set_target(now, profile, target).map_err(Error::damaged)?;
        }
        for (profile, limit) in snapshot.held_limits {
            master.handle(now, Input::SetCommandLimit(profile, limit)).map_err(Error::damaged)?;
        }
        master.application_id = snapshot.application_id;
        if let Some(report) = snapshot.finish {
            master.begin_ending(report);
        }
        Ok(master)
    }
}
