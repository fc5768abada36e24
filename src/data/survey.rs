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
    pub columns: Vec<Summary>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Summary {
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
        let width = scaler.len();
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
            Summary { present, mean: all.mean(j), variance: all.variance[j], low, high }
        };
        Ok(Self { rows: all.rows, columns: (0..width).map(column).collect() })
    }

    /// The error of predicting every column's mean, and each level's share.
    pub fn baseline(&self, scaler: &Scaler) -> f64 {
        let variance = |j: usize| match scaler
            .encoding
            .as_ref()
            .and_then(|encoding| encoding.levels[j].as_ref())
        {
            Some(levels) => {
                levels.shares.iter().map(|&share| f64::from(share * (1.0 - share))).sum()
            }
            None => self.columns[j].variance,
        };
        self.columns.iter().enumerate().map(|(j, column)| column.present * variance(j)).sum()
    }

    /// The columns for which `holds` is true.
    pub fn find(&self, holds: impl Fn(&Summary) -> bool) -> Vec<usize> {
        (0..self.columns.len()).filter(|&index| holds(&self.columns[index])).collect()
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
        let outcome =
            x.refuse(what, |row, column, _| scaled.row(row)[column].abs() > LARGEST_SCALED);
        outcome.map_err(|error| scaler.columns().name_in(error))?;
    }
    Ok(statistics)
}
