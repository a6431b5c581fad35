//! The named verbs of the trait are the inputs of the same name.

use crate::scenario::*;

#[derive(Debug, Default)]
struct Recorder(Vec<Input>);

impl Allocator for Recorder {
    fn handle(&mut self, _: Time, input: Input) -> Result<(), wharfinger::Error> {
        self.0.push(input);
        Ok(())
    }

    fn poll_action(&mut self, _: Time) -> Option<Action> {
        None
    }

    fn poll_notice(&mut self) -> Option<Notice> {
        None
    }

    fn poll_timeout(&self) -> Option<Time> {
        None
    }

    fn explain(&self, profile: ProfileId) -> Explanation {
        Explanation::new(profile, Counts::default(), Wait::Nothing)
    }

    fn metrics(&self) -> Metrics {
        Metrics::default()
    }
}

#[test]
fn each_verb_hands_over_its_input() -> Result<(), wharfinger::Error> {
    let (mut own, now, wishes) =
        (Recorder::default(), Time::ZERO, Preferences::weights([("h", 1)]));
    own.handle_event(now, Event::Finished)?;
    own.define(now, Profile::default())?;
    own.set_target(now, Q, 3)?;
    own.set_preferences(now, Q, wishes.clone())?;
    own.set_rack(now, "h".into(), Some("/r".into()))?;
    own.set_excluded(now, vec!["h".into()])?;
    own.stop_worker(now, worker(1))?;
    own.worker_alive(now, worker(2))?;
    let inputs = [
        Input::Event(Event::Finished),
        Input::Define(Box::default()),
        Input::SetTarget(Q, 3),
        Input::SetPreferences(Q, Box::new(wishes)),
        Input::SetRack("h".into(), Some("/r".into())),
        Input::SetExcluded(vec!["h".into()]),
        Input::StopWorker(worker(1)),
        Input::WorkerAlive(worker(2)),
    ];
    assert_eq!(own.0, inputs);
    assert_eq!(own.save(now).unwrap_err().kind(), wharfinger::ErrorKind::Unsupported);
    Ok(())
}

#[test]
fn an_own_allocator_can_describe_a_worker_in_any_state() {
    let launched = Worker::from(&Scenario::running(1).launches[0]);
    assert_eq!(launched.state(), WorkerState::Starting);
    assert_eq!(launched.with_state(WorkerState::Running).state(), WorkerState::Running);
}
