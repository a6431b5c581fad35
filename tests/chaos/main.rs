//! The fault simulation holds for the bundled allocator, and catches broken ones.

mod jobs;
mod queries;

use wharfinger::allocator::{
    Allocator, DefaultAllocator, Explanation, Input, Metrics, Notice, Worker,
};
use wharfinger::locality::{LocalityMatcher, MatchContext, Matches};
use wharfinger::message::{Action, Batch, Event, Request};
use wharfinger::sim::{Chaos, FaultCounts};
use wharfinger::{Error, Exit, ProfileId, Time};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    LaunchesTwice,
    IgnoresExits,
    ForgetsReleases,
    DoublesTheTarget,
    EndsTwice,
    NeverAsksAgain,
    Spins,
    CrashesWorkers,
    HidesWarnings,
}

/// The bundled allocator with one flaw.
#[derive(Debug)]
struct Flawed {
    inner: DefaultAllocator,
    flaw: Flaw,
    action: Option<Action>,
    notice: Option<Notice>,
    batches_with_asks: u32,
}

impl Allocator for Flawed {
    fn handle(&mut self, now: Time, input: Input) -> Result<(), Error> {
        match (self.flaw, input) {
            (Flaw::IgnoresExits, Input::Event(Event::Exited(..))) => Ok(()),
            (Flaw::DoublesTheTarget, Input::SetTarget(profile, target)) => {
                self.inner.set_target(now, profile, 2 * target)
            }
            (Flaw::CrashesWorkers, Input::TaskSucceeded(_)) => {
                let victim = self.inner.workers().pop().map(|worker| worker.id());
                victim.map_or(Ok(()), |id| {
                    self.inner.handle(now, Input::WorkerLost(id, Exit::from_code(1)))
                })
            }
            (Flaw::HidesWarnings, Input::Event(Event::Preemption(_))) => Ok(()),
            (_, input) => self.inner.handle(now, input),
        }
    }

    fn poll_action(&mut self, now: Time) -> Option<Action> {
        if let Some(again) = self.action.take() {
            return Some(again);
        }
        let bare = |batch: &Batch| Action::Request(Request::Update(Batch::new(batch.id())));
        match (self.flaw, self.inner.poll_action(now)?) {
            (Flaw::LaunchesTwice, launch @ Action::Launch(_)) => {
                Some(self.action.insert(launch).clone())
            }
            (Flaw::ForgetsReleases, Action::Request(Request::Delete(_))) => self.poll_action(now),
            (Flaw::NeverAsksAgain, Action::Request(Request::Update(batch)))
                if !batch.asks().is_empty() =>
            {
                self.batches_with_asks += 1;
                Some(if self.batches_with_asks > 1 {
                    bare(&batch)
                } else {
                    Action::Request(Request::Update(batch))
                })
            }
            (_, action) => Some(action),
        }
    }

    fn poll_notice(&mut self) -> Option<Notice> {
        self.notice.take().or_else(|| {
            let notice = self.inner.poll_notice()?;
            self.notice = (self.flaw == Flaw::EndsTwice && matches!(notice, Notice::Ended(..)))
                .then(|| notice.clone());
            Some(notice)
        })
    }

    fn poll_timeout(&self) -> Option<Time> {
        if self.flaw == Flaw::Spins { Some(Time::ZERO) } else { self.inner.poll_timeout() }
    }

    fn explain(&self, profile: ProfileId) -> Explanation {
        self.inner.explain(profile)
    }

    fn metrics(&self) -> Metrics {
        self.inner.metrics()
    }

    fn workers(&self) -> Vec<Worker> {
        self.inner.workers()
    }
}

fn assert_caught(chaos: &Chaos, rules: &[&str]) {
    let failure = (1..20).find_map(|seed| chaos.run(seed).err()).expect("no run caught it");
    assert!(rules.iter().any(|rule| failure.rule().contains(rule)), "{failure}");
    assert!(failure.to_string().starts_with(&format!("seed {}: ", failure.seed())));
    assert!(!failure.last_steps().is_empty());
    assert_eq!(chaos.run(failure.seed()), Err(failure));
}

fn flawed(flaw: Flaw) -> Chaos {
    Chaos::new().with_allocator(move |inner| Flawed {
        inner,
        flaw,
        action: None,
        notice: None,
        batches_with_asks: 0,
    })
}

#[test]
fn runs_hold_under_every_kind_of_fault_and_replay_from_their_seed() {
    let (chaos, mut faults) = (Chaos::new(), FaultCounts::default());
    for seed in 0..20 {
        faults += chaos.run(seed).unwrap().faults();
    }
    assert_eq!(faults.iter().find(|(_, count)| *count == 0), None);
    assert_eq!(chaos.run(3), chaos.run(3));
}

#[test]
fn gangs_of_two_profiles_that_each_hold_half_a_node_and_give_up_together_both_run() {
    Chaos::new().run(35_785).unwrap();
}

#[test]
fn a_second_launch_is_caught() {
    assert_caught(&flawed(Flaw::LaunchesTwice), &["launched twice"]);
}

#[test]
fn a_worker_that_counts_after_its_exit_is_caught() {
    assert_caught(&flawed(Flaw::IgnoresExits), &["counts after its exit"]);
}

#[test]
fn a_leaked_container_is_caught() {
    assert_caught(&flawed(Flaw::ForgetsReleases), &["is leaked"]);
}

#[test]
fn a_worker_beyond_the_target_is_caught() {
    assert_caught(&flawed(Flaw::DoublesTheTarget), &["for a target of"]);
}

#[test]
fn a_worker_that_ends_twice_is_caught() {
    assert_caught(&flawed(Flaw::EndsTwice), &["ended twice"]);
}

#[test]
fn a_failure_that_no_fault_explains_is_caught() {
    assert_caught(&flawed(Flaw::CrashesWorkers), &["nothing had happened to it"]);
}

#[test]
fn a_warning_that_is_not_heeded_is_caught() {
    assert_caught(&flawed(Flaw::HidesWarnings), &["started on draining worker", "and owes"]);
}

#[test]
fn a_hang_is_caught() {
    assert_caught(&flawed(Flaw::NeverAsksAgain), &["never end", "can run nowhere"]);
}

#[test]
fn a_wake_up_in_the_past_is_caught() {
    assert_caught(&flawed(Flaw::Spins), &["it spins"]);
}

#[test]
fn a_policy_that_the_core_must_correct_is_caught() {
    #[derive(Debug)]
    struct Invents;

    impl LocalityMatcher for Invents {
        fn assign(&mut self, _: Time, _: &MatchContext<'_>, matches: &mut Matches) {
            matches.accept(usize::MAX, wharfinger::Locality::Anywhere);
        }
    }

    assert_caught(
        &Chaos::new().with_policies(|policies| policies.with_locality_matcher(Invents)),
        &["that it may not"],
    );
}
