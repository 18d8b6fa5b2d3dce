//! A matrix that is shifted and scaled on the device, as its tiles pass.

use super::View;

/// `(cells - shift) / scale`, worked out in f64 and never stored. Any view converts into one that has neither.
///
/// The shift and the scale are each a row, a column or a single number, of any real type, and are broadcast as in NumPy.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    pub(crate) cells: View<'a>,
    pub(crate) shift: Option<View<'a>>,
    pub(crate) scale: Option<View<'a>>,
}

impl<'a, V: Into<View<'a>>> From<V> for Input<'a> {
    fn from(cells: V) -> Self {
        Self { cells: cells.into(), shift: None, scale: None }
    }
}

impl<'a> Input<'a> {
    /// With this shift. It is subtracted before the division, whichever was given first.
    #[must_use]
    pub fn subtract(self, shift: impl Into<View<'a>>) -> Self {
        Self { shift: Some(shift.into()), ..self }
    }

    /// With this scale.
    #[must_use]
    pub fn divide(self, scale: impl Into<View<'a>>) -> Self {
        Self { scale: Some(scale.into()), ..self }
    }

    /// The transpose of the shifted and scaled matrix. Nothing is moved.
    #[must_use]
    pub fn t(self) -> Self {
        Self { cells: self.cells.t(), shift: self.shift.map(View::t), scale: self.scale.map(View::t) }
    }

    pub(crate) fn transposed_if(self, flip: bool) -> Self {
        if flip { self.t() } else { self }
    }

    pub(crate) fn views(self) -> impl Iterator<Item = View<'a>> {
        [Some(self.cells), self.shift, self.scale].into_iter().flatten()
    }
}
