//! Kernels that measure the machine, for `tiled probe` and the benchmarks.

pub mod busywork;
pub mod latency;
