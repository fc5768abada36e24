//! From the trial that won to a model: training that way on all rows, and calibrating the result.

use super::folds::Folds;
use super::mix::Mix;
use super::settings::Settings;
use super::task::Task;
use super::trial::Trial;
use crate::training::{Fit, Trained};
use crate::{HeldOut, History, Layer, Result, Stop};

/// The model for a winning `trial`, unless its pool misleads it.
pub(super) fn finish(
    task: &Task<'_>,
    start: &[Layer],
    trial: &Trial,
    folds: &Folds,
) -> Result<Option<Trained>> {
    if task.is_validated() && !trial.was_stopped() {
        let trained = refit(task, start, &trial.settings, None)?;
        return Ok(trained.map(|mut trained| {
            let error = trained.history.validation_errors[trained.history.kept_epoch - 1];
            trained.history.held_out =
                Some(HeldOut { error, ..trial.mix.held_out(task, folds, trial.settings.noise) });
            trained
        }));
    }
    // Where few rows were held out of it, the trial's own network is as good as a new one.
    let is_whole =
        trial.settings.pool.is_none() && 10 * folds.each[0].training.len() >= 9 * task.rows.len();
    let trained = match trial.was_stopped() || is_whole {
        true => Some(Trained { layers: trial.members[0].clone(), history: trial.history.clone() }),
        false => refit(task, start, &trial.settings, Some(trial.progress))?,
    };
    // The trial says nothing about a later run that a callback has cut short.
    Ok(trained.map(|trained| match trained.history.stop {
        Stop::Callback if !trial.was_stopped() => trained,
        _ => calibrated(task, trained, trial, folds),
    }))
}

pub(super) fn calibrated(
    task: &Task<'_>,
    Trained { layers, history }: Trained,
    trial: &Trial,
    folds: &Folds,
) -> Trained {
    let held_out = Some(trial.mix.held_out(task, folds, trial.settings.noise));
    Trained {
        layers: task.calibrated(layers, trial.mix.weights[0]),
        history: History { held_out, ..history },
    }
}

/// Trains on all rows. `None` if the pool's guard refuses it. If a trial has chosen the share of the
/// schedule to stop at, patience has had its say there.
pub(super) fn refit(
    task: &Task<'_>,
    start: &[Layer],
    settings: &Settings,
    progress: Option<f64>,
) -> Result<Option<Trained>> {
    let (problem, mut training, mut data) =
        (task.problem(start.to_vec(), settings)?, task.training().clone(), task.data());
    training.patience.take_if(|_| progress.is_some());
    data.validation = task.validation;
    let mut fit = match training.hold_out {
        Some(_) => Fit::new(problem, task.x.rows(), &training)?,
        None => Fit::on_rows(problem, task.rows.clone(), task.x.rows(), &training)?,
    };
    fit.stop_at(progress.unwrap_or(1.0));
    while !fit.is_finished() {
        fit.advance(&mut data)?;
        if fit.is_misled() && fit.history().stop != Stop::Callback {
            return Ok(None);
        }
    }
    let Trained { layers, history } = fit.finish()?;
    Ok(Some(Trained { layers, history: History { shifts: task.shifts(settings), ..history } }))
}

/// Calibrates a classifier that had no rows to hold out.
pub(super) fn tempered(task: &Task<'_>, Trained { layers, history }: Trained) -> Result<Trained> {
    if task.is_resumed || task.is_validated() {
        return Ok(Trained { layers, history });
    }
    let folds = Folds::in_sample(task, task.rows.clone());
    let scores = folds.each[0].scores(task, &layers, 1)?;
    Ok(Trained {
        layers: task.calibrated(layers, Mix::modest_weight(task, &folds, &scores)),
        history,
    })
}

pub(super) fn with_pool(Trained { layers, history }: Trained, is_used: bool) -> Trained {
    Trained { layers, history: History { used_pool: Some(is_used), ..history } }
}
