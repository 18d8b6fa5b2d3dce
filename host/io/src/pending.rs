//! A file that takes its name only when it is whole.

use super::attributes;
use super::target::{Target, folder_of};
use crate::base::{cancellation_point, locked};
use crate::{Error, Result, matrix::FileIdentity};
use rustix::fs::{AtFlags, CWD};
use std::fs::{self, File, Permissions};
use std::os::{fd::AsRawFd, unix::fs::PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::{io, mem};
use tempfile::TempPath;

const TEMPORARY_PREFIX: &str = ".tiled-";

const SYNCED_AT_ONCE: usize = 32 << 20;

/// The temporary names in use, on file systems that cannot hold a file without a name.
static UNFINISHED: Mutex<Vec<TempPath>> = Mutex::new(Vec::new());

fn unfinished() -> MutexGuard<'static, Vec<TempPath>> {
    locked(&UNFINISHED)
}

/// Removes the temporary files of a process that is about to exit without unwinding. From then on, any thread that tries
/// to give a pending file a name waits for ever.
pub fn remove_unfinished_files() {
    let mut names = unfinished();
    names.clear();
    mem::forget(names);
}

/// A new file that has no name, or a hidden one, until it is committed. Dropping it leaves nothing behind.
#[derive(Debug)]
pub struct PendingFile {
    file: File,
    /// The path as the user gave it, for messages.
    path: PathBuf,
    /// The path with its symbolic links followed, so that a link is written through and not replaced.
    target: PathBuf,
    temporary_name: Option<PathBuf>,
}

impl PendingFile {
    /// Makes an empty file that will take the name `path`. Fails now, and not after the work, if it could not do so.
    pub fn create(path: &Path) -> Result<Self> {
        Self::create_with(path, Target::of(path)?, open_unnamed).map_err(|cause| Error::io("write", path, cause))
    }

    fn create_with(path: &Path, target: Target, open_unnamed: fn(&Path) -> Option<File>) -> io::Result<Self> {
        let Target { path: target, old } = target;
        let (file, temporary_name) = match open_unnamed(folder_of(&target)) {
            Some(file) => (file, None),
            None => open_named(folder_of(&target)).map(|(file, name)| (file, Some(name)))?,
        };
        let pending = Self { file, path: path.into(), target, temporary_name };
        old.map_or(Ok(()), |old| attributes::inherit(&pending.file, &pending.target, &old))?;
        Ok(pending)
    }

    /// The file, to write to.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Whether the file has no name at all, so that no other program can open it by accident.
    pub(crate) fn is_unnamed(&self) -> bool {
        self.temporary_name.is_none()
    }

    /// The absolute path that the file will have, with any symbolic links followed.
    pub fn target(&self) -> &Path {
        &self.target
    }

    /// Whether a commit would replace one of these files.
    pub fn replaces_any(&self, files: &[FileIdentity]) -> bool {
        self.target.metadata().is_ok_and(|old| files.contains(&FileIdentity::from(&old)))
    }

    /// Does the part of a commit that can take long, or that can find the disk full.
    ///
    /// A file that replaces another is written to the disk first, or a power cut could leave neither. A file system
    /// without unnamed files gets the same treatment, because it is usually remote and may report a failed write only now.
    pub(crate) fn prepare_commit(&self) -> Result<()> {
        let must_sync = self.target.exists() || !self.is_unnamed();
        if must_sync { sync(&self.file).map_err(|cause| Error::io("write", &self.path, cause)) } else { Ok(()) }
    }

    /// Gives each file its name. No file takes its name until all of them are whole.
    pub fn commit_together(files: impl IntoIterator<Item = Self>) -> Result<()> {
        let files: Vec<Self> = files.into_iter().collect();
        files.iter().try_for_each(Self::prepare_commit)?;
        files.into_iter().try_for_each(Self::take_name)
    }

    fn take_name(self) -> Result<()> {
        let _no_exit_meanwhile = unfinished();
        let renamed = match &self.temporary_name {
            Some(name) => fs::rename(name, &self.target),
            None => self.link_and_rename(),
        };
        renamed.map_err(|cause| Error::io("write", &self.path, cause))
    }

    /// Names an unnamed file in two steps, because only a rename can replace an existing file.
    fn link_and_rename(&self) -> io::Result<()> {
        let link =
            |name: &Path| Ok(rustix::fs::linkat(CWD, proc_path(&self.file), CWD, name, AtFlags::SYMLINK_FOLLOW)?);
        let named = tempfile::Builder::new().prefix(TEMPORARY_PREFIX).make_in(folder_of(&self.target), link)?;
        named.persist(&self.target).map_err(|failure| failure.error)
    }
}

impl Drop for PendingFile {
    fn drop(&mut self) {
        if let Some(name) = &self.temporary_name {
            unfinished().retain(|other| **other != **name);
        }
    }
}

/// Writes the file to the disk. A process cannot end while it waits for the disk, so this waits for one piece at a time,
/// which keeps Ctrl-C quick.
fn sync(file: &File) -> io::Result<()> {
    for start in (0..file.metadata()?.len() as i64).step_by(SYNCED_AT_ONCE) {
        cancellation_point().map_err(io::Error::other)?;
        let flags = libc::SYNC_FILE_RANGE_WAIT_BEFORE | libc::SYNC_FILE_RANGE_WRITE | libc::SYNC_FILE_RANGE_WAIT_AFTER;
        // SAFETY: the call takes only numbers, and the file is open.
        if unsafe { libc::sync_file_range(file.as_raw_fd(), start, SYNCED_AT_ONCE as i64, flags) } != 0 {
            // The system reports a failed write only once. Any other error means that this call is not supported.
            let cause = io::Error::last_os_error();
            if matches!(cause.raw_os_error(), Some(libc::EIO | libc::ENOSPC | libc::EDQUOT)) {
                return Err(cause);
            }
        }
    }
    file.sync_data()
}

fn proc_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Makes a file without a name, of which not even `kill -9` leaves anything. Not every file system can do so.
fn open_unnamed(folder: &Path) -> Option<File> {
    use rustix::fs::OFlags;
    let file = rustix::fs::open(folder, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, 0o666.into()).ok()?.into();
    proc_path(&file).exists().then_some(file)
}

fn open_named(folder: &Path) -> io::Result<(File, PathBuf)> {
    let mut names = unfinished();
    let mut builder = tempfile::Builder::new();
    builder.prefix(TEMPORARY_PREFIX).permissions(Permissions::from_mode(0o666));
    let (file, name) = builder.tempfile_in(folder)?.into_parts();
    let path = name.to_path_buf();
    names.push(name);
    Ok((file, path))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn with_or_without_unnamed_files_only_a_commit_leaves_a_trace() {
        for opener in [open_unnamed, |_: &Path| None] {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("out");
            fs::write(&path, "old").unwrap();
            fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();

            for (commit, expected) in [(false, "old"), (true, "new")] {
                let pending = PendingFile::create_with(&path, Target::of(&path).unwrap(), opener).unwrap();
                pending.file().write_all(b"new").unwrap();
                assert_eq!(fs::read_to_string(&path).unwrap(), "old");
                if commit {
                    PendingFile::commit_together([pending]).unwrap()
                } else {
                    drop(pending)
                }

                assert_eq!(fs::read_to_string(&path).unwrap(), expected);
                assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
                assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
            }
        }
    }
}
