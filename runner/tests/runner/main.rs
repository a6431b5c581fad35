//! The runner on the wall clock, over a simulated cluster.

mod handles;
mod seeing;
mod state;
mod subjects;
mod support;
