//! Cuts lengths, rectangles and triangles in proportion to the devices' speeds.

use crate::View;
use crate::matrix::Rect;
use std::ops::Range;

/// A cut falls on a whole tile of the kernels where that changes a part little, and else on whole sectors of memory.
const ALIGNMENTS: [usize; 2] = [128, 16];

/// An alignment is used only if the average part is at least this many times as long.
const ALIGNMENTS_PER_PART: usize = 8;

/// The devices that take part in a job. Every cut gives each device one part, together with the device's index. If the
/// length is too short for that, some devices get no part.
#[derive(Clone, Debug)]
pub struct Shares<'a> {
    /// Each device's index in its engine, in rising order, with its speed in any unit.
    speeds: Vec<(usize, f64)>,
    /// The identities of all the engine's devices, which tell whether a cache lies on them.
    devices: Vec<usize>,
    /// Views of the caches in which the request keeps its inputs.
    kept: &'a [View<'a>],
}

impl<'a> Shares<'a> {
    pub(crate) fn new(speeds: Vec<(usize, f64)>, devices: Vec<usize>, kept: &'a [View<'a>]) -> Self {
        Self { speeds, devices, kept }
    }

    /// The number of devices.
    pub fn count(&self) -> usize {
        self.speeds.len()
    }

    /// The index of the fastest device, and of the first among equals.
    pub fn fastest(&self) -> usize {
        self.speeds.iter().min_by(|a, b| b.1.total_cmp(&a.1)).expect("there is a device").0
    }

    /// Cuts a length into ranges, in proportion to the devices' speeds.
    pub fn cut(&self, length: usize) -> Vec<(usize, Range<usize>)> {
        cut(&self.speeds, length, |share| share)
    }

    /// Cuts the rows of an upper triangle into ranges, whose areas are in proportion to the devices' speeds.
    pub fn triangle(&self, edge: usize) -> Vec<(usize, Range<usize>)> {
        self.trapezoid(edge, edge)
    }

    /// As [`Self::triangle`], for only the first `rows` of the triangle.
    pub fn trapezoid(&self, rows: usize, edge: usize) -> Vec<(usize, Range<usize>)> {
        let height = (rows as f64 / edge as f64).min(1.0);
        cut(&self.speeds, rows, |area| (1.0 - (1.0 - area * height * (2.0 - height)).max(0.0).sqrt()) / height)
    }

    /// Cuts the rows of a matrix into ranges. If the matrix is cached, each device gets the rows that it holds.
    pub fn rows(&self, matrix: View) -> Vec<(usize, Range<usize>)> {
        self.cached_rows(matrix).unwrap_or_else(|| self.cut(matrix.shape().0))
    }

    /// The rows that each device holds of a matrix, if it is cached by its rows on these devices.
    pub fn cached_rows(&self, matrix: View) -> Option<Vec<(usize, Range<usize>)>> {
        let part = matrix.through(self.kept).cached().filter(|part| !part.transposed && part.bytes() > 0)?;
        let within = |row: usize| row.saturating_sub(part.top).min(matrix.shape().0);
        let spans =
            part.shards.iter().map(|shard| shard.stripes.span()).map(|span| within(span.start)..within(span.end));
        let is_ours =
            part.shards.iter().map(|shard| &shard.device).eq(&self.devices) && self.count() == self.devices.len();
        is_ours.then(|| spans.enumerate().filter(|(_, rows)| !rows.is_empty()).collect())
    }

    /// Cuts a matrix into panels of its stored rows, or of its columns if the rows are too few. If one of the `inputs` has the
    /// same shape and is cached, the panels follow that cache.
    pub fn panels(&self, matrix: View, inputs: &[View]) -> Vec<(usize, Rect)> {
        let alike = inputs.iter().filter(|input| input.shape() == matrix.shape());
        let cached = alike
            .flat_map(|&input| [false, true].map(|flip| Some((self.cached_rows(input.transposed_if(flip))?, flip))));
        let (cuts, flip) = cached.flatten().next().unwrap_or_else(|| {
            let (stored, is_by_columns) = matrix.as_stored();
            let (rows, cols) = stored.shape();
            let cuts_columns = rows < self.count() * ALIGNMENTS_PER_PART && cols > rows;
            (self.cut(if cuts_columns { cols } else { rows }), is_by_columns != cuts_columns)
        });
        let whole = Rect::whole(matrix.shape()).transposed_if(flip);
        let panels = cuts.into_iter().map(|(device, rows)| (device, whole.with_rows(rows).transposed_if(flip)));
        panels.filter(|(_, panel)| panel.element_count() > 0).collect()
    }

    /// Cuts a matrix into blocks. It takes the arrangement that uses the most devices, and among those the one whose blocks
    /// have the least total `cost`.
    pub fn blocks(&self, shape: (usize, usize), cost: impl Fn(Rect) -> f64) -> Vec<(usize, Rect)> {
        let in_panels = |count: usize| -> Vec<(usize, Rect)> {
            let members = |panel: usize| &self.speeds[panel * self.count() / count..(panel + 1) * self.count() / count];
            let speeds: Vec<_> = (0..count).map(|panel| (panel, total(members(panel)))).collect();
            let blocks_of = |(panel, rows): (usize, Range<usize>)| {
                let whole = Rect::whole(shape).with_rows(rows);
                let columns = cut(members(panel), shape.1, |share| share).into_iter();
                columns.map(move |(device, cols)| (device, Rect { left: cols.start, cols: cols.len(), ..whole }))
            };
            cut(&speeds, shape.0, |share| share).into_iter().flat_map(blocks_of).collect()
        };
        let cost = |blocks: &[(usize, Rect)]| blocks.iter().map(|&(_, block)| cost(block)).sum::<f64>();
        let choices = (1..=self.count()).rev().map(in_panels);
        choices.min_by(|a, b| b.len().cmp(&a.len()).then(cost(a).total_cmp(&cost(b)))).unwrap_or_default()
    }
}

