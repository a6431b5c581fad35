//! Turns a launch spec into what a node takes.

pub(crate) mod files;
mod shell;

use std::collections::{BTreeMap, HashMap};

use prost::Message;
use wharfinger::launch::{Bindings, LaunchFile, LaunchSpec, Visibility};

use crate::credentials::Credentials;
use crate::error::{Error, Result};
use crate::proto;

/// What a submitter tells its master. It travels among the secret keys, where there is room for
/// any number of files, and where a URI that holds a password is safe.
#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub(crate) struct Manifest {
    #[prost(uint32, optional, tag = "1")]
    pub(crate) max_attempts: Option<u32>,
    /// The files that every worker gets.
    #[prost(message, repeated, tag = "2")]
    pub(crate) shared: Vec<proto::LocalResourceEntry>,
    /// Where the declared workers' files are now, by the URI that their specs name.
    #[prost(map = "string, message", tag = "3")]
    pub(crate) staged: HashMap<String, Staged>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Staged {
    #[prost(string, tag = "1")]
    pub(crate) uri: String,
    #[prost(uint64, optional, tag = "2")]
    pub(crate) size: Option<u64>,
    #[prost(uint64, tag = "3")]
    pub(crate) modified_ms: u64,
    #[prost(bool, tag = "4")]
    pub(crate) public: bool,
}

impl From<&LaunchFile> for Staged {
    fn from(file: &LaunchFile) -> Self {
        Self {
            uri: file.uri().into(),
            size: file.size(),
            modified_ms: file.modified_ms().unwrap_or(0),
            public: file.visibility() == Visibility::Public,
        }
    }
}

impl Manifest {
    pub(crate) const ALIAS: &str = "wharfinger.manifest";

    /// Takes the manifest out of `credentials`. A master that another tool submitted has none.
    pub(crate) fn take_from(credentials: &mut Credentials) -> Result<Self> {
        let bytes = credentials.remove_secret(Self::ALIAS).unwrap_or_default();
        Self::decode(bytes.as_slice())
            .map_err(|_| Error::Malformed("manifest from the submitter".into()))
    }

    /// The launch of `spec`, with the shared files added.
    pub(crate) fn context(
        &self,
        spec: &LaunchSpec,
        bindings: &Bindings,
        credentials: &Credentials,
    ) -> Result<proto::LaunchContext> {
        let spec = spec.fill(bindings);
        spec.check()?;
        if spec.argv().is_empty() {
            return Err(Error::Invalid("the launch spec has no command".into()));
        }
        let (command, environment) = shell::script(&spec)?;
        let mut files: BTreeMap<_, _> =
            self.shared.iter().map(|entry| (entry.link.clone(), entry.clone())).collect();
        for file in spec.files() {
            let entry = files::entry(&self.locate(file)?)?;
            if *files.entry(entry.link.clone()).or_insert_with(|| entry.clone()) != entry {
                return Err(Error::Invalid(format!(
                    "link name `{}` is also a shared file's",
                    entry.link
                )));
            }
        }
        Ok(proto::LaunchContext {
            files: files.into_values().collect(),
            credentials: credentials.for_launch(),
            environment,
            command: vec![command],
        })
    }

    fn locate(&self, file: &LaunchFile) -> Result<LaunchFile> {
        let file = file.clone();
        match self.staged.get(file.uri()) {
            Some(staged) => {
                let mut copy = file.with_uri(&staged.uri).with_modified_ms(staged.modified_ms);
                if copy.visibility() == Visibility::Public && !staged.public {
                    copy = copy.with_visibility(Visibility::Private);
                }
                Ok(staged.size.into_iter().fold(copy, LaunchFile::with_size))
            }
            None if file.modified_ms().is_none() && files::is_local(&file) => {
                files::describe_local(file)
            }
            None => Ok(file),
        }
    }
}

impl std::fmt::Debug for Manifest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Manifest").field("max_attempts", &self.max_attempts).finish_non_exhaustive()
    }
}
