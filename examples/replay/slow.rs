//! Reads the list of slow hosts.

use std::collections::HashSet;
use std::fs::File;
use std::io::read_to_string;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytes;
use wharfinger::{HostName, RackName};

/// The hosts in a file that has one name a line, all of which must be among `known`.
pub(crate) fn read_hosts(path: &Path, known: &[(HostName, RackName)]) -> Result<HashSet<HostName>> {
    let text = File::open(path).and_then(|file| read_to_string(DecodeReaderBytes::new(file)));
    let text = text.with_context(|| format!("cannot read {}", path.display()))?;
    let known: HashSet<_> = known.iter().map(|(host, _)| host).collect();
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, name)| !name.is_empty());
    let host = |(number, name)| {
        let host = HostName::from(name);
        ensure!(
            known.contains(&host),
            "{}, line {number}: the topology has no host {name:?}",
            path.display()
        );
        Ok(host)
    };
    lines.map(host).collect()
}
