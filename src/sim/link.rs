//! A bad network around any transport.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use super::rng::Rng;
use super::{Fault, FaultCounts};
use crate::model::message::{
    Action, BatchOutcome, Event, Launch, LaunchResult, Request, Stop, TransportError,
};
use crate::model::{Time, earliest};
use crate::support::lock;
use crate::transport::{NodeManager, ResourceManager};

/// The longest that a message is held up, in seconds.
const MAX_DELAY: u32 = 8;
const LOST: &str = "the message was lost";

/// Wraps a transport, and drops, repeats, delays and reorders its messages in both directions.
/// Clones share it, so that a test can keep one after giving one to a `Driver`.
///
/// A lost call is reported as having an unknown result half of the time, and is otherwise lost in
/// silence. A lost register or finish is always reported.
///
/// ```
/// use wharfinger::message::View;
/// use wharfinger::sim::{FaultyLink, SimCluster};
/// use wharfinger::transport::Driver;
///
/// let link = FaultyLink::new(SimCluster::new(View::Ask).connect(), 42);
/// let driver = Driver::new(link.clone());
/// link.set_fault_percent(10);
/// ```
#[derive(Clone)]
pub struct FaultyLink(Arc<Mutex<Link>>);

struct Link {
    transport: Box<dyn ResourceManager + Send>,
    dice: Dice,
    out: Wire<Action>,
    back: Wire<Event>,
}

struct Dice {
    rng: Rng,
    percent: u32,
    faults: FaultCounts,
}

/// Messages on their way, by when they arrive.
struct Wire<T> {
    travelling: BTreeMap<(Time, u64), T>,
    sent: u64,
    /// A delay holds up everything behind it.
    blocked_until: Time,
}

impl<T: Clone> Wire<T> {
    fn new() -> Self {
        Self { travelling: BTreeMap::new(), sent: 0, blocked_until: Time::ZERO }
    }

    /// Sends `message`, or gives it back if it is lost.
    fn send(&mut self, now: Time, message: T, dice: &mut Dice) -> Option<T> {
        use Fault::{MessageDelayed, MessageDropped, MessageReordered, MessageRepeated};
        let kinds = [MessageDropped, MessageRepeated, MessageDelayed, MessageReordered];
        let fault = dice.rng.chance(dice.percent).then(|| dice.rng.pick(&kinds)).flatten();
        let Some(&fault) = fault else {
            self.put(now, message);
            return None;
        };
        dice.faults.count(fault);
        let later = now + dice.rng.delay(MAX_DELAY);
        match fault {
            MessageDropped => return Some(message),
            MessageRepeated => self.put(now, message.clone()),
            MessageDelayed => self.blocked_until = self.blocked_until.max(later),
            _ => {}
        }
        self.put(later, message);
        None
    }

    fn put(&mut self, at: Time, message: T) {
        self.sent += 1;
        self.travelling.insert((at.max(self.blocked_until), self.sent), message);
    }

    fn next_arrival(&self) -> Option<Time> {
        self.travelling.first_key_value().map(|((at, _), _)| *at)
    }

    fn receive(&mut self, now: Time) -> Option<T> {
        self.travelling
            .first_entry()
            .filter(|first| first.key().0 <= now)
            .map(|first| first.remove())
    }
}

impl FaultyLink {
    /// A link that harms no message until it is [told to](Self::set_fault_percent).
    pub fn new(transport: impl ResourceManager + Send + 'static, seed: u64) -> Self {
        let dice = Dice { rng: Rng(seed), percent: 0, faults: FaultCounts::default() };
        let link =
            Link { transport: Box::new(transport), dice, out: Wire::new(), back: Wire::new() };
        Self(Arc::new(Mutex::new(link)))
    }

    /// Sets how many messages in a hundred are harmed from now on.
    pub fn set_fault_percent(&self, percent: u32) {
        lock(&self.0).dice.percent = percent;
    }

    /// What it has done so far.
    pub fn faults(&self) -> FaultCounts {
        lock(&self.0).dice.faults.clone()
    }
}

impl Link {
    fn send(&mut self, now: Time, action: Action) {
        if let Some(lost) = self.out.send(now, action, &mut self.dice) {
            let noticed = self.dice.rng.chance(50);
            let report = match lost {
                Action::Request(Request::Register(_) | Request::Finish(_)) => failed(),
                Action::Request(Request::Update(batch)) if noticed => {
                    Event::Answered(batch.id(), BatchOutcome::Unknown(LOST.into()))
                }
                Action::Request(Request::Create(order)) if noticed => {
                    Event::Launched(order.container(), LaunchResult::Unknown)
                }
                Action::Launch(launch) if noticed => {
                    Event::Launched(launch.container, LaunchResult::Unknown)
                }
                _ => return,
            };
            self.back.put(now, report);
        }
        self.deliver(now);
    }

    fn deliver(&mut self, now: Time) {
        while let Some(action) = self.out.receive(now) {
            match (action, self.transport.node_manager()) {
                (Action::Request(request), _) => self.transport.submit(now, request),
                (Action::Launch(launch), Some(nodes)) => nodes.launch(now, launch),
                (Action::Stop(stop), Some(nodes)) => nodes.stop(now, stop),
                (_, None) => {}
            }
        }
    }

    fn receive(&mut self, now: Time) -> Option<Event> {
        if let Some(event) = self.back.receive(now) {
            return Some(event);
        }
        self.deliver(now);
        while let Some(event) = self
            .transport
            .poll_event(now)
            .or_else(|| self.transport.node_manager()?.poll_result(now))
        {
            if let Some(Event::Registered(_) | Event::Finished) =
                self.back.send(now, event, &mut self.dice)
            {
                self.back.put(now, failed());
            }
        }
        self.back.receive(now)
    }
}

fn failed() -> Event {
    Event::Failed(TransportError::transient(LOST))
}

impl ResourceManager for FaultyLink {
    fn submit(&mut self, now: Time, request: Request) {
        lock(&self.0).send(now, Action::Request(request));
    }

    fn poll_event(&mut self, now: Time) -> Option<Event> {
        lock(&self.0).receive(now)
    }

    fn set_waker(&mut self, waker: Waker) {
        let transport = &mut lock(&self.0).transport;
        if let Some(nodes) = transport.node_manager() {
            nodes.set_result_waker(waker.clone());
        }
        transport.set_waker(waker);
    }

    fn poll_timeout(&self) -> Option<Time> {
        let mut link = lock(&self.0);
        let nodes = link.transport.node_manager().and_then(|nodes| nodes.poll_result_timeout());
        earliest([
            link.transport.poll_timeout(),
            nodes,
            link.out.next_arrival(),
            link.back.next_arrival(),
        ])
    }

    fn node_manager(&mut self) -> Option<&mut dyn NodeManager> {
        let has_nodes = lock(&self.0).transport.node_manager().is_some();
        has_nodes.then_some(self)
    }
}

impl NodeManager for FaultyLink {
    fn launch(&mut self, now: Time, launch: Launch) {
        lock(&self.0).send(now, Action::Launch(launch));
    }

    fn stop(&mut self, now: Time, stop: Stop) {
        lock(&self.0).send(now, Action::Stop(stop));
    }
}

impl fmt::Debug for FaultyLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FaultyLink").finish_non_exhaustive()
    }
}
