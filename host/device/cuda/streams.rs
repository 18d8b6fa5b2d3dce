//! Three CUDA streams, with a pair of events around each command.
//!
//! The second event of a pair is what other streams wait for, and what the host polls. Together they time the command.

use super::{driver::Checked, modules::Modules};
use crate::Result;
use crate::device::{Command, Copy2d, Stream, Streams, arguments};
use cust::sys::{self, CUevent, CUmemorytype, CUresult, CUstream};
use std::{collections::VecDeque, ops::Range, ptr::null_mut};

/// Not cust's own types, whose streams cannot be non-blocking and whose events are consumed by a wait. The raw handles
/// also keep this on the thread where the context is current.
pub struct CudaStreams<'a> {
    modules: &'a Modules,
    queues: Vec<Queue>,
    origin: CUevent,
    all_events: Vec<CUevent>,
    spare_events: Vec<CUevent>,
}

struct Queue {
    stream: CUstream,
    in_flight: VecDeque<[CUevent; 2]>,
    retired: u64,
}

impl<'a> CudaStreams<'a> {
    pub fn new(modules: &'a Modules) -> Result<Self> {
        let mut new = Self { modules, queues: vec![], origin: null_mut(), all_events: vec![], spare_events: vec![] };
        for _ in 0..3 {
            let (mut stream, flags) = (null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
            // SAFETY: the driver writes one handle.
            unsafe { sys::cuStreamCreate(&mut stream, flags) }.or_cannot("create a stream")?;
            new.queues.push(Queue { stream, in_flight: VecDeque::new(), retired: 0 });
        }
        let first = new.queues[0].stream;
        new.origin = new.record(first)?;
        // SAFETY: the stream was just made.
        unsafe { sys::cuStreamSynchronize(first) }.or_cannot("start a stream")?;
        Ok(new)
    }

    /// An event that happens when the stream has done all that it has been given so far.
    fn record(&mut self, stream: CUstream) -> Result<CUevent> {
        let mut event = self.spare_events.pop().unwrap_or(null_mut());
        if event.is_null() {
            // SAFETY: the driver writes one handle.
            unsafe { sys::cuEventCreate(&mut event, 0) }.or_cannot("create an event")?;
            self.all_events.push(event);
        }
        // SAFETY: both handles are ours. Waits that were queued on an earlier record of the event are not affected.
        unsafe { sys::cuEventRecord(event, stream) }.or_cannot("record an event")?;
        Ok(event)
    }

    /// # Safety
    /// As for [`Streams::submit`].
    unsafe fn enqueue(&self, command: &Command, stream: CUstream) -> Result<()> {
        match command {
            // SAFETY: the caller promises the memory.
            Command::Upload(copy) => unsafe { upload(copy, stream) }.or_cannot("copy to the GPU"),
            // SAFETY: the caller promises the memory.
            Command::Download(copy) => unsafe { download(copy, stream) }.or_cannot("copy from the GPU"),
            Command::Launch { kernel, grid, words } => {
                let function = self.modules.function(kernel)?;
                let mut pointers: Vec<_> =
                    arguments(kernel, words).map(|(_, words)| words.as_ptr() as *mut _).collect();
                // The driver refuses a grid that is too large, so it must not wrap around to a small one.
                let [x, y, width, height, shared] =
                    [grid[0], grid[1], kernel.block.0, kernel.block.1, kernel.shared_bytes]
                        .map(|number| u32::try_from(number).unwrap_or(u32::MAX));
                let (arguments, extra) = (pointers.as_mut_ptr(), null_mut());
                // SAFETY: there is a pointer to each parameter's words, and the caller promises the rest.
                unsafe { sys::cuLaunchKernel(function, x, y, 1, width, height, 1, shared, stream, arguments, extra) }
                    .or_cannot(&format!("launch {}", kernel.name))
            }
        }
    }
}

impl Streams for CudaStreams<'_> {
    unsafe fn submit(&mut self, command: Command, after: [u64; 3]) -> Result<()> {
        let own = command.stream() as usize;
        let stream = self.queues[own].stream;
        for (queue, count) in self.queues.iter().zip(after).filter(|(queue, count)| *count > queue.retired) {
            let [_, end] = queue.in_flight[(count - queue.retired - 1) as usize];
            // SAFETY: both handles are ours, and the event has been recorded.
            unsafe { sys::cuStreamWaitEvent(stream, end, 0) }.or_cannot("order two streams")?;
        }
        let start = self.record(stream)?;
        // SAFETY: the caller's promise is the same.
        unsafe { self.enqueue(&command, stream) }?;
        let end = self.record(stream)?;
        self.queues[own].in_flight.push_back([start, end]);
        Ok(())
    }

