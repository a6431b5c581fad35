//! The settings of a local cluster or a supervisor.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use wharfinger::message::View;
use wharfinger::{Bytes, DeviceAddresses, Resources};

use crate::machine;

/// Where devices are recorded, so that processes take different ones.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Coordination {
    PerUser,
    Directory(PathBuf),
    Off,
}

/// How a [`LocalCluster`](crate::LocalCluster) or a [`Supervisor`](crate::Supervisor) is set up.
///
/// It loads through serde, and every key is optional. The [crate's manual](crate#settings) lists them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalConfig {
    pub(crate) log_dir: PathBuf,
    pub(crate) work_dir: Option<PathBuf>,
    pub(crate) resources: Option<Resources>,
    pub(crate) devices: Vec<(DeviceAddresses, usize)>,
    pub(crate) coordination: Coordination,
    pub(crate) stop_grace: Duration,
    pub(crate) view: View,
}

impl Default for LocalConfig {
    /// A cluster that keeps its logs under `wharfinger-logs`, in the current directory.
    fn default() -> Self {
        Self::new("wharfinger-logs")
    }
}

impl LocalConfig {
    /// A cluster that keeps its logs in a new directory under `log_dir`.
    pub fn new(log_dir: impl Into<PathBuf>) -> Self {
        Self {
            log_dir: log_dir.into(),
            work_dir: None,
            resources: None,
            devices: Vec::new(),
            coordination: Coordination::PerUser,
            stop_grace: Duration::from_secs(5),
            view: View::Create,
        }
    }

    /// Sets the directory in which each start makes a new one for its logs.
    #[must_use]
    pub fn with_log_dir(self, log_dir: impl Into<PathBuf>) -> Self {
        Self { log_dir: log_dir.into(), ..self }
    }

    /// Sets what the workers may take in all. Default: the machine's cores and memory, or what
    /// this process's control group allows of them. It is counted, not enforced.
    #[must_use]
    pub fn with_resources(self, resources: Resources) -> Self {
        Self { resources: Some(resources), ..self }
    }

    /// Takes `count` of the `visible` devices for as long as the cluster lives. Call it once for
    /// each resource. Default: none.
    #[must_use]
    pub fn with_devices(mut self, visible: DeviceAddresses, count: usize) -> Self {
        self.devices.push((visible, count));
        self
    }

    /// Sets the directory of the device ledger. Only processes that name the same one are kept
    /// apart. Default: `/tmp/wharfinger-devices-UID`, which covers one user's processes.
    #[must_use]
    pub fn with_ledger_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { coordination: Coordination::Directory(dir.into()), ..self }
    }

    /// Keeps no ledger, and takes the first of the visible devices. Two clusters that see the same
    /// devices then take the same ones.
    #[must_use]
    pub fn without_coordination(self) -> Self {
        Self { coordination: Coordination::Off, ..self }
    }

    /// Runs workers in `dir`, except those whose spec has files. Default: each gets an empty
    /// directory beside its logs.
    #[must_use]
    pub fn with_work_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { work_dir: Some(dir.into()), ..self }
    }

    /// Sets the time from SIGTERM to SIGKILL. Default: 5 s. A worker keeps its resources meanwhile.
    #[must_use]
    pub fn with_stop_grace(self, stop_grace: Duration) -> Self {
        Self { stop_grace, ..self }
    }

    /// Sets the view. Default: create, in which news does not wait for a heartbeat. The others let
    /// code that is meant for another manager rehearse with real processes. A supervisor has no
    /// view, and ignores this.
    #[must_use]
    pub fn with_view(self, view: View) -> Self {
        Self { view, ..self }
    }
}

/// The settings as a file has them.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename = "LocalConfig")]
struct Written {
    log_dir: PathBuf,
    work_dir: Option<PathBuf>,
    resources: Option<Resources>,
    devices: Vec<WrittenDevices>,
    ledger_dir: Option<PathBuf>,
    coordination: bool,
    #[serde(with = "wharfinger::serde_duration")]
    stop_grace: Duration,
    view: View,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenDevices {
    name: String,
    addresses: Vec<String>,
    count: Option<usize>,
}

impl Default for Written {
    fn default() -> Self {
        let LocalConfig { log_dir, work_dir, resources, stop_grace, view, .. } =
            LocalConfig::default();
        let (devices, ledger_dir, coordination) = (Vec::new(), None, true);
        Self { log_dir, work_dir, resources, devices, ledger_dir, coordination, stop_grace, view }
    }
}

impl<'de> Deserialize<'de> for LocalConfig {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let Written {
            log_dir,
            work_dir,
            resources,
            devices,
            ledger_dir,
            coordination,
            stop_grace,
            view,
        } = Written::deserialize(from)?;
        let coordination = match (coordination, ledger_dir) {
            (true, None) => Coordination::PerUser,
            (true, Some(dir)) => Coordination::Directory(dir),
            (false, None) => Coordination::Off,
            (false, Some(_)) => {
                return Err(de::Error::custom(
                    "`ledger_dir` cannot be set while `coordination` is off",
                ));
            }
        };
        let devices = devices.into_iter().map(|WrittenDevices { name, addresses, count }| {
            let count = count.unwrap_or(addresses.len());
            (DeviceAddresses::new(name, addresses), count)
        });
        let (devices, resources) = (devices.collect(), resources.map(or_the_machines));
        Ok(Self { log_dir, work_dir, resources, devices, coordination, stop_grace, view })
    }
}

/// Cores or memory that are left out read as zero, and no ordinary worker would then fit.
fn or_the_machines(mut resources: Resources) -> Resources {
    if resources.millicores() == 0 {
        resources = resources.with_millicores(machine::size().millicores());
    }
    if resources.memory() == Bytes::ZERO {
        resources = resources.with_memory(machine::size().memory());
    }
    resources
}
