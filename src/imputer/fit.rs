//! Fitting an imputer. Some cells are held out for most of training, then set the mix, and then train too.

use ndarray::{Array2, Axis};

use super::linear::{Linear, RARE};
use super::mix::Mix;
use super::{Filling, Imputer, ImputerModel};
use crate::data::encoding::RAMPS;
use crate::data::{Encoding, Rows, Scaler, Table, with_view};
use crate::error::check_columns;
use crate::kernels::Number;
use crate::masked::{self, Precision, Row, Sample, thinned, with_gap_flags};
use crate::model::{Network, check_widths};
use crate::random::{Key, Stream};
use crate::training::{Dataset, Defaults, Fit, Problem, Trained, steps_for};
use crate::{Result, Stage, Stop};

/// Refills of a fitted model, and the most before a training step. Later ones change too little to matter.
const REFILLS: usize = 5;
const TRAINING_REFILLS: usize = 4;
/// Each row hides a random share of its cells, up to this.
const MOST_HIDDEN: f32 = 0.5;
/// The share of training that the held-out cells sit out.
const HELD_FOR: f64 = 0.7;
/// Rounds of expectation-maximisation.
const ROUNDS: usize = 7;
/// The rows that the linear prediction and the mix learn from, and the cells that they need of a column.
const SAMPLE_ROWS: usize = 8192;
const SAMPLE_CELLS: usize = 512;

impl Imputer {
    pub(super) fn train(&self, x: Table<'_>) -> Result<ImputerModel> {
        let training = &self.setup.training;
        check_columns(x.columns())?;
        check_widths(&[x.columns(), self.hidden.unwrap_or(1)])?;
        let mut data = self.setup.prepare(Rows::Table(x), x.columns(), None)?;
        data.scaler = with_ramps_and_flags(&data.scaler, x);
        let (scaler, key) = (data.scaler.clone(), training.key().stream(Stream::Calibration));
        let (low, high) = bounds(x, &data);
        let filling = Filling { refills: REFILLS, low, high };

        let rows = sample_rows(x, &data);
        let sample = Sample::new(&scaler, x, &rows)?.on_threads(data.threads);
        let held = held_out_cells(&sample, key.stream(Stream::HoldOut));
        let mut fit = Fit::new(self.problem(&mut data, &filling)?, x.rows(), training)?;
        {
            let mut rest = x.to_owned();
            held.indexed_iter()
                .filter(|(_, held)| **held)
                .for_each(|((i, j), _)| rest.hide(rows[i], j));
            let mut rest = data.part(Rows::Table(rest.table()), x.rows());
            rest.validation = data.validation;
            while !fit.is_finished() && fit.progress() < HELD_FOR {
                fit.advance(&mut rest)?;
            }
        }
        // A caller who has asked to stop should not wait for the rounds.
        let rounds = |fit: &Fit<'_>| if fit.history().stop == Stop::Callback { 0 } else { ROUNDS };
        let rest = sample.hiding(|row, column| held[[row, column]]);
        let linear = Linear::fit([&sample, &rest], rounds(&fit), key.child(0))?;
        let mut mix =
            Mix::fit(linear, (&filling, &fit.kept_layers()?), [&sample, &rest], key.child(1))?;

        while !fit.is_finished() {
            fit.advance(&mut data)?;
        }
        if rounds(&fit) > 0 {
            mix.linear = Linear::fit([&sample; 2], rounds(&fit), key.child(0))?;
        }
        let Trained { layers, history } = fit.finish()?;
        Ok(ImputerModel::new(Network::new(scaler, layers, vec![history]), filling, Some(mix)))
    }

