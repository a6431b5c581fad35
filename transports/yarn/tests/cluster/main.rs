//! Tests against Hadoop's own daemons. `test.sh` starts them.

mod client;
mod commands;
mod harness;
mod launching;
mod master;
mod protocol;
mod workers;
