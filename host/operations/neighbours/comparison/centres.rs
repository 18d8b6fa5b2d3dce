//! The search for the one nearest row, by a [contest](kernels::neighbours::filter::contest). The assignment step of k-means
//! is such a search, and so gives each row exactly the centre that `nearest` gives.

use super::{Comparison, Limit, Meeting, Method, QUERY_TILE, Question, Rows, absent, rows_of};
use crate::operations::neighbours::pieces;
use crate::plan::{Layout, Machine, OnDevice, Program, Reachable, Tile};
use crate::{DType, Metric, Result, matrix::Rect};
use crate::{pass::operands::TypedTile, reduction::sort::Sorter};
use kernels::neighbours::rerank::best::RerankBestArguments;
use simt::{Word, warp::WARP_SIZE};

/// The words of contenders that each lane should go through. A query with more words gets more lanes.
const WORDS_PER_LANE: usize = 16;

/// Few queries also get more lanes, until each multiprocessor has this many threads.
const THREADS_PER_MULTIPROCESSOR: usize = 512;

/// Fewer centres than this make only a few groups of contenders, and are not sorted.
const FEWEST_SORTED_CENTRES: usize = 128;

/// The columns in which a contest leaves its results. Each has an element for each row of the queries' elements.
#[derive(Clone, Copy)]
pub struct Winners {
    /// The nearest base row, in 8-byte integers. A tie goes to the lower row. A query that is not finite gets 0.
    pub rows: Tile<Reachable>,
    /// The distance from that row, in f64. A query that is not finite gets a NaN.
    pub distances: Tile<Reachable>,
    /// Whether an upper bound may take the place of a distance, which spares most queries their re-ranking.
    pub may_estimate: bool,
    /// A lower bound on the distance from all the other base rows, in f64. This tile may be empty.
    pub lower_bounds: Tile<Reachable>,
}

impl Winners {
    pub fn exact(rows: Tile<Reachable>, distances: Tile<Reachable>) -> Self {
        Self { rows, distances, may_estimate: false, lower_bounds: absent(size_of::<f64>()) }
    }
}

impl Comparison {
    /// Finds the winners among the `contenders` that the filter has stored for these queries and base rows.
    #[rustfmt::skip]
    pub(super) fn rerank_contenders(
        &self,
        program: &mut Program,
        (queries, base): (Rows, Rows),
        contenders: Tile<OnDevice>,
        Winners { rows, distances, may_estimate, lower_bounds }: Winners,
        is_first: bool,
    ) -> Result<()> {
        let to_fill_device = program.machine().multiprocessors * THREADS_PER_MULTIPROCESSOR / queries.count();
        let lanes_per_query = (contenders.cols / WORDS_PER_LANE).max(to_fill_device).next_power_of_two().min(WARP_SIZE);
        program.launch(self.question.rerank_best(), (queries.count() * lanes_per_query, 1), RerankBestArguments {
            queries: queries.elements, query_order: queries.order, query_norms: queries.norms,
            base: base.elements, base_order: base.order, base_norms: base.norms, first_row: base.first,
            contenders, rows_per_word: self.filter.rows_per_word, lanes_per_query, error: self.question.product_error(),
            is_first, may_estimate, distances, lower_bounds, rows,
        })
    }
}

/// All the rows of a matrix as the filter takes them, in memory that lasts from one program to the next.
#[derive(Clone, Copy)]
pub struct PackedRows {
    /// These have the [shapes](Self::shapes) for the matrix, and elements of 8 bytes.
    pub tiles: [Tile<Reachable>; 3],
    /// Whether an earlier program has filled the tiles. Otherwise this program does.
    pub are_filled: bool,
}

impl PackedRows {
    /// The shapes of the frame, of the norms and of the packed rows. The frame is the centre, followed by the scale.
    pub fn shapes(matrix @ (_, cols): (usize, usize)) -> [(usize, usize); 3] {
        let Rows { norms, packed, .. } = Rows::allocate(&mut Layout::default(), matrix, DType::F16, QUERY_TILE, 0);
        [(1, cols + 1), norms.shape(), packed.shape()]
    }
}

