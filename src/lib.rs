//! An embeddable scheduling library with a pure, I/O-free core. It decides which containers to ask
//! for, where work goes and which nodes to avoid. You bring the clock and the transport.
//!
//! A distributed engine links it to keep a pool of workers running on YARN, Kubernetes or its own
//! machines, and to place and retry tasks on them. Each layer works without the layers above it, so
//! you can take just one.
//!
//! # Which layer to take
//!
//! | You want | Take |
//! |---|---|
//! | to submit tasks, and have workers appear, fail, be replaced and go | [`app::Application`] |
//! | workers that follow the backlog of an engine that places its own tasks | [`app::WorkerPool`] |
//! | a number of workers that you choose, kept running on YARN or Kubernetes | [`app::ApplicationMaster`] |
//! | the same, with your own session handling | [`allocator::DefaultAllocator`] |
//! | tasks placed and retried on workers that you already have | [`task::TaskScheduler`] |
//! | to place work on your own nodes and GPUs | [`cluster::Inventory`] or [`cluster::JobMaster`] |
//! | only to know whose fault a failure is, and which hosts to avoid | [`failure::DefaultFailureTracker`] |
//! | to reach a new kind of cluster | [`transport::Provisioner`] or [`transport::ResourceManager`] |
//!
//! Start with [`app::Application`] if you are unsure. To run any of the three `app` types or a job
//! master on a real clock, add the crate `wharfinger-runner`, which has the loop below, a state
//! file and logging. The crates `wharfinger-local`, `wharfinger-yarn` and `wharfinger-kubernetes`
//! are ready-made transports.
//!
//! Four traits let you replace a decision: [`Allocator`](allocator::Allocator),
//! [`RequestBuilder`](request::RequestBuilder), [`LocalityMatcher`](locality::LocalityMatcher) and
//! [`FailureTracker`](failure::FailureTracker). Each has an example that implements it.
//!
//! # Terms
//!
//! | Term | Meaning |
//! |---|---|
//! | caller | The program that links this crate. |
//! | host | A machine. A *node* is the manager's agent on a host; most hosts have one. |
//! | manager | What hands out a cluster's resources, such as YARN or Kubernetes. |
//! | transport | The code that talks to a manager, in one of three [views](message::View). |
//! | container | Resources on one host that the manager has granted, such as a pod. |
//! | worker | The process that an application runs in a container. |
//! | executor | A job's container and process, as a [`cluster::JobMaster`] sees them. |
//! | profile | One kind of worker: its size, its task slots and what it runs. |
//! | target | How many workers of a profile are wanted. |
//! | ask | A request to the manager for containers. A *grant* answers it. |
//! | task | A piece of work. Each try at it is an *attempt*. |
//! | command | A task that is a process in a container of its own. |
//! | gang | Tasks or executors that start together or not at all. |
//! | hold | Data on a worker that is still needed, so that the worker must stay. |
//! | incarnation | One run of the caller's process. Its number goes into ids, to keep them unique. |
//! | [`Driver`](transport::Driver) | The type that moves messages to and from a transport. |
//! | driver process | The process that directs an application or a job, as in Spark. |
//!
//! # The run loop
//!
//! Inputs are methods, and outputs are polled. Report as much as you like, then step once. A
//! [`Driver`](transport::Driver) carries messages between a transport and the layer that decides.
//! It never blocks and has no loop of its own, so the same four steps serve a thread, a callback or
//! an async task:
//!
//! ```
//! use std::time::{Duration, Instant};
//! use wharfinger::Time;
//! use wharfinger::app::{Application, ApplicationConfig, Work};
//! use wharfinger::task::Task;
//! use wharfinger::transport::Driver;
//! # use wharfinger::transport::{Provisioned, Provisioner};
//! # struct Pool;
//! # impl Provisioner for Pool {
//! #     fn create(&mut self, _: &wharfinger::message::Create) -> Result<(), Box<dyn std::error::Error>> { Ok(()) }
//! #     fn stop(&mut self, _: wharfinger::WorkerId) {}
//! # }
//! # let transport = Provisioned::new(Pool);
//!
//! let origin = Instant::now();
//! let mut driver = Driver::new(transport);
//! let mut app = Application::new(ApplicationConfig::new())?;
//! app.submit(Time::ZERO, Task::new(1))?;
//! app.finish_when_done();
//!
//! while app.final_report().is_none() {
//!     let now = Time::from(origin.elapsed());
//!     driver.step(now, &mut app); // 1. Take in events, decide, and send.
//!     while let Some(work) = app.poll_work() { // 2. Carry out what must be done.
//!         if let Work::Start(start) = work {
//!             app.succeeded(now, start.attempt());
//!         }
//!     }
//!     while let Some(notice) = app.poll_notice() { // 3. Read the notices: results come here.
//!         println!("{notice}");
//!     }
//!     let wake_at = driver.poll_timeout(&app); // 4. Sleep until then, or until the waker is woken.
//!     std::thread::park_timeout(wake_at.map_or(Duration::ZERO, |at| at.since(now)));
//! }
//! # Ok::<(), wharfinger::Error>(())
//! ```
//!
//! A transport that does I/O calls the [waker](transport::Driver::set_waker) when an event arrives.
//! When nothing seems to happen, `explain` says what each layer is waiting for.
//!
//! # Actions and notices
//!
//! You must carry out every *action* and every piece of [`Work`](app::Work), so those wait until
//! you poll them. A *notice* reports what has happened. The library works whether or not you read
//! notices, and drops the oldest if thousands pile up. But your program may depend on some of them.
//! In these cases, read all notices after each step:
//!
//! | If you | Read |
//! |---|---|
//! | need the result of each task | [`task::TaskNotice::Ended`] |
//! | keep data on workers with `hold` | [`task::TaskNotice::HoldsLost`], to make that data again |
//! | place your own tasks on workers | [`allocator::Notice`]: `Started`, `Draining` and `Ended` |
//! | use an allocator without a master | [`allocator::Notice::BudgetSpent`], after which it has shut down |
//!
//! # Time
//!
//! [`Time`] is an argument: the time since any origin that you choose. If it runs backwards, the
//! latest value stands. A test passes each `poll_timeout` straight back, and runs hours in
//! microseconds. Waking early or twice does no harm.
//!
//! # Errors and panics
//!
//! No input panics. A bad value is an [`Error`] that names the value and the rule, and nothing has
//! changed then. A report that is repeated, late or about something unknown is no error, since
//! real clusters send those. The answers of your own policies are checked and corrected; a panic
//! inside one passes through.
//!
//! # Features
//!
//! All are on by default. `serde` loads settings and writes snapshots. `parking_lot` adds a shared
//! handle for callers whose callbacks come on several threads. `sim` adds a cluster on virtual
//! time, fault simulation and a conformance kit for transports.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod allocator;
pub mod app;
pub mod cluster;
pub mod device;
pub mod failure;
pub mod locality;
mod model;
pub mod request;
pub mod share;
#[cfg(feature = "sim")]
pub mod sim;
mod support;
pub mod task;
pub mod transport;

