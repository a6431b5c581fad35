//! Takes commands in, and keeps what the manager is asked for in line with those that wait.
//!
//! Invariant: after a [`review`](Dispatch::review), each profile wants a container for every command
//! that its limit admits, and the manager is steered off a host only while a command avoids it.

use std::mem;

use super::books::Books;
use super::commands::Queued;
use super::nodes;
use super::profiles::ProfileKey;
use crate::allocator::Notice;
use crate::model::message::{StopReason, View};
use crate::model::{Command, Error, HostId, HostName, Locality, OrderedMap, OrderedSet, Set};
use crate::request::Wishes;

/// Wishes are drawn up again once one command in this many has changed, or at once if they are few.
const STALENESS: u64 = 8;
const FEW_COMMANDS: u64 = 1024;

/// What a profile's wishes were last drawn from.
#[derive(Clone, Copy, Debug, Default)]
struct Drawn {
    commands: u64,
    turnover: u64,
}

#[derive(Debug, Default)]
pub(super) struct Dispatch {
    /// The profiles that have commands, or had some at the last review.
    active: OrderedMap<ProfileKey, Drawn>,
    /// Commands that want a share of a device, until the session says whether there are any.
    unvetted: Vec<u64>,
    has_shares: bool,
}

impl Dispatch {
    /// Queues one command, or a gang of several.
    pub(super) fn run(&mut self, books: &mut Books, commands: Vec<Command>) -> Result<(), Error> {
        let (mut ids, mut members) = (Set::default(), Vec::new());
        for command in commands {
            if !ids.insert(command.id) {
                return Err(Error::conflict("command", command.id, "is in the gang twice"));
            }
            members.push(admit(books, command)?);
        }
        members.retain(|member| {
            books.commands.get(member.command.id).is_none() && !books.profiles.is_shut_down()
        });
        for member in &members {
            self.watch(member.profile);
            self.unvetted.extend(member.command.share().map(|_| member.command.id));
        }
        books.commands.insert(members);
        Ok(())
    }

    /// Has the reviews look at a profile, for as long as it has commands.
    pub(super) fn watch(&mut self, profile: ProfileKey) {
        self.active.entry(profile).or_default();
    }

    pub(super) fn set_shares(&mut self, has_shares: bool) {
        self.has_shares = has_shares;
    }

    /// Acts on the commands' deadlines, and refuses those that this manager cannot run. Returns the
    /// profiles in which a command has ceased to avoid hosts.
    #[inline]
    pub(super) fn expire(&mut self, books: &mut Books) -> Vec<ProfileKey> {
        if self.active.is_empty() {
            return Vec::new();
        }
        for id in mem::take(&mut self.unvetted).into_iter().filter(|_| !self.has_shares) {
            refuse(books, id);
        }
        let now = books.now();
        while let Some(containers) = books.commands.pop_stalled(now) {
            for key in containers {
                let profile = books.profile_of(key);
                books.dismiss(key, StopReason::Surplus);
                // The pause lets another application that holds half a gang have the room.
                books.health.pause(now, profile, &mut books.profiles);
            }
        }
        std::iter::from_fn(|| books.commands.pop_impatient(now)).collect()
    }

    #[inline]
    pub(super) fn review(&mut self, books: &mut Books, view: View) {
        if !self.active.is_empty() {
            self.review_active(books, view);
        }
    }

    fn review_active(&mut self, books: &mut Books, view: View) {
        let commands = &books.commands;
        let avoids = |host, id| {
            commands.get(id).is_some_and(|it| it.container.is_none() && it.avoided.contains(&host))
        };
        for host in books.hosts.end_steering(|host, id| !avoids(host, id)) {
            nodes::tell_builder(books, host);
        }
        self.active.retain(|&profile, drawn| {
            let in_line = books.commands.line(profile).map_or(0, |line| line.len());
            let waiting = in_line + books.pending.commands(profile);
            books.profiles.want_commands(profile, waiting);
            // A create names its own command's hosts.
            if view != View::Create {
                draw_wishes(books, profile, drawn);
            }
            waiting + books.profiles[profile].commands.held > 0
        });
    }
}

