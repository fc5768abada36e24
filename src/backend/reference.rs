//! The forward pass, backpropagation and the optimiser's step, in plain `ndarray`. This is the
//! specification: the tests hold the engine to it, for every objective.
//!
//! In the lecture's notation, layer ℓ has sums `s = x·W + b`, outputs `x' = θ(s)` and deltas
//! `δ = ∂E/∂s`. Its gradient is `∂E/∂W = xᵀ·δ`, and the layer below has `δ = (δ·Wᵀ) ⊙ θ'(s)`.

use ndarray::{Array, Array1, Array2, Axis, Dimension, Zip, concatenate, s};

use super::{Backend, Descent, Progress, Run};
use crate::data::{Answers, Scaler, Table};
use crate::kernels::affine::Pick;
use crate::kernels::{Buffer, noise};
use crate::model::{Architecture, Layer};
use crate::objective::{Consistency, Objective, Target, Teacher};
use crate::random::{Key, Stream};
use crate::{Activation, Noise};

type Matrix = Array2<f32>;

pub(super) struct Reference<'a> {
    network: Architecture,
    objective: Objective<'a>,
    descent: Descent,
    /// The optimiser's two moments, of each layer's weights and of its biases.
    moments: Vec<([Matrix; 2], [Array1<f32>; 2])>,
    steps: i32,
    teacher: Option<Teacher>,
}

/// What the forward pass leaves for the backward one.
struct Trace {
    /// The inputs, then each layer's outputs.
    values: Vec<Matrix>,
    /// For each hidden layer: `θ'(s)`, times what dropout multiplied its outputs by.
    slopes: Vec<Matrix>,
}

impl<'a> Reference<'a> {
    pub fn new(network: Architecture, objective: Objective<'a>, descent: Descent) -> Self {
        let zeros =
            |l: &Layer| ([0, 1].map(|_| l.weights() * 0.0), [0, 1].map(|_| &l.bias() * 0.0));
        let moments = network.layers.iter().map(zeros).collect();
        let teacher = objective.consistency.as_ref().map(Teacher::new);
        Self { network, objective, descent, moments, steps: 0, teacher }
    }

    /// One step of training on a `batch`. Returns the sum of its rows' errors.
    fn step(&mut self, batch: Run<'_>, progress: f64) -> f64 {
        let (inputs, targets) = self.load(batch, true);
        let (unlabelled, taught, guesses) = self.perturb_unlabelled(batch.key, progress);
        let (count, dropout) = (unlabelled.nrows(), self.objective.regularisers.dropout);

        let (trace, outputs) =
            self.forward(concatenate![Axis(0), unlabelled, inputs], dropout, batch.key);
        let (error, deltas) = self.loss(outputs.slice(s![count.., ..]).to_owned(), &targets);
        let mut deltas = deltas / self.descent.batch_size as f32;
        if count > 0 {
            let scores = outputs.slice(s![..count, ..]).to_owned();
            self.teacher.as_mut().unwrap().review(guesses.view(), scores.view(), progress);
            deltas = concatenate![Axis(0), self.loss(scores, &taught).1 / count as f32, deltas];
        }
        let (gradients, _) = self.backpropagate(&trace, deltas);
        self.descend(gradients, progress);
        error
    }

    /// Takes `x` through the layers, and returns the last one's outputs too.
    fn forward(&self, mut x: Matrix, dropout: f32, key: Key) -> (Trace, Matrix) {
        let mut trace = Trace { values: Vec::new(), slopes: Vec::new() };
        for (number, layer) in (1..).zip(&self.network.layers) {
            let sums = x.dot(&layer.matrix()) + layer.bias();
            trace.values.push(x);
            x = sums.mapv(|s| activate(layer.activation, s));
            if number < self.network.layers.len() {
                let kept = mask(x.dim(), dropout, key.stream(Stream::Dropout).child(number as u64));
                trace.slopes.push(x.mapv(|y| slope(layer.activation, y)) * &kept);
                x *= &kept;
            }
        }
        (trace, x)
    }

