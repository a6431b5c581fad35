//! Replays of generated traces, and files that are broken.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::num::NonZeroU16;
use std::sync::LazyLock;

use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use wharfinger::{HostName, RackName};

use crate::greedy;
use crate::report::{Summary, write_attempts};
use crate::rumen::{Job, read_topology, read_trace};
use crate::run::{JobRun, Setting, Speculate};
use crate::slow::read_hosts;

fn file(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file
}

fn gzipped(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// Hosts from `h0` up, ten to a rack.
fn hosts(count: u32) -> Vec<(HostName, RackName)> {
    let rack = |first| {
        let hosts = (first..count.min(first + 10)).map(|host| json!({"name": format!("h{host}")}));
        json!({"name": format!("r{first}"), "children": hosts.collect::<Vec<_>>()})
    };
    let racks: Vec<_> = (0..count).step_by(10).map(rack).collect();
    read_topology(file(json!({"name": "<root>", "children": racks}).to_string()).path()).unwrap()
}

fn map(id: impl ToString, replicas: &[u32], millis: i64) -> Value {
    let locations = replicas.iter().map(|host| json!({"layers": ["rack", format!("h{host}")]}));
    json!({
        "taskID": id.to_string(),
        "preferredLocations": locations.collect::<Vec<_>>(),
        "attempts": [
            {"hostName": "h0", "startTime": -1, "finishTime": -1, "result": "FAILED"},
            {"hostName": "/r0/h1", "startTime": 1000, "finishTime": 1000 + millis, "result": "SUCCESS"},
        ],
    })
}

fn job(id: &str, submit_time: u64, maps: impl IntoIterator<Item = Value>) -> String {
    let maps: Vec<_> = maps.into_iter().collect();
    format!("{}\n", json!({"jobID": id, "submitTime": submit_time, "mapTasks": maps}))
}

fn jobs(trace: impl AsRef<[u8]>) -> Vec<Job> {
    read_trace(file(trace).path()).unwrap()
}

fn plain(hosts: &[(HostName, RackName)], slots: u16) -> Setting<'_> {
    static NONE: LazyLock<HashSet<HostName>> = LazyLock::new(HashSet::new);
    Setting { hosts, slots: slots.try_into().unwrap(), slow: &NONE, speculate: Speculate::Off }
}

fn replay<'a>(setting: Setting<'a>, jobs: &'a [Job]) -> Vec<JobRun<'a>> {
    crate::run::replay(setting, jobs).unwrap()
}

/// Three jobs, five seconds apart, each of whose tasks has three random replicas.
fn busy_trace(hosts: u32, tasks_a_job: u32) -> Vec<Job> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut one = |number: u64| {
        let maps = (0..tasks_a_job).map(|task| {
            map(task, &random.choose_multiple(0..hosts, 3), random.i64(30_000..100_000))
        });
        job(&format!("j{number}"), 5000 * number, maps)
    };
    jobs((0..3).map(&mut one).collect::<String>())
}

#[test]
fn overlapping_jobs_run_beside_their_data_with_little_delay() {
    let (hosts, jobs) = (hosts(200), busy_trace(200, 170));
    let summary = Summary::of(&replay(plain(&hosts, 4), &jobs), &hosts);
    let (mean, bound) = summary.mean_job_time();
    assert_eq!(summary.tasks, 510);
    assert!(summary.host_local >= 500 && mean < bound + 10.0, "{summary}");
}

#[test]
fn on_a_cluster_that_is_too_small_every_task_runs_and_no_host_is_overfilled() {
    let (hosts, jobs) = (hosts(3), busy_trace(20, 60));
    let runs = replay(plain(&hosts, 2), &jobs);
    let mut edges = Vec::new();
    for run in &runs {
        assert_eq!(run.attempts.len(), 60);
        for ran in &run.attempts {
            assert!(ran.start >= run.submitted);
            edges.extend([(ran.start, 1, &ran.host), (ran.end, -1, &ran.host)]);
        }
    }
    edges.sort();
    let mut loads = HashMap::new();
    for (at, change, host) in edges {
        *loads.entry(host).or_insert(0) += change;
        assert!(loads[host] <= 2, "{host} at {at}");
    }
}

#[test]
fn greedy_placement_takes_the_only_replica_of_a_later_task_and_the_library_does_not() {
    let (hosts, jobs) = (hosts(3), jobs(job("j", 0, [map(0, &[0, 1], 9000), map(1, &[0], 9000)])));
    let greedy = Summary::of(&greedy::replay(&hosts, NonZeroU16::MIN, &jobs).unwrap(), &hosts);
    assert_eq!((greedy.host_local, greedy.rack_local), (1, 1));
    assert_eq!(Summary::of(&replay(plain(&hosts, 1), &jobs), &hosts).host_local, 2);
}

#[test]
fn greedy_placement_waits_only_while_every_slot_is_busy() {
    let trace = job("a", 0, [map(0, &[0], 700), map(1, &[0], 300), map(2, &[0], 100)])
        + &job("b", 5000, [map(0, &[1], 100)]);
    let (hosts, jobs) = (hosts(2), jobs(trace));
    let runs = greedy::replay(&hosts, NonZeroU16::MIN, &jobs).unwrap();
    let attempts = runs.iter().flat_map(|run| &run.attempts);
    let starts: Vec<_> = attempts.map(|it| (it.host.as_str(), it.start.as_millis())).collect();
    assert_eq!(starts, [("h1", 0), ("h1", 300), ("h0", 0), ("h1", 5000)]);
    assert_eq!(Summary::of(&runs, &hosts).peak, 2);
}

