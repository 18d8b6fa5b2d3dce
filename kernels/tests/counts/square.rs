//! Counts what a kernel does on square matrices.

use simt::launch::{Counts, Kernel, count};

pub const N: usize = 128;

/// Room for an N x N matrix of any width, starting on a sector.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Sector(#[expect(dead_code, reason = "only kernels read it")] [u8; 32]);

/// Runs a kernel on N x N matrices, of which the first `on_host` are reached across the link.
pub fn counts_with(kernel: &Kernel, on_host: usize) -> Counts {
    let mut matrices = vec![vec![Sector([0; 32]); N * N * 8 / 32]; kernel.parameters.len().min(3)];
    let ranges: Vec<_> =
        matrices.iter_mut().map(|matrix| matrix.as_mut_ptr_range()).map(|r| r.start as usize..r.end as usize).collect();
    let mut words: Vec<u64> = ranges.iter().flat_map(|range| [range.start, N, N, N]).map(|word| word as u64).collect();
    words.push(0); // A product does not accumulate.
    // SAFETY: each matrix is as large as its words say, and every rung is free of races.
    unsafe { count(kernel, [kernel.blocks_to_cover((N, N)) as u32, 1], &words, &ranges[..on_host]) }.unwrap()
}
