//! The solver for tall data: eigenvectors of the columns × columns covariance, from one pass.

use faer::Mat;
use fearless_simd::dispatch;
use ndarray::ArrayView2;

use super::Pca;
use super::algebra::{Real, Workspaces, reciprocal, write_lower_square};
use super::eigen::{Eigen, dense_eigen};
use super::frame::{Frame, Shift};
use crate::Result;
use crate::data::blocks::{BLOCK, Block, fill_partials, partials};
use crate::data::{Statistics, Table};
use crate::kernels::level;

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
            scatter.merge(more.statistics, &more.lower);
            scatter
        })
    }
}

fn add_rows<T: Real>(
    partials: &mut [Option<Scatter>],
    workspaces: &Workspaces<T>,
    x: ArrayView2<'_, T>,
    threads: usize,
) -> Result<()> {
    fill_partials(partials, x.nrows(), BLOCK, threads, |partial, range, threads| {
        let rows = Block::new(x, range.clone(), 0..x.ncols());
        let statistics = Statistics::of(&rows, range.start)?;
        workspaces.with(x.ncols(), |[block, square]| {
            Shift::by_range(&statistics).load(&rows, 0, block);
            write_lower_square(square.as_mut(), block.as_ref(), threads);
            match partial {
                Some(scatter) => scatter.merge(statistics, square),
                None => {
                    let lower = faer::zip!(&*square).map(|faer::unzip!(cell)| cell.widen());
                    *partial = Some(Scatter { statistics, lower });
                }
            }
        });
        Ok(())
    })
}

/// The sums of products of some rows' columns, after [`Shift::by_range`].
#[derive(Clone, Debug)]
pub struct Scatter {
    pub statistics: Statistics,
    pub lower: Mat<f64>,
}

impl Scatter {
    /// From the `cells` of the lower triangle, column after column.
    pub fn from_triangle(statistics: Statistics, mut cells: &[f64]) -> Self {
        let side = statistics.columns().len();
        let mut lower = Mat::zeros(side, side);
        for j in 0..side {
            let column = cells.split_off(..side - j).expect("there are enough cells");
            lower.col_as_slice_mut(j)[j..].copy_from_slice(column);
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
        for j in columns.clone() {
            for (i, cell) in lower.col_as_slice_mut(j).iter_mut().enumerate().skip(j) {
                *cell = *cell * rescale[i] * rescale[j] + mean[i] * mean[j];
            }
        }

        let mut eigen = dense_eigen(lower, options.keep, rounding, frame.threads)?;
        // Products round in proportion to their own two columns. So a component that lies among
        // small columns is known well, even beside huge ones.
        let noise = 8.0 * (columns.len() as f64).sqrt() * rounding;
        let spread = |(j, loading): (usize, &f64)| squares[j] * (loading * rescale[j]).powi(2);
        eigen.zero_noise(|vector| noise * vector.iter().enumerate().map(spread).sum::<f64>());
        eigen.truncate(options.keep, frame.total);
        Ok((frame, eigen))
    }

    /// Adds other rows' products and those of the gap between the means, in the joint ranges.
    /// Nothing is subtracted, so nothing cancels.
    pub fn merge<P: Real>(&mut self, other: Statistics, products: &Mat<P>) {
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

        dispatch!(level(), _simd => {
            for j in self.statistics.columns() {
                let (our_j, their_j, gap_j) = (ours[j], theirs[j], gap[j]);
                let sums = self.lower.col_as_slice_mut(j)[j..].iter_mut();
                let cells = sums.zip(&products.col_as_slice(j)[j..]);
                let factors = ours[j..].iter().zip(&theirs[j..]).zip(&gap[j..]);
                for ((sum, term), ((our_i, their_i), gap_i)) in cells.zip(factors) {
                    *sum =
                        *sum * our_i * our_j + term.widen() * their_i * their_j + gap_i * gap_j;
                }
            }
        });
    }
}
