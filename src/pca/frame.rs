//! The coordinates that the solvers work in: centred, and of about unit size.

use std::ops::{ControlFlow::Continue, Range};

use faer::Mat;
use fearless_simd::dispatch;

use super::Pca;
use super::algebra::{Real, reciprocal};
use super::batches::{read_again, read_batches};
use crate::data::blocks::{BLOCK, Block, fill_partials, partials, store, vector, vector_starts};
use crate::data::{Rows, Statistics, Table, with_view};
use crate::kernels::level;
use crate::{Float, Result};

/// Maps a cell to `(cell − origin − offset) · factor`.
pub struct Shift {
    origin: Vec<f64>,
    offset: Vec<f64>,
    pub factor: Vec<f64>,
}

impl Shift {
    /// Centres each column and divides it by its range.
    pub fn by_range(statistics: &Statistics) -> Self {
        let factor = statistics.columns().map(|j| reciprocal(statistics.range(j))).collect();
        Self { origin: statistics.origin.clone(), offset: statistics.offset.clone(), factor }
    }

    /// Writes the shifted transpose, columns × rows, of a block that starts at `first_column`.
    pub fn load<T: Float, P: Real>(
        &self,
        block: &Block<'_, T>,
        first_column: usize,
        into: &mut Mat<P>,
    ) {
        let (rows, columns) = block.dim();
        into.resize_with(columns, rows, |_, _| P::narrow(0.0));
        let origin = &self.origin[first_column..][..columns];
        let offset = &self.offset[first_column..][..columns];
        let factor = &self.factor[first_column..][..columns];
        dispatch!(level(), simd => for index in 0..rows {
            let (row, shifted) = (&block.row(index)[..columns], &mut into.col_as_slice_mut(index)[..columns]);
            for at in vector_starts(columns) {
                let centred =
                    vector(simd, row, at) - vector(simd, origin, at) - vector(simd, offset, at);
                store(centred * vector(simd, factor, at), shifted, at);
            }
        });
    }

    /// The shifted transpose, columns × rows, of any part of a table.
    pub fn tile<P: Real>(&self, x: Table<'_>, rows: Range<usize>, columns: Range<usize>) -> Mat<P> {
        let (mut tile, first) = (Mat::zeros(columns.len(), rows.len()), columns.start);
        with_view!(x, x => self.load(&Block::new(x, rows, columns), first, &mut tile));
        tile
    }
}

/// How the data is shifted for solving, and what undoes that.
pub struct Frame {
    pub statistics: Statistics,
    pub shift: Shift,
    /// Each column's standard deviation if standardising, else 1.
    pub scale: Vec<f64>,
    /// What all columns are divided by after that, so that squares stay in range.
    pub unit: f64,
    /// The shifted data's sum of squares, which is the sum of all eigenvalues.
    pub total: f64,
    /// The most that a pass over the data may use.
    pub threads: usize,
}

impl Frame {
    /// `squares` holds each column's sum of squares after [`Shift::by_range`].
    pub fn new(options: &Pca, statistics: Statistics, squares: &[f64]) -> Self {
        let rows = statistics.rows as f64;
        let deviation = |j: usize| statistics.range(j) * (squares[j] / (rows - 1.0)).sqrt();
        let standardized = |j| options.standardize && deviation(j) >= f64::MIN_POSITIVE;
        let scale: Vec<f64> = statistics
            .columns()
            .map(|j| if standardized(j) { deviation(j) } else { 1.0 })
            .collect();

        let extent = |j| if options.centre { statistics.range(j) } else { statistics.magnitude(j) };
        let unit = match options.standardize {
            true => 1.0,
            false => statistics.columns().map(extent).fold(0.0, f64::max),
        };
        let mut shift = Shift::by_range(&statistics);
        shift.factor = scale.iter().map(|scale| reciprocal(scale * unit)).collect();
        if !options.centre {
            shift.origin.fill(0.0);
            shift.offset.fill(0.0);
        }

        let column_total = |j: usize| {
            let mean = if options.centre { 0.0 } else { statistics.mean(j) * shift.factor[j] };
            squares[j] * (statistics.range(j) * shift.factor[j]).powi(2) + rows * mean * mean
        };
        let total = statistics.columns().map(column_total).sum();
        Self { statistics, shift, scale, unit, total, threads: options.threads }
    }

    /// Reads the data twice: for the columns' means, and then for their spread.
    pub fn measure(options: &Pca, data: &mut Rows<'_>, columns: usize) -> Result<Self> {
        let (block, threads) = (((1 << 18) / columns).clamp(32, BLOCK), options.threads);

        let mut parts = partials(4 * columns, Statistics::default);
        read_batches(data, Some(columns), &mut |batch| {
            fill_partials(&mut parts, batch.rows(), block, threads, |part, rows, _| {
                let start = rows.start;
                let more =
                    with_view!(batch, x => Statistics::of(&Block::new(x, rows, 0..columns), start));
                more.map(|more| drop(part.merge(more)))
            })
            .map(Continue)
        })?;
        let statistics = Statistics::merged(parts);
        options.keep.check_data(statistics.rows, columns)?;

        let shift = Shift::by_range(&statistics);
        let mut squares = partials(columns, || vec![0.0; columns]);
        read_again(data, &statistics, &mut |batch| {
            fill_partials(&mut squares, batch.rows(), block / 8, threads, |sums, rows, _| {
                let tile: Mat<f64> = shift.tile(batch, rows, 0..columns);
                for row in 0..tile.ncols() {
                    let cells = sums.iter_mut().zip(tile.col_as_slice(row));
                    cells.for_each(|(sum, cell)| *sum += cell * cell);
                }
                Ok(())
            })?;
            Ok(squares.iter().flatten().all(|sum| sum.is_finite()))
        })?;
        let squares: Vec<f64> =
            (0..columns).map(|j| squares.iter().map(|partial| partial[j]).sum()).collect();
        Ok(Self::new(options, statistics, &squares))
    }
}
