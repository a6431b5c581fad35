//! Staging on HDFS.

use std::io;

use wharfinger::app::{StagingArea, Upload};

use super::{NameNode, holds, split, writer};
use crate::config::{NameService, YarnConfig};
use crate::credentials::Credentials;
use crate::error::{Error, Result};
use crate::ids::ApplicationId;
use crate::staging::{self, Staging};

/// Staging on HDFS. Each application gets a directory that only its user can enter. Files that
/// are on HDFS already stay where they are. Needs the `hdfs` feature.
///
/// ```no_run
/// use wharfinger_yarn::{Client, HdfsDirectory, YarnConfig};
///
/// let config = YarnConfig::from_env()?;
/// let staging = HdfsDirectory::new(&config, "hdfs:///user/ada/.staging")?.with_replication(10);
/// let client = Client::new(config).with_staging(staging);
/// # Ok::<(), wharfinger_yarn::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct HdfsDirectory {
    config: YarnConfig,
    service: NameService,
    /// An absolute path with no slash at its end.
    root: String,
    replication: Option<u16>,
    credentials: Credentials,
}

impl HdfsDirectory {
    /// Gives each application a directory in `root`, which is made if it is missing. `root` is
    /// `hdfs://SERVICE/PATH`, or `hdfs:///PATH` on the default file system. Nothing is called yet.
    pub fn new(config: &YarnConfig, root: &str) -> Result<Self> {
        let uri = split(root);
        if !holds(&uri) || !uri.path().starts_with('/') {
            return Err(Error::Invalid(format!("`{root}` does not look like hdfs://SERVICE/PATH")));
        }
        Ok(Self {
            config: config.clone(),
            service: config.name_service(uri.authority())?,
            root: uri.path().trim_end_matches('/').into(),
            replication: None,
            credentials: Credentials::new(),
        })
    }

    /// Sets how many data nodes hold each file, at least 1. Default: the name node's. More copies
    /// take longer to write, and serve many nodes that start at once sooner.
    #[must_use]
    pub fn with_replication(self, copies: u16) -> Self {
        Self { replication: Some(copies.max(1)), ..self }
    }

    /// Gives it tokens to log in with. Default: none, so under Kerberos it needs a ticket. A master
    /// passes [`Credentials::from_env`] in order to [`clean`](Staging::clean). An upload finds its
    /// token only in the file that `HADOOP_TOKEN_FILE_LOCATION` names.
    #[must_use]
    pub fn with_credentials(self, credentials: Credentials) -> Self {
        Self { credentials, ..self }
    }

    /// The URI of the directory of `application`.
    pub fn directory(&self, application: ApplicationId) -> String {
        format!("hdfs://{}{}", self.service.authority, self.path(application))
    }

    fn path(&self, application: ApplicationId) -> String {
        format!("{}/{application}", self.root)
    }

    fn name_node(&self) -> NameNode {
        NameNode::new(&self.config, &self.service, &self.credentials)
    }
}

impl Staging for HdfsDirectory {
    fn create(&mut self, application: ApplicationId) -> io::Result<StagingArea> {
        self.name_node().create_private(&self.path(application)).map_err(io::Error::other)?;
        Ok(StagingArea::new(self.directory(application)))
    }

    fn upload(&mut self, upload: &Upload) -> io::Result<()> {
        let (source, destination) = (staging::open_source(upload)?, split(upload.destination()));
        writer::write(&self.config, &self.service, source, destination.path(), self.replication)
            .map_err(staging::naming(upload.destination()))
    }

    fn clean(&mut self, application: ApplicationId) -> io::Result<()> {
        self.name_node().remove(&self.path(application)).map_err(io::Error::other)
    }
}
