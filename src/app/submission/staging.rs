//! Which files must be copied to where the nodes can read them.

use super::Submission;
use crate::model::launch::{LaunchFile, LaunchSpec, Uri, Visibility, file_name};
use crate::model::{Error, OrderedMap};

/// An application's staging directory, and the other places that every node can read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StagingArea {
    directory: String,
    readable: Vec<String>,
}

impl StagingArea {
    /// Stages files in `directory`, a URI that is private to one application. Files that are on the
    /// same file system stay where they are, unless that is `file:`, which differs from host to host.
    pub fn new(directory: impl Into<String>) -> Self {
        Self { directory: directory.into(), readable: Vec::new() }
    }

    /// Says that every node can read what is under `location`: `hdfs://nn:8020`, `file:///shared`,
    /// or `hdfs:/` for any host with that scheme.
    #[must_use]
    pub fn with_readable(mut self, location: impl Into<String>) -> Self {
        self.readable.push(location.into());
        self
    }

    /// The staging directory.
    pub fn directory(&self) -> &str {
        &self.directory
    }

    fn nodes_can_read(&self, file: &LaunchFile) -> bool {
        let (file, own) = (Uri::split(file.uri()), Uri::split(&self.directory));
        let is_shared = !scheme_of(&own).eq_ignore_ascii_case("file");
        let own = if is_shared { Uri { path: "", ..own } } else { own };
        let others = self.readable.iter().map(|location| Uri::split(location));
        others.chain([own]).any(|location| holds(&location, &file))
    }
}

fn scheme_of<'a>(uri: &Uri<'a>) -> &'a str {
    uri.scheme.unwrap_or("file")
}

/// A URI with no authority means the default one, which is taken to be the cluster's.
fn holds(location: &Uri<'_>, file: &Uri<'_>) -> bool {
    let (here, there) = (location.authority, file.authority);
    let below = file.path.strip_prefix(location.path.trim_end_matches('/'));
    scheme_of(location).eq_ignore_ascii_case(scheme_of(file))
        && (here.is_empty() || there.is_empty() || here.eq_ignore_ascii_case(there))
        && below.is_some_and(|below| below.starts_with('/') || below.is_empty())
        && below.is_some_and(|below| below.split('/').all(|step| step != ".."))
}

/// One copy for the client to make.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upload {
    source: LaunchFile,
    destination: String,
}

impl Upload {
    /// The file to copy.
    pub fn source(&self) -> &LaunchFile {
        &self.source
    }

    /// The URI to copy it to, directly inside the staging directory.
    pub fn destination(&self) -> &str {
        &self.destination
    }
}

/// The files of a [`Submission`], sorted into those to copy and those that the nodes can read.
///
/// ```
/// use wharfinger::app::{StagingArea, Submission};
/// use wharfinger::launch::LaunchSpec;
/// use wharfinger::Profile;
///
/// let spec = LaunchSpec::new("./master").with_file("target/release/master");
/// let submission = Submission::new("nightly", Profile::default().with_launch(spec))
///     .with_shared_file("hdfs://nn/models/v3.bin");
/// let plan = submission.plan(&StagingArea::new("hdfs://nn/user/ann/.staging/app_7"))?;
///
/// let copies: Vec<_> = plan.uploads().map(|upload| upload.destination()).collect();
/// assert_eq!(copies, ["hdfs://nn/user/ann/.staging/app_7/0-master"]);
/// assert_eq!(plan.in_place().count(), 1);
///
/// // After copying, look up each file's size and time where it now is.
/// let staged = plan.finish(|file| Ok::<_, std::io::Error>(file.with_size(9).with_modified_ms(1)))?;
/// assert_eq!(staged.master().launch().files()[0].link(), "master");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct StagingPlan {
    submission: Submission,
    /// Both are by source URI, so that a file which several profiles name is copied once.
    uploads: OrderedMap<String, Upload>,
    in_place: OrderedMap<String, LaunchFile>,
}

impl Submission {
    /// Works out which of the master's, the workers' and the shared files need copying to `area`.
    ///
    /// # Errors
    /// The staging directory is not absolute, or a launch spec fails its check.
    pub fn plan(&self, area: &StagingArea) -> Result<StagingPlan, Error> {
        let directory = area.directory.trim_end_matches('/');
        if !Uri::split(directory).path.starts_with('/') {
            let rule = "must be an absolute path or a URI, below the root";
            return Err(Error::invalid("staging directory", &area.directory, rule));
        }
        let (uploads, in_place) = Default::default();
        let mut plan = StagingPlan { submission: self.clone(), uploads, in_place };
        for profile in [&self.master].into_iter().chain(&self.workers) {
            let spec = self.spec_for(profile);
            spec.check()?;
            for file in spec.files() {
                let uri = file.uri().to_owned();
                if area.nodes_can_read(file) {
                    plan.in_place.entry(uri).or_insert_with(|| file.clone());
                    continue;
                }
                // The number keeps equal names apart, and the suffix says how to unpack an archive.
                let destination = format!("{directory}/{}-{}", plan.uploads.len(), name_of(file));
                plan.uploads.entry(uri).or_insert(Upload { source: file.clone(), destination });
            }
        }
        Ok(plan)
    }
}

/// The file's name, without the characters that a URI or a shell could treat as special.
fn name_of(file: &LaunchFile) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || ".-_".contains(c) { c } else { '_' };
    file_name(file.uri()).chars().map(plain).collect()
}

impl StagingPlan {
    /// The copies to make, one for each distinct source.
    pub fn uploads(&self) -> impl ExactSizeIterator<Item = &Upload> {
        self.uploads.values()
    }

    /// The files that the nodes can read where they are, one for each distinct URI.
    pub fn in_place(&self) -> impl ExactSizeIterator<Item = &LaunchFile> {
        self.in_place.values()
    }

    /// The submission with its files where the nodes will read them. Call it once the copies are
    /// made. `describe` is given each file at that place, to add its size and time.
    ///
    /// A public file that was copied becomes private, since the staging directory is.
    ///
    /// # Errors
    /// The first that `describe` returns.
    pub fn finish<E>(
        self,
        mut describe: impl FnMut(LaunchFile) -> Result<LaunchFile, E>,
    ) -> Result<Submission, E> {
        let Self { mut submission, uploads, .. } = self;
        let mut moved = |files: &[LaunchFile]| -> Result<Vec<_>, E> {
            let at_destination = |file: &LaunchFile| match uploads.get(file.uri()) {
                Some(upload) => copied(file, upload),
                None => file.clone(),
            };
            files.iter().map(at_destination).map(&mut describe).collect()
        };
        for profile in [&mut submission.master].into_iter().chain(&mut submission.workers) {
            let files = moved(profile.launch().files())?;
            let spec = LaunchSpec::clone(profile.launch()).with_files(files);
            *profile = profile.clone().with_launch(spec);
        }
        submission.shared_files = moved(&submission.shared_files)?;
        Ok(submission)
    }
}

fn copied(file: &LaunchFile, upload: &Upload) -> LaunchFile {
    let copy = file.clone().with_uri(&upload.destination);
    match file.visibility() {
        Visibility::Public => copy.with_visibility(Visibility::Private),
        _ => copy,
    }
}
