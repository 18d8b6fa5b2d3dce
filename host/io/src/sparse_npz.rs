//! The sparse matrices that `scipy.sparse.save_npz` writes: an .npz archive with a member for each of the matrix's vectors.

use super::container::{Container, Contents, Located};
use super::header::{FETCH_AGAIN, Refusal};
use crate::matrix::{Folded, Sparse, SparseVectors, View};
use crate::{DType, Error, Result, npz};
use std::{fs::File, io::BufReader, path::Path, sync::Arc};
use zip::ZipArchive;

/// An open archive that holds a matrix in the CSR or the CSC format.
pub struct SparseArchive {
    /// The matrix as it is stored. It borrows the members, and so must be dropped first.
    matrix: Sparse<'static>,
    is_by_columns: bool,
    _members: [Arc<Located>; 3],
}

/// Whether the file has the members that SciPy writes for a sparse matrix of any format.
pub fn is_recognised(contents: &Contents) -> bool {
    let Contents::Tensors(tensors) = contents else { return false };
    let member = |name: &str| tensors.iter().find(|tensor| tensor.name == name);
    // The format is a string, which has no header that can be read.
    member("data").and(member("shape")).and(member("format")).is_some_and(|format| format.header.is_err())
}

impl SparseArchive {
    pub fn open(path: &Path) -> Result<Self> {
        let is_by_columns = match &format_of(path)?[..] {
            b"csr" => false,
            b"csc" => true,
            other => {
                let cause = format!("it is a sparse matrix in the format {}, not csr or csc", other.escape_ascii());
                return Err(Refusal::new(cause, "convert it with its method tocsr, and save it again").of_path(path));
            }
        };
        let member = |name| Container::open(path, Some(name))?.locate(false).map(Arc::new);
        let mut shape = shape_in(&*member("shape")?, path)?;
        shape.rotate_left(is_by_columns.into());

        let members = [member("indptr")?, member("indices")?, member("data")?];
        // SAFETY: the `Arc`s keep the members in place for longer than the matrix lives, and `view` lends the matrix out
        // only for as long as `self` is borrowed.
        let [indptr, indices, data] = members.each_ref().map(|member| vector(unsafe { &*Arc::as_ptr(member) }, path));
        let matrix = Sparse::new(shape, SparseVectors { indptr: indptr?, indices: indices?, data: data? })?;
        Ok(Self { matrix, is_by_columns, _members: members })
    }

    pub fn view(&self) -> View<'_> {
        View::of_source(&self.matrix).transposed_if(self.is_by_columns)
    }
}

/// The three letters at the end of the member `format`, which SciPy has saved as bytes or as UTF-32.
fn format_of(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path).map_err(|cause| Error::io("read", path, cause))?;
    let read = || {
        let mut archive = ZipArchive::new(BufReader::new(file)).ok()?;
        npz::read_member_start(archive.by_index_raw(archive.index_for_name("format.npy")?).ok()?).ok()
    };
    let mut letters = read().ok_or_else(|| Refusal::new("its member format is damaged", FETCH_AGAIN).of_path(path))?;
    letters.retain(|&byte| byte != 0);
    Ok(letters.split_off(letters.len().saturating_sub(3)))
}

fn vector<'a>(member: &'a Located, path: &Path) -> Result<View<'a>> {
    let array = Some(member.header.array(&member.file)).filter(|array| array.rank() == 1);
    let view = array.and_then(|array| Folded::new(array.padded(2), 1).plain_view());
    view.ok_or_else(|| Refusal::malformed("a member of the sparse matrix is not a vector").of_path(path))
}

fn shape_in(member: &Located, path: &Path) -> Result<[usize; 2]> {
    let lengths = vector(member, path)?;
    let lengths: Vec<i64> = match (lengths.shape(), lengths.dtype()) {
        ((1, 2), DType::I64) => lengths.to_vec()?,
        ((1, 2), DType::I32) => lengths.to_vec::<i32>()?.into_iter().map(Into::into).collect(),
        _ => Vec::new(),
    };
    match lengths[..] {
        [rows, cols] if rows >= 0 && cols >= 0 => Ok([rows as usize, cols as usize]),
        _ => Err(Refusal::new("its shape is not that of a matrix", "save a sparse matrix with two axes").of_path(path)),
    }
}
