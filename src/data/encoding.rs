//! From a row's scaled cells to a network's inputs, where those are not the cells themselves.
//!
//! ```text
//! inputs = [ each column in turn: a number, or a category's indicators | ramps | gap flags ]
//!            └────────── an autoencoder rebuilds these ───────────────┘
//! ```

use std::cmp::Reverse;
use std::ops::Range;

use ndarray::ArrayView2;

use super::Columns;
use crate::kernels::{View, ViewMut, groups};

/// The most indicators of one category. With more levels, the rarer ones share the last `SHARED`.
const MOST_INDICATORS: usize = 256;
const SHARED: usize = 64;

/// The ramps of one number.
pub(crate) const RAMPS: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Encoding {
    /// For each column, its levels if it is a category.
    pub levels: Vec<Option<Levels>>,
    pub ramps: Vec<Ramps>,
    /// Columns that have an input of their own, which is 1 for a gap or an unseen level, and else 0.
    pub gap_flags: Vec<usize>,
    /// Where each column's inputs start, and where the last one's end.
    starts: Vec<usize>,
    /// The inputs of each category.
    groups: Vec<Range<usize>>,
}

/// A category as centred indicators: input `i` is `[slot = i] − shares[i]`. A gap gives zeros, and so
/// does a level that training never saw.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Levels {
    /// For each level, the training rows that had it, and its indicator.
    pub counts: Vec<u64>,
    pub slots: Vec<u32>,
    pub shares: Vec<f32>,
    /// For each indicator, its commonest level.
    modes: Vec<Option<u32>>,
}

/// A number `z` as piecewise-linear ramps between its quantiles (Gorishniy et al., 2022), which let
/// a network draw sharp edges: input `i` is `clamp((z − starts[i]) × slopes[i], 0, 1) − means[i]`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Ramps {
    pub column: usize,
    pub starts: [f32; RAMPS],
    pub slopes: [f32; RAMPS],
    pub means: [f32; RAMPS],
}

impl Levels {
    pub fn new(counts: Vec<u64>, slots: Vec<u32>, shares: Vec<f32>) -> Self {
        let mut modes = vec![None; shares.len()];
        for level in by_falling_count(&counts).into_iter().filter(|&level| counts[level] > 0) {
            modes[slots[level] as usize].get_or_insert(level as u32);
        }
        Self { counts, slots, shares, modes }
    }

    /// The indicators for levels with these `counts`.
    pub fn fit(counts: Vec<u64>) -> Self {
        let (mut slots, own) = (Vec::from_iter(0..counts.len() as u32), MOST_INDICATORS - SHARED);
        if counts.len() > MOST_INDICATORS {
            for (rank, level) in by_falling_count(&counts).into_iter().enumerate() {
                slots[level] = if rank < own { rank } else { own + rank % SHARED } as u32;
            }
        }
        let (mut shares, total) =
            (vec![0.0; counts.len().min(MOST_INDICATORS)], counts.iter().sum::<u64>().max(1));
        slots
            .iter()
            .zip(&counts)
            .for_each(|(&slot, &count)| shares[slot as usize] += count as f32 / total as f32);
        Self::new(counts, slots, shares)
    }

    /// The indicator of the level in a `cell`, unless that is a gap or was never seen.
    #[inline]
    pub fn slot(&self, cell: f32) -> Option<usize> {
        let is_seen = cell >= 0.0 && self.counts.get(cell as usize).is_some_and(|&count| count > 0);
        is_seen.then(|| self.slots[cell as usize] as usize)
    }

    /// For each indicator, the commonest level that sets it, if any does.
    pub fn modes(&self) -> &[Option<u32>] {
        &self.modes
    }

    /// The level whose indicator has the highest of the `scores`.
    pub fn best(&self, scores: &[f32]) -> f32 {
        let candidates =
            self.modes.iter().zip(scores).filter_map(|(mode, score)| Some((mode.as_ref()?, score)));
        candidates.rev().max_by(|a, b| a.1.total_cmp(b.1)).map_or(0.0, |(&level, _)| level as f32)
    }
}

fn by_falling_count(counts: &[u64]) -> Vec<usize> {
    let mut levels = Vec::from_iter(0..counts.len());
    levels.sort_by_key(|&level| Reverse(counts[level]));
    levels
}

impl Ramps {
    /// Ramps across a sorted `part` of a `column`'s `sample` of scaled cells, unless that has under three values.
    fn fit(column: usize, part: &[f32], sample: &[f32]) -> Option<Self> {
        let mut edges = part.to_vec();
        edges.dedup();
        if edges.len() > RAMPS + 1 {
            // A value that fills several quantiles counts once, or a sparse column would have one ramp.
            let runs = part.chunk_by(|a, b| a == b);
            let capped = Vec::from_iter(
                runs.flat_map(|run| run.iter().take(1 + (part.len() - run.len()) / RAMPS)),
            );
            edges = (0..=RAMPS).map(|i| *capped[i * (capped.len() - 1) / RAMPS]).collect();
            edges.dedup();
        }
        let mut ramps =
            Self { column, starts: [0.0; RAMPS], slopes: [0.0; RAMPS], means: [0.0; RAMPS] };
        for (i, edge) in edges.windows(2).enumerate() {
            (ramps.starts[i], ramps.slopes[i]) = (edge[0], (edge[1] - edge[0]).max(1e-6).recip());
        }
        let add = |sums: [f32; RAMPS], heights: [f32; RAMPS]| {
            std::array::from_fn(|i| sums[i] + heights[i])
        };
        ramps.means = sample
            .iter()
            .map(|&z| ramps.inputs(z))
            .fold([0.0; RAMPS], add)
            .map(|sum| sum / sample.len() as f32);
        (edges.len() > 2).then_some(ramps)
    }