/// Takes a command out of the queue, with the container that was kept for it.
pub(super) fn withdraw(books: &mut Books, id: u64) {
    let Some(queued) = books.commands.remove(id) else { return };
    queued.container.into_iter().for_each(|key| books.dismiss(key, StopReason::Requested));
    // The others of its gang may have been waiting for this one alone.
    let others = Vec::from_iter(
        queued.gang.into_iter().flat_map(|gang| books.commands.held_for_whole(gang)),
    );
    for key in others {
        if !books.ledger()[key].history.launched {
            books.dismiss(key, StopReason::Requested);
        }
    }
}

fn refuse(books: &mut Books, id: u64) {
    let Some((queued, (name, share))) =
        books.commands.get(id).and_then(|it| Some((it, it.command.share()?)))
    else {
        return;
    };
    let why = format!("it wants {share} of a {name}, and the manager gives only whole devices");
    let gang = queued
        .gang
        .map(|gang| Vec::from_iter(books.commands.members(gang).map(|it| it.command.id)));
    gang.unwrap_or(vec![id]).into_iter().for_each(|id| withdraw(books, id));
    books.notices.push(Notice::Refused(id, why));
}

fn admit(books: &mut Books, command: Command) -> Result<Queued, Error> {
    command.check()?;
    let profile = books.profiles.key_of(command.profile)?;
    let mut intern = |names: &[HostName]| -> Result<Vec<HostId>, Error> {
        let hosts = names.iter().map(|name| books.profiles.add_host(name));
        Ok(hosts.collect::<Result<OrderedSet<_>, _>>()?.into_iter().collect())
    };
    let (mut hosts, mut avoided) = (intern(&command.hosts)?, intern(&command.avoided)?);
    let relax = books.profiles.demand(profile).profile().relax();
    let is_confined = relax < Locality::Anywhere
        && !hosts.is_empty()
        && hosts.iter().all(|host| avoided.contains(host));
    if is_confined || command.patience.is_zero() || !books.hosts.has_others_than(&avoided) {
        avoided.clear();
    }
    hosts.retain(|host| !avoided.contains(host));
    Ok(Queued::new(command, profile, hosts, relax, avoided))
}

/// Has a profile ask for the hosts of its next commands, in place of those of its workers.
fn draw_wishes(books: &mut Books, profile: ProfileKey, drawn: &mut Drawn) {
    let wanted = books.profiles[profile].commands.wanted;
    let Some(line) =
        books.commands.line(profile).filter(|line| line.has_preferences() && wanted > 0)
    else {
        *drawn = Drawn::default();
        return books.profiles.set_command_wishes(profile, None);
    };
    let changes = line.turnover() - drawn.turnover + drawn.commands.abs_diff(wanted.into());
    if changes == 0 || (drawn.commands > FEW_COMMANDS && changes * STALENESS < drawn.commands) {
        return;
    }
    *drawn = Drawn { commands: wanted.into(), turnover: line.turnover() };
    let next =
        line.iter().take(wanted as usize).filter_map(|position| books.commands.get(position.id));
    // With a strict profile, naming hosts would leave no ask for the commands that prefer none. So
    // no host is named until those have been served.
    let is_strict = books.profiles.demand(profile).profile().relax() < Locality::Anywhere;
    let has_wishes = !is_strict || next.clone().all(|queued| !queued.hosts.is_empty());
    let wishes =
        Wishes::of_commands(next.filter(|_| has_wishes).map(|queued| queued.hosts.iter().copied()));
    books.profiles.set_command_wishes(profile, Some(wishes));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allocator::default::books::tests::wanting;
    use crate::model::launch::LaunchSpec;

    #[test]
    fn commands_are_asked_for_beside_the_target_and_within_their_limit() {
        let ((mut books, profile), mut dispatch) = (wanting(2), Dispatch::default());
        for id in 0..5 {
            dispatch
                .run(&mut books, vec![Command::new(id, LaunchSpec::new("x")).with_hosts(["a"])])
                .unwrap();
        }
        books.profiles.set_command_limit(profile, 3);
        dispatch.review(&mut books, View::Ask);
        let demand = books.profiles.demand(profile);
        assert_eq!((demand.target(), demand.replicas().len()), (5, 3));
        (0..5).for_each(|id| withdraw(&mut books, id));
        dispatch.review(&mut books, View::Ask);
        let demand = books.profiles.demand(profile);
        assert_eq!((demand.target(), demand.replicas().len()), (2, 0));
    }
}
