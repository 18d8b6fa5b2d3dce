//! One CUDA stream: copies, launches and events.

use super::bindings::{Textures, launch_bound};
use super::{Cuda, driver::Checked};
use crate::Result;
use crate::device::{RawCopy, RawEvent, RawStream, Side, arguments};
use cust::sys::{self, CUevent, CUmemorytype, CUstream};
use simt::launch::Kernel;
use std::ptr::null_mut;

/// A non-blocking stream, which cust's own type cannot be. Each method makes the context current, because the caller's
/// code may have made another context current since the last call.
pub struct CudaStream<'a> {
    gpu: &'a Cuda,
    pub handle: CUstream,
    textures: Textures,
}

impl<'a> CudaStream<'a> {
    pub(super) fn new(gpu: &'a Cuda, has_priority: bool) -> Result<Self> {
        Ok(Self { gpu, handle: gpu.handles.stream(has_priority)?, textures: Textures::default() })
    }
}

impl RawStream for CudaStream<'_> {
    unsafe fn copy(&self, copy: &RawCopy) -> Result<()> {
        self.gpu.make_current()?;
        let (to, from, bytes, stream) = (copy.to.address, copy.from.address, copy.rows * copy.row_bytes, self.handle);
        // SAFETY: the caller promises both sides.
        let outcome = unsafe {
            match (copy.is_flat(), copy.from.on_host, copy.to.on_host) {
                (false, ..) => sys::cuMemcpy2DAsync_v2(&describe(copy), stream),
                (true, true, _) => sys::cuMemcpyHtoDAsync_v2(to as u64, from as *const _, bytes, stream),
                (true, false, true) => sys::cuMemcpyDtoHAsync_v2(to as *mut _, from as u64, bytes, stream),
                (true, false, false) => sys::cuMemcpyDtoDAsync_v2(to as u64, from as u64, bytes, stream),
            }
        };
        outcome.or_cannot(if copy.to.on_host { "copy from the GPU" } else { "copy to the GPU" })
    }

    unsafe fn launch(&self, kernel: &'static Kernel, grid: [usize; 2], words: &[u64]) -> Result<()> {
        self.gpu.make_current()?;
        let function = self.gpu.modules.function(kernel)?;
        // The driver refuses a grid that is too large, so it must not wrap around to a small one.
        let [x, y, width, height, shared] = [grid[0], grid[1], kernel.block.0, kernel.block.1, kernel.shared_bytes]
            .map(|number| u32::try_from(number).unwrap_or(u32::MAX));
        let launch = |words: &[u64], tensor_maps: Option<&[u64]>| {
            let parameters = arguments(kernel, words).map(|(_, words)| words).chain(tensor_maps);
            let mut pointers: Vec<_> = parameters.map(|words| words.as_ptr() as *mut _).collect();
            let (arguments, extra) = (pointers.as_mut_ptr(), null_mut());
            // SAFETY: there is a pointer to each parameter's words, and the caller promises the rest.
            unsafe { sys::cuLaunchKernel(function, x, y, 1, width, height, 1, shared, self.handle, arguments, extra) }
                .or_cannot(&format!("launch {}", kernel.name))
        };
        // SAFETY: the caller's promise is the same.
        unsafe { launch_bound(self.gpu, (self.handle, &self.textures), kernel, words, launch) }
    }

    fn finish(&self) -> Result<()> {
        // Whatever fails, the wait is not skipped: buffers are freed after it.
        let is_current = self.gpu.make_current();
        // SAFETY: the handle is ours.
        unsafe { sys::cuStreamSynchronize(self.handle) }.or_cannot("finish the work on the GPU")?;
        // SAFETY: the stream has just finished, and its context is current.
        is_current.map(|()| unsafe { self.textures.destroy() })
    }

    fn record(&self) -> Result<RawEvent> {
        self.gpu.make_current()?;
        let event = self.gpu.handles.event()?;
        // SAFETY: both handles are ours.
        unsafe { sys::cuEventRecord(event, self.handle) }.or_cannot("record an event")?;
        Ok(RawEvent(event as usize))
    }

    unsafe fn wait(&self, event: RawEvent) -> Result<()> {
        self.gpu.make_current()?;
        // SAFETY: the stream is ours, and the caller promises the event.
        unsafe { sys::cuStreamWaitEvent(self.handle, event.0 as CUevent, 0) }.or_cannot("order two streams")
    }

    unsafe fn finish_until(&self, event: RawEvent) -> Result<()> {
        self.gpu.make_current()?;
        // SAFETY: the caller promises the event.
        unsafe { sys::cuEventSynchronize(event.0 as CUevent) }.or_cannot("finish the work on the GPU")
    }

    unsafe fn seconds_between(&self, start: RawEvent, end: RawEvent) -> Result<f64> {
        self.gpu.make_current()?;
        let mut milliseconds = 0.0;
        // SAFETY: the caller promises the events, and the driver writes one number.
        unsafe { sys::cuEventElapsedTime(&mut milliseconds, start.0 as CUevent, end.0 as CUevent) }
            .or_cannot("time the work on the GPU")?;
        Ok(f64::from(milliseconds) / 1e3)
    }

    unsafe fn release(&self, event: RawEvent) {
        self.gpu.handles.return_events([event.0 as CUevent]);
    }
}

impl Drop for CudaStream<'_> {
    fn drop(&mut self) {
        // An error here means that the context is lost, and then nothing is in flight either.
        self.finish().ok();
        self.gpu.handles.return_stream(self.handle);
    }
}

/// The driver reads only the address that each side's memory type names.
fn describe(&RawCopy { from, to, rows, row_bytes }: &RawCopy) -> sys::CUDA_MEMCPY2D {
    let space = |side: Side| match side.on_host {
        true => CUmemorytype::CU_MEMORYTYPE_HOST,
        false => CUmemorytype::CU_MEMORYTYPE_DEVICE,
    };
    sys::CUDA_MEMCPY2D {
        srcXInBytes: 0,
        srcY: 0,
        srcMemoryType: space(from),
        srcHost: from.address as *const _,
        srcDevice: from.address as u64,
        srcArray: null_mut(),
        srcPitch: from.pitch,
        dstXInBytes: 0,
        dstY: 0,
        dstMemoryType: space(to),
        dstHost: to.address as *mut _,
        dstDevice: to.address as u64,
        dstArray: null_mut(),
        dstPitch: to.pitch,
        WidthInBytes: row_bytes,
        Height: rows,
    }
}
