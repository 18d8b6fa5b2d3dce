//! The Cholesky factorisation and triangular solves on tiles that are on the device, for any program to call.
//!
//! Both finish some columns, subtract their contribution from the later columns with the GEMM, and go on with those. So nearly
//! all the arithmetic is in large products, and only small triangles, the *leaves*, are left for
//! [kernels of their own](kernels::triangular).
//!
//! A triangle on the diagonal occupies only a few multiprocessors. So the factorisation *looks ahead*: it factors the next
//! triangle in a second stream, while the GEMM is still subtracting the previous columns from the rest of the matrix.

use crate::gemm::{Subtraction, subtract_product};
use crate::matrix::Rect;
use crate::pass::operands::TypedTile;
use crate::plan::{KernelTime, Machine, OnDevice, Program, SLOT_ALIGNMENT, Tile};
use crate::{DType, Error, ErrorKind, Precision, Result};
use kernels::triangular::LEAF;
use kernels::triangular::cholesky::{CHOLESKY_LEAF, CholeskyLeafArguments};
use kernels::triangular::substitute::{SUBSTITUTE, SubstituteArguments};
use kernels::triangular::tensor_cores::WIDE_LEAF;
use kernels::triangular::tensor_cores::cholesky::{CHOLESKY_WIDE, CholeskyWideArguments};
use kernels::triangular::tensor_cores::substitute::{SUBSTITUTE_WIDE, SubstituteWideArguments};
use kernels::triangular::upper::{FILL_UPPER, FillUpperArguments};
use simt::launch::Instance;
use std::ops::Range;

/// The most terms that are added up before their sum is subtracted. A longer sum would be a little faster, but its rounding
/// errors would stand out against LAPACK's, whose sums have a few hundred terms.
pub const LONGEST_SUM: usize = 4096;

/// Residues take many launches, which the shorter products inside a tile do not repay.
pub const SHORTEST_SUM_BY_RESIDUES: usize = 512;

/// A panel of a factorisation takes about one in this many of the columns that are left. Residues need longer sums to pay.
const PANELS: usize = 16;
const PANELS_BY_RESIDUES: usize = 4;

/// The scratch memory of the smallest product, with room for the tables of the inputs' steps.
pub const LEAST_SCRATCH_BYTES: usize = 24 << 10;

/// The products that run with priority get up to one part in this many of the scratch memory.
pub const PARTS_FOR_LOOK_AHEAD: usize = 8;

/// The time of a leaf's kernel on a GPU for every [`LEAF`] columns, and the emulator's time for one element of a leaf's panel.
const SECONDS_PER_LEAF: f64 = 45e-6;
const EMULATED_SECONDS_PER_ELEMENT: f64 = 4e-6;

/// Which of the two triangular systems of a Cholesky factor `L` is solved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Substitution {
    /// Each row `b` becomes the solution of `L · x = b`. The whole panel is multiplied by `L⁻ᵀ` from the right.
    Forward,
    /// Each row `b` becomes the solution of `Lᵀ · x = b`. The whole panel is multiplied by `L⁻¹` from the right.
    Backward,
}

/// Gives a [`Program`] the operations on triangular tiles.
///
/// The tiles of one call all hold f32 or all hold f64, and none of them is transposed. As with
/// [`multiply`](crate::program::Multiply::multiply), scratch memory is borrowed from what the program has not allocated.
pub trait Triangular {
    /// Replaces a square tile with its Cholesky factor, which has zeros above the diagonal. Only the lower triangle is read.
    ///
    /// `failure` is a row of two f64, which must be zeros at first. If a pivot is not a positive number, the first such pivot
    /// leaves its row there, counted from 1, and then its value. The tile's first row counts as row `first_row`.
    fn cholesky(&mut self, tile: TypedTile, first_row: usize, failure: Tile<OnDevice>) -> Result<()>;

    /// Solves a triangular system for each row of `panel`, in place. Only the lower triangle of `lower` is read.
    fn substitute(&mut self, lower: TypedTile, panel: TypedTile, direction: Substitution) -> Result<()>;

    /// Copies the lower triangle of a square tile to its upper triangle, and adds `shift` to its diagonal.
    fn symmetrize(&mut self, tile: TypedTile, shift: f64) -> Result<()>;
}

