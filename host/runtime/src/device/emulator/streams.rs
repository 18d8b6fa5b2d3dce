//! Streams that run their commands late, and in a seeded order that respects only the waits that were declared.
//!
//! A missing wait then gives a wrong result in a test, not in one run of a thousand on a GPU.

use super::{Emulator, limits, refusal};
use crate::Result;
use crate::device::{Command, RawCopy, RawEvent, RawStream, StreamRole, Streams};
use simt::launch::{Kernel, emulate, emulate_trusted};
use std::sync::atomic::Ordering::Relaxed;
use std::{collections::VecDeque, ops::Range, sync::LazyLock, time::Instant};

pub struct EmulatedStreams<'a> {
    emulator: &'a Emulator,
    queues: [Queue; StreamRole::COUNT],
    origin: Instant,
    random: fastrand::Rng,
    /// The stream that ran last.
    favourite: usize,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<(Command, [u64; StreamRole::COUNT])>,
    unretired: VecDeque<Range<f64>>,
    finished: u64,
}

impl<'a> EmulatedStreams<'a> {
    pub fn new(emulator: &'a Emulator) -> Self {
        let random = fastrand::Rng::with_seed(emulator.seed);
        Self { emulator, queues: Default::default(), origin: Instant::now(), random, favourite: 0 }
    }

    fn may_run(&self, stream: usize) -> bool {
        let is_met = |after: &[u64; StreamRole::COUNT]| {
            self.queues.iter().zip(after).all(|(queue, &count)| queue.finished >= count)
        };
        self.queues[stream].waiting.front().is_some_and(|(_, after)| is_met(after))
    }

    /// Mostly stays with one stream, because a race needs one to get well ahead of another.
    fn run_one(&mut self) -> Result<()> {
        if !self.may_run(self.favourite) || self.random.u8(..4) == 0 {
            let ready: Vec<usize> = (0..StreamRole::COUNT).filter(|&stream| self.may_run(stream)).collect();
            self.favourite = self.random.choice(ready).ok_or_else(|| refusal("the streams wait for each other"))?;
        }
        let queue = &mut self.queues[self.favourite];
        let (command, _) = queue.waiting.pop_front().expect("it may run");
        let start = self.origin.elapsed().as_secs_f64();
        // Now, not when it was submitted: its memory may have been freed since.
        limits::check_command(self.emulator, &command)?;
        // SAFETY: the memory is valid, as just checked, and `submit`'s caller promised the rest.
        unsafe { command.enqueue(&AtOnce(self.emulator)) }?;
        queue.unretired.push_back(start..self.origin.elapsed().as_secs_f64());
        queue.finished += 1;
        Ok(())
    }
}

impl Streams for EmulatedStreams<'_> {
    unsafe fn submit(&mut self, command: Command, after: [u64; StreamRole::COUNT]) -> Result<()> {
        self.queues[command.stream() as usize].waiting.push_back((command, after));
        Ok(())
    }

    fn retire(&mut self, stream: StreamRole) -> Result<Option<Range<f64>>> {
        let stream = stream as usize;
        while self.queues[stream].unretired.is_empty() && !self.queues[stream].waiting.is_empty() {
            self.run_one()?;
        }
        Ok(self.queues[stream].unretired.pop_front())
    }
}

/// Runs each command as it is given.
pub struct AtOnce<'a>(pub &'a Emulator);

impl RawStream for AtOnce<'_> {
    unsafe fn copy(&self, &RawCopy { from, to, rows, row_bytes }: &RawCopy) -> Result<()> {
        for row in 0..rows {
            let [from, to] = [from, to].map(|side| (side.address + row * side.pitch) as *mut u8);
            // SAFETY: the caller promises both sides.
            unsafe { from.copy_to(to, row_bytes) };
        }
        Ok(())
    }

    unsafe fn launch(&self, kernel: &'static Kernel, grid: [usize; 2], words: &[u64]) -> Result<()> {
        crate::device::check_tensor_maps(kernel, words)?;
        let run = if self.0.checks_global_races.load(Relaxed) { emulate } else { emulate_trusted };
        // SAFETY: the caller promises the memory, and that the kernel is free of races between blocks.
        unsafe { run(kernel, grid.map(|blocks| blocks as u32), words) }.map_err(refusal)
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }

    fn record(&self) -> Result<RawEvent> {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        Ok(RawEvent(ORIGIN.elapsed().as_nanos() as usize))
    }

    unsafe fn wait(&self, _: RawEvent) -> Result<()> {
        Ok(())
    }

    unsafe fn finish_until(&self, _: RawEvent) -> Result<()> {
        Ok(())
    }

    unsafe fn seconds_between(&self, start: RawEvent, end: RawEvent) -> Result<f64> {
        Ok((end.0 as f64 - start.0 as f64) / 1e9)
    }

    unsafe fn release(&self, _: RawEvent) {}
}
