//! One leaf's share of a step: its rows, their errors and their gradient.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, Axis, s};

use super::super::batch::{Destination, MicroBatch, Slice};
use super::super::level::Dropout;
use super::Step;
use super::network::Network;
use super::pass::{Pass, Treatment, Wanted};
use crate::Activation;
use crate::backend::Run;
use crate::kernels::noise::{self, Draw};
use crate::kernels::{Buffer, classes, loss, sums};
use crate::objective::{Consistency, Target, Teacher};
use crate::random::Stream;

pub(super) struct Leaf {
    pub pass: Pass,
    /// The sum of the errors of its labelled rows.
    pub error: f64,
    /// The sum of each of the code's units over those rows.
    pub code_sums: Vec<f32>,
    /// For its unlabelled rows: first the probabilities when they are clean, then the scores when not.
    pub predictions: Array2<f32>,
    clean: Buffer,
    targets: Buffer,
    weights: Buffer,
    room: [Buffer; 3],
    scratch: [Buffer; 2],
}

impl Leaf {
    pub fn new(network: &Network) -> Self {
        let (code_sums, predictions, clean, targets, weights, room, scratch) = Default::default();
        Self {
            pass: Pass::new(network),
            error: 0.0,
            code_sums,
            predictions,
            clean,
            targets,
            weights,
            room,
            scratch,
        }
    }

    /// Fills `code_sums` for its `own` rows of a `batch`.
    pub fn sum_code(&mut self, step: Step<'_>, batch: Run<'_>, own: Range<usize>) {
        let layer = step.job.loader.objective.code.layer;
        if own.is_empty() {
            return self.code_sums = vec![0.0; step.network.layers[layer].packed.outputs()];
        }
        self.load(step, batch, own.clone());
        let dropout = step.dropout(own.start);
        self.pass.forward(step.network, layer, Treatment { dropout, ..Treatment::default() });
        self.pass.apply(step.network, layer);
        self.code_sums = self.pass.level(layer + 1)[0].array().sum_axis(Axis(0)).to_vec();
    }

    /// Starts the step's gradient with its `own` rows of a `batch`, which come after this many
    /// `unlabelled` ones. `means` are those of the code in the whole batch.
    pub fn learn_labelled(
        &mut self,
        step: Step<'_>,
        batch: Run<'_>,
        own: Range<usize>,
        unlabelled: usize,
        means: &[f32],
    ) {
        let (loader, is_training) = (&step.job.loader, step.progress.is_some());
        self.pass
            .gradients
            .iter_mut()
            .flatten()
            .filter(|_| is_training)
            .for_each(|gradient| gradient.fill(0.0));
        self.error = 0.0;
        if own.is_empty() {
            return;
        }
        let (code, share) = (loader.objective.code, 1.0 / step.job.descent.batch_size as f32);
        let treatment = Treatment {
            dropout: step.dropout(unlabelled + own.start),
            code,
            penalised: (is_training && code.has_penalty()).then_some((means, share)),
        };
        self.load(step, batch, own.clone());
        self.pass.forward(step.network, step.network.layers.len(), treatment);

        let [inputs, mut outputs, mut deltas] = self.pass.ends();
        let targets = self.targets.dense(own.len(), step.targets()).into_view();
        if let Target::Label { .. } = loader.objective.target {
            classes::cross_entropy(
                deltas,
                outputs.view(),
                targets,
                share,
                &mut self.scratch,
                &mut self.error,
            );
        } else {
            let targets = if loader.has_inputs_for_targets() { inputs.view() } else { targets };
            let weights = loader
                .has_weights(&batch)
                .then(|| self.weights.dense(own.len(), targets.columns()).into_view());
            let is_linear = step
                .network
                .layers
                .last()
                .is_some_and(|last| last.packed.activation == Activation::Linear);
            let mut errors = vec![0.0; targets.stride()];
            loader
                .objective
                .rebuilt()
                .iter()
                .for_each(|encoding| encoding.softmax(outputs.view_mut()));
            sums::copy(deltas.view_mut(), outputs.view());
            loss::residuals(
                deltas,
                targets,
                weights,
                if is_linear { 2.0 * share } else { share },
                &mut errors,
            );
            self.error = errors[..targets.columns()].iter().sum();
        }
        if is_training {
            self.pass.backward(step.network, treatment, Wanted::Weights);
        }
    }

    fn load(&mut self, step: Step<'_>, batch: Run<'_>, own: Range<usize>) {
        self.pass.rows = own.len();
        let [inputs, _] = self.pass.level(0);
        let [targets, weights] = [&mut self.targets, &mut self.weights]
            .map(|cells| cells.dense(own.len(), step.targets()));
        let [inputs, targets] = [inputs, targets].map(|cells| Slice { first_column: 0, cells });
        let rows = MicroBatch {
            run: batch.part(own.clone()),
            first_row: own.start,
            is_training: step.progress.is_some(),
        };
        step.job.loader.load(rows, Destination { inputs, targets, weights, room: &mut self.room });
        shift(&mut self.pass, &mut self.room[0], step, Stream::Shifts, own.start);
    }

