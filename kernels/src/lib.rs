//! The kernels. Each compiles to PTX for a GPU, and to ordinary code for the emulator.
//!
//! There is one folder for each family of patterns, and one file for each kernel. All take matrices of any shape,
//! in device memory or in mapped host memory alike.
#![no_std]
// A loop over an index shows which register or cell is meant, and most index several things at once.
#![allow(clippy::needless_range_loop)]

pub mod copy;
pub mod product;
pub mod random;
pub mod transpose;

mod walk;
