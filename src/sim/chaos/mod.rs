//! Whole applications under random faults, from one seed.

mod account;
mod agenda;
mod checks;
mod crew;
mod jobs;
mod journal;
mod plan;
mod programs;
mod queries;
mod record;
mod report;
mod run;
mod saves;
mod storm;
mod subject;
mod witness;
mod world;

use std::fmt;
use std::sync::Arc;

pub use report::{ChaosFailure, ChaosReport};
use run::Run;
use subject::Subject;

use crate::allocator::{Allocator, DefaultAllocator, Policies};

/// Runs an [`Application`](crate::app::Application) on a [`SimCluster`](super::SimCluster) while
/// things go wrong, and checks it against an account of its own after every step.
///
/// The seed decides the view, the cluster, the settings, the tasks and the faults, so a failure can
/// be replayed. Some seeds have no faults, and then every task must succeed.
///
/// ```
/// use wharfinger::sim::Chaos;
///
/// let chaos = Chaos::new();
/// for seed in 0..3 {
///     let report = chaos.run(seed)?;
///     assert!(report.tasks() > 0);
/// }
/// # Ok::<(), wharfinger::sim::ChaosFailure>(())
/// ```
#[derive(Clone, Default)]
pub struct Chaos {
    subject: Subject,
}

impl Chaos {
    /// A simulation of the bundled allocator and policies.
    pub fn new() -> Self {
        Self::default()
    }

    /// Tests the caller's own policies. `replace` is called at each start of the application
    /// master.
    #[must_use]
    pub fn with_policies(
        self,
        replace: impl Fn(Policies) -> Policies + Send + Sync + 'static,
    ) -> Self {
        Self { subject: Subject { policies: Some(Arc::new(replace)), ..self.subject } }
    }

    /// Tests the caller's own allocator, which `make` builds around or in place of the one that it
    /// is given. It must implement [`workers`](Allocator::workers). If it cannot be saved, every
    /// restart is without a snapshot.
    #[must_use]
    pub fn with_allocator<A: Allocator + Send + Sync + 'static>(
        self,
        make: impl Fn(DefaultAllocator) -> A + Send + Sync + 'static,
    ) -> Self {
        Self {
            subject: Subject {
                allocator: Some(Arc::new(move |inner| Box::new(make(inner)))),
                ..self.subject
            },
        }
    }

    /// Runs one application to its end.
    ///
    /// # Errors
    /// A rule was broken. An application that fails for a true reason breaks none.
    pub fn run(&self, seed: u64) -> Result<ChaosReport, ChaosFailure> {
        // Keeping a trail is slow, so only a run that has failed is run again with one.
        Run::play(&self.subject, seed, false)
            .map_err(|first| Run::play(&self.subject, seed, true).err().unwrap_or(first))
    }

    /// Runs a [`JobMaster`](crate::cluster::JobMaster) with random queues, jobs and faults until its
    /// batch jobs have ended, and returns how many steps were checked. It uses the bundled policies,
    /// whichever were set here.
    ///
    /// # Errors
    /// A rule was broken.
    pub fn run_jobs(&self, seed: u64) -> Result<u64, ChaosFailure> {
        let play = |keeps_trail| jobs::play(seed, jobs::Tampering::NONE, keeps_trail);
        play(false).map_err(|first| play(true).err().unwrap_or(first))
    }

    /// Runs a [`TaskScheduler`](crate::task::TaskScheduler) with random graphs of stages, lost data
    /// and copies until its groups have ended, and returns how many steps were checked.
    ///
    /// # Errors
    /// A rule was broken.
    pub fn run_queries(&self, seed: u64) -> Result<u64, ChaosFailure> {
        queries::play(seed, false).map_err(|first| queries::play(seed, true).err().unwrap_or(first))
    }
}

impl fmt::Debug for Chaos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chaos").finish_non_exhaustive()
    }
}
