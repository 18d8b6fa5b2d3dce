//! The statistics, and the type of each one's result.

use crate::DType;
use kernels::reduce::{Wanted, finish::statistic};

/// A statistic that [`Engine::reduce`](crate::Engine::reduce) can compute.
///
/// [Missing values](crate::Input::missing) are skipped. A NaN that is not marked as missing makes the result NaN,
/// except that `Count` counts it, and `ArgMin` and `ArgMax` give its position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u64)]
pub enum Statistic {
    /// The sum. Integers are added exactly, and a sum that overflows its integer type is an error.
    Sum = statistic::SUM,
    /// The sum, divided by the count.
    Mean = statistic::MEAN,
    /// The mean of the squared distances from the mean.
    Var = statistic::VAR,
    /// The square root of the variance.
    Std = statistic::STD,
    /// The least element.
    Min = statistic::MIN,
    /// The greatest element.
    Max = statistic::MAX,
    /// The square root of the sum of the squares.
    Norm = statistic::NORM,
    /// The true mean minus `Mean` in f64, for centring. The two together are accurate relative to the elements' spread.
    /// It is 0 where the mean is not finite.
    #[doc(hidden)]
    MeanRemainder = statistic::MEAN_REMAINDER,
    /// The index of the first element that is the least. For a whole array, it counts the elements in C order.
    ArgMin = statistic::ARGMIN,
    /// The index of the first element that is the greatest. For a whole array, it counts the elements in C order.
    ArgMax = statistic::ARGMAX,
    /// The number of elements that are not missing.
    Count = statistic::COUNT,
}

/// Which elements go into each result of a reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Per {
    /// The whole matrix has one result.
    Matrix,
    /// Each column has a result. This is NumPy's axis 0.
    Column,
    /// Each row has a result. This is NumPy's axis 1.
    Row,
}

impl Statistic {
    pub(crate) const NAMED: &[(&str, Self)] = &[
        ("sum", Self::Sum),
        ("mean", Self::Mean),
        ("var", Self::Var),
        ("std", Self::Std),
        ("min", Self::Min),
        ("max", Self::Max),
        ("norm", Self::Norm),
        ("argmin", Self::ArgMin),
        ("argmax", Self::ArgMax),
        ("count", Self::Count),
    ];

    pub(crate) fn name(self) -> &'static str {
        Self::NAMED.iter().find(|(_, own)| *own == self).map_or("remainder of the mean", |(name, _)| name)
    }

    /// The fields that a summary needs for all of these statistics, of elements of this type or of any type.
    pub(super) fn wanted_for(statistics: &[Self], dtype: Option<DType>) -> Wanted {
        let sum = match dtype {
            Some(DType::F64) => Wanted::SUM_OF_F64,
            Some(dtype) if dtype.is_float() => Wanted::SUM,
            Some(_) => Wanted::SUM_OF_INTEGERS,
            None => Wanted::SUM_OF_F64 | Wanted::SUM_OF_INTEGERS,
        };
        let field = |statistic: &Self| match statistic {
            Self::Count => Wanted::COUNT,
            Self::Sum | Self::Mean | Self::MeanRemainder => sum,
            Self::Var | Self::Std | Self::Norm => Wanted::MOMENTS,
            Self::Min | Self::ArgMin => Wanted::LEAST,
            Self::Max | Self::ArgMax => Wanted::GREATEST,
        };
        statistics.iter().map(field).fold(Wanted::COUNT, |all, field| all | field)
    }

    pub(super) fn is_position(self) -> bool {
        matches!(self, Self::ArgMin | Self::ArgMax)
    }

    /// Whether the statistic is one of the elements, or the position of one.
    pub(super) fn needs_an_element(self) -> bool {
        self.is_position() || matches!(self, Self::Min | Self::Max)
    }

    /// The type of the statistic for an input of this type, unless the request asks for another.
    pub(crate) fn natural_dtype(self, input: DType) -> DType {
        match self {
            Self::Min | Self::Max if !input.is_8_bit_float() => input,
            Self::ArgMin | Self::ArgMax | Self::Count => DType::I64,
            Self::MeanRemainder => DType::F64,
            _ if input.is_float() => DType::arithmetic([input]),
            Self::Sum if input.is_unsigned() => DType::U64,
            Self::Sum => DType::I64,
            _ => DType::F64,
        }
    }
}

impl Per {
    /// How many results a matrix of this shape has.
    pub(crate) fn count(self, (rows, cols): (usize, usize)) -> usize {
        [1, cols, rows][self as usize]
    }
}
