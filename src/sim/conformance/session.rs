//! The beginning and the end of the check, which are the same in every view.

use super::probe::{Probe, Step};
use super::{ConformanceReport, Rule, ask, create, offer};
use crate::model::message::{
    BatchOutcome, Event, FinalReport, FinalStatus, Registration, Request, View,
};

/// How often a call that fails with a transient error is made.
const TRIES: usize = 10;

pub(super) fn check(mut probe: Probe<'_>) -> ConformanceReport {
    // A halt is in the report already. Finish regardless, so that the cluster is left clean.
    let _ = work(&mut probe);
    let _ = finish(&mut probe);
    probe.report
}

fn work(probe: &mut Probe<'_>) -> Step {
    let view = register(probe, "a registration")?;
    let again = register(probe, "a repeated registration")?;
    probe.judge(Rule::Registers, view == again, format_args!("{view:?} turned into {again:?}"));

    probe.apply(|heartbeat| heartbeat)?;
    let heartbeat = probe.next_batch()?;
    let outcomes = [probe.exchange(heartbeat.clone())?, probe.exchange(heartbeat)?];
    let applied = outcomes.iter().all(|outcome| *outcome == BatchOutcome::Applied);
    probe.judge(Rule::AnswersBatches, applied, format_args!("a batch sent twice got {outcomes:?}"));

    probe.beating = true;
    match view {
        View::Ask => ask::check(probe),
        View::Create => create::check(probe),
        View::Offer => offer::check(probe),
    }
}

fn register(probe: &mut Probe<'_>, what: &str) -> Step<View> {
    let request = Request::Register(Registration::default());
    call(probe, Rule::Registers, what, &request, |event| match event {
        Event::Registered(session) => Some(session.view()),
        _ => None,
    })
}

fn finish(probe: &mut Probe<'_>) -> Step {
    probe.beating = false;
    let _ = probe.land();
    let request = Request::Finish(FinalReport::new(FinalStatus::Succeeded, "conformance check"));
    ["a finish", "a repeated finish"].into_iter().try_for_each(|what| {
        let finished = |event: &Event| matches!(event, Event::Finished).then_some(());
        call(probe, Rule::Finishes, what, &request, finished)
    })
}

/// Makes `request` until `pick` takes its answer.
fn call<T>(
    probe: &mut Probe<'_>,
    rule: Rule,
    what: &str,
    request: &Request,
    pick: impl Fn(&Event) -> Option<T>,
) -> Step<T> {
    let mut tries = 0;
    loop {
        tries += 1;
        let mark = probe.log.len();
        probe.submit(request.clone());
        let answer = probe.event(mark, |event| match event {
            Event::Failed(error) => Some(Err(error.clone())),
            _ => pick(event).map(Ok),
        })?;
        match probe.need(rule, answer, format_args!("{what} got no answer"))? {
            Ok(value) => return Ok(value),
            Err(error) if !error.is_fatal() && tries < TRIES => probe.pause(),
            Err(error) => return probe.need(rule, None, format_args!("{what} failed: {error}")),
        }
    }
}
