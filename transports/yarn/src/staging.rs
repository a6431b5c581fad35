//! Puts a submission's files where the nodes can read them.

use std::fmt::{Debug, Display};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::path::{self, Path, PathBuf};

use wharfinger::app::{StagingArea, Upload};
use wharfinger::launch::LaunchFile;

use crate::ids::ApplicationId;
use crate::launch::files::is_local;

/// A store that the client can write and every node can read. [`SharedDirectory`] is built in,
/// and so is `HdfsDirectory` with the `hdfs` feature. Implement this to upload to an object store.
pub trait Staging: Debug + Send {
    /// Makes a directory for `application` whose files other users cannot get at.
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
/// A node may fetch files as its own user, and not as the application's. So the copies are
/// readable by all, in a directory with a random name that nobody else can list. The way to `root`
/// must be open to the nodes' user too.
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
    owner_only: bool,
}

impl SharedDirectory {
    /// Gives each application a directory in `root`, which is made if it is missing.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), readable: Vec::new(), owner_only: false }
    }

    /// Says that the nodes can read what is under `location`, a path or a URI. Such files are not
    /// copied, so they must not change while the application runs.
    #[must_use]
    pub fn with_readable(mut self, location: impl Into<String>) -> Self {
        self.readable.push(location.into());
        self
    }

    /// Sets whether the files are closed to every other user, even one who learns their paths.
    /// Default: they are not. Turn it on if the nodes run containers as the user who submits them.
    #[must_use]
    pub fn with_owner_only(self, owner_only: bool) -> Self {
        Self { owner_only, ..self }
    }

    /// The directory of `application`.
    pub fn directory(&self, application: ApplicationId) -> PathBuf {
        self.root.join(application.to_string())
    }

    fn make_directory(&self, path: &Path) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.create(path).map_err(naming(path.display()))?;
        self.set_mode(path, 0o711)
    }

    /// Makes `path` and what is missing of the way to it. What is there already stays as it is.
    fn make_way(&self, path: &Path) -> io::Result<()> {
        let missing = Vec::from_iter(path.ancestors().take_while(|step| !step.exists()));
        missing.into_iter().rev().try_for_each(|step| match self.make_directory(step) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            made => made,
        })
    }

    /// A mode that is given at creation would be narrowed by the umask.
    #[cfg_attr(not(unix), expect(unused_variables))]
    fn set_mode(&self, path: &Path, mode: u32) -> io::Result<()> {
        let mode = if self.owner_only { mode & 0o700 } else { mode };
        #[cfg(unix)]
        fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))
            .map_err(naming(path.display()))?;
        Ok(())
    }
}

impl Staging for SharedDirectory {
    fn create(&mut self, application: ApplicationId) -> io::Result<StagingArea> {
        let directory = path::absolute(self.directory(application))?;
        let mut name = [0; 16];
        getrandom::fill(&mut name)?;
        let hidden = directory.join(format!("{:032x}", u128::from_be_bytes(name)));
        self.make_way(&path::absolute(&self.root)?)?;
        // Ids can be foreseen, so one that is already there may be somebody else's trap.
        self.make_directory(&directory)?;
        if let Err(error) = self.make_directory(&hidden) {
            self.clean(application).ok();
            return Err(error);
        }
        let area = StagingArea::new(hidden.to_string_lossy());
        Ok(self.readable.iter().fold(area, StagingArea::with_readable))
    }

    fn upload(&mut self, upload: &Upload) -> io::Result<()> {
        let (mut original, destination) = (open_source(upload)?, upload.destination());
        let mut copy = File::create_new(destination).map_err(naming(destination))?;
        self.set_mode(destination.as_ref(), 0o644)?;
        // A network file system may set the time only as the data reaches its server.
        io::copy(&mut original, &mut copy)
            .and_then(|_| copy.sync_all())
            .map_err(naming(destination))
    }

    fn clean(&mut self, application: ApplicationId) -> io::Result<()> {
        let directory = self.directory(application);
        match fs::remove_dir_all(&directory) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(naming(directory.display())(error))
            }
            _ => Ok(()),
        }
    }
}

/// The local file that `upload` copies.
pub(crate) fn open_source(upload: &Upload) -> io::Result<File> {
    let path = upload.source().path();
    if !is_local(upload.source()) {
        return Err(io::Error::other(format!(
            "file `{}` is not local, so it cannot be copied; name its place as readable",
            upload.source().link()
        )));
    }
    if !fs::metadata(path).map_err(naming(path))?.is_file() {
        let cause = io::Error::other("not a regular file; put a directory in an archive");
        return Err(naming(path)(cause));
    }
    File::open(path).map_err(naming(path))
}

pub(crate) fn naming(place: impl Display) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{place}: {error}"))
}