    fn problem(&self, data: &mut Dataset<'_>, filling: &Filling) -> Result<Problem<'static>> {
        let (rows, stage) = (data.survey.rows, Stage::Layer(1));
        let hidden = self.hidden.unwrap_or((4 * data.scaler.rebuilt()).min(rows).clamp(256, 2048));
        let defaults = Defaults {
            steps: steps_for(rows.clamp(3000, 8000), rows),
            rate: 5e-3 * (256.0 / hidden as f64).min(1.0),
            decoupled_decay: 0.2,
            ..Defaults::PLAIN
        };
        let hiding = (MOST_HIDDEN, filling.in_training(&data.scaler, TRAINING_REFILLS));
        let mut problem = masked::problem(
            data,
            (stage, self.setup.training.stage_key(stage)),
            &[hidden],
            hiding,
            defaults,
        )?;
        // Indicators and ramps vary a third as much as numbers do, so their weights start larger.
        // Those of gap flags start at 0.
        let row = Row::new(&data.scaler, true);
        let gains =
            (0..row.sources.len()).map(|feature| if row.is_number(feature) { 1.0 } else { 3.0 });
        let gains = Vec::from_iter(gains.chain(row.spans.iter().map(|_| 0.0)));
        let first = &mut problem.architecture.layers[0];
        *first = first.clone().with_inputs_scaled(&gains);
        Ok(problem)
    }
}

/// The `scaler` with gap flags, and with ramps for the numbers if all features then fit in one block of
/// the Gaussian. Ramps let it follow curves too.
fn with_ramps_and_flags(scaler: &Scaler, x: Table<'_>) -> Scaler {
    let rows = Vec::from_iter(Key(0).spread(1024, x.rows()).into_iter().map(|row| row as u32));
    let mut ramps =
        Encoding::ramps_for(scaler.scaled(x, &rows).view(), scaler.columns(), scaler.knees());
    if Precision::blocks(scaler.rebuilt() + RAMPS * ramps.len()).count() > 1 {
        ramps.clear();
    }
    with_gap_flags(scaler.clone(), ramps)
}

/// Rows spread over `x`, and more for any column that those would rarely know.
fn sample_rows(x: Table<'_>, data: &Dataset<'_>) -> Vec<usize> {
    let mut rows = Key(0).spread(SAMPLE_ROWS, x.rows());
    for j in data.survey.find(|column| column.present * (SAMPLE_ROWS as f64) < SAMPLE_CELLS as f64)
    {
        let is_known = |&row: &usize| !data.scaler.columns()[j].is_gap(x.get(row, j));
        rows.extend(thinned(&Vec::from_iter((0..x.rows()).filter(is_known)), SAMPLE_CELLS));
    }
    rows.sort_unstable();
    rows.dedup();
    rows
}

/// A tenth of each column's known cells: up to a quarter to reach 50, and no more than 300.
fn held_out_cells(sample: &Sample<'_>, key: Key) -> Array2<bool> {
    let gaps = sample.gaps();
    let known = sample.len() as f32 - gaps.sum_axis(Axis(0));
    let shares = known.mapv(|known| ((0.1 * known).clamp(50.0, 300.0) / known).min(0.25));
    Array2::from_shape_fn(gaps.dim(), |(i, j)| {
        gaps[[i, j]] == 0.0 && key.child(i as u64).uniform(j) < shares[j]
    })
}

/// Each column's lowest and highest value. A rarely known number has not shown its whole range, so it may
/// go a quarter further, though not across 0.
fn bounds(x: Table<'_>, data: &Dataset<'_>) -> (Vec<f64>, Vec<f64>) {
    let columns = data.scaler.columns();
    let (mut low, mut high) = (vec![f64::MAX; x.columns()], vec![f64::MIN; x.columns()]);
    with_view!(x, x => for row in x.rows() {
        for (j, cell) in row.iter().map(|cell| cell.widen()).enumerate() {
            if !columns[j].is_gap(cell) {
                (low[j], high[j]) = (low[j].min(cell), high[j].max(cell));
            }
        }
    });
    for j in data.survey.find(|column| column.present < RARE.into()) {
        let slack = if columns[j].is_category() { 0.0 } else { high[j] / 4.0 - low[j] / 4.0 };
        let (least, most) =
            (if low[j] < 0.0 { f64::MIN } else { 0.0 }, if high[j] > 0.0 { f64::MAX } else { 0.0 });
        (low[j], high[j]) = ((low[j] - slack).max(least), (high[j] + slack).min(most));
    }
    (low, high)
}
