//! Loads and stores that name their memory space. Through a plain pointer, LLVM would emit slower, generic ones.

use crate::{Element, Float};
use core::{arch::asm, mem::transmute_copy};

#[inline(always)]
pub(super) fn to_bits<T: Element>(value: T) -> u64 {
    // SAFETY: each arm reads exactly the bytes of `value`, as an integer.
    unsafe {
        match size_of::<T>() {
            1 => transmute_copy::<T, u8>(&value).into(),
            2 => transmute_copy::<T, u16>(&value).into(),
            4 => transmute_copy::<T, u32>(&value).into(),
            _ => transmute_copy(&value),
        }
    }
}

#[inline(always)]
pub(super) fn from_bits<T: Element>(bits: u64) -> T {
    // SAFETY: any bits are a valid element, none is wider than 8 bytes, and a GPU is little-endian.
    unsafe { transmute_copy(&bits) }
}

/// Expands `$access!(register class, register type, PTX type)` for a value of this many bytes.
macro_rules! by_width {
    ($bytes:expr, $access:ident) => {
        match $bytes {
            1 => $access!(reg16, u16, "u8"),
            2 => $access!(reg16, u16, "b16"),
            4 => $access!(reg32, u32, "b32"),
            _ => $access!(reg64, u64, "b64"),
        }
    };
}

/// Gives zero unless `wanted`. Otherwise `address` must be valid.
#[inline(always)]
pub(crate) unsafe fn load_global_if<T: Element>(wanted: bool, address: *const T) -> T {
    macro_rules! load {
        ($class:ident, $register:ty, $type:literal) => {{
            let mut value: $register = 0;
            asm!(
                concat!("{{ .reg .pred p; setp.ne.u32 p, {}, 0; @p ld.global.", $type, " {}, [{}]; }}"),
                in(reg32) u32::from(wanted), inout($class) value, in(reg64) address, options(pure, readonly, nostack),
            );
            from_bits(value.into())
        }};
    }
    // SAFETY: the caller promises the address.
    unsafe { by_width!(size_of::<T>(), load) }
}

/// Does nothing unless `wanted`. Otherwise `address` must be valid.
#[inline(always)]
pub(crate) unsafe fn store_global_if<T: Element>(wanted: bool, address: *mut T, value: T) {
    macro_rules! store {
        ($class:ident, $register:ty, $type:literal) => {
            asm!(
                concat!("{{ .reg .pred p; setp.ne.u32 p, {}, 0; @p st.global.", $type, " [{}], {}; }}"),
                in(reg32) u32::from(wanted), in(reg64) address, in($class) to_bits(value) as $register,
                options(nostack),
            )
        };
    }
    // SAFETY: the caller promises the address.
    unsafe { by_width!(size_of::<T>(), store) }
}

/// `address` must be valid. `red` is an atomic operation whose old value nobody waits for.
#[inline(always)]
pub(crate) unsafe fn atomic_add_global<T: Float>(address: *mut T, value: T) {
    let bits = to_bits(value);
    // SAFETY: the caller promises the address.
    unsafe {
        match size_of::<T>() {
            4 => asm!("red.global.add.f32 [{}], {};", in(reg64) address, in(reg32) bits as u32, options(nostack)),
            _ => asm!("red.global.add.f64 [{}], {};", in(reg64) address, in(reg64) bits, options(nostack)),
        }
    }
}

/// Where the block's shared memory starts. `simt-build` declares the symbol.
#[inline(always)]
pub(crate) fn shared_start() -> u32 {
    let start: u32;
    // SAFETY: takes an address, and touches no memory.
    unsafe { asm!("mov.u32 {}, dynamic_shared;", out(reg32) start, options(pure, nomem, nostack)) };
    start
}

/// `address` must be inside the block's shared memory, and aligned to the whole array.
#[inline(always)]
pub(crate) unsafe fn load_shared<T: Element, const N: usize>(address: u32) -> [T; N] {
    macro_rules! load {
        ($class:ident, $register:ty, $type:literal) => {{
            let value: $register;
            asm!(
                concat!("ld.shared.", $type, " {}, [{}];"),
                out($class) value, in(reg32) address, options(readonly, nostack),
            );
            transmute_copy(&value)
        }};
    }
    // SAFETY: the caller promises the address. Each arm loads as many bytes as the array has, and any bits are valid.
    unsafe {
        match size_of::<[T; N]>() {
            16 => {
                let mut words = [0u32; 4];
                asm!(
                    "ld.shared.v4.b32 {{{}, {}, {}, {}}}, [{}];",
                    out(reg32) words[0], out(reg32) words[1], out(reg32) words[2], out(reg32) words[3],
                    in(reg32) address, options(readonly, nostack),
                );
                transmute_copy(&words)
            }
            bytes => by_width!(bytes, load),
        }
    }
}

/// `address` must be inside the block's shared memory.
#[inline(always)]
pub(crate) unsafe fn store_shared<T: Element>(address: u32, value: T) {
    macro_rules! store {
        ($class:ident, $register:ty, $type:literal) => {
            asm!(
                concat!("st.shared.", $type, " [{}], {};"),
                in(reg32) address, in($class) to_bits(value) as $register, options(nostack),
            )
        };
    }
    // SAFETY: the caller promises the address.
    unsafe { by_width!(size_of::<T>(), store) }
}

/// Fills 16 bytes at `to` with `bytes` bytes from `from`, then zeros. Both must be valid, and aligned to 16.
#[cfg(target_feature = "sm_80")]
#[inline(always)]
pub(crate) unsafe fn copy_word_async<T: Element>(to: u32, from: *const T, bytes: u32) {
    // SAFETY: the caller promises both addresses.
    unsafe {
        asm!(
            "cp.async.cg.shared.global [{}], [{}], 16, {};",
            in(reg32) to, in(reg64) from, in(reg32) bytes, options(nostack),
        );
    }
}

/// Fills 16 bytes at `to` with `bytes` bytes from `from`, then zeros. Both must be valid, and aligned to 16.
#[cfg(not(target_feature = "sm_80"))]
#[inline(always)]
pub(crate) unsafe fn copy_word_async<T: Element>(to: u32, from: *const T, bytes: u32) {
    const { assert!(size_of::<T>() >= 4, "the edge of a word is found in steps of 4 bytes") };
    // SAFETY: the caller promises both addresses, and nothing past `bytes` is read.
    unsafe {
        let parts: [u32; 4] =
            core::array::from_fn(|i| load_global_if(4 * (i as u32) < bytes, from.cast::<u32>().wrapping_add(i)));
        asm!(
            "st.shared.v4.b32 [{}], {{{}, {}, {}, {}}};",
            in(reg32) to, in(reg32) parts[0], in(reg32) parts[1], in(reg32) parts[2], in(reg32) parts[3],
            options(nostack),
        );
    }
}

#[inline(always)]
pub(crate) fn commit_copies() {
    if cfg!(target_feature = "sm_80") {
        // SAFETY: only marks the end of a group.
        unsafe { asm!("cp.async.commit_group;", options(nostack)) }
    }
}

#[inline(always)]
pub(crate) fn wait_for_copies<const PENDING: usize>() {
    if cfg!(target_feature = "sm_80") {
        // SAFETY: only waits.
        unsafe { asm!("cp.async.wait_group {};", const PENDING, options(nostack)) }
    }
}
