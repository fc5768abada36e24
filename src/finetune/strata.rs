//! Windows of labelled chunks, by stratified sampling. Each class has a fixed quota of every window, and a
//! rare one more than its share. A row then counts for as many of its class as it stands for.

use std::collections::BTreeMap;

use ndarray::ArrayView1;

use crate::Result;
use crate::data::{Given, Labelled, LabelledVisitor, Picker, Rows, Scaler, Survey, Window};
use crate::error::{check_option, check_rows, check_shape};
use crate::random::Key;

/// The most rows that are held out, and the rows that a class must have for each.
const HELD_ROWS: usize = 10_000;
const ROWS_PER_HELD: usize = 10;

/// One reading of the chunks.
pub(super) type Read<'a> = dyn FnMut(&mut LabelledVisitor<'_>) -> Result<()> + 'a;

/// A label, or 0 for targets, and whether the row's weight is above 0.
type Kind = (usize, bool);

#[derive(Default)]
struct Stratum {
    rows: usize,
    /// How many of those a window has, and how many no window ever has.
    quota: usize,
    held: usize,
}

pub(super) struct Source<'a> {
    read: &'a mut Read<'a>,
    /// What the cells are checked by.
    scaler: Scaler,
    threads: usize,
    strata: BTreeMap<Kind, Stratum>,
    pub rows: usize,
    /// The number of targets, or 0 for labels.
    pub targets: usize,
    pub has_weights: bool,
}

/// Some rows of a source.
#[derive(Default)]
pub(super) struct Drawn {
    pub x: Window,
    labels: Vec<usize>,
    targets: Window,
    pub weights: Vec<f64>,
}

impl<'a> Source<'a> {
    /// Reads the chunks once, to check and count them.
    pub fn open(read: &'a mut Read<'a>, scaler: Scaler, threads: usize) -> Result<Self> {
        let strata = BTreeMap::new();
        let mut source =
            Self { read, scaler, threads, strata, rows: 0, targets: 0, has_weights: false };
        source.count()?;
        check_rows("the training data", 1, source.rows).map(|()| source)
    }

    fn count(&mut self) -> Result<()> {
        let mut targets = None;
        (self.rows, self.strata) = Default::default();
        (self.read)(&mut |chunk| {
            chunk.check_shapes(self.scaler.len(), &mut targets)?;
            let checked = chunk.check_cells(&self.scaler, self.threads);
            checked.map_err(|error| error.after_rows(self.rows))?;
            for row in 0..chunk.x.rows() {
                self.strata.entry(chunk.kind(row)).or_default().rows += 1;
            }
            self.rows += chunk.x.rows();
            self.has_weights |= chunk.weights.is_some();
            Ok(())
        })?;
        self.targets = targets.unwrap_or(0);
        Ok(())
    }

    /// Divides a `window` of about this many rows among the classes. Says whether that is all rows.
    pub fn share_out(&mut self, window: usize) -> bool {
        let counted = self.strata.iter().filter(|(kind, _)| kind.1).map(|(_, own)| own.rows);
        let (classes, total) = (counted.clone().count(), counted.sum::<usize>());
        let held_share = (HELD_ROWS as f64 / window as f64).min(1.0);
        for (&(_, counts), Stratum { rows, quota, held }) in &mut self.strata {
            (*quota, *held) = match () {
                _ if self.rows <= window => (*rows, 0),
                // One row keeps a class that has no weight among the classes.
                _ if !counts => (1, 0),
                _ => {
                    let fair = (window as f64 * *rows as f64 / total as f64) as usize;
                    let wanted = fair.max(window.div_ceil(4 * classes)).min(*rows);
                    let held = ((wanted as f64 * held_share) as usize).min(*rows / ROWS_PER_HELD);
                    (wanted.min(*rows - held), held)
                }
            };
        }
        self.rows <= window
    }

    /// The rows in a window, and those that count and are not held out.
    pub fn sizes(&self) -> (usize, usize) {
        let counted = self.strata.iter().filter(|(kind, _)| kind.1);
        let window = self.strata.values().map(|stratum| stratum.quota).sum();
        (window, counted.map(|(_, stratum)| stratum.rows - stratum.held).sum())
    }

    /// Whether any row that counts has this `label`.
    pub fn has(&self, label: usize) -> bool {
        self.strata.contains_key(&(label, true))
    }

