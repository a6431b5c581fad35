//! Puts a batch of possible containers to the locality matcher.
//!
//! Invariant: whatever the matcher answers, no more are taken than are wanted, none farther away
//! than the profile allows, and none on a host that is at the cap.

use smallvec::SmallVec;

use super::books::{Books, PREFETCH};
use super::commands::Pairing;
use super::ledger::ContainerKey;
use super::nodes;
use super::profiles::ProfileKey;
use crate::allocator::Notice;
use crate::locality::{Candidate, LocalityMatcher, MatchContext, Matches};
use crate::model::{HostId, Locality};

/// How many commands are asked whether they avoid a host.
const MOST_ASKED: u32 = 1024;

/// How many containers of which profile may be taken, and how far away.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wanted {
    pub(super) profile: ProfileKey,
    pub(super) count: u32,
    pub(super) relax: Locality,
}

/// One container that is to be used.
#[derive(Clone, Copy, Debug)]
pub(super) struct Choice {
    /// Its position among those that were put to the matcher.
    pub(super) index: usize,
    pub(super) level: Locality,
    /// `None` if it is for a worker.
    pub(super) command: Option<u64>,
}

#[derive(Debug)]
pub(super) struct Matching {
    matcher: Box<dyn LocalityMatcher + Send + Sync>,
    /// Both are kept for their memory.
    candidates: Vec<Candidate>,
    matches: Matches,
    pairing: Pairing,
}

impl Matching {
    pub(super) fn new(matcher: Box<dyn LocalityMatcher + Send + Sync>) -> Self {
        Self {
            matcher,
            candidates: Vec::new(),
            matches: Matches::new(),
            pairing: Pairing::default(),
        }
    }

    pub(super) fn matcher(&self) -> &dyn LocalityMatcher {
        &*self.matcher
    }

    /// Has the matcher choose among containers on `hosts`, each given with how many wishes for its
    /// host have been served since the last plan. `take` gets each choice, and returns whether that
    /// container was still to be had. `entry_of` finds those that are in the ledger already.
    /// Returns how many were taken.
    pub(super) fn choose(
        &mut self,
        books: &mut Books,
        Wanted { profile, count, relax }: Wanted,
        hosts: impl Iterator<Item = (HostId, u32)>,
        entry_of: impl Fn(usize) -> Option<ContainerKey> + Copy,
        mut take: impl FnMut(&mut Books, Choice) -> bool,
    ) -> u32 {
        self.describe(books, profile, hosts);
        let context = MatchContext::new(books.profiles.topology(), &self.candidates, count)
            .with_profile(books.profiles[profile].id)
            .with_relax(relax)
            .with_max_per_host(books.config().max_per_host());
        self.matches.clear();
        self.matcher.assign(books.now(), &context, &mut self.matches);

        let (accepted, mut taken, mut unused) = (self.matches.accepted(), 0, 0);
        let host_of = |&(index, level): &(usize, Locality)| {
            self.candidates
                .get(index)
                .filter(|it| level <= relax && is_within(it, relax))
                .map(Candidate::host)
        };
        let has_commands = books.commands.line(profile).is_some();
        let mut commands = Vec::new().into_iter();
        if has_commands {
            let hosts = Vec::from_iter(accepted.iter().filter_map(host_of).take(count as usize));
            let most = books.profiles.part_for_commands(profile, hosts.len() as u32);
            // Let a gang of commands that has some containers take all that it lacks. An even split
            // could leave both it and a gang of worker tasks with half of what they need.
            let most = most
                .max(books.commands.lacking(profile).min(books.profiles[profile].commands.wanted));
            let (paired, passed) = self.pairing.pair(
                &books.commands,
                profile,
                books.profiles.topology(),
                &hosts,
                most,
            );
            passed.into_iter().for_each(|id| books.commands.begin_patience(books.now(), id));
            commands = paired.into_iter();
        }
        for (at, choice @ &(index, mut level)) in accepted.iter().enumerate() {
            if at.is_multiple_of(PREFETCH) {
                let next = accepted[at..].iter().take(PREFETCH);
                next.clone().for_each(|choice| _ = std::hint::black_box(host_of(choice)));
                books.prefetch(next.filter_map(|&(index, _)| entry_of(index)));
            }
            let Some(host) = host_of(choice) else { continue };
            let command = commands.next().flatten();
            if let Some(queued) =
                command.and_then(|id| books.commands.get(id)).filter(|it| !it.hosts.is_empty())
            {
                level = books.profiles.topology().locality(Some(host), &queued.hosts);
            }
            if taken == count || books.hosts.is_at_cap(host) {
                continue;
            } else if has_commands
                && command.is_none()
                && books.profiles.workers_missing(profile) == 0
            {
                unused += 1;
            } else if take(books, Choice { index, level, command }) {
                taken += 1;
            }
        }
        if unused > 0 {
            accepted
                .iter()
                .filter_map(host_of)
                .for_each(|host| steer_if_avoided(books, profile, host));
        }
        let ignored = accepted.len() - (taken + unused) as usize;
        if ignored > 0 {
            let fault =
                format!("the locality matcher accepted {ignored} containers that it may not");
            books.notices.push(Notice::PolicyFault(fault));
        }
        taken
    }

