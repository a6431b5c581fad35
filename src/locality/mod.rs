//! Matches containers and tasks to the hosts that hold their data.
//!
//! A manager may grant more containers than are needed, or grant them on other hosts than were
//! asked for. A [`LocalityMatcher`] picks which to use. [`DefaultLocalityMatcher`] takes those on
//! preferred hosts first, then those in the same racks, and then any. A matcher is not called in
//! the [create view](crate::message::View::Create), where the manager places each worker itself.
//!
//! [`ReplicaMatching`] solves the related problem for tasks: it gives as many as possible a slot on
//! a host that has a replica of their input.
//!
//! ```
//! use wharfinger::Topology;
//! use wharfinger::locality::ReplicaMatching;
//!
//! let mut topology = Topology::new();
//! let (a, b) = (topology.add_host(&"a".into())?, topology.add_host(&"b".into())?);
//!
//! let mut matching = ReplicaMatching::default();
//! let either = matching.add_task([a, b]);
//! let only_a = matching.add_task([a]);
//!
//! // Each host has one slot. Giving `a` to the first task would leave the second with none.
//! assert_eq!(matching.solve(|_host| 1), 2);
//! assert_eq!((matching.host_of(either), matching.host_of(only_a)), (Some(b), Some(a)));
//! # Ok::<(), wharfinger::Error>(())
//! ```

mod default;
mod matcher;
mod replicas;

pub use default::DefaultLocalityMatcher;
pub use matcher::{Candidate, LocalityMatcher, MatchContext, Matches};
pub use replicas::ReplicaMatching;
