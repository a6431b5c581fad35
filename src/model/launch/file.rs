//! Files that a container needs.

use std::collections::BTreeSet;

use crate::model::{Error, check_name};

const MAX_FILES: usize = 4096;
const MAX_URI_LEN: usize = 8192;

/// What the node does with a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum FileKind {
    /// It is used as it is.
    #[default]
    File,
    /// It is unpacked, and the link names the directory.
    Archive,
}

/// Who may share a node's cached copy of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Visibility {
    /// This application's containers.
    #[default]
    Application,
    /// This user's applications.
    Private,
    /// Everyone. The file must be readable by all.
    Public,
}

/// A file or an archive that appears in the container's working directory under a link name.
///
/// In configuration: `"hdfs://nn/app-1.2.jar#app.jar"`, or
/// `{"uri": "env.tgz#env", "kind": "archive", "visibility": "private"}`.
///
/// ```
/// use wharfinger::launch::LaunchFile;
///
/// let jar = LaunchFile::new("hdfs://nn/lib/app-1.2.jar#app.jar");
/// assert_eq!((jar.uri(), jar.link()), ("hdfs://nn/lib/app-1.2.jar", "app.jar"));
/// assert_eq!(LaunchFile::archive("/opt/env.tgz").link(), "env.tgz");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LaunchFile {
    pub(super) uri: String,
    pub(super) link: String,
    pub(super) kind: FileKind,
    pub(super) size: Option<u64>,
    pub(super) modified_ms: Option<u64>,
    pub(super) visibility: Visibility,
}

impl LaunchFile {
    /// The file at a URI or a path. `#link` at its end names the link; the default is the file's
    /// own name. Nothing is percent-decoded.
    pub fn new(uri_and_link: impl AsRef<str>) -> Self {
        let text = uri_and_link.as_ref();
        let (uri, link) = text.rsplit_once('#').unwrap_or_else(|| (text, file_name(text)));
        Self {
            uri: uri.to_owned(),
            link: link.to_owned(),
            kind: FileKind::File,
            size: None,
            modified_ms: None,
            visibility: Visibility::Application,
        }
    }

    /// Like [`new`](Self::new), for an archive to unpack.
    pub fn archive(uri_and_link: impl AsRef<str>) -> Self {
        Self { kind: FileKind::Archive, ..Self::new(uri_and_link) }
    }

    /// Moves the file to `uri`, in which `#` is not special, under the same link. The size and the
    /// time are forgotten, since they were those of another copy.
    #[must_use]
    pub fn with_uri(self, uri: impl Into<String>) -> Self {
        Self { uri: uri.into(), size: None, modified_ms: None, ..self }
    }

    /// Sets the link name, a path below the working directory.
    #[must_use]
    pub fn with_link(self, link: impl Into<String>) -> Self {
        Self { link: link.into(), ..self }
    }

    /// Gives the size in bytes.
    #[must_use]
    pub fn with_size(self, bytes: u64) -> Self {
        Self { size: Some(bytes), ..self }
    }

    /// Gives the time of the last change, in milliseconds since 1970. YARN refuses a file whose
    /// time is any other.
    #[must_use]
    pub fn with_modified_ms(self, modified_ms: u64) -> Self {
        Self { modified_ms: Some(modified_ms), ..self }
    }

    /// Sets who may share a cached copy. Default: this application. Wider sharing saves downloads.
    #[must_use]
    pub fn with_visibility(self, visibility: Visibility) -> Self {
        Self { visibility, ..self }
    }

    /// Where the file is, without the link name.
    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// The URI's scheme, as it was spelt. A plain path has none.
    pub fn scheme(&self) -> Option<&str> {
        Uri::split(&self.uri).scheme
    }

    /// The URI's user, host and port, which may be empty.
    pub fn authority(&self) -> &str {
        Uri::split(&self.uri).authority
    }

