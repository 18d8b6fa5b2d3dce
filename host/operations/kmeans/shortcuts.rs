//! What an iteration leaves on the device, so that the next iteration has less to do.
//!
//! | What is kept | Saves |
//! |---|---|
//! | [bounds](kernels::kmeans::loosen_bounds) on each row's distances | the search for every row that provably keeps its centre |
//! | the rows in f16, if there is room | packing the rows for the filter again |
//!
//! Neither changes a label.

use super::assignment::Assigned;
use crate::engine::Sequence;
use crate::matrix::Rect;
use crate::operations::neighbours::PackedRows;
use crate::pass::operands::Port;
use crate::pass::{Job, Operands, Pass, elementwise::fill_with_zeros};
use crate::plan::{Machine, Program, Reachable, Tile};
use crate::{DType, Metric, ResidentMatrix, Result, View, Writable};
use kernels::kmeans::{LOOSEN_BOUNDS, LoosenBoundsArguments, ROWS_PER_COUNT};
use std::{ops::Range, sync::Arc};

/// Packing a row takes as long as comparing it with this many centres.
const CENTRES_PER_PACKING: usize = 800;

/// The rows are packed again when the inertia has fallen by this factor. They are packed in a frame that suits the centres
/// of the time, so first centres that lie far from all rows would otherwise slow down every iteration.
const STALE_INERTIA: f64 = 64.0;

/// The device memory of the [`Shortcuts`].
pub struct Memory {
    lower_bounds: ResidentMatrix,
    is_settled: ResidentMatrix,
    packed: Option<[ResidentMatrix; 3]>,
}

impl Memory {
    /// The bytes of the bounds, for each row.
    pub const BYTES_PER_ROW: usize = size_of::<f64>() + size_of::<u8>();

    pub fn for_bounds(sequence: &mut Sequence, rows: usize) -> Result<Self> {
        let lower_bounds = sequence.matrix_on_device(DType::F64, (1, rows))?;
        Ok(Self { lower_bounds, is_settled: sequence.matrix_on_device(DType::U8, (1, rows))?, packed: None })
    }

    /// Adds memory for the packed rows of a matrix of this shape, if that leaves the passes their `room`.
    pub fn add_packed_rows(&mut self, sequence: &mut Sequence, shape: (usize, usize), room: usize) -> Result<()> {
        let (shapes, granularity) = (PackedRows::shapes(shape), sequence.machine()?.granularity);
        let bytes = shapes.map(|(rows, cols)| (rows * cols * size_of::<u64>()).next_multiple_of(granularity));
        if bytes.iter().sum::<usize>().saturating_add(room) <= sequence.unheld_bytes(0)? {
            let [frame, norms, packed] = shapes.map(|shape| sequence.matrix_on_device(DType::U64, shape));
            self.packed = Some([frame?, norms?, packed?]);
        }
        Ok(())
    }

    pub fn shortcuts(&mut self) -> Shortcuts<Writable<'_>> {
        Shortcuts {
            lower_bounds: self.lower_bounds.view_mut().into(),
            is_settled: self.is_settled.view_mut().into(),
            packed: self.packed.as_mut().map(|matrices| matrices.each_mut().map(|matrix| matrix.view_mut().into())),
            are_filled: false,
            inertia_at_packing: None,
            unsettled: None,
        }
    }
}

/// The matrices that are kept on the device. A plan has ports in their place.
#[derive(Clone)]
pub struct Shortcuts<Matrix> {
    /// A row of f64, with a lower bound on each row's distance from the centres that are not its own. The upper bounds
    /// take the place of the [distances](Assigned::distances).
    pub lower_bounds: Matrix,
    /// A row of u8, which is 1 for each row that keeps its label.
    pub is_settled: Matrix,
    /// The tiles of the [`PackedRows`].
    pub packed: Option<[Matrix; 3]>,
    /// Whether a pass has packed all the rows.
    pub are_filled: bool,
    inertia_at_packing: Option<f64>,
    /// The number of rows that are not settled, in each run of [`ROWS_PER_COUNT`] rows. Without these counts, all rows are
    /// searched.
    pub unsettled: Option<Arc<[u32]>>,
}

impl<'a> Shortcuts<Writable<'a>> {
    /// Lets the next pass pack the rows again, if the last pass's inertia shows that their frame is stale.
    pub fn check_frame(&mut self, inertia: f64) {
        if self.packed.is_some() && *self.inertia_at_packing.get_or_insert(inertia) > STALE_INERTIA * inertia {
            (self.are_filled, self.inertia_at_packing) = (false, None);
        }
    }

