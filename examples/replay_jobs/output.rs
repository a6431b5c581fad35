//! Output files that appear whole or not at all.

use std::fs::{self, File};
use std::io::Write;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// A file being written. Dropped before [`finish`](Self::finish), it leaves its path as it was.
pub(crate) struct Output<'a> {
    path: &'a Path,
    draft: Draft,
}

enum Draft {
    /// A file in the same folder, to be renamed.
    Beside(NamedTempFile),
    /// For a link, a pipe or a device such as `/dev/stdout`, which a rename would replace.
    InMemory(Vec<u8>),
}

impl<'a> Output<'a> {
    pub(crate) fn create(path: &'a Path) -> Result<Self> {
        ensure!(!path.is_dir(), "{}: it is a folder", cannot_write(path));
        if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            return Ok(Self { path, draft: Draft::InMemory(Vec::new()) });
        }
        let folder = path.parent().with_context(|| cannot_write(path))?;
        // Unlike a temporary file's default, `create_new` gives the usual permissions.
        let file = tempfile::Builder::new().make_in(folder, |draft| File::create_new(draft));
        Ok(Self { path, draft: Draft::Beside(file.with_context(|| cannot_write(path))?) })
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = match &mut self.draft {
            Draft::Beside(file) => file.write_all(bytes),
            Draft::InMemory(buffer) => buffer.write_all(bytes),
        };
        written.with_context(|| cannot_write(self.path))
    }

    pub(crate) fn finish(self) -> Result<()> {
        let finished = match self.draft {
            Draft::Beside(file) => file.persist(self.path).map(drop).map_err(Into::into),
            Draft::InMemory(buffer) => fs::write(self.path, buffer),
        };
        finished.with_context(|| cannot_write(self.path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Refuses an output that would overwrite an input or another output.
pub(crate) fn check_distinct<'a>(
    inputs: impl Iterator<Item = &'a PathBuf>,
    outputs: impl Iterator<Item = &'a PathBuf>,
) -> Result<()> {
    let resolve = |path: &PathBuf| path.canonicalize().or_else(|_| path::absolute(path)).ok();
    let mut taken: Vec<_> = inputs.filter_map(resolve).collect();
    for output in outputs {
        let Some(path) = resolve(output) else { continue };
        ensure!(!taken.contains(&path), "{}: another option names it too", cannot_write(output));
        taken.push(path);
    }
    Ok(())
}
