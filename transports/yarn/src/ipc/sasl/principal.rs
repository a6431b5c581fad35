//! Which Kerberos principal a server must have. The server names itself before it has proved
//! anything, so without this check any holder of a service key could take its place.

#[cfg(feature = "kerberos")]
use globset::Glob;

use crate::error::{Error, Result};

const ANY_HOST: &str = "_HOST";

/// What the configuration says of one kind of server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ServerPrincipal {
    /// The setting, for errors.
    pub(crate) key: &'static str,
    /// Such as `rm/_HOST@EXAMPLE.COM`.
    pub(crate) name: Option<String>,
    /// A glob for the whole principal, which is used in place of the name.
    pub(crate) pattern: Option<String>,
}

impl ServerPrincipal {
    /// The principal of the server on `host`.
    pub(crate) fn on_host(&self, host: &str) -> Result<String> {
        let name = self.name.as_ref().ok_or_else(|| {
            Error::Config(format!("the cluster uses Kerberos, so {} must be set", self.key))
        })?;
        Ok(match name.split_once(&format!("/{ANY_HOST}")) {
            Some((service, realm)) if realm.is_empty() || realm.starts_with('@') => {
                format!("{service}/{}{realm}", host.to_lowercase())
            }
            _ => name.clone(),
        })
    }
}

#[cfg(feature = "kerberos")]
impl ServerPrincipal {
    /// The name that a server offers, in the configured realm if there is one. An offer has none.
    pub(super) fn with_realm(&self, service: &str, host: &str) -> Result<String> {
        let is_special = |c: char| "/@\\".contains(c) || c.is_control();
        if [service, host].iter().any(|part| part.is_empty() || part.contains(is_special)) {
            return Err(Error::Security(format!(
                "the server calls itself {service:?} on {host:?}, which is no Kerberos principal"
            )));
        }
        Ok(match self.name.as_ref().and_then(|name| name.rsplit_once('@')) {
            Some((_, realm)) => format!("{service}/{host}@{realm}"),
            None => format!("{service}/{host}"),
        })
    }

    /// Fails unless `principal` may serve at `host`, under that name or its canonical one.
    pub(super) fn check(
        &self,
        principal: &str,
        host: &str,
        canonical: impl FnOnce() -> Option<String>,
    ) -> Result<()> {
        let key = self.key;
        let refuse = |rule: String| {
            Err(Error::Security(format!("the server calls itself {principal}, {rule}")))
        };
        if let Some(pattern) = &self.pattern {
            let glob = Glob::new(pattern)
                .map_err(|error| Error::Config(format!("{key}.pattern: {error}")))?;
            if glob.compile_matcher().is_match(principal) {
                return Ok(());
            }
            return refuse(format!("which does not match {key}.pattern, {pattern}"));
        }
        let without_realm = principal.split('@').next();
        let fits = |name: &str| name == principal || Some(name) == without_realm;
        if fits(&self.on_host(host)?) {
            return Ok(());
        }
        match self.on_host(canonical().as_deref().unwrap_or(host))? {
            name if fits(&name) => Ok(()),
            name => refuse(format!("but {key} expects {name}")),
        }
    }
}

#[cfg(all(test, feature = "kerberos"))]
mod tests {
    use super::*;

    fn expecting(name: Option<&str>, pattern: Option<&str>) -> ServerPrincipal {
        ServerPrincipal { key: "KEY", name: name.map(Into::into), pattern: pattern.map(Into::into) }
    }

    fn check(expected: &ServerPrincipal, principal: &str) -> Result<(), String> {
        let canonical = || Some("RM1.example.com".into());
        expected.check(principal, "Alias", canonical).map_err(|error| error.to_string())
    }

    #[test]
    fn a_server_goes_by_its_configured_or_its_canonical_host_name_and_no_other() {
        for name in ["rm/_HOST@R", "rm/_HOST"] {
            let expected = expecting(Some(name), None);
            assert_eq!(check(&expected, "rm/alias@R"), Ok(()));
            assert_eq!(check(&expected, "rm/rm1.example.com@R"), Ok(()));
            for impostor in ["rm/other@R", "nm/alias@R", "rm/alias.evil@R"] {
                let error = check(&expected, impostor).unwrap_err();
                assert!(error.contains("KEY expects rm/rm1.example.com"), "{error}");
            }
        }
        assert!(check(&expecting(Some("rm/_HOST@R"), None), "rm/alias@S").is_err());
        assert!(check(&expecting(None, None), "rm/alias@R").unwrap_err().contains("KEY must be"));
    }

    #[test]
    fn a_pattern_is_used_in_place_of_the_name() {
        let expected = expecting(Some("rm/_HOST@R"), Some("{nn,router}/*.example.com@R"));
        assert_eq!(check(&expected, "router/a.example.com@R"), Ok(()));
        assert!(check(&expected, "rm/alias@R").unwrap_err().contains("KEY.pattern"));
        assert_eq!(check(&expecting(None, Some("*")), "any/where@R"), Ok(()));
    }

    #[test]
    fn a_server_cannot_choose_its_realm() {
        let expected = expecting(Some("rm/_HOST@R"), None);
        assert_eq!(expected.with_realm("rm", "h").unwrap(), "rm/h@R");
        for host in ["h@EVIL", "h/x", "h\\", "h\0", ""] {
            assert!(expected.with_realm("rm", host).is_err(), "{host}");
        }
    }
}
