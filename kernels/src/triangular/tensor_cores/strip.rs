//! A strip of 16 x 16 elements in the registers of a warp, and what the warp does with it.

use super::{PANEL, STRIP, part_at};
use crate::triangular::quotient;
use core::array::from_fn;
use simt::mma::{Accumulators, COLS, FragmentA, FragmentB};
use simt::warp::{self, warp_shuffle};
use simt::{Float, GlobalMut, GlobalView, Shared};

/// A strip is two fragments of accumulators, side by side.
pub const HALVES: usize = STRIP / COLS;

/// How far a lane's lower row is from its upper row.
const ROWS_APART: usize = STRIP / 2;

const STRIPS: usize = PANEL / STRIP;

/// With this padding, the two rows that a quarter of a warp reads at once lie in different banks.
pub const PADDED_STRIP: usize = STRIP + COLS;

/// The coefficients of a strip's unknowns, with a row for each equation of the panel.
pub type Coefficients = Shared<f64, PANEL, PADDED_STRIP>;

/// The triangle on the diagonal that solves a strip. Row `k` holds column `k` of the triangle, divided by its diagonal element,
/// and with zeros down to that element. Two more rows hold the [`DIAGONAL`] and its [`RECIPROCALS`].
pub type Triangle = Shared<f64, TRIANGLE_EDGE, TRIANGLE_EDGE>;
pub const TRIANGLE_EDGE: usize = STRIP + 2;
pub const DIAGONAL: usize = STRIP;
pub const RECIPROCALS: usize = STRIP + 1;

/// A lane's elements of a strip, as `[half][row][col]`. In each half, a lane has two rows and two adjacent columns.
#[derive(Clone, Copy)]
pub struct Strip<T>(pub [[[T; 2]; 2]; HALVES]);

/// The row in a strip of a lane's upper or lower elements.
#[inline(always)]
pub fn own_row(row: usize) -> usize {
    Accumulators::coordinates()[2 * row].0
}

/// The first of a lane's two columns in this half of a strip.
#[inline(always)]
pub fn own_col(half: usize) -> usize {
    half * COLS + Accumulators::coordinates()[0].1
}

/// The strip at this column of a warp's `rows`, counted from the lane's first element. The lane's other elements are then at
/// constant offsets, which take no registers.
#[inline(always)]
fn own_corner<T: Float, const W: bool>(rows: GlobalView<T, W>, left: usize) -> GlobalView<T, W> {
    part_at(rows, own_row(0), left + own_col(0))
}

/// The triangle, counted from the first of a lane's columns.
#[inline(always)]
pub fn own_columns(triangle: Triangle) -> Triangle {
    triangle.shifted(0, own_col(0))
}

impl<T: Float> Strip<T> {
    /// Loads the strip of a warp's `rows` that starts at this column.
    #[inline(always)]
    pub fn load<const W: bool>(rows: GlobalView<T, W>, left: usize) -> Self {
        let own = own_corner(rows, left);
        if rows.is_whole_words() {
            return Self(from_fn(|half| from_fn(|row| own.get_adjacent_or_zero(row * ROWS_APART, half * COLS))));
        }
        Self::from_fn(|half, row, col| own.get_or_zero(row * ROWS_APART, half * COLS + col))
    }

    #[inline(always)]
    pub fn widened(self) -> Strip<f64> {
        Strip::from_fn(|half, row, col| self.0[half][row][col].into())
    }

    #[inline(always)]
    fn from_fn(element: impl Fn(usize, usize, usize) -> T) -> Self {
        Self(from_fn(|half| from_fn(|row| from_fn(|col| element(half, row, col)))))
    }
}

impl Strip<f64> {
    /// Stores the strip in a warp's `rows`, from this column on.
    #[inline(always)]
    pub fn store<T: Float>(self, rows: GlobalMut<T>, left: usize) {
        let own = own_corner(rows, left);
        if rows.is_whole_words() {
            self.for_each_pair(|row, col, pair| own.set_adjacent_if_inside(row, col, pair.map(T::from_f64)));
        } else {
            self.for_each(|row, col, element| own.set_if_inside(row, col, T::from_f64(element)));
        }
    }

    /// Stores the elements that lie below the strip's diagonal.
    #[inline(always)]
    pub fn store_below_diagonal<T: Float>(self, place: GlobalMut<T>) {
        self.for_each(|row, col, element| {
            if own_col(0) + col < own_row(0) + row {
                own_corner(place, 0).set_if_inside(row, col, T::from_f64(element));
            }
        });
    }

    /// Makes the strip the coefficients of the equations that this `warp` owns.
    #[inline(always)]
    pub fn publish(self, coefficients: Coefficients, warp: usize) {
        let own = coefficients.shifted(warp * STRIP + own_row(0), own_col(0));
        self.for_each_pair(|row, col, pair| own.set_adjacent(row, col, pair));
    }

