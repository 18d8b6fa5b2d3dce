//! Forward substitution with a wide triangle. The rows are independent, so a thread block solves its own from end to end.

use super::strip::{DIAGONAL, PADDED_STRIP, RECIPROCALS, Strip, Sums, TRIANGLE_EDGE, Triangle};
use super::{PANEL, STRIP, THREADS, WIDE_LEAF, part_at};
use crate::triangular::quotient;
use core::array::from_fn;
use simt::warp::{WARP_SIZE, warp_shuffle};
use simt::{Float, Global, GlobalMut, GlobalView, SharedStages, kernel, thread};

/// Replaces `panel` with `panel · lower⁻ᵀ`. The upper triangle of `lower` is ignored.
#[kernel(block = THREADS, tile = (PANEL, WIDE_LEAF), arch = Sm80, types = [f32, f64])]
pub fn substitute_wide<T: Float>(
    lower: Global<T>,
    panel: GlobalMut<T>,
    coefficients: SharedStages<f64, PANEL, PADDED_STRIP, 2>,
    triangles: SharedStages<f64, TRIANGLE_EDGE, TRIANGLE_EDGE, 2>,
) {
    let rows = rows_of_warp(panel.window((thread::block_idx_x() as usize * PANEL, 0), (PANEL, WIDE_LEAF)));
    substitute_rows(lower, rows, Stages { coefficients, triangles });
}

/// The shared memory. Even and odd strips use different stages, so that one barrier for each strip is enough.
#[derive(Clone, Copy)]
pub(super) struct Stages {
    pub coefficients: SharedStages<f64, PANEL, PADDED_STRIP, 2>,
    pub triangles: SharedStages<f64, TRIANGLE_EDGE, TRIANGLE_EDGE, 2>,
}

/// The shuffle shows the compiler that all the lanes agree, so a branch on this index cannot split the warp.
#[inline(always)]
pub(super) fn warp_index() -> usize {
    warp_shuffle(thread::thread_idx_x() / WARP_SIZE as u32, 0) as usize
}

#[inline(always)]
pub(super) fn rows_of_warp<T: Float, const W: bool>(of_block: GlobalView<T, W>) -> GlobalView<T, W> {
    of_block.window((warp_index() * STRIP, 0), (STRIP, of_block.cols()))
}

/// Solves each warp's `rows` in place. The whole thread block must come to this call.
#[inline(always)]
pub(super) fn substitute_rows<T: Float, const W: bool>(lower: GlobalView<T, W>, rows: GlobalMut<T>, stages: Stages) {
    for left in (0..lower.rows()).step_by(PANEL) {
        let sums = multiply_solved(rows.window((0, 0), (STRIP, left)), lower.window((left, 0), (PANEL, left)), stages);
        solve_panel(lower.window((left, left), (PANEL, PANEL)), rows.window((0, left), (STRIP, PANEL)), sums, stages);
    }
}

/// A small GEMM: the product of each warp's `solved` rows with the transpose of a panel's `equations`.
#[inline(always)]
pub(super) fn multiply_solved<T: Float, const W: bool>(
    solved: GlobalMut<T>,
    equations: GlobalView<T, W>,
    stages: Stages,
) -> Sums {
    let (warp, own_equations) = (warp_index(), rows_of_warp(equations));
    let load = |left: usize| [Strip::load(solved, left), Strip::load(own_equations, left)];
    let (mut sums, mut next) = (Sums::ZERO, load(0));
    for strip in 0..equations.cols() / STRIP {
        let ([own, of_equations], coefficients) = (next.map(Strip::widened), stages.coefficients.stage(strip));
        of_equations.publish(coefficients, warp);
        next = load((strip + 1) * STRIP); // These loads are in flight during this strip's products.
        thread::sync_threads();
        if solved.rows() > 0 {
            sums.add(own, coefficients);
        }
    }
    sums
}

/// Solves one panel of each warp's `rows`, with the `square` on the diagonal.
#[inline(always)]
fn solve_panel<T: Float, const W: bool>(square: GlobalView<T, W>, rows: GlobalMut<T>, mut sums: Sums, stages: Stages) {
    let (warp, own_equations) = (warp_index(), rows_of_warp(square));
    let load = |left: usize| {
        let on_diagonal = TriangleShare::load(part_at(square, left, left));
        (Strip::load(rows, left), Strip::load(own_equations, left), on_diagonal)
    };
    let (strips, mut next) = (square.rows().div_ceil(STRIP), load(0));
    for strip in 0..strips {
        let (coefficients, triangle) = (stages.coefficients.stage(strip), stages.triangles.stage(strip));
        let (elements, of_equations, on_diagonal) = next;
        let unsolved = sums.subtracted_from(elements);
        of_equations.widened().publish(coefficients, warp);
        on_diagonal.publish(triangle, square.rows() - strip * STRIP);
        next = load((strip + 1) * STRIP);
        thread::sync_threads();
        if rows.rows() > 0 {
            let solved = unsolved.solved(triangle);
            solved.store(rows, strip * STRIP);
            sums.advance(solved, coefficients, strip, strips - 1);
        }
    }
}

/// The threads that load one column of a strip's triangle between them.
const THREADS_PER_UNKNOWN: usize = THREADS / STRIP;

/// A thread's share of the triangle that solves a strip. All of its elements are coefficients of one unknown.
#[derive(Clone, Copy)]
struct TriangleShare<T> {
    diagonal: T,
    column: [T; STRIP / THREADS_PER_UNKNOWN],
}

/// The equation and the unknown of this thread's `n`th coefficient.
#[inline(always)]
fn place_in_triangle(n: usize) -> (usize, usize) {
    let thread = thread::thread_idx_x() as usize;
    (thread / STRIP + n * THREADS_PER_UNKNOWN, thread % STRIP)
}

impl<T: Float> TriangleShare<T> {
    #[inline(always)]
    fn load<const W: bool>(square: GlobalView<T, W>) -> Self {
        let (_, unknown) = place_in_triangle(0);
        let column = from_fn(|n| square.get_or_zero(place_in_triangle(n).0, unknown));
        Self { diagonal: square.get_or_zero(unknown, unknown), column }
    }

    /// Fills the thread's part of the `triangle`. Only so many `unknowns` lie inside the matrix.
    #[inline(always)]
    fn publish(self, triangle: Triangle, unknowns: usize) {
        let (first_equation, unknown) = place_in_triangle(0);
        let divisor = if unknown < unknowns { self.diagonal.into() } else { 1.0 };
        let reciprocal = 1.0 / divisor;
        for n in 0..self.column.len() {
            let (equation, _) = place_in_triangle(n);
            let multiplier = quotient(self.column[n].into(), divisor, reciprocal);
            triangle.set(unknown, equation, if equation > unknown { multiplier } else { 0.0 });
        }
        if first_equation == 0 {
            triangle.set(DIAGONAL, unknown, divisor);
            triangle.set(RECIPROCALS, unknown, reciprocal);
        }
    }
}
