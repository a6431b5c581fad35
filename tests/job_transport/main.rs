//! An application as a job of a job master, through `JobTransport`.

#![cfg(feature = "serde")]

mod cluster;
#[cfg(feature = "sim")]
mod conformance;
mod drivers;
mod faults;
mod outages;
mod passing;
mod scenario;
