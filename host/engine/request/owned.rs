//! A result in memory that the request allocates itself, for a caller who learns the result's type only at run time.

use crate::base::{can_allocate, size};
use crate::matrix::Storage;
use crate::{DType, Error, ErrorKind, Result, View, ViewMut};

/// A result that [`Request::output_owned`](super::Request::output_owned) has asked for. It is dense and in C order.
pub struct OwnedResult {
    /// The elements lie in whole words, so that they are aligned whatever their type is.
    words: Vec<u64>,
    dtype: DType,
    shape: (usize, usize),
}

impl OwnedResult {
    pub(super) fn zeros(dtype: DType, shape @ (rows, cols): (usize, usize)) -> Result<Self> {
        Ok(Self { words: zeros((rows * cols * dtype.size()).div_ceil(size_of::<u64>()))?, dtype, shape })
    }

    /// The result as a matrix of its [`matrix_shape`](super::ArrayType::matrix_shape).
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        let storage = Storage::Pageable(self.words.as_mut_ptr() as usize);
        // SAFETY: the words hold the matrix, and are borrowed exclusively.
        unsafe { ViewMut::exclusive(View::dense(storage, self.dtype, self.shape)) }
    }

    /// The bytes of the elements, in C order.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.shape.0 * self.shape.1 * self.dtype.size()]
    }
}

/// The memory for a result, or an error if the host cannot allocate it.
pub(super) fn zeros<T: bytemuck::Pod>(length: usize) -> Result<Vec<T>> {
    let bytes = length * size_of::<T>();
    if !can_allocate(bytes) {
        let message = format!("the result takes {}, which the host cannot allocate", size(bytes));
        return Err(Error::new(ErrorKind::Budget, message).with_help("put it into a file"));
    }
    Ok(vec![T::zeroed(); length])
}