    /// Loads and predicts some `rows` of the pool.
    pub fn guess(&mut self, step: Step<'_>, term: &Consistency<'_>, rows: &[u32]) {
        (self.pass.rows, self.predictions) = (rows.len(), Array2::zeros((0, step.targets())));
        if rows.is_empty() {
            return;
        }
        let scaler = &step.job.loader.objective.scaler;
        let mut clean =
            Slice { first_column: 0, cells: self.clean.dense(rows.len(), scaler.width()) };
        clean.gather_inputs(scaler, term.x, rows, &mut self.room[0]);
        let [inputs, _] = self.pass.level(0);
        sums::copy(inputs, clean.cells.view());
        self.pass.forward(step.network, step.network.layers.len(), Treatment::default());
        let mut guesses = self.targets.dense(rows.len(), step.targets());
        classes::softmax(guesses.view_mut(), self.pass.ends()[1].view(), &mut self.scratch[0]);
        self.predictions = guesses.array().to_owned();
    }

    /// Adds the gradient of the consistency term on the rows that it guessed, which have these `places`
    /// among all that are `taught`.
    pub fn learn_unlabelled(
        &mut self,
        step: Step<'_>,
        (term, teacher, taught): (&Consistency<'_>, &Teacher, ArrayView2<'_, f32>),
        places: Range<usize>,
    ) {
        let (network, depth, progress) =
            (step.network, step.network.layers.len(), step.progress.unwrap_or(0.0));
        let (rows, reach) = (places.len(), teacher.reach(progress));
        self.pass.rows = rows;
        let guesses = std::mem::replace(
            &mut self.predictions,
            Array2::zeros((0, self.pass.ends()[1].columns())),
        );
        if rows == 0 {
            return;
        }
        let key = |stream: Stream| step.key.stream(stream).skip(places.start as u64);
        let clean = self.clean.dense(rows, step.job.loader.objective.scaler.width()).into_view();
        let mut compare = |pass: &mut Pass, wanted: ArrayView2<'_, f32>, scale: f32| {
            let ([_, scores, deltas], mut targets) =
                (pass.ends(), self.targets.dense(rows, step.targets()));
            targets.array_mut().assign(&wanted);
            classes::cross_entropy(
                deltas,
                scores.view(),
                targets.view(),
                scale,
                &mut self.scratch,
                &mut 0.0,
            );
        };

        let [mut inputs, _] = self.pass.level(0);
        sums::copy(inputs.view_mut(), clean);
        if term.strength.reach > 0.0 {
            noise::draw(inputs, 0, key(Stream::Nudge), Draw::Gaussian(term.nudge(reach)));
            self.pass.forward(network, depth, Treatment::default());
            compare(&mut self.pass, guesses.view(), 1.0);
            self.pass.backward(network, Treatment::default(), Wanted::Inputs);
            let ([inputs, worst], mut lengths) = (self.pass.level(0), vec![0.0; rows]);
            sums::lengths(worst.view(), |row, length| lengths[row] = length);
            sums::step_rows(inputs, clean, worst.view(), |row| reach / (lengths[row] + 1e-25));
        }
        let [inputs, _] = self.pass.level(0);
        noise::draw(
            inputs,
            0,
            key(Stream::UnlabelledMasking),
            Draw::Mask(teacher.masking(progress)),
        );
        shift(&mut self.pass, &mut self.room[0], step, Stream::UnlabelledShifts, places.start);

        let treatment = Treatment { dropout: step.dropout(places.start), ..Treatment::default() };
        self.pass.forward(network, depth, treatment);
        self.predictions = self.pass.ends()[1].array().to_owned();
        compare(&mut self.pass, taught.slice(s![places, ..]), 1.0 / taught.nrows() as f32);
        self.pass.backward(network, treatment, Wanted::Weights);
    }
}

/// Shifts the inputs of a `pass`, which are the rows of a batch from the `first` on.
fn shift(pass: &mut Pass, room: &mut Buffer, step: Step<'_>, stream: Stream, first: usize) {
    let Some(shift) = step.progress.and(step.job.loader.objective.shift) else { return };
    let [mut inputs, _] = pass.level(0);
    let mut image = room.dense(1, inputs.columns());
    for row in 0..inputs.rows() {
        image.row_mut(0).copy_from_slice(inputs.row(row));
        let moves = shift.draw(step.key.stream(stream).child((first + row) as u64));
        shift.apply(inputs.row_mut(row), image.row(0), moves);
    }
}

impl Step<'_> {
    /// The width of a row of targets.
    fn targets(&self) -> usize {
        match self.job.loader.objective.target {
            Target::Label { classes } => classes,
            _ => self.network.layers[self.network.layers.len() - 1].packed.outputs(),
        }
    }

    /// The dropout of the rows from the `first` on.
    fn dropout(&self, first: usize) -> Dropout {
        let probability =
            self.progress.map_or(0.0, |_| self.job.loader.objective.regularisers.dropout);
        Dropout { probability, key: self.key.stream(Stream::Dropout), first_row: first as u64 }
    }
}
