//! All that the rest of the GEMM knows about a format.

use crate::gemm::packing::Packing;
use crate::gemm::problem::{A, Problem};
use crate::pass::operands::TypedTile;
use crate::pass::{OzakiPanel, PreparedTile};
use crate::plan::{Layout, Machine, Program, Reachable, Tile};
use crate::{DType, Result};
use simt::launch::{Instance, Kernel};

/// The start and the epilogue of a thread block take as long as this much K at the peak f32 rate, if the accumulators are
/// f32. Wider accumulators take proportionally longer.
const OVERHEAD_IN_K: f64 = 80.0;

/// The share of the tensor cores' published rate that a kernel can reach.
const SHARE_OF_PUBLISHED_RATE: f64 = 0.85;

/// A card that drives a display ends a kernel after a few seconds, and Ctrl-C waits for the kernel that is running.
pub const LONGEST_LAUNCH_SECONDS: f64 = 0.4;

/// The search tries numbers of parts that each exceed the previous number by about one in this many.
pub const USUAL_FINENESS: usize = 4;

/// One way to multiply two panels.
pub struct Format {
    pub method: Box<dyn Method>,
    /// The kernel that does the arithmetic. Panels and strips are cut to its tile.
    pub kernel: &'static Kernel,
    /// What the tensor cores multiply, in words, if the kernel uses them.
    pub on_tensor_cores: Option<&'static str>,
    /// The form in which the kernel takes each side's panels.
    pub packing: [Packing; 2],
    pub accumulator: DType,
    /// Whether the kernel knows the modes that subtract from the lower triangle of its result.
    pub can_subtract: bool,
    /// The type of output to which the format can round its sums by itself, if one launch makes the whole sums.
    pub rounds_to: Option<DType>,
    /// The most products that one accumulator may add up. This is a whole number of the kernel's steps.
    pub longest_sum: usize,
    pub error: Error,
    /// How finely the search should try lengths of K, in the terms of [`USUAL_FINENESS`].
    pub fineness_of_k: usize,
    /// The fixed time of a thread block, as the K that the block could multiply in that time at the peak f32 rate.
    pub overhead_in_k: f64,
    /// The rate that one multiprocessor reaches, as a multiple of its peak f32 rate.
    pub speed: f64,
    /// The time of one multiplication and addition, on one core of the emulator.
    pub emulated_seconds_per_term: f64,
}

/// What a format does to each term of a sum.
#[derive(Clone, Copy)]
pub enum Error {
    Exact,
    /// A term goes through `per_term` roundings for each later term of the same launch, and through `fixed` more. All are
    /// in the accumulator's type. A rounding towards zero counts as two.
    Roundings {
        per_term: usize,
        fixed: usize,
    },
}

/// The part of a format that is consulted while a product is planned.
pub trait Method: Send + Sync {
    /// Allocates the device memory that the format needs for itself, if its largest launch has this size.
    fn reserve(&self, layout: &mut Layout, size: LaunchSize) -> Box<dyn Multiplier>;

    /// Whether a launch of this size is possible and short enough. The format expects it to take `seconds`.
    fn can_launch(&self, _size: LaunchSize, seconds: f64) -> bool {
        seconds <= LONGEST_LAUNCH_SECONDS
    }

    /// The bytes that kernels other than the GEMM kernel read and write for one launch.
    fn bytes_touched(&self, _size: LaunchSize) -> f64 {
        0.0
    }

    /// The entries that the format has in the job's report, before anything is counted, if K is cut into panels of `panel_k`.
    fn blank_report(&self, _k: usize, _panel_k: usize) -> Vec<OzakiPanel> {
        Vec::new()
    }
}

/// The part of a format that writes steps. The schedule calls these methods in the order in which they are declared.
pub trait Multiplier {
    /// Called once, before the first panel.
    fn begin(&self, _program: &mut Program) -> Result<()> {
        Ok(())
    }

    /// Packs a panel. This is called only for a side whose packing is [`Packing::Swizzled`].
    fn pack(&self, _program: &mut Program, _side: usize, _panel: TypedTile, _packed: Tile<Reachable>) -> Result<()> {
        unreachable!("this format has no swizzled panels")
    }

    /// Called once for each pair of panels, before any part of them is multiplied.
    fn inspect(&mut self, _program: &mut Program, _panels: [Tile<Reachable>; 2]) -> Result<()> {
        Ok(())
    }

    fn multiply(&self, program: &mut Program, launch: Launch) -> Result<()>;

    /// Called once, after the last block.
    fn end(&self, _program: &mut Program, _problem: &Problem) -> Result<()> {
        Ok(())
    }
}

/// A multiplier that needs no memory is its own method.
impl<M: Multiplier + Copy + Send + Sync + 'static> Method for M {
    fn reserve(&self, _: &mut Layout, _: LaunchSize) -> Box<dyn Multiplier> {
        Box::new(*self)
    }
}

