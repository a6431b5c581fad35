//! The client's side: checks, staging and the monitor.

mod checks;
mod monitor;
mod staging;
