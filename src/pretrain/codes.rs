//! The training rows as the layers so far see them.

use std::ops::ControlFlow;

use ndarray::Array2;

use crate::backend::{Compiled, Pipeline};
use crate::data::{Rows, Scaler, Table, Visitor};
use crate::model::{Network, Readout};
use crate::training::Dataset;
use crate::{Chunks, Layer, Result, Training};

pub(super) struct Codes<'a, 'b> {
    data: &'a mut Dataset<'b>,
    /// The codes of rows in memory, from the last call.
    held: Option<Array2<f32>>,
}

impl<'a, 'b> Codes<'a, 'b> {
    pub fn of(data: &'a mut Dataset<'b>) -> Self {
        Self { data, held: None }
    }

    /// Gives `work` the outputs of `layers`, which must be one more than in the last call.
    pub fn after<T>(
        &mut self,
        layers: &[Layer],
        training: &Training,
        work: impl FnOnce(&mut Dataset<'_>) -> Result<T>,
    ) -> Result<T> {
        let Some(last) = layers.last() else { return work(self.data) };
        let (scaler, threads) = (self.data.scaler.clone(), training.thread_limit());
        let network = Compiled::new(Network::new(scaler, layers.to_vec(), Vec::new()));
        let network = network.on(training.chosen_device())?;
        let pipeline = network.pipeline().threads(threads).mixed(training.is_mixed());
        let validation = self
            .data
            .validation
            .map(|(x, _)| pipeline.table::<f32>(x, Readout::Outputs))
            .transpose()?;

        let (unscaled, mut streamed) = (Scaler::identity(last.inputs()), None);
        let rows = match (&mut self.data.rows, self.held.take()) {
            (_, Some(earlier)) => {
                let codes = pipeline
                    .after(layers.len() - 1, &unscaled)
                    .table(Table::of(&earlier), Readout::Outputs)?;
                Rows::Table(Table::of(self.held.insert(codes)))
            }
            (Rows::Table(x), None) => {
                Rows::Table(Table::of(self.held.insert(pipeline.table(*x, Readout::Outputs)?)))
            }
            (rows, None) => Rows::Chunks(streamed.insert(Encoded {
                rows,
                columns: network.scaler.len(),
                pipeline,
            })),
        };
        work(&mut Dataset::unscaled(
            rows,
            last.outputs(),
            validation.as_ref().map(|x| Table::of(x)),
            threads,
        )?)
    }
}

/// The codes of chunked rows, computed anew in each reading.
struct Encoded<'a, 'b> {
    rows: &'a mut Rows<'b>,
    columns: usize,
    pipeline: Pipeline<'a>,
}

impl Chunks for Encoded<'_, '_> {
    fn read(&mut self, visit: &mut Visitor<'_>) -> Result<()> {
        self.rows.read(self.columns, &mut |chunk| encode(&self.pipeline, chunk, visit))
    }

    fn read_some(&mut self, numbers: &[usize], visit: &mut Visitor<'_>) -> Result<usize> {
        self.rows.read_some(numbers, &mut |rows| encode(&self.pipeline, rows, visit))
    }
}

/// Visits the codes of a `chunk`, a bounded number at a time.
fn encode(
    pipeline: &Pipeline<'_>,
    chunk: Table<'_>,
    visit: &mut Visitor<'_>,
) -> Result<ControlFlow<()>> {
    let at_once = ((1 << 20) / pipeline.outputs()).max(256);
    for first in (0..chunk.rows()).step_by(at_once) {
        let rows = chunk.select_rows(first..chunk.rows().min(first + at_once));
        let codes = pipeline
            .table::<f32>(rows, Readout::Outputs)
            .map_err(|error| error.after_rows(first))?;
        if visit(Table::of(&codes))?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}
