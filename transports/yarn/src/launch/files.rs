//! Tells a node which files to fetch.

use std::fs;
use std::path::Path;
use std::time::UNIX_EPOCH;

use wharfinger::launch::{FileKind, LaunchFile, Visibility};

use crate::error::{Error, Result};
use crate::proto;

/// What the node itself puts in the working directory, and its name for "everything in here".
const RESERVED_LINKS: [&str; 4] = ["container_tokens", "launch_container.sh", "tmp", "*"];

pub(crate) fn is_local(file: &LaunchFile) -> bool {
    file.scheme().is_none_or(|scheme| scheme.eq_ignore_ascii_case("file"))
}

/// A local `file` at its real path, with its size and time. A node would not follow a symbolic link
/// into a directory that it lacks, and would keep a stale copy when the link is moved.
pub(crate) fn describe_local(file: LaunchFile) -> Result<LaunchFile> {
    let path = Path::new(file.path());
    let real = fs::canonicalize(path).map_err(Error::file(path))?;
    let metadata = fs::metadata(&real).map_err(Error::file(path))?;
    let age = metadata
        .modified()
        .map_err(Error::file(path))?
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    let real =
        real.to_str().ok_or_else(|| Error::Invalid(format!("{} is not UTF-8", real.display())))?;
    Ok(file
        .with_uri(real)
        .with_size(metadata.len())
        .with_modified_ms(age.as_millis().try_into().unwrap_or(u64::MAX)))
}

pub(crate) fn entry(file: &LaunchFile) -> Result<proto::LocalResourceEntry> {
    let invalid = |rule: &str| Error::Invalid(format!("file `{}` {rule}", file.link()));
    check_names(file).map_err(invalid)?;
    let timestamp = file.modified_ms().ok_or_else(|| {
        invalid("has no time of last change, which YARN needs; give one, or declare its profile in the submission")
    })?;
    let resource = proto::LocalResource {
        url: url(file),
        size: file.size().map_or(-1, u64::cast_signed),
        timestamp: timestamp.cast_signed(),
        kind: if file.kind() == FileKind::Archive { 1 } else { 2 },
        visibility: match file.visibility() {
            Visibility::Public => 1,
            Visibility::Private => 2,
            _ => 3,
        },
    };
    Ok(proto::LocalResourceEntry { link: file.link().into(), resource })
}

/// The launch script has the link and the file's own name in double quotes, and the link's
/// directories in none. Neither can be escaped, since Java reads them too.
fn check_names(file: &LaunchFile) -> Result<(), &'static str> {
    let (directories, link) = file.link().rsplit_once('/').unwrap_or(("", file.link()));
    let name = file.path().rsplit('/').next().unwrap_or_default();
    let plain = |c: char| c.is_alphanumeric() || "._-+/".contains(c);
    if [link, name].iter().any(|name| name.contains(['"', '$', '`', '\\', ':'])) {
        Err("must have none of \" $ ` \\ : in its name or its link, on YARN")
    } else if !directories.chars().all(plain) || directories.starts_with('-') {
        Err("must have only letters, digits and . _ - + in its link's directories, on YARN")
    } else if RESERVED_LINKS.contains(&file.link()) || link == "*" {
        Err("has a link name that YARN reserves")
    } else {
        Ok(())
    }
}

fn url(file: &LaunchFile) -> proto::Url {
    let (user, server) = match file.authority().rsplit_once('@') {
        Some((user, server)) => (Some(user.to_owned()), server),
        None => (None, file.authority()),
    };
    let with_port =
        server.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
    // An absent port would read as 0, and Java's "none" is -1.
    let (host, port) = with_port.unwrap_or((server, -1));
    proto::Url {
        scheme: file.scheme().unwrap_or("file").to_ascii_lowercase(),
        host: (!host.is_empty() && !is_local(file)).then(|| host.into()),
        port,
        path: file.path().into(),
        user,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_the_launch_script_would_run_is_refused() {
        for uri in [
            "/a#$(id)",
            "/a#`id`",
            "/a#x\"y",
            "/a#x;id/y",
            "/a#-p/y",
            "/$(id)#a",
            "/a#lib/*",
            "/a#tmp",
        ] {
            assert!(entry(&LaunchFile::new(uri).with_modified_ms(1)).is_err(), "{uri}");
        }
        entry(&LaunchFile::new("/$x/a b#lib/it's (é).txt").with_modified_ms(1)).unwrap();
    }

    #[test]
    fn a_uri_is_split_as_java_would() {
        let url = |uri| url(&LaunchFile::new(uri));
        let remote = url("abfs://box@account:443/a%20b");
        assert_eq!(
            (remote.user(), remote.host(), remote.port, &*remote.path),
            ("box", "account", 443, "/a%20b")
        );
        assert_eq!((url("hdfs://service/a").port, url("/a").scheme.as_str()), (-1, "file"));
    }
}
