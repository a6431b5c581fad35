//! Where the API server is, and how to reach it.

use kube::Config;
use kube::config::{ExecAuthCluster, Kubeconfig, KubeconfigError};

use crate::{Error, proxy};

/// The kubeconfig that `kubectl` would use, or else the in-cluster account.
pub(crate) fn infer() -> Result<Config, Error> {
    let (mut config, proxy_url) = match Kubeconfig::read().and_then(current_context) {
        Ok(found) => found,
        Err(unusable) => {
            let mut config = Config::incluster().map_err(|outside| {
                let why =
                    format!("no kubeconfig ({unusable}), and no in-cluster account ({outside})");
                Error::Client(why.into())
            })?;
            config.apply_debug_overrides();
            return Ok(config);
        }
    };
    config.apply_debug_overrides();
    with_proxy(config, proxy_url)
}

pub(crate) fn load(file: Kubeconfig) -> Result<Config, Error> {
    let (config, proxy_url) = current_context(file).map_err(Error::client)?;
    with_proxy(config, proxy_url)
}

fn with_proxy(mut config: Config, proxy_url: Option<String>) -> Result<Config, Error> {
    config.proxy_url = proxy::choose(&config.cluster_url, proxy_url, |it| std::env::var(it).ok())?;
    Ok(config)
}

/// The settings with no proxy, and the cluster's `proxy-url`.
///
/// kube's own loader cannot be kept from reading `NO_PROXY`, and fails on lists that `kubectl`
/// takes, such as one with a stray comma.
fn current_context(file: Kubeconfig) -> Result<(Config, Option<String>), KubeconfigError> {
    let name = file.current_context.ok_or(KubeconfigError::CurrentContextNotSet)?;
    let context = file.contexts.into_iter().find(|it| it.name == name).and_then(|it| it.context);
    let context = context.ok_or(KubeconfigError::LoadContext(name))?;
    let cluster = file.clusters.into_iter().find(|it| it.name == context.cluster);
    let cluster = cluster.and_then(|it| it.cluster);
    let cluster = cluster.ok_or(KubeconfigError::LoadClusterOfContext(context.cluster))?;
    let user = file.auth_infos.into_iter().find(|it| Some(&it.name) == context.user.as_ref());

    let server = cluster.server.as_deref().ok_or(KubeconfigError::MissingClusterUrl)?;
    let mut config = Config::new(server.parse().map_err(KubeconfigError::ParseClusterUrl)?);
    // This has the authority's certificates, whether they are in a file or inline.
    let loaded = ExecAuthCluster::try_from(&cluster)?;
    if let Some(bundle) = &loaded.certificate_authority_data {
        let blocks = pem::parse_many(bundle).map_err(KubeconfigError::ParseCertificates)?;
        let certificates = blocks.into_iter().filter(|block| block.tag() == "CERTIFICATE");
        config.root_cert = Some(certificates.map(pem::Pem::into_contents).collect());
    }
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.disable_compression = cluster.disable_compression.unwrap_or(false);
    config.tls_server_name = cluster.tls_server_name;
    config.default_namespace = context.namespace.unwrap_or(config.default_namespace);
    config.auth_info = user.and_then(|it| it.auth_info).unwrap_or_default();
    if let Some(plugin) = config.auth_info.exec.as_mut().filter(|it| it.provide_cluster_info) {
        plugin.cluster = Some(loaded);
    }
    Ok((config, cluster.proxy_url))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_kubeconfig_reads_as_it_does_to_kube() {
        // One certificate, whose content is `abc`.
        let authority =
            "LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCllXSmoKLS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLQo=";
        let full = json!({
            "server": "https://127.0.0.1:1", "certificate-authority-data": authority,
            "insecure-skip-tls-verify": true, "disable-compression": true, "tls-server-name": "api",
        });
        for context in ["full", "bare"] {
            let file: Kubeconfig = serde_json::from_value(json!({
                "current-context": context,
                "contexts": [
                    {"name": "bare", "context": {"cluster": "bare"}},
                    {"name": "full", "context": {"cluster": "full", "user": "u", "namespace": "n"}},
                ],
                "clusters": [
                    {"name": "bare", "cluster": {"server": "http://127.0.0.1:2"}},
                    {"name": "full", "cluster": full},
                ],
                "users": [{"name": "u", "user": {"exec": {"command": "c", "provideClusterInfo": true}}}],
            }))
            .unwrap();

            let (ours, _) = current_context(file.clone()).unwrap();

            let mut kubes = Config::from_custom_kubeconfig(file, &<_>::default()).await.unwrap();
            kubes.proxy_url = None;
            assert_eq!(format!("{ours:?}"), format!("{kubes:?}"));
        }
    }
}
