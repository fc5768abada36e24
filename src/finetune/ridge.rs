//! Ridge regression on fixed features, for few rows. With `A = (K + λ W⁻¹)⁻¹` for the rows' inner
//! products `K` and weights `W`, and `α = A·y`, leaving row i out would have predicted `yᵢ − αᵢ / Aᵢᵢ`.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use crate::data::linear::inverse_root;
use crate::{Activation, Layer};

pub(super) struct Ridge {
    /// The features, less their means.
    features: Array2<f32>,
    means: Array1<f32>,
    kernel: Array2<f64>,
}

impl Ridge {
    pub fn new(features: Array2<f32>) -> Self {
        let means = features.mean_axis(Axis(0)).expect("there are rows");
        let features = features - &means;
        Self { kernel: features.dot(&features.t()).mapv(f64::from), features, means }
    }

    /// The layer that predicts `y`, and each row's prediction from the others. The `penalty` is a
    /// multiple of the features' total variance.
    pub fn fit(
        &self,
        y: ArrayView2<'_, f32>,
        weights: &[f32],
        penalty: f64,
    ) -> (Layer, Array2<f32>) {
        let variance = self.kernel.diag().mean().unwrap_or(0.0).max(1e-12);
        // A large constant feature is a bias that is hardly penalised.
        let constant = 100.0 * variance * penalty.max(1.0);
        let mut matrix = &self.kernel + constant;
        matrix
            .diag_mut()
            .iter_mut()
            .zip(weights)
            .for_each(|(cell, &weight)| *cell += penalty * variance / f64::from(weight));
        let root = inverse_root(matrix.view());
        let alpha = root.t().dot(&root.dot(&y.mapv(f64::from)));
        let left_out = &y
            - (&alpha / root.pow2().sum_axis(Axis(0)).insert_axis(Axis(1)))
                .mapv(|cell| cell as f32);

        let slopes = self.features.t().dot(&alpha.mapv(|cell| cell as f32));
        let bias =
            (alpha.sum_axis(Axis(0)) * constant).mapv(|cell| cell as f32) - self.means.dot(&slopes);
        (Layer::from_weights(slopes, Activation::Linear).with_bias(bias), left_out)
    }
}
