//! Local layers and demands on the code: the engine against the reference, and that against differences.

use ndarray::{Array2, Axis};

use super::{ON_REFERENCE, assert_as_specified, forty_steps, labels, mixed, rows, with_gaps};
use crate::*;

/// Ragged stacks for images of 7 × 9 × 2.
fn architectures() -> [Vec<Local>; 4] {
    [
        vec![
            Local::new(5, [3, 2]).padding([1, 1]).max_pool([2, 3], [2, 2]),
            Local::new(18, [2, 3]).padding([0, 2]).max_pool([1, 3], [1, 1]),
        ],
        vec![
            Local::new(17, [3, 5]).stride([2, 1]).mean_pool([2, 2], [1, 2]),
            Local::new(3, [2, 2]),
        ],
        vec![Local::new(70, [1, 9]).stride([3, 1])],
        vec![
            Local::new(19, [3, 2]),
            Local::new(70, [3, 3]).padding([1, 0]).max_pool([3, 3], [2, 3]),
        ],
    ]
}

fn images(layers: &[Local]) -> Pretrainer {
    Pretrainer::images([7, 9, 2])
        .local_layers(layers.to_vec())
        .dense_layers(&[])
        .activation(Activation::Tanh)
}

#[test]
pub(in crate::backend) fn local_layers_with_each_pooling_under_labels_and_values() {
    let (x, targets) = (with_gaps(rows(90, 126)), rows(90, 2));
    let classes = labels(&rows(90, 126), 3);
    for (number, layers) in architectures().iter().enumerate() {
        let pretrainer = images(layers).dense_layers(&[6][..number % 2]).allow_missing(true);
        let activation = [Activation::Tanh, Activation::Logistic, Activation::Relu][number % 3];
        let stack = pretrainer.activation(activation).untrained(&x).unwrap();
        let tuner =
            |t| FineTuner::new(&stack).noise(Noise::Masking(0.2)).shifts(number + 1).training(t);
        let base = forty_steps().epochs(3);
        assert_as_specified(base.clone(), |t| parts!(tuner(t).classify(&x, &classes)));
        assert_as_specified(base, |t| parts!(tuner(t).freeze(number % 2).regress(&x, &targets)));
    }
}

#[test]
pub(in crate::backend) fn local_layers_with_unlabelled_rows() {
    let (x, pool) = (rows(90, 126), rows(50, 126));
    for (layers, classes) in architectures().iter().zip([3, 2]) {
        let stack = images(layers).untrained(&x).unwrap();
        let tuner = FineTuner::new(&stack).unlabelled(&pool).shifts(1);
        assert_as_specified(forty_steps().epochs(2), |t| {
            parts!(tuner.clone().training(t).classify(&x, &labels(&x, classes)))
        });
    }
}

const DEMANDS: [(Sparsity, f64, Activation); 9] = [
    (Sparsity::L1(0.3), 0.0, Activation::Tanh),
    (Sparsity::Kl { target: 0.1, weight: 0.5 }, 0.0, Activation::Logistic),
    (Sparsity::None, 0.3, Activation::Tanh),
    (Sparsity::None, 2.0, Activation::Logistic),
    (Sparsity::L1(0.1), 0.2, Activation::Relu),
    (Sparsity::TopK(3), 0.1, Activation::Tanh),
    (Sparsity::Lifetime(4), 0.0, Activation::Linear),
    (Sparsity::TopK(9), 0.0, Activation::Relu),
    (Sparsity::Lifetime(3), 0.1, Activation::Tanh),
];

#[test]
pub(in crate::backend) fn sparse_and_contractive_codes() {
    let x = rows(300, 20);
    for (number, (sparsity, lambda, activation)) in DEMANDS.into_iter().enumerate() {
        let autoencoder = Autoencoder::new(20, 70).activation(activation).tied(number % 2 == 1);
        let autoencoder = autoencoder.sparsity(sparsity).contractive(lambda);
        let base = forty_steps().epochs(3).batch_size(140);
        assert_as_specified(base, |t| parts!(autoencoder.clone().training(t).fit(&x)));
    }
    let ((columns, x), sparsity) = (mixed(), Sparsity::Kl { target: 0.2, weight: 0.1 });
    let auto = Pretrainer::auto().sparsity(sparsity).columns(&columns);
    assert_as_specified(forty_steps().epochs(3), |t| parts!(auto.clone().training(t).fit(&x)));
}

