//! The device ledger as a file.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, Mode, OFlags, flock};
use rustix::io::Errno;
use tempfile::NamedTempFile;
use wharfinger::device::{DeviceLedger, LedgerOwner};
use wharfinger::{DeviceAddresses, ErrorKind};

use crate::error::{AtPath, LocalError};

const LEDGER: &str = "devices.json";
const DRAFT: &str = "devices.json.new";
const LOCK: &str = "devices.lock";
const LEASE_PREFIX: &str = "lease-";
const LOCK_PATIENCE: Duration = Duration::from_secs(30);

/// Devices that this process holds in a host's ledger, until this value is dropped or the process dies.
///
/// The lease is a locked file with a random name, which is the owner's start token. The kernel
/// gives up the lock however the process ends, so neither a reused process id nor one from another
/// namespace can pass for the owner.
///
/// ```
/// use wharfinger::DeviceAddresses;
/// use wharfinger_local::DeviceLease;
///
/// # let dir = tempfile::tempdir()?;
/// let wanted = [(DeviceAddresses::new("gpu", ["0", "1", "2", "3"]), 2)];
/// let first = DeviceLease::acquire(&dir, &wanted)?;
/// let second = DeviceLease::acquire(&dir, &wanted)?;
/// assert_eq!(second.devices()[0].addresses(), ["2", "3"]);
/// assert!(DeviceLease::acquire(&dir, &wanted).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct DeviceLease {
    devices: Vec<DeviceAddresses>,
    file: NamedTempFile,
    /// Locked, since systemd deletes old files in `/tmp` unless their directory is.
    _dir: File,
}

impl DeviceLease {
    /// Takes the given count of each list of visible devices, or nothing at all, in the ledger in
    /// `dir`. It waits for other processes' turns at the ledger, but not for their devices.
    ///
    /// # Errors
    /// Too few devices are free or visible, the ledger is damaged, or `dir` cannot be used.
    pub fn acquire(
        dir: impl AsRef<Path>,
        wanted: &[(DeviceAddresses, usize)],
    ) -> Result<Self, LocalError> {
        let dir = dir.as_ref();
        fs::create_dir_all(dir).at(dir)?;
        let locked_dir = File::open(dir).at(dir)?;
        await_lock(&locked_dir, FlockOperation::NonBlockingLockShared).at(dir)?;
        let _turn = take_turn(&dir.join(LOCK))?;

        let stored = read(&dir.join(LEDGER))?;
        let live = sweep_leases(dir)?;
        let mut ledger = stored.map_or_else(|| rebuild(dir, &live), Ok)?;
        ledger.reclaim(|owner| live.contains(owner.start_token()));

        let file = new_lease(dir).at(dir)?;
        let token = file.path().file_name().unwrap_or_default().to_string_lossy();
        let devices = take(&mut ledger, &LedgerOwner::new(std::process::id(), token), wanted)?;
        list_in_lease(file.as_file(), &devices).at(file.path())?;
        write(dir, &ledger).at(&dir.join(LEDGER))?;
        Ok(Self { devices, file, _dir: locked_dir })
    }

    /// The devices, in the order in which they were wanted.
    pub fn devices(&self) -> &[DeviceAddresses] {
        &self.devices
    }

    /// A handle that keeps the lease alive after this process has died, for as long as it is open.
    pub(crate) fn share(&self) -> io::Result<File> {
        self.file.as_file().try_clone()
    }
}

pub(crate) fn take(
    ledger: &mut DeviceLedger,
    owner: &LedgerOwner,
    wanted: &[(DeviceAddresses, usize)],
) -> Result<Vec<DeviceAddresses>, LocalError> {
    let taken = wanted.iter().map(|(visible, count)| ledger.acquire(owner, visible, *count));
    taken.collect::<Result<_, _>>().map_err(|error| match error.kind() {
        ErrorKind::Conflict => LocalError::DevicesBusy(error),
        _ => LocalError::Invalid(error),
    })
}

/// The default directory. It ignores `TMPDIR`, which often differs between one user's processes.
pub(crate) fn per_user_dir() -> Result<PathBuf, LocalError> {
    let user = rustix::process::geteuid().as_raw();
    let dir = PathBuf::from(format!("/tmp/wharfinger-devices-{user}"));
    DirBuilder::new().recursive(true).mode(0o700).create(&dir).at(&dir)?;
    // Anyone can put something under that name first.
    let found = fs::symlink_metadata(&dir).at(&dir)?;
    if !found.is_dir() || found.uid() != user {
        return Err(io::Error::other("it is not a directory of this user's")).at(&dir);
    }
    Ok(dir)
}

