//! The rows of an epoch.
//!
//! Chunks may be sorted, and a network that met them in order would remember only the last. So a reading
//! keeps a window of rows from all over the source: of `W` windows, each has one of every `W` rows in a
//! row. An epoch is `W` passes over a window, and reads a new one for as many of those as it can afford.

use std::ops::ControlFlow;

use super::{Dataset, Order, Training};
use crate::data::{Answers, Rows, Survey, Table, Truth, Window};
use crate::error::check_shape;
use crate::random::{Key, Stream};
use crate::{Error, Result};

/// Gets some rows, their order and a number that tells them from the epoch's others. It returns a sum of
/// errors and the rows in that.
type Work<'a> = dyn FnMut(Table<'_>, &mut Order, u64) -> Result<(f64, usize)> + 'a;

/// Cells of a source that are validated at a time.
const PIECE_CELLS: usize = 1 << 19;

impl Training {
    /// The rows in a window, if each takes the room of this many `cells`. A larger network needs more
    /// rows, or it would learn them by heart.
    pub(crate) fn window_rows(&self, cells: usize, weights: usize) -> usize {
        let room = weights.saturating_mul(64).clamp(4 << 20, 32 << 20);
        self.window.unwrap_or((room / cells).max(256))
    }
}

/// How often a stage reads a source of this many `windows`. It grows slowly, so that more rows give a
/// better model in little more than proportional time.
pub(crate) fn readings(windows: usize) -> usize {
    8 + windows.ilog2() as usize
}

pub(super) struct Feed {
    training: Training,
    weights: usize,
    epochs: usize,
    window: Window,
    /// The windows that have been read.
    turn: usize,
    /// That of a table in memory, or of the window.
    order: Option<Order>,
    /// Whether the rows are yet to be read.
    is_stale: bool,
    /// Whether rows may have changed where they lie.
    has_changed: bool,
}

impl Feed {
    /// For some `epochs` of a network with this many `weights`.
    pub fn new(training: &Training, weights: usize, epochs: usize) -> Self {
        let (training, window) = (training.clone(), Window::default());
        let (is_stale, has_changed) = (true, false);
        Self { training, weights, epochs, window, turn: 0, order: None, is_stale, has_changed }
    }

    /// Reads only these `rows` of a table in memory.
    pub fn restrict(&mut self, rows: Vec<u32>, total: usize) {
        self.order = Some(Order::of(rows, total));
    }

    /// Forgets the rows so far.
    pub fn expect_new_rows(&mut self) {
        (self.is_stale, self.has_changed) = (true, true);
    }

    /// Whether the rows of `data` stay as and where they are.
    pub fn is_lasting(&self, data: &Dataset<'_>) -> bool {
        matches!(data.rows, Rows::Table(_)) && !self.has_changed
    }

    /// Gives an epoch's rows to `work`, and returns their mean error.
    pub fn training_error(&mut self, data: &mut Dataset<'_>, work: &mut Work<'_>) -> Result<f64> {
        let windows = self.windows(data);
        let readings = readings(windows).div_ceil(self.epochs).min(windows);
        let mut mean = Mean::default();
        for pass in 0..windows {
            debug_assert!(
                windows > 1 || self.order.iter().all(|own| own.len() == data.survey.rows)
            );
            if self.is_stale || windows > 1 && pass * readings % windows < readings {
                self.read(data, windows)?;
            }
            mean.add(self.visit(data, pass as u64, work)?);
        }
        mean.of("the share that is not held out")
    }

