//! The launches that turn tiles into a summary of each column, and summaries into statistics.

use super::Statistic;
use crate::matrix::Rect;
use crate::pass::operands::TypedTile;
use crate::plan::{Layout, OnDevice, Program, Reachable, Tile};
use crate::{DType, Result};
use kernels::reduce::Wanted;
use kernels::reduce::finish::{FINISH, FinishArguments};
use kernels::reduce::merge::{MERGE, MergeArguments};
use kernels::reduce::summarise::{BATCH_BYTES, SUMMARISE, SummariseArguments};
use simt::shared::WORD_BYTES;

/// A launch has up to this many threads, unless its tile has more columns. They fill the largest GPU a few times over.
const MOST_THREADS: usize = 1 << 18;

/// A column is not cut into parts of fewer elements than this, because each part costs a summary.
const SHORTEST_PART: usize = 128;

/// The summaries that one thread merges.
const FAN_IN: usize = 32;

/// The device memory of a reduction tree, with a column for each summary.
#[derive(Clone, Copy)]
pub struct Summaries {
    /// The levels of the tree take turns in these two tiles. The leaves are in the first.
    pub(super) levels: [Tile<OnDevice>; 2],
    /// The summary of each result, over all tiles so far.
    totals: Tile<OnDevice>,
    pub(super) wanted: Wanted,
    /// A variance divides by the count minus this.
    pub ddof: usize,
    /// The positions of the elements of the next tile.
    pub numbering: Numbering,
}

/// The positions that `argmin` and `argmax` report: `first + row * per_row + col * per_col`. By default all are 0.
#[derive(Clone, Copy, Default)]
pub struct Numbering {
    pub first: usize,
    pub per_row: usize,
    pub per_col: usize,
}

impl Numbering {
    pub fn position(self, (row, col): (usize, usize)) -> usize {
        self.first + row * self.per_row + col * self.per_col
    }

    /// The same positions, for rows and columns that count from the corner of `part`.
    pub fn starting_at(self, part: Rect) -> Self {
        Self { first: self.position((part.top, part.left)), ..self }
    }
}

/// Evaluates `$instance` with the two types of a kernel that summarises elements of `$dtype`: it loads them as `$T`, and
/// holds their values as `$V`.
macro_rules! instance_for {
    ($dtype:expr, |$T:ident, $V:ident| $instance:expr) => {
        instance_for!(($dtype.is_float(), $dtype.is_unsigned(), $dtype.size()), $T, $V, $instance, {
            (false, _, 1) => (u8, i32), (false, _, 2) => (u16, i32), (false, _, 4) => (u32, i64),
            (false, false, _) => (u64, i64), (false, true, _) => (u64, u64),
            (true, _, 1) => (u8, f32), (true, _, 2) => (u16, f32), (true, _, 4) => (u32, f32), (true, _, _) => (u64, f64),
        })
    };
    ($kind:expr, $T:ident, $V:ident, $instance:expr, { $($pattern:pat => ($loaded:ty, $held:ty),)* }) => {
        match $kind {
            $($pattern => {
                type $T = $loaded;
                type $V = $held;
                $instance
            })*
        }
    };
}
pub(super) use instance_for;

/// The number of threads that share each column of a tile of this shape.
pub(super) fn parts_per_column((rows, cols): (usize, usize)) -> usize {
    rows.div_ceil(SHORTEST_PART).min((MOST_THREADS / cols.max(1)).max(1))
}

/// The first `count` summaries in this memory. They have no gaps between them, whatever their number.
pub(super) fn first_summaries(memory: Tile<OnDevice>, count: usize) -> Tile<OnDevice> {
    assert!(count <= memory.cols, "there is room for only {} summaries", memory.cols);
    Tile { cols: count, pitch: count, ..memory }
}

