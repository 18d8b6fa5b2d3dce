//! The clock, the dot product of bytes, the conversion from f16, and a way to hide a number from the optimiser.

use crate::machine;

/// `clock64`: the cycle counter of the multiprocessor (SM). On the emulator it only counts barriers, not time.
#[inline(always)]
pub fn clock() -> u64 {
    machine::clock()
}

/// `__dp4a`: adds the four products of `a`'s bytes and `b`'s to `sum`, with one instruction. The sum wraps around.
#[inline(always)]
pub fn dp4a(a: u32, b: u32, sum: u32) -> u32 {
    machine::dp4a(a, b, sum)
}

/// Returns `number` at no cost, but the compiler cannot tell what it returns. Whatever is computed from the result is therefore
/// computed where it is written, and not once before a loop, where it would have to be kept in registers.
#[inline(always)]
pub fn opaque(number: u32) -> u32 {
    machine::opaque(number)
}

/// `__half2float`: the value of the f16 that has these bits, with one instruction.
#[inline(always)]
pub fn f16_to_f32(bits: u16) -> f32 {
    machine::f16_to_f32(bits)
}
