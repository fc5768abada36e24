//! The coordinates that the solvers work in: centred, and of about unit size.

use std::ops::{ControlFlow::Continue, Range};

use ndarray::ArrayView2;

use super::Pca;
use super::algebra::{Room, Workspaces, reciprocal};
use super::batches::{read_again, read_batches};
use crate::data::blocks::{BLOCK, Block, fill_partials, partials, store, vector, vector_starts};
use crate::data::{Rows, Statistics, Table, with_view};
use crate::kernels::gemm::Real;
use crate::kernels::vectorized;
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

    /// A shifted copy of a block that starts at `first_column`.
    pub fn load<'a, T: Float, P: Real>(
        &self,
        block: &Block<'_, T>,
        first_column: usize,
        room: &'a mut Room<P>,
    ) -> ArrayView2<'a, P> {
        let (shape @ (_, columns), own) = (block.dim(), first_column..first_column + block.dim().1);
        let [origin, offset, factor] =
            [&self.origin, &self.offset, &self.factor].map(|all| &all[own.clone()]);
        let cells = room.matrix(shape).into_slice().expect("it is contiguous");
        vectorized!(0, simd => for (index, shifted) in cells.chunks_exact_mut(columns).enumerate() {
            let row = &block.row(index)[..columns];
            let (origin, offset, factor) = (&origin[..columns], &offset[..columns], &factor[..columns]);
            for at in vector_starts(columns) {
                let centred =
                    vector(simd, row, at) - vector(simd, origin, at) - vector(simd, offset, at);
                store(centred * vector(simd, factor, at), shifted, at);
            }
        });
        ArrayView2::from_shape(shape, cells).expect("it has that shape")
    }

    /// A shifted copy of any part of a table.
    pub fn tile<'a, P: Real>(
        &self,
        x: Table<'_>,
        rows: Range<usize>,
        columns: Range<usize>,
        room: &'a mut Room<P>,
    ) -> ArrayView2<'a, P> {
        with_view!(x, x => self.load(&Block::new(x, rows, columns.clone()), columns.start, room))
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

        let (shift, workspaces) = (Shift::by_range(&statistics), Workspaces::<f64>::default());
        let mut squares = partials(columns, || vec![0.0; columns]);
        read_again(data, &statistics, &mut |batch| {
            fill_partials(
                &mut squares,
                batch.rows(),
                ((1 << 15) / columns).clamp(1, block),
                threads,
                |sums, rows, _| {
                    workspaces.with(|[room, _]| {
                    let tile = shift.tile(batch, rows, 0..columns, room);
                    vectorized!(0, _simd => for row in tile.outer_iter() {
                        let cells = sums.iter_mut().zip(row.to_slice().expect("it is contiguous"));
                        cells.for_each(|(sum, cell)| *sum += cell * cell);
                    });
                });
                    Ok(())
                },
            )?;
            Ok(squares.iter().flatten().all(|sum| sum.is_finite()))
        })?;
        let squares: Vec<f64> =
            (0..columns).map(|j| squares.iter().map(|partial| partial[j]).sum()).collect();
        Ok(Self::new(options, statistics, &squares))
    }
}
