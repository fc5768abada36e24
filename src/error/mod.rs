//! Everything that can go wrong.

mod column_fault;
#[cfg(feature = "files")]
pub(crate) mod file_fault;
mod gpu_fault;

pub use column_fault::ColumnFault;
pub use gpu_fault::GpuFault;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Rows and columns count from 0; layers and epochs count from 1.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents its fields")]
pub enum Error {
    /// An option is out of range or NaN.
    #[error("{name} is {value}, but must be {allowed}")]
    InvalidOption { name: &'static str, value: f64, allowed: &'static str },

    /// There are too few widths to make a layer, or one of them is 0.
    #[error("the widths {widths:?} need at least two entries, none of them 0")]
    InvalidWidths { widths: Vec<usize> },

    /// An image has no cells, or too many.
    #[error("an image of {shape:?} must have from 1 to 2²⁸ cells, also before it is pooled")]
    InvalidImage { shape: [usize; 3] },

    /// A local layer's patch is larger than its padded image, or its pool than its map of outputs.
    #[error("a {what} of {} × {} does not fit in {} × {}", size[0], size[1], within[0], within[1])]
    DoesNotFit { what: &'static str, size: [usize; 2], within: [usize; 2] },

    /// The network would have more than [`MAX_WEIGHTS`](crate::MAX_WEIGHTS) weights.
    #[error("the widths {widths:?} need more than the limit of {limit} weights")]
    TooManyWeights { widths: Vec<usize>, limit: usize },

    /// The system will not give the memory that a network, its training or a result needs.
    #[error("this needs about {} MB of memory, which is not available", bytes >> 20)]
    OutOfMemory { bytes: usize },

    /// The GPU cannot do the work.
    #[error("cannot use the GPU: {0}")]
    Gpu(GpuFault),

    /// A stack ends in one unit, and the task needs more outputs.
    #[error("a last width of 1 cannot give {outputs} outputs; use the widths {suggested:?}")]
    TooFewOutputs { outputs: usize, suggested: Vec<usize> },

    /// Options were set that cannot both be honoured.
    #[error("conflicting options: {0}")]
    Conflict(&'static str),

    /// All labels are the same.
    #[error("every label is {label}, but a classifier needs at least two classes")]
    SingleClass { label: usize },

    /// A label is named that the training labels do not have.
    #[error("label {label} in {what} is not one of the classes {classes:?}")]
    UnknownLabel { what: &'static str, label: usize, classes: Vec<usize> },

    /// Every cell of a column is missing.
    #[error("column {column} has no value in any row")]
    EmptyColumn { column: usize },

    /// A cell is outside the bounds that the data was declared to have.
    #[error("{value} at row {row}, column {column} is outside the bounds {low} to {high}")]
    OutOfBounds { value: f64, row: usize, column: usize, low: f64, high: f64 },

    /// A detector has too few calibration rows to keep its false-alarm rate.
    #[error(
        "a false-alarm rate of {rate} needs more than {rows} calibration rows; the smallest usable rate is {smallest}"
    )]
    RateTooSmall { rate: f64, rows: usize, smallest: f64 },

    /// The error or the weights grew without bound.
    #[error(
        "training diverged in {stage}, epoch {epoch}; lower the learning rate with `Training::learning_rate`"
    )]
    Diverged { stage: crate::Stage, epoch: usize },

    /// An [`Interrupt`](crate::Interrupt) was triggered.
    #[error("the call was interrupted")]
    Interrupted,

    /// An array has the wrong number of rows, columns or elements.
    #[error("expected {expected} {what}, found {found}")]
    Shape { what: &'static str, expected: usize, found: usize },

    /// There are no rows, or too few for the job.
    #[error("{what} needs at least {needed} row(s), found {found}")]
    TooFewRows { what: &'static str, needed: usize, found: usize },

    /// The data has no columns.
    #[error("the data has no columns")]
    NoColumns,

    /// A cell is NaN.
    #[error(
        "NaN in {what} at row {row}, column {column}; if it marks a missing cell, fill it with \
         `Imputer` or train a network with `.allow_missing(true)`"
    )]
    NotANumber { what: &'static str, row: usize, column: usize },

    /// A cell is infinite.
    #[error("infinity in {what} at row {row}, column {column}")]
    Infinite { what: &'static str, row: usize, column: usize },

    /// A cell is finite, but too large to compute with.
    #[error("{value:e} in {what} at row {row}, column {column} is too large to compute with")]
    TooLarge { what: &'static str, value: f64, row: usize, column: usize },

    /// A category's cell is not the index of a level.
    #[error(
        "{value} in {what} at row {row}, column {column} is not the index of one of {levels} levels"
    )]
    NotALevel { what: &'static str, value: f64, row: usize, column: usize, levels: usize },

    /// The `source`, which is one of the errors that number a column, is about the column with this name.
    #[error("column {name:?}: {source}")]
    InColumn { name: String, source: Box<Error> },

    /// A column cannot be used as it is described, or as it arrived.
    #[error("column {name:?} {fault}")]
    Column { name: String, fault: ColumnFault },

    /// A source of chunks failed. This is its own error, ready to downcast.
    #[error("the source of chunks failed: {0}")]
    Source(#[source] Box<dyn std::error::Error + Send + Sync>),

    /// More components were asked for than the data has rows or columns.
    #[error(
        "{components} components asked for, but {rows} rows of {columns} columns have at most {}",
        rows.min(columns)
    )]
    TooManyComponents { components: usize, rows: usize, columns: usize },

    /// The variance along the first component is too large for `f64`.
    #[error("a standard deviation of {deviation:e} is too large to square; rescale the data")]
    VarianceOverflow { deviation: f64 },

    /// An eigenvector solver ran out of steps.
    #[error("{components} eigenvectors in {dimensions} dimensions did not converge")]
    NoConvergence { components: usize, dimensions: usize },

    /// A file could not be read or written.
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: std::path::PathBuf, source: std::io::Error },

    /// A file, or without a `path` a slice of bytes, does not hold the model that was asked for.
    #[cfg(feature = "files")]
    #[error(
        "cannot load {}: {fault}",
        path.as_ref().map_or("the bytes".into(), |path| path.to_string_lossy())
    )]
    ModelFile { path: Option<std::path::PathBuf>, fault: crate::FileFault },
}

