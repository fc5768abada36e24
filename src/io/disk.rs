//! Writing a file so that a crash leaves either the old one or the new one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{self, Path};

use crate::{Error, Result};

/// Replaces the file at `path` with `bytes`, and returns once they are on the disk.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(path, bytes).map_err(|source| Error::Io { action: "write", path: path.into(), source })
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = path::absolute(path)?;
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    // `tempfile` itself would create a file that only its owner can read.
    let mut draft = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
    if let Ok(old) = fs::metadata(&path) {
        if !old.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
        }
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root may give a file away, but anyone may choose among their own groups.
            let _ = fchown(&draft, None, Some(old.gid()));
            let _ = fchown(&draft, Some(old.uid()), None);
        }
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    // The new name is part of the folder. Not every folder can be synced, and the file is in place.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}
