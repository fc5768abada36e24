//! What needs an adapter, or its absence.

use std::convert::Infallible;
use std::io::Write;
use std::ops::ControlFlow;

use layerwise::ndarray::{Array1, Array2, Axis, s};
use layerwise::*;

/// Whether there is an adapter. Without one, a test is skipped, unless `LAYERWISE_REQUIRE_GPU` is set.
fn has_adapter() -> bool {
    let outcome = Device::Gpu.name();
    let is_absent = matches!(outcome, Err(Error::Gpu(GpuFault::NoAdapter)));
    if is_absent && std::env::var_os("LAYERWISE_REQUIRE_GPU").is_none() {
        // Unlike `eprintln`, this is shown for a test that passes.
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        writeln!(std::io::stderr(), "skipped {test}: there is no GPU adapter").ok();
        return false;
    }
    outcome.map(|_| true).unwrap()
}

/// Three kinds of wave, and each row's kind.
fn waves(rows: usize, columns: usize) -> (Array2<f32>, Array1<usize>) {
    let cell = |(i, j): (usize, usize)| {
        (0.7 * i as f32 + 0.3 * (j * (1 + i % 3)) as f32).sin()
            + ((i * 31 + j * 17) % 13) as f32 / 40.0
    };
    (Array2::from_shape_fn((rows, columns), cell), Array1::from_shape_fn(rows, |i| i % 3))
}

fn on_both<T>(training: Training, fit: impl Fn(Training) -> Result<T>) -> [T; 2] {
    [Device::Gpu, Device::Cpu].map(|device| fit(training.clone().device(device)).unwrap())
}

/// How far apart two arrays are, as a share of the second's size.
fn apart(found: &Array2<f32>, expected: &Array2<f32>) -> f32 {
    assert_eq!(found.dim(), expected.dim());
    ((found - expected).pow2().sum() / expected.pow2().sum()).sqrt()
}

#[test]
fn a_hundred_noisy_steps_give_the_processors_weights_and_name_the_adapter() {
    let (true, (x, _)) = (has_adapter(), waves(230, 37)) else { return };
    let training = Training::new().epochs(10).batch_size(23).dropout(0.1);
    let pretrainer = Pretrainer::new(&[37, 19, 5]).noise(Noise::Gaussian(0.3));
    let [found, expected] = on_both(training.clone(), |t| pretrainer.clone().training(t).fit(&x));
    for (found, expected) in found.layers().iter().zip(expected.layers()) {
        assert!(apart(&found.weights(), &expected.weights()) < 1e-4);
    }
    let adapter = Device::Gpu.name().unwrap();
    assert!(found.to_string().contains(&adapter) && !expected.to_string().contains(&adapter));
    assert_eq!(pretrainer.training(training.device(Device::Gpu)).fit(&x).unwrap(), found);
    #[cfg(feature = "files")]
    assert_eq!(Stack::from_bytes(&found.to_bytes()).unwrap(), found);
}

