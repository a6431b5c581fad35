use std::fs;

use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::TempDir;

use super::*;
use crate::schedule::{Outcome, Run};
use crate::swf::Job;

/// On two nodes of 4, job 11 fills one and a half, and job 12 waits for it.
const LOG: &str = "; MaxProcs: 8\n\
    11 0 -1 100 6 -1 -1 6 100 -1 1 1 1 -1 -1 -1 -1 -1\n\
    12 10 -1 50 7 -1 -1 8 -1 -1 1 2 2 -1 -1 -1 -1 -1\n\
    13 1000 -1 5 8 -1 -1 8 600 -1 1 -1 -1 -1 -1 -1 -1 -1\n";
const GUARANTEES: &str = "group,processors\n1,4\n2,4\n";

/// Job 1 borrows the whole cluster, and then job 2 comes within its team's guarantee.
const BORROWING: &str = "1 0 -1 5000 8 -1 -1 8 -1 -1 1 1 1 -1 -1 -1 -1 -1\n\
    2 4000 -1 100 4 -1 -1 4 -1 -1 1 2 2 -1 -1 -1 -1 -1\n";

/// A folder with the input files of a replay on two nodes of 4.
struct Files(TempDir);

#[derive(Debug, PartialEq)]
struct Replayed {
    printed: String,
    schedule: String,
}

impl Files {
    fn new(log: impl AsRef<[u8]>) -> Self {
        Self(tempfile::tempdir().unwrap()).with("log", log)
    }

    fn with(self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), bytes).unwrap();
        self
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn replay(&self, flags: &[&str]) -> Result<Replayed> {
        let mut words = vec!["replay_jobs".into(), "--nodes=2".into(), "--per-node=4".into()];
        for name in ["log", "schedule", "guarantees"] {
            if name != "guarantees" || fs::exists(self.path(name))? {
                words.push(format!("--{name}={}", self.path(name)));
            }
        }
        if !flags.contains(&"--order") {
            words.push("--order=arrival".into());
        }
        words.extend(flags.iter().map(ToString::to_string));
        let mut printed = Vec::new();
        run(&Args::try_parse_from(words)?, &mut printed)?;
        let schedule = fs::read_to_string(self.path("schedule"))?;
        Ok(Replayed { printed: String::from_utf8(printed)?, schedule })
    }

    fn refuses(&self, flags: &[&str], message: &str) {
        let refusal = format!("{:#}", self.replay(flags).unwrap_err());
        assert!(refusal.contains(message), "{refusal}");
    }
}

impl Replayed {
    /// The job, start and end of each row.
    fn times(&self) -> Vec<&str> {
        self.schedule.lines().skip(1).map(|row| row.rsplit_once(',').unwrap().0).collect()
    }

    fn says(&self, lines: &[&str]) {
        let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        for line in lines {
            assert!(self.printed.lines().any(|it| words(it) == *line), "{line}:\n{}", self.printed);
        }
    }
}

