//! Fetches the delegation tokens that an application needs under Kerberos.

use std::collections::BTreeSet;

use crate::config::YarnConfig;
use crate::credentials::Credentials;
use crate::delegation::Issuer;
use crate::error::Result;
use crate::hdfs::{self, NameNode};
use crate::ipc;
use crate::manager::Manager;

/// `given`, and a token from each issuer that it lacks one from: the manager, and the name nodes
/// of `uris`, of the default file system and of the directory in which the nodes collect logs.
pub(super) fn complete(
    given: &Credentials,
    uris: impl IntoIterator<Item = String>,
    config: &YarnConfig,
    manager: &mut Manager,
) -> Result<Credentials> {
    let mut credentials = given.clone();
    if !config.security.kerberos {
        return Ok(credentials);
    }
    // Only the manager may renew them. The issuer keeps just the short name, so any host will do.
    let renewer = || config.security.manager.on_host(ipc::host_of(&config.manager_addresses()[0]));
    for authority in file_systems(config, uris)? {
        let service = config.name_service(&authority)?;
        let issuer = Issuer::NameNode(&service);
        if issuer.find(config, &credentials).is_none() {
            let issued = NameNode::new(config, &service, given).delegation_token(&renewer()?)?;
            credentials.add_token(issuer.label(config, issued)?);
        }
    }
    if Issuer::Manager.find(config, &credentials).is_none() {
        let issued = manager.delegation_token(&renewer()?)?;
        credentials.add_token(Issuer::Manager.label(config, issued)?);
    }
    Ok(credentials)
}

/// The authorities of the HDFS file systems among them.
fn file_systems(
    config: &YarnConfig,
    uris: impl IntoIterator<Item = String>,
) -> Result<BTreeSet<String>> {
    let mut places = Vec::new();
    for uri in uris.into_iter().chain(config.setting("fs.defaultFS")?).chain(log_directory(config)?)
    {
        let place = hdfs::split(&uri);
        if place.scheme().is_some_and(|scheme| scheme.eq_ignore_ascii_case("viewfs")) {
            let table =
                Some(place.authority()).filter(|name| !name.is_empty()).unwrap_or("default");
            let links = format!("fs.viewfs.mounttable.{table}.link");
            let targets = config.settings(&links).map(|(_, targets)| targets);
            places.extend(targets.flat_map(|targets| {
                Vec::from_iter(targets.split(',').map(|target| hdfs::split(target.trim())))
            }));
        }
        places.push(place);
    }
    Ok(places.into_iter().filter(hdfs::holds).map(|place| place.authority().into()).collect())
}

/// A client may not know that the nodes collect logs, so only a plain "no" is believed.
fn log_directory(config: &YarnConfig) -> Result<Option<String>> {
    let enabled = config.setting("yarn.log-aggregation-enable")?;
    if enabled.is_some_and(|flag| flag.eq_ignore_ascii_case("false")) {
        return Ok(None);
    }
    let formats = config.setting("yarn.log-aggregation.file-formats")?.unwrap_or("TFile".into());
    let written = formats.split(',').next().unwrap_or_default().trim();
    match config.setting(&format!("yarn.log-aggregation.{written}.remote-app-log-dir"))? {
        None => config.setting("yarn.nodemanager.remote-app-log-dir"),
        own => Ok(own),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn needed(settings: &[(&str, &str)], uris: &[&str]) -> Vec<String> {
        let config = YarnConfig::from_properties(settings.iter().copied()).unwrap();
        Vec::from_iter(file_systems(&config, uris.iter().map(|&uri| uri.into())).unwrap())
    }

    #[test]
    fn tokens_are_needed_for_the_files_the_default_file_system_and_the_logs() {
        let default = ("fs.defaultFS", "hdfs://home/");
        let logs = ("yarn.nodemanager.remote-app-log-dir", "hdfs://logs/app-logs");
        let files = ["hdfs://data/a", "HDFS://data/b", "/local", "s3a://bucket/c"];
        assert_eq!(needed(&[default, logs], &files), ["data", "home", "logs"]);
        assert_eq!(
            needed(&[default, logs, ("yarn.log-aggregation-enable", "false")], &[]),
            ["home"]
        );
        let formats = ("yarn.log-aggregation.file-formats", "IFile, TFile");
        let own = ("yarn.log-aggregation.IFile.remote-app-log-dir", "hdfs://indexed/logs");
        assert_eq!(needed(&[logs, formats, own], &[]), ["indexed"]);
    }

    #[test]
    fn a_view_needs_a_token_for_each_file_system_that_it_mounts() {
        let settings = [
            ("fs.defaultFS", "viewfs://all"),
            ("fs.viewfs.mounttable.all.link./user", "hdfs://a/user"),
            ("fs.viewfs.mounttable.all.linkFallback", "hdfs://b/"),
            ("fs.viewfs.mounttable.other.link./user", "hdfs://c/user"),
        ];
        assert_eq!(needed(&settings, &[]), ["a", "b"]);
    }
}