    /// The URI's path, or the plain path.
    pub fn path(&self) -> &str {
        Uri::split(&self.uri).path
    }

    /// The link name.
    pub fn link(&self) -> &str {
        &self.link
    }

    /// Whether it is unpacked.
    pub fn kind(&self) -> FileKind {
        self.kind
    }

    /// The size in bytes, if it is known.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// The time of the last change, in milliseconds since 1970, if it is known.
    pub fn modified_ms(&self) -> Option<u64> {
        self.modified_ms
    }

    /// Who may share a cached copy.
    pub fn visibility(&self) -> Visibility {
        self.visibility
    }

    /// Errors name the link, since a URI may hold a password or a signature.
    fn check(&self) -> Result<(), Error> {
        check_name("link name", &self.link)?;
        let escapes = self.link.split('/').any(|step| matches!(step, "" | "." | ".."));
        if escapes || self.link.contains(|c: char| c.is_control() || c == '\\') {
            let rule = "must be a relative path with no `.`, `..`, backslash or control character";
            return Err(Error::invalid("link name", self.link.escape_debug(), rule));
        }
        if self.uri.len() > MAX_URI_LEN {
            let limit = format_args!("{MAX_URI_LEN} bytes");
            return Err(Error::too_large("the URI of file", &self.link, limit));
        }
        if self.path().is_empty() || self.uri.contains('\0') {
            return Err(Error::invalid("the URI of file", &self.link, "needs a path, and no NUL"));
        }
        Ok(())
    }

    /// Everything that keeps `files` from sharing one working directory.
    pub(super) fn problems(files: &[Self]) -> Vec<Error> {
        if files.len() > MAX_FILES {
            return vec![Error::too_large("the number of files", files.len(), MAX_FILES)];
        }
        let (mut problems, mut links) = (Vec::new(), BTreeSet::new());
        for file in files {
            if let Err(problem) = file.check() {
                problems.push(problem);
            } else if !links.insert(file.link()) {
                problems.push(Error::conflict("link name", &file.link, "is given to two files"));
            }
        }
        for link in &links {
            let mut parents = link.match_indices('/').map(|(slash, _)| &link[..slash]);
            if let Some(parent) = parents.find(|parent| links.contains(parent)) {
                let rule = format_args!("lies inside the link `{parent}`");
                problems.push(Error::conflict("link name", link, rule));
            }
        }
        problems
    }
}

impl From<&str> for LaunchFile {
    fn from(uri_and_link: &str) -> Self {
        Self::new(uri_and_link)
    }
}

impl From<String> for LaunchFile {
    fn from(uri_and_link: String) -> Self {
        Self::new(uri_and_link)
    }
}

/// The last step of the path of `uri`.
pub(crate) fn file_name(uri: &str) -> &str {
    let path = Uri::split(uri).path.trim_end_matches('/');
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// The parts of a URI as Hadoop's tools take one: it may be a plain path, and nothing is escaped.
pub(crate) struct Uri<'a> {
    pub(crate) scheme: Option<&'a str>,
    pub(crate) authority: &'a str,
    pub(crate) path: &'a str,
}

impl<'a> Uri<'a> {
    pub(crate) fn split(uri: &'a str) -> Self {
        // One letter is a Windows drive, and a colon with no slash after it is in a file's name.
        let has_scheme = |(scheme, rest): &(&str, &str)| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
            scheme.len() > 1 && scheme.chars().all(allowed) && rest.starts_with('/')
        };
        let Some((scheme, rest)) = uri.split_once(':').filter(has_scheme) else {
            return Self { scheme: None, authority: "", path: uri };
        };
        let is_web = ["http", "https"].iter().any(|web| scheme.eq_ignore_ascii_case(web));
        let rest = rest.split_once('?').filter(|_| is_web).map_or(rest, |(before, _)| before);
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", rest),
        };
        Self { scheme: Some(scheme), authority, path }
    }
}
