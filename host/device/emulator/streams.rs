//! Streams that run their commands late, and in a seeded order that respects only the waits that were declared.
//!
//! A missing wait then gives a wrong result in a test, not in one run of a thousand on a GPU.

use super::{Emulator, limits, refusal};
use crate::Result;
use crate::device::{Command, Copy2d, Stream, Streams};
use std::{collections::VecDeque, ops::Range, time::Instant};

pub struct EmulatedStreams<'a> {
    emulator: &'a Emulator,
    queues: [Queue; 3],
    origin: Instant,
    random: fastrand::Rng,
    /// The stream that ran last.
    favourite: usize,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<(Command, [u64; 3])>,
    unretired: VecDeque<Range<f64>>,
    finished: u64,
}

impl<'a> EmulatedStreams<'a> {
    pub fn new(emulator: &'a Emulator) -> Self {
        let random = fastrand::Rng::with_seed(emulator.seed);
        Self { emulator, queues: Default::default(), origin: Instant::now(), random, favourite: 0 }
    }

    fn may_run(&self, stream: usize) -> bool {
        let is_met = |after: &[u64; 3]| self.queues.iter().zip(after).all(|(queue, &count)| queue.finished >= count);
        self.queues[stream].waiting.front().is_some_and(|(_, after)| is_met(after))
    }

    /// Mostly stays with one stream, because a race needs one to get well ahead of another.
    fn run_one(&mut self) -> Result<()> {
        if !self.may_run(self.favourite) || self.random.u8(..4) == 0 {
            let ready: Vec<usize> = (0..3).filter(|&stream| self.may_run(stream)).collect();
            self.favourite = self.random.choice(ready).ok_or_else(|| refusal("the streams wait for each other"))?;
        }
        let queue = &mut self.queues[self.favourite];
        let (command, _) = queue.waiting.pop_front().expect("it may run");
        let start = self.origin.elapsed().as_secs_f64();
        // Now, not when it was submitted: its memory may have been freed since.
        limits::check_command(self.emulator, &command)?;
        // SAFETY: the memory is valid, as just checked, and `submit`'s caller promised the rest.
        unsafe { execute(&command) }?;
        queue.unretired.push_back(start..self.origin.elapsed().as_secs_f64());
        queue.finished += 1;
        Ok(())
    }
}

impl Streams for EmulatedStreams<'_> {
    unsafe fn submit(&mut self, command: Command, after: [u64; 3]) -> Result<()> {
        self.queues[command.stream() as usize].waiting.push_back((command, after));
        Ok(())
    }

    fn retire(&mut self, stream: Stream) -> Result<Option<Range<f64>>> {
        let stream = stream as usize;
        while self.queues[stream].unretired.is_empty() && !self.queues[stream].waiting.is_empty() {
            self.run_one()?;
        }
        Ok(self.queues[stream].unretired.pop_front())
    }
}

/// # Safety
/// As for [`Streams::submit`].
unsafe fn execute(command: &Command) -> Result<()> {
    let each_row = |copy: &Copy2d, move_row: &dyn Fn(*mut u8, *mut u8)| {
        let (host, device) = (copy.host.start.on_host, copy.device.start.0);
        (0..copy.rows)
            .for_each(|row| move_row((host + row * copy.host.pitch) as _, (device + row * copy.device.pitch) as _));
        Ok(())
    };
    // SAFETY: the caller promises the memory, and that kernels are free of races between blocks.
    unsafe {
        match command {
            Command::Upload(copy) => each_row(copy, &|host, device| host.copy_to(device, copy.row_bytes)),
            Command::Download(copy) => each_row(copy, &|host, device| device.copy_to(host, copy.row_bytes)),
            Command::Launch { kernel, grid, words } => {
                simt::launch::emulate(kernel, grid.map(|blocks| blocks as u32), words).map_err(refusal)
            }
        }
    }
}
