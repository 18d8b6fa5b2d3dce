//! The CPU half of the layer: the emulator.
//!
//! Each thread of a block is a coroutine that runs until it comes to a barrier or a warp operation. Blocks are spread
//! over the CPU's cores.

mod block;
mod branches;
mod cluster;
mod copies;
mod counts;
mod global_races;
mod memory;
mod names;
pub mod profile;
mod races;
mod scheduler;
mod tensor;
mod tensor_maps;

pub(crate) use block::fault;
pub use branches::{Loop, take_arm, take_arm_if};
pub(crate) use cluster::{atomic_add_in_block, block_rank, sync_cluster};
pub(crate) use copies::*;
pub use counts::{Counts, Traffic};
pub(crate) use memory::*;
pub use scheduler::{Fault, count, emulate, emulate_trusted, emulator_threads};
pub(crate) use tensor::*;
pub(crate) use tensor_maps::*;

use crate::{Element, warp::WARP_SIZE};
use block::{Offer, Pause, pause, with_block};
use std::panic::Location;

#[inline(always)]
pub(crate) fn thread_idx() -> [u32; 2] {
    with_block(|block| block.thread_idx)
}

#[inline(always)]
pub(crate) fn block_idx() -> [u32; 2] {
    with_block(|block| block.block_idx)
}

#[inline(always)]
pub(crate) fn block_dim() -> [u32; 2] {
    with_block(|block| block.block_dim)
}

#[inline(always)]
pub(crate) fn grid_dim() -> [u32; 2] {
    with_block(|block| block.grid_dim)
}

#[inline(always)]
pub(crate) fn lane_id() -> u32 {
    with_block(|block| (block.thread % WARP_SIZE) as u32)
}

#[inline(always)]
pub(crate) fn opaque(number: u32) -> u32 {
    number
}

pub(crate) fn clock() -> u64 {
    with_block(|block| block.races.now())
}

#[inline(always)]
#[track_caller]
pub(crate) fn sync_threads() {
    pause(Pause::BlockBarrier(Location::caller()));
}

#[inline(always)]
#[track_caller]
pub(crate) fn sync_threads_or(vote: bool) -> bool {
    with_block(|block| block.votes.coming |= vote);
    sync_threads();
    with_block(|block| block.votes.last)
}

#[inline(always)]
pub(crate) fn same_for_warp(value: u32) -> u32 {
    value
}

#[inline(always)]
#[track_caller]
pub(crate) fn sync_warp() {
    pause(Pause::WarpBarrier(Location::caller()));
}

/// Offers registers to the warp, waits for every lane's offer, and lets `read` see them all.
#[inline(always)]
#[track_caller]
fn exchange<R>(offer: Offer, read: impl FnOnce(usize, &[Offer; WARP_SIZE]) -> R) -> R {
    let round = with_block(|block| {
        block.offers[block.round % 2][block.thread % WARP_SIZE] = offer;
        block.round
    });
    pause(Pause::Exchange(Location::caller()));
    with_block(|block| read(block.thread % WARP_SIZE, &block.offers[round % 2]))
}

/// The `value` of the lane that `source` gives for this one, or else this lane's own.
#[inline(always)]
#[track_caller]
fn shuffle_from<T: Element>(value: T, source: impl FnOnce(usize) -> usize) -> T {
    let mut offer = Offer::default();
    // SAFETY: what a warp shuffles is no larger or more aligned than an f64, and any bits are valid for both.
    unsafe { offer.as_mut_ptr().cast::<T>().write(value) };
    // SAFETY: as above.
    let read = |offer: &Offer| unsafe { offer.as_ptr().cast::<T>().read() };
    exchange(offer, |lane, offers| offers.get(source(lane)).map_or(value, read))
}

/// The hardware, too, reads only the low five bits of a lane's number.
#[inline(always)]
#[track_caller]
pub(crate) fn shuffle<T: Element>(value: T, lane: u32) -> T {
    shuffle_from(value, |_| lane as usize % WARP_SIZE)
}

#[inline(always)]
#[track_caller]
pub(crate) fn shuffle_down<T: Element>(value: T, delta: u32) -> T {
    shuffle_from(value, |lane| lane + delta as usize % WARP_SIZE)
}

#[inline(always)]
#[track_caller]
pub(crate) fn ballot(vote: bool) -> u32 {
    exchange([vote.into(); _], |_, offers| offers.iter().rfold(0, |votes, offer| votes << 1 | offer[0] as u32))
}

/// The baseline x86-64 has no fused multiply-add, and calls a function for each. This compiles `kernel` a second time,
/// for the CPUs that have one. The bits are the same.
#[doc(hidden)]
#[inline(always)]
pub fn with_hardware_fma(kernel: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("fma") {
        #[target_feature(enable = "fma")]
        fn run(kernel: impl FnOnce()) {
            kernel();
        }
        // SAFETY: this CPU has the feature.
        return unsafe { run(kernel) };
    }
    kernel();
}

#[inline(always)]
pub(crate) fn fma_f32(a: f32, b: f32, c: f32) -> f32 {
    a.mul_add(b, c)
}

#[inline(always)]
pub(crate) fn fma_f64(a: f64, b: f64, c: f64) -> f64 {
    a.mul_add(b, c)
}

macro_rules! standard_functions {
    ($($name:ident = $type:ident::$method:ident;)*) => {$(
        #[inline(always)]
        pub(crate) fn $name(value: $type) -> $type {
            value.$method()
        }
    )*};
}

standard_functions! {
    sqrt_f32 = f32::sqrt;
    sqrt_f64 = f64::sqrt;
    floor_f32 = f32::floor;
    floor_f64 = f64::floor;
    round_f32 = f32::round_ties_even;
    round_f64 = f64::round_ties_even;
}

#[inline(always)]
pub(crate) fn dp4a(a: u32, b: u32, sum: u32) -> u32 {
    std::iter::zip(a.to_le_bytes(), b.to_le_bytes())
        .map(|(a, b)| u32::from(a) * u32::from(b))
        .fold(sum, u32::wrapping_add)
}

/// Moving the bits of a finite f16 to their places in an f32 gives its value times 2^-112, because the biases of the two
/// exponents differ by 112.
#[inline(always)]
pub(crate) fn f16_to_f32(bits: u16) -> f32 {
    const INFINITY: u16 = 0x7c00;
    let moved = u32::from(bits & 0x8000) << 16 | u32::from(bits & 0x7fff) << 13;
    match bits & INFINITY {
        INFINITY => f32::from_bits(moved | f32::INFINITY.to_bits()),
        _ => f32::from_bits(moved) * (1u128 << 112) as f32,
    }
}
