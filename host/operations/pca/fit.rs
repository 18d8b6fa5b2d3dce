//! The passes of a PCA, and what the host does between them.
//!
//! | Method | Passes over the matrix |
//! |---|---|
//! | Gram, of few columns | the centred Gram matrix with the means. Its diagonal gives the deviations |
//! | the same, if the input's last step has centred it | the Gram matrix alone |
//! | the same, with other steps, missing values or squares out of range | the columns' statistics, then the Gram matrix |
//! | Gram, of few rows | the columns' statistics, the Gram matrix of the rows, then its eigenvectors times the matrix |
//! | iterative | the columns' statistics, then `Aᵀ(AQ)` until the residuals are small |
//!
//! A method that misses the tolerance in f32 starts again in f64. A Gram matrix holds the squares of the data, and so only
//! half of their digits. If it misses the tolerance in f64 too, the iterative method takes over.

use super::choice::{Choice, gram_width, padded_length};
use super::columns::{Columns, HOST_BYTES_PER_COLUMN, row};
use super::dense::{Dense, Matrix};
use super::eigen::{Eigenpairs, Solver};
use super::{Pca, check_host_memory, lanczos, numbers::Numbers, tall, verify, whitening_factor};
use crate::base::{Advice, Setting, abandonable, size};
use crate::engine::{Call, Sequence};
use crate::gemm::{Product, Syrk};
use crate::input::{Missing, safe_range};
use crate::operations::{copy::Copying, gram_matmul::GramProduct};
use crate::pass::Task;
use crate::pass::{FloatLimits, Prepared};
use crate::reduction::Reduction;
use crate::{Convergence, DType, Error, ErrorKind, Per, Precision, ResidentMatrix, Result, Statistic, View, ViewMut};
use faer::Mat;
use std::rc::Rc;

/// The shares of the remaining progress that each kind of pass stands for.
const MEASURING_SHARE: f64 = 0.45;
const GRAM_SHARE: f64 = 0.8;
const COPYING_SHARE: f64 = 0.1;
const ITERATION_SHARE: f64 = 0.25;
const SCORES_SHARE: f64 = 0.95;

/// Where the progress is once the components are known, if the scores are still to come.
const PROGRESS_BEFORE_SCORES: f64 = 0.75;

/// The place of the scores among the results.
const SCORES_RESULT: usize = 4;

/// `--verify` allows a residual of the tolerance plus so many default tolerances. The residual of a Gram matrix includes
/// an estimate of its rounding errors, which the true errors may exceed.
const VERIFY_MARGIN: f64 = 9.0;

/// The host memory for one element of the components, of which there are up to four copies at once.
const HOST_BYTES_PER_RESULT: usize = 4 * size_of::<f64>();

/// A Gram matrix is added up in f32 over at most so many terms.
const LONGEST_F32_SUM: f64 = 4096.0;

