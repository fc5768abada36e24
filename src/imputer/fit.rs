//! Fitting an imputer. Some cells are held out for most of training, then set the mix, and then train too.

use std::ops::ControlFlow;

use super::held::Held;
use super::linear::{Linear, RARE};
use super::mix::{DRAWS, Mix};
use super::{Filling, Imputer, ImputerModel};
use crate::data::encoding::RAMPS;
use crate::data::{Encoding, Rows, Scaler, Window, with_view};
use crate::error::check_columns;
use crate::kernels::Number;
use crate::masked::{self, Precision, Row, Sample, Watch, with_gap_flags};
use crate::model::{Network, check_widths};
use crate::random::Stream;
use crate::training::{Dataset, Defaults, Fit, Problem, Trained, steps_for};
use crate::{Result, Stage};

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
    pub(super) fn train(&self, rows: Rows<'_>, columns: usize) -> Result<ImputerModel> {
        let training = &self.setup.training;
        check_columns(columns)?;
        check_widths(&[columns, self.hidden.unwrap_or(1)])?;
        let mut data = self.setup.prepare(rows.reborrow(), columns, None)?;
        data.scaler = with_ramps_and_flags(&mut data)?;
        let (scaler, key) = (data.scaler.clone(), training.key().stream(Stream::Calibration));
        let (low, high) = bounds(&mut data)?;
        let (filling, total) = (Filling { refills: REFILLS, low, high }, data.survey.rows);

        let numbers =
            data.rows.spread((scaler.columns(), &data.survey), SAMPLE_ROWS, SAMPLE_CELLS)?;
        let sample = Sample::whole(
            &scaler,
            Window::default().fill(&mut data.rows, (total, columns), &numbers)?,
        )?
        .on_threads(data.threads);
        let held = Held::choose(&sample, numbers, key.stream(Stream::HoldOut));
        let mut fit = Fit::new(self.problem(&mut data, &filling)?, total, training)?;
        held.without(&mut data, |rest| {
            while !fit.is_finished() && fit.progress() < HELD_FOR {
                fit.advance(rest)?;
            }
            Ok(())
        })?;
        if let Rows::Chunks(_) = data.rows {
            fit.expect_new_rows();
        }
        let (watch, layers) = (Watch::new(training), fit.kept_layers()?);
        let rest = sample.hiding(|row, column| held.cells[[row, column]]);
        let error = |fit: &Fit<'_>| fit.history().error().unwrap_or(fit.history().baseline);
        watch.note(fit.history());
        let mut mix = watch.run((ROUNDS + DRAWS as usize, error(&fit)), |steps| {
            let (rounds, rows) =
                if steps.is_some() { (ROUNDS, usize::MAX) } else { (0, Sample::few(&scaler)) };
            let every = sample.len().div_ceil(rows);
            let [all, rest] =
                [&sample, &rest].map(|own| own.filter(|row| row % every == 0).watched(steps));
            let linear = Linear::fit([&all, &rest], rounds, key.child(0))?;
            Mix::fit(linear, (&filling, &layers), [&all, &rest], key.child(1))
        })?;

        while !fit.is_finished() && !watch.is_stopped() {
            fit.advance(&mut data)?;
        }
        watch.note(fit.history());
        mix.linear = watch.run((ROUNDS, error(&fit)), |steps| match steps {
            Some(_) => Linear::fit([&sample.clone().watched(steps); 2], ROUNDS, key.child(0)),
            None => Ok(mix.linear.clone()),
        })?;
        let Trained { layers, history } = fit.finish()?;
        let network = Network::new(scaler, layers, vec![watch.record(history)]);
        Ok(ImputerModel::new(network, filling, Some(mix)))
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

/// The scaler with gap flags, and with ramps for the numbers if all features then fit in one block of
/// the Gaussian. Ramps let it follow curves too.
fn with_ramps_and_flags(Dataset { rows, scaler, .. }: &mut Dataset<'_>) -> Result<Scaler> {
    let sample = rows.with_sample(scaler.len(), |x, picked, _| scaler.scaled(x, picked))?;
    let mut ramps = Encoding::ramps_for(sample.view(), scaler.columns(), scaler.knees());
    if Precision::blocks(scaler.rebuilt() + RAMPS * ramps.len()).count() > 1 {
        ramps.clear();
    }
    Ok(with_gap_flags(scaler.clone(), ramps))
}

/// Each column's lowest and highest value. A rarely known number has not shown its whole range, so it may
/// go a quarter further, though not across 0.
fn bounds(data: &mut Dataset<'_>) -> Result<(Vec<f64>, Vec<f64>)> {
    let columns = data.scaler.columns();
    let (mut low, mut high) = (vec![f64::MAX; columns.len()], vec![f64::MIN; columns.len()]);
    data.rows.read(columns.len(), &mut |x| {
        with_view!(x, x => for row in x.rows() {
            for (j, cell) in row.iter().map(|cell| cell.widen()).enumerate() {
                if (cell < low[j] || cell > high[j]) && !columns[j].is_gap(cell) {
                    (low[j], high[j]) = (low[j].min(cell), high[j].max(cell));
                }
            }
        });
        Ok(ControlFlow::Continue(()))
    })?;
    for j in data.survey.find(|column| column.present < RARE.into()) {
        let slack = if columns[j].is_category() { 0.0 } else { high[j] / 4.0 - low[j] / 4.0 };
        let (least, most) =
            (if low[j] < 0.0 { f64::MIN } else { 0.0 }, if high[j] > 0.0 { f64::MAX } else { 0.0 });
        (low[j], high[j]) = ((low[j] - slack).max(least), (high[j] + slack).min(most));
    }
    Ok((low, high))
}
