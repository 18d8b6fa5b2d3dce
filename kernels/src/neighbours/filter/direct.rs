//! The filter for a few queries, which reads the base rows in f32 where they lie.
//!
//! With few queries, the time goes into moving the base. Packing it would read it, write half as much, and read that
//! again. So here each warp loads rows straight into the registers of `mma.sync`, and measures them as they pass.
//!
//! The rows are visited in a shuffled order, and device memory is slow to gather short pieces. So a warp takes its 32 rows
//! in two *turns*, which leaves it the registers to ask for 512 adjacent bytes of each row at once.
//!
//! Every warp needs the same columns of the queries and of the centre. While the base streams through L1, a warp would wait
//! long for each load of those columns. So in each step, the block brings them to shared memory together.
//!
//! A row's length is known only at its end, too late to bring its elements into the range of f16. The products are
//! therefore in tf32, which has the precision of f16 and the range of f32. So [the bound](super::super::bound) holds
//! with the same ε, whose term for the sum also covers adding up the squares in f32.

use super::super::bound::{self, LONGEST, QueryTerms, RowTerms};
use super::super::rows::{Norm, Rows, Stored};
use super::super::warp_sums::{ADJACENT, load_elements};
use super::super::{Metric, checks, mask::MaskWriter};
use super::{HALVES_PER_WORD, QUAD, QUAD_STRIPS, STRIP, index_at, mask_bits, store_strips, widen_halves};
use crate::gemm::pack::TF32_PRECISION;
use core::array::from_fn;
use simt::tensor::warp::{COLS, FragmentA, FragmentB, ROWS, mma};
use simt::tensor::{LINE_BYTES, LINE_ELEMENTS, Tf32, word_column};
use simt::warp::{self, WARP_SIZE};
use simt::{Float, Global, GlobalMut, Shared, SharedStages, kernel, misc::opaque, shared, thread};

/// The most queries that a launch takes.
pub const MOST_QUERIES: usize = QUERY_FRAGMENTS * ROWS;

const QUERY_FRAGMENTS: usize = 4;
const BASE_FRAGMENTS: usize = 2;
const TURNS: usize = QUAD_STRIPS / COLS / BASE_FRAGMENTS;

/// The rows of a lane's strip that one turn tests.
const TURN_ROWS: usize = STRIP / TURNS;

/// Each thread stands for one base row.
const THREADS: usize = 128;

/// The columns of one packed line of the queries. Each lane of a quad takes one word of them.
const LINE_COLS: usize = LINE_BYTES / size_of::<u16>();

/// A lane's columns of a line fill this many fragments of tf32.
const PARTS: usize = HALVES_PER_WORD / ADJACENT;

/// The lines that one *step* loads together. A step has as many columns as the block has threads, so each thread brings one
/// element of the centre to shared memory.
const STEP_LINES: usize = THREADS / LINE_COLS;

/// The elements of a packed row that hold one fragment of the queries.
const FRAGMENT_ELEMENTS: usize = ROWS * LINE_ELEMENTS;

/// A lane's share of one line, with a `T` for each of its [`PARTS`].
type Line<T> = [T; PARTS];

/// One step of the packed queries, with a tile for each of their fragments.
type StepOfQueries = SharedStages<u64, STEP_LINES, FRAGMENT_ELEMENTS, QUERY_FRAGMENTS>;

/// One step of the centre.
type StepOfCentre = Shared<f32, 1, THREADS>;

/// A lane's elements of one part, for each fragment of the base.
type Elements = [[f32; ADJACENT]; BASE_FRAGMENTS];

/// The tensor cores drop the lowest bits of an f32. Adding this to its bits first rounds the number to the nearest tf32.
const HALF_OF_LAST_PLACE: u32 = 1 << (f32::MANTISSA_DIGITS - TF32_PRECISION - 1);

