//! Plumbing that several layers need. It knows nothing of scheduling.

mod id_map;
mod lock;
mod notices;
mod recent;
pub(crate) mod rows;
mod scatter;
mod slab;
mod stored;
mod timers;

pub(crate) use self::id_map::IdMap;
pub(crate) use self::lock::lock;
pub(crate) use self::notices::Notices;
pub(crate) use self::recent::Recent;
pub(crate) use self::scatter::scatter;
pub(crate) use self::slab::{Key, Slab, keys};
#[cfg(feature = "serde")]
pub(crate) use self::stored::check_version;
pub(crate) use self::stored::{stored, versioned};
pub(crate) use self::timers::Timers;

/// A hash map that behaves the same in every process. Sort before an order reaches an output.
pub(crate) type Map<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher>;
/// The set that goes with [`Map`].
pub(crate) type Set<K> = hashbrown::HashSet<K, rustc_hash::FxBuildHasher>;
/// A hash map that iterates in insertion order.
pub(crate) type OrderedMap<K, V> = indexmap::IndexMap<K, V, rustc_hash::FxBuildHasher>;
/// The set that goes with [`OrderedMap`].
pub(crate) type OrderedSet<K> = indexmap::IndexSet<K, rustc_hash::FxBuildHasher>;
