//! What the settings say of authentication and protection.

use super::site::Site;
use crate::error::{Error, Result};
use crate::ipc::{Protection, ServerPrincipal};

const AUTHENTICATION: &str = "hadoop.security.authentication";
const PROTECTION: &str = "hadoop.rpc.protection";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Security {
    pub(crate) kerberos: bool,
    /// The least protection that a connection may have.
    pub(crate) weakest: Protection,
    /// Whether a token names its server by address, and not by host name.
    pub(crate) services_by_ip: bool,
    pub(crate) manager: ServerPrincipal,
    pub(crate) name_node: ServerPrincipal,
}

impl Security {
    pub(super) fn read(site: &Site) -> Result<Self> {
        let kerberos = match site.get(AUTHENTICATION)?.map(|value| value.to_lowercase()).as_deref()
        {
            None | Some("simple") => false,
            Some("kerberos") => true,
            Some(other) => {
                return Err(Error::Config(format!(
                    "{AUTHENTICATION} is `{other}`, which is neither simple nor kerberos"
                )));
            }
        };
        let levels =
            site.list(PROTECTION)?.iter().map(|name| level(name)).collect::<Result<Vec<_>>>()?;
        // Without Kerberos the principals are not read, so a fault in them does no harm.
        let principal = |key, default_pattern: Option<&str>| -> Result<_> {
            let get = |key: &str| if kerberos { site.get(key) } else { Ok(None) };
            let pattern = get(&format!("{key}.pattern"))?.or(default_pattern.map(String::from));
            Ok(ServerPrincipal { key, name: get(key)?, pattern })
        };
        Ok(Self {
            kerberos,
            weakest: levels.into_iter().min().unwrap_or(Protection::Authentication),
            services_by_ip: site.flag("hadoop.security.token.service.use_ip")?.unwrap_or(true),
            manager: principal("yarn.resourcemanager.principal", None)?,
            // As in hdfs-default.xml, so that one client can use the name nodes of several clusters.
            name_node: principal("dfs.namenode.kerberos.principal", Some("*"))?,
        })
    }
}

fn level(name: &str) -> Result<Protection> {
    let found = Protection::ALL.into_iter().find(|it| it.to_string().eq_ignore_ascii_case(name));
    found.ok_or_else(|| {
        Error::Config(format!(
            "{PROTECTION} has `{name}`, which is not authentication, integrity or privacy"
        ))
    })
}
