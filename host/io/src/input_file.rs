//! An input that lies in one file or in many.

use super::container::{Container, Contents, Located};
use super::header::Header;
use super::name::{self, Named};
use super::sparse_npz::{self, SparseArchive};
use super::{Tensor, formats, plink, plink::Genotypes, shards::Shards};
use crate::Result;
use crate::matrix::{Array, DType, FileIdentity, Folded, Indices, MissingValue, OpenFile, Source, Storage, View};
use std::{fmt, path::Path, path::PathBuf};

/// An array to read, in one file or in many. Opening it reads only headers.
///
/// It stands for the files as they were when it was opened. Once a file has been rewritten, or its path names another
/// file, or a folder has gained a shard, every job that uses the `MatrixFile` fails. Open it again to read the new contents.
pub struct MatrixFile {
    matrix: Matrix,
    numpy_shape: Vec<usize>,
}

/// The array, with its first axis as the rows and all others as the columns.
struct Matrix {
    stored: Stored,
    shape: [usize; 2],
}

enum Stored {
    File(OpenFile, Header),
    Shards(Shards),
    Genotypes(Genotypes),
    Sparse(Box<SparseArchive>),
}

impl MatrixFile {
    /// Opens an array by any of the names that the command takes.
    ///
    /// | `path` | Is |
    /// |---|---|
    /// | a .npy, .fvecs, .ivecs, .bvecs, .fbin, .f16bin, .ibin, .u8bin or .i8bin file | its array |
    /// | `FILE:NAME` | a tensor of a .safetensors file or of a checkpoint's index, or an array of an .npz. A file's only tensor needs no name |
    /// | `FILE.parquet:emb`, `FILE.parquet:a,b,c` | a column of lists, or plain columns of numbers. A file needs no name if it has just one column of lists, or only floats |
    /// | `FILE:f32:768`, `FILE:i8:768:4096` | raw little-endian rows: the type, the columns, and bytes to skip |
    /// | a PLINK 1 .bed file, with its .fam and .bim files beside it | individuals x variants of i8, which count the first allele. A missing call is -127 |
    /// | an .npz file that `scipy.sparse.save_npz` has written | its CSR or CSC matrix |
    /// | a folder, or a pattern such as `shards/*.npy` | the files, stacked by rows in natural order. A suffix after a colon applies to each file |
    ///
    /// If a file exists whose own name has the colon or the star, that file is opened. Fails unless the file holds a whole
    /// array of numbers.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_as(path.as_ref(), false)
    }

    /// As [`Self::open`], but takes elements of two raw bytes as bfloat16, which NumPy saves that way.
    pub fn open_with_bf16(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_as(path.as_ref(), true)
    }

    /// Opens several files as one array, stacked by rows in the given order. Each name may have a suffix after a colon.
    pub fn open_list(names: impl IntoIterator<Item = impl Into<PathBuf>>) -> Result<Self> {
        Self::open_list_as(&names.into_iter().map(Into::into).collect::<Vec<_>>(), false)
    }

    #[doc(hidden)]
    pub fn open_list_as(names: &[PathBuf], raw_is_bf16: bool) -> Result<Self> {
        Ok(Self::new(Stored::Shards(Shards::of_list(names, raw_is_bf16)?)))
    }

    fn open_as(name: &Path, raw_is_bf16: bool) -> Result<Self> {
        let stored = match name::resolve(name)? {
            (Named::File(path), None) if is_genotypes(path) => Stored::Genotypes(Genotypes::open(path)?),
            (Named::File(path), suffix) => match Container::open(path, suffix)? {
                container if sparse_npz::is_recognised(&container.contents) => {
                    Stored::Sparse(SparseArchive::open(path)?.into())
                }
                container => {
                    let Located { file, header, .. } = container.locate(raw_is_bf16)?;
                    Stored::File(file, header)
                }
            },
            (Named::Shards(listing), suffix) => Stored::Shards(Shards::open(name, listing, suffix, raw_is_bf16)?),
        };
        Ok(Self::new(stored))
    }

    fn new(stored: Stored) -> Self {
        let numpy_shape = stored.array().shape();
        Self { matrix: Matrix { stored, shape: as_matrix(&numpy_shape).into() }, numpy_shape }
    }

    /// The shape as NumPy has it.
    pub fn shape(&self) -> &[usize] {
        &self.numpy_shape
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.matrix.dtype()
    }

    /// The value that stands for the elements that the file itself marks as missing, if it has any. The nulls in plain
    /// Parquet columns are read as [`MissingValue::NULL`], and the missing calls of a .bed file as -127. An `Input` that is
    /// made from the file has this value marked already.
    pub fn missing_value(&self) -> Option<MissingValue> {
        if let Stored::Genotypes(_) = self.matrix.stored {
            return Some(plink::MISSING_CALL.into());
        }
        let has_nulls = |header: &&Header| header.parquet.as_ref().is_some_and(|columns| columns.has_nulls());
        self.matrix.stored.headers().iter().any(has_nulls).then(|| MissingValue::NULL.into())
    }

    /// The whole matrix. A vector is one row. If there are more than two axes, the first axis counts the rows, and the
    /// other axes count the columns in C order.
    pub fn view(&self) -> View<'_> {
        self.matrix.folded().plain_view().unwrap_or_else(|| View::of_source(&self.matrix))
    }

    /// The files that the array is read from, including a checkpoint's index.
    pub fn identities(&self) -> Vec<FileIdentity> {
        self.matrix.files()
    }
}

