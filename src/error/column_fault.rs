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

    /// A batch lacks it.
    #[error("is not in the table")]
    Absent,

    /// A batch gives it no name to be matched by.
    #[error("has no name; name it, or drop it if it only numbers the rows")]
    Unnamed,

    /// Its Arrow type holds neither numbers nor text.
    #[error("has the type {0}, which is neither numbers nor text; convert it or drop it")]
    UnsupportedType(String),

    /// It is text, and over half of its many values are distinct.
    #[error(
        "looks like ids or free text, with {distinct} distinct values among {values}; drop it, \
         parse it if it holds dates or numbers, or make it a dictionary if it is a category"
    )]
    MostlyDistinct { distinct: usize, values: usize },

    /// It holds numbers as text, and this one cannot be parsed.
    #[error(
        "holds numbers as text, but {text:?} at row {row} is not a plain number; make gaps null, \
         and write numbers with a decimal point and without other marks"
    )]
    NotANumber { row: usize, text: String },

    /// It is numbers in one batch, and a category in another.
    #[error("holds numbers in one batch and levels such as {0:?} in another; give it one type")]
    Mixed(String),

    /// It is a category of words, and arrived as numbers or booleans.
    #[error("holds {value} at row {row}, but its levels are text; give their names")]
    NotText { row: usize, value: String },
}
