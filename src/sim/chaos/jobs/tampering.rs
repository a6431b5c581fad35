//! Ways to make a sound master look flawed, which show that the checks can fail.

use super::event::Event;
use super::nodes::Seat;
use super::plan::{Job, Settings};
use crate::cluster::JobMaster;
use crate::model::Time;

#[derive(Clone, Copy)]
pub(in crate::sim::chaos) struct Tampering {
    /// These two change what the master is given.
    pub(super) settings: fn(&mut Settings),
    pub(super) job: fn(&mut Job),
    /// These two change what comes from it.
    pub(super) seat: fn(&mut Seat),
    pub(super) wake_up: fn(Option<Time>) -> Option<Time>,
    /// Changes or hides what the witness sees.
    pub(super) event: fn(Event) -> Option<Event>,
    /// An input that is given at each heartbeat, behind the witness's back.
    pub(super) meddle: fn(&mut JobMaster, Time),
}

impl Tampering {
    pub(in crate::sim::chaos) const NONE: Self = Self {
        settings: |_| {},
        job: |_| {},
        seat: |_| {},
        wake_up: |at| at,
        event: Some,
        meddle: |_, _| {},
    };
}
