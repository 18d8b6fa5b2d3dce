//! The pass that reads the matrix. It finds each row's nearest centre, and can take the mean of each cluster on the way.
//!
//! ```text
//! pack the centres
//! for each row panel:   upload it, find its labels, sort its rows by label, add them to their clusters' sums
//! divide the sums by the counts
//! ```
//!
//! With [shortcuts](super::shortcuts), only the rows that are not settled are searched.

use super::shortcuts::{Shortcuts, on_device};
use crate::base::try_filled;
use crate::matrix::Rect;
use crate::operations::neighbours::{NearestCentre, Winners};
use crate::pass::division::{Scratch, store_bytes};
use crate::pass::operands::{Port, TypedTile};
use crate::pass::{Division, Job, Merge, Operands, Pass, Piece, Prepared, PreparedPort, PreparedSlots, Shares, values};
use crate::plan::{Layout, Machine, OnDevice, Operand, Place, Program, Reachable, Slots, Tile};
use crate::reduction::{sort::Sorter, summaries::Summaries};
use crate::{DType, Metric, Result, Statistic, View, Writable};
use kernels::kmeans::{NORMALISE_ROWS, NormaliseRowsArguments, ROWS_PER_COUNT};
use std::iter::successors;

/// A panel of a matrix that is on the device has up to this many elements. Each panel costs about 15 launches, and one
/// update of every cluster's sums.
const MOST_RESIDENT_ELEMENTS: usize = 1 << 30;

/// A panel that is uploaded or converted has up to this many elements.
const MOST_STAGED_ELEMENTS: usize = 1 << 26;

const MOST_ROWS: usize = 1 << 21;

/// The height of a panel is a multiple of this, unless the budget has no room for so many rows. The shortcuts then fit the
/// panels.
pub const ROWS_PER_STEP: usize = ROWS_PER_COUNT;
const _: () = assert!(ROWS_PER_STEP.is_multiple_of(NearestCentre::PANEL_ALIGNMENT));

/// A matrix that is uploaded has at least this many panels, so that its kernels overlap with its uploads. But no panel is
/// cut to fewer than [`FEWEST_ELEMENTS`] for that.
const FEWEST_PANELS: usize = 16;
const FEWEST_ELEMENTS: usize = 1 << 20;

/// One panel is worked on while the next two are uploaded, or while the labels of the last are downloaded.
const BUFFERS: usize = 3;

/// The outputs of an [`Assignment`].
#[derive(Clone, Copy)]
pub struct Assigned<'a> {
    /// A column of i64, with each row's nearest centre.
    pub labels: Writable<'a>,
    /// A column of f64, with each row's distance from that centre.
    pub distances: Writable<'a>,
    /// One f64: the norm of the Euclidean distances, or the sum of the cosine distances.
    pub total: Writable<'a>,
    /// The mean of each cluster, which is NaN for an empty one, and a column of i64 with the clusters' sizes.
    pub clusters: Option<(Writable<'a>, Writable<'a>)>,
}

impl<'a> Assigned<'a> {
    pub fn list(self) -> Vec<Writable<'a>> {
        let clusters = self.clusters.into_iter().flat_map(<[Writable; 2]>::from);
        [self.labels, self.distances, self.total].into_iter().chain(clusters).collect()
    }

    fn from_list(list: &[Writable<'a>]) -> Self {
        Self {
            labels: list[0],
            distances: list[1],
            total: list[2],
            clusters: list.get(3).map(|&means| (means, list[4])),
        }
    }
}

/// Assigns rows to centres in f64. Its outputs are a list of [`Assigned`].
#[derive(Clone)]
pub struct Assignment<'a> {
    pub rows: Prepared<'a>,
    pub centres: View<'a>,
    pub metric: Metric,
    /// With shortcuts, the labels and the distances are on the only device, and hold what the last pass has left.
    pub shortcuts: Option<Shortcuts<Writable<'a>>>,
    /// Whether upper bounds may take the place of the distances. This needs the shortcuts.
    pub may_estimate: bool,
}

impl<'a> Assignment<'a> {
    /// The pass that searches all rows, and measures their distances.
    pub fn new(rows: Prepared<'a>, centres: View<'a>, metric: Metric) -> Self {
        Self { rows, centres, metric, shortcuts: None, may_estimate: false }
    }
}

