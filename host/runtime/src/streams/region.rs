//! Typed 2D views, as copies and kernels are given them.

use super::raw_region::{Label, RawRegion};
use super::{KernelSpace, Pageable};
use crate::matrix::{result_bytes, within};
use crate::{Element, Result, View};
use std::{cell::Cell, fmt, marker::PhantomData, ops::RangeBounds};

/// A submatrix in the memory space `S`: rows of `T` that start a fixed *pitch* apart.
///
/// It borrows its memory exclusively, so the host cannot touch the elements. It is `Copy`, so any number of commands can read
/// and write it, and streams and events must order them.
pub struct Region<'a, T, S> {
    pub(super) raw: RawRegion,
    /// As with a reference to a `Cell`, every copy may write, so all of them stay on one thread.
    borrow: PhantomData<(&'a Cell<T>, S)>,
}

impl<'a, T: Element> Region<'a, T, Pageable> {
    /// Any slice, as a matrix stored row by row. Fails unless it has exactly the matrix's elements.
    #[track_caller]
    pub fn pageable(elements: &'a mut [T], rows: usize, cols: usize) -> Result<Self> {
        View::new(elements, rows, cols)?;
        result_bytes(T::DTYPE, (rows, cols))?;
        let (address, label) = (elements.as_mut_ptr() as usize, Label::here("pageable", None));
        // SAFETY: the slice holds the matrix, and is borrowed exclusively.
        Ok(unsafe { Self::new(RawRegion::dense(address, true, 0, (rows, cols * size_of::<T>()), label)) })
    }
}

impl<T, S: KernelSpace> Region<'_, T, S> {
    /// The address of the first element as kernels see it, for another library such as cuBLAS.
    pub fn address(self) -> usize {
        self.raw.mapped
    }
}

impl<'a, T: Element, S> Region<'a, T, S> {
    /// # Safety
    /// The rows are valid, aligned for `T`, and in the space `S`. Nothing but regions uses them during `'a`.
    pub(super) unsafe fn new(raw: RawRegion) -> Self {
        Self { raw, borrow: PhantomData }
    }

    /// `reinterpret_cast`: the same bytes as elements of another type.
    ///
    /// # Panics
    /// Unless the region's address, its pitch and the length of its rows are multiples of the size of `U`.
    #[track_caller]
    pub fn cast<U: Element>(self) -> Region<'a, U, S> {
        let RawRegion { side, row_bytes, .. } = self.raw;
        let fits = (side.address | side.pitch | row_bytes).is_multiple_of(size_of::<U>());
        assert!(fits, "{self:?} is not made of whole, aligned elements of {}", U::DTYPE);
        // SAFETY: the rows are those of `self`, they are aligned for `U`, and any bits are a valid element.
        unsafe { Region::new(self.raw) }
    }

    /// The rows and the columns.
    pub fn shape(self) -> (usize, usize) {
        (self.raw.rows, self.raw.row_bytes / size_of::<T>())
    }

    /// These rows and columns, with the same pitch. Nothing is moved.
    ///
    /// # Panics
    /// If a range reaches outside the matrix, as slicing does.
    #[track_caller]
    #[must_use]
    pub fn slice(self, rows: impl RangeBounds<usize>, cols: impl RangeBounds<usize>) -> Self {
        let (rows, cols) = (within(rows, self.shape().0), within(cols, self.shape().1));
        Self { raw: self.raw.window(rows, cols.start * size_of::<T>()..cols.end * size_of::<T>()), ..self }
    }
}

impl<T, S> Clone for Region<'_, T, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, S> Copy for Region<'_, T, S> {}

impl<T: Element, S> fmt::Debug for Region<'_, T, S> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Region ({} x {}) of {} in {}", self.shape().0, self.shape().1, T::DTYPE, self.raw.label)
    }
}
