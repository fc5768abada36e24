//! The engine against the reference: through each method, over many steps.

use std::cell::Cell;

use ndarray::{Array1, Array2, Axis};

use crate::autoencoder::reconstruction::{self, Output};
use crate::data::{Answers, Rows, Table, Truth};
use crate::model::Architecture;
use crate::objective::{Objective, Target};
use crate::random::Key;
use crate::training::{Defaults, Fit, Problem, Setup};
use crate::*;

thread_local!(pub(super) static ON_REFERENCE: Cell<bool> = const { Cell::new(false) });
// The device that is held to the reference.
thread_local!(pub(super) static DEVICE: Cell<Device> = const { Cell::new(Device::Cpu) });

/// Rows near a surface, which leaves something to learn.
pub(super) fn rows(count: usize, columns: usize) -> Array2<f32> {
    let uniform = |seed: u64, shape: (usize, usize)| {
        Array2::from_shape_fn(shape, |(i, j)| 2.0 * Key(seed).child(i as u64).uniform(j) - 1.0)
    };
    uniform(1, (count, 3)).dot(&uniform(2, (3, columns))) + 0.1 * uniform(3, (count, columns))
}

fn with_gaps(mut x: Array2<f32>) -> Array2<f32> {
    x.iter_mut().step_by(11).for_each(|cell| *cell = f32::NAN);
    x
}

fn labels(x: &Array2<f32>, classes: usize) -> Array1<usize> {
    x.map_axis(Axis(1), |row| (0..classes).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap())
}

/// Each optimiser, schedule and penalty, in `base`.
fn optimisers(base: Training) -> [Training; 5] {
    let with = |optimizer| base.clone().optimizer(optimizer);
    [
        base.clone(),
        with(Optimizer::adam(3e-3)).weight_decay(0.01).dropout(0.2),
        with(Optimizer::adam(3e-3).momentum(0.5)).schedule(Schedule::Cosine).hold_out(0.2),
        with(Optimizer::sgd(3e-3)).schedule(Schedule::Linear).weight_elimination(0.05),
        with(Optimizer::sgd(1e-3).momentum(0.9)),
    ]
}

/// 40 steps on 90 rows, with a short batch in each epoch.
pub(super) fn forty_steps() -> Training {
    Training::new().epochs(10).batch_size(25).device(DEVICE.get())
}

/// The weights and errors that `fit` gives on both back ends must differ by under a thousandth of
/// what training changed.
#[track_caller]
fn assert_as_specified(
    base: Training,
    fit: impl Fn(Training) -> Result<(Vec<Layer>, Vec<History>)>,
) {
    let distance = |a: &Layer, b: &Layer| {
        ((a.weights() - b.weights()).pow2().sum() + (&a.bias() - &b.bias()).pow2().sum()).sqrt()
    };
    for training in optimisers(base) {
        let (initial, _) = fit(training.clone().epochs(0)).unwrap();
        let [(found, history), (specified, expected)] = [false, true].map(|on_reference| {
            ON_REFERENCE.set(on_reference);
            fit(training.clone()).unwrap()
        });
        ON_REFERENCE.set(false);
        assert_ne!(found, specified, "the back ends round differently");
        for (number, layer) in specified.iter().enumerate() {
            let (apart, moved) =
                (distance(&found[number], layer), distance(&initial[number], layer));
            assert!(apart <= 1e-3 * moved, "layer {number}: {apart} of {moved} with {training:?}");
        }
        let errors = |history: &[History]| -> Vec<f64> {
            history
                .iter()
                .flat_map(|stage| [&stage.errors[..], &stage.validation_errors].concat())
                .collect()
        };
        approx::assert_relative_eq!(
            errors(&history)[..],
            errors(&expected)[..],
            max_relative = 1e-3
        );
    }
}

macro_rules! parts {
    ($model:expr) => {
        $model.map(|model| (model.network.layers.clone(), model.history().to_vec()))
    };
}

pub(super) mod local;

