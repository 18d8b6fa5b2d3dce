//! The matrices of a job, and the tiles of them that kernels are given.

use crate::device::DeviceInEngine;
use crate::matrix::{Marker, Packing, Rect, Storage};
use crate::plan::{Cached, InCache, Operand, Place, Reachable, Tile};
use crate::{DType, View, Writable};
use kernels::elementwise::{Format, Kind, StoredArguments};
use simt::shared::WORD_BYTES;

/// The matrices that a job reads and writes. Adding a matrix gives the [`Port`] through which the program reaches it.
#[derive(Clone, Default)]
pub struct Operands<'a> {
    /// Each matrix, with its rows along its storage.
    pub(crate) views: Vec<View<'a>>,
    /// Each matrix as a plan sees it.
    pub(crate) described: Vec<Operand>,
    /// For each operand, the right to write it, if it is an output.
    pub(crate) outputs: Vec<Option<Writable<'a>>>,
    pub(super) device_in_engine: DeviceInEngine,
    /// Views of the caches in which the request keeps its inputs.
    pub(super) kept: Vec<View<'a>>,
    /// Whether kernels may unpack the operands that are packed. Otherwise the host does.
    pub(super) unpacks: bool,
}

/// An operand in the shape that its operation sees, which may be the transpose of how it is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Port {
    /// The number by which a program names the operand.
    pub operand: usize,
    /// The type of the elements.
    pub dtype: DType,
    /// The rows and columns, as the operation sees them.
    pub shape: (usize, usize),
    /// Whether the operand is stored as the transpose of that shape.
    pub transposed: bool,
    /// How many more elements a part takes on every side.
    pub halo: usize,
    /// The value that marks a missing element, if there is one.
    pub missing: Option<Marker>,
}

impl<'a> Operands<'a> {
    pub(crate) fn new(device_in_engine: &DeviceInEngine) -> Self {
        Self { device_in_engine: device_in_engine.clone(), ..Self::default() }
    }

    /// Makes the job read through these caches whatever they hold of its inputs.
    pub(crate) fn keeping(self, kept: &[View<'a>]) -> Self {
        Self { kept: kept.into(), ..self }
    }

    /// Adds a matrix that the job reads.
    pub fn input(&mut self, view: View<'a>) -> Port {
        self.add(view.as_stored(), None)
    }

    /// Adds a matrix that the job writes.
    pub fn output(&mut self, output: Writable<'a>) -> Port {
        let (stored, is_transposed) = output.as_stored();
        self.add((*stored, is_transposed), Some(stored))
    }

    /// Adds a matrix that the job both reads and writes. A step that loads a part of it sees every earlier store.
    pub fn updated(&mut self, matrix: Writable<'a>) -> Port {
        let port = self.output(matrix);
        self.described[port.operand].is_updated = true;
        port
    }

    /// Adds a matrix that the job both reads and writes, for a kernel that cannot be told to transpose it.
    pub fn updated_by_rows(&mut self, matrix: Writable<'a>) -> Port {
        let port = self.output_by_rows(matrix);
        self.described[port.operand].is_updated = true;
        port
    }

    /// Adds an input for a kernel that cannot be told to transpose it. A matrix that is stored by columns is then gathered
    /// element by element.
    pub fn input_by_rows(&mut self, view: View<'a>) -> Port {
        self.add((view.with_plain_strides(), false), None)
    }

    /// Adds an input that the host reads row by row, even if it is packed or kept.
    pub(super) fn input_unpacked_by_host(&mut self, view: View<'a>) -> Port {
        let (unpacks, kept) = (std::mem::take(&mut self.unpacks), std::mem::take(&mut self.kept));
        let port = self.input_by_rows(view);
        (self.unpacks, self.kept) = (unpacks, kept);
        port
    }

    /// Adds an output for a kernel that cannot be told to transpose it.
    pub fn output_by_rows(&mut self, output: Writable<'a>) -> Port {
        self.add((output.with_plain_strides(), false), Some(output))
    }

    /// The storage of each operand that the job does not also write.
    pub(crate) fn only_read(&self) -> impl Iterator<Item = Storage<'a>> {
        let file_of =
            |storage| if let Storage::File(file, _) = storage { Some(std::ptr::from_ref(file)) } else { None };
        let outputs = self.views.iter().zip(&self.described).filter(|(_, operand)| operand.is_output);
        let written: Vec<_> = outputs.filter_map(|(view, _)| file_of(view.storage())).collect();
        let is_written = move |storage| file_of(storage).is_some_and(|file| written.contains(&file));
        self.views.iter().map(|view| view.storage()).filter(move |&storage| !is_written(storage))
    }

