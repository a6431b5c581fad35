//! A batch is frozen until its fate is known.

use std::time::Duration;

use crate::scenario::*;

fn unknown() -> BatchOutcome {
    BatchOutcome::Unknown("connection reset".into())
}

/// One batch is out, with an ask, a release and a blacklist addition.
fn with_a_batch_out() -> Scenario {
    let mut app = Scenario::running(1);
    app.answers = false;
    app.tell(Input::StopWorker(worker(1))).tell(Input::SetExcluded(vec!["bad".into()])).target(2);
    app
}

#[test]
fn changes_wait_for_the_batch_that_is_out_and_launches_do_not() {
    let mut app = with_a_batch_out();
    let out = app.last().clone();
    app.target(5).heartbeat().grant("c2", "h2");
    assert_eq!((app.last(), app.launches.len()), (&out, 2));
    app.event(Event::Answered(BatchId::new(out.id().get() - 1), BatchOutcome::Applied));
    assert_eq!(app.last(), &out, "a late answer is not this batch's");
    assert_eq!(
        (app.answer(BatchOutcome::Applied).last_asks(), app.last().id().get()),
        ("*=4".into(), out.id().get() + 1)
    );
    let sent = app.batches.len();
    assert_eq!(app.answer(BatchOutcome::Applied).batches.len(), sent);
}

#[test]
fn a_batch_of_unknown_fate_goes_again_unchanged_after_a_growing_pause() {
    let mut app = with_a_batch_out();
    let out = app.last().clone();
    app.target(9);
    let mut pauses = Vec::new();
    for _ in 0..9 {
        let (sent, since) = (app.answer(unknown()).batches.len(), app.now);
        while app.batches.len() == sent {
            app.wait(Duration::from_millis(100));
        }
        pauses.push(app.now.since(since).as_millis());
        assert_eq!(app.last(), &out);
    }
    assert_eq!(pauses, [100, 200, 400, 800, 1600, 3200, 6400, 10_000, 10_000]);
    assert_eq!(
        (app.wait_reason(), app.allocator.explain(P).detail()),
        (Wait::Manager, "connection reset")
    );
    assert_eq!((app.answer(BatchOutcome::Applied).asked(), app.wait_reason()), (9, Wait::Busy));
    assert_eq!(
        app.answer(unknown()).allocator.poll_timeout(),
        Some(app.now + Duration::from_millis(100))
    );
}

#[test]
fn an_unanswered_batch_goes_again_and_its_release_is_kept_however_long_that_takes() {
    let mut app = with_a_batch_out();
    let sent = app.batches.len();
    assert_eq!(
        (app.wait(secs(119)).batches.len(), app.wait(secs(1)).batches.len()),
        (sent, sent + 1)
    );
    assert_eq!((app.wait(secs(3600)).releasing(), app.last().releases()), (1, &["c1".into()][..]));
}

#[test]
fn after_a_lost_registration_everything_goes_again() {
    let mut app = Scenario::running(2);
    app.rack("/r", &["h9"])
        .prefer(Preferences::weights([("h9", 1)]))
        .exclude(&["bad"])
        .input(Input::StopWorker(worker(1)));
    app.answers = false;
    app.heartbeat().answer(BatchOutcome::RegistrationLost);
    assert_eq!(
        (app.last_asks(), app.last().releases()),
        ("*=1 /r=1 h9=1".into(), &["c1".into()][..])
    );
    assert_eq!(
        (names(app.last().blacklist_additions()), app.list_requests().len(), app.counts()),
        (vec!["bad"], 1, (1, 0, 1))
    );
}

#[test]
fn a_new_session_repeats_the_zeros_and_removals_that_may_not_have_arrived() {
    let mut app = Scenario::new();
    app.prefer(Preferences::weights([("old", 1)]))
        .target(1)
        .prefer(Preferences::weights([("h1", 1)]))
        .exclude(&["bad"]);
    app.answers = false;
    app.tell(Input::SetExcluded(Vec::new()))
        .target(0)
        .event(Event::Registered(Session::new(View::Ask)));
    assert_eq!(
        (app.last_asks(), names(app.last().blacklist_removals())),
        ("*=0 h1=0".into(), vec!["bad"])
    );
    assert_ne!(app.last().id(), app.batches[app.batches.len() - 2].id());
}

#[test]
fn nothing_goes_to_the_manager_during_a_pause() {
    let mut app = Scenario::running(1);
    let sent = app.batches.len();
    app.tell(Input::Pause).input(Input::StopWorker(worker(1))).heartbeat().wait(secs(3600));
    assert_eq!(
        (app.batches.len(), app.requests.len(), app.stops.len(), app.releasing()),
        (sent, 0, 1, 1)
    );
    app.event(Event::Registered(Session::new(View::Ask)));
    assert_eq!((app.asked(), app.released()), (1, vec!["c1".into()]));
}

#[test]
fn a_rejected_profile_is_impossible_and_the_rest_goes_again() {
    let mut app = Scenario::new();
    app.answers = false;
    app.define(Profile::default().with_id(Q)).tell(Input::SetTarget(Q, 2)).target(1);
    let rejected = BatchOutcome::Rejected(BatchItem::Profile(P), "no such label".into());
    app.answer(rejected.clone());
    assert_eq!(
        (app.last_asks(), app.wait_reason(), app.allocator.explain(P).detail()),
        ("*=0 *=2".into(), Wait::Impossible, "no such label")
    );
    assert_eq!(app.answer(rejected).last_asks(), "*=2", "even its zeros are refused");
    app.answers = true;
    assert_eq!((app.answer(BatchOutcome::Applied).asked(), app.asked_of(Q)), (0, 2));
    assert_eq!(app.event(Event::Limits(ClusterLimits::new(size(8, 8192)))).asked(), 1);
}

#[test]
fn a_rejected_release_or_blacklist_entry_is_dropped_and_the_rest_goes_again() {
    let mut app = with_a_batch_out();
    app.answer(BatchOutcome::Rejected(BatchItem::Release("c1".into()), "not yours".into()));
    assert_eq!(
        (app.last().releases().len(), app.last().blacklist_additions().len(), app.releasing()),
        (0, 1, 0)
    );
    app.answer(BatchOutcome::Rejected(BatchItem::Blacklist("bad".into()), "no".into()));
    assert_eq!((app.last().blacklist_additions().len(), app.last_asks()), (0, "*=2".into()));
    let sent = app.batches.len();
    app.grant("c2", "h")
        .answer(BatchOutcome::Rejected(BatchItem::Release("c2".into()), "what?".into()));
    assert_eq!(
        (app.batches.len(), app.counts().2),
        (sent, 1),
        "an item that is not in the batch is a failed call"
    );
}

#[test]
fn progress_is_always_within_bounds() {
    let mut app = Scenario::new();
    let sent = [f32::NAN, -1.0, 0.25, f32::INFINITY]
        .map(|progress| app.input(Input::Heartbeat(progress)).last().progress());
    assert_eq!(sent, [0.0, 0.0, 0.25, 1.0]);
}

#[test]
fn the_view_cannot_change_under_held_containers() {
    let mut app = Scenario::running(1);
    let error = app
        .allocator
        .handle_event(app.now, Event::Registered(Session::new(View::Offer)))
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Conflict);
    assert_eq!(
        app.exits("c1", 0).event(Event::Registered(Session::new(View::Create))).creates().len(),
        1
    );
}
