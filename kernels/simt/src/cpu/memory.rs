//! The emulator's loads, stores and asynchronous copies.

use super::block::{fault, with_block};
use super::counts::Kind;
use super::races::{CellId, Misuse, RaceDetector};
use crate::{Element, Float, shared::WORD_BYTES, warp::WARP_SIZE};
use std::{collections::VecDeque, panic::Location, sync::Mutex};

/// The cells that one thread's copies have yet to fill, each with the number of its group.
#[derive(Default)]
pub(super) struct CopyQueue {
    cells: VecDeque<(CellId, usize)>,
    committed_groups: usize,
}

impl CopyQueue {
    pub fn land_all(&mut self, races: &mut RaceDetector) {
        self.land_groups_before(usize::MAX, races);
    }

    fn land_groups_before(&mut self, group: usize, races: &mut RaceDetector) {
        let landed = self.cells.partition_point(|&(_, own)| own < group);
        self.cells.drain(..landed).for_each(|(cell, _)| races.land_copy(cell));
    }
}

#[inline(always)]
#[track_caller]
fn count(kind: Kind, address: usize, bytes: usize) {
    let site = Location::caller();
    with_block(|block| {
        if let Some(counter) = &mut block.counter {
            counter.record(site, kind, block.thread % WARP_SIZE, address..address + bytes);
        }
    });
}

/// Gives zero unless `wanted`. Otherwise `address` must be valid.
#[inline(always)]
#[track_caller]
pub(crate) unsafe fn load_global_if<T: Element>(wanted: bool, address: *const T) -> T {
    count(Kind::GlobalLoad, address.addr(), if wanted { size_of::<T>() } else { 0 });
    // SAFETY: the caller promises the address.
    if wanted { unsafe { address.read() } } else { T::ZERO }
}

/// Does nothing unless `wanted`. Otherwise `address` must be valid.
#[inline(always)]
#[track_caller]
pub(crate) unsafe fn store_global_if<T: Element>(wanted: bool, address: *mut T, value: T) {
    count(Kind::GlobalStore, address.addr(), if wanted { size_of::<T>() } else { 0 });
    if wanted {
        // SAFETY: the caller promises the address.
        unsafe { address.write(value) }
    }
}

/// `address` must be valid, and nothing but other such additions may use it meanwhile.
#[track_caller]
pub(crate) unsafe fn atomic_add_global<T: Float>(address: *mut T, value: T) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    count(Kind::Atomic, address.addr(), size_of::<T>());
    let _turn = ONE_AT_A_TIME.lock();
    // SAFETY: the caller promises the address, and the lock keeps the other additions out.
    unsafe { *address += value }
}

#[inline(always)]
pub(crate) fn shared_start() -> u32 {
    0
}

#[inline(always)]
#[track_caller]
fn or_fault<R>(outcome: Result<R, Misuse>) -> R {
    match outcome {
        Ok(value) => value,
        Err(misuse) => fault(format_args!("{misuse}")),
    }
}

/// Checks everything, and is `unsafe` only to match the GPU half.
#[inline(always)]
#[track_caller]
pub(crate) unsafe fn load_shared<T: Element, const N: usize>(address: u32) -> [T; N] {
    let (address, bytes) = (address as usize, size_of::<[T; N]>());
    require!(address.is_multiple_of(bytes), "a {bytes}-byte read of shared memory is not aligned to its size");
    count(Kind::Shared, address, bytes);
    or_fault(with_block(|block| {
        for i in 0..N {
            block.races.read(CellId::of::<T>(address + i * size_of::<T>()), block.thread)?;
        }
        // SAFETY: the slice has the array's size, and any bits are valid elements.
        Ok(unsafe { block.shared[address..address + bytes].as_ptr().cast::<[T; N]>().read_unaligned() })
    }))
}

/// Checks everything, and is `unsafe` only to match the GPU half.
#[inline(always)]
#[track_caller]
pub(crate) unsafe fn store_shared<T: Element>(address: u32, value: T) {
    let address = address as usize;
    count(Kind::Shared, address, size_of::<T>());
    or_fault(with_block(|block| {
        // SAFETY: the slice has the element's size.
        unsafe { block.shared[address..address + size_of::<T>()].as_mut_ptr().cast::<T>().write_unaligned(value) };
        block.races.write(CellId::of::<T>(address), block.thread)
    }));
}

/// `from` must be valid for `bytes` bytes. The data moves at once, but nothing may touch it before the wait.
#[inline(always)]
#[track_caller]
pub(crate) unsafe fn copy_word_async<T: Element>(to: u32, from: *const T, bytes: u32) {
    let (to, bytes) = (to as usize, bytes as usize);
    require!((to | from.addr()).is_multiple_of(WORD_BYTES), "an asynchronous copy is not aligned to 16 bytes");
    count(Kind::GlobalLoad, from.addr(), bytes);
    or_fault(with_block(|block| {
        let word = &mut block.shared[to..to + WORD_BYTES];
        word.fill(0);
        // SAFETY: the caller promises the source, and the slice has the same length.
        unsafe { word[..bytes].as_mut_ptr().copy_from_nonoverlapping(from.cast(), bytes) };

        let queue = &mut block.copies[block.thread];
        for cell in (to..to + WORD_BYTES).step_by(size_of::<T>()).map(CellId::of::<T>) {
            block.races.start_copy(cell, block.thread)?;
            queue.cells.push_back((cell, queue.committed_groups));
        }
        Ok(())
    }));
}

pub(crate) fn commit_copies() {
    with_block(|block| block.copies[block.thread].committed_groups += 1);
}

pub(crate) fn wait_for_copies<const PENDING: usize>() {
    with_block(|block| {
        let queue = &mut block.copies[block.thread];
        queue.land_groups_before(queue.committed_groups.saturating_sub(PENDING), &mut block.races);
    });
}
