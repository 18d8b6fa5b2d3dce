//! Compares queries with base rows that are both on the device, as steps of any program.
//!
//! ```text
//! choose a frame, and pack the queries and the base rows
//! for each range of the base rows:
//!     for each chunk of the queries:   compute the terms, filter, re-rank
//! ```
//!
//! [The kernels](kernels::neighbours) say why the result is exact.

mod centres;
mod instances;
mod ranges;
mod reranking;
mod rows;

pub use centres::{NearestCentre, PackedRows, Winners};
pub use reranking::{Forest, Lists, PairList};
pub use rows::{BASE_TILE, QUERY_TILE, Rows, absent, padded_cols, rows_of};

use super::nth_piece;
use crate::plan::{KernelTime, Layout, Machine, OnDevice, Program, Reachable, Tile};
use crate::{DType, Metric, Result};
use instances::{Filter, for_type};
use kernels::gemm::STEP_ROWS;
use kernels::neighbours::filter::direct::{FILTER_DIRECT, FilterDirectArguments};
use kernels::neighbours::frame::{FIND_CENTRE, FIND_SCALE, FindCentreArguments, FindScaleArguments};
use kernels::neighbours::mask::{CLEAR_SUMMARY, ClearSummaryArguments, WORD_BITS};
use kernels::neighbours::pack::{PACK_ROWS, PackRowsArguments};
use kernels::neighbours::pack_bytes::{PACK_BYTES, PackBytesArguments};
use kernels::neighbours::rows::{SHUFFLE, ShuffleArguments};
use kernels::neighbours::{bound, filter::IN_ORDER, filter::plain::FilterPlainArguments};
use simt::Word;
use std::ops::Range;

/// One warp may have to re-rank a whole range, so a range has at most this many rows, and this many elements.
pub const LONGEST_RANGE: usize = 1 << 17;
const ELEMENTS_PER_RANGE: usize = 1 << 26;

/// Few queries leave the device idle while they are re-ranked, so their ranges are longer by this factor.
const LONGER_DIRECT_RANGES: usize = 8;

/// A launch must end in well under a second even if every pair is a candidate. So the columns of all its pairs together
/// are limited to these shares of the operations that the device does in a second. In f32 the loads set the pace.
const COLUMNS_PER_F32_FLOPS: f64 = 0.006;
const COLUMNS_PER_F64_FLOPS: f64 = 0.05;

/// Handing out a candidate and adding up its lanes takes as long as this many columns.
const FEWEST_COLUMNS: usize = 256;

/// Merging a candidate into a list takes as long as one column for this many entries of the list.
const ENTRIES_PER_COLUMN: usize = 4;

/// The most bytes that a mask takes, unless one tile of queries needs more.
const LARGEST_MASK: usize = 256 << 20;

/// The base rows that 8 bytes of a mask's summary stand for.
const ROWS_PER_SUMMARY: usize = u64::BITS as usize * WORD_BITS;

/// The time that one core of the emulator takes for a multiply-add of the filter, and to re-rank a candidate.
const EMULATED_SECONDS_PER_PRODUCT: f64 = 1e-9;
const EMULATED_SECONDS_PER_CANDIDATE: f64 = 20e-6;

/// A query meets about this many candidates for each entry of its list.
const CANDIDATES_PER_ENTRY: usize = 8;

/// How the filter rules pairs out.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// Both sides are packed in f16, and the filter stores a bit for each pair. This serves every search.
    Mask,
    /// The filter holds a [contest](kernels::neighbours::filter::contest). That needs k = 1 and a distance, and it cannot
    /// exclude a row.
    Contest,
    /// The rows hold only the values of one type of byte, and are packed in that type.
    Bytes { signed: bool },
    /// A few queries meet base rows of f32 [directly](kernels::neighbours::filter::direct), without packing those rows.
    Direct,
}

/// What is compared, and how.
#[derive(Clone, Copy)]
pub struct Question {
    pub metric: Metric,
    pub cols: usize,
    /// The length of each query's list, or 0 if pairs are kept.
    pub k: usize,
    pub method: Method,
    /// The type in which the kernels read the base: f32 or f64, or a type of byte if the nearest k are found in bytes.
    pub base_type: DType,
    /// The type in which the kernels read the queries. It is that of the base, except that a contest may have f32.
    pub query_type: DType,
}

/// How many rows a comparison takes at once.
#[derive(Clone, Copy, PartialEq)]
pub struct Sizes {
    /// The queries that are packed together.
    pub block: usize,
    /// The base rows that are packed together.
    pub panel: usize,
    /// The queries that one launch compares with the longest range. This is a multiple of [`QUERY_TILE`].
    pub chunk: usize,
}

