//! The client protocol's calls that both a submitter and a master make.

use std::collections::BTreeSet;

use crate::error::Result;
use crate::ipc::Channel;
use crate::proto;

impl Channel {
    /// Takes an application id. Only this call tells the largest container to a client.
    pub(crate) fn new_application(&mut self) -> Result<proto::NewApplicationResponse> {
        self.call("getNewApplication", &proto::Empty {})
    }

    /// The nodes that can hold containers.
    pub(crate) fn nodes(&mut self) -> Result<Vec<proto::NodeReport>> {
        let request =
            proto::NodesRequest { states: vec![proto::NODE_RUNNING, proto::NODE_DECOMMISSIONING] };
        Ok(self.call::<proto::NodesResponse>("getClusterNodes", &request)?.nodes)
    }

    pub(crate) fn containers(
        &mut self,
        attempt: proto::AttemptId,
    ) -> Result<BTreeSet<proto::ContainerId>> {
        let response: proto::ListResponse =
            self.call("getContainers", &proto::ListRequest { attempt })?;
        Ok(response.containers.iter().map(|container| container.id).collect())
    }
}
