//! The forward pass, backpropagation and the optimiser's step, in plain `ndarray`. This is the
//! specification: the tests hold the engine to it, for every objective.
//!
//! In the lecture's notation, layer ℓ has sums `s = x·W + b`, outputs `x' = θ(s)` and deltas
//! `δ = ∂E/∂s`. Its gradient is `∂E/∂W = xᵀ·δ`, and the layer below has `δ = (δ·Wᵀ) ⊙ θ'(s)`.

mod local;

use std::ops::Range;

use ndarray::{Array, Array1, Array2, Axis, Dimension, Zip, concatenate, s};

use self::local::{Shares, patches, shifted, survivors, unpatched};
use super::gates::Gates;
use super::{Backend, Descent, Progress, Run};
use crate::data::encoding::Levels;
use crate::data::{Scaler, Truth};
use crate::kernels::{Buffer, View, ViewMut, noise};
use crate::model::{Architecture, Layer, Refills};
use crate::objective::{Code, Objective, Target, Teacher};
use crate::random::{Key, Stream};
use crate::{Activation, Result};

type Matrix = Array2<f32>;

pub(super) struct Reference<'a> {
    network: Architecture,
    objective: Objective<'a>,
    descent: Descent,
    /// The optimiser's two moments, of each layer's weights and of its biases.
    moments: Vec<([Matrix; 2], [Array1<f32>; 2])>,
    steps: i32,
    gates: Option<Gates>,
    teacher: Option<Teacher>,
}

/// What the forward pass leaves of one layer for the backward one. Until they are pooled, its matrices
/// have a row for each patch, which in a dense layer is the whole row.
struct Trace {
    inputs: Matrix,
    /// `θ(s)`.
    outputs: Matrix,
    pooling: Shares,
    /// What the pooled outputs were multiplied by: 0 for those that lost or dropped out.
    kept: Matrix,
}

impl<'a> Reference<'a> {
    pub fn new(network: Architecture, objective: Objective<'a>, descent: Descent) -> Self {
        let zeros =
            |l: &Layer| ([0, 1].map(|_| l.weights() * 0.0), [0, 1].map(|_| &l.bias() * 0.0));
        let moments = network.layers.iter().map(zeros).collect();
        let teacher = objective.consistency.as_ref().map(Teacher::new);
        let gates = descent.gating.map(|gating| Gates::new(gating, &objective.scaler));
        Self { network, objective, descent, moments, steps: 0, gates, teacher }
    }

    /// One step of training on a `batch`. Returns the sum of its rows' errors.
    fn step(&mut self, batch: Run<'_>, progress: f64) -> f64 {
        let (inputs, targets, weights) = self.load(batch, true);
        if self.teacher.is_some() {
            return self.step_with_unlabelled(inputs, &(targets * weights), batch.key, progress);
        }
        let (trace, outputs) = self.forward(inputs, self.objective.regularisers.dropout, batch.key);
        let (error, deltas) = self.loss(outputs, &targets, &weights);
        let (gradients, of_inputs) =
            self.backpropagate(&trace, deltas / self.descent.batch_size as f32);
        self.descend(gradients, progress);
        if let Some(gates) = &mut self.gates {
            gates.accumulate(&(of_inputs * &trace[0].inputs).sum_axis(Axis(0)).to_vec());
            gates.descend(self.descent.schedule.factor(progress));
        }
        error
    }

    /// Takes `x` through the layers, and returns the last one's outputs too.
    fn forward(&self, mut x: Matrix, dropout: f32, key: Key) -> (Vec<Trace>, Matrix) {
        self.gates.iter().for_each(|gates| x *= &ndarray::aview1(&gates.factors));
        let (mut trace, code) = (Vec::new(), self.objective.code);
        for (number, layer) in (1..).zip(&self.network.layers) {
            let inputs = patches(layer.as_local(), &x);
            let sums = inputs.dot(&layer.matrix()) + layer.bias();
            let outputs = sums.mapv(|s| activate(layer.activation, s));
            let pooling = Shares::new(layer.as_local(), &sums);
            x = pooling.pool(&outputs);
            let mut kept = survivors(
                &x,
                layer.winners,
                if number == code.layer + 1 { code.rivals() } else { 1 },
            );
            if number < self.network.layers.len() {
                kept *= &mask(x.dim(), dropout, key.stream(Stream::Dropout).child(number as u64));
            }
            x *= &kept;
            trace.push(Trace { inputs, outputs, pooling, kept });
        }
        (trace, x)
    }

