//! The budgets that follow from an engine's settings and its device.

use super::{Builder, DeviceBudget, Engine};
use crate::device::Device;
use crate::plan::Machine;
use crate::{Advice, Error, ErrorKind, Result, Route};

const DEFAULT_PINNED_BYTES: usize = 256 << 20;

/// Left free on a GPU, for kernels' code and for the page tables of pinned memory.
const RESERVE_BYTES: usize = 256 << 20;

/// What a context takes of the card, at most.
const CONTEXT_BYTES: usize = 768 << 20;

impl Engine {
    /// As [`Builder::machine`], for the device with this index.
    pub(super) fn machine(&self, settings: &Builder, index: usize) -> Result<(usize, Machine)> {
        settings.machine_among(&**self.device_at(index), self.sharers(index))
    }
}

impl Builder {
    /// The budget in force, and the device as a planner may use it.
    pub(crate) fn machine(&self, device: &dyn Device) -> Result<(usize, Machine)> {
        self.machine_among(device, 1)
    }

    /// The size to which the device rounds each allocation up.
    pub(super) fn granularity(&self, device: &dyn Device) -> usize {
        self.overrides.granularity.unwrap_or(device.properties().granularity)
    }

    /// As [`Self::machine`], for one of so many jobs that run on the device at once. They divide what it has.
    fn machine_among(&self, device: &dyn Device, sharers: usize) -> Result<(usize, Machine)> {
        let properties = device.properties();
        let free_bytes = (self.device_budget == DeviceBudget::WhatIsFree).then(|| device.free_bytes()).transpose()?;
        let budget = match self.device_budget {
            // The host still needs room for the ring, for results in memory, and for files on their way.
            DeviceBudget::WhatIsFree if properties.integrated => free_bytes.map_or(0, |free| free / 2 / sharers),
            DeviceBudget::WhatIsFree => free_bytes.map_or(0, |free| (free - RESERVE_BYTES.min(free / 2)) / sharers),
            DeviceBudget::Bytes(bytes) => bytes,
            DeviceBudget::ShareOfCard(share) => (properties.memory_bytes as f64 * share) as usize,
        };
        // A given budget is cut to the card and not to what is free, so that the plan, and with it every bit of the
        // result, does not depend on other processes. A small card has few multiprocessors, and so a small context.
        let overhead = (CONTEXT_BYTES + RESERVE_BYTES).min(properties.memory_bytes / 2);
        let card_bytes = properties.memory_bytes - overhead;
        let usable = budget.min(card_bytes / sharers);
        let (host_page, granularity) = (rustix::param::page_size(), self.granularity(device));
        let machine = Machine {
            arch: properties.arch,
            shared_bytes_per_block: self.overrides.shared_bytes_per_block.unwrap_or(properties.shared_bytes_per_block),
            shared_bytes_per_multiprocessor: properties.shared_bytes_per_multiprocessor,
            multiprocessors: properties.multiprocessors,
            multiprocessor_flops: properties.multiprocessor_flops,
            f64_slowdown: properties.f64_slowdown,
            tensor_speedup: properties.tensor_speedup,
            longest_pitch: self.overrides.longest_pitch.unwrap_or(properties.longest_pitch),
            granularity,
            host_page,
            device_budget: self.overrides.tile_memory.unwrap_or(usable - usable % granularity),
            pinned_budget: self.pinned_budget.unwrap_or(DEFAULT_PINNED_BYTES) / host_page * host_page,
            free_bytes: free_bytes.filter(|_| self.overrides.tile_memory.is_none()),
            card_bytes,
            sharers,
            held_bytes: 0,
            zero_copy: self.route == Route::ZeroCopy,
            chooses_routes: self.route == Route::Auto,
            precision: self.precision,
        };
        Ok((budget, machine))
    }
}

/// If `error` asks for a larger device budget, this makes it ask for one in which the whole request passes `dry_run`.
///
/// The pass that failed knows only its own needs. A later pass may need more, and some buffers grow with the budget.
pub(super) fn with_sufficient_budget(error: Error, dry_run: impl Fn(usize) -> Result<()>) -> Error {
    let advised = |error: &Error| error.advice().and_then(Advice::device_memory);
    let Some(mut budget) = advised(&error) else { return error };
    while let Err(later) = dry_run(budget) {
        match advised(&later) {
            // Each trial is at least a sixteenth larger, so that a buffer that grows with the budget is soon overtaken.
            Some(more) if more > budget => budget = more.max(budget + budget / 16),
            // Some other limit stops the request, whatever its budget is.
            None if later.kind() == ErrorKind::Budget => return later,
            _ => break,
        }
    }
    error.with_help(Advice::to_give_device_memory(budget))
}
