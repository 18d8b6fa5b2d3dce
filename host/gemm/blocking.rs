//! One way to cut a GEMM into blocks and panels, and what follows from that cut.

use super::formats::{Format, LaunchSize};
use super::problem::{A, B, Problem, SIDES};
use super::region::Region;
use std::{ops::Range, sync::Arc};

/// If nothing else hides the download of a block, its last panel is added in up to this many strips, and each strip is
/// downloaded at once. If the next block takes the same memory, its first panel follows in the same strips.
const MOST_STRIPS: usize = 8;

/// Split-K into shorter parts than this spends more on the start and the epilogue of each thread block than it gains.
const SHORTEST_SPLIT: usize = 128;

/// Nothing hides the first upload, and the GEMM kernels soon catch up with the second. So the first two panels of a job come
/// in parts that grow, and each part is multiplied as soon as it has arrived. These are the cuts, in sixteenths of a panel.
pub const FIRST_CUTS: [&[usize]; 2] = [&[1, 3, 6, 10], &[7]];

/// A length of K that is a whole number of steps for every kernel.
const PART_ALIGNMENT: usize = 128;

#[derive(Clone)]
pub struct Blocking {
    /// The rows and the columns of a block.
    pub edge: [usize; 2],
    /// The rows of a panel.
    pub k: usize,
    /// The side whose slabs the outer loop goes through.
    pub outer: usize,
    /// Whether each side's packed panels stay on the device. The outer side keeps its current slab, and the inner side keeps
    /// its whole factor.
    pub kept: [bool; 2],
    pub format: Arc<Format>,
    /// The number of parts of split-K, which is 1 without split-K.
    pub splits: usize,
    /// The staging buffers of each factor. With two, an upload fills one buffer while a kernel packs the other.
    pub staging_buffers: usize,
    /// The buffers for blocks. With two, one block is downloaded while the next is computed. With one, blocks can be larger.
    pub block_buffers: usize,
}

/// How much of one factor is fetched, with every repetition counted.
#[derive(Clone, Copy)]
pub struct Fetches {
    pub slabs: usize,
    /// The total width of those slabs.
    pub positions: usize,
}

impl Blocking {
    /// The blocking with these sizes that takes the least memory. It splits K only as far as the accumulators demand.
    pub fn leanest(problem: &Problem, format: &Arc<Format>, edge: [usize; 2], k: usize) -> Self {
        let (format, splits) = (format.clone(), problem.kernel_k(k).div_ceil(format.longest_sum).max(1));
        Self { edge, k, outer: A, kept: [false; 2], format, splits, staging_buffers: 1, block_buffers: 1 }
    }

    /// This blocking with enough split-K to occupy every multiprocessor, if it does not have enough already.
    pub fn occupying(&self, problem: &Problem) -> Option<Self> {
        let room = problem.machine.multiprocessors * problem.machine.resident_blocks(self.format.kernel);
        let launch = self.largest_launch(problem);
        let splits = (room / launch.tiles).min(launch.k / SHORTEST_SPLIT);
        (splits > self.splits).then(|| Self { splits, ..self.clone() })
    }

    /// The number of blocks down the result, and the number across it.
    pub fn counts(&self, problem: &Problem) -> [usize; 2] {
        SIDES.map(|side| problem.length[side].div_ceil(self.edge[side]))
    }

    /// The number of panels along K. If K is 0, there is one empty panel, whose product writes the zeros.
    pub fn panels(&self, problem: &Problem) -> usize {
        problem.k.div_ceil(self.k).max(1)
    }

    /// The positions in one of a side's slabs.
    pub fn positions(&self, problem: &Problem, side: usize, slab: usize) -> Range<usize> {
        nth_part(problem.length[side], self.edge[side], slab)
    }

    /// The rows of each part in which a panel is fetched, counted from the panel's first row. Only the block that
    /// `is_first` has its panels cut, at the [`FIRST_CUTS`].
    ///
    /// The last panel comes whole, because it is added in strips. So does a panel that is centred, or that needs no upload.
    pub fn parts(&self, problem: &Problem, panel: usize, is_first: bool) -> impl Iterator<Item = Range<usize>> + use<> {
        let is_uploaded = SIDES.into_iter().any(|side| problem.storage(side).pcie_bytes() > 0);
        let may_be_cut = is_first && is_uploaded && panel + 1 < self.panels(problem) && !problem.centers;
        let (rows, shortest) = (nth_part(problem.k, self.k, panel).len(), self.format.shortest_useful_k());
        let cuts = FIRST_CUTS.get(panel).copied().filter(|_| may_be_cut).unwrap_or_default();
        let ends = cuts.iter().map(move |sixteenths| (rows * sixteenths / 16).next_multiple_of(PART_ALIGNMENT));
        let mut last_cut = 0;
        let kept = ends.filter(move |&end| {
            let is_kept = end < rows && end - last_cut >= shortest;
            last_cut = if is_kept { end } else { last_cut };
            is_kept
        });
        kept.chain([rows]).scan(0, |start, end| Some(std::mem::replace(start, end)..end))
    }

