//! The task that talks to the API server: the session, and the loop that feeds the ledger.

use std::mem;

use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::runtime::watcher::{self, Event as Change};
use kube::{Api, Client};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};
use wharfinger::WorkerId;
use wharfinger::message::{
    Batch, BatchOutcome, Event, LaunchResult, ListId, Request, Session, TransportError, View,
};
use wharfinger::transport::Mailbox;

use crate::KubernetesConfig;
use crate::calls::{Reply, Server, Unprepared};
use crate::lease::{Lease, LeaseNews};
use crate::ledger::Ledger;
use crate::names::AppName;
use crate::nodes::Nodes;
use crate::pod::PodFactory;
use crate::setback::keeping_retry_after;
use crate::watch::Watch;

pub(crate) struct Task {
    config: KubernetesConfig,
    server: Server,
    factory: PodFactory,
    mailbox: Mailbox,
    ledger: Ledger,
    nodes: Nodes,
    lease: Option<Lease>,
    pod_watch: Watch<Pod>,
    node_watch: Watch<Node>,
    calls: FuturesUnordered<BoxFuture<'static, Answer>>,
    phase: Phase,
    /// Whether a `Register` is yet to be answered.
    registering: bool,
    /// The server has asked for no new try at a session before this.
    prepare_at: Instant,
    /// What waits for a list that is yet to begin.
    awaiting_list: Vec<Purpose>,
    /// What waits for the end of the present list.
    in_list: Vec<Purpose>,
}

enum Answer {
    Prepared(Result<Option<OwnerReference>, Unprepared>),
    Call(WorkerId, Reply),
    LeaseReleased,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    New,
    Preparing,
    /// The Lease is yet to be won.
    Claiming,
    Listing,
    /// The pods are known, and the nodes may not be.
    Listed,
    Open {
        attempt: u32,
    },
    /// The pods are being deleted.
    Finishing,
    /// None is known, and a list is to show that none was missed.
    Confirming,
    /// The Lease is being given up.
    Releasing,
    Finished,
}

enum Purpose {
    Register,
    List(ListId),
    Finish,
}

impl Task {
    pub(crate) fn new(
        client: Client,
        app: AppName,
        config: KubernetesConfig,
        mailbox: Mailbox,
    ) -> Self {
        let client = keeping_retry_after(client);
        let namespace = config.namespace.as_deref().unwrap_or(client.default_namespace());
        let server = Server::new(client.clone(), namespace.into(), app.clone());
        let ours = watcher::Config::default().labels(&app.selector());
        let leases = Api::namespaced(client.clone(), namespace);
        Self {
            lease: config.lease.map(|duration| Lease::new(leases, app.lease_name(), duration)),
            factory: PodFactory::new(app.clone(), namespace.into(), config.clone()),
            ledger: Ledger::new(app, &config, mailbox.clone()),
            nodes: Nodes::new(&config, mailbox.clone()),
            pod_watch: Watch::new(server.pods(), ours, config.max_backoff),
            node_watch: Watch::new(Api::all(client), <_>::default(), config.max_backoff),
            calls: FuturesUnordered::new(),
            phase: Phase::New,
            registering: false,
            prepare_at: Instant::now(),
            awaiting_list: Vec::new(),
            in_list: Vec::new(),
            config,
            server,
            mailbox,
        }
    }

    /// Runs until the transport is dropped.
    pub(crate) async fn run(mut self, mut requests: UnboundedReceiver<Request>) {
        loop {
            let now = Instant::now();
            self.advance(now);
            let wake_at = self.ledger.wake_at(now).into_iter().chain(self.nodes.wake_at()).min();
            tokio::select! {
                request = requests.recv() => {
                    let Some(request) = request else { break };
                    self.handle_request(request);
                    // A delete that is already here can still save its create from going out.
                    while let Ok(request) = requests.try_recv() {
                        self.handle_request(request);
                    }
                }
                Some(answer) = self.calls.next() => self.handle_answer(answer),
                Some(news) = OptionFuture::from(self.lease.as_mut().map(Lease::next)) => {
                    self.handle_lease_news(news);
                }
                change = self.pod_watch.next() => match change {
                    Ok(change) => self.handle_pod_change(change),
                    Err(reason) => self.handle_gap(reason),
                },
                change = self.node_watch.next() => match change {
                    Ok(change) => self.nodes.handle(Instant::now(), change, &mut self.ledger),
                    Err(reason) => self.handle_gap(reason),
                },
                () = sleep_until(wake_at.unwrap_or(now)), if wake_at.is_some() => {}
            }
        }
        self.calls.clear();
        self.release_lease().await;
    }