/// Refuses an option unless it is `valid`.
pub(crate) fn check_option(
    valid: bool,
    name: &'static str,
    value: f64,
    allowed: &'static str,
) -> Result<()> {
    if valid { Ok(()) } else { Err(Error::InvalidOption { name, value, allowed }) }
}

/// Refuses a probability that is certain, or not one at all.
pub(crate) fn check_probability(name: &'static str, value: f64) -> Result<()> {
    check_option(value >= 0.0 && (value as f32) < 1.0, name, value, "at least 0 and below 1")
}

/// Refuses a size other than the one expected. `what` is a plural, such as "columns".
pub(crate) fn check_shape(what: &'static str, expected: usize, found: usize) -> Result<()> {
    if expected == found { Ok(()) } else { Err(Error::Shape { what, expected, found }) }
}

/// Refuses data without columns.
pub(crate) fn check_columns(found: usize) -> Result<()> {
    if found > 0 { Ok(()) } else { Err(Error::NoColumns) }
}

/// Refuses fewer rows than `needed`.
pub(crate) fn check_rows(what: &'static str, needed: usize, found: usize) -> Result<()> {
    if found >= needed { Ok(()) } else { Err(Error::TooFewRows { what, needed, found }) }
}

impl Error {
    /// Names what is wrong with a cell that cannot be used.
    pub(crate) fn bad_cell(what: &'static str, value: f64, row: usize, column: usize) -> Self {
        match value {
            _ if value.is_nan() => Self::NotANumber { what, row, column },
            _ if value.is_infinite() => Self::Infinite { what, row, column },
            _ => Self::TooLarge { what, value, row, column },
        }
    }

    /// Renumbers the row of a bad cell that was found in a part of the data starting at `first`.
    pub(crate) fn after_rows(mut self, first: usize) -> Self {
        let unnamed =
            if let Self::InColumn { source, .. } = &mut self { source } else { &mut self };
        if let Self::NotANumber { row, .. }
        | Self::Infinite { row, .. }
        | Self::TooLarge { row, .. }
        | Self::NotALevel { row, .. }
        | Self::OutOfBounds { row, .. } = unnamed
        {
            *row += first;
        }
        self
    }

    /// The number of the column that it is about, unless that has been named.
    pub(crate) fn column(&self) -> Option<usize> {
        match *self {
            Self::NotANumber { column, .. }
            | Self::Infinite { column, .. }
            | Self::TooLarge { column, .. }
            | Self::NotALevel { column, .. }
            | Self::OutOfBounds { column, .. }
            | Self::EmptyColumn { column } => Some(column),
            _ => None,
        }
    }
}
