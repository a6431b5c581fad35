//! The settings as a file has them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};

use super::YarnConfig;
use super::site::Site;
use crate::error::Result;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename = "YarnConfig")]
struct Written {
    conf_dir: Option<PathBuf>,
    properties: Option<BTreeMap<String, String>>,
    user: Option<String>,
    proxy_user: Option<String>,
    patience: Option<Wait>,
    timeout: Option<Wait>,
    launch_threads: Option<usize>,
    resource_names: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Wait(#[serde(with = "wharfinger::serde_duration")] Duration);

impl Written {
    fn cluster(&self) -> Result<YarnConfig> {
        let mut site = match (&self.conf_dir, &self.properties) {
            (None, None) => return YarnConfig::from_env(),
            (None, Some(_)) => Site::default(),
            (Some(directory), _) => Site::from_dir(directory)?,
        };
        self.properties.iter().flatten().for_each(|(key, value)| site.set(key, value));
        YarnConfig::from_site(&site)
    }
}

impl<'de> Deserialize<'de> for YarnConfig {
    fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        let written = Written::deserialize(from)?;
        let mut config = written.cluster().map_err(de::Error::custom)?;
        if let Some(user) = written.user {
            config = config.with_user(user);
        }
        if let Some(user) = written.proxy_user {
            config = config.with_proxy_user(user);
        }
        if let Some(Wait(patience)) = written.patience {
            config = config.with_patience(patience);
        }
        if let Some(Wait(timeout)) = written.timeout {
            config = config.with_timeout(timeout);
        }
        if let Some(threads) = written.launch_threads {
            config = config.with_launch_threads(threads);
        }
        config.resource_names.extend(written.resource_names);
        Ok(config)
    }
}