/// Finds the nearest of some centres in f64, for panels of rows that are on the device.
#[derive(Clone, Copy)]
pub struct NearestCentre {
    comparison: Comparison,
    sorter: Sorter,
    centres: Option<Rows>,
    kept: Option<PackedRows>,
}

impl NearestCentre {
    /// With [`PackedRows`], every panel must start at a multiple of this many rows.
    pub(crate) const PANEL_ALIGNMENT: usize = QUERY_TILE;

    /// Lays out the device memory for centres of this shape, and for panels of up to `most_rows` rows of f32 or f64. The
    /// metric is the Euclidean distance or the cosine.
    pub fn allocate(
        layout: &mut Layout,
        machine: &Machine,
        metric: Metric,
        (centres, cols): (usize, usize),
        most_rows: usize,
        row_type: DType,
    ) -> Self {
        let question = Self::question(metric, cols, row_type);
        let sizes = question.sizes(machine, most_rows.max(1), centres);
        let (comparison, sorter) =
            (Comparison::allocate(layout, machine, question, sizes), Sorter::reserve(layout, centres));
        Self { comparison, sorter, centres: None, kept: None }
    }

    fn question(metric: Metric, cols: usize, row_type: DType) -> Question {
        Question { metric, cols, k: 1, method: Method::Contest, base_type: DType::F64, query_type: row_type }
    }

    /// Whether the [`Winners`] among centres of this shape can have bounds. That takes one contest among all the centres.
    pub(crate) fn can_give_bounds((centres, cols): (usize, usize)) -> bool {
        centres <= Self::question(Metric::L2, cols, DType::F64).longest_range(centres)
    }

    /// Packs the rows into this memory, so that later programs need not pack them again. This comes before the centres are set.
    pub(crate) fn keep_rows_in(&mut self, kept: PackedRows) {
        let (Comparison { centre, scale, .. }, [frame, ..]) = (&mut self.comparison, kept.tiles);
        *centre = frame.part(Rect::whole(centre.shape()));
        *scale = frame.part(Rect { left: frame.cols - 1, ..Rect::whole(scale.shape()) });
        self.kept = Some(kept);
    }

    /// Packs the centres. Their tile must stay unchanged until the last [`Self::assign`] to them.
    pub fn set_centres(&mut self, program: &mut Program, centres: Tile<Reachable>) -> Result<()> {
        if !self.kept.is_some_and(|kept| kept.are_filled) {
            self.comparison.choose_frame(program, centres)?;
        }
        let pack = |program: &mut Program, order| {
            self.comparison.pack_base(program, (0, centres), order, absent(size_of::<u64>()))
        };
        let mut packed = pack(program, None)?;
        // The contest's margin of error depends on the longest centre of each group, so similar lengths go together.
        if self.comparison.question.metric == Metric::L2 && centres.rows >= FEWEST_SORTED_CENTRES {
            let order = self.sorter.first_rows(program, rough_lengths(packed), i16::MAX as usize, centres.rows)?;
            packed = pack(program, Some(order))?;
        }
        self.centres = Some(packed);
        Ok(())
    }

    /// Fills the column `labels`, of 8-byte integers, with the nearest centre of each row, and the column `distances`, of
    /// f64, with its distance. A tie goes to the lower centre. A row that is not finite gets the label 0 and a NaN.
    pub fn assign(
        &self,
        program: &mut Program,
        rows: Tile<Reachable>,
        labels: Tile<Reachable>,
        distances: Tile<Reachable>,
    ) -> Result<()> {
        let queries = self.pack_some(program, rows, absent(size_of::<u32>()))?;
        self.search(program, queries, Winners::exact(labels, distances))
    }

