//! Has the host's threads copy files and pageable memory to and from the pinned ring.

use super::{Addresses, StagingThreads, mapping, threads::Scope};
use crate::matrix::{Stores, View, claim};
use crate::plan::{Lane, PerLane, Step};
use crate::{Error, ErrorKind, Result};
use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{ops::Range, slice};

/// A step is cut into pieces of this size, so that several threads share it. A piece fits in one core's own cache.
const PIECE_BYTES: usize = 512 << 10;

/// The runner's own thread copies up to this many bytes, because waking another thread would take longer.
const MOST_BYTES_IN_PLACE: usize = 128 << 10;

/// Gives `work` the staging lanes. When this returns, every piece has ended or been given up.
pub fn scope<R>(threads: &StagingThreads, addresses: &Addresses, work: impl FnOnce(Staging) -> R) -> R {
    let (abandoned, (sender, ended), origin) = (&AtomicBool::new(false), mpsc::channel(), Instant::now());
    threads.scope(|threads| {
        work(Staging { threads, addresses, abandoned, origin, sender, ended, lanes: PerLane::default() })
    })
}

pub struct Staging<'a, 'scope> {
    threads: &'a Scope<'scope>,
    addresses: &'scope Addresses<'scope>,
    abandoned: &'scope AtomicBool,
    origin: Instant,
    sender: Sender<PieceEnded>,
    ended: Receiver<PieceEnded>,
    lanes: PerLane<InFlight>,
}

#[derive(Default)]
struct InFlight {
    /// For each step, the number of its pieces that have yet to end, and the time that its ended pieces span.
    steps: VecDeque<(usize, Range<f64>)>,
    retired: usize,
}

struct PieceEnded {
    lane: Lane,
    step: usize,
    seconds: Range<f64>,
    outcome: Result<()>,
}

impl<'scope> Staging<'_, 'scope> {
    /// Starts a read or a write.
    ///
    /// # Safety
    /// Nothing else touches what the step writes, or writes what it reads, until it is retired or the scope ends.
    pub unsafe fn submit(&mut self, step: &Step) {
        let (Step::Read { operand, part, to: slot } | Step::Write { from: slot, operand, part }) = *step else {
            unreachable!("this is a step for a stream");
        };
        let (lane, matrix) = (step.lane(), self.addresses.operands[operand]);
        let is_one_piece = matrix.storage().prefers_large_reads() || (lane == Lane::Write && is_file(&matrix));
        let piece_bytes = if is_one_piece { slot.bytes() } else { PIECE_BYTES };
        let is_quick = !is_file(&matrix) && slot.bytes() <= MOST_BYTES_IN_PLACE;
        // The ring stays in the cache only while one copy is all that passes through there.
        let is_alone = self.lanes[Lane::Write].steps.is_empty();
        let (stores, mut pieces) = (if is_alone { Stores::Cached } else { Stores::NonTemporal }, 0);
        for piece in part.pieces(piece_bytes / slot.element_size) {
            let (elements, buffer) = (matrix.part(part.place(piece)), slot.part(piece));
            let (start, may_be_mapped) = (self.addresses.pinned(buffer).on_host(), self.addresses.writes_a_mapping);
            let output = self.addresses.outputs[operand].map(|output| output.part(part.place(piece)));
            // SAFETY: a piece of a dense slot is contiguous, no two pieces overlap, and the caller promises the rest.
            self.spawn(lane, is_quick, move || unsafe {
                if may_be_mapped {
                    mapping::populate(elements, lane == Lane::Write)?;
                }
                match lane {
                    Lane::Read => fill(slice::from_raw_parts_mut(start as *mut u8, buffer.bytes()), elements, stores),
                    _ => output
                        .expect("a plan stores only to its outputs")
                        .write_from(slice::from_raw_parts(start as *const u8, buffer.bytes())),
                }
            });
            pieces += 1;
        }
        self.lanes[lane].steps.push_back((pieces, f64::INFINITY..0.0));
    }

    /// Starts a piece of the step that is being submitted. A quick piece is done on this thread at once.
    fn spawn(&self, lane: Lane, is_quick: bool, copy: impl FnOnce() -> Result<()> + Send + 'scope) {
        let step = self.lanes[lane].retired + self.lanes[lane].steps.len();
        let (sender, abandoned, origin) = (self.sender.clone(), self.abandoned, self.origin);
        let work = move || {
            if !abandoned.load(Relaxed) {
                let start = origin.elapsed().as_secs_f64();
                let outcome = panic::catch_unwind(AssertUnwindSafe(copy))
                    .unwrap_or_else(|_| Err(Error::new(ErrorKind::Io, "a staging thread panicked")));
                // Nobody listens any more if the run has failed.
                sender.send(PieceEnded { lane, step, seconds: start..origin.elapsed().as_secs_f64(), outcome }).ok();
            }
        };
        match lane {
            _ if is_quick => work(),
            Lane::Write if self.addresses.outputs.iter().flatten().any(|output| is_file(output)) => {
                self.threads.spawn_file_write(work)
            }
            _ => self.threads.spawn(work),
        }
    }

    /// Takes note of the pieces that have ended, after waiting up to `patience` for the first.
    pub fn collect(&mut self, patience: Duration) -> Result<()> {
        for piece in self.ended.recv_timeout(patience).into_iter().chain(self.ended.try_iter()) {
            piece.outcome?;
            let lane = &mut self.lanes[piece.lane];
            let (left, seconds) = &mut lane.steps[piece.step - lane.retired];
            *left -= 1;
            *seconds = seconds.start.min(piece.seconds.start)..seconds.end.max(piece.seconds.end);
        }
        Ok(())
    }

    /// If the lane's oldest step has ended, forgets it and says when it ran.
    pub fn retire(&mut self, lane: Lane) -> Option<Range<f64>> {
        let lane = &mut self.lanes[lane];
        lane.steps.front().filter(|(left, _)| *left == 0)?;
        lane.retired += 1;
        lane.steps.pop_front().map(|(_, seconds)| seconds)
    }
}

impl Drop for Staging<'_, '_> {
    fn drop(&mut self) {
        self.abandoned.store(true, Relaxed);
    }
}

fn fill(piece: &mut [u8], elements: View, stores: Stores) -> Result<()> {
    if is_file(&elements) {
        claim(piece);
    }
    elements.read_into(piece, stores)
}

fn is_file(view: &View) -> bool {
    view.storage().is_file_like()
}
