//! Typed matrices that own their memory.

use super::allocation::{Allocation, Method};
use super::{Context, Device, HostSpace, Mapped, Pinned, Region, Registered};
use crate::matrix::result_bytes;
use crate::{Element, Result, View, ViewMut};
use std::{fmt, marker::PhantomData, mem, slice};

/// A dense, row-major matrix of `T` in the memory space `S`. It counts towards none of an engine's budgets.
///
/// Pageable memory needs no buffer: see [`Region::pageable`].
pub struct Buffer<T, S> {
    memory: Allocation,
    /// The elements of a registered buffer. They are dropped after `memory` has unpinned them.
    registered: Vec<T>,
    shape: (usize, usize),
    space: PhantomData<S>,
}

impl<T: Element> Buffer<T, Device> {
    /// `cuMemAlloc`, and `cuMemFree` when it is dropped. The elements may hold anything; on the emulator, floats are NaN.
    #[track_caller]
    pub fn device(context: &Context, rows: usize, cols: usize) -> Result<Self> {
        Self::allocate(context, Method::OnDevice, "device", (rows, cols))
    }
}

impl<T: Element> Buffer<T, Pinned> {
    /// `cuMemHostAlloc`, and `cuMemFreeHost` when it is dropped. The elements are zeros.
    #[track_caller]
    pub fn pinned(context: &Context, rows: usize, cols: usize) -> Result<Self> {
        Self::allocate(context, Method::ByDriver, "pinned", (rows, cols))
    }
}

impl<T: Element> Buffer<T, Mapped> {
    /// `cuMemHostAlloc` with `CU_MEMHOSTALLOC_DEVICEMAP`, and `cuMemHostGetDevicePointer`. The elements are zeros.
    ///
    /// With unified addressing the driver maps all pinned memory, so this costs no more than [`Buffer::pinned`]. The
    /// type says that kernels are meant to reach across PCIe.
    #[track_caller]
    pub fn mapped(context: &Context, rows: usize, cols: usize) -> Result<Self> {
        Self::allocate(context, Method::ByDriver, "mapped", (rows, cols))
    }

    /// As [`Buffer::mapped`], with `CU_MEMHOSTALLOC_WRITECOMBINED`. The CPU does not cache this memory, and so reads it very
    /// slowly.
    #[track_caller]
    pub fn write_combined(context: &Context, rows: usize, cols: usize) -> Result<Self> {
        Self::allocate(context, Method::WriteCombined, "write-combined", (rows, cols))
    }

    /// `mmap` of huge pages, and then `cuMemHostRegister`. The elements are zeros.
    ///
    /// An engine pins its memory in this way, which is several times faster than having the driver allocate it.
    #[track_caller]
    pub fn mapped_in_huge_pages(context: &Context, rows: usize, cols: usize) -> Result<Self> {
        Self::allocate(context, Method::InHugePages, "mapped", (rows, cols))
    }
}

impl<T: Element> Buffer<T, Registered> {
    /// `cuMemHostRegister` and `cuMemHostGetDevicePointer`: takes the elements out of `elements` and pins them where they are.
    /// If that fails, `elements` keeps them.
    ///
    /// Registering has a fixed cost, so it pays for a small buffer only if that is copied again and again. From a few
    /// MiB on, it can pay for a single copy.
    #[track_caller]
    pub fn registered(context: &Context, elements: &mut Vec<T>, rows: usize, cols: usize) -> Result<Self> {
        View::new(elements, rows, cols)?;
        result_bytes(T::DTYPE, (rows, cols))?;
        let start = elements.as_mut_ptr() as usize;
        // SAFETY: the vector moves in beside the registration, and its elements stay where they are until that has ended.
        let memory = unsafe { Allocation::register(&context.0, start..start + size_of_val(&elements[..])) }?;
        Ok(Self { memory, registered: mem::take(elements), shape: (rows, cols), space: PhantomData })
    }

    /// `cuMemHostUnregister`: gives the elements back as pageable memory.
    pub fn into_vec(self) -> Vec<T> {
        self.registered
    }
}

impl<T: Element, S> Buffer<T, S> {
    #[track_caller]
    fn allocate(context: &Context, method: Method, kind: &'static str, shape: (usize, usize)) -> Result<Self> {
        let memory = Allocation::new(&context.0, method, result_bytes(T::DTYPE, shape)?, kind)?;
        Ok(Self { memory, registered: Vec::new(), shape, space: PhantomData })
    }

    /// The whole matrix, for streams to read and write. The host can touch it again when no scope uses the region.
    pub fn region(&mut self) -> Region<'_, T, S> {
        // SAFETY: the memory holds the matrix in this space, and is borrowed exclusively.
        unsafe { Region::new(self.memory.region(self.shape.0, self.shape.1 * size_of::<T>())) }
    }

    /// The whole matrix, for an engine's operations to read. They use it as a pinned or a resident matrix.
    pub fn view(&self) -> View<'_> {
        // SAFETY: the memory holds the matrix, and a region, through which it could be written, would borrow `self`.
        unsafe { View::dense(self.memory.storage(), T::DTYPE, self.shape) }
    }

    /// The whole matrix, for an engine's operations to write.
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        // SAFETY: `self` is borrowed exclusively for as long as the view lives.
        unsafe { ViewMut::exclusive(self.view()) }
    }
}

impl<T: Element, S: HostSpace> Buffer<T, S> {
    /// The elements, row by row.
    pub fn as_slice(&self) -> &[T] {
        // SAFETY: the elements are aligned and initialised, and work in flight would borrow `self` exclusively.
        unsafe { slice::from_raw_parts(self.memory.on_host().cast(), self.shape.0 * self.shape.1) }
    }

    /// The elements, row by row.
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        // SAFETY: as in `as_slice`, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.memory.on_host().cast(), self.shape.0 * self.shape.1) }
    }
}

impl<T: Element, S> fmt::Debug for Buffer<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Buffer").field(&self.view()).finish()
    }
}
