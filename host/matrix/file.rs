//! Matrices in .npy files.
//!
//! They are read and written with positioned calls, not mapped. A file that shrinks or a disk that fills is then an
//! error and not a bus fault, and the process's memory does not grow with the file.

use super::memory_file::MemoryFile;
use super::{DType, PendingFile, Storage, View, ViewMut, npy};
use crate::{Error, ErrorKind, Result, error::size};
use std::fs::{self, File};
use std::io;
use std::num::NonZero;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// The data of an open file, as views reach it.
#[derive(Debug)]
pub(crate) struct OpenFile {
    file: File,
    pub path: PathBuf,
    /// The size of an element, if the file is big-endian.
    reversed_width: Option<usize>,
    /// For an output that lives in memory.
    in_memory: Option<MemoryFile>,
}

impl OpenFile {
    /// Asks the disk for these bytes without waiting, so that it has many runs to work on at once. It is only a hint.
    pub fn read_ahead(&self, offset: usize, bytes: usize) {
        #[cfg(target_os = "linux")]
        rustix::fs::fadvise(&self.file, offset as u64, NonZero::new(bytes as u64), rustix::fs::Advice::WillNeed).ok();
    }

    pub fn read(&self, offset: usize, buffer: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(buffer, offset as u64).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => Error::io("read", &self.path, io::Error::other("it shrank while in use")),
            _ => Error::io("read", &self.path, cause),
        })?;
        if let Some(width) = self.reversed_width {
            buffer.chunks_exact_mut(width).for_each(<[u8]>::reverse);
        }
        Ok(())
    }

    pub fn write(&self, offset: usize, buffer: &[u8]) -> Result<()> {
        let ordinary_write = || self.file.write_all_at(buffer, offset as u64);
        let outcome = match &self.in_memory {
            Some(memory) => memory.write(&self.file, offset, buffer, ordinary_write),
            None => ordinary_write(),
        };
        outcome.map_err(|cause| Error::io("write", &self.path, cause))
    }
}

/// A .npy file to read. Opening it reads only its header.
#[derive(Debug)]
pub struct MatrixFile {
    data: OpenFile,
    pub(crate) header: npy::Header,
}

impl MatrixFile {
    /// Fails unless the file holds a whole array of numbers with at most two dimensions.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let file = Self::open_with_bf16(&path)?;
        if file.dtype() == DType::BF16 {
            let cause = "its elements are 2 raw bytes (V2), and the file does not say what they mean";
            let error = Error::new(ErrorKind::Input, format!("cannot read {}: {cause}", path.as_ref().display()));
            return Err(error.with_help("if they are bfloat16, add --input-dtype bf16"));
        }
        Ok(file)
    }

    /// As [`Self::open`], but takes elements of two raw bytes as bfloat16, which NumPy saves that way.
    pub fn open_with_bf16(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let refuse = |cause: String| Error::new(ErrorKind::Input, format!("cannot read {}: {cause}", path.display()));

        // Before opening: that would wait for a pipe's writer.
        let metadata = fs::metadata(path).map_err(|cause| Error::io("read", path, cause))?;
        if !metadata.is_file() {
            let what =
                if metadata.is_dir() { "a folder" } else { "a pipe or a device, and tiles are read out of order" };
            return Err(refuse(format!("it is {what}")));
        }
        let file = File::open(path).map_err(|cause| Error::io("read", path, cause))?;
        let header = npy::read_header(&file).map_err(refuse)?;

        if header.shape.len() > 2 {
            let cause = format!("it has {} dimensions, {:?}, and a matrix has two", header.shape.len(), header.shape);
            return Err(refuse(cause).with_help("reshape it in NumPy, and save it again"));
        }
        let Some(data_bytes) = header.dtype.bytes_of(&header.shape) else {
            return Err(refuse(format!("its shape, {:?}, is larger than any file", header.shape)));
        };
        let (needed, found) = (header.data_start + data_bytes, metadata.len() as usize);
        if found < needed {
            return Err(refuse(format!("it is cut short: it has {found} bytes, and its header calls for {needed}")));
        }
        // Each part of a complex number has its own bytes reversed.
        let reversed_width = header.big_endian.then_some(header.dtype.size() >> u8::from(header.dtype.is_complex()));
        Ok(Self { data: OpenFile { file, path: path.into(), reversed_width, in_memory: None }, header })
    }

    /// The shape as NumPy has it, with two lengths, one or none.
    pub fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.header.dtype
    }

    /// The whole matrix. A vector is one row.
    pub fn view(&self) -> View<'_> {
        let ((rows, cols), by_columns) = (as_matrix(self.shape()), self.header.fortran_order);
        let stored = if by_columns { (cols, rows) } else { (rows, cols) };
        // SAFETY: the storage is not in memory.
        unsafe { View::dense(Storage::File(&self.data, self.header.data_start), self.dtype(), stored) }
            .transposed_if(by_columns)
    }
}