    /// The weighted sum of the rows' errors, and its derivative by the output layer's sums.
    fn loss(&self, outputs: Matrix, targets: &Matrix, weights: &Matrix) -> (f64, Matrix) {
        if let Target::Label { .. } = self.objective.target {
            return cross_entropy(&outputs, &(targets * weights));
        }
        let residuals = without_gaps(self.softmax_of_categories(outputs) - targets);
        // Squared error has the derivative 2(y − t), and the loss that matches another output has y − t.
        let is_linear = self.network.layers.last().unwrap().activation == Activation::Linear;
        (
            f64::from((residuals.pow2() * weights).sum()),
            residuals * weights * if is_linear { 2.0 } else { 1.0 },
        )
    }

    /// From the output layer's `deltas`: the gradient of each layer's weights and biases, and that
    /// of the inputs.
    fn backpropagate(
        &self,
        trace: &[Trace],
        mut deltas: Matrix,
    ) -> (Vec<(Matrix, Array1<f32>)>, Matrix) {
        let mut gradients = Vec::new();
        for (index, layer) in self.network.layers.iter().enumerate().rev() {
            let Trace { inputs, outputs, pooling, kept } = &trace[index];
            if index + 1 < trace.len() {
                deltas =
                    pooling.unpool(&(deltas * kept)) * outputs.mapv(|y| slope(layer.activation, y));
            }
            let mut of_weights = layer.weights() * 0.0;
            if index == self.objective.code.layer && self.objective.code.has_penalty() {
                let [of_sums, factors] = penalties(self.objective.code, layer, outputs)
                    .map(|terms| terms / self.descent.batch_size as f32);
                (deltas, of_weights) =
                    (deltas + of_sums, layer.weights() * factors.sum_axis(Axis(0)));
            }
            gradients.insert(0, (of_weights + inputs.t().dot(&deltas), deltas.sum_axis(Axis(0))));
            deltas = unpatched(layer.as_local(), &deltas.dot(&layer.matrix().t()));
        }
        (gradients, deltas)
    }

    /// Adds the penalties' gradients, and moves every free weight and bias.
    fn descend(&mut self, mut gradients: Vec<(Matrix, Array1<f32>)>, progress: f64) {
        let (Architecture { layers, tied, frozen }, descent) = (&mut self.network, &self.descent);
        if *tied {
            gradients[0].0 = &gradients[0].0 + &gradients[1].0.t();
        }
        self.steps += 1;
        for (index, (of_weights, of_bias)) in gradients.into_iter().enumerate().skip(*frozen) {
            let (w, b, moments) =
                (layers[index].weights(), layers[index].bias(), &mut self.moments[index]);
            let (lambda, rate) =
                (self.objective.regularisers, descent.rate(index, progress) as f32);
            let penalties =
                2.0 * lambda.decay * &w + 2.0 * lambda.elimination * &w / (1.0 + w.pow2()).pow2();

            let step = direction(descent, self.steps, &mut moments.0, of_weights + penalties);
            let mut weights = &w - rate * (step + descent.decoupled_decay as f32 * &w);
            let bias = &b - rate * direction(descent, self.steps, &mut moments.1, of_bias);
            if *tied && index == 1 {
                weights = layers[0].weights().reversed_axes();
            }
            layers[index] = layers[index].with_weights(weights).with_bias(bias);
        }
    }

