//! The master's life cycle, against a manager that the test plays.

use std::time::Duration;

use wharfinger::allocator::{Allocator, DefaultAllocator, Input};
use wharfinger::app::{ApplicationMaster, MasterConfig, Phase};
use wharfinger::message::{
    Action, Batch, BatchOutcome, Event, FinalReport, FinalStatus, Grant, LaunchResult, Location,
    Registration, Request, Session, TransportError, View,
};
use wharfinger::{Exit, ExitCause, Profile, ProfileId, Time};

use crate::scenario::secs;

const PROFILE: ProfileId = ProfileId::DEFAULT;

/// A master, and a manager that grants nothing unless the test does.
struct Script {
    master: ApplicationMaster,
    now: Time,
    session: Session,
    reachable: bool,
    sent: Vec<(Time, Request)>,
}

impl Script {
    fn new(config: MasterConfig, target: u32) -> Self {
        let mut master = ApplicationMaster::new(config, DefaultAllocator::default()).unwrap();
        master.define(Time::ZERO, Profile::default()).unwrap();
        master.set_target(Time::ZERO, PROFILE, target).unwrap();
        let session = Session::new(View::Ask);
        Self { master, now: Time::ZERO, session, reachable: true, sent: Vec::new() }
    }

    fn running(config: MasterConfig, workers: u32) -> Self {
        let mut script = Self::new(config, workers);
        script.step().grant(0..workers.into());
        script
    }

    fn step(&mut self) -> &mut Self {
        while let Some(action) = self.master.poll_action(self.now) {
            let answers = match action {
                Action::Launch(launch) => {
                    vec![Event::Launched(launch.container().clone(), LaunchResult::Accepted)]
                }
                Action::Request(request) => {
                    self.sent.push((self.now, request.clone()));
                    self.answer(request)
                }
                _ => Vec::new(),
            };
            answers
                .into_iter()
                .for_each(|event| self.master.handle_event(self.now, event).unwrap());
        }
        assert!(self.master.poll_timeout().is_none_or(|next| next > self.now), "it would spin");
        self
    }

    fn answer(&self, request: Request) -> Vec<Event> {
        match (request, self.reachable) {
            (Request::Register(_), true) => vec![Event::Registered(self.session.clone())],
            (Request::Finish(_), true) => vec![Event::Finished],
            (Request::Update(batch), true) => (batch.releases().iter())
                .map(|id| Event::Exited(id.clone(), Exit::new(ExitCause::Released)))
                .chain([Event::Answered(batch.id(), BatchOutcome::Applied)])
                .collect(),
            (Request::Update(batch), false) => {
                vec![Event::Answered(batch.id(), BatchOutcome::Unknown("refused".into()))]
            }
            (Request::Register(_) | Request::Finish(_), false) => {
                vec![Event::Failed(TransportError::transient("refused"))]
            }
            _ => Vec::new(),
        }
    }

    fn event(&mut self, event: Event) -> &mut Self {
        self.master.handle_event(self.now, event).unwrap();
        self.step()
    }

    fn grant(&mut self, containers: std::ops::Range<u64>) -> &mut Self {
        for id in containers {
            self.event(Event::Granted(Grant::new(id, PROFILE, format!("host{id}"))));
        }
        self
    }

    fn wait(&mut self, time: Duration) -> &mut Self {
        let end = self.now + time;
        self.step();
        while let Some(next) = self.master.poll_timeout().filter(|&next| next <= end) {
            self.now = next;
            self.step();
        }
        self.now = end;
        self
    }

    fn finish(&mut self, status: FinalStatus) -> &mut Self {
        self.master.finish(self.now, status, "the host says so");
        self.step()
    }

    fn batches(&self) -> impl Iterator<Item = (Time, &Batch)> {
        self.sent.iter().filter_map(|(at, request)| match request {
            Request::Update(batch) => Some((*at, batch)),
            _ => None,
        })
    }

    fn heartbeat_gaps(&self) -> Vec<u128> {
        let times = Vec::from_iter(self.batches().map(|(at, _)| at));
        times.windows(2).map(|pair| pair[1].since(pair[0]).as_millis()).collect()
    }

    fn times_of(&self, kind: fn(&Request) -> bool) -> Vec<u64> {
        self.sent.iter().filter(|(_, sent)| kind(sent)).map(|(at, _)| at.as_millis()).collect()
    }

