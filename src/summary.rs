//! The short descriptions that models display.

use std::fmt::{Formatter, Result};

use crate::data::Scaler;
use crate::network::widths;
use crate::{History, Layer};

/// The most columns that are named in one list.
const LISTED: usize = 12;

/// A line on the network, one for each kind of notable column, and one for each stage of training.
pub(crate) fn network(
    f: &mut Formatter<'_>,
    name: &str,
    scaler: &Scaler,
    layers: &[Layer],
    weights: usize,
    history: &[History],
) -> Result {
    let widths: Vec<String> = widths(layers).iter().map(usize::to_string).collect();
    write!(f, "{name} {}: {weights} weights, scaling {:?}", widths.join("-"), scaler.rule)?;
    columns(f, "constant", &scaler.findings.constant)?;
    columns(f, "clipped", &scaler.findings.clipped)?;
    columns(f, "partly missing", &scaler.findings.missing)?;
    history.iter().try_for_each(|stage| write!(f, "\n  {stage}"))
}

/// A line that names the columns of one kind, if there are any.
pub(crate) fn columns(f: &mut Formatter<'_>, kind: &str, columns: &[usize]) -> Result {
    if !columns.is_empty() {
        let named: Vec<String> = columns.iter().take(LISTED).map(usize::to_string).collect();
        write!(f, "\n  {kind} columns: {}", named.join(", "))?;
    }
    if columns.len() > LISTED {
        write!(f, " and {} more", columns.len() - LISTED)?;
    }
    Ok(())
}