    /// A batch's inputs, its targets, and how much each of those counts.
    fn load(&self, batch: Run<'_>, is_training: bool) -> (Matrix, Matrix, Matrix) {
        let Objective { scaler, target, corruption, emphasis, .. } = &self.objective;
        let clean = scaler.scaled(batch.x, batch.rows);
        let corrupts = self.objective.corrupts(is_training);
        let noisy = if corrupts { self.corrupt(clean.clone(), batch.key) } else { clean.clone() };
        let inputs = encode(scaler, &noisy, 0.0) * if corrupts { corruption.gain() } else { 1.0 };
        let shift = self.objective.shift.filter(|_| is_training);
        let inputs = shifted(shift, inputs, batch.key.stream(Stream::Shifts));
        let by_row = Matrix::from_shape_fn((clean.nrows(), 1), |(row, _)| {
            batch.answers.weight(batch.numbers[row])
        });
        match (target, batch.answers.truth) {
            (Target::Row(units), _) => {
                let targets = rebuilt(units, &units.scaled(batch.x, batch.rows));
                let column =
                    |i: usize| scaler.encoding.as_ref().map_or(i, |encoding| encoding.sources()[i]);
                let weight = |(row, i)| {
                    if noisy[[row, column(i)]] == clean[[row, column(i)]] { 1.0 } else { *emphasis }
                };
                (inputs, targets.clone(), Matrix::from_shape_fn(targets.dim(), weight))
            }
            (Target::Values(units), Truth::Values(values)) => {
                (inputs, units.scaled(values, batch.numbers), by_row)
            }
            (&Target::Label { classes }, Truth::Labels(labels)) => {
                let is_label = |(row, class): (usize, usize)| {
                    f32::from(labels[batch.numbers[row] as usize] as usize == class)
                };
                (inputs, Matrix::from_shape_fn((clean.nrows(), classes), is_label), by_row)
            }
            (Target::HiddenCells { most, refills }, _) => {
                let (holes, hidden) = hide(noisy + 0.0 * &clean, clean, *most, batch.key);
                (
                    self.refill(encode(scaler, &holes, f32::NAN), refills, batch.key, is_training),
                    rebuilt(scaler, &hidden),
                    by_row,
                )
            }
            _ => unreachable!("the answers suit the target"),
        }
    }

    /// Scaled cells after each noise in turn. A gap stays NaN only where there is an encoding to see it.
    fn corrupt(&self, x: Matrix, key: Key) -> Matrix {
        let (corruption, is_encoded) =
            (&self.objective.corruption, self.objective.scaler.encoding.is_some());
        (0..).zip(&corruption.noises).fold(x, |x, (index, &noise)| {
            let (key, mut x) = (
                key.stream(Stream::Noise).child(index),
                if is_encoded { x } else { without_gaps(x) },
            );
            let normals = normals(x.dim(), key);
            corruption.apply(noise, x.view_mut(), 0, key, |row, column| normals[[row, column]]);
            x
        })
    }

    /// Inputs whose `holes` have been filled with the network's own guesses.
    fn refill(&self, holes: Matrix, refills: &Refills, key: Key, is_training: bool) -> Matrix {
        let skipped =
            if is_training { key.stream(Stream::Refills).below(refills.count + 1) } else { 0 };
        let dropout = if is_training { self.objective.regularisers.dropout } else { 0.0 };
        let ([low, high], mut x) = (refills.ranges.starting_at(0), without_gaps(holes.clone()));
        for _ in skipped..refills.count {
            let mut guesses = self.softmax_of_categories(self.forward(x, dropout, key).1);
            for (span, levels) in self.categories() {
                let mut own = guesses.slice_mut(s![.., span]);
                own -= &ndarray::aview1(&levels.shares);
            }
            x = Zip::indexed(&holes).map_collect(|at @ (_, j), &cell| {
                if cell.is_nan() { guesses[at].clamp(low[j], high[j]) } else { cell }
            });
        }
        x
    }

    /// The outputs and the levels of each category that is rebuilt.
    fn categories(&self) -> Vec<(Range<usize>, &Levels)> {
        let Some(encoding) = self.objective.rebuilt() else { return Vec::new() };
        encoding
            .levels
            .iter()
            .enumerate()
            .filter_map(|(j, levels)| Some((encoding.span(j), levels.as_ref()?)))
            .collect()
    }

    fn softmax_of_categories(&self, mut outputs: Matrix) -> Matrix {
        for (span, _) in self.categories() {
            let powers = outputs.slice(s![.., span.clone()]).exp();
            outputs
                .slice_mut(s![.., span])
                .assign(&(&powers / &powers.sum_axis(Axis(1)).insert_axis(Axis(1))));
        }
        outputs
    }

