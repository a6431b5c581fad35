//! What passes between an allocator and a transport: [`Action`]s go out and [`Event`]s come in.
//!
//! A manager has one of three [`View`]s, and each view uses a part of the messages:
//!
//! | View | To get a worker | The manager answers | To end one |
//! |---|---|---|---|
//! | ask | [`Batch::asks`], then [`Action::Launch`] | [`Event::Granted`], then [`Event::Launched`] | [`Action::Stop`] and [`Batch::releases`] |
//! | create | [`Request::Create`] | [`Event::Granted`] if it names hosts, then [`Event::Launched`] | [`Request::Delete`] |
//! | offer | [`Request::Accept`], after [`Event::Offered`] | [`Event::Launched`] | [`Request::Delete`] |
//!
//! In every view each [`Request::Update`] is answered by one [`Event::Answered`], and each
//! container's end by an [`Event::Exited`]. Events may repeat, come late, or name unknown
//! containers.
//!
//! You need these types to write a transport. This is the core of one for the create view, whose
//! workers start at once:
//!
//! ```
//! use wharfinger::message::{BatchOutcome, Create, Event, LaunchResult, Request, Session, View};
//! use wharfinger::{Exit, ExitCause, Profile, WorkerId};
//!
//! fn answer(request: Request) -> Option<Event> {
//!     Some(match request {
//!         Request::Register(_) => Event::Registered(Session::new(View::Create)),
//!         Request::Update(batch) => Event::Answered(batch.id(), BatchOutcome::Applied),
//!         Request::Create(create) => Event::Launched(create.container(), LaunchResult::Accepted),
//!         Request::Delete(stop) => {
//!             Event::Exited(stop.container().clone(), Exit::new(ExitCause::Released))
//!         }
//!         Request::Finish(_) => Event::Finished,
//!         _ => return None,
//!     })
//! }
//!
//! let create = Create::new(WorkerId::new(1, 1), Profile::default());
//! assert!(matches!(answer(Request::Create(create)), Some(Event::Launched(..))));
//! ```

mod action;
mod batch;
mod event;
mod grant;
mod node;
mod offer;
mod session;
mod start;

pub use action::{Action, Request, Stop, StopReason};
pub(crate) use batch::BatchBody;
pub use batch::{Ask, Batch, BatchId, BatchItem, BatchOutcome, Location};
pub use event::{Event, LaunchResult, ListId, Preemption};
pub(crate) use grant::Details;
pub use grant::{Grant, Secret};
pub use node::{NodeState, NodeUpdate};
pub use offer::Offer;
pub use session::{FinalReport, FinalStatus, Registration, Session, TransportError, View};
pub use start::{Create, Launch};
