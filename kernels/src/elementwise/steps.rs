//! The steps that prepare a matrix, such as subtracting a row or taking a logarithm. This is their one definition.
//!
//! A chain of steps reaches a kernel as a *code*, which has six bits for each step, and as three tables of f64, which
//! hold the steps' operands. Each step takes the next unused lines of one table. This is the chain
//! `log1p(x / totals · 10000)`, standardised:
//!
//! ```text
//! step                      scalars       per_column              per_row
//! Divide, per row                                                 t0 t1 t2 t3 ...
//! Multiply, scalar          10000
//! Log1p
//! Standardize, per column                 m0 m1 m2 ...  means
//!                                         r0 r1 r2 ...  remainders
//!                                         d0 d1 d2 ...  divisors
//! ```
//!
//! So a kernel has the same few parameters for a chain of any length. All threads take the same branches.

use super::{Format, Numbers, Stored};
use core::array::from_fn;
use simt::{Global, group, math};

/// What a step does to a value `x`. Its operands are `a`, `b` and `c`, and the actions are sorted by how many they take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// `|x|`
    Abs,
    /// `x²`
    Square,
    /// `√x`
    Sqrt,
    /// `ln x`
    Log,
    /// `ln(1 + x)`
    Log1p,
    /// `eˣ`
    Exp,
    /// Marks `x` as missing if it equals `a`. A NaN stands for every NaN.
    Mark,
    /// Replaces a missing value with `a`.
    Fill,
    /// Replaces a missing value with `a`, unless `a` is NaN, as the mean of a column without known values is.
    FillIfKnown,
    /// `x + a`
    Add,
    /// `x - a`
    Subtract,
    /// `x · a`
    Multiply,
    /// `x / a`
    Divide,
    /// Limits `x` to the range from `a` to `b`. A NaN stays NaN.
    Clip,
    /// `x - a - b`. A mean takes two terms, so that it is accurate relative to its column's spread, however large it is.
    Center,
    /// `(x - a - b) / c`
    Standardize,
}

impl Action {
    /// How many operands the action takes, and so how many lines of a table.
    pub fn operands(self) -> usize {
        operand_count(self as u32)
    }
}

#[inline(always)]
fn operand_count(action: u32) -> usize {
    let reaches = |first: Action| usize::from(action >= first as u32);
    reaches(Action::Mark) + reaches(Action::Clip) + reaches(Action::Standardize)
}

/// The table that holds a step's operands. None has the number 0, so that a code ends where its bits do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    /// Each line is one number, which serves the whole matrix.
    Scalars = 1,
    /// Each line has a number for each column.
    PerColumn,
    /// Each line has a number for each row.
    PerRow,
}

const ACTION_BITS: u32 = 4;
const TABLE_BITS: u32 = 2;
const STEP_BITS: u32 = ACTION_BITS + TABLE_BITS;

/// The most steps that a code can hold.
pub const MOST_STEPS: usize = (u128::BITS / STEP_BITS) as usize;

/// The code of a chain of at most [`MOST_STEPS`], as its low word and its high word. The first step has the lowest bits.
pub fn encode(steps: impl DoubleEndedIterator<Item = (Action, Table)>) -> [u64; 2] {
    let code =
        steps.rfold(0, |code, (action, table)| code << STEP_BITS | (table as u128) << ACTION_BITS | action as u128);
    [code as u64, (code >> u64::BITS) as u64]
}

/// A chain of steps with its tables, which a kernel takes as one parameter.
#[group]
#[derive(Clone, Copy)]
pub struct Steps {
    /// The low word that [`encode`] gives.
    pub code_low: u64,
    /// The high word that [`encode`] gives.
    pub code_high: u64,
    /// The table [`Table::Scalars`].
    pub scalars: Global<f64>,
    /// The table [`Table::PerColumn`].
    pub per_column: Global<f64>,
    /// The table [`Table::PerRow`].
    pub per_row: Global<f64>,
}

/// One step of a chain, with its lines of a table.
#[derive(Clone, Copy)]
struct Decoded {
    action: u32,
    table: u32,
    lines: Global<f64>,
}

impl Decoded {
    /// The step with its operands for the element at this row and column.
    #[inline(always)]
    fn at(self, row: usize, col: usize) -> Step {
        let index = if self.is_per_row() {
            row
        } else if self.table == Table::PerColumn as u32 {
            col
        } else {
            0
        };
        Step { action: self.action, operands: from_fn(|line| self.lines.get_or_zero(line, index)) }
    }

    #[inline(always)]
    fn is_per_row(self) -> bool {
        self.table == Table::PerRow as u32
    }
}

