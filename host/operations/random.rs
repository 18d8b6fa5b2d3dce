//! A matrix of standard normal numbers, which is made on the device tile by tile.

use crate::engine::{Call, Expected, Operation, Outputs, Sequence};
use crate::matrix::Rect;
use crate::pass::operands::TypedTile;
use crate::pass::{Check, Division, Job, Operands, Pass, Shares, elementwise, sample, tiling};
use crate::plan::{Machine, Program};
use crate::{DType, Error, ErrorKind, Result, Writable};
use crate::{Engine, Input, Report, Request, ViewMut};
use kernels::random::normal::{RANDOM_NORMAL, RandomNormalArguments, normal};

/// The operation of [`Request::random`].
#[derive(Clone, Debug)]
pub struct Random {
    shape: Vec<usize>,
    seed: u64,
}

impl Request<'_, Random> {
    /// Standard normal numbers, in f32 by default. They depend on the seed and the shape alone.
    pub fn random(shape: &[usize], seed: u64) -> Self {
        Self::new(Random { shape: shape.into(), seed }, [])
    }
}

impl Engine {
    /// Fills an f32 or f64 matrix with standard normal numbers. They depend on the seed and the shape alone.
    ///
    /// ```
    /// let engine = tiled::Engine::builder().open()?;
    /// let mut noise = engine.pinned::<f32>(100, 100)?;
    /// engine.random(7, noise.view_mut())?;
    /// assert!(noise.as_slice().iter().sum::<f32>().abs() < 500.0);
    /// # Ok::<(), tiled::Error>(())
    /// ```
    pub fn random<'a>(&self, seed: u64, output: impl Into<ViewMut<'a>>) -> Result<Report> {
        let output = output.into();
        let (rows, cols) = output.view().shape();
        self.run(Request::random(&[rows, cols], seed).output(output))
    }
}

impl Operation for Random {
    fn results(&self, _: &[Input]) -> Result<Vec<Expected>> {
        if self.shape.len() > 2 {
            return Err(Error::new(
                ErrorKind::Shape,
                format!("{:?} is not a shape of at most 2 dimensions", self.shape),
            ));
        }
        Ok(vec![Expected::new(&self.shape, DType::F32)])
    }

    fn run(&self, sequence: &mut Sequence, _: Call, outputs: Outputs) -> Result<()> {
        let drawing = Drawing { seed: self.seed, first: 0, cols: self.shape.last().copied().unwrap_or(1) };
        sequence.run_pass(&[], drawing, outputs.views()?, 1.0)
    }
}

/// The pass that fills its output with a part of a random matrix. Each element depends only on the seed and on its own
/// number, which counts the elements of the whole matrix row by row.
#[derive(Clone, Copy)]
pub struct Drawing {
    pub seed: u64,
    /// The number of the output's first element.
    pub first: usize,
    /// The columns of the whole matrix.
    pub cols: usize,
}

impl Drawing {
    fn number(self, (row, col): (usize, usize)) -> usize {
        self.first + row * self.cols + col
    }

    /// Fills a tile of f32 or f64, whose first element lies at `corner` in the output.
    pub fn fill(self, program: &mut Program, tile: TypedTile, corner: (usize, usize)) -> Result<()> {
        let kernel = match tile.dtype {
            DType::F64 => RANDOM_NORMAL::<f64>::instance(),
            _ => RANDOM_NORMAL::<f32>::instance(),
        };
        let (row_stride, col_stride) = if tile.transposed { (1, self.cols as u64) } else { (self.cols as u64, 1) };
        let (output, seed, first) = (tile.tile, self.seed, self.number(corner) as u64);
        program.launch(kernel, output.shape(), RandomNormalArguments { output, seed, first, row_stride, col_stride })
    }
}

// SAFETY: the kernel guards every write by the shape of its tile, and the devices get separate panels of the output.
unsafe impl<'a> Pass<'a> for Drawing {
    fn plan(&self, machine: &Machine, mut operands: Operands<'a>, outputs: &[Writable<'a>]) -> Result<Job<'a>> {
        let (drawing, (stored, is_by_columns)) = (*self, outputs[0].as_stored());
        let dtype = stored.dtype();
        if !matches!(dtype, DType::F32 | DType::F64) {
            return Err(Error::new(ErrorKind::Input, format!("random numbers are f32 or f64, not {dtype}")));
        }
        let ports = vec![operands.output(stored)];
        tiling::job(machine, operands, ports, move |program, tile, _, output| {
            let Rect { top, left, .. } = tile.transposed_if(is_by_columns);
            drawing.fill(program, TypedTile { transposed: is_by_columns, ..output }, (top, left))
        })
    }

    fn divide(&self, outputs: &[Writable<'a>], shares: &Shares) -> Result<Option<Division<'a>>> {
        elementwise::divide(outputs[0], &[], shares, |part| Self { first: self.number((part.top, part.left)), ..*self })
    }

    fn check(&self, outputs: &[Writable<'a>]) -> Result<Check<'a>> {
        let output = *outputs[0];
        let rounded = |value: f64| if output.dtype() == DType::F32 { f64::from(value as f32) } else { value };
        let drawn = |position| rounded(normal(self.seed, self.number(position) as u64));
        let expected = |patch: Rect| Ok(patch.positions().map(drawn).collect());
        elementwise::check_elements(output, 0.0, sample::values, expected, |found, expected| (found - expected).abs())
    }
}
