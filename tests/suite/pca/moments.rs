//! Fitting to moments that were taken apart and merged.

use layerwise::{LinearAutoencoder, Pca, PcaMoments, Result};
use ndarray::{Array2, s};

use super::{Planted, assert_close, gaussian, single};
use crate::refusals::assert_names;

/// The moments of uneven parts, of which one is empty, merged out of order after a journey.
fn merged<T: layerwise::Float>(x: &Array2<T>) -> Result<PcaMoments> {
    let (third, rows) = (x.nrows() / 3, x.nrows());
    let mut parts = [0..0, third..rows, 0..1, 1..1, 1..third]
        .into_iter()
        .map(|rows| PcaMoments::from_slice(&Pca::new(1).moments(&x.slice(s![rows, ..]))?.to_vec()));
    let first = parts.next().unwrap()?;
    parts.try_fold(first, |all, part| all.merge(&part?))
}

#[test]
fn merged_moments_give_the_exact_model() -> Result<()> {
    let planted = Planted::new(5000, 40, 39, |i| 1.0 / (1.0 + i));
    let moments = merged(&planted.x)?;
    assert_eq!((moments.rows(), moments.columns()), (5000, 40));
    planted.check(&Pca::new(6).fit_moments(&moments)?, 1e-12, 1e-10);
    planted.check(&Pca::new(6).fit_moments(&merged(&single(&planted.x))?)?, 1e-5, 1e-3);
    Ok(())
}

#[test]
fn every_option_agrees_with_a_fit_in_memory() -> Result<()> {
    for mut x in [gaussian(60, 5, 1), gaussian(6, 9, 2)] {
        x.column_mut(0).mapv_inplace(|cell| 1e3 * cell + 1e5);
        x.column_mut(1).fill(7.0);
        let (moments, linear) = (merged(&x)?, LinearAutoencoder::new(1));
        let pca = Pca::keep_variance(0.8).standardize(true).whiten(true);
        assert_close(&pca.fit_moments(&moments)?.encode(&x)?, &pca.fit(&x)?.encode(&x)?, 1e-9);
        assert_close(
            &linear.fit_moments(&moments)?.encode(&x)?,
            &linear.fit(&x)?.encode(&x)?,
            1e-7,
        );
    }
    Ok(())
}

#[test]
fn what_cannot_be_moments_is_refused() -> Result<()> {
    let (pca, x) = (Pca::new(1), gaussian(10, 3, 1));
    assert_names(pca.moments(&x)?.merge(&pca.moments(&gaussian(10, 4, 1))?), "expected 3 columns");
    assert_names(pca.fit_moments(&pca.moments(&x.slice(s![..0, ..]))?), "found 0");
    assert_names(pca.fit_moments(&pca.moments(&x.slice(s![..1, ..]))?), "found 1");
    assert_names(pca.moments(&(&x * f64::NAN)), "row 0, column 0");
    let numbers = pca.moments(&x)?.to_vec();
    for len in 0..numbers.len() {
        assert_names(PcaMoments::from_slice(&numbers[..len]), "numbers of moments");
        for bad in [f64::NAN, f64::INFINITY] {
            let mut spoilt = numbers.clone();
            spoilt[len] = bad;
            assert!(PcaMoments::from_slice(&spoilt).is_err());
        }
    }
    Ok(())
}