impl Question {
    /// The sizes for such blocks and panels, with the longest chunk that suits the device.
    pub fn sizes(&self, machine: &Machine, block: usize, panel: usize) -> Sizes {
        let (flops, range) = (machine.multiprocessors as f64 * machine.multiprocessor_flops, self.longest_range(panel));
        let columns = flops * COLUMNS_PER_F32_FLOPS.min(COLUMNS_PER_F64_FLOPS / machine.f64_slowdown);
        let pairs = columns as usize / (self.cols.max(FEWEST_COLUMNS) + self.k / ENTRIES_PER_COLUMN);
        let pairs = pairs.min(LARGEST_MASK / size_of::<Word>() * Filter::best(machine, self.method).rows_per_word);
        Sizes { block, panel, chunk: (pairs / range / QUERY_TILE).clamp(1, block.div_ceil(QUERY_TILE)) * QUERY_TILE }
    }

    fn longest_range(&self, panel: usize) -> usize {
        let factor = if self.method == Method::Direct { LONGER_DIRECT_RANGES } else { 1 };
        panel.min(factor * LONGEST_RANGE.min(ELEMENTS_PER_RANGE / self.cols)).max(1).next_multiple_of(BASE_TILE)
    }

    fn is_in_bytes(&self) -> bool {
        matches!(self.method, Method::Bytes { .. })
    }

    /// The filter's ε.
    fn product_error(&self) -> f64 {
        if self.is_in_bytes() { bound::OTHER_ROUNDINGS } else { bound::product_error(self.cols) }
    }

    /// Says in words how the device filters.
    pub fn describe_filter(&self, machine: &Machine) -> &'static str {
        match self.method {
            Method::Bytes { .. } => "in int8 on the tensor cores",
            Method::Direct => "in tf32 on the tensor cores",
            _ if Filter::best(machine, self.method).uses_tensor_cores() => "in f16 on the tensor cores",
            _ => "in f16",
        }
    }
}

/// The device memory of a comparison. Its methods add steps to a program.
#[derive(Clone, Copy)]
pub struct Comparison {
    question: Question,
    filter: Filter,
    longest_range: usize,
    /// Only the Euclidean distance allows a centre, and bytes need none. Without a centre, this tile is empty.
    centre: Tile<Reachable>,
    /// This tile is empty for bytes, and under the cosine.
    scale: Tile<Reachable>,
    query_room: Rows,
    base_room: Rows,
    /// Room for a shuffled order of the base. A search for pairs and a contest need none.
    shuffled: Tile<OnDevice>,
    /// The distance beyond which the filter has dropped rows, for each query of the block.
    limits: Tile<OnDevice>,
    mask: Tile<OnDevice>,
    /// Room for the mask's summary. A contest needs none.
    summary: Tile<OnDevice>,
}

/// What one launch of the filter has stored: [the mask](kernels::neighbours::mask), or a contest's contenders.
#[derive(Clone, Copy)]
struct Filtered {
    mask: Tile<OnDevice>,
    summary: Tile<OnDevice>,
}

/// The distance that the filter holds a chunk's queries to.
#[derive(Clone, Copy)]
enum Limit {
    None,
    Within(f64),
    /// Each query's element of this column, or its earlier limit if that is tighter.
    ToBeat(Tile<Reachable>),
}

/// A chunk of the queries and a range of the base, which one launch of the filter compares.
#[derive(Clone)]
struct Meeting {
    /// The chunk's indices in its block.
    chunk: Range<usize>,
    queries: Rows,
    base: Rows,
    /// The index of its panel at which `base` starts.
    start: usize,
    /// The indices at the start of `base` that are only there to make whole tiles.
    skip: usize,
}

impl Comparison {
    pub fn allocate(layout: &mut Layout, machine: &Machine, question: Question, sizes: Sizes) -> Self {
        let (Question { metric, cols, k, method, .. }, Sizes { block, panel, chunk }) = (question, sizes);
        let (filter, longest_range) = (Filter::best(machine, method), question.longest_range(panel));
        let (has_frame, packed_as) = if question.is_in_bytes() { (false, DType::U8) } else { (true, DType::F16) };
        let packed_panel = if method == Method::Direct { 0 } else { panel };
        let query_room = Rows::allocate(layout, (block, cols), packed_as, QUERY_TILE, bound::TERMS_PER_QUERY);
        // A shorter range has a longer chunk, and rounds each row of its summary up.
        let summary_size = chunk.min(block) * longest_range / ROWS_PER_SUMMARY + block;
        Self {
            question,
            filter: filter.for_shape(method, block, query_room.packed.rows),
            longest_range,
            centre: layout
                .tile(if has_frame && metric == Metric::L2 { (1, cols) } else { (0, 0) }, size_of::<f64>())
                .into(),
            scale: layout.tile((usize::from(has_frame && metric != Metric::Cosine), 1), size_of::<f64>()).into(),
            query_room,
            base_room: Rows::allocate(layout, (packed_panel, cols), packed_as, BASE_TILE, bound::TERMS_PER_ROW),
            shuffled: layout.tile((if k > 0 && method != Method::Contest { panel } else { 0 }, 1), size_of::<u32>()),
            limits: layout.tile((block, 1), size_of::<f64>()),
            mask: layout.tile((chunk.min(block), longest_range / filter.rows_per_word), size_of::<Word>()),
            summary: layout.tile((usize::from(method != Method::Contest), summary_size), size_of::<u64>()),
        }
    }