/// Whether the lock was free. It is then held until `file` is closed.
fn try_lock(file: &File, how: FlockOperation) -> io::Result<bool> {
    match flock(file, how) {
        Ok(()) => Ok(true),
        Err(Errno::WOULDBLOCK) => Ok(false),
        Err(errno) => Err(errno.into()),
    }
}

fn await_lock(file: &File, how: FlockOperation) -> io::Result<()> {
    let deadline = Instant::now() + LOCK_PATIENCE;
    while !try_lock(file, how)? {
        if Instant::now() > deadline {
            let why = format!("another process has kept it locked for {LOCK_PATIENCE:?}");
            return Err(io::Error::new(io::ErrorKind::TimedOut, why));
        }
        thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}

fn take_turn(path: &Path) -> Result<File, LocalError> {
    // Reading is enough for a lock, so another user's file serves too.
    let flags = OFlags::RDONLY | OFlags::CREATE | OFlags::CLOEXEC | OFlags::NOFOLLOW;
    let file = File::from(rustix::fs::open(path, flags, Mode::from(0o644)).at(path)?);
    await_lock(&file, FlockOperation::NonBlockingLockExclusive).at(path)?;
    Ok(file)
}

fn new_lease(dir: &Path) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(LEASE_PREFIX).rand_bytes(16).permissions(PermissionsExt::from_mode(0o644));
    let file = builder.tempfile_in(dir)?;
    flock(&file, FlockOperation::NonBlockingLockExclusive)?;
    Ok(file)
}

/// A lease lists its own devices too, for [`rebuild`].
fn list_in_lease(mut lease: &File, devices: &[DeviceAddresses]) -> io::Result<()> {
    lease.write_all(&serde_json::to_vec(&(std::process::id(), devices))?)
}

/// The ledger of a directory that has none, because it is new or the file was deleted.
fn rebuild(dir: &Path, live: &BTreeSet<String>) -> Result<DeviceLedger, LocalError> {
    let mut ledger = DeviceLedger::new();
    for name in live {
        let path = dir.join(name);
        let Some(bytes) = unless_missing(fs::read(&path)).at(&path)? else { continue };
        let Ok((process, devices)) = serde_json::from_slice::<(u32, Vec<DeviceAddresses>)>(&bytes)
        else {
            let why = "it is held and lists no devices, and the ledger is gone; end its process";
            return Err(io::Error::other(why)).at(&path);
        };
        for held in devices {
            ledger.acquire(&LedgerOwner::new(process, name), &held, held.addresses().len())?;
        }
    }
    Ok(ledger)
}

/// Deletes the leases that nobody holds, and returns the names of the others.
fn sweep_leases(dir: &Path) -> Result<BTreeSet<String>, LocalError> {
    let mut live = BTreeSet::new();
    for entry in fs::read_dir(dir).at(dir)? {
        let name = entry.at(dir)?.file_name().to_string_lossy().into_owned();
        if !name.starts_with(LEASE_PREFIX) {
            continue;
        }
        let path = dir.join(&name);
        let is_free = |file| try_lock(&file, FlockOperation::NonBlockingLockExclusive);
        match unless_missing(File::open(&path).and_then(is_free)).at(&path)? {
            Some(false) => live.extend([name]),
            _ => remove(&path).at(&path)?,
        }
    }
    Ok(live)
}

fn read(path: &Path) -> Result<Option<DeviceLedger>, LocalError> {
    let bytes = unless_missing(fs::read(path)).at(path)?;
    let ledger = bytes.map(|bytes| serde_json::from_slice(&bytes)).transpose();
    ledger
        .map_err(|cause| LocalError::DamagedLedger { path: path.into(), cause: cause.to_string() })
}

/// Replaces the ledger in one step, so that a death at any point leaves the old one or the new.
fn write(dir: &Path, ledger: &DeviceLedger) -> io::Result<()> {
    let draft = dir.join(DRAFT);
    remove(&draft)?;
    let mut file = File::create_new(&draft)?;
    file.write_all(&serde_json::to_vec_pretty(ledger)?)?;
    file.sync_data()?;
    fs::rename(draft, dir.join(LEDGER))
}

fn remove(path: &Path) -> io::Result<()> {
    unless_missing(fs::remove_file(path)).map(drop)
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