pub fn run(pca: &Pca, sequence: &mut Sequence, call: Call, mut outputs: Vec<ViewMut>) -> Result<()> {
    let input = sequence.measure(&call.inputs[0], Missing::KeptInColumns)?;
    let (a, arithmetic, precision) = (input.prepared(), call.arithmetic, sequence.precision.unwrap_or_default());
    let (choice, (rows, cols)) = (Choice::new(pca, &a, arithmetic, sequence)?, a.shape());
    let bytes_per_column = HOST_BYTES_PER_COLUMN + pca.count * HOST_BYTES_PER_RESULT;
    check_host_memory(a.elements, cols.saturating_mul(bytes_per_column))?;
    let default_tolerance = if arithmetic == DType::F64 { 1e-8 } else { 1e-4 };
    let tolerance = pca.tolerance.unwrap_or(default_tolerance);
    let end = if pca.scores { PROGRESS_BEFORE_SCORES } else { 1.0 };

    // The input's own steps may need statistics before any other pass can read the input.
    let (elements, passes) = (a.elements, input.passes().len());
    let done = if passes > 0 { MEASURING_SHARE * end } else { 0.0 };
    let room = if choice.uses_gram { choice.room_beside_gram_cache } else { choice.room_beside_cache };
    room.map(|room| sequence.keep(elements, room, arithmetic)).transpose()?;
    sequence.run(&input.passes(), done)?;
    let dense = Dense { sequence, is_on_device: choice.decomposes_on_device, passes, done, end };
    // A Gram matrix does not count a column's known values, which its deviation is taken over.
    let is_centred = input.is_centred() && !(pca.standardize && a.may_be_missing());
    let mut fit = Fit { pca, dense, a, is_centred, arithmetic, tolerance, measured: None, prepared_copy: None };
    let by_gram = choice.uses_gram.then(|| fit.in_f32_or_f64(Fit::by_gram)).transpose()?;
    let by_gram = by_gram.filter(|found| !fit.has_missed_tolerance(found));
    let iterates = by_gram.is_none();
    fit.dense.is_on_device = choice.iterates_on_device;
    let room = choice.room_beside_cache.filter(|_| iterates).or(room);
    let kept = room.map(|room| fit.dense.sequence.keep(elements, room, fit.arithmetic)).transpose()?;
    let mut found = by_gram.map_or_else(|| fit.in_f32_or_f64(|fit| fit.by_iterating(&choice)), Ok)?;
    fit.check_convergence(&found)?;

    let Found { columns, pairs } = &mut found;
    make_largest_elements_positive(&mut pairs.vectors);
    let prepared = columns.prepare(fit.a.clone());
    if pca.scores {
        let factor = |pair: usize| if pca.whiten { whitening_factor(pairs.values[pair]) } else { columns.unit };
        let factors: Vec<f64> = (0..pca.count).map(factor).collect();
        let mut weights = fit.dense.operand(fit.arithmetic, (cols, pca.count))?;
        fit.dense.scale(tall::view(pairs.vectors.as_ref()), [None, Some(&factors)], weights.view_mut())?;
        let samples = fit.prepared_copy.as_ref().map_or(prepared.clone(), |copy| copy.view().into());
        let scores = Product { factors: [samples, weights.view().into()], blend: None };
        fit.dense.end = 1.0;
        fit.dense.pass_over_data(scores, [outputs.remove(SCORES_RESULT)], SCORES_SHARE)?;
    }

    // The outputs may be anywhere and of any float type, so passes write them too.
    let Fit { dense: Dense { sequence, passes, .. }, arithmetic, .. } = fit;
    let variances: Vec<f64> = pairs.values.iter().map(|value| value * columns.unit * columns.unit).collect();
    let means = columns.means();
    let results =
        [tall::view(pairs.vectors.transpose()), row(&variances), row(&columns.shift), row(&columns.scale), row(&means)];
    let [dtype, variances_dtype] = [0, 1].map(|result| outputs[result].view().dtype());
    let copies = results.into_iter().zip(outputs).enumerate().map(|(number, (result, output))| {
        // A vector's output may be a row or a column.
        let result = result.transposed_if(number > 0 && output.view().shape() != result.shape());
        Task::new(Copying(result.into()), [output])
    });
    sequence.run(&copies.collect::<Vec<_>>(), 1.0)?;

    let (bound, roundoff) = (tolerance + VERIFY_MARGIN * default_tolerance, roundoff_of_factors(precision));
    let (count, deviations) = (pca.count.min(columns.rank(rows)), &columns.deviations);
    sequence.verify(|| verify::check(&prepared, deviations, pairs, count, bound, roundoff))?;

    let (method, is_dry) = (if choice.uses_gram { "gram" } else { "iterative" }, sequence.is_dry());
    let report = sequence.report();
    let cached = kept.map_or(String::new(), |bytes| format!(", with {} cached", size(bytes)));
    report.plan = format!("the {method} method{cached}, because {}", choice.reason);
    if iterates && choice.uses_gram {
        report.plan += "; then iterations in f64, to resolve the smallest variances";
    } else if arithmetic != call.arithmetic {
        report.plan += "; in f64, because f32 could not resolve the variances";
    }
    if variances[0] > FloatLimits::of(variances_dtype).largest {
        report
            .notices
            .push(format!("the largest variance is too large for {variances_dtype}, and is stored as infinity"));
    }
    let (residual, total_variance) = (pairs.residual, if is_dry { 0.0 } else { columns.total_variance() });
    report.convergence =
        Some(Convergence { method, arithmetic, passes, residual, converged: !is_dry, variances, total_variance });
    (report.shape, report.dtype) = (vec![pca.count, cols], dtype);
    Ok(())
}

