//! The user's own kernel, over every tile.

mod division;
mod operation;

pub use operation::{ForEachTile, TileArgument};
pub use tiled_runtime::own_kernel::{Given, Scalar, TileKernel};

use crate::matrix::Rect;
use crate::pass::operands::{Port, TypedTile};
use crate::pass::tiling::{Constraints, Tiled, Tiling};
use crate::pass::{Division, Job, Operands, Pass, Prepared, PreparedPort, PreparedSlots, Shares};
use crate::plan::{Layout, Machine, OnDevice, Operand, Program, Reachable, Step, StepArgument, Tile};
use crate::{DType, Error, ErrorKind, Result, View, Writable};

/// What a kernel is given for one of its parameters. `In` stands for a matrix that the kernel reads, and `Out` for a matrix
/// that it writes.
#[derive(Clone, Debug)]
pub enum Role<In, Out> {
    /// The kernel reads one tile of the matrix.
    Input(In),
    /// The kernel writes one tile of the matrix.
    Output(Out),
    /// The kernel reads the whole matrix with every tile.
    Whole(In),
    /// The kernel updates the whole matrix with every tile.
    Accumulator(Out),
    Scalar(Scalar),
}

type MatrixRole<'a> = Role<Prepared<'a>, Writable<'a>>;

/// The rows at the top and at the bottom of the matrices that another device computes. Only a halo reads them.
#[derive(Clone, Copy, Default)]
pub struct Margins {
    above: usize,
    below: usize,
}

/// Where a launch finds one of its arguments.
#[derive(Clone, Copy)]
enum Origin {
    /// The tile of the tiling's port with this number.
    Tiled {
        port: usize,
        is_written: bool,
    },
    /// The whole matrix with this number.
    Whole(usize),
    Scalar(u64),
    /// The row, in an input's tile, of the output's first element.
    HaloRows,
    /// The column, in an input's tile, of the output's first element.
    HaloCols,
}

/// A matrix that stays on the device from the first tile to the last.
struct WholeMatrix {
    input: Tiled,
    is_accumulator: bool,
}

/// The pass that launches the user's kernel on every tile.
pub struct OwnKernel<'a> {
    kernel: TileKernel,
    roles: Vec<MatrixRole<'a>>,
    margins: Margins,
}

// SAFETY: whoever calls `Request::for_each_tile` promises this of the kernel, and the devices get separate rows of the outputs.
unsafe impl<'a> Pass<'a> for OwnKernel<'a> {
    fn plan(&self, machine: &Machine, mut operands: Operands<'a>, _: &[Writable<'a>]) -> Result<Job<'a>> {
        let Self { kernel, ref roles, margins: Margins { above, below } } = *self;
        let (rows, cols) = check_shapes(kernel, roles)?;
        let halo = kernel.halo.unwrap_or(0).min(rows.max(cols));
        let corner: &[Origin] = if kernel.halo.is_some() { &[Origin::HaloRows, Origin::HaloCols] } else { &[] };
        let first_scalar = roles.iter().position(|role| matches!(role, Role::Scalar(_))).unwrap_or(roles.len());
        let mut given: Vec<Given> = roles.iter().map(Role::given).collect();
        given.splice(first_scalar..first_scalar, corner.iter().map(|_| Given::Scalar(Scalar::U64(0))));
        let mut scalars = kernel.check(&given)?.into_iter().skip(corner.len());

        let (mut ports, mut wholes, mut origins) = (Vec::new(), Vec::new(), Vec::new());
        for role in roles {
            origins.push(match role {
                Role::Scalar(_) => Origin::Scalar(scalars.next().expect("each scalar has its word")),
                Role::Input(input) => {
                    Origin::Tiled { port: push(&mut ports, read(&mut operands, input, halo)), is_written: false }
                }
                Role::Output(output) => {
                    Origin::Tiled { port: push(&mut ports, operands.output_by_rows(*output).into()), is_written: true }
                }
                Role::Whole(input) => Origin::Whole(push(
                    &mut wholes,
                    WholeMatrix { input: read(&mut operands, input, 0), is_accumulator: false },
                )),
                Role::Accumulator(matrix) => {
                    let input = operands.updated_by_rows(*matrix).into();
                    Origin::Whole(push(&mut wholes, WholeMatrix { input, is_accumulator: true }))
                }
            });
        }
        origins.splice(first_scalar..first_scalar, corner.iter().copied());

        let mut reserved = Layout::default();
        wholes.iter().for_each(|whole| _ = whole.reserve(&mut reserved, &operands.described));
        let constraints = Constraints { whole_rows: kernel.whole_rows, reserved_bytes: reserved.bytes, top: above };
        let tiling = Tiling::new(machine, &operands.described, ports, (rows - above - below, cols), constraints)?;
        let launches = Launches { tiling, kernel, origins, wholes };
        Job::new(machine, operands, launches.tiling.summary(), move |program| launches.write(program))
    }

    fn divide(&self, _: &[Writable<'a>], shares: &Shares) -> Result<Option<Division<'a>>> {
        Ok(division::divide(self.kernel, &self.roles, shares))
    }
}

/// Appends an item, and returns its index.
fn push<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}

