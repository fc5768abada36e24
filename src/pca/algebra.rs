//! Matrix products and orthogonalisation, cut into tasks by shape alone.

use std::ops::Range;
use std::sync::Mutex;

use faer::linalg::matmul::{matmul, triangular};
use faer::prelude::{Reborrow, ReborrowMut};
use faer::traits::RealField;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use triangular::BlockStructure::{Rectangular, TriangularLower};

use crate::kernels::threads::{self, lock};
use crate::{Error, Float, Result};

/// A number type to form products in. Sums across blocks are always `f64`.
pub trait Real: Float + RealField + Default {
    /// The relative size of one rounding.
    const ROUNDING: f64;
}

impl Real for f32 {
    const ROUNDING: f64 = f32::EPSILON as f64;
}

impl Real for f64 {
    const ROUNDING: f64 = f64::EPSILON;
}

/// `1 / value`, or 0 where there is nothing to scale, as in a constant column.
pub fn reciprocal(value: f64) -> f64 {
    if value >= f64::MIN_POSITIVE { value.recip() } else { 0.0 }
}

/// A copy in the type `P`.
pub fn narrowed<P: Real>(matrix: MatRef<'_, f64>) -> Mat<P> {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| P::narrow(matrix[(i, j)]))
}

/// `sum += term`.
pub fn add<P: Real>(sum: MatMut<'_, f64>, term: MatRef<'_, P>) {
    faer::zip!(sum, term).for_each(|faer::unzip!(sum, term)| *sum += term.widen());
}

/// `a · b`.
pub fn product<P: Real>(a: MatRef<'_, P>, b: MatRef<'_, P>, threads: usize) -> Mat<P> {
    let mut result = Mat::zeros(a.nrows(), b.ncols());
    add_product(result.as_mut(), 1.0, a, b, threads);
    result
}

/// `sum += factor · a · b`.
fn add_product<P: Real>(
    sum: MatMut<'_, P>,
    factor: f64,
    a: MatRef<'_, P>,
    b: MatRef<'_, P>,
    threads: usize,
) {
    const TASK_MULTIPLICATIONS: usize = 1 << 23;

    let height = (TASK_MULTIPLICATIONS / (b.nrows() * b.ncols()).max(1)).max(512);
    for_bands(sum, height, threads, |rows, sum| {
        matmul(sum, Accum::Add, a.get(rows, ..), b, P::narrow(factor), Par::Seq);
    });
}

/// Writes the lower triangle of `a · aᵀ`, and leaves the rest of `square` alone.
pub fn write_lower_square<P: Real>(square: MatMut<'_, P>, a: MatRef<'_, P>, threads: usize) {
    let (height, one) = (if a.nrows() <= 1024 { 1024 } else { 384 }, P::narrow(1.0));
    for_bands(square, height, threads, |rows, mut band| {
        let (above, own) = (a.get(..rows.start, ..), a.get(rows.clone(), ..));
        matmul(
            band.rb_mut().get_mut(.., ..rows.start),
            Accum::Replace,
            own,
            above.transpose(),
            one,
            Par::Seq,
        );
        triangular::matmul(
            band.get_mut(.., rows),
            TriangularLower,
            Accum::Replace,
            own,
            Rectangular,
            own.transpose(),
            Rectangular,
            one,
            Par::Seq,
        );
    });
}

