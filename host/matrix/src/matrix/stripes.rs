//! Which rows of a matrix a cache holds.
//!
//! ```text
//! the matrix   |=====---|=====---|=====---|      = is held, and - is uploaded in every pass
//! the cache    |=====|=====|=====|
//! ```
//!
//! A pass scans the whole matrix, so evicting the least recently used rows would never hit: the held rows are fixed. They
//! are spread evenly, so that any plan that goes through the rows in order works on held ones while the next upload runs.

use std::ops::Range;

/// The shorter of a stripe's two runs has about this many bytes, so that starting its copy costs little. The size is a
/// little less than that of a staging buffer. A run that is one row longer than the buffer would need a second copy for that row.
const RUN_BYTES: usize = 8_000_000;

/// A small matrix has shorter runs, so that there are at least this many.
const FEWEST_RUNS: usize = 32;

/// The rows that one device holds of a cached matrix, as evenly spaced stripes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stripes {
    rows: usize,
    held: usize,
    count: usize,
    /// The number of rows above the stripes. Those rows, and any below the stripes, are left to other devices.
    skipped: usize,
}

/// Adjacent rows of the matrix. If they are held, the second field is the row of the cache that holds the first of
/// them.
pub type Run = (Range<usize>, Option<usize>);

impl Stripes {
    /// Stripes that hold `held` of `rows` rows.
    pub fn new(rows: usize, held: usize, row_bytes: usize) -> Self {
        let (fewer, run_bytes) = (held.min(rows - held), (rows * row_bytes / FEWEST_RUNS).clamp(1, RUN_BYTES));
        Self { rows, held, count: (fewer * row_bytes / run_bytes).clamp(1, fewer.max(1)), skipped: 0 }
    }

    /// The same stripes, further down a longer matrix.
    pub fn below(self, skipped: usize) -> Self {
        Self { skipped, ..self }
    }

    /// The rows of the matrix that the stripes lie in.
    pub fn span(self) -> Range<usize> {
        self.skipped..self.skipped + self.rows
    }

    /// The number of rows that are held.
    pub fn held(self) -> usize {
        self.held
    }

    /// Cuts these rows wherever a held run starts or ends.
    pub fn runs(self, rows: Range<usize>) -> impl Iterator<Item = Run> {
        let (start, end) = (rows.start, rows.end);
        let first = scaled(start.saturating_sub(self.skipped), self.count, self.rows);
        let stripes = (first..self.count).map(move |n| (self.nth(n), self.nth(n + 1)));
        let runs = stripes.take_while(move |&((top, _), _)| top < end).flat_map(|((top, place), (bottom, next))| {
            let middle = top + next - place;
            [(top..middle, Some(place)), (middle..bottom, None)]
        });
        let runs = [(0..self.skipped, None)].into_iter().chain(runs).chain([(self.span().end..usize::MAX, None)]);
        runs.filter_map(move |(run, place)| {
            let part = run.start.max(start)..run.end.min(end);
            (!part.is_empty()).then(|| (part.clone(), place.map(|place| place + part.start - run.start)))
        })
    }

    /// The row of the matrix that this row of the cache holds.
    pub fn row_at(self, place: usize) -> usize {
        let stripe = (scaled(place, self.count, self.held)..).find(|&n| self.nth(n + 1).1 > place);
        let (top, first) = self.nth(stripe.expect("the last stripe ends where the cache does"));
        top + place - first
    }

    /// The row at which a stripe starts in the matrix, and the row at which it starts in the cache.
    fn nth(self, stripe: usize) -> (usize, usize) {
        let place = scaled(stripe, self.held, self.count);
        (self.skipped + place + scaled(stripe, self.rows - self.held, self.count), place)
    }
}

fn scaled(number: usize, times: usize, over: usize) -> usize {
    (number as u128 * times as u128 / over.max(1) as u128) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_cover_any_rows_and_give_each_held_one_its_own_place() {
        for (rows, held) in (0..70).flat_map(|rows| (0..=rows).map(move |held| (rows, held))) {
            let (above, below) = (held % 3, held % 4);
            let (stripes, rows) = (Stripes::new(rows, held, 8).below(above), above + rows + below);
            let places = |part: Range<usize>| -> Vec<(usize, Option<usize>)> {
                let of = |(run, place): Run| run.enumerate().map(move |(i, row)| (row, place.map(|place| place + i)));
                stripes.runs(part).flat_map(of).collect()
            };
            let all = places(0..rows);
            assert!(all.iter().map(|(row, _)| *row).eq(0..rows));
            assert!(all.iter().filter_map(|(_, place)| *place).eq(0..held));
            assert!(all.iter().all(|&(row, place)| place.is_none_or(|place| stripes.row_at(place) == row)));
            (0..rows).for_each(|top| assert_eq!(places(top..rows.min(top + 9)), all[top..rows.min(top + 9)]));
        }
    }

    #[test]
    fn every_panel_of_a_large_matrix_has_its_share_of_held_rows() {
        let stripes = Stripes::new(1_000_000, 800_000, 16_384);
        for top in (0..900_000).step_by(77_777) {
            let held: usize = stripes.runs(top..top + 16_384).filter_map(|(run, place)| place.map(|_| run.len())).sum();
            assert!((12_500..13_700).contains(&held), "{held}");
        }
    }
}
