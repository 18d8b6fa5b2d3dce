//! Both products for a thin Q, in one kernel that reads each row panel only once: [`gram_gemv`](kernels::gemm::gram_gemv) for
//! a single column, and [`gram_thin`](kernels::gemm::gram_thin) for a few.

use crate::pass::{FloatLimits, PreparedPort, elementwise::EMULATED_SECONDS_PER_CELL};
use crate::plan::{KernelTime, Machine, OnDevice, Program, Reachable, Tile};
use crate::{DType, Result};
use kernels::gemm::gram_gemv::{GRAM_GEMV, GramGemvArguments};
use kernels::gemm::gram_thin::{GRAM_THIN, MOST_WIDTH};
use kernels::gemm::mode;
use kernels::gemm::split_k::{REDUCE_SPLIT_K, ReduceSplitKArguments};
use simt::launch::Instance;

/// With shorter rows than this, most of a thread block would stand idle.
const FEWEST_COLS: usize = 128;

/// The most rows that a thread block adds up before its sums go to the totals in f64.
const LONGEST_SUM: usize = 4096;

/// The tensor cores add in f64, so only the time of a launch limits the rows of their thread blocks.
const LONGEST_SUM_IN_F64: usize = 1 << 15;

/// The most roundings in the dot product of one row with the column.
const ROUNDINGS_OF_A_DOT_PRODUCT: usize = 64;

/// With a single column, one thread block can load its rows while the other adds.
const BLOCKS_PER_MULTIPROCESSOR: usize = 2;

#[derive(Clone, Copy)]
pub struct Fused {
    kernel: Instance<GramGemvArguments>,
    dtype: DType,
    most_blocks: usize,
    longest_sum: usize,
}

impl Fused {
    /// The fused kernel for `a` and a Q of `width` columns, if `a` is multiplied just as it is stored and its rows fit in a
    /// thread block's registers.
    pub fn new(machine: &Machine, a: &PreparedPort, width: usize, arithmetic: DType) -> Option<Self> {
        let (stored, (_, cols)) = (a.elements, a.elements.shape);
        let is_plain = stored.dtype == arithmetic && a.chain.is_empty() && stored.missing.is_none();
        if !is_plain || stored.transposed || cols < FEWEST_COLS {
            return None;
        }
        let fits =
            |kernel: &Instance<_>| matches!(kernel.tile, (_, widest) if cols <= widest) && machine.can_run(kernel);
        if width == 1 {
            let kernel = GRAM_GEMV::for_element_size(arithmetic.size()).find(fits)?;
            let most_blocks = machine.multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
            return Some(Self { kernel, dtype: arithmetic, most_blocks, longest_sum: LONGEST_SUM });
        }
        let suits = width <= MOST_WIDTH && arithmetic == DType::F32 && machine.has_f64_tensor_cores();
        let narrowest_first =
            [GRAM_THIN::<4, 1>::instance(), GRAM_THIN::<2, 2>::instance(), GRAM_THIN::<1, 4>::instance()];
        let kernel = narrowest_first.map(Instance::into_family).into_iter().find(fits).filter(|_| suits)?;
        Some(Self { kernel, dtype: arithmetic, most_blocks: machine.multiprocessors, longest_sum: LONGEST_SUM_IN_F64 })
    }

    pub fn most_rows(self) -> usize {
        self.most_blocks * self.longest_sum
    }

    /// Adds the transpose of `aᵀ(aq)` to `totals`, where `q` is given transposed too. Returns the error that a sum may have, as
    /// a share of the sum of its terms' magnitudes.
    pub fn add(
        self,
        program: &mut Program,
        a: Tile<Reachable>,
        q: Tile<OnDevice>,
        totals: Tile<Reachable>,
    ) -> Result<f64> {
        let (rows_per_block, _) = self.kernel.tile;
        let blocks = a.rows.div_ceil(rows_per_block).min(self.most_blocks);
        let is_wide = self.dtype == DType::F64;
        let reduction = if is_wide { REDUCE_SPLIT_K::<f64>::instance() } else { REDUCE_SPLIT_K::<f32>::instance() };
        let on_emulator = (a.rows * a.cols * q.rows) as f64 * EMULATED_SECONDS_PER_CELL;
        program.expect_kernels(KernelTime { on_emulator, ..KernelTime::default() });
        program.with_scratch(|program| {
            let partials = program.tile((blocks * q.rows, a.cols), self.dtype.size());
            program.launch(self.kernel, (blocks * rows_per_block, 1), GramGemvArguments { a, q, partials })?;
            program.launch(
                reduction,
                totals.shape(),
                ReduceSplitKArguments { partials, totals, mode: mode::ACCUMULATE },
            )
        })?;
        // The tensor cores' sums are rounded to f32 once, and their roundings in f64 come to less than another.
        let roundings = if q.rows > 1 { 2 } else { a.rows.min(LONGEST_SUM) + ROUNDINGS_OF_A_DOT_PRODUCT };
        Ok(roundings as f64 * FloatLimits::of(self.dtype).rounding)
    }
}
