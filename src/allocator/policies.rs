//! The three policies that an allocator drives.

use crate::failure::{DefaultFailureTracker, FailureTracker};
use crate::locality::{DefaultLocalityMatcher, LocalityMatcher};
use crate::request::{DefaultRequestBuilder, RequestBuilder};

/// A request builder, a locality matcher and a failure tracker. Each defaults to the bundled one.
#[derive(Debug)]
pub struct Policies {
    pub(super) builder: Box<dyn RequestBuilder + Send + Sync>,
    pub(super) matcher: Box<dyn LocalityMatcher + Send + Sync>,
    pub(super) tracker: Box<dyn FailureTracker + Send + Sync>,
}

impl Default for Policies {
    fn default() -> Self {
        Self {
            builder: Box::<DefaultRequestBuilder>::default(),
            matcher: Box::<DefaultLocalityMatcher>::default(),
            tracker: Box::<DefaultFailureTracker>::default(),
        }
    }
}

impl Policies {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the policy that decides what to ask for.
    #[must_use]
    pub fn with_request_builder(
        self,
        builder: impl RequestBuilder + Send + Sync + 'static,
    ) -> Self {
        Self { builder: Box::new(builder), ..self }
    }

    /// Replaces the policy that decides which grants and offers to use. It is not called in the
    /// [create view](crate::message::View::Create), which has neither to choose from.
    #[must_use]
    pub fn with_locality_matcher(
        self,
        matcher: impl LocalityMatcher + Send + Sync + 'static,
    ) -> Self {
        Self { matcher: Box::new(matcher), ..self }
    }

    /// Replaces the policy that judges exits and keeps the blacklist.
    #[must_use]
    pub fn with_failure_tracker(
        self,
        tracker: impl FailureTracker + Send + Sync + 'static,
    ) -> Self {
        Self { tracker: Box::new(tracker), ..self }
    }
}
