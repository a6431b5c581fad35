//! Tests against Hadoop's own daemons under Kerberos. `test-secure.sh` starts them.

mod applications;
mod fail_over;
mod harness;
mod refusals;
#[path = "../support/mod.rs"]
mod support;
mod tokens;
mod wire;
