//! What fitting a scaling noticed about the columns.

use std::fmt::{Formatter, Result};

use super::Columns;

/// The most columns that are named in one list.
const LISTED: usize = 12;

/// The columns that are worth a mention.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Findings {
    pub constant: Vec<usize>,
    pub clipped: Vec<usize>,
    pub missing: Vec<usize>,
    /// Those with cells far out in a compressed tail.
    pub long_tailed: Vec<usize>,
    /// Those with a value that is repeated far from all others, as a code for a gap would be.
    pub codes: Vec<(usize, f64)>,
    /// Those whose scaling was fitted anew when training carried on.
    pub refitted: Vec<usize>,
}

impl Findings {
    /// Writes a line for each kind of finding, after a `prefix`.
    pub fn describe(&self, f: &mut Formatter<'_>, prefix: &str, columns: &Columns) -> Result {
        for (kind, found) in [
            ("constant", &self.constant),
            ("clipped", &self.clipped),
            ("partly missing", &self.missing),
            ("long tail, compressed", &self.long_tailed),
            ("scaled anew for these rows", &self.refitted),
        ] {
            list(f, &format!("{prefix}{kind}"), found.iter().map(|&column| columns.label(column)))?;
        }
        let codes =
            self.codes.iter().map(|&(column, code)| format!("{code} in {}", columns.label(column)));
        list(f, &format!("{prefix}repeated extreme value, perhaps a missing code"), codes)
    }
}

/// Writes a line that lists the `items` of one `kind`, if there are any.
pub(crate) fn list(
    f: &mut Formatter<'_>,
    kind: &str,
    items: impl ExactSizeIterator<Item = String>,
) -> Result {
    let count = items.len();
    if count > 0 {
        write!(f, "\n  {kind}: {}", Vec::from_iter(items.take(LISTED)).join(", "))?;
    }
    if count > LISTED {
        write!(f, " and {} more", count - LISTED)?;
    }
    Ok(())
}
