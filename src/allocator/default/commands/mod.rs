//! Commands, from their arrival to the end of their containers.
//!
//! Invariant: until it is launched a command is either in its profile's line or has a container
//! reserved. If that container ends, it is back in line at its old position and has lost nothing.

mod line;
mod pairing;

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use line::Line;
pub(super) use line::Position;
pub(super) use pairing::Pairing;

use super::ledger::ContainerKey;
use super::profiles::ProfileKey;
use crate::model::launch::LaunchSpec;
use crate::model::{
    Command, HostId, Locality, Map, OrderedSet, Time, Timers, Topology, doubled, earliest, grown,
};
use crate::support::Key;

/// How long a gang first keeps containers without getting another. It doubles each time.
const GANG_PATIENCE: Duration = Duration::from_secs(60);

/// A command that has not been launched, to read. Only [`Commands`] changes it.
#[derive(Debug)]
pub(super) struct Queued {
    pub(super) command: Command,
    pub(super) profile: ProfileKey,
    /// The preferred hosts that it does not avoid, and how far from them it may run.
    pub(super) hosts: Vec<HostId>,
    pub(super) relax: Locality,
    pub(super) avoided: Vec<HostId>,
    pub(super) position: Position,
    pub(super) gang: Option<GangId>,
    pub(super) container: Option<ContainerKey>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct GangId(u64);

#[derive(Debug, Default)]
struct Gang {
    /// Those that have not been launched.
    members: OrderedSet<u64>,
    /// How many of them have a container.
    seated: usize,
    /// The most that have had one at once since it last stalled.
    most_seated: usize,
    /// Whether a member has been launched, as happens one by one in the create view.
    begun: bool,
    stalls: u32,
}

#[derive(Debug)]
struct Binding {
    id: u64,
    /// Kept from the command's launch until the order for it is written.
    spec: Option<Arc<LaunchSpec>>,
}

#[derive(Debug, Default)]
pub(super) struct Commands {
    queued: Map<u64, Queued>,
    /// By profile.
    lines: Vec<Line>,
    gangs: Map<GangId, Gang>,
    /// The containers that are for commands, launched or not.
    bindings: Map<ContainerKey, Binding>,
    reserved: usize,
    tickets: u64,
    /// When each command that has passed over room stops avoiding hosts.
    patience: Timers<u64>,
    /// When each gang that holds containers has gone too long without another.
    stalls: Timers<GangId>,
}

impl Queued {
    pub(super) fn new(
        command: Command,
        profile: ProfileKey,
        hosts: Vec<HostId>,
        relax: Locality,
        avoided: Vec<HostId>,
    ) -> Self {
        let position = Position {
            priority: Reverse(command.priority),
            first_try: !command.retry,
            ticket: 0,
            id: command.id,
        };
        let relax = if hosts.is_empty() { Locality::Anywhere } else { relax };
        Self { command, profile, hosts, relax, avoided, position, gang: None, container: None }
    }

    pub(super) fn reaches(&self, host: HostId, topology: &Topology) -> bool {
        self.relax == Locality::Anywhere || topology.locality(Some(host), &self.hosts) <= self.relax
    }

    fn may_run_on(&self, host: HostId, topology: &Topology) -> bool {
        !self.avoided.contains(&host) && self.reaches(host, topology)
    }
}

impl Commands {
    /// Queues one command, or a gang of several. None of their ids is queued.
    pub(super) fn insert(&mut self, members: Vec<Queued>) {
        self.tickets += 1;
        let Some(best) = members.iter().map(|member| member.position).min() else { return };
        let gang = (members.len() > 1).then_some(GangId(self.tickets));
        for member in members {
            let id = member.command.id;
            if let Some(gang) = gang {
                self.gangs.entry(gang).or_default().members.insert(id);
            }
            self.queued.insert(
                id,
                Queued { position: Position { ticket: self.tickets, id, ..best }, gang, ..member },
            );
            self.join_line(id);
        }
    }

    /// Takes a command that has not been launched away. Its container stays bound until it ends.
    pub(super) fn remove(&mut self, id: u64) -> Option<Queued> {
        if self.queued.get(&id)?.container.is_none() {
            self.leave_line(id);
        }
        let queued = self.queued.remove(&id)?;
        self.patience.set(id, None);
        self.reserved -= usize::from(queued.container.is_some());
        if let Some((key, gang)) =
            queued.gang.and_then(|key| Some((key, self.gangs.get_mut(&key)?)))
        {
            gang.members.swap_remove(&id);
            gang.seated -= usize::from(queued.container.is_some());
            if gang.members.is_empty() {
                self.gangs.remove(&key);
                self.stalls.set(key, None);
            }
        }
        Some(queued)
    }

