//! The products that the engine runs on the tensor cores. Each computes `c = aᵀb`, or adds that to `c`.
//!
//! A panel passes through a kernel on its way in anyway. So [`pack`] leaves it as [lines](simt::tensor), rounded or split,
//! and padded with zeros to whole tiles. The product kernels then have nothing to do but multiply.
//!
//! | Factors | From Ampere on, `mma.sync` | On Hopper, `wgmma` |
//! |---|---|---|
//! | f64 | [`warps`] | |
//! | bf16, f16, tf32 | [`warps`] | [`warpgroups`] |
//! | f32, as [three bf16 parts](parts) | [`split_warps`] | [`split_warpgroups`] |
//!
//! The grid's y cuts the depth into slices, as in [`product`](crate::product).

pub mod pack;
pub mod parts;
pub mod split_warpgroups;
pub mod split_warps;
pub mod warpgroups;
pub mod warps;

mod unsplit;

/// The rows of lines in one step of a product that is not split. With fewer, the steps' own cost shows.
pub const STEP_ROWS: usize = 2;
