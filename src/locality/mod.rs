//! Which grant serves which wish, and which task runs beside which replica.

mod default;
mod matcher;
mod replicas;

pub use default::DefaultLocalityMatcher;
pub use matcher::{Candidate, LocalityMatcher, MatchContext, Matches};
pub use replicas::ReplicaMatching;
