//! No option is ignored, and those that stop training do what they say.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use layerwise::ndarray::{Array2, s};
use layerwise::*;

use crate::support::*;

#[track_caller]
pub fn assert_all_differ(results: impl IntoIterator<Item = Result<Array2<f64>>>) {
    let results: Vec<Array2<f64>> = results.into_iter().map(Result::unwrap).collect();
    for (i, result) in results.iter().enumerate() {
        assert_eq!(
            results.iter().position(|other| other == result),
            Some(i),
            "option {i} changes nothing"
        );
    }
}

/// A short run, and that run with each shared option changed alone.
pub fn trainings() -> Vec<Training> {
    let base = || epochs(3);
    vec![
        base(),
        epochs(4),
        base().batch_size(7),
        base().learning_rate(0.02),
        base().optimizer(Optimizer::adam(0.01)),
        base().optimizer(Optimizer::adam(0.01).momentum(0.5)),
        base().optimizer(Optimizer::sgd(0.01)),
        base().optimizer(Optimizer::sgd(0.01).momentum(0.5)),
        base().schedule(Schedule::Constant),
        base().schedule(Schedule::Cosine),
        base().weight_decay(0.05),
        base().weight_elimination(0.05),
        base().dropout(0.45),
        base().hold_out(0.25),
        base().seed(1),
    ]
}

const NOISES: [Noise; 4] =
    [Noise::Gaussian(0.25), Noise::Masking(0.25), Noise::SaltAndPepper(0.25), Noise::Swap(0.25)];

#[test]
fn every_shared_option_changes_every_trainer() {
    let x = surface(60, 6, 1);
    let stack = Pretrainer::new(&[6, 5]).training(epochs(1)).fit(&x).unwrap();
    let each = |fit: &dyn Fn(Training) -> Result<Array2<f64>>| {
        assert_all_differ(trainings().into_iter().map(fit))
    };
    each(&|t| Autoencoder::new(6, 3).training(t).fit(&x)?.encode(&x));
    each(&|t| Denoising::new(Autoencoder::new(6, 3), NOISES[0]).training(t).fit(&x)?.encode(&x));
    each(&|t| Pretrainer::new(&[6, 4, 2]).training(t).fit(&x)?.encode(&x));
    each(&|t| {
        Pretrainer::new(&[6, 4, 2]).training(epochs(2)).layer_training(2, t).fit(&x)?.encode(&x)
    });
    each(&|t| DeepAutoencoder::new(&[6, 4, 2]).training(t).fit(&x)?.encode(&x));
    each(&|t| {
        DeepAutoencoder::new(&[6, 4, 2]).training(epochs(2)).pretraining(t).fit(&x)?.encode(&x)
    });
    each(&|t| FineTuner::new(&stack).training(t).classify(&x, &labels(&x, 3))?.probabilities(&x));
    each(&|t| FineTuner::new(&stack).training(t).regress(&x, &x)?.predict(&x));
}

#[test]
fn every_trainer_s_own_options_change_it() {
    let mut x = surface(60, 6, 1).exp();
    x[[0, 0]] = 90.0;
    let base = || Pretrainer::new(&[6, 4, 2]).training(epochs(2));
    let mut stacks =
        vec![base(), base().tied(true), base().layer_tied(1, true), base().layer_tied(2, true)];
    stacks.extend(
        NOISES.into_iter().flat_map(|noise| [base().noise(noise), base().layer_noise(2, noise)]),
    );
    stacks.extend([Scaling::Standard, Scaling::None].map(|scaling| base().scaling(scaling)));
    stacks.extend(
        [Activation::Linear, Activation::Logistic, Activation::Relu].map(|a| base().activation(a)),
    );
    assert_all_differ(
        stacks
            .iter()
            .map(|stack| stack.fit(&x)?.encode(&x))
            .chain([base().untrained(&x).unwrap().encode(&x)]),
    );

    let deep = || DeepAutoencoder::new(&[6, 4, 2]).training(epochs(2));
    let deeps = [
        deep(),
        deep().activation(Activation::Relu),
        deep().code_activation(Activation::Tanh),
        deep().bounded(0.0, 90.0),
        deep().noise(NOISES[0]),
        deep().scaling(Scaling::None),
    ];
    assert_all_differ(deeps.iter().map(|deep| deep.fit(&x)?.encode(&x)));

    let stack = base().fit(&x).unwrap();
    let tuner = || FineTuner::new(&stack).training(epochs(2));
    let tuners = [
        tuner(),
        tuner().freeze(1),
        tuner().freeze(2),
        tuner().noise(NOISES[2]),
        tuner().scaling(Scaling::None),
        tuner().unlabelled(&x),
        tuner().class_weights(ClassWeights::Balanced),
        tuner().class_weights(ClassWeights::Given(vec![(0, 9.0)])),
    ];
    assert_all_differ(
        tuners.iter().map(|tuner| tuner.classify(&x, &labels(&x, 3))?.probabilities(&x)),
    );
}

