//! What kind of column an array is.

use arrow_array::cast::AsArray;
use arrow_array::{Array, StringViewArray};
use foldhash::HashMap;

use super::source::{self, Content, excerpt};
use crate::{Column, ColumnFault, ColumnKind};

/// With fewer values, many distinct ones are no sign of ids.
const MANY: usize = 50;
/// Text with this many distinct numbers for each other value is numbers with a few strays.
const NUMBERS_PER_STRAY: usize = 20;
/// What programs and people write for a gap.
const GAP_WORDS: [&str; 12] =
    ["na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "missing", "?", "-", "."];

/// With more distinct texts than this, a column is judged at once, so that ids cannot fill the memory.
const MOST_TEXTS: usize = 1 << 20;

/// What the arrays of one column have shown so far.
#[derive(Default)]
pub(super) struct Evidence {
    rows: usize,
    /// The widest kind that an array of numbers has had, and whether one had a value.
    kind: Option<ColumnKind>,
    has_numbers: bool,
    has_booleans: bool,
    /// The place of each level that a dictionary has listed.
    listed: HashMap<String, usize>,
    texts: Texts,
}

#[derive(Default)]
struct Texts {
    first_rows: HashMap<String, usize>,
    values: usize,
    is_padded: bool,
}

impl Evidence {
    pub fn add(&mut self, array: &dyn Array) -> Result<(), ColumnFault> {
        let content = Content::of(array)?;
        match (array.as_any_dictionary_opt(), content) {
            (Some(dictionary), _) => {
                for level in source::text(dictionary.values())?.iter().flatten().map(str::trim) {
                    if !level.is_empty() && !self.listed.contains_key(level) {
                        self.listed.insert(level.into(), self.listed.len());
                    }
                }
            }
            (_, Content::Text) => self.texts.add(&source::text(array)?, self.rows),
            (_, Content::Booleans) => self.has_booleans = true,
            (_, Content::Nothing) => {}
            // Some readers give floats for a part of any column that has only gaps.
            _ if !has_value(array, content)? => {
                self.kind.get_or_insert(kind_of(content));
            }
            _ => self.add_numbers(kind_of(content)),
        }
        self.rows += array.len();
        if self.texts.first_rows.len() > MOST_TEXTS {
            let column = of_text("", &self.texts)?;
            if !column.is_category() {
                self.texts = Texts::default();
                self.add_numbers(column.kind());
            }
        }
        Ok(())
    }

    fn add_numbers(&mut self, kind: ColumnKind) {
        if !self.has_numbers || kind == ColumnKind::Number {
            (self.kind, self.has_numbers) = (Some(kind), true);
        }
    }

    pub fn column(mut self, name: &str) -> Result<Column, ColumnFault> {
        let name = name.trim();
        if name.is_empty() {
            return Err(ColumnFault::Unnamed);
        }
        let mut levels = Vec::from_iter(self.listed.keys().cloned());
        levels.sort_by_key(|level| self.listed[level]);
        let mut more = Vec::from_iter(self.texts.first_rows.keys().cloned());
        if self.has_numbers && more.iter().all(|text| text.parse::<i64>().is_ok()) {
            more.clear();
        } else if levels.is_empty() && !more.is_empty() {
            let column = of_text(name, &self.texts)?;
            if !column.is_category() {
                more.clear();
                self.add_numbers(column.kind());
            }
        }
        if self.has_booleans && !self.has_numbers {
            let is_absent =
                |&truth: &bool| !more.iter().any(|text| source::truth(text) == Some(truth));
            let absent = Vec::from_iter([false, true].into_iter().filter(is_absent));
            more.extend(absent.iter().map(bool::to_string));
        }
        more.retain(|text| !self.listed.contains_key(text));
        more.sort_unstable();
        levels.extend(more);
        match (levels.first(), self.kind) {
            (Some(level), _) if self.has_numbers => Err(ColumnFault::Mixed(excerpt(level))),
            (Some(_), _) => Ok(Column::category(name, levels)),
            (None, Some(ColumnKind::Integer)) => Ok(Column::integer(name)),
            // A column without any value has no kind of its own.
            (None, _) => Ok(Column::number(name)),
        }
    }
}

fn kind_of(content: Content) -> ColumnKind {
    if content == Content::Integers { ColumnKind::Integer } else { ColumnKind::Number }
}

fn has_value(array: &dyn Array, content: Content) -> Result<bool, ColumnFault> {
    for first in (0..array.len()).step_by(1024) {
        let part = array.slice(first, (array.len() - first).min(1024));
        if source::numbers(&part, content)?.iter().any(|number| !number.is_nan()) {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Texts {
    fn add(&mut self, cells: &StringViewArray, first_row: usize) {
        for (row, cell) in (first_row..).zip(cells).filter_map(|(row, cell)| Some((row, cell?))) {
            let value = cell.trim();
            self.is_padded |= value.len() < cell.len();
            self.values += usize::from(!value.is_empty());
            if !value.is_empty() && !self.first_rows.contains_key(value) {
                self.first_rows.insert(value.into(), row);
            }
        }
    }
}

/// What a column is that has at least one of these texts.
fn of_text(
    name: &str,
    &Texts { ref first_rows, values, is_padded }: &Texts,
) -> Result<Column, ColumnFault> {
    let levels = Vec::from_iter(first_rows.keys().map(String::as_str));
    let (numbers, strays): (Vec<&str>, Vec<&str>) =
        levels.iter().partition(|level| level.parse().is_ok_and(f64::is_finite));

    if let Some(&first) = strays.iter().min_by_key(|&&stray| first_rows[stray]) {
        let gaps = strays.iter().filter(|stray| is_gap_word(stray)).count();
        let unit = shared_unit(&strays);
        let is_formatted =
            |stray| is_formatted_number(stray) || unit.is_some() && unit_of(stray) == unit;
        let formatted = strays.iter().filter(|&&stray| is_formatted(stray)).count();
        let (like_numbers, others) = (numbers.len() + formatted, strays.len() - gaps - formatted);
        if like_numbers > NUMBERS_PER_STRAY * others {
            return Err(ColumnFault::NotANumber { row: first_rows[first], text: excerpt(first) });
        }
    } else if !numbers.iter().all(|number| number.bytes().all(|byte| byte.is_ascii_digit())) {
        let is_whole = numbers.iter().all(|number| number.parse::<i64>().is_ok());
        return Ok(if is_whole { Column::integer(name) } else { Column::number(name) });
    } else if is_padded && !numbers.iter().any(|number| has_leading_zero(number)) {
        // Digits are kept as text on purpose, as postcodes are, unless padding stopped their parser.
        return Ok(Column::integer(name));
    }

    if values >= MANY && 2 * levels.len() > values {
        return Err(ColumnFault::MostlyDistinct { distinct: levels.len(), values });
    }
    Ok(Column::category(name, levels))
}

fn is_gap_word(text: &str) -> bool {
    GAP_WORDS.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// Whether `text` is a number with a decimal comma, grouped digits, a currency or a percent sign.
fn is_formatted_number(text: &str) -> bool {
    let is_mark = |c: char| ",'%$€£¥−\u{a0}\u{202f}".contains(c);
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    digits.contains(|c: char| c.is_ascii_digit())
        && digits.contains(is_mark)
        && digits.chars().all(|c| c.is_ascii_digit() || is_mark(c) || c == '.' || c == ' ')
}

/// The unit that most of many `texts` have. A few, such as "36 months" and "60 months", are levels.
fn shared_unit<'a>(texts: &[&'a str]) -> Option<&'a str> {
    let mut counts = HashMap::<&str, usize>::default();
    texts
        .iter()
        .filter_map(|text| unit_of(text))
        .for_each(|unit| *counts.entry(unit).or_default() += 1);
    let least = NUMBERS_PER_STRAY.max(texts.len() / 2);
    counts.into_iter().find_map(|(unit, count)| (count > least).then_some(unit))
}

/// What follows the number in a `text` such as "39.1 mm".
fn unit_of(text: &str) -> Option<&str> {
    let number = text.trim_end_matches(|c: char| !c.is_ascii_digit());
    number.parse::<f64>().is_ok().then(|| text[number.len()..].trim_start())
}

fn has_leading_zero(digits: &str) -> bool {
    digits.len() > 1 && digits.starts_with('0')
}
