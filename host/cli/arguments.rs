//! The options that several commands share.

use super::trace::TraceFile;
use crate::{Builder, DType, DeviceBudget, DeviceChoice, Precision, Route};
use clap::Args;
use clap::builder::{PathBufValueParser, PossibleValuesParser, TypedValueParser};
use std::path::PathBuf;

#[derive(Args)]
pub struct Rounding {
    /// How far to round the factors, for speed; with tf32 or bf16 the sums are in f32
    #[arg(long, default_value = "full", value_parser = one_of(Precision::NAMED))]
    pub precision: Precision,
}

/// The options of the commands that write one result.
#[derive(Args)]
pub struct Output {
    /// The .npy or .safetensors file to write; it takes this name only when it is whole
    #[arg(short = 'o', long = "output", value_name = "OUT")]
    pub path: PathBuf,
    #[command(flatten)]
    pub run: Run,
}

const RESULT_TYPES: [(&str, DType); 6] = [
    ("f64", DType::F64),
    ("f32", DType::F32),
    ("f16", DType::F16),
    ("bf16", DType::BF16),
    ("c64", DType::C64),
    ("c128", DType::C128),
];

/// The options of every command that computes.
#[derive(Args)]
pub struct Run {
    /// The result's element type; the arithmetic's too, where it is wider than the default
    #[arg(long, value_parser = one_of(&RESULT_TYPES))]
    pub dtype: Option<DType>,
    /// Print the result's size, the tiles, the traffic and the memory; write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Recompute sampled entries on the CPU in f64, and fail if they are further off than rounding allows
    #[arg(long)]
    pub verify: bool,
    /// Write the timeline of every step: .json opens in Perfetto, .svg is a picture
    #[arg(long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(TraceFile::named))]
    pub trace: Option<TraceFile>,
}

#[derive(Args)]
#[command(next_help_heading = "Device and report")]
pub struct Options {
    /// auto, emulator or cuda:N; auto takes the first GPU, or the emulator where there is none. To divide the job among
    /// several: cuda:0,1, all or emulator:3
    #[arg(long, global = true, default_value = "auto")]
    pub device: DeviceChoice,
    /// The most memory to hold on each device: 512MiB, 1.5GB, 4g (4 GiB), or 50% of the card [default: what is free]
    #[arg(long, global = true, value_name = "SIZE")]
    pub device_memory: Option<DeviceBudget>,
    /// The most host memory to pin [default: 256MiB]
    #[arg(long, global = true, value_name = "SIZE", value_parser = crate::parse_size)]
    pub pinned_memory: Option<usize>,
    /// How tiles reach the kernel: through device memory, or in place from mapped pinned memory
    #[arg(long, global = true, default_value = "auto")]
    #[arg(value_parser = one_of(Route::NAMED))]
    pub route: Route,
    /// Print the report as one JSON object
    #[arg(long, global = true)]
    pub json: bool,
    /// Print only errors, notices, and results that have no -o
    #[arg(short, long, global = true)]
    pub quiet: bool,
}

impl Options {
    pub fn settings(&self) -> Builder {
        Builder {
            device: self.device,
            device_budget: self.device_memory.unwrap_or_default(),
            pinned_budget: self.pinned_memory,
            route: self.route,
            ..Builder::default()
        }
    }
}

pub fn one_of<T: Copy + Send + Sync>(choices: &'static [(&str, T)]) -> impl TypedValueParser<Value = T> {
    let value_of = |given: String| choices.iter().find(|(name, _)| *name == given).expect("clap has checked it").1;
    PossibleValuesParser::new(choices.iter().map(|&(name, _)| name)).map(value_of)
}
