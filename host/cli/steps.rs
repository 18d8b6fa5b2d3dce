//! The values of `--rows`, `--cols` and `--step`.

use crate::{Function, Input, MatrixFile, Result, Selection, Slice};
use clap::builder::{PathBufValueParser, TypedValueParser};
use std::path::PathBuf;

/// The value of `--rows` or `--cols`.
#[derive(Clone)]
pub enum Indices {
    Slice(Slice),
    /// A file with a mask, or with a list of indices.
    File(PathBuf),
}

/// Text without any letter is meant as a slice, unless a file has that name.
pub fn parse_indices() -> impl TypedValueParser<Value = Indices> {
    PathBufValueParser::new().try_map(|path| match path.to_str() {
        Some(text) if !text.contains(char::is_alphabetic) && !path.exists() => text.parse().map(Indices::Slice),
        _ => Ok(Indices::File(path)),
    })
}

impl Indices {
    pub fn read(&self) -> Result<Selection> {
        match self {
            Self::Slice(slice) => Ok((*slice).into()),
            Self::File(path) => Selection::read(&MatrixFile::open(path)?),
        }
    }
}

/// The value of one `--step`.
#[derive(Clone)]
pub enum Step {
    /// A step that takes a number, a row or a column, with the text that names that operand.
    Arithmetic(Arithmetic, PathBuf),
    Function(Function),
    /// The lowest and the highest value.
    Clip(f64, f64),
    Standardize,
    Reshape(Vec<isize>),
}

/// Adds a step to an input, with a second input as the step's operand.
type Arithmetic = for<'a> fn(Input<'a>, Input<'a>) -> Input<'a>;

pub fn parse_step(text: &str) -> std::result::Result<Step, String> {
    let (name, operand) = text.split_once(':').unwrap_or((text, ""));
    let arithmetic = |arithmetic: Arithmetic| match operand {
        "" => Err(format!("{name} takes a number or a file after a colon, as in {name}:2 or {name}:row.npy")),
        _ => Ok(Step::Arithmetic(arithmetic, operand.into())),
    };
    match (name, operand) {
        ("add", _) => arithmetic(|input, shift| input.add(shift)),
        ("sub", _) => arithmetic(|input, shift| input.subtract(shift)),
        ("mul", _) => arithmetic(|input, factor| input.multiply(factor)),
        ("div", _) => arithmetic(|input, divisor| input.divide(divisor)),
        ("fill", _) => arithmetic(|input, values| input.fill(values)),
        ("clip", _) => {
            parse_clip(operand).ok_or("clip takes two limits, as in clip:-10:10, and either may be empty".into())
        }
        ("reshape", _) => {
            let lengths = operand.split([',', 'x']).map(str::parse).collect::<std::result::Result<_, _>>();
            lengths.map(Step::Reshape).map_err(|_| "reshape takes the new lengths, as in reshape:-1,64".into())
        }
        ("standardize", "") => Ok(Step::Standardize),
        _ => text.parse().map(Step::Function).map_err(|_| {
            "expected add:X, sub:X, mul:X, div:X, fill:X, clip:LOW:HIGH, reshape:SHAPE, log, log1p, exp, sqrt, abs, \
             square or standardize"
                .into()
        }),
    }
}

fn parse_clip(limits: &str) -> Option<Step> {
    let limit = |text: &str, open: f64| if text.is_empty() { Some(open) } else { text.parse().ok() };
    let (low, high) = limits.split_once(':')?;
    Some(Step::Clip(limit(low, f64::NEG_INFINITY)?, limit(high, f64::INFINITY)?))
}

impl Step {
    /// The text that names the step's operand, if it has one.
    pub fn operand(&self) -> Option<&PathBuf> {
        if let Self::Arithmetic(_, name) = self { Some(name) } else { None }
    }

    /// Adds the step to an input. `operand` gives the input that a name stands for.
    pub fn apply<'a>(&self, input: Input<'a>, operand: impl FnOnce(&PathBuf) -> Input<'a>) -> Result<Input<'a>> {
        Ok(match self {
            Self::Arithmetic(arithmetic, name) => arithmetic(input, operand(name)),
            Self::Function(function) => input.apply(*function),
            Self::Clip(low, high) => input.clip(*low, *high),
            Self::Standardize => input.standardize(),
            Self::Reshape(shape) => input.reshape(shape)?,
        })
    }
}
