//! The local transport, with real processes.

mod applications;
mod devices;
mod orphans;
mod support;
mod workers;
