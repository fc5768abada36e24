//! Arrow's many types, reduced to numbers and text.

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, StringViewArray};
use arrow_schema::{DataType, TimeUnit};

use crate::ColumnFault;

const SECONDS_IN_A_DAY: f64 = 86_400.0;

/// What an array holds, however that is laid out.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    Nothing,
    Booleans,
    Integers,
    Reals,
    /// One unit for all dates, times and durations lets a later batch have another resolution.
    Times {
        ticks_in_a_second: f64,
    },
    Days,
    Text,
}

impl Content {
    pub fn of(array: &dyn Array) -> Result<Self, ColumnFault> {
        use DataType::*;
        Ok(match value_type(array.data_type()) {
            Null => Self::Nothing,
            Boolean => Self::Booleans,
            Utf8 | LargeUtf8 | Utf8View => Self::Text,
            Date32 => Self::Days,
            Date64 => Self::Times { ticks_in_a_second: 1e3 },
            Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => Self::Times {
                ticks_in_a_second: match unit {
                    TimeUnit::Second => 1.0,
                    TimeUnit::Millisecond => 1e3,
                    TimeUnit::Microsecond => 1e6,
                    TimeUnit::Nanosecond => 1e9,
                },
            },
            Decimal32(_, ..=0) | Decimal64(_, ..=0) | Decimal128(_, ..=0) | Decimal256(_, ..=0) => {
                Self::Integers
            }
            other if other.is_integer() => Self::Integers,
            other if other.is_numeric() => Self::Reals,
            _ => return Err(unsupported(array)),
        })
    }
}

/// The values of an array that is not text, with NaN for a null.
pub(super) fn numbers(array: &dyn Array, content: Content) -> Result<Vec<f64>, ColumnFault> {
    let mut values = cast(array, value_type(array.data_type()))?;
    let (times, over) = match content {
        Content::Times { ticks_in_a_second } => (1.0, ticks_in_a_second),
        Content::Days => (SECONDS_IN_A_DAY, 1.0),
        _ => (1.0, 1.0),
    };
    if values.data_type().is_temporal() {
        let is_narrow = values.data_type().primitive_width() == Some(size_of::<i32>());
        values = cast(&values, if is_narrow { &DataType::Int32 } else { &DataType::Int64 })?;
    }
    let values = cast(&values, &DataType::Float64)?;
    let values = values.as_primitive::<Float64Type>().iter();
    Ok(values.map(|value| value.map_or(f64::NAN, |value| value * times / over)).collect())
}

/// The values of any array as text. What is text already is not copied.
pub(super) fn text(array: &dyn Array) -> Result<StringViewArray, ColumnFault> {
    Ok(cast(array, &DataType::Utf8View)?.as_string_view().clone())
}

/// What a `text` stands for in a column of numbers, where a boolean is 0 or 1.
pub(super) fn parse(text: &str) -> Option<f64> {
    text.parse().ok().or_else(|| truth(text).map(f64::from))
}

pub(super) fn truth(text: &str) -> Option<bool> {
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    (is("true") || is("false")).then(|| is("true"))
}

/// The start of a `text`, for a message.
pub(super) fn excerpt(text: &str) -> String {
    text.chars().take(60).collect()
}

fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => value_type(values),
        DataType::RunEndEncoded(_, values) => value_type(values.data_type()),
        plain => plain,
    }
}

fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef, ColumnFault> {
    arrow_cast::cast(array, to).map_err(|_| unsupported(array))
}

fn unsupported(array: &dyn Array) -> ColumnFault {
    ColumnFault::UnsupportedType(array.data_type().to_string())
}
