//! Strided views of a matrix, wherever on the host it lives.

use super::{Axis, CachedPart, DType, Element, Rect, Source, Storage};
use crate::{Error, ErrorKind, Result};
use ndarray::{ArrayView2, ArrayViewMut2};
use std::ops::{Bound, Range, RangeBounds};
use std::{fmt, marker::PhantomData};

/// A matrix to read: in a slice, an `ndarray` array, pinned memory, device memory or a file.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub(super) storage: Storage<'a>,
    dtype: DType,
    shape: (usize, usize),
    /// The distance from one row to the next and from one column to the next, in elements.
    pub(super) strides: (isize, isize),
    /// The value that marks a missing element.
    #[doc(hidden)]
    pub missing: Option<super::Marker>,
    /// Where the view lies in a cache, which keeps some of its rows on a device.
    pub(super) cached: Option<CachedPart<'a>>,
}

impl<'a> View<'a> {
    /// A matrix stored row by row. Fails unless the slice has exactly its elements.
    pub fn new<T: Element>(elements: &'a [T], rows: usize, cols: usize) -> Result<Self> {
        let array = ArrayView2::from_shape((rows, cols), elements).ok().filter(|array| array.len() == elements.len());
        array.map(Self::from).ok_or_else(|| wrong_length(elements.len(), rows, cols))
    }

    /// A matrix that is stored row by row, with no gaps.
    ///
    /// # Safety
    /// If `storage` is in memory, it holds the whole matrix, row by row, and nothing else writes it during `'a`.
    #[doc(hidden)]
    pub unsafe fn dense(storage: Storage<'a>, dtype: DType, shape: (usize, usize)) -> Self {
        Self { storage, dtype, shape, strides: (shape.1 as isize, 1), missing: None, cached: None }
    }

    /// A matrix whose rows and columns have these lengths and strides.
    ///
    /// # Safety
    /// If `storage` is in memory, it holds every element that the axes reach, and nothing else writes them during `'a`.
    #[doc(hidden)]
    pub unsafe fn strided(storage: Storage<'a>, dtype: DType, rows: Axis, cols: Axis) -> Self {
        // SAFETY: this view has no elements, and the caller promises those that the axes add.
        unsafe { Self::dense(storage, dtype, (0, 0)) }.with_axes(rows, cols)
    }

    /// All of a source that has two axes.
    pub fn of_source(source: &'a dyn Source) -> Self {
        // SAFETY: the storage is not in memory.
        unsafe { Self::dense(Storage::Source(source, 0), source.dtype(), (source.shape()[0], source.shape()[1])) }
    }

    /// A view that starts at the same element, and has these axes. The caller knows that the storage holds what they
    /// reach.
    pub(super) fn with_axes(self, rows: Axis, cols: Axis) -> Self {
        Self { shape: (rows.length, cols.length), strides: (rows.stride, cols.stride), cached: None, ..self }
    }

    /// The numbers of rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        self.shape
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The bytes of all the elements.
    #[doc(hidden)]
    pub fn bytes(&self) -> usize {
        self.shape.0 * self.shape.1 * self.dtype.size()
    }

