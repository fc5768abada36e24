//! Labelled rows that arrive in pieces.

use std::ops::Deref;

use ndarray::{ArrayRef1, ArrayRef2, Axis, Ix1};

use super::{Borrowed, Float, Table};
use crate::kernels::interrupt;
use crate::{Error, Result};

/// Rows with their answers, which are read a chunk at a time and can be read again.
///
/// Any closure that opens the data is one, as for [`Chunks`](crate::Chunks), if each chunk is a tuple
/// `(x, answers)` or `(x, answers, row_weights)` of arrays or views. Every reading must give the same
/// rows in the same order.
pub trait LabelledChunks {
    /// `ArrayRef1<usize>` for labels, and `ArrayRef2<f32>` or `ArrayRef2<f64>` for targets.
    type Answers: ?Sized;

    /// Reads the chunks in order.
    #[doc(hidden)]
    fn read(&mut self, visit: &mut LabelledVisitor<'_>) -> Result<()>;
}

/// Sees each chunk of one reading.
pub type LabelledVisitor<'a> = dyn FnMut(Labelled<'_>) -> Result<()> + 'a;

/// One chunk, without its number types.
#[derive(Clone, Copy)]
pub struct Labelled<'a> {
    pub x: Table<'a>,
    pub given: Given<'a>,
    /// One column.
    pub weights: Option<Table<'a>>,
}

/// Answers as the caller gives them.
#[derive(Clone, Copy, Debug)]
pub enum Given<'a> {
    Labels(Borrowed<'a, usize, Ix1>),
    Targets(Table<'a>),
}

/// An array of answers.
pub trait Answer {
    fn given(&self) -> Given<'_>;
}

impl Answer for ArrayRef1<usize> {
    fn given(&self) -> Given<'_> {
        Given::Labels(self.view())
    }
}

impl<T: Float> Answer for ArrayRef2<T> {
    fn given(&self) -> Given<'_> {
        Given::Targets(Table::of(self))
    }
}

/// A tuple that is a chunk.
pub trait Parts {
    type Answers: ?Sized;

    fn parts(&self) -> Labelled<'_>;
}

impl<X: Deref<Target = ArrayRef2<T>>, Y: Deref<Target: Answer>, T: Float> Parts for (X, Y) {
    type Answers = Y::Target;

    fn parts(&self) -> Labelled<'_> {
        Labelled { x: Table::of(&self.0), given: self.1.given(), weights: None }
    }
}

impl<X, Y, W, T: Float, U: Float> Parts for (X, Y, W)
where
    X: Deref<Target = ArrayRef2<T>>,
    Y: Deref<Target: Answer>,
    W: Deref<Target = ArrayRef1<U>>,
{
    type Answers = Y::Target;

    fn parts(&self) -> Labelled<'_> {
        let weights = Some(U::table(self.2.view().insert_axis(Axis(1))));
        Labelled { x: Table::of(&self.0), given: self.1.given(), weights }
    }
}

impl<Open, Reading, Chunk: Parts, E> LabelledChunks for Open
where
    Open: FnMut() -> Result<Reading, E>,
    Reading: IntoIterator<Item = Result<Chunk, E>>,
    E: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    type Answers = Chunk::Answers;

    fn read(&mut self, visit: &mut LabelledVisitor<'_>) -> Result<()> {
        let failed = |error: E| Error::Source(error.into());
        let mut chunks = self().map_err(failed)?.into_iter();
        chunks.try_for_each(|chunk| {
            interrupt::check();
            visit(chunk.map_err(failed)?.parts())
        })
    }
}
