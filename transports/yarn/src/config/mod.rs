//! Where the cluster is, and how to speak to it.

mod addresses;
mod hand_over;
mod security;
mod site;
mod written;

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use self::addresses::NameService;
use self::addresses::Service;
pub(crate) use self::hand_over::VARIABLE as HANDED_OVER;
use self::security::Security;
use self::site::Site;
use crate::error::{Error, Result};
use crate::ipc::{
    CLIENT_PROTOCOL, Channel, HDFS_PROTOCOL, Login, MASTER_PROTOCOL, NODE_PROTOCOL, ServerPrincipal,
};
use crate::proto::Token;

const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

/// Where the cluster is, and how to speak to it.
///
/// It loads through serde, with the keys that `docs/yarn.md` lists. Loading reads Hadoop's files
/// unless `properties` alone are given. It is never serialised, since properties may hold passwords.
///
/// ```
/// use std::time::Duration;
/// use wharfinger_yarn::YarnConfig;
///
/// let config = YarnConfig::from_properties([("yarn.resourcemanager.hostname", "rm.example.com")])?
///     .with_timeout(Duration::from_secs(10));
/// assert_eq!(config.manager_addresses(), ["rm.example.com:8032"]);
/// # Ok::<(), wharfinger_yarn::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct YarnConfig {
    site: Site,
    managers: Service,
    schedulers: Service,
    user: String,
    proxy_user: Option<String>,
    pub(crate) security: Security,
    pub(crate) timeout: Duration,
    pub(crate) patience: Duration,
    /// How long launches wait for a node that does not answer.
    pub(crate) node_patience: Duration,
    pub(crate) launch_threads: usize,
    /// From the application's name for a resource to the cluster's.
    pub(crate) resource_names: BTreeMap<String, String>,
    pub(crate) memory_step_mib: u64,
    pub(crate) master_expiry: Duration,
    pub(crate) node_expiry: Duration,
    pub(crate) attempt_limit: Option<u32>,
}

impl YarnConfig {
    /// Finds the cluster as Hadoop's tools do: in `HADOOP_CONF_DIR`, `YARN_CONF_DIR` or
    /// `HADOOP_HOME/etc/hadoop`. A master that a [`Client`](crate::Client) submitted gets its
    /// submitter's cluster settings, and takes from those files only what the submitter had not set.
    pub fn from_env() -> Result<Self> {
        let directory = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let found = directory("HADOOP_CONF_DIR")
            .or_else(|| directory("YARN_CONF_DIR"))
            .or_else(|| Some(directory("HADOOP_HOME")?.join("etc/hadoop")));
        if let Ok(lines) = env::var(HANDED_OVER) {
            let node = found.map(|directory| Site::from_dir(&directory)).transpose();
            let node =
                node.inspect_err(|error| tracing::debug!(%error, "the node has no settings"));
            let config = Self::for_master(&lines, &node.ok().flatten().unwrap_or_default())?;
            // The process may belong to the node's own user, and `USER` to the application's.
            return Ok(env::var("USER").into_iter().fold(config, Self::with_user));
        }
        Self::from_dir(found.ok_or_else(|| {
            Error::Config("set HADOOP_CONF_DIR to the directory that holds yarn-site.xml".into())
        })?)
    }

    /// Reads `core-site.xml` and `hdfs-site.xml`, if they are there, and then `yarn-site.xml`.
    pub fn from_dir(directory: impl AsRef<Path>) -> Result<Self> {
        Self::from_site(&Site::from_dir(directory.as_ref())?)
    }

