//! One step of plain SGD reveals the gradient. It must match finite differences of a plain `f64`
//! network.

use layerwise::ndarray::{Array1, Array2, Axis};
use layerwise::*;

use crate::support::{epochs, labels, normal};

const ACTIVATIONS: [Activation; 4] =
    [Activation::Tanh, Activation::Linear, Activation::Logistic, Activation::Relu];
const PENALTIES: [(f64, f64); 3] = [(0.0, 0.0), (0.3, 0.0), (0.0, 0.4)];
const RATE: f64 = 0.125;

#[derive(Clone)]
struct Plain {
    weights: Array2<f64>,
    bias: Array1<f64>,
    activation: Activation,
}

fn plain(layers: &[Layer]) -> Vec<Plain> {
    let convert = |layer: &Layer| Plain {
        weights: layer.weights().mapv(f64::from),
        bias: layer.bias().mapv(f64::from),
        activation: layer.activation(),
    };
    layers.iter().map(convert).collect()
}

fn both_halves(model: &AutoencoderModel) -> Vec<Plain> {
    plain(&[model.encoder(), model.decoder()].concat())
}

fn forward(layers: &[Plain], x: &Array2<f64>) -> Array2<f64> {
    layers.iter().fold(x.clone(), |x, layer| {
        (x.dot(&layer.weights) + &layer.bias).mapv(|s| match layer.activation {
            Activation::Tanh => s.tanh(),
            Activation::Logistic => 1.0 / (1.0 + (-s).exp()),
            Activation::Relu => s.max(0.0),
            _ => s,
        })
    })
}

fn penalty(layers: &[Plain], (decay, elimination): (f64, f64)) -> f64 {
    layers
        .iter()
        .flat_map(|layer| &layer.weights)
        .map(|w| decay * w * w + elimination * w * w / (1.0 + w * w))
        .sum()
}

fn squared_error(outputs: Array2<f64>, targets: &Array2<f64>) -> f64 {
    (outputs - targets).pow2().iter().filter(|square| !square.is_nan()).sum::<f64>()
        / targets.nrows() as f64
}

fn one_step((decay, elimination): (f64, f64)) -> Training {
    epochs(1)
        .batch_size(10_000)
        .optimizer(Optimizer::sgd(RATE))
        .weight_decay(decay)
        .weight_elimination(elimination)
        .dropout(0.0)
}

fn random_layers(widths: &[usize], activation: Activation) -> Vec<Layer> {
    let layer = |(i, pair): (usize, &[usize])| {
        let weights = normal(pair[0], pair[1], i as u64) / (pair[0] as f64).sqrt();
        let activation = if i + 2 == widths.len() { Activation::Linear } else { activation };
        Layer::new(&weights, &normal(1, pair[1], 50 + i as u64).row(0), activation).unwrap()
    };
    widths.windows(2).enumerate().map(layer).collect()
}

/// Checks about 25 weights and 25 biases of each layer that is in `after`.
#[track_caller]
fn check(before: &[Plain], after: &[Plain], loss: impl Fn(&[Plain]) -> f64) {
    for (number, (old, new)) in before.iter().zip(after).enumerate() {
        let compare = |step: f64, nudge: &dyn Fn(&mut Plain, f64)| {
            let [up, down] = [1e-6, -1e-6].map(|by| {
                let mut layers = before.to_vec();
                nudge(&mut layers[number], by);
                loss(&layers)
            });
            let (found, expected) = (step / RATE, (up - down) / 2e-6);
            assert!(
                (found - expected).abs() < 2e-5 * (1.0 + expected.abs()),
                "layer {number}: {found} for {expected}"
            );
        };
        for (place, weight) in old.weights.indexed_iter().step_by((old.weights.len() / 25) | 1) {
            compare(weight - new.weights[place], &|layer, by| layer.weights[place] += by);
        }
        for (place, bias) in old.bias.indexed_iter().step_by((old.bias.len() / 25) | 1) {
            compare(bias - new.bias[place], &|layer, by| layer.bias[place] += by);
        }
    }
}

#[test]
fn autoencoders_tied_and_untied() {
    // The last two batches are cut into leaves, and into slabs.
    for (rows, columns, hidden) in
        [(13, 5, 3), (13, 9, 9), (13, 101, 19), (13, 11, 70), (301, 6, 4), (5200, 2, 1)]
    {
        let x = normal(rows, columns, 1);
        for (activation, tied) in ACTIVATIONS.into_iter().flat_map(|a| [(a, false), (a, true)]) {
            let fresh = Autoencoder::new(columns, hidden).activation(activation).tied(tied);
            let start = fresh.scaling(Scaling::None).training(epochs(2)).fit(&x).unwrap();
            for penalties in PENALTIES {
                let stepped =
                    Autoencoder::resume(&start).training(one_step(penalties)).fit(&x).unwrap();
                let (before, mut after) = (both_halves(&start), both_halves(&stepped));
                if tied {
                    after[1].weights = before[1].weights.clone();
                }
                check(&before, &after, |layers| {
                    let mut layers = layers.to_vec();
                    if tied {
                        layers[1].weights = layers[0].weights.t().to_owned();
                    }
                    squared_error(forward(&layers, &x), &x)
                        + penalty(&layers[..2 - usize::from(tied)], penalties)
                });
            }
        }
    }
}

