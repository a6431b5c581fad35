//! Tests against Hadoop's own daemons. `test.sh` starts them.

mod client;
mod harness;
mod launching;
mod master;
mod protocol;