// SAFETY: the kernels guard their accesses by the shapes of their tiles. Each piece writes the labels of its own rows, and
// partial results of its own.
unsafe impl<'a> Pass<'a> for Assignment<'a> {
    fn plan(&self, machine: &Machine, mut operands: Operands<'a>, outputs: &[Writable<'a>]) -> Result<Job<'a>> {
        self.rows.check()?;
        let Assigned { labels, distances, total, clusters } = Assigned::from_list(outputs);
        let (rows, centres) = (PreparedPort::new(&mut operands, &self.rows), operands.input_by_rows(self.centres));
        // A column of adjacent elements moves fastest as one row.
        let add = if self.shortcuts.is_some() { Operands::updated_by_rows } else { Operands::output_by_rows };
        let [labels, distances] = [labels, distances].map(|column| add(&mut operands, column.t()));
        let shortcuts = self.shortcuts.as_ref().map(|shortcuts| shortcuts.ports(&mut operands));
        let mut output = |matrix| operands.output_by_rows(matrix);
        let schedule = Schedule {
            rows,
            // Steps are applied in f64, as they are when `nearest` compares rows with these centres.
            row_type: if self.rows.has_steps() { DType::F64 } else { DType::arithmetic([rows.elements.dtype]) },
            centres,
            metric: self.metric,
            shortcuts,
            may_estimate: self.may_estimate,
            labels,
            distances,
            total: output(total),
            clusters: clusters.map(|(means, sizes)| (output(means), output(sizes))),
        };
        let height = schedule.panel_height(machine, &operands.described);
        Job::new(machine, operands, format!("panels of {height} rows"), move |program| schedule.write(program, height))
    }

    fn divide(&self, outputs: &[Writable<'a>], shares: &Shares) -> Result<Option<Division<'a>>> {
        let (whole, bands) = (Assigned::from_list(outputs), shares.rows(self.rows.elements));
        let scratch = outputs[2..].iter().map(|output| Scratch::new(bands.len(), output.dtype(), output.shape()));
        let scratch: Vec<Scratch> = scratch.collect::<Result<_>>()?;
        // SAFETY: the division keeps the scratch. One piece writes each part, and only the merge reads it.
        let partial: Vec<Vec<Writable>> = scratch.iter().map(|scratch| unsafe { scratch.parts() }).collect();

        let (mut pieces, mut parts) = (Vec::new(), Vec::new());
        for (number, (device, band)) in bands.into_iter().enumerate() {
            let per_row = [whole.labels, whole.distances].map(|column| column.slice(band.clone(), ..));
            let list: Vec<Writable> = per_row.into_iter().chain(partial.iter().map(|parts| parts[number])).collect();
            let rows = self.rows.part(Rect::whole(self.rows.shape()).with_rows(band));
            parts.push(Assigned::from_list(&list));
            pieces.push((device, Piece::new(Self::new(rows, self.centres, self.metric), list)));
        }
        let metric = self.metric;
        let merge = Merge::OnHost(Box::new(move || merge(&parts, whole, metric)));
        Ok(Some(Division::new("panels of the rows", pieces).merged(merge, scratch)))
    }
}

/// Merges what the devices have found for their own rows, in the devices' order.
fn merge(parts: &[Assigned], whole: Assigned, metric: Metric) -> Result<()> {
    // SAFETY: no job is running while a division is merged.
    let store = |output, bytes: &[u8]| unsafe { store_bytes(output, bytes) };
    let add = if metric == Metric::L2 { f64::hypot } else { |a, b| a + b };
    let total = parts.iter().try_fold(0.0, |total, part| values(*part.total).map(|own| add(total, own[0])))?;
    store(whole.total, &total.to_ne_bytes())?;

    let Some((all_means, all_sizes)) = whole.clusters else { return Ok(()) };
    let (k, cols) = all_means.shape();
    let (mut means, mut sizes) = (try_filled(f64::NAN, k * cols)?, try_filled(0i64, k)?);
    for (own_means, own_sizes) in parts.iter().flat_map(|part| part.clusters) {
        let (own_means, own_sizes) = (own_means.to_vec::<f64>()?, own_sizes.to_vec::<i64>()?);
        for cluster in (0..k).filter(|&cluster| own_sizes[cluster] > 0) {
            let is_first = sizes[cluster] == 0;
            sizes[cluster] += own_sizes[cluster];
            let share = own_sizes[cluster] as f64 / sizes[cluster] as f64;
            // In this form, equal means stay exactly as they are.
            for (mean, &own) in means[cluster * cols..][..cols].iter_mut().zip(&own_means[cluster * cols..]) {
                *mean = if is_first { own } else { *mean + (own - *mean) * share };
            }
        }
    }
    store(all_means, bytemuck::cast_slice(&means))?;
    store(all_sizes, bytemuck::cast_slice(&sizes))
}

/// What the program reads and writes.
struct Schedule {
    rows: PreparedPort,
    /// The type in which the kernels read the rows: f32 or f64.
    row_type: DType,
    centres: Port,
    metric: Metric,
    shortcuts: Option<Shortcuts<Port>>,
    may_estimate: bool,
    labels: Port,
    distances: Port,
    total: Port,
    clusters: Option<(Port, Port)>,
}

/// The device memory of the program.
struct Buffers {
    staging: PreparedSlots,
    /// Room for a panel in the kernels' type, unless it arrives in that type, stored by rows and without steps.
    converted: Option<Tile<OnDevice>>,
    centres: Slots,
    finder: NearestCentre,
    /// A panel's labels and its distances take these slots in turn, unless they stay on the device.
    columns: Slots,
    sorter: Sorter,
    distances: Summaries,
    total: Tile<OnDevice>,
    clusters: Option<ClusterBuffers>,
}

struct ClusterBuffers {
    sums: Summaries,
    means: Tile<OnDevice>,
    /// Room for a panel's rows at the length 1, under the cosine.
    directions: Option<Tile<OnDevice>>,
}

impl Schedule {
    fn converts_rows(&self) -> bool {
        self.rows.elements.transposed || self.rows.elements.dtype != self.row_type || !self.rows.chain.is_empty()
    }

    /// The type of what is added to the clusters' sums. Under the cosine, that is the rows' directions.
    fn term_type(&self) -> DType {
        if self.metric == Metric::Cosine { DType::F64 } else { self.row_type }
    }

    fn statistic_of_distances(&self) -> Statistic {
        if self.metric == Metric::L2 { Statistic::Norm } else { Statistic::Sum }
    }

    /// The most useful rows of a panel that fit in the budget. If not even one row fits, the job reports what that takes.
    fn panel_height(&self, machine: &Machine, operands: &[Operand]) -> usize {
        let (rows, cols) = self.rows.elements.shape;
        let elements = match operands[self.rows.elements.operand].place {
            Place::Resident if !self.converts_rows() && self.metric == Metric::L2 => MOST_RESIDENT_ELEMENTS,
            _ => (rows * cols / FEWEST_PANELS).clamp(FEWEST_ELEMENTS, MOST_STAGED_ELEMENTS),
        };
        let fits = |&height: &usize| {
            let mut layout = Layout::default();
            self.allocate(&mut layout, machine, operands, height);
            layout.bytes <= machine.device_budget
        };
        let in_steps = |height: usize| if height < ROWS_PER_STEP { height } else { height - height % ROWS_PER_STEP };
        let keeps_packed_rows = self.shortcuts.as_ref().is_some_and(|shortcuts| shortcuts.packed.is_some());
        let least = if keeps_packed_rows { ROWS_PER_STEP.min(rows) } else { 1 };
        let useful = in_steps((elements / cols).clamp(ROWS_PER_STEP, MOST_ROWS)).min(rows);
        let lower = |&height: &usize| (height > least).then(|| in_steps(height * 3 / 4).max(least));
        successors(Some(useful), lower).find(fits).unwrap_or(least)
    }

    fn allocate(&self, layout: &mut Layout, machine: &Machine, operands: &[Operand], height: usize) -> Buffers {
        let ((rows, _), centres @ (k, cols)) = (self.rows.elements.shape, self.centres.shape);
        let (panel, in_turn) = ((height, cols), rows.div_ceil(height).min(BUFFERS));
        Buffers {
            staging: self.rows.reserve_for_row_panels(layout, operands, panel, in_turn),
            converted: self.converts_rows().then(|| layout.tile(panel, self.row_type.size())),
            centres: layout.slots(operands[self.centres.operand].slots(1), self.centres.bytes_for(centres)),
            finder: NearestCentre::allocate(layout, machine, self.metric, centres, height, self.row_type),
            columns: layout.slots(operands[self.labels.operand].slots(2 * in_turn), height * size_of::<f64>()),
            sorter: Sorter::reserve(layout, height),
            distances: Summaries::reserve(layout, (height, 1), Some(DType::F64), 1, &[self.statistic_of_distances()]),
            total: layout.tile((1, 1), size_of::<f64>()),
            clusters: self.clusters.map(|_| ClusterBuffers {
                sums: Summaries::reserve(layout, panel, Some(self.term_type()), k * cols, &[Statistic::Mean]),
                means: layout.tile(centres, size_of::<f64>()),
                directions: (self.metric == Metric::Cosine).then(|| layout.tile(panel, size_of::<f64>())),
            }),
        }
    }

    fn write(&self, program: &mut Program, height: usize) -> Result<()> {
        let (machine, operands, (k, cols)) = (program.machine(), program.operands(), self.centres.shape);
        let mut buffers = self.allocate(program.memory(), machine, operands, height);
        let centres = program.fetch_to_device(self.centres.operand, Rect::whole((k, cols)), &mut buffers.centres)?;
        if let Some(packed_rows) = self.shortcuts.as_ref().and_then(|shortcuts| shortcuts.packed_rows(program)) {
            buffers.finder.keep_rows_in(packed_rows);
        }
        buffers.finder.set_centres(program, centres)?;
        buffers.clusters.iter().try_for_each(|clusters| clusters.sums.clear(program, k * cols))?;

        let mut above = None;
        program.for_each_tile(Rect::whole(self.rows.elements.shape), (height, cols), |program, panel| {
            let fetched = *above.insert(buffers.staging.fetch_below(program, panel, above)?);
            let converted =
                buffers.converted.map(|room| TypedTile::new(room.part(Rect::whole(panel.shape())), self.row_type));
            converted.into_iter().try_for_each(|converted| fetched.apply(program, converted))?;
            self.assign_panel(program, &mut buffers, converted.unwrap_or(fetched.elements).tile, panel)
        })?;

        let floats = |tile| TypedTile::new(tile, DType::F64);
        let total = floats(buffers.total);
        buffers.distances.finish(program, self.statistic_of_distances(), total, total)?;
        program.store(buffers.total, self.total.operand, Rect::whole((1, 1)))?;
        let Some(((means, sizes), clusters)) = self.clusters.zip(buffers.clusters) else { return Ok(()) };
        let in_one_row = floats(Tile::dense(OnDevice, clusters.means.offset, (1, k * cols), size_of::<f64>()));
        clusters.sums.finish(program, Statistic::Mean, in_one_row, in_one_row)?;
        program.store(clusters.means, means.operand, Rect::whole((k, cols)))?;
        program.store(clusters.sums.counts_of_first_column(k, cols), sizes.operand, Rect::whole((k, 1)))
    }

    fn assign_panel(
        &self,
        program: &mut Program,
        buffers: &mut Buffers,
        rows: Tile<Reachable>,
        panel: Rect,
    ) -> Result<()> {
        let (place, (k, _)) = (Rect { cols: 1, ..panel }, self.centres.shape);
        let (as_row, ports) = (place.transposed_if(true), [self.labels, self.distances]);
        let [labels, distances] = ports.map(|port| {
            let in_slot = || Tile::dense(Reachable::Device, buffers.columns.rotate(), as_row.shape(), size_of::<f64>());
            program.resident(port.operand, as_row).unwrap_or_else(in_slot)
        });
        let winners = Winners::exact(as_column(labels), as_column(distances));
        self.label_panel(program, buffers, (panel.top, rows), winners)?;
        buffers.distances.add(program, TypedTile::new(winners.distances, DType::F64), 1, panel.top > 0)?;
        [labels, distances]
            .into_iter()
            .zip(ports)
            .try_for_each(|(row, port)| program.deliver(row, port.operand, as_row))?;

        let Some(ClusterBuffers { sums, directions, .. }) = &buffers.clusters else { return Ok(()) };
        let mut terms = TypedTile::new(rows, self.row_type);
        if let Some(directions) = directions.map(|room| room.part(Rect::whole(panel.shape()))) {
            let kernel = match self.row_type {
                DType::F32 => NORMALISE_ROWS::<f32>::instance(),
                _ => NORMALISE_ROWS::<f64>::instance(),
            };
            program.launch(kernel, place.shape(), NormaliseRowsArguments { rows, directions })?;
            terms = TypedTile::new(directions, DType::F64);
        }
        sums.add_by_group(program, terms, TypedTile::new(winners.rows, DType::I64), k, &buffers.sorter)
    }

    /// Fills the `winners` for the panel that starts at the row `top`.
    fn label_panel(
        &self,
        program: &mut Program,
        Buffers { finder, sorter, .. }: &Buffers,
        (top, rows): (usize, Tile<Reachable>),
        mut winners: Winners,
    ) -> Result<()> {
        if let Some(shortcuts) = &self.shortcuts {
            let [lower_bounds, is_settled] = [shortcuts.lower_bounds, shortcuts.is_settled].map(|port| {
                as_column(on_device(program, port).part(Rect { top: 0, left: top, rows: 1, cols: rows.rows }))
            });
            winners = Winners { lower_bounds, may_estimate: self.may_estimate, ..winners };
            let unsettled = shortcuts.most_unsettled(top..top + rows.rows);
            if (1..rows.rows).contains(&unsettled) {
                let order = sorter.first_rows(program, TypedTile::new(is_settled, DType::U8), 1, unsettled)?;
                let queries = finder.pack_some(program, rows, order.reachable())?;
                finder.search(program, queries, Winners { may_estimate: true, ..winners })?;
            }
            match (unsettled < rows.rows, self.may_estimate) {
                (true, true) => return Ok(()),
                (true, false) => return finder.measure(program, (top, rows), winners.rows, winners.distances),
                (false, _) => {}
            }
        }
        let queries = finder.pack_panel(program, top, rows)?;
        finder.search(program, queries, winners)
    }
}

/// The elements of a tile of one row, as a column.
fn as_column(row: Tile<Reachable>) -> Tile<Reachable> {
    Tile { rows: row.cols, cols: 1, pitch: 1, ..row }
}
