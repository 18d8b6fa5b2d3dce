//! What an engine keeps between jobs, because pinning and allocating are slow.

use crate::base::{locked, size};
use crate::device::{Device, DeviceMemory, PinnedMemory};
use crate::{ErrorKind, Result, plan::Machine};
use std::sync::{Arc, Mutex};

/// The engine keeps a job's device memory only if it is at most one part in so many of the card. A larger job runs long
/// enough that allocating again costs it little.
const PARTS_OF_THE_CARD: usize = 64;

/// Without a given budget, a job may take the memory that is free, so whatever the engine keeps lowers the next job's budget.
/// The engine then keeps at most one part in so many of the free memory.
const PARTS_OF_WHAT_IS_FREE: usize = 8;

/// With a smaller ring than this, the driver's own staging is just as fast.
const SMALLEST_USEFUL_RING: usize = 1 << 20;

/// The pinned ring, which all the engine's devices share.
#[derive(Default)]
pub struct Kept {
    pub ring: Option<PinnedMemory>,
    pub limit: Option<PinningLimit>,
}

/// The limit that the engine keeps to after the driver has refused to pin a ring, as it does under WSL and in some containers.
#[derive(Clone)]
pub struct PinningLimit {
    /// The size of ring to try next. With `None`, the ring is ordinary memory.
    bytes: Option<usize>,
    cause: String,
}

impl PinningLimit {
    pub fn apply(&self, machine: &mut Machine) {
        match self.bytes {
            Some(bytes) => machine.pinned_budget = machine.pinned_budget.min(bytes - bytes % machine.host_page),
            None => (machine.zero_copy, machine.chooses_routes) = (false, false),
        }
    }

    pub fn notice(&self) -> String {
        match self.bytes {
            Some(bytes) => format!("{}; staging through at most {} instead", self.cause, size(bytes)),
            None => format!("{}; copying from unpinned memory instead, which is several times slower", self.cause),
        }
    }
}

impl Kept {
    /// Makes sure that the ring has at least this size. If the driver refuses to pin it, this lowers the limit and returns
    /// false, and the caller must plan again.
    pub fn grow_ring(&mut self, device: &Arc<dyn Device>, bytes: usize) -> Result<bool> {
        if self.ring.as_ref().map_or(0, PinnedMemory::bytes) >= bytes {
            self.ring.iter_mut().for_each(|ring| ring.poison(bytes));
            return Ok(true);
        }
        self.ring = None; // The old ring goes first, or both would be pinned at once.
        let pins = self.limit.as_ref().is_none_or(|limit| limit.bytes.is_some());
        match if pins { PinnedMemory::new(device, bytes) } else { PinnedMemory::unpinned(device, bytes) } {
            Ok(ring) => self.ring = Some(ring),
            Err(error) if error.kind() == ErrorKind::Device => {
                let smaller = Some(bytes / 4).filter(|&bytes| bytes >= SMALLEST_USEFUL_RING);
                let cause = self.limit.take().map_or_else(|| error.to_string(), |limit| limit.cause);
                self.limit = Some(PinningLimit { bytes: smaller, cause });
            }
            Err(error) => return Err(error),
        }
        Ok(self.ring.is_some())
    }

    pub fn pinned_bytes(&self) -> usize {
        self.ring.as_ref().filter(|ring| ring.start().mapped().is_some()).map_or(0, PinnedMemory::bytes)
    }
}

/// The device memory that the last job left on one device.
#[derive(Default)]
pub struct KeptMemory(Mutex<Option<DeviceMemory>>);

impl KeptMemory {
    /// Returns at least `bytes` of device memory. `free` is the free memory if the user has given no budget, and else `None`.
    ///
    /// Under a given budget, the kept allocation is reused only if it has exactly this size, because a larger allocation could
    /// exceed the budget. Otherwise a larger allocation is reused too, so the jobs of an iteration can all share one.
    pub fn take(&self, device: &Arc<dyn Device>, bytes: usize, free: Option<usize>) -> Result<Option<DeviceMemory>> {
        let suits = |memory: &DeviceMemory| memory.bytes() == bytes || (free.is_some() && memory.bytes() > bytes);
        let mut kept = locked(&self.0).take().filter(suits);
        kept.iter_mut().for_each(|memory| memory.poison(bytes));
        match kept {
            None if bytes > 0 => DeviceMemory::new(device, bytes).map(Some),
            kept => Ok(kept),
        }
    }

    /// Keeps a job's memory if it is small enough. `free` means the same as in [`Self::take`].
    pub fn keep(&self, device: &dyn Device, memory: Option<DeviceMemory>, free: Option<usize>) {
        let of_card = device.properties().memory_bytes / PARTS_OF_THE_CARD;
        let most = free.map_or(of_card, |free| of_card.min(free / PARTS_OF_WHAT_IS_FREE));
        *locked(&self.0) = memory.filter(|memory| memory.bytes() <= most);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLENTY: Option<usize> = Some(1 << 40);

    /// The size of the memory that a job of 1,000 bytes gets after a job of 4,000 bytes, under these budgets.
    fn bytes_of_second_job(first_free: Option<usize>, second_free: Option<usize>) -> usize {
        let engine = crate::Engine::builder().device(crate::DeviceChoice::Emulators(1)).open().unwrap();
        let (device, kept) = (engine.device(), KeptMemory::default());
        kept.keep(&**device, kept.take(device, 4000, first_free).unwrap(), first_free);
        kept.take(device, 1000, second_free).unwrap().unwrap().bytes()
    }

    #[test]
    fn a_larger_allocation_is_reused_only_where_no_budget_forbids_it_and_memory_is_plentiful() {
        assert_eq!(bytes_of_second_job(PLENTY, PLENTY), 4000);
        assert_eq!(bytes_of_second_job(None, None), 1000);
        assert_eq!(bytes_of_second_job(Some(5000), PLENTY), 1000);
    }
}
