//! Multiple imputation: plausible fills, which differ as much as the gaps are uncertain.

use ndarray::{Array2, ArrayRef2, Axis};

use super::ImputerModel;
use crate::backend::Pipeline;
use crate::data::{Scaler, Table};
use crate::kernels::memory::check_room;
use crate::masked::Sample;
use crate::model::Readout;
use crate::random::{Key, Stream};
use crate::{Error, Float, Result};

impl ImputerModel {
    /// `count` copies of `x`, each with its gaps filled by a random draw. Analyse each copy, and the spread
    /// of the results shows what the gaps leave uncertain. One `seed` gives the same draws.
    ///
    /// A level is drawn by its probability. A number is the best guess plus an error, which is larger where
    /// the row knows less, and is correlated with the row's other errors.
    ///
    /// # Errors
    /// As for [`impute`](Self::impute), or if the model is from a file of format 1.
    pub fn draws<T: Float>(
        &self,
        x: &ArrayRef2<T>,
        count: usize,
        seed: u64,
    ) -> Result<Vec<Array2<T>>> {
        let mix = self.mix.as_ref().ok_or(Error::Conflict(
            "an imputer from a file of format 1 cannot draw; fit it anew",
        ))?;
        check_room(
            x.len().saturating_mul(size_of::<T>()).saturating_add(64).saturating_mul(count),
        )?;
        let (scaler, rebuilt) = (self.scaler(), self.scaler().rebuilt());
        let best: Array2<f32> = self.network.pipeline().table(Table::of(x), Readout::Outputs)?;
        let sample = Sample::whole(scaler, Table::of(x))?.on_threads(self.network.threads);
        let (row, identity) = (sample.row(), Scaler::identity(rebuilt));
        let (is_indicator, spread) =
            (row.is_indicator(), mix.spread.select(Axis(0), &row.sources[..rebuilt]));

        let draw = |key: Key| {
            let errors = mix.linear.errors(&sample, key.stream(Stream::Noise))?;
            let mut drawn = errors * &spread + &best;
            for (at @ (i, j), drawn) in
                drawn.indexed_iter_mut().filter(|((_, j), _)| is_indicator[*j] > 0.0)
            {
                // The largest p / E, for exponential numbers E, falls on each level with its probability p.
                *drawn = best[at].max(0.0) / -key.child(i as u64).uniform(j).ln();
            }
            let restorer = Pipeline::scaling(&identity).threads(self.network.threads);
            Ok(self.filled(restorer.table(Table::of(&drawn), Readout::Restored(scaler))?, x))
        };
        (0..count as u64).map(|number| draw(Key(seed).child(number))).collect()
    }
}
