//! Runs an application on a cluster, from its submission to its end.
//!
//! The three main types differ in how much they decide for you:
//!
//! | Type | Keeps workers running | Decides how many | Places and retries tasks |
//! |---|---|---|---|
//! | [`Application`] | yes | yes | yes |
//! | [`WorkerPool`] | yes | yes, from the backlog that you report | no |
//! | [`ApplicationMaster`] | yes | no, you set the target | no |
//!
//! Each registers with the manager, sends heartbeats and reports the final status. Step it with a
//! [`Driver`](crate::transport::Driver), or on a real clock with the crate `wharfinger-runner`. A
//! [`Submission`] and a [`Monitor`] serve the client that starts one on a cluster.
//!
//! ```
//! # #[cfg(feature = "sim")] {
//! use wharfinger::app::{Application, ApplicationConfig, Work};
//! use wharfinger::message::View;
//! use wharfinger::sim::SimCluster;
//! use wharfinger::task::{ScalingConfig, Task};
//! use wharfinger::transport::Driver;
//! use wharfinger::{Bytes, Profile, Resources, Time};
//!
//! let size = |cores, gib| Resources::new().with_cores(cores).with_memory(Bytes::gib(gib));
//! let cluster = SimCluster::new(View::Create).with_racks(1, 3, size(8, 32))?;
//! let mut driver = Driver::new(cluster.connect());
//!
//! // Without `with_slots`, a worker runs one task at a time however many cores it has.
//! let worker = Profile::new(size(4, 8)).with_slots(4);
//! let config = ApplicationConfig::new().with_workers(worker, ScalingConfig::new().with_max(5));
//! let mut app = Application::new(config)?;
//! for id in 0..100 {
//!     app.submit(Time::ZERO, Task::new(id))?;
//! }
//! app.finish_when_done();
//!
//! // The cluster is simulated, so the clock can jump to each wake-up.
//! while app.final_report().is_none() {
//!     let now = driver.poll_timeout(&app).expect("the application has not ended");
//!     driver.step(now, &mut app);
//!     while let Some(work) = app.poll_work() {
//!         if let Work::Start(start) = work {
//!             // A real caller sends the task to `start.worker()`, and reports when that answers.
//!             app.succeeded(now, start.attempt());
//!         }
//!     }
//! }
//! assert_eq!(app.progress().succeeded(), 100);
//! # }
//! # Ok::<(), wharfinger::Error>(())
//! ```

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
