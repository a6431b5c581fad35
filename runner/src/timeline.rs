//! Writes when each worker and each attempt ran, in the Trace Event Format.
//!
//! Each host appears as a process of the trace, and each bar takes the first of that host's tracks
//! that is free.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use serde_json::{Value, json};
use wharfinger::allocator::Notice;
use wharfinger::cluster::{Executor, ExecutorId};
use wharfinger::task::{Assignment, AttemptId, TaskId};
use wharfinger::{HostName, Time, WorkerId};

use crate::Error;

/// What a bar is of. An attempt goes by its task first, so that a task's are found together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Of {
    Worker(WorkerId),
    Executor(ExecutorId),
    Attempt(TaskId, Option<AttemptId>),
}

#[derive(Debug)]
struct Bar {
    name: String,
    began: Time,
    lane: (String, &'static str),
    track: usize,
}

/// One host's tracks for one kind of bar.
#[derive(Debug, Default)]
struct Lane {
    count: usize,
    free: BTreeSet<usize>,
}

#[derive(Debug)]
pub struct Timeline {
    path: PathBuf,
    file: BufWriter<File>,
    /// Events that have yet to be written.
    events: Vec<Value>,
    has_written: bool,
    open: BTreeMap<Of, Bar>,
    hosts: BTreeMap<String, usize>,
    lanes: BTreeMap<(String, &'static str), Lane>,
    tracks: usize,
}

impl Timeline {
    pub(crate) fn create(path: PathBuf) -> Result<Self, Error> {
        let mut file = BufWriter::new(File::create(&path).map_err(Error::of_file(&path))?);
        file.write_all(b"[").map_err(Error::of_file(&path))?;
        let (events, has_written, open, hosts, lanes, tracks) = Default::default();
        Ok(Self { path, file, events, has_written, open, hosts, lanes, tracks })
    }

    pub(crate) fn worker_news(&mut self, now: Time, notice: &Notice) {
        match notice {
            Notice::Started(it) => self.begin(
                now,
                Of::Worker(it.id()),
                format!("worker {}", it.id()),
                it.host(),
                "workers",
            ),
            Notice::Ended(it, exit, _) => self.end(now, Of::Worker(it.id()), &exit.to_string()),
            _ => {}
        }
    }

    pub(crate) fn attempt_began(&mut self, now: Time, start: &Assignment) {
        // An attempt that was declined has had no notice of its end.
        if !start.is_copy() {
            self.task_ended(now, start.task());
        }
        let of = Of::Attempt(start.task(), Some(start.attempt()));
        self.begin(now, of, format!("task {}", start.task()), start.host(), "attempts");
    }

    pub(crate) fn attempt_ended(&mut self, now: Time, attempt: AttemptId, result: &str) {
        self.end(now, Of::Attempt(attempt.task(), Some(attempt)), result);
    }

    pub(crate) fn task_ended(&mut self, now: Time, task: TaskId) {
        let later = self.open.range(Of::Attempt(task, None)..).map(|(&of, _)| of);
        for of in
            Vec::from_iter(later.take_while(|of| matches!(of, Of::Attempt(its, _) if *its == task)))
        {
            self.end(now, of, "stopped");
        }
    }

    pub(crate) fn executor_began(&mut self, now: Time, executor: &Executor) {
        let name = format!("job {}", executor.id().job());
        self.begin(now, Of::Executor(executor.id()), name, Some(&executor.host()), "executors");
    }

    pub(crate) fn executor_ended(&mut self, now: Time, executor: ExecutorId, result: &str) {
        self.end(now, Of::Executor(executor), result);
    }

    /// Writes the bars that have ended. Viewers accept a file without its last bracket, so one that
    /// a crash has cut short opens too.
    pub(crate) fn flush(&mut self) -> Result<(), Error> {
        self.write().map_err(Error::of_file(&self.path))
    }

    pub(crate) fn close(mut self, now: Time) -> Result<(), Error> {
        Vec::from_iter(self.open.keys().copied())
            .into_iter()
            .for_each(|of| self.end(now, of, "still running"));
        self.flush()?;
        self.file
            .write_all(b"\n]\n")
            .and_then(|()| self.file.flush())
            .map_err(Error::of_file(&self.path))
    }

    fn write(&mut self) -> io::Result<()> {
        for event in self.events.drain(..) {
            let separator = if std::mem::replace(&mut self.has_written, true) { "," } else { "" };
            write!(self.file, "{separator}\n{event}")?;
        }
        self.file.flush()
    }

    fn begin(
        &mut self,
        now: Time,
        of: Of,
        name: String,
        host: Option<&HostName>,
        kind: &'static str,
    ) {
        if self.open.contains_key(&of) {
            return;
        }
        let (host, next) =
            (host.map_or("unknown host", HostName::as_str).to_owned(), self.hosts.len() + 1);
        let process = *self.hosts.entry(host.clone()).or_insert_with(|| {
            self.events.push(
                json!({"ph": "M", "name": "process_name", "pid": next, "args": {"name": host}}),
            );
            next
        });
        let lane = self.lanes.entry((host.clone(), kind)).or_default();
        let track = lane.free.pop_first().unwrap_or_else(|| {
            (lane.count, self.tracks) = (lane.count + 1, self.tracks + 1);
            let args = json!({"name": format!("{kind} {}", lane.count)});
            self.events.push(json!({"ph": "M", "name": "thread_name", "pid": process, "tid": self.tracks, "args": args}));
            self.tracks
        });
        self.open.insert(of, Bar { name, began: now, lane: (host, kind), track });
    }

    fn end(&mut self, now: Time, of: Of, result: &str) {
        let Some(Bar { name, began, lane, track }) = self.open.remove(&of) else { return };
        let [start, end] = [began, now].map(|at| at.since(Time::ZERO).as_micros() as u64);
        self.events.push(json!({
            "ph": "X", "name": name, "cat": lane.1, "pid": self.hosts[&lane.0], "tid": track,
            "ts": start, "dur": end - start, "args": {"result": result},
        }));
        self.lanes.entry(lane).or_default().free.insert(track);
    }
}
