//! The task scheduler under random graphs of stages, with lost data and copies.

mod run;
mod saves;
mod witness;

pub(super) use run::play;
