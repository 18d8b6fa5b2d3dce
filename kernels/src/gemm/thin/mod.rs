//! GEMMs whose result has only a few rows, as in each step of an iterative PCA.
//!
//! The large factor B goes from global memory straight into registers, in [squares](super::squares) and in its own type. The
//! small factor A goes through shared memory, because every thread of a block needs it.
//!
//! | Kernel | Multiplies with | Is for |
//! |---|---|---|
//! | [`plain`] | fused multiply-adds in f32 | any card |
//! | [`mma`] | the f64 tensor cores | a data centre card, whose memory is too fast for the plain kernel |
//!
//! Both kernels compute `c = aᵀb`, in a [`mode`](super::mode) and with split-K. K runs down the rows of a factor, or along its
//! rows if the factor is transposed.

pub mod mma;
pub mod plain;

use super::affine;
use super::squares::{Square, Squares};
use simt::{Element, Global, GlobalMut, thread};

/// The f32 numbers in a 16-byte word, which one instruction moves.
pub(super) const WORD: usize = 4;

/// This thread block's tile of its split's part of `c`, and the tile's corner. The tiles are counted down the result first, so
/// that the thread blocks that read one part of B run at the same time.
#[inline(always)]
fn block_tile(c: GlobalMut<f32>, shape @ (rows, cols): (usize, usize)) -> (GlobalMut<f32>, (usize, usize)) {
    let (block, all_rows) = (thread::block_idx_x(), c.rows() / thread::grid_dim_y() as usize);
    let down = all_rows.div_ceil(rows) as u32;
    let corner = ((block % down) as usize * rows, (block / down) as usize * cols);
    (c.window((thread::block_idx_y() as usize * all_rows, 0), (all_rows, c.cols())).window(corner, shape), corner)
}

/// What must happen to B's elements before they are multiplied.
#[derive(Clone, Copy)]
struct Preparation {
    affines: Global<f32>,
    marker: f32,
    nan_is_missing: bool,
}

impl Preparation {
    /// `affines` is the [table](affine::affine_table) that shifts and scales B's stored columns, or else is empty. If B
    /// `has_missing_values`, they are the elements that equal `marker`, and a NaN marks every NaN.
    #[inline(always)]
    fn new(affines: Global<f32>, has_missing_values: bool, marker: f32) -> Self {
        // No element equals a NaN.
        let (marker, nan_is_missing) = if has_missing_values { (marker, marker.is_nan()) } else { (f32::NAN, false) };
        Self { affines, marker, nan_is_missing }
    }

    /// The values of the square that `squares` has loaded for `k`, with K down its rows.
    #[inline(always)]
    fn values<T: Element, W: Widening<T>>(self, squares: Squares<T>, k: usize, loaded: Square<T>) -> Square<f32> {
        let mut square = loaded.map(|row| row.map(W::widen));
        if self.affines.rows() > 0 {
            let is_missing = |x: f32| (x == self.marker) | (self.nan_is_missing & x.is_nan());
            let table = (self.affines, squares.stored_col(k));
            square = affine::prepare(square, squares.stored(k).rows(), table, is_missing);
        }
        squares.with_k_down(square)
    }
}

/// Says what number an element of type `T` stands for.
pub trait Widening<T> {
    /// The exact value of the element.
    fn widen(element: T) -> f32;
}

/// The element stands for its own value.
pub struct Value;

impl<T: Into<f32>> Widening<T> for Value {
    #[inline(always)]
    fn widen(element: T) -> f32 {
        element.into()
    }
}

/// The element is a byte in two's complement.
pub struct Signed;

impl Widening<u8> for Signed {
    #[inline(always)]
    fn widen(element: u8) -> f32 {
        (element as i8).into()
    }
}
