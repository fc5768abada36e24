//! Data that arrives in pieces.

use std::ops::{ControlFlow, Deref};

use ndarray::ArrayRef2;

use super::{Float, Table};
use crate::{Error, Result};

/// Rows that are read a chunk at a time, and can be read again.
///
/// Any closure that opens the data is one: it returns `Result<I, E>`, where `I` yields a
/// `Result<chunk, E>` for each chunk, and a chunk is an `Array2` or a view of `f32` or `f64`. Every
/// reading must give the same rows in the same order, which may be any. An error comes back as [`Error::Source`].
pub trait Chunks {
    /// Reads the chunks in order, until they end or `visit` breaks.
    #[doc(hidden)]
    fn read(&mut self, visit: &mut Visitor<'_>) -> Result<()>;

    /// Visits only the rows with these rising `numbers`, and returns the count of all rows.
    #[doc(hidden)]
    fn read_some(&mut self, mut numbers: &[usize], visit: &mut Visitor<'_>) -> Result<usize> {
        let mut first = 0;
        self.read(&mut |chunk| {
            crate::kernels::interrupt::check();
            let own;
            (own, numbers) =
                numbers.split_at(numbers.partition_point(|&row| row < first + chunk.rows()));
            for own in own.chunks(((1 << 17) / chunk.columns().max(1)).max(64)) {
                let rows = Vec::from_iter(own.iter().map(|row| row - first));
                if visit(chunk.copy_rows(&rows).table())?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            first += chunk.rows();
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(first)
    }
}

/// Rows in memory are one chunk.
impl Chunks for Table<'_> {
    fn read(&mut self, visit: &mut Visitor<'_>) -> Result<()> {
        visit(*self).map(drop)
    }
}

/// Sees each chunk of one reading.
pub type Visitor<'a> = dyn FnMut(Table<'_>) -> Result<ControlFlow<()>> + 'a;

impl<Open, Reading, Chunk, T, E> Chunks for Open
where
    Open: FnMut() -> Result<Reading, E>,
    Reading: IntoIterator<Item = Result<Chunk, E>>,
    Chunk: Deref<Target = ArrayRef2<T>>,
    T: Float,
    E: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    fn read(&mut self, visit: &mut Visitor<'_>) -> Result<()> {
        let failed = |error: E| Error::Source(error.into());
        for chunk in self().map_err(failed)? {
            if visit(T::table(chunk.map_err(failed)?.view()))?.is_break() {
                break;
            }
        }
        Ok(())
    }
}