#[test]
fn early_stopping_restores_the_best_weights() -> Result<()> {
    let (x, validation) = (surface(12, 20, 1), surface(100, 20, 2));
    let training = epochs(2000).optimizer(Optimizer::adam(0.02)).patience(10);
    let model = Autoencoder::new(20, 15)
        .scaling(Scaling::None)
        .validation(&validation)
        .training(training)
        .fit(&x)?;
    let history = &model.history()[0];
    let best = history.validation_errors.iter().copied().fold(f64::MAX, f64::min);
    assert_eq!(
        (history.stop, history.errors.len()),
        (Stop::EarlyStopping, history.kept_epoch + 10)
    );
    assert_eq!(history.validation_errors[history.kept_epoch - 1], best);
    assert!((mean_error(&model, &validation) / best - 1.0).abs() < 1e-5);
    Ok(())
}

#[test]
fn classifiers_and_regressors_are_validated_on_the_caller_s_rows() -> Result<()> {
    let (x, validation) = (surface(40, 6, 1), surface(50, 6, 2));
    let (stack, answers) = (Pretrainer::new(&[6, 8]).untrained(&x)?, labels(&validation, 3));
    let classifier = FineTuner::new(&stack)
        .validation(&validation, &answers)
        .training(epochs(30))
        .classify(&x, &labels(&x, 3))?;
    let (history, probabilities) =
        (&classifier.history()[0], classifier.probabilities(&validation)?);
    let loss = -(0..50).map(|row| probabilities[[row, answers[row]]].ln()).sum::<f64>() / 50.0;
    assert!((history.validation_errors[history.kept_epoch - 1] - loss).abs() < 1e-5);

    let tuner =
        FineTuner::new(&stack).validation_targets(&validation, &validation).scaling(Scaling::None);
    let regressor = tuner.training(epochs(30)).regress(&x, &x)?;
    let (history, errors) =
        (&regressor.history()[0], regressor.predict(&validation)? - &validation);
    assert!(
        (history.validation_errors[history.kept_epoch - 1] - errors.pow2().sum() / 50.0).abs()
            < 1e-5
    );
    Ok(())
}

#[test]
fn given_epochs_all_run_and_the_default_ends_on_a_plateau() -> Result<()> {
    let x = normal(64, 3, 1);
    let planned = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&planned);
    let training = Training::new().callback(move |epoch| {
        seen.lock().unwrap().push(epoch.epochs);
        ControlFlow::Continue(())
    });
    let history =
        Autoencoder::new(3, 1).activation(Activation::Linear).training(training).fit(&x)?.history()
            [0]
        .clone();
    let planned = planned.lock().unwrap();
    assert_eq!((history.stop, history.errors.len()), (Stop::Plateau, planned[planned.len() - 1]));
    assert!(history.errors.len() < planned[0]);

    let history = Autoencoder::new(3, 1).training(epochs(3000)).fit(&x)?.history()[0].clone();
    assert_eq!((history.stop, history.errors.len()), (Stop::Completed, 3000));
    Ok(())
}