/// The type in which an input with steps reaches the kernel. Any other input reaches it as it is stored.
fn prepared_dtype(input: &Prepared) -> Option<DType> {
    (!input.is_plain()).then(|| DType::arithmetic(input.dtypes()))
}

/// Adds an input to the operands.
fn read<'a>(operands: &mut Operands<'a>, input: &Prepared<'a>, halo: usize) -> Tiled {
    let prepared_as = prepared_dtype(input);
    let mut port = if prepared_as.is_some() {
        PreparedPort::new(operands, input)
    } else {
        operands.input_by_rows(input.elements).into()
    };
    port.elements = Port { halo, ..port.elements };
    Tiled { port, prepared_as }
}

impl<'a> MatrixRole<'a> {
    fn given(&self) -> Given {
        let matrix = |dtype: DType, writable| Given::Matrix { element_bytes: dtype.size(), writable: Some(writable) };
        match self {
            Self::Input(input) | Self::Whole(input) => {
                matrix(prepared_dtype(input).unwrap_or(input.elements.dtype()), false)
            }
            Self::Output(output) | Self::Accumulator(output) => matrix(output.dtype(), true),
            Self::Scalar(number) => Given::Scalar(*number),
        }
    }

    /// The matrix, if it is cut into tiles.
    fn tiled(&self) -> Option<View<'a>> {
        match self {
            Self::Input(input) => Some(input.elements),
            Self::Output(output) => Some(**output),
            _ => None,
        }
    }
}

/// Checks the matrices that are cut into tiles against each other, and returns the shape of the widest.
fn check_shapes(kernel: TileKernel, roles: &[MatrixRole]) -> Result<(usize, usize)> {
    let refuse = |kind, cause: &str| Error::new(kind, format!("cannot run {}: {cause}", kernel.kernel().name));
    let is_output = |role: &MatrixRole| matches!(role, Role::Output(_));
    let tiled = roles.iter().filter_map(|role| {
        role.tiled().map(|view| (view.shape(), view.describe(if is_output(role) { "the output" } else { "an input" })))
    });
    let Some((shape, widest)) = tiled.clone().max_by_key(|&((_, cols), _)| cols) else {
        return Err(refuse(ErrorKind::Input, "it has no input or output to cut into tiles"));
    };
    if kernel.halo.is_some() && !roles.iter().any(is_output) {
        return Err(refuse(ErrorKind::Input, "a halo lies around an output's tile, and it has no such output"));
    }
    for ((rows, cols), name) in tiled {
        let differ = |what| refuse(ErrorKind::Shape, &format!("{name} and {widest} differ in {what}"));
        match (rows == shape.0, cols == shape.1) {
            (false, _) if kernel.whole_rows => return Err(differ("their rows")),
            (false, _) => return Err(differ("shape")),
            (_, false) if !kernel.whole_rows => {
                return Err(differ("shape").with_help("a kernel that takes whole rows may have any columns in each"));
            }
            (_, false) if cols == 0 => return Err(refuse(ErrorKind::Shape, &format!("{name} has no columns"))),
            _ => {}
        }
    }
    Ok(shape)
}

