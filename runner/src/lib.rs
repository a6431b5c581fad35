//! Runs wharfinger on the wall clock.
//!
//! The core library reads no clock and does no I/O. A [`Runner`] supplies both: it steps its
//! [`Subject`] (an application, a worker pool, a master or a job master) whenever an event arrives
//! or a deadline passes, on a thread or (with the feature `tokio`) in a task. Other threads reach
//! it through a [`Handle`].
//!
//! ```
//! use wharfinger::app::{Application, ApplicationConfig, Work};
//! use wharfinger::message::View;
//! use wharfinger::sim::SimCluster;
//! use wharfinger::task::{AttemptEnd, Outcome, Task};
//! use wharfinger::{Bytes, Resources};
//! use wharfinger_runner::Runner;
//!
//! // The local, YARN or Kubernetes transport would go here.
//! let host = Resources::new().with_cores(8).with_memory(Bytes::gib(32));
//! let transport = SimCluster::new(View::Create).with_racks(1, 2, host)?.connect();
//!
//! let runner = Runner::new(Application::new(ApplicationConfig::new())?, transport);
//! let handle = runner
//!     .on_work(|handle, work| {
//!         // A real caller sends the task to its worker, and reports when that answers.
//!         if let Work::Start(start) = work {
//!             handle.report(start.attempt(), AttemptEnd::Succeeded);
//!         }
//!     })
//!     .spawn()?;
//!
//! handle.submit(Task::new(1))?;
//! assert_eq!(handle.task(1).wait()?, Outcome::Succeeded);
//! handle.finish_when_done();
//! println!("{}", handle.end().wait()?);
//! # Ok::<(), wharfinger_runner::Error>(())
//! ```
//!
//! With a [`StateFile`] it goes on after a crash or an interrupt. It logs each notice through
//! `tracing`, publishes counts through the `metrics` facade (with the feature `metrics`), and can
//! write [a timeline](Runner::with_timeline).

mod error;
mod frames;
mod handle;
mod runner;
#[cfg(unix)]
mod signals;
mod state_file;
mod subject;
mod timeline;
mod waits;

pub use error::Error;
pub use handle::Handle;
pub use runner::Runner;
pub use state_file::StateFile;
pub use subject::Subject;
pub use waits::Pending;
