//! The instance of each kernel that suits a comparison's device, types and metric.

use super::{BASE_TILE, Method, QUERY_TILE, Question};
use crate::{DType, Metric, plan::Machine};
use kernels::neighbours::filter::plain::{FILTER_PLAIN, FilterPlainArguments};
use kernels::neighbours::filter::{Contest, IN_ORDER, Mask, QUAD_STRIPS, mma, short_rows, wgmma};
use kernels::neighbours::rerank::best::{RERANK_BEST, RerankBestArguments};
use kernels::neighbours::rerank::link::{RERANK_LINK, RerankLinkArguments};
use kernels::neighbours::rerank::nearest::{RERANK_NEAREST, RerankNearestArguments};
use kernels::neighbours::rerank::within::{RERANK_WITHIN, RerankWithinArguments};
use kernels::neighbours::rerank::{Cosine, Dot, L2};
use simt::tensor::{F16, S8, U8};
use simt::{Word, launch::Instance};

/// The share of the device's peak rate that the filter reaches, counting the re-ranking between its launches.
const SHARE_OF_PEAK: f64 = 0.4;

/// A sweep with more steps of the main loop than this would drift apart from the sweeps that share its tiles in L2.
const LONGEST_SWEEP: usize = 128;

/// Starting a sweep takes as long as this many steps.
const STEPS_PER_START: usize = 4;

/// The filter for short rows starts a sweep for each tile of the base, which pays only with this many queries.
const FEWEST_PASSING_QUERIES: usize = 3 * QUERY_TILE;

/// The instance of a kernel for rows of f32 or f64. Any further generic arguments follow the type.
macro_rules! for_type {
    ($dtype:expr, $kernel:ident $(, $rest:ty)*) => {
        match $dtype {
            $crate::DType::F64 => $kernel::<f64 $(, $rest)*>::instance(),
            _ => $kernel::<f32 $(, $rest)*>::instance(),
        }
    };
}
pub(super) use for_type;

/// As [`for_type`], for a kernel that also reads rows of bytes.
macro_rules! for_type_or_bytes {
    ($dtype:expr, $kernel:ident $(, $rest:ty)*) => {
        match $dtype {
            $crate::DType::U8 => $kernel::<u8 $(, $rest)*>::instance(),
            $crate::DType::I8 => $kernel::<i8 $(, $rest)*>::instance(),
            float => for_type!(float, $kernel $(, $rest)*),
        }
    };
}

impl Question {
    pub(super) fn rerank_nearest(&self) -> Instance<RerankNearestArguments> {
        match self.metric {
            Metric::L2 => for_type_or_bytes!(self.base_type, RERANK_NEAREST, L2),
            Metric::Cosine => for_type_or_bytes!(self.base_type, RERANK_NEAREST, Cosine),
            Metric::Dot => for_type_or_bytes!(self.base_type, RERANK_NEAREST, Dot),
        }
    }

    pub(super) fn rerank_best(&self) -> Instance<RerankBestArguments> {
        match (self.metric, self.base_type) {
            (Metric::L2, DType::F64) => for_type!(self.query_type, RERANK_BEST, f64, L2),
            (Metric::L2, _) => RERANK_BEST::<f32, f32, L2>::instance(),
            (Metric::Cosine, DType::F64) => for_type!(self.query_type, RERANK_BEST, f64, Cosine),
            (Metric::Cosine, _) => RERANK_BEST::<f32, f32, Cosine>::instance(),
            (Metric::Dot, _) => unreachable!("the dot product has no contest"),
        }
    }

    pub(super) fn rerank_link(&self) -> Instance<RerankLinkArguments> {
        match self.metric {
            Metric::L2 => for_type!(self.base_type, RERANK_LINK, L2),
            Metric::Cosine => for_type!(self.base_type, RERANK_LINK, Cosine),
            Metric::Dot => unreachable!("a request for duplicates refuses the dot product"),
        }
    }

    pub(super) fn rerank_within(&self) -> Instance<RerankWithinArguments> {
        match self.metric {
            Metric::L2 => for_type!(self.base_type, RERANK_WITHIN, L2),
            Metric::Cosine => for_type!(self.base_type, RERANK_WITHIN, Cosine),
            Metric::Dot => unreachable!("a request for pairs refuses the dot product"),
        }
    }
}

/// A filter kernel, with what its launches must know about it.
#[derive(Clone, Copy)]
pub struct Filter {
    pub kernel: Instance<FilterPlainArguments>,
    /// The span within which the base rows are [dealt out](kernels::neighbours::filter::index_at) for this kernel.
    pub span: usize,
    /// The base rows that one word of the mask stands for.
    pub rows_per_word: usize,
}

