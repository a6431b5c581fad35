//! Counts the books again from the ledger.

use super::books::Books;
use super::ledger::State;
use crate::model::{Error, HostId, Map, agree};
use crate::support::Key;

pub(super) fn audit(books: &Books) -> Result<(), Error> {
    let (ledger, profiles) = (books.ledger(), &books.profiles);
    let mut by_profile = vec![[0u32; 6]; profiles.keys().len()];
    let (mut by_host, mut millicores) = (Map::<HostId, u32>::default(), 0);
    for state in State::ALL {
        agree(
            "the length of a state's list",
            ledger.count(state),
            ledger.in_state(state).count() as u32,
        )?;
        for key in ledger.in_state(state) {
            let entry = &ledger[key];
            agree("the state of a container", entry.state(), state)?;
            agree("the index of containers", ledger.find(entry.container()), Some(key))?;
            if let Some(worker) = entry.worker() {
                agree("the index of workers", ledger.find_worker(worker), Some(key))?;
            }
            if let Some(profile) = entry.profile() {
                by_profile[profile.index()][state as usize] += 1;
            }
            if matches!(state, State::Starting | State::Running) {
                millicores += u128::from(books.size_of(key).millicores());
                if let Some(host) = entry.host() {
                    *by_host.entry(host).or_default() += 1;
                }
            }
        }
    }
    for (key, [pending, _, starting, running, releasing, _]) in profiles.keys().zip(by_profile) {
        agree("a profile's pending workers", books.pending.of(key).len() as u32, pending)?;
        agree("a profile's held workers", profiles.demand(key).held(), starting + running)?;
        agree("a profile's running workers", profiles[key].running, running)?;
        let commands = |states: &[State]| {
            let entries = states.iter().flat_map(|&state| ledger.in_state(state));
            entries
                .filter(|&it| {
                    ledger[it].profile() == Some(key) && books.commands.id_in(it).is_some()
                })
                .count() as u32
        };
        agree(
            "a profile's pending commands",
            books.pending.commands(key),
            commands(&[State::Pending]),
        )?;
        agree(
            "a profile's held commands",
            profiles[key].commands.held,
            commands(&[State::Starting, State::Running]),
        )?;
        agree("a profile's releases", profiles[key].releasing, releasing)?;
    }
    for (host, _) in profiles.topology().hosts() {
        agree(
            "a host's workers",
            books.hosts.held_on(host),
            by_host.get(&host).copied().unwrap_or(0),
        )?;
    }
    let asked = profiles.keys().map(|key| u64::from(profiles[key].asked)).sum();
    agree("the sum of the asks", profiles.total_asked(), asked)?;
    agree("the sum of the cores", profiles.total_millicores(), millicores)
}