    fn describe(
        &mut self,
        books: &Books,
        profile: ProfileKey,
        hosts: impl Iterator<Item = (HostId, u32)>,
    ) {
        let located = books.profiles.rows(profile).iter().filter(|rows| rows.located() > 0);
        let located: SmallVec<[_; 3]> = located.collect();
        self.candidates.clear();
        self.candidates.extend(hosts.map(|(host, served)| {
            let (mut on_host, mut in_rack) = (0u32, 0);
            for rows in &located {
                on_host += rows.on_host(host);
                in_rack +=
                    books.profiles.topology().rack_of(host).map_or(0, |rack| rows.in_rack(rack));
            }
            Candidate::new(host)
                .with_host_wishes(on_host.saturating_sub(served))
                .with_rack_wishes(in_rack)
                .with_held(books.hosts.held_on(host))
        }));
    }
}

/// Has the manager look elsewhere if a command that is next in line passed over room on `host`.
fn steer_if_avoided(books: &mut Books, profile: ProfileKey, host: HostId) {
    let next = books.commands.line(profile).into_iter().flat_map(|line| line.iter());
    let mut next = next
        .take(books.profiles[profile].commands.wanted.min(MOST_ASKED) as usize)
        .map(|position| position.id);
    let avoider = next
        .find(|&id| books.commands.get(id).is_some_and(|queued| queued.avoided.contains(&host)));
    drop(next);
    if let Some(id) = avoider {
        books.commands.begin_patience(books.now(), id);
        books.hosts.steer_off(host, id);
        nodes::tell_builder(books, host);
    }
}

#[inline]
fn is_within(candidate: &Candidate, relax: Locality) -> bool {
    match relax {
        Locality::Host => candidate.host_wishes() > 0,
        Locality::Rack => candidate.host_wishes() > 0 || candidate.rack_wishes() > 0,
        Locality::Anywhere => true,
    }
}

#[cfg(test)]
mod tests {
    use super::super::books::tests::wanting;
    use super::*;
    use crate::model::Time;

    #[derive(Debug)]
    struct Greedy;

    impl LocalityMatcher for Greedy {
        fn assign(&mut self, _: Time, _: &MatchContext<'_>, matches: &mut Matches) {
            [9, 0, 1, 2].into_iter().for_each(|index| matches.accept(index, Locality::Anywhere));
        }
    }

    #[test]
    fn an_answer_beyond_the_limits_is_cut_down_and_reported() {
        let ((mut books, profile), mut taken) = (wanting(2), Vec::new());
        let wanted = Wanted { profile, count: 2, relax: Locality::Anywhere };
        Matching::new(Box::new(Greedy)).choose(
            &mut books,
            wanted,
            [(HostId(0), 0); 3].into_iter(),
            |_| None,
            |_, Choice { index, .. }| {
                taken.push(index);
                true
            },
        );
        assert_eq!(taken, [0, 1]);
        assert!(matches!(books.notices.pop(), Some(Notice::PolicyFault(_))));
    }
}
