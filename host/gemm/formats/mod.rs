//! A *format* is one way to multiply two panels. It owns its packing, its kernels, their memory, their cost and their error.
//!
//! The rest of the GEMM sees a format only through [`interface`]. To add a format, write a file that makes a [`Format`], and
//! name it in [`choices`]. [`complex`] is a prologue and not a format, so it combines with any of them.

mod interface;

pub mod complex;
mod gemv;
mod plain;
mod thin;

mod bf16x3;
pub mod ozaki;
mod tensor_cores;

mod int8;

pub use interface::{Error, Format, Launch, LaunchSize, Multiplier, USUAL_FINENESS};
pub use ozaki::Tallies as Report;

use super::{problem::Problem, region::Region};
use crate::{DType, Precision};
use std::sync::Arc;

/// A Gram matrix adds up squares, often of very many rows. Its f32 accumulators are emptied after this many terms, so that
/// its error does not grow with the number of rows.
const LONGEST_GRAM_SUM_IN_F32: usize = 4096;

/// The formats that can compute a problem.
pub struct Choices {
    /// The format that packs its panels for the tensor cores, if there is one.
    pub tensor_cores: Option<Arc<Format>>,
    pub preference: Preference,
    /// The format in which the tensor cores take their panels without packing, if there is one.
    pub unpacked: Option<Arc<Format>>,
    /// The formats that need less memory. The last one needs the least.
    pub others: Vec<Arc<Format>>,
}

/// When the search takes the format for the tensor cores.
#[derive(Clone, Copy, PartialEq)]
pub enum Preference {
    IfFastest,
    /// The user has asked for the format's precision. It is taken even for a small trial, which then shows what it does.
    IfItFits,
    /// The user has asked for the format only to be faster.
    UnlessFarSlower,
}

pub fn choices(problem: &Problem) -> Choices {
    let (tensor_cores, preference, others) = match thin::format(problem).or_else(|| gemv::format(problem)) {
        Some(only) => (None, Preference::IfFastest, vec![only]),
        None if let Some((packed, plain)) = int8::formats(problem) => (packed, Preference::IfFastest, plain.into()),
        None => {
            let (packed, preference) = for_floats(problem);
            (packed, preference, plain::formats(&problem.machine, problem.arithmetic).into())
        }
    };
    let finish = |mut format: Format| {
        if problem.region != Region::All && format.accumulator == DType::F32 {
            format.longest_sum = format.longest_sum.min(LONGEST_GRAM_SUM_IN_F32);
        }
        Arc::new(format)
    };
    let tensor_cores = tensor_cores.filter(|_| problem.k > 0).map(finish);
    let unpacked = bf16x3::unpacked(problem).map(finish);
    Choices { tensor_cores, preference, unpacked, others: others.into_iter().map(finish).collect() }
}

/// Whether the [thin GEMM](kernels::gemm::thin) computes this problem. It needs a result of few rows, and B on the device.
pub fn is_thin(problem: &Problem) -> bool {
    thin::format(problem).is_some()
}

fn for_floats(problem: &Problem) -> (Option<Format>, Preference) {
    let narrow = tensor_cores::narrow(problem);
    match (ozaki::format(problem).filter(|_| narrow.is_none()), problem.machine.precision) {
        (Some(residues), _) => (Some(residues), Preference::UnlessFarSlower),
        (None, precision) => (
            narrow.or_else(|| tensor_cores::double(problem)).or_else(|| bf16x3::format(problem)),
            if precision == Precision::Full { Preference::IfFastest } else { Preference::IfItFits },
        ),
    }
}

/// What the user should know about the format that was chosen, if its kernels are expected to take `seconds`.
pub fn notice(problem: &Problem, chosen: &Format, seconds: f64) -> Option<String> {
    ozaki::notice(problem, chosen, || choices(problem).tensor_cores, seconds)
}
