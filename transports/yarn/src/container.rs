//! What a node tells the process in a container.

use std::env;
use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::ids::ApplicationId;
use crate::proto;

/// The container that this process runs in, as a master or as a worker.
///
/// ```no_run
/// let container = wharfinger_yarn::Container::from_env()?;
/// let spill = container.local_dirs()[0].join("spill");
/// # Ok::<(), wharfinger_yarn::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container {
    pub(crate) id: proto::ContainerId,
    host: String,
    local_dirs: Vec<PathBuf>,
    log_dirs: Vec<PathBuf>,
}

impl Container {
    /// Reads the variables that the node sets. Fails if YARN did not start this process.
    pub fn from_env() -> Result<Self> {
        let variable = |name| {
            let value = env::var(name).ok().filter(|value| !value.is_empty());
            value.ok_or_else(|| {
                Error::Config(format!("{name} is not set, so this is not a YARN container"))
            })
        };
        let directories =
            |name| Ok::<_, Error>(variable(name)?.split(',').map(PathBuf::from).collect());
        let id = variable("CONTAINER_ID")?;
        Ok(Self {
            id: proto::ContainerId::parse(&id).ok_or_else(|| {
                Error::Config(format!("CONTAINER_ID is `{id}`, which is not a YARN container's id"))
            })?,
            host: variable("NM_HOST")?,
            local_dirs: directories("LOCAL_DIRS")?,
            log_dirs: directories("LOG_DIRS")?,
        })
    }

    /// The container's id, as its master knows it.
    pub fn id(&self) -> wharfinger::ContainerId {
        self.id.to_core()
    }

    /// The application.
    pub fn application(&self) -> ApplicationId {
        ApplicationId(self.id.attempt.application)
    }

    /// The attempt that was given this container, from 1.
    pub fn attempt(&self) -> u32 {
        self.id.attempt.attempt.unsigned_abs()
    }

    /// The host, as the cluster names it.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Scratch space, one directory for each of the node's disks and at least one. The
    /// application's containers on this node share it, and it is removed when the application ends.
    pub fn local_dirs(&self) -> &[PathBuf] {
        &self.local_dirs
    }

    /// The directories from which YARN collects this container's logs. There is at least one.
    pub fn log_dirs(&self) -> &[PathBuf] {
        &self.log_dirs
    }
}
