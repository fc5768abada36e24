//! The linear prediction: the mean of a Gaussian, given the row's known features.

use ndarray::{Array1, Array2, Axis, s};

use crate::data::linear::inverse_root;
use crate::masked::{Gaussian, Row, Sample, normal};
use crate::model::Term;
use crate::random::Key;
use crate::{Activation, Layer, Result};

/// A column is rare if it is known in under this share of the rows that the best-known one is.
pub(super) const RARE: f32 = 0.25;
/// What is added to the variance of a number, and to that of an indicator or a ramp.
const NUMBER_NOISE: f32 = 0.001;
const OTHER_NOISE: f32 = 0.03;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Linear {
    pub gaussian: Gaussian,
    pub rare: Option<Rare>,
}

/// A ridge regression of rare columns on the others. Expectation-maximisation would take hundreds of
/// rounds to learn them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rare {
    /// Their numbers and indicators, rising.
    pub features: Vec<usize>,
    /// From all numbers and indicators to those.
    pub layer: Layer,
    /// The root mean square of each one's residuals.
    pub noise: Array1<f32>,
}

impl Linear {
    /// Learns to predict the cells of a `sample`, which may be `all` with some held out. `rounds` is as
    /// for [`Gaussian::fit_to_draws`].
    pub(super) fn fit([all, sample]: [&Sample<'_>; 2], rounds: usize, key: Key) -> Result<Self> {
        let (row, known) = (all.row(), all.known_shares());
        let rebuilt = row.scaler.rebuilt();
        // With under ten rows a feature, relations appear by chance.
        let scarcity = (10.0 * known.len() as f32 / all.len() as f32).max(1.0);
        let floor = (0..known.len())
            .map(|feature| if row.is_number(feature) { NUMBER_NOISE } else { OTHER_NOISE });
        let floor = Array1::from_iter(floor) * scarcity;
        let gaussian = Gaussian::fit_to_draws(sample, &floor, rounds, key)?;

        let best_known = known.fold(0.0, |most, share| share.max(most));
        let is_common =
            known.slice(s![..rebuilt]).mapv(|share| f32::from(share >= RARE * best_known));
        let rare = Vec::from_iter((0..rebuilt).filter(|&feature| is_common[feature] == 0.0));
        if rare.is_empty() {
            return Ok(Self { gaussian, rare: None });
        }
        let others = all.compute(&(gaussian.centred(&row).pick(0..rebuilt) * &is_common))?;
        let (mut weights, mut bias, mut noise) =
            (Array2::zeros((rebuilt, rare.len())), Vec::new(), Vec::new());
        for own in rare.chunk_by(|&a, &b| row.sources[a] == row.sources[b]) {
            let gaps = sample.gaps().index_axis_move(Axis(1), row.sources[own[0]]);
            let rows = Vec::from_iter((0..sample.len()).filter(|&row| gaps[row] == 0.0));
            let targets = sample.features().select(Axis(0), &rows).select(Axis(1), own)
                - gaussian.mean.select(Axis(0), own);
            let others = others.select(Axis(0), &rows);
            let (slopes, intercepts) = ridge(&others, &targets);
            let residuals = targets - others.dot(&slopes) - &intercepts;
            noise.extend(
                ((residuals.pow2().sum_axis(Axis(0)) + 1e-4) / rows.len().max(1) as f32).sqrt(),
            );
            weights.slice_mut(s![.., bias.len()..bias.len() + own.len()]).assign(&slopes);
            bias.extend(intercepts);
        }
        let layer = Layer::from_weights(weights, Activation::Linear).with_bias(bias);
        Ok(Self { gaussian, rare: Some(Rare { features: rare, layer, noise: noise.into() }) })
    }

    /// For each number and indicator in a gap, how far from its mean it should be.
    pub(super) fn guesses(&self, row: &Row<'_>) -> Term {
        let rebuilt = row.scaler.rebuilt();
        let centred = self.gaussian.centred(row).pick(0..rebuilt);
        let Some(Rare { features, layer, .. }) = &self.rare else { return centred };
        let place = |feature| features.binary_search(&feature).map_or(feature, |own| rebuilt + own);
        Term::join([centred.clone(), centred.through(std::slice::from_ref(layer))])
            .pick((0..rebuilt).map(place))
    }

    /// A draw of what those guesses are off by, for each row of a `sample`.
    pub(super) fn errors(&self, sample: &Sample<'_>, key: Key) -> Result<Array2<f32>> {
        let rebuilt = sample.row().scaler.rebuilt();
        let mut errors =
            self.gaussian.precision.errors(sample, key.child(0))?.slice_move(s![.., ..rebuilt]);
        if let Some(Rare { features, layer, noise }) = &self.rare {
            let drawn = errors.dot(&layer.matrix())
                + normal((sample.len(), features.len()), key.child(1)) * noise;
            features
                .iter()
                .zip(drawn.columns())
                .for_each(|(&j, drawn)| errors.column_mut(j).assign(&drawn));
        }
        Ok(errors)
    }
}

/// The `W` and `b` that minimise `‖x·W + b − y‖² + ‖W‖²`.
fn ridge(x: &Array2<f32>, y: &Array2<f32>) -> (Array2<f32>, Array1<f32>) {
    let [x, y] = [x, y].map(|cells| cells.mapv(f64::from));
    let [x_mean, y_mean] =
        [&x, &y].map(|cells| cells.sum_axis(Axis(0)) / cells.nrows().max(1) as f64);
    let x = x - &x_mean;
    let root = inverse_root((x.t().dot(&x) + Array2::<f64>::eye(x.ncols())).view());
    let slopes = root.t().dot(&root.dot(&x.t().dot(&y)));
    (slopes.mapv(|slope| slope as f32), (y_mean - x_mean.dot(&slopes)).mapv(|b| b as f32))
}
