//! The files that a command reads, and the steps that prepare them.

use super::arguments::one_of;
use super::steps::{Indices, Step, parse_indices, parse_step};
use crate::{DType, Error, ErrorKind, Input, MatrixFile, MissingValue, Result};
use clap::Args;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// The first input, with its steps.
#[derive(Args)]
pub struct Source {
    /// A file, FILE:TENSOR, raw rows as FILE:f32:768, or shards as FOLDER or 'FOLDER/*.npy'
    a: PathBuf,
    /// What the elements of two raw bytes are that NumPy writes for bfloat16
    #[arg(long, value_parser = one_of(&[("bf16", DType::BF16)]))]
    input_dtype: Option<DType>,
    #[command(flatten)]
    steps: Steps,
}

/// The part of an input to use, and the steps that prepare it.
#[derive(Args, Clone)]
struct Steps {
    /// Use only these rows of A: either a slice as in Python (100:200, :64, -10:) or a file with a mask or with indices
    #[arg(long, value_name = "SLICE|FILE", allow_hyphen_values = true, value_parser = parse_indices())]
    rows: Option<Indices>,
    /// Use only these columns of A
    #[arg(long, value_name = "SLICE|FILE", allow_hyphen_values = true, value_parser = parse_indices())]
    cols: Option<Indices>,
    /// This value in A means "not known": nan, or a number such as -127. A reduction skips such elements, and other
    /// commands put the column's mean in their place
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    missing: Option<MissingValue>,
    /// Subtract this from each row of A, on the device: a .npy file, or a number
    #[arg(long, value_name = "ROW", allow_hyphen_values = true)]
    subtract: Option<PathBuf>,
    /// Then divide each row of A by this
    #[arg(long, value_name = "ROW", allow_hyphen_values = true)]
    divide: Option<PathBuf>,
    /// Then subtract each column's mean, and divide by its deviation (divisor n); a constant column becomes zeros
    #[arg(long)]
    standardize: bool,
    /// Then apply this step, and any others in their order: add:X, sub:X, mul:X, div:X, fill:X (X is a number or a file),
    /// clip:LOW:HIGH, reshape:SHAPE (as in -1,64), log, log1p, exp, sqrt, abs, square or standardize
    #[arg(long = "step", value_name = "STEP", value_parser = parse_step)]
    steps: Vec<Step>,
}

/// The steps of the second input.
#[derive(Args, Clone)]
pub struct StepsOfB {
    /// As --rows, for B
    #[arg(long, value_name = "SLICE|FILE", allow_hyphen_values = true, value_parser = parse_indices())]
    rows_b: Option<Indices>,
    /// As --cols, for B
    #[arg(long, value_name = "SLICE|FILE", allow_hyphen_values = true, value_parser = parse_indices())]
    cols_b: Option<Indices>,
    /// As --missing, for B
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    missing_b: Option<MissingValue>,
    /// As --subtract, for B
    #[arg(long, value_name = "ROW", allow_hyphen_values = true)]
    subtract_b: Option<PathBuf>,
    /// As --divide, for B
    #[arg(long, value_name = "ROW", allow_hyphen_values = true)]
    divide_b: Option<PathBuf>,
    /// As --standardize, for B
    #[arg(long)]
    standardize_b: bool,
    /// As --step, for B
    #[arg(long = "step-b", value_name = "STEP", value_parser = parse_step)]
    steps_b: Vec<Step>,
}

/// An input whose files are open.
pub struct Opened {
    elements: FileOrNumber,
    steps: Steps,
    /// The operands of the steps, by the texts that name them.
    operands: HashMap<PathBuf, FileOrNumber>,
}

enum FileOrNumber {
    File(Box<MatrixFile>),
    Number(f64),
    /// Integers that an f64 would round.
    Signed(i64),
    Unsigned(u64),
}

impl Source {
    /// Opens A.
    pub fn open(&self) -> Result<Opened> {
        self.with_operands(self.file(&self.a)?, self.steps.clone())
    }

    /// Opens B, which may be a number.
    pub fn open_b(&self, b: &Path, steps: &StepsOfB) -> Result<Opened> {
        let StepsOfB { rows_b: rows, cols_b: cols, missing_b: missing, standardize_b: standardize, .. } = steps.clone();
        let StepsOfB { subtract_b: subtract, divide_b: divide, steps_b: steps, .. } = steps.clone();
        self.with_operands(self.file_or_number(b)?, Steps { rows, cols, missing, subtract, divide, standardize, steps })
    }

    /// Opens the queries of a search. They take the steps of A, but not its rows and columns.
    pub fn open_queries(&self, queries: &Path) -> Result<Opened> {
        self.with_operands(self.file(queries)?, Steps { rows: None, cols: None, ..self.steps.clone() })
    }