fn replayed(log: impl AsRef<[u8]>, flags: &[&str]) -> Replayed {
    Files::new(log).replay(flags).unwrap()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_job_takes_whole_nodes_and_one_more_and_may_run_exactly_to_its_limit() {
    let replayed = replayed(LOG, &[]);
    assert_eq!(
        replayed.schedule.replace("0:2|1:4", "0:4|1:2"),
        "job,start_s,end_s,nodes\n11,0,100,0:4|1:2\n12,100,150,0:4|1:4\n13,1000,1005,0:4|1:4\n"
    );
    replayed.says(&[
        "2 - 1 90.0 90 0.00 0",
        "unknown - 1 0.0 0 0.00 0",
        "jobs replayed: 3",
        "jobs dropped: 0",
        "mean bounded slowdown: 1.60",
        "mean delay: 30.0 s",
        "longest delay: 90 s",
    ]);
}

#[test]
fn the_order_goes_by_limits_and_never_by_the_true_run_time() {
    let log = "1 0 -1 100 8 -1 -1 8 100 -1 1 1 1 -1 -1 -1 -1 -1\n\
        2 1 -1 10 8 -1 -1 8 9000 -1 1 2 1 -1 -1 -1 -1 -1\n\
        3 2 -1 50 8 -1 -1 8 60 -1 1 3 1 -1 -1 -1 -1 -1\n";
    let by = |order| replayed(log, &["--order", order]);
    assert_eq!(by("arrival").times(), ["1,0,100", "2,100,110", "3,110,160"]);
    assert_eq!(by("shortest").times(), ["1,0,100", "3,100,150", "2,150,160"]);
}

#[test]
fn an_evicted_job_keeps_its_progress_and_pays_the_cost() {
    let files = Files::new(BORROWING).with("guarantees", GUARANTEES);
    let replayed = files.replay(&[]).unwrap();
    assert_eq!(replayed.times(), ["1,0,4000", "2,4000,4100", "1,4100,5160"]);
    replayed.says(&["1 4 1 160.0 160 0.00 1", "most evictions of one job: 1 (1 in all)"]);
    assert_eq!(files.replay(&["--eviction-cost=2m"]).unwrap().times()[2], "1,4100,5220");
}

#[test]
fn nothing_is_evicted_without_guarantees() {
    assert_eq!(replayed(BORROWING, &[]).times(), ["1,0,5000", "2,5000,5100"]);
}

#[test]
fn a_group_with_no_guarantee_can_only_borrow() {
    for group in ["1 1 7", "1 1 -1"] {
        let files = Files::new(BORROWING.replace("1 1 1", group)).with("guarantees", GUARANTEES);
        assert_eq!(files.replay(&[]).unwrap().times(), ["1,0,4000", "2,4000,4100", "1,4100,5160"]);
    }
}

#[test]
fn a_job_is_owed_only_while_it_would_be_within_the_guarantee() {
    let (limit, user, group) = (None, None, Some(1));
    let job =
        |submit, size| Job { line: 1, number: 1, submit, run_time: 1, size, limit, user, group };
    let jobs = [job(0, 3), job(5, 2), job(0, 5)];
    let runs: [&[_]; 3] = [&[(10, 30)], &[(40, 50), (57, 60)], &[(100, 110)]];
    let outcomes = jobs.iter().zip(runs).map(|(job, runs)| {
        let runs = runs.iter().map(|&(start, end)| Run { start, end, nodes: Vec::new() });
        Outcome { job, runs: runs.collect(), timed_out: false }
    });
    let outcomes: Vec<_> = outcomes.collect();
    let files = Files::new("").with("guarantees", GUARANTEES);
    let guarantees = Guarantees::read(files.path("guarantees").as_ref()).unwrap();
    // The second is not owed while the first runs, and the third is larger than the guarantee.
    assert_eq!(teams::split(&outcomes, Some(&guarantees))[0].owed(), 10 + (5 + 10 + 7));
    assert_eq!(teams::split(&outcomes, None)[0].owed(), 0);
}

#[test]
fn submit_times_are_scaled_and_shaken_repeatably() {
    assert_eq!(replayed(LOG, &["--submit-percent=90"]).times()[2], "13,900,905");
    let start = |seed: u64| {
        let replayed = replayed(LOG, &[&format!("--shake={seed}")]);
        replayed.times()[2].split(',').nth(1).unwrap().parse::<u64>().unwrap()
    };
    let starts: Vec<_> = (0..20).map(start).collect();
    assert!(starts.iter().all(|start| (1000..1060).contains(start)), "{starts:?}");
    assert!(starts.iter().any(|&start| start != starts[0]));
    assert_eq!(start(7), starts[7]);
}

#[test]
fn jobs_that_are_dropped_or_changed_are_counted_with_the_reason() {
    let log = "1 0 -1 0 1 -1 -1 1 -1 -1 1 1 1 -1 -1 -1 -1 -1\n\
        2 0 -1 -1 1 -1 -1 1 -1 -1 1 1 1 -1 -1 -1 -1 -1\n\
        3 -1 -1 9 1 -1 -1 1 -1 -1 1 1 1 -1 -1 -1 -1 -1\n\
        4 0 -1 9 -1 -1 -1 -1 -1 -1 1 1 1 -1 -1 -1 -1 -1\n\
        5 0 -1 90 1 -1 -1 1 60 -1 1 1 1 -1 -1 -1 -1 -1\n\
        6 1.6 -1 0.2 1 -1 -1 1 0 -1 1 1 1 -1 -1 -1 -1 -1\n";
    let replayed = replayed(log, &[]);
    assert_eq!(replayed.times(), ["5,0,60", "6,2,3"]);
    replayed.says(&[
        "jobs dropped: 4",
        "2 with no run time (first on line 1)",
        "1 with no submit time (first on line 3)",
        "1 with no processors (first on line 4)",
        "1 cut to the time limit (first on line 5)",
        "1 rounded to whole seconds (first on line 6)",
    ]);
}

#[test]
fn a_log_is_read_as_people_save_it() {
    let part = "12 -1 -1 20 8 -1 -1 8 -1 -1 2 2 2 -1 -1 -1 -1 -1\n";
    let saved = [
        gzip(LOG),
        [gzip(&LOG[..40]), gzip(&LOG[40..])].concat(),
        gzip(&format!("\u{feff}{}", LOG.replace('\n', "\r\n"))),
        format!("\u{feff}{LOG}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [b"; Link\xf6ping\n", LOG.as_bytes()].concat(),
        LOG.replace(' ', "\t").replace('\n', " \n\n  ").into(),
        LOG.replace("-1\n", "-1 ; a note\r").into(),
        LOG.replace("-1", "-1.00").replace("1000", "1e3").replace(" 6 ", " 6.0 ").into(),
        LOG.replace("6 -1 -1 6", "6 12.75 -1 -1").into(),
        LOG.lines().rev().collect::<Vec<_>>().join("\n").into(),
        format!("{LOG}{part}").into(),
    ];
    for flags in [&[][..], &["--shake=1"]] {
        let clean = replayed(LOG, flags);
        for log in &saved {
            assert_eq!(replayed(log, flags), clean, "{}", String::from_utf8_lossy(log));
        }
    }
}

#[test]
fn a_broken_line_is_an_error_that_names_it() {
    for (from, to, message) in [
        ("12 10 -1", "\n12 10", "log, line 4: a job has 18 fields, and this has 17"),
        ("12 10", "12 1 0", "line 3: a job has 18 fields, and this has 19"),
        (" 50 ", " 5O ", "line 3: field 4 (run time) is \"5O\""),
        (" 50 ", " NaN ", "line 3: field 4 (run time) is \"NaN\""),
        (" 50 ", " -50 ", "line 3: field 4 (run time) is -50: it must be from 0 to"),
        ("1000", "1,000", "line 4: field 2 (submit time) is \"1,000\""),
        ("1000", "1e15", "line 4: field 2 (submit time) is 1000000000000000: it must be"),
        ("8 600", "7.5 600", "line 4: field 8 (processors requested) is 7.5: it must be a whole"),
        ("8 600", "9 600", "line 4: job 13 needs 9 processors, but --nodes times --per-node is 8"),
        ("13 ", "11 ", "line 4: job 11 is also on line 2"),
        ("\n", " ", "log has no job to replay"),
    ] {
        Files::new(LOG.replace(from, to)).refuses(&[], message);
    }
    Files::new(&gzip(LOG)[..50]).refuses(&[], "log is damaged after");
}

#[test]
fn guarantees_are_read_as_spreadsheets_save_them_or_refused_with_the_line() {
    let files = |guarantees: &str| Files::new(BORROWING).with("guarantees", guarantees);
    let saved = files("\u{feff}Teams\r\n\r\nProcessors;Group\r\n4,0;2\r\n;\r\n4; 1\r\n");
    assert_eq!(saved.replay(&[]).unwrap(), files(GUARANTEES).replay(&[]).unwrap());
    for (from, to, message) in [
        ("2,4", "1,4", "guarantees, line 3: group 1 is listed twice"),
        ("2,4", "2,-4", "line 3: processors is \"-4\""),
        ("2,4", "vision,4", "line 3: group is \"vision\""),
        ("processors", "gpus", "the header lacks these columns: processors"),
    ] {
        files(&GUARANTEES.replace(from, to)).refuses(&[], message);
    }
}

#[test]
fn the_plot_has_a_panel_for_each_team() {
    let files = Files::new(LOG).with("guarantees", GUARANTEES);
    files.replay(&["--plot", &files.path("plot")]).unwrap();
    let svg = fs::read_to_string(files.path("plot")).unwrap();
    assert!(["team 1", "team 2", "team unknown", "</svg>"].iter().all(|text| svg.contains(text)));
}

#[test]
fn an_error_leaves_every_file_as_it_was() {
    let files = Files::new(LOG).with("schedule", "earlier");
    files.refuses(&["--plot", &files.path("missing/plot")], "cannot write");
    files.refuses(&["--plot", &files.path("")], "it is a folder");
    files.refuses(&["--plot", &files.path("log")], "another option names it too");
    files.refuses(&["--plot", &files.path("schedule")], "another option names it too");
    assert_eq!(fs::read_to_string(files.path("schedule")).unwrap(), "earlier");
    assert_eq!(fs::read_to_string(files.path("log")).unwrap(), LOG);
    assert_eq!(fs::read_dir(files.0.path()).unwrap().count(), 2);
}
