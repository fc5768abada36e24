//! The solver for tall data: eigenvectors of the columns × columns covariance, from one pass.

use faer::Mat;
use ndarray::ArrayView2;

use super::Pca;
use super::algebra::{Real, lower_square, reciprocal};
use super::blocks::{BLOCK, Rows, fill_lanes, lanes, vectorized};
use super::eigen::{Eigen, dense_eigen};
use super::frame::{Frame, Shift};
use super::summary::Summary;
use crate::Result;
use crate::data::{Table, with_view};

/// A covariance matrix in the making.
pub struct Covariance {
    lanes: Vec<Option<Scatter<f64>>>,
    /// That of the products so far.
    rounding: f64,
}

impl Covariance {
    pub fn new(columns: usize) -> Self {
        Self { lanes: lanes(columns.saturating_mul(columns), || None), rounding: 0.0 }
    }

    /// Takes in more rows.
    pub fn add(&mut self, batch: Table<'_>) -> Result<()> {
        with_view!(batch, x => self.add_view(x))
    }

    fn add_view<T: Real>(&mut self, x: ArrayView2<'_, T>) -> Result<()> {
        self.rounding = T::ROUNDING;
        fill_lanes(&mut self.lanes, x.nrows(), BLOCK, |lane, rows| {
            let block = Scatter::of(&Rows::new(x, rows.clone(), 0..x.ncols()), rows.start)?;
            match lane {
                Some(scatter) => scatter.merge(&block),
                None => *lane = Some(block.widen()),
            }
            Ok(())
        })
    }

    /// Solves, once at least one row has been added.
    pub fn solve(self, options: &Pca) -> Result<(Frame, Eigen)> {
        let merged = self.lanes.into_iter().flatten().reduce(|mut scatter, more| {
            scatter.merge(&more);
            scatter
        });
        let Scatter { summary, mut lower } = merged.expect("rows were added");
        let (rows, columns) = (summary.rows, summary.columns());
        options.keep.check_data(rows, columns.len())?;

        let squares: Vec<f64> = columns.clone().map(|j| lower[(j, j)]).collect();
        let frame = Frame::new(options, summary, &squares);
        let (summary, factor) = (&frame.summary, &frame.shift.factor);
        let rescale: Vec<f64> = columns.clone().map(|j| summary.range(j) * factor[j]).collect();
        // Without centring, the means go back in only now, where they cost no digits of `f32`.
        let weight = if options.centre { 0.0 } else { (rows as f64).sqrt() };
        let mean: Vec<f64> =
            columns.clone().map(|j| weight * summary.mean(j) * factor[j]).collect();
        for j in columns.clone() {
            for (i, cell) in lower.col_as_slice_mut(j).iter_mut().enumerate().skip(j) {
                *cell = *cell * rescale[i] * rescale[j] + mean[i] * mean[j];
            }
        }

        let mut eigen = dense_eigen(lower, options.keep, self.rounding)?;
        // Products round in proportion to their own two columns. So a component that lies among
        // small columns is known well, even beside huge ones.
        let noise = 8.0 * (columns.len() as f64).sqrt() * self.rounding;
        eigen.zero_noise(|vector| {
            noise
                * columns
                    .clone()
                    .map(|j| squares[j] * (vector[j] * rescale[j]).powi(2))
                    .sum::<f64>()
        });
        eigen.truncate(options.keep, frame.total);
        Ok((frame, eigen))
    }
}

/// The sums of products of some rows' columns, after [`Shift::by_range`].
struct Scatter<P> {
    summary: Summary,
    lower: Mat<P>,
}

impl<P: Real> Scatter<P> {
    fn of(block: &Rows<'_, P>, first_row: usize) -> Result<Self> {
        let summary = Summary::of(block, first_row)?;
        let centred = Shift::by_range(&summary).load(block, 0);
        Ok(Self { summary, lower: lower_square(centred.as_ref()) })
    }

    fn widen(self) -> Scatter<f64> {
        let lower = faer::zip!(&self.lower).map(|faer::unzip!(cell)| cell.widen());
        Scatter { summary: self.summary, lower }
    }
}

impl Scatter<f64> {
    /// Adds the other's products and those of the gap between the means, in the joint ranges.
    /// Nothing is subtracted, so nothing cancels.
    fn merge<P: Real>(&mut self, other: &Scatter<P>) {
        let ranges = |summary: &Summary| summary.columns().map(|j| summary.range(j)).collect();
        let (mut ours, mut theirs): (Vec<f64>, Vec<f64>) =
            (ranges(&self.summary), ranges(&other.summary));
        let (our_rows, their_rows) = (self.summary.rows as f64, other.summary.rows as f64);
        let weight = (our_rows * their_rows / (our_rows + their_rows)).sqrt();
        let mut gap = self.summary.merge(&other.summary);
        for j in self.summary.columns() {
            let factor = reciprocal(self.summary.range(j));
            ours[j] *= factor;
            theirs[j] *= factor;
            gap[j] = gap[j] * factor * weight;
        }

        vectorized(
            #[inline(always)]
            || {
                for j in self.summary.columns() {
                    let (our_j, their_j, gap_j) = (ours[j], theirs[j], gap[j]);
                    let sums = self.lower.col_as_slice_mut(j)[j..].iter_mut();
                    let cells = sums.zip(&other.lower.col_as_slice(j)[j..]);
                    let factors = ours[j..].iter().zip(&theirs[j..]).zip(&gap[j..]);
                    for ((sum, term), ((our_i, their_i), gap_i)) in cells.zip(factors) {
                        *sum =
                            *sum * our_i * our_j + term.widen() * their_i * their_j + gap_i * gap_j;
                    }
                }
            },
        );
    }
}
