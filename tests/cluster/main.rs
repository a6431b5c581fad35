//! The inventory, its placement policies and the job master.

mod backfill;
mod batch;
mod drivers;
mod executors;
mod inventory;
mod inventory_model;
mod master_model;
#[cfg(feature = "serde")]
mod messages;
mod node_operations;
mod notices;
mod peer_bugs;
mod peer_victims;
mod policies;
mod preemption;
mod queue;
mod scenario;
#[cfg(feature = "serde")]
mod snapshots;
mod spark_tables;
mod takeovers;
mod teams;
mod topology;
mod workers;
