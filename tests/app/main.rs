//! The master, the application and the driver.

#![cfg(feature = "sim")]

mod blame;
#[cfg(feature = "parking_lot")]
mod callbacks;
mod commands;
mod driver;
mod master;
#[cfg(feature = "serde")]
mod own_allocator;
mod own_policies;
mod properties;
mod provisioner;
#[cfg(feature = "serde")]
mod runner;
mod scenario;
#[cfg(feature = "serde")]
mod snapshots;
mod tasks;
#[cfg(feature = "serde")]
mod values;
mod waiting;
