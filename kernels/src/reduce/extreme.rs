//! The minimum or the maximum of some elements, and where it first occurs.

/// The best element so far. A minimum and a maximum are both kept as the element with the lowest key.
#[derive(Clone, Copy)]
pub struct Extreme {
    /// The element's [rank](crate::elementwise::Format::rank) for a minimum, and the rank's complement for a maximum.
    /// A NaN has the key 0 at both ends, so it wins every merge.
    pub key: u64,
    pub position: u64,
}

impl Extreme {
    /// The extreme of no elements. Its position is the last possible, so any element wins a tie against it.
    pub const EMPTY: Self = Self { key: u64::MAX, position: u64::MAX };

    /// Whether this extreme is the better one. A tie goes to the lower position, so the order of merging does not matter.
    #[inline(always)]
    pub fn beats(self, other: Self) -> bool {
        self.key < other.key || (self.key == other.key && self.position < other.position)
    }

    /// The extreme of both sets.
    #[inline(always)]
    pub fn merged(self, other: Self) -> Self {
        if other.beats(self) { other } else { self }
    }
}
