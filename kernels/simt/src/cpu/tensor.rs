//! The emulator's tensor cores.
//!
//! As on a GPU, an instruction's narrow products are exact, and its sum is rounded towards zero. A GPU also drops the
//! last bits of small terms before it adds them, so the two may differ in the last place. A warpgroup's product is done
//! at once here.

use super::{block::with_block, exchange};
use crate::tensor::{Kind, LINE_CELLS, Lines, warpgroup};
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
pub(crate) fn mma_narrow(kind: Kind, sums: &mut [f32; 4], [upper, lower]: [[u64; 2]; 2], right: [u64; 2]) {
    exchange([upper[0], upper[1], lower[0], lower[1], right[0], right[1]].map(f64::from_bits), |lane, offers| {
        let gather =
            |group: usize, register: usize| decode(kind, from_fn(|i| offers[4 * group + i][register].to_bits()));
        for half in 0..2 {
            let rows = [gather(lane / 4, half), gather(lane / 4, 2 + half)];
            let cols = [gather(lane % 4 * 2, 4 + half), gather(lane % 4 * 2 + 1, 4 + half)];
            *sums = from_fn(|i| add_products(sums[i], &rows[i / 2], &cols[i % 2]));
        }
    });
}

/// Checks everything, and is `unsafe` only to match the GPU half.
#[inline(always)]
#[track_caller]
pub(crate) unsafe fn wgmma<const N: usize>(kind: Kind, sums: &mut [f32; N], left: Lines, right: Lines, adds: bool) {
    if !adds {
        sums.fill(0.0);
    }
    let (row, col) = warpgroup::cell(0, 0);
    for half in 0..2 {
        let (rows, cols) = (decoded(kind, left, half, warpgroup::ROWS), decoded(kind, right, half, 2 * N));
        with_block(|block| {
            let [rows, cols] = [rows, cols].map(|index| &block.decoded.sets[index].1);
            for (group, sums) in sums.chunks_exact_mut(4).enumerate() {
                for i in 0..4 {
                    sums[i] = add_products(sums[i], &rows[row + i / 2 * 8], &cols[8 * group + col + i % 2]);
                }
            }
        });
    }
}

/// What warpgroups have read since the last barrier. All their threads read the same lines, so only the first decodes them.
#[derive(Default)]
pub(super) struct Decoded {
    time: u64,
    sets: Vec<(Key, Vec<[f64; 16]>)>,
}

/// The lines' address, their half, and their count.
type Key = (u32, usize, usize);

/// The index in [`Decoded`] of one half of so many lines.
#[inline(always)]
#[track_caller]
fn decoded(kind: Kind, lines: Lines, half: usize, count: usize) -> usize {
    let key = (lines.start, half, count);
    let known = with_block(|block| {
        if std::mem::replace(&mut block.decoded.time, block.races.now()) != block.races.now() {
            block.decoded.sets.clear();
        }
        block.decoded.sets.iter().position(|(own, _)| *own == key)
    });
    known.unwrap_or_else(|| {
        let numbers = (0..count).map(|line| decode(kind, from_fn(|i| lines.get(line, 4 * half + i)))).collect();
        with_block(|block| {
            block.decoded.sets.push((key, numbers));
            block.decoded.sets.len() - 1
        })
    })
}

/// The numbers in half a line. Those of tf32 are followed by zeros.
#[inline(always)]
fn decode(kind: Kind, cells: [u64; LINE_CELLS / 2]) -> [f64; 16] {
    let mut numbers = [0.0; 16];
    for (i, number) in numbers.iter_mut().enumerate() {
        let short = (cells[i / 4] >> (i % 4 * 16)) as u16;
        *number = match kind {
            Kind::Bf16 => f32::from_bits(u32::from(short) << 16).into(),
            Kind::F16 => half::f16::from_bits(short).to_f64_const(),
            Kind::Tf32 if i < 8 => f32::from_bits((cells[i / 2] >> (i % 2 * 32)) as u32 & !0x1fff).into(),
            Kind::Tf32 => 0.0,
        };
    }
    numbers
}

#[inline(always)]
fn add_products(sum: f32, left: &[f64; 16], right: &[f64; 16]) -> f32 {
    let mut parts = [0.0; 4];
    for i in 0..16 {
        parts[i % 4] += left[i] * right[i];
    }
    let exact = (parts[0] + parts[2]) + (parts[1] + parts[3]) + f64::from(sum);
    let nearest = exact as f32;
    let was_rounded_up = nearest.is_finite() & (f64::from(nearest).abs() > exact.abs());
    f32::from_bits(nearest.to_bits() - u32::from(was_rounded_up))
}

pub(crate) fn begin_products() {}

pub(crate) fn commit_products() {}

pub(crate) fn wait_for_products<const PENDING: usize>() {}

pub(crate) fn hold_registers<const N: usize>(_: &mut [f32; N]) {}
