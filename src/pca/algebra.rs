//! Matrix products and orthogonalisation, cut into tasks by shape alone. Vectors are rows.

use std::ops::Range;
use std::sync::Mutex;

use ndarray::{Array2, ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis, s};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::kernels::gemm::{Real, Sums, gemm};
use crate::kernels::threads::{self, lock};
use crate::kernels::vectorized;
use crate::{Error, Result};

/// `1 / value`, or 0 where there is nothing to scale, as in a constant column.
pub fn reciprocal(value: f64) -> f64 {
    if value >= f64::MIN_POSITIVE { value.recip() } else { 0.0 }
}

/// A copy of the transpose, with contiguous rows, in the type `P`.
pub fn transposed<P: Real>(matrix: ArrayView2<'_, f64>) -> Array2<P> {
    let mut copy = Array2::zeros((matrix.ncols(), matrix.nrows()));
    copy.zip_mut_with(&matrix.t(), |copy, &cell| *copy = P::narrow(cell));
    copy
}

/// `sum += term`.
pub fn add<P: Real>(mut sum: ArrayViewMut2<'_, f64>, term: ArrayView2<'_, P>) {
    vectorized!(0, _simd => for (sum, term) in sum.outer_iter_mut().zip(term.outer_iter()) {
        let (sum, term) = sum.into_slice().zip(term.to_slice()).expect("rows are contiguous");
        sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += term.widen());
    });
}

/// `a · b`.
pub fn product(a: ArrayView2<'_, f64>, b: ArrayView2<'_, f64>, threads: usize) -> Array2<f64> {
    let mut result = Array2::zeros((a.nrows(), b.ncols()));
    merge_product(result.view_mut(), (a, b), Sums::Replace, threads);
    result
}

/// Merges `a · b` into `out`, which is cut across its longer side.
fn merge_product(
    out: ArrayViewMut2<'_, f64>,
    (a, b): (ArrayView2<'_, f64>, ArrayView2<'_, f64>),
    sums: Sums,
    threads: usize,
) {
    const TASK_MULTIPLICATIONS: usize = 1 << 22;

    let (axis, across) =
        (Axis(usize::from(out.ncols() > out.nrows())), out.nrows().min(out.ncols()));
    let length = (TASK_MULTIPLICATIONS / (a.ncols() * across).max(1)).max(96);
    for_bands(out, (axis, length), threads, |band, out| {
        let sides = match axis {
            Axis(0) => (a.slice(s![band, ..]), b.view()),
            _ => (a.view(), b.slice(s![.., band])),
        };
        gemm(out, sides, sums);
    });
}