struct Fit<'a, 's> {
    pca: &'a Pca,
    dense: Dense<'a, 's>,
    /// The input, through the cache if there is one.
    a: Prepared<'a>,
    /// Whether the columns' means are known to be 0, so that a Gram matrix tells all their statistics.
    is_centred: bool,
    /// The type of the passes' arithmetic, which widens to f64 when f32 proves too narrow.
    arithmetic: DType,
    tolerance: f64,
    /// The result of [`Self::measure`], which needs its pass only once.
    measured: Option<Rc<Columns>>,
    prepared_copy: Option<PreparedCopy>,
}

/// The input after all its steps, on the device and in the type of the arithmetic. Passes over it need no prologue.
struct PreparedCopy {
    /// The elements have the input's stored order, and each stored row is padded so that vectorized loads can read it.
    padded: ResidentMatrix,
    stored_cols: usize,
    is_transposed: bool,
}

impl PreparedCopy {
    fn new(dense: &mut Dense, a: &Prepared, dtype: DType) -> Result<Self> {
        let (stored, is_transposed) = a.elements.as_stored();
        let (stored_rows, stored_cols) = stored.shape();
        let mut padded = dense.sequence.matrix_on_device(dtype, (stored_rows, padded_length(stored_cols)))?;
        let output = padded.view_mut().slice(.., ..stored_cols);
        dense.pass_over_data(Copying(a.transposed_if(is_transposed)), [output], COPYING_SHARE)?;
        Ok(Self { padded, stored_cols, is_transposed })
    }

    fn view(&self) -> View<'_> {
        self.padded.view().slice(.., ..self.stored_cols).transposed_if(self.is_transposed)
    }
}

/// The outcome of one method.
struct Found {
    columns: Rc<Columns>,
    pairs: Eigenpairs,
}

impl Fit<'_, '_> {
    /// What turns a sum of squares into a variance.
    fn per_degree_of_freedom(&self) -> f64 {
        ((self.a.shape().0 - 1) as f64).recip()
    }

    fn widen_to_f64(&mut self) {
        self.arithmetic = DType::F64;
        self.dense.sequence.precision.take_if(|precision| *precision != Precision::Ozaki);
    }

    /// Runs a method, and runs it again in f64 if it misses the tolerance in f32.
    fn in_f32_or_f64(&mut self, method: impl Fn(&mut Self) -> Result<Found>) -> Result<Found> {
        if self.tolerance < f32::EPSILON.into() {
            self.widen_to_f64();
        }
        let found = method(self)?;
        if self.arithmetic == DType::F64 || !self.has_missed_tolerance(&found) {
            return Ok(found);
        }
        drop(found);
        self.widen_to_f64();
        method(self)
    }

    /// A dry run's residual is NaN, which misses no tolerance.
    fn has_missed_tolerance(&self, found: &Found) -> bool {
        found.pairs.residual > self.tolerance
    }

    fn check_convergence(&self, found: &Found) -> Result<()> {
        let Self { dense: Dense { passes, .. }, tolerance, .. } = self;
        let name = self.a.elements.describe("the matrix");
        if self.has_missed_tolerance(found) {
            // The tolerance that the message names must be enough, so its last digit is rounded up.
            let reached = 1.05 * found.pairs.residual;
            let cause =
                format!("after {passes} passes it has reached a tolerance of {reached:.1e}, not {tolerance:.1e}");
            let error = Error::new(ErrorKind::Convergence, format!("the PCA of {name} did not converge: {cause}"));
            return Err(error.with_help("allow a larger tolerance"));
        }
        let Some(col) = found.columns.lost_column(&found.pairs) else { return Ok(()) };
        let cause = format!("column {col} is lost in the rounding errors of much larger columns");
        let message = format!("cannot resolve {} components of {name}: {cause}", self.pca.count);
        let advice = Advice::naming("give all columns one scale with ", Setting::Standardize, ", or ask for fewer");
        Err(Error::new(ErrorKind::Convergence, message).with_help(advice))
    }

