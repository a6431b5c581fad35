//! Carries a submitter's settings to its master, whose node may have no Hadoop configuration.
//!
//! What the submitter has set wins. Where it only has a default, the node's own setting does.

use super::addresses::{Certainty, MANAGER, Service};
use super::site::Site;
use crate::error::Result;

/// The variable that holds them, as `key=value` lines.
pub(crate) const VARIABLE: &str = "WHARFINGER_YARN_SITE";

/// The beginnings of the keys that a master has a use for. None holds a secret.
const SHARED: [&str; 15] = [
    "dfs.client.use.datanode.hostname",
    "dfs.data.transfer.protection",
    "dfs.ha.namenodes.",
    "dfs.namenode.kerberos.principal",
    "dfs.namenode.rpc-address.",
    "fs.defaultFS",
    "hadoop.rpc.protection",
    "hadoop.security.authentication",
    "hadoop.security.token.service.use_ip",
    "yarn.am.liveness-monitor.expiry-interval-ms",
    "yarn.client.nodemanager-connect.max-wait-ms",
    "yarn.nm.liveness-monitor.expiry-interval-ms",
    "yarn.resourcemanager.connect.max-wait.ms",
    "yarn.resourcemanager.principal",
    "yarn.scheduler.minimum-allocation-mb",
];

const CERTAINTIES: [(&str, Certainty); 2] =
    [("guessed", Certainty::Guessed), ("host", Certainty::Host)];

pub(super) fn write(site: &Site, for_clients: &Service, for_masters: &Service) -> String {
    let ids: Vec<_> = (0..for_clients.addresses.len()).map(|id| id.to_string()).collect();
    let mut lines = vec![
        format!("{MANAGER}.ha.enabled=true"),
        format!("{MANAGER}.ha.rm-ids={}", ids.join(",")),
    ];
    for (name, service) in
        [(Service::FOR_CLIENTS, for_clients), (Service::FOR_MASTERS, for_masters)]
    {
        let addresses = service.addresses.iter().cycle().zip(&ids);
        lines.extend(addresses.map(|(address, id)| format!("{MANAGER}.{name}.{id}={address}")));
        let doubt = CERTAINTIES.iter().find(|(_, certainty)| *certainty == service.certainty);
        lines.extend(doubt.map(|(word, _)| format!("{}={word}", certainty_key(name))));
    }
    lines.extend(shared(site).map(|(key, value)| format!("{key}={}", value.replace('\n', " "))));
    lines.join("\n")
}

/// The settings of a master that was given `lines`, on a node whose own are `node`.
pub(super) fn read(lines: &str, node: &Site) -> Site {
    let mut site = Site::default();
    shared(node).for_each(|(key, value)| site.set(key, &value));
    for (key, value) in lines.lines().filter_map(|line| line.split_once('=')) {
        site.set(key, value);
    }
    site
}

/// A service's addresses from the submitter's settings, `handed`. If the submitter had to assume
/// part of them, the node's own settings win, provided that they name a host and are at least as
/// certain.
pub(super) fn service(name: &str, handed: &Site, node: &Site) -> Result<Service> {
    let word = handed.get(&certainty_key(name))?;
    let doubt = CERTAINTIES.iter().find(|(known, _)| Some(*known) == word.as_deref());
    let theirs = Service::read(handed, name)?;
    let Some(&(_, certainty)) = doubt else { return Ok(theirs) };
    let own = Service::read(node, name).ok();
    let own = own.filter(|own| own.certainty >= certainty.max(Certainty::Host));
    Ok(own.unwrap_or(Service { certainty, ..theirs }))
}

fn certainty_key(service: &str) -> String {
    format!("wharfinger.certainty.{service}")
}

fn shared(site: &Site) -> impl Iterator<Item = (&str, String)> {
    SHARED.into_iter().flat_map(|prefix| site.starting_with(prefix))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::config::YarnConfig;
    use crate::ipc::Protection;

    const HOSTNAME: &str = "yarn.resourcemanager.hostname";
    const ADDRESS: &str = "yarn.resourcemanager.address";
    const SCHEDULER: &str = "yarn.resourcemanager.scheduler.address";

    fn master(client: &[(&str, &str)], node: &[(&str, &str)]) -> YarnConfig {
        let lines = YarnConfig::from_properties(client.iter().copied()).unwrap().hand_over();
        let mut site = Site::default();
        node.iter().for_each(|(key, value)| site.set(key, value));
        YarnConfig::for_master(&lines, &site).unwrap()
    }

    #[test]
    fn the_nodes_address_wins_over_a_default_or_a_wildcard_and_over_nothing_else() {
        let node = [(HOSTNAME, "node-rm"), (SCHEDULER, "node-rm:9030")];
        for (client, with_node, without) in [
            (&[(ADDRESS, "rm:1")][..], "node-rm:9030", "rm:8030"),
            (&[(HOSTNAME, "rm")], "node-rm:9030", "rm:8030"),
            (&[(ADDRESS, "rm:1"), (SCHEDULER, "0.0.0.0:2")], "node-rm:9030", "rm:2"),
            (&[(HOSTNAME, "[::]")], "node-rm:9030", "localhost:8030"),
            (&[], "node-rm:9030", "localhost:8030"),
            (&[(SCHEDULER, "rm:2")], "rm:2", "rm:2"),
        ] {
            assert_eq!(master(client, &node).scheduler_addresses(), [with_node], "{client:?}");
            assert_eq!(master(client, &[]).scheduler_addresses(), [without], "{client:?}");
        }
        assert_eq!(master(&[], &node).manager_addresses(), ["node-rm:8032"]);
        assert_eq!(master(&[(ADDRESS, "rm:1")], &node).manager_addresses(), ["rm:1"]);
        let wildcard = [(SCHEDULER, "0.0.0.0:9030")];
        assert_eq!(master(&[(HOSTNAME, "rm")], &wildcard).scheduler_addresses(), ["rm:8030"]);
    }

    #[test]
    fn other_settings_come_from_the_submitter_and_then_from_the_node() {
        let (protection, expiry) =
            ("hadoop.rpc.protection", "yarn.nm.liveness-monitor.expiry-interval-ms");
        let client = [(protection, "privacy,\n integrity"), ("fs.s3a.secret.key", "hunter2")];
        let config = master(&client, &[(protection, "authentication"), (expiry, "7")]);
        assert_eq!(config.security.weakest, Protection::Integrity);
        assert_eq!(config.node_expiry, Duration::from_millis(7));
        assert!(!YarnConfig::from_properties(client).unwrap().hand_over().contains("hunter2"));
    }
}
