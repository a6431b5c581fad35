//! What a container runs: a command, its environment and its files, never a shell string.
//!
//! A [`LaunchSpec`] is a template that is shared by all workers of a profile. Its [`Value`]s are
//! literal text and typed [`Placeholder`]s. A transport fills those from [`Bindings`], and refuses
//! the ones that it cannot fill.
//!
//! ```
//! use wharfinger::launch::{Bindings, LaunchSpec, Placeholder, Value};
//! use wharfinger::message::{Grant, Launch};
//! use wharfinger::{Profile, WorkerId};
//!
//! let spec = LaunchSpec::new("worker")
//!     .with_arg(Value::template("--heap={memory_mib}m")?)
//!     .with_arg(r#"{"plain text": "is left $alone"}"#)
//!     .with_env("LOGS", Placeholder::LogDir);
//!
//! // In a transport:
//! # let profile = Profile::default().with_launch(spec);
//! # let launch = Launch::new(WorkerId::new(1, 1), profile, Grant::new("c1", wharfinger::ProfileId::DEFAULT, "node7"));
//! let bindings = Bindings::from(&launch).with(Placeholder::LogDir, "/var/log/c1");
//! let command = launch.spec().resolve(&bindings)?;
//! assert_eq!(command.argv()[1], "--heap=1024m");
//! assert_eq!(command.env().next(), Some(("LOGS", "/var/log/c1")));
//! # Ok::<(), wharfinger::Error>(())
//! ```

mod bindings;
mod command;
mod file;
mod paths;
mod placeholder;
mod spec;
mod value;
#[cfg(feature = "serde")]
mod written;

pub use bindings::Bindings;
pub use command::Command;
pub use file::{FileKind, LaunchFile, Visibility};
pub(crate) use file::{Uri, file_name};
pub use paths::PathList;
pub use placeholder::Placeholder;
pub use spec::LaunchSpec;
pub use value::{Part, Value};
