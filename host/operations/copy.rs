//! Copies and transposes. A transpose is the copy of a transposed view: each tile is uploaded, is turned in shared memory,
//! and is downloaded to its mirrored place.

use super::folding;
use crate::base::{Advice, Setting};
use crate::engine::{Call, Expected, Operation, Outputs, Sequence};
use crate::input::Missing;
use crate::pass::tiling::Tiled;
use crate::pass::{
    Check, Division, Job, Operands, Pass, Prepared, PreparedPort, Shares, checks, elementwise, sample, tiling,
};
use crate::plan::{CopyArguments, Machine};
use crate::{Engine, Error, ErrorKind, Input, Report, Request, ResidentMatrix, ViewMut};
use crate::{Result, View, Writable};

/// The operation of [`Request::copy`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Duplicate;

/// The operation of [`Request::transpose`].
#[derive(Clone, Debug)]
pub struct Transpose {
    axes: Option<Vec<isize>>,
}

impl<'a> Request<'a, Duplicate> {
    /// A copy of `a`. In `a`'s own type, and with no steps, the bits are kept. Otherwise each element is rounded once.
    pub fn copy(a: impl Into<Input<'a>>) -> Self {
        Self::new(Duplicate, [a.into()])
    }
}

impl<'a> Request<'a, Transpose> {
    /// `aᵀ`, with its elements really moved. More than two axes need [`Self::axes`].
    pub fn transpose(a: impl Into<Input<'a>>) -> Self {
        Self::new(Transpose { axes: None }, [a.into()])
    }

    /// The axes of the result, which must be a rotation of the input's, such as `[1, 2, 0]`.
    pub fn axes(mut self, axes: impl IntoIterator<Item = isize>) -> Self {
        self.operation.axes = Some(axes.into_iter().collect());
        self
    }
}

impl Engine {
    /// `output = input`. Into its own element type, the bits are kept. Into another, which must be a float, each element
    /// is rounded once.
    ///
    /// ```
    /// use tiled::{Engine, Input, View, ViewMut};
    ///
    /// let (pixels, mut scaled) = ([0u8, 51, 255], [0.0f32; 3]);
    /// let input = Input::from(View::new(&pixels, 1, 3)?).divide(View::new(&[255.0], 1, 1)?);
    /// Engine::builder().open()?.copy(input, ViewMut::new(&mut scaled, 1, 3)?)?;
    /// assert_eq!(scaled, [0.0, 0.2, 1.0]);
    /// # Ok::<(), tiled::Error>(())
    /// ```
    pub fn copy<'a>(&self, input: impl Into<Input<'a>>, output: impl Into<ViewMut<'a>>) -> Result<Report> {
        self.run(Request::copy(input).output(output))
    }

    /// `output = inputᵀ`. With one element type on both sides, whichever it is, the bits are kept; else as [`Self::copy`].
    ///
    /// ```
    /// use tiled::{Engine, View, ViewMut};
    ///
    /// let mut transposed = [0; 6];
    /// let engine = Engine::builder().open()?;
    /// engine.transpose(View::new(&[1, 2, 3, 4, 5, 6], 2, 3)?, ViewMut::new(&mut transposed, 3, 2)?)?;
    /// assert_eq!(transposed, [1, 4, 2, 5, 3, 6]);
    /// # Ok::<(), tiled::Error>(())
    /// ```
    pub fn transpose<'a>(&self, input: impl Into<Input<'a>>, output: impl Into<ViewMut<'a>>) -> Result<Report> {
        self.run(Request::transpose(input).output(output))
    }

    /// A copy of a matrix in device memory. It is the caller's, and does not count towards the device budget.
    ///
    /// A dry run copies nothing, so the elements are then undefined.
    ///
    /// ```
    /// use tiled::{Engine, View};
    ///
    /// let engine = Engine::builder().open()?;
    /// let a = engine.resident(View::new(&[1.0, 2.0, 3.0, 4.0], 2, 2)?)?;
    /// let mut square = engine.resident(a.view())?;
    /// assert_eq!(engine.matmul(a.view(), a.view(), square.view_mut())?.bytes_uploaded, 0);
    /// assert_eq!(square.view().to_vec::<f64>()?, [7.0, 10.0, 15.0, 22.0]);
    /// # Ok::<(), tiled::Error>(())
    /// ```
    pub fn resident<'a>(&self, matrix: impl Into<View<'a>>) -> Result<ResidentMatrix> {
        let matrix = matrix.into();
        let mut resident = ResidentMatrix::new(self.device(), matrix.dtype(), matrix.shape())?;
        self.copy(matrix, resident.view_mut())?;
        Ok(resident)
    }
}