impl Triangular for Program<'_> {
    fn cholesky(&mut self, tile: TypedTile, first_row: usize, failure: Tile<OnDevice>) -> Result<()> {
        check(tile, tile)?;
        factor(self, tile, first_row, failure)?;
        fill_upper(self, tile, false, 0.0)
    }

    fn substitute(&mut self, lower: TypedTile, panel: TypedTile, direction: Substitution) -> Result<()> {
        check(lower, panel)?;
        let (rows, order) = panel.shape();
        if rows == 0 || order == 0 {
            return Ok(());
        }
        if direction == Substitution::Forward && order <= WIDE_LEAF && self.machine().has_f64_tensor_cores() {
            expect_leaf(self, panel);
            let arguments = SubstituteWideArguments { lower: lower.tile, panel: panel.tile };
            return self.launch(only(SUBSTITUTE_WIDE::for_element_size(panel.dtype.size())), panel.shape(), arguments);
        }
        if order <= LEAF {
            expect_leaf(self, panel);
            let backward = direction == Substitution::Backward;
            let arguments = SubstituteArguments { lower: lower.tile, panel: panel.tile, backward };
            return self.launch(only(SUBSTITUTE::for_element_size(panel.dtype.size())), panel.shape(), arguments);
        }
        let (left, right) = (0..first_half(order), first_half(order)..order);
        let between = part(lower, &right, &left);
        let (first, second, between) = match direction {
            Substitution::Forward => (left, right, between.t()),
            Substitution::Backward => (right, left, between),
        };
        let [solved, unsolved] = [&first, &second].map(|cols| part(panel, &(0..rows), cols));
        self.substitute(part(lower, &first, &first), solved, direction)?;
        let how = inside_a_tile(self, first.len(), false);
        subtract(self, solved, between, unsolved, how)?;
        self.substitute(part(lower, &second, &second), unsolved, direction)
    }

    fn symmetrize(&mut self, tile: TypedTile, shift: f64) -> Result<()> {
        check(tile, tile)?;
        fill_upper(self, tile, true, shift)
    }
}

/// The diagonal of a square tile, as a column.
pub fn diagonal_of(square: TypedTile) -> TypedTile {
    TypedTile::new(Tile { cols: 1, pitch: square.tile.pitch + 1, ..square.tile }, square.dtype)
}

/// Computes `c = c - a · b`, in sums of at most [`LONGEST_SUM`] terms.
pub fn subtract(program: &mut Program, a: TypedTile, b: TypedTile, c: TypedTile, how: Subtraction) -> Result<()> {
    let ((rows, terms), (_, cols)) = (a.shape(), b.shape());
    (0..terms).step_by(LONGEST_SUM).try_for_each(|start| {
        let some = start..terms.min(start + LONGEST_SUM);
        subtract_product(program, part(a, &(0..rows), &some), part(b, &some, &(0..cols)), c, how)
    })
}

/// The scratch memory for factoring a square of this `order` [with priority](Program::with_priority), if the program has room for it.
pub fn scratch_for_look_ahead(program: &mut Program, order: usize, dtype: DType) -> Option<Tile<OnDevice>> {
    if order <= widest_leaf(program.machine()) {
        return Some(program.tile((0, 0), 1));
    }
    let share = program.free_bytes() / PARTS_FOR_LOOK_AHEAD / SLOT_ALIGNMENT * SLOT_ALIGNMENT;
    let useful = (order * order * dtype.size()).next_multiple_of(SLOT_ALIGNMENT);
    (share >= LEAST_SCRATCH_BYTES).then(|| program.tile((1, share.min(useful)), 1))
}

/// Factors the lower triangle of `square`, one panel of columns after another.
///
/// A finished panel first updates only the columns of the next panel. The square at the top of those columns is then factored
/// with priority, while the GEMM updates all the other columns.
fn factor(program: &mut Program, square: TypedTile, first_row: usize, failure: Tile<OnDevice>) -> Result<()> {
    let (order, _) = square.shape();
    if order <= widest_leaf(program.machine()) {
        return factor_leaf(program, square, first_row, failure);
    }
    let mut cols = 0..panel_width(program.machine(), order);
    factor(program, part(square, &cols, &cols), first_row, failure)?;

    program.with_scratch(|program| {
        let scratch =
            (!program.has_priority()).then(|| scratch_for_look_ahead(program, cols.len(), square.dtype)).flatten();
        while cols.end < order {
            let (below, how) = (cols.end..order, inside_a_tile(program, cols.len(), true));
            let next = cols.end..cols.end + panel_width(program.machine(), below.len());
            let update = |program: &mut Program, updated: &Range<usize>| {
                let rows = updated.start..order;
                let (a, b) = (part(square, &rows, &cols), part(square, updated, &cols));
                subtract(program, a, b.t(), part(square, &rows, updated), how)
            };
            let factor_next =
                |program: &mut Program| factor(program, part(square, &next, &next), first_row + next.start, failure);

            program.substitute(part(square, &cols, &cols), part(square, &below, &cols), Substitution::Forward)?;
            if let Some(scratch) = scratch.filter(|_| next.end < order) {
                update(program, &next)?;
                program.with_priority(scratch, factor_next)?;
                update(program, &(next.end..order))?;
            } else {
                update(program, &below)?;
                factor_next(program)?;
            }
            cols = next;
        }
        Ok(())
    })
}

