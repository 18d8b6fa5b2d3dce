//! Defines the driver's symbols that cust links to, and forwards each to the driver that is found at run time. So one
//! binary builds and starts anywhere, and uses a GPU where there is one.

use crate::{Error, ErrorKind, Result};
use cust::{error::CudaResult, sys::*};
use libloading::Library;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;

const LIBRARY: &str = "libcuda.so.1";
const NO_SUCH_LIBRARY: &str = "libcuda.so.none";

pub const OUT_OF_MEMORY: u32 = CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32;
pub const NO_DEVICE: u32 = CUresult::CUDA_ERROR_NO_DEVICE as u32;

/// The driver's library. If it does not load, the error holds the reason, or `None` if no driver is installed.
static DRIVER: LazyLock<std::result::Result<Library, Option<String>>> = LazyLock::new(|| {
    // SAFETY: the driver's initialisers are made to run in any process, and no other library has these names.
    let load = |name: &str| unsafe { Library::new(name) }.map_err(|cause| cause.to_string());
    load(LIBRARY).map_err(|cause| {
        // The loader gives only text, in the locale's language. So we ask what it says of a library that is not there.
        let of_a_missing_one = load(NO_SUCH_LIBRARY).err().map(|text| text.replace(NO_SUCH_LIBRARY, LIBRARY));
        Some(cause).filter(|cause| Some(cause) != of_a_missing_one.as_ref())
    })
});

thread_local! {
    static LAST_CODE: Cell<u32> = const { Cell::new(0) };
}

/// Whether a driver is installed. A driver that is there but does not load is an error.
pub fn is_installed() -> Result<bool> {
    match &*DRIVER {
        Err(Some(cause)) => Err(Error::new(ErrorKind::Device, format!("the NVIDIA driver does not load: {cause}"))),
        driver => Ok(driver.is_ok()),
    }
}

/// The newest CUDA that the driver has, as (major, minor). It answers even where it cannot start.
pub fn cuda_version() -> Option<(i32, i32)> {
    let mut version = 0;
    // SAFETY: the driver writes one integer.
    let outcome = unsafe { cuDriverGetVersion(&mut version) };
    (outcome == CUresult::CUDA_SUCCESS && version > 0).then_some((version / 1000, version % 1000 / 10))
}

/// The driver's own code for this thread's last call.
pub fn last_code() -> u32 {
    LAST_CODE.get()
}

/// cust's `CUresult` is a Rust enum of the codes of CUDA 11.4, so a newer code in it would be undefined behaviour.
/// It is told only what it acts on, and the real code is kept for the message.
fn narrow(code: u32) -> CUresult {
    LAST_CODE.set(code);
    let acted_on = [CUresult::CUDA_SUCCESS, CUresult::CUDA_ERROR_NOT_READY];
    acted_on.into_iter().find(|&known| known as u32 == code).unwrap_or(CUresult::CUDA_ERROR_UNKNOWN)
}

/// Turns the outcome of a driver call into this crate's error. It must follow the call directly.
pub trait Checked<T> {
    fn or_cannot(self, action: &str) -> Result<T>;
}

impl<T> Checked<T> for CudaResult<T> {
    fn or_cannot(self, action: &str) -> Result<T> {
        self.map_err(|_| failure(action))
    }
}

impl Checked<()> for CUresult {
    fn or_cannot(self, action: &str) -> Result<()> {
        if self == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(failure(action)) }
    }
}

fn failure(action: &str) -> Error {
    let (code, mut text) = (last_code(), std::ptr::null());
    // SAFETY: the driver either leaves the pointer null, or sets it to a static C string.
    let meaning = unsafe {
        cuGetErrorString(code, &mut text);
        if text.is_null() { c"no description" } else { CStr::from_ptr(text) }
    };
    LAST_CODE.set(code);
    Error::new(ErrorKind::Device, format!("cannot {action}: CUDA error {code} ({})", meaning.to_string_lossy()))
}

