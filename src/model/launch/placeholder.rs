//! The facts that are not known until a worker is placed.

use std::fmt;

use crate::model::{Error, check_name};

/// Stands for a fact about one worker. It prints as it is written in a template.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Placeholder {
    /// `{worker_id}`: the worker's id.
    WorkerId,
    /// `{container_id}`: the container's id.
    ContainerId,
    /// `{host}`: the host's name.
    Host,
    /// `{cores}`: the worker's cores, rounded up to a whole number.
    Cores,
    /// `{millicores}`: the worker's cores, in thousandths.
    Millicores,
    /// `{memory_mib}`: the worker's memory without overhead, in mebibytes, rounded down.
    MemoryMib,
    /// `{memory_bytes}`: the worker's memory without overhead, in bytes.
    MemoryBytes,
    /// `{log_dir}`: the directory for the container's logs.
    LogDir,
    /// `{work_dir}`: the container's working directory.
    WorkDir,
    /// `{devices:gpu}`: the addresses of the worker's devices of this resource, joined by commas.
    Devices(String),
    /// `{env:HOME}`: a variable as the node sets it, or nothing if it does not. A variable that the
    /// spec itself sets may be named only in its own value, to extend the node's.
    Variable(String),
    /// `{port:http}`: a TCP port that is free on the host when the worker starts. Within one worker
    /// a name always stands for the same port, and two names for different ones.
    Port(String),
}

impl Placeholder {
    const PLAIN: [Self; 9] = [
        Self::WorkerId,
        Self::ContainerId,
        Self::Host,
        Self::Cores,
        Self::Millicores,
        Self::MemoryMib,
        Self::MemoryBytes,
        Self::LogDir,
        Self::WorkDir,
    ];

    /// Reads what stands between the braces.
    pub(super) fn named(name: &str) -> Option<Self> {
        match name.split_once(':') {
            Some(("devices", resource)) => Some(Self::Devices(resource.to_owned())),
            Some(("env", variable)) => Some(Self::Variable(variable.to_owned())),
            Some(("port", name)) => Some(Self::Port(name.to_owned())),
            _ => Self::PLAIN.into_iter().find(|plain| plain.keyword() == name),
        }
    }

    fn keyword(&self) -> &'static str {
        match self {
            Self::WorkerId => "worker_id",
            Self::ContainerId => "container_id",
            Self::Host => "host",
            Self::Cores => "cores",
            Self::Millicores => "millicores",
            Self::MemoryMib => "memory_mib",
            Self::MemoryBytes => "memory_bytes",
            Self::LogDir => "log_dir",
            Self::WorkDir => "work_dir",
            Self::Devices(_) => "devices",
            Self::Variable(_) => "env",
            Self::Port(_) => "port",
        }
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        match self {
            Self::Devices(name) => check_braced_name("resource name", name),
            Self::Variable(name) => check_variable_name(name),
            Self::Port(name) => check_braced_name("port name", name),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Placeholder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Devices(name) | Self::Variable(name) | Self::Port(name) => {
                write!(f, "{{{}:{name}}}", self.keyword())
            }
            _ => write!(f, "{{{}}}", self.keyword()),
        }
    }
}

fn check_braced_name(what: &'static str, name: &str) -> Result<(), Error> {
    if name.contains(['{', '}', '\0']) {
        return Err(Error::invalid(what, name, "must not hold a brace or a NUL"));
    }
    check_name(what, name)
}

/// Some managers write names into a script unquoted, so only what every shell takes is allowed.
pub(super) fn check_variable_name(name: &str) -> Result<(), Error> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_';
    // Whatever follows a stray `=` is likely to be the value.
    let shown = name.split_inclusive('=').next().unwrap_or(name);
    check_name("variable name", shown)?;
    if !name.chars().all(allowed) || name.starts_with(|c: char| c.is_ascii_digit()) {
        let rule = "must be letters, digits and underscores, and not start with a digit";
        return Err(Error::invalid("variable name", shown, rule));
    }
    Ok(())
}