/// Holds one step of plain descent on the reference, which `step` takes from some layers, to central
/// differences of their `error`.
#[track_caller]
fn assert_gradient(
    layers: &[Layer],
    step: impl Fn(Training) -> Vec<Layer>,
    error: impl Fn(&[Layer]) -> f64,
) {
    const RATE: f64 = 1e-2;
    ON_REFERENCE.set(true);
    let moved = step(
        Training::new().epochs(1).batch_size(1000).dropout(0.0).optimizer(Optimizer::sgd(RATE)),
    );
    ON_REFERENCE.set(false);
    for (index, layer) in layers.iter().enumerate() {
        // Along the gradient itself, the error's slope is the gradient's squared length.
        let of_weights = (layer.weights() - moved[index].weights()) / RATE as f32;
        let of_bias = (&layer.bias() - &moved[index].bias()) / RATE as f32;
        let length = (of_weights.pow2().sum() + of_bias.pow2().sum()).sqrt();
        let at = |distance: f32| {
            let mut layers = layers.to_vec();
            layers[index] = layer
                .with_weights(layer.weights() + &of_weights * (distance / length))
                .with_bias(&layer.bias() + &of_bias * (distance / length));
            error(&layers)
        };
        approx::assert_relative_eq!(
            (at(2e-3) - at(-2e-3)) / 4e-3,
            f64::from(length),
            max_relative = 0.02
        );
    }
}

#[test]
fn the_gradient_through_patches_and_pools_is_that_of_the_error() {
    let (x, targets) = (rows(30, 126), rows(30, 2));
    for layers in architectures() {
        let stack = images(&layers).scaling(Scaling::None).untrained(&x).unwrap();
        let tuner =
            FineTuner::new(&stack).noise(Noise::Gaussian(0.0)).shifts(0).scaling(Scaling::None);
        let step = |t: Training| {
            tuner.clone().training(t).regress(&x, &targets).unwrap().layers().to_vec()
        };
        let error = |layers: &[Layer]| {
            let outputs = Stack::from_layers(layers).unwrap().encode(&x).unwrap();
            (outputs - &targets).mapv(f64::from).pow2().sum() / 30.0
        };
        assert_gradient(&step(Training::new().epochs(0)), step, error);
    }
}

#[test]
fn the_gradient_of_each_penalty_is_that_of_its_formula() {
    let x = rows(40, 6);
    // Winners and ReLU's slope jump, so the other demands have no differences to compare with.
    for (sparsity, lambda, activation) in DEMANDS.into_iter().take(4) {
        let autoencoder = Autoencoder::new(6, 9).activation(activation).scaling(Scaling::None);
        let autoencoder = autoencoder.sparsity(sparsity).contractive(lambda);
        let step =
            |t: Training| autoencoder.clone().training(t).fit(&x).unwrap().network.layers.clone();
        let error = |layers: &[Layer]| {
            let encode = |layers: &[Layer], x: &Array2<f32>| {
                Stack::from_layers(layers).unwrap().encode(x).unwrap().mapv(f64::from)
            };
            let y = encode(&layers[..1], &x);
            let slopes = y
                .mapv(|y| if activation == Activation::Tanh { 1.0 - y * y } else { y * (1.0 - y) });
            let lengths = layers[0].weights().mapv(f64::from).pow2().sum_axis(Axis(0));
            let of_sparsity = match sparsity {
                Sparsity::L1(lambda) => lambda * y.abs().sum() / 40.0,
                Sparsity::Kl { target: t, weight } => {
                    let divergence = |mean: f64| {
                        t * (t / mean).ln() + (1.0 - t) * ((1.0 - t) / (1.0 - mean)).ln()
                    };
                    weight * y.mean_axis(Axis(0)).unwrap().mapv(divergence).sum()
                }
                _ => 0.0,
            };
            ((encode(layers, &x) - x.mapv(f64::from)).pow2().sum()
                + lambda * (slopes.pow2() * lengths).sum())
                / 40.0
                + of_sparsity
        };
        assert_gradient(&step(Training::new().epochs(0)), step, error);
    }
}
