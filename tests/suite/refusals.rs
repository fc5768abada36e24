//! Bad input gets an error that names the cause and the numbers.

use layerwise::ndarray::{Array1, Array2, array, s};
use layerwise::*;

use crate::support::*;

#[track_caller]
pub fn assert_names<T>(result: Result<T>, words: &str) {
    let message = refusal(result);
    assert!(message.contains(words), "{message:?} should contain {words:?}");
}

#[test]
fn widths() {
    let x = normal(5, 3, 1);
    for widths in [&[][..], &[3], &[3, 0], &[0, 3], &[3, 2, 0, 1]] {
        assert!(matches!(Pretrainer::new(widths).fit(&x), Err(Error::InvalidWidths { .. })));
        assert!(matches!(DeepAutoencoder::new(widths).fit(&x), Err(Error::InvalidWidths { .. })));
    }
    for width in [usize::MAX, usize::MAX / 2, MAX_WEIGHTS] {
        assert!(matches!(
            Pretrainer::new(&[3, width, 2]).fit(&x),
            Err(Error::TooManyWeights { .. })
        ));
        assert!(matches!(Autoencoder::new(width, 3).fit(&x), Err(Error::TooManyWeights { .. })));
    }
}

#[test]
fn shapes() -> Result<()> {
    let x = normal(6, 3, 1);
    for scaling in [Scaling::Robust, Scaling::None] {
        assert_names(
            Autoencoder::new(4, 2).scaling(scaling).fit(&x),
            "expected 4 columns, found 3",
        );
        assert_names(
            Autoencoder::new(3, 2).scaling(scaling).fit(&x.slice(s![..0, ..])),
            "at least 1 row(s), found 0",
        );
    }
    assert_names(
        Autoencoder::new(3, 2).validation(&normal(2, 5, 1)).fit(&x),
        "expected 3 columns, found 5",
    );
    assert_names(
        Autoencoder::new(3, 2).training(epochs(1).hold_out(0.1)).fit(&x),
        "the share held out needs",
    );

    let stack = Pretrainer::new(&[3, 2, 1]).untrained(&x)?;
    let tuner = FineTuner::new(&stack);
    assert_names(stack.encode_to(3, &x), "the depth is 3");
    assert_names(stack.encode_row(&[1.0; 3], &mut [0.0; 2]), "expected 1 places");
    assert_names(tuner.classify(&x, &array![0, 1]), "expected 6 labels, found 2");
    assert_names(tuner.classify(&x, &Array1::from_elem(6, 4)), "every label is 4");
    assert_names(tuner.classify(&x, &array![0, 1, 2, 0, 1, 2]), "use the widths [3, 2, 3]");
    assert_names(tuner.regress(&x, &normal(6, 2, 1)), "use the widths [3, 2, 2]");
    assert_names(tuner.regress(&x, &normal(5, 1, 1)), "expected 6 rows of targets, found 5");
    assert_names(tuner.regress(&x, &normal(6, 0, 1)), "no columns");
    let (labels, narrow) = (array![0, 1, 1, 0, 1, 0], normal(4, 2, 1));
    assert_names(
        tuner.clone().unlabelled(&narrow).classify(&x, &labels),
        "expected 3 columns, found 2",
    );
    assert_names(
        tuner.validation(&x, &array![0, 1, 7, 0, 1, 0]).classify(&x, &labels),
        "label 7 in the validation labels",
    );
    assert_names(
        Stack::from_layers(&[stack.layers()[1].clone(), stack.layers()[0].clone()]),
        "expected 1 layer inputs, found 3",
    );
    Ok(())
}

#[test]
fn cells() -> Result<()> {
    let clean = normal(3000, 5, 1);
    let with = |value: f64| {
        let mut x = clean.clone();
        x[[2900, 3]] = value;
        x
    };
    let stack = Pretrainer::new(&[5, 2]).untrained(&clean)?;
    for (value, name) in
        [(f64::NAN, "NaN"), (f64::INFINITY, "infinity"), (f64::NEG_INFINITY, "infinity")]
    {
        let words = |what: &str| format!("{name} in the {what} at row 2900, column 3");
        for scaling in [Scaling::Robust, Scaling::Standard, Scaling::None] {
            assert_names(
                Autoencoder::new(5, 2).scaling(scaling).fit(&with(value)),
                &words("training data"),
            );
        }
        assert_names(
            Autoencoder::new(5, 2).validation(&with(value)).fit(&clean),
            &words("validation data"),
        );
        assert_names(FineTuner::new(&stack).regress(&clean, &with(value)), &words("targets"));
        assert_names(
            FineTuner::new(&stack).unlabelled(&with(value)).classify(&clean, &labels(&clean, 2)),
            &words("unlabelled rows"),
        );
        assert_names(
            Layer::new(&with(value), &Array1::zeros(5), Activation::Tanh),
            &words("weights"),
        );
    }
    assert_names(Autoencoder::new(5, 2).fit(&with(f64::NAN)), "allow_missing");
    assert_names(Autoencoder::new(5, 2).allow_missing(true).fit(&with(f64::INFINITY)), "infinity");
    for value in [1e300, 1e30] {
        assert_names(
            Autoencoder::new(5, 2).scaling(Scaling::None).fit(&with(value)),
            "row 2900, column 3 is too large",
        );
    }
    assert_names(
        DeepAutoencoder::new(&[5, 2]).bounded(-9.0, 9.0).fit(&with(10.0)),
        "10 at row 2900, column 3 is outside",
    );
    let empty_column = array![[1.0, f64::NAN], [2.0, f64::NAN]];
    assert_names(
        Autoencoder::new(2, 1).allow_missing(true).fit(&empty_column),
        "column 1 has no value",
    );

    let doubling = Stack::from_layers(&[Layer::new(
        &Array2::from_elem((2, 1), 2.0),
        &array![0.0],
        Activation::Linear,
    )?])?;
    assert_names(
        doubling.encode(&array![[1.0, 1.0], [1.0, f32::MAX]]),
        "row 1, column 1 is too large",
    );
    Ok(())
}

