//! The solver for wide data: eigenvectors of the rows × rows matrix X·Xᵀ, which has the same
//! eigenvalues as XᵀX. Each maps to a component through Xᵀ.

use faer::Mat;

use super::Keep;
use super::algebra::{GramSchmidt, Real, Workspaces, add, narrowed, write_lower_square};
use super::eigen::{Eigen, dense_eigen};
use super::frame::Frame;
use super::iterative::add_transposed_product;
use crate::Result;
use crate::data::blocks::{BLOCK, Block, fill_partials, partials};
use crate::data::{Table, with_view};

/// Solves with products in `P`.
pub fn solve<P: Real>(table: Table<'_>, frame: &Frame, keep: Keep) -> Result<Eigen> {
    let (rows, columns) = (table.rows(), table.columns());
    let workspaces = Workspaces::<P>::default();
    let mut sums = partials(rows.saturating_mul(rows), || None);
    fill_partials(&mut sums, columns, BLOCK, frame.threads, |sum, strip, threads| {
        workspaces.with(rows, |[block, square]| {
            let start = strip.start;
            with_view!(table, x => frame.shift.load(&Block::new(x, 0..rows, strip), start, block));
            write_lower_square(square.as_mut(), block.transpose(), threads);
            add(sum.get_or_insert_with(|| Mat::zeros(rows, rows)).as_mut(), square.as_ref());
        });
        Ok(())
    })?;
    let mut gram = Mat::zeros(rows, rows);
    sums.into_iter().flatten().for_each(|sum| gram += sum);

    let mut eigen = dense_eigen(gram, keep, P::ROUNDING, frame.threads)?;
    let noise = 4.0 * P::ROUNDING * eigen.values[0];
    eigen.zero_noise(|_| noise);
    eigen.truncate(keep, frame.total);

    let mut vectors = Mat::zeros(columns, eigen.values.len());
    let weights = narrowed::<P>(eigen.vectors.as_ref());
    add_transposed_product(vectors.as_mut(), table, frame, weights.as_ref());
    // Besides setting their lengths, this finds directions for components without variance.
    GramSchmidt::new(frame.threads).run(Mat::zeros(columns, 0).as_ref(), vectors.as_mut())?;
    Ok(Eigen { values: eigen.values, vectors })
}
