//! Pictures of models and their results. Each function returns the text of an SVG file.
//!
//! Titles and names are drawn as plain text, whatever they hold. Every function refuses empty data, and
//! names any value that is NaN, infinite or beyond ±1e100.
//!
//! ```
//! use layerwise::{ndarray::array, plot};
//!
//! let svg = plot::scatter(&array![[0.0, 1.0], [2.0, 0.5]], &array![3, 8], "Codes")?;
//! assert!(svg.starts_with("<svg"));
//! # Ok::<(), layerwise::Error>(())
//! ```

mod bars;
mod canvas;
mod charts;
mod scatter;
mod tiles;

use ndarray::ArrayRef2;

pub use bars::column_bars;
pub use charts::{learning_curves, scree};
pub use scatter::{Colours, ToColours, scatter};
pub use tiles::{TileShape, reconstructions, weight_tiles};

use crate::data::Table;
use crate::error::{check_columns, check_rows};
use crate::{Float, Result};

/// Leaves room for the arithmetic of ranges and ticks.
const LARGEST: f64 = 1e100;

/// Refuses values that cannot be drawn.
fn check_values<T: Float>(what: &'static str, values: &ArrayRef2<T>) -> Result<()> {
    check_rows("a plot", 1, values.nrows())?;
    check_columns(values.ncols())?;
    Table::of(values).check_within(what, LARGEST)
}

/// The lowest and the highest of `values`.
fn extremes(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let widen = |(low, high): (f64, f64), value| (low.min(value), high.max(value));
    values.into_iter().fold((f64::INFINITY, f64::NEG_INFINITY), widen)
}

/// `text` with spaces for the characters that XML cannot hold even when escaped.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}
