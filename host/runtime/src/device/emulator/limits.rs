//! The driver's limits, and the bounds of every copy and argument.

use super::{Emulator, Memory, refusal};
use crate::device::{Command, Copy2d, LARGEST_GRID, Properties, arguments};
use crate::{Result, matrix::Footprint};
use simt::launch::{Kernel, Parameter};
use std::ops::Range;

const LARGEST_BLOCK: usize = 1024;

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(refusal(format!($($message)*)));
        }
    };
}

pub fn check_kernel(device: &Properties, kernel: &Kernel) -> Result<()> {
    let name = kernel.name;
    require!(kernel.arch <= device.arch, "{name} needs {}", kernel.arch);
    require!(kernel.shared_bytes <= device.shared_bytes_per_block, "{name} needs too much shared memory");
    require!(kernel.block.0 * kernel.block.1 <= LARGEST_BLOCK, "{name} has too many threads in a block");
    Ok(())
}

pub fn check_command(emulator: &Emulator, command: &Command) -> Result<()> {
    let (device, memory) = (&emulator.properties, emulator.memory());
    match command {
        Command::Upload(copy) | Command::Download(copy) => check_copy(device, &memory, copy),
        Command::Launch { kernel, grid, words, .. } => {
            check_kernel(device, kernel)?;
            let fits = |axis: usize| (1..=LARGEST_GRID[axis]).contains(&grid[axis]);
            require!(fits(0) && fits(1), "a grid of {grid:?} blocks is not allowed");
            for (parameter, words) in arguments(kernel, words) {
                if let Parameter::Matrix { element_bytes: width, .. } = parameter {
                    let [start, rows, cols, pitch] = std::array::from_fn(|i| words[i] as usize);
                    let bytes = Footprint::in_memory(start, rows, cols * width, pitch * width).extent();
                    let inside = bytes.is_empty() || memory.is_allocated(&bytes) || memory.is_pinned(&bytes);
                    require!(inside, "an argument of {} is outside device and mapped memory", kernel.name);
                    require!(start.is_multiple_of(width), "an argument of {} is not aligned", kernel.name);
                }
            }
            Ok(())
        }
    }
}

fn check_copy(properties: &Properties, memory: &Memory, copy: &Copy2d) -> Result<()> {
    let Copy2d { host, device, rows, row_bytes } = *copy;
    let allowed = |pitch| (row_bytes..=properties.longest_pitch).contains(&pitch);
    require!(
        copy.raw(true).is_flat() || (allowed(host.pitch) && allowed(device.pitch)),
        "a copy's pitch is not allowed"
    );
    let on_host = Footprint::in_memory(host.start.on_host(), rows, row_bytes, host.pitch).extent();
    require!(
        memory.is_pinned(&on_host) || host.start.mapped().is_none(),
        "a copy is not inside one range of pinned memory"
    );
    let on_device = Footprint::in_memory(device.start.0, rows, row_bytes, device.pitch).extent();
    require!(memory.is_allocated(&on_device), "a copy is not inside one allocation of device memory");
    Ok(())
}

impl Memory {
    fn is_allocated(&self, bytes: &Range<usize>) -> bool {
        self.allocated.range(..=bytes.start).next_back().is_some_and(|(start, block)| bytes.end <= start + block.len())
    }

    pub(super) fn is_pinned(&self, bytes: &Range<usize>) -> bool {
        crate::base::locked(&self.pinned)
            .range(..=bytes.start)
            .next_back()
            .is_some_and(|(_, pages)| bytes.end <= pages.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::{DeviceMemory, PinnedMemory, Rows};
    use simt::launch::Arch;
    use std::sync::Arc;

    #[test]
    fn what_a_driver_refuses_is_refused() {
        let emulator = Arc::new(Emulator::several(1, Arch::Sm75, 0).remove(0));
        let (pinned, memory) = (
            PinnedMemory::new(&(emulator.clone() as _), 4096).unwrap(),
            DeviceMemory::new(&(emulator.clone() as _), 1024).unwrap(),
        );
        let verdict =
            |command| check_command(&emulator, &command).err().map_or("fine".into(), |error| error.to_string());
        let copy = |rows, row_bytes, pitch| {
            let (host, device) =
                (Rows { start: pinned.start(), pitch }, Rows { start: memory.start(), pitch: row_bytes });
            verdict(Command::Upload(Copy2d { host, device, rows, row_bytes }))
        };
        let launch = |grid, rows| {
            let words = [memory.start().0 as u64, rows, 32, 32].repeat(2);
            verdict(Command::Launch {
                has_priority: false,
                kernel: kernels::patterns::copy::words::COPY_WORDS::<u8>::instance().kernel(),
                grid,
                words,
            })
        };

        assert_eq!([copy(4, 256, 1024), launch([1, 65_535], 32)], ["fine", "fine"]);
        assert!(copy(5, 256, 256).contains("device memory"));
        assert!(copy(2, 256, pinned.bytes()).contains("pinned memory"));
        assert!(copy(2, 256, 1 << 31).contains("pitch"));
        assert!(launch([1, 65_536], 32).contains("grid"));
        assert!(launch([1, 1], 33).contains("outside"));
        assert!(
            check_kernel(
                &emulator.properties,
                kernels::gemm::plain::GEMM_PLAIN_TENSOR_CORES::<16>::instance().kernel()
            )
            .is_err()
        );
        assert!(
            check_kernel(
                &emulator.properties,
                kernels::gemm::plain::GEMM_PLAIN_PIPELINED::<f32, 4, 32>::instance().kernel()
            )
            .is_err()
        );
    }
}