/// Fills the mask, as [the module above](super) describes. The parameters for the base are those of
/// [`pack_rows`](super::super::pack::pack_rows), and the centre's elements are numbers of f32.
///
/// Hopper keeps more of the addresses in its uniform registers, which makes room for a third thread block.
#[kernel(block = THREADS, tile = (1, THREADS), arch = Sm80, resident_blocks = 2 + cfg!(target_feature = "sm_90") as usize)]
#[allow(clippy::too_many_arguments)]
pub fn filter_direct(
    queries: Global<u64>,
    query_terms: Global<f32>,
    elements: Global<f32>,
    order: Global<u32>,
    centre: Global<f64>,
    common_scale: Global<f64>,
    metric: u64,
    error: f64,
    mask: GlobalMut<u8>,
    summary: GlobalMut<u32>,
    first_row: usize,
    non_finite: GlobalMut<u64>,
    step_of_queries: SharedStages<u64, STEP_LINES, FRAGMENT_ELEMENTS, QUERY_FRAGMENTS>,
    step_of_centre: Shared<f32, 1, THREADS>,
) {
    let (base, scale) = (Rows { elements, order }, bound::common_scale(common_scale));
    let (first, count) = (thread::index_1d() / WARP_SIZE * WARP_SIZE, mask.rows());
    let own_row = base.row(thread::index_1d()) as u32;

    // This has a byte for each of the lane's queries, with a bit for each row of its strip.
    let mut strips = 0u64;
    // Unrolling the turns would take too many registers.
    for turn in 0..opaque(TURNS as u32) as usize {
        // In each fragment of the base, a quad loads one row.
        let rows: [u32; BASE_FRAGMENTS] = from_fn(|fragment| {
            let position = (turn * BASE_FRAGMENTS + fragment) * COLS + quad();
            warp::warp_shuffle(own_row, index_at(position as u32, QUAD_STRIPS as u32))
        });
        let mut sums = Sums::ZERO;
        for first_line in (0..elements.cols().div_ceil(LINE_COLS)).step_by(STEP_LINES) {
            // All loads of the base come first, so that they are in flight together.
            let left = first_line * LINE_COLS + member() * HALVES_PER_WORD;
            let piece = |j: usize| elements.window((rows[j] as usize, left), (1, STEP_LINES * LINE_COLS));
            let lines = match elements.is_whole_words() {
                true => load_step(|j, col| f32::load_aligned(piece(j), 0, col)),
                false => load_step(|j, col| load_elements(piece(j), 0, col)),
            };
            share_step(first_line, (queries, count), centre, (step_of_queries, step_of_centre));
            let of_base = sums.measure(lines, step_of_centre, scale as f32);
            sums.multiply(step_of_queries, count, of_base);
        }
        if sums.nan_unless_finite.is_nan() {
            checks::raise(non_finite, first_row);
        }
        let base_terms = sums.base_terms(scale, Metric::from_scalar(metric), error);
        strips |= sums.test((query_terms, count), base_terms) << (turn * TURN_ROWS);
    }

    for number in 0..2 * QUERY_FRAGMENTS {
        let bits = (strips >> (number * STRIP)) as u8;
        store_strips(MaskWriter { bytes: mask, summary }, lane_query(number), first + member() * STRIP, bits.into());
    }
}

/// Which quad of its warp this lane is in.
#[inline(always)]
fn quad() -> usize {
    warp::lane_id() as usize / QUAD
}

/// Which member of its quad this lane is.
#[inline(always)]
fn member() -> usize {
    warp::lane_id() as usize % QUAD
}

/// A lane has two queries in each fragment. This is the one that has this number among them all.
#[inline(always)]
fn lane_query(number: usize) -> usize {
    number * ROWS / 2 + quad()
}

/// Loads a lane's elements of one step. The arguments of `load` are a fragment of the base, and a column that counts from
/// the lane's first.
#[inline(always)]
fn load_step(load: impl Fn(usize, usize) -> [f32; ADJACENT]) -> [Line<Elements>; STEP_LINES] {
    let mut lines = [[[[0.0; ADJACENT]; BASE_FRAGMENTS]; PARTS]; STEP_LINES];
    for fragment in 0..BASE_FRAGMENTS {
        for line in 0..STEP_LINES {
            for part in 0..PARTS {
                lines[line][part][fragment] = load(fragment, line * LINE_COLS + part * ADJACENT);
            }
        }
    }
    lines
}

/// Fills the shared tiles with the step that starts at `first_line`, for `count` queries. Past the last column, both tiles
/// get zeros.
#[inline(always)]
fn share_step(
    first_line: usize,
    (queries, count): (Global<u64>, usize),
    centre: Global<f64>,
    (step_of_queries, step_of_centre): (StepOfQueries, StepOfCentre),
) {
    let own_of_centre = centre.get_or_zero(0, first_line * LINE_COLS + thread::index_in_block());
    thread::sync_threads(); // No warp still reads the step before.
    for fragment in 0..QUERY_FRAGMENTS {
        if fragment * ROWS < count {
            let packed = queries.window((first_line, fragment * FRAGMENT_ELEMENTS), (STEP_LINES, FRAGMENT_ELEMENTS));
            step_of_queries.stage(fragment).copy_async::<FRAGMENT_ELEMENTS, THREADS>(packed);
        }
    }
    shared::commit_copies();
    step_of_centre.set(0, thread::index_in_block(), own_of_centre as f32);
    shared::wait_for_copies::<0>();
    thread::sync_threads(); // Every thread's share of the step has arrived.
}

/// What a lane adds up along the base rows of one turn.
struct Sums {
    products: [[[f32; 4]; BASE_FRAGMENTS]; QUERY_FRAGMENTS],
    squares: [f32; BASE_FRAGMENTS],
    nan_unless_finite: f32,
}

impl Sums {
    const ZERO: Self = Self {
        products: [[[0.0; 4]; BASE_FRAGMENTS]; QUERY_FRAGMENTS],
        squares: [0.0; BASE_FRAGMENTS],
        nan_unless_finite: 0.0,
    };

