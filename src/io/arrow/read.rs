//! An array's cells, as a column that is already described holds them.

use std::cell::LazyCell;
use std::cmp::Reverse;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use foldhash::HashMap;

use super::source::{self, Content, excerpt, parse, truth};
use crate::{Column, ColumnFault};

/// For fewer rows than this, going through the levels is quicker than indexing them.
const FEW_ROWS: usize = 16;

pub(super) fn cells(column: &Column, array: &dyn Array) -> Result<Vec<f64>, ColumnFault> {
    // A reader has to guess the type of a column without values.
    if array.logical_null_count() == array.len() {
        return Ok(vec![f64::NAN; array.len()]);
    }
    // Each of a dictionary's values is read once. If one is refused, it may yet be in no row.
    if let Some(dictionary) = array.as_any_dictionary_opt()
        && dictionary.values().len() <= array.len()
        && let Ok(values) = cells(column, dictionary.values())
    {
        let keys = dictionary.keys();
        let cell =
            |(row, key): (usize, usize)| if keys.is_null(row) { f64::NAN } else { values[key] };
        return Ok(dictionary.normalized_keys().into_iter().enumerate().map(cell).collect());
    }
    match Content::of(array)? {
        content if column.is_category() => {
            let index = LazyCell::new(|| Index::new(column));
            let scanned = if array.len() < FEW_ROWS { column.levels() } else { &[] };
            map_text(array, |row, text| match scanned.iter().position(|level| level == text) {
                Some(place) => Ok(place as f64),
                None => index.find(row, text, content),
            })
        }
        Content::Text => map_text(array, |row, text| match text.trim() {
            "" => Ok(f64::NAN),
            text => parse(text).ok_or_else(|| ColumnFault::NotANumber { row, text: excerpt(text) }),
        }),
        content => source::numbers(array, content),
    }
}

fn map_text(
    array: &dyn Array,
    cell: impl Fn(usize, &str) -> Result<f64, ColumnFault>,
) -> Result<Vec<f64>, ColumnFault> {
    let mut cells = Vec::with_capacity(array.len());
    for (row, text) in source::text(array)?.iter().enumerate() {
        cells.push(text.map_or(Ok(f64::NAN), |text| cell(row, text))?);
    }
    Ok(cells)
}

/// Finds a category's levels.
struct Index<'a> {
    column: &'a Column,
    by_text: HashMap<&'a str, f64>,
    /// The levels that are numbers or booleans, which a reader may have parsed: "07" arrives as 7.
    by_value: HashMap<u64, f64>,
}

impl<'a> Index<'a> {
    fn new(column: &'a Column) -> Self {
        let mut levels = Vec::from_iter(column.levels().iter().zip((0..).map(f64::from)));
        // Of levels that share a key, the last stays, and that is the most plainly written.
        levels.sort_by_key(|(level, _)| Reverse(level.len()));
        let (mut by_text, mut by_value) = (HashMap::default(), HashMap::default());
        for (level, index) in levels {
            by_text.extend([(level.as_str(), index), (level.trim(), index)]);
            by_value.extend(parse(level.trim()).map(|value| (value.to_bits(), index)));
        }
        Self { column, by_text, by_value }
    }

    fn find(&self, row: usize, text: &str, content: Content) -> Result<f64, ColumnFault> {
        let trimmed = text.trim();
        if let Some(&index) = self.by_text.get(text).or_else(|| self.by_text.get(trimmed)) {
            return Ok(index);
        }
        let (is_text, unlisted) = (content == Content::Text, self.column.levels().len() as f64);
        match parse(trimmed) {
            None if trimmed.is_empty() => Ok(f64::NAN),
            Some(value) if self.column.is_gap(value) => Ok(f64::NAN),
            Some(_) if !is_text && self.by_value.is_empty() => {
                Err(ColumnFault::NotText { row, value: text.into() })
            }
            Some(value) if !is_text || truth(trimmed).is_some() => {
                Ok(self.by_value.get(&value.to_bits()).copied().unwrap_or(unlisted))
            }
            _ => Ok(unlisted),
        }
    }
}