    /// Visits the lane's pairs of adjacent elements. Their rows and columns are counted from the lane's first element.
    #[inline(always)]
    fn for_each_pair(self, visit: impl Fn(usize, usize, [f64; 2])) {
        for half in 0..HALVES {
            (0..2).for_each(|row| visit(row * ROWS_APART, half * COLS, self.0[half][row]));
        }
    }

    #[inline(always)]
    fn for_each(self, visit: impl Fn(usize, usize, f64)) {
        self.for_each_pair(|row, first, pair| (0..2).for_each(|col| visit(row, first + col, pair[col])));
    }

    /// The element in column `col` of the strip, and in the upper or lower `row` of this `group` of four lanes.
    #[inline(always)]
    pub fn shuffle(self, group: usize, row: usize, col: usize) -> f64 {
        warp_shuffle(self.0[col / COLS][row][col % 2], (4 * group + col % COLS / 2) as u32)
    }

    /// The elements in column `col` of the lane's own two rows.
    #[inline(always)]
    pub fn column(self, col: usize) -> [f64; 2] {
        from_fn(|row| self.shuffle(warp::lane_id() as usize / 4, row, col))
    }

    /// Subtracts the outer product of a column and the `multipliers` from one half of the strip.
    #[inline(always)]
    pub fn eliminate(&mut self, half: usize, column: [f64; 2], multipliers: [f64; 2]) {
        self.0[half] = from_fn(|row| from_fn(|col| (-column[row]).fma(multipliers[col], self.0[half][row][col])));
    }

    /// Forward substitution in each row. The division by the diagonal comes last, so that no step waits for a division.
    #[inline(always)]
    pub fn solved(mut self, triangle: Triangle) -> Self {
        for step in 0..STRIP - 1 {
            let finished = self.column(step);
            for half in 0..HALVES {
                if half >= step / COLS {
                    self.eliminate(half, finished, own_columns(triangle).get_adjacent(step, half * COLS));
                }
            }
        }
        self.divided_by_diagonal(triangle)
    }

    #[inline(always)]
    pub fn divided_by_diagonal(self, triangle: Triangle) -> Self {
        let own =
            |row: usize| -> [[f64; 2]; HALVES] { from_fn(|half| own_columns(triangle).get_adjacent(row, half * COLS)) };
        let (diagonal, reciprocals) = (own(DIAGONAL), own(RECIPROCALS));
        Self::from_fn(|half, row, col| quotient(self.0[half][row][col], diagonal[half][col], reciprocals[half][col]))
    }

    #[inline(always)]
    fn fragment(self, half: usize) -> Accumulators {
        Accumulators(from_fn(|i| self.0[half][i / 2][i % 2]))
    }

    /// Adds the product of `solved` and the coefficients of 16 equations, from equation `first` on.
    #[inline(always)]
    fn plus_product(self, solved: Self, coefficients: Coefficients, first: usize) -> Self {
        let mut sums: [Accumulators; HALVES] = from_fn(|half| self.fragment(half));
        for k in 0..HALVES {
            for half in 0..HALVES {
                let b = FragmentB::load_adjacent(coefficients, first + half * COLS, k * COLS);
                sums[half].add_product(FragmentA::from_accumulators(solved.fragment(k)), b);
            }
        }
        Self::from_fn(|half, row, col| sums[half].0[2 * row + col])
    }
}

/// What the solved strips contribute to each unsolved strip of a panel. The next strip to be solved comes first.
pub struct Sums([Strip<f64>; STRIPS]);

impl Sums {
    pub const ZERO: Self = Self([Strip([[[0.0; 2]; 2]; HALVES]); STRIPS]);

    /// Adds what a strip to the left of the panel contributes.
    #[inline(always)]
    pub fn add(&mut self, solved: Strip<f64>, coefficients: Coefficients) {
        for strip in 0..STRIPS {
            self.0[strip] = self.0[strip].plus_product(solved, coefficients, strip * STRIP);
        }
    }

    /// What is left of the next strip, if it has these `elements` in the matrix.
    #[inline(always)]
    pub fn subtracted_from<T: Float>(&self, elements: Strip<T>) -> Strip<f64> {
        Strip::from_fn(|half, row, col| elements.0[half][row][col].into() - self.0[0].0[half][row][col])
    }

    /// Adds what strip `number`, which has just been `solved`, contributes to the later strips up to the `last` one. Each sum
    /// moves up by one place, because a register cannot be chosen by a number at run time.
    #[inline(always)]
    pub fn advance(&mut self, solved: Strip<f64>, coefficients: Coefficients, number: usize, last: usize) {
        for ahead in 1..STRIPS {
            if number + ahead <= last {
                self.0[ahead - 1] = self.0[ahead].plus_product(solved, coefficients, (number + ahead) * STRIP);
            }
        }
    }
}