    /// Where the first element is.
    #[doc(hidden)]
    pub fn storage(&self) -> Storage<'a> {
        self.storage
    }

    /// The distance from one row to the next and from one column to the next, in elements.
    #[doc(hidden)]
    pub fn strides(&self) -> (isize, isize) {
        self.strides
    }

    /// Where the view lies in a cache, if it is a view of one.
    #[doc(hidden)]
    pub fn cached(&self) -> Option<CachedPart<'a>> {
        self.cached
    }

    /// The same elements, read from where they are stored and not from a cache.
    #[doc(hidden)]
    pub fn without_cache(self) -> Self {
        Self { cached: None, ..self }
    }

    /// The same view, using the shard of its cache that lies on `device`, if there is one. A card that is named twice has
    /// two shards, and the device's `index` in its engine then chooses between them.
    #[doc(hidden)]
    pub fn with_cache_on(self, device: usize, index: usize) -> Self {
        let with_own_shard = |part: CachedPart<'a>| {
            let mut shards = part.shards.get(index).into_iter().chain(part.shards);
            CachedPart { rows: shards.find(|shard| shard.device == device).unwrap_or(part.rows), ..part }
        };
        Self { cached: self.cached.map(with_own_shard), ..self }
    }

    /// The transpose. Nothing is moved.
    pub fn t(self) -> Self {
        let cached = self.cached.map(CachedPart::t);
        Self { shape: (self.shape.1, self.shape.0), strides: (self.strides.1, self.strides.0), cached, ..self }
    }

    /// These rows and columns. Nothing is moved.
    ///
    /// # Panics
    /// If a range reaches outside the matrix, as slicing does.
    #[track_caller]
    pub fn slice(self, rows: impl RangeBounds<usize>, cols: impl RangeBounds<usize>) -> Self {
        let (rows, cols) = (within(rows, self.shape.0), within(cols, self.shape.1));
        self.part(Rect { top: rows.start, left: cols.start, rows: rows.len(), cols: cols.len() })
    }

    /// The elements in this rectangle, which must lie inside the matrix.
    #[doc(hidden)]
    pub fn part(self, rect: Rect) -> Self {
        assert!(rect.is_inside(self.shape), "{rect:?} is outside");
        let elements = rect.top as isize * self.strides.0 + rect.left as isize * self.strides.1;
        Self { shape: rect.shape(), cached: self.cached.map(|cached| cached.part(rect)), ..self.advanced(elements) }
    }

    /// The elements that are broadcast to this part of a larger matrix. An axis of length 1 keeps that length, even for
    /// an empty part.
    #[doc(hidden)]
    pub fn broadcast_part(self, rect: Rect) -> Self {
        let length = |own: usize, of_part: usize| if own == 1 { 1 } else { of_part };
        let (rows, cols) = (length(self.shape.0, rect.rows), length(self.shape.1, rect.cols));
        self.part(Rect { rows, cols, ..rect }.broadcast_from(self.shape))
    }

    /// The same view, moved `elements` further on in its storage.
    pub(super) fn advanced(self, elements: isize) -> Self {
        let bytes = elements * self.dtype.size() as isize;
        let storage = match self.storage {
            Storage::Pageable(address) => Storage::Pageable(address.wrapping_add_signed(bytes)),
            Storage::Pinned(address) => Storage::Pinned(address.plus(bytes as usize)),
            Storage::File(file, offset) => Storage::File(file, offset.wrapping_add_signed(bytes)),
            Storage::Source(source, offset) => Storage::Source(source, offset.wrapping_add_signed(bytes)),
            Storage::Resident(memory, address) => Storage::Resident(memory, address.wrapping_add_signed(bytes)),
            Storage::Unwritten => Storage::Unwritten,
        };
        Self { storage, cached: None, ..self }
    }

    /// `count` rows of a file or of the host's memory, from `first` on and `step` apart.
    #[doc(hidden)]
    pub fn stepped_rows(self, first: usize, count: usize, step: isize) -> Self {
        assert!(step == 1 || !matches!(self.storage, Storage::Resident(..)));
        assert_steps_inside(first, count, step, self.shape.0);
        let start = self.part(Rect { top: if count == 0 { 0 } else { first }, left: 0, rows: 0, cols: self.shape.1 });
        let step = if count > 1 { step } else { 1 };
        // The device reaches only rows that follow one another.
        let storage = match start.storage {
            Storage::Pinned(address) if step != 1 => Storage::Pageable(address.on_host()),
            storage => storage,
        };
        let (strides, cached) = ((self.strides.0 * step, self.strides.1), start.cached.filter(|_| step == 1));
        Self { storage, shape: (count, self.shape.1), strides, cached, ..start }
    }

    /// The transpose if `flip` is true, and otherwise the matrix as it is.
    #[doc(hidden)]
    pub fn transposed_if(self, flip: bool) -> Self {
        if flip { self.t() } else { self }
    }

    /// The view or its transpose, whichever has its rows along the storage, and whether that is the transpose.
    #[doc(hidden)]
    pub fn as_stored(self) -> (Self, bool) {
        let flip = match (self.shape, self.strides) {
            ((1, 1), _) => false,
            // A vector is one row if its elements are adjacent, and else one column.
            ((1, _), (_, step)) => step != 1,
            ((_, 1), (step, _)) => step == 1,
            (_, (down, across)) => across != 1 && down.abs() < across.abs(),
        };
        (self.transposed_if(flip).with_plain_strides(), flip)
    }

    /// Gives each axis of length 1 the stride that it would have in a dense matrix. Such a stride reaches no other
    /// element.
    #[doc(hidden)]
    pub fn with_plain_strides(self) -> Self {
        let down = if self.shape.0 == 1 { self.shape.1 as isize } else { self.strides.0 };
        Self { strides: (down, if self.shape.1 == 1 { 1 } else { self.strides.1 }), ..self }
    }

    /// Names the matrix in a message, by its file or else by `name`, and gives its shape.
    #[doc(hidden)]
    pub fn describe(&self, name: &str) -> String {
        let (rows, cols) = self.shape;
        format!("{} ({rows} x {cols})", self.storage.name().unwrap_or(name.as_ref()).display())
    }
}

