//! HDFS: what is asked of a name node, and staging.

#[cfg(feature = "hdfs")]
mod directory;
mod name_node;
#[cfg(feature = "hdfs")]
mod writer;

use wharfinger::launch::LaunchFile;

#[cfg(feature = "hdfs")]
pub use self::directory::HdfsDirectory;
pub(crate) use self::name_node::NameNode;

/// Stands for every HDFS file system, in a staging area.
pub(crate) const LOCATION: &str = "hdfs:/";

pub(crate) fn holds(file: &LaunchFile) -> bool {
    file.scheme().is_some_and(|scheme| scheme.eq_ignore_ascii_case("hdfs"))
}

/// Gives access to the parts of `uri`, in which `#` is no link name.
pub(crate) fn split(uri: &str) -> LaunchFile {
    LaunchFile::new("").with_uri(uri)
}
