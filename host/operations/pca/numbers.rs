//! A matrix on the host that is on its way to or from a pass. It has the arithmetic's type, because a wider operand would
//! widen the arithmetic.

use crate::base::try_filled;
use crate::{DType, Result, View, ViewMut};

/// The elements are stored by columns, as `faer` stores them.
pub struct Numbers {
    elements: Elements,
    rows: usize,
    cols: usize,
}

enum Elements {
    F32(Vec<f32>),
    F64(Vec<f64>),
}

impl Numbers {
    pub fn zeros(dtype: DType, (rows, cols): (usize, usize)) -> Result<Self> {
        let elements = match dtype {
            DType::F64 => Elements::F64(try_filled(0.0, rows.saturating_mul(cols))?),
            _ => Elements::F32(try_filled(0.0, rows.saturating_mul(cols))?),
        };
        Ok(Self { elements, rows, cols })
    }

    pub fn view(&self) -> View<'_> {
        let transposed = match &self.elements {
            Elements::F32(own) => View::new(own, self.cols, self.rows),
            Elements::F64(own) => View::new(own, self.cols, self.rows),
        };
        transposed.expect("the elements have this shape").t()
    }

    pub fn view_mut(&mut self) -> ViewMut<'_> {
        let transposed = match &mut self.elements {
            Elements::F32(own) => ViewMut::new(own, self.cols, self.rows),
            Elements::F64(own) => ViewMut::new(own, self.cols, self.rows),
        };
        transposed.expect("the elements have this shape").t()
    }
}