    /// Reads the window whose `turn` it is, and if there is room for them, the rows that are `held` out.
    pub fn draw(
        &mut self,
        (key, turn): (Key, usize),
        window: &mut Drawn,
        mut held: Option<&mut Drawn>,
    ) -> Result<()> {
        let pickers = (0..).zip(&self.strata).map(|(number, (&kind, own))| {
            let (key, rest) = (key.child(number), own.rows - own.held);
            let round = (turn / rest.div_ceil(own.quota)) as u64;
            let picks = [
                key.spread(own.held, own.rows),
                key.child(round).spread_in_turn(own.quota, rest, turn),
            ];
            let stands_for = [own.held, own.quota].map(|count| own.rows as f64 / count as f64);
            (kind, (picks.map(Picker::new), stands_for))
        });
        let mut pickers = BTreeMap::from_iter(pickers);
        window.clear(self.sizes().0);
        let held_rows = self.strata.values().map(|stratum| stratum.held).sum();
        held.iter_mut().for_each(|held| held.clear(held_rows));

        let (mut rows, mut targets) = (0, Some(self.targets));
        (self.read)(&mut |chunk| {
            chunk.check_shapes(self.scaler.len(), &mut targets)?;
            let mut picked = [Vec::new(), Vec::new()];
            for row in 0..chunk.x.rows() {
                if let Some((pickers, stands_for)) = pickers.get_mut(&chunk.kind(row))
                    && let Some(part) = pickers.iter_mut().position(Picker::picks_next)
                {
                    picked[part].push((row, stands_for[part]));
                }
            }
            rows += chunk.x.rows();
            held.iter_mut().for_each(|held| held.push(chunk, &picked[0]));
            window.push(chunk, &picked[1]);
            Ok(())
        })?;

        check_shape("rows in this reading of the chunks", self.rows, rows)?;
        for (stratum, ([all, _], _)) in self.strata.values().zip(pickers.values()) {
            check_shape("rows of a class in this reading of the chunks", stratum.rows, all.passed)?;
        }
        // The source may have changed since it was checked. Counting again numbers the bad cell.
        let chunk = Labelled { x: window.x.table(), given: window.given(), weights: None };
        chunk.check_cells(&self.scaler, self.threads).or_else(|error| self.count().and(Err(error)))
    }
}

impl Drawn {
    pub fn given(&self) -> Given<'_> {
        match self.labels[..] {
            [] => Given::Targets(self.targets.table()),
            _ => Given::Labels(ArrayView1::from(&self.labels)),
        }
    }

    fn clear(&mut self, rows: usize) {
        self.x.clear(rows);
        self.targets.clear(rows);
        self.labels.clear();
        self.weights.clear();
    }

    /// Appends the `picked` rows of a `chunk`, each with the number of rows that it stands for.
    fn push(&mut self, chunk: Labelled<'_>, picked: &[(usize, f64)]) {
        for picked in picked.chunks(1024) {
            let rows = Vec::from_iter(picked.iter().map(|&(row, _)| row));
            self.x.push(chunk.x.copy_rows(&rows).table());
            match chunk.given {
                Given::Labels(labels) => self.labels.extend(rows.iter().map(|&row| labels[row])),
                Given::Targets(targets) => self.targets.push(targets.copy_rows(&rows).table()),
            }
            self.weights.extend(picked.iter().map(|&(row, count)| count * chunk.weight(row)));
        }
    }
}

impl Labelled<'_> {
    fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights.get(row, 0))
    }

    fn kind(&self, row: usize) -> Kind {
        let label = if let Given::Labels(labels) = self.given { labels[row] } else { 0 };
        (label, self.weight(row) > 0.0)
    }

    /// The first chunk sets the number of `targets`.
    fn check_shapes(&self, columns: usize, targets: &mut Option<usize>) -> Result<()> {
        let rows = self.x.check_size()?.rows();
        check_shape("columns", columns, self.x.columns())?;
        check_shape("row weights", rows, self.weights.map_or(rows, |weights| weights.rows()))?;
        match self.given {
            Given::Labels(labels) => check_shape("labels", rows, labels.len()),
            Given::Targets(given) => {
                check_shape("rows of targets", rows, given.rows())?;
                check_shape("targets", *targets.get_or_insert(given.columns()), given.columns())
            }
        }
    }

    fn check_cells(&self, scaler: &Scaler, threads: usize) -> Result<()> {
        if self.x.rows() > 0 {
            Survey::take(&mut Rows::Table(self.x), scaler, "the training data", threads)?;
        }
        if let Given::Targets(targets) = self.given {
            let is_gap = |cell: f64| cell.is_nan() && scaler.allow_missing;
            targets.refuse("the targets", |_, _, cell| !cell.is_finite() && !is_gap(cell))?;
        }
        (0..self.x.rows()).map(|row| self.weight(row)).try_for_each(|weight| {
            let is_valid = weight >= 0.0 && weight.is_finite();
            check_option(is_valid, "a row weight", weight, "finite and at least 0")
        })
    }
}
