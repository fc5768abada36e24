//! Everyday data, which must work with the default options.

use layerwise::ndarray::{Array1, Array2, Axis, array, s};
use layerwise::*;

use crate::support::*;

#[test]
fn every_row_is_used_once_an_epoch() -> Result<()> {
    for rows in [2, 5, 32, 33] {
        // At a negligible rate, an epoch's error is the mean of exactly the rows that it saw.
        let x = normal(rows, 4, 1);
        let training = epochs(3).batch_size(32).optimizer(Optimizer::sgd(1e-12));
        let model = Autoencoder::new(4, 2).scaling(Scaling::None).training(training).fit(&x)?;
        assert!(
            model.history()[0]
                .errors
                .iter()
                .all(|error| (error / mean_error(&model, &x) - 1.0).abs() < 1e-5)
        );
    }
    Ok(())
}

#[test]
fn units_and_offsets_do_not_matter() -> Result<()> {
    let clean = surface(400, 6, 1);
    let error = |unit: Array1<f64>, offset: f64| -> Result<f64> {
        let x = &clean * &unit + offset;
        Ok((Autoencoder::new(6, 3).fit(&x)?.column_errors(&x)? / unit.pow2()).sum())
    };
    let reference = error(Array1::ones(6), 0.0)?;
    assert!(reference < 0.05 * 400.0 * variance(&clean));
    let cases = [
        (Array1::from_elem(6, 127.5), 127.5),
        (array![1e6, 1e-6, 1.0, 1e100, 1e-100, 1.0], 0.0),
        (Array1::ones(6), 1e9),
    ];
    for (unit, offset) in cases {
        assert!((error(unit, offset)? / reference - 1.0).abs() < 0.02);
    }
    Ok(())
}

#[test]
fn a_line_far_from_the_origin_fits_one_unit() -> Result<()> {
    let x = Array2::from_shape_fn((101, 2), |(t, column)| ((100 + t) * (column + 1)) as f64);
    assert!(mean_error(&Autoencoder::new(2, 1).fit(&x)?, &x) < variance(&x) / 100.0);
    Ok(())
}

#[test]
fn one_wild_cell_does_no_harm() -> Result<()> {
    let (mut x, held_out) = (surface(1000, 8, 1), surface(500, 8, 2));
    let without = mean_error(&Autoencoder::new(8, 3).fit(&x)?, &held_out);
    x[[17, 2]] = 1e6;
    let model = Autoencoder::new(8, 3).fit(&x)?;
    assert!(mean_error(&model, &held_out) < 1.1 * without);
    assert!(model.errors(&x)?[17] > 0.99e12, "errors are measured against the unclipped row");
    assert!(model.to_string().contains("long tail, compressed: column 2\n"));
    Ok(())
}

#[test]
fn skewed_even_and_binary_columns_fare_as_under_a_z_score() -> Result<()> {
    let mut x = surface(2000, 12, 1);
    x.slice_mut(s![.., ..4]).mapv_inplace(|cell| 100.0 * (2.5 * cell).exp());
    x.slice_mut(s![.., 8..]).mapv_inplace(|cell| f64::from(cell > 0.3));
    let [robust, standard] = [Scaling::Robust, Scaling::Standard].map(|scaling| {
        let errors =
            Autoencoder::new(12, 5).scaling(scaling).fit(&x).unwrap().column_errors(&x).unwrap();
        let unexplained = errors.mean_axis(Axis(0)).unwrap() / x.var_axis(Axis(0), 0.0);
        unexplained.into_shape_with_order((3, 4)).unwrap().mean_axis(Axis(1)).unwrap()
    });
    assert!(
        robust.iter().zip(&standard).all(|(robust, standard)| *robust < standard + 0.04),
        "{robust} {standard}"
    );
    Ok(())
}

#[test]
fn an_almost_blank_column_is_neither_blown_up_nor_lost() -> Result<()> {
    let mut x = normal(20_000, 3, 1);
    x.column_mut(1).fill(0.0);
    x[[12_345, 1]] = 7.0;
    let scaled = Pretrainer::new(&[3, 2]).untrained(&x)?.encode_to(0, &x)?;
    assert!((2.0..5.0).contains(&scaled[[12_345, 1]]));
    Ok(())
}

#[test]
fn after_masking_clean_rows_keep_their_size() -> Result<()> {
    let x = normal(1000, 1, 1).dot(&Array2::ones((1, 30))) + normal(1000, 30, 2) * 0.05;
    let rebuilt =
        Denoising::new(Autoencoder::new(30, 8), Noise::Masking(0.5)).fit(&x)?.reconstruct(&x)?;
    assert!(((variance(&rebuilt) / variance(&x)).sqrt() - 1.0).abs() < 0.1);
    Ok(())
}

