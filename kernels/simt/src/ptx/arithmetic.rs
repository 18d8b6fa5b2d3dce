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
    sqrt(a) -> f64, reg64 = "sqrt.rn.f64 {}, {};";
}

#[cfg(target_feature = "sm_90")]
#[inline(always)]
pub(crate) fn mma_f64(sums: &mut [f64; 4], a: [f64; 4], b: [f64; 2]) {
    // SAFETY: touches only registers. The launch promises that the whole warp comes here.
    unsafe {
        asm!(
            "mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 \
             {{{0},{1},{2},{3}}}, {{{4},{5},{6},{7}}}, {{{8},{9}}}, {{{0},{1},{2},{3}}};",
            inout(reg64) sums[0], inout(reg64) sums[1], inout(reg64) sums[2], inout(reg64) sums[3],
            in(reg64) a[0], in(reg64) a[1], in(reg64) a[2], in(reg64) a[3], in(reg64) b[0], in(reg64) b[1],
            options(nomem, nostack),
        );
    }
}

/// Ampere's step is 8 x 8 x 4: one for each half of the rows and of the depth.
#[cfg(not(target_feature = "sm_90"))]
#[inline(always)]
pub(crate) fn mma_f64(sums: &mut [f64; 4], a: [f64; 4], b: [f64; 2]) {
    let quarter = |sums: &mut [f64; 4], first_sum: usize, a: f64, b: f64| {
        // SAFETY: touches only registers. The launch promises that the whole warp comes here.
        unsafe {
            asm!(
                "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {{{0},{1}}}, {{{2}}}, {{{3}}}, {{{0},{1}}};",
                inout(reg64) sums[first_sum], inout(reg64) sums[first_sum + 1], in(reg64) a, in(reg64) b,
                options(nomem, nostack),
            );
        }
    };
    quarter(sums, 0, a[0], b[0]);
    quarter(sums, 2, a[1], b[0]);
    quarter(sums, 0, a[2], b[1]);
    quarter(sums, 2, a[3], b[1]);
}
