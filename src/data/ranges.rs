//! The range of each column, in the form that kernels read.

use crate::kernels::Buffer;

/// Each column's lowest and highest value, in scaled units.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Ranges([Buffer; 2]);

impl Ranges {
    pub fn new(ranges: impl ExactSizeIterator<Item = (f64, f64)> + Clone) -> Self {
        let (lows, highs) =
            (ranges.clone().map(|range| range.0 as f32), ranges.map(|range| range.1 as f32));
        Self([Buffer::copied(lows), Buffer::copied(highs)])
    }

    /// Padded rows of the lowest and of the highest values, from `first_column` on.
    pub fn starting_at(&self, first_column: usize) -> [&[f32]; 2] {
        self.0.each_ref().map(|values| &values[first_column..])
    }
}
