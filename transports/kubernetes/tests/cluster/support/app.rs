//! A master, its allocator and a driver, over the transport.

use std::time::Instant;

use kube::ResourceExt;
use wharfinger::allocator::{Allocator, DefaultAllocator, Explanation, Input, Notice, WorkerState};
use wharfinger::app::{ApplicationMaster, MasterConfig, Phase};
use wharfinger::failure::Verdict;
use wharfinger::message::FinalStatus;
use wharfinger::transport::Driver;
use wharfinger::{Bytes, Exit, Profile, ProfileId, Resources, WorkerId};
use wharfinger_kubernetes::Kubernetes;

use super::{Site, eventually};

pub(crate) struct App {
    pub(crate) master: ApplicationMaster,
    pub(crate) notices: Vec<Notice>,
    driver: Driver<Kubernetes>,
    origin: Instant,
    last_explained: String,
}

impl App {
    /// A tenth of a core, so that 80 fit on a node.
    pub(crate) fn small() -> Profile {
        Profile::new(Resources::new().with_millicores(100).with_memory(Bytes::mib(128)))
    }

    pub(crate) fn new(transport: Kubernetes, profile: Profile) -> Self {
        Self::with_master(transport, profile, MasterConfig::new())
    }

    pub(crate) fn with_master(
        transport: Kubernetes,
        profile: Profile,
        config: MasterConfig,
    ) -> Self {
        let mut app = Self {
            master: ApplicationMaster::new(config, DefaultAllocator::default()).unwrap(),
            notices: Vec::new(),
            driver: Driver::new(transport),
            origin: Instant::now(),
            last_explained: String::new(),
        };
        app.tell(Input::Define(Box::new(profile)));
        app
    }

    /// An application whose `target` small workers are running.
    pub(crate) fn running(site: &Site, target: u32) -> Self {
        let mut app = Self::new(site.connect(site.config()), Self::small());
        app.want(target).settle(site);
        app
    }

    pub(crate) fn tell(&mut self, input: Input) -> &mut Self {
        self.master.handle(self.origin.elapsed().into(), input).unwrap();
        self
    }

    pub(crate) fn want(&mut self, target: u32) -> &mut Self {
        self.tell(Input::SetTarget(ProfileId::DEFAULT, target))
    }

    pub(crate) fn explain(&self) -> Explanation {
        self.master.explain(ProfileId::DEFAULT)
    }

    pub(crate) fn workers(&self, state: WorkerState) -> Vec<WorkerId> {
        let workers = self.master.workers().into_iter();
        workers.filter(|worker| worker.state() == state).map(|worker| worker.id()).collect()
    }

    /// Steps until `found` finds something.
    #[track_caller]
    pub(crate) fn until<T>(&mut self, what: &str, mut found: impl FnMut(&Self) -> Option<T>) -> T {
        eventually(what, || {
            self.driver.step(self.origin.elapsed().into(), &mut self.master);
            assert_eq!(self.driver.take_error(), None);
            while let Some(notice) = self.master.poll_notice() {
                println!("{notice}");
                self.notices.push(notice);
            }
            let explained = self.explain().to_string();
            if explained != self.last_explained {
                println!("{explained}");
                self.last_explained = explained;
            }
            found(self)
        })
    }

    #[track_caller]
    pub(crate) fn until_explained(&mut self, words: &str) {
        self.until(words, |app| app.explain().to_string().contains(words).then_some(()));
    }

    #[track_caller]
    pub(crate) fn until_ended(&mut self, worker: WorkerId) -> (Exit, Verdict) {
        self.until("a worker's end", |app| {
            app.notices.iter().find_map(|notice| match notice {
                Notice::Ended(ended, exit, verdict) if ended.id() == worker => {
                    Some((exit.clone(), *verdict))
                }
                _ => None,
            })
        })
    }

    /// Steps until the target runs, and the server has those workers' pods and no others.
    #[track_caller]
    pub(crate) fn settle(&mut self, site: &Site) -> Vec<WorkerId> {
        self.until("the application to settle", |app| {
            let counts = app.master.metrics().counts();
            let unsettled = counts.pending() + counts.starting() + counts.releasing();
            if app.master.phase() != Phase::Running
                || (counts.running(), unsettled) != (counts.target(), 0)
            {
                return None;
            }
            let (workers, pods) = (app.workers(WorkerState::Running), site.pods());
            let mut names: Vec<_> = workers.iter().map(|worker| site.pod_name(*worker)).collect();
            names.sort();
            let staying = pods.iter().all(|pod| pod.metadata.deletion_timestamp.is_none());
            (staying && pods.iter().map(ResourceExt::name_any).eq(names)).then_some(workers)
        })
    }

    /// Finishes, and checks that no pod is left at the moment that is confirmed.
    #[track_caller]
    pub(crate) fn finish(&mut self, site: &Site) {
        self.master.finish(self.origin.elapsed().into(), FinalStatus::Succeeded, "");
        self.until("the finish", |app| app.master.final_report().map(drop));
        assert_eq!(self.master.phase(), Phase::Finished);
        assert_eq!(site.pod_names(), [""; 0]);
    }
}
