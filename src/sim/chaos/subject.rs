//! The caller's own parts that a run tests.

use std::sync::Arc;

use crate::allocator::{Allocator, DefaultAllocator, Policies};

pub(super) type BoxedAllocator = Box<dyn Allocator + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct Subject {
    pub(super) policies: Option<Arc<dyn Fn(Policies) -> Policies + Send + Sync>>,
    pub(super) allocator: Option<Arc<dyn Fn(DefaultAllocator) -> BoxedAllocator + Send + Sync>>,
}

impl Subject {
    pub(super) fn policies(&self, bundled: Policies) -> Policies {
        self.policies.iter().fold(bundled, |policies, replace| replace(policies))
    }

    pub(super) fn allocator(&self, bundled: DefaultAllocator) -> BoxedAllocator {
        match &self.allocator {
            Some(make) => make(bundled),
            None => Box::new(bundled),
        }
    }
}
