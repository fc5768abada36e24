//! The cells that are held out, to measure the predictions by.

use ndarray::{Array2, Axis};

use crate::data::{OwnedTable, Rows, Table, Visitor};
use crate::masked::Sample;
use crate::random::Key;
use crate::training::Dataset;
use crate::{Chunks, Result};

pub(super) struct Held {
    /// The rising numbers of a sample's rows, and which of their cells are held out.
    numbers: Vec<usize>,
    pub cells: Array2<bool>,
}

impl Held {
    /// A tenth of each column's known cells in a `sample`: up to a quarter to reach 50, and no more than 300.
    pub fn choose(sample: &Sample<'_>, numbers: Vec<usize>, key: Key) -> Self {
        let gaps = sample.gaps();
        let known = sample.len() as f32 - gaps.sum_axis(Axis(0));
        let shares = known.mapv(|known| ((0.1 * known).clamp(50.0, 300.0) / known).min(0.25));
        let cells = Array2::from_shape_fn(gaps.dim(), |(i, j)| {
            gaps[[i, j]] == 0.0 && key.child(i as u64).uniform(j) < shares[j]
        });
        Self { numbers, cells }
    }

    /// Gives `work` the `data` with gaps in place of these cells.
    pub fn without(
        &self,
        data: &mut Dataset<'_>,
        work: impl FnOnce(&mut Dataset<'_>) -> Result<()>,
    ) -> Result<()> {
        let (copy, mut source);
        // Its rows are set below, since they may borrow those of `data`.
        let mut rest = data.part(Rows::Table(Table::empty()), data.survey.rows);
        rest.validation = data.validation;
        rest.rows = match &mut data.rows {
            Rows::Table(x) => {
                copy = self.hidden(*x, 0..);
                Rows::Table(copy.table())
            }
            rows => {
                source = Hiding { rows, held: self };
                Rows::Chunks(&mut source)
            }
        };
        work(&mut rest)
    }

    /// A copy of some rows with these rising `numbers`, without the cells.
    fn hidden(&self, x: Table<'_>, numbers: impl Iterator<Item = usize>) -> OwnedTable {
        let (mut copy, mut numbers) = (x.to_owned(), numbers.peekable());
        let first = numbers.peek().copied().unwrap_or(0);
        let mut place = self.numbers.partition_point(|&number| number < first);
        for (row, number) in (0..x.rows()).zip(numbers) {
            place += self.numbers[place..].iter().take_while(|&&own| own < number).count();
            if self.numbers.get(place) == Some(&number) {
                let held = (0..x.columns()).zip(self.cells.row(place)).filter(|(_, held)| **held);
                held.for_each(|(column, _)| copy.hide(row, column));
            }
        }
        copy
    }
}

struct Hiding<'a, 'b> {
    rows: &'a mut Rows<'b>,
    held: &'a Held,
}

impl Chunks for Hiding<'_, '_> {
    fn read(&mut self, visit: &mut Visitor<'_>) -> Result<()> {
        let (columns, mut passed) = (self.held.cells.ncols(), 0);
        let visit = &mut |x: Table<'_>| {
            passed += x.rows();
            visit(self.held.hidden(x, passed - x.rows()..).table())
        };
        self.rows.read_recut(Some(columns), &|_| 1..=1024, visit).map(drop)
    }

    fn read_some(&mut self, mut numbers: &[usize], visit: &mut Visitor<'_>) -> Result<usize> {
        self.rows.read_some(numbers, &mut |x| {
            let own = numbers.split_off(..x.rows()).expect("only these rows are read");
            visit(self.held.hidden(x, own.iter().copied()).table())
        })
    }
}