/// A matrix to write: in a slice, an `ndarray` array, pinned memory, device memory or a new file.
#[derive(Debug)]
pub struct ViewMut<'a> {
    view: View<'a>,
    exclusive: PhantomData<&'a mut ()>,
}

impl<'a> ViewMut<'a> {
    /// A matrix stored row by row. Fails unless the slice has exactly its elements.
    pub fn new<T: Element>(elements: &'a mut [T], rows: usize, cols: usize) -> Result<Self> {
        let length = elements.len();
        let array = ArrayViewMut2::from_shape((rows, cols), elements).ok().filter(|array| array.len() == length);
        array.map(Self::from).ok_or_else(|| wrong_length(length, rows, cols))
    }

    /// Claims the right to write a view's elements.
    ///
    /// # Safety
    /// The view's elements are distinct, may be written, and nothing else uses them during `'a`.
    #[doc(hidden)]
    pub unsafe fn exclusive(view: View<'a>) -> Self {
        Self { view, exclusive: PhantomData }
    }

    /// A matrix with no storage, which takes the place of the output file in a dry run.
    #[doc(hidden)]
    pub fn unwritten(dtype: DType, shape: (usize, usize)) -> Self {
        // SAFETY: there is no memory behind it.
        unsafe { Self::exclusive(View::dense(Storage::Unwritten, dtype, shape)) }
    }

    /// The same matrix, to read.
    pub fn view(&self) -> View<'_> {
        self.view
    }

    /// The transpose. Nothing is moved.
    pub fn t(self) -> Self {
        Self { view: self.view.t(), ..self }
    }

    /// These rows and columns. Nothing is moved.
    ///
    /// # Panics
    /// If a range reaches outside the matrix, as slicing does.
    #[track_caller]
    pub fn slice(self, rows: impl RangeBounds<usize>, cols: impl RangeBounds<usize>) -> Self {
        Self { view: self.view.slice(rows, cols), ..self }
    }

    /// The same matrix, to write, for a shorter time. This view can be used again afterwards.
    pub fn reborrow(&mut self) -> ViewMut<'_> {
        ViewMut { view: self.view, exclusive: PhantomData }
    }

    /// The same matrix, to read, for as long as it is borrowed.
    pub fn into_view(self) -> View<'a> {
        self.view
    }
}

fn strided<'a, T: Element>(first: *const T, (rows, cols): (usize, usize), strides: &[isize]) -> View<'a> {
    let (rows, cols) = (Axis { length: rows, stride: strides[0] }, Axis { length: cols, stride: strides[1] });
    // SAFETY: both callers pass the parts of a view of `ndarray`, which reaches only valid elements.
    unsafe { View::strided(Storage::Pageable(first as usize), T::DTYPE, rows, cols) }
}

impl<'a, T: Element> From<ArrayView2<'a, T>> for View<'a> {
    fn from(array: ArrayView2<'a, T>) -> Self {
        strided(array.as_ptr(), array.dim(), array.strides())
    }
}

impl<'a, T: Element> From<ArrayViewMut2<'a, T>> for ViewMut<'a> {
    fn from(mut array: ArrayViewMut2<'a, T>) -> Self {
        // SAFETY: `ndarray` promises the same of a mutable view, and this one is consumed.
        unsafe { Self::exclusive(strided(array.as_mut_ptr(), array.dim(), array.strides())) }
    }
}

impl fmt::Debug for View<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} of {}", self.describe("View"), self.dtype)
    }
}

/// Panics unless `count` indices, from `first` on and `step` apart, are all below `length`.
pub(super) fn assert_steps_inside(first: usize, count: usize, step: isize, length: usize) {
    let last = ((count as i128 - 1) * step as i128).saturating_add(first as i128);
    assert!(count == 0 || (first < length && (0..length as i128).contains(&last)), "the slice is outside the axis");
}

fn wrong_length(length: usize, rows: usize, cols: usize) -> Error {
    Error::new(ErrorKind::Shape, format!("a slice of {length} elements is not a {rows} x {cols} matrix"))
}

/// Resolves a range of indices along an axis of this length, and panics if it reaches outside the axis.
#[track_caller]
pub fn within(range: impl RangeBounds<usize>, length: usize) -> Range<usize> {
    let start = match range.start_bound() {
        Bound::Included(&first) => first,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => length,
    };
    assert!(start <= end && end <= length, "the range {start}..{end} is outside 0..{length}");
    start..end
}