    /// A step whose batch starts with unlabelled rows, each moved in its worst direction.
    fn step_with_unlabelled(
        &mut self,
        inputs: Matrix,
        targets: &Matrix,
        key: Key,
        progress: f64,
    ) -> f64 {
        let (Objective { scaler, consistency, .. }, mut teacher) =
            (&self.objective, self.teacher.take().unwrap());
        let term = consistency.as_ref().unwrap();
        let clean = encode(scaler, &scaler.scaled(term.x, &term.draw(key)), 0.0);
        let guesses = softmax(&self.forward(clean.clone(), 0.0, key).1);
        let (mut taught, reach, masking) =
            (&guesses * 0.0, teacher.reach(progress), teacher.masking(progress));
        teacher.set_targets(taught.view_mut(), guesses.view(), progress);

        let nudged = &clean + normals(clean.dim(), key.stream(Stream::Nudge)) * term.nudge(reach);
        let (trace, outputs) = self.forward(nudged, 0.0, key);
        let (_, worst) = self.backpropagate(&trace, cross_entropy(&outputs, &guesses).1);
        let lengths = worst.pow2().sum_axis(Axis(1)).sqrt().insert_axis(Axis(1)) + 1e-25;
        let kept = mask(clean.dim(), masking, key.stream(Stream::UnlabelledMasking));
        let (count, moved) = (clean.nrows(), (clean + reach * worst / lengths) * kept);
        let moved = shifted(self.objective.shift, moved, key.stream(Stream::UnlabelledShifts));

        let (trace, outputs) = self.forward(
            concatenate![Axis(0), moved, inputs],
            self.objective.regularisers.dropout,
            key,
        );
        let (unlabelled, labelled) = outputs.view().split_at(Axis(0), count);
        teacher.review(guesses.view(), unlabelled, progress);
        let (error, deltas) = cross_entropy(&labelled.to_owned(), targets);
        let consistency = cross_entropy(&unlabelled.to_owned(), &taught).1 / count as f32;
        let deltas = concatenate![Axis(0), consistency, deltas / self.descent.batch_size as f32];
        self.descend(self.backpropagate(&trace, deltas).0, progress);
        self.teacher = Some(teacher);
        error
    }

    fn batches<'b>(&self, run: Run<'b>) -> impl Iterator<Item = Run<'b>> + use<'b> {
        let (size, numbers) = (self.descent.batch_size, 0..);
        let parts = run.rows.chunks(size).zip(run.numbers.chunks(size)).zip(numbers);
        parts.map(move |((rows, numbers), i)| Run { rows, numbers, key: run.key.child(i), ..run })
    }
}

impl Backend for Reference<'_> {
    fn train(&mut self, run: Run<'_>, progress: Progress) -> Result<f64> {
        let batches = (0..).step_by(self.descent.batch_size).zip(self.batches(run));
        Ok(batches
            .map(|(first, batch)| self.step(batch, progress.at(first..first + batch.rows.len())))
            .sum())
    }

    fn evaluate(&mut self, run: Run<'_>) -> Result<f64> {
        let error = |batch: Run<'_>| {
            let (inputs, targets, weights) = self.load(batch, false);
            self.loss(self.forward(inputs, 0.0, batch.key).1, &targets, &weights).0
        };
        Ok(self.batches(run).map(error).sum())
    }

    fn layers(&self) -> Result<Vec<Layer>> {
        let mut layers = self.network.layers.clone();
        self.gates.iter().for_each(|gates| gates.fold_into(&mut layers));
        Ok(layers)
    }

    fn set_layers(&mut self, layers: &[Layer]) {
        self.network.layers = layers.to_vec();
        self.gates.iter_mut().for_each(Gates::reopen);
    }

    fn teacher(&self) -> Option<&Teacher> {
        self.teacher.as_ref()
    }
}

/// Updates an array's moments with its gradient `g` in step `t`, and returns the way up.
fn direction<D: Dimension>(
    descent: &Descent,
    t: i32,
    [m, v]: &mut [Array<f32, D>; 2],
    g: Array<f32, D>,
) -> Array<f32, D> {
    let beta1 = descent.optimizer.momentum as f32;
    let Some(beta2) = descent.optimizer.beta2.map(|beta2| beta2 as f32) else {
        *m = &*m * beta1 + g;
        return m.clone();
    };
    *m = &*m * beta1 + &g * (1.0 - beta1);
    *v = &*v * beta2 + g.pow2() * (1.0 - beta2);
    (&*m / (1.0 - beta1.powi(t))) / (&*v / (1.0 - beta2.powi(t)) + 1e-16).sqrt()
}

/// Both of [`Code::derivatives`] for each of a `layer`'s outputs `y`.
fn penalties(code: Code, layer: &Layer, y: &Matrix) -> [Matrix; 2] {
    let (means, lengths) =
        (y.mean_axis(Axis(0)).unwrap(), layer.weights().pow2().sum_axis(Axis(0)));
    [0, 1].map(|which| {
        Zip::indexed(y).map_collect(|(_, j), &y| {
            code.derivatives(layer.activation, y, means[j], lengths[j])[which]
        })
    })
}

