//! Pumps the transport under test as a careful caller would, and keeps all that it says.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};
use std::time::Duration;

use super::{Conformance, ConformanceReport, Rule};
use crate::model::message::{Batch, BatchId, BatchOutcome, Event, Request};
use crate::model::{Time, earliest};
use crate::transport::{NodeManager, ResourceManager};

const TICK: Duration = Duration::from_millis(10);
const HEARTBEAT: Duration = Duration::from_millis(100);
/// More events than this at once are taken for a stream that never ends.
const MAX_BURST: usize = 1 << 18;

/// A fault after which the scenario cannot go on. It is already in the report.
pub(super) struct Halt;

pub(super) type Step<T = ()> = Result<T, Halt>;

#[derive(Default)]
struct Bell(AtomicBool);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::SeqCst);
    }
}

/// The batch that is out.
struct Flight {
    batch: Batch,
    deadline: Time,
    resend: bool,
}

pub(super) struct Probe<'a> {
    pub(super) kit: &'a Conformance,
    /// Every event so far. Its length at some moment serves as a mark.
    pub(super) log: Vec<Event>,
    pub(super) report: ConformanceReport,
    /// Whether heartbeats go out while the probe waits.
    pub(super) beating: bool,
    manager: &'a mut dyn ResourceManager,
    nodes: Option<&'a mut dyn NodeManager>,
    wait: &'a mut dyn FnMut(Duration) -> Time,
    now: Time,
    bell: Arc<Bell>,
    /// Set once the waker has proved unreliable, so that the other rules can still be tried.
    poll_always: bool,
    serial: u64,
    flight: Option<Flight>,
    next_beat: Time,
}

impl<'a> Probe<'a> {
    pub(super) fn new(
        kit: &'a Conformance,
        manager: &'a mut dyn ResourceManager,
        nodes: Option<&'a mut dyn NodeManager>,
        wait: &'a mut dyn FnMut(Duration) -> Time,
    ) -> Self {
        let now = wait(Duration::ZERO);
        let mut probe = Self {
            kit,
            log: Vec::new(),
            report: ConformanceReport::default(),
            beating: false,
            manager,
            nodes,
            wait,
            now,
            bell: Arc::default(),
            poll_always: false,
            serial: 0,
            flight: None,
            next_beat: now,
        };
        let waker = Waker::from(probe.bell.clone());
        probe.manager.set_waker(waker.clone());
        if let Some(nodes) = probe.node_manager() {
            nodes.set_result_waker(waker);
        }
        probe
    }

    /// A number that is higher than all before it.
    pub(super) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Records that `rule` was tried, and what was `seen` if it does not hold.
    pub(super) fn judge(&mut self, rule: Rule, holds: bool, seen: impl Display) {
        self.report.record(rule, (!holds).then(|| seen.to_string()));
    }

    /// Like [`judge`](Self::judge), for a value that the scenario cannot do without.
    pub(super) fn need<T>(&mut self, rule: Rule, value: Option<T>, seen: impl Display) -> Step<T> {
        self.judge(rule, value.is_some(), seen);
        value.ok_or(Halt)
    }

    pub(super) fn submit(&mut self, request: Request) {
        self.timed("submit", |probe| probe.manager.submit(probe.now, request));
    }

    pub(super) fn call_nodes(&mut self, call: impl FnOnce(&mut dyn NodeManager, Time)) -> Step {
        let called = self.timed("a call to the node manager", |probe| {
            let now = probe.now;
            probe.node_manager().map(|nodes| call(nodes, now))
        });
        self.need(Rule::Launches, called, "the ask view came without a node manager")
    }

    /// Sends a batch with the changes that `fill` adds, and waits for its fate.
    pub(super) fn send(&mut self, fill: impl FnOnce(Batch) -> Batch) -> Step<BatchOutcome> {
        let batch = fill(self.next_batch()?);
        self.exchange(batch)
    }

    /// Like [`send`](Self::send), for a batch that nothing is wrong with.
    pub(super) fn apply(&mut self, fill: impl FnOnce(Batch) -> Batch) -> Step {
        let outcome = self.send(fill)?;
        let applied = (outcome == BatchOutcome::Applied).then_some(());
        self.need(Rule::AnswersBatches, applied, format_args!("a sound batch got {outcome:?}"))
    }

    /// An empty batch, once no other is out.
    pub(super) fn next_batch(&mut self) -> Step<Batch> {
        self.land()?;
        Ok(Batch::new(BatchId::new(self.next_serial())))
    }

    pub(super) fn exchange(&mut self, batch: Batch) -> Step<BatchOutcome> {
        let (mark, id) = (self.log.len(), batch.id());
        self.take_off(batch);
        self.land()?;
        let last = self.log[mark..].iter().rev().find_map(|event| match event {
            Event::Answered(answered, outcome) if *answered == id => Some(outcome.clone()),
            _ => None,
        });
        last.ok_or(Halt)
    }

    /// Waits for an event since `mark` that `pick` takes.
    pub(super) fn event<T>(
        &mut self,
        mut mark: usize,
        mut pick: impl FnMut(&Event) -> Option<T>,
    ) -> Step<Option<T>> {
        self.until(self.kit.patience, |probe| {
            let fresh = &probe.log[mark..];
            mark = probe.log.len();
            fresh.iter().find_map(&mut pick)
        })
    }

    /// Gives what must not happen the time to happen.
    pub(super) fn keep_quiet(&mut self) -> Step {
        self.until(self.kit.quiet_time, |_| None::<()>).map(drop)
    }

