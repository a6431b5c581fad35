//! The [`RequestBuilder`] trait.

use std::fmt;

use super::{AskTable, Demand};
use crate::model::{Error, HostId, PolicyState, Time};

/// Turns targets, preferences and what is held into asks.
///
/// A builder says how many containers it wants and on which hosts. The [`AskTable`] derives the
/// rack rows, caps the counts at what is missing, and works out what has to be sent.
///
/// # Implementing it
///
/// ```
/// use wharfinger::allocator::{Allocator, AllocatorConfig, DefaultAllocator, Policies};
/// use wharfinger::message::{Action, Request};
/// use wharfinger::request::{AskTable, Demand, RequestBuilder};
/// use wharfinger::{Locality, Profile, ProfileId, Time};
///
/// /// Asks for at most two containers of a profile at a time, on any host.
/// #[derive(Debug)]
/// struct TwoAtATime;
///
/// impl RequestBuilder for TwoAtATime {
///     fn plan(&mut self, _now: Time, demand: &Demand, table: &mut AskTable) {
///         for changed in demand.changed() {
///             let rows = table.rows_mut(changed.profile().id(), Locality::Anywhere);
///             rows.set_total(changed.shortfall().min(2));
///         }
///     }
/// }
///
/// let policies = Policies::new().with_request_builder(TwoAtATime);
/// let mut allocator = DefaultAllocator::with_policies(AllocatorConfig::default(), policies)?;
/// allocator.define(Time::ZERO, Profile::default())?;
/// allocator.set_target(Time::ZERO, ProfileId::DEFAULT, 100)?;
///
/// let action = allocator.poll_action(Time::ZERO);
/// let Some(Action::Request(Request::Update(batch))) = action else { panic!() };
/// assert_eq!(batch.asks()[0].count(), 2);
/// # Ok::<(), wharfinger::Error>(())
/// ```
///
/// # Calling one without an allocator
///
/// ```
/// use wharfinger::message::Location;
/// use wharfinger::request::{AskTable, DefaultRequestBuilder, Demand, Preferences, RequestBuilder};
/// use wharfinger::{Profile, ProfileId, Time};
///
/// let mut demand = Demand::new();
/// demand.define(Profile::default())?;
/// demand.set_target(ProfileId::DEFAULT, 3)?;
/// demand.set_preferences(ProfileId::DEFAULT, &Preferences::weights([("a", 2), ("b", 1)]))?;
///
/// let mut table = AskTable::new();
/// DefaultRequestBuilder::default().plan(Time::ZERO, &demand, &mut table);
/// let asks = table.take_changes(&mut demand);
/// let count = |at| asks.iter().find(|ask| *ask.location() == at).map(|ask| ask.count());
/// assert_eq!(count(Location::Host("a".into())), Some(2));
/// assert_eq!(count(Location::Anywhere), Some(3));
/// # Ok::<(), wharfinger::Error>(())
/// ```
pub trait RequestBuilder: fmt::Debug {
    /// Brings `table` up to date. It is called when [`Demand::changed`] has something, and at
    /// [`poll_timeout`](Self::poll_timeout). Rows that are not set keep their counts.
    fn plan(&mut self, now: Time, demand: &Demand, table: &mut AskTable);

    /// When to plan again even if nothing changes.
    fn poll_timeout(&self) -> Option<Time> {
        None
    }

    /// The host ids that it has kept from earlier calls. The allocator forgets hosts that are long
    /// gone and gives their ids to new ones, but never these. By default it is `None`, which says that
    /// it may have kept any, so that no host is forgotten. A builder that keeps no ids should return
    /// an empty list.
    fn hosts_in_use(&self) -> Option<Vec<HostId>> {
        None
    }

    /// The state to keep across a restart. By default there is none. After a restore the table is
    /// empty and every profile counts as changed.
    fn save(&self, _now: Time) -> PolicyState {
        PolicyState::default()
    }

    /// Restores what [`save`](Self::save) returned.
    ///
    /// # Errors
    /// The state is damaged, or is another policy's.
    fn restore(&mut self, _now: Time, state: &PolicyState) -> Result<(), Error> {
        state.check("", 0)
    }
}
