//! The prototype view: how far a row is from the nearest centre of a codebook, which is the error of a
//! winner-take-all autoencoder. It sees empty regions.

use ndarray::{ArcArray2, Array1, Array2, Axis};

use crate::masked::{Precision, Row, Sample};
use crate::model::Term;
use crate::random::Key;
use crate::{Activation, Layer, Result};

const CODEBOOKS: u64 = 3;
const MOST_CENTRES: usize = 256;
/// A centre is the mean of at least this many rows, so that none is a training row.
const FEWEST_ROWS: f32 = 3.0;
/// Rows that are enough to place the centres.
const ENOUGH_ROWS: usize = 8192;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Prototypes {
    /// Centres × features. Several codebooks even out the luck of k-means.
    pub codebooks: Vec<ArcArray2<f32>>,
    /// `M` of the squared distance `r·M·rᵀ`: the mean of the residuals' precision, which sees a tight
    /// relation broken, and of the plain metric, which no small direction can dominate.
    pub metric: Precision,
}

impl Prototypes {
    pub(super) fn fit(sample: &Sample<'_>, floor: &Array1<f32>, key: Key) -> Result<Self> {
        let codebooks = (0..CODEBOOKS).map(|book| k_means(sample, key.child(book)));
        let codebooks = codebooks.collect::<Result<Vec<_>>>()?;
        let (r, floor) = (residuals(&codebooks[0], &sample.row()), floor + 1e-4);
        let (Precision(blocks), _) = Precision::fit(sample, &r, &floor, super::NOISE)?;
        let variance = (sample.compute(&r.squared().sum())?.sum() / sample.len() as f32
            + floor.sum())
            / floor.len() as f32;
        let half_plain = |block: &Layer| {
            let metric = (Array2::<f32>::eye(block.inputs()) / variance + block.matrix()) / 2.0;
            Layer::from_weights(metric, Activation::Linear)
        };
        Ok(Self { codebooks, metric: Precision(blocks.iter().map(half_plain).collect()) })
    }

    /// Each feature's part of the squared distance, averaged over the codebooks.
    pub(super) fn surprises(&self, row: &Row<'_>) -> Term {
        let of_codebook = |centres| {
            let r = self.metric.complete(&residuals(centres, row), row);
            self.metric.times(&r) * r
        };
        let sum = self.codebooks.iter().map(of_codebook).reduce(|sum, one| sum + one);
        sum.expect("there is a codebook") / self.codebooks.len() as f32
    }
}

/// The row less its nearest centre, with 0 in its gaps.
pub(super) fn residuals(centres: &ArcArray2<f32>, row: &Row<'_>) -> Term {
    row.where_known(&row.features - nearest(centres, row).look_up(centres.clone()))
}

/// The number of the centre `c` with the largest `2z·c − c·c`, over the features that are known.
fn nearest(centres: &ArcArray2<f32>, row: &Row<'_>) -> Term {
    let layer =
        |weights: Array2<f32>| Layer::from_weights(weights.reversed_axes(), Activation::Linear);
    // A head start for earlier centres breaks a tie the same way, however a machine rounds.
    let lengths = centres.outer_iter().enumerate().map(|(i, c)| -c.dot(&c) - 1e-5 * i as f32);
    let closeness = row.features.through(&[layer(centres.mapv(|c| 2.0 * c)).with_bias(lengths)]);
    match &row.known {
        Some(known) => closeness + known.complement().through(&[layer(centres.pow2())]),
        None => closeness,
    }
    .arg_max()
}

/// Two passes of Lloyd's algorithm, from random rows.
fn k_means(all: &Sample<'_>, key: Key) -> Result<ArcArray2<f32>> {
    let some = (all.len() > ENOUGH_ROWS)
        .then(|| all.filter(|row| key.spreads_to(row, ENOUGH_ROWS, all.len())));
    let sample = some.as_ref().unwrap_or(all);
    let (row, z) = (sample.row(), sample.features());
    let starts = key.child(0).spread((sample.len() / 4).clamp(1, MOST_CENTRES), sample.len());
    let mut centres = z.select(Axis(0), &starts).into_shared();
    for _ in 0..2 {
        let winners = sample.compute(&nearest(&centres, &row))?;
        let (mut sums, mut counts) = (Array2::zeros(centres.dim()), vec![0.0_f32; centres.nrows()]);
        for ((z, gaps), &winner) in z.outer_iter().zip(sample.gaps().outer_iter()).zip(&winners) {
            let (winner, mut sum) = (winner as usize, sums.row_mut(winner as usize));
            counts[winner] += 1.0;
            sum += &z;
            // A gap leaves the centre where it is.
            for (feature, &column) in row.sources.iter().enumerate().filter(|_| row.known.is_some())
            {
                sum[feature] += gaps[column] * centres[[winner, feature]];
            }
        }
        let fewest = counts.iter().copied().fold(0.0, f32::max).min(FEWEST_ROWS);
        let kept = Vec::from_iter((0..counts.len()).filter(|&centre| counts[centre] >= fewest));
        let mean = |(centre, feature): (usize, usize)| {
            sums[[kept[centre], feature]] / counts[kept[centre]]
        };
        centres = ArcArray2::from_shape_fn((kept.len(), z.ncols()), mean);
    }
    Ok(centres)
}
