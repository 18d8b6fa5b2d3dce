//! Inputs and outputs that come from outside Rust's types: arrays of other libraries, and sources.

use crate::device::{self, DeviceAddress};
use crate::matrix::{Array, Axis, PinnedAddress, Storage};
use crate::{DType, Engine, Error, ErrorKind, Input, Result, Source, View, ViewMut};

/// Where a [`RawArray`] lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// The array is in the host's memory. If another library has pinned it, the devices use it directly.
    Host,
    /// The array is on a GPU, in the GPU's primary context, which PyTorch, CuPy and the CUDA runtime use.
    ///
    /// The array has at most two axes, runs forwards, and has adjacent elements in each row or in each column.
    Gpu {
        /// A CUDA stream that may still be writing the array. Making an input or a view of the array waits for this stream,
        /// and for all the other streams of the primary context.
        stream: Option<usize>,
    },
}

/// An array that another library or language owns, described by its address.
///
/// ```
/// use tiled::{DType, Engine, RawArray, Request, Statistic};
///
/// let (engine, numbers, mut sums) = (Engine::builder().open()?, [1.0f32, 2.0, 3.0, 4.0], Vec::<f32>::new());
/// let raw = RawArray::dense(numbers.as_ptr().expose_provenance(), DType::F32, &[2, 2]);
/// // SAFETY: `numbers` has these elements, and outlives the request.
/// let input = unsafe { raw.input(Some(&engine)) }?;
/// engine.run(Request::reduce(input, [Statistic::Sum]).output_vec(&mut sums))?;
/// assert_eq!(sums, [10.0]);
/// # Ok::<(), tiled::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RawArray {
    /// The address of the element whose indices are all 0.
    pub address: usize,
    /// The type of the elements.
    pub dtype: DType,
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// For each axis, the distance from one index to the next, in elements.
    pub strides: Vec<isize>,
    /// Which memory the address belongs to.
    pub location: Location,
}

impl RawArray {
    /// An array in the host's memory whose elements are adjacent and in C order.
    pub fn dense(address: usize, dtype: DType, shape: &[usize]) -> Self {
        let strides = Axis::dense(shape).iter().map(|axis| axis.stride).collect();
        Self { address, dtype, shape: shape.into(), strides, location: Location::Host }
    }

