//! Keeps a subject's state on disk: a snapshot, and the changes since.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use wharfinger::Time;
use wharfinger::app::{Application, ApplicationConfig};

use crate::frames::{self, invalid};
use crate::{Error, Subject};

/// The file is written anew once its changes are this many times its snapshot, and at least
/// [`SMALL_FILE`]. Snapshots then add at most a quarter to the bytes written.
const CHANGES_PER_SNAPSHOT: usize = 4;
const SMALL_FILE: usize = 1 << 20;

/// A file in which a [`Runner`](crate::Runner) keeps its subject's state, so that another can go on
/// after a crash.
///
/// The state is on disk before the cluster hears of a decision, and before a callback or a handle
/// hears of a result. For an [`Application`] each write holds only what has changed; for the other
/// subjects it is a whole snapshot. A write that a crash has torn is dropped, and any other damage
/// is an error. The file stays when the run ends, and then resumes to the same end.
///
/// It holds launch specs with their variables, so only its owner can read it.
///
/// ```
/// use wharfinger::app::ApplicationConfig;
/// use wharfinger::task::Task;
/// use wharfinger::Time;
/// use wharfinger_runner::StateFile;
///
/// let directory = tempfile::tempdir()?;
/// let mut file = StateFile::open(directory.path().join("state"))?;
/// let app = file.resume_or_start(ApplicationConfig::new(), |app| app.submit(Time::ZERO, Task::new(1)))?;
/// // Then `Runner::new(app, transport).with_state_file(file)`.
/// assert_eq!(app.progress().waiting(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct StateFile<S: Subject> {
    path: PathBuf,
    _lock: File,
    found: Option<S::Snapshot>,
    /// There once this life has written a snapshot.
    log: Option<Log>,
}

#[derive(Debug)]
struct Log {
    file: File,
    /// How many more bytes of changes it takes.
    room: usize,
}

impl<S: Subject> StateFile<S> {
    /// Reads the file if it exists, and keeps other runners out of it by a lock on `PATH.lock`. A
    /// snapshot that was saved as plain JSON opens too.
    ///
    /// # Errors
    /// It cannot be read, is in use, is damaged, or is of another kind of subject or a newer release.
    pub fn open(path: impl Into<PathBuf>) -> Result<Self, Error> {
        let path = path.into();
        let lock = lock(&path).map_err(Error::of_file(&path))?;
        let found = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => {
                Some(read.and_then(|bytes| decode::<S>(&bytes)).map_err(Error::of_file(&path))?)
            }
        };
        Ok(Self { path, _lock: lock, found, log: None })
    }

    /// What the file held, for the subject's `restore`. A new runner's clock starts at [`Time::ZERO`].
    pub fn take_snapshot(&mut self) -> Option<S::Snapshot> {
        self.found.take()
    }

    pub(crate) fn save(&mut self, now: Time, subject: &mut S) -> Result<(), Error> {
        // A log that has missed a write is of no more use.
        let written = match self.log.take().filter(|log| log.room > 0) {
            Some(log) => match subject.changes(now)? {
                Some(changes) => append(log, &changes),
                None => Ok(log),
            },
            None => self.rewrite(&subject.checkpoint(now)?),
        };
        self.log = Some(written.map_err(Error::of_file(&self.path))?);
        Ok(())
    }

    /// Replaces the file in one move, so that a crash leaves the old state or the new.
    fn rewrite(&self, snapshot: &S::Snapshot) -> io::Result<Log> {
        let (draft, frame) = (beside(&self.path, ".new"), encode(snapshot)?);
        let mut file = private().truncate(true).open(&draft)?;
        file.write_all(&frames::first_line(S::KIND))?;
        file.write_all(&frame)?;
        file.sync_data()?;
        fs::rename(&draft, &self.path)?;
        #[cfg(unix)]
        File::open(std::path::absolute(&self.path)?.with_file_name("."))?.sync_all()?;
        let room =
            if S::SAVES_CHANGES { SMALL_FILE.max(CHANGES_PER_SNAPSHOT * frame.len()) } else { 0 };
        Ok(Log { file, room })
    }
}

impl StateFile<Application> {
    /// The application that the file held, or else a new one to which `start` has submitted the work.
    ///
    /// # Errors
    /// A setting is out of range, the state does not suit the settings, or `start` has failed.
    pub fn resume_or_start(
        &mut self,
        config: ApplicationConfig,
        start: impl FnOnce(&mut Application) -> Result<(), wharfinger::Error>,
    ) -> Result<Application, Error> {
        if let Some(snapshot) = self.take_snapshot() {
            let incarnation = snapshot.next_incarnation();
            return Ok(Application::restore(snapshot, config, Time::ZERO, incarnation)?);
        }
        let mut app = Application::new(config)?;
        start(&mut app)?;
        Ok(app)
    }
}

fn append(Log { mut file, room }: Log, changes: &impl Serialize) -> io::Result<Log> {
    let frame = encode(changes)?;
    file.write_all(&frame)?;
    file.sync_data()?;
    Ok(Log { file, room: room.saturating_sub(frame.len()) })
}

fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok(frames::frame(&postcard::to_stdvec(value).map_err(invalid)?))
}

fn decode<S: Subject>(file: &[u8]) -> io::Result<S::Snapshot> {
    if file.starts_with(b"{") {
        return serde_json::from_slice(file).map_err(invalid);
    }
    // The checksums hold, so the layout is one that this release does not know.
    let unreadable = |error| invalid(format!("it seems to be of a newer release ({error})"));
    let payloads = frames::payloads(file, S::KIND)?;
    let (snapshot, changes) = payloads.split_first().ok_or_else(|| invalid("it is cut short"))?;
    let changes = changes.iter().map(|it| postcard::from_bytes(it)).collect::<Result<_, _>>();
    S::with_changes(
        postcard::from_bytes(snapshot).map_err(unreadable)?,
        changes.map_err(unreadable)?,
    )
    .map_err(invalid)
}

/// The state file itself is replaced now and then, and a lock on it would go with it.
fn lock(path: &Path) -> io::Result<File> {
    let file = private().truncate(false).open(beside(path, ".lock"))?;
    file.try_lock().map_err(|error| match error {
        fs::TryLockError::WouldBlock => {
            io::Error::new(io::ErrorKind::WouldBlock, "another runner has it open")
        }
        fs::TryLockError::Error(error) => error,
    })?;
    Ok(file)
}

fn private() -> fs::OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true);
    options
}

fn beside(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}
