//! The product that applies a model.
//!
//! It is not faer's, which picks its order of summation by shape: a row must give the same bits
//! alone as in a batch.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use crate::data::blocks::LANES;

/// The sums that a product holds in registers: a vector for each of this many rows.
pub const TILE_ROWS: usize = 6;

/// An inputs × outputs matrix, in panels of [`LANES`] outputs.
#[derive(Clone)]
pub struct Weights {
    panels: Vec<[f64; LANES]>,
    inputs: usize,
}

impl Weights {
    pub fn new(inputs: usize, outputs: usize, weight: impl Fn(usize, usize) -> f64) -> Self {
        let mut panels = vec![[0.0; LANES]; inputs * outputs.div_ceil(LANES)];
        for output in 0..outputs {
            let panel = &mut panels[output / LANES * inputs..][..inputs];
            for (input, weights) in panel.iter_mut().enumerate() {
                weights[output % LANES] = weight(input, output);
            }
        }
        Self { panels, inputs }
    }

    /// Multiplies `ROWS` rows, each padded to whole vectors. No row's sums depend on how many.
    #[inline(always)]
    pub fn multiply<S: Simd, const ROWS: usize>(&self, simd: S, input: &[f64], output: &mut [f64]) {
        let (from, to) = (input.len() / ROWS, output.len() / ROWS);
        for (index, panel) in self.panels.chunks_exact(self.inputs).enumerate() {
            let rows: [&[f64]; ROWS] = std::array::from_fn(|r| &input[r * from..][..panel.len()]);
            let mut sums = [f64x8::splat(simd, 0.0); ROWS];
            for (i, weights) in panel.iter().enumerate() {
                let weights = f64x8::from_slice(simd, weights);
                for row in 0..ROWS {
                    sums[row] = f64x8::splat(simd, rows[row][i]).mul_add(weights, sums[row]);
                }
            }
            for (row, sum) in sums.into_iter().enumerate() {
                sum.store_slice(&mut output[row * to + index * LANES..][..LANES]);
            }
        }
    }
}
