//! Shares a cluster between queues: who is served next, and who may be taken from.
//!
//! Queues form a tree. Each has a *guarantee*, which is served before anything else, a *limit*,
//! which it never passes, and a *weight*. What the guarantees leave is borrowed by
//! dominant-resource fair share: the queue whose largest borrowed fraction of the cluster, over its
//! weight, is lowest goes next. Every comparison is exact.
//!
//! A [`JobMaster`](crate::cluster::JobMaster) takes [`QueueSpec`]s in its settings. [`Queues`] gives
//! the same rules to a scheduler of your own:
//!
//! ```
//! use wharfinger::Resources;
//! use wharfinger::share::{QueueSpec, Queues};
//!
//! let gpus = |count| Resources::new().with_named("gpu", count);
//! let mut queues = Queues::new([
//!     QueueSpec::new("speech").with_guarantee(gpus(2)),
//!     QueueSpec::new("vision").with_guarantee(gpus(2)).with_weight(3),
//! ])?;
//! queues.set_capacity(&gpus(8));
//!
//! let one = gpus(1);
//! for _ in 0..8 {
//!     let next = queues.next([("speech", &one), ("vision", &one)])?.unwrap();
//!     queues.acquire(next, &one)?;
//! }
//! assert_eq!(queues.metrics_of("vision")?.used(), &gpus(5));
//! # Ok::<(), wharfinger::Error>(())
//! ```

mod amounts;
mod metrics;
mod queues;
mod ratio;
mod spec;
mod tree;
mod turns;

pub(crate) use amounts::Amounts;
pub use metrics::QueueMetrics;
pub use queues::Queues;
pub use spec::{Limit, Order, QueueSpec};
pub(crate) use tree::{Bound, Ledger, QueueKey, QueueTree, Rank};
pub(crate) use turns::{Ranking, Turns};
