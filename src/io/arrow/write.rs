//! A column's cells as an array.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, DictionaryArray, Float32Array, Float64Array, Int32Array, Int64Array, StringArray,
};
use ndarray::ArrayView1;

use crate::{Column, ColumnKind, Error, Float, Result};

const WHAT: &str = "the data";

/// `place` is the column's number, for errors.
pub(super) fn array<T: Float>(
    column: &Column,
    place: usize,
    cells: ArrayView1<'_, T>,
) -> Result<ArrayRef> {
    let cells = cells.iter().map(|cell| Some(cell.widen()).filter(|&cell| !column.is_gap(cell)));
    Ok(match column.kind() {
        ColumnKind::Number if size_of::<T>() == size_of::<f32>() => {
            Arc::new(Float32Array::from_iter(cells.map(|cell| cell.map(|cell| cell as f32))))
        }
        ColumnKind::Number => Arc::new(Float64Array::from_iter(cells)),
        ColumnKind::Integer => {
            let range = i64::MIN as f64..=i64::MAX as f64;
            let whole = cells.enumerate().map(|(row, cell)| match cell {
                Some(cell) if !range.contains(&cell) => {
                    Err(Error::bad_cell(WHAT, cell, row, place))
                }
                _ => Ok(cell.map(|cell| cell.round_ties_even() as i64)),
            });
            Arc::new(whole.collect::<Result<Int64Array>>()?)
        }
        ColumnKind::Category => {
            let levels = column.levels().len();
            let keys = cells.enumerate().map(|(row, cell)| match cell {
                Some(value) if value.fract() != 0.0 || !(0.0..=levels as f64).contains(&value) => {
                    Err(Error::NotALevel { what: WHAT, value, row, column: place, levels })
                }
                _ => Ok(cell.filter(|&index| index < levels as f64).map(|index| index as i32)),
            });
            let values = Arc::new(StringArray::from_iter_values(column.levels()));
            Arc::new(DictionaryArray::new(keys.collect::<Result<Int32Array>>()?, values))
        }
    })
}
