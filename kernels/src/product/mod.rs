//! Matrix products. Each kernel computes `c = aᵀb`, or adds that to `c`.
//!
//! The rungs are [`naive`], [`shared_tiles`], [`register_tiles`], [`pipelined`] and [`tensor_cores`].
//!
//! Both factors have the inner dimension, the *depth*, down their rows: `a` is depth x m, and `b` is depth x n. One
//! row of each then adds an outer product to `c`, and everything is read along rows. The host turns whichever factor
//! is stored the other way, which costs little beside the product.
//!
//! A small `c` has too few tiles to occupy a GPU. The grid's y then cuts the depth into *slices*, `c` holds one partial
//! result for each, stacked, and [`sum_slices`] adds them up.

pub mod naive;
pub mod pipelined;
pub mod register_tiles;
pub mod shared_tiles;
pub mod sum_slices;
pub mod tensor_cores;

pub(crate) mod share;
