//! What a worker is given, and what is reported of it.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use wharfinger::launch::{LaunchFile, LaunchSpec, Placeholder, Value};
use wharfinger::{Exit, ExitCause};
use wharfinger_local::{LocalCluster, LocalConfig, LocalError};

use crate::support::*;

#[test]
fn exit_codes_and_signals_are_the_real_ones() {
    let (_dir, mut host) = Host::new(|config| config);
    assert_eq!(host.run(sh("true")), Exit::from_code(0));
    let failed = host.run(sh("exit 42"));
    assert_eq!((failed.cause(), failed.code()), (ExitCause::Failed, Some(42)));
    assert!(failed.diagnostics().ends_with("2-worker-1-2/stderr"), "{failed}");
    let killed = host.run(sh("kill -9 $$"));
    assert_eq!((killed.cause(), killed.code()), (ExitCause::Failed, Some(137)));
    assert!(killed.diagnostics().contains("SIGKILL"), "{killed}");
}

#[test]
fn each_container_has_its_own_logs() {
    let (_dir, mut host) = Host::new(|config| config);
    host.run(sh("echo one; echo oops >&2"));
    host.run(sh("echo two"));
    let logs = [host.log(1, "stdout"), host.log(1, "stderr"), host.log(2, "stdout")];
    assert_eq!(logs, ["one\n", "oops\n", "two\n"]);
}

#[test]
fn both_streams_can_go_to_one_file() {
    let (_dir, mut host) = Host::new(|config| config);
    host.run(sh("echo a; echo b >&2; echo c").with_stdout("all").with_stderr("./all"));
    assert_eq!(host.log(1, "work/all"), "a\nb\nc\n");
}

#[test]
fn a_later_run_overwrites_no_logs() {
    let (dir, first) = Host::new(|config| config);
    let second = LocalCluster::start(config(dir.path())).unwrap();
    assert!(first.cluster.run_dir().ends_with("run-1") && second.run_dir().ends_with("run-2"));
}

#[test]
fn arguments_and_variables_arrive_byte_for_byte() {
    let text = "'a' \"b\" $(c) `d`\n{\"e\":{\"f\":1}} {host} é \\";
    let (_dir, mut host) = Host::new(|config| config);
    host.run(sh(r#"printf '%s|%s' "$1" "$TEXT""#).with_arg(text).with_env("TEXT", text));
    assert_eq!(host.log(1, "stdout"), format!("{text}|{text}"));
}

#[test]
fn placeholders_are_filled() {
    let (_dir, mut host) = Host::new(|config| config);
    let facts = "{worker_id} {container_id} {host} {cores} {memory_mib} {env:PATH}";
    let spec = sh(r#"printf %s "$1" > "$2/facts"; test "$3" -ef ."#)
        .with_arg(Value::template(facts).unwrap())
        .with_args([Placeholder::LogDir, Placeholder::WorkDir]);
    assert_eq!(host.run(spec), Exit::from_code(0));
    let path = std::env::var("PATH").unwrap();
    assert_eq!(host.log(1, "facts"), format!("1-1 1-1 localhost 1 64 {path}"));
}

#[test]
fn workers_share_the_work_dir_unless_they_have_files() {
    let shared = tempfile::tempdir().unwrap();
    let tool = shared.path().join("tool");
    let (_dir, mut host) = Host::new(|config| config.with_work_dir(shared.path()));
    host.run(sh(r"printf '#!/bin/sh\nls\n' > tool"));
    fs::set_permissions(&tool, PermissionsExt::from_mode(0o755)).unwrap();
    host.run(LaunchSpec::new("bin/run").with_file(format!("{}#bin/run", tool.display())));
    assert_eq!(host.log(2, "stdout"), "bin\n");
}

#[test]
fn a_spec_that_cannot_run_is_refused_with_the_reason() {
    let (_dir, mut host) = Host::new(|config| config);
    let specs = [
        (LaunchSpec::new("no-such-program"), "no-such-program"),
        (LaunchSpec::default(), "no program"),
        (sh("true").with_arg("a\0b"), "NUL"),
        (sh("true").with_file("/no/such/file"), "/no/such/file"),
        (sh("true").with_file("hdfs://nn/file"), "hdfs://nn/file"),
        (sh("true").with_file(LaunchFile::archive("/a.zip")), "archive"),
    ];
    for (count, (spec, reason)) in (1..).zip(specs) {
        let exit = host.run(spec);
        assert_eq!((exit.cause(), host.refusals()), (ExitCause::BadLaunchSpec, count), "{exit}");
        assert!(exit.diagnostics().contains(reason), "{exit}");
    }
}

#[test]
fn a_directory_that_cannot_be_used_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("a-file");
    fs::write(&file, "").unwrap();
    for config in [LocalConfig::new(&file), config(dir.path()).with_work_dir(&file)] {
        let error = LocalCluster::start(config).unwrap_err();
        assert!(matches!(error, LocalError::Io { .. }) && error.to_string().contains("a-file"));
    }
}

#[test]
fn the_default_size_is_the_machines() {
    let dir = tempfile::tempdir().unwrap();
    let free =
        LocalCluster::start(LocalConfig::new(dir.path())).unwrap().embedded().free("localhost");
    let cores = std::thread::available_parallelism().unwrap().get() as u64;
    assert_eq!(free.millicores(), cores * 1000);
    assert!(free.memory() > wharfinger::Bytes::mib(64));
}

#[test]
fn a_log_that_waits_for_its_reader_holds_no_other_worker_back() {
    let (dir, mut host) = Host::new(|config| config);
    let pipe = dir.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    host.create(sh("head -c 200000 /dev/zero").with_stdout(pipe.to_str().unwrap()), 0);
    eventually("its start to begin", || host.log_dir(1).join("work").exists().then_some(()));
    assert_eq!(host.run(sh("true")), Exit::from_code(0));
    assert_eq!(fs::read(&pipe).unwrap().len(), 200_000);
}

#[test]
fn a_running_worker_is_listed_with_its_process_id_and_its_ports() {
    let (_dir, mut host) = Host::new(|config| config);
    let spec = sh(r#"echo $$ "$1" "$RPC" "$2"; exec sleep 300"#)
        .with_args(["http", "rpc"].map(|name| Placeholder::Port(name.into())))
        .with_env("RPC", Placeholder::Port("rpc".into()));
    let workers = [(); 2].map(|()| host.create(spec.clone(), 0));
    workers.into_iter().for_each(|worker| host.await_start(worker));

    let (processes, mut listeners) = (host.cluster.processes(), Vec::new());
    assert_eq!(Vec::from_iter(processes.iter().map(|it| it.worker())), workers);
    for (number, process) in (1..).zip(&processes) {
        let [http, rpc] = ["http", "rpc"].map(|name| process.port(name).unwrap());
        assert_eq!(host.first_line(number), format!("{} {http} {rpc} {rpc}", process.id()));
        assert_eq!((process.log_dir(), process.port("other")), (&*host.log_dir(number), None));
        listeners.extend([http, rpc].map(|port| TcpListener::bind(("127.0.0.1", port)).unwrap()));
    }

    host.delete(workers[0]);
    host.exit_of(workers[0]);
    assert_eq!(host.cluster.processes(), processes[1..]);
}
