//! A job's matrices: as the runner needs them, and as a plan does.

use crate::matrix::{Rect, Storage};
use crate::plan::{Argument, Operand, Place, Reachable, Tile};
use crate::{DType, View};
use kernels::numbers::{Format, Kind};

pub struct Operands<'a> {
    /// As they are stored.
    pub views: Vec<View<'a>>,
    pub described: Vec<Operand>,
    /// Tells which pinned matrices the device can reach.
    device: usize,
}

/// An operand in the shape that its operation sees, which may be the transpose of how it is stored.
#[derive(Clone, Copy, Debug)]
pub struct Port {
    pub operand: usize,
    pub dtype: DType,
    pub shape: (usize, usize),
    pub turned: bool,
}

impl<'a> Operands<'a> {
    pub fn new(device: usize) -> Self {
        Self { views: Vec::new(), described: Vec::new(), device }
    }

    pub fn input(&mut self, view: View<'a>) -> Port {
        self.add(view, false)
    }

    pub fn output(&mut self, view: View<'a>) -> Port {
        self.add(view, true)
    }

    pub fn writes_a_file(&self) -> bool {
        self.described.iter().any(|operand| operand.is_output && operand.place == Place::File)
    }

    fn add(&mut self, view: View<'a>, is_output: bool) -> Port {
        let (stored, turned) = view.as_stored();
        let place = match stored.storage {
            Storage::Pinned(address) if address.device == self.device => Place::Pinned,
            Storage::Pinned(_) | Storage::Pageable(_) => Place::Pageable,
            Storage::File(..) | Storage::Unwritten => Place::File,
        };
        let (pitch, width) = (stored.strides.0.unsigned_abs(), view.dtype().size());
        self.described.push(Operand { place, shape: stored.shape(), pitch, width, is_output });
        self.views.push(stored);
        Port { operand: self.views.len() - 1, dtype: view.dtype(), shape: view.shape(), turned }
    }
}

impl Port {
    /// Where this part is stored. An axis of length 1 is broadcast.
    pub fn stored(&self, part: Rect) -> Rect {
        part.broadcast_from(self.shape).transposed_if(self.turned)
    }

    /// What a part of this shape takes.
    pub fn bytes_for(&self, shape: (usize, usize)) -> usize {
        self.stored(Rect::whole(shape)).cells() * self.dtype.size()
    }

    /// A tile that holds a part of this operand, as it is stored.
    pub fn typed(&self, tile: Tile<impl Into<Reachable> + Copy>) -> Typed {
        Typed { turned: self.turned, ..Typed::new(tile, self.dtype) }
    }
}

/// A tile for a kernel that is told the type of its cells at run time.
#[derive(Clone, Copy)]
pub struct Typed {
    pub tile: Tile<Reachable>,
    pub dtype: DType,
    pub turned: bool,
}

impl Typed {
    pub fn new(tile: Tile<impl Into<Reachable> + Copy>, dtype: DType) -> Self {
        Self { tile: tile.reachable(), dtype, turned: false }
    }

    /// Stands for an argument that is not given.
    pub fn absent() -> Self {
        Self::new(Tile::dense(Reachable::Device, 0, (0, 0), 1), DType::U8)
    }

    pub fn shape(self) -> (usize, usize) {
        Rect::whole(self.tile.shape()).transposed_if(self.turned).shape()
    }

    pub fn format(self) -> Argument {
        let kind = match self.dtype {
            DType::Bool => Kind::Bool,
            DType::BF16 => Kind::BrainFloat,
            dtype if dtype.is_float() => Kind::Float,
            dtype if dtype.is_unsigned() => Kind::Unsigned,
            _ => Kind::Signed,
        };
        Argument::Number(Format::new(kind, self.dtype.size(), self.turned).0)
    }

    pub fn read(self) -> [Argument; 2] {
        [Argument::Reads(self.tile.as_bytes()), self.format()]
    }

    pub fn written(self) -> [Argument; 2] {
        [Argument::Writes(self.tile.as_bytes()), self.format()]
    }
}