    /// The array as an input of a request on `engine`.
    ///
    /// Without an engine, no driver is called, and pinned memory is not recognised. An array on a GPU is then good only
    /// for asking a request about its [results](crate::Request::results).
    ///
    /// # Safety
    /// There is a stride for each axis, and a stream that is named exists. Until the input's request has ended, every element can be read, and nothing but
    /// that request writes any. Without an engine, an array on a GPU is never given to a request that runs.
    pub unsafe fn input<'a>(&self, engine: Option<&'a Engine>) -> Result<Input<'a>> {
        // SAFETY: the caller promises the elements.
        let array = unsafe { Array::strided(self.storage(engine)?, self.dtype, self.axes()) };
        Ok(Input::of_array(array))
    }

    /// The array as a matrix to read. A vector is one row. With more than two axes, the array must be dense and in C order,
    /// and its first axis is the rows.
    ///
    /// # Safety
    /// As for [`Self::input`].
    pub unsafe fn view<'a>(&self, engine: Option<&'a Engine>) -> Result<View<'a>> {
        let not_dense = || Error::new(ErrorKind::Shape, "with more than two axes, a view must be dense and in C order");
        let [rows, cols] = self.matrix_axes().ok_or_else(not_dense)?;
        // SAFETY: the caller promises the elements that these strides lead to.
        Ok(unsafe { View::strided(self.storage(engine)?, self.dtype, rows, cols) })
    }

    /// The array as a matrix to write, with the rows and columns of [`Self::view`].
    ///
    /// # Safety
    /// As for [`Self::input`]. The elements are also distinct, and can be written. Nothing else uses them meanwhile, except
    /// that they may be the very same elements as an input of a copy or of an element-wise operation.
    pub unsafe fn view_mut<'a>(&self, engine: Option<&'a Engine>) -> Result<ViewMut<'a>> {
        // SAFETY: the caller promises the elements, and the right to write them.
        unsafe { self.view(engine).map(|view| ViewMut::exclusive(view)) }
    }

    fn axes(&self) -> Vec<Axis> {
        self.shape.iter().zip(&self.strides).map(|(&length, &stride)| Axis { length, stride }).collect()
    }

    /// The rows and the columns of the array as a matrix. More than two axes make a matrix only if they are dense.
    fn matrix_axes(&self) -> Option<[Axis; 2]> {
        let (axes, single) = (self.axes(), Axis { length: 1, stride: 0 });
        match axes[..] {
            [] => Some([single, single]),
            [cols] => Some([single, cols]),
            [rows, cols] => Some([rows, cols]),
            [rows, ..] => {
                let is_dense =
                    self.shape.contains(&0) || matches!(Axis::merged(&axes)[..], [] | [Axis { stride: 1, .. }]);
                let cols = Axis { length: self.shape[1..].iter().product(), stride: 1 };
                is_dense.then_some([Axis { stride: cols.length as isize, ..rows }, cols])
            }
        }
    }

    fn storage<'a>(&self, engine: Option<&'a Engine>) -> Result<Storage<'a>> {
        let ordinary = Storage::Pageable(self.address);
        match (engine, self.location) {
            (_, Location::Gpu { .. }) if self.shape.len() > 2 => {
                let message = format!("an array on a GPU may have two dimensions, not {}", self.shape.len());
                Err(Error::new(ErrorKind::Input, message).with_help("reshape it"))
            }
            (Some(engine), Location::Host) => Ok(self.pinned_address(engine).map_or(ordinary, Storage::Pinned)),
            (Some(engine), Location::Gpu { stream }) if !self.shape.contains(&0) => self.on_gpu(engine, stream),
            _ => Ok(ordinary),
        }
    }

    /// Finds out whether the array is pinned for all the engine's devices, at the same address for each.
    fn pinned_address(&self, engine: &Engine) -> Option<PinnedAddress> {
        let bytes = self.address..self.address + self.span_in_bytes()?;
        let mut on_each_device = engine.devices().map(|device| device.mapped(bytes.clone()));
        let mapped = on_each_device.next()?.filter(|&first| on_each_device.all(|other| other == Some(first)))?;
        // SAFETY: the driver has just said that the array is pinned, and where it is mapped.
        Some(unsafe { PinnedAddress::new(self.address, Some(mapped), device::identity(engine.device())) })
    }

    fn on_gpu<'a>(&self, engine: &'a Engine, stream: Option<usize>) -> Result<Storage<'a>> {
        let has_adjacent_elements = self.axes().iter().any(|axis| axis.stride == 1 && axis.length > 1);
        let is_vector = self.shape.iter().filter(|&&length| length > 1).count() < 2;
        for holder in engine.members.iter().map(|member| &member.device) {
            // SAFETY: the callers of `input` and `view_mut` promise that the stream exists.
            if !unsafe { holder.0.adopt(DeviceAddress(self.address), stream) }? {
                continue;
            }
            if self.span_in_bytes().is_none() || !(has_adjacent_elements || is_vector) {
                let message =
                    "an array on a GPU must run forwards, with adjacent elements in each row or in each column";
                return Err(Error::new(ErrorKind::Input, message).with_help("make it contiguous"));
            }
            return Ok(Storage::Resident(holder, self.address));
        }
        let message = format!("the array is on a GPU, and not on this call's device, {}", engine.device_name());
        Err(Error::new(ErrorKind::Input, message).with_help("give the array's own GPU as the device"))
    }

    /// The bytes from the first element to the end of the last. A device can copy the array only if it has such a span:
    /// it must be aligned, and run forwards in rows or columns that do not overlap.
    fn span_in_bytes(&self) -> Option<usize> {
        let mut axes = self.matrix_axes().filter(|_| self.address.is_multiple_of(self.dtype.size()))?;
        axes.sort_by_key(|axis| axis.stride);
        let elements = axes.into_iter().try_fold(1, |inner: usize, Axis { length, stride }| {
            let (steps, stride) = (length.checked_sub(1)?, usize::try_from(stride).ok()?);
            (steps == 0 || stride >= inner).then_some(stride * steps + inner)
        })?;
        Some(elements * self.dtype.size())
    }
}

impl<'a> Input<'a> {
    /// All of a [`Source`]. It fails if the source's shape has 2⁶² bytes or more.
    pub fn from_source(source: &'a dyn Source) -> Result<Self> {
        if source.dtype().bytes_of(source.shape()).is_none() {
            let message = format!("{:?} is not a shape of less than 2^62 bytes", source.shape());
            return Err(Error::new(ErrorKind::Shape, message));
        }
        Ok(Self::of_array(Array::of_source(source)))
    }
}
