//! What an engine keeps between jobs, because pinning and allocating are slow.

use crate::base::{locked, size};
use crate::device::{Device, DeviceMemory, PinnedMemory};
use crate::{ErrorKind, Result, plan::Machine};
use std::sync::{Arc, Mutex};

/// The engine keeps a job's device memory only if it is at most one part in so many of the card. A larger job runs long
/// enough that allocating again costs it little.
const PARTS_OF_THE_CARD: usize = 64;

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
    /// Exactly so much device memory. It is the kept allocation, if that has the same size.
    pub fn take(&self, device: &Arc<dyn Device>, bytes: usize) -> Result<Option<DeviceMemory>> {
        let mut kept = locked(&self.0).take().filter(|memory| memory.bytes() == bytes);
        kept.iter_mut().for_each(DeviceMemory::poison);
        match kept {
            None if bytes > 0 => DeviceMemory::new(device, bytes).map(Some),
            kept => Ok(kept),
        }
    }

    pub fn keep(&self, device: &dyn Device, memory: Option<DeviceMemory>) {
        *locked(&self.0) =
            memory.filter(|memory| memory.bytes() <= device.properties().memory_bytes / PARTS_OF_THE_CARD);
    }
}
