//! Where the cluster is, and how to speak to it.

mod site;

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::site::Site;
use crate::error::{Error, Result};
use crate::ipc::{CLIENT_PROTOCOL, Channel, HDFS_PROTOCOL, Identity, MASTER_PROTOCOL};
use crate::proto::Token;

/// Carries the submitter's settings to its master, whose node may have no Hadoop configuration.
pub(crate) const HANDED_OVER: &str = "WHARFINGER_YARN_SITE";

const MANAGER: &str = "yarn.resourcemanager";
const MEMORY_STEP: &str = "yarn.scheduler.minimum-allocation-mb";
const MASTER_EXPIRY: &str = "yarn.am.liveness-monitor.expiry-interval-ms";
const NODE_EXPIRY: &str = "yarn.nm.liveness-monitor.expiry-interval-ms";

const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

/// Where the cluster is, and how to speak to it.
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
    managers: Vec<String>,
    schedulers: Vec<String>,
    user: String,
    pub(crate) timeout: Duration,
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
    /// submitter's cluster settings instead.
    pub fn from_env() -> Result<Self> {
        if let Ok(lines) = env::var(HANDED_OVER) {
            let config =
                Self::from_properties(lines.lines().filter_map(|line| line.split_once('=')))?;
            // The process may belong to the node's own user, and `USER` to the application's.
            return Ok(env::var("USER").into_iter().fold(config, Self::with_user));
        }
        let directory = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let found = directory("HADOOP_CONF_DIR")
            .or_else(|| directory("YARN_CONF_DIR"))
            .or_else(|| Some(directory("HADOOP_HOME")?.join("etc/hadoop")));
        Self::from_dir(found.ok_or_else(|| {
            Error::Config("set HADOOP_CONF_DIR to the directory that holds yarn-site.xml".into())
        })?)
    }

    /// Reads `core-site.xml` and `hdfs-site.xml`, if they are there, and then `yarn-site.xml`.
    pub fn from_dir(directory: impl AsRef<Path>) -> Result<Self> {
        let mut site = Site::default();
        for optional in ["core-site.xml", "hdfs-site.xml"].map(|name| directory.as_ref().join(name))
        {
            if optional.exists() {
                site.load(&optional)?;
            }
        }
        site.load(&directory.as_ref().join("yarn-site.xml"))?;
        Self::from_site(&site)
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

    fn from_site(site: &Site) -> Result<Self> {
        refuse_unsupported_security(site)?;
        let suffixes = manager_suffixes(site)?;
        let addresses = |service, port| {
            suffixes
                .iter()
                .map(|suffix| address(site, service, suffix, port))
                .collect::<Result<_>>()
        };
        let millis = |key, default| {
            Ok::<_, Error>(Duration::from_millis(number(site, key)?.unwrap_or(default).into()))
        };
        Ok(Self {
            site: site.clone(),
            managers: addresses("address", 8032)?,
            schedulers: addresses("scheduler.address", 8030)?,
            user: env::var("HADOOP_USER_NAME").unwrap_or_else(|_| whoami::username()),
            timeout: Duration::from_secs(30),
            launch_threads: 25,
            resource_names: ["gpu", "fpga"]
                .map(|name| (name.into(), format!("yarn.io/{name}")))
                .into(),
            memory_step_mib: number(site, MEMORY_STEP)?.unwrap_or(1024).into(),
            master_expiry: millis(MASTER_EXPIRY, 600_000)?,
            node_expiry: millis(NODE_EXPIRY, 600_000)?,
            attempt_limit: number(site, "yarn.resourcemanager.am.global.max-attempts")?
                .or(number(site, "yarn.resourcemanager.am.max-attempts")?),
        })
    }

    /// Sets who submits. Default: `HADOOP_USER_NAME`, or else the process's owner.
    #[must_use]
    pub fn with_user(self, user: impl Into<String>) -> Self {
        Self { user: user.into(), ..self }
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
        &self.managers
    }

    /// The `host:port` at which each resource manager serves application masters.
    pub fn scheduler_addresses(&self) -> &[String] {
        &self.schedulers
    }

    /// Who submits.
    pub fn user(&self) -> &str {
        &self.user
    }

    pub(crate) fn client_channel(&self) -> Channel {
        Channel::new(
            self.managers.clone(),
            CLIENT_PROTOCOL,
            Identity::User(self.user.clone()),
            self.timeout,
        )
    }

    pub(crate) fn scheduler_channel(&self, token: Token) -> Channel {
        Channel::new(self.schedulers.clone(), MASTER_PROTOCOL, Identity::Token(token), self.timeout)
    }

    /// `authority` is from an `hdfs:` URI: a host, a name service, or empty for the default one.
    pub(crate) fn name_node_channel(&self, authority: &str) -> Result<Channel> {
        let default = self.site.get("fs.defaultFS")?.unwrap_or_default();
        let service = match (authority, default.strip_prefix("hdfs://")) {
            ("", Some(default)) => default.trim_end_matches('/'),
            ("", None) => {
                return Err(Error::Config(
                    "an hdfs: URI names no host, and fs.defaultFS is not HDFS".into(),
                ));
            }
            _ => authority,
        };
        let ids = self.site.list(&format!("dfs.ha.namenodes.{service}"))?;
        let mut addresses = Vec::new();
        for suffix in ids.iter().map(|id| format!(".{id}")).chain([String::new()]) {
            addresses
                .extend(self.site.get(&format!("dfs.namenode.rpc-address.{service}{suffix}"))?);
        }
        if addresses.is_empty() {
            addresses.push(with_port("a name node's address", service.into(), 8020)?);
        }
        Ok(Channel::new(addresses, HDFS_PROTOCOL, Identity::User(self.user.clone()), self.timeout))
    }

    /// The value of [`HANDED_OVER`].
    pub(crate) fn hand_over(&self) -> String {
        let ids: Vec<_> = (0..self.managers.len()).map(|id| id.to_string()).collect();
        let mut lines = vec![
            format!("{MANAGER}.ha.enabled=true"),
            format!("{MANAGER}.ha.rm-ids={}", ids.join(",")),
            format!("{MEMORY_STEP}={}", self.memory_step_mib),
            format!("{MASTER_EXPIRY}={}", self.master_expiry.as_millis()),
            format!("{NODE_EXPIRY}={}", self.node_expiry.as_millis()),
        ];
        for (id, (manager, scheduler)) in self.managers.iter().zip(&self.schedulers).enumerate() {
            lines.push(format!("{MANAGER}.address.{id}={manager}"));
            lines.push(format!("{MANAGER}.scheduler.address.{id}={scheduler}"));
        }
        lines.join("\n")
    }
}

