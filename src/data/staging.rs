//! Reading shuffled rows from a column-major table.
//!
//! There each cell of a row is on a cache line of its own. So a share of the rows at a time is
//! copied out, in one sweep down the columns.

use ndarray::ArrayView2;

use super::{Float, Table, with_view};
use crate::kernels::{copy_rows, memory, threads};

/// About the sweeps of one epoch. Fewer would take more memory, and more would take longer.
const SWEEPS: usize = 4;

/// Room for some rows of a table, in row-major order.
#[derive(Default)]
pub(crate) struct Staging {
    single: Vec<f32>,
    double: Vec<f64>,
    places: Vec<u32>,
}

impl Staging {
    /// How many rows of `x` to copy at a time, in whole batches, or `None` if they are read where
    /// they are: because that is quick, or a batch alone would be too large a part of them.
    pub fn rows_for(x: Table<'_>, batch: usize) -> Option<usize> {
        let [down, across] =
            with_view!(x, x => [0, 1].map(|axis| x.strides()[axis].unsigned_abs()));
        let share = x.rows().div_ceil(SWEEPS);
        (x.columns() > 1 && across > down.max(1) && batch <= share).then(|| share / batch * batch)
    }

    /// A copy of some distinct `rows` of `x`, and the place of each in it.
    pub fn load(&mut self, x: Table<'_>, rows: &[u32], threads: usize) -> (Table<'_>, &[u32]) {
        let sorted = rank(rows, x.rows(), &mut self.places);
        let copy = match x {
            Table::F32(x) => Table::F32(copy(&mut self.single, x, &sorted, threads)),
            Table::F64(x) => Table::F64(copy(&mut self.double, x, &sorted, threads)),
        };
        (copy, &self.places)
    }
}

/// Sorts distinct `rows` below `limit` in linear time, and writes the place that each one gets.
fn rank(rows: &[u32], limit: usize, places: &mut Vec<u32>) -> Vec<u32> {
    // For each 64 rows: which are wanted, and how many wanted ones come before them.
    let mut groups = vec![(0_u64, 0_u32); limit.div_ceil(64)];
    rows.iter().for_each(|&row| groups[row as usize / 64].0 |= 1 << (row % 64));
    groups.iter_mut().fold(0, |count, (wanted, before)| {
        *before = count;
        count + wanted.count_ones()
    });
    let mut sorted = vec![0; rows.len()];
    places.clear();
    places.extend(rows.iter().map(|&row| {
        let (wanted, before) = groups[row as usize / 64];
        let place = before + (wanted & ((1 << (row % 64)) - 1)).count_ones();
        sorted[place as usize] = row;
        place
    }));
    sorted
}

fn copy<'a, T: Float>(
    room: &'a mut Vec<T>,
    x: ArrayView2<'_, T>,
    rows: &[u32],
    threads: usize,
) -> ArrayView2<'a, T> {
    const TASK_ROWS: usize = 2048;

    let (width, len) = (x.ncols(), rows.len() * x.ncols());
    if room.len() < len {
        *room = memory::filled(len, T::zero());
    }
    let tasks = room[..len].chunks_mut(TASK_ROWS * width).zip(rows.chunks(TASK_ROWS));
    threads::for_each(threads.min(len >> 16), tasks, |(out, rows)| copy_rows(out, x, rows));
    ArrayView2::from_shape((rows.len(), width), &room[..len]).expect("the room has that size")
}
