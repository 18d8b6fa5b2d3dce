//! What the engine's GEMM adds to [the ladder](crate::patterns::gemm): its fastest kernels, and the kernels around them.
//!
//! Every panel passes through a kernel on its way to the GEMM in any case. So [`pack`] leaves the panel exactly as the
//! tensor cores want it: [K-major and swizzled](simt::tensor), rounded if need be, and padded with zeros to whole tiles.
//! The GEMM kernels then have nothing to do but multiply. Like the ladder's kernels, they compute `c = aᵀb`, but they also
//! take a [`mode`].
//!
//! A small `c` has too few tiles to occupy a GPU. The grid's y then cuts K into parts, and `c` holds the partial sums of
//! each part, stacked. This is *split-K*, and [`split_k`] is its reduction.
//!
//! | Inputs | From Ampere on, `mma.sync` | On Hopper, `wgmma` |
//! |---|---|---|
//! | f64 | [`mma`] | |
//! | bf16, f16, tf32, int8 | [`mma`], or with 144 KiB of shared memory [`mma_wide`] | [`wgmma`] |
//! | f32, as [three bf16 parts](bf16x3) | [`bf16x3::mma`] | [`bf16x3::wgmma`] |
//! | f64 and f32, [by residues](ozaki) | [`ozaki::mma`] | [`ozaki::wgmma`] |
//!
//! Packing a matrix that is already on the device costs a pass over it, which no upload hides. These kernels do without:
//!
//! | Kernel | Computes |
//! |---|---|
//! | [`plain`] | any product in f32 or f64, with the ladder's lower rungs |
//! | [`gemv`] | a vector times a matrix, in f64 |
//! | [`thin`] | a few vectors times a matrix of f32 or bytes that is already on the device |
//! | [`gram_gemv`] | `Aᵀ(Aq)`, with one read of A |
//! | [`gram_thin`] | `Aᵀ(AQ)` for a Q of a few columns, with one read of A |
//! | [`bf16x3::unpacked`] | any product in f32, on Hopper's tensor cores |
//!
//! A *prologue* runs before the GEMM, and an *epilogue* runs after it:
//!
//! | Kernel | Kind | Job |
//! |---|---|---|
//! | [`complex`] | prologue | turns a complex GEMM into a real one |
//! | [`center`] | prologue | centres the columns of a Gram matrix in one pass |
//! | [`split_k`] | epilogue | adds partial sums to totals in f64 |
//! | [`blend`] | epilogue | computes `C = αAB + βC` from the sums |
//! | [`mirror`] | epilogue | fills in the triangle that SYRK leaves out |
//! | [`neighbours`](crate::neighbours) | epilogue | keeps the nearest k rows, or the rows within a distance |

pub mod affine;
pub mod bf16x3;
pub mod blend;
pub mod center;
pub mod complex;
pub mod gemv;
pub mod gram_gemv;
pub mod gram_thin;
pub mod mirror;
pub mod mma;
pub mod mma_wide;
pub mod mode;
pub mod ozaki;
pub mod pack;
pub mod plain;
pub mod split_k;
pub mod squares;
pub mod thin;
pub mod wgmma;

pub(crate) mod block_tile;

/// The rows of a packed panel that one step of the main loop multiplies, which hold 128 bytes along K. With shorter
/// steps, the overhead of the loop itself would show.
pub const STEP_ROWS: usize = 2;

/// An epilogue writes a complex matrix as a real one with twice the columns. For a column of that real matrix, this gives
/// the column of the element, and whether the column holds the element's imaginary part.
#[inline(always)]
fn element_and_part(real_col: usize, is_complex: bool) -> (usize, bool) {
    if is_complex { (real_col / 2, real_col % 2 == 1) } else { (real_col, false) }
}
