//! Reads the job traces and the topologies that Hadoop's Rumen tool writes.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Deserializer};
use wharfinger::{HostName, RackName};

use crate::json::read_records;

/// One job. Times are milliseconds since 1970, and -1 where they are unknown.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Job {
    #[serde(rename = "jobID")]
    pub(crate) id: String,
    pub(crate) submit_time: u64,
    #[serde(deserialize_with = "null_as_empty")]
    pub(crate) map_tasks: Vec<Task>,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub(crate) reduce_tasks: Vec<Task>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Task {
    #[serde(rename = "taskID")]
    pub(crate) id: String,
    #[serde(default, deserialize_with = "null_as_empty")]
    preferred_locations: Vec<Location>,
    #[serde(deserialize_with = "null_as_empty")]
    pub(crate) attempts: Vec<Attempt>,
}

#[derive(Deserialize)]
struct Location {
    /// From the root down, so the last is the host.
    layers: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Attempt {
    host_name: Option<String>,
    pub(crate) start_time: i64,
    pub(crate) finish_time: i64,
    #[serde(deserialize_with = "Option::deserialize")]
    pub(crate) result: Option<AttemptResult>,
}

/// Hadoop 1 writes `SUCCESS`, and Hadoop 2 also `SUCCEEDED`.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum AttemptResult {
    #[serde(alias = "SUCCEEDED")]
    Success,
    Failed,
    Killed,
    #[serde(alias = "PREP", alias = "RUNNING")]
    Unfinished,
}

impl Task {
    /// The hosts that hold the task's input.
    pub(crate) fn replicas(&self) -> impl Iterator<Item = HostName> {
        let hosts = self.preferred_locations.iter().filter_map(|location| location.layers.last());
        hosts.map(HostName::from)
    }

    /// How many milliseconds the task's first successful attempt took, if it has one.
    pub(crate) fn duration_ms(&self) -> Result<Option<u64>> {
        let succeeded = |attempt: &&Attempt| attempt.result == Some(AttemptResult::Success);
        let Some(attempt) = self.attempts.iter().find(succeeded) else {
            return Ok(None);
        };
        let (start, finish) = (attempt.start_time, attempt.finish_time);
        ensure!(
            (0..=finish).contains(&start),
            "task {}: a successful attempt cannot have startTime {start} and finishTime {finish}",
            self.id
        );
        Ok(Some(finish.abs_diff(start)))
    }
}

impl Attempt {
    /// Where it ran. Rumen writes either `/rack/host` or the bare host.
    pub(crate) fn host(&self) -> Option<HostName> {
        let host = self.host_name.as_deref()?.rsplit('/').next()?;
        (!host.is_empty()).then(|| host.into())
    }
}

/// The jobs of a trace, in order of submission.
pub(crate) fn read_trace(path: &Path) -> Result<Vec<Job>> {
    let read = || {
        let mut jobs: Vec<Job> = read_records(path, "job")?;
        let mut job_ids = HashSet::new();
        for job in &jobs {
            ensure!(job_ids.insert(&job.id), "job {} appears twice", job.id);
            let mut task_ids = HashSet::new();
            for task in &job.map_tasks {
                ensure!(
                    task_ids.insert(&task.id),
                    "job {}: task {} appears twice",
                    job.id,
                    task.id
                );
                task.duration_ms().with_context(|| format!("job {}", job.id))?;
            }
        }
        jobs.sort_by_key(|job| job.submit_time);
        Ok(jobs)
    };
    read().with_context(|| format!("cannot read the trace {}", path.display()))
}

/// The root, a rack or a host.
#[derive(Deserialize)]
struct Place {
    name: String,
    #[serde(default, deserialize_with = "null_as_empty")]
    children: Vec<Place>,
}

/// Each host of a topology with its rack, in the file's order.
pub(crate) fn read_topology(path: &Path) -> Result<Vec<(HostName, RackName)>> {
    let read = || {
        let Ok([root]) = <[Place; 1]>::try_from(read_records(path, "tree")?) else {
            bail!("there must be exactly one root");
        };
        let (mut hosts, mut seen) = (Vec::new(), HashSet::new());
        for rack in &root.children {
            for Place { name, children } in &rack.children {
                let host = HostName::from(name);
                ensure!(children.is_empty(), "rack {}: host {host} has children", rack.name);
                ensure!(seen.insert(host.clone()), "rack {}: host {host} appears twice", rack.name);
                hosts.push((host, RackName::from(&rack.name)));
            }
        }
        ensure!(!hosts.is_empty(), "there is no host: the tree must be root, racks, hosts");
        Ok(hosts)
    };
    read().with_context(|| format!("cannot read the topology {}", path.display()))
}

fn null_as_empty<'de, D, T>(from: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    Ok(Option::deserialize(from)?.unwrap_or_default())
}
