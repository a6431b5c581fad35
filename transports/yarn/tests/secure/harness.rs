//! The cluster that `test-secure.sh` started.

use std::fs;
use std::net::TcpStream;
use std::ops::Deref;

use wharfinger_yarn::{Client, HdfsDirectory, YarnConfig};

pub(crate) use crate::support::*;

pub(crate) const MANAGERS: [&str; 2] = ["rm1", "rm2"];

/// Sole use of a healthy, empty cluster, as ada.
pub(crate) struct Cluster(Grounds);

impl Cluster {
    pub(crate) fn take() -> Self {
        Self::with_protection("privacy")
    }

    /// Mends whatever the last test broke.
    pub(crate) fn with_protection(level: &str) -> Self {
        let cluster = Self(Grounds::take("WHARFINGER_SECURE_CLUSTER", "secure.sh"));
        if !cluster.read("conf/core-site.xml").contains(&format!("<value>{level}</value>")) {
            cluster.control(&["protect", level]);
        }
        cluster.control(&["start", MANAGERS[0], MANAGERS[1]]);
        if cluster.active().is_none() {
            cluster.control(&["activate", MANAGERS[0]]);
        }
        let mut client = cluster.client();
        wait_until("two idle nodes", || {
            client.nodes().unwrap().iter().filter(|node| node.containers() == 0).count() == 2
        });
        cluster
    }

    /// The active manager and the other one. A standby does not listen for clients.
    pub(crate) fn active(&self) -> Option<(&'static str, &'static str)> {
        let config = self.config();
        let at = config.manager_addresses().iter().position(|it| TcpStream::connect(it).is_ok())?;
        Some((MANAGERS[at], MANAGERS[1 - at]))
    }

    /// A directory on HDFS that is this test's own, and is not there yet.
    pub(crate) fn home(&self) -> String {
        format!("hdfs://test/test{}", self.scratch("").file_name().unwrap().to_str().unwrap())
    }

    pub(crate) fn hdfs_staging(&self, config: &YarnConfig) -> HdfsDirectory {
        HdfsDirectory::new(config, &self.staging()).unwrap()
    }

    /// What Hadoop's own client finds under `uri`: the mode, replication, owner and name of each.
    pub(crate) fn list(&self, uri: &str) -> Vec<String> {
        let listing = self.control(&["dfs", "-ls", "-R", uri]);
        let entries = listing.lines().filter(|line| line.starts_with(['d', '-']));
        let summary = |line: &str| {
            let fields = Vec::from_iter(line.split_whitespace());
            format!("{} {}", fields[..3].join(" "), line.rsplit('/').next().unwrap())
        };
        entries.map(summary).collect()
    }

    /// The clients' configuration, with `from` replaced by `to`.
    pub(crate) fn altered_config(&self, from: &str, to: &str) -> YarnConfig {
        let copy = self.scratch("conf");
        fs::create_dir_all(&copy).unwrap();
        let files = ["core-site.xml", "hdfs-site.xml", "yarn-site.xml"];
        let texts = files.map(|name| self.read(&format!("conf/{name}")));
        assert!(texts.iter().any(|text| text.contains(from)), "no setting has {from}");
        for (name, text) in files.into_iter().zip(texts) {
            fs::write(copy.join(name), text.replace(from, to)).unwrap();
        }
        YarnConfig::from_dir(copy).unwrap().with_timeout(PATIENCE)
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
        Client::new(self.config()).with_staging(self.hdfs_staging(&self.config()))
    }

    fn staging(&self) -> String {
        self.home() + "/staging"
    }

    fn staged(&self) -> usize {
        self.list(&self.staging()).iter().filter(|entry| entry.starts_with('d')).count()
    }
}
