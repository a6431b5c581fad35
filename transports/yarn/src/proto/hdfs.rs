//! The calls that we make to HDFS.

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

#[cfg(feature = "hdfs")]
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Permission {
    #[prost(uint32, required, tag = "1")]
    pub(crate) mode: u32,
}

#[cfg(feature = "hdfs")]
#[derive(Clone, PartialEq, Message)]
pub(crate) struct MkdirsRequest {
    #[prost(string, required, tag = "1")]
    pub(crate) path: String,
    #[prost(message, required, tag = "2")]
    pub(crate) mode: Permission,
    #[prost(bool, required, tag = "3")]
    pub(crate) parents: bool,
}

#[cfg(feature = "hdfs")]
#[derive(Clone, PartialEq, Message)]
pub(crate) struct SetPermissionRequest {
    #[prost(string, required, tag = "1")]
    pub(crate) path: String,
    #[prost(message, required, tag = "2")]
    pub(crate) mode: Permission,
}

#[cfg(feature = "hdfs")]
#[derive(Clone, PartialEq, Message)]
pub(crate) struct DeleteRequest {
    #[prost(string, required, tag = "1")]
    pub(crate) path: String,
    #[prost(bool, required, tag = "2")]
    pub(crate) recursive: bool,
}