    #[inline]
    fn inputs(&self, z: f32) -> [f32; RAMPS] {
        std::array::from_fn(|i| {
            ((z - self.starts[i]) * self.slopes[i]).clamp(0.0, 1.0) - self.means[i]
        })
    }
}

impl Encoding {
    /// `None` if the inputs would be the cells themselves.
    pub fn new(
        levels: Vec<Option<Levels>>,
        ramps: Vec<Ramps>,
        gap_flags: Vec<usize>,
    ) -> Option<Self> {
        let (mut starts, mut groups) = (vec![0], Vec::new());
        for (column, levels) in levels.iter().enumerate() {
            starts.push(starts[column] + levels.as_ref().map_or(1, |levels| levels.shares.len()));
            groups.extend(levels.as_ref().map(|_| starts[column]..starts[column + 1]));
        }
        let is_needed = groups.len() + ramps.len() + gap_flags.len() > 0;
        is_needed.then_some(Self { levels, ramps, gap_flags, starts, groups })
    }

    /// Ramps for the numbers in a `sample` of scaled rows. A well-filled tail far beyond its column's
    /// knee gets ramps of its own, since it is so compressed.
    pub fn ramps_for(sample: ArrayView2<'_, f32>, columns: &Columns, knees: &[f32]) -> Vec<Ramps> {
        let mut ramps = Vec::new();
        for column in (0..columns.len()).filter(|&j| !columns[j].is_category()) {
            let mut cells =
                Vec::from_iter(sample.column(column).iter().copied().filter(|z| !z.is_nan()));
            cells.sort_by(f32::total_cmp);
            let far = knees.get(column).map_or(f32::MAX, |knee| knee + 2.0);
            let tails = [
                &cells[..cells.partition_point(|&z| z < -far)],
                &cells[cells.partition_point(|&z| z <= far)..],
            ];
            let parts =
                [&cells[..]].into_iter().chain(tails.into_iter().filter(|tail| tail.len() > RAMPS));
            ramps.extend(parts.filter_map(|part| Ramps::fit(column, part, &cells)));
        }
        ramps
    }

    /// The number of inputs.
    pub fn width(&self) -> usize {
        self.rebuilt() + RAMPS * self.ramps.len() + self.gap_flags.len()
    }

    /// How many of the first inputs an autoencoder rebuilds.
    pub fn rebuilt(&self) -> usize {
        self.starts[self.levels.len()]
    }

    /// A column's inputs among those.
    #[inline]
    pub fn span(&self, column: usize) -> Range<usize> {
        self.starts[column]..self.starts[column + 1]
    }

    /// The column that each input comes from.
    pub fn sources(&self) -> Vec<usize> {
        let own = (0..self.levels.len()).flat_map(|column| self.span(column).map(move |_| column));
        own.chain(self.ramps.iter().flat_map(|ramps| [ramps.column; RAMPS]))
            .chain(self.gap_flags.clone())
            .collect()
    }

    /// Writes the inputs of each row of `cells`, with `gap` in those of a gap.
    pub fn encode(&self, mut inputs: ViewMut<'_>, cells: View<'_>, gap: f32) {
        for row in 0..cells.rows() {
            let (cells, (own, extras)) =
                (cells.row(row), inputs.row_mut(row).split_at_mut(self.rebuilt()));
            self.write(own, cells, gap, -1.0);
            let (ramped, flags) = extras.split_at_mut(RAMPS * self.ramps.len());
            for (out, ramps) in ramped.as_chunks_mut().0.iter_mut().zip(&self.ramps) {
                let z = cells[ramps.column];
                *out = if z.is_nan() { [0.0; RAMPS] } else { ramps.inputs(z) };
            }
            for (flag, &column) in flags.iter_mut().zip(&self.gap_flags) {
                let (cell, levels) = (cells[column], self.levels[column].as_ref());
                *flag =
                    f32::from(levels.map_or(cell.is_nan(), |levels| levels.slot(cell).is_none()));
            }
        }
    }

    /// Writes what an autoencoder should give for each row: plain indicators, and NaN for a gap.
    pub fn targets(&self, mut targets: ViewMut<'_>, cells: View<'_>) {
        (0..cells.rows())
            .for_each(|row| self.write(targets.row_mut(row), cells.row(row), f32::NAN, 0.0));
    }

    /// Writes each column's own inputs. An indicator has `times_share` of its share added.
    #[inline]
    fn write(&self, out: &mut [f32], cells: &[f32], gap: f32, times_share: f32) {
        for ((&cell, levels), &start) in cells.iter().zip(&self.levels).zip(&self.starts) {
            let Some(levels) = levels else {
                out[start] = if cell.is_nan() { gap } else { cell };
                continue;
            };
            let out = &mut out[start..][..levels.shares.len()];
            let Some(slot) = levels.slot(cell) else {
                out.fill(gap);
                continue;
            };
            out.iter_mut().zip(&levels.shares).for_each(|(out, share)| *out = times_share * share);
            out[slot] += 1.0;
        }
    }

    /// Turns each category's scores among an autoencoder's `outputs` into their softmax.
    pub fn softmax(&self, outputs: ViewMut<'_>) {
        groups::softmax(outputs, &self.groups);
    }

    /// Turns an autoencoder's `outputs` into the inputs that it expects.
    pub fn expect(&self, mut outputs: ViewMut<'_>) {
        self.softmax(outputs.view_mut());
        for row in 0..outputs.rows() {
            for (levels, group) in self.levels.iter().flatten().zip(&self.groups) {
                outputs.row_mut(row)[group.clone()]
                    .iter_mut()
                    .zip(&levels.shares)
                    .for_each(|(p, share)| *p -= share);
            }
        }
    }
}