#[test]
fn options() -> Result<()> {
    let x = normal(6, 3, 1);
    let with = |training: Training| Autoencoder::new(3, 2).training(training).fit(&x);
    assert_names(with(Training::new().batch_size(0)), "the batch size is 0");
    assert_names(with(Training::new().threads(0)), "the thread count is 0");
    assert_names(with(Training::new().patience(0)), "the patience is 0");
    for bad in [-0.5, f64::NAN, f64::INFINITY] {
        assert_names(with(Training::new().optimizer(Optimizer::adam(bad))), "the learning rate");
        assert_names(with(Training::new().weight_decay(bad)), "the weight decay");
        assert_names(with(Training::new().weight_elimination(bad)), "the weight elimination");
        assert_names(
            Pretrainer::new(&[3, 2]).layer_noise(1, Noise::Gaussian(bad)).fit(&x),
            "standard deviation",
        );
        assert_names(DeepAutoencoder::new(&[3, 2]).bounded(0.0, bad).fit(&x), "the upper bound");
    }
    for bad in [-0.5, 1.0, f64::NAN] {
        assert_names(
            with(Training::new().optimizer(Optimizer::sgd(0.1).momentum(bad))),
            "the momentum",
        );
        assert_names(with(Training::new().dropout(bad)), "the dropout");
        assert_names(with(Training::new().hold_out(bad)), "the share held out is");
        assert_names(
            Denoising::new(Autoencoder::new(3, 2), Noise::Masking(bad)).fit(&x),
            "probability",
        );
        assert_names(
            Pretrainer::new(&[3, 2]).noise(Noise::SaltAndPepper(bad)).fit(&x),
            "probability",
        );
    }
    for layer in [0, 2] {
        assert_names(
            Pretrainer::new(&[3, 2]).layer_tied(layer, true).fit(&x),
            &format!("the layer is {layer}"),
        );
    }
    let (model, stack) = (with(epochs(0))?, Pretrainer::new(&[3, 2]).untrained(&x)?);
    assert_names(
        Autoencoder::new(3, 2).validation(&x).training(epochs(1).hold_out(0.5)).fit(&x),
        "not both",
    );
    assert_names(Autoencoder::resume(&model).scaling(Scaling::None).fit(&x), "keeps its scaling");
    assert_names(Autoencoder::resume(&model).tied(true).fit(&x), "cannot become tied");
    assert_names(FineTuner::new(&stack).freeze(2).regress(&x, &x), "frozen layers is 2");
    assert_names(
        FineTuner::new(&stack).class_weights(ClassWeights::Balanced).regress(&x, &x),
        "for classifiers",
    );
    let weighted = |given| {
        FineTuner::new(&stack)
            .class_weights(ClassWeights::Given(given))
            .classify(&x, &array![0, 1, 0, 1, 0, 1])
    };
    assert_names(weighted(vec![(0, -1.0)]), "a class weight is -1");
    assert_names(weighted(vec![(2, 1.0)]), "label 2 in the class weights");
    Ok(())
}

#[test]
fn divergence_names_the_layer_and_epoch() -> Result<()> {
    let (x, wild) = (surface(200, 6, 1), Training::new().optimizer(Optimizer::sgd(1e6)));
    let result =
        Pretrainer::new(&[6, 4, 2]).training(epochs(2)).layer_training(2, wild.clone()).fit(&x);
    assert_names(result, "diverged in layer 2, epoch 1");
    let stack = Pretrainer::new(&[6, 4]).untrained(&x)?;
    assert_names(
        FineTuner::new(&stack).training(wild.clone()).classify(&x, &labels(&x, 3)),
        "diverged in all layers",
    );
    assert_names(
        Autoencoder::new(6, 4).training(wild.epochs(1).batch_size(200)).fit(&x),
        "diverged in layer 1, epoch 1",
    );
    Ok(())
}

#[test]
fn a_fit_that_is_stopped_early_still_notices_its_last_step() {
    let wild = epochs(10).batch_size(100).optimizer(Optimizer::sgd(1e6));
    let stopped = wild.callback(|_| std::ops::ControlFlow::Break(()));
    let fit = Autoencoder::new(5, 2).training(stopped).fit(&surface(100, 5, 1));
    assert!(matches!(fit, Err(Error::Diverged { epoch: 1, .. })));
}

#[test]
fn no_columns_are_named_as_the_cause() {
    let empty = normal(10, 0, 1);
    assert!(matches!(Imputer::new().fit(&empty), Err(Error::NoColumns)));
    assert!(matches!(OutlierDetector::new().fit(&empty), Err(Error::NoColumns)));
}

#[test]
#[cfg(target_pointer_width = "64")]
fn endless_validation_and_labelled_rows_are_refused_at_once() -> Result<()> {
    let (x, row) = (normal(20, 3, 1), normal(1, 3, 2));
    let (endless, stack) =
        (row.broadcast((1 << 32, 3)).unwrap(), Pretrainer::new(&[3, 2]).untrained(&x)?);
    assert_names(Autoencoder::new(3, 2).validation(&endless).fit(&x), "rows in memory");
    assert_names(FineTuner::new(&stack).regress(&endless, &endless), "rows in memory");
    Ok(())
}
