//! Plain values that every layer shares. The crate root re-exports the public ones.

mod bounded;
mod devices;
mod error;
mod exit;
mod ids;
pub mod launch;
mod limits;
pub mod message;
mod names;
mod profile;
mod resources;
pub(crate) mod stored;
mod time;
mod topology;
pub(crate) mod units;

pub(crate) use bounded::{clip, grown};
pub use devices::DeviceAddresses;
pub use error::{Error, ErrorKind};
pub use exit::{Exit, ExitCause};
pub use ids::{ContainerId, ProfileId, WorkerId};
pub use limits::ClusterLimits;
pub(crate) use names::check_name;
pub use names::{HostName, MAX_NAME_LEN, NodeId, OfferId, RackName};
pub use profile::Profile;
pub use resources::Resources;
pub use stored::PolicyState;
pub use time::Time;
pub(crate) use time::{doubled, earliest};
pub use topology::{HostId, Locality, RackId, Topology};
pub use units::Bytes;

/// A hash map that behaves the same in every process. Sort before an order reaches an output.
pub(crate) type Map<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher>;
/// The set that goes with [`Map`].
pub(crate) type Set<K> = hashbrown::HashSet<K, rustc_hash::FxBuildHasher>;
/// A hash map that iterates in insertion order.
pub(crate) type OrderedMap<K, V> = indexmap::IndexMap<K, V, rustc_hash::FxBuildHasher>;
/// The set that goes with [`OrderedMap`].
pub(crate) type OrderedSet<K> = indexmap::IndexSet<K, rustc_hash::FxBuildHasher>;
