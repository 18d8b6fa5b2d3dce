//! Chooses the first centres.
//!
//! k-means++ would need a pass over the matrix for each centre. Here one pass serves for many centres:
//!
//! ```text
//! until there are k centres:
//!     a pass measures each row's distance from the centres that are new since the last pass
//!     draw pools of rows by those distances, and choose centres within each pool, as long as the distances are not stale
//! ```
//!
//! The distances are stale when the [potential](super::seeding) has fallen to an eighth. So the number of passes depends
//! on how far the potential falls in all, and not on k.

use super::assignment::{Assigned, Assignment};
use super::fit::Fit;
use super::seeding::{Pool, Potential};
use super::{KMeans, KMeansInit, zeros};
use crate::base::{on_all_cores, try_filled};
use crate::gemm::Product;
use crate::pass::{Task, values};
use crate::{Error, ErrorKind, Input, Result, View, ViewMut};
use fastrand::Rng;
use rayon::prelude::*;
use std::collections::BTreeSet;

/// A pool has this many rows for each centre, within the limits that follow.
const POOL_ROWS_PER_CENTRE: usize = 16;
const SMALLEST_POOL: usize = 1024;
const LARGEST_POOL: usize = 4096;

/// At most this share of a pool's rows become centres, so that the others can still tell a good centre from a bad one.
const MOST_CENTRES_PER_POOL: usize = LARGEST_POOL / 4;

/// Under the cosine, the first centre is drawn again while it is a row of zeros, but at most this often.
const MOST_FIRST_DRAWS: usize = 1000;

/// The share of the remaining progress that one pass of the start stands for.
const SHARE_OF_A_PASS: f64 = 0.03;

/// Returns the first centres, row by row.
pub fn first_centres(fit: &mut Fit, kmeans: &KMeans, given: Option<&Input>) -> Result<Vec<f64>> {
    let (k, mut random) = (kmeans.k, Rng::with_seed(kmeans.seed));
    if fit.sequence.is_dry() {
        let centres = try_filled(0.0, k * fit.rows.cols())?;
        if given.is_none() && kmeans.init == KMeansInit::PlusPlus {
            fit.measure(View::new(&centres, k, fit.rows.cols())?, SHARE_OF_A_PASS)?;
        }
        return Ok(centres);
    }
    match (given, kmeans.init) {
        (Some(given), _) => finite_values(given),
        (None, KMeansInit::Random) => fit.gather_finite(&different_rows(k, fit.rows.count(), &mut random)),
        (None, KMeansInit::PlusPlus) => plus_plus(fit, k, &mut random),
    }
}

fn finite_values(given: &Input) -> Result<Vec<f64>> {
    let (centres, (_, cols)) = (values(given.view())?, given.view().shape());
    let Some(index) = centres.iter().position(|element| !element.is_finite()) else { return Ok(centres) };
    let (name, row, col) = (given.describe("the first centres"), index / cols, index % cols);
    Err(Error::new(
        ErrorKind::Input,
        format!("cannot start from {name}: row {row} holds {} in column {col}", centres[index]),
    ))
}

/// Floyd's algorithm for a sample without replacement.
fn different_rows(count: usize, rows: usize, random: &mut Rng) -> Vec<usize> {
    let mut chosen = BTreeSet::new();
    for last in rows - count..rows {
        if !chosen.insert(random.usize(..=last)) {
            chosen.insert(last);
        }
    }
    chosen.into_iter().collect()
}

fn plus_plus(fit: &mut Fit, k: usize, random: &mut Rng) -> Result<Vec<f64>> {
    let (rows, cols) = (fit.rows.clone(), fit.rows.cols());
    let mut centres = try_filled(0.0, k * cols)?;
    for _ in 0..MOST_FIRST_DRAWS {
        centres[..cols].copy_from_slice(&fit.gather_finite(&[random.usize(..rows.count())])?);
        if rows.can_be_centre(&centres[..cols]) {
            break;
        }
    }
    let pool_size = (POOL_ROWS_PER_CENTRE * k).clamp(SMALLEST_POOL, LARGEST_POOL).min(rows.count());
    let mut start = Start { fit, k, centres, chosen: 1, measured: 0, pool_size, gram: Vec::new(), random };
    let mut distances = Vec::new();
    while start.chosen < k {
        let potential = Potential::new(start.measure(distances)?);
        if potential.unit == 0.0 {
            // Every row lies on a centre. The other centres repeat the first, and will stay without rows.
            (start.chosen..k).for_each(|centre| start.centres.copy_within(..cols, centre * cols));
            break;
        }
        let mut unfit = Vec::new();
        while start.chosen < k && start.choose_from_a_pool(&potential, &mut unfit)? {}
        distances = potential.distances;
        unfit.into_iter().for_each(|row| distances[row] = 0.0);
    }
    Ok(start.centres)
}

