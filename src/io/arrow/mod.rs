//! Tables as Arrow record batches. `docs/files.md` lists what each type becomes.
//!
//! `source` reduces Arrow's many types to numbers and text, `infer` says what kind of column an array
//! is, `read` gives its cells, and `write` is the way back.

mod infer;
mod read;
mod source;
mod write;

use std::borrow::Borrow;
use std::collections::HashMap;
use std::convert::Infallible;
use std::error::Error as StdError;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema};
use ndarray::{Array2, ArrayRef2, Axis};

use self::infer::Evidence;
use crate::error::{check_columns, check_shape};
use crate::kernels::memory::check_room;
use crate::{Column, ColumnFault, Columns, Error, Float, Result};

/// Columns that are read together, so that each cache line of the rows is written once.
const GROUP: usize = 8;

impl Columns {
    /// Describes every column of a `batch`, and reads it: `rows × columns`, with NaN for a gap.
    ///
    /// Integers become whole numbers. Floats and decimals become numbers, as do dates and times, in
    /// seconds. Text, booleans and dictionaries become categories, whose levels are sorted unless a
    /// dictionary gives their order. Names and text are trimmed, and blank text is a gap.
    ///
    /// ```
    /// use std::sync::Arc;
    ///
    /// use layerwise::arrow_array::{ArrayRef, Int32Array, RecordBatch, StringArray};
    /// use layerwise::{Columns, ndarray::array};
    ///
    /// let batch = RecordBatch::try_from_iter([
    ///     ("rooms", Arc::new(Int32Array::from(vec![2, 5])) as ArrayRef),
    ///     ("region", Arc::new(StringArray::from(vec!["south", "north"]))),
    /// ])?;
    /// let (columns, x) = Columns::from_arrow(&batch)?;
    /// assert_eq!(columns[1].levels(), ["north", "south"]);
    /// assert_eq!(x, array![[2.0, 1.0], [5.0, 0.0]]);
    /// assert_eq!(columns.read_arrow(&columns.to_arrow(&x)?)?, x);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If there are no columns. [`Error::Column`] if one has no name, a repeated name or an unsupported
    /// type, or is text that holds ids, or numbers mixed with the likes of "NA" and "1,5". A dictionary
    /// is a category whatever it holds.
    pub fn from_arrow(batch: &RecordBatch) -> Result<(Self, Array2<f64>)> {
        let columns = Self::from_arrow_chunks([Ok::<_, Infallible>(batch)])?;
        let x = columns.read_arrow(batch)?;
        Ok((columns, x))
    }

    /// Describes the columns of all `batches` together, one batch at a time. Then
    /// [`read_arrow`](Self::read_arrow) turns each into a chunk.
    ///
    /// A level may first appear in any batch. A column may have only gaps in some, or integers in some
    /// and floats in others. The first batch gives the names and their order.
    ///
    /// # Errors
    /// As for [`from_arrow`](Self::from_arrow), if a later batch lacks a column, or has levels where
    /// another has numbers, or [`Error::Source`] if one cannot be read.
    pub fn from_arrow_chunks<B: Borrow<RecordBatch>, E: Into<Box<dyn StdError + Send + Sync>>>(
        batches: impl IntoIterator<Item = Result<B, E>>,
    ) -> Result<Self> {
        let mut found = Inference::default();
        for batch in batches {
            found.add(batch.map_err(|error| Error::Source(error.into()))?.borrow())?;
        }
        found.columns()
    }

