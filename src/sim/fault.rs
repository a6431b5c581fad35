//! The kinds of fault, and their tally.

use std::fmt;
use std::ops::AddAssign;

macro_rules! faults {
    ($($name:ident => $words:literal,)*) => {
        /// A kind of fault that the simulation injects.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Fault {
            $(#[doc = concat!("Counted as \"", $words, "\".")] $name,)*
        }

        const ALL: &[(Fault, &str)] = &[$((Fault::$name, $words),)*];
    };
}

faults! {
    MessageDropped => "message dropped",
    MessageRepeated => "message repeated",
    MessageDelayed => "message delayed",
    MessageReordered => "message reordered",
    NodeKilled => "node killed",
    NodeDrained => "node drained",
    NodeFlapped => "node flapped",
    RackLost => "rack lost",
    ManagerRestarted => "manager restarted",
    MasterRestored => "master restarted from a snapshot",
    MasterRestarted => "master restarted without a snapshot",
    Preempted => "container preempted",
    ContainerCrashed => "container crashed",
    LaunchesFail => "node made to fail launches",
    LaunchesStall => "node made to stall launches",
    OfferRescinded => "offer rescinded",
    TargetChanged => "target changed",
    PreferencesChanged => "preferences changed",
    TaskFailed => "task attempt failed",
    TaskCancelled => "task cancelled",
    DrainCalledOff => "drain called off",
    WorkerDrained => "worker drained",
    DataLost => "data lost",
    WorkerKilledByTask => "worker killed by its task",
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(ALL[*self as usize].1)
    }
}

/// How many faults of each kind were injected.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FaultCounts([u64; ALL.len()]);

impl FaultCounts {
    /// Every kind with its count, zeros included.
    pub fn iter(&self) -> impl Iterator<Item = (Fault, u64)> {
        ALL.iter().map(|(fault, _)| *fault).zip(self.0)
    }

    /// The sum over all kinds.
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    pub(super) fn count(&mut self, fault: Fault) {
        self.0[fault as usize] += 1;
    }
}

impl AddAssign<&Self> for FaultCounts {
    fn add_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, count)| *sum += count);
    }
}
