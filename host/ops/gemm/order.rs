//! The order in which a result's blocks are computed.
//!
//! ```text
//!   in bands           in shells
//!   1  2  3            1  2  5
//!   4  5  6            3  4  6
//!   7  8  9            7  8  9
//! ```

use super::region::Region;
use std::iter::successors;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The outer loop goes through this side's blocks. Only the other side's factor needs room to be uploaded just once.
    Bands { outer: usize },
    /// The finished corner grows by a column and a row of blocks in turn, and both factors stay on the device. Half of
    /// each gives a quarter of the result, so the downloads run beside more of the uploads. It is not for a triangle.
    Shells,
}

/// Blocks that follow each other, of which only the first has anything to upload.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub first: [usize; 2],
    pub blocks: usize,
}

impl Order {
    /// The row and column of each block, of so many down the result and across it.
    pub fn blocks(self, region: Region, counts: [usize; 2]) -> Box<dyn Iterator<Item = [usize; 2]>> {
        let at = |side: usize, band: usize, other: usize| if side == 0 { [band, other] } else { [other, band] };
        match self {
            Self::Bands { outer } => Box::new((0..counts[outer]).flat_map(move |band| {
                let first = if region == Region::Triangle { band } else { 0 };
                (first..counts[1 - outer]).map(move |other| at(outer, band, other))
            })),
            Self::Shells => Box::new(
                shells(counts)
                    .flat_map(move |(side, done)| (0..done[1 - side]).map(move |other| at(side, done[side], other))),
            ),
        }
    }

    /// One stretch of each kind that differs in its cost, with how many there are of its kind.
    pub fn kinds(self, region: Region, counts: [usize; 2]) -> impl Iterator<Item = (Stretch, f64)> {
        let in_bands = (self != Self::Shells).then(|| region.kinds(counts)).into_iter().flatten();
        let in_shells = (self == Self::Shells).then(|| shells(counts)).into_iter().flatten().map(|(side, done)| {
            let first = if side == 0 { [done[0], 0] } else { [0, done[1]] };
            (Stretch { first, blocks: done[1 - side] }, 1.0)
        });
        in_bands.map(|(first, count)| (Stretch { first, blocks: 1 }, count)).chain(in_shells)
    }
}

/// Which side's band is fetched next, and how many of each side's came before. It is the side that has the smaller share
/// of its bands.
fn shells(counts: [usize; 2]) -> impl Iterator<Item = (usize, [usize; 2])> {
    successors(Some((0, [0, 1])), move |&(side, mut done): &(usize, [usize; 2])| {
        done[side] += 1;
        (done != counts).then(|| (usize::from(done[1] * counts[0] <= done[0] * counts[1]), done))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shells_grow_from_the_corner_and_reach_every_block_once() {
        let in_shells = |counts| Order::Shells.blocks(Region::All, counts).collect::<Vec<_>>();
        assert_eq!(in_shells([3, 3]), [[0, 0], [0, 1], [1, 0], [1, 1], [0, 2], [1, 2], [2, 0], [2, 1], [2, 2]]);
        for counts in [[1, 1], [1, 4], [5, 1], [2, 7], [6, 4]] {
            let mut blocks = in_shells(counts);
            assert_eq!(blocks.last(), Some(&counts.map(|count| count - 1)));
            blocks.sort();
            assert!(blocks.into_iter().eq(Order::Bands { outer: 0 }.blocks(Region::All, counts)));
        }
    }
}
