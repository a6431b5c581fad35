//! The master's side of the exchange with the resource manager. It runs on a thread of its own.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use wharfinger::message::{
    Batch, BatchId, BatchItem, BatchOutcome, Event, FinalReport, FinalStatus, Grant, NodeState,
    NodeUpdate, Registration, Request, Session, TransportError,
};

use super::asks::{Rejection, Told};
use super::exceptions::{
    NOT_REGISTERED, ends_the_attempt, expected_response_id, is_rejection, needs_registration,
};
use super::maximum::MaximumWatch;
use super::news;
use super::nodes::Nodes;
use super::roll_call::RollCall;
use super::rows;
use crate::config::YarnConfig;
use crate::error::{Error, Result};
use crate::ipc::Channel;
use crate::manager::Manager;
use crate::proto;
use crate::sizes::Sizes;

const SCHEDULES_BY_CORES: i32 = 1;
const FINISH_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Conversation {
    config: YarnConfig,
    attempt: proto::AttemptId,
    session: Session,
    scheduler: Channel,
    /// Racks and container lists are served to clients only.
    client: Manager,
    nodes: Arc<Nodes>,
    /// Known from the first registration on.
    sizes: Option<Sizes>,
    counts_cores: bool,
    maximum_watch: MaximumWatch,
    registration: Registration,
    response_id: i32,
    /// A call whose reply was lost, and the batch that it carried. If it was applied, the manager
    /// ignores the body of the next call, so the next call must be this one.
    in_doubt: Option<(Option<BatchId>, proto::AllocateRequest)>,
    last_applied: Option<BatchId>,
    told: Told,
    roll_call: RollCall,
    cluster_size: Option<u32>,
    finish_sent: bool,
    events: Vec<Event>,
}

impl Conversation {
    pub(super) fn new(
        config: YarnConfig,
        attempt: proto::AttemptId,
        session: Session,
        scheduler: Channel,
        client: Manager,
        nodes: Arc<Nodes>,
    ) -> Self {
        Self {
            client,
            config,
            attempt,
            session,
            scheduler,
            nodes,
            sizes: None,
            counts_cores: false,
            maximum_watch: MaximumWatch::default(),
            registration: Registration::default(),
            response_id: 0,
            in_doubt: None,
            last_applied: None,
            told: Told::default(),
            roll_call: RollCall::default(),
            cluster_size: None,
            finish_sent: false,
            events: Vec::new(),
        }
    }

    /// Carries out `request`, and returns all that came of it.
    pub(super) fn serve(&mut self, request: Request) -> Vec<Event> {
        let answer = match request {
            Request::Register(registration) => {
                self.registration = registration;
                Some(match self.register() {
                    Ok(()) => Event::Registered(self.session.clone()),
                    Err(error) if ends_the_attempt(&error) => shut_down(&error),
                    Err(error) => Event::Failed(error.for_core()),
                })
            }
            Request::Update(batch) => Some(Event::Answered(batch.id(), self.update(&batch))),
            Request::Finish(report) => Some(
                self.finish(&report)
                    .map_or_else(|error| Event::Failed(error.for_core()), |()| Event::Finished),
            ),
            Request::List(id) => {
                self.roll_call.open(id, self.config.node_expiry);
                None
            }
            _ => Some(Event::Failed(TransportError::fatal("YARN serves the ask view only"))),
        };
        self.events.extend(answer);
        mem::take(&mut self.events)
    }

    fn register(&mut self) -> Result<()> {
        let request = proto::RegisterRequest {
            host: self.registration.host().into(),
            port: self.registration.port().into(),
            tracking_url: self.registration.tracking_url().into(),
        };
        match self.scheduler.call("registerApplicationMaster", &request) {
            Ok(response) => self.registered(response),
            // An earlier registration succeeded. If we never saw its reply, we must get the
            // cluster's limits another way.
            Err(Error::Remote { message, .. }) if message.contains("already registered") => {
                if self.sizes.is_none() {
                    self.check_nothing_was_inherited()?;
                    let maximum = self.client.new_application()?.maximum;
                    self.registered(proto::RegisterResponse { maximum, ..Default::default() });
                }
            }
            Err(error) => return Err(error),
        }
        self.last_applied = None;
        let hosts = self.report_nodes();
        self.told.begin_again(hosts.into_iter().filter(|_| self.attempt.attempt > 1));
        Ok(())
    }

