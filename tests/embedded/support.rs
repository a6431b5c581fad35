//! An application that speaks to the cluster message by message.

use std::time::Duration;

use wharfinger::message::{
    Batch, BatchId, BatchOutcome, Create, Event, Grant, Launch, Location, Offer, Request,
};
use wharfinger::sim::SimCluster;
use wharfinger::transport::{
    ApplicationId, ContainerStage, EmbeddedConfig, EmbeddedManager, NodeManager, ResourceManager,
};
use wharfinger::{Bytes, ContainerId, ExitCause, Locality, Profile, Resources, WorkerId};

pub(crate) const SECOND: Duration = Duration::from_secs(1);

pub(crate) fn size(cores: u32) -> Resources {
    Resources::new().with_cores(cores).with_memory(Bytes::gib(cores.into()))
}

pub(crate) fn profile(size: Resources) -> Profile {
    Profile::new(size).with_overhead(Bytes::ZERO)
}

/// `host1` and `host2` in `rack1`, `host3` and `host4` in `rack2`.
pub(crate) fn cluster(config: impl Into<EmbeddedConfig>, cores: u32) -> SimCluster {
    SimCluster::new(config).with_racks(2, 2, size(cores)).unwrap()
}

/// Rows of one-core containers. A name is `*`, a rack or a host.
pub(crate) fn rows(batch: Batch, relax: Locality, rows: &[(&str, u32)]) -> Batch {
    let place = |name: &str| match name {
        "*" => Location::Anywhere,
        _ if name.starts_with("rack") => Location::Rack(name.into()),
        _ => Location::Host(name.into()),
    };
    batch.with_asks(&profile(size(1)), rows.iter().map(|(at, count)| (relax, place(at), *count)))
}

pub(crate) fn order(number: u64) -> Create {
    Create::new(WorkerId::new(1, number), profile(size(1)))
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Heard(pub(crate) Vec<Event>);

impl Heard {
    pub(crate) fn pick<T>(&self, pick: impl FnMut(&Event) -> Option<T>) -> Vec<T> {
        self.0.iter().filter_map(pick).collect()
    }

    pub(crate) fn grants(&self) -> Vec<Grant> {
        self.pick(|it| if let Event::Granted(grant) = it { Some(grant.clone()) } else { None })
    }

    pub(crate) fn offers(&self) -> Vec<Offer> {
        self.pick(|it| if let Event::Offered(offer) = it { Some(offer.clone()) } else { None })
    }

    /// The hosts of the grants and offers, sorted.
    pub(crate) fn hosts(&self) -> Vec<String> {
        let mut hosts = self.pick(|event| match event {
            Event::Granted(grant) => Some(grant.host().to_string()),
            Event::Offered(offer) => Some(offer.host().to_string()),
            _ => None,
        });
        hosts.sort();
        hosts
    }

    pub(crate) fn exits(&self) -> Vec<ExitCause> {
        self.pick(|it| if let Event::Exited(_, exit) = it { Some(exit.cause()) } else { None })
    }

    pub(crate) fn refusals(&self) -> usize {
        use wharfinger::message::LaunchResult::Refused;
        self.pick(|event| matches!(event, Event::Launched(_, Refused(_))).then_some(())).len()
    }

    pub(crate) fn outcome(&self) -> &BatchOutcome {
        match self.0.last() {
            Some(Event::Answered(_, outcome)) => outcome,
            _ => panic!("no answer ends {self:?}"),
        }
    }
}

pub(crate) struct App {
    pub(crate) cluster: SimCluster,
    pub(crate) manager: EmbeddedManager,
    /// What came with the registration.
    pub(crate) welcome: Heard,
    serial: u64,
}

impl App {
    pub(crate) fn on(cluster: &SimCluster) -> Self {
        Self::with(cluster, cluster.connect())
    }

    pub(crate) fn with(cluster: &SimCluster, manager: EmbeddedManager) -> Self {
        let mut app =
            Self { cluster: cluster.clone(), manager, welcome: Heard::default(), serial: 0 };
        app.welcome = app.register();
        app
    }

    pub(crate) fn id(&self) -> ApplicationId {
        self.manager.application()
    }

    pub(crate) fn register(&mut self) -> Heard {
        self.send(Request::Register(Default::default()))
    }

    pub(crate) fn hear(&mut self) -> Heard {
        Heard(std::iter::from_fn(|| self.manager.poll_event(self.cluster.now())).collect())
    }

    pub(crate) fn send(&mut self, request: Request) -> Heard {
        self.manager.submit(self.cluster.now(), request);
        self.hear()
    }

    pub(crate) fn wait(&mut self, time: Duration) -> &mut Self {
        self.cluster.step(self.cluster.now() + time);
        self
    }

    pub(crate) fn batch(&mut self) -> Batch {
        self.serial += 1;
        Batch::new(BatchId::new(self.serial))
    }

    pub(crate) fn update(&mut self, fill: impl FnOnce(Batch) -> Batch) -> Heard {
        let batch = fill(self.batch());
        self.send(Request::Update(batch))
    }

    pub(crate) fn beat(&mut self) -> Heard {
        self.update(|batch| batch)
    }

    pub(crate) fn ask(&mut self, table: &[(&str, u32)]) -> Heard {
        self.update(|batch| rows(batch, Locality::Anywhere, table))
    }

    /// Asks for `count` containers of `profile` anywhere.
    pub(crate) fn ask_for(&mut self, profile: &Profile, count: u32) -> Heard {
        self.update(|it| it.with_asks(profile, [(Locality::Anywhere, Location::Anywhere, count)]))
    }

    pub(crate) fn granted(&mut self, count: u32) -> Vec<Grant> {
        self.ask(&[("*", count)]);
        self.beat().grants()
    }

    pub(crate) fn launch(&mut self, grant: &Grant) -> Heard {
        self.serial += 1;
        let launch = Launch::new(WorkerId::new(1, self.serial), profile(size(1)), grant.clone());
        self.manager.launch(self.cluster.now(), launch);
        self.hear()
    }

    pub(crate) fn running(&mut self, count: u32) -> Vec<Grant> {
        let grants = self.granted(count);
        grants.iter().for_each(|grant| drop(self.launch(grant)));
        grants
    }

    pub(crate) fn release(&mut self, container: &ContainerId) -> Heard {
        self.update(|batch| batch.with_releases([container.clone()]))
    }

    pub(crate) fn stages(&self) -> Vec<ContainerStage> {
        self.cluster.containers(self.id()).iter().map(|record| record.stage()).collect()
    }

    /// The manager's rows, as sorted `name=count` words.
    pub(crate) fn table(&self) -> String {
        let word = |ask: &wharfinger::message::Ask| match ask.location() {
            Location::Host(host) => format!("{host}={}", ask.count()),
            Location::Rack(rack) => format!("{rack}={}", ask.count()),
            _ => format!("*={}", ask.count()),
        };
        let mut words: Vec<_> = self.cluster.asks(self.id()).iter().map(word).collect();
        words.sort();
        words.join(" ")
    }
}