/// Cuts a matrix into even bands of up to about `height` rows, a task each. The lowest comes first,
/// since in a triangle it has the most work.
pub fn for_bands<P: Real>(
    matrix: MatMut<'_, P>,
    height: usize,
    threads: usize,
    work: impl Fn(Range<usize>, MatMut<'_, P>) + Sync,
) {
    let rows = matrix.nrows();
    let height = rows.div_ceil(rows.div_ceil(height).max(1)).max(1).next_multiple_of(16);
    let mut rest = Some(matrix);
    let bands = (0..rows).step_by(height).rev().map(|first| {
        let (above, band) = rest.take().expect("it is put back").split_at_row_mut(first);
        rest = Some(above);
        (first..first + band.nrows(), band)
    });
    threads::for_each(threads, bands, |(rows, band)| work(rows, band));
}

/// Room for blocks and their squares. Fresh memory for each would cost a page fault every few rows.
#[derive(Default)]
pub struct Workspaces<P>(Mutex<Vec<[Mat<P>; 2]>>);

impl<P: Real> Workspaces<P> {
    /// Lends `work` a block and a square, whose `side` must be the same in every call. Only as many
    /// are made as are in use at once.
    pub fn with(&self, side: usize, work: impl FnOnce(&mut [Mat<P>; 2])) {
        let lent = lock(&self.0).pop();
        let mut workspace = lent.unwrap_or_else(|| [Mat::new(), Mat::zeros(side, side)]);
        work(&mut workspace);
        lock(&self.0).push(workspace);
    }
}

/// Block Gram–Schmidt with reorthogonalisation, by halves.
pub struct GramSchmidt {
    rng: Xoshiro256PlusPlus,
    threads: usize,
}

impl GramSchmidt {
    pub fn new(threads: usize) -> Self {
        Self { rng: Xoshiro256PlusPlus::seed_from_u64(0), threads }
    }

    /// Makes the columns of `block` orthonormal, and orthogonal to the orthonormal `basis`. One that
    /// depends on the others gives way to a random direction. Columns must not outnumber rows.
    pub fn run(&mut self, basis: MatRef<'_, f64>, mut block: MatMut<'_, f64>) -> Result<()> {
        for column in block.rb_mut().col_iter_mut() {
            self.normalize(column.as_mat_mut(), f64::MIN_POSITIVE);
        }
        self.sweep(basis, block, f64::EPSILON).map(drop)
    }

    /// Returns the shortest length that a column was left with. Below `noise`, it was dependent.
    fn sweep(&mut self, basis: MatRef<f64>, mut block: MatMut<f64>, mut noise: f64) -> Result<f64> {
        // Two nearly always do, and a random direction takes two more.
        const MOST_SWEEPS: usize = 8;

        let (rows, columns) = block.shape();
        let mut shortest = f64::INFINITY;
        for _ in 0..MOST_SWEEPS {
            project_out(basis, block.rb_mut(), self.threads);
            let length = if columns == 1 {
                self.normalize(block.rb_mut(), noise)
            } else {
                // The left half is finished first, since only an orthonormal basis can be projected out.
                let (mut left, right) = block.rb_mut().split_at_col_mut(columns / 2);
                let length = self.sweep(basis.get(.., ..0), left.rb_mut(), noise)?;
                length.min(self.sweep(left.rb(), right, noise)?)
            };
            shortest = shortest.min(length);
            // A projection is exact to rounding only if it takes little away.
            if length > 0.7 || basis.ncols() == 0 {
                return Ok(shortest);
            }
            // A column that vanishes twice was only rounding. With repeated cells, that can lie along
            // the basis itself, where no number of sweeps would leave anything else.
            noise = 1e-6;
        }
        Err(Error::NoConvergence { components: basis.ncols() + columns, dimensions: rows })
    }

    /// Gives a column length 1, in a random direction if it is below `noise`. Returns its old length.
    fn normalize(&mut self, mut column: MatMut<'_, f64>, noise: f64) -> f64 {
        let length = column.norm_l2();
        if length < noise {
            let cells = column.rb_mut().col_mut(0).iter_mut();
            cells.for_each(|cell| *cell = self.rng.random_range(-1.0..1.0));
            self.normalize(column, noise);
        } else {
            column *= length.recip();
        }
        length
    }
}

/// Removes from `block` its parts along the orthonormal `basis`, and returns their sizes.
pub fn project_out(basis: MatRef<'_, f64>, block: MatMut<'_, f64>, threads: usize) -> Mat<f64> {
    let overlaps = product(basis.transpose(), block.rb(), threads);
    add_product(block, -1.0, basis, overlaps.as_ref(), threads);
    overlaps
}
