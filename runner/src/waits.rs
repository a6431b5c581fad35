//! Who waits for which end.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_channel::oneshot;
use wharfinger::task::Outcome;

use crate::Error;

/// How many of the latest outcomes are remembered, for a caller that asks after the end.
const REMEMBERED: usize = 65_536;

/// A result that is still to come. Await it on any runtime, or [`wait`](Self::wait) for it.
#[derive(Debug)]
#[must_use = "it does nothing unless it is awaited or waited for"]
pub struct Pending<T>(oneshot::Receiver<Result<T, Error>>);

pub(crate) type Answer<T> = oneshot::Sender<Result<T, Error>>;

impl<T> Pending<T> {
    pub(crate) fn new() -> (Answer<T>, Self) {
        let (answer, pending) = oneshot::channel();
        (answer, Self(pending))
    }

    /// Blocks until the result is there. In one of the runner's callbacks it would block for ever.
    ///
    /// # Errors
    /// What was asked for is unknown, or the runner has failed or gone.
    pub fn wait(self) -> Result<T, Error> {
        pollster::block_on(self)
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context).map(|answer| answer.unwrap_or(Err(Error::Gone)))
    }
}

/// The waits for tasks, or those for groups.
#[derive(Debug)]
pub(crate) struct Waits<Id> {
    waiting: HashMap<Id, Vec<Answer<Outcome>>>,
    /// Those that may be for something that has ended already, or was never there.
    unchecked: Vec<Id>,
    outcomes: HashMap<Id, Outcome>,
    oldest_first: VecDeque<Id>,
}

impl<Id> Default for Waits<Id> {
    fn default() -> Self {
        let (waiting, unchecked, outcomes, oldest_first) = Default::default();
        Self { waiting, unchecked, outcomes, oldest_first }
    }
}

impl<Id: Copy + Eq + Hash> Waits<Id> {
    pub(crate) fn add(&mut self, id: Id, answer: Answer<Outcome>) {
        self.waiting.entry(id).or_default().push(answer);
        self.unchecked.push(id);
    }

    pub(crate) fn ended(&mut self, id: Id, outcome: &Outcome) {
        self.answer(id, &Ok(outcome.clone()));
        if self.outcomes.insert(id, outcome.clone()).is_none() {
            self.oldest_first.push_back(id);
        }
        if self.oldest_first.len() > REMEMBERED {
            self.oldest_first.pop_front().map(|oldest| self.outcomes.remove(&oldest));
        }
    }

    /// Has every wait checked again, since some ends went unheard.
    pub(crate) fn doubt_all(&mut self) {
        self.unchecked.extend(self.waiting.keys());
    }

    /// Answers the new waits whose task or group is not live: with its remembered outcome, or else
    /// with `otherwise`. Call it only after all ends so far have been recorded.
    pub(crate) fn check(
        &mut self,
        is_live: impl Fn(Id) -> bool,
        otherwise: impl Fn(Id) -> Result<Outcome, Error>,
    ) {
        for id in std::mem::take(&mut self.unchecked).into_iter().filter(|&id| !is_live(id)) {
            self.answer(id, &self.outcomes.get(&id).cloned().map_or_else(|| otherwise(id), Ok));
        }
    }

    fn answer(&mut self, id: Id, result: &Result<Outcome, Error>) {
        // Whoever asked may no longer be waiting.
        self.waiting
            .remove(&id)
            .into_iter()
            .flatten()
            .for_each(|answer| drop(answer.send(result.clone())));
    }
}
