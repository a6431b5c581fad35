//! Asks a name node for a file's size and time, without which YARN will not fetch it.

use wharfinger::launch::LaunchFile;

use crate::config::YarnConfig;
use crate::error::{Error, Result};
use crate::proto;

pub(super) const LOCATION: &str = "hdfs:/";

pub(super) fn holds(file: &LaunchFile) -> bool {
    file.scheme().is_some_and(|scheme| scheme.eq_ignore_ascii_case("hdfs"))
}

pub(super) fn describe(config: &YarnConfig, file: LaunchFile) -> Result<LaunchFile> {
    let request = proto::FileInfoRequest { path: file.path().into() };
    let response: proto::FileInfoResponse =
        config.name_node_channel(file.authority())?.call("getFileInfo", &request)?;
    let status =
        response.status.ok_or_else(|| Error::Invalid(format!("{} does not exist", file.uri())))?;
    Ok(file.with_size(status.length).with_modified_ms(status.modified_ms))
}
