//! Puts a submission's files where the nodes can read them.

use std::fmt::Debug;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::path::{self, Path, PathBuf};

use wharfinger::app::{StagingArea, Upload};
use wharfinger::launch::LaunchFile;

use crate::ids::ApplicationId;
use crate::launch::files::is_local;

/// A store that the client can write and every node can read. [`SharedDirectory`] is built in;
/// implement this to upload to HDFS or an object store.
pub trait Staging: Debug + Send {
    /// Makes a directory for `application` that only this user can read.
    fn create(&mut self, application: ApplicationId) -> io::Result<StagingArea>;

    /// Makes one copy.
    fn upload(&mut self, upload: &Upload) -> io::Result<()>;

    /// Adds the size and the time of last change to a file that lacks them, be it a copy or one
    /// that stays in place. The client looks up local and `hdfs:` files that are left without.
    fn describe(&mut self, file: LaunchFile) -> io::Result<LaunchFile> {
        Ok(file)
    }

    /// Removes the directory of `application`, if it is there.
    fn clean(&mut self, application: ApplicationId) -> io::Result<()>;
}

/// Staging on a file system that the client and every node mount at the same path, such as NFS.
///
/// ```
/// use wharfinger_yarn::SharedDirectory;
///
/// let staging = SharedDirectory::new("/nfs/home/ada/.staging").with_readable("/nfs/software");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedDirectory {
    root: PathBuf,
    readable: Vec<String>,
}

impl SharedDirectory {
    /// Gives each application a directory in `root`, which is made if it is missing.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), readable: Vec::new() }
    }

    /// Says that the nodes can read what is under `location`, a path or a URI. Such files are not
    /// copied, so they must not change while the application runs.
    #[must_use]
    pub fn with_readable(mut self, location: impl Into<String>) -> Self {
        self.readable.push(location.into());
        self
    }

    /// The directory of `application`.
    pub fn directory(&self, application: ApplicationId) -> PathBuf {
        self.root.join(application.to_string())
    }
}

impl Staging for SharedDirectory {
    fn create(&mut self, application: ApplicationId) -> io::Result<StagingArea> {
        let directory = path::absolute(self.directory(application))?;
        let mut private = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut private, 0o700);
        private.recursive(true).create(&self.root).map_err(naming(&self.root))?;
        // Ids can be foreseen, so one that is already there may be somebody else's trap.
        private.recursive(false).create(&directory).map_err(naming(&directory))?;
        Ok(self
            .readable
            .iter()
            .fold(StagingArea::new(directory.to_string_lossy()), StagingArea::with_readable))
    }

    fn upload(&mut self, upload: &Upload) -> io::Result<()> {
        let (source, destination) =
            (Path::new(upload.source().path()), Path::new(upload.destination()));
        if !is_local(upload.source()) {
            return Err(io::Error::other(format!(
                "file `{}` is not local, so it cannot be copied; name its place as readable",
                upload.source().link()
            )));
        }
        if !fs::metadata(source).map_err(naming(source))?.is_file() {
            return Err(naming(source)(io::Error::other(
                "not a regular file; put a directory in an archive",
            )));
        }
        let mut original = File::open(source).map_err(naming(source))?;
        let mut copy = File::create_new(destination).map_err(naming(destination))?;
        // A network file system may set the time only as the data reaches its server.
        io::copy(&mut original, &mut copy)
            .and_then(|_| copy.sync_all())
            .map_err(naming(destination))
    }

    fn clean(&mut self, application: ApplicationId) -> io::Result<()> {
        let directory = self.directory(application);
        match fs::remove_dir_all(&directory) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(naming(&directory)(error)),
            _ => Ok(()),
        }
    }
}

fn naming(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
