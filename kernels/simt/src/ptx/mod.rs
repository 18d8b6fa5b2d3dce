//! The GPU half of the layer. All inline assembly lives in this folder.

mod arithmetic;
mod atomics;
mod cluster;
mod copies;
mod memory;
mod tensor;
mod tensor_maps;

pub(crate) use arithmetic::*;
pub(crate) use atomics::*;
pub(crate) use cluster::*;
pub(crate) use copies::*;
pub(crate) use memory::*;
pub(crate) use tensor::*;
pub(crate) use tensor_maps::*;

use crate::Element;
use core::arch::{asm, nvptx};

/// Starts every entry. Rust cannot spell launch bounds, so `simt-build` reads them from this comment.
///
/// # Safety
/// The block has exactly `X` x `Y` threads.
#[inline(always)]
pub unsafe fn declare_kernel<const X: usize, const Y: usize, const RESIDENT: usize>() {
    let ([x, y], [width, height]) = (thread_idx(), block_dim());
    // SAFETY: a comment does nothing, and the caller promises the block's size.
    unsafe {
        asm!("// declared: {} {} {}", const X, const Y, const RESIDENT, options(nomem, nostack));
        core::hint::assert_unchecked((x as usize) < X && (y as usize) < Y && width as usize == X);
        core::hint::assert_unchecked(height as usize == Y);
    }
}

/// Leaves a comment for `simt-build` for each of the rarer options that a kernel has.
#[inline(always)]
pub fn declare_options<const CLUSTER: usize, const LOCAL_MEMORY: bool>() {
    const { assert!(CLUSTER >= 1 && CLUSTER <= 8, "a cluster has 1 to 8 thread blocks") };
    // SAFETY: a comment does nothing.
    unsafe {
        if CLUSTER > 1 {
            asm!("// option: cluster {}", const CLUSTER, options(nomem, nostack));
        }
        if LOCAL_MEMORY {
            asm!("// option: local_memory", options(nomem, nostack));
        }
    }
}

/// Leaves a comment for `simt-build` with the count of barriers that a kernel states.
#[inline(always)]
pub fn declare_barriers<const COUNT: usize>() {
    // SAFETY: a comment does nothing.
    unsafe { asm!("// option: barriers {}", const COUNT, options(nomem, nostack)) }
}

/// Calls the driver's `vprintf`, which `simt-build` declares. `format` must be a C string in global memory, and
/// `values` must hold what its conversions read. The values lie in local memory, so the kernel is excused for that.
#[inline(always)]
pub(crate) unsafe fn print(format: *const u8, values: *const u64) {
    // SAFETY: the caller promises both addresses.
    unsafe {
        asm!(
            "// option: local_memory",
            "{{ .param .b64 format; .param .b64 values; .param .b32 printed;",
            "st.param.b64 [format], {}; st.param.b64 [values], {}; call (printed), vprintf, (format, values); }}",
            in(reg64) format, in(reg64) values,
        );
    }
}

pub(crate) fn fault(_: core::fmt::Arguments) -> ! {
    unreachable!("only the emulator checks")
}

macro_rules! special_registers {
    ($($name:ident = [$x:ident, $y:ident];)*) => {$(
        #[inline(always)]
        pub(crate) fn $name() -> [u32; 2] {
            // SAFETY: these read special registers, which every thread has.
            unsafe { [nvptx::$x(), nvptx::$y()] }
        }
    )*};
}

special_registers! {
    thread_idx = [_thread_idx_x, _thread_idx_y];
    block_idx = [_block_idx_x, _block_idx_y];
    block_dim = [_block_dim_x, _block_dim_y];
    grid_dim = [_grid_dim_x, _grid_dim_y];
}

#[inline(always)]
pub(crate) fn opaque(mut number: u32) -> u32 {
    // SAFETY: the assembly is only a comment.
    unsafe { asm!("/* {} is opaque */", inout(reg32) number, options(nomem, nostack)) };
    number
}

#[inline(always)]
pub(crate) fn lane_id() -> u32 {
    let lane: u32;
    // SAFETY: reads a special register, whose value is below the size of a warp.
    unsafe {
        asm!("mov.u32 {}, %laneid;", out(reg32) lane, options(pure, nomem, nostack));
        core::hint::assert_unchecked(lane < 32);
    }
    lane
}

#[inline(always)]
pub(crate) fn clock() -> u64 {
    let cycles: u64;
    // SAFETY: reads a special register.
    unsafe { asm!("mov.u64 {}, %clock64;", out(reg64) cycles, options(nostack)) };
    cycles
}

/// This uses the intrinsic, not assembly, because LLVM knows that it must not copy the intrinsic into divergent
/// branches.
#[inline(always)]
pub(crate) fn sync_threads() {
    // SAFETY: the launch promises that the whole block comes here.
    unsafe { nvptx::_syncthreads() }
}

#[inline(always)]
pub(crate) fn sync_threads_or(vote: bool) -> bool {
    let any: u32;
    // SAFETY: the launch promises that the whole block comes here.
    unsafe {
        asm!(
            "{{ .reg .pred p; setp.ne.u32 p, {}, 0; bar.red.or.pred p, 0, p; selp.u32 {}, 1, 0, p; }}",
            in(reg32) u32::from(vote), out(reg32) any, options(nostack),
        );
    }
    any != 0
}

/// Marks a value that is the same in every lane as warp-uniform, so that `ptxas` can keep it in a uniform register.
#[inline(always)]
pub(crate) fn same_for_warp(mut value: u32) -> u32 {
    // SAFETY: touches only registers. The launch promises that the whole warp comes here.
    unsafe { asm!("shfl.sync.idx.b32 {0}, {0}, 0, 31, 0xffffffff;", inout(reg32) value, options(nomem, nostack)) };
    value
}

#[inline(always)]
pub(crate) fn sync_warp() {
    // SAFETY: the launch promises that the whole warp comes here.
    unsafe { asm!("bar.warp.sync 0xffffffff;", options(nostack)) }
}

macro_rules! shuffles {
    ($($name:ident = $mode:literal;)*) => {$(
        /// The instruction moves 32 bits, so a wider value takes two.
        #[inline(always)]
        pub(crate) fn $name<T: Element>(value: T, source: u32) -> T {
            let shuffle = |mut half: u32| {
                // SAFETY: touches only registers. The launch promises that the whole warp comes here.
                unsafe {
                    asm!(
                        concat!("shfl.sync.", $mode, ".b32 {0}, {0}, {1}, 31, 0xffffffff;"),
                        inout(reg32) half, in(reg32) source, options(nomem, nostack),
                    );
                }
                u64::from(half)
            };
            let bits = to_bits(value);
            let high = if size_of::<T>() == 8 { shuffle((bits >> 32) as u32) } else { 0 };
            from_bits(high << 32 | shuffle(bits as u32))
        }
    )*};
}

shuffles! {
    shuffle = "idx";
    shuffle_down = "down";
}

#[inline(always)]
pub(crate) fn ballot(vote: bool) -> u32 {
    let mut votes = u32::from(vote);
    // SAFETY: touches only registers. The launch promises that the whole warp comes here.
    unsafe {
        asm!(
            "{{ .reg .pred p; setp.ne.u32 p, {0}, 0; vote.sync.ballot.b32 {0}, p, 0xffffffff; }}",
            inout(reg32) votes, options(nomem, nostack),
        );
    }
    votes
}
