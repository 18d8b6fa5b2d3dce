//! The prologue of a centred Gram matrix: each panel loses its own means, and gains [one row](kernels::gemm::center)
//! that makes up the difference to the overall means.

use crate::Statistic;
use crate::matrix::Rect;
use crate::pass::{
    Action, PreparedTile,
    operands::{Port, TypedTile},
};
use crate::plan::{Layout, OnDevice, Program, Tile};
use crate::reduction::summaries::Summaries;
use crate::{DType, Result};
use kernels::gemm::center::{CENTER, CenterArguments};
use std::ops::Range;

/// A mean is held as these two terms, in a row each.
const TERMS: [Statistic; 2] = [Statistic::Mean, Statistic::MeanRemainder];

/// The device memory in which a Gram matrix's panels are centred.
pub struct Centering {
    summaries: Summaries,
    /// The current panel's means and their remainders, and its divisors if it has any.
    panel_table: Tile<OnDevice>,
    /// For each side, the means of all its panels so far.
    means: [Tile<OnDevice>; 2],
}

impl Centering {
    /// Allocates for panels of at most this shape. Their columns may have divisors.
    pub fn reserve(layout: &mut Layout, panel @ (_, edge): (usize, usize), has_divisors: bool) -> Self {
        let summaries = Summaries::reserve(layout, panel, None, edge, &TERMS);
        let mut lines = |count| layout.tile((count, edge), size_of::<f64>());
        let panel_table = lines(TERMS.len() + usize::from(has_divisors));
        Self { summaries, panel_table, means: [lines(TERMS.len()), lines(TERMS.len())] }
    }

    /// Downloads the means of the columns that one side has centred last.
    pub fn store_means(&self, program: &mut Program, side: usize, cols: Range<usize>, output: Port) -> Result<()> {
        let place = Rect { top: 0, left: cols.start, rows: TERMS.len(), cols: cols.len() };
        program.store(self.means[side].part(Rect::whole(place.shape())), output.operand, place)
    }

    /// Fills `plain`, which has one row more than the panel. The panels of one range of columns come in order, and this
    /// panel follows `earlier_rows`. The panel's only step, if it has any, is a division of its columns.
    pub fn center(
        &self,
        program: &mut Program,
        side: usize,
        earlier_rows: usize,
        panel: PreparedTile,
        plain: TypedTile,
    ) -> Result<()> {
        let (rows, cols) = panel.shape();
        let part = |top, rows| Rect { top, left: 0, rows, cols };
        let line = |number| TypedTile::new(self.panel_table.part(part(number, 1)), DType::F64);

        self.summaries.add(program, panel.elements, cols, false)?;
        for (number, statistic) in TERMS.into_iter().enumerate() {
            self.summaries.finish(program, statistic, panel.elements, line(number))?;
        }
        let action = if panel.chain.is_empty() { Action::Center } else { Action::Standardize };
        if action == Action::Standardize {
            panel.copy_first_operand(program, line(TERMS.len()))?;
        }
        let table = self.panel_table.part(part(0, action.operands()));
        let arguments = CenterArguments {
            panel: table,
            means: self.means[side].part(part(0, TERMS.len())),
            extra_row: plain.tile.part(part(rows, 1)).recast(1),
            row_format: plain.element_format().0,
            earlier_rows,
            new_rows: rows,
        };
        program.launch(CENTER::instance(), (1, cols), arguments)?;
        let centred = PreparedTile::with_column_step(panel.elements, action, table.reachable());
        centred.apply(program, TypedTile { tile: plain.tile.part(part(0, rows)), ..plain })
    }
}
