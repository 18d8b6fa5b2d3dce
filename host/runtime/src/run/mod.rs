//! Carries out a plan.
//!
//! One thread deals the steps out to the lanes and polls for their ends. It never blocks on any one lane, so a slow
//! disk does not hold up the uploads, and a failure anywhere stops everything. Streams wait for each other on the
//! device; a wait between a stream and the host's threads is kept here, by holding the step back.

mod addresses;
pub mod mapping;
pub mod prefault;
mod races;
mod staging;
mod threads;
mod timeline;

pub use addresses::Addresses;
pub use races::RaceCheck;
pub use threads::StagingThreads;
pub use timeline::{Span, Timeline};

use crate::Result;
use crate::device::{Device, StreamRole, Streams};
use crate::plan::{After, Lane, MOST_UNFINISHED_STEPS, PerLane, Plan, Step, Waits};
use staging::Staging;
use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

const STREAMS: [(Lane, StreamRole); StreamRole::COUNT] = [
    (Lane::Upload, StreamRole::Upload),
    (Lane::Compute, StreamRole::Compute),
    (Lane::Download, StreamRole::Download),
    (Lane::Priority, StreamRole::Priority),
];

/// How many steps of the plan are read ahead. Uploads must be able to pass all the pieces of a large block's download.
const MOST_WAITING: usize = MOST_UNFINISHED_STEPS - MOST_IN_FLIGHT;

/// While the plan is read ahead, the lanes are polled after this many steps. Otherwise they would stand still for
/// milliseconds.
const STEPS_PER_POLL: usize = 16;

/// How many steps one lane may have issued and not finished. A driver blocks the caller when its own queue is full.
const MOST_IN_FLIGHT: usize = 64;

/// How long the thread spins after a step has ended, unless the staging threads need its core. After that it naps. A nap
/// lasts at least 0.1 ms in practice, which would show in a job of short kernels.
const SPIN: Duration = Duration::from_millis(2);
const NAP: Duration = Duration::from_micros(50);

/// Runs a plan. When this returns, with or without an error, nothing is in flight.
///
/// `dropped_waits` is for tests. On the emulator, steps in its first lane then do not wait for steps in its second. A step
/// that would race is refused before it starts. A GPU ignores it.
///
/// # Safety
/// The plan was made for these operands, and `addresses` has the memory that its outline asks for. Nothing else
/// uses the outputs meanwhile.
/// Each kernel is the engine's or has been loaded from its PTX, stays inside its tiles, and is free of races.
pub unsafe fn run(
    device: &dyn Device,
    threads: &StagingThreads,
    addresses: &Addresses,
    plan: &dyn Plan,
    dropped_waits: Option<(Lane, Lane)>,
    timeline: &mut Timeline,
) -> Result<()> {
    let streams = device.streams()?;
    staging::scope(threads, addresses, |staging| {
        let mut runner = Runner {
            device,
            streams,
            staging,
            addresses,
            timeline,
            lanes: PerLane::default(),
            last_end: Instant::now(),
        };
        let (mut waits, mut planned) = (Waits::new(addresses.operands, addresses.outputs), 0usize);
        let mut race_check = device.properties().emulated.then(RaceCheck::default);
        plan.steps(&mut |step| {
            let (lane, mut after) = (step.lane(), waits.before(&step));
            if let Some(race_check) = &mut race_check {
                if let Some((_, awaited)) = dropped_waits.filter(|&(waiting, _)| waiting == lane) {
                    after[awaited] = 0;
                }
                race_check.add(addresses, &step, after)?;
            }
            runner.lanes[lane].waiting.push_back((step, after));
            runner.issue(lane)?;
            planned += 1;
            if planned.is_multiple_of(STEPS_PER_POLL) {
                runner.poll(Duration::ZERO)?;
            }
            while runner.count(|lane| lane.waiting.len()) >= MOST_WAITING {
                runner.advance()?;
            }
            Ok(())
        })?;
        while runner.count(|lane| lane.waiting.len() + lane.in_flight.len()) > 0 {
            runner.advance()?;
        }
        Ok(())
    })
}

#[derive(Default)]
struct LaneState {
    waiting: VecDeque<(Step, After)>,
    in_flight: VecDeque<Step>,
    retired: u64,
}

struct Runner<'a, 'scope, 'watch> {
    device: &'a dyn Device,
    streams: Box<dyn Streams + 'a>,
    staging: Staging<'a, 'scope>,
    addresses: &'a Addresses<'a>,
    timeline: &'a mut Timeline<'watch>,
    lanes: PerLane<LaneState>,
    /// When a step last ended.
    last_end: Instant,
}

impl Runner<'_, '_, '_> {
    fn count(&self, steps: impl Fn(&LaneState) -> usize) -> usize {
        Lane::ALL.into_iter().map(|lane| steps(&self.lanes[lane])).sum()
    }

    fn advance(&mut self) -> Result<()> {
        self.issue_all()?;
        let is_staging = [Lane::Read, Lane::Write].iter().any(|&lane| !self.lanes[lane].in_flight.is_empty());
        self.poll(if !is_staging && self.last_end.elapsed() < SPIN { Duration::ZERO } else { NAP })
    }

    /// Retires the steps that have ended, after waiting up to `patience` for a staging thread, and issues what they held back.
    fn poll(&mut self, patience: Duration) -> Result<()> {
        self.staging.collect(patience)?;
        for lane in Lane::ALL {
            while let Some(seconds) = self.retire(lane)? {
                let step = self.lanes[lane].in_flight.pop_front().expect("only an issued step ends");
                self.lanes[lane].retired += 1;
                self.timeline.record(&step, seconds)?;
                self.last_end = Instant::now();
            }
        }
        self.issue_all()
    }

    fn issue_all(&mut self) -> Result<()> {
        Lane::ALL.into_iter().try_for_each(|lane| self.issue(lane))
    }

    fn retire(&mut self, lane: Lane) -> Result<Option<Range<f64>>> {
        match STREAMS.iter().find(|(own, _)| *own == lane) {
            Some(&(_, stream)) => self.streams.retire(stream),
            None => Ok(self.staging.retire(lane)),
        }
    }

    fn issue(&mut self, lane: Lane) -> Result<()> {
        while self.may_issue(lane) {
            let (step, after) = self.lanes[lane].waiting.pop_front().expect("there is a step to issue");
            if let Step::Launch { kernel, .. } = step {
                // The first use compiles the kernel. Doing that here keeps the time out of the step's own.
                // SAFETY: `run`'s caller promises that the kernel is the engine's, or has been loaded.
                unsafe { self.device.load(kernel) }?;
            }
            // SAFETY: `run`'s caller promises the memory and the waits. Those on streams go with the command, and
            // `may_issue` has seen to the others.
            unsafe {
                match self.addresses.command(&step) {
                    Some(command) => self.streams.submit(command, STREAMS.map(|(lane, _)| after[lane]))?,
                    None => self.staging.submit(&step),
                }
            }
            self.lanes[lane].in_flight.push_back(step);
        }
        Ok(())
    }

    fn may_issue(&self, lane: Lane) -> bool {
        let own = &self.lanes[lane];
        let Some((_, after)) = own.waiting.front() else { return false };
        own.in_flight.len() < MOST_IN_FLIGHT
            && Lane::ALL.into_iter().all(|other| {
                let LaneState { retired, in_flight, .. } = &self.lanes[other];
                let device_can_wait = lane.is_stream() && other.is_stream();
                after[other] <= retired + if device_can_wait { in_flight.len() as u64 } else { 0 }
            })
    }
}