/// A .npy file being written. It takes its name in [`commit`](Self::commit); dropped before that, it leaves nothing
/// behind, and an older file of that name stands.
#[derive(Debug)]
pub struct OutputFile {
    pending: PendingFile,
    data: OpenFile,
    data_start: usize,
    dtype: DType,
    shape: (usize, usize),
}

impl OutputFile {
    /// A matrix of zeros. Fails if the path cannot be written, or its disk lacks the room.
    pub fn create(path: impl AsRef<Path>, dtype: DType, rows: usize, cols: usize) -> Result<Self> {
        Self::with_shape(path.as_ref(), dtype, &[rows, cols], (rows, cols))
    }

    /// The header says `numpy_shape`, which may leave out lengths of 1 from `shape`.
    pub(crate) fn with_shape(path: &Path, dtype: DType, numpy_shape: &[usize], shape: (usize, usize)) -> Result<Self> {
        let failed = |cause| Error::io("write", path, cause);
        let header = npy::write_header(dtype, numpy_shape);
        let length = header.len() + result_bytes(dtype, shape)?;

        let pending = PendingFile::create(path)?;
        let disk = rustix::fs::fstatvfs(pending.file()).map_err(|cause| failed(cause.into()))?;
        // Some file systems report no size at all.
        let free = (disk.f_bavail.saturating_mul(disk.f_frsize)) as usize;
        if disk.f_blocks > 0 && free < length {
            let cause = format!("the result takes {}, and the disk has {} free", size(length), size(free));
            return Err(failed(io::Error::other(cause)));
        }
        pending.file().set_len(length as u64).map_err(failed)?;
        let file = pending.file().try_clone().map_err(failed)?;
        let in_memory = MemoryFile::of(&file).filter(|_| pending.is_unnamed());
        let data = OpenFile { file, path: path.into(), reversed_width: None, in_memory };
        data.write(0, &header)?;
        Ok(Self { pending, data, data_start: header.len(), dtype, shape })
    }

    /// The whole matrix.
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        // SAFETY: the storage is not in memory, and `self` is borrowed exclusively.
        unsafe { ViewMut::exclusive(View::dense(Storage::File(&self.data, self.data_start), self.dtype, self.shape)) }
    }

    /// Has the system find room for the file, from its start on, for as long as there is time. That takes work off the
    /// writes, and keeps scattered ones together on the disk. It is only a hint.
    pub(crate) fn reserve_while(&self, has_time: impl Fn() -> bool) {
        const PIECE: usize = 32 << 20;
        let length = self.data_start + self.shape.0 * self.shape.1 * self.dtype.size();
        let reserve = |start: usize| {
            let bytes = PIECE.min(length - start);
            rustix::fs::fallocate(&self.data.file, rustix::fs::FallocateFlags::empty(), start as u64, bytes as u64)
        };
        (0..length).step_by(PIECE).take_while(|_| has_time()).try_for_each(reserve).ok();
    }

    /// Where the file will be.
    pub(crate) fn target(&self) -> &Path {
        self.pending.target()
    }

    /// Gives the file its name, in one step that replaces any older file.
    pub fn commit(self) -> Result<()> {
        self.pending.commit()
    }
}

/// The bytes of a new matrix.
pub(crate) fn result_bytes(dtype: DType, (rows, cols): (usize, usize)) -> Result<usize> {
    let too_large =
        || Error::new(ErrorKind::Shape, format!("a {rows} x {cols} matrix is too large for any disk or memory"));
    dtype.bytes_of(&[rows, cols]).ok_or_else(too_large)
}

/// A vector is one row, and a single number is one cell.
pub(crate) fn as_matrix(numpy_shape: &[usize]) -> (usize, usize) {
    match *numpy_shape {
        [.., rows, cols] => (rows, cols),
        [cols] => (1, cols),
        [] => (1, 1),
    }
}
