//! Sorts the numbers of a tile's rows by their labels, on the device. Rows with the same label keep their order.

use crate::Result;
use crate::matrix::Rect;
use crate::pass::operands::TypedTile;
use crate::plan::{Layout, OnDevice, Program, Tile};
use kernels::reduce::sort::{COUNT_DIGITS, CountDigitsArguments, DIGIT_BITS, DIGITS, MAKE_KEYS, MakeKeysArguments};
use kernels::reduce::sort::{MOVE_KEYS, MoveKeysArguments, PLACE_DIGITS, PlaceDigitsArguments};

/// One thread block goes through the counts of all the spans, so there must not be many.
const MOST_SPANS: usize = 1024;

/// A span has a count for each digit, which would take longer than the keys of a shorter span.
const SHORTEST_SPAN: usize = 2 * DIGITS;

/// The device memory of [the radix sort](kernels::reduce::sort).
#[derive(Clone, Copy)]
pub struct Sorter {
    /// The keys move from one of these rows to the other in each round.
    keys: [Tile<OnDevice>; 2],
    counts: Tile<OnDevice>,
    places: Tile<OnDevice>,
}

impl Sorter {
    /// Allocates for up to this many rows, which must be fewer than 2^32.
    pub fn reserve(layout: &mut Layout, rows: usize) -> Self {
        let keys = [(); 2].map(|()| layout.tile((1, rows), size_of::<u64>()));
        let [counts, places] = [(); 2].map(|()| layout.tile((spans_of(rows), DIGITS), size_of::<u32>()));
        Self { keys, counts, places }
    }

    /// Returns a row of sorted [keys](kernels::reduce::sort::Key), for a column of labels that is not empty. Rows whose
    /// labels are not in `0..groups` come last.
    pub fn sort(&self, program: &mut Program, labels: TypedTile, groups: usize) -> Result<Tile<OnDevice>> {
        let (rows, _) = labels.shape();
        let (spans, [mut keys, mut sorted]) = (spans_of(rows), self.keys.map(|keys| keys.part(Rect::whole((1, rows)))));
        let [counts, places] = [self.counts, self.places].map(|table| table.part(Rect::whole((spans, DIGITS))));
        let (labels, format, marker) = (labels.bytes(), labels.format_code(), labels.marker_bits());
        let arguments = MakeKeysArguments { labels, format, marker, groups: groups as u64, keys };
        program.launch(MAKE_KEYS::instance(), (rows, 1), arguments)?;

        let (span, label_bits) = (rows.div_ceil(spans), (usize::BITS - groups.leading_zeros()) as usize);
        for round in 0..label_bits.div_ceil(DIGIT_BITS) {
            program.launch(COUNT_DIGITS::instance(), (spans, 1), CountDigitsArguments { keys, span, round, counts })?;
            program.launch(PLACE_DIGITS::instance(), (1, 1), PlaceDigitsArguments { counts, places })?;
            program.launch(
                MOVE_KEYS::instance(),
                (spans, 1),
                MoveKeysArguments { keys, span, round, places, sorted },
            )?;
            (keys, sorted) = (sorted, keys);
        }
        Ok(keys)
    }

    /// Returns a column of u32 with the numbers of the first `count` rows in the sorted order.
    pub fn first_rows(
        &self,
        program: &mut Program,
        labels: TypedTile,
        groups: usize,
        count: usize,
    ) -> Result<Tile<OnDevice>> {
        // A row's number is the lower half of its key.
        let halves = self.sort(program, labels, groups)?.recast(size_of::<u32>());
        Ok(Tile { rows: count, cols: 1, pitch: 2, ..halves })
    }
}

fn spans_of(rows: usize) -> usize {
    rows.div_ceil(SHORTEST_SPAN).min(MOST_SPANS)
}
