//! `ApplicationMasterProtocol` and `ContainerManagementProtocol`: what a master asks of the
//! resource manager and of the nodes.

use prost::Message;

use super::{
    Container, ContainerId, ContainerStatus, LaunchContext, NodeReport, NodeToken, Preemption,
    Resource, ResourceRequest, SerializedException, Token,
};

#[derive(Clone, PartialEq, Message)]
pub(crate) struct RegisterRequest {
    #[prost(string, required, tag = "1")]
    pub(crate) host: String,
    #[prost(int32, required, tag = "2")]
    pub(crate) port: i32,
    #[prost(string, required, tag = "3")]
    pub(crate) tracking_url: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct RegisterResponse {
    #[prost(message, required, tag = "1")]
    pub(crate) maximum: Resource,
    #[prost(message, repeated, tag = "4")]
    pub(crate) inherited: Vec<Container>,
    #[prost(message, repeated, tag = "6")]
    pub(crate) node_tokens: Vec<NodeToken>,
    #[prost(int32, repeated, tag = "7", packed = "false")]
    pub(crate) scheduled_by: Vec<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct AllocateRequest {
    #[prost(message, repeated, tag = "1")]
    pub(crate) asks: Vec<ResourceRequest>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) releases: Vec<ContainerId>,
    #[prost(message, required, tag = "3")]
    pub(crate) blacklist: BlacklistRequest,
    #[prost(int32, required, tag = "4")]
    pub(crate) response_id: i32,
    #[prost(float, required, tag = "5")]
    pub(crate) progress: f32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct BlacklistRequest {
    #[prost(string, repeated, tag = "1")]
    pub(crate) additions: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub(crate) removals: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct AllocateResponse {
    #[prost(int32, required, tag = "2")]
    pub(crate) response_id: i32,
    #[prost(message, repeated, tag = "3")]
    pub(crate) allocated: Vec<Container>,
    #[prost(message, repeated, tag = "4")]
    pub(crate) completed: Vec<ContainerStatus>,
    #[prost(message, repeated, tag = "6")]
    pub(crate) updated_nodes: Vec<NodeReport>,
    #[prost(int32, required, tag = "7")]
    pub(crate) cluster_nodes: i32,
    #[prost(message, optional, tag = "8")]
    pub(crate) preemption: Option<Preemption>,
    #[prost(message, repeated, tag = "9")]
    pub(crate) node_tokens: Vec<NodeToken>,
    #[prost(message, optional, tag = "12")]
    pub(crate) manager_token: Option<Token>,
    #[prost(message, repeated, tag = "17")]
    pub(crate) inherited: Vec<Container>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct FinishRequest {
    #[prost(string, required, tag = "1")]
    pub(crate) diagnostics: String,
    #[prost(int32, required, tag = "3")]
    pub(crate) final_status: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct FinishResponse {
    #[prost(bool, required, tag = "1")]
    pub(crate) unregistered: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StartRequest {
    #[prost(message, repeated, tag = "1")]
    pub(crate) starts: Vec<Start>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Start {
    #[prost(message, required, tag = "1")]
    pub(crate) context: LaunchContext,
    #[prost(message, required, tag = "2")]
    pub(crate) token: Token,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StartResponse {
    #[prost(message, repeated, tag = "3")]
    pub(crate) failed: Vec<ContainerFailure>,
}

/// The request of both `stopContainers` and `getContainerStatuses`.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct ContainersRequest {
    #[prost(message, repeated, tag = "1")]
    pub(crate) ids: Vec<ContainerId>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StatusResponse {
    #[prost(message, repeated, tag = "1")]
    pub(crate) statuses: Vec<ContainerStatus>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ContainerFailure {
    #[prost(message, required, tag = "2")]
    pub(crate) exception: SerializedException,
}