    /// Gives every row to `work`, for the sake of those held out, and returns their mean error.
    pub fn held_out_error(&mut self, data: &mut Dataset<'_>, work: &mut Work<'_>) -> Result<f64> {
        let (mut mean, total, columns) = (Mean::default(), data.survey.rows, data.scaler.len());
        if self.windows(data) == 1 {
            mean.add(self.visit(data, 0, work)?);
            return mean.of("the share held out");
        }
        let (piece, mut first) = ((PIECE_CELLS / columns).max(256), 0);
        let visit = &mut |x: Table<'_>| {
            let mut order = self.training.split(first..first + x.rows(), total, data.answers);
            if !order.held_out().is_empty() {
                mean.add(work(x, &mut order, first as u64)?);
            }
            if !mean.sum.is_finite() {
                data.scaler.check(x, "the training data")?;
            }
            first += x.rows();
            Ok(ControlFlow::Continue(()))
        };
        let rows = data.rows.read_recut(Some(columns), &|_| piece..=piece, visit)?;
        check_shape("rows in this reading of the chunks", total, rows)?;
        mean.of("the share held out")
    }

    /// Rows in memory are one window.
    fn windows(&self, data: &Dataset<'_>) -> usize {
        // A row's number and its place in the order take room too.
        let rows = self.training.window_rows(data.scaler.len() + 3, self.weights);
        if let Rows::Table(_) = data.rows { 1 } else { data.survey.rows.div_ceil(rows) }
    }

    /// Reads the next of this many `windows`.
    fn read(&mut self, data: &mut Dataset<'_>, windows: usize) -> Result<()> {
        let total = data.survey.rows;
        if let Rows::Chunks(_) = data.rows {
            let key =
                self.training.key().stream(Stream::Shuffle).child((self.turn / windows) as u64);
            let numbers = key.spread_in_turn(total.div_ceil(windows), total, self.turn);
            match self.window.fill(&mut data.rows, (total, data.scaler.len()), &numbers) {
                Err(error @ Error::Source(_)) => return Err(error),
                Err(error) => return name_bad_cell(data).and(Err(error)),
                Ok(_) => self.turn += 1,
            }
            if windows > 1 {
                self.order = Some(self.training.split(numbers.into_iter(), total, data.answers));
            }
        }
        self.order.get_or_insert_with(|| self.training.split(0..total, total, data.answers));
        self.is_stale = false;
        Ok(())
    }

    fn visit(
        &mut self,
        data: &mut Dataset<'_>,
        pass: u64,
        work: &mut Work<'_>,
    ) -> Result<(f64, usize)> {
        let x = if let Rows::Table(x) = data.rows { x } else { self.window.table() };
        let (errors, rows) = work(x, self.order.as_mut().expect("rows have been read"), pass)?;
        if !errors.is_finite() {
            name_bad_cell(data)?;
        }
        Ok((errors, rows))
    }
}

/// A source may have changed since its cells were checked. This numbers a bad one as the source does.
fn name_bad_cell(data: &mut Dataset<'_>) -> Result<()> {
    Survey::take(&mut data.rows, &data.scaler, "the training data", data.threads).map(drop)
}

#[derive(Default)]
struct Mean {
    sum: f64,
    rows: usize,
}

impl Mean {
    fn add(&mut self, (sum, rows): (f64, usize)) {
        (self.sum, self.rows) = (self.sum + sum, self.rows + rows);
    }

    fn of(self, what: &'static str) -> Result<f64> {
        crate::error::check_rows(what, 1, self.rows).map(|()| self.sum / self.rows as f64)
    }
}

impl Training {
    /// Holds out the chosen share of all `total` rows, rounded down within each class, and orders those
    /// with these `numbers`. Only its number decides for a row, so every stage holds out the same ones.
    pub(super) fn split(
        &self,
        numbers: impl ExactSizeIterator<Item = usize>,
        total: usize,
        answers: Answers<'_>,
    ) -> Order {
        let (share, key) = (self.hold_out.unwrap_or(0.0), self.key().stream(Stream::HoldOut));
        let is_held = |key: Key, row: usize, rows: usize| {
            share > 0.0 && row < rows && key.spreads_to(row, (rows as f64 * share) as usize, rows)
        };
        let (count, mut numbers) = (numbers.len(), numbers);
        let Truth::Labels(classes) = answers.truth else {
            return Order::new(count, |_| {
                numbers.next().is_some_and(|row| is_held(key, row, total))
            });
        };
        let [mut sizes, mut seen] =
            [(); 2].map(|()| vec![0; classes.iter().max().map_or(0, |&last| last as usize + 1)]);
        classes.iter().for_each(|&class| sizes[class as usize] += 1);
        Order::new(count, |row| {
            let class = classes[row] as usize;
            seen[class] += 1;
            is_held(key.child(class as u64), seen[class] - 1, sizes[class])
        })
    }
}
