//! Amounts of cores, memory and named resources.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::units::thousandths;
use super::{Bytes, Error, check_name};

const MAX_NAMED: usize = 64;

/// Cores, memory, and whole counts of named resources such as GPUs.
///
/// In configuration: `{"cores": 0.5, "memory": "4g", "named": {"gpu": 1}}`.
///
/// ```
/// use wharfinger::{Bytes, Resources};
///
/// let node = Resources::new().with_cores(8).with_memory(Bytes::gib(32)).with_named("gpu", 2);
/// let job = Resources::new().with_millicores(1500).with_named("gpu", 1);
/// assert_eq!(job.times_within(&node), 2);
/// ```
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(from = "Written", into = "Written"))]
pub struct Resources {
    millicores: u64,
    memory: Bytes,
    /// Never empty and never holds a zero, so that equal amounts compare equal.
    named: Option<Arc<BTreeMap<Arc<str>, u64>>>,
}

impl Resources {
    /// Nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the cores, as a whole number.
    #[must_use]
    pub fn with_cores(self, cores: u32) -> Self {
        self.with_millicores(u64::from(cores) * 1000)
    }

    /// Sets the cores, in thousandths.
    #[must_use]
    pub fn with_millicores(self, millicores: u64) -> Self {
        Self { millicores, ..self }
    }

    /// Sets the memory.
    #[must_use]
    pub fn with_memory(self, memory: Bytes) -> Self {
        Self { memory, ..self }
    }

    /// Sets the count of the resource `name`.
    #[must_use]
    pub fn with_named(mut self, name: &str, count: u64) -> Self {
        let named = Arc::make_mut(self.named.get_or_insert_default());
        match count {
            0 => named.remove(name),
            _ => named.insert(name.into(), count),
        };
        self.named.take_if(|named| named.is_empty());
        self
    }

    /// The cores, in thousandths.
    pub fn millicores(&self) -> u64 {
        self.millicores
    }

    /// The memory.
    pub fn memory(&self) -> Bytes {
        self.memory
    }

    /// The count of the resource `name`.
    pub fn named(&self, name: &str) -> u64 {
        self.named.as_ref().and_then(|named| named.get(name)).copied().unwrap_or(0)
    }

    /// Each named resource whose count is not zero, in name order.
    pub fn all_named(&self) -> impl Iterator<Item = (&str, u64)> {
        self.named.iter().flat_map(|named| named.iter()).map(|(name, count)| (&**name, *count))
    }

    /// Whether every amount is at most that of `room`.
    #[inline]
    pub fn fits_within(&self, room: &Self) -> bool {
        self.millicores <= room.millicores
            && self.memory <= room.memory
            && (self.named.is_none()
                || self.all_named().all(|(name, count)| count <= room.named(name)))
    }

    /// How many of this fit within `room`. An empty amount fits `u64::MAX` times.
    pub fn times_within(&self, room: &Self) -> u64 {
        let named = self.all_named().map(|(name, count)| (count, room.named(name)));
        [(self.millicores, room.millicores), (self.memory.get(), room.memory.get())]
            .into_iter()
            .chain(named)
            .filter_map(|(need, room)| room.checked_div(need))
            .min()
            .unwrap_or(u64::MAX)
    }

    /// The sum, unless an amount overflows.
    pub fn checked_add(&self, other: &Self) -> Option<Self> {
        self.combine(other, u64::checked_add)
    }

    /// What is left after taking `other`, unless it does not fit.
    pub fn checked_sub(&self, other: &Self) -> Option<Self> {
        self.combine(other, u64::checked_sub)
    }

    /// Takes `other` away, and stops at zero.
    #[inline]
    pub(crate) fn lower(&mut self, other: &Self) {
        self.change(other, u64::saturating_sub);
    }

    /// Adds `other`, and stops at the largest amount.
    #[inline]
    pub(crate) fn raise(&mut self, other: &Self) {
        self.change(other, u64::saturating_add);
    }

    #[inline(always)]
    fn change(&mut self, other: &Self, op: fn(u64, u64) -> u64) {
        self.millicores = op(self.millicores, other.millicores);
        self.memory = Bytes::new(op(self.memory.get(), other.memory.get()));
        if other.named.is_some() {
            self.change_named(other, op);
        }
    }

    fn change_named(&mut self, other: &Self, op: fn(u64, u64) -> u64) {
        for (name, count) in other.all_named() {
            let count = op(self.named(name), count);
            *self = std::mem::take(self).with_named(name, count);
        }
    }

    #[inline]
    fn combine(&self, other: &Self, op: fn(u64, u64) -> Option<u64>) -> Option<Self> {
        let result = Self {
            millicores: op(self.millicores, other.millicores)?,
            memory: Bytes::new(op(self.memory.get(), other.memory.get())?),
            named: self.named.clone(),
        };
        other.all_named().try_fold(result, |result, (name, count)| {
            Some(result.with_named(name, op(self.named(name), count)?))
        })
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<(), Error> {
        let Some(named) = &self.named else {
            return Ok(());
        };
        if named.len() > MAX_NAMED {
            return Err(Error::too_large("the number of named resources", named.len(), MAX_NAMED));
        }
        named.keys().try_for_each(|name| check_name("resource name", name))
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = if self.millicores == 1000 { "core" } else { "cores" };
        write!(f, "{} {unit}, {}", thousandths(self.millicores), self.memory)?;
        self.all_named().try_for_each(|(name, count)| write!(f, ", {count} {name}"))
    }
}

impl fmt::Debug for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Resources({self})")
    }
}

#[cfg(feature = "serde")]
#[derive(Default, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    #[serde(with = "super::units::cores")]
    cores: u64,
    memory: Bytes,
    named: BTreeMap<String, u64>,
}

/// Deserializes resources, and takes any that are left out from the default profile.
#[cfg(feature = "serde")]
pub(super) fn or_a_workers<'de, D: serde::Deserializer<'de>>(
    from: D,
) -> Result<Resources, D::Error> {
    #[derive(serde::Deserialize)]
    #[serde(default, deny_unknown_fields, rename = "Written")]
    struct Partial {
        #[serde(with = "super::units::cores")]
        cores: u64,
        memory: Bytes,
        named: BTreeMap<String, u64>,
    }

    impl Default for Partial {
        fn default() -> Self {
            Self { cores: 1000, memory: Bytes::gib(1), named: BTreeMap::new() }
        }
    }

    let Partial { cores, memory, named } = serde::Deserialize::deserialize(from)?;
    Ok(Written { cores, memory, named }.into())
}

#[cfg(feature = "serde")]
impl From<Written> for Resources {
    fn from(written: Written) -> Self {
        let base = Self::new().with_millicores(written.cores).with_memory(written.memory);
        written.named.iter().fold(base, |all, (name, count)| all.with_named(name, *count))
    }
}

#[cfg(feature = "serde")]
impl From<Resources> for Written {
    fn from(resources: Resources) -> Self {
        let named = resources.all_named().map(|(name, count)| (name.to_owned(), count)).collect();
        Self { cores: resources.millicores, memory: resources.memory, named }
    }
}
