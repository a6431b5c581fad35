//! An application, from its submission to its end.

mod submission;

pub use submission::{
    ApplicationReport, ApplicationState, Monitor, MonitorConfig, StagingArea, StagingPlan,
    Submission, SubmissionError, Upload,
};
