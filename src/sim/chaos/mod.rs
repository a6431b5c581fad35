//! Whole applications under random faults, from one seed.

mod checks;
mod faults;
mod plan;
mod report;
mod run;
mod witness;
mod work;

use std::fmt;
use std::sync::Arc;

pub use report::{ChaosFailure, ChaosReport};
use run::Run;

use crate::allocator::{Allocator, DefaultAllocator, Policies};

type BoxedAllocator = Box<dyn Allocator + Send + Sync>;

/// Runs an [`Application`](crate::app::Application) on a [`SimCluster`](super::SimCluster) while
/// everything goes wrong, and checks its books after every step.
///
/// The seed decides the view, the cluster, the tasks and the faults, so a failure can be replayed.
///
/// ```
/// use wharfinger::sim::Chaos;
///
/// let chaos = Chaos::new();
/// for seed in 0..3 {
///     let report = chaos.run(seed)?;
///     assert!(report.faults().total() > 20);
/// }
/// # Ok::<(), wharfinger::sim::ChaosFailure>(())
/// ```
#[derive(Clone)]
pub struct Chaos {
    policies: Arc<dyn Fn(Policies) -> Policies + Send + Sync>,
    allocator: Arc<dyn Fn(DefaultAllocator) -> BoxedAllocator + Send + Sync>,
}

impl Default for Chaos {
    fn default() -> Self {
        Self {
            policies: Arc::new(|policies| policies),
            allocator: Arc::new(|allocator| Box::new(allocator)),
        }
    }
}

impl Chaos {
    /// A simulation of the bundled allocator and policies.
    pub fn new() -> Self {
        Self::default()
    }

    /// Tests the host's own policies. `replace` is called at each start of the application master.
    #[must_use]
    pub fn with_policies(
        self,
        replace: impl Fn(Policies) -> Policies + Send + Sync + 'static,
    ) -> Self {
        Self { policies: Arc::new(replace), ..self }
    }

    /// Tests the host's own allocator, which `make` builds around or in place of the one that it is
    /// given. It must implement [`workers`](Allocator::workers). If it cannot be saved, every
    /// restart is without a snapshot.
    #[must_use]
    pub fn with_allocator<A: Allocator + Send + Sync + 'static>(
        self,
        make: impl Fn(DefaultAllocator) -> A + Send + Sync + 'static,
    ) -> Self {
        Self { allocator: Arc::new(move |allocator| Box::new(make(allocator))), ..self }
    }

    /// Runs one application to its end.
    ///
    /// # Errors
    /// A rule was broken. An application that fails for a true reason breaks none.
    pub fn run(&self, seed: u64) -> Result<ChaosReport, ChaosFailure> {
        // Keeping a trail is slow, so only a run that has failed is run again with one.
        Run::play(self, seed, false)
            .map_err(|first| Run::play(self, seed, true).err().unwrap_or(first))
    }
}

impl fmt::Debug for Chaos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chaos").finish_non_exhaustive()
    }
}