    pub(super) fn pause(&mut self) {
        self.sleep(HEARTBEAT);
    }

    /// Waits until no batch is out.
    pub(super) fn land(&mut self) -> Step {
        let landed = self.until(self.kit.patience, |probe| probe.flight.is_none().then_some(()))?;
        self.flight = None;
        self.need(Rule::AnswersBatches, landed, "a batch got no final answer under its id")
    }

    /// Waits until `done` has a value, or `limit` has passed.
    fn until<T>(
        &mut self,
        limit: Duration,
        mut done: impl FnMut(&Self) -> Option<T>,
    ) -> Step<Option<T>> {
        let deadline = self.now + limit;
        // A caller polls after its own calls.
        self.drain()?;
        loop {
            if let Some(value) = done(self) {
                self.judge(Rule::Wakes, true, "");
                return Ok(Some(value));
            }
            if self.now >= deadline {
                self.sweep()?;
                return Ok(done(self));
            }
            self.beat()?;
            let timeout = self.timeout().map_or(TICK, |timeout| timeout.since(self.now));
            self.sleep(timeout.clamp(Duration::from_millis(1), TICK));
            if self.poll_always || self.is_called() {
                self.drain()?;
            }
        }
    }

    /// Polls without having been woken. An event found this way breaks the contract, unless a
    /// wake-up or a timeout was about to announce it.
    fn sweep(&mut self) -> Step {
        let (mark, horizon) = (self.log.len(), self.now + self.kit.patience);
        let timed = self.timeout().is_some_and(|timeout| timeout <= horizon);
        self.drain()?;
        if let Some(event) = self.log.get(mark).filter(|_| !timed && !self.poll_always).cloned() {
            // Another thread may have queued the event and not yet rung.
            let deadline = self.now + self.kit.quiet_time;
            while !self.bell.0.load(Ordering::SeqCst) && self.now < deadline {
                self.sleep(TICK);
            }
            self.poll_always = !self.bell.0.load(Ordering::SeqCst);
            self.judge(Rule::Wakes, !self.poll_always, format_args!("nothing announced {event:?}"));
        }
        Ok(())
    }

    fn is_called(&mut self) -> bool {
        self.bell.0.swap(false, Ordering::SeqCst) || self.timeout().is_some_and(|at| at <= self.now)
    }

    fn beat(&mut self) -> Step {
        if self.now < self.next_beat {
            return Ok(());
        }
        self.sweep()?;
        self.next_beat = self.now + HEARTBEAT;
        match &mut self.flight {
            Some(flight) if self.now > flight.deadline => {
                self.flight = None;
                let seen = "a heartbeat got no final answer under its id";
                return self.need(Rule::AnswersBatches, None, seen);
            }
            Some(flight) if flight.resend => {
                flight.resend = false;
                let again = flight.batch.clone();
                self.submit(Request::Update(again));
            }
            None if self.beating => {
                let id = BatchId::new(self.next_serial());
                self.take_off(Batch::new(id));
            }
            _ => return Ok(()),
        }
        self.drain()
    }

    fn take_off(&mut self, batch: Batch) {
        self.submit(Request::Update(batch.clone()));
        self.next_beat = self.now + HEARTBEAT;
        self.flight = Some(Flight { batch, deadline: self.now + self.kit.patience, resend: false });
    }

    fn drain(&mut self) -> Step {
        let mut false_alarms = 0;
        for _ in 0..MAX_BURST {
            if let Some(event) = self.timed("polling", Self::poll) {
                self.record(event);
                continue;
            }
            let due = self.timeout().is_some_and(|timeout| timeout <= self.now);
            false_alarms += 1;
            // News from another thread can make the timeout due, but not time after time.
            if !due || false_alarms == 100 {
                self.judge(Rule::NeverSpins, !due, "the timeout stays due with nothing to poll");
                return Ok(());
            }
        }
        self.need(Rule::NeverSpins, None, "the events never end")
    }

    fn poll(&mut self) -> Option<Event> {
        let now = self.now;
        self.manager.poll_event(now).or_else(|| self.node_manager()?.poll_result(now))
    }

    fn record(&mut self, event: Event) {
        if let (Event::Answered(id, outcome), Some(flight)) = (&event, &mut self.flight)
            && *id == flight.batch.id()
        {
            match outcome {
                BatchOutcome::Unknown(_) => flight.resend = true,
                _ => self.flight = None,
            }
        }
        self.log.push(event);
    }

    fn timeout(&mut self) -> Option<Time> {
        let nodes = self.node_manager().and_then(|nodes| nodes.poll_result_timeout());
        earliest([self.manager.poll_timeout(), nodes])
    }

    fn node_manager(&mut self) -> Option<&mut dyn NodeManager> {
        match &mut self.nodes {
            Some(nodes) => Some(&mut **nodes),
            None => self.manager.node_manager(),
        }
    }

    fn sleep(&mut self, duration: Duration) {
        self.now.advance((self.wait)(duration));
    }

    fn timed<T>(&mut self, what: &str, call: impl FnOnce(&mut Self) -> T) -> T {
        self.sleep(Duration::ZERO);
        let result = call(self);
        let took = (self.wait)(Duration::ZERO).since(self.now);
        let prompt = took <= self.kit.call_limit;
        self.judge(Rule::NeverBlocks, prompt, format_args!("{what} took {took:?}"));
        result
    }
}
