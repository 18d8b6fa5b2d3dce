//! Replaces the crate through which cust's build script looks for a CUDA toolkit and links `libcuda`.

/// Does neither. `host/device/cuda/driver.rs` finds the driver when the program runs.
pub fn include_cuda() {}