#[test]
fn chunks_validation_and_callbacks_work_as_on_the_processor() {
    let (true, (x, _), (other, _)) = (has_adapter(), waves(900, 11), waves(50, 11)) else { return };
    let chunks = || Ok::<_, Infallible>(x.axis_chunks_iter(Axis(0), 130).map(Ok));
    let stop = |epoch: &Epoch| match epoch.epoch {
        3 => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    let training = Training::new().epochs(5).window(300).callback(stop);
    let autoencoder = Autoencoder::new(11, 4).validation(&other);
    let [found, expected] =
        on_both(training, |t| autoencoder.clone().training(t).fit_chunks(chunks));
    assert!(apart(&found.encoder()[0].weights(), &expected.encoder()[0].weights()) < 1e-4);
    let [found, expected] = [&found, &expected].map(|model| &model.history()[0]);
    assert_eq!((found.stop, found.errors.len()), (Stop::Callback, 3));
    approx::assert_relative_eq!(
        found.validation_errors[..],
        expected.validation_errors[..],
        max_relative = 1e-4
    );
}

#[test]
fn auto_trains_an_ensemble_with_a_pool_and_predicts_in_bulk() {
    let (true, (mut x, labels)) = (has_adapter(), waves(60, 4)) else { return };
    x.column_mut(3).assign(&labels.mapv(|label| (label % 2) as f32));
    x[[5, 1]] = f32::NAN;
    let numbers = ["a", "b", "c"].map(Column::number);
    let columns = Columns::new(numbers.into_iter().chain([Column::category("d", ["no", "yes"])]));
    let [found, expected] = on_both(Training::new().epochs(2), |t| {
        let stack = Pretrainer::auto().columns(&columns).training(t.clone()).fit(&x)?;
        FineTuner::new(&stack).unlabelled(&x).training(t).classify(&x, &labels)
    });
    assert!(found.members().len() > 1 && found.history().iter().all(|own| own.adapter.is_some()));
    let probabilities = found.probabilities(&x).unwrap();
    assert!(apart(&probabilities, &expected.probabilities(&x).unwrap()) < 0.02);
    let offloaded = found.clone().with_device(Device::Gpu).unwrap();
    assert!(apart(&offloaded.probabilities(&x).unwrap(), &probabilities) < 1e-5);
    assert_eq!(offloaded.predict(&x).unwrap(), found.predict(&x).unwrap());
    assert_eq!(offloaded, found);
}

#[test]
fn images_train_with_their_defaults_and_are_encoded_in_bulk() {
    let (true, (x, labels)) = (has_adapter(), waves(18, 36)) else { return };
    let [found, expected] = on_both(Training::new().epochs(2), |t| {
        let stack = Pretrainer::images([6, 6, 1]).training(t.clone()).fit(&x)?;
        Ok((FineTuner::new(&stack).training(t).classify(&x, &labels)?, stack))
    });
    let errors =
        |model: &Classifier| Vec::from_iter(model.history().iter().flat_map(History::error));
    approx::assert_relative_eq!(errors(&found.0)[..], errors(&expected.0)[..], max_relative = 0.02);
    let offloaded = found.1.clone().with_device(Device::Gpu).unwrap();
    for depth in 0..=found.1.layers().len() {
        let [codes, expected] = [&offloaded, &found.1].map(|own| own.encode_to(depth, &x).unwrap());
        assert!(apart(&codes, &expected) < 1e-5);
    }
}

#[test]
fn an_offloaded_model_gives_the_same_results_and_refusals() {
    let (true, (mut x, _)) = (has_adapter(), waves(20_000, 7)) else { return };
    let autoencoder = Autoencoder::new(7, 9).sparsity(Sparsity::TopK(4));
    let model = autoencoder.training(Training::new().epochs(1)).fit(&x).unwrap();
    let offloaded = model.clone().with_device(Device::Gpu).unwrap();
    let (some, codes) = (x.slice(s![..50;-1, ..]), model.encode(&x).unwrap());
    assert!(apart(&offloaded.encode(&some).unwrap(), &model.encode(&some).unwrap()) < 1e-5);
    assert!(apart(&offloaded.decode(&codes).unwrap(), &model.decode(&codes).unwrap()) < 1e-5);
    let [found, expected] = [&offloaded, &model].map(|own| own.column_errors(&some).unwrap());
    assert!(apart(&found, &expected) < 1e-4);
    assert_eq!(offloaded.encode(&x.slice(s![..0, ..])).unwrap().dim(), (0, 9));

    x[[19_000, 2]] = f32::NAN;
    let refusal = offloaded.encode(&x).unwrap_err();
    assert!(matches!(refusal, Error::NotANumber { row: 19_000, column: 2, .. }), "{refusal}");
    assert!(matches!(offloaded.encode(&codes), Err(Error::Shape { .. })));
}

#[test]
fn divergence_is_an_error() {
    let (true, (x, labels)) = (has_adapter(), waves(90, 7)) else { return };
    let training = Training::new().epochs(20).optimizer(Optimizer::sgd(1e6)).device(Device::Gpu);
    let refusal = Autoencoder::new(7, 3).training(training.clone()).fit(&x).unwrap_err();
    assert!(matches!(refusal, Error::Diverged { .. }), "{refusal}");
    let stack = Pretrainer::new(&[7, 5, 4]).activation(Activation::Relu).untrained(&x).unwrap();
    let tuner = FineTuner::new(&stack).training(training.learning_rate(1e30));
    let refusal = tuner.classify(&x, &labels).unwrap_err();
    assert!(matches!(refusal, Error::Diverged { .. }), "{refusal}");
}

#[test]
fn what_runs_only_on_the_processor_is_named() {
    let (x, training) = (waves(90, 7).0, Training::new().epochs(1));
    let on_gpu = training.clone().device(Device::Gpu);
    let refusals = [
        Imputer::new().training(on_gpu.clone()).fit(&x).unwrap_err(),
        OutlierDetector::new().training(on_gpu).fit(&x).unwrap_err(),
        Imputer::new().training(training).fit(&x).unwrap().with_device(Device::Gpu).unwrap_err(),
    ];
    for refusal in refusals {
        assert!(matches!(refusal, Error::Gpu(GpuFault::Unsupported(_))), "{refusal}");
        assert!(refusal.to_string().to_lowercase().contains("imputer"), "{refusal}");
    }
}

#[test]
fn no_adapter_is_an_error() {
    const NAME: &str = "no adapter has this name";
    if std::env::var("WGPU_ADAPTER_NAME").is_ok_and(|name| name == NAME) {
        let autoencoder = Autoencoder::new(7, 3).training(Training::new().device(Device::Gpu));
        let refusal = autoencoder.fit(&waves(20, 7).0).unwrap_err();
        return assert!(matches!(refusal, Error::Gpu(GpuFault::NoAdapter)), "{refusal}");
    }
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    let output =
        again.arg("no_adapter_is_an_error").env("WGPU_ADAPTER_NAME", NAME).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"), "{output:?}");
}