    /// The shape of a block in real numbers, as a kernel sees it.
    pub fn kernel_shape(&self, problem: &Problem) -> (usize, usize) {
        (self.edge[A], problem.kernel_length(B, self.edge[B]))
    }

    /// The launch that adds one panel to a whole block. `on_diagonal` matters only in a triangle.
    pub fn launch(&self, problem: &Problem, on_diagonal: bool) -> LaunchSize {
        let (block @ (rows, cols), [tile_rows, tile_cols]) = (self.kernel_shape(problem), self.format.tile());
        let (down, across) = (rows.div_ceil(tile_rows), cols.div_ceil(tile_cols));
        // Each row of tiles leaves out the tiles that end before the diagonal, which are about `slope` more than in the row above.
        let slope = problem.kernel_length(B, tile_rows) as f64 / tile_cols as f64;
        let left_out = (down * (down - 1)) as f64 / 2.0 * slope - down as f64 * (1.0 - slope).max(0.0) / 2.0;
        let left_out = if on_diagonal && problem.region == Region::Triangle { left_out as usize } else { 0 };
        // Only a block that is the whole result is sure to leave out the tiles above the result's diagonal.
        let skips_upper = problem.skips_upper && self.format.can_subtract && self.counts(problem) == [1, 1];
        let above_diagonal = |col: usize| down.min(col * tile_cols / tile_rows);
        let left_out = if skips_upper { (0..across).map(above_diagonal).sum() } else { left_out };
        let tiles = (down * across).saturating_sub(left_out).max(1);
        LaunchSize { block, tiles, splits: self.splits, k: problem.kernel_k(self.k) }
    }

    /// The largest launch of the product, which is off the diagonal unless there is only one block.
    pub fn largest_launch(&self, problem: &Problem) -> LaunchSize {
        self.launch(problem, self.counts(problem) == [1, 1])
    }

    /// Whether the block at `index` must fetch this side's panels, because no earlier block has left them on the device.
    pub fn must_fetch(&self, problem: &Problem, side: usize, index @ [row, col]: [usize; 2]) -> bool {
        match (problem.region, side) {
            (Region::All | Region::OffDiagonal, _) => !self.kept[side] || index[1 - side] == 0,
            (Region::Triangle, _) if self.kept[B] => side == B && row == 0,
            (Region::Triangle, A) => !self.kept[A] || row == col,
            (Region::Triangle, _) => row != col,
        }
    }

    /// What all the blocks together [must fetch](Self::must_fetch) of one side.
    pub fn fetches(&self, problem: &Problem, side: usize) -> Fetches {
        let counts = self.counts(problem);
        let (count, other_count) = (counts[side], counts[1 - side]);
        // The last slab may be narrower than the others, so its fetches are counted apart.
        let (of_whole_slabs, of_last_slab) = match (problem.region, side) {
            (Region::Triangle, A) if self.kept[B] => (0, 0),
            _ if self.kept[side] => (count - 1, 1),
            (Region::All | Region::OffDiagonal, _) => ((count - 1).saturating_mul(other_count), other_count),
            (Region::Triangle, A) => (Region::Triangle.blocks(counts) - 1, 1),
            (Region::Triangle, _) => (Region::Triangle.blocks([count.saturating_sub(2); 2]), count - 1),
        };
        let last_positions = of_last_slab * self.positions(problem, side, count - 1).len();
        Fetches {
            slabs: of_whole_slabs.saturating_add(of_last_slab),
            positions: of_whole_slabs.saturating_mul(self.edge[side]).saturating_add(last_positions),
        }
    }

    /// The side whose slots hold this side's packed panels for a block. In a triangle, both sides may use the same slots.
    pub fn slot_owner(&self, problem: &Problem, side: usize, [row, col]: [usize; 2]) -> usize {
        match problem.shares_panels() {
            true if self.kept[B] => B,
            true if row == col => A,
            _ => side,
        }
    }

    /// Which of the slots of the side `owner` holds one packed panel of one slab.
    pub fn packed_slot(&self, problem: &Problem, owner: usize, slab: usize, panel: usize) -> usize {
        match self.kept[owner] {
            false => 0,
            true if owner == self.outer => panel,
            true => slab.saturating_mul(self.panels(problem)).saturating_add(panel),
        }
    }

    /// The number of strips in which a block's first or last panel can be added, so that each strip still occupies the device.
    pub fn strips(&self, problem: &Problem) -> usize {
        if self.panels(problem) == 1 || problem.output_storage().pcie_bytes() == 0 {
            return 1;
        }
        // Split-K does not count here, because a block of few tiles is downloaded too soon for strips to gain anything.
        (self.launch(problem, true).tiles / problem.machine.multiprocessors)
            .clamp(1, MOST_STRIPS)
            .min(self.edge[A].div_ceil(self.strip_alignment()))
    }

    /// A strip must start on a tile of A. On the diagonal, it must start on a tile of B too.
    pub fn strip_alignment(&self) -> usize {
        let [tile_rows, tile_cols] = self.format.tile();
        tile_rows.max(tile_cols)
    }
}

fn nth_part(whole: usize, length: usize, n: usize) -> Range<usize> {
    n * length..whole.min((n + 1) * length)
}
