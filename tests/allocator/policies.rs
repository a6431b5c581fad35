//! A host's policy cannot break the books.

use wharfinger::locality::{LocalityMatcher, MatchContext, Matches};

use crate::scenario::*;

/// Asks for `count` containers at `relax`, on `host`, and wants to be woken in the past.
#[derive(Debug)]
struct Insists {
    relax: Locality,
    count: u32,
    host: Option<HostId>,
}

impl RequestBuilder for Insists {
    fn plan(&mut self, _: Time, _: &Demand, table: &mut AskTable) {
        table.rows_mut(Q, Locality::Anywhere).set_total(1);
        let rows = table.rows_mut(P, self.relax);
        rows.set_total(self.count);
        self.host.inspect(|host| rows.set_host(*host, 1));
    }

    fn poll_timeout(&self) -> Option<Time> {
        Some(Time::ZERO)
    }
}

/// Accepts every candidate twice as host-local, and some that do not exist.
#[derive(Debug)]
struct Greedy;

impl LocalityMatcher for Greedy {
    fn assign(&mut self, _: Time, context: &MatchContext<'_>, matches: &mut Matches) {
        (0..context.candidates().len() + 2)
            .flat_map(|index| [index; 2])
            .for_each(|index| matches.accept(index, Locality::Host));
    }
}

#[test]
fn a_builder_cannot_ask_for_more_than_is_missing() {
    let mut app = Scenario::under(Policies::default().with_request_builder(Insists {
        relax: Locality::Anywhere,
        count: 9,
        host: None,
    }));
    assert_eq!((app.target(2).asked(), app.asked_of(Q)), (2, 0));
    assert!(
        app.told("profile 0 the request builder asked for more containers than are missing") > 0
    );
    assert!(app.allocator.poll_timeout() > Some(app.now));
}

#[test]
fn a_builder_cannot_relax_a_strict_profile_or_name_a_foreign_host() {
    let builder = Insists { relax: Locality::Rack, count: 1, host: None };
    let strict = Profile::default().with_relax(Locality::Host);
    let mut app = Scenario::with(
        AllocatorConfig::default(),
        Policies::default().with_request_builder(builder),
        strict,
    );
    assert_eq!(app.prefer(Preferences::weights([("h", 1)])).target(1).asked(), 0);
    assert!(app.told("farther away") > 0);

    let host = Topology::new().add_host(&"foreign".into()).ok();
    let mut app = Scenario::under(Policies::default().with_request_builder(Insists {
        relax: Locality::Anywhere,
        count: 1,
        host,
    }));
    assert_eq!(app.target(1).table(), "*=1");
    assert!(app.told("another topology") > 0);
}

#[test]
fn a_matcher_cannot_launch_twice_or_past_the_target_the_cap_or_the_relax_limit() {
    let greedy = |config, profile| {
        Scenario::with(config, Policies::default().with_locality_matcher(Greedy), profile)
    };
    let mut app = greedy(AllocatorConfig::default().with_max_per_host(1), Profile::default());
    app.target(2).grants(&[("c1", "a"), ("c2", "a"), ("c3", "b"), ("c4", "c")]);
    assert_eq!(
        (app.placed(), app.released()),
        ("a:host b:host".into(), vec!["c2".into(), "c4".into()])
    );
    assert_eq!(app.told("the locality matcher accepted 10 containers that it may not"), 1);

    for (relax, placed) in [(Locality::Host, "a:host"), (Locality::Rack, "near:host a:host")] {
        let mut app = greedy(AllocatorConfig::default(), Profile::default().with_relax(relax));
        app.rack("/r", &["a", "near"]).prefer(Preferences::weights([("a", 1)])).target(3);
        assert_eq!(app.grants(&[("c1", "far"), ("c2", "near"), ("c3", "a")]).placed(), placed);
    }

    let mut app = greedy(AllocatorConfig::default().with_view(View::Offer), Profile::default());
    assert_eq!(
        app.target(9).event(Event::Offered(Offer::new("o", "h", size(2, 8192)))).counts(),
        (7, 0, 2)
    );
}
