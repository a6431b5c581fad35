//! Writes a file's blocks to the data nodes, with `hdfs-native`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::thread;

use hdfs_native::WriteOptions;
use hdfs_native::sync::{Client, ClientBuilder};

use crate::config::{NameService, YarnConfig};

const CHUNK: usize = 1 << 20;

/// Copies `source` to `path`, which must not exist yet, in a directory that does.
pub(super) fn write(
    config: &YarnConfig,
    service: &NameService,
    source: File,
    path: &str,
    replication: Option<u16>,
) -> io::Result<()> {
    let options = WriteOptions {
        replication: replication.map(u32::from),
        permission: 0o600,
        create_parent: false,
        ..WriteOptions::default()
    };
    let copy = || {
        let client = connect(config, service)?;
        let mut copy = client.create(path, options).map_err(io::Error::other)?;
        io::copy(&mut BufReader::with_capacity(CHUNK, source), &mut copy)?;
        copy.close().map_err(io::Error::other)
    };
    // The library runs a tokio runtime, which panics on a thread that belongs to another.
    thread::scope(|scope| {
        let thread = thread::Builder::new().name("hdfs-upload".into()).spawn_scoped(scope, copy)?;
        thread.join().unwrap_or_else(|_| Err(io::Error::other("the HDFS client panicked")))
    })
}

fn connect(config: &YarnConfig, service: &NameService) -> io::Result<Client> {
    // The library expands no variables and trims no lists, so it gets the settings as we read them.
    let mut settings: BTreeMap<_, _> = config.settings("dfs.").collect();
    let authentication = if config.security.kerberos { "kerberos" } else { "simple" };
    settings.insert("hadoop.security.authentication", authentication.into());
    if let Some(ids) = settings.get_mut(format!("dfs.ha.namenodes.{}", service.authority).as_str())
    {
        ids.retain(|c| !c.is_whitespace());
    }
    let authority =
        if service.is_highly_available { &service.authority } else { &service.addresses[0] };
    let builder = ClientBuilder::new()
        .with_url(format!("hdfs://{authority}"))
        // Keeps it from reading the files that the environment names.
        .with_config_dir("/dev/null")
        .with_config(settings);
    let user = config.proxy_user().or((!config.security.kerberos).then(|| config.user()));
    user.into_iter().fold(builder, ClientBuilder::with_user).build().map_err(io::Error::other)
}
