//! Where work fits. Everything here returns proposals and changes nothing.

mod matching;
mod seating;
mod space;

pub(super) use matching::HostMatcher;
pub(super) use seating::Seating;
pub(super) use space::{Search, Space};
