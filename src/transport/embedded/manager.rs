//! One application's way into an embedded cluster.

use std::task::Waker;

use super::application::Application;
use super::engine::Engine;
use super::sessions::SUPERSEDED;
use super::shared_engine::SharedEngine;
use super::{ApplicationId, ContainerStage};
use crate::model::Time;
use crate::model::message::{Event, Launch, Request, Stop};
use crate::transport::{NodeManager, ResourceManager};

/// The transport of one attempt of one application on an [`EmbeddedCluster`](super::EmbeddedCluster).
///
/// Its [`poll_timeout`](ResourceManager::poll_timeout) covers the whole cluster's deadlines.
/// Dropping it is like a crash of the application: its containers stay, for the
/// [next attempt](super::EmbeddedCluster::next_attempt).
#[derive(Debug)]
pub struct EmbeddedManager {
    engine: SharedEngine,
    application: ApplicationId,
    attempt: u32,
    /// Whether it has said, since the last request, that a later attempt has begun.
    dismissed: bool,
}

impl EmbeddedManager {
    pub(super) fn new(engine: SharedEngine, application: ApplicationId, attempt: u32) -> Self {
        Self { engine, application, attempt, dismissed: false }
    }

    /// The application, by which the cluster's controls name it.
    pub fn application(&self) -> ApplicationId {
        self.application
    }

    /// The application's state, unless a later attempt has begun.
    fn current<'a>(&self, engine: &'a Engine) -> Option<&'a Application> {
        Some(&engine.applications[self.application.0]).filter(|app| app.attempt == self.attempt)
    }

    fn replace_waker(&self, waker: Option<Waker>) {
        if self.engine.read(|engine| self.current(engine).is_some()) {
            self.engine.set_waker(self.application, waker);
        }
    }

    fn act<T>(&self, now: Time, act: impl FnOnce(&mut Engine, ApplicationId) -> T) -> Option<T> {
        self.engine.change(now, |engine| {
            self.current(engine)?;
            Some(act(engine, self.application))
        })
    }
}

impl Drop for EmbeddedManager {
    fn drop(&mut self) {
        self.replace_waker(None);
    }
}

impl ResourceManager for EmbeddedManager {
    fn submit(&mut self, now: Time, request: Request) {
        self.dismissed = false;
        self.act(now, |engine, app| engine.serve(app, request));
    }

    fn poll_event(&mut self, now: Time) -> Option<Event> {
        self.act(now, |engine, app| engine.app(app).inbox.pop_front()).unwrap_or_else(|| {
            let told = std::mem::replace(&mut self.dismissed, true);
            (!told).then(|| Event::ShutDown(SUPERSEDED.into()))
        })
    }

    fn set_waker(&mut self, waker: Waker) {
        self.replace_waker(Some(waker));
    }

    fn poll_timeout(&self) -> Option<Time> {
        self.engine.read(|engine| match self.current(engine) {
            Some(app) if app.inbox.is_empty() => engine.timeout(),
            None if self.dismissed => None,
            _ => Some(engine.now),
        })
    }

    fn node_manager(&mut self) -> Option<&mut dyn NodeManager> {
        Some(self)
    }
}

impl NodeManager for EmbeddedManager {
    fn launch(&mut self, now: Time, launch: Launch) {
        self.act(now, |engine, app| engine.launch(app, launch));
    }

    fn stop(&mut self, now: Time, stop: Stop) {
        self.act(now, |engine, app| {
            // A node knows nothing of a grant that was never launched.
            let found = engine.find(app, stop.container());
            if found.is_some_and(|(_, record)| record.stage != ContainerStage::Granted) {
                engine.release(app, stop.container());
            }
        });
    }
}
