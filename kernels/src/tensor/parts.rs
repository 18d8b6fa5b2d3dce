//! An f32 as the exact sum of three bf16 numbers, so that the tensor cores can multiply it without rounding it.
//!
//! Each part holds 8 bits, and is at most 2⁻⁸ of the one before. Of the nine products of two numbers' parts, three are
//! below an f32's last place, and the other six are [`PRODUCTS`].
//!
//! The tensor cores round each sum towards zero, and over a long sum that bias adds up. So they add only one step's
//! products, and the threads add that to the total, rounding to the nearest. Ootomo and Yokota found this
//! (arXiv 2203.03341).

use super::pack::round_bits;

/// The parts of a number, the largest first. A step has a row of lines for each.
pub const PARTS: usize = 3;

/// Which parts are multiplied. The smallest products come first, where rounding their sum costs least.
pub const PRODUCTS: [(usize, usize); 6] = [(2, 0), (0, 2), (1, 1), (1, 0), (0, 1), (0, 0)];

/// 2⁻¹¹⁰. Below it, a last part can be too small for a bf16.
const SMALLEST: f32 = f32::from_bits((127 - 110) << 23);

/// 2¹²⁷. Above it, a first part can round to infinity.
const LARGEST: f32 = f32::from_bits((127 + 127) << 23);

const NAN: u16 = 0x7fc0;

/// Whether a factor can be split, and whether a sum is as good as plain arithmetic's. NaN is not.
#[inline(always)]
pub fn is_in_range(value: f32) -> bool {
    (value == 0.0) | ((SMALLEST <= value.abs()) & (value.abs() < LARGEST))
}

/// Whether all of them are.
#[inline(always)]
pub fn are_in_range(sums: &[f32]) -> bool {
    sums.iter().fold(true, |so_far, &sum| so_far & is_in_range(sum))
}

/// A number out of range gets NaN as its first part, which spoils every sum that it enters. The others keep its bits.
#[inline(always)]
pub fn split(value: f32) -> [u16; PARTS] {
    let high = round_bits(value, 16);
    let middle = round_bits(value - high, 16);
    let parts = [high, middle, value - high - middle].map(|part| (part.to_bits() >> 16) as u16);
    if is_in_range(value) { parts } else { [NAN, (value.to_bits() >> 16) as u16, value.to_bits() as u16] }
}

/// The number that was [`split`].
#[inline(always)]
pub fn join(parts: [u16; PARTS]) -> f32 {
    let [high, middle, low] = parts.map(|part| f32::from_bits(u32::from(part) << 16));
    if parts[0] == NAN { f32::from_bits(middle.to_bits() | u32::from(parts[2])) } else { high + (middle + low) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_bit_is_lost() {
        let edges = [SMALLEST, LARGEST, f32::MAX, f32::INFINITY, 1.0, 0.0].map(f32::to_bits);
        let near_edges = edges.into_iter().flat_map(|bits| bits.saturating_sub(70_000)..bits + 70_000);
        for bits in near_edges.chain((0..=u32::MAX).step_by(4099)) {
            assert_eq!(join(split(f32::from_bits(bits))).to_bits(), bits);
        }
    }

    #[test]
    fn each_part_is_the_nearest_to_what_is_left() {
        // 2 - 2⁻²³ is 2, less 2⁻²³; and 65,793 is 2¹⁶ + 2⁹, less 255.
        assert_eq!([2f32.next_down(), 65_793.0].map(split), [[0x4000, 0xb400, 0], [0x4781, 0xc37f, 0]]);
    }
}