#[test]
fn a_pretrained_output_layer_is_not_held_back_by_its_tanh() -> Result<()> {
    let x = surface(500, 6, 1);
    let (stack, labels) =
        (Pretrainer::new(&[6, 8, 1]).fit(&x)?, x.column(0).mapv(|cell| usize::from(cell > 0.0)));
    let classifier = FineTuner::new(&stack).classify(&x, &labels)?;
    assert_eq!(classifier.layers().len(), 2);
    let sure = classifier.probabilities(&x)?.mapv(|p| f64::from(p > 0.99)).sum_axis(Axis(0));
    assert!(sure[0] > 50.0 && sure[1] > 50.0 && accuracy(&classifier.predict(&x)?, &labels) > 0.95);

    let targets = x.slice(s![.., 1..2]).mapv(|cell| 5000.0 + 3000.0 * cell);
    let errors = FineTuner::new(&stack).regress(&x, &targets)?.predict(&x)? - &targets;
    assert!(errors.pow2().mean().unwrap() < 0.01 * variance(&targets));
    Ok(())
}

#[test]
fn a_constant_column_stays_finite() -> Result<()> {
    let mut x = surface(200, 4, 1);
    x.column_mut(2).fill(0.1);
    let model = Autoencoder::new(4, 2).fit(&x)?;
    let usual = mean_error(&model, &x);
    x.column_mut(2).fill(3.1);
    assert!((mean_error(&model, &x) - usual - 9.0).abs() < 1e-6);
    assert!(model.to_string().contains("constant: column 2\n"));

    for flat in [Array2::from_elem((5, 4), 2.5), array![[1.0, 2.0, 3.0, 4.0]]] {
        assert_eq!(DeepAutoencoder::new(&[4, 3, 2]).fit(&flat)?.reconstruct(&flat)?, flat);
    }
    Ok(())
}

#[test]
fn fine_tuning_keeps_the_stack_s_scaling() -> Result<()> {
    let all = surface(300, 5, 1) * 1000.0;
    let stack = Pretrainer::new(&[5, 4]).training(epochs(5)).fit(&all)?;
    let mut few = all.slice(s![..40, ..]).to_owned();
    few.column_mut(4).fill(0.0);
    let classifier =
        FineTuner::new(&stack).freeze(1).training(epochs(5)).classify(&few, &labels(&few, 2))?;
    assert_eq!(classifier.layers()[0], stack.layers()[0]);
    let head = &classifier.layers()[1];
    let scores =
        stack.encode(&all)?.dot(&head.weights().mapv(f64::from)) + head.bias().mapv(f64::from);
    assert_eq!(classifier.predict(&all)?, labels(&scores, 2));

    let converted = FineTuner::new(&stack)
        .freeze(1)
        .scaling(Scaling::None)
        .training(epochs(0))
        .classify(&few, &labels(&few, 2))?;
    let difference =
        Stack::from_layers(&converted.layers()[..1])?.encode(&all)? - stack.encode(&all)?;
    assert!(
        difference.iter().all(|cell| cell.abs() < 1e-5),
        "another scaling keeps what the stack learned"
    );
    Ok(())
}

#[test]
fn sorted_rare_and_oddly_numbered_classes_are_learned() -> Result<()> {
    for (rows, rare) in [(1000, 10), (200, 1)] {
        let mut x = normal(rows, 4, 1);
        x.slice_mut(s![rows - rare.., ..2]).mapv_inplace(|cell| cell * 0.2 + 6.0);
        let labels = Array1::from_shape_fn(rows, |row| if row < rows - rare { 5 } else { 1 });
        let stack = Pretrainer::new(&[4, 6]).fit(&x)?;
        for training in [Training::new(), Training::new().hold_out(0.2)] {
            let classifier = FineTuner::new(&stack).training(training).classify(&x, &labels)?;
            assert_eq!(classifier.classes(), [1, 5]);
            assert_eq!(classifier.predict(&x)?, labels);
        }
    }
    Ok(())
}

#[test]
fn a_symmetric_checkerboard_is_learned() -> Result<()> {
    let x = Array2::from_shape_fn((1600, 2), |(row, column)| [row / 40, row % 40][column] as f64);
    let labels = x.map_axis(Axis(1), |row| (row[0] as usize / 10 + row[1] as usize / 10) % 2);
    let classifier =
        FineTuner::new(&Pretrainer::new(&[2, 64, 32]).fit(&x)?).classify(&x, &labels)?;
    assert!(accuracy(&classifier.predict(&x)?, &labels) > 0.9);
    Ok(())
}

