//! The inventory, its placement policies and the job master.

mod executors;
mod inventory;
mod inventory_model;
mod master_model;
mod policies;
mod queue;
mod scenario;
#[cfg(feature = "serde")]
mod snapshots;
mod spark_tables;
mod workers;
