//! The cell view: how far each cell is from what the rest of its row implies. It sees broken relations.

use ndarray::{Array1, Array2, Axis};

use super::floors;
use crate::masked::{Gaussian, Row, Sample};
use crate::model::Term;
use crate::{Layer, Result};

/// The most passes through the network for one row. Saved models rely on this number.
const PASSES: usize = 8;
/// The likelihood-ratio statistic beyond which the network has shown that it helps a feature, and its
/// share in any other, which is less still where it is worse than the linear prediction.
const EVIDENCE: f32 = 5.0;
const LEAST_SHARE: f32 = 0.02;
/// A level's surprise is this many times `ln(the likeliest level's p / its own p)`.
const LEVEL_WEIGHT: f32 = 4.0;
/// The surprise of a level that no training row had, and the most of any cell.
const UNSEEN: f32 = 1e12;

/// A feature's prediction is a blend of a linear one and the network's.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cells {
    pub linear: Gaussian,
    /// For each feature, the network's share in its prediction.
    pub blend: Array1<f32>,
    /// For each feature, the variance of its prediction's error.
    pub variance: Array1<f32>,
}

/// What held-out rows say of the network.
pub(super) struct Blend {
    shares: Array1<f32>,
    /// The blend's squared error over the linear one's.
    gains: Array1<f32>,
}

impl Cells {
    /// The linear predictions alone.
    pub(super) fn fit(sample: &Sample<'_>, floor: &Array1<f32>) -> Result<Self> {
        let (linear, variance) = Gaussian::fit(sample, floor, super::NOISE)?;
        Ok(Self { linear, blend: Array1::zeros(variance.len()), variance })
    }

    /// For the linear errors `a` and the network's `b` on rows that neither has seen, each feature's
    /// share `w` minimises `Σ (a + w(b − a))²`. The rows come in this many independent `blocks`.
    pub(super) fn choose_blend(
        &self,
        layers: &[Layer],
        held_out: &Sample<'_>,
        blocks: usize,
    ) -> Result<Blend> {
        let row = held_out.row();
        let a = held_out.compute(&row.where_known(self.linear_residuals(&row)))?;
        let b = held_out.compute(&row.where_known(&row.features - each_hidden(layers, &row)))?;
        let sum = |cells: Array2<f32>| cells.sum_axis(Axis(0)) + 1e-9;
        let (difference, floor) = (b - &a, floors(held_out, 0.0) * held_out.len() as f32);
        let (linear, apart) = (sum(a.pow2()), sum(difference.pow2()));
        let least = (&linear / &apart).sqrt().clamp(0.0, 1.0) * LEAST_SHARE;
        let mut shares = (-sum(&a * &difference) / apart).clamp(0.0, 1.0);
        let mut gains = (sum((a + difference * &shares).pow2()) + &floor) / (linear + &floor);
        // The network has seen most of the rows that calibrate, so a gain by luck would flatter them.
        for ((share, gain), least) in shares.iter_mut().zip(&mut gains).zip(least) {
            let is_real = -gain.ln() * blocks as f32 > EVIDENCE;
            (*share, *gain) = if is_real { (*share, gain.max(0.01)) } else { (least, 1.0) };
        }
        Ok(Blend { shares, gains })
    }

    pub(super) fn blend_in(&mut self, blend: &Blend) {
        self.blend.assign(&blend.shares);
        self.variance *= &blend.gains;
    }

    pub(super) fn linear_residuals(&self, row: &Row<'_>) -> Term {
        self.linear.residuals(&self.linear.centred(row))
    }

    /// What the other columns imply for each number, and the network's score for each level.
    pub(super) fn expected(&self, layers: &[Layer], row: &Row<'_>) -> Term {
        let centred = self.linear.centred(row);
        let linear = &centred - self.linear.residuals(&centred) + &self.linear.mean;
        let blend = &self.blend + row.is_indicator() * (1.0 - &self.blend);
        linear * &(1.0 - &blend) + each_hidden(layers, row) * &blend
    }

    /// Each column's surprise: `(z − expected)² / variance` for a number, and 0 for a gap.
    pub(super) fn surprises(&self, layers: &[Layer], row: &Row<'_>) -> Term {
        let (guesses, is_indicator) = (each_hidden(layers, row), row.is_indicator());
        let errors = self.linear_residuals(row) * &(1.0 - &self.blend)
            + (&row.features - &guesses) * &self.blend;
        let mut surprises = errors.squared() * &((1.0 - &is_indicator) / &self.variance);
        if is_indicator.sum() > 0.0 {
            let behind = guesses.maxima(&row.spans).pick(row.sources.clone()) - guesses;
            surprises = surprises
                + behind * (&row.features + &row.shares()) * &(is_indicator * LEVEL_WEIGHT);
        }
        row.where_known(surprises).sums(&row.spans).min(UNSEEN)
    }
}

/// [`UNSEEN`] for each cell that is present, but is encoded as a gap because no training row had its level.
pub(super) fn unseen_levels(row: &Row<'_>) -> Term {
    (&row.gaps - Term::missing(row.spans.len())) * UNSEEN
}

/// The network's outputs for each column while that is hidden. Pass p hides every column j with
/// `j mod PASSES = p`, and computes only their outputs.
fn each_hidden(layers: &[Layer], row: &Row<'_>) -> Term {
    let (decoder, encoder) = layers.split_last().expect("a network has a layer");
    let (features, columns) = (row.sources.len(), row.spans.len());
    let mut order = Vec::new();
    let mut pass = |pass: usize| {
        let is_hidden = |column: usize| column % PASSES == pass;
        let sources = row.sources.iter().copied().chain(0..columns);
        let kept = Array1::from_iter(sources.map(|column| f32::from(!is_hidden(column))));
        let flags =
            Array1::from_shape_fn(kept.len(), |i| f32::from(i >= features) * (1.0 - kept[i]));
        let own = Vec::from_iter((0..features).filter(|&feature| kept[feature] == 0.0));
        order.extend(&own);
        (&row.inputs * &kept + &flags).through(encoder).through(&[decoder.only_outputs(&own)])
    };
    let outputs = Term::join((0..columns.min(PASSES)).map(&mut pass));
    let mut places = Vec::from_iter(0..features);
    places.sort_by_key::<usize, _>(|&place| order[place]);
    outputs.pick(places)
}
