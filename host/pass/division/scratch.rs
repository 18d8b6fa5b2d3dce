//! Host memory for the devices' partial results.

use crate::matrix::{Rect, Storage};
use crate::{DType, Error, ErrorKind, Result, View, ViewMut, Writable, base::size};
use memmap2::{MmapOptions, MmapRaw};

/// A matrix for each device's partial result, one after another. The pages take no memory until they are written.
pub struct Scratch {
    pages: MmapRaw,
    dtype: DType,
    shape: (usize, usize),
    count: usize,
}

impl Scratch {
    /// If one device's partial result would be larger than this, a pass divides in another way where it can.
    pub const LARGEST_PART_BYTES: usize = 2 << 30;

    /// Makes `count` matrices of zeros, each of this shape.
    pub fn new(count: usize, dtype: DType, shape: (usize, usize)) -> Result<Self> {
        let bytes = count * Rect::whole(shape).element_count() * dtype.size();
        let pages = MmapOptions::new().len(bytes.max(1)).map_anon().map_err(|cause| {
            let message =
                format!("cannot get {} of host memory for the devices' partial results: {cause}", size(bytes));
            Error::new(ErrorKind::Io, message).with_help("one device needs none")
        })?;
        // This is only a hint. Where it is refused, small pages do the same job more slowly.
        #[cfg(target_os = "linux")]
        pages.advise(memmap2::Advice::HugePage).ok();
        Ok(Self { pages: pages.into(), dtype, shape, count })
    }

    /// Each part's matrix, to read or to write.
    ///
    /// # Safety
    /// `self` outlives every use of the views, as it does in the [`Division`](super::Division) that holds them. Each view has
    /// one writer, which ends before anything reads that view.
    pub unsafe fn parts<'a>(&self) -> Vec<Writable<'a>> {
        // SAFETY: the caller's promise is the same.
        let (all, rows) = (unsafe { self.stacked() }, self.shape.0);
        (0..self.count).map(|part| all.slice(part * rows..(part + 1) * rows, ..)).collect()
    }

    /// All the parts, one below the other, as one matrix.
    ///
    /// # Safety
    /// As for [`Self::parts`].
    pub unsafe fn stacked<'a>(&self) -> Writable<'a> {
        let storage = Storage::Pageable(self.pages.as_mut_ptr() as usize);
        // SAFETY: the pages hold these elements, and the caller promises the rest.
        unsafe { ViewMut::exclusive(View::dense(storage, self.dtype, (self.count * self.shape.0, self.shape.1))) }
            .into()
    }
}