/// The width of the next panel, if so many columns are `left`. A wide panel makes the GEMM efficient, but the rest of the matrix
/// must be large enough to hide the factorisation of the panel's square.
fn panel_width(machine: &Machine, left: usize) -> usize {
    let panels = if machine.precision == Precision::Ozaki { PANELS_BY_RESIDUES } else { PANELS };
    (left / panels).next_power_of_two().clamp(widest_leaf(machine), LONGEST_SUM).min(left)
}

/// The most rows of a triangle that one launch factors, or solves forward with.
fn widest_leaf(machine: &Machine) -> usize {
    if machine.has_f64_tensor_cores() { WIDE_LEAF } else { LEAF }
}

fn factor_leaf(program: &mut Program, square: TypedTile, first_row: usize, failure: Tile<OnDevice>) -> Result<()> {
    let (block, size) = (square.tile, square.dtype.size());
    expect_leaf(program, square);
    if block.bytes() == 0 {
        Ok(())
    } else if program.machine().has_f64_tensor_cores() {
        program.launch(
            only(CHOLESKY_WIDE::for_element_size(size)),
            block.shape(),
            CholeskyWideArguments { block, first_row, failure },
        )
    } else {
        program.launch(
            only(CHOLESKY_LEAF::for_element_size(size)),
            block.shape(),
            CholeskyLeafArguments { block, first_row, failure },
        )
    }
}

/// The first half is a power of two, so that the products have few different shapes, each of which is planned only once.
fn first_half(cols: usize) -> usize {
    cols.next_power_of_two() / 2
}

fn inside_a_tile(program: &Program, terms: usize, skips_upper: bool) -> Subtraction {
    let precision = match program.machine().precision {
        Precision::Ozaki if terms < SHORTEST_SUM_BY_RESIDUES => Precision::Full,
        asked => asked,
    };
    Subtraction { precision, skips_upper }
}

fn fill_upper(program: &mut Program, tile: TypedTile, mirrors: bool, shift: f64) -> Result<()> {
    if tile.tile.bytes() == 0 {
        return Ok(());
    }
    let kernel = only(FILL_UPPER::for_element_size(tile.dtype.size()));
    program.launch(kernel, tile.shape(), FillUpperArguments { block: tile.tile, mirrors, shift })
}

fn expect_leaf(program: &mut Program, panel: TypedTile) {
    let elements = Rect::whole(panel.shape()).element_count() as f64;
    program.expect_kernels(KernelTime {
        on_device: SECONDS_PER_LEAF * panel.shape().1.div_ceil(LEAF) as f64,
        on_emulator: elements * EMULATED_SECONDS_PER_ELEMENT,
    });
}

fn only<S>(mut instances: impl Iterator<Item = Instance<S>>) -> Instance<S> {
    instances.next().expect("the kernel has an instance for f32 and one for f64")
}

fn part(tile: TypedTile, rows: &Range<usize>, cols: &Range<usize>) -> TypedTile {
    tile.part(Rect { top: rows.start, left: cols.start, rows: rows.len(), cols: cols.len() })
}

fn check(triangle: TypedTile, panel: TypedTile) -> Result<()> {
    let ((rows, cols), (_, unknowns)) = (triangle.shape(), panel.shape());
    if rows != cols || cols != unknowns {
        let message = format!("a tile of {rows} x {cols} is not the triangle for rows of {unknowns} unknowns");
        return Err(Error::new(ErrorKind::Shape, message));
    }
    let is_plain = |tile: TypedTile| matches!(tile.dtype, DType::F32 | DType::F64) && !tile.transposed;
    if !is_plain(triangle) || !is_plain(panel) || triangle.dtype != panel.dtype {
        let error = Error::new(ErrorKind::Input, "triangular tiles must all hold f32 or all hold f64, stored by rows");
        return Err(error.with_help("convert them first, with PreparedTile::apply"));
    }
    Ok(())
}
