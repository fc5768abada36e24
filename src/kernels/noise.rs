//! Noise on whole vectors of cells. Each cell's random number is [`Key::uniform`] of its place.

use fearless_simd::prelude::*;

use super::runs::{GROUP, groups};
use super::simd::{Vector, lanes, load, numbers, splat, store, vectorized};
use super::{ViewMut, math};
use crate::random::Key;

/// What a random number does to a cell.
#[derive(Clone, Copy)]
pub(crate) enum Draw<'a> {
    /// Adds normal noise of this standard deviation.
    Gaussian(f32),
    /// Zeroes it with this probability, or else divides it by the probability of being kept.
    Mask(f32),
    /// Sets it, with this probability, to its column's entry in one of two padded rows.
    Either { probability: f32, low: &'a [f32], high: &'a [f32] },
    /// Sets it, with this probability, to its column's cell in one of the rows of `donors`.
    Swap { probability: f32, donors: &'a [f32], shape: (usize, usize) },
}

/// Applies `draw` to `cells`, which are the columns from `first_column` of some wider rows.
pub(crate) fn draw(mut cells: ViewMut<'_>, first_column: usize, key: Key, draw: Draw<'_>) {
    vectorized!(cells.stride(), simd => for rows in groups(cells.rows(), GROUP) {
        let (mut keys, mut uniforms) = ([key; GROUP], [splat(simd, 0.0); GROUP]);
        rows.clone().zip(&mut keys).for_each(|(row, own)| *own = key.child(row as u64));
        let mut cells = cells.rows_mut(rows);
        // As one loop, its chain of operations would be too long for the processor to overlap rows.
        for at in (0..cells.padded_width()).step_by(lanes(simd)) {
            let column = first_column + at;
            for (drawn, &key) in uniforms.iter_mut().zip(&keys[..cells.rows()]) {
                *drawn = uniform(simd, numbers(simd) + column as u32, key);
            }
            for (cells, &drawn) in cells.down_mut(simd, at).zip(&uniforms) {
                store(simd, draw.apply(simd, load(simd, cells), drawn, column), cells);
            }
        }
    });
}

/// Hides each cell with the probability `share(row)`. A hidden cell becomes NaN in `inputs`, and any
/// other does in `targets`. Both are the columns from `first_column` of some wider rows.
pub(crate) fn hide(
    mut inputs: ViewMut<'_>,
    mut targets: ViewMut<'_>,
    first_column: usize,
    key: Key,
    share: impl Fn(usize) -> f32,
) {
    vectorized!(inputs.stride(), simd => for row in 0..inputs.rows() {
        let (key, share, nan) = (key.child(row as u64), share(row), splat(simd, f32::NAN));
        let inputs = inputs.padded_row_mut(row).chunks_exact_mut(lanes(simd));
        for (index, (input, target)) in inputs.zip(targets.padded_row_mut(row).chunks_exact_mut(lanes(simd))).enumerate() {
            let columns = numbers(simd) + (first_column + index * lanes(simd)) as u32;
            let is_hidden = uniform(simd, columns, key).simd_lt(share);
            store(simd, is_hidden.select(nan, load(simd, input)), input);
            store(simd, is_hidden.select(load(simd, target), nan), target);
        }
    });
}

/// [`Key::uniform`] of each lane's `counter`.
#[inline(always)]
fn uniform<S: Simd>(_: S, counter: S::u32s, key: Key) -> Vector<S> {
    let x = (counter + key.0 as u32) * 0x85eb_ca6b;
    let x = (x ^ (x >> 13) ^ (key.0 >> 32) as u32) * 0xc2b2_ae35;
    let x = (x ^ (x >> 16)) * 0x85eb_ca6b;
    Vector::<S>::from_bits((x >> 9) | 0x3f80_0001) - 1.0
}

impl Draw<'_> {
    #[inline(always)]
    fn apply<S: Simd>(
        self,
        simd: S,
        cell: Vector<S>,
        uniform: Vector<S>,
        column: usize,
    ) -> Vector<S> {
        match self {
            Self::Gaussian(deviation) => {
                math::normal_quantile(simd, uniform).mul_add(deviation, cell)
            }
            Self::Mask(probability) => {
                let kept = cell * (1.0 / (1.0 - probability));
                uniform.simd_lt(probability).select(splat(simd, 0.0), kept)
            }
            Self::Either { probability, low, high } => {
                let (low, high) = (load(simd, &low[column..]), load(simd, &high[column..]));
                let extreme = uniform.simd_lt(0.5 * probability).select(low, high);
                uniform.simd_lt(probability).select(extreme, cell)
            }
            Self::Swap { probability, donors, shape: (count, width) } => {
                // A number below the probability is still uniform, and so also picks the donor.
                let count = count as f32;
                let last = donors.len().checked_sub(1).expect("there is a donor");
                let row: S::u32s = (uniform * (count / probability)).min(count - 1.0).to_int();
                let places = (row * width as u32 + numbers(simd) + column as u32).min(last as u32);
                let donated = Vector::<S>::from_fn(
                    simd,
                    #[inline(always)]
                    |lane| {
                        // SAFETY: no place is past the `last`.
                        unsafe { *donors.get_unchecked(places[lane] as usize) }
                    },
                );
                uniform.simd_lt(probability).select(donated, cell)
            }
        }
    }
}
