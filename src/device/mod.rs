//! GPUs and other devices: their addresses, exact shares of them, and who holds which.
//!
//! A [`DevicePool`] hands out one node's devices. A [`DeviceLedger`] keeps several processes on one
//! host from taking the same device. Shares are exact, so three thirds fill a device and leave
//! nothing over.
//!
//! ```
//! use wharfinger::device::{Device, DevicePool, DeviceRequest, Share};
//!
//! let mut pool = DevicePool::new([Device::new("gpu", "0"), Device::new("gpu", "1")])?;
//! let third = DeviceRequest::shared("gpu", Share::new(1, 3)?);
//! for _ in 0..3 {
//!     let claim = pool.claim(&third).expect("there is room");
//!     assert_eq!(pool.addresses(&claim).addresses(), ["0"]);
//! }
//!
//! // The shares were packed on one GPU, so the other is still whole.
//! assert_eq!(pool.room_for(&DeviceRequest::whole("gpu", 1)), 1);
//! # Ok::<(), wharfinger::Error>(())
//! ```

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
