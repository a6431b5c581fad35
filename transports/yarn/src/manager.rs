//! The resource manager's client port, which both a submitter and a master call.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use prost::Message;

use crate::config::YarnConfig;
use crate::error::{Error, Result};
use crate::ids::ApplicationId;
use crate::ipc::{self, Channel};
use crate::proto;

/// For waits that the manager ends within moments.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The manager's exception for an application that it does not have.
pub(crate) const NOT_FOUND: &str = "ApplicationNotFoundException";

/// Every call here is safe to repeat, and is repeated for as long as no manager answers it and the
/// patience lasts.
#[derive(Debug)]
pub(crate) struct Manager {
    channel: Channel,
    patience: Duration,
    /// How long the manager may take to act on what it has been told.
    settling: Duration,
}

impl Manager {
    /// `token` is a delegation token to use in place of a Kerberos ticket.
    pub(crate) fn new(
        config: &YarnConfig,
        token: Option<proto::Token>,
        patience: Duration,
    ) -> Self {
        let settling = patience.saturating_add(config.timeout);
        Self { channel: config.client_channel(token), patience, settling }
    }

    /// Takes an application id. Only this call tells the largest container to a client.
    pub(crate) fn new_application(&mut self) -> Result<proto::NewApplicationResponse> {
        self.call("getNewApplication", &proto::Empty {})
    }

    /// The nodes that can hold containers.
    pub(crate) fn nodes(&mut self) -> Result<Vec<proto::NodeReport>> {
        let request =
            proto::NodesRequest { states: vec![proto::NODE_RUNNING, proto::NODE_DECOMMISSIONING] };
        Ok(self.call::<proto::NodesResponse>("getClusterNodes", &request)?.nodes)
    }

    pub(crate) fn containers(
        &mut self,
        attempt: proto::AttemptId,
    ) -> Result<BTreeSet<proto::ContainerId>> {
        let response: proto::ListResponse =
            self.call("getContainers", &proto::ListRequest { attempt })?;
        Ok(response.containers.iter().map(|container| container.id).collect())
    }

    pub(crate) fn queue(&mut self, name: &str) -> Result<proto::QueueInfo> {
        let response: proto::QueueResponse =
            self.call("getQueueInfo", &proto::QueueRequest { name: name.into() })?;
        response.queue.ok_or_else(|| Error::Invalid(format!("the cluster has no queue `{name}`")))
    }

    pub(crate) fn delegation_token(&mut self, renewer: &str) -> Result<Option<proto::Token>> {
        let request = proto::TokenRequest { renewer: renewer.into() };
        Ok(self.call::<proto::TokenResponse>("getDelegationToken", &request)?.token)
    }

    pub(crate) fn report(&mut self, id: ApplicationId) -> Result<proto::ApplicationReport> {
        ipc::persist(self.patience, || self.report_once(id))
    }

    /// For a caller that has a patience of its own.
    pub(crate) fn report_once(&mut self, id: ApplicationId) -> Result<proto::ApplicationReport> {
        let request = proto::ReportRequest { id: id.0 };
        Ok(self.channel.call::<proto::ReportResponse>("getApplicationReport", &request)?.report)
    }

    /// The manager replies before it has stored the application, found its queue or renewed its
    /// tokens, so [`await_acceptance`](Self::await_acceptance) must follow.
    pub(crate) fn submit(&mut self, request: &proto::SubmitRequest) -> Result<()> {
        self.call("submitApplication", request).map(|proto::Empty {}| ())
    }

    /// Submits again if a fail-over has lost the application. Its id makes that harmless.
    pub(crate) fn await_acceptance(&mut self, request: &proto::SubmitRequest) -> Result<()> {
        let id = ApplicationId(request.context.id);
        self.settle(id, "has not been accepted yet", |manager| match manager.report(id) {
            // One that ended with no attempt was refused. Any other end is for the caller to follow.
            Ok(report) if report.has_ended() && report.attempt.attempt < 1 => {
                Err(Error::Application(format!("{id} was refused: {}", report.diagnostics.trim())))
            }
            Ok(report) => Ok(report.state >= proto::APPLICATION_ACCEPTED),
            Err(error) if error.class() == Some(NOT_FOUND) => {
                manager.submit(request).map(|()| false)
            }
            Err(error) => Err(error),
        })
    }

    /// Asks until the application has ended, because a fail-over forgets a kill that is under way.
    pub(crate) fn kill(&mut self, id: ApplicationId, why: &str) -> Result<()> {
        let request = proto::KillRequest { id: id.0, diagnostics: why.into() };
        self.settle(id, "has not died yet", |manager| {
            // For an unmanaged application the reply says "done" at once, so only the report tells.
            manager.call::<proto::Empty>("forceKillApplication", &request)?;
            Ok(manager.report(id)?.has_ended())
        })
    }

    fn settle(
        &mut self,
        id: ApplicationId,
        complaint: &str,
        mut is_done: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        let start = Instant::now();
        while !is_done(self)? {
            if start.elapsed() >= self.settling {
                return Err(Error::Application(format!("{id} {complaint}")));
            }
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    fn call<R: Message + Default>(&mut self, method: &str, request: &impl Message) -> Result<R> {
        ipc::persist(self.patience, || self.channel.call(method, request))
    }
}
