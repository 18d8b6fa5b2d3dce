//! The files that tiled reads and writes. This crate knows no device.
//!
//! An input's name leads to its array in these steps:
//!
//! 1. `name` splits the name into a path and a suffix, and lists the files of a folder or a pattern.
//! 2. `container` recognises a file's format. Each format has a module of its own, which produces a `Header`.
//! 3. `shards` stacks several files into one array, after `shard_names` has checked that none is missing or stray.
//!
//! Where a format compresses its elements in blocks, `decoded` lets all the staging threads decode them.
//!
//! An output is a [`PendingFile`], which takes its name only when it is whole.

mod attributes;
mod checkpoint;
mod checksum;
mod chunk_filters;
mod chunks;
mod container;
mod decoded;
mod descr;
mod formats;
mod header;
mod inflate;
mod input_file;
mod name;
mod npy;
mod npz;
mod output_file;
mod parquet;
mod pending;
mod plink;
mod raw;
mod replacement;
mod safetensors;
mod shard_names;
mod shards;
mod sparse_npz;
mod target;
mod tensors;
mod vectors;

pub use chunk_filters::ChunkFilters;
pub use chunks::{ChunkGrid, Chunks};
pub use input_file::{MatrixFile, as_matrix, list_tensors};
pub use name::would_stack;
pub use output_file::OutputFile;
pub use pending::{PendingFile, remove_unfinished_files};
pub use tensors::{Tensor, TensorSummary};

use tiled_matrix::{DType, Error, ErrorKind, Result, base, matrix};
