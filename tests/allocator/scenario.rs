//! An allocator, and a manager that records what it is told.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub(crate) use wharfinger::allocator::*;
pub(crate) use wharfinger::failure::{DefaultFailureTracker, FailureConfig, Verdict};
pub(crate) use wharfinger::message::*;
pub(crate) use wharfinger::request::*;
pub(crate) use wharfinger::*;

pub(crate) const P: ProfileId = ProfileId::DEFAULT;
pub(crate) const Q: ProfileId = ProfileId::new(1);

pub(crate) fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

pub(crate) fn size(cores: u32, mib: u64) -> Resources {
    Resources::new().with_cores(cores).with_memory(Bytes::mib(mib))
}

/// A profile whose containers are exactly `resources`.
pub(crate) fn exactly(resources: Resources) -> Profile {
    Profile::new(resources).with_overhead(Bytes::ZERO)
}

pub(crate) fn failures(config: FailureConfig) -> Policies {
    Policies::default().with_failure_tracker(DefaultFailureTracker::new(config).unwrap())
}

pub(crate) fn requests(config: RequestConfig) -> Policies {
    Policies::default().with_request_builder(DefaultRequestBuilder::new(config))
}

pub(crate) fn forgiving() -> Policies {
    failures(FailureConfig::new().without_budget().without_backoff().without_blacklist())
}

pub(crate) fn worker(number: u64) -> WorkerId {
    WorkerId::new(1, number)
}

pub(crate) struct Scenario {
    pub(crate) allocator: DefaultAllocator,
    pub(crate) now: Time,
    /// Whether every batch is answered as applied.
    pub(crate) answers: bool,
    /// Whether every launch is answered as accepted.
    pub(crate) accepts: bool,
    pub(crate) rows: BTreeMap<(ProfileId, Locality, String), u32>,
    pub(crate) blacklist: BTreeSet<String>,
    pub(crate) batches: Vec<Batch>,
    pub(crate) launches: Vec<Launch>,
    pub(crate) stops: Vec<Stop>,
    /// Every request but the batches.
    pub(crate) requests: Vec<Request>,
    pub(crate) notices: Vec<Notice>,
}

impl Scenario {
    pub(crate) fn around(allocator: DefaultAllocator) -> Self {
        let (rows, blacklist, batches, launches, stops, requests, notices) = Default::default();
        let now = Time::ZERO;
        Self {
            allocator,
            now,
            answers: true,
            accepts: true,
            rows,
            blacklist,
            batches,
            launches,
            stops,
            requests,
            notices,
        }
    }

    pub(crate) fn with(config: AllocatorConfig, policies: Policies, profile: Profile) -> Self {
        let mut app = Self::around(DefaultAllocator::with_policies(config, policies).unwrap());
        app.define(profile);
        app
    }

    pub(crate) fn new() -> Self {
        Self::of(Profile::default())
    }

    pub(crate) fn of(profile: Profile) -> Self {
        Self::with(AllocatorConfig::default(), Policies::default(), profile)
    }

    pub(crate) fn configured(config: AllocatorConfig) -> Self {
        Self::with(config, Policies::default(), Profile::default())
    }

    pub(crate) fn under(policies: Policies) -> Self {
        Self::with(AllocatorConfig::default(), policies, Profile::default())
    }

    /// Containers `c1`, `c2`... running on hosts `h1`, `h2`...
    pub(crate) fn running(count: u32) -> Self {
        let mut app = Self::new();
        app.fill(count);
        app
    }

    pub(crate) fn fill(&mut self, count: u32) -> &mut Self {
        self.target(count);
        for n in 1..=count {
            self.grant(&format!("c{n}"), &format!("h{n}"));
        }
        self
    }

    /// Hands an input over without letting the allocator decide.
    pub(crate) fn tell(&mut self, input: Input) -> &mut Self {
        self.allocator.handle(self.now, input).unwrap();
        self.read_notices();
        self
    }

    pub(crate) fn input(&mut self, input: Input) -> &mut Self {
        self.tell(input).settle()
    }

    pub(crate) fn event(&mut self, event: Event) -> &mut Self {
        self.input(Input::Event(event))
    }

    pub(crate) fn events(&mut self, events: impl IntoIterator<Item = Event>) -> &mut Self {
        events.into_iter().for_each(|event| _ = self.tell(Input::Event(event)));
        self.settle()
    }

    pub(crate) fn define(&mut self, profile: Profile) -> &mut Self {
        self.tell(Input::Define(Box::new(profile)))
    }

    pub(crate) fn target(&mut self, target: u32) -> &mut Self {
        self.input(Input::SetTarget(P, target))
    }

