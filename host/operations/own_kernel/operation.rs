//! The request that streams tiles through a kernel of the user's own.

use super::{OwnKernel, Role, Scalar};
use crate::engine::{Call, Expected, Operation, Outputs, Sequence};
use crate::{
    ArrayType, DType, Engine, Error, ErrorKind, Input, Report, Request, Result, TileKernel, View, ViewMut, Writable,
};
use crate::{input::Missing, pass::Task};
use simt::launch::Instance;

impl Sequence<'_> {
    /// Has every device compile a kernel from your own crate, whose `simt::include_ptx!()` is `ptx`.
    ///
    /// A pass must launch the instance that this returns, because only that instance is tied to the PTX.
    pub fn load_kernel<S>(&self, instance: Instance<S>, ptx: [&'static str; 3]) -> Result<Instance<S>> {
        let kernel = TileKernel::new(instance, ptx);
        self.on_each_device(|device| kernel.load(device))?;
        Ok(Instance::new(kernel.kernel()))
    }
}

/// What a parameter is given, without the matrix itself. The parameters take the request's inputs and outputs in order.
type DeclaredRole = Role<(), ArrayType>;

/// One argument of [`Request::for_each_tile`]: a matrix, with how the kernel sees it. `into()` makes one from a `u64`,
/// an `f32` or an `f64`; a float is rounded to the type of its parameter.
#[derive(Debug)]
pub struct TileArgument<'a> {
    role: DeclaredRole,
    input: Option<Input<'a>>,
    output: Option<ViewMut<'a>>,
}

impl<'a> TileArgument<'a> {
    /// A matrix that is cut into tiles. The kernel reads one of them.
    ///
    /// An input with steps reaches the kernel with those steps applied, as f32, or as f64 where f32 would round its types.
    pub fn input(matrix: impl Into<Input<'a>>) -> Self {
        Self { role: Role::Input(()), input: Some(matrix.into()), output: None }
    }

    /// A matrix that is cut into tiles. The kernel writes every element of one, which may hold anything before that.
    pub fn output(matrix: impl Into<ViewMut<'a>>) -> Self {
        Self::written(matrix.into(), false)
    }

    /// A small matrix that the kernel reads whole with every tile, such as a filter or a table. It is uploaded once.
    pub fn whole(matrix: impl Into<Input<'a>>) -> Self {
        Self { role: Role::Whole(()), input: Some(matrix.into()), output: None }
    }

    /// A small matrix that the kernel updates with every tile, such as a histogram's bins. It starts with the elements that
    /// it has now, stays on the device, and comes back once, at the end.
    ///
    /// Tiles take turns with it, but the thread blocks of one tile do not: they need atomics.
    pub fn accumulator(matrix: impl Into<ViewMut<'a>>) -> Self {
        Self::written(matrix.into(), true)
    }

    /// An output or an accumulator, whose elements [`Request::output`] or [`Request::output_file`] gives later.
    pub fn declared(shape: &[usize], dtype: DType, accumulates: bool) -> Self {
        let result = ArrayType::new(shape, dtype);
        let role = if accumulates { Role::Accumulator(result) } else { Role::Output(result) };
        Self { role, input: None, output: None }
    }

    fn written(matrix: ViewMut<'a>, accumulates: bool) -> Self {
        let ((rows, cols), dtype) = (matrix.view().shape(), matrix.view().dtype());
        Self { output: Some(matrix), ..Self::declared(&[rows, cols], dtype, accumulates) }
    }
}

macro_rules! numbers {
    ($($type:ty: $variant:ident),*) => {$(
        impl From<$type> for TileArgument<'_> {
            fn from(number: $type) -> Self {
                Self { role: Role::Scalar(Scalar::$variant(number)), input: None, output: None }
            }
        }
    )*};
}
numbers!(u64: U64, f32: F32, f64: F64);