    fn advance(&mut self, now: Instant) {
        let missed = self.ledger.handle_timeout(now);
        self.nodes.handle_timeout(now);
        while self.lease_objection(now).is_none()
            && let Some((worker, call)) = self.ledger.next_call(now)
        {
            let reply = self.server.clone().send(worker, call);
            self.calls.push(reply.map(move |reply| Answer::Call(worker, reply)).boxed());
        }
        match self.phase {
            Phase::Listed if !self.config.node_watch || self.nodes.has_listed() => {
                // Past every incarnation that has a pod, so that no name is used twice.
                let attempt = self.ledger.last_incarnation().saturating_add(1);
                self.phase = Phase::Open { attempt };
            }
            Phase::Finishing if self.ledger.is_empty() => {
                self.phase = Phase::Confirming;
                self.awaiting_list.push(Purpose::Finish);
            }
            _ => {}
        }
        if let Phase::Open { attempt } = self.phase
            && mem::take(&mut self.registering)
        {
            self.mailbox.post(Event::Registered(Session::new(View::Create).with_attempt(attempt)));
        }
        if matches!(self.phase, Phase::Releasing | Phase::Finished) {
            mem::take(&mut self.awaiting_list).into_iter().for_each(|purpose| self.listed(purpose));
        } else if self.owns_pods() && (missed || !self.awaiting_list.is_empty()) {
            self.pod_watch.relist();
        }
    }

    /// Whether the pods of the application's name are this master's, and not another's.
    fn owns_pods(&self) -> bool {
        self.lease.as_ref().is_none_or(Lease::was_won)
    }

    fn lease_objection(&self, now: Instant) -> Option<&str> {
        self.lease.as_ref()?.objection(now)
    }

    fn release_lease(&mut self) -> impl Future<Output = Answer> + Send + use<> {
        OptionFuture::from(self.lease.as_mut().map(Lease::release)).map(|_| Answer::LeaseReleased)
    }

    fn handle_request(&mut self, request: Request) {
        let in_session = !matches!(
            self.phase,
            Phase::New | Phase::Preparing | Phase::Claiming | Phase::Listing | Phase::Listed
        );
        match request {
            Request::Register(_) => self.register(),
            Request::Update(batch) if in_session => self.update(&batch),
            Request::Update(batch) => {
                self.mailbox.post(Event::Answered(batch.id(), BatchOutcome::RegistrationLost));
            }
            Request::Finish(_) => self.finish(),
            Request::List(id) => self.awaiting_list.push(Purpose::List(id)),
            Request::Create(create) if in_session => {
                let build = || self.factory.build(&create, self.nodes.labels());
                self.ledger.create(create.worker(), create.profile().id(), build);
            }
            Request::Create(create) => {
                self.mailbox.post(Event::Launched(create.container(), LaunchResult::Unknown));
            }
            // Before the session it is not known whether the pod exists. The delete will repeat.
            Request::Delete(stop) if in_session => self.ledger.delete(stop.container()),
            _ => {}
        }
    }

    fn register(&mut self) {
        self.registering = true;
        match self.phase {
            Phase::New => {
                self.phase = Phase::Preparing;
                let prepared = self.server.clone().prepare(self.config.clone());
                let prepared = sleep_until(self.prepare_at).then(|()| prepared);
                self.calls.push(prepared.map(Answer::Prepared).boxed());
            }
            Phase::Claiming => self.claim(),
            Phase::Finishing | Phase::Confirming | Phase::Releasing | Phase::Finished => {
                self.fail_registration(TransportError::fatal("the application has finished"));
            }
            _ => {}
        }
    }

    fn claim(&mut self) {
        self.phase = Phase::Claiming;
        match &mut self.lease {
            Some(lease) => lease.claim(Instant::now()),
            None => self.begin_listing(),
        }
    }

    fn begin_listing(&mut self) {
        self.phase = Phase::Listing;
        self.awaiting_list.push(Purpose::Register);
        if self.config.node_watch {
            self.node_watch.relist();
        }
    }

