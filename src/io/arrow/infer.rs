//! What kind of column an array is.

use std::collections::{HashMap, HashSet};

use arrow_array::cast::AsArray;
use arrow_array::{Array, StringViewArray};

use super::source::{self, Content, excerpt};
use crate::{Column, ColumnFault};

/// With fewer values, many distinct ones are no sign of ids.
const MANY: usize = 50;
/// Text with this many distinct numbers for each other value is numbers with a few strays.
const NUMBERS_PER_STRAY: usize = 20;
/// What programs and people write for a gap.
const GAP_WORDS: [&str; 12] =
    ["na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "missing", "?", "-", "."];

pub(super) fn column(name: &str, array: &dyn Array) -> Result<Column, ColumnFault> {
    let name = name.trim();
    if name.is_empty() {
        return Err(ColumnFault::Unnamed);
    }
    let content = Content::of(array)?;
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        let (values, mut seen) = (source::text(dictionary.values())?, HashSet::new());
        let levels = values.iter().flatten().map(str::trim);
        let levels =
            Vec::from_iter(levels.filter(|&level| !level.is_empty() && seen.insert(level)));
        return Ok(category(name, levels));
    }
    Ok(match content {
        Content::Text => of_text(name, &source::text(array)?)?,
        Content::Booleans => Column::category(name, ["false", "true"]),
        Content::Integers => Column::integer(name),
        _ => Column::number(name),
    })
}

/// A column without any value has no kind of its own.
fn category(name: &str, levels: Vec<&str>) -> Column {
    if levels.is_empty() { Column::number(name) } else { Column::category(name, levels) }
}

fn of_text(name: &str, cells: &StringViewArray) -> Result<Column, ColumnFault> {
    let (mut first_rows, mut values, mut is_padded) = (HashMap::new(), 0, false);
    for (row, cell) in cells.iter().enumerate().filter_map(|(row, cell)| Some((row, cell?))) {
        let value = cell.trim();
        is_padded |= value.len() < cell.len();
        if !value.is_empty() {
            first_rows.entry(value).or_insert(row);
            values += 1;
        }
    }
    let mut levels = Vec::from_iter(first_rows.keys().copied());
    let (numbers, strays): (Vec<&str>, Vec<&str>) =
        levels.iter().partition(|level| level.parse().is_ok_and(f64::is_finite));

    if let Some(&first) = strays.iter().min_by_key(|&stray| first_rows[stray]) {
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
    } else if is_padded && values > 0 && !numbers.iter().any(|number| has_leading_zero(number)) {
        // Digits are kept as text on purpose, as postcodes are, unless padding stopped their parser.
        return Ok(Column::integer(name));
    }

    if values >= MANY && 2 * levels.len() > values {
        return Err(ColumnFault::MostlyDistinct { distinct: levels.len(), values });
    }
    levels.sort_unstable();
    Ok(category(name, levels))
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
    let mut counts = HashMap::<&str, usize>::new();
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
