//! The pass `Z = Aᵀ(AQ)`, which reads A once. Q and the totals of Z stay on the device while row panels of A pass through.
//!
//! ```text
//! a row panel P of A  ->  Tᵀ = Qᵀ Pᵀ  ->  Zᵀ += Tᵀ P
//! ```
//!
//! Both products are [the one GEMM](Multiply), with whichever format suits them. If Q has only a few columns, one [`Fused`]
//! kernel does both.

use super::{fused::Fused, verify};
use crate::gemm::passes::along_k::{AlongK, rows_of};
use crate::gemm::{Multiply, not_by_residues, product_shape};
use crate::matrix::Rect;
use crate::pass::elementwise::fill_with_zeros;
use crate::pass::operands::{Operands, Port, TypedTile};
use crate::pass::{
    Check, Division, FloatLimits, Job, Pass, Prepared, PreparedPort, PreparedTile, Shares, Tolerance, checks,
};
use crate::plan::{KernelTime, Machine, OnDevice, Operand, Place, Program, Recorded, Tile};
use crate::{DType, Precision, Result, View, Writable};
use std::sync::{Arc, OnceLock};

/// Each row panel goes over Q and the totals once more, and for a wide matrix those are large too. So panels are large.
const LARGEST_PANEL_BYTES: usize = 256 << 20;

/// The panels of a matrix that is on the device need no staging buffers, and so can be larger still.
const LARGEST_RESIDENT_PANEL_BYTES: usize = 1 << 30;

/// Nothing hides the upload of the first panel or the products of the last. So a matrix is cut into at least this many
/// panels, unless they would be smaller than [`SMALLEST_PANEL_BYTES`].
const FEWEST_PANELS: usize = 16;
const SMALLEST_PANEL_BYTES: usize = 1 << 20;

/// An accumulator may add up a whole panel, and an f32 loses digits over many more rows than this.
const MOST_ROWS: usize = 1 << 18;

/// With a multiple of this many rows in a panel, the kernels can read Tᵀ by vectorized loads.
const ALIGNED_ROWS: usize = 32;

/// The pass `output = aᵀ(aq)`.
#[derive(Clone)]
pub struct GramProduct<'a> {
    pub a: Prepared<'a>,
    pub q: Prepared<'a>,
}

impl GramProduct<'_> {
    fn arithmetic(&self, output: View) -> DType {
        DType::arithmetic(self.a.dtypes().chain(self.q.dtypes()).chain([output.dtype()]))
    }
}