    fn retire(&mut self, stream: Stream) -> Result<Option<Range<f64>>> {
        let queue = &mut self.queues[stream as usize];
        let Some(&[start, end]) = queue.in_flight.front() else { return Ok(None) };
        // SAFETY: the event is ours.
        match unsafe { sys::cuEventQuery(end) } {
            CUresult::CUDA_ERROR_NOT_READY => return Ok(None),
            outcome => outcome.or_cannot("finish the work on the GPU")?,
        }
        // The driver gives an f32, so the length is taken from the pair itself, where it is precise.
        let (began, lasted) = (seconds_between(self.origin, start)?, seconds_between(start, end)?);
        queue.in_flight.pop_front();
        queue.retired += 1;
        self.spare_events.extend([start, end]);
        Ok(Some(began..began + lasted))
    }
}

impl Drop for CudaStreams<'_> {
    /// An error here means that the context is lost, and then nothing is in flight either.
    fn drop(&mut self) {
        // SAFETY: the handles are ours, and are not used again.
        unsafe {
            for queue in &self.queues {
                sys::cuStreamSynchronize(queue.stream);
                sys::cuStreamDestroy_v2(queue.stream);
            }
            for &event in &self.all_events {
                sys::cuEventDestroy_v2(event);
            }
        }
    }
}

fn seconds_between(start: CUevent, end: CUevent) -> Result<f64> {
    let mut milliseconds = 0.0;
    // SAFETY: both events are ours, and the driver writes one number.
    unsafe { sys::cuEventElapsedTime(&mut milliseconds, start, end) }.or_cannot("time the work on the GPU")?;
    Ok(f64::from(milliseconds) / 1e3)
}

unsafe fn upload(copy: &Copy2d, stream: CUstream) -> CUresult {
    let (host, device) = (copy.host.start.on_host as *const _, copy.device.start.0 as u64);
    // SAFETY: the caller promises both sides.
    unsafe {
        match copy.is_flat() {
            true => sys::cuMemcpyHtoDAsync_v2(device, host, copy.rows * copy.row_bytes, stream),
            false => sys::cuMemcpy2DAsync_v2(&describe(copy, true), stream),
        }
    }
}

unsafe fn download(copy: &Copy2d, stream: CUstream) -> CUresult {
    let (host, device) = (copy.host.start.on_host as *mut _, copy.device.start.0 as u64);
    // SAFETY: the caller promises both sides.
    unsafe {
        match copy.is_flat() {
            true => sys::cuMemcpyDtoHAsync_v2(host, device, copy.rows * copy.row_bytes, stream),
            false => sys::cuMemcpy2DAsync_v2(&describe(copy, false), stream),
        }
    }
}

/// The driver reads only the address that each side's memory type names.
fn describe(copy: &Copy2d, to_device: bool) -> sys::CUDA_MEMCPY2D {
    let host = (CUmemorytype::CU_MEMORYTYPE_HOST, copy.host.pitch);
    let device = (CUmemorytype::CU_MEMORYTYPE_DEVICE, copy.device.pitch);
    let (from, to) = if to_device { (host, device) } else { (device, host) };
    sys::CUDA_MEMCPY2D {
        srcXInBytes: 0,
        srcY: 0,
        srcMemoryType: from.0,
        srcHost: copy.host.start.on_host as *const _,
        srcDevice: copy.device.start.0 as u64,
        srcArray: null_mut(),
        srcPitch: from.1,
        dstXInBytes: 0,
        dstY: 0,
        dstMemoryType: to.0,
        dstHost: copy.host.start.on_host as *mut _,
        dstDevice: copy.device.start.0 as u64,
        dstArray: null_mut(),
        dstPitch: to.1,
        WidthInBytes: copy.row_bytes,
        Height: copy.rows,
    }
}
