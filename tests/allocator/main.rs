//! The allocator, the request builder and the locality matcher.

mod asks;
mod batches;
mod blacklist;
mod creates;
mod endings;
mod grants;
mod limits;
mod matching;
mod nodes;
mod offers;
mod policies;
mod properties;
mod reconciling;
mod replicas;
mod scenario;
#[cfg(feature = "serde")]
mod settings;
#[cfg(feature = "serde")]
mod snapshots;
mod starts;
mod verbs;
mod weights;
