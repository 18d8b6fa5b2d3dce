//! Queries or base rows on the device, with what the filter needs to know of them.

use crate::plan::{Layout, OnDevice, Reachable, Tile};
use crate::{DType, gemm::packing::Swizzled, matrix::Rect};
use kernels::neighbours::rows::NORM_COLS;
use simt::tensor::LINE_ELEMENTS;
use std::ops::Range;

/// Packed queries are padded to a multiple of this many rows, which is whole tiles for every filter kernel.
pub const QUERY_TILE: usize = 128;

/// Packed base rows are padded to a multiple of this many rows, which is whole tiles for every filter kernel.
pub const BASE_TILE: usize = 256;

/// Rows that are ready to be compared. [The kernels](kernels::neighbours::rows) explain their indices and their order.
/// The direct method leaves the norms, the packed rows and the terms of its base empty.
#[derive(Clone, Copy)]
pub struct Rows {
    /// The number by which the results know the first row of `elements`.
    pub first: usize,
    pub elements: Tile<Reachable>,
    /// The row of each index. It is empty if the rows are visited as they lie.
    pub order: Tile<Reachable>,
    pub norms: Tile<Reachable>,
    pub packed: Tile<Reachable>,
    pub terms: Tile<OnDevice>,
    /// The flag that a row raises if it is not finite.
    pub non_finite: Tile<Reachable>,
    /// The norms, the packed rows and the terms are padded to a multiple of this many rows.
    pub(super) tile_rows: usize,
}

impl Rows {
    /// Room for so many rows, each with this many `terms`. The packed rows have the layout of the GEMM's panels of the
    /// type `packed_as`, with the rows as the positions.
    pub(super) fn allocate(
        layout: &mut Layout,
        (rows, cols): (usize, usize),
        packed_as: DType,
        tile_rows: usize,
        terms: usize,
    ) -> Self {
        let (padded, packed) =
            (rows.next_multiple_of(tile_rows), Swizzled::of(packed_as).place(Rect::whole((cols, rows)), tile_rows));
        Self {
            first: 0,
            elements: absent(size_of::<f32>()),
            order: absent(size_of::<u32>()),
            norms: layout.tile((padded, NORM_COLS), size_of::<f64>()).into(),
            packed: layout.tile(packed.shape(), size_of::<u64>()).into(),
            terms: layout.tile((padded, terms), size_of::<f32>()),
            non_finite: absent(size_of::<u64>()),
            tile_rows,
        }
    }

    /// The part of this room that these rows take.
    pub(super) fn holding(
        self,
        first: usize,
        elements: Tile<Reachable>,
        order: Tile<Reachable>,
        non_finite: Tile<Reachable>,
    ) -> Self {
        let rows = Self { first, elements, order, non_finite, ..self };
        rows.part(0..rows.count())
    }

    /// The number of indices.
    pub fn count(self) -> usize {
        if self.order.rows == 0 { self.elements.rows } else { self.order.rows }
    }

    /// The elements and the order of some of the indices. The other fields stay those of all the indices.
    pub(super) fn unpacked_part(self, range: Range<usize>) -> Self {
        match self.order.rows {
            0 => Self { first: self.first + range.start, elements: rows_of(self.elements, range), ..self },
            _ => Self { order: rows_of(self.order, range), ..self },
        }
    }

    /// Some of the indices. The range must start on a whole tile.
    pub(super) fn part(self, range: Range<usize>) -> Self {
        let (padded, part) = (range.start..range.end.next_multiple_of(self.tile_rows), self.unpacked_part(range));
        if self.norms.rows == 0 {
            return part;
        }
        let (norms, packed) = Self::packed_part(self.norms, self.packed, padded.clone());
        Self { norms, packed, terms: rows_of(self.terms, padded), ..part }
    }

    /// The norms and the packed rows of some whole tiles.
    pub(super) fn packed_part(
        norms: Tile<Reachable>,
        packed: Tile<Reachable>,
        indices: Range<usize>,
    ) -> (Tile<Reachable>, Tile<Reachable>) {
        let (left, cols) = (indices.start * LINE_ELEMENTS, indices.len() * LINE_ELEMENTS);
        (rows_of(norms, indices), packed.part(Rect { top: 0, left, rows: packed.rows, cols }))
    }
}

pub fn rows_of<Space: Copy>(tile: Tile<Space>, rows: Range<usize>) -> Tile<Space> {
    tile.part(Rect::whole(tile.shape()).with_rows(rows))
}

/// An empty tile, for an argument that is not given.
pub fn absent(element_size: usize) -> Tile<Reachable> {
    Tile::dense(Reachable::Device, 0, (0, 0), element_size)
}

/// The length of a packed row, for rows of `cols` elements.
pub fn padded_cols(cols: usize) -> usize {
    cols.next_multiple_of(Swizzled::of(DType::F16).step_k)
}
