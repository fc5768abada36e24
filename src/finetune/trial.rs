//! Cross-validation: a network for each fold, trained side by side and stopped together.

use ndarray::Array2;

use super::folds::{Fold, Folds};
use super::mix::Mix;
use super::settings::Settings;
use super::task::Task;
use crate::kernels::threads;
use crate::training::Fit;
use crate::{Epoch, History, Layer, Result, Stage, Stop, Training};

/// How often the held-out rows are looked at in a run.
const CHECKPOINTS: usize = 16;
/// The most of the caller's own epochs between two looks. Callbacks are only heard at those.
const LONGEST_STRIDE: usize = 64;
/// A resumed model moves on only if that lowers the held-out rows' total error by this much. Training
/// on what it already knows would only make it forget what the new rows do not show.
const WORTH_LEARNING: f64 = 0.5;
/// Under noise the end of the schedule is usually best, so a checkpoint may be this much worse in total
/// than the best.
const NOISY_LATER: f64 = 1.0;

/// The networks at the checkpoint that did best.
pub(super) struct Trial {
    pub settings: Settings,
    pub members: Vec<Vec<Layer>>,
    /// Each held-out row's scores, from the network that did not train on it.
    pub scores: Array2<f32>,
    /// Their calibration, and its error.
    pub mix: Mix,
    /// The share of the schedule that was done.
    pub progress: f64,
    /// The mean of the networks' errors.
    pub history: History,
    /// Whether it was given up because unlabelled rows showed no gaps between the classes.
    pub is_misled: bool,
}

/// What stays the same from one trial to the next.
pub(super) struct Trials<'a> {
    pub task: &'a Task<'a>,
    pub folds: &'a Folds,
    pub training: Training,
    /// The initial layers of the fold with a number.
    pub start: &'a (dyn Fn(usize) -> Vec<Layer> + Sync),
}

struct Member<'a> {
    fit: Fit<'a>,
    fold: &'a Fold,
    layers: Vec<Layer>,
    scores: Array2<f32>,
}

impl Trials<'_> {
    /// Trains under `settings`. The callbacks see `stage`.
    pub fn run(&self, settings: Settings, stage: Stage) -> Result<Trial> {
        let (Self { task, folds, training, .. }, limit) = (self, self.training.thread_limit());
        let threads = (limit / folds.each.len()).max(1);
        let mut members = self.members(&settings, threads)?;
        let (epochs, mut history) = (members[0].fit.epochs(), members[0].fit.history().clone());
        // With given epochs, and with a pool's own schedule, only the end counts.
        let margin = match () {
            _ if settings.pool.is_some()
                || !training.chooses_its_budget() && !task.is_validated() =>
            {
                f64::NEG_INFINITY
            }
            _ if task.is_resumed => WORTH_LEARNING / folds.weights.len() as f64,
            _ if settings.noise > 0.0 => -NOISY_LATER / folds.weights.len() as f64,
            _ => 0.0,
        };
        history.shifts = task.shifts(&settings);
        let (mut best, mut is_misled): (Option<Trial>, _) = (None, false);
        let (mut least, mut last_gain) = (f64::INFINITY, 0);
        let stride = (epochs.div_ceil(CHECKPOINTS))
            .min(training.patience.unwrap_or(epochs))
            .min(if training.chooses_its_budget() { epochs } else { LONGEST_STRIDE });
        while history.errors.len() < epochs && history.stop == Stop::Completed {
            let done = history.errors.len();
            let until = if done == 0 { 1 } else { epochs.min(done + stride) };
            threads::try_for_each(limit.min(members.len()), members.iter_mut(), |member| {
                let mut data = task.data();
                (done..until).try_for_each(|_| member.fit.advance(&mut data))?;
                member.layers = member.fit.layers()?;
                member
                    .fold
                    .scores(task, &member.layers, threads)
                    .map(|scores| member.scores = scores)
            })?;
            let scores = Folds::join(members.iter().map(|member| &member.scores));
            // The prior of a resumed model's new rows may lack whole classes, so it is not calibrated.
            let mix = Mix::fit(task, folds, &[&scores], if task.is_resumed { 0 } else { 4 });
            let validation_error = mix.error;
            // Under heavy noise, a run that stops before its rate has fallen is far worse than its trial
            // suggests. So it stops only for more than luck, which is about the root of the total error.
            let luck = (least / folds.rows() as f64).sqrt().min(0.25 * least);
            let is_as_good = settings.is_heavy() && !task.is_resumed && mix.error < least + luck;
            if best.is_none() || mix.error < least - margin || is_as_good {
                if mix.error < least {
                    (least, last_gain) = (mix.error, until);
                }
                let (members, progress) = (
                    members.iter_mut().map(|member| std::mem::take(&mut member.layers)).collect(),
                    until as f64 / epochs as f64,
                );
                history.kept_epoch = until;
                best = Some(Trial {
                    settings,
                    members,
                    scores,
                    mix,
                    progress,
                    history: history.clone(),
                    is_misled,
                });
            }

            is_misled =
                2 * members.iter().filter(|member| member.fit.is_misled()).count() > members.len();
            if until < epochs
                && (is_misled
                    || training.patience.is_some_and(|patience| until - last_gain >= patience))
            {
                history.stop = Stop::EarlyStopping;
            }
            let epochs = if history.stop == Stop::Completed { epochs } else { until };
            for epoch in done + 1..=until {
                let error = members
                    .iter()
                    .map(|member| member.fit.history().errors[epoch - 1])
                    .sum::<f64>()
                    / members.len() as f64;
                history.errors.push(error);
                let report = Epoch {
                    stage,
                    epoch,
                    epochs,
                    error,
                    validation_error: Some(validation_error).filter(|_| epoch == until),
                };
                if history.stop != Stop::Callback && training.report(&report).is_break() {
                    history.stop = Stop::Callback;
                }
            }
        }
        let best = best.expect("there is an epoch");
        Ok(Trial { history, is_misled, ..best })
    }

    fn members(&self, settings: &Settings, threads: usize) -> Result<Vec<Member<'_>>> {
        let mut members: Vec<Member<'_>> = Vec::new();
        for (number, fold) in self.folds.each.iter().enumerate() {
            let mut options = self.training.member(number, threads);
            // Folds differ by a row, which must not give them different budgets.
            options.epochs = members.first().map(|first| first.fit.epochs()).or(options.epochs);
            let problem = self.task.problem((self.start)(number), settings)?;
            let fit = Fit::on_rows(problem, fold.training.clone(), self.task.x.rows(), &options)?;
            members.push(Member { fit, fold, layers: Vec::new(), scores: Array2::zeros((0, 0)) });
        }
        Ok(members)
    }
}

impl Trial {
    pub fn was_stopped(&self) -> bool {
        self.history.stop == Stop::Callback
    }
}
