//! Handing a fit from part to part.

use layerwise::ndarray::{Array2, ArrayView2, Axis, s};
use layerwise::{
    Autoencoder, AutoencoderModel, DeepAutoencoder, Denoising, Error, Noise, Pretrainer, Relay,
    Result, Training,
};

use crate::support::{normal, surface};

/// Four clusters, one after another.
fn sorted(rows: usize, seed: u64) -> Array2<f64> {
    let clusters = Vec::from_iter((0..rows).map(|row| 4 * row / rows));
    surface(rows, 10, seed) + normal(4, 10, 7).select(Axis(0), &clusters)
}

/// Runs a relay on uneven parts of `x`, one of them empty.
fn relayed<Model>(
    x: &Array2<f64>,
    leg: impl Fn(&mut Relay, &ArrayView2<'_, f64>, &ArrayView2<'_, f64>) -> Result<Option<Model>>,
) -> Result<Model> {
    let edges = [0, 1, 1, 3, 6, 8].map(|eighths| eighths * x.nrows() / 8);
    let parts = Vec::from_iter(edges.windows(2).map(|pair| x.slice(s![pair[0]..pair[1], ..])));
    let mut relay = Relay::new(&Vec::from_iter(parts.iter().map(|part| part.nrows())))?;
    loop {
        let part = &parts[relay.next_part()];
        assert!(!part.is_empty());
        if let Some(model) = leg(&mut relay, &x.slice(s![..;8, ..]), part)? {
            return Ok(model);
        }
        #[cfg(feature = "files")]
        assert_eq!(Relay::from_bytes(&relay.to_bytes())?, relay);
    }
}

#[test]
fn sorted_parts_give_as_good_an_autoencoder_as_one_table() -> Result<()> {
    let (x, test) = (sorted(16_000, 0), sorted(2000, 1));
    let error = |model: AutoencoderModel| model.errors(&test).unwrap().mean().unwrap();
    let denoising = Denoising::new(Autoencoder::new(10, 4), Noise::Gaussian(0.1));
    let deep = DeepAutoencoder::new(&[10, 24, 3]);
    let ratios = [
        error(relayed(&x, |relay, sample, part| denoising.fit_leg(relay, sample, part))?)
            / error(denoising.fit(&x)?),
        error(relayed(&x, |relay, sample, part| deep.fit_leg(relay, sample, part))?)
            / error(deep.fit(&x)?),
    ];
    assert!(ratios.iter().all(|&ratio| ratio < 1.05), "{ratios:?}");
    Ok(())
}

#[test]
fn every_layer_of_a_stack_is_relayed() -> Result<()> {
    let x = sorted(4000, 0);
    for pretrainer in [Pretrainer::new(&[10, 8, 4]).tied(true), Pretrainer::auto()] {
        let pretrainer = pretrainer.training(Training::new().epochs(16));
        let stack = relayed(&x, |relay, sample, part| pretrainer.fit_leg(relay, sample, part))?;
        let whole = pretrainer.fit(&x)?;
        assert_eq!(stack.history().len(), 2);
        for (own, whole) in stack.history().iter().zip(whole.history()) {
            let share = |stage: &layerwise::History| stage.error().unwrap() / stage.baseline;
            assert!((0.7..1.15).contains(&(share(own) / share(whole))), "{own}\n{whole}");
        }
    }
    Ok(())
}

#[test]
fn a_part_teaches_what_the_sample_lacks() -> Result<()> {
    // In the sample the two columns are equal, and in the other rows opposite.
    let t = normal(4000, 1, 0);
    let x = Array2::from_shape_fn((4000, 2), |(i, j)| {
        t[[i, 0]] * if j == 1 && i % 8 > 0 { -1.0 } else { 1.0 }
    });
    let autoencoder = Autoencoder::new(2, 8);
    let model = relayed(&x, |relay, sample, part| autoencoder.fit_leg(relay, sample, part))?;
    assert!(model.errors(&x)?.mean().unwrap() < 0.02);
    assert!(autoencoder.fit(&x.slice(s![..;8, ..]))?.errors(&x)?.mean().unwrap() > 0.5);
    Ok(())
}

#[test]
fn a_refused_leg_leaves_the_relay_as_it_was() -> Result<()> {
    assert!(matches!(Relay::new(&[0, 0]), Err(Error::TooFewRows { .. })));
    let (x, autoencoder, mut relay) =
        (sorted(800, 0), Autoencoder::new(10, 2), Relay::new(&[800])?);
    autoencoder.fit_leg(&mut relay, &x, &x)?;
    let before = relay.clone();
    let refusals = [
        autoencoder.fit_leg(&mut relay, &x, &x.slice(s![1.., ..])),
        autoencoder.fit_leg(&mut relay, &x, &(&x * f64::INFINITY)),
        Autoencoder::new(10, 3).fit_leg(&mut relay, &x, &x),
        autoencoder.clone().validation(&x).fit_leg(&mut relay, &x, &x),
        autoencoder.training(Training::new().hold_out(0.1)).fit_leg(&mut relay, &x, &x),
    ];
    let causes = ["rows in this part", "drawn from a part", "weights", "validation", "validation"];
    for (refusal, cause) in refusals.into_iter().zip(causes) {
        assert!(refusal.unwrap_err().to_string().contains(cause), "{cause}");
    }
    assert_eq!(relay, before);
    Ok(())
}