    pub(crate) fn prefer(&mut self, preferences: Preferences) -> &mut Self {
        self.input(Input::SetPreferences(P, Box::new(preferences)))
    }

    pub(crate) fn rack(&mut self, rack: &str, hosts: &[&str]) -> &mut Self {
        hosts
            .iter()
            .for_each(|host| _ = self.tell(Input::SetRack((*host).into(), Some(rack.into()))));
        self.settle()
    }

    pub(crate) fn exclude(&mut self, hosts: &[&str]) -> &mut Self {
        self.input(Input::SetExcluded(hosts.iter().map(|host| (*host).into()).collect()))
    }

    pub(crate) fn grant(&mut self, container: &str, host: &str) -> &mut Self {
        self.grants(&[(container, host)])
    }

    pub(crate) fn grants(&mut self, grants: &[(&str, &str)]) -> &mut Self {
        self.events(
            grants.iter().map(|(container, host)| Event::Granted(Grant::new(*container, P, *host))),
        )
    }

    pub(crate) fn accepted(&mut self, container: &str) -> &mut Self {
        self.event(Event::Launched(container.into(), LaunchResult::Accepted))
    }

    pub(crate) fn refused(&mut self, container: &str) -> &mut Self {
        self.event(Event::Launched(
            container.into(),
            LaunchResult::Refused(Exit::new(ExitCause::LaunchFailed)),
        ))
    }

    pub(crate) fn exits(&mut self, container: &str, code: i32) -> &mut Self {
        self.event(Event::Exited(container.into(), Exit::from_code(code)))
    }

    pub(crate) fn ends(&mut self, container: &str, cause: ExitCause) -> &mut Self {
        self.event(Event::Exited(container.into(), Exit::new(cause)))
    }

    pub(crate) fn node(&mut self, host: &str, state: NodeState) -> &mut Self {
        self.event(Event::Node(NodeUpdate::new(host, state)))
    }

    pub(crate) fn heartbeat(&mut self) -> &mut Self {
        self.input(Input::Heartbeat(0.5))
    }

    pub(crate) fn answer(&mut self, outcome: BatchOutcome) -> &mut Self {
        self.event(Event::Answered(self.last().id(), outcome))
    }

    /// Answers the last request for a list.
    pub(crate) fn lists(&mut self, containers: &[&str]) -> &mut Self {
        let id = *self.list_requests().last().expect("a list was requested");
        self.event(Event::Listed(id, containers.iter().map(|id| (*id).into()).collect()))
    }

    /// Lets time pass, waking only when the allocator asks to be woken.
    pub(crate) fn wait(&mut self, time: Duration) -> &mut Self {
        let end = self.now + time;
        while let Some(at) = self.allocator.poll_timeout().filter(|at| *at <= end) {
            self.now = self.now.max(at);
            self.settle();
        }
        self.now = end;
        self
    }

    /// Carries out every action, for as long as the allocator says that it has one.
    pub(crate) fn settle(&mut self) -> &mut Self {
        for turn in 0.. {
            assert!(turn < 100_000, "the allocator spins");
            let due = self.allocator.poll_timeout().is_some_and(|at| at <= self.now);
            let action = self.allocator.poll_action(self.now);
            self.read_notices();
            assert!(due || action.is_none(), "{action:?} came without a wake-up");
            match action {
                Some(Action::Request(Request::Update(batch))) => self.apply(batch),
                Some(Action::Request(Request::Accept {
                    offer,
                    launches,
                    more_offers,
                    filter,
                    ..
                })) => {
                    launches.iter().for_each(|launch| self.launch(launch.clone()));
                    self.requests.push(Request::accept_all(offer, more_offers, launches, filter));
                }
                Some(Action::Request(request)) => self.requests.push(request),
                Some(Action::Launch(launch)) => self.launch(launch),
                Some(Action::Stop(stop)) => self.stops.push(stop),
                _ => break,
            }
        }
        assert!(
            self.allocator.poll_timeout().is_none_or(|at| at > self.now),
            "a wake-up is in the past"
        );
        self.allocator.audit().unwrap();
        self
    }

    fn launch(&mut self, launch: Launch) {
        if self.accepts {
            self.tell(Input::Event(Event::Launched(
                launch.container().clone(),
                LaunchResult::Accepted,
            )));
        }
        self.launches.push(launch);
    }