/// The state of k-means++.
struct Start<'a, 'f, 's> {
    fit: &'a mut Fit<'f, 's>,
    k: usize,
    /// Has room for k centres, of which the first `chosen` are known. The last pass saw the first `measured`.
    centres: Vec<f64>,
    chosen: usize,
    measured: usize,
    pool_size: usize,
    /// Room for the dot products of a pool's rows.
    gram: Vec<f64>,
    random: &'a mut Rng,
}

impl Start<'_, '_, '_> {
    /// Each row's distance from its nearest centre. One pass measures the distances from the new centres. `earlier` has
    /// the distances from the older centres, and is empty before the first pass.
    fn measure(&mut self, earlier: Vec<f64>) -> Result<Vec<f64>> {
        if self.measured == self.chosen {
            return Ok(earlier);
        }
        let centres = View::new(&self.centres, self.k, self.fit.rows.cols())?.slice(self.measured..self.chosen, ..);
        let (mut distances, rows) = (self.fit.distances_from(centres, SHARE_OF_A_PASS)?, &self.fit.rows);
        let lower = |(row, distance): (usize, &mut f64)| {
            *distance = rows.euclidean(*distance).min(earlier.get(row).copied().unwrap_or(f64::INFINITY));
        };
        on_all_cores(|| distances.par_iter_mut().enumerate().for_each(lower));
        self.measured = self.chosen;
        Ok(distances)
    }

    /// Draws a pool, and chooses centres from it. Returns false if the potential has become stale. The pool's rows that
    /// cannot be centres are added to `unfit`.
    fn choose_from_a_pool(&mut self, potential: &Potential, unfit: &mut Vec<usize>) -> Result<bool> {
        let (rows, cols) = (self.fit.rows.clone(), self.fit.rows.cols());
        let (numbers, weights) = potential.draw(self.pool_size, self.random);
        let elements = self.fit.gather(&numbers)?;
        let squares = numbers.iter().map(|&row| potential.square(potential.distances[row])).collect();
        let mut pool = Pool { weights, squares, first_potential: 0.0 };
        pool.first_potential = pool.potential();

        let from_new_centres = self.distances_from_new_centres(&elements)?;
        for (index, row) in elements.chunks(cols).enumerate() {
            let is_fit = rows.can_be_centre(row);
            let distance = if is_fit { rows.euclidean(from_new_centres[index]) } else { 0.0 };
            pool.squares[index] = pool.squares[index].min(potential.square(distance));
            unfit.extend((!is_fit).then_some(numbers[index]));
        }
        if !pool.stands_for_matrix() {
            return Ok(false);
        }
        self.multiply(&elements, potential.unit)?;
        // This is scikit-learn's number of candidates.
        let (most, trials) = ((self.k - self.chosen).min(MOST_CENTRES_PER_POOL), 2 + (self.k as f64).ln() as usize);
        for index in pool.choose(&self.gram, most, trials, self.random) {
            self.centres[self.chosen * cols..][..cols].copy_from_slice(&elements[index * cols..][..cols]);
            self.chosen += 1;
        }
        Ok(true)
    }

    /// The distance of each row of a pool from the nearest of the centres that the last pass did not see.
    fn distances_from_new_centres(&mut self, pool: &[f64]) -> Result<Vec<f64>> {
        let (cols, metric) = (self.fit.rows.cols(), self.fit.rows.metric);
        let size = pool.len() / cols;
        let (mut labels, mut distances, mut total) = (vec![0i64; size], vec![f64::INFINITY; size], [0.0]);
        if self.measured < self.chosen {
            let centres = View::new(&self.centres, self.k, cols)?.slice(self.measured..self.chosen, ..);
            let outputs = Assigned {
                labels: ViewMut::new(&mut labels, size, 1)?.into(),
                distances: ViewMut::new(&mut distances, size, 1)?.into(),
                total: ViewMut::new(&mut total, 1, 1)?.into(),
                clusters: None,
            };
            let assignment = Assignment::new(View::new(pool, size, cols)?.into(), centres, metric);
            self.fit.run(Task::writing(assignment, outputs.list()), 0.0)?;
        }
        Ok(distances)
    }

    /// Fills `gram` for a pool, on the device. The rows first lose the pool's first row, so that a large mean does no harm.
    fn multiply(&mut self, pool: &[f64], unit: f64) -> Result<()> {
        let cols = self.fit.rows.cols();
        let (size, mut shifted) = (pool.len() / cols, zeros::<f64>((pool.len() / cols, cols))?);
        let firsts = pool[..cols].iter().cycle();
        shifted
            .iter_mut()
            .zip(pool.iter().zip(firsts))
            .for_each(|(to, (element, first))| *to = (element - first) / unit);
        if self.gram.is_empty() {
            self.gram = try_filled(0.0, self.pool_size * self.pool_size)?;
        }
        let shifted = View::from(shifted.view());
        let product = Product { factors: [shifted.into(), shifted.t().into()], blend: None };
        self.fit.run(Task::new(product, [ViewMut::new(&mut self.gram[..size * size], size, size)?]), 0.0)
    }
}
