//! The local transport, with real processes.

mod applications;
mod devices;
mod orphans;
#[path = "../../../../examples/commands/run.rs"]
mod run;
mod settings;
mod shortage;
mod standalone;
mod supervisor;
mod support;
mod terminal;
mod workers;
