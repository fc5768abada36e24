//! The range of each column, in the form that kernels read.

use crate::kernels::Buffer;

/// Each column's lowest and highest value, in scaled units.
#[derive(Clone, Debug)]
pub(crate) struct Ranges([Buffer; 2]);

impl Ranges {
    pub fn new(ranges: impl ExactSizeIterator<Item = (f64, f64)>) -> Self {
        let [mut lows, mut highs] = [(); 2].map(|()| Buffer::zeros(ranges.len()));
        for (column, (low, high)) in ranges.enumerate() {
            (lows[column], highs[column]) = (low as f32, high as f32);
        }
        Self([lows, highs])
    }

    /// Padded rows of the lowest and of the highest values, from `first_column` on.
    pub fn starting_at(&self, first_column: usize) -> [&[f32]; 2] {
        self.0.each_ref().map(|values| &values[first_column..])
    }
}
