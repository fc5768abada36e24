//! Worked examples with known answers.

use approx::assert_abs_diff_eq;
use layerwise::ndarray::{Array2, array};
use layerwise::*;

use crate::support::{epochs, mean_error, normal};

fn p() -> Array2<f64> {
    array![[2.0, 1.0], [1.0, 2.0], [-2.0, -1.0], [-1.0, -2.0]]
}

#[test]
fn a_2_1_2_network_from_given_weights() -> Result<()> {
    let encoder = Layer::new(&array![[0.5], [0.5]], &array![0.0], Activation::Tanh)?;
    let decoder = Layer::new(&array![[1.657, 1.657]], &array![0.0, 0.0], Activation::Linear)?;
    let model = AutoencoderModel::from_layers(&[encoder], &[decoder])?;
    let code = model.encode(&array![[2.0, 1.0]])?;
    assert_abs_diff_eq!(code[[0, 0]], 0.9051, epsilon = 1e-4);
    model.decode(&code)?.for_each(|cell| assert_abs_diff_eq!(*cell, 1.4998, epsilon = 1e-4));
    model.errors(&p())?.for_each(|error| assert_abs_diff_eq!(*error, 0.5, epsilon = 1e-4));
    let others = array![[1.5, 1.5], [2.0, -2.0]];
    assert_abs_diff_eq!(model.errors(&others)?[0], 0.0, epsilon = 5e-5);
    assert_eq!(model.errors(&others)?[1], 8.0);
    assert_eq!(model.column_errors(&others)?.row(1), array![4.0, 4.0]);
    Ok(())
}

#[test]
fn training_2_1_2_approaches_one_half_from_above() -> Result<()> {
    for seed in 0..5 {
        let model = Autoencoder::new(2, 1)
            .scaling(Scaling::None)
            .training(Training::new().seed(seed))
            .fit(&p())?;
        assert_abs_diff_eq!(mean_error(&model, &p()), 0.5, epsilon = 0.01);
        assert!(model.history()[0].errors.iter().all(|&error| error > 0.5 - 1e-5));
        assert_eq!(model.history()[0].baseline, 5.0);
    }
    Ok(())
}

#[test]
fn a_stack_keeps_only_the_encoding_weights() -> Result<()> {
    let stack =
        Pretrainer::new(&[256, 64, 16, 6, 1]).training(epochs(1)).fit(&normal(10, 256, 0))?;
    let counts: Vec<usize> = stack.layers().iter().map(Layer::weight_count).collect();
    assert_eq!((counts, stack.weight_count()), (vec![16_448, 1_040, 102, 7], 17_597));
    Ok(())
}

#[test]
fn each_layer_learns_the_clean_outputs_of_those_before() -> Result<()> {
    let x = normal(40, 400, 0);
    let stack = Pretrainer::new(&[400, 50, 10, 1])
        .noise(Noise::Masking(0.5))
        .training(epochs(3))
        .fit(&x)?;
    let codes = stack.encode_to(1, &x)?;
    assert_abs_diff_eq!(
        stack.history()[1].baseline,
        crate::support::variance(&codes),
        epsilon = 1e-4
    );
    assert_eq!(Autoencoder::new(50, 10).training(epochs(1)).fit(&codes)?.weight_count(), 1_060);
    assert_eq!(stack.layers()[1].weight_count(), 510);
    Ok(())
}

#[test]
fn noise_acts_as_a_penalty() -> Result<()> {
    for (x, variance, slope) in
        [(array![[-2.0], [-1.0], [1.0], [2.0]], 1.0, 5.0 / 7.0), (array![[-1.0], [1.0]], 0.25, 0.8)]
    {
        let linear = Autoencoder::new(1, 1).activation(Activation::Linear).scaling(Scaling::None);
        let model = Denoising::new(linear, Noise::Gaussian(f64::sqrt(variance))).fit(&x)?;
        let ends = model.reconstruct(&array![[-1.0], [1.0]])?;
        assert_abs_diff_eq!((ends[[1, 0]] - ends[[0, 0]]) / 2.0, slope, epsilon = 0.03);
    }
    Ok(())
}

#[test]
fn a_tied_linear_network_reaches_the_eigenvector_solution() -> Result<()> {
    let model = Autoencoder::new(2, 1)
        .activation(Activation::Linear)
        .tied(true)
        .scaling(Scaling::None)
        .fit(&p())?;
    assert_abs_diff_eq!(mean_error(&model, &p()), 0.5, epsilon = 1e-4);
    assert_eq!(model.decoder()[0].weights(), model.encoder()[0].weights().t());
    assert_eq!(model.weight_count(), 5);
    Ok(())
}
