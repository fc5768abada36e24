//! A network in training on an adapter.

use super::Gpu;
use super::adversary::Adversary;
use super::gating::Gating;
use super::loader::{Changes, Loader};
use super::program::Step;
use super::recorder::{Download, Recorder};
use super::records::Layout;
use super::routine::{Model, Routine};
use super::source::Source;
use super::weights::Weights;
use crate::backend::gates::Gates;
use crate::backend::{Backend, Descent, Precision, Progress, Resources, Run};
use crate::kernels::interrupt;
use crate::model::Architecture;
use crate::objective::{Objective, Target, Teacher};
use crate::{Error, GpuFault, Layer, Result};

/// The most steps whose errors are added up in `f32`.
const SUMMED_STEPS: usize = 4096;

pub(in crate::backend) struct Engine<'a> {
    model: Model<'a>,
    source: Source,
    loader: Loader,
    pub(super) training: Routine,
    evaluation: Option<Routine>,
    steps: i32,
    /// Weights that have been set since the last run.
    given: Option<Vec<Layer>>,
}

impl<'a> Engine<'a> {
    pub fn new(
        Architecture { layers, tied, frozen }: Architecture,
        objective: Objective<'a>,
        descent: Descent,
        resources: Resources,
    ) -> Result<Self> {
        if let Target::HiddenCells { .. } = objective.target {
            let what = "predicting hidden cells, as `Imputer` and `OutlierDetector` do,";
            return Err(Error::Gpu(GpuFault::Unsupported(what)));
        }
        let (gpu, Objective { scaler, target, consistency, .. }) = (Gpu::shared()?, &objective);
        let layers = Weights::upload(&gpu, &layers)?;
        let layout = Layout::new(scaler, Some(target));
        let loader = Loader::new(&gpu, &objective, &layout, descent.batch_size)?;
        let gating = descent.gating.map(|own| Gating::new(&gpu, Gates::new(own, scaler)));
        let adversary = consistency
            .as_ref()
            .map(|term| Adversary::new(&gpu, term, (scaler, &layers), resources.threads));
        let (gating, adversary) = (gating.transpose()?, adversary.transpose()?);
        let is_mixed = resources.precision == Precision::Mixed;
        let mut model =
            Model { gpu, layers, tied, frozen, objective, descent, is_mixed, gating, adversary };

        Ok(Self {
            training: model.routine(true, resources.steps)?,
            evaluation: None,
            model,
            source: Source::new(layout, resources.threads),
            loader,
            steps: 0,
            given: None,
        })
    }

    /// Trains, or without `progress` evaluates. Returns the sum of the rows' errors.
    fn perform(&mut self, run: Run<'_>, progress: Option<Progress>) -> Result<f64> {
        let (gpu, batch) = (self.model.gpu.clone(), self.model.descent.batch_size);
        if let Some(given) = self.given.take() {
            self.model.layers.iter().zip(&given).try_for_each(|(own, new)| own.set(&gpu, new))?;
            self.model.gating.iter().try_for_each(|gating| gating.reopen(&gpu))?;
        }
        let mut recorder = Recorder::new(&gpu);
        let size =
            batch * (self.source.prepare(&mut recorder, run)? / batch).clamp(1, SUMMED_STEPS);
        let sum =
            |totals: Download| totals.read(&gpu, |own| own.fold(0.0, |a, &b| a + f64::from(b)));
        let (mut errors, mut pending) = (0.0, None);
        for first in (0..run.rows.len()).step_by(size) {
            let part = run.part(first..run.rows.len().min(first + size));
            let part = Run { key: run.key.skip((first / batch) as u64), ..part };
            let totals = self.record(&mut recorder, part, progress.map(|all| (all, first)))?;
            // The adapter has this part to work on while the host waits for the last.
            errors += pending.replace(totals).map_or(Ok(0.0), sum)?;
        }
        if let Some(adversary) = self.model.adversary.as_mut().filter(|_| progress.is_some()) {
            adversary.review(&mut recorder)?;
        }
        Ok(errors + pending.map_or(Ok(0.0), sum)?)
    }

    /// Sends off a `part` of a run, which for training comes with the run's progress and its own first
    /// row. Its errors follow.
    fn record(
        &mut self,
        recorder: &mut Recorder<'_>,
        part: Run<'_>,
        training: Option<(Progress, usize)>,
    ) -> Result<Download> {
        let Model { gpu, objective, descent, adversary, .. } = &mut self.model;
        let evaluation = self.evaluation.as_ref().filter(|_| training.is_none());
        let Routine { loaded, rows, step: program, totals, .. } =
            evaluation.unwrap_or(&self.training);
        let batch = descent.batch_size;
        let changes = Changes::of(objective, training.is_some());
        let load = self.source.present(recorder, part)?.loader(&loaded.inputs, |sheet| {
            self.loader.program(gpu, sheet, changes, (&loaded.inputs, Some(loaded)))
        })?;

        for first in (0..part.rows.len()).step_by(*rows) {
            interrupt::check();
            let (key, left) = (part.key.skip((first / batch) as u64), part.rows.len() - first);
            let (ahead, mut step) = (loaded.inputs.capacity(), Step { key, ..Step::default() });
            if first % ahead == 0 {
                recorder.run(&load, Step { rows: left.min(ahead), first, ..step })?;
            }
            (step.rows, step.loaded) = (left.min(*rows), first % ahead);
            if let Some((progress, before)) = training {
                let progress = progress.at(before + first..before + first + step.rows);
                let betas = [descent.optimizer.momentum, descent.optimizer.beta2.unwrap_or(0.0)];
                self.steps = self.steps.saturating_add(1);
                step.share = descent.schedule.factor(progress) as f32;
                step.corrections = betas.map(|beta| (1.0 - (beta as f32).powi(self.steps)).recip());
                if let Some((adversary, term)) =
                    adversary.as_mut().zip(objective.consistency.as_ref())
                {
                    step.perturbation =
                        adversary.teach(recorder, (term, &self.loader), (step, batch), progress)?;
                }
            }
            recorder.run(program, step)?;
        }
        recorder.run(&totals.0, Step::default())?;
        Ok(recorder.download(&[(&totals.1, 1)])?.remove(0))
    }
}

impl Backend for Engine<'_> {
    fn train(&mut self, run: Run<'_>, progress: Progress) -> Result<f64> {
        self.perform(run, Some(progress))
    }

    fn evaluate(&mut self, run: Run<'_>) -> Result<f64> {
        let batches = run.rows.len().div_ceil(self.model.descent.batch_size);
        if self.evaluation.as_ref().is_none_or(|routine| routine.batches < batches) {
            self.evaluation = Some(self.model.routine(false, batches.next_power_of_two())?);
        }
        self.perform(run, None)
    }

    fn layers(&self) -> Result<Vec<Layer>> {
        if let Some(given) = &self.given {
            return Ok(given.clone());
        }
        let Model { gpu, layers, tied, gating, .. } = &self.model;
        let mut layers = Weights::download(gpu, layers)?;
        if *tied {
            let bias = layers[1].bias().to_vec();
            layers[1] = layers[0].transposed(layers[1].activation).with_bias(bias);
        }
        gating.iter().try_for_each(|gating| gating.fold_into(gpu, &mut layers))?;
        Ok(layers)
    }

    fn set_layers(&mut self, layers: &[Layer]) {
        self.given = Some(layers.to_vec());
    }

    fn teacher(&self) -> Option<&Teacher> {
        Some(&self.model.adversary.as_ref()?.teacher)
    }

    fn adapter(&self) -> Option<String> {
        Some(self.model.gpu.name.clone())
    }
}
