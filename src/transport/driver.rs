//! Carries events and actions between a transport and whatever decides.

use std::convert::Infallible;
use std::fmt;
use std::task::Waker;

use super::{Driven, NodeManager, ResourceManager};
use crate::model::message::{Action, Event, LaunchResult, TransportError};
use crate::model::{Error, Exit, ExitCause, Time, earliest};

/// A transport that answers at once could keep one step going for ever.
const MAX_ROUNDS: usize = 16;

/// Owns a transport, and moves events and actions between it and an application, a master or a bare
/// allocator. It has nothing to do with an application's or a job's driver process.
///
/// It never blocks or sleeps. Call [`step`](Self::step) at [`poll_timeout`](Self::poll_timeout)
/// and whenever the [waker](Self::set_waker) is woken. It is `Send` if the transport is, so it can
/// live in an async task. To choose a transport at run time, give it a `Box<dyn ResourceManager>`.
///
/// ```
/// use wharfinger::app::{ApplicationMaster, MasterConfig};
/// use wharfinger::allocator::{Allocator, DefaultAllocator};
/// use wharfinger::message::Create;
/// use wharfinger::transport::{Driver, Provisioned, Provisioner};
/// use wharfinger::{Profile, ProfileId, Time, WorkerId};
///
/// struct Cloud;
///
/// impl Provisioner for Cloud {
///     fn create(&mut self, order: &Create) -> Result<(), Box<dyn std::error::Error>> {
///         println!("starting {}", order.worker());
///         Ok(())
///     }
///
///     fn stop(&mut self, worker: WorkerId) {
///         println!("stopping {worker}");
///     }
/// }
///
/// let now = Time::ZERO;
/// let mut master = ApplicationMaster::new(MasterConfig::new(), DefaultAllocator::default())?;
/// master.define(now, Profile::default())?;
/// master.set_target(now, ProfileId::DEFAULT, 2)?;
///
/// let mut driver = Driver::new(Provisioned::new(Cloud));
/// driver.step(now, &mut master);
/// assert!(master.is_ready());
/// assert!(driver.poll_timeout(&master) > Some(now));
/// # Ok::<(), wharfinger::Error>(())
/// ```
pub struct Driver<R> {
    manager: R,
    nodes: Option<Box<dyn NodeManager + Send>>,
    waker: Option<Waker>,
    outbox: Vec<Action>,
    /// Answers that the driver gives itself.
    inbox: Vec<Event>,
    error: Option<Error>,
    now: Time,
    /// Something was sent, and its answers have not been looked for.
    unsettled: bool,
}

impl<R: ResourceManager> Driver<R> {
    /// A driver over `transport`.
    pub fn new(transport: R) -> Self {
        Self {
            manager: transport,
            nodes: None,
            waker: None,
            outbox: Vec::new(),
            inbox: Vec::new(),
            error: None,
            now: Time::ZERO,
            unsettled: false,
        }
    }

    /// Starts and stops containers through `nodes`. Default: the transport's own
    /// [`node_manager`](ResourceManager::node_manager).
    #[must_use]
    pub fn with_node_manager(self, mut nodes: impl NodeManager + Send + 'static) -> Self {
        if let Some(waker) = &self.waker {
            nodes.set_result_waker(waker.clone());
        }
        Self { nodes: Some(Box::new(nodes)), ..self }
    }

    /// The transport.
    pub fn transport(&self) -> &R {
        &self.manager
    }

    /// The transport, for a caller that keeps its connections to the workers there. Leave its
    /// requests and events to the driver.
    pub fn transport_mut(&mut self) -> &mut R {
        &mut self.manager
    }

    /// Has the transport wake `waker` when news comes in between steps.
    pub fn set_waker(&mut self, waker: Waker) {
        self.manager.set_waker(waker.clone());
        if let Some(nodes) = self.nodes() {
            nodes.set_result_waker(waker.clone());
        }
        self.waker = Some(waker);
    }

    /// Hands `driven` all the news that has come, and only then sends what it decides.
    pub fn step(&mut self, now: Time, driven: &mut (impl Driven + ?Sized)) {
        let Ok(()) = self.step_with(now, driven, |_| Ok::<_, Infallible>(()));
    }