    /// Centres and scales a lane's elements of a step. Adds up their squares, and returns them in tf32.
    #[inline(always)]
    fn measure(
        &mut self,
        lines: [Line<Elements>; STEP_LINES],
        centre: StepOfCentre,
        scale: f32,
    ) -> [Line<[FragmentB<Tf32>; BASE_FRAGMENTS]>; STEP_LINES] {
        let own_centre = centre.shifted(0, member() * HALVES_PER_WORD);
        let mut fragments = [[[FragmentB::ZERO; BASE_FRAGMENTS]; PARTS]; STEP_LINES];
        for line in 0..STEP_LINES {
            for part in 0..PARTS {
                let centre = own_centre.get_adjacent(0, line * LINE_COLS + part * ADJACENT);
                for j in 0..BASE_FRAGMENTS {
                    fragments[line][part][j] = self.measure_part(j, lines[line][part][j], centre, scale);
                }
            }
        }
        fragments
    }

    #[inline(always)]
    fn measure_part(
        &mut self,
        fragment: usize,
        elements: [f32; ADJACENT],
        centre: [f32; ADJACENT],
        scale: f32,
    ) -> FragmentB<Tf32> {
        let mut rounded = [0; ADJACENT];
        for e in 0..ADJACENT {
            let scaled = (elements[e] - centre[e]) * scale;
            self.squares[fragment] = scaled.fma(scaled, self.squares[fragment]);
            self.nan_unless_finite = elements[e].fma(0.0, self.nan_unless_finite);
            rounded[e] = scaled.to_bits().wrapping_add(HALF_OF_LAST_PLACE);
        }
        FragmentB::from_quarter(rounded)
    }

    /// Adds the products of one step of the base with the same step of `count` queries.
    #[inline(always)]
    fn multiply(
        &mut self,
        queries: StepOfQueries,
        count: usize,
        of_base: [Line<[FragmentB<Tf32>; BASE_FRAGMENTS]>; STEP_LINES],
    ) {
        for i in 0..QUERY_FRAGMENTS {
            if i * ROWS < count {
                let own = queries.stage(i).shifted(0, word_column(quad(), member()));
                for line in 0..STEP_LINES {
                    let upper = widen_halves(own.get_adjacent(line, 0));
                    let lower = widen_halves(own.get_adjacent(line, FRAGMENT_ELEMENTS / 2));
                    for part in 0..PARTS {
                        let quarter = |all: [f32; HALVES_PER_WORD]| from_fn(|e| all[part * ADJACENT + e].to_bits());
                        let of_queries = FragmentA::from_quarters(quarter(upper), quarter(lower));
                        for j in 0..BASE_FRAGMENTS {
                            mma(&mut self.products[i][j], of_queries, of_base[line][part][j]);
                        }
                    }
                }
            }
        }
    }

    /// The terms of the base rows whose products this lane holds. Other quads have loaded those rows.
    #[inline(always)]
    fn base_terms(&self, scale: f64, metric: Metric, error: f64) -> [RowTerms; TURN_ROWS] {
        // Member j of a quad works out the terms of the quad's row in fragment j.
        let mut own_squares = 0.0;
        for j in 0..BASE_FRAGMENTS {
            let of_pair = self.squares[j] + warp::warp_shuffle(self.squares[j], warp::lane_id() ^ 1);
            let of_row = of_pair + warp::warp_shuffle(of_pair, warp::lane_id() ^ 2);
            own_squares = if j == member() { of_row } else { own_squares };
        }
        let [n, r] = terms_of(Norm { scale, squares: own_squares.into() }, metric, error);
        let mut terms = [[n, r]; TURN_ROWS];
        for row in 0..TURN_ROWS {
            let holder = ((2 * member() + row % 2) * QUAD + row / 2) as u32;
            terms[row] = [warp::warp_shuffle(n, holder), warp::warp_shuffle(r, holder)];
        }
        terms
    }

    /// Tests the products of `count` queries. Returns a byte for each of the lane's queries, whose lowest bits are those of
    /// the turn's rows.
    #[inline(always)]
    fn test(&self, (query_terms, count): (Global<f32>, usize), base: [RowTerms; TURN_ROWS]) -> u64 {
        let mut strips = 0;
        for number in 0..2 * QUERY_FRAGMENTS {
            if lane_query(number) < count {
                // The products of a row that is not filtered may have overflowed.
                let (products, is_filtered) = (self.products[number / 2], |row: usize| base[row][0] > 0.0);
                let product =
                    |row: usize| if is_filtered(row) { products[row / 2][number % 2 * 2 + row % 2] } else { 0.0 };
                let bits = mask_bits(QueryTerms::load(query_terms, lane_query(number)), &base, product);
                strips |= u64::from(bits) << (number * STRIP);
            }
        }
        strips
    }
}

/// The terms of a row that has not been divided by its length.
#[inline(always)]
fn terms_of(norm: Norm, metric: Metric, error: f64) -> RowTerms {
    // Under the cosine, no row has a scale of its own here. Squares in f32 cannot measure a very short or long one.
    let is_in_range = |length: &f64| (1.0 / LONGEST..=LONGEST).contains(length);
    let length = bound::length(norm, metric).filter(is_in_range);
    bound::row_terms(norm, length, length.unwrap_or(1.0), metric, error)
}
