//! Tests on a real etcd, API server, scheduler and controller manager. Run them with `test.sh`.

mod calls;
mod connecting;
mod contract;
mod example;
mod lease;
mod nodes;
mod placement;
mod pods;
#[path = "../../../../runner/tests/programs/commands.rs"]
mod readme;
mod recovery;
mod scaling;
mod starts;
mod support;
mod verdicts;