    /// Takes Hadoop's properties, such as `yarn.resourcemanager.hostname`, with no file.
    pub fn from_properties<K: AsRef<str>, V: AsRef<str>>(
        properties: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Self> {
        let mut site = Site::default();
        for (key, value) in properties {
            site.set(key.as_ref(), value.as_ref());
        }
        Self::from_site(&site)
    }

    fn for_master(handed_over: &str, node: &Site) -> Result<Self> {
        let site = hand_over::read(handed_over, node);
        Ok(Self {
            managers: hand_over::service(Service::FOR_CLIENTS, &site, node)?,
            schedulers: hand_over::service(Service::FOR_MASTERS, &site, node)?,
            ..Self::from_site(&site)?
        })
    }

    fn from_site(site: &Site) -> Result<Self> {
        let millis = |key| -> Result<_> {
            Ok(Duration::from_millis(site.number::<u32>(key)?.unwrap_or(600_000).into()))
        };
        // Hadoop writes -1 for "for ever".
        let wait = |key, default| -> Result<_> {
            let millis = site.number::<i64>(key)?.unwrap_or(default);
            Ok(millis.try_into().map_or(Duration::MAX, Duration::from_millis))
        };
        let memory_step = site.number::<u32>("yarn.scheduler.minimum-allocation-mb")?;
        Ok(Self {
            site: site.clone(),
            managers: Service::read(site, Service::FOR_CLIENTS)?,
            schedulers: Service::read(site, Service::FOR_MASTERS)?,
            user: env::var("HADOOP_USER_NAME").unwrap_or_else(|_| whoami::username()),
            proxy_user: env::var("HADOOP_PROXY_USER").ok().filter(|name| !name.is_empty()),
            security: Security::read(site)?,
            timeout: Duration::from_secs(30),
            patience: wait("yarn.resourcemanager.connect.max-wait.ms", 120_000)?,
            node_patience: wait("yarn.client.nodemanager-connect.max-wait-ms", 180_000)?,
            launch_threads: 25,
            resource_names: ["gpu", "fpga"]
                .map(|name| (name.into(), format!("yarn.io/{name}")))
                .into(),
            memory_step_mib: memory_step.unwrap_or(1024).into(),
            master_expiry: millis("yarn.am.liveness-monitor.expiry-interval-ms")?,
            node_expiry: millis("yarn.nm.liveness-monitor.expiry-interval-ms")?,
            attempt_limit: site
                .number("yarn.resourcemanager.am.global.max-attempts")?
                .or(site.number("yarn.resourcemanager.am.max-attempts")?),
        })
    }

    /// Sets who submits. Default: `HADOOP_USER_NAME`, or else the process's owner. Under Kerberos
    /// the ticket decides, and this has no effect.
    #[must_use]
    pub fn with_user(self, user: impl Into<String>) -> Self {
        Self { user: user.into(), ..self }
    }

    /// Acts for another user, who then owns the applications and their files. The cluster's
    /// `hadoop.proxyuser` settings must allow it. Default: `HADOOP_PROXY_USER`, or else nobody.
    #[must_use]
    pub fn with_proxy_user(self, user: impl Into<String>) -> Self {
        Self { proxy_user: Some(user.into()), ..self }
    }

    /// Sets how long a client repeats a call while no manager or name node answers it. Default:
    /// `yarn.resourcemanager.connect.max-wait.ms`, or else 2 minutes. It should outlast a
    /// fail-over, and it is also how long a wrong address takes to become an error.
    #[must_use]
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Sets how long one call to one daemon may take, connecting included, up to a day. Default:
    /// 30 s. A shorter one fails over sooner, and gives up on a busy daemon sooner.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(MAX_TIMEOUT), ..self }
    }

    /// Sets how many nodes are called at once, at least 1. Default: 25. Each costs a thread while
    /// it lasts.
    #[must_use]
    pub fn with_launch_threads(self, threads: usize) -> Self {
        Self { launch_threads: threads.max(1), ..self }
    }

    /// Says what the cluster calls a resource that profiles call `name`. Default: `gpu` is
    /// `yarn.io/gpu`, `fpga` is `yarn.io/fpga`, and any other name is the cluster's own.
    #[must_use]
    pub fn with_resource_name(
        mut self,
        name: impl Into<String>,
        in_cluster: impl Into<String>,
    ) -> Self {
        self.resource_names.insert(name.into(), in_cluster.into());
        self
    }

    /// The `host:port` at which each resource manager takes submissions.
    pub fn manager_addresses(&self) -> &[String] {
        &self.managers.addresses
    }

    /// The `host:port` at which each resource manager serves application masters.
    pub fn scheduler_addresses(&self) -> &[String] {
        &self.schedulers.addresses
    }

    /// Who submits.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// The user that the submitter acts for, if that is another.
    pub fn proxy_user(&self) -> Option<&str> {
        self.proxy_user.as_deref()
    }

    pub(crate) fn setting(&self, key: &str) -> Result<Option<String>> {
        self.site.get(key)
    }

    /// The settings whose keys begin with `prefix`.
    pub(crate) fn settings<'a>(
        &'a self,
        prefix: &'a str,
    ) -> impl Iterator<Item = (&'a str, String)> {
        self.site.starting_with(prefix)
    }

    /// `authority` is from an `hdfs:` URI.
    pub(crate) fn name_service(&self, authority: &str) -> Result<NameService> {
        NameService::read(&self.site, authority)
    }

    pub(crate) fn client_channel(&self, token: Option<Token>) -> Channel {
        let login = self.login(&self.security.manager, token);
        Channel::new(self.managers.addresses.clone(), CLIENT_PROTOCOL, login, self.timeout)
    }

    pub(crate) fn name_node_channel(&self, service: &NameService, token: Option<Token>) -> Channel {
        let login = self.login(&self.security.name_node, token);
        Channel::new(service.addresses.clone(), HDFS_PROTOCOL, login, self.timeout)
    }

    pub(crate) fn scheduler_channel(&self, token: Token) -> Channel {
        let login = self.token_login(token);
        Channel::new(self.schedulers.addresses.clone(), MASTER_PROTOCOL, login, self.timeout)
    }

    pub(crate) fn node_channel(&self, address: &str, token: Token) -> Channel {
        Channel::new(vec![address.into()], NODE_PROTOCOL, self.token_login(token), self.timeout)
    }

    pub(crate) fn token_login(&self, token: Token) -> Login {
        Login::Token { token, weakest: self.security.weakest }
    }

    /// The value of [`HANDED_OVER`].
    pub(crate) fn hand_over(&self) -> String {
        hand_over::write(&self.site, &self.managers, &self.schedulers)
    }

    fn login(&self, server: &ServerPrincipal, token: Option<Token>) -> Login {
        let (proxy_user, weakest) = (self.proxy_user.clone(), self.security.weakest);
        match token {
            _ if !self.security.kerberos => Login::Name { user: self.user.clone(), proxy_user },
            Some(token) => self.token_login(token),
            None => Login::Ticket { server: server.clone(), weakest, proxy_user },
        }
    }
}
