//! Fitting a detector: screen the rows, train the network, cross-fit the views, and calibrate.

use ndarray::{Array2, Axis};

use super::folds::Folds;
use super::views::{Scales, Views};
use super::{DEFAULT_RATE, OutlierDetector, OutlierModel, screen, units};
use crate::data::{Rows, Table, Window};
use crate::error::check_rows;
use crate::kernels::threads;
use crate::masked::{self, ROUNDS, Sample, Watch, thinned};
use crate::model::{Network, Refills};
use crate::random::{Key, Stream};
use crate::training::{Dataset, Defaults, Trained};
use crate::{Layer, Result, Stage};

/// Folds are scored until this many independent rows should lie beyond the threshold.
const ROWS_BEYOND: f64 = 10.0;

impl OutlierDetector {
    pub(super) fn train(&self, rows: Rows<'_>, columns: usize) -> Result<OutlierModel> {
        let mut data = self.setup.prepare(rows.reborrow(), columns, None)?;
        let (total, needed) = (data.survey.rows, ROWS_BEYOND / self.rate.unwrap_or(DEFAULT_RATE));
        check_rows("an outlier detector", 2, total)?;
        data.scaler = units(&data.scaler);

        // All that follows is learned from a sample, which has enough rows once it is screened.
        let enough = Sample::enough(&data.scaler).max(needed as usize);
        let wanted = enough as f64 / (1.0 - self.contamination.max(screen::MOST_WILD));
        let numbers =
            data.rows.spread((data.scaler.columns(), &data.survey), wanted as usize, 1)?;
        let mut window = Window::default();
        let x = match data.rows {
            Rows::Table(x) if numbers.len() == total => x,
            _ => window.fill(&mut data.rows, (total, columns), &numbers)?,
        };
        let watch = Watch::new(&self.setup.training);
        let steps =
            if data.scaler.findings.missing.is_empty() { 0 } else { screen::FITS * (ROUNDS - 1) };
        let normal = watch.run((steps, data.survey.baseline(&data.scaler)), |steps| {
            screen::normal_rows(x, &data.scaler, self.contamination, (data.threads, steps))
        })?;
        if normal.len() < x.rows() {
            let rows = x.copy_rows(&covering_every_column(x, &data, &normal));
            let mut again = self.setup.prepare(Rows::Table(rows.table()), columns, None)?;
            if x.rows() < total {
                // A level is not new just because the sample lacks it.
                again.scaler.encoding = data.scaler.encoding.take();
            }
            let codes = std::mem::take(&mut data.scaler.findings.codes);
            (data.scaler, data.survey) = (units(&again.scaler), again.survey);
            data.scaler.findings.codes = codes;
        }
        let set_aside = ((x.rows() - normal.len()) as f64 * total as f64 / x.rows() as f64).round();

        let (scaler, key) =
            (data.scaler.clone(), self.setup.training.key().stream(Stream::Calibration));
        let rows = thinned(&normal, enough);
        let sample = Sample::new(&scaler, x, &rows)?;
        let folds = Folds::new(sample.features(), key.stream(Stream::Folds));
        let unseen = Vec::from_iter((0..rows.len()).filter(|&i| folds.of(i) != 0).map(|i| rows[i]));
        let Trained { layers, history } = self.train_network(x, &unseen, &data, &watch)?;
        watch.note(&history);

        let all = CrossFit {
            fold_of: (0..rows.len()).map(|row| folds.of(row)).collect(),
            folds: &folds,
            needed,
        };
        let each_fit = if sample.has_gaps() { 2 * ROUNDS - 1 } else { 1 };
        let steps = (all.scored() + 1) * each_fit + 2 * all.scored();
        let (views, scores) =
            watch.run((steps, history.error().unwrap_or(history.baseline)), |steps| {
                if steps.is_some() {
                    return all.fit(&sample.clone().watched(steps), &layers, key, data.threads);
                }
                // The network has not seen the first fold, so the few rows that are kept stay in theirs.
                let every = rows.len().div_ceil(Sample::few(&scaler));
                let mut seen = vec![0_usize; folds.count];
                let is_kept = Vec::from_iter(all.fold_of.iter().map(|&fold| {
                    seen[fold] += 1;
                    (seen[fold] - 1).is_multiple_of(every)
                }));
                let fold_of = all
                    .fold_of
                    .iter()
                    .zip(&is_kept)
                    .filter(|(_, kept)| **kept)
                    .map(|(&fold, _)| fold);
                CrossFit { fold_of: fold_of.collect(), ..all }.fit(
                    &sample.filter(|row| is_kept[row]),
                    &layers,
                    key,
                    data.threads,
                )
            })?;

        let history = watch.record(history);
        let model = OutlierModel::new(Network::new(scaler, layers, vec![history]), Some(views));
        let model = OutlierModel { rate: self.rate, set_aside: set_aside as usize, ..model };
        match &self.calibration {
            Some(given) => model.calibrated_on(given.table(), data.threads),
            None => Ok(model.calibrated_by(scores)),
        }
    }

