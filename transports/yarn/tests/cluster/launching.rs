//! What reaches a worker, and what comes back.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use wharfinger::app::Submission;
use wharfinger::launch::{LaunchFile, LaunchSpec, Placeholder, Value};
use wharfinger::message::{BatchOutcome, LaunchResult, Stop, StopReason};
use wharfinger::transport::NodeManager;
use wharfinger::{ExitCause, Time};
use wharfinger_yarn::{Credentials, SharedDirectory};

use crate::harness::{Cluster, Reaper, TestCluster, profile, shell, sleeper, text};
use crate::support::master::Master;

const AWKWARD: [&str; 16] = [
    "",
    " two  words ",
    r#"it's "quoted" '\''"#,
    "$(echo run) ${HOME} $HOME $$",
    "`echo run`",
    "line\nbreaks\r\n\ttoo\n",
    r#"{"a":{"b":{"c":[1,{}]}}}"#,
    "{{HOME}} {{{ }}}",
    "<LOG_DIR> <CPS> <ADD_OPENS>",
    "naïve 日本語 🚢",
    r"back\slash\\ \$ \",
    "\\\nnext",
    "* ? ~ [a-z] {a,b} !! #",
    "; exit 9 & | > out < in",
    "-n",
    "\u{1}\u{7f}\u{1b}[0m",
];

