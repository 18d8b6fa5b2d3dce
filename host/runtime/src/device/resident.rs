//! A matrix that stays on the device between calls.

use super::{Device, DeviceMemory, RawCopy, Side, identity};
use crate::matrix::{Remote, result_bytes};
use crate::{DType, Result, View, ViewMut};
use std::{fmt, sync::Arc};

/// A matrix in device memory, from `Engine::resident`. Operations on that device use the matrix in place, so none of it
/// crosses PCIe.
pub struct ResidentMatrix {
    memory: DeviceMemory,
    dtype: DType,
    shape: (usize, usize),
}

impl ResidentMatrix {
    /// Allocates a matrix whose contents are undefined.
    #[doc(hidden)]
    pub fn new(device: &Arc<dyn Device>, dtype: DType, shape: (usize, usize)) -> Result<Self> {
        Ok(Self { memory: DeviceMemory::new(device, result_bytes(dtype, shape)?.max(1))?, dtype, shape })
    }

    /// The whole matrix, to read.
    pub fn view(&self) -> View<'_> {
        // SAFETY: the allocation holds the matrix, and is borrowed with `self`.
        unsafe { View::dense(self.memory.storage(), self.dtype, self.shape) }
    }

    /// The whole matrix, to write.
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        // SAFETY: `self` is borrowed exclusively for as long as the view lives.
        unsafe { ViewMut::exclusive(self.view()) }
    }
}

/// A device as the holder of memory, which the host reaches through that device's driver. The memory may be tiled's own, or
/// another library's.
pub struct RemoteDevice(pub Arc<dyn Device>);

// A panic cannot leave this value half changed, because it never changes.
impl std::panic::RefUnwindSafe for RemoteDevice {}

impl Remote for RemoteDevice {
    fn device(&self) -> usize {
        identity(&self.0)
    }

    unsafe fn copy_runs(
        &self,
        runs: &mut dyn Iterator<Item = (usize, *mut u8)>,
        row_bytes: usize,
        to_host: bool,
    ) -> Result<()> {
        let stream = self.0.raw_stream()?;
        for (on_device, on_host) in runs {
            let [device, host] = [(on_device, false), (on_host as usize, true)].map(|(address, on_host)| Side {
                address,
                pitch: row_bytes,
                on_host,
            });
            let (from, to) = if to_host { (device, host) } else { (host, device) };
            // SAFETY: the caller promises both sides, and the stream has finished before this returns.
            unsafe { stream.copy(&RawCopy { from, to, rows: 1, row_bytes }) }?;
        }
        stream.finish()
    }
}

impl fmt::Debug for ResidentMatrix {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("ResidentMatrix").field(&self.view()).finish()
    }
}