    /// Takes the columns' statistics, in a pass of their own.
    fn measure(&mut self) -> Result<Rc<Columns>> {
        if let Some(columns) = &self.measured {
            return Ok(columns.clone());
        }
        let (rows, cols) = self.a.shape();
        let statistics = [Statistic::Mean, Statistic::MeanRemainder, Statistic::Std, Statistic::Count];
        let mut found = statistics.map(|_| vec![1.0; cols]);
        let outputs: Vec<_> = found.iter_mut().map(|row| ViewMut::new(row, 1, cols)).collect::<Result<_>>()?;
        self.dense.pass_over_data(
            Reduction::new(self.a.clone(), Per::Column, statistics.into(), 0),
            outputs,
            MEASURING_SHARE,
        )?;

        let [mean, remainder, spreads, known] = &mut found;
        for col in 0..cols {
            known[col] /= rows as f64;
            if known[col] == 0.0 {
                (mean[col], remainder[col], spreads[col]) = (0.0, 0.0, 0.0);
            } else if !self.pca.center {
                (spreads[col], known[col]) = (mean[col].hypot(spreads[col] * known[col].sqrt()), 1.0);
            }
        }
        let columns = Columns::new(self.pca, &self.a, found)?;
        if !columns.suit_f32 {
            self.widen_to_f64();
        }
        Ok(self.measured.insert(Rc::new(columns)).clone())
    }

    fn solver(&self, columns: &Columns, width: usize, dtype: DType) -> Solver {
        let (&Pca { count, seed, .. }, tolerance) = (self.pca, self.tolerance);
        let (rank, roundoff) = (columns.rank(self.a.shape().0), FloatLimits::of(dtype).rounding);
        Solver { count, rank, width, tolerance, roundoff, gram_error: None, is_last_resort: false, seed }
    }

    fn by_gram(&mut self) -> Result<Found> {
        let (rows, cols) = self.a.shape();
        let order = rows.min(cols);
        let squares = order.saturating_mul(order).saturating_mul(self.arithmetic.size() + size_of::<f64>());
        let bytes = squares.saturating_add(lanczos::host_bytes(order, gram_width(order, self.pca.count)));
        check_host_memory(self.a.elements, bytes)
            .map_err(|error| error.with_help("the iterative method needs no Gram matrix"))?;
        if cols <= rows
            && (self.a.is_plain() || self.is_centred)
            && self.measured.is_none()
            && let Some(found) = self.by_gram_in_one_pass()?
        {
            return Ok(found);
        }
        let columns = self.measure()?;
        let (shorter_side, dtype) = (columns.prepare(self.a.clone()).transposed_if(cols > rows), self.arithmetic);
        let mut gram = self.dense.operand(dtype, (order, order))?;
        self.dense.pass_over_data(Syrk { a: shorter_side.clone(), centers: false }, [gram.view_mut()], GRAM_SHARE)?;
        let mut found = self.decompose(columns.clone(), gram, vec![1.0; order], vec![0.0; order])?;
        if cols <= rows || self.has_missed_tolerance(&found) {
            return Ok(found);
        }

        // The eigenvectors are combinations of the rows, and the components are those combinations.
        let mut weights = self.dense.operand(dtype, (rows, self.pca.count))?;
        self.dense.copy(tall::view(found.pairs.vectors.as_ref()), weights.view_mut())?;
        let mut directions = Numbers::zeros(dtype, (cols, self.pca.count))?;
        let product = Product { factors: [shorter_side, weights.view().into()], blend: None };
        self.dense.pass_over_data(product, [directions.view_mut()], GRAM_SHARE)?;
        self.dense.free([weights]);
        check_host_memory(self.a.elements, cols * self.pca.count * HOST_BYTES_PER_RESULT)?;
        // The directions are orthogonal already, except for those beyond the rank, which are only rounding errors.
        let count = self.pca.count;
        let orthonormalize = move || Mat::from_fn(cols, count, tall::elements(directions.view())).qr().compute_thin_Q();
        found.pairs.vectors = abandonable(orthonormalize, || self.dense.sequence.poll())?;
        Ok(found)
    }