impl WholeMatrix {
    /// Allocates the buffer in which the matrix arrives, and a tile for the result of its steps if it has any.
    fn reserve(&self, memory: &mut Layout, operands: &[Operand]) -> (PreparedSlots, Option<TypedTile>) {
        let Tiled { port, prepared_as } = self.input;
        let shape = port.elements.shape;
        (
            port.reserve(memory, operands, shape, 1),
            prepared_as.map(|dtype| TypedTile::new(memory.tile(shape, dtype.size()), dtype)),
        )
    }

    fn fetch(&self, program: &mut Program) -> Result<Tile<Reachable>> {
        let Port { shape, dtype, .. } = self.input.port.elements;
        let operands = program.operands();
        let (mut buffer, prepared) = self.reserve(program.memory(), operands);
        if Rect::whole(shape).element_count() == 0 {
            return Ok(Tile::dense(Reachable::Device, 0, (0, 0), self.input.prepared_as.unwrap_or(dtype).size()));
        }
        let stored = buffer.fetch(program, Rect::whole(shape))?;
        prepared.map_or(Ok(stored.elements.tile), |prepared| stored.apply(program, prepared).map(|()| prepared.tile))
    }
}

/// The program that launches the kernel on each tile.
struct Launches {
    tiling: Tiling,
    kernel: TileKernel,
    origins: Vec<Origin>,
    wholes: Vec<WholeMatrix>,
}

impl Launches {
    fn write(&self, program: &mut Program) -> Result<()> {
        let (kernel, halo) = (self.kernel.kernel(), self.kernel.halo.unwrap_or(0));
        let whole_tiles: Vec<_> = self.wholes.iter().map(|whole| whole.fetch(program)).collect::<Result<_>>()?;
        // The grid covers the first output's tile, or else the first input's.
        let written =
            |origin: &Origin| if let Origin::Tiled { port, is_written: true } = *origin { Some(port) } else { None };
        let covered = self.origins.iter().find_map(written).unwrap_or(0);

        // Kernels run in one stream, so each launch sees what the launch before it has left in an accumulator.
        self.tiling.for_each_tile(program, |program, part, tiles| {
            let matrix =
                |tile, is_written| if is_written { StepArgument::Writes(tile) } else { StepArgument::Reads(tile) };
            let argument = |origin: &Origin| match *origin {
                Origin::Tiled { port, is_written } => matrix(tiles[port].elements.tile, is_written),
                Origin::Whole(number) => matrix(whole_tiles[number], self.wholes[number].is_accumulator),
                Origin::Scalar(word) => StepArgument::Scalar(word),
                Origin::HaloRows => StepArgument::Scalar(part.top.min(halo) as u64),
                Origin::HaloCols => StepArgument::Scalar(part.left.min(halo) as u64),
            };
            let grid = self.kernel.grid_to_cover(tiles[covered].shape()).into();
            let arguments = self.origins.iter().map(argument).collect();
            program.emit(Step::Launch { kernel, grid, arguments, has_priority: false })
        })?;

        for (whole, tile) in self.wholes.iter().zip(whole_tiles) {
            // An accumulator that lies on the device has been updated in place.
            if whole.is_accumulator && tile.space == Reachable::Device && tile.bytes() > 0 {
                program.store(tile.in_space(OnDevice), whole.input.port.elements.operand, Rect::whole(tile.shape()))?;
            }
        }
        Ok(())
    }
}
