//! A bounded part of a source, spread evenly over all of it, so that the source's order does not matter.

use std::ops::ControlFlow::Continue;

use ndarray::{Array2, ArrayView2};

use super::{Chunks, Columns, Float, Rows, Survey, Table, with_view};
use crate::Result;
use crate::error::{check_option, check_shape};
use crate::kernels::{Number, memory};
use crate::random::Key;

/// Rows that have been copied out of a source. Only the room for its number type is allocated.
#[derive(Default)]
pub(crate) struct Window {
    single: Vec<f32>,
    double: Vec<f64>,
    columns: usize,
    /// The rows that it is to hold.
    capacity: usize,
}

impl Window {
    /// Empties it for this many `rows`.
    pub fn clear(&mut self, rows: usize) {
        self.single.clear();
        self.double.clear();
        self.capacity = rows;
    }

    /// Appends all rows of `x`.
    pub fn push(&mut self, x: Table<'_>) {
        fn append<T: Float>(cells: &mut Vec<T>, x: ArrayView2<'_, T>, rows: usize) {
            if cells.capacity() == 0 {
                *cells = memory::reserve(rows * x.ncols());
            }
            cells.extend_from_slice(x.as_standard_layout().as_slice().expect("it is standard"));
        }
        self.columns = x.columns();
        match x {
            Table::F32(x) => append(&mut self.single, x, self.capacity),
            Table::F64(x) => append(&mut self.double, x, self.capacity),
        }
    }

    pub fn table(&self) -> Table<'_> {
        fn view<T: Float>(cells: &[T], columns: usize) -> Table<'_> {
            let rows = ArrayView2::from_shape((cells.len() / columns.max(1), columns), cells);
            T::table(rows.expect("only whole rows are held"))
        }
        if self.double.is_empty() {
            view(&self.single, self.columns)
        } else {
            view(&self.double, self.columns)
        }
    }

    /// Reads the rows with these rising `numbers`, from a source that must have this `shape`.
    pub fn fill(
        &mut self,
        source: &mut Rows<'_>,
        (rows, columns): (usize, usize),
        numbers: &[usize],
    ) -> Result<Table<'_>> {
        memory::check_room(numbers.len().saturating_mul(columns * size_of::<f64>()))?;
        self.clear(numbers.len());
        let found = source.read_some(numbers, &mut |x| {
            check_shape("columns", columns, x.columns())?;
            self.push(x);
            Ok(Continue(()))
        })?;
        check_shape("rows in this reading of the chunks", rows, found)?;
        Ok(self.table())
    }
}

impl Rows<'_> {
    /// The rising numbers of `count` evenly spread rows, and of more for any column that those would
    /// know in fewer than this many `cells`.
    pub fn spread(
        &mut self,
        (columns, survey): (&Columns, &Survey),
        count: usize,
        cells: usize,
    ) -> Result<Vec<usize>> {
        let mut numbers = Key(0).spread(count, survey.rows);
        let rare = survey.find(|column| column.present * (count as f64) < cells as f64);
        if rare.is_empty() || numbers.len() == survey.rows {
            return Ok(numbers);
        }
        let mut rare = Vec::from_iter(rare.into_iter().map(|j| {
            let known = (survey.columns[j].present * survey.rows as f64).round() as usize;
            (j, Picker::new(Key(0).spread(cells, known)))
        }));
        let mut first = 0;
        self.read(columns.len(), &mut |x| {
            for (j, picker) in &mut rare {
                let known = (0..x.rows()).filter(|&row| !columns[*j].is_gap(x.get(row, *j)));
                numbers.extend(known.filter(|_| picker.picks_next()).map(|row| first + row));
            }
            first += x.rows();
            Ok(Continue(()))
        })?;
        numbers.sort_unstable();
        numbers.dedup();
        Ok(numbers)
    }
}

/// Counts things as they pass, and picks those with some rising numbers.
pub(crate) struct Picker {
    numbers: std::iter::Peekable<std::vec::IntoIter<usize>>,
    pub passed: usize,
}

impl Picker {
    pub fn new(numbers: Vec<usize>) -> Self {
        Self { numbers: numbers.into_iter().peekable(), passed: 0 }
    }

    #[inline]
    pub fn picks_next(&mut self) -> bool {
        self.passed += 1;
        self.numbers.next_if_eq(&(self.passed - 1)).is_some()
    }
}

/// Up to this many `rows` of some `chunks`, in order, with one drawn from each of equal stretches. It
/// reads them twice. Use it for a pool of unlabelled rows, or for rows to validate or calibrate on.
///
/// ```
/// use layerwise::{ndarray::Array2, sample_rows};
///
/// let read = |part: usize| Ok::<_, std::io::Error>(Array2::from_elem((1000, 3), part as f32));
/// let pool: Array2<f32> = sample_rows(|| Ok((0..4).map(read)), 8)?;
/// assert_eq!(pool.column(0).to_vec(), [0.0, 0.0, 1.0, 1.0, 2.0, 2.0, 3.0, 3.0]);
/// # Ok::<(), layerwise::Error>(())
/// ```
///
/// # Errors
/// If `rows` is 0, or the source fails, is empty, has chunks of different widths or changes its shape.
pub fn sample_rows<T: Float>(mut chunks: impl Chunks, rows: usize) -> Result<Array2<T>> {
    check_option(rows > 0, "the number of rows", 0.0, "at least 1")?;
    let (mut source, mut window) = (Rows::Chunks(&mut chunks), Window::default());
    let shape = source.shape()?;
    let sample = window.fill(&mut source, shape, &Key(0).spread(rows, shape.0))?;
    Ok(with_view!(sample, x => x.mapv(|cell| T::narrow(cell.widen()))))
}