    /// The sum of the rows' errors, and its derivative by the output layer's sums.
    fn loss(&self, outputs: Matrix, targets: &Matrix) -> (f64, Matrix) {
        if let Target::Label { classes } = self.objective.target {
            let (p, weights) = (softmax(&outputs), targets.sum_axis(Axis(1)).insert_axis(Axis(1)));
            let deltas = (&p * &weights - targets).slice_move(s![.., classes - outputs.ncols()..]);
            return (f64::from(-(targets * p.mapv(|p| p.max(1e-30).ln())).sum()), deltas);
        }
        let residuals = without_gaps(outputs - targets);
        let is_linear = self.network.layers.last().unwrap().activation == Activation::Linear;
        (f64::from(residuals.pow2().sum()), residuals * if is_linear { 2.0 } else { 1.0 })
    }

    /// From the output layer's `deltas`: the gradient of each layer's weights and biases, and that
    /// of the inputs.
    fn backpropagate(
        &self,
        trace: &Trace,
        mut deltas: Matrix,
    ) -> (Vec<(Matrix, Array1<f32>)>, Matrix) {
        let mut gradients = Vec::new();
        for (index, layer) in self.network.layers.iter().enumerate().rev() {
            gradients.insert(0, (trace.values[index].t().dot(&deltas), deltas.sum_axis(Axis(0))));
            deltas = deltas.dot(&layer.matrix().t());
            if index > 0 {
                deltas *= &trace.slopes[index - 1];
            }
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
            layers[index] = Layer::from_weights(weights, layers[index].activation).with_bias(bias);
        }
    }

    /// A batch's inputs and targets.
    fn load(&self, batch: Run<'_>, is_training: bool) -> (Matrix, Matrix) {
        let (Objective { scaler, target, .. }, key) = (&self.objective, batch.key);
        let clean = scale(scaler, batch.x, batch.rows);
        let corrupt =
            |x| if self.objective.corrupts(is_training) { self.corrupt(x, key) } else { x };
        let targets = match (target, batch.answers) {
            (Target::Row(units), _) => scale(units, batch.x, batch.rows),
            (Target::Values(units), Answers::Values(values)) => scale(units, values, batch.numbers),
            (Target::Label { .. }, Answers::Labels { classes, weights }) => {
                Matrix::from_shape_fn((clean.nrows(), weights.len()), |(row, class)| {
                    f32::from(classes[batch.numbers[row] as usize] == class as u32)
                        * weights[class] as f32
                })
            }
            (Target::HiddenCells { most, refills }, _) => {
                let share = |row: usize| most * key.stream(Stream::HiddenShares).uniform(row);
                let (mut holes, mut targets) = (corrupt(clean.clone()), clean);
                for ((row, column), u) in
                    uniforms(holes.dim(), key.stream(Stream::HiddenCells)).indexed_iter()
                {
                    (if *u < share(row) { &mut holes } else { &mut targets })[[row, column]] =
                        f32::NAN;
                }
                let skipped = if is_training {
                    key.stream(Stream::Refills).below(refills.count + 1)
                } else {
                    0
                };
                let dropout = if is_training { self.objective.regularisers.dropout } else { 0.0 };
                let ([low, high], mut x) =
                    (refills.ranges.starting_at(0), without_gaps(holes.clone()));
                for _ in skipped..refills.count {
                    let guesses = self.forward(x, dropout, key).1;
                    x = Zip::indexed(&holes).and(&guesses).map_collect(|(_, j), &cell, guess| {
                        if cell.is_nan() { guess.clamp(low[j], high[j]) } else { cell }
                    });
                }
                return (x, targets);
            }
            _ => unreachable!("the answers suit the target"),
        };
        (corrupt(without_gaps(clean)), targets)
    }