#[test]
fn the_smallest_numbers_give_a_finite_model() -> Result<()> {
    let x = normal(30, 3, 1) * 1e-320;
    assert!(Autoencoder::new(3, 2).fit(&x)?.encode(&x)?.iter().all(|code| code.is_finite()));
    Ok(())
}

#[test]
fn a_layer_may_be_wider_than_its_input() -> Result<()> {
    let stack = Pretrainer::new(&[2, 8]).fit(&normal(30, 2, 1))?;
    assert_eq!((stack.layers().len(), stack.layers()[0].weights().dim()), (1, (2, 8)));
    Ok(())
}

#[test]
fn a_deep_code_follows_a_curve_that_a_line_cannot() -> Result<()> {
    let curve = |seed| {
        (normal(600, 1, seed).mapv(f64::tanh).dot(&normal(1, 10, 7)) * 2.0 + normal(1, 10, 8)).sin()
    };
    let (x, held_out) = (curve(1), curve(2));
    let linear = Autoencoder::new(10, 1).activation(Activation::Linear).fit(&x)?;
    for deep in
        [DeepAutoencoder::new(&[10, 24, 1]), DeepAutoencoder::new(&[10, 24, 1]).bounded(-1.0, 1.0)]
    {
        let model = deep.fit(&x)?;
        assert!(mean_error(&model, &held_out) < 0.2 * mean_error(&linear, &held_out));
        assert_eq!(model.encoder()[1].activation(), Activation::Linear);
        assert_eq!(model.history().len(), 3);
    }
    Ok(())
}

#[test]
fn missing_cells_are_accepted_when_asked_for() -> Result<()> {
    let clean = surface(600, 10, 1);
    let mut x = clean.clone();
    x.zip_mut_with(&normal(600, 10, 2), |cell, draw| {
        *cell = if *draw > 1.3 { f64::NAN } else { *cell }
    });
    let model = Autoencoder::new(10, 4).allow_missing(true).fit(&x)?;
    assert!(mean_error(&model, &clean) < 0.1 * variance(&clean));
    assert!(
        model
            .column_errors(&x)?
            .iter()
            .zip(&x)
            .all(|(error, cell)| cell.is_nan() == (*error == 0.0))
    );
    assert!(model.to_string().contains("partly missing: column 0, column 1, column 2"));

    let stack = Pretrainer::new(&[10, 16]).allow_missing(true).fit(&x)?;
    let classifier = FineTuner::new(&stack).classify(&x, &labels(&clean, 2))?;
    assert!(accuracy(&classifier.predict(&x)?, &labels(&clean, 2)) > 0.9);
    Ok(())
}

#[test]
fn rare_large_targets_are_learned_and_a_stray_one_is_not() -> Result<()> {
    let mut x = normal(1500, 3, 1);
    x.column_mut(2).indexed_iter_mut().for_each(|(row, flag)| *flag = f64::from(row % 50 == 0));
    let clean = (0.3 * &x.column(0) + 100.0 * &x.column(2)).insert_axis(Axis(1));
    let mut targets = clean.clone();
    targets[[7, 0]] = 1e9;
    let regressor = FineTuner::new(&Pretrainer::new(&[3, 16]).fit(&x)?).regress(&x, &targets)?;
    assert!(regressor.to_string().contains("target clipped: column 0"));
    let worst = |model: &Regressor, wanted: &Array2<f64>| {
        (model.predict(&x).unwrap() - wanted)
            .abs()
            .iter()
            .step_by(10)
            .fold(0.0, |a: f64, &b| a.max(b))
    };
    assert!(worst(&regressor, &clean) < 5.0);

    let drifted = 2.0 * clean;
    assert!(
        worst(&FineTuner::resume_regressor(&regressor).regress(&x, &drifted)?, &drifted) < 20.0
    );
    let rescaled = FineTuner::resume_regressor(&regressor).scaling(Scaling::Standard);
    assert!(matches!(rescaled.regress(&x, &drifted), Err(Error::Conflict(_))));
    Ok(())
}

#[test]
fn the_largest_float_is_an_outlier_and_has_a_z_score() -> Result<()> {
    let mut x = surface(1000, 8, 1).mapv(|cell| cell as f32);
    x[[17, 2]] = f32::MAX;
    let flags = OutlierDetector::new().fit(&x)?.flags(&x)?;
    assert!(flags[17] && flags.iter().filter(|&&flag| flag).count() < 40);
    let stack = Pretrainer::new(&[8, 2]).scaling(Scaling::Standard).untrained(&x)?;
    assert!((stack.encode_to(0, &x)?[[17, 2]] - 999_f32.sqrt()).abs() < 0.01);
    Ok(())
}