    /// Keeps a container for a command that is in line.
    pub(super) fn reserve(&mut self, id: u64, container: ContainerKey) {
        self.leave_line(id);
        self.bind(container, id);
        self.seat(id, Some(container));
    }

    /// Notes that a container is for a command.
    pub(super) fn bind(&mut self, container: ContainerKey, id: u64) {
        self.bindings.insert(container, Binding { id, spec: None });
    }

    /// The containers that can be launched now that `container` is reserved: that one, or those of
    /// its whole gang. While the gang is short there are none.
    pub(super) fn complete(&mut self, now: Time, container: ContainerKey) -> Vec<ContainerKey> {
        let Some(key) = self.waiting_in(container).and_then(|queued| queued.gang) else {
            return vec![container];
        };
        let Some(gang) = self.gangs.get_mut(&key).filter(|gang| gang.seated < gang.members.len())
        else {
            return self.containers_of(key);
        };
        // A container that merely replaces one that lapsed is no progress.
        if gang.seated > gang.most_seated || self.stalls.get(&key).is_none() {
            gang.most_seated = gang.seated;
            self.put_off_stall(now, key);
        }
        Vec::new()
    }

    /// Launches the command that waits in `container`, and returns whether one did.
    pub(super) fn launch(&mut self, container: ContainerKey) -> bool {
        let Some(queued) =
            self.waiting_in(container).map(|it| it.command.id).and_then(|id| self.remove(id))
        else {
            return false;
        };
        if let Some(gang) = queued.gang.and_then(|key| self.gangs.get_mut(&key)) {
            gang.begun = true;
        }
        self.bindings
            .insert(container, Binding { id: queued.command.id, spec: Some(queued.command.spec) });
        true
    }

    pub(super) fn take_spec(&mut self, container: ContainerKey) -> Option<Arc<LaunchSpec>> {
        self.bindings.get_mut(&container)?.spec.take()
    }

    /// A container has ended. A command that still waited in it goes back in line.
    pub(super) fn unbind(&mut self, container: ContainerKey) {
        if let Some(id) = self.waiting_in(container).map(|queued| queued.command.id) {
            self.seat(id, None);
            // The rest of its gang has started and holds room until this one runs, so it goes to
            // the front of the line.
            if let Some(queued) = self
                .queued
                .get_mut(&id)
                .filter(|it| it.gang.is_some_and(|key| self.gangs[&key].begun))
            {
                (queued.position.priority, queued.position.first_try) = (Reverse(i32::MAX), false);
            }
            self.join_line(id);
        }
        self.bindings.remove(&container);
    }

    /// Starts the time for which a command keeps avoiding its hosts, once it has turned down room
    /// on one or its create excludes them.
    pub(super) fn begin_patience(&mut self, now: Time, id: u64) {
        if let Some(queued) = self.queued.get(&id).filter(|queued| !queued.avoided.is_empty()) {
            self.patience.start(id, now + queued.command.patience);
        }
    }

    /// Lets a command whose patience is over run anywhere, and returns its profile.
    pub(super) fn pop_impatient(&mut self, now: Time) -> Option<ProfileKey> {
        let queued = self.queued.get_mut(&self.patience.pop_due(now)?)?;
        queued.avoided.clear();
        Some(queued.profile)
    }

    /// Moves a gang that has gained no container for too long to the back of the line, and returns
    /// the containers that it gives up. It keeps its place while other commands run, since their
    /// ends will free room.
    pub(super) fn pop_stalled(&mut self, now: Time) -> Option<Vec<ContainerKey>> {
        let key = self.stalls.pop_due(now)?;
        let containers = self.containers_of(key);
        if containers.is_empty() {
            return Some(containers);
        } else if self.bindings.len() > self.reserved {
            self.put_off_stall(now, key);
            return Some(Vec::new());
        }
        let last = self.lines.iter().filter_map(|line| line.iter().next_back()).max()?;
        self.tickets += 1;
        for id in self.gangs[&key].members.clone() {
            let in_line = self.queued[&id].container.is_none();
            in_line.then(|| self.leave_line(id));
            self.queued.get_mut(&id)?.position =
                Position { first_try: true, ticket: self.tickets, id, ..last };
            in_line.then(|| self.join_line(id));
        }
        self.gangs.get_mut(&key)?.stalls += 1;
        Some(containers)
    }

    fn put_off_stall(&mut self, now: Time, key: GangId) {
        self.stalls
            .set(key, Some(now + doubled(GANG_PATIENCE, self.gangs[&key].stalls, Duration::MAX)));
    }

    fn seat(&mut self, id: u64, container: Option<ContainerKey>) {
        let (by, Some(queued)) =
            (if container.is_some() { 1 } else { -1 }, self.queued.get_mut(&id))
        else {
            return;
        };
        queued.container = container;
        self.reserved = self.reserved.wrapping_add_signed(by);
        if let Some(gang) = queued.gang.and_then(|key| self.gangs.get_mut(&key)) {
            gang.seated = gang.seated.wrapping_add_signed(by);
        }
    }

