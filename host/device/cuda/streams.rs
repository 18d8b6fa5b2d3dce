//! Three CUDA streams, with a pair of events around each command.
//!
//! The second event of a pair is what other streams wait for, and what the host polls. Together they time the command.

use super::{driver::Checked, modules::Modules, stream::CudaStream};
use crate::Result;
use crate::device::{Command, RawStream, Stream, Streams};
use cust::sys::{self, CUevent, CUresult, CUstream};
use std::{collections::VecDeque, ops::Range, ptr::null_mut};

/// Not cust's own events, which a wait consumes.
pub struct CudaStreams<'a> {
    queues: Vec<Queue<'a>>,
    origin: CUevent,
    all_events: Vec<CUevent>,
    spare_events: Vec<CUevent>,
}

struct Queue<'a> {
    stream: CudaStream<'a>,
    in_flight: VecDeque<[CUevent; 2]>,
    retired: u64,
}

impl<'a> CudaStreams<'a> {
    pub fn new(modules: &'a Modules) -> Result<Self> {
        let mut new = Self { queues: vec![], origin: null_mut(), all_events: vec![], spare_events: vec![] };
        for _ in 0..3 {
            new.queues.push(Queue { stream: CudaStream::new(modules)?, in_flight: VecDeque::new(), retired: 0 });
        }
        new.origin = new.record(new.queues[0].stream.handle)?;
        new.queues[0].stream.finish()?;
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
}

impl Streams for CudaStreams<'_> {
    unsafe fn submit(&mut self, command: Command, after: [u64; 3]) -> Result<()> {
        let own = command.stream() as usize;
        let stream = self.queues[own].stream.handle;
        for (queue, count) in self.queues.iter().zip(after).filter(|(queue, count)| *count > queue.retired) {
            let [_, end] = queue.in_flight[(count - queue.retired - 1) as usize];
            // SAFETY: both handles are ours, and the event has been recorded.
            unsafe { sys::cuStreamWaitEvent(stream, end, 0) }.or_cannot("order two streams")?;
        }
        let start = self.record(stream)?;
        // SAFETY: the caller's promise is the same.
        unsafe { command.enqueue(&self.queues[own].stream) }?;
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
    fn drop(&mut self) {
        self.queues.clear();
        for &event in &self.all_events {
            // SAFETY: the handle is ours, and is not used again.
            unsafe { sys::cuEventDestroy_v2(event) };
        }
    }
}

fn seconds_between(start: CUevent, end: CUevent) -> Result<f64> {
    let mut milliseconds = 0.0;
    // SAFETY: both events are ours, and the driver writes one number.
    unsafe { sys::cuEventElapsedTime(&mut milliseconds, start, end) }.or_cannot("time the work on the GPU")?;
    Ok(f64::from(milliseconds) / 1e3)
}
