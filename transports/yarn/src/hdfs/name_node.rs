//! The calls that need a name node alone. They go over this crate's IPC, so the server's principal
//! and the protection are checked as they are for a manager.

use std::time::Duration;

use prost::Message;
use wharfinger::launch::LaunchFile;

use crate::config::{NameService, YarnConfig};
use crate::credentials::Credentials;
use crate::delegation::Issuer;
use crate::error::{Error, Result};
use crate::ipc::{self, Channel};
use crate::proto;

/// Every call here is safe to repeat, and is repeated through a fail-over.
pub(crate) struct NameNode {
    channel: Channel,
    patience: Duration,
}

impl NameNode {
    /// Logs in with the service's token if `credentials` has it.
    pub(crate) fn new(
        config: &YarnConfig,
        service: &NameService,
        credentials: &Credentials,
    ) -> Self {
        let token = Issuer::NameNode(service).find(config, credentials);
        Self { channel: config.name_node_channel(service, token), patience: config.patience }
    }

    /// Adds the size and time, without which YARN will not fetch a file.
    pub(crate) fn describe(&mut self, file: LaunchFile) -> Result<LaunchFile> {
        let status = self.status(file.path())?;
        let status =
            status.ok_or_else(|| Error::Invalid(format!("{} does not exist", file.uri())))?;
        Ok(file.with_size(status.length).with_modified_ms(status.modified_ms))
    }

    pub(crate) fn delegation_token(&mut self, renewer: &str) -> Result<Option<proto::Token>> {
        let request = proto::TokenRequest { renewer: renewer.into() };
        Ok(self.call::<proto::TokenResponse>("getDelegationToken", &request)?.token)
    }

    /// Makes a directory that is not there yet, for its owner alone, and any that lead to it.
    #[cfg(feature = "hdfs")]
    pub(super) fn create_private(&mut self, path: &str) -> Result<()> {
        // Ids can be foreseen, so a directory that is already there may be somebody else's trap.
        if self.status(path)?.is_some() {
            return Err(Error::Invalid(format!("{path} already exists")));
        }
        let (path, mode) = (path.to_owned(), proto::Permission { mode: 0o700 });
        let request =
            proto::MkdirsRequest { path: path.clone(), mode: mode.clone(), parents: true };
        self.call::<proto::Empty>("mkdirs", &request)?;
        // Only the owner may do this, so it fails if another user made the directory in between.
        let request = proto::SetPermissionRequest { path, mode };
        self.call("setPermission", &request).map(|proto::Empty {}| ())
    }

    /// Removes a directory with all that is in it, if it is there.
    #[cfg(feature = "hdfs")]
    pub(super) fn remove(&mut self, path: &str) -> Result<()> {
        let request = proto::DeleteRequest { path: path.into(), recursive: true };
        self.call("delete", &request).map(|proto::Empty {}| ())
    }

    fn status(&mut self, path: &str) -> Result<Option<proto::FileStatus>> {
        let request = proto::FileInfoRequest { path: path.into() };
        Ok(self.call::<proto::FileInfoResponse>("getFileInfo", &request)?.status)
    }

    fn call<R: Message + Default>(&mut self, method: &str, request: &impl Message) -> Result<R> {
        ipc::persist(self.patience, || self.channel.call(method, request))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ipc::stub::{Step, Stub};
    use crate::testing::PATIENCE;

    #[test]
    fn a_call_outlasts_a_time_when_both_name_nodes_are_standbys() {
        let standby = || Step::throw("ipc.StandbyException", "");
        let status = Some(proto::FileStatus { length: 3, modified_ms: 7 });
        let first = Stub::start([standby(), standby()]);
        let second = Stub::start([standby(), Step::reply(proto::FileInfoResponse { status })]);
        let config = YarnConfig::from_properties([
            ("dfs.ha.namenodes.pair", "a, b"),
            ("dfs.namenode.rpc-address.pair.a", &first.address),
            ("dfs.namenode.rpc-address.pair.b", &second.address),
        ]);
        let config = config.unwrap().with_timeout(PATIENCE);
        let service = config.name_service("pair").unwrap();
        let mut name_node = NameNode::new(&config, &service, &Credentials::new());
        let file = name_node.describe(LaunchFile::new("hdfs://pair/file")).unwrap();
        assert_eq!((file.size(), file.modified_ms()), (Some(3), Some(7)));
    }
}
