//! The emulator's tensor cores.
//!
//! As on a GPU, an instruction's narrow products are exact, and its sum is rounded towards zero. A GPU also drops the
//! last bits of small terms before it adds them, so the two may differ in the last place. A warpgroup's product is done
//! at once here.

use super::{block::with_block, exchange};
use crate::tensor::{Accumulator, Kind, LINE_ELEMENTS, Lines, warpgroup};
use std::array::from_fn;

/// Follows the table in [`crate::mma`].
#[inline(always)]
#[track_caller]
pub(crate) fn mma_f64(sums: &mut [f64; 4], a: [f64; 4], b: [f64; 2]) {
    exchange([a[0], a[1], a[2], a[3], b[0], b[1]], |lane, offers| {
        let (group, member) = (lane / 4, lane % 4);
        for depth in 0..8 {
            for (i, sum) in sums.iter_mut().enumerate() {
                let left = offers[4 * group + depth % 4][depth / 4 * 2 + i / 2];
                let right = offers[4 * (2 * member + i % 2) + depth % 4][4 + depth / 4];
                *sum = left.mul_add(right, *sum);
            }
        }
    });
}

/// Follows [`crate::tensor::warp`].
#[inline(always)]
#[track_caller]
pub(crate) fn mma<T: Accumulator>(kind: Kind, sums: &mut [T; 4], [upper, lower]: [[u64; 2]; 2], b: [u64; 2]) {
    if kind != Kind::F64 {
        return mma_narrow(kind, sums, [upper, lower], b);
    }
    let mut wide = sums.map(Into::into);
    mma_f64(&mut wide, [upper[0], lower[0], upper[1], lower[1]].map(f64::from_bits), b.map(f64::from_bits));
    *sums = wide.map(|sum| T::ZERO.plus_exact(sum));
}

#[inline(always)]
#[track_caller]
pub(crate) fn mma_narrow<T: Accumulator, const HALVES: usize>(
    kind: Kind,
    sums: &mut [T; 4],
    [upper, lower]: [[u64; HALVES]; 2],
    b: [u64; HALVES],
) {
    let registers: [u64; 6] = from_fn(|i| [upper, lower, b][i / 2][i % HALVES]);
    exchange(registers.map(f64::from_bits), |lane, offers| {
        for first in (0..HALVES * LINE_ELEMENTS / 2).step_by(elements_per_chunk(kind)) {
            let (half, member) = (first / 4, first % 4);
            let gather = |side: usize, group: usize, register: usize| {
                decode(kind, side, |element| offers[4 * group + member + element][register + half].to_bits())
            };
            let rows = [gather(0, lane / 4, 0), gather(0, lane / 4, 2)];
            let cols = [gather(1, lane % 4 * 2, 4), gather(1, lane % 4 * 2 + 1, 4)];
            *sums = from_fn(|i| sums[i].plus_exact(dot(&rows[i / 2], &cols[i % 2])));
        }
    });
}

/// Checks everything, and is `unsafe` only to match the GPU half.
#[inline(always)]
#[track_caller]
pub(crate) unsafe fn wgmma<T: Accumulator, const N: usize>(
    kind: Kind,
    sums: &mut [T; N],
    a: Lines,
    b: Lines,
    adds: bool,
) {
    if !adds {
        sums.fill(T::ZERO);
    }
    let (row, col) = warpgroup::coordinates(0, 0);
    // The tensor cores read shared memory themselves, so their reads are no warp's requests.
    let recorder = with_block(|block| block.recorder.take());
    for first in (0..LINE_ELEMENTS).step_by(elements_per_chunk(kind)) {
        let (rows, cols) = (decoded(kind, a, first, warpgroup::ROWS), decoded(kind, b, first, 2 * N));
        with_block(|block| {
            let [rows, cols] = [rows, cols].map(|index| &block.decoded.sets[index].1);
            for (group, sums) in sums.chunks_exact_mut(4).enumerate() {
                for i in 0..4 {
                    sums[i] = sums[i].plus_exact(dot(&rows[row + i / 2 * 8], &cols[8 * group + col + i % 2]));
                }
            }
        });
    }
    with_block(|block| block.recorder = recorder);
}