/// How much work it is to add one panel to a whole block. All lengths count real numbers.
#[derive(Clone, Copy)]
pub struct LaunchSize {
    pub block: (usize, usize),
    /// The number of the kernel's tiles that are computed.
    pub tiles: usize,
    pub splits: usize,
    pub k: usize,
}

/// The product of a pair of panels for one strip of a block.
#[derive(Clone, Copy)]
pub struct Launch {
    /// A may be transposed only if its packing is [`Packing::AsStored`].
    pub a: TypedTile,
    /// B has steps that are still to be applied only if its packing is [`Packing::AsStored`].
    pub b: PreparedTile,
    /// Where the strip starts in the block, in real numbers.
    pub corner: (usize, usize),
    /// One matrix for each split, stacked. Its elements are smaller than accumulators if the kernel must round its sums.
    pub accumulators: Tile<Reachable>,
    pub splits: usize,
    /// The kernel's [`mode`](kernels::gemm::mode).
    pub mode: u64,
    /// The number of this panel, out of `panels` along K.
    pub panel: usize,
    pub panels: usize,
}

impl Launch {
    /// The shape of the accumulators of one split.
    pub fn shape(&self) -> (usize, usize) {
        (self.accumulators.rows / self.splits, self.accumulators.cols)
    }
}

/// A GEMM kernel with its measured rates, which become the fields of the same names in a [`Format`].
pub struct Rated<Arguments> {
    pub kernel: Instance<Arguments>,
    /// The speed on a data centre card.
    pub speed: f64,
    pub emulated_seconds_per_term: f64,
}

impl<Arguments> Rated<Arguments> {
    /// The first of the `ranked` kernels that the device can run, no faster than its tensor cores allow. The kernels'
    /// instruction has `share_of_bf16` times the published rate of bf16.
    pub fn on_tensor_cores(
        machine: &Machine,
        ranked: impl IntoIterator<Item = Self>,
        share_of_bf16: f64,
    ) -> Option<Self> {
        let best = ranked.into_iter().find(|rated| machine.can_run(&rated.kernel))?;
        let published = machine.tensor_speedup * share_of_bf16;
        Some(Self { speed: best.speed.min(published * SHARE_OF_PUBLISHED_RATE), ..best })
    }
}

/// How a kernel that reads f32 in either orientation takes this side's panels. It needs the prologue for any other factor.
pub fn as_stored_if_f32(problem: &Problem, side: usize) -> Packing {
    if problem.untouched_dtype(side) == Some(DType::F32) { Packing::AsStored } else { Packing::Plain(DType::F32) }
}

impl Format {
    /// A format with plain panels of the accumulator's type, and with the error of fused multiply-adds.
    pub fn new<Arguments>(method: impl Method + 'static, rated: Rated<Arguments>, accumulator: DType) -> Self {
        Self {
            method: Box::new(method),
            kernel: rated.kernel.kernel(),
            on_tensor_cores: None,
            packing: [Packing::Plain(accumulator); 2],
            accumulator,
            can_subtract: false,
            rounds_to: None,
            longest_sum: usize::MAX,
            error: Error::Roundings { per_term: 1, fixed: 0 },
            fineness_of_k: USUAL_FINENESS,
            overhead_in_k: OVERHEAD_IN_K * accumulator.size() as f64 / size_of::<f32>() as f64,
            speed: rated.speed,
            emulated_seconds_per_term: rated.emulated_seconds_per_term,
        }
    }

    /// The positions of each side in one tile of the kernel.
    pub fn tile(&self) -> [usize; 2] {
        self.kernel.tile.into()
    }

    /// The most products that one accumulator gets from a launch.
    pub fn terms(&self, k: usize, splits: usize) -> usize {
        let step_k = self.packing[A].swizzled().map_or(1, |swizzled| swizzled.step_k);
        k.div_ceil(splits).next_multiple_of(step_k).min(k)
    }

    /// A launch with less K than this spends over a third of its time on its overhead.
    pub fn shortest_useful_k(&self) -> usize {
        (2.0 * self.overhead_in_k * self.speed).ceil() as usize
    }

    /// The time that the GEMM kernel is expected to take for one launch.
    pub fn seconds(&self, machine: &Machine, LaunchSize { tiles, splits, k, .. }: LaunchSize) -> f64 {
        let waves = (tiles * splits).div_ceil(machine.multiprocessors);
        let k_at_peak = k.div_ceil(splits) as f64 / self.speed + self.overhead_in_k;
        waves as f64 * 2.0 * self.elements_per_tile() * k_at_peak / machine.multiprocessor_flops
    }

    /// The time that the GEMM kernel is expected to take for one launch, on one core of the emulator.
    pub fn emulated_seconds(&self, LaunchSize { tiles, splits, k, .. }: LaunchSize) -> f64 {
        const TYPICAL_STEP_K: usize = 32;
        let terms = self.elements_per_tile() * k.div_ceil(splits).max(1).next_multiple_of(TYPICAL_STEP_K) as f64;
        (tiles * splits) as f64 * terms * self.emulated_seconds_per_term
    }

    fn elements_per_tile(&self) -> f64 {
        self.tile().into_iter().product::<usize>() as f64
    }
}