#[test]
fn missing_cells_are_left_out() {
    let x = normal(13, 7, 1).mapv(|cell| if cell > 0.7 { f64::NAN } else { cell });
    let layers = random_layers(&[7, 4, 7], Activation::Tanh);
    let start = AutoencoderModel::from_layers(&layers[..1], &layers[1..]).unwrap();
    let stepped = Autoencoder::resume(&start)
        .allow_missing(true)
        .training(one_step((0.0, 0.0)))
        .fit(&x)
        .unwrap();
    let inputs = x.mapv(|cell| if cell.is_nan() { 0.0 } else { cell });
    check(&plain(&layers), &both_halves(&stepped), |layers| {
        squared_error(forward(layers, &inputs), &x)
    });
}

#[test]
fn a_logistic_output_is_trained_on_cross_entropy() {
    let x = normal(13, 9, 1).mapv(|cell| cell.sin().abs());
    let start = DeepAutoencoder::new(&[9, 6, 2])
        .bounded(0.0, 1.0)
        .scaling(Scaling::None)
        .training(epochs(2))
        .fit(&x)
        .unwrap();
    let stepped = Autoencoder::resume(&start).training(one_step((0.0, 0.0))).fit(&x).unwrap();
    check(&both_halves(&start), &both_halves(&stepped), |layers| {
        let y = forward(layers, &x);
        -(&x * y.ln() + (1.0 - &x) * (1.0 - y).ln()).sum() / 13.0
    });
}

#[test]
fn classifiers_and_regressors() {
    let x = normal(23, 70, 1);
    for (outputs, activation) in
        [1, 2, 5].into_iter().flat_map(|outputs| ACTIVATIONS.map(|a| (outputs, a)))
    {
        let layers = random_layers(&[70, 9, 21, outputs], activation);
        let (stack, targets) = (Stack::from_layers(&layers).unwrap(), normal(23, outputs, 2));
        let labels = labels(&x, outputs.max(2));
        let weights = labels.mapv(|label| if label == 1 { 3.0 } else { 1.0 });
        for penalties in PENALTIES {
            let tuner = FineTuner::new(&stack)
                .noise(Noise::Gaussian(0.0))
                .scaling(Scaling::None)
                .training(one_step(penalties));
            check(
                &plain(&layers),
                &plain(tuner.regress(&x, &targets).unwrap().layers()),
                |layers| squared_error(forward(layers, &x), &targets) + penalty(layers, penalties),
            );
            let classifier = tuner
                .class_weights(ClassWeights::Given(vec![(1, 3.0)]))
                .classify(&x, &labels)
                .unwrap();
            check(&plain(&layers), &plain(classifier.layers()), |layers| {
                let mut scores = forward(layers, &x);
                if outputs == 1 {
                    scores = ndarray::concatenate![Axis(1), &scores * 0.0, scores];
                }
                let losses = Array1::from_shape_fn(23, |row| {
                    scores.row(row).exp().sum().ln() - scores[[row, labels[row]]]
                });
                losses.dot(&weights) / weights.sum() + penalty(layers, penalties)
            });
        }
    }
}

#[test]
fn dropout_trains_the_network_of_the_units_that_it_kept() {
    let (x, targets, layers) =
        (normal(1, 6, 1), normal(1, 2, 2), random_layers(&[6, 20, 2], Activation::Tanh));
    let stack = Stack::from_layers(&layers).unwrap();
    let tuner =
        FineTuner::new(&stack).scaling(Scaling::None).training(one_step((0.0, 0.0)).dropout(0.5));
    let (before, after) = (plain(&layers), plain(tuner.regress(&x, &targets).unwrap().layers()));
    let mask = (&before[0].bias - &after[0].bias).mapv(|step| if step == 0.0 { 0.0 } else { 2.0 });
    assert!((8.0..=32.0).contains(&mask.sum()));
    check(&before, &after, |layers| {
        squared_error(forward(&layers[1..], &(forward(&layers[..1], &x) * &mask)), &targets)
    });
}

#[test]
fn adam_s_first_step_moves_each_weight_by_the_rate() {
    let (x, layers) = (normal(20, 5, 1), random_layers(&[5, 3, 5], Activation::Tanh));
    let start = AutoencoderModel::from_layers(&layers[..1], &layers[1..]).unwrap();
    let training = epochs(1).batch_size(20).optimizer(Optimizer::adam(0.01));
    let stepped = Autoencoder::resume(&start).training(training).fit(&x).unwrap();
    let steps = stepped.encoder()[0].weights() - layers[0].weights();
    assert!(steps.iter().all(|step| (step.abs() - 0.01).abs() < 1e-6), "{steps}");
}