#[test]
fn a_callback_stops_the_fit_and_leaves_a_usable_model() -> Result<()> {
    let x = surface(60, 6, 1);
    let training = epochs(5).callback(|epoch| match (epoch.stage, epoch.epoch) {
        (Stage::Layer(2), 3) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    let stack = Pretrainer::new(&[6, 5, 4, 2]).training(training.clone()).fit(&x)?;
    let stages: Vec<_> =
        stack.history().iter().map(|stage| (stage.errors.len(), stage.stop)).collect();
    assert_eq!(stages, [(5, Stop::Completed), (3, Stop::Callback), (0, Stop::Callback)]);
    assert_eq!(stack.encode(&x)?.dim(), (60, 2));
    let deep = DeepAutoencoder::new(&[6, 5, 4]).training(training).fit(&x)?;
    assert!(mean_error(&deep, &x) < variance(&x));
    Ok(())
}

#[test]
fn training_resumes_on_new_rows() -> Result<()> {
    let (first, more) = (surface(300, 8, 1), surface(300, 8, 2));
    let model = DeepAutoencoder::new(&[8, 6, 3]).training(epochs(2)).fit(&first)?;
    assert_eq!(
        Autoencoder::resume(&model).training(epochs(0)).fit(&more)?.encode(&first)?,
        model.encode(&first)?
    );
    assert!(
        mean_error(&Autoencoder::resume(&model).fit(&more)?, &first)
            < 0.5 * mean_error(&model, &first)
    );

    let stack = Pretrainer::new(&[8, 6, 3]).training(epochs(1)).fit(&first)?;
    assert_eq!(Pretrainer::resume(&stack).training(epochs(0)).fit(&more)?.layers(), stack.layers());
    assert!(
        Pretrainer::resume(&stack).fit(&more)?.history()[0].error() < stack.history()[0].error()
    );

    let classifier =
        FineTuner::new(&stack).training(epochs(1)).classify(&first, &labels(&first, 3))?;
    let resumed = FineTuner::resume_classifier(&classifier).classify(&more, &labels(&more, 3))?;
    assert!(accuracy(&resumed.predict(&first)?, &labels(&first, 3)) > 0.85);
    let one_row = more.slice(s![..1, ..]);
    assert_eq!(
        FineTuner::resume_classifier(&resumed).classify(&one_row, &ndarray::array![2])?.classes(),
        [0, 1, 2]
    );

    let regressor = FineTuner::new(&stack).training(epochs(1)).regress(&first, &first)?;
    let resumed = FineTuner::resume_regressor(&regressor).regress(&more, &more)?;
    assert!((resumed.predict(&first)? - &first).pow2().sum() / 300.0 < 0.1 * variance(&first));
    Ok(())
}

#[test]
fn the_learning_rate_changes_nothing_else() -> Result<()> {
    let x = surface(200, 6, 1);
    let stack = Pretrainer::new(&[6, 8]).untrained(&x)?;
    let fit = |training| FineTuner::new(&stack).training(training).regress(&x, &x);
    assert_eq!(fit(epochs(5).learning_rate(5e-3))?, fit(epochs(5))?);
    let sgd = |rate| epochs(5).optimizer(Optimizer::sgd(rate).momentum(0.5));
    assert_eq!(fit(sgd(0.1).learning_rate(0.01))?, fit(sgd(0.01))?);
    assert!(refusal(fit(epochs(5).learning_rate(1e9))).contains("learning_rate"));
    assert!(refusal(fit(epochs(5).learning_rate(0.0))).contains("the learning rate is 0"));
    Ok(())
}

#[test]
fn an_encoder_becomes_a_stack_with_its_scaling() -> Result<()> {
    let x = surface(200, 6, 1) * 1000.0 + 50.0;
    let model =
        DeepAutoencoder::new(&[6, 5, 2]).scaling(Scaling::Standard).training(epochs(3)).fit(&x)?;
    let stack = model.to_stack();
    assert_eq!((stack.encode(&x)?, stack.inputs()), (model.encode(&x)?, 6));
    assert_eq!(stack.clone().with_threads(1), stack);

    let (scaler, first) = (stack.scaler(), x.column(0));
    assert_eq!(scaler.rule(), Scaling::Standard);
    assert!((scaler.centre()[0] - first.mean().unwrap()).abs() < 1e-3);
    assert!((scaler.spread()[0] - first.std(0.0)).abs() < 1e-3);
    Ok(())
}

#[test]
fn mixed_precision_reaches_the_same_error() -> Result<()> {
    let x = surface(500, 101, 1);
    for tied in [false, true].into_iter().filter(|_| has_bf16()) {
        let [single, mixed] = [Precision::Single, Precision::Mixed].map(|precision| {
            let training = epochs(20).batch_size(63).precision(precision);
            mean_error(
                &Autoencoder::new(101, 71).tied(tied).training(training).fit(&x).unwrap(),
                &x,
            )
        });
        assert!(mixed != single && (mixed / single - 1.0).abs() < 0.02);
    }
    Ok(())
}
