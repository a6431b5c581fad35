//! The offer view.

use crate::scenario::*;

fn config() -> AllocatorConfig {
    AllocatorConfig::default().with_view(View::Offer)
}

fn taking(config: AllocatorConfig, profile: Profile, target: u32) -> Scenario {
    let mut app = Scenario::with(config, Policies::default(), profile);
    app.target(target);
    app
}

fn offer(id: &str, host: &str, cores: u32) -> Event {
    Event::Offered(Offer::new(id, host, size(cores, 65_536)))
}

/// What was said of offers since the last call.
fn said(app: &mut Scenario) -> String {
    let words = pick(&std::mem::take(&mut app.requests), |request| match request {
        Request::Accept { offer, launches, .. } => Some(format!("{offer}:{}", launches.len())),
        Request::Decline { offer, duration, .. } => {
            Some(format!("{offer}:no({}s)", duration.as_secs()))
        }
        Request::Suppress => Some("suppress".into()),
        Request::Revive => Some("revive".into()),
        _ => None,
    });
    words.join(" ")
}

fn cores(app: &Scenario) -> Vec<u64> {
    pick(&app.launches, |launch| Some(launch.resources().millicores() / 1000))
}

#[test]
fn workers_are_spread_over_a_batch_of_offers() {
    let mut app = taking(config(), exactly(size(2, 1024)), 5);
    app.events([
        offer("o1", "a", 16),
        offer("o2", "b", 16),
        offer("o3", "c", 2),
        offer("o4", "d", 1),
    ]);
    assert_eq!(
        (said(&mut app), app.counts()),
        ("o1:2 o2:2 o3:1 o4:no(120s) suppress".into(), (0, 0, 5))
    );
    assert_eq!((app.launches[0].container(), app.batches.len()), (&worker(1).into(), 0));
}

#[test]
fn every_dimension_is_debited_and_cores_may_be_fractional() {
    let need =
        Resources::new().with_millicores(500).with_memory(Bytes::mib(100)).with_named("disk", 40);
    let mut app = taking(config(), exactly(need), 99);
    let rooms = [(8, 1000, 100), (1, 1000, 999), (8, 350, 999), (8, 1000, 0)];
    let offered = |(n, (cores, mib, disk))| {
        Offer::new(format!("o{n}"), format!("h{n}"), size(cores, mib).with_named("disk", disk))
    };
    app.events(rooms.into_iter().enumerate().map(offered).map(Event::Offered));
    assert_eq!(said(&mut app), "o0:2 o1:2 o2:3 o3:no(5s)");
}

#[test]
fn each_worker_gets_its_own_devices() {
    let mut app = taking(config(), exactly(size(1, 1).with_named("gpu", 2)), 3);
    let devices = [
        DeviceAddresses::new("gpu", ["0"]),
        DeviceAddresses::new("fpga", ["f"]),
        DeviceAddresses::new("gpu", ["1", "2", "3", "4"]),
    ];
    app.event(Event::Offered(
        Offer::new("o", "h", size(8, 64).with_named("gpu", 5)).with_node("n").with_devices(devices),
    ));
    let addresses = |launch: &Launch| {
        Some(pick(launch.devices(), |devices| Some(devices.addresses().concat())).concat())
    };
    assert_eq!(
        (pick(&app.launches, addresses), app.launches[0].node()),
        (vec!["01".into(), "23".into()], Some(&"n".into()))
    );
}

#[test]
fn a_core_cap_with_no_room_for_another_worker_is_full() {
    let mut app = taking(config().with_max_millicores(10_000), exactly(size(4, 1024)), 9);
    app.event(offer("o1", "a", 64)).event(offer("o2", "b", 64));
    assert_eq!(
        (said(&mut app), app.wait_reason()),
        ("o1:2 suppress o2:no(120s)".into(), Wait::Capped)
    );
    app.exits("1-1", 0).exits("1-1", 0).exits("unknown", 0).event(offer("o3", "b", 64));
    assert_eq!(said(&mut app), "revive o3:1 suppress");
}

