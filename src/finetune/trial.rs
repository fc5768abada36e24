//! Cross-validation: a network for each fold, trained side by side and stopped together.

use ndarray::{Array2, Axis};

use super::folds::{Fold, Folds};
use super::mix::Mix;
use super::task::{Settings, Task};
use crate::kernels::threads;
use crate::random::knob;
use crate::training::Fit;
use crate::{Epoch, History, Layer, Result, Stage, Stop};

/// How often the held-out rows are looked at in a run.
const CHECKPOINTS: usize = 16;

/// The networks at the checkpoint that did best.
pub(super) struct Trial {
    pub members: Vec<Vec<Layer>>,
    /// Each held-out row's scores, from the network that did not train on it.
    pub scores: Array2<f32>,
    /// Their calibration, and its error.
    pub mix: Mix,
    /// The share of the schedule that was done.
    pub progress: f64,
    /// The mean of the networks' errors.
    pub history: History,
}

struct Member<'a> {
    fit: Fit<'a>,
    fold: &'a Fold,
    layers: Vec<Layer>,
    scores: Array2<f32>,
}

impl Trial {
    /// Trains from the layers that `start` gives for each fold's number. The callbacks see `stage`.
    pub fn run(
        task: &Task<'_>,
        folds: &Folds,
        start: &dyn Fn(usize) -> Vec<Layer>,
        settings: &Settings,
        stage: Stage,
    ) -> Result<Self> {
        let (training, limit) = (task.training(), task.training().thread_limit());
        let threads = (limit / folds.each.len()).max(1);
        let mut members = Vec::new();
        for (number, fold) in folds.each.iter().enumerate() {
            let mut options = training.member(number, threads);
            // Folds differ by a row, which must not give them different budgets.
            options.epochs =
                members.first().map(|first: &Member<'_>| first.fit.epochs()).or(options.epochs);
            let fit = Fit::on_rows(
                task.problem(start(number), settings)?,
                fold.training.clone(),
                task.x.rows(),
                &options,
            );
            members.push(Member { fit, fold, layers: Vec::new(), scores: Array2::zeros((0, 0)) });
        }
        let (epochs, mut history) = (members[0].fit.epochs(), members[0].fit.history().clone());
        let mut best: Option<Self> = None;
        while history.errors.len() < epochs && history.stop == Stop::Completed {
            let (done, stride) = (history.errors.len(), epochs.div_ceil(CHECKPOINTS));
            let until = epochs.min(done + stride);
            threads::try_for_each(limit.min(members.len()), members.iter_mut(), |member| {
                let mut data = task.data();
                (done..until).try_for_each(|_| member.fit.advance(&mut data))?;
                member.layers = member.fit.layers();
                member
                    .fold
                    .scores(task, &member.layers, threads)
                    .map(|scores| member.scores = scores)
            })?;
            let scores = ndarray::concatenate(
                Axis(0),
                &Vec::from_iter(members.iter().map(|member| member.scores.view())),
            );
            let scores = scores.expect("the widths agree").as_standard_layout().into_owned();
            let mix = Mix::fit(task, folds, &[&scores], knob("CAL", 3.0) as usize);
            let validation_error = mix.error;
            if knob("V", 0.0) > 1.0 {
                eprint!("{:.4}({:.2}) ", mix.error, mix.weights[0]);
            }
            if best.as_ref().is_none_or(|best| mix.error < best.mix.error * knob("LATE", 1.0)) {
                let layers =
                    members.iter_mut().map(|member| std::mem::take(&mut member.layers)).collect();
                history.kept_epoch = until;
                best = Some(Self {
                    members: layers,
                    scores,
                    mix,
                    progress: until as f64 / epochs as f64,
                    history: history.clone(),
                });
            }
            let is_stale =
                training.patience.is_some_and(|patience| until - history.kept_epoch >= patience)
                    || training.chooses_its_budget()
                        && until - history.kept_epoch >= knob("PATIENCE", 16.0) as usize * stride;
            for epoch in done..until {
                let error =
                    members.iter().map(|member| member.fit.history().errors[epoch]).sum::<f64>()
                        / members.len() as f64;
                history.errors.push(error);
                let (epochs, validation_error) = (
                    if is_stale { until } else { epochs },
                    Some(validation_error).filter(|_| epoch + 1 == until),
                );
                if history.stop != Stop::Callback
                    && training
                        .report(&Epoch { stage, epoch: epoch + 1, epochs, error, validation_error })
                        .is_break()
                {
                    history.stop = Stop::Callback;
                }
            }
            if is_stale && until < epochs && history.stop == Stop::Completed {
                history.stop = Stop::EarlyStopping;
            }
        }
        let best = best.expect("there is an epoch");
        if knob("V", 0.0) > 0.0 {
            eprintln!(
                "[steps {} swap {} g {} wd {} -> {:.4} at {:.2} w {:.2}]",
                settings.defaults.steps,
                settings.swap,
                settings.gaussian,
                settings.defaults.decoupled_decay,
                best.mix.error,
                best.progress,
                best.mix.weights[0]
            );
        }
        Ok(Self { history, ..best })
    }
}
