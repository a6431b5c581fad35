//! Delegation tokens, which stand in for a Kerberos ticket where there is none.
//!
//! A token comes with no word on which server it is for. Its holder writes that in as the token's
//! service, in the form in which Hadoop's own clients look for it.

use std::time::Instant;

use crate::config::{NameService, YarnConfig};
use crate::credentials::Credentials;
use crate::error::{Error, Result};
use crate::ipc;
use crate::proto::Token;

/// A daemon, or a group that takes turns, which issues tokens.
#[derive(Clone, Copy)]
pub(crate) enum Issuer<'a> {
    Manager,
    NameNode(&'a NameService),
}

impl Issuer<'_> {
    pub(crate) fn kind(self) -> &'static str {
        match self {
            Self::Manager => "RM_DELEGATION_TOKEN",
            Self::NameNode(_) => "HDFS_DELEGATION_TOKEN",
        }
    }

    /// This issuer's token among `credentials`. A cluster without Kerberos takes none.
    pub(crate) fn find(self, config: &YarnConfig, credentials: &Credentials) -> Option<Token> {
        let mut held =
            credentials.tokens_of(self.kind()).filter(|_| config.security.kerberos).peekable();
        held.peek()?;
        let ours = self.services(config);
        held.find(|token| token.service.split(',').any(|it| ours.iter().any(|ours| ours == it)))
            .cloned()
    }

    /// Fills in the service of a token that this issuer has just given.
    pub(crate) fn label(self, config: &YarnConfig, issued: Option<Token>) -> Result<Token> {
        let service = self.services(config).join(",");
        match issued {
            Some(token) => Ok(Token { service, ..token }),
            None => Err(Error::Security(format!("{service} gave no {}", self.kind()))),
        }
    }

    fn services(self, config: &YarnConfig) -> Vec<String> {
        let addresses = match self {
            Self::NameNode(service) if service.is_highly_available => {
                return vec![format!("ha-hdfs:{}", service.authority)];
            }
            Self::NameNode(service) => &service.addresses,
            Self::Manager => config.manager_addresses(),
        };
        addresses.iter().map(|address| service_at(config, address)).collect()
    }
}

fn service_at(config: &YarnConfig, address: &str) -> String {
    let resolve = || ipc::resolve(address, Instant::now() + config.timeout).ok();
    let found = config.security.services_by_ip.then(resolve).flatten().unwrap_or_default();
    // Java takes the first IPv4 address, if there is one.
    let first = found.iter().min_by_key(|socket| socket.is_ipv6());
    first.map_or_else(|| address.to_lowercase(), ToString::to_string)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::token;

    fn config(more: &[(&str, &str)]) -> YarnConfig {
        let pair = [
            ("hadoop.security.authentication", "kerberos"),
            ("yarn.resourcemanager.ha.enabled", "true"),
            ("yarn.resourcemanager.ha.rm-ids", "a,b"),
            ("yarn.resourcemanager.address.a", "LocalHost:1"),
            ("yarn.resourcemanager.address.b", "127.0.0.2:2"),
            ("dfs.ha.namenodes.ns", "a"),
            ("dfs.namenode.rpc-address.ns.a", "127.0.0.3:3"),
        ];
        YarnConfig::from_properties(pair.iter().chain(more).copied()).unwrap()
    }

    #[test]
    fn a_token_is_labelled_as_java_looks_for_it() {
        let service =
            |config, issuer: Issuer| issuer.label(config, Some(token(""))).unwrap().service;
        let (by_ip, by_name) =
            (config(&[]), config(&[("hadoop.security.token.service.use_ip", "false")]));
        assert_eq!(service(&by_ip, Issuer::Manager), "127.0.0.1:1,127.0.0.2:2");
        assert_eq!(service(&by_name, Issuer::Manager), "localhost:1,127.0.0.2:2");
        for (authority, expected) in [("ns", "ha-hdfs:ns"), ("localhost", "127.0.0.1:8020")] {
            let name_service = by_ip.name_service(authority).unwrap();
            let label = Issuer::NameNode(&name_service).label(&by_ip, Some(token("")));
            assert_eq!(label.unwrap().service, expected);
        }
    }

    #[test]
    fn another_clusters_token_is_not_taken_for_ours() {
        let holding = |service: &str| {
            let mut credentials = Credentials::new();
            credentials
                .add_token(Token { service: service.into(), ..token(Issuer::Manager.kind()) });
            Issuer::Manager.find(&config(&[]), &credentials).is_some()
        };
        assert!(holding("127.0.0.2:2,127.0.0.1:1") && !holding("127.0.0.2:22"));
    }
}