#[test]
fn elastic_workers_share_the_cap_and_take_what_their_offers_have() {
    let elastic = exactly(size(1, 1024)).with_elastic_cores(true);
    let mut app = taking(config().with_max_millicores(20_000), elastic.clone(), 9);
    app.events([offer("o1", "a", 32), offer("o2", "b", 2), offer("o3", "c", 32)]);
    assert_eq!((cores(&app), app.wait_reason()), (vec![9, 2, 9], Wait::Capped));
    assert_eq!(cores(app.exits("1-1", 0).event(offer("o4", "a", 32)))[3], 9);
    assert_eq!(cores(taking(config(), elastic, 9).event(offer("o1", "a", 32))), [32]);
}

#[test]
fn one_container_per_node_is_a_setting() {
    let mut app = taking(config().with_max_per_host(1), Profile::default(), 3);
    app.events([offer("o1", "a", 8), offer("o2", "a", 8)]).event(offer("o3", "a", 8));
    assert_eq!(said(&mut app), "o1:1 o2:no(120s) o3:no(120s)");
}

#[test]
fn profiles_are_served_by_priority_and_label() {
    let mut app = taking(config(), exactly(size(1, 1)).with_label(""), 9);
    app.define(exactly(size(1, 1)).with_id(Q).with_priority(1).with_label("ssd"))
        .input(Input::SetTarget(Q, 9));
    let labelled = |id, labels: &[&str]| {
        Event::Offered(Offer::new(id, id, size(1, 9)).with_labels(labels.iter().copied()))
    };
    app.events([labelled("plain", &[]), labelled("fast", &["ssd"]), labelled("odd", &["tape"])]);
    assert_eq!(
        pick(&app.launches, |launch| Some((launch.profile().id(), launch.worker()))),
        [(P, worker(2)), (Q, worker(1))]
    );
    assert_eq!(said(&mut app), "plain:1 fast:1 odd:no(120s)");
}

#[test]
fn a_blacklisted_host_is_declined_whatever_its_agents_id_and_revived_at_expiry() {
    let mut app = Scenario::with(
        config(),
        failures(FailureConfig::new().with_expiry(secs(50), secs(50))),
        Profile::default(),
    );
    let from_agent = |n: u32| {
        Event::Offered(
            Offer::new(format!("o{n}"), "bad", size(1, 2048)).with_node(format!("agent{n}")),
        )
    };
    app.target(2)
        .event(from_agent(1))
        .exits("1-1", 1)
        .event(from_agent(2))
        .exits("1-2", 1)
        .event(from_agent(3));
    assert_eq!(said(app.wait(secs(49))), "o1:1 o2:1 o3:no(120s)");
    assert_eq!(said(app.wait(secs(1))), "revive");
}

#[test]
fn other_hosts_are_declined_until_the_locality_wait_ends() {
    let mut app = taking(config(), Profile::default(), 0);
    app.rack("/r", &["a", "near"]).prefer(Preferences::weights([("a", 1)]).with_tasks(3)).target(4);
    app.events([offer("o1", "far", 8), offer("o2", "a", 1)]).event(offer("o3", "far", 8));
    assert_eq!(
        said(&mut app),
        "suppress revive o1:1 o2:1 o3:no(5s)",
        "one of the four has no data to be near"
    );
    assert_eq!(
        (app.wait_reason(), said(app.wait(secs(3)))),
        (Wait::Locality(Some(Time::from_secs(3))), "revive".into())
    );
    assert_eq!(app.wait_reason(), Wait::Busy);
    app.events([offer("o4", "far", 8), offer("o5", "near", 1)]);
    assert_eq!(app.placed(), "far:anywhere a:host far:anywhere near:rack");
}

#[test]
fn new_preferences_revive_offers_that_were_declined() {
    let mut app = taking(config(), Profile::default().with_relax(Locality::Host), 0);
    app.prefer(Preferences::weights([("a", 1)])).target(1).wait(secs(10)).requests.clear();
    app.event(offer("o1", "b", 8))
        .prefer(Preferences::weights([("b", 1)]))
        .event(offer("o2", "b", 8));
    assert_eq!(said(&mut app), "o1:no(5s) revive o2:1 suppress");
}

#[test]
fn rescinded_and_repeated_offers_are_not_used() {
    let mut app = taking(config(), Profile::default(), 9);
    let rescinded = |id: &str| Event::Rescinded(id.into());
    app.events([
        offer("o1", "a", 1),
        offer("o2", "b", 1),
        offer("o2", "b", 1),
        rescinded("o1"),
        rescinded("o3"),
    ]);
    app.events([offer("o2", "b", 1), offer("o3", "c", 1)]);
    assert_eq!(said(&mut app), "o2:1");
}

