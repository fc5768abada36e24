//! What labelled rows should give.

use super::Table;

/// An answer for each row of a table, and how much each row counts.
#[derive(Clone, Copy, Default)]
pub(crate) struct Answers<'a> {
    pub truth: Truth<'a>,
    /// `None` if every row counts 1.
    pub weights: Option<&'a [f32]>,
}

#[derive(Clone, Copy, Default)]
pub(crate) enum Truth<'a> {
    #[default]
    None,
    /// Each row's place among the classes.
    Labels(&'a [u32]),
    Values(Table<'a>),
}

impl Answers<'_> {
    #[inline]
    pub fn weight(&self, row: u32) -> f32 {
        self.weights.map_or(1.0, |weights| weights[row as usize])
    }
}