#[test]
pub(super) fn autoencoders_with_each_activation_noise_and_tying() {
    let x = rows(90, 70);
    let cases = [
        (Activation::Tanh, Noise::Gaussian(0.0), false),
        (Activation::Tanh, Noise::Gaussian(0.3), true),
        (Activation::Logistic, Noise::Masking(0.3), false),
        (Activation::Relu, Noise::SaltAndPepper(0.2), true),
        (Activation::Linear, Noise::Swap(0.3), false),
    ];
    for (activation, noise, tied) in cases {
        let autoencoder = Autoencoder::new(70, 9).activation(activation).tied(tied);
        assert_as_specified(forty_steps(), |t| {
            parts!(Denoising::new(autoencoder.clone(), noise).training(t).fit(&x))
        });
    }
}

#[test]
pub(super) fn batches_of_several_micro_batches() {
    let (x, base) = (rows(1500, 5), forty_steps().epochs(8).batch_size(700));
    let denoising = Denoising::new(Autoencoder::new(5, 3), Noise::Masking(0.2));
    assert_as_specified(base, |t| parts!(denoising.clone().training(t).fit(&x)));
}

#[test]
pub(super) fn stacks_with_gaps_and_deep_autoencoders_with_decoupled_decay() {
    let (x, gaps) = (rows(90, 12), with_gaps(rows(90, 12)));
    assert_as_specified(forty_steps(), |t| {
        parts!(Pretrainer::new(&[12, 20, 3]).allow_missing(true).training(t).fit(&gaps))
    });
    assert_as_specified(forty_steps(), |t| {
        parts!(DeepAutoencoder::new(&[12, 7, 2]).bounded(-4.0, 4.0).training(t).fit(&x))
    });
}

#[test]
fn hidden_cells_and_their_refills() {
    let x = with_gaps(rows(90, 12));
    assert_as_specified(forty_steps(), |t| parts!(Imputer::new().hidden(20).training(t).fit(&x)));
    let (x, base) = (rows(1500, 5), forty_steps().epochs(8).batch_size(700));
    assert_as_specified(base, |t| parts!(Imputer::new().hidden(6).training(t).fit(&x)));
}

#[test]
pub(super) fn labels_and_values_above_frozen_layers() {
    let (x, targets) = (rows(90, 12), with_gaps(rows(90, 2)));
    let stack = Pretrainer::new(&[12, 20, 8]).allow_missing(true).untrained(&x).unwrap();
    for frozen in 0..3 {
        let tuner =
            |t| FineTuner::new(&stack).noise(Noise::Masking(0.2)).freeze(frozen).training(t);
        let weighted = |t| tuner(t).class_weights(ClassWeights::Balanced);
        assert_as_specified(forty_steps(), |t| parts!(weighted(t).classify(&x, &labels(&x, 3))));
        assert_as_specified(forty_steps(), |t| parts!(tuner(t).regress(&x, &targets)));
    }
}

/// Numbers with gaps, and two categories.
fn mixed() -> (Columns, Array2<f32>) {
    let mut x = rows(90, 6);
    x.column_mut(1).mapv_inplace(|cell| f32::from(cell > 0.0));
    x.column_mut(4).mapv_inplace(|cell| (cell * 9.0).rem_euclid(20.0).floor());
    let column = |(j, levels): (usize, usize)| match levels {
        0 => Column::number(j.to_string()),
        _ => Column::category(j.to_string(), (0..levels).map(|level| level.to_string())),
    };
    ([0, 2, 0, 0, 20, 0].into_iter().enumerate().map(column).collect(), with_gaps(x))
}

#[test]
pub(super) fn categories_under_each_noise_and_with_emphasis() {
    let (columns, x) = mixed();
    for noise in
        [Noise::Gaussian(0.5), Noise::Masking(0.3), Noise::SaltAndPepper(0.2), Noise::Swap(0.3)]
    {
        let denoising =
            Denoising::new(Autoencoder::new(6, 70).tied(noise == Noise::Swap(0.3)), noise)
                .columns(&columns);
        assert_as_specified(forty_steps(), |t| parts!(denoising.clone().training(t).fit(&x)));
    }
    let auto = Pretrainer::auto().activation(Activation::Tanh).columns(&columns);
    assert_as_specified(forty_steps(), |t| parts!(auto.clone().training(t).fit(&x)));
}

