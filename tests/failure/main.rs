//! The default failure tracker, used alone.

mod backoff;
mod blacklist;
mod budget;
mod losses;
mod own_verdicts;
mod properties;
mod script;
mod snapshots;
mod spark_tables;
mod tasks;
mod verdicts;
