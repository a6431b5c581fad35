//! Which zone, block, rack or host each node is in, and the tightest that holds a gang.
//!
//! A domain is its whole path, so rack `r1` in two blocks is two racks.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::ask::Span;
use super::seating::{Seat, seat};
use super::sketch::{Sketch, Spot};
use crate::cluster::Node;
use crate::cluster::books::Books;
use crate::model::{Map, grown};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Domain {
    number: u32,
    /// Nodes that lack a level's label are filed together, but are no domain of it.
    is_named: bool,
}

#[derive(Debug, Default)]
pub(super) struct Domains {
    /// For each slot, its domain at each level. It is empty while it is out of date.
    paths: Vec<SmallVec<[Domain; 4]>>,
    levels: usize,
}

/// The value of the node's label `level=value`. Failing that, its own rack and host serve.
fn domain_name<'a>(node: &'a Node, level: &str) -> Option<&'a str> {
    let labelled = node.labels().find_map(|label| label.strip_prefix(level)?.strip_prefix('='));
    labelled.or_else(|| match level {
        "rack" => node.rack().map(|rack| rack.as_str()),
        "host" => Some(node.host().as_str()),
        _ => None,
    })
}

impl Domains {
    /// Call it when a node or the levels have changed.
    pub(super) fn outdate(&mut self) {
        self.paths.clear();
    }

    /// Call it before any query about an ask that has a span.
    pub(super) fn update(&mut self, books: &Books, levels: &[String]) {
        if !self.paths.is_empty() {
            return;
        }
        self.levels = levels.len();
        let mut numbers = Map::default();
        for slot in books.slots() {
            let mut parent = None;
            for level in levels {
                let name = domain_name(&books.live(slot).node, level);
                let next = numbers.len() as u32;
                let number = *numbers.entry((parent, name)).or_insert(next);
                grown(&mut self.paths, slot as usize)
                    .push(Domain { number, is_named: name.is_some() });
                parent = Some(number);
            }
        }
    }

    /// Splits `items` by the domain of their slot at `level`, and drops those that have none.
    pub(super) fn split<T>(
        &self,
        level: usize,
        items: impl IntoIterator<Item = T>,
        slot: impl Fn(&T) -> u32,
    ) -> Vec<Vec<T>> {
        let groups = self.group(level, items, slot).into_iter();
        groups.filter(|(domain, _)| domain.is_named).map(|(_, items)| items).collect()
    }

    pub(super) fn are_together(&self, level: usize, slot: u32, other: u32) -> bool {
        self.paths[slot as usize][level] == self.paths[other as usize][level]
    }

    fn group<T>(
        &self,
        level: usize,
        items: impl IntoIterator<Item = T>,
        slot: impl Fn(&T) -> u32,
    ) -> BTreeMap<Domain, Vec<T>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for item in items {
            groups.entry(self.paths[slot(&item) as usize][level]).or_default().push(item);
        }
        groups
    }

    /// Seats `sketch` in the tightest domain that holds it: at the preferred level if it can, and
    /// else at each wider one, as far as `span` allows.
    pub(super) fn seat(&self, sketch: &Sketch<'_>, span: Span) -> Option<Vec<Seat>> {
        let (parts, spots) = (sketch.parts(), sketch.roomy());
        let Some(narrowest) = span.required.max(span.preferred) else { return seat(sketch, spots) };
        // Room is counted in members of the largest kind, of which any other takes no more.
        let part = (0..parts.len()).max_by_key(|&part| parts[part].request.resources())?;
        let members = parts.iter().map(|part| u64::from(part.units)).sum();
        let within = |spots, level| {
            let mut ordered = Vec::new();
            self.order(spots, level, (part, members), &mut ordered);
            seat(sketch, ordered)
        };
        let is_allowed = |spot: &&Spot| {
            span.required.is_none_or(|it| self.paths[spot.slot as usize][it].is_named)
        };
        let in_one_domain = (span.required.unwrap_or(0)..=narrowest).rev().find_map(|level| {
            let mut domains =
                self.split(level, spots.iter().copied().filter(is_allowed), |spot| spot.slot);
            domains.retain(|spots| {
                parts.iter().enumerate().all(|(at, it)| room(spots, at) >= it.units.into())
            });
            domains.sort_by_cached_key(|spots| room(spots, part));
            domains.into_iter().find_map(|spots| within(spots, level + 1))
        });
        in_one_domain.or_else(|| span.required.is_none().then(|| within(spots, 0))?)
    }

    /// Lists `spots` so that filling them in order uses the fewest domains at `level`, and then at
    /// each below it: the roomiest first, and last the tightest that holds the remainder.
    fn order<'a>(
        &self,
        spots: Vec<&'a Spot>,
        level: usize,
        (part, mut wanted): (usize, u64),
        ordered: &mut Vec<&'a Spot>,
    ) {
        if spots.len() == 1 || wanted == 0 {
            return ordered.extend(spots);
        }
        let children: Vec<_> = match level < self.levels {
            true => self.group(level, spots, |spot| spot.slot).into_values().collect(),
            false => spots.into_iter().map(|spot| vec![spot]).collect(),
        };
        let mut children: Vec<_> =
            children.into_iter().map(|spots| (room(&spots, part), spots)).rev().collect();
        children.sort_by_key(|(room, _)| *room);
        while !children.is_empty() {
            let tightest = children.partition_point(|(room, _)| *room < wanted);
            let at = if wanted == 0 { children.len() } else { tightest };
            let (room, spots) = children.remove(at.min(children.len() - 1));
            self.order(spots, level + 1, (part, wanted.min(room)), ordered);
            wanted = wanted.saturating_sub(room);
        }
    }

    /// The most members of `sketch` that one domain at `level`, or else the cluster, has room for,
    /// if each kind is counted alone.
    pub(super) fn most_members(&self, sketch: &Sketch<'_>, level: Option<usize>) -> u64 {
        let domains = match level {
            Some(level) => self.split(level, sketch.roomy(), |spot| spot.slot),
            None => vec![sketch.roomy()],
        };
        let members = |spots: &Vec<_>| {
            sketch
                .parts()
                .iter()
                .enumerate()
                .map(|(at, it)| room(spots, at).min(it.units.into()))
                .sum()
        };
        domains.iter().map(members).max().unwrap_or(0)
    }
}

fn room(spots: &[&Spot], part: usize) -> u64 {
    spots.iter().map(|spot| u64::from(spot.room(part))).sum()
}
