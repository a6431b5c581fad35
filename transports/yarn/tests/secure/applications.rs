//! Applications that are staged on HDFS.

use wharfinger::app::Submission;
use wharfinger::message::FinalStatus;
use wharfinger_yarn::{Client, Staging};

use crate::harness::{Cluster, TestCluster, profile, shell, text, wait_until};
use crate::support::master::Master;
use crate::support::run::{GATED, Run};

#[test]
fn the_example_uploads_its_files_runs_commands_that_read_them_and_leaves_nothing_staged() {
    let cluster = Cluster::take();
    let model = cluster.home() + "/model";
    cluster.control(&["dfs", "-mkdir", &cluster.home()]);
    cluster.control(&["dfs", "-chown", "ada", &cluster.home()]);
    cluster.control(&["dfs", "-put", &cluster.write("model", "in place\n"), &model]);
    cluster.write("input", "uploaded\n");

    let script = format!(r#"cat input weights >"$0/read-$COPY"; {GATED}"#);
    let mut run =
        Run::start(&cluster, &format!("-n 2 --file input --file {model}#weights"), &script);
    let directory = format!("drwx------ - ada {}", run.id);
    assert_eq!(
        cluster.list(&cluster.staging()),
        [&directory, "-rw------- 1 ada 0-yarn_commands", "-rw------- 1 ada 1-input"]
    );
    run.succeeds();
    assert_eq!(
        ["read-0", "read-1"].map(|it| cluster.read_scratch(it)),
        ["uploaded\nin place\n"; 2]
    );
    assert_eq!(
        cluster.list(&cluster.home()),
        ["-rw-r--r-- 1 hdfs model", "drwx------ - ada staging"]
    );

    let logs = format!("drwxrwx--- - ada {}", run.id);
    assert!(cluster.list("/logs/ada").contains(&logs), "the nodes had no token for the logs");
}

#[test]
fn a_master_whose_client_has_left_cleans_the_staging_with_its_token() {
    let cluster = Cluster::take();
    let mut run = Run::start(&cluster, "--detach", GATED);
    assert_eq!(cluster.staged(), 1);
    assert_eq!(run.end(), (Some(0), String::new()));
    wait_until("the staging to go", || cluster.staged() == 0);
    assert_eq!(cluster.follow(run.id).status(), FinalStatus::Succeeded);
}

#[test]
fn a_proxy_user_owns_the_files_and_the_application_and_may_have_an_unmanaged_master() {
    let cluster = Cluster::take();
    let as_bob = cluster.config().with_proxy_user("bob");
    let client =
        Client::new(as_bob.clone()).with_staging(cluster.hdfs_staging(&as_bob).with_replication(3));
    let submission =
        Submission::unmanaged("for bob").with_shared_file(cluster.write("input", "his"));
    let mut master = Master::submit(client, &submission);
    assert_eq!(cluster.client().report(master.yarn.application()).unwrap().user(), "bob");
    assert_eq!(cluster.list(&cluster.staging())[1], "-rw------- 3 bob 0-input");

    // The command alone is larger than the 64 KiB that the node says it takes in one message.
    let script = format!(r#"echo "$USER $(<input)" >"$1" # {}"#, "x".repeat(100_000));
    let copy = shell(&script).with_arg(text(&cluster.scratch("output")));
    assert_eq!(master.run(&profile(128, copy)).code(), Some(0));
    assert_eq!(cluster.read_scratch("output"), "bob his\n");
}

#[test]
fn staging_leaves_alone_what_it_did_not_make_and_nothing_of_a_failed_submission() {
    let cluster = Cluster::take();
    let (mut staging, id) =
        (cluster.hdfs_staging(&cluster.config()), "application_1_0001".parse().unwrap());
    staging.create(id).unwrap();
    assert!(
        staging.create(id).unwrap_err().to_string().ends_with("application_1_0001 already exists")
    );

    let sound = Submission::new("doomed", profile(128, shell("true")))
        .with_shared_file(cluster.write("file", "x"));
    for (submission, words) in [
        (sound.clone().with_queue("typo"), "unknown queue: typo"),
        (sound.clone().with_shared_file(text(&cluster.scratch("absent"))), "absent: No such file"),
        (sound.with_shared_file("hdfs:///absent"), "hdfs:///absent does not exist"),
    ] {
        let error = cluster.client().submit(&submission).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    assert_eq!(cluster.list(&cluster.staging()), ["drwx------ - ada application_1_0001"]);
    for _ in 0..2 {
        staging.clean(id).unwrap();
    }
    assert_eq!(cluster.staged(), 0);
}
