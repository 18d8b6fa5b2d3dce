//! The block-wise factorisation and solve, as a list of tasks on blocks. Nothing here knows where a block is.
//!
//! The order is *left-looking*: a block takes the updates from all the columns to its left, and is then finished. So the
//! block is written back only once. Blocks take their updates in square *groups*, because each block that is brought from the
//! left then serves a whole row or column of the group.
//!
//! ```text
//!   L                        L  finished
//!   L  L                     g  the group, which is being updated
//!   a  a  g                  a  the finished blocks that the group reads
//!   a  a  g  g               .  not yet touched
//!   L  L  .  .  .
//! ```
//!
//! A block on the diagonal is factored straight after its last update. The updates of the blocks below it come next, and do not
//! need its factor, so they can run at the same time.
//!
//! The right-hand sides are held transposed, each in a row. Forward substitution then treats them just as the factorisation
//! treats the rows below the diagonal.

use crate::triangular::Substitution;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Matrix {
    /// Starts as the lower triangle of A, and ends as L.
    Factor,
    /// The lower triangle of A, which the residual needs after the factorisation.
    Original,
    /// Starts as Bᵀ, and ends as Xᵀ.
    Solution,
    /// Starts as Bᵀ, and ends as (B - A·X)ᵀ.
    Residual,
}

impl Matrix {
    /// Whether each row of the matrix belongs to a right-hand side.
    pub fn has_sides(self) -> bool {
        matches!(self, Self::Solution | Self::Residual)
    }

    fn at(self, row: usize, col: usize) -> Block {
        Block { matrix: self, row, col }
    }
}

/// A block, by its row and column among the blocks of its matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Block {
    pub matrix: Matrix,
    pub row: usize,
    pub col: usize,
}

impl Block {
    pub fn is_on_diagonal(self) -> bool {
        !self.matrix.has_sides() && self.row == self.col
    }
}

/// One task, which changes its `target`.
#[derive(Clone, Copy, Debug)]
pub struct Task {
    pub target: Block,
    pub work: Work,
}

#[derive(Clone, Copy, Debug)]
pub enum Work {
    /// The target becomes a copy of this block.
    Copy(Block),
    /// The target becomes its own Cholesky factor.
    Factor,
    /// Each row of the target is solved with this block of the diagonal.
    Substitute(Block, Substitution),
    /// The target loses `a · b`, or `a · bᵀ`.
    Subtract { a: Block, b: Block, transposes_b: bool },
}

impl Task {
    /// Whether this task is a factorisation that can run beside the `next` task, which is large and does not need its factor.
    pub fn can_hide_behind(&self, next: &Self) -> bool {
        let is_independent = next.blocks().all(|block| block != self.target);
        matches!(self.work, Work::Factor) && !next.target.matrix.has_sides() && is_independent
    }

    /// The blocks that must be on the device: the target, and then those that are only read.
    pub fn blocks(&self) -> impl Iterator<Item = Block> + use<> {
        let read = match self.work {
            Work::Factor => [None, None],
            Work::Copy(block) | Work::Substitute(block, _) => [Some(block), None],
            Work::Subtract { a, b, .. } => [Some(a), Some(b).filter(|&b| b != a)],
        };
        [self.target].into_iter().chain(read.into_iter().flatten())
    }
}

/// What decides the tasks and their order.
#[derive(Clone, Copy)]
pub struct Order {
    /// The blocks along each edge of A.
    pub count: usize,
    /// The blocks that the right-hand sides are cut into.
    pub side_count: usize,
    /// The blocks along each edge of a group.
    pub group: usize,
    /// Whether the device has room to keep A beside L, so that the residual needs no second upload.
    pub keeps_original: bool,
}

impl Order {
    pub fn tasks(self) -> Vec<Task> {
        let mut tasks = Vec::new();
        self.factor_and_substitute_forward(&mut tasks);
        for sides in self.groups(0, self.side_count) {
            self.substitute_backward(&sides, &mut tasks);
            self.subtract_from_residual(&sides, &mut tasks);
        }
        tasks
    }

    fn groups(self, start: usize, end: usize) -> impl Iterator<Item = Vec<usize>> {
        (start..end).step_by(self.group).map(move |first| (first..end.min(first + self.group)).collect())
    }

    fn factor_and_substitute_forward(self, tasks: &mut Vec<Task>) {
        for cols in self.groups(0, self.count) {
            // Each pair is a column of the group, and the column that updates it. A column that meets itself is finished.
            let from_the_left = (0..cols[0]).flat_map(|earlier| cols.iter().map(move |&col| (col, earlier)));
            let within = cols.iter().flat_map(|&col| (cols[0]..=col).map(move |earlier| (col, earlier)));
            let pairs: Vec<(usize, usize)> = from_the_left.chain(within).collect();

            let of_factor = self.groups(cols[0], self.count).map(|rows| (Matrix::Factor, rows));
            let of_sides = self.groups(0, self.side_count).map(|rows| (Matrix::Solution, rows));
            for (matrix, rows) in of_factor.chain(of_sides) {
                for &(col, earlier) in &pairs {
                    for &row in rows.iter().filter(|&&row| matrix.has_sides() || row >= col) {
                        let (target, b) = (matrix.at(row, col), Matrix::Factor.at(col, earlier));
                        if self.keeps_original && matrix == Matrix::Factor && earlier == 0 {
                            tasks.push(Task { target, work: Work::Copy(Matrix::Original.at(row, col)) });
                        }
                        let work = match earlier == col {
                            // This block has been factored after its last update.
                            true if target.is_on_diagonal() && col > 0 => continue,
                            true if target.is_on_diagonal() => Work::Factor,
                            true => Work::Substitute(b, Substitution::Forward),
                            false => Work::Subtract { a: matrix.at(row, earlier), b, transposes_b: true },
                        };
                        tasks.push(Task { target, work });
                        if target.is_on_diagonal() && earlier + 1 == col {
                            tasks.push(Task { target, work: Work::Factor });
                        }
                    }
                }
            }
        }
    }

    fn substitute_backward(self, sides: &[usize], tasks: &mut Vec<Task>) {
        for (later, col) in (0..self.count).rev().flat_map(|later| (0..=later).rev().map(move |col| (later, col))) {
            let b = Matrix::Factor.at(later, col);
            tasks.extend(sides.iter().map(|&side| Task {
                target: Matrix::Solution.at(side, col),
                work: match col == later {
                    true => Work::Substitute(b, Substitution::Backward),
                    false => Work::Subtract { a: Matrix::Solution.at(side, later), b, transposes_b: false },
                },
            }));
        }
    }

    /// A block below the diagonal also stands for its mirror image, so it takes part in two products.
    fn subtract_from_residual(self, sides: &[usize], tasks: &mut Vec<Task>) {
        for (row, col) in (0..self.count).flat_map(|row| (0..=row).map(move |col| (row, col))) {
            let uses = [(row, col, true), (col, row, false)].into_iter().take(if row == col { 1 } else { 2 });
            for (equations, unknowns, transposes_b) in uses {
                tasks.extend(sides.iter().map(|&side| {
                    let (a, b) = (Matrix::Solution.at(side, unknowns), Matrix::Original.at(row, col));
                    Task { target: Matrix::Residual.at(side, equations), work: Work::Subtract { a, b, transposes_b } }
                }));
            }
        }
    }
}
