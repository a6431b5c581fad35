//! Reads a log in the Standard Workload Format: a job a line, as 18 numbers, with -1 for unknown.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::table;

const FIELDS: [&str; 18] = [
    "job number",
    "submit time",
    "wait time",
    "run time",
    "processors allocated",
    "CPU time",
    "memory used",
    "processors requested",
    "time limit",
    "memory requested",
    "status",
    "user",
    "group",
    "executable",
    "queue",
    "partition",
    "preceding job",
    "think time",
];
const NUMBER: usize = 0;
const SUBMIT: usize = 1;
const RUN: usize = 3;
const ALLOCATED: usize = 4;
const REQUESTED: usize = 7;
const LIMIT: usize = 8;
const STATUS: usize = 10;
const USER: usize = 11;
const GROUP: usize = 12;

/// The largest number in a field that is used. As a time it is 317 years.
const MAX_NUMBER: f64 = 1e10;

const MAX_SHAKE: u64 = 59;

pub(crate) type LinesByReason = BTreeMap<&'static str, Vec<usize>>;

/// Times are in seconds.
#[derive(Debug)]
pub(crate) struct Job {
    pub(crate) line: usize,
    pub(crate) number: u64,
    pub(crate) submit: u64,
    /// Above zero, and at most the limit.
    pub(crate) run_time: u64,
    /// In processors, and above zero.
    pub(crate) size: u64,
    pub(crate) limit: Option<u64>,
    pub(crate) user: Option<u64>,
    pub(crate) group: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Log {
    /// In order of arrival, and never empty.
    pub(crate) jobs: Vec<Job>,
    /// The lines of the jobs that cannot be replayed, by reason.
    pub(crate) dropped: LinesByReason,
    /// The lines of the jobs that are not replayed quite as written, by change.
    pub(crate) changed: LinesByReason,
}

impl Log {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let (text, file) = (table::read_text(path)?, path.display());
        let (mut log, mut seen) = (Self::default(), HashMap::new());
        for (line, text) in (1..).zip(text.lines()) {
            // Files that were joined have a byte-order mark in the middle.
            let data = text.split(';').next().unwrap_or_default().trim_start_matches('\u{feff}');
            if !data.trim().is_empty() {
                let added = Record::parse(data).and_then(|job| log.add(line, &job, &mut seen));
                added.with_context(|| format!("{file}, line {line}"))?;
            }
        }
        if log.jobs.is_empty() {
            let why = log.dropped.iter().map(|(why, lines)| format!("; {} {why}", lines.len()));
            bail!("{file} has no job to replay{}", why.collect::<String>());
        }
        log.jobs.sort_by_key(|job| job.submit);
        Ok(log)
    }

    /// `seen` has the line of each job number so far.
    fn add(&mut self, line: usize, record: &Record, seen: &mut HashMap<u64, usize>) -> Result<()> {
        let number = record.whole(NUMBER)?.context("the job number is -1: every job needs one")?;
        if let Some(first) = seen.get(&number) {
            // A job that was swapped out has a line for the whole, and then one for each part.
            let is_part = (2.0..=4.0).contains(&record.0[STATUS]);
            ensure!(is_part, "job {number} is also on line {first}: give each job its own number");
            return Ok(());
        }
        seen.insert(number, line);

        let positive = |value: Option<u64>| value.filter(|&value| value > 0);
        let size = match positive(record.whole(REQUESTED)?) {
            None => positive(record.whole(ALLOCATED)?),
            requested => requested,
        };
        let (user, group) = (record.whole(USER)?, record.whole(GROUP)?);
        let limit = positive(record.seconds(LIMIT)?);
        let why = match (record.seconds(SUBMIT)?, positive(record.seconds(RUN)?), size) {
            (None, _, _) => "with no submit time",
            (_, None, _) => "with no run time",
            (_, _, None) => "with no processors",
            (Some(submit), Some(logged), Some(size)) => {
                let run_time = limit.map_or(logged, |limit| limit.min(logged));
                if run_time < logged {
                    self.changed.entry("cut to the time limit").or_default().push(line);
                }
                if [SUBMIT, RUN, LIMIT].iter().any(|&field| record.0[field].fract() != 0.0) {
                    self.changed.entry("rounded to whole seconds").or_default().push(line);
                }
                self.jobs.push(Job { line, number, submit, run_time, size, limit, user, group });
                return Ok(());
            }
        };
        self.dropped.entry(why).or_default().push(line);
        Ok(())
    }

    pub(crate) fn scale_submit_times(&mut self, percent: u32) {
        for job in &mut self.jobs {
            job.submit = job.submit * u64::from(percent) / 100;
        }
    }

    pub(crate) fn shake(&mut self, seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        for job in &mut self.jobs {
            job.submit += random.u64(0..=MAX_SHAKE);
        }
        self.jobs.sort_by_key(|job| job.submit);
    }
}

/// The numbers of one line.
struct Record([f64; FIELDS.len()]);

impl Record {
    fn parse(text: &str) -> Result<Self> {
        let mut values = [0.0; FIELDS.len()];
        let mut count = 0;
        for word in text.split_whitespace() {
            if let Some(value) = values.get_mut(count) {
                let number = word.parse().ok().filter(|number: &f64| number.is_finite());
                *value = number.with_context(|| {
                    format!(
                        "{} is {word:?}: a line must be numbers with spaces between them, or a \
                         comment that starts with \";\"",
                        describe(count),
                        word = word.chars().take(40).collect::<String>(),
                    )
                })?;
            }
            count += 1;
        }
        ensure!(count == FIELDS.len(), "a job has {} fields, and this has {count}", FIELDS.len());
        Ok(Self(values))
    }

    fn known(&self, field: usize) -> Result<Option<f64>> {
        match self.0[field] {
            -1.0 => Ok(None),
            value @ 0.0..=MAX_NUMBER => Ok(Some(value)),
            value => bail!(
                "{} is {value}: it must be from 0 to {MAX_NUMBER}, or -1 for unknown",
                describe(field)
            ),
        }
    }

    fn whole(&self, field: usize) -> Result<Option<u64>> {
        let Some(value) = self.known(field)? else { return Ok(None) };
        ensure!(value.fract() == 0.0, "{} is {value}: it must be a whole number", describe(field));
        Ok(Some(value as u64))
    }

    /// To the nearest second, except that a duration above zero stays so.
    fn seconds(&self, field: usize) -> Result<Option<u64>> {
        let least = |value: f64| u64::from(field != SUBMIT && value > 0.0);
        Ok(self.known(field)?.map(|value| least(value).max(value.round() as u64)))
    }
}

fn describe(field: usize) -> String {
    format!("field {} ({})", field + 1, FIELDS[field])
}