    /// The outputs, as they are stored.
    pub(crate) fn outputs(&self) -> Vec<View<'a>> {
        self.views.iter().zip(&self.described).filter(|(_, operand)| operand.is_output).map(|(view, _)| *view).collect()
    }

    /// What a cache on this device holds of the next operand, if anything.
    fn cached(&self, stored: View<'a>) -> Option<Cached> {
        let part =
            stored.cached().filter(|part| part.rows.device == self.device_in_engine.own() && !part.transposed)?;
        let (rows, stripes) = (stored.shape().0, part.rows.stripes);
        let streamed: usize = stripes
            .runs(part.top..part.top + rows)
            .filter(|(_, place)| place.is_none())
            .map(|(run, _)| run.len())
            .sum();
        let is_same = |view: &View<'a>| view.cached().is_some_and(|other| std::ptr::eq(other.rows, part.rows));
        (streamed < rows).then(|| Cached {
            cache: InCache(self.views.iter().position(is_same).unwrap_or(self.views.len())),
            stripes,
            corner: (part.top, part.left),
            pitch: part.rows.source.shape().1,
            element_size: stored.dtype().size(),
            streamed: streamed as f64 / rows as f64,
        })
    }

    /// The view with its cache on this device, if it has one.
    fn with_cache(&self, view: View<'a>) -> View<'a> {
        view.through(&self.kept).with_cache_on(self.device_in_engine.own(), self.device_in_engine.index)
    }

    /// The share of a matrix that must be uploaded to this device.
    fn streamed(&self, matrix: View<'a>) -> f64 {
        match matrix.storage() {
            Storage::Resident(memory, _) if memory.device() == self.device_in_engine.own() => {
                f64::from(!matches!(matrix.strides(), (0.., 1)))
            }
            _ => self.cached(self.with_cache(matrix)).map_or(1.0, |cached| cached.streamed),
        }
    }

    /// The place of an input that a kernel can unpack, unless the host could send it in as few bytes.
    fn packed_place(&self, stored: View<'a>) -> Option<Place> {
        let ((packed, _), Storage::Source(source, _)) = (stored.packed().filter(|_| self.unpacks)?, stored.storage())
        else {
            return None;
        };
        let share = match packed.packing {
            Packing::Gathered { matrix, rows } => {
                Some(self.streamed(matrix)).filter(|&share| share < 1.0 && self.with_cache(matrix).can_serve(rows))?
            }
            _ => {
                let uploaded: f64 =
                    packed.parts().into_iter().map(|part| part.bytes() as f64 * self.streamed(part)).sum();
                uploaded / View::of_source(source).bytes() as f64
            }
        };
        Some(Place::Packed { percent_uploaded: (100.0 * share).ceil() as u8 })
    }

    fn add(&mut self, (mut stored, transposed): (View<'a>, bool), output: Option<Writable<'a>>) -> Port {
        let is_output = output.is_some();
        self.outputs.push(output);
        stored = if is_output { stored } else { self.with_cache(stored) };
        // The device reaches only rows of adjacent elements, in rising order.
        let (view, is_by_rows) = (stored.transposed_if(transposed), matches!(stored.strides(), (0.., 1)));
        let place = match stored.storage() {
            Storage::Pinned(address) if self.device_in_engine.can_use(address) && is_by_rows => Place::Pinned,
            Storage::Resident(memory, _) if memory.device() == self.device_in_engine.own() && is_by_rows => {
                Place::Resident
            }
            Storage::Pinned(_) | Storage::Resident(..) | Storage::Pageable(_) => Place::Pageable,
            Storage::File(..) | Storage::Source(..) | Storage::Unwritten => Place::File,
        };
        let (pitch, element_size) = (stored.strides().0.unsigned_abs(), view.dtype().size());
        let cached = self.cached(stored);
        let is_aligned = match (place, stored.storage()) {
            (Place::Resident, Storage::Resident(_, start)) => {
                (start | (pitch * element_size)).is_multiple_of(WORD_BYTES)
            }
            _ => false,
        };
        let place = match cached {
            Some(cached) if cached.streamed == 0.0 => Place::Resident,
            Some(_) => place,
            None => self.packed_place(stored).unwrap_or(place),
        };
        self.described.push(Operand {
            place,
            shape: stored.shape(),
            pitch,
            element_size,
            is_output,
            is_updated: false,
            is_aligned,
            cached,
        });
        self.views.push(stored);
        Port {
            operand: self.views.len() - 1,
            dtype: view.dtype(),
            shape: view.shape(),
            transposed,
            halo: 0,
            missing: view.missing,
        }
    }
}

impl Port {
    /// Where this part of the operand is stored. An axis of length 1 is broadcast.
    pub fn stored(&self, part: Rect) -> Rect {
        part.broadcast_from(self.shape).grown(self.halo, self.shape).transposed_if(self.transposed)
    }

    /// The largest that a part of this shape can be, as it is stored.
    pub fn largest(&self, (rows, cols): (usize, usize)) -> Rect {
        let [rows, cols] =
            [(rows, self.shape.0), (cols, self.shape.1)].map(|(own, all)| (own + 2 * self.halo).min(all));
        Rect::whole((rows, cols)).transposed_if(self.transposed)
    }

    /// The bytes that the largest part of this shape takes.
    pub fn bytes_for(&self, shape: (usize, usize)) -> usize {
        self.largest(shape).element_count() * self.dtype.size()
    }

    /// A tile that holds a part of this operand, as it is stored.
    pub fn typed(&self, tile: Tile<impl Into<Reachable> + Copy>) -> TypedTile {
        TypedTile { transposed: self.transposed, missing: self.missing, ..TypedTile::new(tile, self.dtype) }
    }
}

/// A tile together with the type of its elements, for the kernels that are told that type at run time.
#[derive(Clone, Copy)]
pub struct TypedTile {
    /// The memory, with its rows as they are stored.
    pub tile: Tile<Reachable>,
    /// The type of the elements.
    pub dtype: DType,
    /// Whether the matrix is the transpose of the stored tile.
    pub transposed: bool,
    /// The value that marks a missing element, if there is one.
    pub missing: Option<Marker>,
}

impl TypedTile {
    /// A tile that holds a matrix of this type, row by row.
    pub fn new(tile: Tile<impl Into<Reachable> + Copy>, dtype: DType) -> Self {
        Self { tile: tile.reachable(), dtype, transposed: false, missing: None }
    }

    /// An empty tile, which is passed for an argument that is not given.
    pub fn absent() -> Self {
        Self::new(Tile::dense(Reachable::Device, 0, (0, 0), 1), DType::U8)
    }

    /// The rows and the columns of the matrix.
    pub fn shape(self) -> (usize, usize) {
        Rect::whole(self.tile.shape()).transposed_if(self.transposed).shape()
    }

    /// The transpose. Nothing is moved.
    #[must_use]
    pub fn t(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }

    /// This part of the tile, in the rows and columns of its [`shape`](Self::shape).
    #[must_use]
    pub fn part(self, part: Rect) -> Self {
        Self { tile: self.tile.part(part.transposed_if(self.transposed)), ..self }
    }

    /// A complex tile that is not transposed, as one of real numbers with twice the columns.
    pub fn as_real(self) -> Self {
        let dtype = self.dtype.real_part();
        Self { tile: self.tile.recast(dtype.size()), dtype, ..self }
    }

    pub(crate) fn element_format(self) -> Format {
        let real = self.dtype.real_part();
        let kind = match real {
            DType::Bool => Kind::Bool,
            DType::BF16 => Kind::BrainFloat,
            DType::F8E4M3 => Kind::E4M3,
            dtype if dtype.is_float() => Kind::Float,
            dtype if dtype.is_unsigned() => Kind::Unsigned,
            _ => Kind::Signed,
        };
        let format = Format::new(kind, real.size(), self.transposed, self.dtype.is_complex());
        if self.missing.is_some() { format.with_missing_values() } else { format }
    }

    /// What a launch passes for a kernel's [`Stored`](struct@kernels::elementwise::Stored).
    pub(crate) fn stored_arguments(self) -> StoredArguments<Tile<Reachable>> {
        StoredArguments { bytes: self.bytes(), format: self.format_code(), marker: self.marker_bits() }
    }

    /// The tile's memory, for a kernel's `Global<u8>`.
    pub fn bytes(self) -> Tile<Reachable> {
        self.tile.recast(1)
    }

    /// The format of the elements, as a scalar argument.
    pub fn format_code(self) -> u64 {
        self.element_format().0
    }

    /// The bits that mark a missing value, as a scalar argument. A kernel ignores them if the format has no missing values.
    pub fn marker_bits(self) -> u64 {
        self.missing.map_or(0, |marker| marker.0)
    }
}
