//! The solver for wide data: eigenvectors of the rows × rows matrix X·Xᵀ, which has the same
//! eigenvalues as XᵀX. Each maps to a component through Xᵀ.

use ndarray::Array2;

use super::Keep;
use super::algebra::{GramSchmidt, Workspaces, add, transposed};
use super::eigen::{Eigen, Noise, dense_eigen};
use super::frame::Frame;
use super::iterative::add_weighted_rows;
use crate::Result;
use crate::data::Table;
use crate::data::blocks::{BLOCK, fill_partials, partials};
use crate::kernels::gemm::{Real, Sums, lower_square};

/// Solves with products in `P`.
pub fn solve<P: Real>(table: Table<'_>, frame: &Frame, keep: Keep) -> Result<Eigen> {
    let (rows, columns) = (table.rows(), table.columns());
    let workspaces = Workspaces::<P>::default();
    // Wide data is small beside many squares, whose pages would each cost a fault.
    let mut sums = partials(rows.saturating_mul(4 * rows), || None);
    fill_partials(&mut sums, columns, BLOCK, frame.threads, |sum, strip, threads| {
        workspaces.with(|[block, square]| {
            let (block, mut square) =
                (frame.shift.tile(table, 0..rows, strip, block), square.matrix((rows, rows)));
            lower_square(square.view_mut(), block.t(), Sums::Replace, threads);
            add(sum.get_or_insert_with(|| Array2::zeros((rows, rows))).view_mut(), square.view());
        });
        Ok(())
    })?;
    let gram =
        sums.into_iter().flatten().reduce(|gram, sum| gram + sum).expect("there are columns");

    let noise: &Noise<'_> = &|_, largest| 4.0 * P::ROUNDING * largest;
    let Eigen { values, vectors } =
        dense_eigen(gram, (keep, frame.total), (P::ROUNDING, noise), frame.threads)?;
    let (weights, mut vectors) =
        (transposed::<P>(vectors.view()), Array2::zeros((values.len(), columns)));
    add_weighted_rows(vectors.view_mut(), weights.view(), (table, frame), &workspaces);
    // Besides setting their lengths, this finds directions for components without variance.
    GramSchmidt::new(frame.threads).run(Array2::zeros((0, columns)).view(), vectors.view_mut())?;
    Ok(Eigen { values, vectors })
}