impl Operation for Duplicate {
    fn arrange<'a>(&self, inputs: &[Input<'a>]) -> Result<Vec<Input<'a>>> {
        folding::fold(inputs, 1..folding::rank(inputs), Missing::Filled)
    }

    fn results(&self, inputs: &[Input]) -> Result<Vec<Expected>> {
        let (a, shape) = (&inputs[0], inputs[0].shape());
        Ok(vec![if a.has_steps() { Expected::floats(&shape, inputs) } else { Expected::new(&shape, a.dtype()) }])
    }

    fn run(&self, sequence: &mut Sequence, call: Call, outputs: Outputs) -> Result<()> {
        let a = sequence.measure(&call.inputs[0], Missing::Filled)?;
        let output = outputs.only(a.prepared().shape())?;
        sequence.run_pass(&[&a], Copying(a.prepared()), [output], 1.0)
    }
}

impl Operation for Transpose {
    fn arrange<'a>(&self, inputs: &[Input<'a>]) -> Result<Vec<Input<'a>>> {
        Duplicate.arrange(&[rotated(&inputs[0], self.axes.as_deref())?])
    }

    fn results(&self, inputs: &[Input]) -> Result<Vec<Expected>> {
        Duplicate.results(inputs)
    }

    fn run(&self, sequence: &mut Sequence, call: Call, outputs: Outputs) -> Result<()> {
        Duplicate.run(sequence, call, outputs)
    }
}

/// A rotation of the axes is the transpose of a folded matrix. No other order is.
fn rotated<'a>(a: &Input<'a>, axes: Option<&[isize]>) -> Result<Input<'a>> {
    let rank = a.axes();
    let refuse = |cause: String| {
        let error = Error::new(ErrorKind::Shape, format!("cannot transpose {}: {cause}", a.describe("A")));
        error.with_help(Advice::naming(
            "name each axis once, in a rotation of their order, as with ",
            Setting::Rotation { first: rank.min(1), rank },
            "",
        ))
    };
    let Some(axes) = axes else {
        return if rank <= 2 { Ok(a.clone().t()) } else { Err(refuse(format!("it has {rank} dimensions"))) };
    };
    let named = || axes.iter().map(|&axis| if axis < 0 { axis + rank as isize } else { axis });
    let rotation = |by: usize| (0..rank).map(move |axis| (axis + by) % rank);
    match (0..rank.max(1)).find(|&by| rotation(by).map(|axis| axis as isize).eq(named())) {
        Some(0) => Ok(a.clone()),
        Some(_) if rank == 2 => Ok(a.clone().t()),
        Some(by) => a.permuted(&rotation(by).collect::<Vec<_>>()),
        None => Err(refuse(format!("{axes:?} is not a rotation of its {rank} axes"))),
    }
}

/// The pass that writes a prepared input to its one output.
pub struct Copying<'a>(pub Prepared<'a>);

impl Copying<'_> {
    /// Whether the elements are only moved. Otherwise each one is computed in f64, and rounded once.
    fn keeps_bits(&self, output: View) -> bool {
        let Self(input) = self;
        input.is_plain() && input.elements.dtype() == output.dtype()
    }
}

// SAFETY: both kernels guard every access by the shapes of their tiles, and the devices get separate panels of the output.
unsafe impl<'a> Pass<'a> for Copying<'a> {
    fn plan(&self, machine: &Machine, mut operands: Operands<'a>, outputs: &[Writable<'a>]) -> Result<Job<'a>> {
        let (input, output) = (&self.0, outputs[0]);
        let keeps_bits = self.keeps_bits(*output);
        if !keeps_bits {
            checks::real([input.elements])?;
            input.check()?;
        }
        checks::output(*output, input.elements.shape(), keeps_bits.then(|| output.dtype()))?;

        // Kernels write along the stored rows. If those are the result's columns, the whole job is transposed.
        let (stored, flip) = output.as_stored();
        let port = PreparedPort::new(&mut operands, &input.transposed_if(flip));
        let ports = vec![Tiled { port, prepared_as: None }, operands.output(stored).into()];
        if keeps_bits {
            let kernel = machine.copy_kernel(port.elements.transposed, output.dtype().size());
            return tiling::job(machine, operands, ports, move |program, _, inputs, output| {
                program.launch(
                    kernel,
                    output.tile.shape(),
                    CopyArguments { input: inputs[0].elements.tile, output: output.tile },
                )
            });
        }
        tiling::job(machine, operands, ports, |program, _, inputs, output| inputs[0].apply(program, output))
    }

    fn divide(&self, outputs: &[Writable<'a>], shares: &Shares) -> Result<Option<Division<'a>>> {
        elementwise::divide(outputs[0], &[self.0.elements], shares, |part| Self(self.0.part(part)))
    }

    fn check(&self, outputs: &[Writable<'a>]) -> Result<Check<'a>> {
        let (input, output) = (&self.0, *outputs[0]);
        if !self.keeps_bits(output) {
            return elementwise::check_rounded(output, |patch| input.values(patch));
        }
        let expected = |patch| sample::bits(input.elements.part(patch));
        elementwise::check_elements(output, 0.0, sample::bits, expected, |found, expected| f64::from(found != expected))
    }
}
