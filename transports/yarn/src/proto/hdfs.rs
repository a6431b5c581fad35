//! The one call that we make to HDFS.

use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct FileInfoRequest {
    #[prost(string, required, tag = "1")]
    pub(crate) path: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct FileInfoResponse {
    #[prost(message, optional, tag = "1")]
    pub(crate) status: Option<FileStatus>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct FileStatus {
    #[prost(uint64, required, tag = "3")]
    pub(crate) length: u64,
    #[prost(uint64, required, tag = "7")]
    pub(crate) modified_ms: u64,
}
