//! A managed master that runs its arguments in one worker. It leaves what it was itself given in
//! its diagnostics, for the test to read.

use std::collections::BTreeSet;
use std::error::Error;
use std::time::Duration;
use std::{env, fs, thread};

use wharfinger::launch::LaunchSpec;
use wharfinger::message::{
    Batch, BatchId, Event, FinalReport, FinalStatus, Launch, Location, Registration, Request,
};
use wharfinger::transport::{NodeManager, ResourceManager};
use wharfinger::{Locality, Profile, Time, WorkerId};
use wharfinger_yarn::{Container, Credentials, YarnConfig, YarnTransport};

fn main() -> Result<(), Box<dyn Error>> {
    let profile =
        Profile::default().with_launch(LaunchSpec::default().with_args(env::args().skip(1)));
    let mut yarn = YarnTransport::managed(YarnConfig::from_env()?)?;
    yarn.submit(Time::ZERO, Request::Register(Registration::default()));
    let mut nodes = BTreeSet::new();
    loop {
        let request = match yarn.poll_event(Time::ZERO) {
            Some(Event::Registered(_)) => Request::Update(
                Batch::new(BatchId::new(1))
                    .with_asks(&profile, [(Locality::Anywhere, Location::Anywhere, 1)]),
            ),
            Some(Event::Answered(id, _)) => {
                thread::sleep(Duration::from_millis(100));
                Request::Update(Batch::new(BatchId::new(id.get() + 1)))
            }
            Some(Event::Granted(grant)) => {
                yarn.launch(Time::ZERO, Launch::new(WorkerId::new(1, 1), profile.clone(), grant));
                continue;
            }
            Some(Event::Node(node)) => {
                nodes.insert(node.host().to_string());
                continue;
            }
            Some(Event::Exited(..)) => Request::Finish(FinalReport::new(
                FinalStatus::Succeeded,
                surroundings(nodes.len())?,
            )),
            Some(Event::Finished) => return Ok(()),
            _ => {
                thread::sleep(Duration::from_millis(10));
                continue;
            }
        };
        yarn.submit(Time::ZERO, request);
    }
}

fn surroundings(nodes: usize) -> Result<String, Box<dyn Error>> {
    let (container, credentials) = (Container::from_env()?, Credentials::from_env()?);
    let scratch = container.local_dirs().iter().filter(|directory| directory.is_dir()).count();
    let files = ["for-master", "for-all"].map(fs::read_to_string).map(Result::unwrap_or_default);
    Ok(format!(
        "{} attempt {}, {scratch} local directories, tokens {:?}, files {files:?}, {nodes} nodes, \
         TLS key: {}",
        container.application(),
        container.attempt(),
        Vec::from_iter(credentials.token_kinds()),
        credentials.secret("yarn.application.am.keystore").is_some(),
    ))
}
