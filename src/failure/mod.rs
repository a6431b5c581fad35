//! Whose fault an exit is, when to give up, when to slow down, and which hosts to avoid.

mod tracker;

pub use tracker::{
    BlacklistChange, BlacklistReason, ExitContext, FailureTracker, Scale, TaskContext, Verdict,
};
