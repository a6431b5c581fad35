//! The first rule that a run broke, and the steps that led there.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex};

use crate::model::{Time, clip};
use crate::support::lock;

const TRAIL_LENGTH: usize = 2000;

/// Clones share it.
#[derive(Clone, Debug)]
pub(super) struct Journal {
    keeps_trail: bool,
    pages: Arc<Mutex<Pages>>,
}

#[derive(Debug, Default)]
struct Pages {
    now: Time,
    broken: Option<String>,
    trail: VecDeque<String>,
}

impl Journal {
    pub(super) fn new(keeps_trail: bool) -> Self {
        Self { keeps_trail, pages: Arc::default() }
    }

    pub(super) fn advance(&self, now: Time) {
        lock(&self.pages).now = now;
    }

    pub(super) fn note(&self, what: fmt::Arguments<'_>) {
        if self.keeps_trail && !self.is_broken() {
            let Pages { now, trail, .. } = &mut *lock(&self.pages);
            trail.push_back(format!("{now:>9} {}", clip(&what.to_string(), 600)));
            trail.drain(..trail.len().saturating_sub(TRAIL_LENGTH));
        }
    }

    #[inline]
    pub(super) fn require(&self, holds: bool, otherwise: fmt::Arguments<'_>) {
        if !holds {
            let Pages { now, broken, .. } = &mut *lock(&self.pages);
            broken.get_or_insert_with(|| format!("at {now}, {otherwise}"));
        }
    }

    pub(super) fn is_broken(&self) -> bool {
        lock(&self.pages).broken.is_some()
    }

    /// The rule that was broken, if any, and the trail.
    pub(super) fn close(self) -> (Option<String>, Vec<String>) {
        let Pages { broken, trail, .. } = std::mem::take(&mut *lock(&self.pages));
        (broken, trail.into())
    }
}
