//! The product kernels that a device can run, and what each costs.

use crate::plan::Machine;
use kernels::product::{pipelined, shared_tiles, tensor_cores};
use simt::launch::Kernel;

/// Starting a block and storing its sums takes as long as this much depth.
const OVERHEAD_IN_DEPTH: usize = 64;

/// A slice shallower than this spends more on that overhead than it gains.
const SHALLOWEST_SLICE: usize = 128;

#[derive(Clone, Copy, Debug)]
pub struct ProductKernel {
    pub kernel: &'static Kernel,
    /// What one multiprocessor reaches with it.
    flops: f64,
    /// For one multiplication and addition, on one core.
    emulated_seconds_per_term: f64,
}

impl ProductKernel {
    /// The fastest on large results, and the one for thin ones.
    pub fn choices(machine: &Machine, width: usize) -> [Self; 2] {
        let peak = machine.multiprocessor_flops / if width == 8 { machine.f64_slowdown } else { 1.0 };
        let of = |kernel, share_of_peak: f64, emulated_seconds_per_term| Self {
            kernel,
            flops: peak * share_of_peak,
            emulated_seconds_per_term,
        };
        let large = match machine.find_kernel(&tensor_cores::PRODUCT_TENSOR_CORES, width) {
            Some(kernel) => of(kernel, 1.6, 2.2e-9),
            None => of(machine.kernel(&pipelined::PRODUCT_PIPELINED, width), 0.8, 2.3e-9),
        };
        [large, of(machine.kernel(&shared_tiles::PRODUCT_SHARED_TILES, width), 0.12, 26e-9)]
    }

    /// The same arithmetic, behind another entry.
    pub fn run_by(self, kernel: &'static Kernel) -> Self {
        Self { kernel, ..self }
    }

    /// Into how many slices to cut a panel, so that a small block still occupies every multiprocessor.
    pub fn slices(&self, machine: &Machine, edge: [usize; 2], depth: usize) -> usize {
        let room = machine.multiprocessors * self.kernel.resident_blocks;
        (room / self.blocks(edge).max(1)).min(depth / SHALLOWEST_SLICE).max(1)
    }

    /// For one panel.
    pub fn seconds(&self, machine: &Machine, edge: [usize; 2], depth: usize, slices: usize) -> f64 {
        let waves = (self.blocks(edge) * slices).div_ceil(machine.multiprocessors);
        waves as f64 * 2.0 * self.terms_per_block(depth.div_ceil(slices) + OVERHEAD_IN_DEPTH) / self.flops
    }

    /// For one panel.
    pub fn emulated_seconds(&self, edge: [usize; 2], depth: usize, slices: usize) -> f64 {
        let terms = self.terms_per_block(depth.div_ceil(slices).max(1).next_multiple_of(32));
        (self.blocks(edge) * slices) as f64 * terms * self.emulated_seconds_per_term
    }

    fn blocks(&self, [rows, cols]: [usize; 2]) -> usize {
        self.kernel.blocks_to_cover((rows, cols))
    }

    fn terms_per_block(&self, depth: usize) -> f64 {
        (self.kernel.tile.0 * self.kernel.tile.1) as f64 * depth as f64
    }
}
