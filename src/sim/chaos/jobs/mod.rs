//! A job master under random faults, from one seed.
//!
//! Everything here describes nodes, queues and jobs in its own terms and does its own arithmetic,
//! so that it shares no mistake with the master, of which it uses only the public API.

mod backfill;
mod books;
mod event;
mod evictions;
mod fit;
mod launches;
mod nodes;
mod plan;
mod queues;
mod run;
mod storm;
mod tampering;
#[cfg(test)]
mod tests;
mod witness;

pub(super) use run::play;
pub(super) use tampering::Tampering;
