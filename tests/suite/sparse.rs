//! Sparse and contractive autoencoders.

use layerwise::ndarray::{Array2, Axis};
use layerwise::*;

use crate::refusals::assert_names;
use crate::support::*;

/// Twelve directions in 10 columns, and rows that are each one of them, of some length.
fn atoms() -> (Array2<f64>, Array2<f64>) {
    let atoms = normal(12, 10, 1);
    let atoms = &atoms / &atoms.pow2().sum_axis(Axis(1)).sqrt().insert_axis(Axis(1));
    let x = atoms.select(Axis(0), &Vec::from_iter((0..1200).map(|row| row % 12)));
    (atoms, x * (uniform(1200, 1, 2) + 3.0))
}

fn active(codes: &Array2<f64>) -> f64 {
    codes.mapv(|y| f64::from(y > 1e-2)).mean().unwrap()
}

#[test]
fn winners_find_the_atoms_and_still_rebuild_the_rows() -> Result<()> {
    let (atoms, x) = atoms();
    for (sparsity, share) in [(Sparsity::TopK(1), 1.0 / 48.0), (Sparsity::Lifetime(12), 0.1)] {
        let model = Autoencoder::new(10, 48).scaling(Scaling::None).sparsity(sparsity).fit(&x)?;
        assert!(active(&model.encode(&x)?) <= share + 1e-9, "{sparsity:?}");
        assert!(mean_error(&model, &x) < 0.15 * variance(&x), "{model}");
        let rebuilt = model.reconstruct(&(&atoms * 3.0))?;
        let cosines =
            (&rebuilt * &atoms).sum_axis(Axis(1)) / rebuilt.pow2().sum_axis(Axis(1)).sqrt();
        assert!(cosines.iter().all(|&cosine| cosine > 0.9), "{sparsity:?}: {cosines}");
    }
    Ok(())
}

#[test]
fn penalties_make_the_code_what_they_say() -> Result<()> {
    let (x, wide) = (atoms().1, || Autoencoder::new(10, 30).tied(true));
    let plain = wide().activation(Activation::Relu).fit(&x)?;
    let sparse = wide().sparsity(Sparsity::L1(0.5)).fit(&x)?;
    assert!(active(&sparse.encode(&x)?) < 0.5 * active(&plain.encode(&x)?));

    let rare = wide().sparsity(Sparsity::Kl { target: 0.08, weight: 5.0 }).fit(&x)?;
    let means = rare.encode(&x)?.mean_axis(Axis(0)).unwrap();
    assert!(means.iter().all(|mean| (mean - 0.08).abs() < 0.03), "{means}");

    let moved = &x + normal(1200, 10, 3) * 0.01;
    let sensitivity = |lambda: f64| -> Result<f64> {
        let model = wide().contractive(lambda).fit(&x)?;
        Ok((model.encode(&moved)? - model.encode(&x)?).pow2().sum())
    };
    assert!(sensitivity(1.0)? < 0.5 * sensitivity(0.0)?);
    Ok(())
}

#[test]
fn the_summary_counts_the_units_that_never_win() -> Result<()> {
    let x = Array2::from_shape_fn((90, 3), |(row, column)| f64::from(row % 3 == column));
    let model = Autoencoder::new(3, 20).sparsity(Sparsity::TopK(1)).training(epochs(30)).fit(&x)?;
    let dead = model.encode(&x)?.sum_axis(Axis(0)).iter().filter(|&&sum| sum == 0.0).count();
    assert!(dead >= 17 && model.history()[0].dead_units == Some(dead));
    assert!(model.to_string().contains(&format!("dead units: {dead}")), "{model}");
    Ok(())
}

#[test]
fn top_k_stays_in_a_stack_and_in_its_classifier() -> Result<()> {
    let x = atoms().1;
    let labels = ndarray::Array1::from_shape_fn(1200, |row| row % 12 / 4);
    let pretrainer = Pretrainer::new(&[10, 40, 3])
        .layer_sparsity(1, Sparsity::TopK(4))
        .layer_contractive(2, 0.1);
    let stack = pretrainer.training(epochs(20)).fit(&x)?;
    assert!(active(&stack.encode_to(1, &x)?) <= 0.1);
    let classifier = FineTuner::new(&stack).training(epochs(20)).classify(&x, &labels)?;
    assert_eq!((classifier.layers()[0].top_k(), classifier.predict(&x)?), (Some(4), labels));
    Ok(())
}

#[test]
fn the_same_bits_at_any_thread_count() {
    let x = surface(700, 150, 1);
    for sparsity in
        [Sparsity::Kl { target: 0.1, weight: 1.0 }, Sparsity::Lifetime(7), Sparsity::Lifetime(6)]
    {
        let autoencoder = Autoencoder::new(150, 90).sparsity(sparsity);
        let autoencoder =
            autoencoder.contractive(if sparsity == Sparsity::Lifetime(6) { 0.0 } else { 0.1 });
        let [alone, together] = [1, 5].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| {
                autoencoder.clone().training(epochs(2).batch_size(520)).fit(&x).unwrap()
            })
        });
        assert!(alone == together);
    }
}

#[test]
fn impossible_demands_are_refused() {
    let x = surface(20, 4, 1);
    let with = |sparsity| Autoencoder::new(4, 6).sparsity(sparsity);
    assert_names(with(Sparsity::TopK(7)).fit(&x), "a row keeps is 7");
    assert_names(with(Sparsity::Lifetime(0)).fit(&x), "compete for a unit is 0");
    assert_names(with(Sparsity::Lifetime(2)).tied(true).fit(&x), "cannot be tied");
    assert_names(with(Sparsity::L1(f64::NAN)).fit(&x), "the L1 penalty is NaN");
    assert_names(with(Sparsity::None).contractive(-1.0).fit(&x), "the contractive penalty is -1");
    let kl = |target| Sparsity::Kl { target, weight: 1.0 };
    assert_names(with(kl(1.0)).fit(&x), "target is 1");
    assert_names(with(kl(0.1)).activation(Activation::Tanh).fit(&x), "needs a logistic code");
    assert_names(
        Pretrainer::new(&[4, 6, 2]).sparsity(Sparsity::TopK(3)).fit(&x),
        "a row keeps is 3",
    );
    assert!(with(Sparsity::Lifetime(usize::MAX)).training(epochs(1)).fit(&x).is_ok());
}
