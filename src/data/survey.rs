//! One pass over training rows, which checks every cell and summarises every column.

use std::ops::ControlFlow;

use super::{Rows, Scaler, Table};
use crate::Result;
use crate::error::check_rows;
use crate::kernels::sums::{self, Tally};
use crate::kernels::{Buffer, threads};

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
        let (mut tallies, mut count) = (vec![Tally::EMPTY; width], 0);
        rows.read(width, &mut |chunk| {
            // The parts depend on the shape alone, so the sums do not depend on the threads.
            let size = (PART_CELLS / width).max(chunk.rows().div_ceil(32)).max(256);
            let mut parts = vec![vec![Tally::EMPTY; width]; chunk.rows().div_ceil(size)];
            let workers = threads.min(parts.len());
            threads::try_for_each(
                workers,
                parts.iter_mut().zip((0..).step_by(size)),
                |(part, first)| {
                    let x = chunk.select_rows(first..chunk.rows().min(first + size));
                    tally(part, x, scaler, what).map_err(|error| error.after_rows(first))
                },
            )?;
            parts.iter().for_each(|part| {
                tallies.iter_mut().zip(part).for_each(|(all, part)| all.add(part))
            });
            count += chunk.rows();
            Ok(ControlFlow::Continue(()))
        })?;
        check_rows(what, 1, count)?;
        Ok(Self {
            rows: count,
            columns: tallies.iter().map(|tally| Column::new(tally, count)).collect(),
        })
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

fn tally(tallies: &mut [Tally], x: Table<'_>, scaler: &Scaler, what: &'static str) -> Result<()> {
    let (width, mut block) = (x.columns(), Buffer::empty());
    let block_rows = (8192 / width).max(64);
    (0..x.rows()).step_by(block_rows).try_for_each(|first| {
        let x = x.select_rows(first..x.rows().min(first + block_rows));
        let mut scaled = block.dense(x.rows(), width);
        scaler.scale(scaled.view_mut(), x, what).map_err(|error| error.after_rows(first))?;
        sums::tally(tallies, scaled.view());
        if tallies.iter().all(|tally| tally.high.max(-tally.low) <= LARGEST_SCALED) {
            return Ok(());
        }
        x.refuse(what, |row, column, _| scaled.row(row)[column].abs() > LARGEST_SCALED)
            .map_err(|error| error.after_rows(first))
    })
}

impl Column {
    fn new(tally: &Tally, rows: usize) -> Self {
        if tally.count == 0.0 {
            return Self { present: 0.0, mean: 0.0, variance: 0.0, low: 0.0, high: 0.0 };
        }
        let mean = tally.sum / tally.count;
        let variance = (tally.squares / tally.count - mean * mean).max(0.0);
        let present = tally.count / rows as f64;
        Self { present, mean, variance, low: tally.low.into(), high: tally.high.into() }
    }
}