    fn apply(&mut self, batch: Batch) {
        for ask in batch.asks() {
            assert!(batch.profile(ask.profile()).is_some(), "a row's profile is missing");
            self.rows.insert((ask.profile(), ask.relax(), place(ask)), ask.count());
        }
        self.rows.retain(|_, count| *count > 0);
        self.blacklist.extend(batch.blacklist_additions().iter().map(HostName::to_string));
        batch.blacklist_removals().iter().for_each(|host| _ = self.blacklist.remove(host.as_str()));
        if self.answers {
            self.tell(Input::Event(Event::Answered(batch.id(), BatchOutcome::Applied)));
        }
        self.batches.push(batch);
    }

    fn read_notices(&mut self) {
        self.notices.extend(std::iter::from_fn(|| self.allocator.poll_notice()));
    }

    pub(crate) fn last(&self) -> &Batch {
        self.batches.last().expect("a batch was sent")
    }

    /// The rows of the last batch, as `place=count` in name order.
    pub(crate) fn last_asks(&self) -> String {
        sorted(self.last().asks().iter().map(|ask| format!("{}={}", place(ask), ask.count())))
    }

    /// The manager's rows at one relax limit, as `place=count` in name order.
    pub(crate) fn table_at(&self, relax: Locality) -> String {
        let rows = self.rows.iter().filter(|((profile, at, _), _)| (*profile, *at) == (P, relax));
        sorted(rows.map(|((.., place), count)| format!("{place}={count}")))
    }

    pub(crate) fn table(&self) -> String {
        self.table_at(Locality::Anywhere)
    }

    pub(crate) fn asked_of(&self, profile: ProfileId) -> u32 {
        self.rows
            .iter()
            .filter(|((of, _, place), _)| *of == profile && place == "*")
            .map(|(_, count)| count)
            .sum()
    }

    /// How many containers the manager has been asked for.
    pub(crate) fn asked(&self) -> u32 {
        self.asked_of(P)
    }

    /// Pending, starting and running.
    pub(crate) fn counts(&self) -> (u64, u64, u64) {
        let counts = self.allocator.metrics().counts();
        (counts.pending(), counts.starting(), counts.running())
    }

    pub(crate) fn releasing(&self) -> u64 {
        self.allocator.metrics().counts().releasing()
    }

    pub(crate) fn failures(&self) -> u64 {
        self.allocator.metrics().failed()
    }

    pub(crate) fn wait_reason(&self) -> Wait {
        self.allocator.explain(P).wait()
    }

    pub(crate) fn sentence(&self) -> String {
        self.allocator.explain(P).to_string()
    }

    pub(crate) fn released(&self) -> Vec<String> {
        self.batches.iter().flat_map(Batch::releases).map(ContainerId::to_string).collect()
    }

    /// Each launch as `host:level`, in order.
    pub(crate) fn placed(&self) -> String {
        let placed =
            self.launches.iter().map(|launch| format!("{}:{}", launch.host(), launch.locality()));
        placed.collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn returned(&self) -> Vec<StopReason> {
        pick(
            &self.notices,
            |notice| if let Notice::Returned(_, why) = notice { Some(*why) } else { None },
        )
    }

    pub(crate) fn endings(&self) -> Vec<(ExitCause, Verdict)> {
        pick(&self.notices, |notice| {
            if let Notice::Ended(_, exit, verdict) = notice {
                Some((exit.cause(), *verdict))
            } else {
                None
            }
        })
    }

    pub(crate) fn creates(&self) -> Vec<Create> {
        pick(&self.requests, |request| {
            if let Request::Create(create) = request { Some(create.clone()) } else { None }
        })
    }

    pub(crate) fn deleted(&self) -> Vec<String> {
        pick(&self.requests, |request| {
            if let Request::Delete(stop) = request {
                Some(stop.container().to_string())
            } else {
                None
            }
        })
    }

    pub(crate) fn list_requests(&self) -> Vec<ListId> {
        pick(
            &self.requests,
            |request| if let Request::List(id) = request { Some(*id) } else { None },
        )
    }

    pub(crate) fn told(&self, sentence: &str) -> usize {
        self.notices.iter().filter(|notice| notice.to_string().contains(sentence)).count()
    }
}

pub(crate) fn pick<T, U>(items: &[T], pick: impl FnMut(&T) -> Option<U>) -> Vec<U> {
    items.iter().filter_map(pick).collect()
}

pub(crate) fn names(hosts: &[HostName]) -> Vec<&str> {
    hosts.iter().map(HostName::as_str).collect()
}

pub(crate) fn place(ask: &Ask) -> String {
    match ask.location() {
        Location::Host(host) => host.to_string(),
        Location::Rack(rack) => rack.to_string(),
        _ => "*".to_owned(),
    }
}

fn sorted(words: impl Iterator<Item = String>) -> String {
    let mut words: Vec<_> = words.collect();
    words.sort();
    words.join(" ")
}