    fn join_line(&mut self, id: u64) {
        let Queued { profile, position, hosts, gang, .. } = &self.queued[&id];
        grown(&mut self.lines, profile.index()).join(*position, hosts, gang.is_some());
    }

    fn leave_line(&mut self, id: u64) {
        let Queued { profile, position, hosts, .. } = &self.queued[&id];
        self.lines[profile.index()].leave(*position, hosts);
    }

    fn containers_of(&self, gang: GangId) -> Vec<ContainerKey> {
        self.members(gang).filter_map(|member| member.container).collect()
    }

    /// The containers of a gang of which every member that is left has one.
    pub(super) fn held_for_whole(&self, key: GangId) -> Vec<ContainerKey> {
        let is_whole = self.gangs.get(&key).is_some_and(|gang| {
            gang.seated == gang.members.len() && self.stalls.get(&key).is_some()
        });
        if is_whole { self.containers_of(key) } else { Vec::new() }
    }

    /// The members of a gang that have not been launched.
    pub(super) fn members(&self, gang: GangId) -> impl Iterator<Item = &Queued> {
        self.gangs[&gang].members.iter().map(|id| &self.queued[id])
    }

    /// How many containers the gang that is first in a profile's line lacks, if it has some.
    pub(super) fn lacking(&self, profile: ProfileKey) -> u32 {
        let first = self.line(profile).and_then(|line| self.get(line.iter().next()?.id)?.gang);
        let gang = first.map(|key| &self.gangs[&key]).filter(|gang| gang.seated > 0);
        gang.map_or(0, |gang| (gang.members.len() - gang.seated) as u32)
    }

    pub(super) fn has_begun(&self, gang: GangId) -> bool {
        self.gangs[&gang].begun || self.gangs[&gang].seated > 0
    }

    pub(super) fn get(&self, id: u64) -> Option<&Queued> {
        self.queued.get(&id)
    }

    /// The command that `container` is for, if it has not been launched.
    pub(super) fn waiting_in(&self, container: ContainerKey) -> Option<&Queued> {
        self.get(self.id_in(container)?).filter(|queued| queued.container == Some(container))
    }

    pub(super) fn id_in(&self, container: ContainerKey) -> Option<u64> {
        self.bindings.get(&container).map(|binding| binding.id)
    }

    /// A profile's line, unless it is empty.
    #[inline]
    pub(super) fn line(&self, profile: ProfileKey) -> Option<&Line> {
        self.lines.get(profile.index()).filter(|line| line.len() > 0)
    }

    /// Every command that has not been launched, in no order.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Queued> {
        self.queued.values()
    }

    #[inline]
    pub(super) fn poll_timeout(&self) -> Option<Time> {
        earliest([self.patience.next(), self.stalls.next()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(super) fn queued(id: u64, hosts: &[u32], avoided: &[u32]) -> Queued {
        let ids = |hosts: &[u32]| hosts.iter().map(|&host| HostId(host)).collect();
        Queued::new(
            Command::new(id, LaunchSpec::default()),
            ProfileKey::new(0),
            ids(hosts),
            Locality::Anywhere,
            ids(avoided),
        )
    }

    fn order(commands: &Commands) -> Vec<u64> {
        commands.line(ProfileKey::new(0)).into_iter().flat_map(Line::iter).map(|it| it.id).collect()
    }

    #[test]
    fn a_command_whose_container_ends_before_the_launch_keeps_its_place() {
        let (mut commands, container) = (Commands::default(), ContainerKey::new(0));
        [1, 2].into_iter().for_each(|id| commands.insert(vec![queued(id, &[], &[])]));
        commands.reserve(1, container);
        commands.unbind(container);
        assert_eq!(order(&commands), [1, 2]);
        commands.reserve(1, container);
        assert!(commands.launch(container));
        commands.unbind(container);
        assert_eq!(order(&commands), [2]);
    }

    #[test]
    fn a_gang_that_gets_no_further_lets_the_others_go_first() {
        let (mut commands, container) = (Commands::default(), ContainerKey::new(0));
        commands.insert(vec![queued(1, &[], &[]), queued(2, &[], &[])]);
        commands.insert(vec![queued(3, &[], &[])]);
        commands.reserve(1, container);
        assert_eq!(commands.complete(Time::ZERO, container), []);
        assert_eq!(commands.pop_stalled(Time::ZERO + GANG_PATIENCE), Some(vec![container]));
        commands.unbind(container);
        assert_eq!(order(&commands), [3, 1, 2]);
    }
}
