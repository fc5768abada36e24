//! The rows of an epoch, a window at a time.

use std::ops::ControlFlow;

use super::{Dataset, Order, Training};
use crate::Result;
use crate::data::{Answers, Joiner, Table, Truth};
use crate::error::check_shape;
use crate::random::{Key, Stream};

type Work<'a> = dyn FnMut(Table<'_>, &mut Order, u64) -> Result<(f64, usize)> + 'a;

/// Reads the rows a window at a time. Rows in memory are one window.
pub(super) struct Feed {
    hold_out: Option<f64>,
    key: Key,
    joiner: Joiner,
    /// The order of the window that was read last, and that window's first row.
    order: Option<(usize, Order)>,
}

impl Feed {
    pub fn new(training: &Training) -> Self {
        let (hold_out, key) = (training.hold_out, training.key().stream(Stream::HoldOut));
        Self { hold_out, key, joiner: Joiner::default(), order: None }
    }

    /// Reads only these `rows` of a table in memory.
    pub fn restrict(&mut self, rows: Vec<u32>, total: usize) {
        self.order = Some((0, Order::of(rows, total)));
    }

    /// Gives each window to `work`, with its order and the number of its first row. `work` returns a
    /// sum of errors and the rows in it. The result is their mean, unless there are no such rows.
    pub fn mean_error(
        &mut self,
        data: &mut Dataset<'_>,
        work: &mut Work<'_>,
    ) -> Result<Option<f64>> {
        let (total, mut first, mut sum, mut count) = (data.survey.rows, 0, 0.0, 0);
        data.rows.read_windows(data.scaler.len(), &mut self.joiner, &mut |x| {
            self.order.take_if(|(start, order)| *start != first || order.len() != x.rows());
            let (_, order) = self.order.get_or_insert_with(|| {
                (
                    first,
                    split(
                        self.hold_out.unwrap_or(0.0),
                        self.key,
                        first..first + x.rows(),
                        total,
                        data.answers,
                    ),
                )
            });
            let (errors, rows) = work(x, order, first as u64)?;
            if !errors.is_finite() {
                // A source of chunks may have changed since its cells were checked.
                data.scaler.check(x, "the training data")?;
            }
            (first, sum, count) = (first + x.rows(), sum + errors, count + rows);
            Ok(ControlFlow::Continue(()))
        })?;
        check_shape("rows in this reading of the chunks", total, first)?;
        Ok((count > 0).then(|| sum / count as f64))
    }
}

/// Holds out a `share` of all `total` rows, rounded down within each class. Whether a row is held out
/// depends only on its number, so every stage holds out the same ones, however it cuts its `window`s.
pub(super) fn split(
    share: f64,
    key: Key,
    window: std::ops::Range<usize>,
    total: usize,
    answers: Answers<'_>,
) -> Order {
    let is_held = |key: Key, row: usize, rows: usize| {
        share > 0.0 && row < rows && key.spreads_to(row, (rows as f64 * share) as usize, rows)
    };
    let Truth::Labels(classes) = answers.truth else {
        return Order::new(window.len(), |row| is_held(key, window.start + row, total));
    };
    let [mut sizes, mut seen] =
        [(); 2].map(|()| vec![0; classes.iter().max().map_or(0, |&last| last as usize + 1)]);
    classes.iter().for_each(|&class| sizes[class as usize] += 1);
    Order::new(window.len(), |row| {
        let class = classes[row] as usize;
        seen[class] += 1;
        is_held(key.child(class as u64), seen[class] - 1, sizes[class])
    })
}