/// θ(s).
fn activate(activation: Activation, s: f32) -> f32 {
    match activation {
        Activation::Tanh => s.tanh(),
        Activation::Linear => s,
        Activation::Logistic => 1.0 / (1.0 + (-s).exp()),
        Activation::Relu => s.max(0.0),
    }
}

/// θ'(s), from `y = θ(s)`.
fn slope(activation: Activation, y: f32) -> f32 {
    match activation {
        Activation::Tanh => 1.0 - y * y,
        Activation::Linear => 1.0,
        Activation::Logistic => y * (1.0 - y),
        Activation::Relu => f32::from(y > 0.0),
    }
}

/// The sum of the rows' cross-entropies, and its derivative by the `scores`. A row of `targets` is a
/// distribution times the row's weight.
fn cross_entropy(scores: &Matrix, targets: &Matrix) -> (f64, Matrix) {
    let (p, weights) = (softmax(scores), targets.sum_axis(Axis(1)).insert_axis(Axis(1)));
    let deltas = (&p * &weights - targets).slice_move(s![.., p.ncols() - scores.ncols()..]);
    (f64::from(-(targets * p.mapv(|p| p.max(1e-30).ln())).sum()), deltas)
}

/// A single score is the second class's, against 0 for the first.
fn softmax(scores: &Matrix) -> Matrix {
    let mut p = if scores.ncols() == 1 {
        concatenate![Axis(1), scores * 0.0, *scores]
    } else {
        scores.clone()
    };
    for mut row in p.rows_mut() {
        let powers = (&row - row.fold(f32::MIN, |a, &b| a.max(b))).exp();
        row.assign(&(&powers / powers.sum()));
    }
    p
}

fn without_gaps(x: Matrix) -> Matrix {
    x.mapv_into(|cell| if cell.is_nan() { 0.0 } else { cell })
}

/// 0 with the probability `p`, or else `1 / (1 − p)`.
fn mask(shape: (usize, usize), p: f32, key: Key) -> Matrix {
    uniforms(shape, key).mapv_into(|u| f32::from(u >= p) / (1.0 - p))
}

fn uniforms(shape: (usize, usize), key: Key) -> Matrix {
    Matrix::from_shape_fn(shape, |(row, column)| key.child(row as u64).uniform(column))
}

/// The inputs and the targets of an imputer: each cell is hidden in the first, or else in the second.
fn hide(mut inputs: Matrix, mut targets: Matrix, most: f32, key: Key) -> (Matrix, Matrix) {
    for ((row, column), &u) in
        uniforms(inputs.dim(), key.stream(Stream::HiddenCells)).indexed_iter()
    {
        let is_hidden = u < most * key.stream(Stream::HiddenShares).uniform(row);
        (if is_hidden { &mut inputs } else { &mut targets })[[row, column]] = f32::NAN;
    }
    (inputs, targets)
}

// The rest borrows the normal quantile and the encoding, which have tests of their own.

/// The normal quantile of [`uniforms`].
fn normals(shape: (usize, usize), key: Key) -> Matrix {
    padded(&Matrix::zeros(shape), shape.1, |out, _| {
        noise::draw(out, 0, key, noise::Draw::Gaussian(1.0))
    })
}

/// The network's inputs for scaled `cells`, with `gap` for a gap.
fn encode(scaler: &Scaler, cells: &Matrix, gap: f32) -> Matrix {
    let Some(encoding) = &scaler.encoding else {
        return cells.mapv(|cell| if cell.is_nan() { gap } else { cell });
    };
    padded(cells, encoding.width(), |out, cells| encoding.encode(out, cells, gap))
}

/// The outputs that would rebuild scaled `cells`.
fn rebuilt(scaler: &Scaler, cells: &Matrix) -> Matrix {
    let Some(encoding) = &scaler.encoding else { return cells.clone() };
    padded(cells, encoding.rebuilt(), |out, cells| encoding.targets(out, cells))
}

/// What a kernel writes into `width` columns of zeros, given `x`.
fn padded(x: &Matrix, width: usize, kernel: impl Fn(ViewMut<'_>, View<'_>)) -> Matrix {
    let (mut given, mut written) = (Buffer::empty(), Buffer::empty());
    given.dense(x.nrows(), x.ncols()).array_mut().assign(x);
    kernel(written.dense(x.nrows(), width), given.dense(x.nrows(), x.ncols()).view());
    written.dense(x.nrows(), width).array().to_owned()
}
