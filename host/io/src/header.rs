//! The description of an array in a file of any format, and the reasons why a file cannot be read.

use super::inflate::{Deflated, Inflater};
use super::parquet::Selection;
use crate::matrix::{Array, Axis, CheckedReader, FileStamp, OpenFile, Storage};
use crate::{DType, base::Advice};
use std::path::{Path, PathBuf};
use std::{fs::File, sync::Arc};

/// The most axes that an array may have, which is also NumPy's limit.
const MOST_AXES: usize = 64;

/// Where one array lies in a file, and how it is stored.
#[derive(Debug, Default)]
pub struct Header {
    pub dtype: DType,
    /// Whether the file says only that each element is two raw bytes. NumPy saves bfloat16 that way, but other types too.
    pub is_two_raw_bytes: bool,
    pub big_endian: bool,
    pub fortran_order: bool,
    pub shape: Vec<usize>,
    /// The offset of the first element in the file.
    pub data_start: usize,
    /// The distance from the end of one row to the start of the next, in elements.
    pub row_gap: usize,
    /// The reader that detects damage, if the format allows that. It keeps its state when a shard is closed and reopened.
    pub checked_reader: Option<Arc<dyn CheckedReader>>,
    /// The compressed member that holds the array, if there is one. `data_start` is then an offset in the inflated member.
    pub deflated: Option<Deflated>,
    /// The columns that hold the array, if the file is Parquet. Offsets then count the bytes of the decoded elements.
    pub parquet: Option<Selection>,
}

impl Header {
    /// The header of a little-endian array in C order.
    pub fn dense(dtype: DType, shape: Vec<usize>, data_start: usize) -> Self {
        Self { dtype, shape, data_start, ..Self::default() }
    }

    /// Fails unless a file of so many bytes holds all of the array.
    pub fn checked(self, file_bytes: usize) -> Result<Self, Refusal> {
        let file_bytes = self.deflated.as_ref().map_or(file_bytes, |member| member.inflated_bytes);
        if self.shape.len() > MOST_AXES {
            return Err(Refusal::malformed(format!("it has {} axes, and the limit is {MOST_AXES}", self.shape.len())));
        }
        let too_large = || Refusal::malformed(format!("its shape, {:?}, is larger than any file", self.shape));
        let needed = self.data_start as u128 + self.dtype.bytes_of(&self.shape).ok_or_else(too_large)? as u128;
        let is_whole = self.parquet.is_some() || needed <= file_bytes as u128;
        if is_whole { Ok(self) } else { Err(Refusal::cut_short(file_bytes, needed)) }
    }

    /// The size of all the elements. The header must have been [`checked`](Self::checked).
    pub fn bytes(&self) -> usize {
        self.dtype.bytes_of(&self.shape).expect("the header has been checked")
    }

    /// Prepares `file` for reading this array. Messages call the file `name`.
    pub fn reader(&self, file: File, name: PathBuf, stamps: Vec<FileStamp>) -> OpenFile {
        // Each part of a complex number has its own bytes reversed.
        let reversed_width = self.big_endian.then_some(self.dtype.real_part().size());
        // An inflater belongs to one open file, so that a shard's temporary file goes when the shard is closed.
        let checked_reader = match (self.deflated.clone(), &self.parquet) {
            (Some(member), _) => Some(Arc::new(Inflater::new(member, self.data_start + self.bytes())) as _),
            (_, Some(columns)) => Some(columns.reader(self.dtype)),
            _ => self.checked_reader.clone(),
        };
        OpenFile::new(file, name, stamps).reversing_bytes(reversed_width).checked_by(checked_reader)
    }

    /// The array in `file`, which [`Self::reader`] has prepared.
    pub fn array<'a>(&self, file: &'a OpenFile) -> Array<'a> {
        let mut axes = match self.fortran_order {
            true => Axis::dense(&self.shape.iter().copied().rev().collect::<Vec<_>>()).into_iter().rev().collect(),
            false => Axis::dense(&self.shape),
        };
        axes.iter_mut().take(1).for_each(|rows| rows.stride += self.row_gap as isize);
        // SAFETY: the storage is not in memory.
        unsafe { Array::strided(Storage::File(file, self.data_start), self.dtype, axes) }
    }
}

/// The reason why a file cannot be read or written, and the way out. [`Self::of_path`] and [`Self::of_output`] add the
/// file's name.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub cause: String,
    pub help: Advice,
}

impl Refusal {
    pub fn new(cause: impl Into<String>, help: impl Into<Advice>) -> Self {
        Self { cause: cause.into(), help: help.into() }
    }

    pub fn cut_short(found: usize, needed: u128) -> Self {
        let cause = format!("it is cut short: it has {found} bytes, and its header calls for {needed}");
        Self::new(cause, FETCH_AGAIN)
    }

    pub fn malformed(detail: impl std::fmt::Display) -> Self {
        Self::new(format!("its header is malformed: {detail}"), FETCH_AGAIN)
    }

    pub fn damaged(detail: impl std::fmt::Display) -> Self {
        Self::new(format!("it is damaged: {detail}"), "save, copy or download the file again")
    }

    pub fn header_too_long(length: u64, limit: usize) -> Self {
        Self::new(format!("its header claims {length} bytes, and the limit is {limit}"), FETCH_AGAIN)
    }

    pub fn of_path(&self, path: &Path) -> crate::Error {
        self.worded(format!("cannot read {}: {}", path.display(), self.cause))
    }

    pub fn of_output(&self, path: &Path) -> crate::Error {
        self.worded(format!("cannot write {}: {}", path.display(), self.cause))
    }

    fn worded(&self, message: String) -> crate::Error {
        crate::Error::new(crate::ErrorKind::Input, message).with_help(self.help.clone())
    }
}

impl From<std::io::Error> for Refusal {
    fn from(cause: std::io::Error) -> Self {
        Self::new(cause.to_string(), "check the disk, or copy the file elsewhere")
    }
}

/// A [`CheckedReader`] passes a refusal on in this form, and its `OpenFile` adds the file's name.
impl From<Refusal> for std::io::Error {
    fn from(refusal: Refusal) -> Self {
        Self::other(refusal.worded(refusal.cause.clone()))
    }
}

pub const FETCH_AGAIN: &str = "it may be damaged or unfinished: save, copy or download it again";
