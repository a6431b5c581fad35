//! Tests against Hadoop's own daemons. `test.sh` starts them.

mod client;
mod commands;
mod fair;
mod harness;
mod launching;
mod protocol;
#[path = "../../../../runner/tests/programs/commands.rs"]
mod readme;
#[path = "../support/mod.rs"]
mod support;
mod workers;
