//! The tensor cores' instructions.

use super::memory::{from_bits, to_bits};
use crate::tensor::{Accumulator, Kind, Lines};
use core::arch::asm;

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

/// Ampere's step is 8 x 8 x 4: one for each half of M and of K.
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

#[inline(always)]
pub(crate) fn to_bf16_pair([low, high]: [f32; 2]) -> u32 {
    let pair;
    // SAFETY: touches only registers.
    unsafe {
        asm!("cvt.rn.bf16x2.f32 {}, {}, {};", out(reg32) pair, in(reg32) high, in(reg32) low, options(pure, nomem, nostack));
    }
    pair
}

#[inline(always)]
pub(crate) fn to_f16(number: f32) -> u16 {
    let bits;
    // SAFETY: touches only registers.
    unsafe { asm!("cvt.rn.f16.f32 {}, {};", out(reg16) bits, in(reg32) number, options(pure, nomem, nostack)) };
    bits
}

/// `ldmatrix`: each lane names one of the 8 rows of one of 4 matrices, and gets 4 bytes of every matrix.
/// Each `address(matrix, row)` must be that of a word in the block's shared memory.
#[inline(always)]
pub(crate) unsafe fn load_matrices(address: impl Fn(usize, usize) -> u32) -> [u32; 4] {
    let (lane, mut parts) = (crate::warp::lane_id() as usize, [0; 4]);
    // SAFETY: the caller promises the addresses, and the launch that the whole warp comes here.
    unsafe {
        asm!(
            "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {{{}, {}, {}, {}}}, [{}];",
            out(reg32) parts[0], out(reg32) parts[1], out(reg32) parts[2], out(reg32) parts[3],
            in(reg32) address(lane / 8, lane % 8), options(readonly, nostack),
        );
    }
    parts
}

/// `mma.sync` over 64 bytes of K: [`mma_f64`] for f64, and for the other types both halves of each line.
#[inline(always)]
pub(crate) fn mma<T: Accumulator>(kind: Kind, sums: &mut [T; 4], [upper, lower]: [[u64; 2]; 2], b: [u64; 2]) {
    if kind != Kind::F64 {
        return mma_narrow(kind, sums, [upper, lower], b);
    }
    let mut wide = sums.map(Into::into);
    mma_f64(&mut wide, [upper[0], lower[0], upper[1], lower[1]].map(f64::from_bits), b.map(f64::from_bits));
    *sums = wide.map(|sum| from_bits(sum.to_bits()));
}

/// One `mma.sync` for each half of a line, which is 32 bytes of K.
#[inline(always)]
pub(crate) fn mma_narrow<T: Accumulator, const HALVES: usize>(
    kind: Kind,
    sums: &mut [T; 4],
    [upper, lower]: [[u64; HALVES]; 2],
    b: [u64; HALVES],
) {
    let mut bits = sums.map(|sum| to_bits(sum) as u32);
    for half in 0..HALVES {
        let [upper, lower, b] = [upper[half], lower[half], b[half]].map(|it| [it as u32, (it >> 32) as u32]);
        macro_rules! mma {
            ($shape:literal, $types:literal) => {
                asm!(
                    concat!(
                        "mma.sync.aligned.", $shape, ".row.col.", $types,
                        " {{{0},{1},{2},{3}}}, {{{4},{5},{6},{7}}}, {{{8},{9}}}, {{{0},{1},{2},{3}}};",
                    ),
                    inout(reg32) bits[0], inout(reg32) bits[1], inout(reg32) bits[2], inout(reg32) bits[3],
                    in(reg32) upper[0], in(reg32) lower[0], in(reg32) upper[1], in(reg32) lower[1],
                    in(reg32) b[0], in(reg32) b[1], options(nomem, nostack),
                )
            };
        }
        // SAFETY: touches only registers. The launch promises that the whole warp comes here.
        unsafe {
            match kind {
                Kind::Bf16 => mma!("m16n8k16", "f32.bf16.bf16.f32"),
                Kind::F16 => mma!("m16n8k16", "f32.f16.f16.f32"),
                Kind::Tf32 => mma!("m16n8k8", "f32.tf32.tf32.f32"),
                Kind::Int8([true, true]) => mma!("m16n8k32", "s32.s8.s8.s32"),
                Kind::Int8([true, false]) => mma!("m16n8k32", "s32.s8.u8.s32"),
                Kind::Int8([false, true]) => mma!("m16n8k32", "s32.u8.s8.s32"),
                Kind::Int8([false, false]) => mma!("m16n8k32", "s32.u8.u8.s32"),
                Kind::F64 => unreachable!(),
            }
        }
    }
    *sums = bits.map(|bits| from_bits(bits.into()));
}

