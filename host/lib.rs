//! Multiplies, transposes and summarises matrices that are larger than the GPU's memory.
//!
//! An [`Engine`] cuts its operands into tiles and streams them through the device, within a budget. An operand is a
//! [`View`] of a slice, an `ndarray` array, a [`PinnedMatrix`] or a [`MatrixFile`]. Without a GPU, the same kernels run
//! on an emulator. A [`Request`] adds NumPy's rules for shapes and types, output files, progress and cancelling.
//! [`streams`] has CUDA's buffers, streams and events, to do the same by hand.
//!
//! ```
//! use ndarray::{Array2, array};
//!
//! let gpu = tiled::Engine::builder().device_memory(64 << 20).open()?;
//! let samples = array![[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]];
//! let mut gram = Array2::<f64>::zeros((2, 2));
//! let report = gpu.matmul(samples.t(), samples.view(), gram.view_mut())?;
//!
//! assert_eq!(gram, array![[35.0, 44.0], [44.0, 56.0]]);
//! assert!(report.peak_device_bytes <= 64 << 20);
//! # Ok::<(), tiled::Error>(())
//! ```

// Some helpers in the lower folders serve only the command.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[cfg(feature = "cli")]
mod cli;
mod engine;
#[cfg(test)]
mod faults;
mod gemm;
mod input;
mod names;
pub mod operations;
mod pass;
#[cfg(feature = "cli")]
mod probe;
pub mod program;
mod reduction;
mod triangular;

use matrix::Writable;
use tiled_io as files;
use tiled_matrix::{base, matrix};
pub use tiled_runtime::streams;
use tiled_runtime::{device, plan, run};

pub use base::{Advice, Error, ErrorKind, Result, Setting};
#[cfg(feature = "cli")]
pub use cli::run_command;
pub use device::{DeviceChoice, ResidentMatrix};
pub use engine::{
    ArrayType, Builder, BusySeconds, Cache, Clustering, Convergence, DeviceBudget, DeviceInfo, DeviceReport, Engine,
    LeastSquaresFit, Location, Operation, OwnedResult, PinnedMatrix, RawArray, Report, Request, Uncommitted, devices,
};
pub use files::{ChunkFilters, ChunkGrid, Chunks, MatrixFile, OutputFile};
pub use input::{Function, Input, Selection, Slice};
pub use matrix::{
    DType, Element, FileIdentity, FileStamp, Indices, MissingValue, Packed, Source, SparseVectors, View, ViewMut,
};
pub use names::parse_size;
pub use operations::kmeans::{Clusters, KMeans, KMeansInit};
pub use operations::map::Operator;
pub use operations::neighbours::{ClosePairs, DuplicateGroups, Duplicates, Metric, Nearest, Neighbours, Pairs};
pub use operations::own_kernel::{TileArgument, TileKernel};
pub use operations::pca::{Components, Pca, PcaMethod};
pub use pass::{OzakiPanel, Verification};
pub use plan::{Lane, Precision, Route};
pub use reduction::{Per, Statistic};
pub use run::Span;

/// For this package's own binary, tests and benchmarks. None of it is promised to stay.
#[doc(hidden)]
pub mod internals {
    pub use crate::device::{Command, Device, DeviceAddress, StreamRole, built_in_ptx};
    pub use crate::engine::Overrides;
    pub use crate::matrix::PinnedAddress;
    #[cfg(feature = "cli")]
    pub use crate::probe::findings::{Column, Finding, Findings, Table, Unit, in_words};
    #[cfg(feature = "cli")]
    pub use crate::probe::lab::{Lab, OnDevice, OnHost, ThreeStreams, built_in, expect, launcher, median};

    /// Where a view starts, if it is in pinned memory.
    pub fn pinned_address(view: crate::View) -> Option<PinnedAddress> {
        if let crate::matrix::Storage::Pinned(address) = view.storage() { Some(address) } else { None }
    }

    /// Where a view starts, if it is on a device.
    pub fn device_address(view: crate::View) -> Option<DeviceAddress> {
        if let crate::matrix::Storage::Resident(_, address) = view.storage() {
            Some(DeviceAddress(address))
        } else {
            None
        }
    }

    /// A matrix on the device, with whatever its memory held.
    pub fn undefined_resident(
        engine: &crate::Engine,
        dtype: crate::DType,
        shape: (usize, usize),
    ) -> crate::Result<crate::ResidentMatrix> {
        crate::ResidentMatrix::new(engine.device(), dtype, shape)
    }
}
