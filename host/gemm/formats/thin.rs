//! The format for an f32 product with [a few rows of results](kernels::gemm::thin), whose B is on the device already. No
//! upload would hide the packing of such a B, so this format leaves the packing out.

use super::interface::{Error, Format, Launch, LaunchSize, Method, Multiplier, Rated, as_stored_if_f32};
use crate::gemm::problem::{A, B, Problem};
use crate::gemm::{packing::Packing, region::Region};
use crate::plan::{Layout, OnDevice, Place, Program, Tile};
use crate::{DType, Precision, Result};
use kernels::elementwise::steps::StepsArguments;
use kernels::gemm::affine::{AFFINE_TABLE, AffineTableArguments, TABLE_ROWS};
use kernels::gemm::squares::{EDGE, STEP_K};
use kernels::gemm::thin::plain::{GEMM_THIN, GemmThinArguments};
use kernels::gemm::thin::{Signed, Value, mma::GEMM_THIN_MMA};
use simt::launch::Instance;

/// With more rows than this, the tensor cores are faster, although they compute a whole tile of 128 rows.
const MOST_ROWS: usize = 64;

/// K is long and often adds up squares, so accumulators of f32 are emptied as often as a Gram matrix's.
const LONGEST_SUM: usize = 4096;

/// The roundings of the kernel's own shifting and scaling, which it does in f32.
const AFFINE_ROUNDINGS: usize = 6;

pub fn format(problem: &Problem) -> Option<Format> {
    let (b, rows) = (&problem.factors[B], problem.length[A]);
    // Without steps, a GEMV has a format of its own, and so does a product of bytes or of 16-bit floats.
    let is_prepared = problem.untouched_dtype(B).is_none();
    let has_no_better = is_prepared || (rows > 1 && problem.factors[A].elements.dtype == DType::F32);
    let is_plain =
        problem.arithmetic == DType::F32 && !problem.is_complex && problem.machine.precision == Precision::Full;
    let is_thin = problem.region == Region::All && rows <= MOST_ROWS && problem.k > 0;
    if !(has_no_better && is_plain && is_thin && problem.storage(B).place == Place::Resident) {
        return None;
    }
    // The kernel itself applies steps of the simplest form. The prologue applies any others.
    let (stored, chain) = (b.elements, b.chain);
    let is_simple = chain.transposed_if(stored.transposed).shifts_then_scales_columns();
    let on_tensor_cores = problem.machine.has_f64_tensor_cores();
    let (kernel, packing) = match kernel_for(stored.dtype, stored.transposed, on_tensor_cores).filter(|_| is_simple) {
        Some(kernel) => (kernel, Packing::AsStored),
        None => (kernel_for(DType::F32, false, on_tensor_cores)?, Packing::Plain(DType::F32)),
    };
    let has_steps = packing.is_as_stored() && is_prepared;
    let method = Thin { kernel, has_steps, transposed: stored.transposed };
    let format = Format {
        packing: [as_stored_if_f32(problem, A), packing],
        ..Format::new(method, Rated { kernel, speed: 0.4, emulated_seconds_per_term: 3e-9 }, DType::F32)
    };
    Some(match on_tensor_cores {
        // The tensor cores add in f64, and each launch rounds its sums to f32 once.
        true => Format { speed: 0.7, error: Error::Roundings { per_term: 0, fixed: 2 + AFFINE_ROUNDINGS }, ..format },
        false => {
            let error = Error::Roundings { per_term: 1, fixed: STEP_K + AFFINE_ROUNDINGS };
            Format { longest_sum: LONGEST_SUM, error, ..format }
        }
    })
}

/// The instance that reads B in this type and orientation, if there is one.
fn kernel_for(dtype: DType, transposed: bool, on_tensor_cores: bool) -> Option<Instance<GemmThinArguments>> {
    macro_rules! instance {
        ($element:ty, $widening:ty) => {
            match (on_tensor_cores, transposed) {
                (false, false) => GEMM_THIN::<$element, $widening, false>::instance(),
                (false, true) => GEMM_THIN::<$element, $widening, true>::instance(),
                (true, false) => GEMM_THIN_MMA::<$element, $widening, false>::instance().into_family(),
                (true, true) => GEMM_THIN_MMA::<$element, $widening, true>::instance().into_family(),
            }
        };
    }
    match dtype {
        DType::F32 => Some(instance!(f32, Value)),
        DType::U8 => Some(instance!(u8, Value)),
        DType::I8 => Some(instance!(u8, Signed)),
        _ => None,
    }
}

struct Thin {
    kernel: Instance<GemmThinArguments>,
    /// Whether the kernel prepares B.
    has_steps: bool,
    transposed: bool,
}

impl Method for Thin {
    fn reserve(&self, layout: &mut Layout, LaunchSize { block: (_, cols), k, .. }: LaunchSize) -> Box<dyn Multiplier> {
        let stored_cols = if self.transposed { k } else { cols };
        let shape = if self.has_steps { (TABLE_ROWS, stored_cols.next_multiple_of(EDGE)) } else { (0, 0) };
        Box::new(Workspace { kernel: self.kernel, affines: layout.tile(shape, size_of::<f32>()) })
    }
}

struct Workspace {
    kernel: Instance<GemmThinArguments>,
    /// The table of B's shifts and scales. It is empty if the kernel applies none.
    affines: Tile<OnDevice>,
}

impl Multiplier for Workspace {
    fn multiply(&self, program: &mut Program, launch @ Launch { a, b, mode, .. }: Launch) -> Result<()> {
        let (stored, affines) = (if b.elements.transposed { b.t() } else { b }, self.affines);
        if affines.rows > 0 {
            let (StepsArguments { code_low: code, scalars, per_column, .. }, (_, cols)) =
                (stored.step_arguments(), stored.shape());
            let arguments = AffineTableArguments { code, scalars, per_column, cols, table: affines };
            program.launch(AFFINE_TABLE::instance(), affines.shape(), arguments)?;
        }
        let marker = b.elements.marker_bits();
        let arguments = GemmThinArguments {
            a: a.tile,
            a_transposed: a.transposed,
            b: b.elements.tile,
            affines,
            has_missing_values: b.elements.missing.is_some(),
            marker: if b.elements.dtype.is_float() { f64::from_bits(marker) as f32 } else { marker as i64 as f32 },
            c: launch.accumulators,
            mode,
        };
        program.launch_layers(self.kernel, launch.shape(), launch.splits, arguments)
    }
}