    /// Reads these columns from a `batch`, which may have them in any order, among others, and with
    /// other types than before: `rows × columns`, with NaN for a gap. A level that is not listed becomes
    /// the index after the last, which predictors treat as a gap. The columns of a model that was fitted
    /// without any have no names, and are matched by place.
    ///
    /// # Errors
    /// [`Error::Column`] if one is absent or repeated, has an unsupported type, or holds text where
    /// numbers belong or numbers where text does. If unnamed columns differ in number from the batch's.
    pub fn read_arrow(&self, batch: &RecordBatch) -> Result<Array2<f64>> {
        let arrays = self.find_in(batch)?;
        check_room(batch.num_rows().saturating_mul(self.len() * size_of::<f64>()))?;
        let mut x = Array2::zeros((batch.num_rows(), self.len()));
        let groups = self.chunks(GROUP).zip(arrays.chunks(GROUP));
        for (mut out, (columns, arrays)) in x.axis_chunks_iter_mut(Axis(1), GROUP).zip(groups) {
            let cells = (columns.iter().zip(arrays))
                .map(|(column, (name, array))| read::cells(column, array).map_err(about(name)));
            let cells: Vec<Vec<f64>> = cells.collect::<Result<_>>()?;
            for (row, mut out) in out.rows_mut().into_iter().enumerate() {
                out.iter_mut().zip(&cells).for_each(|(out, cells)| *out = cells[row]);
            }
        }
        Ok(x)
    }

    /// The rows of `x`, `rows × columns`, as a batch. Numbers keep their float type, whole numbers are
    /// rounded to `Int64`, and categories become dictionaries of text. Gaps, missing codes and levels
    /// that are not listed become nulls. A column without a name is called "column 3".
    ///
    /// # Errors
    /// If `x` has the wrong width, a category's cell is no index, or a whole number is beyond `i64`.
    pub fn to_arrow<T: Float>(&self, x: &ArrayRef2<T>) -> Result<RecordBatch> {
        check_shape("columns", self.len(), x.ncols())?;
        check_columns(self.len())?;
        self.check()?;
        let (mut fields, mut arrays) = (Vec::new(), Vec::new());
        for (j, column) in self.iter().enumerate() {
            let array =
                write::array(column, j, x.column(j)).map_err(|error| self.name_in(error))?;
            let name = if column.name().is_empty() { self.label(j) } else { column.name().into() };
            fields.push(Field::new(name, array.data_type().clone(), true));
            arrays.push(array);
        }
        Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).expect("the fields fit"))
    }

    /// The name and the array that each column has in a `batch`. Names may be padded there.
    fn find_in<'a>(&self, batch: &'a RecordBatch) -> Result<Vec<(&'a str, &'a ArrayRef)>> {
        let names = batch.schema_ref().fields().iter().map(|field| field.name().as_str());
        let all = Vec::from_iter(names.zip(batch.columns()));
        if self.is_unnamed() {
            return check_shape("columns", self.len(), all.len()).map(|()| all);
        }
        let mut by_name: HashMap<&str, Vec<_>> = HashMap::new();
        all.into_iter().for_each(|found| by_name.entry(found.0.trim()).or_default().push(found));
        let find = |name: &str| match by_name.get(name.trim()).map(Vec::as_slice) {
            Some(&[only]) => Ok(only),
            Some(_) => Err(about(name)(ColumnFault::Repeated)),
            None => Err(about(name)(ColumnFault::Absent)),
        };
        self.iter().map(|column| find(column.name())).collect()
    }
}

/// The first batch's names, and what all batches have shown of each column.
#[derive(Default)]
struct Inference(Vec<(String, Evidence)>);

impl Inference {
    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        check_columns(batch.num_columns())?;
        let mut arrays = Vec::from_iter(batch.columns());
        if self.0.is_empty() {
            let names = batch.schema_ref().fields().iter().map(|field| field.name().clone());
            self.0.extend(names.map(|name| (name, Evidence::default())));
        } else {
            let names = Columns::from_iter(self.0.iter().map(|(name, _)| Column::number(name)));
            arrays = names.find_in(batch)?.into_iter().map(|(_, array)| array).collect();
        }
        let mut columns = self.0.iter_mut().zip(arrays);
        columns.try_for_each(|((name, evidence), array)| evidence.add(array).map_err(about(name)))
    }

    fn columns(self) -> Result<Columns> {
        check_columns(self.0.len())?;
        let column =
            |(name, evidence): (String, Evidence)| evidence.column(&name).map_err(about(&name));
        let columns: Columns = self.0.into_iter().map(column).collect::<Result<_>>()?;
        columns.check().map(|()| columns)
    }
}

/// Names the column that has a fault.
fn about(name: &str) -> impl Fn(ColumnFault) -> Error {
    move |fault| Error::Column { name: name.into(), fault }
}