    fn handle_lease_news(&mut self, news: LeaseNews) {
        match (news, self.phase) {
            (LeaseNews::Held, Phase::Claiming) => self.begin_listing(),
            (LeaseNews::NotYet(why), Phase::Claiming) => {
                self.fail_registration(TransportError::transient(why));
            }
            (LeaseNews::Held | LeaseNews::NotYet(_), _) => {}
            (LeaseNews::Lost(why), _) => {
                self.stop_work();
                self.phase = Phase::Finished;
                self.mailbox.post(Event::ShutDown(why));
            }
        }
    }

    /// Kubernetes takes no heartbeat, so the state of the watch and the calls stands for its
    /// answer. That puts an outage under the master's time limit. A server that answers and makes no
    /// pods is no outage: the workers wait.
    fn update(&mut self, batch: &Batch) {
        if !batch.blacklist_additions().is_empty() {
            self.ledger.report_unplaced();
        }
        let trouble = self.pod_watch.trouble().or(self.ledger.trouble());
        let trouble = trouble.or(self.lease_objection(Instant::now()));
        let outcome =
            trouble.map_or(BatchOutcome::Applied, |why| BatchOutcome::Unknown(why.into()));
        self.mailbox.post(Event::Answered(batch.id(), outcome));
    }

    fn finish(&mut self) {
        match self.phase {
            Phase::Finished => self.mailbox.post(Event::Finished),
            Phase::Finishing | Phase::Confirming | Phase::Releasing => {}
            _ if !self.owns_pods() => self.leave(),
            _ => {
                self.phase = Phase::Finishing;
                self.ledger.close();
            }
        }
    }

    /// Ends a finish that has no pod to delete.
    fn leave(&mut self) {
        self.stop_work();
        self.phase = Phase::Releasing;
        let released = self.release_lease().boxed();
        self.calls.push(released);
    }

    /// Any later pod of this name belongs to the application's next run, or to its next master.
    fn stop_work(&mut self) {
        self.pod_watch.stop();
        self.node_watch.stop();
        self.calls.clear();
    }

    fn handle_answer(&mut self, answer: Answer) {
        match answer {
            Answer::Call(worker, reply) => self.ledger.handle_reply(Instant::now(), worker, reply),
            Answer::Prepared(_) if self.phase != Phase::Preparing => {}
            Answer::Prepared(Ok(owner)) => {
                self.factory.add_owner(owner);
                self.claim();
            }
            Answer::Prepared(Err(unprepared)) => {
                self.phase = Phase::New;
                let error = match unprepared {
                    Unprepared::ForNow(setback) => {
                        self.prepare_at = Instant::now() + setback.pause;
                        TransportError::transient(setback.reason)
                    }
                    Unprepared::ForGood(why) => TransportError::fatal(why),
                };
                self.fail_registration(error);
            }
            Answer::LeaseReleased => {
                self.phase = Phase::Finished;
                self.mailbox.post(Event::Finished);
            }
        }
    }

    fn handle_pod_change(&mut self, change: Change<Pod>) {
        let now = Instant::now();
        match change {
            Change::Init => {
                self.in_list.append(&mut self.awaiting_list);
                self.ledger.begin_list();
            }
            Change::InitApply(pod) | Change::Apply(pod) => self.ledger.see(now, &pod),
            Change::Delete(pod) => self.ledger.see_gone(now, &pod),
            Change::InitDone => {
                self.ledger.end_list(now);
                mem::take(&mut self.in_list).into_iter().for_each(|purpose| self.listed(purpose));
            }
        }
    }

    fn listed(&mut self, purpose: Purpose) {
        match purpose {
            Purpose::Register if self.phase == Phase::Listing => self.phase = Phase::Listed,
            Purpose::Register => {}
            Purpose::List(id) => self.mailbox.post(Event::Listed(id, self.ledger.containers())),
            Purpose::Finish if self.phase != Phase::Confirming => {}
            Purpose::Finish if self.ledger.is_empty() => self.leave(),
            Purpose::Finish => self.phase = Phase::Finishing,
        }
    }

    fn handle_gap(&mut self, reason: String) {
        match self.phase {
            Phase::Finishing | Phase::Confirming => {
                self.mailbox.post(Event::Failed(TransportError::transient(reason)));
            }
            _ => self.fail_registration(TransportError::transient(reason)),
        }
    }

    fn fail_registration(&mut self, error: TransportError) {
        if mem::take(&mut self.registering) {
            self.mailbox.post(Event::Failed(error));
        }
    }
}
