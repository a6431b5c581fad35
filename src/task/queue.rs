//! The waiting tasks of one shape, in a line for each place that they would go to.

use std::collections::BTreeSet;
use std::mem;

use super::UnplaceableReason;
use super::fleet::{Fleet, Need, Scope};
use super::line::Line;
use super::shape::{Avoid, Shape};
use super::table::Key;
use crate::model::{Map, Time};

/// Whether any worker could run a queue's tasks or a gang, as of one epoch of the fleet.
#[derive(Clone, Debug)]
pub(super) struct Outlook {
    pub(super) epoch: Option<u64>,
    pub(super) avoid: Avoid,
    /// What is in the way, and when to give up.
    pub(super) stuck: Option<(UnplaceableReason, Time)>,
}

impl Default for Outlook {
    fn default() -> Self {
        Self { epoch: None, avoid: Avoid::Hosts, stuck: None }
    }
}

impl Outlook {
    pub(super) fn reason(&self) -> Option<&UnplaceableReason> {
        self.stuck.as_ref().map(|(reason, _)| reason)
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.stuck.as_ref().map(|&(_, deadline)| deadline)
    }

    /// Records what is in the way now. Only a profile that can be served again puts a deadline
    /// off, and releasing workers that were of no use does not hide why they were not.
    pub(super) fn set(&mut self, found: Option<(UnplaceableReason, Time)>) {
        self.stuck = match (self.stuck.take(), found) {
            (
                Some((
                    old @ (UnplaceableReason::TooLarge | UnplaceableReason::FailedEverywhere),
                    at,
                )),
                Some((UnplaceableReason::NoWorkers, _)),
            ) => Some((old, at)),
            (Some((UnplaceableReason::Unservable(_), _)), Some(new))
                if !matches!(new.0, UnplaceableReason::Unservable(_)) =>
            {
                Some(new)
            }
            (Some((_, old)), Some((reason, new))) => Some((reason, old.min(new))),
            (_, found) => found,
        };
    }
}

impl<'a> Need<'a> {
    pub(super) fn of_queue((shape, queue): (&'a Shape, &Queue)) -> Self {
        Self { shape, avoid: queue.outlook.avoid, gang: None }
    }
}

#[derive(Debug, Default)]
struct Lane {
    line: Line<Key>,
    stirred: bool,
}

#[derive(Debug, Default)]
pub(super) struct Queue {
    pub(super) waiting: u64,
    lanes: Map<Scope, Lane>,
    /// The scopes that gained a task or some room since the last binding. No other can bind.
    stirred: Vec<Scope>,
    /// Whether no open worker fitted at the last try, so that only freed ones need a look.
    pub(super) exhausted: bool,
    pub(super) outlook: Outlook,
    /// When retries stop passing over the places where they failed.
    pub(super) shun_until: Option<Time>,
}

impl Queue {
    /// The scope whose line has every task of the queue.
    pub(super) const ALL: Scope = Scope::Eager;

    pub(super) fn file(&mut self, scope: Scope, key: Key, live: impl Fn(Key) -> bool) {
        let lane = self.lanes.entry(scope).or_default();
        lane.line.push(key, live);
        if !mem::replace(&mut lane.stirred, true) {
            self.stirred.push(scope);
        }
    }

    pub(super) fn line(&mut self, scope: Scope) -> Option<&mut Line<Key>> {
        self.lanes.get_mut(&scope).map(|lane| &mut lane.line)
    }

    /// The first task that would go to `scope`.
    pub(super) fn first(&mut self, scope: Scope, live: impl Fn(Key) -> bool) -> Option<Key> {
        let first = self.line(scope).and_then(|line| line.first(live));
        self.exhausted &= first.is_some() || scope != Scope::Everywhere;
        first
    }

    /// The places in the line of `scope`, live or not, in no order.
    pub(super) fn keys(&self, scope: Scope) -> impl Iterator<Item = Key> {
        self.lanes.get(&scope).into_iter().flat_map(|lane| lane.line.iter())
    }

    /// Has the next binding try every scope and every worker.
    pub(super) fn stir_all(&mut self) {
        self.exhausted = false;
        for (&scope, lane) in &mut self.lanes {
            if !mem::replace(&mut lane.stirred, true) {
                self.stirred.push(scope);
            }
        }
    }

    /// Takes the scopes in which a task might start now, given the workers that were `freed`.
    pub(super) fn take_stirred(&mut self, fleet: &Fleet, freed: &BTreeSet<u32>) -> Vec<Scope> {
        if freed.len() > self.lanes.len() {
            self.stir_all();
        } else {
            for scope in freed.iter().flat_map(|&worker| fleet.workers[worker].scopes()) {
                let lane = self.lanes.get_mut(&scope);
                if lane.is_some_and(|lane| !mem::replace(&mut lane.stirred, true)) {
                    self.stirred.push(scope);
                }
            }
        }
        let mut scopes = mem::take(&mut self.stirred);
        scopes.retain(|scope| {
            self.lanes.entry(*scope).or_default().stirred = false;
            !fleet.open(*scope).is_empty()
        });
        scopes
    }
}
