//! The cluster that `test.sh` started.

use std::fs;
use std::ops::Deref;

use wharfinger_yarn::{Client, SharedDirectory};

pub(crate) use crate::support::*;

/// The first two share a rack. Each has 4 GiB, 8 cores and 2 of [`ACCEL`].
pub(crate) const HOSTS: [&str; 3] = ["127.0.0.2", "127.0.0.3", "127.0.0.4"];
/// Has 6 GiB, runs as another user, and is down unless a test starts it.
pub(crate) const LARGE_HOST: &str = "127.0.0.5";
pub(crate) const ACCEL: &str = "example.com/accel";

/// Sole use of a healthy, empty cluster, and a directory that its nodes can read.
pub(crate) struct Cluster(Grounds);

impl Cluster {
    pub(crate) fn take() -> Self {
        Self::with_flavour("accel")
    }

    /// Mends whatever the last test broke. `cluster.sh` describes the flavours.
    pub(crate) fn with_flavour(flavour: &str) -> Self {
        let cluster = Self(Grounds::take("WHARFINGER_YARN_CLUSTER", "cluster.sh"));
        cluster.control(&["stop", LARGE_HOST]);
        for host in HOSTS {
            fs::remove_file(cluster.directory.join(host).join("broken")).ok();
        }
        if cluster.read("rm/flavour").trim() != flavour {
            cluster.control(&["kill", "rm"]);
            cluster.control(&["configure", flavour]);
        }
        if !cluster.read("excluded").is_empty() {
            cluster.exclude("", &[]);
        }
        cluster.control(&["start", "rm", HOSTS[0], HOSTS[1], HOSTS[2]]);
        let mut client = cluster.client();
        wait_until("three idle nodes", || {
            let nodes = client.nodes().unwrap_or_default();
            nodes.len() == 3
                && nodes.iter().all(|node| !node.is_draining() && node.containers() == 0)
        });
        cluster
    }

    pub(crate) fn exclude(&self, host: &str, options: &[&str]) {
        fs::write(self.directory.join("excluded"), host).unwrap();
        self.control(&[&["rmadmin", "-refreshNodes"], options].concat());
    }

    /// Makes every launch on `host` fail, until the next test.
    pub(crate) fn break_node(&self, host: &str) {
        fs::write(self.directory.join(host).join("broken"), "").unwrap();
    }

    /// The process and container ids of everything that `host` has ever launched.
    pub(crate) fn launches(&self, host: &str) -> Vec<(String, String)> {
        let lines = self.read(&format!("{host}/launches"));
        lines
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(pid, id)| (pid.into(), id.into()))
            .collect()
    }

    /// Waits until the manager has heard that `count` containers with `part` in their ids run.
    /// Until then it would not keep them for another attempt, or hold their node back from retiring.
    pub(crate) fn await_seen_running(&self, part: &str, count: usize) {
        wait_until("the manager to see them run", || {
            let log = self.read("rm/log");
            log.lines()
                .filter(|line| line.contains(part) && line.ends_with("from ACQUIRED to RUNNING"))
                .count()
                >= count
        });
    }
}

impl Deref for Cluster {
    type Target = Grounds;

    fn deref(&self) -> &Grounds {
        &self.0
    }
}

impl TestCluster for Cluster {
    fn client(&self) -> Client {
        Client::new(self.config()).with_staging(SharedDirectory::new(self.scratch("staging")))
    }

    fn staging(&self) -> String {
        "staging".into()
    }

    fn staged(&self) -> usize {
        fs::read_dir(self.scratch("staging")).unwrap().count()
    }
}