    /// Trains on some `rows` of `x`. The run is short, since the linear predictions need no network.
    fn train_network(
        &self,
        x: Table<'_>,
        rows: &[usize],
        all: &Dataset<'_>,
        watch: &Watch<'_>,
    ) -> Result<Trained> {
        let (training, stage) = (&self.setup.training, Stage::Layer(1));
        let (hidden, own) = (self.hidden.unwrap_or(64), x.copy_rows(rows));
        let mut data = all.part(Rows::Table(own.table()), rows.len());
        let weights = (data.scaler.width() + hidden + data.scaler.rebuilt()) as f64 * hidden as f64;
        let epochs = (2e5 / weights).min(40.0);
        let steps = ((rows.len() as f64 * epochs / 64.0) as usize).clamp(100, 3000);
        let defaults = Defaults { steps, decoupled_decay: 0.1, ..Defaults::PLAIN };
        // Even a narrow row should mostly hide a cell.
        let most = (0.3 + 2.0 / x.columns() as f32).min(0.8);
        let start = (stage, training.stage_key(stage));
        let problem =
            masked::problem(&mut data, start, &[hidden; 2], (most, Refills::none()), defaults)?;
        if watch.is_stopped() {
            Ok(problem.unreached())
        } else {
            problem.solve(&mut data, training)
        }
    }
}

/// The folds of a sample's rows.
struct CrossFit<'a> {
    folds: &'a Folds,
    fold_of: Vec<usize>,
    /// The independent rows that the threshold needs.
    needed: f64,
}

impl CrossFit<'_> {
    /// The number of folds whose rows calibrate.
    fn scored(&self) -> usize {
        let share = self.needed * self.folds.block as f64 / self.fold_of.len() as f64;
        ((share * self.folds.count as f64).ceil() as usize).min(self.folds.count)
    }

    /// The views for a network with these `layers`, and the scores to calibrate by.
    fn fit(
        &self,
        sample: &Sample<'_>,
        layers: &[Layer],
        key: Key,
        threads: usize,
    ) -> Result<(Views, Vec<f64>)> {
        // The final views are fitted to all rows, and the others each without one fold.
        let scored = self.scored();
        let mut all_views = side_by_side(scored + 1, threads, |task| {
            let own = sample.filter(|row| self.fold_of[row] + 1 != task);
            let views = Views::fit(
                &own.on_threads((threads / (scored + 1)).max(1)),
                key.child(task as u64),
            )?;
            sample.finish_step().map(|()| views)
        })?;
        let held_out = |fold: usize| sample.filter(|row| self.fold_of[row] == fold);
        let first = held_out(0).on_threads(threads);
        let blend = all_views[1].cells.choose_blend(
            layers,
            &first,
            first.len().div_ceil(self.folds.block),
        )?;
        all_views.iter_mut().for_each(|views| views.cells.blend_in(&blend));
        // Each fold is measured by the views that have not seen it, and then by the final ones.
        let measures = side_by_side(2 * scored, threads, |task| {
            let views = &all_views[if task < scored { task + 1 } else { 0 }];
            let measures = views.measure(layers, &held_out(task % scored))?;
            sample.finish_step().map(|()| measures)
        })?;
        let (out_of_fold, in_sample) = (stacked(&measures[..scored]), stacked(&measures[scored..]));

        let views = Views { scales: Scales::fit(&out_of_fold), ..all_views.swap_remove(0) };
        // Where scores are tied, the final views' own must not end up just above the threshold.
        let [mut scores, mut least] =
            [views.scales.scores(&out_of_fold)?, views.scales.scores(&in_sample)?];
        [&mut scores, &mut least].into_iter().for_each(|scores| scores.sort_by(f64::total_cmp));
        Ok((views, scores.iter().zip(least).map(|(score, least)| score.max(least)).collect()))
    }
}

/// The results of `count` tasks, on up to this many `threads`.
fn side_by_side<T: Send>(
    count: usize,
    threads: usize,
    task: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut results = Vec::from_iter((0..count).map(|_| None));
    threads::try_for_each(
        threads.min(count),
        results.iter_mut().enumerate(),
        |(number, result)| task(number).map(|value| *result = Some(value)),
    )?;
    Ok(results.into_iter().flatten().collect())
}

fn stacked(parts: &[Array2<f32>]) -> Array2<f32> {
    let parts = Vec::from_iter(parts.iter().map(|part| part.view()));
    ndarray::concatenate(Axis(0), &parts).expect("the parts have one width")
}

/// `rows`, and one more for any column whose few values are all in other rows.
fn covering_every_column(x: Table<'_>, data: &Dataset<'_>, rows: &[usize]) -> Vec<usize> {
    let mut rows = rows.to_vec();
    for (j, column) in data.scaler.columns().iter().enumerate() {
        let has_value = |row: &usize| !column.is_gap(x.get(*row, j));
        if !rows.iter().any(has_value) {
            rows.extend((0..x.rows()).find(has_value));
        }
    }
    rows
}
