//! How far apart the classes lie, which is how much noise the labels can bear.

use ndarray::{Array2, Axis};

use super::labels::Labels;
use crate::Result;
use crate::data::{Scaler, Table};
use crate::kernels::noise::Key;
use crate::network::Pipeline;

const CANDIDATES: usize = 512;
/// Every so many of the candidates are measured from.
const QUERY_STEP: usize = 8;

/// The median distance, in scaled units, from a row to the nearest one of another class.
pub(super) fn class_gap(x: Table<'_>, labels: &Labels, scaler: &Scaler) -> Result<f64> {
    let picked = Key(0).spread(CANDIDATES, x.rows());
    let rows: Array2<f32> =
        Pipeline::new(scaler, &[]).threads(1).encode(x.copy_rows(&picked).table())?;
    let step = (picked.len() * QUERY_STEP).div_ceil(CANDIDATES);
    let products =
        rows.slice_axis(Axis(0), ndarray::Slice::new(0, None, step as isize)).dot(&rows.t());
    let lengths = rows.map_axis(Axis(1), |row| row.dot(&row));
    let nearest = |(query, products): (usize, ndarray::ArrayView1<'_, f32>)| {
        let others = (0..picked.len())
            .filter(|&other| labels.indices[picked[other]] != labels.indices[picked[query]]);
        others.map(|other| lengths[query] + lengths[other] - 2.0 * products[other]).reduce(f32::min)
    };
    let mut squares: Vec<f32> =
        (0..).step_by(step).zip(products.rows()).filter_map(nearest).collect();
    squares.sort_by(f32::total_cmp);
    Ok(squares.get(squares.len() / 2).map_or(0.0, |square| f64::from(square.max(0.0)).sqrt()))
}