    fn corrupt(&self, mut x: Matrix, key: Key) -> Matrix {
        let [low, high] = self.objective.corruption.ranges.starting_at(0);
        for (index, &noise) in self.objective.corruption.noises.iter().enumerate() {
            let (key, shape) = (key.stream(Stream::Noise).child(index as u64), x.dim());
            x = match noise {
                Noise::Gaussian(deviation) => x + normals(shape, key) * deviation as f32,
                Noise::Masking(p) => x * mask(shape, p as f32, key),
                Noise::SaltAndPepper(p) => {
                    Zip::indexed(&x).and(&uniforms(shape, key)).map_collect(|(_, j), &cell, u| {
                        [low[j], high[j], cell][((2.0 * u / p as f32) as usize).min(2)]
                    })
                }
            };
        }
        x
    }

    /// A step's unlabelled rows after the adversarial step, their targets, and their clean
    /// predictions. There are none without a consistency term.
    fn perturb_unlabelled(&mut self, key: Key, progress: f64) -> (Matrix, Matrix, Matrix) {
        let Some(term @ Consistency { x, .. }) = &self.objective.consistency else {
            return (
                Matrix::zeros((0, self.network.layers[0].inputs())),
                Matrix::zeros((0, 0)),
                Matrix::zeros((0, 0)),
            );
        };
        let clean = without_gaps(scale(&self.objective.scaler, *x, &term.draw(key)));
        let guesses = softmax(&self.forward(clean.clone(), 0.0, key).1);
        let (mut targets, teacher) = (&guesses * 0.0, self.teacher.as_mut().unwrap());
        let (reach, masking) = (teacher.reach(progress), teacher.masking(progress));
        teacher.set_targets(targets.view_mut(), guesses.view(), progress);

        let nudged = &clean + normals(clean.dim(), key.stream(Stream::Nudge)) * term.nudge(reach);
        let (trace, outputs) = self.forward(nudged, 0.0, key);
        let (_, worst) = self.backpropagate(&trace, self.loss(outputs, &guesses).1);
        let lengths = worst.pow2().sum_axis(Axis(1)).sqrt().insert_axis(Axis(1)) + 1e-25;
        let kept = mask(clean.dim(), masking, key.stream(Stream::UnlabelledMasking));
        ((clean + reach * worst / lengths) * kept, targets, guesses)
    }

    fn batches<'b>(&self, run: Run<'b>) -> impl Iterator<Item = Run<'b>> + use<'b> {
        let (size, numbers) = (self.descent.batch_size, 0..);
        let parts = run.rows.chunks(size).zip(run.numbers.chunks(size)).zip(numbers);
        parts.map(move |((rows, numbers), i)| Run { rows, numbers, key: run.key.child(i), ..run })
    }
}

impl Backend for Reference<'_> {
    fn train(&mut self, run: Run<'_>, progress: Progress) -> f64 {
        let batches = (0..).step_by(self.descent.batch_size).zip(self.batches(run));
        batches
            .map(|(first, batch)| self.step(batch, progress.at(first..first + batch.rows.len())))
            .sum()
    }

    fn evaluate(&mut self, run: Run<'_>) -> f64 {
        let error = |batch: Run<'_>| {
            let (inputs, targets) = self.load(batch, false);
            self.loss(self.forward(inputs, 0.0, batch.key).1, &targets).0
        };
        self.batches(run).map(error).sum()
    }

    fn layers(&self) -> Vec<Layer> {
        self.network.layers.clone()
    }

    fn set_layers(&mut self, layers: &[Layer]) {
        self.network.layers = layers.to_vec();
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

// These two borrow kernels, which have their own tests against plain arithmetic.

/// The normal quantile of [`uniforms`].
fn normals((rows, columns): (usize, usize), key: Key) -> Matrix {
    let mut cells = Buffer::empty();
    noise::draw(cells.dense(rows, columns), 0, key, noise::Draw::Gaussian(1.0));
    cells.dense(rows, columns).array().to_owned()
}

/// Some `rows` of `x` in scaled units, with NaN for a gap.
fn scale(scaler: &Scaler, x: Table<'_>, rows: &[u32]) -> Matrix {
    let mut cells = Buffer::empty();
    scaler.gather(cells.dense(rows.len(), x.columns()), x, Pick::Listed(rows), 0);
    cells.dense(rows.len(), x.columns()).array().to_owned()
}
