//! The records that YARN's three protocols share.

use prost::Message;

use super::Token;

pub(crate) const NODE_RUNNING: i32 = 2;
pub(crate) const NODE_DECOMMISSIONING: i32 = 7;

pub(crate) const FINAL_SUCCEEDED: i32 = 1;
pub(crate) const FINAL_FAILED: i32 = 2;
pub(crate) const FINAL_KILLED: i32 = 3;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Message)]
pub(crate) struct ApplicationId {
    #[prost(int64, required, tag = "2")]
    pub(crate) cluster_timestamp: i64,
    #[prost(int32, required, tag = "1")]
    pub(crate) id: i32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Message)]
pub(crate) struct AttemptId {
    #[prost(message, required, tag = "1")]
    pub(crate) application: ApplicationId,
    #[prost(int32, required, tag = "2")]
    pub(crate) attempt: i32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Message)]
pub(crate) struct ContainerId {
    #[prost(message, required, tag = "2")]
    pub(crate) attempt: AttemptId,
    #[prost(int64, required, tag = "3")]
    pub(crate) id: i64,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub(crate) struct NodeId {
    #[prost(string, required, tag = "1")]
    pub(crate) host: String,
    #[prost(int32, required, tag = "2")]
    pub(crate) port: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Priority {
    #[prost(int32, required, tag = "1")]
    pub(crate) priority: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Resource {
    #[prost(int64, required, tag = "1")]
    pub(crate) memory_mib: i64,
    #[prost(int32, required, tag = "2")]
    pub(crate) virtual_cores: i32,
    #[prost(message, repeated, tag = "3")]
    pub(crate) named: Vec<ResourceInformation>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ResourceInformation {
    #[prost(string, required, tag = "1")]
    pub(crate) name: String,
    #[prost(int64, required, tag = "2")]
    pub(crate) value: i64,
    #[prost(string, required, tag = "3")]
    pub(crate) units: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ResourceRequest {
    #[prost(message, required, tag = "1")]
    pub(crate) priority: Priority,
    #[prost(string, required, tag = "2")]
    pub(crate) resource_name: String,
    #[prost(message, required, tag = "3")]
    pub(crate) capability: Resource,
    #[prost(int32, required, tag = "4")]
    pub(crate) containers: i32,
    #[prost(bool, required, tag = "5", default = "true")]
    pub(crate) relax_locality: bool,
    #[prost(string, optional, tag = "6")]
    pub(crate) node_label: Option<String>,
    #[prost(int64, required, tag = "8", default = "-1")]
    pub(crate) allocation_request_id: i64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Container {
    #[prost(message, required, tag = "1")]
    pub(crate) id: ContainerId,
    #[prost(message, required, tag = "2")]
    pub(crate) node: NodeId,
    #[prost(message, required, tag = "4")]
    pub(crate) resource: Resource,
    #[prost(message, required, tag = "5")]
    pub(crate) priority: Priority,
    #[prost(message, optional, tag = "6")]
    pub(crate) token: Option<Token>,
    #[prost(int64, required, tag = "8", default = "-1")]
    pub(crate) allocation_request_id: i64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ContainerStatus {
    #[prost(message, required, tag = "1")]
    pub(crate) id: ContainerId,
    #[prost(int32, required, tag = "2")]
    pub(crate) state: i32,
    #[prost(string, required, tag = "3")]
    pub(crate) diagnostics: String,
    #[prost(int32, required, tag = "4", default = "-1000")]
    pub(crate) exit_status: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct NodeReport {
    #[prost(message, required, tag = "1")]
    pub(crate) node: NodeId,
    #[prost(string, required, tag = "3")]
    pub(crate) rack: String,
    #[prost(message, required, tag = "4")]
    pub(crate) used: Resource,
    #[prost(message, required, tag = "5")]
    pub(crate) capability: Resource,
    #[prost(int32, required, tag = "6")]
    pub(crate) containers: i32,
    #[prost(int32, required, tag = "7")]
    pub(crate) state: i32,
    #[prost(uint32, optional, tag = "13")]
    pub(crate) decommissioning_seconds: Option<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct NodeToken {
    #[prost(message, required, tag = "1")]
    pub(crate) node: NodeId,
    #[prost(message, required, tag = "2")]
    pub(crate) token: Token,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Preemption {
    #[prost(message, optional, tag = "1")]
    pub(crate) strict: Option<StrictContract>,
    #[prost(message, optional, tag = "2")]
    pub(crate) negotiable: Option<NegotiableContract>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StrictContract {
    #[prost(message, repeated, tag = "1")]
    pub(crate) containers: Vec<PreemptedContainer>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct NegotiableContract {
    #[prost(message, repeated, tag = "1")]
    pub(crate) amounts: Vec<PreemptedAmount>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) containers: Vec<PreemptedContainer>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct PreemptedContainer {
    #[prost(message, required, tag = "1")]
    pub(crate) id: ContainerId,
}

#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub(crate) struct LaunchContext {
    #[prost(message, repeated, tag = "1")]
    pub(crate) files: Vec<LocalResourceEntry>,
    #[prost(bytes, optional, tag = "2")]
    pub(crate) credentials: Option<Vec<u8>>,
    #[prost(message, repeated, tag = "4")]
    pub(crate) environment: Vec<Variable>,
    #[prost(string, repeated, tag = "5")]
    pub(crate) command: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Variable {
    #[prost(string, required, tag = "1")]
    pub(crate) name: String,
    #[prost(string, required, tag = "2")]
    pub(crate) value: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct LocalResourceEntry {
    #[prost(string, required, tag = "1")]
    pub(crate) link: String,
    #[prost(message, required, tag = "2")]
    pub(crate) resource: LocalResource,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct LocalResource {
    #[prost(message, required, tag = "1")]
    pub(crate) url: Url,
    #[prost(int64, required, tag = "2")]
    pub(crate) size: i64,
    #[prost(int64, required, tag = "3")]
    pub(crate) timestamp: i64,
    #[prost(int32, required, tag = "4")]
    pub(crate) kind: i32,
    #[prost(int32, required, tag = "5")]
    pub(crate) visibility: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Url {
    #[prost(string, required, tag = "1")]
    pub(crate) scheme: String,
    #[prost(string, optional, tag = "2")]
    pub(crate) host: Option<String>,
    #[prost(int32, required, tag = "3")]
    pub(crate) port: i32,
    #[prost(string, required, tag = "4")]
    pub(crate) path: String,
    #[prost(string, optional, tag = "5")]
    pub(crate) user: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SerializedException {
    #[prost(string, required, tag = "1")]
    pub(crate) message: String,
    #[prost(string, required, tag = "3")]
    pub(crate) class: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct PreemptedAmount {
    #[prost(message, required, tag = "1")]
    pub(crate) request: ResourceRequest,
}
