//! The CUDA streams of a job, with a pair of events around each command.
//!
//! The second event of a pair is what other streams wait for, and what the host polls. Together they time the command.

use super::{Cuda, driver::Checked, stream::CudaStream};
use crate::Result;
use crate::device::{Command, StreamRole, Streams};
use cust::sys::{self, CUevent, CUresult, CUstream};
use std::{collections::VecDeque, ops::Range, time::Instant};

/// The streams of one job, in the order of their roles. They use the driver's events directly, because a wait consumes
/// one of cust's. Few jobs use the stream with priority, so it is added at its first command.
pub struct CudaStreams<'a> {
    gpu: &'a Cuda,
    queues: Vec<Queue<'a>>,
    made: Instant,
    /// The event before the first command, with its time on the host's clock.
    origin: Option<(CUevent, f64)>,
}

struct Queue<'a> {
    stream: CudaStream<'a>,
    in_flight: VecDeque<[CUevent; 2]>,
    retired: u64,
}

impl<'a> Queue<'a> {
    fn new(gpu: &'a Cuda, has_priority: bool) -> Result<Self> {
        Ok(Self { stream: CudaStream::new(gpu, has_priority)?, in_flight: VecDeque::new(), retired: 0 })
    }
}

impl<'a> CudaStreams<'a> {
    pub(super) fn new(gpu: &'a Cuda) -> Result<Self> {
        let queues = (0..StreamRole::Priority as usize).map(|_| Queue::new(gpu, false)).collect::<Result<_>>()?;
        Ok(Self { gpu, queues, made: Instant::now(), origin: None })
    }

    fn return_events(&self, events: impl IntoIterator<Item = CUevent>) {
        let origin = self.origin.map(|(event, _)| event);
        self.gpu.handles.return_events(events.into_iter().filter(|&event| Some(event) != origin));
    }
}

impl Streams for CudaStreams<'_> {
    unsafe fn submit(&mut self, command: Command, after: [u64; StreamRole::COUNT]) -> Result<()> {
        // The caller's progress function, or another device's part of the job, may have changed the thread's context.
        self.gpu.make_current()?;
        let own = command.stream() as usize;
        if own == self.queues.len() {
            self.queues.push(Queue::new(self.gpu, true)?);
        }
        let stream = self.queues[own].stream.handle;
        for (queue, count) in self.queues.iter().zip(after).filter(|(queue, count)| *count > queue.retired) {
            let [_, end] = queue.in_flight[(count - queue.retired - 1) as usize];
            // SAFETY: both handles are ours, and the event has been recorded.
            unsafe { sys::cuStreamWaitEvent(stream, end, 0) }.or_cannot("order two streams")?;
        }
        let [start, end] = [self.gpu.handles.event()?, self.gpu.handles.event()?];
        self.queues[own].in_flight.push_back([start, end]);
        self.origin.get_or_insert_with(|| (start, self.made.elapsed().as_secs_f64()));
        record(start, stream)?;
        // SAFETY: the caller's promise is the same.
        unsafe { command.enqueue(&self.queues[own].stream) }?;
        record(end, stream)
    }

    fn retire(&mut self, stream: StreamRole) -> Result<Option<Range<f64>>> {
        let Some(queue) = self.queues.get_mut(stream as usize) else { return Ok(None) };
        let Some((&[start, end], (origin, offset))) = queue.in_flight.front().zip(self.origin) else { return Ok(None) };
        // SAFETY: the event is ours.
        match unsafe { sys::cuEventQuery(end) } {
            CUresult::CUDA_ERROR_NOT_READY => return Ok(None),
            outcome => outcome.or_cannot("finish the work on the GPU")?,
        }
        // The driver gives an f32, so the length is taken from the pair itself, where it is precise.
        let Some(lasted) = seconds_between(start, end)? else { return Ok(None) };
        let Some(began) = seconds_between(origin, start)? else { return Ok(None) };
        queue.in_flight.pop_front();
        queue.retired += 1;
        self.return_events([start, end]);
        let began = (offset + began).max(0.0);
        Ok(Some(began..began + lasted))
    }
}

impl Drop for CudaStreams<'_> {
    fn drop(&mut self) {
        for Queue { stream, in_flight, .. } in std::mem::take(&mut self.queues) {
            drop(stream);
            self.return_events(in_flight.into_iter().flatten());
        }
        self.gpu.handles.return_events(self.origin.map(|(event, _)| event));
    }
}

/// The event happens when the stream has done all that it has been given so far.
fn record(event: CUevent, stream: CUstream) -> Result<()> {
    // SAFETY: both handles are ours. Waits that were queued on an earlier record of the event are not affected.
    unsafe { sys::cuEventRecord(event, stream) }.or_cannot("record an event")
}

/// The seconds from one event to another, or `None` until both have happened.
fn seconds_between(start: CUevent, end: CUevent) -> Result<Option<f64>> {
    let mut milliseconds = 0.0;
    // SAFETY: both events are ours, and the driver writes one number.
    match unsafe { sys::cuEventElapsedTime(&mut milliseconds, start, end) } {
        CUresult::CUDA_ERROR_NOT_READY => Ok(None),
        outcome => outcome.or_cannot("time the work on the GPU").map(|()| Some(f64::from(milliseconds) / 1e3)),
    }
}
