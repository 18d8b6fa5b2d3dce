//! Copies between a view and a dense buffer.

use super::{Array, Element, Rect, Storage, Stores, View};
use crate::{Error, ErrorKind, Result, base::try_filled};
use ndarray::ArrayView2;

/// Only runs of at least this many bytes are announced to the disk. Shorter runs share their pages, and the system's
/// own read-ahead finds them.
const SHORTEST_ANNOUNCED_RUN: usize = 4096;

impl View<'_> {
    /// A copy of the elements, row by row. Fails unless `T` is the element type, or if the matrix's file has changed.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        if T::DTYPE != self.dtype() {
            let message = format!("{} holds {}, not {}", self.describe("the matrix"), self.dtype(), T::DTYPE);
            return Err(Error::new(ErrorKind::Input, message));
        }
        let elements = self.to_vec_of_same_size()?;
        self.storage().check_unchanged().map(|()| elements)
    }

    /// The bits of the elements, row by row, as any type of their size.
    #[doc(hidden)]
    pub fn to_vec_of_same_size<T: bytemuck::Pod>(self) -> Result<Vec<T>> {
        // Every verification reads through here.
        crate::base::cancellation_point()?;
        let (stored, flipped) = self.as_stored();
        let mut elements = try_filled(T::zeroed(), self.shape().0.saturating_mul(self.shape().1))?;
        stored.read_into(bytemuck::cast_slice_mut(&mut elements), Stores::Cached)?;
        if flipped {
            let array = ArrayView2::from_shape(stored.shape(), &elements).expect("the vector has this shape");
            let mut by_rows = try_filled(T::zeroed(), elements.len())?;
            by_rows.iter_mut().zip(array.t()).for_each(|(to, from)| *to = *from);
            return Ok(by_rows);
        }
        Ok(elements)
    }

    /// Fills `buffer` with the elements, row by row. `stores` applies only to a view of memory.
    #[doc(hidden)]
    pub fn read_into(self, buffer: &mut [u8], stores: Stores) -> Result<()> {
        let bytes = buffer.len();
        let (length, offsets) = self.runs(bytes);
        if let (Storage::File(file, _), Some(span_shape)) = (self.storage, self.span_shape()) {
            return self.gather(file, span_shape, buffer);
        }
        let mut runs = offsets.zip(buffer.chunks_exact_mut(length));
        match self.storage {
            Storage::File(file, start) => {
                if (SHORTEST_ANNOUNCED_RUN..bytes).contains(&length) {
                    self.runs(bytes).1.for_each(|offset| file.read_ahead(start.wrapping_add_signed(offset), length));
                }
                runs.try_for_each(|(offset, run)| file.read(start.wrapping_add_signed(offset), run))
            }
            Storage::Source(..) => Array::of_view(self, 2).read_into(buffer),
            Storage::Resident(memory, start) => {
                let mut runs = runs.map(|(offset, run)| (start.wrapping_add_signed(offset), run.as_mut_ptr()));
                // SAFETY: each run is elements of this view, and a part of the buffer. That is borrowed exclusively.
                unsafe { memory.copy_runs(&mut runs, length, true) }
            }
            _ if self.strides.1 != 1 => {
                self.read_strided(buffer);
                Ok(())
            }
            _ => {
                let start = self.address();
                let runs = runs.map(|(offset, run)| (start.wrapping_offset(offset).cast_const(), run.as_mut_ptr()));
                // SAFETY: each run is elements of this view, which its borrow keeps alive and unchanged.
                unsafe { stores.copy(runs, length) };
                Ok(())
            }
        }
    }

    /// Sets the elements from `buffer`, row by row.
    ///
    /// # Safety
    /// This is part of a `ViewMut`, and nothing else uses these elements meanwhile.
    pub(super) unsafe fn write_from(self, buffer: &[u8]) -> Result<()> {
        let (length, offsets) = self.runs(buffer.len());
        let mut runs = offsets.zip(buffer.chunks_exact(length));
        match self.storage {
            Storage::File(file, start) => {
                runs.try_for_each(|(offset, run)| file.write(start.wrapping_add_signed(offset), run))
            }
            Storage::Resident(memory, start) => {
                let mut runs = runs.map(|(offset, run)| (start.wrapping_add_signed(offset), run.as_ptr().cast_mut()));
                // SAFETY: each run is elements of this view, and a part of the buffer. The caller may write the elements.
                unsafe { memory.copy_runs(&mut runs, length, false) }
            }
            _ => {
                let start = self.address();
                let runs = runs.map(|(offset, run)| (run.as_ptr(), start.wrapping_offset(offset)));
                // SAFETY: each run is elements of this view, and the caller promises the right to write them.
                unsafe { Stores::NonTemporal.copy(runs, length) };
                Ok(())
            }
        }
    }

    /// Cuts the elements into runs of adjacent bytes. Returns the length of a run, and the offset of each from the
    /// first element.
    fn runs(self, buffer_bytes: usize) -> (usize, impl Iterator<Item = isize>) {
        let (whole, element_size, (down, across)) = (Rect::whole(self.shape()), self.dtype().size(), self.strides);
        assert_eq!(buffer_bytes, whole.element_count() * element_size, "the buffer has the view's size");
        let run = match (down, across) {
            (down, 1) if down == whole.cols as isize => whole.shape(),
            (_, 1) => (1, whole.cols),
            _ => (1, 1),
        };
        let start = move |run: Rect| (run.top as isize * down + run.left as isize * across) * element_size as isize;
        ((run.0 * run.1 * element_size).max(1), whole.tiles(run).map(start))
    }

    pub(super) fn address(self) -> *mut u8 {
        match self.storage {
            Storage::Pageable(address) => address as *mut u8,
            Storage::Pinned(address) => address.on_host() as *mut u8,
            _ => unreachable!("this view is not in the host's memory"),
        }
    }
}