macro_rules! forward {
    ($($visibility:vis $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        $visibility unsafe extern "C" fn $name($($argument: $type),*) -> CUresult {
            static TARGET: LazyLock<Option<unsafe extern "C" fn($($type),*) -> u32>> = LazyLock::new(|| {
                // SAFETY: this is the signature in cuda.h, and the library is never unloaded.
                unsafe { DRIVER.as_ref().ok()?.get(stringify!($name).as_bytes()).ok().map(|symbol| *symbol) }
            });
            // SAFETY: the caller keeps the driver's contract for this call.
            narrow(TARGET.map_or(CUresult::CUDA_ERROR_NOT_FOUND as u32, |call| unsafe { call($($argument),*) }))
        }
    )*};
}

forward! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuGetErrorString(code: u32, text: *mut *const c_char);
    cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGetName(name: *mut c_char, length: c_int, device: CUdevice);
    cuDeviceGetAttribute(value: *mut c_int, attribute: CUdevice_attribute, device: CUdevice);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    cuDevicePrimaryCtxRelease_v2(device: CUdevice);
    cuCtxSetCurrent(context: CUcontext);
    cuCtxSynchronize();
    cuPointerGetAttribute(value: *mut c_void, attribute: CUpointer_attribute, address: CUdeviceptr);
    cuModuleLoadDataEx(module: *mut CUmodule, image: *const c_void, count: c_uint, options: *mut CUjit_option,
        values: *mut *mut c_void);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuFuncGetModule(module: *mut CUmodule, function: CUfunction);
    cuModuleGetGlobal_v2(address: *mut CUdeviceptr, bytes: *mut usize, module: CUmodule, name: *const c_char);
    cuTexObjectCreate(texture: *mut CUtexObject, resource: *const CUDA_RESOURCE_DESC,
        sampling: *const CUDA_TEXTURE_DESC, view: *const CUDA_RESOURCE_VIEW_DESC);
    cuTexObjectDestroy(texture: CUtexObject);
    pub(super) cuTensorMapEncodeTiled(map: *mut u64, data_type: c_uint, rank: c_uint, address: CUdeviceptr,
        shape: *const u64, strides: *const u64, box_shape: *const c_uint, steps: *const c_uint, interleave: c_uint,
        swizzle: c_uint, l2_promotion: c_uint, fill: c_uint);
    cuModuleUnload(module: CUmodule);
    cuFuncSetAttribute(function: CUfunction, attribute: CUfunction_attribute, value: c_int);
    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize);
    cuMemGetAddressRange_v2(first: *mut CUdeviceptr, bytes: *mut usize, address: CUdeviceptr);
    cuMemFree_v2(address: CUdeviceptr);
    cuMemHostAlloc(start: *mut *mut c_void, bytes: usize, flags: c_uint);
    cuMemFreeHost(start: *mut c_void);
    cuMemHostRegister_v2(start: *mut c_void, bytes: usize, flags: c_uint);
    cuMemHostUnregister(start: *mut c_void);
    cuMemHostGetDevicePointer_v2(mapped: *mut CUdeviceptr, start: *mut c_void, flags: c_uint);
    cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, bytes: usize, stream: CUstream);
    cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, bytes: usize, stream: CUstream);
    cuMemcpyDtoDAsync_v2(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream);
    cuMemcpy2DAsync_v2(copy: *const CUDA_MEMCPY2D, stream: CUstream);
    cuStreamCreate(stream: *mut CUstream, flags: c_uint);
    cuStreamCreateWithPriority(stream: *mut CUstream, flags: c_uint, priority: c_int);
    cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint);
    cuStreamSynchronize(stream: CUstream);
    cuEventCreate(event: *mut CUevent, flags: c_uint);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventQuery(event: CUevent);
    cuEventSynchronize(event: CUevent);
    cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);
    cuLaunchKernel(function: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint,
        block_y: c_uint, block_z: c_uint, shared_bytes: c_uint, stream: CUstream, arguments: *mut *mut c_void,
        extra: *mut *mut c_void);
}
