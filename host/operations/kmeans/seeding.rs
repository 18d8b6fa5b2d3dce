//! Greedy k-means++ within a *pool*, which is a sample of the rows that stands for all of them.
//!
//! The *potential* is the sum of the rows' squared distances from their nearest centres. k-means++ draws each new centre
//! in proportion to its share of the potential. The greedy form draws a few candidates, and takes the one that lowers the
//! potential most. The pool is itself drawn in proportion to the potential, so a small cluster that lies far away is in it.

use crate::base::on_all_cores;
use fastrand::Rng;
use rayon::prelude::*;

/// A pool stands for the matrix until its potential has fallen to this share of what it was when the pool was drawn.
pub const LEAST_SHARE_OF_POTENTIAL: f64 = 1.0 / 8.0;

/// The rows whose potential is added up in advance, so that a draw need not go through all rows.
const ROWS_PER_BLOCK: usize = 256;

/// The distance of each row of the matrix from its nearest centre, as of the last pass.
pub struct Potential {
    pub distances: Vec<f64>,
    /// The largest distance. Squares are taken in this unit, which keeps them in range.
    pub unit: f64,
    /// The potential of the rows up to the end of each block.
    running_sums: Vec<f64>,
}

impl Potential {
    pub fn new(distances: Vec<f64>) -> Self {
        on_all_cores(|| {
            let unit = distances.par_iter().copied().reduce(|| 0.0, f64::max);
            let of_block = |block: &[f64]| block.iter().map(|distance| (distance / unit).powi(2)).sum::<f64>();
            let mut running_sums: Vec<f64> = distances.par_chunks(ROWS_PER_BLOCK).map(of_block).collect();
            (1..running_sums.len()).for_each(|block| running_sums[block] += running_sums[block - 1]);
            Self { distances, unit, running_sums }
        })
    }

    /// The square of a distance, in the potential's unit.
    pub fn square(&self, distance: f64) -> f64 {
        (distance / self.unit).powi(2)
    }

    /// Draws up to `size` different rows, in rising order. Each comes with its weight, which is in proportion to the number of
    /// rows that it stands for. The potential must not be 0.
    pub fn draw(&self, size: usize, random: &mut Rng) -> (Vec<usize>, Vec<f64>) {
        if self.distances.len() <= size {
            return (0..self.distances.len()).filter(|&row| self.distances[row] > 0.0).map(|row| (row, 1.0)).unzip();
        }
        // One draw from each of `size` equal strata of the potential misses less than independent draws would.
        let stratum = self.running_sums[self.running_sums.len() - 1] / size as f64;
        let row_at = |point: f64| {
            let block = self.running_sums.partition_point(|&sum| sum <= point);
            let (top, before) =
                (block * ROWS_PER_BLOCK, block.checked_sub(1).map_or(0.0, |last| self.running_sums[last]));
            let squares = self.distances.iter().skip(top).map(|&distance| self.square(distance));
            index_at(squares, point - before).map(|index| top + index)
        };
        let rows: Vec<usize> =
            (0..size).filter_map(|number| row_at((number as f64 + random.f64()) * stratum)).collect();
        let weighted = |same: &[usize]| (same[0], same.len() as f64 / self.square(self.distances[same[0]]));
        rows.chunk_by(usize::eq).map(weighted).unzip()
    }
}

/// The index of the share in which `point` lies, if the shares are laid end to end.
fn index_at(mut shares: impl Iterator<Item = f64>, mut point: f64) -> Option<usize> {
    shares.position(|share| {
        point -= share;
        point < 0.0
    })
}

/// The rows of a pool, with their weights.
pub struct Pool {
    pub weights: Vec<f64>,
    /// The squared distance of each row from its nearest centre.
    pub squares: Vec<f64>,
    /// The pool's potential when it was drawn.
    pub first_potential: f64,
}

impl Pool {
    pub fn potential(&self) -> f64 {
        self.shares().sum()
    }

    pub fn stands_for_matrix(&self) -> bool {
        self.stands_for_matrix_with(self.potential())
    }

    fn stands_for_matrix_with(&self, potential: f64) -> bool {
        potential > LEAST_SHARE_OF_POTENTIAL * self.first_potential
    }

    fn shares(&self) -> impl Iterator<Item = f64> {
        self.weights.iter().zip(&self.squares).map(|(weight, square)| weight * square)
    }