    /// Chooses the [frame](kernels::neighbours::frame) for the rows that are packed from now on. `rows` are the queries or
    /// the base rows, whichever will stay longer. They have the type of the base.
    pub fn choose_frame(&self, program: &mut Program, rows: Tile<Reachable>) -> Result<()> {
        let Self { question: Question { base_type, .. }, centre, scale, .. } = *self;
        if centre.rows > 0 {
            program.launch(for_type!(base_type, FIND_CENTRE), centre.shape(), FindCentreArguments { rows, centre })?;
        }
        if scale.rows > 0 {
            program.launch(for_type!(base_type, FIND_SCALE), (1, 1), FindScaleArguments { rows, centre, scale })?;
        }
        Ok(())
    }

    /// Packs a block of queries, whose first has the number `first`. A row that is not finite raises `flag`.
    pub fn pack_queries(
        &self,
        program: &mut Program,
        (first, elements): (usize, Tile<Reachable>),
        flag: Tile<Reachable>,
    ) -> Result<Rows> {
        self.pack_as_queries(program, self.query_room.holding(first, elements, absent(size_of::<u32>()), flag))
    }

    /// Packs some indices of the base again, as a block of queries.
    pub fn pack_queries_among(&self, program: &mut Program, base: Rows, indices: Range<usize>) -> Result<Rows> {
        let Rows { first, elements, order, .. } = base.unpacked_part(indices);
        self.pack_as_queries(program, self.query_room.holding(first, elements, order, absent(size_of::<u64>())))
    }

    fn pack_as_queries(&self, program: &mut Program, queries: Rows) -> Result<Rows> {
        let without_terms = Rows { terms: rows_of(queries.terms, 0..0), ..queries };
        self.pack(program, without_terms, self.question.query_type, IN_ORDER).map(|()| queries)
    }

    /// Packs a panel of the base, whose first row has the number `first`. A row that is not finite raises `flag`.
    /// Unless an `order` is given, a search for the nearest k visits the rows shuffled, and any other visits them as they lie.
    pub fn pack_base(
        &self,
        program: &mut Program,
        (first, elements): (usize, Tile<Reachable>),
        order: Option<Tile<OnDevice>>,
        flag: Tile<Reachable>,
    ) -> Result<Rows> {
        let shuffled = rows_of(self.shuffled, 0..elements.rows.min(self.shuffled.rows));
        if shuffled.rows > 0 {
            program.launch(SHUFFLE::instance(), shuffled.shape(), ShuffleArguments { order: shuffled })?;
        }
        let order = order.unwrap_or(shuffled);
        let base = self.base_room.holding(first, elements, order.reachable(), flag);
        self.pack(program, base, self.question.base_type, self.filter.span).map(|()| base)
    }

    #[rustfmt::skip]
    fn pack(&self, program: &mut Program, rows: Rows, dtype: DType, span: usize) -> Result<()> {
        let Rows { first, elements, order, norms, terms, packed, non_finite, .. } = rows;
        if norms.rows == 0 {
            return Ok(());
        }
        let (metric, packed) = (self.question.metric as u64, packed.recast(size_of::<u8>()));
        if dtype.size() == 1 {
            let kernel = if dtype == DType::U8 { PACK_BYTES::<u8>::instance() } else { PACK_BYTES::<i8>::instance() };
            return program.launch(kernel, (norms.rows, 1), PackBytesArguments { elements, order, metric, span, norms, terms, packed });
        }
        program.launch(for_type!(dtype, PACK_ROWS), (norms.rows, 1), PackRowsArguments {
            elements, order, centre: self.centre, common_scale: self.scale,
            metric, error: self.question.product_error(), as_bytes: self.question.is_in_bytes(),
            span, norms, terms, packed, first_row: first, non_finite,
        })
    }

