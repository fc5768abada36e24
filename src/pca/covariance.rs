//! The solver for tall data: eigenvectors of the columns × columns covariance, from one pass.

use ndarray::{Array2, ArrayView1, ArrayView2};

use super::Pca;
use super::algebra::{Workspaces, reciprocal};
use super::eigen::{Eigen, dense_eigen};
use super::frame::{Frame, Shift};
use crate::data::blocks::{BLOCK, Block, fill_partials, partials};
use crate::data::{Statistics, Table};
use crate::kernels::gemm::{Real, Sums, lower_square};
use crate::kernels::vectorized;
use crate::{Float, Result};

/// A covariance matrix in the making.
#[derive(Default)]
pub struct Covariance {
    partials: Vec<Option<Scatter>>,
    singles: Workspaces<f32>,
    doubles: Workspaces<f64>,
    /// That of the products so far.
    pub rounding: f64,
}

impl Covariance {
    pub fn new(columns: usize) -> Self {
        Self { partials: partials(columns.saturating_mul(columns), || None), ..Self::default() }
    }

    /// Takes in more rows.
    pub fn add(&mut self, batch: Table<'_>, threads: usize) -> Result<()> {
        self.rounding = if batch.is_single() { f32::ROUNDING } else { f64::ROUNDING };
        match batch {
            Table::F32(x) => add_rows(&mut self.partials, &self.singles, x, threads),
            Table::F64(x) => add_rows(&mut self.partials, &self.doubles, x, threads),
        }
    }

    /// Solves, once at least one row has been added.
    pub fn solve(self, options: &Pca) -> Result<(Frame, Eigen)> {
        let rounding = self.rounding;
        self.merged().expect("rows were added").solve(options, rounding)
    }

    /// The products of all rows, if there are any.
    pub fn merged(self) -> Option<Scatter> {
        self.partials.into_iter().flatten().reduce(|mut scatter, more| {
            scatter.merge(more.statistics, more.lower.view());
            scatter
        })
    }
}

fn add_rows<T: Real + Float>(
    partials: &mut [Option<Scatter>],
    workspaces: &Workspaces<T>,
    x: ArrayView2<'_, T>,
    threads: usize,
) -> Result<()> {
    fill_partials(partials, x.nrows(), BLOCK, threads, |partial, range, threads| {
        let rows = Block::new(x, range.clone(), 0..x.ncols());
        let statistics = Statistics::of(&rows, range.start)?;
        workspaces.with(|[block, square]| {
            let block = Shift::by_range(&statistics).load(&rows, 0, block);
            let mut square = square.matrix((x.ncols(), x.ncols()));
            lower_square(square.view_mut(), block, Sums::Replace, threads);
            match partial {
                Some(scatter) => scatter.merge(statistics, square.view()),
                None => *partial = Some(Scatter { statistics, lower: square.mapv(T::widen) }),
            }
        });
        Ok(())
    })
}

/// The sums of products of some rows' columns, after [`Shift::by_range`].
#[derive(Clone, Debug)]
pub struct Scatter {
    pub statistics: Statistics,
    pub lower: Array2<f64>,
}

impl Scatter {
    /// From the `cells` of the lower triangle, row after row.
    pub fn from_triangle(statistics: Statistics, mut cells: &[f64]) -> Self {
        let side = statistics.columns().len();
        let mut lower = Array2::zeros((side, side));
        for (i, mut row) in lower.outer_iter_mut().enumerate() {
            let own = cells.split_off(..=i).expect("there are enough cells");
            row.iter_mut().zip(own).for_each(|(cell, own)| *cell = *own);
        }
        Self { statistics, lower }
    }

    /// The components, from products that have this `rounding`.
    pub fn solve(self, options: &Pca, rounding: f64) -> Result<(Frame, Eigen)> {
        let Self { statistics, mut lower } = self;
        let (rows, columns) = (statistics.rows, statistics.columns());
        options.keep.check_data(rows, columns.len())?;

        let squares: Vec<f64> = columns.clone().map(|j| lower[(j, j)]).collect();
        let frame = Frame::new(options, statistics, &squares);
        let (statistics, factor) = (&frame.statistics, &frame.shift.factor);
        let rescale: Vec<f64> = columns.clone().map(|j| statistics.range(j) * factor[j]).collect();
        // Without centring, the means go back in only now, where they cost no digits of `f32`.
        let weight = if options.centre { 0.0 } else { (rows as f64).sqrt() };
        let mean: Vec<f64> =
            columns.clone().map(|j| weight * statistics.mean(j) * factor[j]).collect();
        for (i, row) in lower.outer_iter_mut().enumerate() {
            let cells = &mut row.into_slice().expect("it is contiguous")[..=i];
            for (cell, (rescale_j, mean_j)) in cells.iter_mut().zip(rescale.iter().zip(&mean)) {
                *cell = *cell * rescale[i] * rescale_j + mean[i] * mean_j;
            }
        }

        // Products round in proportion to their own two columns. So a component that lies among
        // small columns is known well, even beside huge ones.
        let noise = 8.0 * (columns.len() as f64).sqrt() * rounding;
        let spread = |(j, loading): (usize, &f64)| squares[j] * (loading * rescale[j]).powi(2);
        let noise = |vector: ArrayView1<'_, f64>, _| {
            noise * vector.iter().enumerate().map(spread).sum::<f64>()
        };
        let eigen =
            dense_eigen(lower, (options.keep, frame.total), (rounding, &noise), frame.threads)?;
        Ok((frame, eigen))
    }

    /// Adds other rows' products and those of the gap between the means, in the joint ranges.
    /// Nothing is subtracted, so nothing cancels.
    pub fn merge<P: Real>(&mut self, other: Statistics, products: ArrayView2<'_, P>) {
        let ranges =
            |statistics: &Statistics| statistics.columns().map(|j| statistics.range(j)).collect();
        let (mut ours, mut theirs): (Vec<f64>, Vec<f64>) =
            (ranges(&self.statistics), ranges(&other));
        let (our_rows, their_rows) = (self.statistics.rows as f64, other.rows as f64);
        let weight = (our_rows * their_rows / (our_rows + their_rows)).sqrt();
        let mut gap = self.statistics.merge(other);
        for j in self.statistics.columns() {
            let factor = reciprocal(self.statistics.range(j));
            ours[j] *= factor;
            theirs[j] *= factor;
            gap[j] = gap[j] * factor * weight;
        }

        let side = gap.len();
        let sums = self.lower.as_slice_mut().expect("it is contiguous").chunks_exact_mut(side);
        let rows = sums.zip(products.to_slice().expect("it is contiguous").chunks_exact(side));
        vectorized!(0, _simd => for (i, (sums, terms)) in rows.enumerate() {
            let (our_i, their_i, gap_i) = (ours[i], theirs[i], gap[i]);
            let factors = ours.iter().zip(&theirs).zip(&gap);
            for ((sum, term), ((our_j, their_j), gap_j)) in sums[..=i].iter_mut().zip(terms).zip(factors) {
                *sum = *sum * our_i * our_j + term.widen() * their_i * their_j + gap_i * gap_j;
            }
        });
    }
}
