//! NVIDIA's own code as the peer: cuBLAS's product, found at run time.

use crate::Outcome;
use libloading::Library;
use std::{ffi::c_void, ptr::null_mut, time::Instant};
use tiled::internals::DeviceAddress;

type Handle = *mut c_void;
type Gemm<T> = unsafe extern "C" fn(Handle, i32, i32, i32, i32, i32, &T, usize, i32, usize, i32, &T, usize, i32) -> i32;

fn succeeded(what: &str, status: i32) -> Outcome {
    if status == 0 { Ok(()) } else { Err(format!("{what} failed with status {status}").into()) }
}

/// Times `work` on the context that is current, from an idle device to an idle device.
fn timed(work: impl FnOnce() -> Outcome) -> Outcome<f64> {
    // SAFETY: the driver is already loaded, and this is the signature in cuda.h.
    unsafe {
        let driver = Library::new("libcuda.so.1")?;
        let synchronize = *driver.get::<unsafe extern "C" fn() -> i32>(b"cuCtxSynchronize")?;
        succeeded("waiting", synchronize())?;
        let start = Instant::now();
        work()?;
        succeeded("waiting", synchronize())?;
        Ok(start.elapsed().as_secs_f64())
    }
}

pub struct Cublas {
    library: Library,
    handle: Handle,
}

impl Cublas {
    /// In its default mode, cuBLAS rounds no f32 input.
    pub fn new() -> Outcome<Self> {
        // SAFETY: the library is made to be loaded, and this is the signature in cublas_api.h.
        unsafe {
            let found = ["libcublas.so.13", "libcublas.so.12"].into_iter().find_map(|name| Library::new(name).ok());
            let (library, mut handle) =
                (found.ok_or("the peer, libcublas.so.13 or .12, is not on the library path")?, null_mut());
            succeeded(
                "starting cuBLAS",
                library.get::<unsafe extern "C" fn(&mut Handle) -> i32>(b"cublasCreate_v2")?(&mut handle),
            )?;
            Ok(Self { library, handle })
        }
    }

    /// The seconds for `c = a · b`, with all three stored row by row.
    ///
    /// # Safety
    /// Each address has room for n x n elements of `T`, which is f32 or f64.
    pub unsafe fn product<T: From<f32>>(&self, [a, b, c]: [DeviceAddress; 3], n: usize) -> Outcome<f64> {
        let (name, n) = (if size_of::<T>() == 4 { b"cublasSgemm_v2" } else { b"cublasDgemm_v2" }, n as i32);
        // SAFETY: this is the signature in cublas_api.h, and the caller promises the memory.
        timed(|| unsafe {
            // cuBLAS stores by columns, so it is asked for cᵀ = bᵀ · aᵀ.
            let gemm = self.library.get::<Gemm<T>>(name)?;
            succeeded(
                "cuBLAS's product",
                gemm(self.handle, 0, 0, n, n, n, &1.0.into(), b.0, n, a.0, n, &0.0.into(), c.0, n),
            )
        })
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        // SAFETY: this is the signature in cublas_api.h, and the handle is not used again.
        unsafe {
            self.library
                .get::<unsafe extern "C" fn(Handle) -> i32>(b"cublasDestroy_v2")
                .map(|destroy| destroy(self.handle))
                .ok()
        };
    }
}