    /// Takes the columns' statistics from their Gram matrix. It finds nothing if squares have overflowed or underflowed.
    fn by_gram_in_one_pass(&mut self) -> Result<Option<Found>> {
        let ((rows, cols), centers, dtype) = (self.a.shape(), self.pca.center, self.arithmetic);
        let (mut gram, mut mean) = (self.dense.operand(dtype, (cols, cols))?, vec![0.0f64; 2 * cols]);
        let means = Some(ViewMut::new(&mut mean, 2, cols)?).filter(|_| !self.is_centred);
        let syrk = Syrk { a: self.a.clone(), centers: means.is_some() };
        self.dense.pass_over_data(syrk, [gram.view_mut()].into_iter().chain(means), GRAM_SHARE)?;

        // The fit needs the means even if it does not centre. Their squares are then added to the Gram matrix again.
        let (remainder, safe) = (mean.split_off(cols), safe_range(dtype));
        let offsets: Vec<f64> = (0..cols).map(|col| if centers { 0.0 } else { mean[col] + remainder[col] }).collect();
        let squares = self.dense.diagonal(gram.view())?;
        let spread = |col: usize| (squares[col] / rows as f64).sqrt().hypot(offsets[col]);
        let spreads: Vec<f64> = (0..cols).map(spread).collect();
        if spreads.iter().any(|spread| *spread != 0.0 && !safe.contains(spread)) {
            self.dense.free([gram]);
            return Ok(None);
        }
        // A spread of 0 may also come from numbers so tiny that their squares vanish. Such a column matters only if it is
        // to be standardised, or if the other columns are too few for the components.
        let constant: Vec<usize> = (0..cols).filter(|&col| spreads[col] == 0.0).collect();
        let may_be_tiny = (self.is_centred || matches!(self.a.elements.dtype(), DType::F64 | DType::F32 | DType::BF16))
            && constant.iter().any(|&col| mean[col].abs() < *safe.start());
        let would_matter = self.pca.standardize || self.pca.count + constant.len() > cols;
        let columns = match may_be_tiny && would_matter && !self.dense.sequence.is_dry() {
            true => self.measure()?,
            false => Rc::new(Columns::new(self.pca, &self.a, [mean, remainder, spreads, vec![1.0; cols]])?),
        };
        if constant.iter().any(|&col| columns.deviations[col] > 0.0) {
            self.dense.free([gram]);
            return Ok(None);
        }
        let factors = (0..cols).map(|col| columns.divisor(col).recip()).collect();
        self.decompose(columns, gram, factors, offsets).map(Some)
    }

    /// Finds the eigenpairs of a Gram matrix, once each column of the data has had its offset added, and has been multiplied
    /// by its factor. Only a centred column may have an offset.
    fn decompose(&mut self, columns: Rc<Columns>, gram: Matrix, factors: Vec<f64>, offsets: Vec<f64>) -> Result<Found> {
        let ((rows, cols), order, dtype) = (self.a.shape(), factors.len(), gram.view().dtype());
        if self.dense.sequence.is_dry() {
            return Ok(Found { columns, pairs: self.unknown_pairs(order) });
        }
        let solver = self.solver(&columns, gram_width(order, self.pca.count), DType::F64);
        let per_degree_of_freedom = self.per_degree_of_freedom();
        let mut covariance = self.dense.matrix((order, order))?;
        let fill = |dense: &mut Dense, covariance: &mut Matrix, factors: &[f64], weight: f64| {
            let weighted: Vec<f64> = factors.iter().map(|factor| factor * weight).collect();
            dense.scale(gram.view(), [Some(factors), Some(&weighted)], covariance.view_mut())?;
            if offsets.iter().any(|&offset| offset != 0.0) {
                let left: Vec<f64> = (0..order).map(|i| offsets[i] * factors[i]).collect();
                let right: Vec<f64> = (0..order).map(|j| -(rows as f64) * offsets[j] * weighted[j]).collect();
                dense.subtract_product(covariance.view_mut(), row(&left).t(), row(&right))?;
            }
            Result::Ok(())
        };

        // The matrix first holds the columns' correlations, which tell how large its rounding errors are.
        let squares = self.dense.diagonal(gram.view())?;
        let lengths: Vec<f64> = (0..order).map(|i| (squares[i] + rows as f64 * offsets[i].powi(2)).sqrt()).collect();
        let reciprocals: Vec<f64> =
            lengths.iter().map(|&length| if length > 0.0 { length.recip() } else { 0.0 }).collect();
        fill(&mut self.dense, &mut covariance, &reciprocals, 1.0)?;
        let correlation = self.dense.norms(covariance.view())?.into_iter().fold(0.0, f64::max);
        let gram_error = Some(gram_error(correlation, dtype, rows.max(cols)));
        fill(&mut self.dense, &mut covariance, &factors, per_degree_of_freedom)?;
        self.dense.free([gram]);

        let scales = (0..order).map(|i| lengths[i] * factors[i] * per_degree_of_freedom.sqrt()).collect();
        let mut multiply =
            |dense: &mut Dense, block: View, image: ViewMut| dense.set_product(image, covariance.view(), block);
        let pairs =
            Solver { gram_error, ..solver }.solve(&mut self.dense, scales, Some(covariance.view()), &mut multiply)?;
        self.dense.free([covariance]);
        Ok(Found { columns, pairs })
    }

