//! GPUs and other devices: their addresses, exact shares of them, and who holds which.
//!
//! A [`DevicePool`] hands out one node's devices. A [`DeviceLedger`] keeps the pools of several
//! processes on one host apart.

mod ledger;
mod pool;
mod request;

pub use ledger::{DeviceLedger, LedgerOwner};
pub(crate) use pool::Positions;
pub use pool::{Device, DeviceClaim, DevicePool};
pub use request::DeviceRequest;

pub use crate::model::Share;

/// The most devices in one pool, and the most addresses in one ledger.
pub const MAX_DEVICES: usize = 4096;
