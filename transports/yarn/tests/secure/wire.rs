//! The levels of protection below privacy. Each test starts the daemons again.

use wharfinger_yarn::{Client, Error};

use crate::harness::Cluster;
use crate::support::run::Run;

/// The client speaks GSSAPI to the manager and the name node, and the master DIGEST-MD5 to the
/// manager and the nodes.
fn serves_only_those_who_accept(level: &str) {
    let cluster = Cluster::with_protection(level);
    cluster.write("input", "read");
    Run::start(&cluster, "--file input", r#"cp input "$0/output""#).succeeds();
    assert_eq!(cluster.read_scratch("output"), "read");

    let nodes = |levels| Client::new(cluster.altered_config(&format!(">{level}<"), levels)).nodes();
    assert_eq!(nodes(">privacy,integrity,authentication<").unwrap().len(), 2);
    let error = nodes(">privacy<").unwrap_err();
    let words = format!("asks for privacy, and the server offers only {level}");
    assert!(matches!(&error, Error::Security(why) if why.ends_with(&words)), "{error}");
}

#[test]
fn integrity_works_and_is_not_taken_for_privacy() {
    serves_only_those_who_accept("integrity");
}

#[test]
fn authentication_alone_works_and_is_not_taken_for_privacy() {
    serves_only_those_who_accept("authentication");
}
