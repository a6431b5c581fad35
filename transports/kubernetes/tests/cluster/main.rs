//! Tests on a real etcd, API server, scheduler and controller manager. Run them with `test.sh`.

mod calls;
mod contract;
mod example;
mod placement;
mod pods;
mod recovery;
mod scaling;
mod support;
mod verdicts;
