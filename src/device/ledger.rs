//! Which process on a host holds which address.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{Device, MAX_DEVICES};
use crate::model::{DeviceAddresses, Error, check_name};
#[cfg(feature = "serde")]
use crate::support::versioned;

/// A process that holds addresses.
///
/// The start token is any text that differs between two processes with the same id, such as the
/// boot id and the start time. A reused process id therefore inherits nothing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LedgerOwner {
    process: u32,
    start_token: String,
}

impl LedgerOwner {
    /// The process with the id `process` that started with `start_token`.
    pub fn new(process: u32, start_token: impl Into<String>) -> Self {
        Self { process, start_token: start_token.into() }
    }

    /// The process id.
    pub fn process(&self) -> u32 {
        self.process
    }

    /// The start token.
    pub fn start_token(&self) -> &str {
        &self.start_token
    }
}

impl fmt::Display for LedgerOwner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {} ({})", self.process, self.start_token)
    }
}

/// Keeps the addresses of several processes on one host disjoint.
///
/// It is a plain value. The caller reads it under a lock, changes it and writes it back. The stored
/// form has a version, and reading a damaged or newer one fails.
///
/// ```
/// use wharfinger::DeviceAddresses;
/// use wharfinger::device::{DeviceLedger, LedgerOwner};
///
/// let visible = DeviceAddresses::new("gpu", ["0", "1", "2"]);
/// let (first, second) = (LedgerOwner::new(41, "9:00"), LedgerOwner::new(42, "9:01"));
/// let mut ledger = DeviceLedger::new();
/// assert_eq!(ledger.acquire(&first, &visible, 2)?.addresses(), ["0", "1"]);
/// assert!(ledger.acquire(&second, &visible, 2).is_err());
///
/// ledger.reclaim(|owner| *owner != first);
/// assert!(ledger.acquire(&second, &visible, 2).is_ok());
/// # Ok::<(), wharfinger::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "Stored", into = "Stored"))]
pub struct DeviceLedger {
    /// By resource name and address.
    owners: BTreeMap<(String, String), LedgerOwner>,
}

impl DeviceLedger {
    /// A ledger in which nothing is held.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives `owner` the first `count` free addresses of `visible`, on top of those that it holds.
    ///
    /// # Errors
    /// Too few are free, with the kind [`Conflict`](crate::ErrorKind::Conflict). Other kinds mean
    /// that waiting will not help: too few are visible, or a name or address is malformed.
    pub fn acquire(
        &mut self,
        owner: &LedgerOwner,
        visible: &DeviceAddresses,
        count: usize,
    ) -> Result<DeviceAddresses, Error> {
        check_name("start token", &owner.start_token)?;
        let devices: Vec<_> = Device::discovered(visible).take(MAX_DEVICES + 1).collect();
        Device::check_all(&devices)
            .map_err(|cause| Error::new(crate::ErrorKind::Invalid, cause.to_string()))?;
        let (name, all) = (visible.name(), visible.addresses());
        if count > all.len() {
            let rule = format_args!("is more than the {} of {name} that are visible", all.len());
            return Err(Error::invalid("device count", count, rule));
        }
        let free: Vec<_> = all.iter().filter(|at| self.owner(name, at).is_none()).collect();
        let Some(taken) = free.get(..count) else {
            let rule = format_args!("is more than the {} of {name} that are free", free.len());
            return Err(Error::conflict("device count", count, rule));
        };
        let held = self.owners.len() + count;
        if held > MAX_DEVICES {
            return Err(Error::too_large("the number of held addresses", held, MAX_DEVICES));
        }
        self.owners.extend(taken.iter().map(|&at| ((name.to_owned(), at.clone()), owner.clone())));
        Ok(DeviceAddresses::new(name, taken.iter().copied()))
    }

    /// Frees those of `addresses` that `owner` holds, and leaves the others alone.
    pub fn release(&mut self, owner: &LedgerOwner, addresses: &DeviceAddresses) {
        self.owners.retain(|(name, address), holder| {
            holder != owner || name != addresses.name() || !addresses.addresses().contains(address)
        });
    }

    /// Frees everything of the owners that are not alive, and says how many addresses that was.
    /// `is_alive` is asked once for each owner.
    pub fn reclaim(&mut self, mut is_alive: impl FnMut(&LedgerOwner) -> bool) -> usize {
        let mut dead: BTreeSet<_> = self.owners.values().cloned().collect();
        dead.retain(|owner| !is_alive(owner));
        let before = self.owners.len();
        self.owners.retain(|_, owner| !dead.contains(owner));
        before - self.owners.len()
    }

    /// Who holds `address` of the resource `name`.
    pub fn owner(&self, name: &str, address: &str) -> Option<&LedgerOwner> {
        self.owners.get(&(name.to_owned(), address.to_owned()))
    }

    /// The resource name, address and owner of everything that is held, in that order.
    pub fn held(&self) -> impl ExactSizeIterator<Item = (&str, &str, &LedgerOwner)> {
        self.owners.iter().map(|((name, address), owner)| (name.as_str(), address.as_str(), owner))
    }
}

#[cfg(feature = "serde")]
versioned! {
    struct Stored, version 1 {
        held: Vec<StoredHold>,
    }
}

#[cfg(feature = "serde")]
#[derive(serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredHold {
    name: String,
    address: String,
    process: u32,
    start_token: String,
}

#[cfg(feature = "serde")]
impl TryFrom<Stored> for DeviceLedger {
    type Error = Error;

    fn try_from(Stored { held, .. }: Stored) -> Result<Self, Error> {
        let devices: Vec<_> = held.iter().map(|h| Device::new(&h.name, &h.address)).collect();
        Device::check_all(&devices)
            .and_then(|()| held.iter().try_for_each(|h| check_name("start token", &h.start_token)))
            .map_err(Error::damaged)?;
        let entry =
            |h: StoredHold| ((h.name, h.address), LedgerOwner::new(h.process, h.start_token));
        Ok(Self { owners: held.into_iter().map(entry).collect() })
    }
}

#[cfg(feature = "serde")]
impl From<DeviceLedger> for Stored {
    fn from(ledger: DeviceLedger) -> Self {
        let held = ledger.owners.into_iter().map(|((name, address), owner)| StoredHold {
            name,
            address,
            process: owner.process,
            start_token: owner.start_token,
        });
        Self { version: Self::VERSION, held: held.collect() }
    }
}
