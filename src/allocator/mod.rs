//! Keeps a target number of workers running, near their data and away from bad hosts.
//!
//! You define a [`Profile`](crate::Profile), set its target, and pass in the manager's events. The
//! [`DefaultAllocator`] tracks every container, and returns the [actions](crate::message::Action)
//! that make up the difference: asks, launches and releases. It leaves three decisions to its
//! [`Policies`]: what to ask for, which grants to use, and whose fault an exit is.
//!
//! It does not register with the manager, schedule heartbeats or know of tasks. Take an
//! [`ApplicationMaster`](crate::app::ApplicationMaster) for the first two, and an
//! [`Application`](crate::app::Application) for all three. To wrap or replace it, implement
//! [`Allocator`].
//!
//! ```
//! use wharfinger::allocator::{Allocator, DefaultAllocator};
//! use wharfinger::message::{Action, BatchOutcome, Event, Grant, LaunchResult, Request};
//! use wharfinger::request::Preferences;
//! use wharfinger::{Profile, ProfileId, Time};
//!
//! let (now, profile) = (Time::ZERO, ProfileId::DEFAULT);
//! let mut allocator = DefaultAllocator::default();
//! allocator.define(now, Profile::default())?;
//! allocator.set_preferences(now, profile, Preferences::weights([("near", 1)]))?;
//! allocator.set_target(now, profile, 1)?;
//!
//! // The manager grants one container too many. The one beside the data is used.
//! allocator.handle_event(now, Event::Granted(Grant::new("c1", profile, "far")))?;
//! allocator.handle_event(now, Event::Granted(Grant::new("c2", profile, "near")))?;
//!
//! while let Some(action) = allocator.poll_action(now) {
//!     let answer = match action {
//!         Action::Request(Request::Update(batch)) => {
//!             assert_eq!(batch.releases(), ["c1".into()]);
//!             Event::Answered(batch.id(), BatchOutcome::Applied)
//!         }
//!         Action::Launch(launch) => {
//!             Event::Launched(launch.container().clone(), LaunchResult::Accepted)
//!         }
//!         _ => continue,
//!     };
//!     allocator.handle_event(now, answer)?;
//! }
//! assert_eq!(allocator.explain(profile).counts().running(), 1);
//! # Ok::<(), wharfinger::Error>(())
//! ```

mod config;
mod contract;
mod default;
mod explanation;
mod input;
mod metrics;
mod notice;
mod policies;
pub(crate) mod rows;
mod snapshot;
mod worker;

pub use config::AllocatorConfig;
pub use contract::Allocator;
pub use default::DefaultAllocator;
pub use explanation::{Explanation, Wait};
pub use input::Input;
pub use metrics::{Counts, Metrics};
pub use notice::Notice;
pub use policies::Policies;
pub use snapshot::AllocatorSnapshot;
pub use worker::{Worker, WorkerState};

pub use crate::model::Command;