/// These methods serve tiled's own command and Python module, and may change.
#[doc(hidden)]
impl MatrixFile {
    /// The array with all of its axes.
    pub fn array(&self) -> Array<'_> {
        self.matrix.stored.array()
    }

    /// For each file of the input, whether it is in Fortran order and whether it is big-endian.
    pub fn orders(&self) -> (Vec<bool>, Vec<bool>) {
        if let Stored::Genotypes(_) | Stored::Sparse(_) = self.matrix.stored {
            return (vec![self.array().into_matrix().as_stored().1], vec![false]);
        }
        self.matrix.stored.headers().iter().map(|header| (header.fortran_order, header.big_endian)).unzip()
    }

    /// Whether the input was named as a folder or a pattern.
    pub fn is_sharded(&self) -> bool {
        matches!(self.matrix.stored, Stored::Shards(_))
    }
}

/// Lists the tensors of a container in the order of their names. Returns `None` if `name` stands for anything else, such
/// as a .npy file or one tensor of a container.
pub fn list_tensors(name: &Path) -> Result<Option<Vec<Tensor>>> {
    let (Named::File(path), None) = name::resolve(name)? else { return Ok(None) };
    if is_genotypes(path) {
        return Ok(None);
    }
    let contents = Some(Container::open(path, None)?.contents).filter(|contents| !sparse_npz::is_recognised(contents));
    Ok(if let Some(Contents::Tensors(tensors)) = contents { Some(tensors) } else { None })
}

/// A .bed file is known by its name, from which the names of its .fam and .bim files follow.
fn is_genotypes(path: &Path) -> bool {
    formats::extension(path) == "bed"
}

impl Stored {
    fn headers(&self) -> Vec<&Header> {
        match self {
            Self::File(_, header) => vec![header],
            Self::Shards(shards) => shards.headers().collect(),
            Self::Genotypes(_) | Self::Sparse(_) => Vec::new(),
        }
    }

    fn array(&self) -> Array<'_> {
        match self {
            Self::File(file, header) => header.array(file),
            Self::Shards(shards) => Array::of_source(shards),
            Self::Genotypes(genotypes) => Array::of_view(genotypes.view(), 2),
            Self::Sparse(archive) => Array::of_view(archive.view(), 2),
        }
    }
}

impl Matrix {
    fn folded(&self) -> Folded<'_> {
        Folded::new(self.stored.array().padded(2), 1)
    }
}

/// A view borrows the source that gathers its elements. A [`Folded`] cannot be stored beside the file that it borrows, so
/// this source makes a new `Folded` for each call.
impl Source for Matrix {
    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn dtype(&self) -> DType {
        self.folded().dtype()
    }

    fn read(&self, block: &[Indices], buffer: &mut [u8]) -> Result<()> {
        Array::of_view(self.folded().view(), 2).block(block).read_into(buffer)
    }

    fn prefers_large_reads(&self) -> bool {
        self.folded().prefers_large_reads()
    }

    fn underlying(&self) -> Option<Storage<'_>> {
        Some(self.stored.array().storage())
    }
}

impl fmt::Debug for MatrixFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("MatrixFile").field(&self.view()).finish()
    }
}

/// The rows and columns of an array of this shape. A single number is 1 x 1, and a vector is one row. Otherwise the first
/// axis counts the rows.
pub fn as_matrix(numpy_shape: &[usize]) -> (usize, usize) {
    let (rows, cols) = numpy_shape.split_at(usize::from(numpy_shape.len() >= 2));
    (rows.iter().product(), cols.iter().copied().fold(1, usize::saturating_mul))
}