fn total(speeds: &[(usize, f64)]) -> f64 {
    speeds.iter().map(|(_, speed)| speed).sum()
}

/// `place` says at what share of the length a share of the work ends.
fn cut(speeds: &[(usize, f64)], length: usize, place: impl Fn(f64) -> f64) -> Vec<(usize, Range<usize>)> {
    let speeds = &speeds[..speeds.len().min(length)];
    let suits = |alignment: &usize| length >= speeds.len() * alignment * ALIGNMENTS_PER_PART;
    let alignment = ALIGNMENTS.into_iter().find(suits).unwrap_or(1);
    let (units, mut start) = (length.div_ceil(alignment), 0);
    let next = |number: usize| {
        let ideal = place(total(&speeds[..=number]) / total(speeds)) * units as f64;
        let later = speeds.len() - 1 - number;
        let end = if later == 0 { units } else { (ideal.round() as usize).clamp(start + 1, units - later) };
        (speeds[number].0, std::mem::replace(&mut start, end) * alignment..length.min(end * alignment))
    };
    (0..speeds.len()).map(next).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(speeds: &[f64]) -> Shares<'static> {
        Shares::new(speeds.iter().copied().enumerate().collect(), Vec::new(), &[])
    }

    #[test]
    fn every_device_gets_a_part_as_far_as_the_length_goes() {
        for speeds in [&[1.0, 1.0, 1.0][..], &[1000.0, 1.0, 1.0, 5.0], &[1.0, 1000.0]] {
            for length in (0..600).chain([4097, 100_000]) {
                for parts in [shares(speeds).cut(length), shares(speeds).triangle(length)] {
                    assert_eq!(parts.len(), speeds.len().min(length));
                    assert!(parts.iter().all(|(_, part)| !part.is_empty()));
                    assert!(parts.into_iter().flat_map(|(_, part)| part).eq(0..length));
                }
            }
        }
    }

    #[test]
    fn blocks_and_panels_of_a_triangle_have_areas_in_proportion_to_the_speeds() {
        let (speeds, edge) = ([1.0, 3.0, 2.0, 2.0], 1 << 16);
        let is_near = |area: usize, whole: usize, device: usize| {
            (area as f64 / whole as f64 - speeds[device] / 8.0).abs() < 0.005
        };
        for (device, block) in shares(&speeds).blocks((edge, edge), |block| (block.rows + block.cols) as f64) {
            assert!(is_near(block.element_count(), edge * edge, device), "{block:?}");
        }
        for (device, rows) in shares(&speeds).triangle(edge) {
            assert!(is_near(rows.clone().map(|row| edge - row).sum(), edge * edge / 2, device), "{rows:?}");
        }
    }

    #[test]
    fn the_uploads_of_a_square_product_grow_as_the_root_of_the_devices() {
        let (edge, uploads) = (1 << 16, |block: Rect| (block.rows + block.cols) as f64);
        for count in 1..=16 {
            let all: f64 =
                shares(&vec![1.0; count]).blocks((edge, edge), uploads).into_iter().map(|it| uploads(it.1)).sum();
            assert!(all <= 1.07 * (count as f64).sqrt() * 2.0 * edge as f64, "{count}");
        }
    }
}