fn awkward_and_random() -> Vec<String> {
    let strategy =
        proptest::collection::vec(r#"([\\'"$`{}<>()\n !aé]|<CPS>|\{\{|\}\}){0,12}"#, 200);
    let random = strategy.new_tree(&mut TestRunner::deterministic()).unwrap().current();
    AWKWARD.iter().map(ToString::to_string).chain(random).collect()
}

/// Runs `spec` in a worker, and returns its standard output.
fn output(cluster: &Cluster, master: &mut Master, spec: LaunchSpec) -> String {
    let file = cluster.scratch("it's an \"output\" $file");
    let exit = master.run(&profile(128, spec.with_stdout(text(&file)).with_stderr(text(&file))));
    let output = fs::read_to_string(file).unwrap_or_default();
    assert_eq!(exit.cause(), ExitCause::Succeeded, "{exit}\n{output}");
    output
}

#[test]
fn arguments_and_variables_arrive_byte_for_byte() {
    let cluster = Cluster::take();
    let master = &mut Master::start(&cluster);
    let texts = awkward_and_random();

    let printed =
        output(&cluster, master, LaunchSpec::new("printf").with_arg(r"%s\0").with_args(&texts));
    assert_eq!(Vec::from_iter(printed.split_terminator('\0')), texts);

    let names: Vec<_> =
        (1..texts.len()).map(|number| format!("V{number}")).chain(["HOME".into()]).collect();
    let spec = LaunchSpec::new("printenv").with_arg("-0").with_args(&names);
    let spec = names.iter().zip(&texts).fold(spec, |spec, (name, text)| spec.with_env(name, text));
    assert_eq!(Vec::from_iter(output(&cluster, master, spec).split_terminator('\0')), texts);
}

#[test]
fn placeholders_are_filled_in_arguments_and_in_variables() {
    let cluster = Cluster::take();
    let facts = Value::template(
        "{worker_id} {memory_mib} {{{host}}} {container_id} {work_dir}}} {log_dir} {env:NM_HOST}",
    )
    .unwrap();
    let spec = shell(
        r#"facts="1-7 128 {$NM_HOST} $CONTAINER_ID $PWD} $LOG_DIRS $NM_HOST"
           [[ $1 == "$facts" && $FACTS == "$facts" && $PATH == /first:?* ]] && echo filled || echo "$1|$FACTS|$facts|$PATH""#,
    );
    let path = Value::from("/first:").then(Placeholder::Variable("PATH".into()));
    let spec = spec.with_arg(facts.clone()).with_env("FACTS", facts).with_env("PATH", path);
    assert_eq!(output(&cluster, &mut Master::start(&cluster), spec), "filled\n");
}

/// How many files are staged in an application's `directory`.
fn copies(directory: &std::path::Path) -> usize {
    let inner = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    inner.flat_map(|inner| fs::read_dir(inner).unwrap()).count()
}

#[test]
fn files_are_staged_privately_with_links_resolved_and_archives_unpacked() {
    let cluster = Cluster::take();
    cluster.write("inside", "unpacked\n");
    let mut tar = Command::new("tar");
    assert!(
        tar.args(["czf", "bundle.tgz", "inside"])
            .current_dir(cluster.scratch(""))
            .status()
            .unwrap()
            .success()
    );
    symlink(cluster.write("v2 $(final)", "copied\n"), cluster.scratch("latest")).unwrap();
    fs::create_dir(cluster.scratch("nfs")).unwrap();
    symlink(cluster.write("nfs/v 1%20", "in place\n"), cluster.scratch("nfs/latest")).unwrap();
    let at = |name| text(&cluster.scratch(name));
    let spec = LaunchSpec::new("cat")
        .with_args(["lib/it's a copy", "shared", "bundle/inside"])
        .with_file(at("latest#lib/it's a copy"))
        .with_file(LaunchFile::archive(at("bundle.tgz#bundle")));

    let staging = SharedDirectory::new(cluster.scratch("staging")).with_readable(at("nfs"));
    let submission = Submission::unmanaged("files")
        .with_worker(profile(128, spec.clone()))
        .with_shared_file(at("nfs/latest#shared"));
    let mut master = Master::submit(cluster.client().with_staging(staging.clone()), &submission);
    for original in ["v2 $(final)", "bundle.tgz", "nfs/latest"] {
        fs::remove_file(cluster.scratch(original)).unwrap();
    }

    let directory = staging.directory(master.yarn.application());
    assert_eq!(fs::metadata(&directory).unwrap().permissions().mode() & 0o777, 0o711);
    assert_eq!(copies(&directory), 2);
    assert_eq!(output(&cluster, &mut master, spec), "copied\nin place\nunpacked\n");
    drop(master);
    assert_eq!(cluster.staged(), 0);
}

#[test]
fn a_file_on_hdfs_passes_through_with_its_time_looked_up() {
    let cluster = Cluster::take();
    cluster.control(&["start", "hdfs"]);
    // An empty file needs no data node.
    cluster.control(&["dfs", "-touchz", "hdfs://test/model"]);
    let submission = |uri| Submission::unmanaged("hdfs").with_shared_file(uri);

    let mut master = Master::submit(cluster.client(), &submission("hdfs://test/model#weights"));
    assert_eq!(
        output(&cluster, &mut master, shell("test -f weights && echo fetched")),
        "fetched\n"
    );
    assert_eq!(copies(&cluster.scratch("staging").join(master.yarn.application().to_string())), 0);

    let missing = cluster
        .client()
        .start_unmanaged(&submission("hdfs://test/absent"), crate::harness::PATIENCE);
    assert_eq!(missing.unwrap_err().to_string(), "hdfs://test/absent does not exist");
    cluster.control(&["kill", "hdfs"]);
}

#[test]
#[cfg(feature = "hdfs")]
fn without_kerberos_files_are_staged_on_hdfs_under_the_users_name() {
    let cluster = Cluster::take();
    cluster.control(&["start", "hdfs"]);
    cluster.control(&["dfs", "-chmod", "777", "hdfs://test/"]);
    let root = format!("hdfs://127.0.0.1:{}/staging", cluster.port(8));
    let config = cluster.config().with_user("ada");
    let staging = wharfinger_yarn::HdfsDirectory::new(&config, &root).unwrap();
    // An empty file needs no data node.
    let submission = Submission::unmanaged("hdfs").with_shared_file(cluster.write("empty", ""));
    let client = wharfinger_yarn::Client::new(config).with_staging(staging.clone());

    let mut master = Master::submit(client, &submission);
    let copy = staging.directory(master.yarn.application()) + "/0-empty";
    assert!(cluster.control(&["dfs", "-stat", "%u %a", &copy]).ends_with("ada 600\n"));
    assert_eq!(output(&cluster, &mut master, shell("test -f empty && echo fetched")), "fetched\n");
    drop(master);
    assert!(!cluster.control(&["dfs", "-ls", &root]).contains("application_"));
    cluster.control(&["kill", "hdfs"]);
}

#[test]
fn a_worker_gets_the_shared_files_and_credentials_but_not_the_masters_own() {
    let cluster = Cluster::take();
    let given = Credentials::from_bytes(include_bytes!("../fixtures/protobuf.tokens")).unwrap();
    let spec = LaunchSpec::new("./master")
        .with_args([
            "bash",
            "-c",
            r#"cp "$HADOOP_TOKEN_FILE_LOCATION" "$0/tokens"; cat for-* >"$0/files""#,
        ])
        .with_arg(text(&cluster.scratch("")))
        .with_file(concat!(env!("CARGO_BIN_EXE_test-master"), "#master"))
        .with_file(cluster.write("for-master", "mine"));
    let submission = Submission::new("secrets", profile(256, spec))
        .with_shared_file(cluster.write("for-all", "ours"));
    let id = cluster.client().with_credentials(given.clone()).submit(&submission).unwrap();
    let _reaper = Reaper(cluster.client(), id);

    assert_eq!(
        cluster.follow(id).diagnostics(),
        format!(
            r#"{id} attempt 1, 2 local directories, tokens ["YARN_AM_RM_TOKEN", "HDFS_DELEGATION_TOKEN"], files ["mine", "ours"], 3 nodes, TLS key: false"#
        )
    );
    assert_eq!(Credentials::from_file(cluster.scratch("tokens")).unwrap(), given);
    assert_eq!(fs::read_to_string(cluster.scratch("files")).unwrap(), "ours");
}

#[test]
fn each_way_to_end_has_its_cause() {
    let cluster = Cluster::take();
    let mut master = Master::start(&cluster);
    let stale = LaunchFile::new(cluster.write("changed", "")).with_modified_ms(1);
    for (spec, cause, code) in [
        (shell("exit 3"), ExitCause::Failed, Some(3)),
        (shell("exit 154"), ExitCause::Failed, Some(154)),
        (shell("kill -9 $$"), ExitCause::Failed, Some(137)),
        (LaunchSpec::new("no-such-program"), ExitCause::Failed, Some(127)),
        (sleeper().with_file(stale), ExitCause::LaunchFailed, None),
        (
            shell("{ head -c 300M /dev/zero; sleep 600; } | tail -c 300M"),
            ExitCause::LimitExceeded,
            Some(-104),
        ),
    ] {
        let exit = master.run(&profile(128, spec));
        assert_eq!((exit.cause(), exit.code()), (cause, code), "{exit}");
    }

    let stopped = master.worker(&profile(128, sleeper()));
    let stop = Stop::new(stopped.container(), StopReason::Requested)
        .with_place(stopped.host(), stopped.node().cloned());
    master.yarn.stop(Time::ZERO, stop);
    let exit = master.exit_of(&stopped);
    assert_eq!((exit.cause(), exit.code()), (ExitCause::Released, Some(-105)));

    let released = master.worker(&profile(128, sleeper()));
    assert_eq!(
        master.update(|batch| batch.with_releases([released.container().clone()])),
        BatchOutcome::Applied
    );
    let exit = master.exit_of(&released);
    assert_eq!((exit.cause(), exit.code()), (ExitCause::Released, Some(-100)));
}

#[test]
fn a_launch_that_is_sent_twice_runs_once() {
    let cluster = Cluster::take();
    let mut master = Master::start(&cluster);
    let spec = shell(r#"echo ran >>"$1/runs"; until [[ -e $1/gate ]]; do sleep 0.1; done"#);
    let worker = profile(128, spec.with_arg(text(&cluster.scratch(""))));
    let grant = master.worker(&worker);
    assert_eq!(master.launch(&worker, &grant), LaunchResult::Accepted);
    cluster.write("gate", "");
    assert_eq!(master.exit_of(&grant).cause(), ExitCause::Succeeded);
    assert_eq!(fs::read_to_string(cluster.scratch("runs")).unwrap(), "ran\n");
}