#[test]
fn attempts_are_written_as_text_with_times_from_the_first_submission() {
    let never_succeeded = json!({"taskID": "t0", "attempts": null});
    let trace =
        job("late", 61_000, [map("=1+1,", &[1], 500)]) + &job("idle", 1000, [never_succeeded]);
    let (hosts, jobs, mut csv) = (hosts(2), jobs(trace), Vec::new());
    let runs = replay(plain(&hosts, 1), &jobs);
    write_attempts(&runs, &mut csv).unwrap();
    let start = runs[1].attempts[0].start.as_millis();
    let expected =
        format!("job,task,host,start_ms,end_ms\nlate,\"'=1+1,\",h1,{start},{}\n", start + 500);
    assert_eq!(String::from_utf8(csv).unwrap(), expected);
    assert!((60_000..61_000).contains(&start), "{start}");
}

#[test]
fn a_trace_may_be_gzipped_in_parts_marked_as_unicode_or_an_array() {
    let (first, second) = (job("a", 1, [map("t", &[], 5)]), job("b", 2, []));
    for bytes in [
        [gzipped(&first), gzipped(&second)].concat(),
        format!("\u{feff}{first}\r\n{second}").into_bytes(),
        format!("[{first},{second}]").into_bytes(),
    ] {
        assert_eq!(jobs(bytes).iter().map(|job| &job.id).collect::<Vec<_>>(), ["a", "b"]);
    }
}

#[test]
fn a_broken_trace_is_refused_with_the_file_and_the_place() {
    let good = job("a", 1, [map("t", &[], 5)]);
    for (bytes, place) in [
        (Vec::new(), "the file is empty"),
        (format!("{good}{}", &good[..40]).into(), "job number 2"),
        (format!("{good}{}", good.replace("1005", "\"x\"")).into(), "finishTime"),
        (format!("{good}\n}}").into(), "line 3 column 1"),
        (good.replace("SUCCESS", "SUCESS").into(), "mapTasks[0].attempts[1].result"),
        (good.replace("mapTasks", "maps").into(), "missing field `mapTasks`"),
        (good.repeat(2).into(), "job a appears twice"),
        (job("a", 1, [map("t", &[], -5)]).into(), "job a: task t"),
        (gzipped(&good)[..40].into(), "damaged after"),
    ] {
        let file = file(bytes);
        let error = format!("{:#}", read_trace(file.path()).err().unwrap());
        assert!(error.contains(file.path().to_str().unwrap()) && error.contains(place), "{error}");
    }
}

#[test]
fn a_broken_topology_is_refused_with_the_place() {
    let rack = |hosts: Value| json!({"name": "/", "children": [{"name": "r", "children": hosts}]});
    for (tree, place) in [
        (rack(json!(null)), "there is no host"),
        (rack(json!([{"name": "h"}, {"name": "H"}])), "rack r: host H appears twice"),
        (rack(json!([{"name": "h"}, {"nme": "i"}])), "children[0].children[1]"),
    ] {
        let error = format!("{:#}", read_topology(file(tree.to_string()).path()).unwrap_err());
        assert!(error.contains(place), "{error}");
    }
}

#[test]
fn bolder_rules_rescue_stragglers_sooner_and_all_attempts_end_with_the_winner() {
    let (hosts, jobs) = (hosts(200), busy_trace(200, 170));
    let slow = HashSet::from(["h3", "h70", "h111", "h150"].map(HostName::from));
    let rules = [Speculate::Off, Speculate::Spark, Speculate::On, Speculate::Progress];
    let means = rules.map(|speculate| {
        let runs = replay(Setting { slow: &slow, speculate, ..plain(&hosts, 4) }, &jobs);
        for run in &runs {
            let winners = run.attempts.iter().filter(|it| it.has_won);
            let ends: HashMap<_, _> = winners.clone().map(|it| (&it.task.id, it.end)).collect();
            assert_eq!((ends.len(), winners.count()), (170, 170));
            assert!(run.attempts.iter().all(|it| it.end == ends[&it.task.id]));
        }
        Summary::of(&runs, &hosts).mean_job_time().0
    });
    assert!(means.is_sorted_by(|slower, faster| slower > faster), "{means:?}");
}

#[test]
fn slow_hosts_are_read_as_people_save_them_and_a_stranger_is_refused() {
    let hosts = hosts(3);
    let read = |bytes: &[u8]| read_hosts(file(bytes).path(), &hosts);
    let wide = Vec::from_iter("\u{feff}h0\r\nh2".encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in ["\u{feff}h0 \r\n\r\nH2\nh0".as_bytes(), &wide] {
        assert_eq!(read(bytes).unwrap(), HashSet::from(["h0", "h2"].map(HostName::from)));
    }
    assert!(read(b"h0\nh9").unwrap_err().to_string().contains("line 2: the topology has no host"));
}