impl Summaries {
    /// Allocates a tree for tiles of up to this shape, which can give these statistics. If all tiles have one known `dtype`,
    /// the summaries can be smaller. `results` is the number of columns, or 1 to reduce them all together, or the columns
    /// times the [groups](super::groups).
    pub fn reserve(
        layout: &mut Layout,
        (rows, cols): (usize, usize),
        dtype: Option<DType>,
        results: usize,
        statistics: &[Statistic],
    ) -> Self {
        let wanted = Statistic::wanted_for(statistics, dtype);
        let mut level = |count: usize| layout.tile((wanted.words(), count), size_of::<u64>());
        // A narrower tile may have more parts, but never more leaves than this.
        let leaves = (rows.div_ceil(SHORTEST_PART) * cols).min(MOST_THREADS.max(cols));
        // Only a level of more than `FAN_IN` summaries for each result is merged into another.
        let branches = if leaves > FAN_IN { 2 * leaves / FAN_IN } else { 0 };
        let (levels, totals) = ([level(leaves), level(branches)], level(results));
        Self { levels, totals, wanted, ddof: 0, numbering: Numbering::default() }
    }

    /// Summarises a tile, which may be empty. Its summaries replace the first `results` totals, or join them if
    /// `accumulate`.
    pub fn add(&self, program: &mut Program, tile: TypedTile, results: usize, accumulate: bool) -> Result<()> {
        let ((_, cols), [mut level, mut next_level]) = (tile.shape(), self.levels);
        let mut summaries = first_summaries(level, parts_per_column(tile.shape()) * cols);
        if summaries.cols == results && !accumulate {
            return self.summarise(program, tile, self.totals(results));
        }
        if summaries.cols > 0 {
            self.summarise(program, tile, summaries)?;
        }
        while summaries.cols / results > FAN_IN {
            let merged = first_summaries(next_level, (summaries.cols / results).div_ceil(FAN_IN) * results);
            self.launch_merge(program, summaries.reachable(), merged, false)?;
            (summaries, level, next_level) = (merged, next_level, level);
        }
        self.launch_merge(program, summaries.reachable(), self.totals(results), accumulate)
    }

    /// The totals of the first `results` results.
    pub fn totals(&self, results: usize) -> Tile<OnDevice> {
        first_summaries(self.totals, results)
    }

    /// Merges the summaries of later rows into the totals.
    pub fn merge(&self, program: &mut Program, later: Tile<Reachable>) -> Result<()> {
        self.launch_merge(program, later, self.totals(later.cols), true)
    }

    /// Fills the one row of `output` with a statistic of the totals. `input` has the format of the tiles that were
    /// added.
    pub fn finish(
        &self,
        program: &mut Program,
        statistic: Statistic,
        input: TypedTile,
        output: TypedTile,
    ) -> Result<()> {
        let (_, results) = output.shape();
        let arguments = FinishArguments {
            summaries: self.totals(results),
            wanted: self.wanted.0,
            input_format: input.format_code(),
            output: output.bytes(),
            output_format: output.format_code(),
            statistic: statistic as u64,
            ddof: self.ddof,
        };
        program.launch(FINISH::instance(), (results, 1), arguments)
    }

    fn summarise(&self, program: &mut Program, tile: TypedTile, summaries: Tile<OnDevice>) -> Result<()> {
        let kernel = instance_for!(tile.dtype, |T, V| {
            SUMMARISE::<T, V, { BATCH_BYTES / size_of::<V>() }, { WORD_BYTES / size_of::<T>() }>::instance()
        });
        let Numbering { first, per_row, per_col } = self.numbering;
        let (input, format, marker, wanted) = (tile.tile, tile.format_code(), tile.marker_bits(), self.wanted.0);
        let arguments = SummariseArguments { input, format, marker, wanted, summaries, first, per_row, per_col };
        program.launch(kernel, (summaries.cols, 1), arguments)
    }

    fn launch_merge(
        &self,
        program: &mut Program,
        parts: Tile<Reachable>,
        merged: Tile<OnDevice>,
        accumulate: bool,
    ) -> Result<()> {
        let arguments = MergeArguments { parts, wanted: self.wanted.0, merged, accumulate };
        program.launch(MERGE::instance(), (merged.cols, 1), arguments)
    }
}
