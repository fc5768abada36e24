//! The rows of an epoch, a window at a time.

use std::ops::ControlFlow;

use super::{Job, Order, Training};
use crate::Result;
use crate::data::{Joiner, Rows, Table};
use crate::error::check_shape;
use crate::kernels::noise::Key;

/// Reads the rows a window at a time. Rows in memory are one window.
pub(super) struct Feed {
    total: usize,
    pub hold_out: Option<f64>,
    /// The same in every stage, so that all stages hold out the same rows of a window.
    key: Key,
    joiner: Joiner,
    /// The order of the window that was read last, and that window's first row.
    order: Option<(usize, Order)>,
}

impl Feed {
    pub fn new(total: usize, training: &Training) -> Self {
        let (hold_out, key) = (training.hold_out, training.key().child(1).child(0));
        Self { total, hold_out, key, joiner: Joiner::default(), order: None }
    }

    /// Visits each window, with its order and the number of its first row.
    pub fn read(
        &mut self,
        job: &Job<'_>,
        (rows, columns): (&mut Rows<'_>, usize),
        visit: &mut dyn FnMut(Table<'_>, &mut Order, u64),
    ) -> Result<()> {
        let mut first = 0;
        rows.read_windows(columns, &mut self.joiner, &mut |x| {
            let order = match &mut self.order {
                Some((start, order)) if *start == first && order.len() == x.rows() => order,
                slot => {
                    let key = self.key.child(first as u64);
                    &mut slot
                        .insert((
                            first,
                            Order::new(x.rows(), self.hold_out, job.task.classes(), key)?,
                        ))
                        .1
                }
            };
            visit(x, order, first as u64);
            first += x.rows();
            Ok(ControlFlow::Continue(()))
        })?;
        check_shape("rows in this reading of the chunks", self.total, first)
    }
}
