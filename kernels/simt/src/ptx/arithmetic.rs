//! Arithmetic instructions that `core` has no name for.

use core::arch::asm;

macro_rules! register_instructions {
    ($($name:ident($($input:ident),*) -> $type:ty, $class:ident = $text:literal;)*) => {$(
        #[inline(always)]
        pub(crate) fn $name($($input: $type),*) -> $type {
            let result: $type;
            // SAFETY: touches only registers.
            unsafe { asm!($text, out($class) result, $(in($class) $input,)* options(pure, nomem, nostack)) };
            result
        }
    )*};
}

register_instructions! {
    fma_f32(a, b, c) -> f32, reg32 = "fma.rn.f32 {}, {}, {}, {};";
    fma_f64(a, b, c) -> f64, reg64 = "fma.rn.f64 {}, {}, {}, {};";
    dp4a(a, b, c) -> u32, reg32 = "dp4a.u32.u32 {}, {}, {}, {};";
    sqrt_f32(a) -> f32, reg32 = "sqrt.rn.f32 {}, {};";
    sqrt_f64(a) -> f64, reg64 = "sqrt.rn.f64 {}, {};";
    floor_f32(a) -> f32, reg32 = "cvt.rmi.f32.f32 {}, {};";
    floor_f64(a) -> f64, reg64 = "cvt.rmi.f64.f64 {}, {};";
    round_f32(a) -> f32, reg32 = "cvt.rni.f32.f32 {}, {};";
    round_f64(a) -> f64, reg64 = "cvt.rni.f64.f64 {}, {};";
}

#[inline(always)]
pub(crate) fn f16_to_f32(bits: u16) -> f32 {
    let value: f32;
    // SAFETY: touches only registers.
    unsafe { asm!("cvt.f32.f16 {}, {};", out(reg32) value, in(reg16) bits, options(pure, nomem, nostack)) };
    value
}