#[test]
fn offers_are_revived_only_when_short_and_again_in_case_that_was_lost() {
    let mut app = taking(config(), Profile::default(), 2);
    app.event(offer("o1", "a", 2)).target(1).exits("1-1", 0);
    assert_eq!(said(app.wait(secs(200))), "o1:2 suppress");
    assert_eq!(said(app.exits("1-2", 0).wait(secs(59))), "revive");
    assert_eq!(said(app.wait(secs(1))), "revive");
    assert_eq!(said(app.event(offer("o2", "a", 0)).target(2)), "o2:no(5s) revive");
}

#[test]
fn a_new_session_is_told_again_that_nothing_is_wanted() {
    let mut app = taking(config(), Profile::default(), 1);
    app.event(offer("o1", "a", 2)).event(Event::Registered(Session::new(View::Offer)));
    assert_eq!(said(app.lists(&["1-1", "0-9"])), "o1:1 suppress suppress");
    assert_eq!((app.counts(), app.releasing()), ((0, 0, 1), 1));
    assert_eq!(
        said(app.input(Input::StopWorker(worker(1))).event(offer("o1", "a", 2))),
        "revive o1:1 suppress"
    );
}

#[test]
fn a_worker_that_ends_while_its_accept_is_queued_is_not_started() {
    let mut app = taking(config(), exactly(size(2, 1024)), 4);
    for event in [offer("o1", "a", 2), offer("o2", "b", 4), offer("o3", "c", 2)] {
        app.tell(Input::Event(event));
    }
    let first = app.allocator.poll_action(app.now);
    assert!(matches!(first, Some(Action::Request(Request::Accept { .. }))));
    let on = |host: &str| {
        let mut workers = app.allocator.workers().into_iter();
        workers.find(|worker| worker.host() == Some(&host.into())).unwrap().id()
    };
    let (on_b, on_c) = (on("b"), on("c"));
    app.tell(Input::SetTarget(P, 2)).tell(Input::StopWorker(on_b)).input(Input::StopWorker(on_c));
    assert_eq!(said(&mut app), "o2:1 o3:no(0s) suppress");
}

#[test]
fn offers_of_one_node_are_added_up_only_if_the_session_allows_it() {
    for (combines, answer) in [(false, "o1:no(5s) o2:no(5s)"), (true, "o1:1 suppress")] {
        let mut app = taking(config(), exactly(size(2, 1024)), 1);
        app.event(Event::Registered(Session::new(View::Offer).with_combined_offers(combines)));
        app.requests.clear();
        app.events([offer("o1", "a", 1), offer("o2", "a", 1)]);
        let more = pick(&app.requests, |request| match request {
            Request::Accept { more_offers, .. } => Some(more_offers.clone()),
            _ => None,
        });
        assert_eq!(
            (said(&mut app).as_str(), more.concat()),
            (answer, Vec::from_iter(combines.then(|| "o2".into())))
        );
    }
}

#[test]
fn an_accept_filters_the_rest_only_when_nothing_more_is_wanted() {
    let mut app = taking(config(), exactly(size(2, 1024)), 2);
    app.event(offer("o1", "a", 3)).event(offer("o2", "b", 3));
    let filters = pick(&app.requests, |request| match request {
        Request::Accept { filter, .. } => Some(filter.as_secs()),
        _ => None,
    });
    assert_eq!(filters, [0, 120]);
}

#[test]
fn an_offer_can_name_its_rack() {
    let mut app = taking(config(), exactly(size(1, 1024)).with_relax(Locality::Rack), 1);
    app.rack("r1", &["data"]).prefer(Preferences::weights([("data", 1)])).wait(secs(10));
    let in_rack = |id, rack| Event::Offered(Offer::new(id, id, size(1, 1024)).with_rack(rack));
    app.events([in_rack("far", "r2"), in_rack("near", "r1")]);
    assert_eq!(
        pick(&app.launches, |it| Some((it.host().to_string(), it.locality()))),
        [("near".into(), Locality::Rack)]
    );
}

#[test]
fn a_profile_above_the_cap_on_cores_is_impossible() {
    let app = taking(config().with_max_millicores(1000), exactly(size(2, 1024)), 1);
    assert_eq!(app.wait_reason(), Wait::Impossible);
}
