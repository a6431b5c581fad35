//! Orders that have been decided and not yet polled.
//!
//! Invariant: no order to start a worker comes out after that worker has ended.

use std::collections::VecDeque;
use std::time::Duration;

use super::books::{Books, PREFETCH};
use super::ledger::{ContainerKey, Ledger, State};
use crate::model::message::{Launch, Request, Stop};

#[derive(Debug, Default)]
pub(super) struct Outbox {
    requests: VecDeque<Request>,
    stops: VecDeque<Stop>,
    /// Launches are built when they are polled, so that a large batch of grants is not held twice.
    launches: VecDeque<ContainerKey>,
}

impl Outbox {
    pub(super) fn request(&mut self, request: Request) {
        self.requests.push_back(request);
    }

    pub(super) fn stop(&mut self, stop: Stop) {
        self.stops.push_back(stop);
    }

    #[inline]
    pub(super) fn launch(&mut self, key: ContainerKey) {
        self.launches.push_back(key);
    }

    pub(super) fn drop_deletes(&mut self) {
        self.requests.retain(|request| !matches!(request, Request::Delete(_)));
    }

    #[inline]
    pub(super) fn has_requests(&self) -> bool {
        !self.requests.is_empty()
    }

    pub(super) fn has_orders_for_nodes(&self) -> bool {
        !self.stops.is_empty() || !self.launches.is_empty()
    }

    #[inline]
    pub(super) fn next_stop(&mut self) -> Option<Stop> {
        self.stops.pop_front()
    }

    pub(super) fn next_request(&mut self, ledger: &Ledger) -> Option<Request> {
        let is_live = |worker| ledger.find_worker(worker).is_some();
        loop {
            match self.requests.pop_front()? {
                Request::Create(create) if !is_live(create.worker) => {}
                Request::Accept { offer, mut launches, more_offers, filter } => {
                    launches.retain(|launch| is_live(launch.worker));
                    if !launches.is_empty() {
                        return Some(Request::accept_all(offer, more_offers, launches, filter));
                    }
                    more_offers.into_iter().for_each(|id| {
                        self.requests.push_front(Request::decline(id, Duration::ZERO))
                    });
                    return Some(Request::decline(offer, Duration::ZERO));
                }
                request => return Some(request),
            }
        }
    }

    #[inline]
    pub(super) fn next_launch(&mut self, books: &mut Books) -> Option<Launch> {
        loop {
            // The container may have ended since, and its key may be another's by now.
            let key = self.launches.pop_front()?;
            if self.launches.len().is_multiple_of(PREFETCH) {
                books.prefetch(self.launches.iter().copied().take(PREFETCH));
            }
            let entry = books.ledger().get(key);
            if entry.is_some_and(|it| it.state() == State::Starting && !it.history.launched)
                && !books.is_reserved(key)
            {
                return books.launch(key);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::books::tests::{running, wanting};
    use super::*;
    use crate::model::message::StopReason;

    #[test]
    fn an_accept_whose_workers_have_all_ended_becomes_a_decline() {
        let ((mut books, profile), mut outbox) = (wanting(1), Outbox::default());
        let key = running(&mut books, profile);
        outbox.request(Request::accept("offer".into(), Vec::from_iter(books.launch(key))));
        books.dismiss(key, StopReason::Requested);
        let decline = Request::decline("offer".into(), Duration::ZERO);
        assert_eq!(outbox.next_request(books.ledger()), Some(decline));
    }
}
