//! Where work fits. Everything here returns proposals and changes nothing.

mod matching;
mod packing;
mod seating;
mod space;

pub(super) use matching::HostMatcher;
pub(super) use seating::{Capacity, Seating};
pub(super) use space::{Search, Space};
