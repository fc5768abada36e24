//! One pass over training rows, which checks every cell and summarises every column.

use std::ops::ControlFlow;

use super::blocks::{blocks, fill_partials, partials};
use super::{Rows, Scaler, Statistics, Table};
use crate::Result;
use crate::error::check_rows;
use crate::kernels::Buffer;

/// Beyond this, a scaled cell's squared gradient overflows `f32`.
const LARGEST_SCALED: f32 = 1e15;

/// Cells that make it worth waking a thread.
const PART_CELLS: usize = 1 << 17;

/// Each column's statistics, in scaled units and without its missing cells.
#[derive(Clone, Debug)]
pub(crate) struct Survey {
    pub rows: usize,
    pub columns: Vec<Column>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Column {
    /// The share of rows that have a value.
    pub present: f64,
    pub mean: f64,
    pub variance: f64,
    pub low: f64,
    pub high: f64,
}

impl Survey {
    pub fn take(
        rows: &mut Rows<'_>,
        scaler: &Scaler,
        what: &'static str,
        threads: usize,
    ) -> Result<Self> {
        let width = scaler.columns();
        let mut parts = partials(6 * width, Statistics::default);
        rows.read(width, &mut |chunk| {
            let size = (PART_CELLS / width).max(chunk.rows().div_ceil(32)).max(256);
            fill_partials(&mut parts, chunk.rows(), size, threads, |part, rows, _| {
                let mut room = Buffer::empty();
                blocks(rows, (8192 / width).max(64)).try_for_each(|rows| {
                    let more = summarize(chunk.select_rows(rows.clone()), scaler, what, &mut room);
                    part.merge(more.map_err(|error| error.after_rows(rows.start))?);
                    Ok(())
                })
            })
            .map(ControlFlow::Continue)
        })?;
        let all = Statistics::merged(parts);
        check_rows(what, 1, all.rows)?;
        let column = |j: usize| {
            let present = all.present[j] / all.rows as f64;
            let (low, high) = if present > 0.0 { (all.low[j], all.high[j]) } else { (0.0, 0.0) };
            Column { present, mean: all.mean(j), variance: all.variance[j], low, high }
        };
        Ok(Self { rows: all.rows, columns: (0..width).map(column).collect() })
    }

    /// The error of predicting every column's mean.
    pub fn baseline(&self) -> f64 {
        self.columns.iter().map(|column| column.present * column.variance).sum()
    }

    /// The columns for which `holds` is true.
    pub fn find(&self, holds: impl Fn(&Column) -> bool) -> Vec<usize> {
        (0..self.columns.len()).filter(|&index| holds(&self.columns[index])).collect()
    }

    /// The survey that the same cells give when scaled by `new` instead of `old`, clipping aside.
    pub fn rescaled(&self, old: &Scaler, new: &Scaler) -> Self {
        let (old, new) = (old.affine(), new.affine());
        let columns = self.columns.iter().enumerate().map(|(i, column)| {
            let gain = old.spread[i] * new.factor[i];
            let map = |value: f64| value * gain + (old.centre[i] - new.centre[i]) * new.factor[i];
            let [mean, low, high] = [column.mean, column.low, column.high].map(map);
            Column { mean, low, high, variance: column.variance * gain * gain, ..*column }
        });
        Self { rows: self.rows, columns: columns.collect() }
    }
}

/// Scales and checks a block that fits in the cache.
fn summarize(
    x: Table<'_>,
    scaler: &Scaler,
    what: &'static str,
    room: &mut Buffer,
) -> Result<Statistics> {
    let mut scaled = room.dense(x.rows(), x.columns());
    scaler.scale(scaled.view_mut(), x, what)?;
    let statistics = Statistics::of_scaled(scaled.view());
    let extremes = statistics.low.iter().zip(&statistics.high).take(x.columns());
    if extremes.fold(false, |any, (low, high)| any | (high.max(-low) > LARGEST_SCALED.into())) {
        x.refuse(what, |row, column, _| scaled.row(row)[column].abs() > LARGEST_SCALED)?;
    }
    Ok(statistics)
}