// SAFETY: the kernels are the GEMM's, and the fused kernel, which guards its accesses. Each piece writes its own partial sum.
unsafe impl<'a> Pass<'a> for GramProduct<'a> {
    fn plan(&self, machine: &Machine, mut operands: Operands<'a>, outputs: &[Writable<'a>]) -> Result<Job<'a>> {
        let (output, (_, cols)) = (outputs[0], self.a.shape());
        checks::real([self.a.elements, self.q.elements])?;
        self.a.check()?;
        self.q.check()?;
        let (_, width) = product_shape(self.a.elements, self.q.elements)?;
        checks::output(*output, (cols, width), None)?;

        let (arithmetic, a) = (self.arithmetic(*output), PreparedPort::new(&mut operands, &self.a));
        let (q, output) = (PreparedPort::new(&mut operands, &self.q), operands.output(output));
        if cols == 0 || width == 0 {
            return Job::new(machine, operands, "nothing to compute".into(), |_| Ok(()));
        }
        // Residues have no split-K and a large tile, so they would be far slower on a thin result with a long K.
        let declines_residues = machine.precision == Precision::Ozaki;
        let precision = if declines_residues { Precision::Full } else { machine.precision };
        let machine = Machine { precision, ..machine.clone() };
        let fused = Fused::new(&machine, &a, width, arithmetic);
        let panel_rows = best_panel_rows(operands.described[a.elements.operand], a.elements.shape, fused);
        let mut products = Products { a, q, output, arithmetic, fused, panel_rows, declines_residues };
        loop {
            let rounding_error = Arc::new(OnceLock::new());
            let found = rounding_error.clone();
            let write = move |program: &mut Program| products.write(program).map(|error| _ = found.set(error));
            match Recorded::new(&machine, &operands.described, products.summary(), write) {
                Ok(plan) => {
                    let relative = *rounding_error.get().expect("the program has been rehearsed");
                    let tolerance = Tolerance { relative, sums: arithmetic, totals: DType::F64 };
                    return Ok(Job::of(plan, operands).with_tolerance(tolerance));
                }
                Err(error) if products.panel_rows == 1 => return Err(error),
                Err(_) => products.panel_rows = products.panel_rows * 2 / 3,
            }
        }
    }

    /// The result is small, so the devices always divide the rows of A.
    fn divide(&self, outputs: &[Writable<'a>], shares: &Shares) -> Result<Option<Division<'a>>> {
        let (output, cuts) = (outputs[0], shares.rows(self.a.elements));
        let on_rows = |rows: &_| Self { a: rows_of(&self.a, rows), q: self.q.clone() };
        AlongK { cuts, output, dtype: self.arithmetic(*output) }.divide(on_rows, None, || Ok(Vec::new())).map(Some)
    }

    fn check(&self, outputs: &[Writable<'a>]) -> Result<Check<'a>> {
        let (Self { a, q }, output, arithmetic) = (self.clone(), *outputs[0], self.arithmetic(*outputs[0]));
        Ok(Box::new(move |tolerance| verify::check(&a, &q, output, tolerance.relative, arithmetic)))
    }
}

/// The rows of a panel if the budget is no limit. All the panels get nearly the same number.
fn best_panel_rows(stored: Operand, (rows, cols): (usize, usize), fused: Option<Fused>) -> usize {
    let bytes = match stored.place {
        Place::Resident if fused.is_some() => usize::MAX,
        Place::Resident | Place::Packed { percent_uploaded: 0 } => LARGEST_RESIDENT_PANEL_BYTES,
        _ => (stored.bytes() / FEWEST_PANELS).clamp(SMALLEST_PANEL_BYTES, LARGEST_PANEL_BYTES),
    };
    let most = (bytes / (cols * stored.element_size)).clamp(1, fused.map_or(MOST_ROWS, Fused::most_rows));
    let most = if most > ALIGNED_ROWS { most - most % ALIGNED_ROWS } else { most };
    let even = rows.div_ceil(rows.div_ceil(most).max(1)).max(1);
    if even > ALIGNED_ROWS { even.next_multiple_of(ALIGNED_ROWS).min(most).min(rows) } else { even }
}

/// Applies a panel's steps, and returns its values in `room`. They keep their stored order, so that all accesses coalesce.
fn prepare(program: &mut Program, panel: PreparedTile, room: Tile<OnDevice>, dtype: DType) -> Result<PreparedTile> {
    let TypedTile { tile: stored, transposed, .. } = panel.elements;
    let values = TypedTile::new(room.part(Rect::whole(stored.shape())), dtype);
    if transposed { panel.t() } else { panel }.apply(program, values)?;
    Ok(TypedTile { transposed, ..values }.into())
}

/// The program for one size of row panel.
#[derive(Clone, Copy)]
struct Products {
    a: PreparedPort,
    q: PreparedPort,
    output: Port,
    arithmetic: DType,
    fused: Option<Fused>,
    panel_rows: usize,
    /// Whether the user has asked for residues, and must be told that they are not used.
    declines_residues: bool,
}

impl Products {
    fn summary(&self) -> String {
        let ((_, cols), form) = (self.a.elements.shape, self.fused.map_or("two products", |_| "one fused kernel"));
        format!("row panels of {} x {cols}, each through {form}", self.panel_rows)
    }

    /// A packed matrix arrives so fast that its prologue decides the time. Each product would run that prologue, unless the
    /// thin GEMM can apply the steps itself. So if there is room, each panel is prepared once, for both products.
    fn room_for_prepared_panel(&self, program: &mut Program) -> Option<Tile<OnDevice>> {
        let (PreparedPort { elements, chain, .. }, size) = (self.a, self.arithmetic.size());
        let largest = elements.largest((self.panel_rows, elements.shape.1));
        let pays = matches!(program.operands()[elements.operand].place, Place::Packed { .. })
            && !chain.transposed_if(elements.transposed).shifts_then_scales_columns();
        (pays && largest.element_count() * size <= program.free_bytes() / 2)
            .then(|| program.tile(largest.shape(), size))
    }

    /// Writes the program. Returns the error that an entry may have, as a share of the sum of its terms' magnitudes.
    fn write(&self, program: &mut Program) -> Result<f64> {
        let Self { a, q, output, arithmetic, fused, panel_rows, .. } = *self;
        let ((rows, cols), (_, width), operands) = (a.elements.shape, q.elements.shape, program.operands());
        let (panels, panel_shape) = (rows.div_ceil(panel_rows), (panel_rows, cols));
        if self.declines_residues {
            program.notify(not_by_residues("they would be slower on the thin products of gram_matmul"));
        }
        let mut staging = a.reserve_for_row_panels(program.memory(), operands, panel_shape, panels.min(2));
        let mut q_buffer = q.reserve(program.memory(), operands, q.elements.shape, 1);
        // This tile holds Tᵀ. For the fused kernel, it holds Qᵀ in the type of the arithmetic instead.
        let middle = program.tile((width, if fused.is_some() { cols } else { panel_rows }), arithmetic.size());
        let totals = program.tile((width, cols), size_of::<f64>());
        fill_with_zeros(program, totals)?;
        let totals = TypedTile::new(totals, DType::F64);

        let prepared = self.room_for_prepared_panel(program);

        let q = q_buffer.fetch(program, Rect::whole(q.elements.shape))?;
        if fused.is_some() {
            q.t().apply(program, TypedTile::new(middle, arithmetic))?;
        }
        let (mut above, mut largest_error) = (None, 0f64);
        program.for_each_tile(Rect::whole((rows, cols)), panel_shape, |program, part| {
            let panel = staging.fetch_below(program, part, above)?;
            above = Some(panel);
            program.count_tile(KernelTime::default());
            let error = if let Some(fused) = fused {
                fused.add(program, panel.elements.tile, middle, totals.tile)?
            } else {
                let middle = TypedTile::new(middle.part(Rect::whole((width, part.rows))), arithmetic);
                let panel = prepared.map_or(Ok(panel), |room| prepare(program, panel, room, arithmetic))?;
                let first = program.multiply_in(arithmetic, q.t(), panel.t(), middle, 1.0, 0.0)?;
                let second = program.multiply_in(arithmetic, middle, panel, totals, 1.0, 1.0)?;
                let roundings = if prepared.is_some() { 3.0 } else { 1.0 };
                first.relative + roundings * FloatLimits::of(arithmetic).rounding + second.relative
            };
            largest_error = largest_error.max(error);
            Ok(())
        })?;

        let whole = output.stored(Rect::whole(output.shape));
        let finished = program.tile(whole.shape(), output.dtype.size());
        let sums = if output.transposed { totals } else { totals.t() };
        PreparedTile::from(sums).apply(program, TypedTile::new(finished, output.dtype))?;
        program.store(finished, output.operand, whole)?;
        Ok(largest_error + (panels + 1) as f64 * FloatLimits::of(DType::F64).rounding)
    }
}
