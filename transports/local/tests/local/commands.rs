//! The example `local_commands`, run as a user runs it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{eventually, example, kill};

fn start(dir: &Path, commands: &[String], options: &[&str]) -> Child {
    fs::write(dir.join("list"), commands.join("\n")).unwrap();
    let mut command = Command::new(example("local_commands"));
    command.current_dir(dir).args(["list", "--resume", "kept"]).args(options);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn finish(child: Child) -> (bool, String) {
    let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
    (status.success(), String::from_utf8([stdout, stderr].concat()).unwrap())
}

fn job_log(dir: &Path) -> Vec<csv::StringRecord> {
    let text = fs::read_to_string(dir.join("kept/jobs.csv")).unwrap_or_default();
    let whole_rows = &text[..text.rfind('\n').unwrap_or(0)];
    csv::Reader::from_reader(whole_rows.as_bytes()).into_records().map(Result::unwrap).collect()
}

/// How often each number was written to `ran`.
fn runs(dir: &Path) -> BTreeMap<u64, usize> {
    let mut counts = BTreeMap::new();
    for line in fs::read_to_string(dir.join("ran")).unwrap_or_default().lines() {
        *counts.entry(line.parse().unwrap()).or_default() += 1;
    }
    counts
}

#[test]
fn the_job_log_has_each_result_and_output_and_a_timeout_stops_a_command() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("settings"), "\u{feff}[tasks]\r\nmax_attempts = 1\r\n").unwrap();
    let commands = ["echo 'a, \"b\"'", "=1", "sleep 1000"].map(String::from);
    let (has_succeeded, printed) =
        finish(start(dir.path(), &commands, &["--timeout", "5s", "--config", "settings"]));
    assert!(!has_succeeded && printed.contains("2 of 3 tasks failed"), "{printed}");

    let mut rows = job_log(dir.path());
    rows.sort_by_key(|row| row[0].to_owned());
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| (&row[1], &row[2]))),
        [(&*commands[0], "succeeded"), ("'=1", "failed"), ("sleep 1000", "failed")]
    );
    assert_eq!(fs::read_to_string(&rows[0][4]).unwrap(), "a, \"b\"\n");
    assert!(fs::read_to_string(&rows[1][5]).unwrap().contains("not found"));
    assert!(rows[2][3].contains("timed out after 5s"), "{rows:?}");
}

#[test]
fn an_interrupt_prints_the_counts_and_costs_the_running_command_nothing() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("settings"), "tasks = { max_attempts = 1, max_losses = 1 }").unwrap();
    let commands = ["echo 1 >>ran", "echo 2 >>ran; test -e go || sleep 1000", "echo 3 >>ran"]
        .map(String::from);
    let run = || start(dir.path(), &commands, &["--jobs", "1", "--config", "settings"]);
    for round in 1..=2 {
        let child = run();
        eventually("the second command to start", || {
            (runs(dir.path()).get(&2) == Some(&round)).then_some(())
        });
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        let (has_succeeded, printed) = finish(child);
        assert!(
            !has_succeeded && printed.contains("1 succeeded, 0 failed, 2 are left"),
            "{printed}"
        );
    }
    fs::write(dir.path().join("go"), "").unwrap();
    for _ in 0..2 {
        let (has_succeeded, printed) = finish(run());
        assert!(has_succeeded, "{printed}");
        assert_eq!(
            (runs(dir.path()), job_log(dir.path()).len()),
            ([(1, 1), (2, 3), (3, 1)].into(), 3)
        );
    }
}

#[test]
fn after_kill_9_no_command_whose_success_was_logged_runs_again() {
    const COUNT: u64 = 300;
    let dir = tempfile::tempdir().unwrap();
    let commands = Vec::from_iter((1..=COUNT).map(|number| format!("echo {number} >>ran")));
    let (run, mut when_logged) =
        (|| start(dir.path(), &commands, &["--jobs", "4"]), BTreeMap::new());
    for round in 1..=12 {
        let child = run();
        eventually("more commands to end", || {
            (job_log(dir.path()).len() >= 20 * round).then_some(())
        });
        kill(child);
        let counts = runs(dir.path());
        for number in job_log(dir.path()).iter().map(|row| row[0].parse::<u64>().unwrap()) {
            when_logged.entry(number).or_insert(counts[&number]);
        }
    }
    let (has_succeeded, printed) = finish(run());
    assert!(has_succeeded, "{printed}");
    let (counts, rows) = (runs(dir.path()), job_log(dir.path()));
    assert!(when_logged.iter().all(|(number, count)| counts[number] == *count), "{counts:?}");
    assert_eq!(
        [rows.len(), BTreeSet::from_iter(rows.iter().map(|row| &row[0])).len()],
        [COUNT as usize; 2]
    );
}

#[test]
fn other_commands_and_misspelt_settings_are_refused() {
    let dir = tempfile::tempdir().unwrap();
    assert!(finish(start(dir.path(), &["true".into()], &[])).0);
    assert!(
        finish(start(dir.path(), &["false".into()], &[])).1.contains("begun with other commands")
    );
    fs::write(dir.path().join("settings"), "[local]\nstop_grase = '1s'").unwrap();
    let printed = finish(start(dir.path(), &["true".into()], &["--config", "settings"])).1;
    assert!(printed.contains("settings") && printed.contains("stop_grase"), "{printed}");
}
