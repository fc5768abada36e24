//! The short descriptions that models display.

use std::fmt::{Formatter, Result};

use super::{Network, widths};

/// The most columns that are named in one list.
const LISTED: usize = 12;

/// A line on the network, one for each kind of notable column, and one for each stage of training.
pub(crate) fn network(
    f: &mut Formatter<'_>,
    name: &str,
    network: &Network,
    weights: usize,
) -> Result {
    let Network { scaler, layers, history } = network;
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
        let named: Vec<String> =
            columns.iter().take(LISTED).map(|j| format!("column {j}")).collect();
        write!(f, "\n  {kind}: {}", named.join(", "))?;
    }
    if columns.len() > LISTED {
        write!(f, " and {} more", columns.len() - LISTED)?;
    }
    Ok(())
}