#[cfg(feature = "serde")]
pub use model::units::duration as serde_duration;
pub use model::{
    Bytes, ClusterLimits, ContainerId, DeviceAddresses, Error, ErrorKind, Exit, ExitCause, HostId,
    HostName, Locality, MAX_NAME_LEN, NodeId, OfferId, PolicyState, Profile, ProfileId, RackId,
    RackName, Resources, Time, Topology, WorkerId, launch, message,
};

/// Compiles and runs every snippet of the manual.
#[cfg(all(doctest, feature = "sim", feature = "serde", feature = "parking_lot"))]
mod manual {
    #[doc = include_str!("../docs/allocator.md")]
    mod allocator {}
    #[doc = include_str!("../docs/application.md")]
    mod application {}
    #[doc = include_str!("../docs/cluster.md")]
    mod cluster {}
    #[doc = include_str!("../docs/configuration.md")]
    mod configuration {}
    #[doc = include_str!("../docs/embedded.md")]
    mod embedded {}
    #[doc = include_str!("../docs/failures.md")]
    mod failures {}
    #[doc = include_str!("../docs/launching.md")]
    mod launching {}
    #[doc = include_str!("../docs/packing.md")]
    mod packing {}
    #[doc = include_str!("../docs/policies.md")]
    mod policies {}
    #[doc = include_str!("../docs/queries.md")]
    mod queries {}
    #[doc = include_str!("../docs/sharing.md")]
    mod sharing {}
    #[doc = include_str!("../docs/tasks.md")]
    mod tasks {}
    #[doc = include_str!("../docs/transports.md")]
    mod transports {}
}
