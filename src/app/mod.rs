//! An application, from its submission to its end.
//!
//! An [`Application`] is the whole of it: a master, tasks and scaling. An [`ApplicationMaster`]
//! is the life cycle alone, for a host that sets its own targets. A [`Submission`] and a
//! [`Monitor`] serve the client that starts either on a cluster.

mod application;
mod master;
mod pool;
mod submission;

pub use application::{
    Application, ApplicationChanges, ApplicationConfig, ApplicationNotice, ApplicationSnapshot,
    ApplicationStatus, Work,
};
pub use master::{ApplicationMaster, MasterConfig, MasterSnapshot, Phase};
pub use pool::WorkerPool;
pub use submission::{
    ApplicationReport, ApplicationState, Monitor, MonitorConfig, StagingArea, StagingPlan,
    Submission, SubmissionError, Upload,
};
