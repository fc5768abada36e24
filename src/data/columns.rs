//! What a table's columns are: their names, their kinds and their levels.

use std::collections::HashSet;
use std::ops::Deref;
use std::sync::Arc;

use crate::{ColumnFault, Error, Result};

/// What a column holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ColumnKind {
    /// Any number.
    #[default]
    Number,
    /// A whole number. Networks treat it as any other, and an imputer fills it with a whole one.
    Integer,
    /// One of some levels. A cell holds its level's index.
    Category,
}

/// One column of a table. In any kind, NaN is a gap.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Column {
    name: String,
    kind: ColumnKind,
    levels: Vec<String>,
    missing_codes: Vec<f64>,
}

impl Column {
    /// A column of any numbers.
    pub fn number(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// A column of whole numbers.
    pub fn integer(name: impl Into<String>) -> Self {
        Self { kind: ColumnKind::Integer, ..Self::number(name) }
    }

    /// A column whose cells are indices into `levels`. In rows that a fitted model is given, the index
    /// just past the last level stands for any level that is not listed.
    pub fn category(
        name: impl Into<String>,
        levels: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let levels = levels.into_iter().map(Into::into).collect();
        Self { kind: ColumnKind::Category, levels, ..Self::number(name) }
    }

    /// Adds a value, such as −200, that marks a gap as NaN does.
    pub fn missing_code(mut self, code: f64) -> Self {
        self.missing_codes.push(code);
        self
    }

    /// Its name, which is empty if the model was fitted without [`Columns`].
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it holds.
    pub fn kind(&self) -> ColumnKind {
        self.kind
    }

    /// A category's levels. Other kinds have none.
    pub fn levels(&self) -> &[String] {
        &self.levels
    }

    /// The values that mark a gap, besides NaN.
    pub fn missing_codes(&self) -> &[f64] {
        &self.missing_codes
    }

    pub(crate) fn is_category(&self) -> bool {
        self.kind == ColumnKind::Category
    }

    /// Whether `cell` is NaN or a missing code, as either float type holds that.
    #[inline]
    pub(crate) fn is_gap(&self, cell: f64) -> bool {
        cell.is_nan()
            || self.missing_codes.iter().any(|&code| cell == code || cell == f64::from(code as f32))
    }

    fn fault(&self) -> Option<ColumnFault> {
        match self.missing_codes.iter().find(|code| !code.is_finite()) {
            Some(&code) => Some(ColumnFault::MissingCode(code)),
            // A level's index must be exact in `f32`.
            None if self.is_category() && !(1..1 << 24).contains(&self.levels.len()) => {
                Some(ColumnFault::LevelCount(self.levels.len()))
            }
            None => first_repeated(self.levels.iter().map(String::as_str))
                .map(|level| ColumnFault::RepeatedLevel(level.into())),
        }
    }
}

/// The columns of a table, in order. It derefs to a slice of [`Column`], and is cheap to clone.
///
/// ```
/// use layerwise::{Column, Columns, Pretrainer, ndarray::array};
///
/// let columns = Columns::new([
///     Column::number("income").missing_code(-200.0),
///     Column::integer("rooms"),
///     Column::category("region", ["north", "south"]),
/// ]);
/// let x = array![[31.5, 2.0, 0.0], [-200.0, 3.0, 1.0], [54.0, 5.0, f64::NAN]];
/// let stack = Pretrainer::new(&[3, 8]).columns(&columns).fit(&x)?;
/// assert_eq!(stack.columns()[2].levels(), ["north", "south"]);
/// # Ok::<(), layerwise::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Columns(Arc<[Column]>);

impl Columns {
    /// These columns. A fit refuses repeated names or levels, and a category without levels.
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Self {
        Self(columns.into_iter().collect())
    }

    /// The place of the column with this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.iter().position(|column| column.name == name)
    }

    /// Numbers without names.
    pub(crate) fn unnamed(count: usize) -> Self {
        Self::new(std::iter::repeat_n(Column::default(), count))
    }

    /// Whether they are all numbers without names, as when none were given.
    #[cfg(any(feature = "arrow", feature = "files", feature = "onnx"))]
    pub(crate) fn is_unnamed(&self) -> bool {
        self.iter().all(|column| *column == Column::default())
    }

    /// What messages call a column: its name, or else "column 3".
    pub(crate) fn label(&self, column: usize) -> String {
        match self.get(column).map_or("", Column::name) {
            "" => format!("column {column}"),
            name => format!("{name:?}"),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let names = self.iter().map(Column::name).filter(|name| !name.is_empty());
        let repeated = first_repeated(names).map(|name| (name, ColumnFault::Repeated));
        let fault = repeated
            .or_else(|| self.iter().find_map(|column| Some((column.name(), column.fault()?))));
        fault.map_or(Ok(()), |(name, fault)| Err(Error::Column { name: name.into(), fault }))
    }

    /// Adds the name of the column that an `error` is about, if there is such a name.
    pub(crate) fn name_in(&self, error: Error) -> Error {
        match error.column().and_then(|column| self.get(column)).map_or("", Column::name) {
            "" => error,
            name => Error::InColumn { name: name.into(), source: Box::new(error) },
        }
    }
}

impl Deref for Columns {
    type Target = [Column];

    fn deref(&self) -> &[Column] {
        &self.0
    }
}

impl FromIterator<Column> for Columns {
    fn from_iter<I: IntoIterator<Item = Column>>(columns: I) -> Self {
        Self::new(columns)
    }
}

fn first_repeated<'a>(mut texts: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut seen = HashSet::new();
    texts.find(|&text| !seen.insert(text))
}