/// What warpgroups have read since the last barrier. All their threads read the same lines, so only the first decodes them.
#[derive(Default)]
pub(super) struct Decoded {
    time: u64,
    sets: Vec<(Key, Vec<Chunk>)>,
}

/// The lines' address, the first element of their chunk, and their count.
type Key = (u32, usize, usize);

/// The numbers of a line whose products are added exactly. Those of tf32 are followed by zeros.
type Chunk = [f64; 16];

/// Half a line is one instruction's K. Integers add up exactly in any order, so theirs can be cut in two.
#[inline(always)]
fn elements_per_chunk(kind: Kind) -> usize {
    if matches!(kind, Kind::Int8(_)) { LINE_ELEMENTS / 4 } else { LINE_ELEMENTS / 2 }
}

/// The index in [`Decoded`] of one chunk of so many lines.
#[inline(always)]
#[track_caller]
fn decoded(kind: Kind, lines: Lines, first_element: usize, count: usize) -> usize {
    let key = (lines.start, first_element, count);
    let known = with_block(|block| {
        if std::mem::replace(&mut block.decoded.time, block.races.now()) != block.races.now() {
            block.decoded.sets.clear();
        }
        block.decoded.sets.iter().position(|(own, _)| *own == key)
    });
    known.unwrap_or_else(|| {
        // Both inputs of a `wgmma` are of one type.
        let numbers =
            (0..count).map(|line| decode(kind, 0, |element| lines.get(line, first_element + element))).collect();
        with_block(|block| {
            block.decoded.sets.push((key, numbers));
            block.decoded.sets.len() - 1
        })
    })
}

/// A chunk of A, whose `side` is 0, or of B.
#[inline(always)]
fn decode(kind: Kind, side: usize, element: impl Fn(usize) -> u64) -> Chunk {
    let elements: [u64; 4] = from_fn(|i| if i < elements_per_chunk(kind) { element(i) } else { 0 });
    let mut numbers = [0.0; 16];
    for (i, number) in numbers.iter_mut().enumerate() {
        let (byte, short) = ((elements[i / 8] >> (i % 8 * 8)) as u8, (elements[i / 4] >> (i % 4 * 16)) as u16);
        *number = match kind {
            Kind::Int8(signed) if signed[side] => (byte as i8).into(),
            Kind::Int8(_) => byte.into(),
            Kind::Bf16 => f32::from_bits(u32::from(short) << 16).into(),
            Kind::F16 => half::f16::from_bits(short).to_f64_const(),
            Kind::Tf32 if i < 8 => f32::from_bits((elements[i / 2] >> (i % 2 * 32)) as u32 & !0x1fff).into(),
            Kind::Tf32 | Kind::F64 => 0.0,
        };
    }
    numbers
}

#[inline(always)]
fn dot(a: &Chunk, b: &Chunk) -> f64 {
    let mut parts = [0.0; 4];
    for i in 0..16 {
        parts[i % 4] += a[i] * b[i];
    }
    (parts[0] + parts[2]) + (parts[1] + parts[3])
}

#[inline(always)]
pub(crate) fn to_bf16_pair(pair: [f32; 2]) -> u32 {
    let [low, high] = pair.map(|number| u32::from(half::bf16::from_f32(number).to_bits()));
    low | high << 16
}

#[inline(always)]
pub(crate) fn to_f16(number: f32) -> u16 {
    half::f16::from_f32_const(number).to_bits()
}

pub(crate) fn begin_products() {}

pub(crate) fn commit_products() {}

pub(crate) fn wait_for_products<const PENDING: usize>() {}

pub(crate) fn hold_registers<T, const N: usize>(_: &mut [T; N]) {}