    /// Chooses up to `most` centres, each as the best of `trials` candidates. Returns their indices in the pool.
    ///
    /// `gram` holds the dot products of the pool's rows, from which their distances follow.
    pub fn choose(mut self, gram: &[f64], most: usize, trials: usize, random: &mut Rng) -> Vec<usize> {
        let (size, mut chosen) = (self.weights.len(), Vec::new());
        let distances = Distances { gram, lengths: (0..size).map(|row| gram[row * size + row]).collect() };
        // If more candidates will be drawn than there are rows, it pays to work out every row's gain now, on all the cores.
        let mut known_gains = match most * trials > size {
            true => on_all_cores(|| (0..size).into_par_iter().map(|row| self.gain(&distances, row)).collect()),
            false => vec![f64::INFINITY; size],
        };
        let mut running_sums = vec![0.0; size];
        while chosen.len() < most {
            let mut potential = 0.0;
            for (sum, share) in running_sums.iter_mut().zip(self.shares()) {
                potential += share;
                *sum = potential;
            }
            if !self.stands_for_matrix_with(potential) {
                break;
            }
            let points = (0..trials).map(|_| random.f64() * potential);
            let candidates = points.map(|point| running_sums.partition_point(|&sum| sum <= point));
            let candidates = candidates.filter(|&candidate| candidate < size).collect();
            let Some(best) = self.best_of(candidates, &distances, &mut known_gains) else { continue };
            self.squares.iter_mut().zip(distances.squares_from(best)).for_each(|(old, new)| *old = lowered(*old, new));
            chosen.push(best);
        }
        chosen
    }

    /// The candidate that has the highest [gain](Self::gain).
    ///
    /// A new centre never raises another row's gain. So a candidate is passed over if its last known gain is already too low.
    /// This is Minoux's *lazy greedy* method.
    fn best_of(&self, mut candidates: Vec<usize>, distances: &Distances, known_gains: &mut [f64]) -> Option<usize> {
        candidates.sort_by(|&a, &b| known_gains[b].total_cmp(&known_gains[a]));
        let mut best: Option<usize> = None;
        for candidate in candidates {
            let could_win = |gains: &[f64]| best.is_none_or(|best| gains[candidate] > gains[best]);
            if could_win(known_gains) {
                known_gains[candidate] = self.gain(distances, candidate);
                best = if could_win(known_gains) { Some(candidate) } else { best };
            }
        }
        best
    }

    /// The *gain* of a row: how much the potential would fall if the row became a centre.
    fn gain(&self, distances: &Distances, centre: usize) -> f64 {
        let falls = distances.squares_from(centre).zip(&self.squares).map(|(new, &old)| old - lowered(old, new));
        sum_in_lanes(&falls.zip(&self.weights).map(|(fall, weight)| fall * weight).collect::<Vec<_>>())
    }
}

/// The distances between the rows of a pool, as their dot products give them.
struct Distances<'a> {
    gram: &'a [f64],
    /// The squared length of each row.
    lengths: Vec<f64>,
}

impl Distances<'_> {
    /// The squared distance of each row from this one.
    fn squares_from(&self, centre: usize) -> impl Iterator<Item = f64> {
        /// A squared distance is within its rounding error of 0 if it is less than this share of the squared lengths.
        const NOISE: f64 = 1e-13;
        let (size, own) = (self.lengths.len(), self.lengths[centre]);
        let pairs = self.lengths.iter().zip(&self.gram[centre * size..][..size]);
        pairs.map(move |(other, product)| (own + other) * (1.0 - NOISE) - 2.0 * product)
    }
}

/// A row's squared distance once it has a new centre. Rounding can make the `new` square negative.
fn lowered(old: f64, new: f64) -> f64 {
    let new = if new > 0.0 { new } else { 0.0 };
    if new < old { new } else { old }
}

/// Adds numbers in several sums side by side. In a single sum, each addition would wait for the one before it.
fn sum_in_lanes(numbers: &[f64]) -> f64 {
    const LANES: usize = 8;
    let (chunks, rest) = numbers.as_chunks::<LANES>();
    let sums = chunks.iter().fold([0.0; LANES], |sums, chunk| std::array::from_fn(|lane| sums[lane] + chunk[lane]));
    sums.iter().chain(rest).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passing_over_candidates_never_loses_the_best() {
        let (mut random, size) = (Rng::with_seed(1), 60);
        let points: Vec<[f64; 2]> = (0..size).map(|_| [random.f64(), random.f64()]).collect();
        let gram: Vec<f64> = points.iter().flat_map(|a| points.iter().map(|b| a[0] * b[0] + a[1] * b[1])).collect();
        let distances = Distances { gram: &gram, lengths: (0..size).map(|row| gram[row * size + row]).collect() };
        let mut pool = Pool { weights: vec![1.0; size], squares: vec![1.0; size], first_potential: 0.0 };
        let mut known_gains = vec![f64::INFINITY; size];
        for _ in 0..30 {
            let candidates: Vec<usize> = (0..8).map(|_| random.usize(..size)).collect();
            let highest = candidates.iter().map(|&row| pool.gain(&distances, row)).fold(0.0, f64::max);
            let best = pool.best_of(candidates, &distances, &mut known_gains).unwrap();
            assert_eq!(pool.gain(&distances, best), highest);
            pool.squares.iter_mut().zip(distances.squares_from(best)).for_each(|(old, new)| *old = lowered(*old, new));
        }
    }
}