#[test]
pub(super) fn gates_and_row_weights() {
    let ((columns, x), values) = (mixed(), rows(90, 2));
    let weights = Vec::from_iter((0..90).map(|row| (row % 3) as f32));
    let fit = |training: Training| {
        let setup = Setup { columns: Some(columns.clone()), ..Setup::default() };
        let mut data = setup.prepare(Rows::Table(Table::of(&x)), 6, None)?;
        data.scaler.enrich(&mut data.rows)?;
        data.answers =
            Answers { truth: Truth::Values(Table::of(&values)), weights: Some(&weights) };
        let hidden = Layer::random(data.scaler.width(), 70, Activation::Tanh, Key(1));
        let problem = Problem {
            stage: Stage::Whole,
            architecture: Architecture::new(vec![
                hidden,
                Layer::random(70, 2, Activation::Linear, Key(2)),
            ]),
            objective: Objective::new(
                &data.scaler.clone(),
                data.corruption(&[])?,
                Target::Values(Scaler::identity(2)),
            ),
            baseline: 1.0,
            defaults: Defaults {
                gating: Some(super::Gating { rate: 0.05, penalty: 0.01 }),
                ..Defaults::PLAIN
            },
        };
        problem.solve(&mut data, &training).map(|trained| (trained.layers, vec![trained.history]))
    };
    assert_as_specified(forty_steps(), fit);
}

#[test]
pub(super) fn the_adversarial_term() {
    let (x, pool) = (rows(90, 70), rows(400, 70));
    for (last, classes, frozen) in [(8, 3, 0), (1, 2, 0), (8, 3, 1)] {
        let stack = Pretrainer::new(&[70, 20, last]).untrained(&x).unwrap();
        let tuner = FineTuner::new(&stack).unlabelled(&pool).freeze(frozen);
        let base = forty_steps().epochs(4);
        assert_as_specified(base, |t| {
            parts!(tuner.clone().training(t).classify(&x, &labels(&x, classes)))
        });
    }
}

#[test]
fn the_schedules_have_their_documented_values() {
    let rate = |schedule, progress| {
        let (optimizer, layer_rates) = (Optimizer::sgd(2.0), vec![0.5]);
        super::Descent {
            batch_size: 1,
            optimizer,
            schedule,
            layer_rates,
            decoupled_decay: 0.0,
            gating: None,
        }
        .rate(0, progress)
    };
    let progress = [0.0, 0.025, 0.05, 0.2875, 0.525, 1.0];
    for (schedule, expected) in [
        (Schedule::Constant, [1.0; 6]),
        (Schedule::Linear, [0.0, 0.5, 1.0, 0.75, 0.5, 0.0]),
        (Schedule::Cosine, [0.0, 0.5, 1.0, 0.5 + 0.125_f64.sqrt(), 0.5, 0.0]),
    ] {
        approx::assert_abs_diff_eq!(
            progress.map(|at| rate(schedule, at))[..],
            expected[..],
            epsilon = 1e-12
        );
    }
}

#[test]
pub(super) fn a_fit_can_be_read_and_given_weights_without_losing_its_place() {
    let (x, setup, training) = (rows(90, 70), Setup::default(), forty_steps());
    let fit = |between: &dyn Fn(&mut Fit<'_>)| {
        let mut data = setup.prepare(Rows::Table(Table::of(&x)), 70, None).unwrap();
        let output = Output::like(&data, Activation::Linear);
        let layers = Architecture::new(output.random_layers(66, Activation::Tanh, Key(0)));
        let problem =
            reconstruction::problem(Stage::Layer(1), layers, &[], (&mut data, &output)).unwrap();
        let mut fit = Fit::new(problem, 90, &training).unwrap();
        while !fit.is_finished() {
            fit.advance(&mut data).unwrap();
            between(&mut fit);
        }
        fit.finish().unwrap().layers
    };
    let untouched = fit(&|_| {});
    assert_eq!(fit(&|fit| fit.set_layers(&fit.layers().unwrap())), untouched);

    let halve = |fit: &mut Fit<'_>| {
        let halved = |layer: &Layer| Layer::from_weights(layer.weights() / 2.0, layer.activation);
        if fit.history().errors.len() == 5 {
            fit.set_layers(&fit.layers().unwrap().iter().map(halved).collect::<Vec<_>>());
        }
    };
    let found = fit(&halve);
    ON_REFERENCE.set(true);
    let size = |layers: &[Layer], others: &[Layer]| {
        (layers[0].weights() - others[0].weights()).abs().sum()
    };
    assert!(size(&found, &fit(&halve)) < 1e-3 * size(&found, &untouched));
}