    /// Prepares all the rows of the panel that starts at the row `top` of the matrix.
    pub(crate) fn pack_panel(&self, program: &mut Program, top: usize, rows: Tile<Reachable>) -> Result<Rows> {
        let Some(PackedRows { tiles: [_, norms, packed], are_filled }) = self.kept else {
            return self.pack_some(program, rows, absent(size_of::<u32>()));
        };
        let queries = self.unpacked(rows, absent(size_of::<u32>()));
        let (norms, packed) = Rows::packed_part(norms, packed, top..top + queries.norms.rows);
        let queries = Rows { norms, packed, ..queries };
        if are_filled { Ok(queries) } else { self.comparison.pack_as_queries(program, queries) }
    }

    /// Prepares the rows of a panel whose numbers are in the column `order`, of u32. An empty column stands for all rows.
    pub(crate) fn pack_some(
        &self,
        program: &mut Program,
        rows: Tile<Reachable>,
        order: Tile<Reachable>,
    ) -> Result<Rows> {
        self.comparison.pack_as_queries(program, self.unpacked(rows, order))
    }

    fn unpacked(&self, rows: Tile<Reachable>, order: Tile<Reachable>) -> Rows {
        self.comparison.query_room.holding(0, rows, order, absent(size_of::<u64>()))
    }

    /// Finds the nearest centre of each of the packed rows.
    pub(crate) fn search(&self, program: &mut Program, queries: Rows, winners: Winners) -> Result<()> {
        let (comparison, centres) = (&self.comparison, self.centres());
        comparison.expect_work(program, queries, centres, true);
        let compare = |program: &mut Program, meeting: Meeting| {
            // A chunk of ordered rows may lie anywhere in the panel.
            let own = |column: Tile<Reachable>| match queries.order.rows == 0 && column.rows > 0 {
                true => rows_of(column, meeting.chunk.clone()),
                false => column,
            };
            let [rows, distances, lower_bounds] = [winners.rows, winners.distances, winners.lower_bounds].map(own);
            let (winners, is_first) = (Winners { rows, distances, lower_bounds, ..winners }, meeting.start == 0);
            // The limits of a later range are the distances so far. Only a search without an order has such a range.
            let limit = if is_first { Limit::None } else { Limit::ToBeat(distances) };
            let contenders = comparison.filter(program, &meeting, limit)?.mask;
            comparison.rerank_contenders(program, (meeting.queries, meeting.base), contenders, winners, is_first)
        };
        let ranges = pieces(0..centres.count(), comparison.longest_range);
        comparison.for_each_meeting(program, (queries, centres), ranges, |_| 0, compare)
    }

    /// Fills `distances` with each row's exact distance from the centre that it has in `labels`.
    pub(crate) fn measure(
        &self,
        program: &mut Program,
        (top, rows): (usize, Tile<Reachable>),
        labels: Tile<Reachable>,
        distances: Tile<Reachable>,
    ) -> Result<()> {
        // Only the cosine needs the rows' norms.
        let queries = match self.comparison.question.metric {
            Metric::Cosine => self.pack_panel(program, top, rows)?,
            _ => self.unpacked(rows, absent(size_of::<u32>())),
        };
        let (no_contenders, winners) =
            (Tile::dense(OnDevice, 0, (0, 0), size_of::<Word>()), Winners::exact(labels, distances));
        let by_label = Rows { order: absent(size_of::<u32>()), ..self.centres() };
        self.comparison.rerank_contenders(program, (queries, by_label), no_contenders, winners, true)
    }

    fn centres(&self) -> Rows {
        self.centres.expect("the centres are set before the first row is compared with them")
    }
}

/// A column of integers that sort as the rows' lengths do. They are the leading 16 bits of each norm's sum of squares, which
/// is its last number.
fn rough_lengths(rows: Rows) -> TypedTile {
    let pieces = rows.norms.recast(size_of::<u16>());
    TypedTile::new(pieces.part(Rect { top: 0, left: pieces.cols - 1, rows: rows.count(), cols: 1 }), DType::U16)
}