    /// Tells the program how long it takes to compare these queries with these base rows.
    fn expect_work(&self, program: &mut Program, queries: Rows, base: Rows, is_first_panel: bool) {
        let Question { cols, k, method, .. } = self.question;
        let products = queries.count() as f64 * base.count() as f64 * cols as f64;
        let padded_products =
            queries.terms.rows as f64 * base.count().next_multiple_of(BASE_TILE) as f64 * padded_cols(cols) as f64;
        let per_query = if method == Method::Contest { 1 } else { 1 + (CANDIDATES_PER_ENTRY * k).min(base.count()) };
        let candidates = if is_first_panel { (queries.count() * per_query) as f64 } else { 0.0 };
        program.count_tile(KernelTime {
            on_device: self.filter.seconds(program.machine(), products),
            on_emulator: padded_products * EMULATED_SECONDS_PER_PRODUCT + candidates * EMULATED_SECONDS_PER_CANDIDATE,
        });
    }

    /// Calls `compare` for each of these `ranges` of the base, and for each chunk of the queries. A chunk is as long as
    /// its mask has room for. `first_wanted` returns the first index of the base that a query or any later query wants.
    fn for_each_meeting(
        &self,
        program: &mut Program,
        (queries, base): (Rows, Rows),
        mut ranges: impl Iterator<Item = Range<usize>>,
        first_wanted: impl Fn(usize) -> usize,
        compare: impl Fn(&mut Program, Meeting) -> Result<()>,
    ) -> Result<()> {
        ranges.try_for_each(|Range { start, end }| {
            let packed_rows = end.next_multiple_of(BASE_TILE) - start / BASE_TILE * BASE_TILE;
            let most = self.mask.rows * self.longest_range / packed_rows;
            let length = if most >= queries.count() { queries.count().max(1) } else { most - most % QUERY_TILE };
            program.repeat(queries.count().div_ceil(length), 1, |program, number| {
                let chunk = nth_piece(&(0..queries.count()), length, number);
                let first = start.max(first_wanted(chunk.start));
                if first >= end {
                    return Ok(());
                }
                let (start, skip) = (first - first % BASE_TILE, first % BASE_TILE);
                let (queries, base) = (queries.part(chunk.clone()), base.part(start..end));
                compare(program, Meeting { chunk, queries, base, start, skip })
            })
        })
    }

    /// Launches the filter, and returns what it stores.
    #[rustfmt::skip]
    fn filter(&self, program: &mut Program, meeting: &Meeting, limit: Limit) -> Result<Filtered> {
        let (Meeting { queries, base, .. }, Question { metric, method, .. }) = (meeting, self.question);
        let (to_beat, within) = match limit {
            Limit::None => (absent(size_of::<f64>()), f64::NAN),
            Limit::Within(distance) => (absent(size_of::<f64>()), distance),
            Limit::ToBeat(column) => (column, f64::NAN),
        };
        let (count, positions) = (queries.count(), base.count().next_multiple_of(BASE_TILE));
        let (metric, error) = (metric as u64, self.question.product_error());
        program.launch(bound::QUERY_TERMS::instance(), (count, 1), bound::QueryTermsArguments {
            norms: queries.norms, metric, error, as_bytes: self.question.is_in_bytes(), to_beat, within,
            limits: rows_of(self.limits, meeting.chunk.clone()), terms: queries.terms,
        })?;

        let words = (count, positions / self.filter.rows_per_word);
        let mask = Tile::dense(OnDevice, self.mask.offset, words, size_of::<Word>());
        let summary_shape = (count * self.summary.rows, positions.div_ceil(ROWS_PER_SUMMARY));
        let summary = Tile::dense(OnDevice, self.summary.offset, summary_shape, size_of::<u64>());
        if summary.rows > 0 {
            let summary = Tile::dense(OnDevice, summary.offset, (1, summary.rows * summary.cols), size_of::<u64>());
            program.launch(CLEAR_SUMMARY::instance(), summary.shape(), ClearSummaryArguments { summary })?;
        }
        let summary = summary.recast(size_of::<u32>());
        if method == Method::Direct {
            return program.launch(FILTER_DIRECT::instance(), (1, positions), FilterDirectArguments {
                queries: queries.packed, query_terms: queries.terms, elements: base.elements, order: base.order,
                centre: self.centre, common_scale: self.scale, metric, error, mask: mask.recast(size_of::<u8>()), summary,
                first_row: base.first, non_finite: base.non_finite,
            }).map(|()| Filtered { mask, summary });
        }
        let terms_in_one_row = (1, positions * bound::TERMS_PER_ROW);
        let (covered, layers) = self.filter.grid(program.machine(), (count, positions), base.packed.rows / STEP_ROWS);
        program.launch_layers(self.filter.kernel, covered, layers, FilterPlainArguments {
            queries: queries.packed, base: base.packed, query_terms: queries.terms,
            base_terms: Tile::dense(OnDevice, base.terms.offset, terms_in_one_row, size_of::<f32>()),
            mask: mask.recast(size_of::<u8>()), summary,
        })?;
        Ok(Filtered { mask, summary })
    }
}