    fn by_iterating(&mut self, choice: &Choice) -> Result<Found> {
        let (rows, cols) = self.a.shape();
        let width = lanczos::block_width(cols, self.pca.count).min(rows);
        let columns = self.measure()?;
        check_host_memory(self.a.elements, lanczos::host_bytes(cols, width))?;
        let (mut a, dtype, factor) = (columns.prepare(self.a.clone()), self.arithmetic, self.per_degree_of_freedom());
        let solver = Solver { is_last_resort: dtype == DType::F64, ..self.solver(&columns, width, dtype) };
        self.dense.free(self.prepared_copy.take().map(|copy| Matrix::OnDevice(copy.padded)));
        if choice.copies(&a, dtype, width) {
            a = self.prepared_copy.insert(PreparedCopy::new(&mut self.dense, &a, dtype)?).view().into();
        }
        let (mut q, mut product) =
            (self.dense.operand(dtype, (cols, width))?, self.dense.operand(dtype, (cols, width))?);
        let pass = |dense: &mut Dense, q: View, product: ViewMut| {
            dense.pass_over_data(GramProduct { a: a.clone(), q: q.into() }, [product], ITERATION_SHARE)
        };
        if self.dense.sequence.is_dry() {
            (0..choice.products).try_for_each(|_| pass(&mut self.dense, q.view(), product.view_mut()))?;
            return Ok(Found { columns: columns.clone(), pairs: self.unknown_pairs(cols) });
        }
        let mut multiply = |dense: &mut Dense, block: View, image: ViewMut| {
            let (_, count) = block.shape();
            dense.copy(block, q.view_mut().slice(.., ..count))?;
            pass(dense, q.view().slice(.., ..count), product.view_mut().slice(.., ..count))?;
            dense.scale(product.view().slice(.., ..count), [None, Some(&[factor])], image)
        };
        let pairs = solver.solve(&mut self.dense, columns.deviations.clone(), None, &mut multiply)?;
        self.dense.free([q, product]);
        Ok(Found { columns: columns.clone(), pairs })
    }

    /// What a dry run goes on with.
    fn unknown_pairs(&self, order: usize) -> Eigenpairs {
        let count = self.pca.count;
        Eigenpairs { values: vec![0.0; count], vectors: Mat::zeros(order, count), residual: f64::NAN, noise: None }
    }
}

/// Estimates the norm of the rounding errors in a Gram matrix, once it is scaled to a diagonal of ones. Each of its
/// elements is a sum of so many `terms` in `dtype`, and `correlation` is the largest norm of any scaled column.
///
/// The errors of a sum add up like a random walk, in steps that are relative to the sum so far. So they are largest on the
/// diagonal and between correlated columns, and the errors of separate partial sums partly cancel.
fn gram_error(correlation: f64, dtype: DType, terms: usize) -> f64 {
    let terms = terms as f64;
    let in_one_sum = if dtype == DType::F64 { terms } else { terms.min(LONGEST_F32_SUM) };
    let roundings = 0.5 * in_one_sum.sqrt() + correlation * (1.0 + 0.25 * in_one_sum / terms.sqrt());
    roundings * FloatLimits::of(dtype).rounding
}

/// The unit roundoff of the data, as the caller allows the products to see them.
fn roundoff_of_factors(precision: Precision) -> f64 {
    // tf32 has as many digits as f16.
    let dtype = match precision {
        Precision::Tf32 => DType::F16,
        Precision::Bf16 => DType::BF16,
        _ => DType::F64,
    };
    FloatLimits::of(dtype).rounding
}

fn make_largest_elements_positive(vectors: &mut Mat<f64>) {
    tall::for_each_column(vectors, &|_, vector| {
        let larger = |largest: f64, &element: &f64| if element.abs() > largest.abs() { element } else { largest };
        if vector.iter().fold(0.0, larger) < 0.0 {
            vector.iter_mut().for_each(|element| *element = -*element);
        }
    });
}
