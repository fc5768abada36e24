//! What can be wrong with a column as a whole.

/// Why a column cannot be used.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents its fields")]
pub enum ColumnFault {
    /// Two columns have its name.
    #[error("appears more than once")]
    Repeated,

    /// A category lists a level twice.
    #[error("lists the level {0:?} more than once")]
    RepeatedLevel(String),

    /// A category has no levels, or too many.
    #[error("has {0} levels, but a category needs from 1 to 16,777,215")]
    LevelCount(usize),

    /// A missing code is NaN or infinite.
    #[error("has the missing code {0}, but a code must be finite")]
    MissingCode(f64),
}
