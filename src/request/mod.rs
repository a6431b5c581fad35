//! Works out which containers to ask the manager for, and on which hosts.
//!
//! A [`Demand`] holds each profile's target, its [`Preferences`] and the workers that it already
//! has. A [`RequestBuilder`] writes what is missing into an [`AskTable`], which yields only the
//! rows that the manager has not been sent. Workers that are still starting count as held, so none
//! is asked for twice. A *wish* is a request for a container on one particular host.
//!
//! An allocator does all this for you, and most callers need only [`Preferences`] and
//! [`RequestConfig`]. The parts also work alone:
//!
//! ```
//! use wharfinger::message::Location;
//! use wharfinger::request::{AskTable, DefaultRequestBuilder, Demand, RequestBuilder};
//! use wharfinger::{Profile, ProfileId, Time};
//!
//! let mut demand = Demand::new();
//! demand.define(Profile::default())?;
//! demand.set_target(ProfileId::DEFAULT, 5)?;
//! let host = demand.add_host(&"a".into())?;
//! demand.set_held(ProfileId::DEFAULT, host, 1, 1)?; // One worker is starting, and one runs.
//!
//! let mut table = AskTable::new();
//! DefaultRequestBuilder::default().plan(Time::ZERO, &demand, &mut table);
//! let asks = table.take_changes(&mut demand);
//! assert_eq!((asks[0].location(), asks[0].count()), (&Location::Anywhere, 3));
//! assert!(table.take_changes(&mut demand).is_empty());
//! # Ok::<(), wharfinger::Error>(())
//! ```

mod builder;
mod default;
mod demand;
mod paged;
mod preferences;
mod table;

pub use builder::RequestBuilder;
pub use default::{DefaultRequestBuilder, RequestConfig};
pub use demand::{Demand, ProfileDemand};
pub use preferences::Preferences;
pub(crate) use preferences::Wishes;
pub use table::{AskRows, AskTable};
