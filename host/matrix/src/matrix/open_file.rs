//! An open file, as the storage behind views.
//!
//! The file is read and written with positioned calls, and is not mapped. A file that shrinks or a disk that fills is
//! then an error and not a bus fault, and the process's memory does not grow with the file.

use super::{FileIdentity, FileStamp, memory_file::MemoryFile};
use crate::{Error, Result};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::{fmt::Debug, fs::File, io, num::NonZero, panic::RefUnwindSafe, sync::Arc};

/// A way to read a file that detects damage as the bytes pass, for a format that has a checksum or other redundancy.
pub trait CheckedReader: Debug + Send + Sync + RefUnwindSafe {
    /// Fills `buffer` with the file's bytes from `offset` on. Damage is reported by wrapping an [`Error`], whose
    /// message need not name the file.
    fn read(&self, file: &File, offset: usize, buffer: &mut [u8]) -> io::Result<()>;

    /// Whether the offsets of reads are offsets in the file, which they are not if the reader decompresses it.
    fn keeps_offsets(&self) -> bool {
        true
    }
}

/// A file that holds the elements of an input or of an output.
#[derive(Debug)]
pub struct OpenFile {
    file: File,
    /// The name by which messages refer to the file.
    name: PathBuf,
    /// An input has a stamp of this file first, and then of any file that led to it, such as a checkpoint's index.
    stamps: Vec<FileStamp>,
    /// The size of each number in bytes, if the file is big-endian.
    reversed_width: Option<usize>,
    checked_reader: Option<Arc<dyn CheckedReader>>,
    /// A faster way to write, if the file is an output on a file system that lives in memory.
    in_memory: Option<MemoryFile>,
}

impl OpenFile {
    /// A file that counts as changed if any of the `stamps` no longer holds. The file's own stamp comes first.
    pub fn new(file: File, name: PathBuf, stamps: Vec<FileStamp>) -> Self {
        Self { file, name, stamps, reversed_width: None, checked_reader: None, in_memory: None }
    }

    /// Reverses the bytes of each number as it is read, if the numbers' size is given.
    pub fn reversing_bytes(self, reversed_width: Option<usize>) -> Self {
        Self { reversed_width, ..self }
    }

    /// Makes every read go through `checked_reader`, if there is one.
    pub fn checked_by(self, checked_reader: Option<Arc<dyn CheckedReader>>) -> Self {
        Self { checked_reader, ..self }
    }

    /// Allows writes through a mapping, if the file lives in memory.
    ///
    /// # Safety
    /// Nothing else shortens or writes the file while this value lives.
    pub unsafe fn with_mapped_writes(self) -> Self {
        Self { in_memory: MemoryFile::of(&self.file), ..self }
    }

    /// The name by which messages refer to the file.
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// The file's descriptor, which stays open for as long as this value lives.
    pub fn descriptor(&self) -> RawFd {
        self.file.as_raw_fd()
    }

    /// The same input with a descriptor of its own, if the system gives one.
    ///
    /// Every read updates the state of its descriptor. So threads that make many short reads through one descriptor spend much
    /// of their time passing that state from core to core.
    pub(super) fn reopened(&self) -> Option<Self> {
        let file = File::open(format!("/proc/self/fd/{}", self.descriptor())).ok()?;
        let same = Self::new(file, self.name.clone(), self.stamps.clone());
        Some(same.reversing_bytes(self.reversed_width).checked_by(self.checked_reader.clone()))
    }

    /// The files on which an input depends.
    pub fn files(&self) -> Vec<FileIdentity> {
        self.stamps.iter().map(FileStamp::identity).collect()
    }

    /// Fails if an input has been written since it was opened, or if its path now names another file.
    pub fn check_unchanged(&self) -> Result<()> {
        let Some(own_stamp) = self.stamps.first() else { return Ok(()) };
        // A file that has been renamed can still be written under its new name.
        own_stamp.check_contents(&self.file.metadata().map_err(|cause| Error::io("read", &self.name, cause))?)?;
        self.stamps.iter().try_for_each(FileStamp::check)
    }

    /// Asks the disk for these bytes without waiting, so that the disk has many runs to work on at once.
    pub(super) fn read_ahead(&self, offset: usize, bytes: usize) {
        if self.checked_reader.as_ref().is_some_and(|reader| !reader.keeps_offsets()) {
            return;
        }
        rustix::fs::fadvise(&self.file, offset as u64, NonZero::new(bytes as u64), rustix::fs::Advice::WillNeed).ok();
    }

    pub(super) fn read(&self, offset: usize, buffer: &mut [u8]) -> Result<()> {
        let outcome = match &self.checked_reader {
            Some(reader) => reader.read(&self.file, offset, buffer),
            None => self.file.read_exact_at(buffer, offset as u64),
        };
        if let Err(cause) = outcome {
            // A file that has been rewritten may also look short or damaged, but the change is the real cause.
            self.check_unchanged()?;
            if let Some(own) = cause.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
                let named = Error::new(own.kind(), format!("cannot read {}: {own}", self.name.display()));
                return Err(own.advice().cloned().into_iter().fold(named, Error::with_help));
            }
            return Err(match cause.kind() {
                io::ErrorKind::UnexpectedEof => Error::changed(&self.name),
                _ => Error::io("read", &self.name, cause),
            });
        }
        if let Some(width) = self.reversed_width {
            buffer.chunks_exact_mut(width).for_each(<[u8]>::reverse);
        }
        Ok(())
    }

    pub(super) fn write(&self, offset: usize, buffer: &[u8]) -> Result<()> {
        let ordinary_write = || self.file.write_all_at(buffer, offset as u64);
        let outcome = match &self.in_memory {
            Some(memory) => memory.write(&self.file, offset, buffer, ordinary_write),
            None => ordinary_write(),
        };
        outcome.map_err(|cause| Error::io("write", &self.name, cause))
    }
}
