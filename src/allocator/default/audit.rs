//! Counts the books again from the ledger.

use super::DefaultAllocator;
use super::ledger::State;
use crate::model::{Error, ErrorKind, HostId, Map};

impl DefaultAllocator {
    /// Checks every count against the state of each container. It takes time in proportion to
    /// their number, and is meant for tests.
    ///
    /// # Errors
    /// The books disagree, which is a bug in this library.
    pub fn audit(&self) -> Result<(), Error> {
        let mut by_class = vec![[0u32; 6]; self.classes.len()];
        let mut by_host = Map::<HostId, u32>::default();
        let mut millicores = 0;
        for state in State::ALL {
            let mut count = 0;
            for slot in self.ledger.in_state(state) {
                let entry = &self.ledger[slot];
                count += 1;
                agree("the state of a container", entry.state(), state)?;
                agree("the index of containers", self.ledger.find(&entry.container), Some(slot))?;
                if let Some(worker) = entry.worker() {
                    agree("the index of workers", self.ledger.find_worker(worker), Some(slot))?;
                }
                if let Some(class) = entry.class {
                    by_class[usize::from(class)][state as usize] += 1;
                }
                if matches!(state, State::Starting | State::Running) {
                    millicores += u128::from(self.size_of(slot).millicores());
                    entry.host().inspect(|host| *by_host.entry(*host).or_default() += 1);
                }
            }
            agree("the length of a state's list", self.ledger.count(state), count)?;
        }
        for (index, (class, states)) in self.classes.iter().zip(by_class).enumerate() {
            let [pending, _, starting, running, releasing, _] = states;
            agree("a profile's pending workers", class.pending_workers.len() as u32, pending)?;
            agree("a profile's held workers", self.demand.at(index).held(), starting + running)?;
            agree("a profile's running workers", class.running, running)?;
            agree("a profile's releases", class.releasing, releasing)?;
        }
        for (host, _) in self.demand.topology().hosts() {
            agree(
                "a host's workers",
                self.hosts.held_on(host),
                by_host.get(&host).copied().unwrap_or(0),
            )?;
        }
        let asked = self.classes.iter().map(|class| u64::from(class.asked)).sum();
        agree("the sum of the asks", self.metrics.counts.pending, asked)?;
        agree("the sum of the cores", self.offers.millicores, millicores)
    }
}

fn agree<T: PartialEq + std::fmt::Debug>(what: &str, kept: T, counted: T) -> Result<(), Error> {
    match kept == counted {
        true => Ok(()),
        false => Err(Error::new(
            ErrorKind::Conflict,
            format!("{what} is kept as {kept:?} and counts as {counted:?}"),
        )),
    }
}