impl Steps {
    #[inline(always)]
    fn decode(self, mut visit: impl FnMut(Decoded)) {
        let mut code = u128::from(self.code_high) << u64::BITS | u128::from(self.code_low);
        let (mut used_scalars, mut used_per_column, mut used_per_row) = (0, 0, 0);
        while code != 0 {
            let (action, table) = (code as u32 % (1 << ACTION_BITS), (code as u32 % (1 << STEP_BITS)) >> ACTION_BITS);
            let count = operand_count(action);
            let take = |table: Global<f64>, used: &mut usize| {
                *used += count;
                table.window((*used - count, 0), (count, table.cols()))
            };
            let lines = match table {
                _ if table == Table::PerColumn as u32 => take(self.per_column, &mut used_per_column),
                _ if table == Table::PerRow as u32 => take(self.per_row, &mut used_per_row),
                _ => take(self.scalars, &mut used_scalars),
            };
            visit(Decoded { action, table, lines });
            code >>= STEP_BITS;
        }
    }

    /// Visits the steps in order, each with its operands for the element at this row and column.
    #[inline(always)]
    pub fn for_each(self, row: usize, col: usize, mut visit: impl FnMut(Step)) {
        self.decode(
            #[inline(always)]
            |step| visit(step.at(row, col)),
        );
    }

    /// The prepared values of `N` elements in one column of `input`, from the row `top` down. `None` is a missing value.
    #[inline(always)]
    pub fn apply<const N: usize>(self, input: Stored, top: usize, col: usize) -> [Option<f64>; N] {
        let mut batch = Batch::<N>::load(input, top, col);
        self.decode(
            #[inline(always)]
            |decoded| batch.apply(decoded),
        );
        from_fn(|i| (!has_bit(batch.missing, i)).then_some(batch.values[i]))
    }
}

/// Adjacent elements of one column, on their way through the steps. A mask has a bit for each of the elements.
struct Batch<const N: usize> {
    input: Numbers,
    top: usize,
    col: usize,
    /// Steps do their arithmetic on a missing value too, which is cheaper than skipping it. The result is never used.
    values: [f64; N],
    missing: u32,
    /// The mask of the 64-bit integers that no step has changed yet. What f64 has rounded off such an integer joins the second
    /// term of a shift.
    rounded: u32,
}

#[inline(always)]
fn has_bit(mask: u32, index: usize) -> bool {
    mask & 1 << index != 0
}

impl<const N: usize> Batch<N> {
    #[inline(always)]
    fn load(Stored { bytes, format, marker }: Stored, top: usize, col: usize) -> Self {
        let input = Numbers::new(bytes, format);
        let bits = input.column_bits::<N>(top, col);
        let (values, missing) = input.format.specialised(
            #[inline(always)]
            |format| {
                let bit_of = |i: usize| u32::from(format.is_missing(bits[i], marker)) << i;
                let missing = if format.has_missing_values() { (0..N).map(bit_of).sum() } else { 0 };
                (bits.map(|bits| format.value(bits)), missing)
            },
        );
        Self { input, top, col, values, missing, rounded: if input.format.may_round() { !missing } else { 0 } }
    }

    #[inline(always)]
    fn apply(&mut self, decoded: Decoded) {
        let step = decoded.at(self.top, self.col);
        if self.rounded != 0 && step.shifts() {
            return self.shift_integers(decoded);
        }
        // One branch chooses the action for the whole batch. Within each arm, the action is a constant.
        macro_rules! branch {
            ($($action:ident)*) => {
                match () {
                    $(_ if step.is(Action::$action) => self.apply_action(Action::$action, decoded, step.operands),)*
                    _ => self.apply_action(Action::Exp, decoded, step.operands),
                }
            };
        }
        branch!(Standardize Divide Multiply Subtract Center Add Log1p Clip FillIfKnown Fill Mark Abs Square Sqrt Log);
    }

    /// `shared` holds the operands of all the elements, unless each row has its own.
    #[inline(always)]
    fn apply_action(&mut self, action: Action, decoded: Decoded, shared: [f64; 3]) {
        let (action, top) = (action as u32, self.top);
        if operand_count(action) > 0 && decoded.is_per_row() {
            let lines = decoded.lines.window((0, top), (usize::MAX, N));
            self.apply_each(|i| Step { action, operands: from_fn(|line| lines.get_or_zero(line, i)) });
        } else {
            self.apply_each(|_| Step { action, operands: shared });
        }
    }