/// The *matrix descriptor* by which `wgmma` finds one half of each line in shared memory: the start address, the stride
/// from one group of 8 lines to the next, and the 64-byte swizzle mode. Addresses and strides count in 16 bytes.
#[inline(always)]
fn descriptor(lines: Lines, half: u32) -> u64 {
    const UNUSED_STRIDE: u64 = 1 << 16;
    const GROUP_STRIDE: u64 = (8 * crate::tensor::LINE_BYTES as u64 / 16) << 32;
    const SWIZZLE: u64 = 2 << 62;
    u64::from(lines.start / 16 % (1 << 14) + 2 * half) | UNUSED_STRIDE | GROUP_STRIDE | SWIZZLE
}

/// Two `wgmma` instructions, each for one half of K: 32 bytes of every line. The accumulators and the lines are in use
/// until [`wait_for_products`].
#[inline(always)]
pub(crate) unsafe fn wgmma<T: Accumulator, const N: usize>(
    kind: Kind,
    sums: &mut [T; N],
    left: Lines,
    right: Lines,
    adds: bool,
) {
    let sums = registers(sums);
    for half in 0..2 {
        let (left, right, adds) = (descriptor(left, half), descriptor(right, half), u32::from(adds || half > 0));
        // The 1s leave the inputs' signs as they are, and the 0s say that neither is transposed.
        macro_rules! wgmma {
            ($cols:literal, $k_and_types:literal, $options:literal, $($i:literal)*) => {
                asm!(
                    concat!(
                        "{{ .reg .pred p; setp.ne.u32 p, {adds}, 0; wgmma.mma_async.sync.aligned.m64n", $cols,
                        $k_and_types, " {{{0}", $(",{", $i, "}",)* "}}, {left}, {right}, p", $options, "; }}",
                    ),
                    inout(reg32) sums[0], $(inout(reg32) sums[$i],)*
                    left = in(reg64) left, right = in(reg64) right, adds = in(reg32) adds, options(nostack),
                )
            };
        }
        macro_rules! by_kind {
            ($cols:literal, $($i:literal)*) => {
                match kind {
                    Kind::Bf16 => wgmma!($cols, "k16.f32.bf16.bf16", ", 1, 1, 0, 0", $($i)*),
                    Kind::F16 => wgmma!($cols, "k16.f32.f16.f16", ", 1, 1, 0, 0", $($i)*),
                    Kind::Tf32 => wgmma!($cols, "k8.f32.tf32.tf32", ", 1, 1", $($i)*),
                    Kind::Int8([true, _]) => wgmma!($cols, "k32.s32.s8.s8", "", $($i)*),
                    Kind::Int8([false, _]) => wgmma!($cols, "k32.s32.u8.u8", "", $($i)*),
                    Kind::F64 => unreachable!(),
                }
            };
        }
        // SAFETY: the caller promises the lines, and leaves the sums alone.
        unsafe {
            match N {
                64 => by_kind!(128,
                    1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33
                    34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63),
                _ => by_kind!(256,
                    1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33
                    34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63
                    64 65 66 67 68 69 70 71 72 73 74 75 76 77 78 79 80 81 82 83 84 85 86 87 88 89 90 91 92 93
                    94 95 96 97 98 99 100 101 102 103 104 105 106 107 108 109 110 111 112 113 114 115 116 117
                    118 119 120 121 122 123 124 125 126 127),
            }
        }
    }
}

/// Accumulators as the 32-bit registers that hold them. Assembly takes no operand of a generic type.
#[inline(always)]
fn registers<T: Accumulator, const N: usize>(sums: &mut [T; N]) -> &mut [u32; N] {
    const { assert!(size_of::<T>() == 4) };
    // SAFETY: both are plain numbers of one size and alignment, for which any bits are valid.
    unsafe { &mut *core::ptr::from_mut(sums).cast() }
}

/// `wgmma.fence`: orders the threads' own use of the accumulators before the `wgmma` instructions that follow.
#[inline(always)]
pub(crate) fn begin_products() {
    // SAFETY: only a fence. The launch promises that the whole warpgroup comes here.
    unsafe { asm!("wgmma.fence.sync.aligned;", options(nostack)) }
}

#[inline(always)]
pub(crate) fn commit_products() {
    // SAFETY: only marks the end of a group.
    unsafe { asm!("wgmma.commit_group.sync.aligned;", options(nostack)) }
}

#[inline(always)]
pub(crate) fn wait_for_products<const PENDING: usize>() {
    // SAFETY: only waits.
    unsafe { asm!("wgmma.wait_group.sync.aligned {};", const PENDING, options(nostack)) }
}

/// Keeps the compiler from moving a use of the accumulators across a wait: it takes a `wgmma` as done once issued.
#[inline(always)]
pub(crate) fn hold_registers<T: Accumulator, const N: usize>(sums: &mut [T; N]) {
    for sum in registers(sums) {
        // SAFETY: a comment does nothing.
        unsafe { asm!("// {}", inout(reg32) * sum, options(nostack)) }
    }
}