    /// The lost reply held the tokens for the nodes of inherited containers. The manager sends each
    /// once to an attempt, and without it nothing can be started on that node. The next attempt
    /// gets them all again, so if one is sure to follow, this one makes way.
    fn check_nothing_was_inherited(&mut self) -> Result<()> {
        let attempt = self.session.attempt();
        let can_make_way = attempt > 1 && self.session.max_attempts() > Some(attempt);
        if can_make_way
            && self.client.containers(self.attempt)?.iter().any(|id| id.attempt != self.attempt)
        {
            return Err(Error::Application(
                "the reply to the registration was lost, and with it the tokens for the nodes of \
                 the inherited containers; the next attempt gets them again"
                    .into(),
            ));
        }
        Ok(())
    }

    fn registered(&mut self, response: proto::RegisterResponse) {
        self.counts_cores = response.scheduled_by.contains(&SCHEDULES_BY_CORES);
        let sizes = Sizes::new(&self.config, response.maximum);
        self.maximum_watch.forget_nodes();
        self.nodes.keep_tokens(response.node_tokens);
        self.report_limits(sizes.clone());
        self.take_in(&response.inherited, &sizes, Event::Adopted);
        self.forget_calls();
        self.roll_call.prolong(self.config.node_expiry);
    }

    fn report_limits(&mut self, sizes: Sizes) {
        self.events.push(Event::Limits(sizes.limits().with_counts_cores(self.counts_cores)));
        self.sizes = Some(sizes);
    }

    /// The core tries a refused size again only after the limits have changed.
    fn refresh_limits(&mut self) {
        match self.client.new_application() {
            Ok(response) => {
                let sizes = Sizes::new(&self.config, response.maximum);
                if self.sizes.as_ref().is_some_and(|old| old.limits() != sizes.limits()) {
                    self.report_limits(sizes);
                }
            }
            Err(error) => tracing::warn!(%error, "cannot read the size of the largest container"),
        }
    }

    fn forget_calls(&mut self) {
        self.response_id = 0;
        self.in_doubt = None;
    }