    /// Lets the next pass search only the rows that are counted here, if that is faster. Returns how many rows it skips.
    pub fn search_only(&mut self, unsettled: Vec<u32>, k: usize) -> usize {
        let ((_, rows), searched) =
            (self.is_settled.shape(), unsettled.iter().map(|&count| count as usize).sum::<usize>());
        // The rows that are picked out must be packed anew, even if all rows are kept packed.
        let is_faster = self.packed.is_none()
            || self.are_filled && searched.saturating_mul(k + CENTRES_PER_PACKING) < rows.saturating_mul(k);
        self.unsettled = is_faster.then(|| unsettled.into());
        if is_faster { rows - searched } else { 0 }
    }

    pub fn ports(&self, operands: &mut Operands<'a>) -> Shortcuts<Port> {
        let mut port = |matrix| operands.updated_by_rows(matrix);
        Shortcuts {
            lower_bounds: port(self.lower_bounds),
            is_settled: port(self.is_settled),
            packed: self.packed.map(|matrices| matrices.map(port)),
            are_filled: self.are_filled,
            inertia_at_packing: self.inertia_at_packing,
            unsettled: self.unsettled.clone(),
        }
    }
}

impl Shortcuts<Port> {
    pub fn packed_rows(&self, program: &Program) -> Option<PackedRows> {
        let tiles = self.packed?.map(|port| on_device(program, port));
        Some(PackedRows { tiles, are_filled: self.are_filled })
    }

    /// At most this many of these rows are not settled.
    pub fn most_unsettled(&self, rows: Range<usize>) -> usize {
        let Some(counts) = &self.unsettled else { return rows.len() };
        let own = &counts[rows.start / ROWS_PER_COUNT..rows.end.div_ceil(ROWS_PER_COUNT)];
        own.iter().map(|&count| count as usize).sum::<usize>().min(rows.len())
    }
}

/// All of a matrix that the fit keeps on the device.
pub fn on_device(program: &Program, port: Port) -> Tile<Reachable> {
    program.resident(port.operand, Rect::whole(port.shape)).expect("there are shortcuts only on the device")
}

/// The pass that loosens the bounds after the centres have moved. Its output is a row of u32 for
/// [`Shortcuts::unsettled`].
pub struct Loosening<'a> {
    pub assigned: Assigned<'a>,
    pub shortcuts: Shortcuts<Writable<'a>>,
    /// A row with the distance that each centre has moved.
    pub shifts: View<'a>,
    pub metric: Metric,
}

// SAFETY: the kernel guards its accesses by the number of labels, each of which is the number of a shift. The pass is never
// divided.
unsafe impl<'a> Pass<'a> for Loosening<'a> {
    #[rustfmt::skip]
    fn plan(&self, machine: &Machine, mut operands: Operands<'a>, outputs: &[Writable<'a>]) -> Result<Job<'a>> {
        let [largest_shift, second_largest_shift] = self.shifts.to_vec::<f64>()?.into_iter().fold([0.0; 2], |[first, second], shift| {
            [shift.max(first), shift.min(first).max(second)]
        });
        let (of_shifts, of_counts) = (operands.input_by_rows(self.shifts), operands.output_by_rows(outputs[0]));
        let Shortcuts { lower_bounds, is_settled, .. } = self.shortcuts.ports(&mut operands);
        let [labels, upper_bounds] = [self.assigned.labels, self.assigned.distances].map(|it| operands.updated_by_rows(it.t()));
        let spherical = self.metric == Metric::Cosine;
        Job::new(machine, operands, "all bounds at once".into(), move |program| {
            let [shifts, unsettled] = [of_shifts, of_counts].map(|port| program.tile(port.shape, port.dtype.size()));
            let [labels, upper_bounds, lower_bounds, is_settled] =
                [labels, upper_bounds, lower_bounds, is_settled].map(|port| on_device(program, port));
            program.load(of_shifts.operand, Rect::whole(shifts.shape()), shifts)?;
            fill_with_zeros(program, unsettled)?;
            program.launch(LOOSEN_BOUNDS::instance(), labels.shape(), LoosenBoundsArguments {
                labels, shifts, largest_shift, second_largest_shift, spherical,
                upper_bounds, lower_bounds, is_settled, unsettled,
            })?;
            program.store(unsettled, of_counts.operand, Rect::whole(unsettled.shape()))
        })
    }
}
