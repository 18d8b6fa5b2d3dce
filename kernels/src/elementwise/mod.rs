//! Matrices whose element type is known only at run time, and the element-wise kernels on them.
//!
//! The ladders' kernels have an instance for each type. Here, two inputs and an output would make over a thousand
//! instances. So these kernels take bytes and a [`Format`], and branch on the format. All threads take the same branch,
//! which costs little.
//!
//! All arithmetic is in f64. One sum, product or quotient of f32 numbers, rounded from f64 to f32, has the same bits
//! as if it had been computed in f32.

pub mod convert;
pub mod map;
pub mod steps;

mod format;
pub(crate) mod short_floats;
mod view;

pub use format::{Format, Kind, MISSING};
pub use view::{Numbers, NumbersMut, Stored};

#[cfg(not(target_arch = "nvptx64"))]
pub use view::StoredArguments;