/// The operation of [`Request::for_each_tile`].
#[derive(Clone, Debug)]
pub struct ForEachTile {
    kernel: TileKernel,
    roles: Vec<DeclaredRole>,
}

impl<'a> Request<'a, ForEachTile> {
    /// Runs your own kernel on every tile, with these arguments in the order of its parameters. The outputs and the
    /// accumulators among them are the request's results.
    ///
    /// The inputs and the outputs have one shape; or, for a kernel [`with_whole_rows`](TileKernel::with_whole_rows), as
    /// many rows each. The grid's x has a block for each of the kernel's own tiles in the first output's tile, counted row
    /// by row; with no such output, in the first input's.
    ///
    /// A matrix that is stored by columns is gathered element by element, which is slow. Verification checks no entries.
    ///
    /// ```
    /// use simt::{Global, GlobalMut, kernel, thread};
    /// use tiled::{DeviceChoice, Engine, Request, TileArgument, TileKernel, View, ViewMut};
    ///
    /// #[kernel(block = 32, tile = (1, 32))]
    /// fn count_above(input: Global<f32>, count: GlobalMut<u64>, threshold: f32) {
    ///     let (row, left) = input.block_corner((1, 32));
    ///     let col = left + thread::thread_idx_x() as usize;
    ///     if input.contains(row, col) && input.get(row, col) > threshold {
    ///         count.atomic_add(0, 0, 1);
    ///     }
    /// }
    ///
    /// // For a GPU, the PTX is `simt::include_ptx!()`. The emulator needs none.
    /// let (kernel, mut count) = (TileKernel::new(COUNT_ABOVE::instance(), [""; 3]), [0u64]);
    /// let input = TileArgument::input(View::new(&[0.1f32, 0.7, 0.9], 1, 3)?);
    /// let arguments = [input, TileArgument::accumulator(ViewMut::new(&mut count, 1, 1)?), 0.5.into()];
    /// // SAFETY: the read is guarded, and the count has its one element, which only atomics change.
    /// let request = unsafe { Request::for_each_tile(kernel, arguments) };
    /// Engine::builder().device(DeviceChoice::Emulator).open()?.run(request)?;
    /// assert_eq!(count, [2]);
    /// # Ok::<(), tiled::Error>(())
    /// ```
    ///
    /// # Safety
    /// The kernel has the parameters that it declares, stays inside its matrices, writes none but the outputs and the
    /// accumulators, and is free of races. A GPU checks none of that. The emulator checks the bounds, and races in shared
    /// memory.
    pub unsafe fn for_each_tile(kernel: TileKernel, arguments: impl IntoIterator<Item = TileArgument<'a>>) -> Self {
        let (roles, inputs, outputs): (Vec<_>, Vec<_>, Vec<_>) =
            arguments.into_iter().map(|TileArgument { role, input, output }| (role, input, output)).collect();
        let request = Self::new(ForEachTile { kernel, roles }, inputs.into_iter().flatten());
        outputs.into_iter().flatten().fold(request, Self::output)
    }
}

