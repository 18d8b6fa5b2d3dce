//! Streams and events are kept for the next job: making them takes longer than a small job does.

use super::driver::Checked;
use crate::Result;
use crate::base::locked;
use cust::sys::{self, CUevent, CUstream};
use std::ptr::null_mut;
use std::sync::Mutex;

/// A lower number is a higher priority, and an ordinary stream has 0.
const HIGH_PRIORITY: i32 = -1;

/// The streams and events of one context, kept by their addresses. They end with the context, which must be current for
/// each call.
#[derive(Default)]
pub struct Handles {
    /// The streams in the order in which they were made, each with whether it is idle.
    streams: Mutex<Vec<(usize, bool)>>,
    streams_with_priority: Mutex<Vec<(usize, bool)>>,
    idle_events: Mutex<Vec<usize>>,
}

impl Handles {
    /// A stream that does not wait for the default stream.
    ///
    /// It is the oldest idle stream, so each stream has the same role in every job. A timed event on a stream that last
    /// uploaded waits behind another stream's uploads, and would hold up a download that follows it.
    pub fn stream(&self, has_priority: bool) -> Result<CUstream> {
        let mut streams = locked(if has_priority { &self.streams_with_priority } else { &self.streams });
        if let Some((stream, is_idle)) = streams.iter_mut().find(|(_, is_idle)| *is_idle) {
            *is_idle = false;
            return Ok(*stream as CUstream);
        }
        let (mut stream, flags) = (null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
        // SAFETY: the driver writes one handle.
        let outcome = unsafe {
            match has_priority {
                true => sys::cuStreamCreateWithPriority(&mut stream, flags, HIGH_PRIORITY),
                false => sys::cuStreamCreate(&mut stream, flags),
            }
        };
        outcome.or_cannot("create a stream")?;
        streams.push((stream as usize, false));
        Ok(stream)
    }

    pub fn event(&self) -> Result<CUevent> {
        let mut event = locked(&self.idle_events).pop().map_or(null_mut(), |idle| idle as CUevent);
        if event.is_null() {
            // SAFETY: the driver writes one handle.
            unsafe { sys::cuEventCreate(&mut event, 0) }.or_cannot("create an event")?;
        }
        Ok(event)
    }

    /// Takes back a stream that has finished its work.
    pub fn return_stream(&self, stream: CUstream) {
        for streams in [&self.streams, &self.streams_with_priority] {
            locked(streams).iter_mut().for_each(|(own, is_idle)| *is_idle |= *own == stream as usize);
        }
    }

    pub fn return_events(&self, events: impl IntoIterator<Item = CUevent>) {
        locked(&self.idle_events).extend(events.into_iter().map(|event| event as usize));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streams_keep_their_roles_in_whatever_order_they_are_returned() {
        let handles = Handles { streams: Mutex::new(vec![(30, true), (10, true), (20, true)]), ..Default::default() };
        for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0], [0, 1, 2]] {
            let taken = [(); 3].map(|()| handles.stream(false).unwrap());
            assert_eq!(taken.map(|stream| stream as usize), [30, 10, 20]);
            order.into_iter().for_each(|role| handles.return_stream(taken[role]));
        }
    }
}
