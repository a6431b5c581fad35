//! The client's side of an application: what to submit, which files to stage, and how it ended.

mod monitor;
mod report;
mod request;
mod staging;

pub use monitor::{Monitor, MonitorConfig};
pub use report::{ApplicationReport, ApplicationState};
pub use request::{Submission, SubmissionError};
pub use staging::{StagingArea, StagingPlan, Upload};
