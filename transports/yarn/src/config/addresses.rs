//! Where the managers and the name nodes listen.

use std::net::IpAddr;

use super::site::Site;
use crate::error::{Error, Result};
use crate::ipc::host_of;

pub(super) const MANAGER: &str = "yarn.resourcemanager";

/// How far the settings say where a service is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Certainty {
    /// The host is a default, or stands in for a wildcard.
    Guessed,
    /// The host is named, and the port is the default.
    Host,
    Exact,
}

/// One service of the managers: an address for each of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Service {
    pub(super) addresses: Vec<String>,
    pub(super) certainty: Certainty,
}

impl Service {
    pub(super) const FOR_CLIENTS: &str = "address";
    pub(super) const FOR_MASTERS: &str = "scheduler.address";

    pub(super) fn read(site: &Site, name: &str) -> Result<Self> {
        let mut service = Self { addresses: Vec::new(), certainty: Certainty::Exact };
        for suffix in manager_suffixes(site)? {
            let (address, certainty) = manager_address(site, name, &suffix)?;
            service.addresses.push(address);
            service.certainty = service.certainty.min(certainty);
        }
        Ok(service)
    }
}

/// What follows a key's name for each manager: nothing for a lone one, `.id` with high availability.
fn manager_suffixes(site: &Site) -> Result<Vec<String>> {
    if site.flag(&format!("{MANAGER}.ha.enabled"))? != Some(true) {
        return Ok(vec![String::new()]);
    }
    let ids = site.list(&format!("{MANAGER}.ha.rm-ids"))?;
    if ids.is_empty() {
        return Err(Error::Config(format!(
            "{MANAGER}.ha.enabled is true, so {MANAGER}.ha.rm-ids must be set"
        )));
    }
    Ok(ids.iter().map(|id| format!(".{id}")).collect())
}

fn manager_address(site: &Site, service: &str, suffix: &str) -> Result<(String, Certainty)> {
    let default_port = if service == Service::FOR_CLIENTS { 8032 } else { 8030 };
    let read = |name: &str| {
        let key = format!("{MANAGER}.{name}{suffix}");
        site.get(&key)?.map(|value| with_port(&key, value, default_port)).transpose()
    };
    let own = read(service)?;
    let can_be_dialled = |address: &String| !is_wildcard(host_of(address));
    if let Some(address) = own.clone().filter(can_be_dialled) {
        return Ok((address, Certainty::Exact));
    }
    let named = read("hostname")?;
    let (host, certainty) = match named.clone().filter(can_be_dialled) {
        Some(address) if own.is_none() => return Ok((address, Certainty::Host)),
        Some(address) => (host_of(&address).to_owned(), Certainty::Guessed),
        None => match read(Service::FOR_CLIENTS)?.filter(can_be_dialled) {
            Some(address) => (host_of(&address).to_owned(), Certainty::Guessed),
            None if !suffix.is_empty() && own.is_none() && named.is_none() => {
                return Err(Error::Config(format!(
                    "neither {MANAGER}.{service}{suffix} nor {MANAGER}.hostname{suffix} is set"
                )));
            }
            // Hadoop's default, which a single-machine installation relies on.
            None => ("localhost".into(), Certainty::Guessed),
        },
    };
    let port = own.as_ref().and_then(|own| own.rsplit(':').next()?.parse().ok());
    Ok((format!("{host}:{}", port.unwrap_or(default_port)), certainty))
}

/// A daemon listens at such an address, but from another host it leads nowhere.
fn is_wildcard(host: &str) -> bool {
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_unspecified())
}

/// One HDFS file system.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NameService {
    /// What its URIs have between `hdfs://` and the path.
    pub(crate) authority: String,
    pub(crate) addresses: Vec<String>,
    pub(crate) is_highly_available: bool,
}

impl NameService {
    /// `authority` is from an `hdfs:` URI: a host, a name service, or empty for the default one.
    pub(super) fn read(site: &Site, authority: &str) -> Result<Self> {
        let default = if authority.is_empty() { site.get("fs.defaultFS")? } else { None };
        let authority = match default.as_deref().and_then(|uri| uri.strip_prefix("hdfs://")) {
            Some(rest) => rest.split('/').next().unwrap_or(rest),
            None if authority.is_empty() => {
                return Err(Error::Config(
                    "an hdfs: URI names no host, and fs.defaultFS is not HDFS".into(),
                ));
            }
            None => authority,
        };
        let ids = site.list(&format!("dfs.ha.namenodes.{authority}"))?;
        let mut addresses = Vec::new();
        for suffix in ids.iter().map(|id| format!(".{id}")).chain([String::new()]) {
            addresses.extend(site.get(&format!("dfs.namenode.rpc-address.{authority}{suffix}"))?);
        }
        if addresses.is_empty() {
            addresses.push(with_port("a name node's address", authority.into(), 8020)?);
        }
        Ok(Self { authority: authority.into(), addresses, is_highly_available: !ids.is_empty() })
    }
}

fn with_port(key: &str, value: String, default_port: u16) -> Result<String> {
    match value.rsplit_once(':').filter(|_| !value.ends_with(']')) {
        None => Ok(format!("{value}:{default_port}")),
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(value),
        Some(_) => Err(Error::Config(format!("{key} is `{value}`, which is not host:port"))),
    }
}