    fn finishes(&self) -> Vec<u64> {
        self.times_of(|request| matches!(request, Request::Finish(_)))
    }

    fn registrations(&self) -> Vec<u64> {
        self.times_of(|request| matches!(request, Request::Register(_)))
    }

    /// What the manager was last told is wanted in all.
    fn asked(&self) -> u32 {
        let asks = self.batches().flat_map(|(_, batch)| batch.asks());
        asks.filter(|ask| *ask.location() == Location::Anywhere).last().map_or(0, |ask| ask.count())
    }

    fn report(&self) -> &FinalReport {
        self.master.final_report().expect("the master is not over")
    }
}

#[test]
fn it_registers_with_its_address_before_anything_else() {
    let address = Registration::new("am.example", 7077).with_tracking_url("http://am.example/ui");
    let mut script = Script::new(MasterConfig::new().with_registration(address.clone()), 2);
    script.reachable = false;
    script.step();
    assert_eq!(script.sent, [(Time::ZERO, Request::Register(address))]);
    assert_eq!(script.master.phase(), Phase::Registering);
    assert!(script.master.explain(PROFILE).to_string().contains("refused"));
}

#[test]
fn heartbeats_are_quick_while_asks_are_pending_and_slow_when_idle() {
    let mut pending = Script::new(MasterConfig::new(), 2);
    assert_eq!(pending.wait(secs(9)).heartbeat_gaps(), [200, 400, 800, 1600, 3000, 3000]);
    let mut idle = Script::new(MasterConfig::new(), 0);
    assert_eq!(idle.wait(secs(9)).heartbeat_gaps(), [3000, 3000, 3000]);
}

#[test]
fn a_lost_worker_is_asked_for_at_once_and_heartbeats_quicken_again() {
    let mut script = Script::running(MasterConfig::new(), 2);
    script.wait(secs(60)).sent.clear();
    script.event(Event::Exited(0.into(), Exit::new(ExitCause::Preempted)));
    assert_eq!(script.asked(), 1);
    assert_eq!(script.wait(secs(1)).heartbeat_gaps(), [200, 400]);
}

#[test]
fn heartbeats_are_never_slower_than_half_the_expiry() {
    let mut script = Script::new(MasterConfig::new().with_heartbeat(secs(60)), 0);
    script.session = Session::new(View::Ask).with_expiry(secs(4));
    assert_eq!(script.wait(secs(6)).heartbeat_gaps(), [2000, 2000, 2000]);
}

#[test]
fn asks_wait_for_the_driver_up_to_a_deadline() {
    let config = MasterConfig::new().with_driver_wait(secs(20));
    let mut answered = Script::new(config.clone(), 4);
    assert_eq!(answered.wait(secs(10)).asked(), 0);
    assert_eq!(answered.master.phase(), Phase::WaitingForDriver);
    assert!(!answered.master.is_ready());
    assert!(answered.master.explain(PROFILE).to_string().contains("wait for the driver"));
    answered.master.driver_alive(answered.now);
    assert_eq!(answered.step().asked(), 4);

    let mut silent = Script::new(config, 4);
    assert_eq!(silent.wait(secs(19)).asked(), 0);
    assert_eq!(silent.wait(secs(1)).asked(), 4);
}

#[test]
fn a_failed_registration_is_retried_with_back_off_up_to_a_limit() {
    let mut script = Script::new(MasterConfig::new().with_manager_timeout(secs(30)), 1);
    script.reachable = false;
    script.wait(secs(3600));
    assert_eq!(script.registrations(), [0, 200, 600, 1400, 3000, 6200, 12_600, 22_600]);
    assert_eq!(script.master.phase(), Phase::Disconnected);
    assert_eq!(
        script.report().to_string(),
        "failed: the manager was out of reach for 30s: refused"
    );
}

#[test]
fn an_outage_within_the_limit_is_survived_and_a_longer_one_is_not() {
    let mut script = Script::running(MasterConfig::new().with_manager_timeout(secs(60)), 2);
    for _ in 0..3 {
        script.reachable = false;
        script.wait(secs(40)).reachable = true;
        assert_eq!(script.wait(secs(40)).master.phase(), Phase::Running);
    }
    script.reachable = false;
    assert_eq!(script.wait(secs(70)).report().status(), FinalStatus::Failed);
    assert_eq!(script.master.poll_timeout(), None);
}

