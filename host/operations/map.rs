//! Combines two matrices element by element. A new operator takes a line in the list below, and an arm in its kernel.

use super::folding;
use crate::base::{Advice, Setting};
use crate::engine::{Call, Expected, Operation, Outputs, Sequence};
use crate::input::Missing;
use crate::pass::{Check, Division, Job, Operands, Pass, Prepared, PreparedPort, Shares, checks, elementwise, tiling};
use crate::pass::{sample::exact_sums, tiling::Tiled};
use crate::plan::Machine;
use crate::{DType, Error, ErrorKind, Result, View, Writable};
use crate::{Engine, Input, Report, Request, ViewMut};
use kernels::elementwise::map::{MAP, MapArguments, operator};

macro_rules! operators {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $code:ident, $on_cpu:expr;)*) => {
        /// What [`Engine::map`](crate::Engine::map) does with each pair of elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Operator {
            $($(#[$doc])* $variant,)*
        }

        impl Operator {
            pub(crate) const NAMED: &[(&str, Self)] = &[$(($name, Self::$variant)),*];

            fn code(self) -> u64 {
                match self { $(Self::$variant => operator::$code,)* }
            }

            fn on_cpu(self) -> fn(f64, f64) -> f64 {
                match self { $(Self::$variant => $on_cpu,)* }
            }
        }
    };
}

operators! {
    /// `a + b`
    Add = "add", ADD, |a, b| a + b;
    /// `a - b`
    Sub = "sub", SUB, |a, b| a - b;
    /// `a * b`
    Mul = "mul", MUL, |a, b| a * b;
    /// `a / b`
    Div = "div", DIV, |a, b| a / b;
}

/// The shape to which both are broadcast, if there is one.
pub fn broadcast_shape(a: View, b: View) -> Result<(usize, usize)> {
    let length = |x: usize, y: usize| if x == 1 { Some(y) } else { (y == 1 || y == x).then_some(x) };
    length(a.shape().0, b.shape().0).zip(length(a.shape().1, b.shape().1)).ok_or_else(|| {
        let cause = "along each axis, the lengths must be equal, or one of them 1";
        let error = Error::new(
            ErrorKind::Shape,
            format!("cannot combine {} with {}: {cause}", a.describe("A"), b.describe("B")),
        );
        match b.shape() == (1, a.shape().0) {
            true => error.with_help(Advice::naming(
                "a vector is taken as a row; for a column, make it n x 1, as with ",
                Setting::KeepDims,
                "",
            )),
            false => error,
        }
    })
}

/// The operation of [`Request::map`].
#[derive(Clone, Debug)]
pub struct Map(Operator);

impl<'a> Request<'a, Map> {
    /// `a` `operator` `b`, element by element. The two are broadcast as in NumPy.
    pub fn map(operator: Operator, a: impl Into<Input<'a>>, b: impl Into<Input<'a>>) -> Self {
        Self::new(Map(operator), [a.into(), b.into()])
    }
}

impl Engine {
    /// `output = a` `operator` `b`, element by element, into any float type. An axis of length 1 is broadcast, as in NumPy.
    ///
    /// ```
    /// use ndarray::{Array2, array};
    ///
    /// let (a, row, mut sum) = (array![[1, 2], [3, 4]], array![[0.5, -1.0]], Array2::<f64>::zeros((2, 2)));
    /// tiled::Engine::builder().open()?.map(tiled::Operator::Add, a.view(), row.view(), sum.view_mut())?;
    /// assert_eq!(sum, array![[1.5, 1.0], [3.5, 3.0]]);
    /// # Ok::<(), tiled::Error>(())
    /// ```
    pub fn map<'a>(
        &self,
        operator: Operator,
        a: impl Into<Input<'a>>,
        b: impl Into<Input<'a>>,
        output: impl Into<ViewMut<'a>>,
    ) -> Result<Report> {
        self.run(Request::map(operator, a, b).output(output))
    }
}

impl Operation for Map {
    fn arrange<'a>(&self, inputs: &[Input<'a>]) -> Result<Vec<Input<'a>>> {
        folding::fold(inputs, 1..folding::rank(inputs), Missing::Filled)
    }

    fn results(&self, inputs: &[Input]) -> Result<Vec<Expected>> {
        broadcast_shape(inputs[0].view(), inputs[1].view())?;
        Ok(vec![Expected::floats(&folding::broadcast(inputs), inputs)])
    }

    fn run(&self, sequence: &mut Sequence, call: Call, outputs: Outputs) -> Result<()> {
        let output = outputs.only(broadcast_shape(call.inputs[0].view(), call.inputs[1].view())?)?;
        let (a, b) =
            (sequence.measure(&call.inputs[0], Missing::Filled)?, sequence.measure(&call.inputs[1], Missing::Filled)?);
        sequence.run_pass(&[&a, &b], Mapping { operator: self.0, inputs: [a.prepared(), b.prepared()] }, [output], 1.0)
    }
}

/// The pass that combines two matrices element by element.
#[derive(Clone)]
pub struct Mapping<'a> {
    pub operator: Operator,
    pub inputs: [Prepared<'a>; 2],
}

// SAFETY: the kernel guards every access by the shapes of its tiles, and the devices get separate panels of the output.
unsafe impl<'a> Pass<'a> for Mapping<'a> {
    fn plan(&self, machine: &Machine, mut operands: Operands<'a>, outputs: &[Writable<'a>]) -> Result<Job<'a>> {
        let Self { operator, inputs: [ref a, ref b] } = *self;
        checks::real([a.elements, b.elements])?;
        checks::output(*outputs[0], broadcast_shape(a.elements, b.elements)?, None)?;
        let (stored, flip) = outputs[0].as_stored();
        let [left, right] = [a, b].map(|input| Tiled {
            port: PreparedPort::new(&mut operands, &input.transposed_if(flip)),
            prepared_as: input.has_steps().then_some(DType::F64),
        });
        let ports = vec![left, right, operands.output(stored).into()];
        tiling::job(machine, operands, ports, move |program, _, inputs, output| {
            let [a, b] = [inputs[0].elements, inputs[1].elements];
            let arguments = MapArguments {
                a: a.bytes(),
                a_format: a.format_code(),
                b: b.bytes(),
                b_format: b.format_code(),
                output: output.bytes(),
                output_format: output.format_code(),
                operator: operator.code(),
            };
            program.launch(MAP::instance(), output.shape(), arguments)
        })
    }

    fn divide(&self, outputs: &[Writable<'a>], shares: &Shares) -> Result<Option<Division<'a>>> {
        let on_part = |part| Self { inputs: self.inputs.each_ref().map(|input| input.broadcast_part(part)), ..*self };
        elementwise::divide(outputs[0], &self.inputs.each_ref().map(|input| input.elements), shares, on_part)
    }

    fn check(&self, outputs: &[Writable<'a>]) -> Result<Check<'a>> {
        let Self { operator, inputs: [ref a, ref b] } = *self;
        elementwise::check_rounded(*outputs[0], |patch| {
            let has_integers = [a, b].iter().any(|input| !input.elements.dtype().is_float());
            if matches!(operator, Operator::Add | Operator::Sub) && has_integers && a.is_plain() && b.is_plain() {
                return exact_sums(a.elements, b.elements, patch, if operator == Operator::Add { 1 } else { -1 });
            }
            let pairs = a.values(patch)?.into_iter().zip(b.values(patch)?);
            Ok(pairs.map(|(x, y)| operator.on_cpu()(x, y)).collect())
        })
    }
}
