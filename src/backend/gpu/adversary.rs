//! The consistency term. The [`Teacher`] stays on the host, so a step with unlabelled rows waits once
//! for the adapter: for its own guesses, and for the scores of the step before.

use ndarray::{Array2, ArrayView2, s};

use super::code::Code;
use super::loader::{Changes, Loader};
use super::loss::{self, Loss};
use super::network::{self, Trace, Treatment};
use super::plan::{LANES, Plan};
use super::program::{Program, Step};
use super::recorder::Recorder;
use super::records::Layout;
use super::source::Source;
use super::tensor::{Extent, Tensor};
use super::weights::Weights;
use super::{Gpu, local};
use crate::Result;
use crate::backend::Run;
use crate::data::{Answers, Scaler};
use crate::objective::{Consistency, Shift, Teacher};

pub(super) struct Adversary {
    pub teacher: Teacher,
    has_reach: bool,
    source: Source,
    /// A step's unlabelled rows, the network's guesses for them, and what they are taught.
    clean: Tensor,
    guesses: Tensor,
    taught: Tensor,
    guess: Program,
    /// The scores of the last step's batch, which starts with those rows.
    scores: Option<Tensor>,
    /// The last step's guesses and progress, until the teacher has reviewed it.
    unreviewed: Option<(Array2<f32>, f64)>,
}

impl Adversary {
    pub fn new(
        gpu: &Gpu,
        term: &Consistency<'_>,
        (scaler, layers): (&Scaler, &[Weights]),
        threads: usize,
    ) -> Result<Self> {
        let (clean, mut plan) = (gpu.matrix(term.batch_size(), scaler.width())?, Plan::new(gpu, 0));
        let scores = network::outputs(&mut plan, layers, &clean)?;
        let guesses = loss::probabilities(&mut plan, &scores)?;
        Ok(Self {
            teacher: Teacher::new(term),
            has_reach: term.strength.reach > 0.0,
            source: Source::new(Layout::new(scaler, None), threads),
            taught: gpu.matrix(term.batch_size(), guesses.columns)?,
            guess: Program::new(plan)?,
            clean,
            guesses,
            scores: None,
            unreviewed: None,
        })
    }

    /// The batch: the unlabelled rows, each moved in its worst direction, and then the `labelled` ones.
    pub fn perturb(
        &self,
        plan: &mut Plan<'_>,
        layers: &[Weights],
        (labelled, shift): (&Tensor, Option<Shift>),
    ) -> Result<Tensor> {
        let Tensor { rows, columns: width, .. } = self.clean;
        // Without any reach, one direction is as good as another.
        let worst = if self.has_reach { self.worst(plan, layers)? } else { self.clean.clone() };
        let joined = plan.tensor(Extent { each: 1, extra: rows.extra }, width)?;
        plan.check_turns(2 * width / LANES, "on a software adapter, a pool of such wide rows")?;
        let code = (local::shifting(shift).text(include_str!("shaders/perturb.wgsl")))
            .cells("clean", &self.clean)
            .cells("worst", &worst)
            .cells("labelled", labelled)
            .cells_mut("joined", &joined)
            .count("width", width)
            .count("unlabelled", rows.extra);
        plan.for_teams(joined.rows, code);
        Ok(joined)
    }

    /// The direction in which each row's guess changes most, from a random nudge.
    fn worst(&self, plan: &mut Plan<'_>, layers: &[Weights]) -> Result<Tensor> {
        let Tensor { rows, columns: width, .. } = self.clean;
        // It comes from small differences, which `f16` would lose.
        let was_mixed = std::mem::take(&mut plan.is_mixed);
        let nudged = plan.tensor(rows, width)?;
        let code = Code::new(
            "fn $cell(i: u32, j: u32) {
                let normal = normal_quantile(draw(child(step_stream(NUDGE), i), j));
                $set_nudged(i, j, $clean(i, j) + now.nudge * normal);
            }",
        );
        plan.for_cells(rows, width, code.cells("clean", &self.clean).cells_mut("nudged", &nudged));
        let mut trace = Trace::forward(plan, layers, &nudged, Treatment::default())?;
        let wanted = Code::default().cells("wanted", &self.guesses);
        let deltas = Loss::cross_entropy(plan, trace.top(), wanted, rows.extra)?.deltas;
        let deltas = trace.backward(plan, layers, deltas, 0)?;
        let worst = layers[0].of_inputs(plan, [&nudged, &deltas[0]]);
        plan.is_mixed = was_mixed;
        worst
    }

    /// The loss of that batch's `scores`, where the labelled rows have these `targets`.
    pub fn loss(&mut self, plan: &mut Plan<'_>, scores: Tensor, targets: &Tensor) -> Result<Loss> {
        let wanted = Code::new(
            "fn $wanted(i: u32, j: u32) -> f32 {
                if i < $unlabelled { return $taught(i, j); }
                return $targets(i - $unlabelled, j);
            }",
        );
        let wanted = wanted.cells("taught", &self.taught).cells("targets", targets);
        Loss::cross_entropy(plan, self.scores.insert(scores), wanted, self.taught.rows.extra)
    }

    /// Draws the unlabelled rows of a `step` whose full batch has `batch` rows, sets their targets, and
    /// returns how they are to be perturbed.
    pub fn teach(
        &mut self,
        recorder: &mut Recorder<'_>,
        (term, loader): (&Consistency<'_>, &Loader),
        (step, batch): (Step, usize),
        progress: f64,
    ) -> Result<[f32; 3]> {
        let (gpu, rows) = (recorder.gpu, term.draw(step.key.child(0)));
        let drawn =
            Run { is_lasting: true, ..Run::new(term.x, Answers::default(), &rows, step.key) };
        self.source.prepare(recorder, drawn)?;
        let sheet = self.source.present(recorder, drawn)?;
        let load = sheet.loader(&self.clean, |own| {
            loader.program(gpu, own, Changes::NONE, (&self.clean, None))
        })?;
        recorder.run(&load, Step::default())?;
        recorder.run(&self.guess, Step::default())?;

        let guesses = self.review(recorder)?;
        let mut taught = Array2::zeros((rows.len(), self.taught.pitch()));
        let targets = taught.slice_mut(s![.., ..guesses.ncols()]);
        self.teacher.set_targets(targets, guesses.view(), progress);
        // The update divides every row's deltas by the labelled batch's size.
        taught *= batch as f32 / rows.len() as f32;
        gpu.write(&self.taught.buffer, 0, taught.as_slice().expect("it is new"))?;
        self.unreviewed = Some((guesses, progress));
        let reach = self.teacher.reach(progress);
        Ok([reach, term.nudge(reach), self.teacher.masking(progress)])
    }

    /// Shows the teacher what came of the last step, and returns the latest guesses.
    pub fn review(&mut self, recorder: &mut Recorder<'_>) -> Result<Array2<f32>> {
        let (rows, scores) = (self.taught.rows.extra, self.scores.as_ref().expect("it is planned"));
        let mut downloads = recorder.download(&[(&self.guesses, rows), (scores, rows)])?;
        if let Some((guesses, progress)) = self.unreviewed.take() {
            let review = |scores: ArrayView2<'_, f32>| {
                self.teacher.review(guesses.view(), scores, progress);
            };
            downloads.remove(1).read(recorder.gpu, review)?;
        }
        downloads.remove(0).into_array(recorder.gpu)
    }
}