    #[inline(always)]
    fn apply_each(&mut self, step_of: impl Fn(usize) -> Step) {
        for i in 0..N {
            let step = step_of(i);
            if step.is(Action::Mark) || step.is(Action::Fill) || step.is(Action::FillIfKnown) {
                let value = step.apply((!has_bit(self.missing, i)).then_some(self.values[i]));
                self.values[i] = value.unwrap_or(0.0);
                self.missing = self.missing & !(1 << i) | u32::from(value.is_none()) << i;
                self.rounded &= !self.missing;
            } else {
                (self.values[i], self.rounded) = (step.apply(Some(self.values[i])).unwrap_or(0.0), 0);
            }
        }
    }

    /// The first shift of 64-bit integers. It is rare, so it reads their bits again instead of keeping those in registers.
    #[inline(always)]
    fn shift_integers(&mut self, decoded: Decoded) {
        let mut input = self.input;
        input.format = Format::of_elements::<u64>(input.format.0);
        for i in 0..N {
            let mut step = decoded.at(self.top + i, self.col);
            if has_bit(self.rounded, i) {
                step.operands[1] -= input.format.rounded_off(input.bits(self.top + i, self.col));
            }
            self.values[i] = step.shift_and_scale(self.values[i]);
        }
        self.rounded = 0;
    }
}

/// No element of a column with a smaller deviation is far enough from the mean for their difference to overflow.
const HUGE_DEVIATION: f64 = 1e290;

/// `x / divisor`, without ever dividing a zero.
///
/// A GPU divides in f64 by a short sequence of instructions, but calls a long subroutine if the numerator is 0. In a sparse
/// matrix, nearly every warp would. So a lane that has a zero computes ±1 instead, and multiplies its zero by that.
#[inline(always)]
fn divide(x: f64, divisor: f64) -> f64 {
    let is_zero = x == 0.0 && divisor.is_finite();
    let quotient = if is_zero { divisor.abs() } else { x } / divisor;
    if is_zero { x * quotient } else { quotient }
}

/// `ln(1 + x)`. The logarithm divides too, so a zero is kept out of it, as in [`divide`].
#[inline(always)]
fn log1p(x: f64) -> f64 {
    let logarithm = math::log1p(if x == 0.0 { 2.0 } else { x });
    if x == 0.0 { x } else { logarithm }
}

/// One step, with its operands for one element.
#[derive(Clone, Copy)]
pub struct Step {
    action: u32,
    /// The operands that the action does not take are 0.
    pub operands: [f64; 3],
}

impl Step {
    /// Whether the step has this action.
    #[inline(always)]
    pub fn is(self, action: Action) -> bool {
        self.action == action as u32
    }

    /// Whether the step adds or subtracts something.
    #[inline(always)]
    pub fn shifts(self) -> bool {
        self.is(Action::Add) || self.is(Action::Subtract) || self.is(Action::Center) || self.is(Action::Standardize)
    }

    /// A missing value stays missing until a step fills it.
    #[inline(always)]
    pub fn apply(self, value: Option<f64>) -> Option<f64> {
        let [a, b, _] = self.operands;
        let Some(x) = value else {
            return (self.is(Action::Fill) || (self.is(Action::FillIfKnown) && !a.is_nan())).then_some(a);
        };
        Some(match () {
            _ if self.is(Action::Mark) && (x == a || (x.is_nan() && a.is_nan())) => return None,
            _ if self.is(Action::Abs) => x.abs(),
            _ if self.is(Action::Square) => x * x,
            _ if self.is(Action::Sqrt) => math::sqrt(x),
            _ if self.is(Action::Log) => math::log(x),
            _ if self.is(Action::Log1p) => log1p(x),
            _ if self.is(Action::Exp) => math::exp(x),
            _ if self.is(Action::Clip) => {
                let raised = if x < a { a } else { x };
                if raised > b { b } else { raised }
            }
            _ => self.shift_and_scale(x),
        })
    }

    /// Applies the step if it shifts or scales. Any other step leaves `x` as it is.
    #[inline(always)]
    pub fn shift_and_scale(self, x: f64) -> f64 {
        let [a, b, c] = self.operands;
        match () {
            _ if self.is(Action::Add) => x + a - b,
            _ if self.is(Action::Multiply) => x * a,
            _ if self.is(Action::Divide) => divide(x, a),
            _ if self.is(Action::Subtract) || self.is(Action::Center) => x - a - b,
            _ if self.is(Action::Standardize) => {
                // Near the top of f64's range, the difference could overflow although the quotient is small.
                let half = if c > HUGE_DEVIATION { 0.5 } else { 1.0 };
                (x * half - a * half - b * half) / (c * half)
            }
            _ => x,
        }
    }
}
