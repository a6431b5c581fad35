//! What a caller can know of a running worker.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use wharfinger::WorkerId;

/// A worker's process, as [`LocalCluster::processes`](crate::LocalCluster::processes) or
/// [`Supervisor::process`](crate::Supervisor::process) found it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalProcess {
    pub(crate) worker: WorkerId,
    pub(crate) id: u32,
    pub(crate) log_dir: PathBuf,
    pub(crate) ports: BTreeMap<String, u16>,
}

impl LocalProcess {
    /// The worker. Each application numbers its own, so two that share a cluster can use one id.
    pub fn worker(&self) -> WorkerId {
        self.worker
    }

    /// The process id of the spec's program. The system may reuse it once the worker has ended.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// What `{log_dir}` stood for.
    pub fn log_dir(&self) -> &Path {
        &self.log_dir
    }

    /// What `{port:NAME}` stood for, if the spec has it.
    pub fn port(&self, name: &str) -> Option<u16> {
        self.ports.get(name).copied()
    }
}