#[test]
fn a_lost_registration_is_renewed_and_everything_goes_again() {
    let mut script = Script::new(MasterConfig::new(), 3);
    script.step().reachable = false;
    let (_, batch) = script.wait(secs(1)).batches().last().unwrap();
    let lost = Event::Answered(batch.id(), BatchOutcome::RegistrationLost);
    script.sent.clear();
    script.reachable = true;
    script.event(lost.clone()).event(lost);
    assert_eq!((script.registrations().len(), script.asked()), (1, 3));
}

#[test]
fn it_is_ready_at_a_share_of_the_target_or_at_a_deadline() {
    let mut filling = Script::new(MasterConfig::new(), 10);
    assert!(!filling.step().grant(0..7).master.is_ready());
    assert!(filling.grant(7..8).master.is_ready());

    let mut starved = Script::new(MasterConfig::new(), 10);
    assert!(!starved.wait(secs(29)).master.is_ready());
    assert!(starved.wait(secs(1)).master.is_ready());
}

#[test]
fn progress_is_done_over_total_and_always_within_0_to_1() {
    let mut script = Script::new(MasterConfig::new(), 0);
    for (done, total, expected) in [(1, 4, 0.25), (0, 4, 0.0), (0, 0, 1.0), (9, 4, 1.0)] {
        script.master.set_progress(done, total);
        assert_eq!(script.wait(secs(3)).batches().last().unwrap().1.progress(), expected);
    }
    script.master.handle(script.now, Input::Heartbeat(f32::NAN)).unwrap();
    assert_eq!(script.master.progress(), 0.0);
}

#[test]
fn finishing_cancels_asks_and_releases_containers_before_it_reports() {
    let mut script = Script::new(MasterConfig::new(), 5);
    script.step().grant(0..2).finish(FinalStatus::Succeeded);
    let released: usize = script.batches().map(|(_, batch)| batch.releases().len()).sum();
    assert_eq!((script.asked(), released), (0, 2));
    assert!(matches!(script.sent.last(), Some((_, Request::Finish(_)))));
    assert_eq!((script.master.phase(), script.master.poll_timeout()), (Phase::Finished, None));
}

#[test]
fn it_finishes_once_and_repeats_that_until_it_is_confirmed() {
    let mut script = Script::running(MasterConfig::new(), 1);
    script.reachable = false;
    script.finish(FinalStatus::Failed).finish(FinalStatus::Succeeded).wait(secs(6));
    assert_eq!(script.finishes(), [5000, 5200, 5600]);
    assert_eq!(script.master.final_report(), None);
    script.reachable = true;
    assert_eq!(script.wait(secs(60)).finishes().len(), 4);
    assert_eq!(script.report().status(), FinalStatus::Failed);
}

#[test]
fn a_finish_before_the_registration_registers_first() {
    let mut script = Script::new(MasterConfig::new(), 3);
    script.finish(FinalStatus::Killed);
    assert_eq!((script.registrations().len(), script.asked(), script.finishes().len()), (1, 0, 1));
}

#[test]
fn a_spent_budget_fails_the_application_and_nothing_more_is_asked_for() {
    let mut script = Script::running(MasterConfig::new(), 1);
    for id in 0..3 {
        let crash = Exit::from_code(1).with_diagnostics("no such class");
        script.event(Event::Exited(id.into(), crash)).wait(secs(120)).grant(id + 1..id + 2);
    }
    assert_eq!((script.report().status(), script.asked()), (FinalStatus::Failed, 0));
    assert!(script.report().diagnostics().contains("no such class"));
}

#[test]
fn a_lost_or_silent_driver_is_a_failure_and_a_signal_is_no_success() {
    let mut lost = Script::running(MasterConfig::new(), 1);
    lost.master.driver_lost(lost.now, "connection reset");
    assert_eq!(lost.step().report().to_string(), "failed: the driver was lost: connection reset");

    let mut silent = Script::running(MasterConfig::new().with_driver_timeout(secs(30)), 1);
    silent.wait(secs(25));
    silent.master.driver_alive(silent.now);
    assert_eq!(silent.wait(secs(29)).master.phase(), Phase::Running);
    assert_eq!(silent.wait(secs(1)).report().status(), FinalStatus::Failed);

    let mut signalled = Script::running(MasterConfig::new(), 1);
    signalled.master.handle(signalled.now, Input::ShutDown).unwrap();
    assert_eq!(signalled.step().report().status(), FinalStatus::Killed);
}

