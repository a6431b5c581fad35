//! What is wrong is said at once, and in plain words.

use std::process::Command;

use wharfinger::app::Submission;
use wharfinger_yarn::{Client, Error};

use crate::harness::{Cluster, PATIENCE, TestCluster, profile, sleeper, text, wait_for};
use crate::support::run::example;

/// The example's complaint, if it fails before it has submitted anything.
fn complaint(mut example: Command) -> Option<String> {
    let output = example.output().unwrap();
    (output.status.code() == Some(1) && output.stdout.is_empty())
        .then(|| String::from_utf8_lossy(&output.stderr).into())
}

#[test]
fn a_missing_or_expired_ticket_is_named() {
    let cluster = Cluster::take();
    let cache = text(&cluster.scratch("cache"));
    let with_cache = || {
        // With a ticket, this size is refused right after the first call.
        let mut example = example(&cluster, "--memory 1t", "true");
        example.env("KRB5CCNAME", &cache);
        complaint(example).unwrap()
    };
    let error = with_cache();
    assert!(error.contains("there is no usable Kerberos ticket, so run kinit"), "{error}");

    cluster.control(&["kinit", "-c", &cache, "-l", "3s"]);
    let error =
        wait_for("the ticket to expire", || Some(with_cache()).filter(|it| it.contains("kinit")));
    assert!(error.contains("the Kerberos ticket has expired"), "{error}");
}

#[test]
fn a_manager_with_another_principal_is_refused() {
    let cluster = Cluster::take();
    let error = Client::new(cluster.altered_config("rm/_HOST", "nm/_HOST")).nodes().unwrap_err();
    let words = "the server calls itself rm/localhost@WHARFINGER.TEST, \
                 but yarn.resourcemanager.principal expects nm/localhost@WHARFINGER.TEST";
    assert!(matches!(&error, Error::Security(why) if why.ends_with(words)), "{error}");
}

#[test]
fn a_manager_is_known_by_its_canonical_name_where_the_settings_give_its_address() {
    let cluster = Cluster::take();
    assert_eq!(
        Client::new(cluster.altered_config("localhost:", "127.0.0.1:")).nodes().unwrap().len(),
        2
    );
}

#[test]
fn a_name_node_with_another_principal_is_given_no_file() {
    let cluster = Cluster::take();
    let name = "dfs.namenode.kerberos.principal";
    let config = cluster.altered_config(
        &format!("{name}</name><value>nn/_HOST"),
        &format!("{name}.pattern</name><value>hdfs/*"),
    );
    let submission = Submission::new("wary", profile(128, sleeper()))
        .with_shared_file(cluster.write("file", ""));
    let error = cluster
        .client()
        .with_staging(cluster.hdfs_staging(&config))
        .submit(&submission)
        .unwrap_err();
    assert!(
        matches!(&error, Error::Security(why) if why.contains(&format!("does not match {name}.pattern"))),
        "{error}"
    );
    assert!(!cluster.control(&["dfs", "-ls", "hdfs://test/"]).contains(&cluster.home()));
}

#[test]
fn an_unmanaged_master_is_refused_without_a_proxy_user() {
    let cluster = Cluster::take();
    let error = complaint(example(&cluster, "--unmanaged", "true")).unwrap();
    assert!(error.contains("an unmanaged master its token only through a proxy user"), "{error}");
}

#[test]
fn a_user_for_whom_ada_may_not_act_is_refused() {
    let cluster = Cluster::take();
    let mut client = Client::new(cluster.config().with_proxy_user("eve"));
    let error = client.start_unmanaged(&Submission::unmanaged("eve's"), PATIENCE).unwrap_err();
    assert!(error.to_string().contains("is not allowed to impersonate eve"), "{error}");
}

#[test]
fn a_client_whose_settings_lack_kerberos_is_told_so() {
    let cluster = Cluster::take();
    let error = Client::new(cluster.altered_config(">kerberos<", ">simple<")).nodes().unwrap_err();
    assert!(error.to_string().starts_with("the cluster requires Kerberos"), "{error}");
}