    /// Heartbeats carry changes only, so the first picture of the racks comes from here.
    fn report_nodes(&mut self) -> Vec<String> {
        let reports = self.client.nodes().unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot list the nodes, so racks are unknown and locality suffers");
            Vec::new()
        });
        reports.iter().filter_map(news::node).for_each(|node| self.report_node(node));
        self.report_cluster_size(reports.len().try_into().unwrap_or(0));
        reports.into_iter().map(|report| report.node.host).collect()
    }

    fn report_node(&mut self, node: NodeUpdate) {
        self.told.racks.learn(&node);
        self.events.push(Event::Node(node));
    }

    fn report_cluster_size(&mut self, size: u32) {
        if self.cluster_size.replace(size) != Some(size) {
            self.events.push(Event::ClusterSize(size));
        }
    }

    fn update(&mut self, batch: &Batch) -> BatchOutcome {
        batch.releases().iter().for_each(|container| self.nodes.cancel_launch(container));
        if self.maximum_watch.take_turn(Instant::now()) {
            self.refresh_limits();
        }
        let listing = self.list_if_due();
        match self.apply(batch) {
            Ok(Ok(())) => {
                if let Some((expected, listed)) = listing {
                    self.events.extend(self.roll_call.close(
                        self.attempt,
                        &expected,
                        &listed,
                        &self.nodes,
                    ));
                }
                BatchOutcome::Applied
            }
            Ok(Err((item, why))) => BatchOutcome::Rejected(item, why),
            Err(error) if needs_registration(&error) => {
                self.forget_calls();
                BatchOutcome::RegistrationLost
            }
            Err(error) => {
                if let Some(expected) = expected_response_id(&error) {
                    // The session began anew behind a lost reply, so what it holds is not known.
                    self.forget_calls();
                    self.response_id = expected;
                    return BatchOutcome::RegistrationLost;
                }
                if ends_the_attempt(&error) {
                    self.events.push(shut_down(&error));
                } else if matches!(error, Error::Unsupported(_) | Error::Security(_)) {
                    self.events.push(Event::Failed(error.for_core()));
                }
                BatchOutcome::Unknown(error.to_string())
            }
        }
    }

    /// If a list is due: the containers that we believe to be live, and those that the manager
    /// lists.
    fn list_if_due(
        &mut self,
    ) -> Option<(BTreeSet<proto::ContainerId>, BTreeSet<proto::ContainerId>)> {
        if !self.roll_call.take_turn() {
            return None;
        }
        let listed = self.client.containers(self.attempt);
        let listed =
            listed.inspect_err(|error| tracing::debug!(%error, "cannot list the containers"));
        Some((self.roll_call.live(), listed.ok()?))
    }

    fn apply(&mut self, batch: &Batch) -> Result<Result<(), Rejection>> {
        let Some(sizes) = self.sizes.clone() else {
            return Err(Error::remote(NOT_REGISTERED, ""));
        };
        if let Some((carried, request)) = self.in_doubt.take() {
            match self.allocate(carried, &request, &sizes) {
                Ok(()) if carried == Some(batch.id()) => return Ok(Ok(())),
                Err(error) if !is_rejection(&error) => return Err(error),
                _ => {}
            }
        }
        if self.last_applied == Some(batch.id()) {
            // Its counts are absolute, so applying it again would ask anew for what was granted since.
            return self.allocate(None, &heartbeat(batch), &sizes).map(Ok);
        }
        let request = match self.told.request(Instant::now(), batch, &sizes) {
            Ok(request) => request,
            Err(rejection) => return Ok(Err(rejection)),
        };
        match self.allocate(Some(batch.id()), &request, &sizes) {
            Err(error) if is_rejection(&error) => {
                // Before the probes, so that a size is not refused for a node that is back by now.
                self.maximum_watch.forget_nodes();
                self.refresh_limits();
                match self.culprit(batch, &request, &error, &sizes)? {
                    Some(rejection) => Ok(Err(rejection)),
                    None => Err(error),
                }
            }
            result => result.map(Ok),
        }
    }

    /// The manager rejects a whole call and does not say for which item, so we try each profile.
    fn culprit(
        &mut self,
        batch: &Batch,
        request: &proto::AllocateRequest,
        error: &Error,
        sizes: &Sizes,
    ) -> Result<Option<Rejection>> {
        if error.class() == Some("InvalidContainerReleaseException") {
            let foreign = request.releases.iter().find(|id| id.attempt != self.attempt);
            return Ok(foreign.map(|id| (BatchItem::Release(id.to_core()), error.to_string())));
        }
        let mut tried = BTreeSet::new();
        // The total goes first where there is one, since it alone has the label.
        let mut rows: Vec<_> = request.asks.iter().filter(|row| row.containers > 0).collect();
        rows.sort_by_key(|row| row.node_label.is_none());
        for row in rows {
            let profile = rows::profile_of(row.allocation_request_id);
            if !tried.insert(profile) {
                continue;
            }
            let probe = proto::AllocateRequest { asks: vec![rows::probe(row)], ..heartbeat(batch) };
            match self.allocate(None, &probe, sizes) {
                Err(error) if is_rejection(&error) => {
                    return Ok(Some((BatchItem::Profile(profile), error.to_string())));
                }
                other => other?,
            }
        }
        Ok(None)
    }

    fn allocate(
        &mut self,
        carried: Option<BatchId>,
        request: &proto::AllocateRequest,
        sizes: &Sizes,
    ) -> Result<()> {
        let request = proto::AllocateRequest { response_id: self.response_id, ..request.clone() };
        match self.scheduler.call("allocate", &request) {
            Ok(response) => {
                if carried.is_some() {
                    self.last_applied = carried;
                    self.told.applied(Instant::now(), &request);
                }
                for released in &request.releases {
                    self.roll_call.remove(released);
                }
                self.hear(response, sizes);
                Ok(())
            }
            Err(error) => {
                if !is_rejection(&error) {
                    self.in_doubt = Some((carried, request));
                }
                Err(error)
            }
        }
    }

    fn hear(&mut self, response: proto::AllocateResponse, sizes: &Sizes) {
        self.response_id = response.response_id;
        if let Some(token) = response.manager_token {
            tracing::debug!("the manager rolled its token over");
            self.scheduler.set_login(self.config.token_login(token));
        }
        self.nodes.keep_tokens(response.node_tokens);
        self.report_cluster_size(response.cluster_nodes.try_into().unwrap_or(0));

        self.watch_for_larger(&response.updated_nodes);
        // Losses come last, so that a container which ended well just before keeps its own exit.
        let (lost, alive): (Vec<_>, Vec<_>) = response
            .updated_nodes
            .iter()
            .filter_map(news::node)
            .partition(|node| node.state() == NodeState::Lost);
        alive.into_iter().for_each(|node| self.report_node(node));
        self.take_in(&response.inherited, sizes, Event::Adopted);
        self.take_in(&response.allocated, sizes, Event::Granted);
        for status in &response.completed {
            self.roll_call.remove(&status.id);
            self.nodes.cancel_launch(&status.id.to_core());
            self.events.push(Event::Exited(status.id.to_core(), news::exit(status)));
        }
        self.events.extend(lost.into_iter().map(Event::Node));
        if let Some(message) = &response.preemption {
            self.events
                .extend(news::preemptions(message, sizes).into_iter().map(Event::Preemption));
        }
    }

    fn watch_for_larger(&mut self, reports: &[proto::NodeReport]) {
        let Some(sizes) = &self.sizes else { return };
        for report in reports.iter().filter(|report| report.state == proto::NODE_RUNNING) {
            if !sizes.to_core(&report.capability).fits_within(sizes.limits().maximum()) {
                self.maximum_watch.on_larger_node(Instant::now(), &report.capability);
            }
        }
    }

    fn take_in(
        &mut self,
        containers: &[proto::Container],
        sizes: &Sizes,
        event: fn(Grant) -> Event,
    ) {
        containers.iter().for_each(|container| self.roll_call.add(container));
        self.events.extend(containers.iter().map(|container| event(news::grant(container, sizes))));
    }

    /// The manager confirms only once it has stored the result, so this asks until it does.
    fn finish(&mut self, report: &FinalReport) -> Result<()> {
        let request = proto::FinishRequest {
            diagnostics: report.diagnostics().into(),
            final_status: match report.status() {
                FinalStatus::Succeeded => proto::FINAL_SUCCEEDED,
                FinalStatus::Killed => proto::FINAL_KILLED,
                _ => proto::FINAL_FAILED,
            },
        };
        let deadline = Instant::now() + self.config.timeout;
        while Instant::now() < deadline {
            match self.scheduler.call::<proto::FinishResponse>("finishApplicationMaster", &request)
            {
                Ok(response) => {
                    self.finish_sent = true;
                    if response.unregistered {
                        return Ok(());
                    }
                    thread::sleep(FINISH_INTERVAL);
                }
                Err(error) if needs_registration(&error) => {
                    // The application is finishing, so the events of this registration are of no
                    // use to the caller.
                    self.register()?;
                    self.events.clear();
                }
                Err(error) if self.finish_sent && ends_the_attempt(&error) => return Ok(()),
                Err(error) => {
                    self.finish_sent |= matches!(error, Error::NoReply { .. });
                    return Err(error);
                }
            }
        }
        Err(Error::remote("RetriableException", "the manager has not stored the result yet"))
    }
}

fn heartbeat(batch: &Batch) -> proto::AllocateRequest {
    proto::AllocateRequest { progress: batch.progress(), ..Default::default() }
}

fn shut_down(error: &Error) -> Event {
    Event::ShutDown(format!("the resource manager has ended this attempt ({error})"))
}
