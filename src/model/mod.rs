//! Plain values that every layer shares. The crate root re-exports the public ones.

mod bounded;
mod command;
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
mod share;
pub(crate) mod stored;
mod time;
mod topology;
pub(crate) mod units;

pub(crate) use bounded::{clip, grown};
pub use command::Command;
pub use devices::DeviceAddresses;
pub(crate) use error::agree;
pub use error::{Error, ErrorKind};
pub use exit::{Exit, ExitCause};
pub use ids::{ContainerId, ProfileId, WorkerId};
pub use limits::ClusterLimits;
pub(crate) use names::check_name;
pub use names::{HostName, MAX_NAME_LEN, NodeId, OfferId, RackName};
pub use profile::Profile;
pub use resources::Resources;
pub use share::Share;
pub use stored::PolicyState;
pub use time::Time;
pub(crate) use time::{Moment, doubled, earliest};
pub use topology::{HostId, Locality, RackId, Topology};
pub use units::Bytes;

pub(crate) use crate::support::{Map, OrderedMap, OrderedSet, Set};

/// Deadlines by key.
pub(crate) type Timers<K> = crate::support::Timers<K, Time>;