impl Method {
    /// The method for bytes, if both matrices hold the same type of byte.
    pub fn for_bytes(types: [DType; 2], cols: usize) -> Option<Self> {
        /// The product of two longer rows could overflow an i32.
        const LONGEST_ROW: usize = 1 << 15;
        let are_bytes = matches!(types, [DType::U8, DType::U8] | [DType::I8, DType::I8]);
        (are_bytes && cols <= LONGEST_ROW).then_some(Self::Bytes { signed: types[0] == DType::I8 })
    }

    /// Whether the device has a kernel for this method.
    pub fn suits(self, machine: &Machine) -> bool {
        match self {
            Self::Mask | Self::Contest => true,
            Self::Bytes { .. } | Self::Direct => machine.can_run(&mma::FILTER_MMA::<Mask, U8>::instance()),
        }
    }
}

impl Filter {
    /// The fastest kernel that multiplies packed rows by this method. The direct method only takes its sizes from it.
    pub fn best(machine: &Machine, method: Method) -> Self {
        macro_rules! on_tensor_cores {
            ($module:ident::$kernel:ident) => {
                match method {
                    Method::Mask | Method::Direct => $module::$kernel::<Mask, F16>::instance().into_family(),
                    Method::Contest => $module::$kernel::<Contest, F16>::instance().into_family(),
                    Method::Bytes { signed: false } => $module::$kernel::<Mask, U8>::instance().into_family(),
                    Method::Bytes { signed: true } => $module::$kernel::<Mask, S8>::instance().into_family(),
                }
            };
        }
        let is_contest = method == Method::Contest;
        let plain = if is_contest { FILTER_PLAIN::<Contest>::instance() } else { FILTER_PLAIN::<Mask>::instance() };
        let fastest_first = [
            (on_tensor_cores!(wgmma::FILTER_WGMMA), wgmma::SPAN, wgmma::LANE_BASE_ROWS),
            (on_tensor_cores!(mma::FILTER_MMA), mma::SPAN, QUAD_STRIPS),
        ];
        let runnable = fastest_first.into_iter().find(|(kernel, ..)| machine.can_run(kernel));
        let (kernel, span, group) = runnable.unwrap_or((plain, IN_ORDER, QUAD_STRIPS));
        Self { kernel, span, rows_per_word: if is_contest { group } else { Word::BITS as usize } }
    }

    /// The kernel that takes this one's place for a block of so many queries, whose packed rows have so many lines.
    pub fn for_shape(self, method: Method, queries: usize, lines: usize) -> Self {
        let kernel = match method {
            Method::Mask => short_rows::FILTER_SHORT_ROWS::<F16>::instance(),
            Method::Bytes { signed: false } => short_rows::FILTER_SHORT_ROWS::<U8>::instance(),
            Method::Bytes { signed: true } => short_rows::FILTER_SHORT_ROWS::<S8>::instance(),
            _ => return self,
        };
        let suits = self.span == wgmma::SPAN && queries >= FEWEST_PASSING_QUERIES && lines <= short_rows::MOST_LINES;
        if suits { Self { kernel: kernel.into_family(), span: short_rows::SPAN, ..self } } else { self }
    }

    pub fn uses_tensor_cores(self) -> bool {
        self.span != IN_ORDER
    }

    /// The shape that a launch covers, and its layers, for so many queries and packed base rows of so many `steps`.
    ///
    /// Hopper's kernels have a layer for each sweep. Long sweeps save their starts, and short ones fill the last wave of
    /// thread blocks.
    pub fn grid(self, machine: &Machine, (queries, rows): (usize, usize), steps: usize) -> ((usize, usize), usize) {
        let (query_tiles, base_tiles) = (queries.div_ceil(QUERY_TILE), rows / BASE_TILE);
        let (covered, staying, tiles, longest) = match self.span {
            wgmma::SPAN => ((queries, 1), query_tiles, base_tiles, LONGEST_SWEEP / steps),
            // All the queries of a launch fit in L2, so these sweeps may drift apart.
            short_rows::SPAN => ((1, rows), base_tiles, query_tiles, query_tiles),
            _ => return ((queries, rows), 1),
        };
        let waves = |sweep: usize| (staying * tiles.div_ceil(sweep)).div_ceil(machine.multiprocessors);
        let sweeps = 1..=tiles.min(longest).max(1);
        let quickest = sweeps.min_by_key(|&sweep| waves(sweep) * (sweep * steps + STEPS_PER_START));
        (covered, tiles.div_ceil(quickest.unwrap_or(1)))
    }

    /// Roughly the seconds that the filter takes for this many multiply-adds.
    pub fn seconds(self, machine: &Machine, products: f64) -> f64 {
        let speedup = if self.uses_tensor_cores() { machine.tensor_speedup } else { 1.0 };
        2.0 * products / (SHARE_OF_PEAK * speedup * machine.multiprocessors as f64 * machine.multiprocessor_flops)
    }
}
