//! The clock, and arithmetic that `core` lacks.

use crate::machine;

/// `clock64`: the cycle counter of the multiprocessor (SM). On the emulator it only counts barriers, not time.
#[inline(always)]
pub fn clock() -> u64 {
    machine::clock()
}

/// The correctly rounded square root.
#[inline(always)]
pub fn sqrt(value: f64) -> f64 {
    machine::sqrt(value)
}

/// `__dp4a`: adds the four products of `a`'s bytes and `b`'s to `sum`, with one instruction. The sum wraps around.
#[inline(always)]
pub fn dp4a(a: u32, b: u32, sum: u32) -> u32 {
    machine::dp4a(a, b, sum)
}