#[test]
fn a_shutdown_by_the_manager_ends_the_attempt_with_nothing_more_sent() {
    let mut script = Script::running(MasterConfig::new(), 2);
    script.sent.clear();
    script.event(Event::ShutDown("killed by alice".into())).wait(secs(60));
    assert_eq!(
        script.report().to_string(),
        "killed: the manager ended this attempt: killed by alice"
    );
    assert!(script.sent.is_empty());
}

#[test]
fn a_fatal_error_leaves_the_application_to_the_next_attempt_if_there_is_one() {
    for (attempt, finishes, phase) in [(1, 0, Phase::Disconnected), (2, 1, Phase::Finished)] {
        let mut script = Script::new(MasterConfig::new().with_max_attempts(2), 1);
        script.session = Session::new(View::Ask).with_attempt(attempt);
        script.step().event(Event::Failed(TransportError::fatal("bad token")));
        assert_eq!((script.finishes().len(), script.master.phase()), (finishes, phase));
        assert_eq!(script.report().to_string(), "failed: the transport failed: bad token");
    }
}

#[test]
fn staging_is_cleaned_only_after_a_confirmed_finish_or_the_last_attempt() {
    let cleans = |config: MasterConfig, attempt, confirmed| {
        let mut script = Script::new(config, 0);
        script.session = Session::new(View::Ask).with_attempt(attempt).with_max_attempts(3);
        assert!(!script.step().master.should_clean_staging());
        match confirmed {
            true => script.finish(FinalStatus::Failed),
            false => script.event(Event::ShutDown(String::new())),
        };
        script.master.should_clean_staging()
    };
    assert!(cleans(MasterConfig::new(), 1, true));
    assert!(!cleans(MasterConfig::new(), 2, false));
    assert!(cleans(MasterConfig::new(), 3, false));
    assert!(cleans(MasterConfig::new().with_max_attempts(2), 2, false));
    assert!(!cleans(MasterConfig::new().with_keep_staging(true), 3, true));
}

#[test]
fn no_attempt_is_the_last_where_some_do_not_count() {
    let script = |attempt, max_attempts| {
        let mut script = Script::new(MasterConfig::new(), 1);
        script.session = Session::new(View::Ask)
            .with_attempt(attempt)
            .with_max_attempts(max_attempts)
            .with_counts_every_attempt(false);
        script.step();
        script
    };
    for (attempt, max_attempts, finishes) in [(1, 1, 1), (2, 2, 0), (3, 2, 0)] {
        let mut preempted = script(attempt, max_attempts);
        preempted.event(Event::ShutDown(String::new()));
        assert_eq!(preempted.master.phase(), Phase::Disconnected);
        assert!(!preempted.master.is_last_attempt() && !preempted.master.should_clean_staging());

        let mut broken = script(attempt, max_attempts);
        broken.event(Event::Failed(TransportError::fatal("bad token")));
        assert_eq!(broken.finishes().len(), finishes);
        assert_eq!(broken.master.should_clean_staging(), finishes == 1);
    }
}

#[test]
fn a_setting_out_of_range_is_named() {
    let refusal = |config| ApplicationMaster::new(config, DefaultAllocator::default()).unwrap_err();
    assert!(refusal(MasterConfig::new().with_heartbeat(secs(0))).to_string().contains("heartbeat"));
    assert!(refusal(MasterConfig::new().with_ready_percent(101)).to_string().contains("101"));
}

#[test]
fn the_ready_deadline_passes_while_the_session_is_lost() {
    let mut script = Script::new(MasterConfig::new(), 2);
    script.wait(secs(25)).reachable = false;
    script.master.handle(script.now, Input::Pause).unwrap();
    assert!(!script.wait(secs(4)).master.is_ready());
    assert!(script.wait(secs(1)).master.is_ready());
    assert_eq!(script.master.phase(), Phase::Registering);
}