/// Cuts a matrix along an `axis` into even bands of up to about this `length`, a task each.
pub fn for_bands<P: Real>(
    mut matrix: ArrayViewMut2<'_, P>,
    (axis, length): (Axis, usize),
    threads: usize,
    work: impl Fn(Range<usize>, ArrayViewMut2<'_, P>) + Sync,
) {
    let all = matrix.len_of(axis);
    let length = all.div_ceil(all.div_ceil(length.max(1)).max(1)).max(1).next_multiple_of(48);
    let bands = matrix.axis_chunks_iter_mut(axis, length).enumerate();
    threads::for_each(threads, bands, |(number, band)| {
        work(number * length..number * length + band.len_of(axis), band);
    });
}

/// Room for blocks and their products. Fresh memory for each would cost a page fault every few rows.
#[derive(Default)]
pub struct Workspaces<P>(Mutex<Vec<[Room<P>; 2]>>);

#[derive(Default)]
pub struct Room<P>(Vec<P>);

impl<P: Real> Workspaces<P> {
    /// Lends `work` room for two matrices. Only as many are made as are in use at once.
    pub fn with(&self, work: impl FnOnce(&mut [Room<P>; 2])) {
        let lent = lock(&self.0).pop();
        let mut workspace = lent.unwrap_or_default();
        work(&mut workspace);
        lock(&self.0).push(workspace);
    }
}

impl<P: Real> Room<P> {
    /// A matrix with whatever cells were there.
    pub fn matrix(&mut self, shape: (usize, usize)) -> ArrayViewMut2<'_, P> {
        self.0.resize(self.0.len().max(shape.0 * shape.1), P::zero());
        ArrayViewMut2::from_shape(shape, &mut self.0[..shape.0 * shape.1])
            .expect("it has that size")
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

    /// Makes the rows of `block` orthonormal, and orthogonal to the orthonormal `basis`. One that
    /// depends on the others gives way to a random direction. Rows must not outnumber columns.
    pub fn run(
        &mut self,
        basis: ArrayView2<'_, f64>,
        mut block: ArrayViewMut2<'_, f64>,
    ) -> Result<()> {
        for mut vector in block.outer_iter_mut() {
            // No square is then out of range.
            vector *= reciprocal(vector.fold(0.0, |most, cell| cell.abs().max(most)));
            self.normalize(vector, f64::MIN_POSITIVE);
        }
        self.sweep(basis, block, f64::EPSILON).map(drop)
    }

    /// Returns the shortest length that a vector was left with. Below `noise`, it was dependent.
    fn sweep(
        &mut self,
        basis: ArrayView2<f64>,
        mut block: ArrayViewMut2<f64>,
        mut noise: f64,
    ) -> Result<f64> {
        // Two nearly always do, and a random direction takes two more.
        const MOST_SWEEPS: usize = 8;

        let (count, dimensions) = block.dim();
        let mut shortest = f64::INFINITY;
        for _ in 0..MOST_SWEEPS {
            project_out(basis, block.view_mut(), self.threads);
            let length = if count == 1 {
                self.normalize(block.row_mut(0), noise)
            } else {
                // The first half is finished first, since only an orthonormal basis can be projected out.
                let (mut first, second) = block.view_mut().split_at(Axis(0), count / 2);
                let length = self.sweep(basis.slice(s![..0, ..]), first.view_mut(), noise)?;
                length.min(self.sweep(first.view(), second, noise)?)
            };
            shortest = shortest.min(length);
            // A projection is exact to rounding only if it takes little away.
            if length > 0.7 || basis.nrows() == 0 {
                return Ok(shortest);
            }
            // A vector that vanishes twice was only rounding. With repeated cells, that can lie along
            // the basis itself, where no number of sweeps would leave anything else.
            noise = 1e-6;
        }
        Err(Error::NoConvergence { components: basis.nrows() + count, dimensions })
    }

    /// Gives a vector length 1, in a random direction if it is below `noise`. Returns its old length.
    fn normalize(&mut self, mut vector: ArrayViewMut1<'_, f64>, noise: f64) -> f64 {
        let length = vector.dot(&vector).sqrt();
        if length < noise {
            vector.iter_mut().for_each(|cell| *cell = self.rng.random_range(-1.0..1.0));
            self.normalize(vector, noise);
        } else {
            vector *= length.recip();
        }
        length
    }
}

/// Removes from `block` its parts along the orthonormal `basis`, and returns their sizes: basis × block.
pub fn project_out(
    basis: ArrayView2<'_, f64>,
    mut block: ArrayViewMut2<'_, f64>,
    threads: usize,
) -> Array2<f64> {
    let shape = (basis.nrows(), block.nrows());
    // So few vectors would not fill a product's tile.
    if shape.0 == 0 || shape.0 * shape.1 <= 16 {
        let overlaps = Array2::from_shape_fn(shape, |(i, j)| basis.row(i).dot(&block.row(j)));
        overlaps
            .indexed_iter()
            .for_each(|((i, j), size)| block.row_mut(j).scaled_add(-size, &basis.row(i)));
        return overlaps;
    }
    let overlaps = product(basis, block.t(), threads);
    merge_product(block, (overlaps.t(), basis.view()), Sums::Subtract, threads);
    overlaps
}