fn refuse_unsupported_security(site: &Site) -> Result<()> {
    let lowercase = |key| Ok::<_, Error>(site.get(key)?.map(|value| value.to_lowercase()));
    if lowercase("hadoop.security.authentication")?.as_deref() == Some("kerberos") {
        return Err(Error::Unsupported("Kerberos (hadoop.security.authentication)".into()));
    }
    match lowercase("hadoop.rpc.protection")? {
        Some(levels) if !levels.contains("authentication") => {
            Err(Error::Unsupported(format!("wire {levels} (hadoop.rpc.protection)")))
        }
        _ => Ok(()),
    }
}

/// What follows a key's name for each manager: nothing for a lone one, `.id` with high availability.
fn manager_suffixes(site: &Site) -> Result<Vec<String>> {
    let enabled = site.get(&format!("{MANAGER}.ha.enabled"))?;
    if !enabled.is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
        return Ok(vec![String::new()]);
    }
    let ids = site.list(&format!("{MANAGER}.ha.rm-ids"))?;
    let suffixes: Vec<_> = ids.iter().map(|id| format!(".{id}")).collect();
    if suffixes.is_empty() {
        return Err(Error::Config(format!(
            "{MANAGER}.ha.enabled is true, so {MANAGER}.ha.rm-ids must be set"
        )));
    }
    Ok(suffixes)
}

fn address(site: &Site, service: &str, suffix: &str, default_port: u16) -> Result<String> {
    let (key, host_key) =
        (format!("{MANAGER}.{service}{suffix}"), format!("{MANAGER}.hostname{suffix}"));
    let value = match site.get(&key)? {
        Some(value) => value,
        None => match site.get(&host_key)? {
            Some(host) => host,
            // Hadoop's default, which a single-machine installation relies on.
            None if suffix.is_empty() => "localhost".into(),
            None => return Err(Error::Config(format!("neither {key} nor {host_key} is set"))),
        },
    };
    with_port(&key, value, default_port)
}

fn with_port(key: &str, value: String, default_port: u16) -> Result<String> {
    match value.rsplit_once(':').filter(|_| !value.ends_with(']')) {
        None => Ok(format!("{value}:{default_port}")),
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(value),
        Some(_) => Err(Error::Config(format!("{key} is `{value}`, which is not host:port"))),
    }
}

fn number(site: &Site, key: &str) -> Result<Option<u32>> {
    let parse = |value: String| {
        value
            .parse()
            .map_err(|_| Error::Config(format!("{key} is `{value}`, which is not a whole number")))
    };
    site.get(key)?.map(parse).transpose()
}
