//! How the components of the scheduler name each other's contents.

use crate::support::keys;

keys! {
    pub(super) struct TaskKey;
    pub(super) struct AttemptKey;
    pub(super) struct GangKey;
    pub(super) struct GroupKey;
    pub(super) struct StageKey;
    /// A profile's workers and the work that waits for them.
    pub(super) struct PoolKey;
    /// A worker within its pool. Searches go in the order of these keys.
    pub(super) struct WorkerKey;
}

/// A worker among those of all pools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct WorkerRef {
    pub(super) pool: PoolKey,
    pub(super) key: WorkerKey,
}