    /// A [`step`](Self::step) that calls `before_sending` after `driven` has decided something and
    /// before the cluster hears of it. A snapshot saved there knows of every launch.
    ///
    /// # Errors
    /// `before_sending` failed. What was decided is kept, and goes out in a later step.
    pub fn step_with<D: Driven + ?Sized, E>(
        &mut self,
        now: Time,
        driven: &mut D,
        mut before_sending: impl FnMut(&D) -> Result<(), E>,
    ) -> Result<(), E> {
        self.step_with_mut(now, driven, |driven| before_sending(driven))
    }

    /// As [`step_with`](Self::step_with), for `Application::save_changes`, which needs `&mut`.
    ///
    /// # Errors
    /// As for `step_with`.
    pub fn step_with_mut<D: Driven + ?Sized, E>(
        &mut self,
        now: Time,
        driven: &mut D,
        mut before_sending: impl FnMut(&mut D) -> Result<(), E>,
    ) -> Result<(), E> {
        let now = self.now.advance(now);
        for _ in 0..MAX_ROUNDS {
            self.receive(now, driven);
            self.outbox.extend(std::iter::from_fn(|| driven.next_action(now)));
            if self.outbox.is_empty() {
                break;
            }
            before_sending(driven)?;
            let mut outbox = std::mem::take(&mut self.outbox);
            outbox.drain(..).for_each(|action| self.send(now, action));
            self.outbox = outbox;
        }
        Ok(())
    }

    /// Carries out an action of the caller's own. A bare allocator does not register or finish, so
    /// its caller sends those requests here.
    pub fn send(&mut self, now: Time, action: Action) {
        let now = self.now.advance(now);
        self.unsettled = true;
        match (action, self.nodes()) {
            (Action::Request(request), _) => self.manager.submit(now, request),
            (Action::Launch(launch), Some(nodes)) => nodes.launch(now, launch),
            (Action::Stop(stop), Some(nodes)) => nodes.stop(now, stop),
            (Action::Launch(launch), None) => {
                let why = "the transport grants containers but has no node manager to launch them";
                let exit = Exit::new(ExitCause::BadLaunchSpec).with_diagnostics(why);
                let refusal = LaunchResult::Refused(exit);
                self.inbox.push(Event::Failed(TransportError::fatal(why)));
                self.inbox.push(Event::Launched(launch.container().clone(), refusal));
            }
            (Action::Stop(_), None) => {}
        }
    }

    /// When to step again if nothing wakes the caller first. It is never before the last step.
    pub fn poll_timeout(&mut self, driven: &(impl Driven + ?Sized)) -> Option<Time> {
        let nodes = self.nodes().and_then(|nodes| nodes.poll_result_timeout());
        let unsettled = self.unsettled.then_some(self.now);
        earliest([driven.next_timeout(), self.manager.poll_timeout(), nodes, unsettled])
            .map(|at| at.max(self.now))
    }

    /// Why an event was refused, if one was since the last call. A refused event is malformed and
    /// changes nothing; the events after it are still handled.
    pub fn take_error(&mut self) -> Option<Error> {
        self.error.take()
    }

    fn receive(&mut self, now: Time, driven: &mut (impl Driven + ?Sized)) {
        self.unsettled = false;
        while let Some(event) = self.poll_event(now) {
            if let Err(error) = driven.take_event(now, event) {
                self.error.get_or_insert(error);
            }
        }
    }

    fn poll_event(&mut self, now: Time) -> Option<Event> {
        self.inbox
            .pop()
            .or_else(|| self.manager.poll_event(now))
            .or_else(|| self.nodes()?.poll_result(now))
    }

    fn nodes(&mut self) -> Option<&mut dyn NodeManager> {
        match &mut self.nodes {
            Some(nodes) => Some(nodes.as_mut()),
            None => self.manager.node_manager(),
        }
    }
}

impl<R> fmt::Debug for Driver<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").field("now", &self.now).finish_non_exhaustive()
    }
}