    /// Opens the operands of the steps.
    fn with_operands(&self, elements: FileOrNumber, steps: Steps) -> Result<Opened> {
        let names = steps.subtract.iter().chain(&steps.divide).chain(steps.steps.iter().filter_map(Step::operand));
        let operands = names.map(|name| Ok((name.clone(), self.file_or_number(name)?))).collect::<Result<_>>()?;
        Ok(Opened { elements, steps, operands })
    }

    /// `--input-dtype` applies to all the files of a command.
    fn file(&self, path: &Path) -> Result<FileOrNumber> {
        let open = if self.input_dtype.is_some() { MatrixFile::open_with_bf16 } else { MatrixFile::open };
        Ok(FileOrNumber::File(open(path)?.into()))
    }

    /// If a file is named like a number, the file is meant.
    fn file_or_number(&self, text: &Path) -> Result<FileOrNumber> {
        let Some((digits, number)) =
            text.to_str().filter(|_| !text.exists()).and_then(|text| Some((text, text.parse::<f64>().ok()?)))
        else {
            return self.file(text);
        };
        Ok(match (digits.parse::<i64>(), digits.parse::<u64>()) {
            (Ok(integer), _) if number as i128 != i128::from(integer) => FileOrNumber::Signed(integer),
            (_, Ok(integer)) if number as i128 != i128::from(integer) => FileOrNumber::Unsigned(integer),
            _ => FileOrNumber::Number(number),
        })
    }
}

impl Opened {
    /// An input with the axes that an operation will see, and if possible without any step that could be wrong.
    pub fn for_checking_axes(&self) -> Result<Input<'_>> {
        let is_reshaped = self.steps.steps.iter().any(|step| matches!(step, Step::Reshape(_)));
        if is_reshaped { self.input_with_missing_values() } else { Ok(self.elements.input()) }
    }

    /// Removes `--standardize` if no step follows it, for an operation that standardises by itself. Returns whether it did.
    pub fn take_final_standardize(&mut self) -> bool {
        self.steps.steps.is_empty() && std::mem::take(&mut self.steps.standardize)
    }

    /// The input with its steps. A missing value takes the mean of its column as stored, and is then shifted and scaled.
    pub fn input(&self) -> Result<Input<'_>> {
        // Unless a shift or a scale differs from row to row, the mean after those steps comes to the same.
        let Steps { subtract, divide, standardize, .. } = &self.steps;
        let mut vectors = subtract.iter().chain(divide).map(|name| self.operands[name].input().shape());
        let differs_by_row =
            vectors.any(|shape| shape.len() == self.elements.input().axes() && shape.first() > Some(&1));
        self.with_steps(differs_by_row && !standardize)
    }

    /// The input with its steps, for an operation that skips missing values.
    pub fn input_with_missing_values(&self) -> Result<Input<'_>> {
        self.with_steps(false)
    }

    fn with_steps(&self, fills_first: bool) -> Result<Input<'_>> {
        let Steps { rows, cols, missing, subtract, divide, standardize, steps } = &self.steps;
        let operand = |name: &PathBuf| self.operands[name].input();
        let marked = missing.iter().copied().fold(self.elements.input(), Input::missing);
        let marked = if fills_first { marked.fill_with_means() } else { marked };
        let shifted = subtract.iter().map(operand).fold(marked, Input::subtract);
        let part = selected(divide.iter().map(operand).fold(shifted, Input::divide), rows, cols)?;
        let part = if *standardize { part.standardize() } else { part };
        steps.iter().try_fold(part, |input, step| step.apply(input, operand))
    }
}

/// The part of the input that `--rows` and `--cols` name. Either of them names the one axis of a vector.
fn selected<'a>(input: Input<'a>, rows: &Option<Indices>, cols: &Option<Indices>) -> Result<Input<'a>> {
    let (rows, cols) = (rows.as_ref().map(Indices::read).transpose()?, cols.as_ref().map(Indices::read).transpose()?);
    let cause = match input.axes() {
        1 if rows.is_some() && cols.is_some() => "a vector has only one axis",
        3.. if cols.is_some() => "only its first axis can be sliced",
        axes => {
            let (rows, cols) = if axes < 2 { (rows.or(cols), None) } else { (rows, cols) };
            let part = rows.into_iter().try_fold(input, Input::rows)?;
            return cols.into_iter().try_fold(part, |part, cols| part.select(1, cols));
        }
    };
    Err(Error::new(ErrorKind::Shape, format!("cannot slice {}: {cause}", input.describe("A"))))
}

impl FileOrNumber {
    fn input(&self) -> Input<'_> {
        match self {
            Self::File(file) => (&**file).into(),
            Self::Number(number) => (*number).into(),
            Self::Signed(integer) => Input::from_array(ndarray::aview0(integer)),
            Self::Unsigned(integer) => Input::from_array(ndarray::aview0(integer)),
        }
    }
}
