//! What labelled rows should give.

use super::Table;

/// An answer for each row of a table, and how much each row counts.
#[derive(Clone, Copy, Default)]
pub(crate) enum Answers<'a> {
    #[default]
    None,
    /// Each row's place among the classes, and each class's weight.
    Labels {
        classes: &'a [u32],
        weights: &'a [f64],
    },
    Values(Table<'a>),
}