impl Engine {
    /// Runs your own kernel on every tile of `output`, with the same tile of each of `inputs`, which have its shape.
    /// Its parameters are the inputs, the output and the numbers. [`Request::for_each_tile`] takes any other arguments,
    /// and says what the grid is. `examples/heat` is a whole crate.
    ///
    /// A matrix that is stored by columns is gathered element by element, which is slow. Verification checks no entries.
    ///
    /// ```
    /// use simt::{Global, GlobalMut, kernel, thread};
    /// use tiled::{DeviceChoice, Engine, TileKernel, View, ViewMut};
    ///
    /// #[kernel(block = 32, tile = (1, 32))]
    /// fn add(input: Global<u32>, output: GlobalMut<u32>, amount: u64) {
    ///     let (row, left) = output.block_corner((1, 32));
    ///     let col = left + thread::thread_idx_x() as usize;
    ///     output.set_if_inside(row, col, input.get_or_zero(row, col) + amount as u32);
    /// }
    ///
    /// // For a GPU, the PTX is `simt::include_ptx!()`. The emulator needs none.
    /// let (kernel, mut sums) = (TileKernel::new(ADD::instance(), [""; 3]), [0u32; 3]);
    /// let engine = Engine::builder().device(DeviceChoice::Emulator).open()?;
    /// let inputs = [View::new(&[1u32, 2, 3], 1, 3)?];
    /// // SAFETY: each thread writes one element of its own, and only inside the matrix.
    /// unsafe { engine.for_each_tile(kernel, &inputs, ViewMut::new(&mut sums, 1, 3)?, &[10]) }?;
    /// assert_eq!(sums, [11, 12, 13]);
    /// # Ok::<(), tiled::Error>(())
    /// ```
    ///
    /// # Safety
    /// The kernel has the parameters that it declares, stays inside its matrices, writes none but the output, and is
    /// free of races. A GPU checks none of that. The emulator checks the bounds, and races in shared memory.
    pub unsafe fn for_each_tile<'a>(
        &self,
        kernel: TileKernel,
        inputs: &[View<'a>],
        output: impl Into<ViewMut<'a>>,
        numbers: &[u64],
    ) -> Result<Report> {
        let matrices = inputs.iter().map(|&input| TileArgument::input(input)).chain([TileArgument::output(output)]);
        // SAFETY: the caller's promise is the same.
        self.run(unsafe { Request::for_each_tile(kernel, matrices.chain(numbers.iter().map(|&number| number.into()))) })
    }
}

impl Operation for ForEachTile {
    fn arrange<'a>(&self, inputs: &[Input<'a>]) -> Result<Vec<Input<'a>>> {
        let Some(deep) = inputs.iter().find(|input| input.axes() > 2) else { return Ok(inputs.into()) };
        let message =
            format!("a kernel takes matrices, and {} has {} dimensions", deep.describe("an input"), deep.axes());
        Err(Error::new(ErrorKind::Shape, message).with_help("reshape it to two dimensions"))
    }

    fn results(&self, _: &[Input]) -> Result<Vec<Expected>> {
        let expected = |result: &ArrayType| match result.shape() {
            shape @ [_, _, _, ..] => {
                Err(Error::new(ErrorKind::Shape, format!("{shape:?} is not a shape of at most 2 dimensions")))
            }
            shape => Ok(Expected::exactly(shape, result.dtype())),
        };
        let declared = self.roles.iter().filter_map(|role| match role {
            Role::Output(result) | Role::Accumulator(result) => Some(result),
            _ => None,
        });
        declared.map(expected).collect()
    }

    fn run(&self, sequence: &mut Sequence, call: Call, outputs: Outputs) -> Result<()> {
        let inputs: Vec<_> =
            call.inputs.iter().map(|input| sequence.measure(input, Missing::Filled)).collect::<Result<_>>()?;
        let outputs: Vec<Writable> = outputs.views()?.into_iter().map(Writable::from).collect();
        let (mut read, mut written) = (inputs.iter(), outputs.iter().copied());
        let mut next_read = || read.next().expect("each input has been measured").prepared();
        let mut next_written = || written.next().expect("each result has an output");
        let with_matrices = |role: &DeclaredRole| match *role {
            Role::Input(()) => Role::Input(next_read()),
            Role::Whole(()) => Role::Whole(next_read()),
            Role::Output(_) => Role::Output(next_written()),
            Role::Accumulator(_) => Role::Accumulator(next_written()),
            Role::Scalar(number) => Role::Scalar(number),
        };
        let pass = OwnKernel {
            kernel: self.kernel,
            roles: self.roles.iter().map(with_matrices).collect(),
            margins: Default::default(),
        };
        sequence.on_each_device(|device| self.kernel.load(device))?;
        sequence.run_after_measuring(&inputs.iter().collect::<Vec<_>>(), [Task::writing(pass, outputs)], 1.0)
    }
}
