//! What a run keeps beside its state: its commands, a link to each one's output, and the job log.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use wharfinger::launch::{LaunchSpec, Placeholder};
use wharfinger::task::{Outcome, TaskId};

pub(crate) const JOB_LOG: &str = "jobs.csv";
const HEADER: [&str; 6] = ["number", "command", "result", "error", "stdout", "stderr"];

/// The command makes the link itself, so that it is there whenever the master dies.
const LINK_AND_RUN: &str = r#"ln -sfn "$1" "$2"; exec sh -c "$0""#;

pub(crate) struct Records {
    commands: Vec<String>,
    outputs: PathBuf,
    job_log: File,
    /// After a crash an end can be heard a second time.
    logged: HashSet<u64>,
}

impl Records {
    pub(crate) fn open(directory: &Path, commands: Vec<String>) -> Result<Self> {
        let (list, text, log) =
            (directory.join("commands"), commands.join("\n"), directory.join(JOB_LOG));
        let mut earlier = Vec::new();
        if directory.join("state").exists() {
            let saved = fs::read_to_string(&list)
                .with_context(|| format!("cannot read {}", list.display()))?;
            ensure!(
                saved == text,
                "{} was begun with other commands, which {} lists",
                directory.display(),
                list.display()
            );
            earlier = fs::read(&log).unwrap_or_default();
        } else {
            let mut file = File::create(&list)?;
            file.write_all(text.as_bytes()).and_then(|()| file.sync_data())?;
        }
        // A crash may have cut the last row short.
        earlier.truncate(earlier.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        let numbers = csv::Reader::from_reader(&earlier[..]).into_records().flatten();
        let logged = numbers.filter_map(|row| row[0].parse().ok()).collect();
        let job_log = File::options().append(true).create(true).open(&log)?;
        job_log.set_len(earlier.len() as u64)?;
        let mut records =
            Self { commands, outputs: path::absolute(directory.join("output"))?, job_log, logged };
        fs::create_dir_all(&records.outputs)?;
        if earlier.is_empty() {
            records.write(HEADER)?;
        }
        Ok(records)
    }

    /// Each command's number, from 1, and what runs it.
    pub(crate) fn specs(&self) -> impl Iterator<Item = (u64, LaunchSpec)> {
        (1..).zip(&self.commands).map(|(number, command)| {
            let spec = LaunchSpec::new("sh").with_args(["-c", LINK_AND_RUN, command]);
            (number, spec.with_arg(Placeholder::LogDir).with_arg(self.output(number, "")))
        })
    }

    pub(crate) fn command(&self, task: TaskId) -> &str {
        &self.commands[task.get() as usize - 1]
    }

    pub(crate) fn log(&mut self, task: TaskId, outcome: &Outcome) -> Result<()> {
        let (number, (result, error)) = (
            task.get(),
            match outcome {
                Outcome::Succeeded => ("succeeded", String::new()),
                Outcome::Failed(error) => ("failed", error.to_string().replace('\n', " ")),
                // It has no result yet, and runs after a resume.
                _ => return Ok(()),
            },
        );
        if self.logged.insert(number) {
            let (command, [out, err]) = (
                as_text(self.command(task)),
                ["/stdout", "/stderr"].map(|it| self.output(number, it)),
            );
            self.write([&number.to_string(), &command, result, &error, &out, &err])?;
        }
        Ok(())
    }

    fn output(&self, number: u64, file: &str) -> String {
        format!("{}/{number}{file}", self.outputs.display())
    }

    fn write(&mut self, row: [&str; 6]) -> Result<()> {
        let mut csv = csv::Writer::from_writer(&self.job_log);
        csv.write_record(row)?;
        Ok(csv.flush()?)
    }
}

/// Keeps a spreadsheet from taking a command for a formula.
fn as_text(command: &str) -> String {
    format!("{}{command}", if command.starts_with(['=', '+', '-', '@']) { "'" } else { "" })
}
