//! `ApplicationClientProtocol`: what a submitter asks of the resource manager.

use prost::Message;

use super::{
    ApplicationId, AttemptId, ContainerId, LaunchContext, NodeReport, Resource, ResourceRequest,
    Token,
};

pub(crate) const APPLICATION_ACCEPTED: i32 = 4;
pub(crate) const APPLICATION_RUNNING: i32 = 5;
pub(crate) const APPLICATION_FINISHED: i32 = 6;
pub(crate) const APPLICATION_FAILED: i32 = 7;
pub(crate) const APPLICATION_KILLED: i32 = 8;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Empty {}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct NewApplicationResponse {
    #[prost(message, required, tag = "1")]
    pub(crate) id: ApplicationId,
    #[prost(message, required, tag = "2")]
    pub(crate) maximum: Resource,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SubmitRequest {
    #[prost(message, required, tag = "1")]
    pub(crate) context: SubmissionContext,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SubmissionContext {
    #[prost(message, required, tag = "1")]
    pub(crate) id: ApplicationId,
    #[prost(string, required, tag = "2")]
    pub(crate) name: String,
    #[prost(string, required, tag = "3")]
    pub(crate) queue: String,
    #[prost(message, required, tag = "5")]
    pub(crate) master: LaunchContext,
    #[prost(bool, required, tag = "6", default = "true")]
    pub(crate) cancel_tokens: bool,
    #[prost(bool, required, tag = "7")]
    pub(crate) unmanaged: bool,
    #[prost(int32, required, tag = "8")]
    pub(crate) max_attempts: i32,
    #[prost(string, required, tag = "10")]
    pub(crate) application_type: String,
    #[prost(bool, required, tag = "11")]
    pub(crate) keep_containers: bool,
    #[prost(message, repeated, tag = "17")]
    pub(crate) master_requests: Vec<ResourceRequest>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ReportRequest {
    #[prost(message, required, tag = "1")]
    pub(crate) id: ApplicationId,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ReportResponse {
    #[prost(message, required, tag = "1")]
    pub(crate) report: ApplicationReport,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ApplicationReport {
    #[prost(message, required, tag = "1")]
    pub(crate) id: ApplicationId,
    #[prost(string, required, tag = "2")]
    pub(crate) user: String,
    #[prost(string, required, tag = "3")]
    pub(crate) queue: String,
    #[prost(string, required, tag = "4")]
    pub(crate) name: String,
    #[prost(string, required, tag = "5")]
    pub(crate) host: String,
    #[prost(int32, required, tag = "6")]
    pub(crate) port: i32,
    #[prost(int32, required, tag = "8")]
    pub(crate) state: i32,
    #[prost(string, required, tag = "9")]
    pub(crate) tracking_url: String,
    #[prost(string, required, tag = "10")]
    pub(crate) diagnostics: String,
    #[prost(int64, required, tag = "11")]
    pub(crate) start_time: i64,
    #[prost(int64, required, tag = "12")]
    pub(crate) finish_time: i64,
    #[prost(int32, required, tag = "13")]
    pub(crate) final_status: i32,
    #[prost(message, required, tag = "14")]
    pub(crate) usage: Usage,
    #[prost(message, required, tag = "16")]
    pub(crate) attempt: AttemptId,
    #[prost(float, required, tag = "17")]
    pub(crate) progress: f32,
    #[prost(message, optional, tag = "19")]
    pub(crate) manager_token: Option<Token>,
}

impl ApplicationReport {
    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.state, APPLICATION_FINISHED | APPLICATION_FAILED | APPLICATION_KILLED)
    }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Usage {
    #[prost(int32, required, tag = "1")]
    pub(crate) containers: i32,
    #[prost(message, required, tag = "3")]
    pub(crate) used: Resource,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct KillRequest {
    #[prost(message, required, tag = "1")]
    pub(crate) id: ApplicationId,
    #[prost(string, required, tag = "2")]
    pub(crate) diagnostics: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct NodesRequest {
    #[prost(int32, repeated, tag = "1", packed = "false")]
    pub(crate) states: Vec<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct NodesResponse {
    #[prost(message, repeated, tag = "1")]
    pub(crate) nodes: Vec<NodeReport>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct QueueRequest {
    #[prost(string, required, tag = "1")]
    pub(crate) name: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct QueueResponse {
    #[prost(message, optional, tag = "1")]
    pub(crate) queue: Option<QueueInfo>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct QueueInfo {
    #[prost(string, required, tag = "1")]
    pub(crate) name: String,
    #[prost(float, required, tag = "2")]
    pub(crate) capacity: f32,
    #[prost(float, optional, tag = "3")]
    pub(crate) maximum_capacity: Option<f32>,
    #[prost(float, required, tag = "4")]
    pub(crate) current_capacity: f32,
    #[prost(int32, required, tag = "5")]
    pub(crate) state: i32,
    #[prost(message, required, tag = "10")]
    pub(crate) statistics: QueueStatistics,
    /// From the fair scheduler, in place of a maximum capacity.
    #[prost(int64, optional, tag = "21")]
    pub(crate) maximum_memory_mib: Option<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct QueueStatistics {
    #[prost(int64, required, tag = "2")]
    pub(crate) running_applications: i64,
    #[prost(int64, required, tag = "3")]
    pub(crate) pending_applications: i64,
    #[prost(int64, required, tag = "16")]
    pub(crate) allocated_containers: i64,
    #[prost(int64, required, tag = "17")]
    pub(crate) pending_containers: i64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ListRequest {
    #[prost(message, required, tag = "1")]
    pub(crate) attempt: AttemptId,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ListResponse {
    #[prost(message, repeated, tag = "1")]
    pub(crate) containers: Vec<ContainerReport>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ContainerReport {
    #[prost(message, required, tag = "1")]
    pub(crate) id: ContainerId,
}
