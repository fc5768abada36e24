//! Choosing a solver, and making a model of its answer.

use std::ops::ControlFlow::{Break, Continue};

use ndarray::{Array1, Array2, ArrayView1};

use super::algebra::reciprocal;
use super::batches::{WIDEST_COVARIANCE, batch_rows, read_batches};
use super::covariance::Covariance;
use super::eigen::Eigen;
use super::frame::Frame;
use super::{Keep, Pca, PcaModel, gram, iterative};
use crate::data::{Rows, Table};
use crate::kernels::gemm::Real;
use crate::{Chunks, Error, Result};

pub fn fit_table(options: &Pca, table: Table<'_>) -> Result<PcaModel> {
    let (rows, columns) = (table.rows(), table.columns());
    options.keep.check_data(rows, columns)?;

    let (frame, eigen) = if columns <= rows && square_pays(columns, options.keep) {
        let mut covariance = Covariance::new(columns);
        covariance.add(table, options.threads)?;
        covariance.solve(options)?
    } else {
        solve_by_rereading(options, Rows::Table(table), columns, table.is_single())?
    };
    model(options, frame, eigen)
}

pub fn fit_chunks(options: &Pca, chunks: &mut dyn Chunks) -> Result<PcaModel> {
    // The first batch shows which of these the data is.
    let (mut small, mut wide, mut tall) = (None, None, None);
    read_batches(&mut Rows::Chunks(chunks), None, &mut |batch| {
        let columns = batch.columns();
        if tall.is_none() && batch.rows() < batch_rows(columns) {
            small = Some(fit_table(options, batch)?);
        } else if columns > WIDEST_COVARIANCE {
            wide = Some((columns, batch.is_single()));
        } else {
            tall.get_or_insert_with(|| Covariance::new(columns)).add(batch, options.threads)?;
        }
        Ok(if tall.is_some() { Continue(()) } else { Break(()) })
    })?;

    let (frame, eigen) = match (small, wide, tall) {
        (Some(model), ..) => return Ok(model),
        (_, Some((columns, single)), _) => {
            solve_by_rereading(options, Rows::Chunks(chunks), columns, single)?
        }
        (.., Some(covariance)) => covariance.solve(options)?,
        _ => return fit_table(options, Table::F64(Array2::zeros((0, 0)).view())),
    };
    model(options, frame, eigen)
}

/// Whether forming a matrix of `side` × `side` is likely to be quicker than iterating. For each
/// cell of the data the first costs `side` operations, and a step of the second four a vector.
fn square_pays(side: usize, keep: Keep) -> bool {
    match keep {
        Keep::Count(count) => side <= (64 * iterative::block_width(count)).max(1280),
        Keep::Share(_) => side <= WIDEST_COVARIANCE,
    }
}

/// Runs the Gram or the iterative solver, on data that is `f32` if `single`.
fn solve_by_rereading(
    options: &Pca,
    mut data: Rows<'_>,
    columns: usize,
    single: bool,
) -> Result<(Frame, Eigen)> {
    fn solve<P: Real>(data: &mut Rows<'_>, frame: &Frame, keep: Keep) -> Result<Eigen> {
        match data {
            Rows::Table(x) if square_pays(x.rows(), keep) => gram::solve::<P>(*x, frame, keep),
            _ => iterative::solve::<P>(data, frame, keep),
        }
    }

    let frame = Frame::measure(options, &mut data, columns)?;
    if single {
        // These solvers round in proportion to the largest eigenvalue, so `f32` will not do for
        // far smaller ones. Centring leaves the last of all at zero in any precision.
        let eigen = solve::<f32>(&mut data, &frame, options.keep)?;
        let mut resolved =
            eigen.values.iter().take(frame.statistics.rows - usize::from(options.centre));
        if resolved.all(|&value| value >= 1e-4 * eigen.values[0]) {
            return Ok((frame, eigen));
        }
    }
    let eigen = solve::<f64>(&mut data, &frame, options.keep)?;
    Ok((frame, eigen))
}

pub fn model(options: &Pca, frame: Frame, eigen: Eigen) -> Result<PcaModel> {
    let Frame { statistics, scale, unit, total, .. } = frame;
    let values = Array1::from(eigen.values);
    let deviations = values.mapv(|value| (value / (statistics.rows - 1) as f64).sqrt() * unit);
    let variance = deviations.pow2();
    if !variance[0].is_finite() {
        return Err(Error::VarianceOverflow { deviation: deviations[0] });
    }

    let divisor = |deviation: f64| {
        let usable = [deviation, deviations[0]].into_iter().find(|&d| d >= f64::MIN_POSITIVE);
        usable.filter(|_| options.whiten).unwrap_or(1.0)
    };
    let signs: Vec<f64> = eigen.vectors.outer_iter().map(sign).collect();
    let shape = (values.len(), scale.len());
    Ok(PcaModel {
        mean: statistics
            .columns()
            .map(|j| if options.centre { statistics.mean(j) } else { 0.0 })
            .collect(),
        scale: scale.into(),
        components: Array2::from_shape_fn(shape, |(k, j)| signs[k] * eigen.vectors[[k, j]]),
        code_scale: deviations.mapv(divisor),
        variance,
        variance_ratio: values.mapv(|value| (value * reciprocal(total)).min(1.0)),
        constant_columns: statistics.columns().filter(|&j| statistics.range(j) == 0.0).collect(),
        rows: statistics.rows,
        centred: options.centre,
        standardized: options.standardize,
        whitened: options.whiten,
        runtime: Default::default(),
    })
}

/// The sign of the largest loading: of the first, where they tie to the rounding of `f32` data.
fn sign(loadings: ArrayView1<'_, f64>) -> f64 {
    let largest = loadings.iter().fold(0.0, |largest, loading| loading.abs().max(largest));
    let first = loadings.iter().find(|loading| loading.abs() >= largest * (1.0 - 1e-5));
    first.map_or(1.0, |loading| loading.signum())
}
