//! The coordinates `z = (patch − mean) · A` that a local layer's autoencoder trains in. They are linear,
//! so they end up inside its encoder.
//!
//! In photographs, a patch's brightness varies far more than anything else in it, and would take up most
//! units. So for pixels `A ∝ (C + εI)^(−1/2)`, with their covariance `C` and its mean eigenvalue `ε`, which
//! damps the largest directions and does not amplify the smallest. `A` leaves a mean variance of 1.

use ndarray::{Array1, Array2, Axis};

use crate::Layer;

/// Patches with more cells than this take too long to whiten.
const MOST_WHITENED: usize = 1024;

pub(super) struct Frame {
    mean: Array1<f32>,
    /// `A` is this, times any `whitening`.
    gain: f32,
    /// A matrix and its inverse.
    whitening: Option<[Array2<f32>; 2]>,
}

impl Frame {
    /// The frame that suits some `patches`, which it leaves in its own coordinates.
    pub fn fit(patches: &mut Array2<f32>, whitens: bool) -> Self {
        let sums =
            patches.rows().into_iter().fold(Array1::zeros(patches.ncols()), |mut sums, row| {
                sums.zip_mut_with(&row, |sum: &mut f64, &cell| *sum += f64::from(cell));
                sums
            });
        let mean = sums.mapv(|sum| (sum / patches.nrows() as f64) as f32);
        *patches -= &mean;
        let mut frame = Self { mean, gain: normalise(patches), whitening: None };
        if whitens && patches.ncols() <= MOST_WHITENED {
            let covariance = patches.t().dot(patches) / patches.nrows() as f32;
            let [inverse, root] = roots(covariance + Array2::<f32>::eye(patches.ncols()));
            *patches = patches.dot(&inverse);
            (frame.gain, frame.whitening) =
                (frame.gain * normalise(patches), Some([inverse, root]));
        }
        frame
    }

    /// Other `patches` in these coordinates.
    pub fn apply(&self, patches: Array2<f32>) -> Array2<f32> {
        let scaled = (patches - &self.mean) * self.gain;
        self.whitening.iter().fold(scaled, |scaled, [matrix, _]| scaled.dot(matrix))
    }

    /// The layer that computes on patches what an `encoder` does on their coordinates.
    pub fn fold_into(&self, encoder: &Layer) -> Layer {
        let weights = self
            .whitening
            .iter()
            .fold(encoder.weights() * self.gain, |weights, [matrix, _]| matrix.dot(&weights));
        let bias = &encoder.bias() - self.mean.dot(&weights);
        encoder.with_weights(weights).with_bias(bias)
    }

    /// The inverse of [`Self::fold_into`], as a dense layer.
    pub fn unfold(&self, layer: &Layer) -> Layer {
        let weights = self
            .whitening
            .iter()
            .fold(layer.weights() / self.gain, |weights, [_, inverse]| inverse.dot(&weights));
        Layer::from_weights(weights, layer.activation)
            .with_bias(&layer.bias() + self.mean.dot(&layer.matrix()))
    }
}

/// Multiplies `cells` by what makes their mean square 1, and returns that.
fn normalise(cells: &mut Array2<f32>) -> f32 {
    let squares: f64 = cells.axis_iter(Axis(0)).map(|row| f64::from(row.dot(&row))).sum();
    let gain = if squares > 1e-30 { (cells.len() as f64 / squares).sqrt() as f32 } else { 1.0 };
    *cells *= gain;
    gain
}

/// `M^(−1/2)` and `M^(1/2)`, up to a factor, for a symmetric `M` whose eigenvalues are at least 1, by the
/// coupled Newton–Schulz iteration.
fn roots(matrix: Array2<f32>) -> [Array2<f32>; 2] {
    let (eye, bound) = (Array2::<f32>::eye(matrix.nrows()), matrix.pow2().sum().sqrt());
    let (mut inverse, mut root) = (eye.clone(), matrix / bound);
    // Each round more than doubles a small eigenvalue of their product, and the last few converge.
    for _ in 0..bound.log2() as usize + 5 {
        let step = 1.5 * &eye - 0.5 * inverse.dot(&root);
        (inverse, root) = (step.dot(&inverse), root.dot(&step));
    }
    [inverse, root]
}
