//! The clock, and arithmetic that `core` lacks.

use crate::machine;

/// The multiprocessor's cycle counter. On the emulator it only counts barriers, and is no measure of time.
#[inline(always)]
pub fn clock() -> u64 {
    machine::clock()
}

/// The correctly rounded square root.
#[inline(always)]
pub fn sqrt(value: f64) -> f64 {
    machine::sqrt(value)
}
