//! Exact amounts of every resource, fractions of devices included.

use std::sync::Arc;

use crate::model::{Bytes, OrderedSet, Resources, Share};

/// A resource's number: cores, memory, and then the named ones as they were first seen.
pub(super) type Resource = u32;

const CORES: Resource = 0;
const MEMORY: Resource = 1;
const FIRST_NAMED: Resource = 2;

/// Thousandths of a core, bytes, and [parts](Share::PARTS) of named resources.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Amounts {
    /// The cores and the memory, which nearly all work has, need no search.
    plain: [u128; FIRST_NAMED as usize],
    /// Sorted by resource, with no zero.
    named: Vec<(Resource, u128)>,
}

impl Amounts {
    pub(crate) fn of_millicores(millicores: u64) -> Self {
        Self { plain: [millicores.into(), 0], named: Vec::new() }
    }

    #[inline]
    pub(super) fn get(&self, resource: Resource) -> u128 {
        match self.plain.get(resource as usize) {
            Some(&amount) => amount,
            None => self.find(resource).map_or(0, |at| self.named[at].1),
        }
    }

    /// The amounts that are not zero.
    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = (Resource, u128)> {
        let plain = [(CORES, self.get(CORES)), (MEMORY, self.get(MEMORY))];
        plain.into_iter().filter(|&(_, amount)| amount > 0).chain(self.named.iter().copied())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    #[inline]
    pub(crate) fn add(&mut self, other: &Self) {
        self.plain = [0, 1].map(|at| self.plain[at].saturating_add(other.plain[at]));
        other.named.iter().for_each(|&(resource, amount)| self.raise(resource, amount));
    }

    #[inline]
    pub(crate) fn add_times(&mut self, other: &Self, count: u32) {
        if count == 1 { self.add(other) } else { self.add(&other.times(count)) }
    }

    /// Stops at zero.
    #[inline]
    pub(crate) fn subtract(&mut self, other: &Self) {
        self.plain = [0, 1].map(|at| self.plain[at].saturating_sub(other.plain[at]));
        for &(resource, amount) in &other.named {
            match self.find(resource) {
                Ok(at) if self.named[at].1 > amount => self.named[at].1 -= amount,
                Ok(at) => drop(self.named.remove(at)),
                Err(_) => {}
            }
        }
    }

    #[inline]
    pub(crate) fn times(&self, count: u32) -> Self {
        let scale = |amount: u128| amount.saturating_mul(count.into());
        let named = self.named.iter().filter(|_| count > 0).map(|&(it, own)| (it, scale(own)));
        Self { plain: self.plain.map(scale), named: named.collect() }
    }

    pub(crate) fn fits_within(&self, room: &Self) -> bool {
        self.iter().all(|(resource, amount)| amount <= room.get(resource))
    }

    /// Raises each amount to that of `floor`.
    pub(super) fn cover(&mut self, floor: &Self) {
        for (resource, amount) in floor.iter() {
            self.raise(resource, amount.saturating_sub(self.get(resource)));
        }
    }

    #[inline]
    fn raise(&mut self, resource: Resource, amount: u128) {
        if let Some(plain) = self.plain.get_mut(resource as usize) {
            return *plain = plain.saturating_add(amount);
        }
        match self.find(resource) {
            Ok(at) => self.named[at].1 = self.named[at].1.saturating_add(amount),
            Err(at) if amount > 0 => self.named.insert(at, (resource, amount)),
            Err(_) => {}
        }
    }

    fn find(&self, named: Resource) -> Result<usize, usize> {
        self.named.binary_search_by_key(&named, |&(resource, _)| resource)
    }
}

/// The numbers of the named resources.
#[derive(Clone, Debug, Default)]
pub(super) struct Names(OrderedSet<Arc<str>>);

impl Names {
    /// `resources`, and so many parts of each of `devices`.
    #[inline]
    pub(super) fn measure<'a>(
        &mut self,
        resources: &'a Resources,
        devices: impl IntoIterator<Item = (&'a str, u128)>,
    ) -> Amounts {
        let mut amounts = Amounts::of_millicores(resources.millicores());
        amounts.raise(MEMORY, resources.memory().get().into());
        let named = resources.all_named().map(|(name, count)| (name, in_parts(count)));
        for (name, parts) in named.chain(devices) {
            amounts.raise(self.number(name), parts);
        }
        amounts
    }

    /// The bounds of a limit, which unlike amounts may be zero.
    pub(super) fn bounds(&mut self, limit: &super::Limit) -> Vec<(Resource, u128)> {
        let cores = limit.millicores().map(|most| (CORES, most.into()));
        let memory = limit.memory().map(|most| (MEMORY, most.get().into()));
        let named = limit.all_named().map(|(name, most)| (self.number(name), in_parts(most)));
        cores.into_iter().chain(memory).chain(named).collect()
    }

    pub(super) fn name(&self, resource: Resource) -> &str {
        match resource {
            CORES => "cores",
            MEMORY => "memory",
            _ => &self.0[(resource - FIRST_NAMED) as usize],
        }
    }

    /// A fraction of a device is rounded up.
    pub(super) fn resources(&self, amounts: &Amounts) -> Resources {
        let narrow = |amount: u128| u64::try_from(amount).unwrap_or(u64::MAX);
        amounts.iter().fold(Resources::new(), |all, (resource, amount)| match resource {
            CORES => all.with_millicores(narrow(amount)),
            MEMORY => all.with_memory(Bytes::new(narrow(amount))),
            _ => all.with_named(self.name(resource), narrow(amount.div_ceil(in_parts(1)))),
        })
    }

    /// Lowers one of `resources` to `most`. A fraction of a device is rounded down.
    pub(super) fn cap(&self, resources: Resources, resource: Resource, most: u128) -> Resources {
        let least = |amount: u64, most: u128| most.min(amount.into()) as u64;
        match resource {
            CORES => resources.clone().with_millicores(least(resources.millicores(), most)),
            MEMORY => {
                resources.clone().with_memory(Bytes::new(least(resources.memory().get(), most)))
            }
            _ => {
                let count = least(resources.named(self.name(resource)), most / in_parts(1));
                resources.with_named(self.name(resource), count)
            }
        }
    }

    fn number(&mut self, name: &str) -> Resource {
        let index = self.0.get_index_of(name).unwrap_or_else(|| self.0.insert_full(name.into()).0);
        FIRST_NAMED + index as Resource
    }
}

fn in_parts(count: u64) -> u128 {
    u128::from(count) * u128::from(Share::PARTS)
}
