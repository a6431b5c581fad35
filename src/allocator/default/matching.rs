//! Puts a batch of possible containers to the locality matcher.
//!
//! Invariant: whatever the matcher answers, no more are taken than are wanted, none farther away
//! than the profile allows, and none on a host that is at the cap.

use smallvec::SmallVec;

use super::books::Books;
use super::profiles::ProfileKey;
use crate::allocator::Notice;
use crate::locality::{Candidate, LocalityMatcher, MatchContext, Matches};
use crate::model::{HostId, Locality};

/// How many containers of which profile may be taken, and how far away.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wanted {
    pub(super) profile: ProfileKey,
    pub(super) count: u32,
    pub(super) relax: Locality,
}

#[derive(Debug)]
pub(super) struct Matching {
    matcher: Box<dyn LocalityMatcher + Send + Sync>,
    /// Both are kept for their memory.
    candidates: Vec<Candidate>,
    matches: Matches,
}

impl Matching {
    pub(super) fn new(matcher: Box<dyn LocalityMatcher + Send + Sync>) -> Self {
        Self { matcher, candidates: Vec::new(), matches: Matches::new() }
    }

    pub(super) fn matcher(&self) -> &dyn LocalityMatcher {
        &*self.matcher
    }

    /// Has the matcher choose among containers on `hosts`, each given with how many wishes for its
    /// host have been served since the last plan. `take` gets the position and level of each choice,
    /// and returns whether that container was still to be had. Returns how many were taken.
    pub(super) fn choose(
        &mut self,
        books: &mut Books,
        Wanted { profile, count, relax }: Wanted,
        hosts: impl Iterator<Item = (HostId, u32)>,
        mut take: impl FnMut(&mut Books, usize, Locality) -> bool,
    ) -> u32 {
        self.describe(books, profile, hosts);
        let context = MatchContext::new(books.profiles.topology(), &self.candidates, count)
            .with_profile(books.profiles[profile].id)
            .with_relax(relax)
            .with_max_per_host(books.config().max_per_host());
        self.matches.clear();
        self.matcher.assign(books.now(), &context, &mut self.matches);

        let mut taken = 0;
        for &(index, level) in self.matches.accepted() {
            let allowed = |it: &Candidate| {
                level <= relax && is_within(it, relax) && !books.hosts.is_at_cap(it.host())
            };
            if taken < count
                && self.candidates.get(index).is_some_and(allowed)
                && take(books, index, level)
            {
                taken += 1;
            }
        }
        let ignored = self.matches.accepted().len() - taken as usize;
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
            |_, index, _| {
                taken.push(index);
                true
            },
        );
        assert_eq!(taken, [0, 1]);
        assert!(matches!(books.notices.pop(), Some(Notice::PolicyFault(_))));
    }
}
