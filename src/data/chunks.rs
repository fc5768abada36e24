//! Data that arrives in pieces.

use std::ops::{ControlFlow, Deref};

use ndarray::ArrayRef2;

use super::{Float, Table};
use crate::{Error, Result};

/// Rows that are read a chunk at a time, and can be read again.
///
/// Any closure that opens the data is one: it returns `Result<I, E>`, where `I` yields a
/// `Result<chunk, E>` for each chunk, and a chunk is an `Array2` or a view of `f32` or `f64`. Every
/// reading must give the same rows. An error comes back as [`Error::Source`].
pub trait Chunks {
    /// Reads the chunks in order, until they end or `visit` breaks.
    #[doc(hidden)]
    fn read(&mut self, visit: &mut Visitor<'_>) -> Result<()>;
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
