//! The local transport, with real processes.

mod applications;
mod commands;
mod devices;
mod orphans;
mod settings;
mod shortage;
mod standalone;
mod supervisor;
mod support;
mod terminal;
mod workers;
