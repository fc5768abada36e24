//! The product that applies a model.
//!
//! It is not faer's, which picks its order of summation by shape: a row must give the same bits
//! alone as in a batch.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use crate::data::blocks::LANES;

/// The sums that a product holds in registers: a vector for each of this many rows.
pub const TILE_ROWS: usize = 6;

/// A few rows, each padded with zeros to whole vectors.
pub struct Tile {
    cells: Vec<f64>,
    width: usize,
}

impl Tile {
    pub const fn empty() -> Self {
        Self { cells: Vec::new(), width: 0 }
    }

    /// Becomes zeros of this shape, and allocates only to grow.
    pub fn reset(&mut self, rows: usize, width: usize) {
        self.width = width.next_multiple_of(LANES);
        self.cells.clear();
        self.cells.resize(rows * self.width, 0.0);
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f64] {
        &self.cells[row * self.width..][..self.width]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.cells[row * self.width..][..self.width]
    }
}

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

    /// Multiplies the first `ROWS` rows. No row's sums depend on how many that is.
    #[inline(always)]
    pub fn multiply<S: Simd, const ROWS: usize>(&self, simd: S, input: &Tile, output: &mut Tile) {
        for (index, panel) in self.panels.chunks_exact(self.inputs).enumerate() {
            let rows: [&[f64]; ROWS] = std::array::from_fn(|r| &input.row(r)[..panel.len()]);
            let mut sums = [f64x8::splat(simd, 0.0); ROWS];
            for (i, weights) in panel.iter().enumerate() {
                let weights = f64x8::from_slice(simd, weights);
                for row in 0..ROWS {
                    sums[row] = f64x8::splat(simd, rows[row][i]).mul_add(weights, sums[row]);
                }
            }
            for (row, sum) in sums.into_iter().enumerate() {
                sum.store_slice(&mut output.row_mut(row)[index * LANES..][..LANES]);
            }
        }
    }
}
