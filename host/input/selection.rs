//! Which indices of an axis to take: a slice, a mask or a list.

use super::{Input, Slice};
use crate::base::{filled, try_filled};
use crate::matrix::Picks;
use crate::{DType, Error, ErrorKind, Result};
use std::ops::Range;

/// The indices that [`Input::select`] takes from an axis.
///
/// | Made from | Takes |
/// |---|---|
/// | a [`Slice`] or a range | evenly spaced indices |
/// | a slice of `bool` | the indices at which this mask is true. The mask is as long as the axis |
/// | a slice of `usize`, `isize`, `i64` or `i32` | those indices, in any order and with repeats. A negative index counts from the end |
/// | [`Self::read`] | either of the last two, from a vector such as a .npy file |
#[derive(Clone, Debug)]
pub struct Selection(Form);

#[derive(Clone, Debug)]
enum Form {
    Slice(Slice),
    /// The indices at which a mask of this length is true.
    Mask {
        picks: Picks,
        length: usize,
    },
    /// Indices of which none is negative, and the highest of them.
    Indices {
        picks: Picks,
        highest: usize,
    },
    /// Indices of which some count from the end.
    Signed(Vec<i64>),
}

/// A selection that has been checked against the length of its axis.
#[derive(Clone)]
pub(super) enum Taken {
    Stepped { first: usize, count: usize, step: isize },
    Listed(Picks),
}

impl From<Slice> for Selection {
    fn from(slice: Slice) -> Self {
        Self(Form::Slice(slice))
    }
}

impl From<Range<usize>> for Selection {
    fn from(range: Range<usize>) -> Self {
        Slice::from(range).into()
    }
}

impl From<&[bool]> for Selection {
    fn from(mask: &[bool]) -> Self {
        Self::of_mask(bytemuck::cast_slice(mask))
    }
}

macro_rules! from_indices {
    ($($integer:ty),*) => {$(
        impl From<&[$integer]> for Selection {
            fn from(indices: &[$integer]) -> Self {
                let mut narrowed = filled(0, indices.len());
                narrowed.iter_mut().zip(indices).for_each(|(to, &index)| *to = narrow(index as i128));
                Self::of_indices(narrowed)
            }
        }
    )*};
}

from_indices!(usize, isize, i64, i32);

impl<T, const N: usize> From<[T; N]> for Selection
where
    Self: for<'a> From<&'a [T]>,
{
    fn from(array: [T; N]) -> Self {
        array.as_slice().into()
    }
}

/// The indices at which `mask` is true, in the memory of `room`. That must have one element more than there are such indices.
pub fn true_indices(mask: impl Iterator<Item = bool>, mut room: Vec<usize>) -> Vec<usize> {
    // Every index is written, and only a selected one is kept. A branch on a random mask would take five times as long.
    let mut kept = 0;
    for (index, is_selected) in mask.enumerate() {
        room[kept] = index;
        kept += usize::from(is_selected);
    }
    room.truncate(kept);
    room
}

/// An index beyond the range of i64 stays outside any axis.
fn narrow(index: i128) -> i64 {
    index.min(i64::MAX.into()) as i64
}

impl Selection {
    /// Each byte that is not 0 is true.
    fn of_mask(mask: &[u8]) -> Self {
        let count = mask.iter().filter(|&&byte| byte != 0).count();
        let indices = true_indices(mask.iter().map(|&byte| byte != 0), filled(0, count + 1));
        Self(Form::Mask { picks: indices.into(), length: mask.len() })
    }

    fn of_indices(indices: Vec<i64>) -> Self {
        match indices.iter().map(|&index| index as usize).max() {
            None => (0..0).into(),
            Some(highest) if (highest as i64) < 0 => Self(Form::Signed(indices)),
            Some(highest) => {
                let picks = indices.into_iter().map(|index| index as usize).collect::<Vec<_>>().into();
                Self(Form::Indices { picks, highest })
            }
        }
    }

    /// Reads a vector of booleans as a mask, or a vector of integers as indices. A matrix of one column counts as a vector.
    pub fn read<'a>(vector: impl Into<Input<'a>>) -> Result<Self> {
        let vector = vector.into();
        let (view, dtype) = (vector.plain("a selection")?, vector.dtype());
        if !matches!(vector.shape()[..], [_] | [_, 1]) || dtype.real_part().is_float() {
            let message = format!("cannot select by {} of {dtype}", vector.describe("an array"));
            return Err(Error::new(ErrorKind::Input, message).with_help("give a vector of booleans, or of integers"));
        }
        Ok(match dtype {
            DType::Bool => Self::of_mask(&view.to_vec_of_same_size()?),
            DType::I64 => Self::of_indices(view.to_vec()?),
            _ => Self::of_indices(crate::pass::integers(view)?.into_iter().map(narrow).collect()),
        })
    }

    /// The indices on an axis of this length, or else the reason why the selection does not fit the axis.
    pub(super) fn on(self, length: usize) -> std::result::Result<Taken, String> {
        let outside = |index: i64| Err(format!("the index {index} is outside the axis, whose length is {length}"));
        let picks = match self.0 {
            Form::Slice(slice) => {
                let (first, count, step) = slice.on(length);
                return Ok(Taken::Stepped { first, count, step: if count > 1 { step } else { 1 } });
            }
            Form::Mask { length: own, .. } if own != length => {
                return Err(format!("the mask has {own} elements, and the axis has {length}"));
            }
            Form::Indices { highest, .. } if highest >= length => return outside(highest as i64),
            Form::Mask { picks, .. } | Form::Indices { picks, .. } => picks,
            Form::Signed(indices) => {
                let signed_length = length as i64;
                if let Some(&index) = indices.iter().find(|index| !(-signed_length..signed_length).contains(index)) {
                    return outside(index);
                }
                indices.into_iter().map(|index| index.rem_euclid(signed_length) as usize).collect::<Vec<_>>().into()
            }
        };
        Ok(match picks {
            Picks::Adjacent(range) => Taken::Stepped { first: range.start, count: range.len(), step: 1 },
            listed => Taken::Listed(listed),
        })
    }
}

impl Taken {
    pub fn count(&self) -> usize {
        match self {
            Self::Stepped { count, .. } => *count,
            Self::Listed(picks) => picks.count(),
        }
    }

    /// Whether the selection leaves an axis of this length as it is.
    pub fn is_all_of(&self, length: usize) -> bool {
        matches!(*self, Self::Stepped { count, step: 1, .. } if count == length)
    }

    pub fn picks(&self) -> Result<Picks> {
        match *self {
            Self::Stepped { first, count, step: 1 } => Ok(Picks::Adjacent(first..first + count)),
            Self::Stepped { first, count, step } => {
                listed(count, |position| first.wrapping_add_signed(position as isize * step))
            }
            Self::Listed(ref picks) => Ok(picks.clone()),
        }
    }
}

/// The list of `count` indices, each of which follows from its position.
pub(super) fn listed(count: usize, index: impl Fn(usize) -> usize) -> Result<Picks> {
    let mut indices = try_filled(0, count)?;
    indices.iter_mut().enumerate().for_each(|(position, own)| *own = index(position));
    Ok(indices.into())
}
