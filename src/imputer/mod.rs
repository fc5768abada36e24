//! Imputation: a denoising autoencoder that fills the gaps in a row, and then improves on its own
//! guesses, pass after pass.

pub(crate) mod model;

use ndarray::ArrayRef2;

pub use self::model::ImputerModel;
use crate::autoencoder::reconstruction::Output;
use crate::data::{Rows, Scaler, Table, with_view};
use crate::kernels::noise::{self, Draw};
use crate::kernels::{Buffer, sums};
use crate::network::{Architecture, Refills, check_widths};
use crate::training::{
    Batch, Job, Loaded, Loss, Recipe, Setup, Slice, Task, setup_options, validation_option,
};
use crate::{Activation, Float, Result, Stage, knob};

/// Learns to fill missing cells, marked by NaN, from rows that may have gaps themselves.
///
/// ```
/// use layerwise::{Imputer, ndarray::{Array2, array}};
///
/// // The second column is twice the first.
/// let x = Array2::from_shape_fn((200, 2), |(row, column)| (row * (column + 1)) as f64);
/// let filled = Imputer::new().fit(&x)?.impute(&array![[50.0, f64::NAN]])?;
/// assert_eq!(filled[[0, 0]], 50.0);
/// assert!((filled[[0, 1]] - 100.0).abs() < 15.0);
/// # Ok::<(), layerwise::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Imputer {
    hidden: Option<usize>,
    setup: Setup,
}

impl Default for Imputer {
    fn default() -> Self {
        Self { hidden: None, setup: Setup { allow_missing: Some(true), ..Setup::default() } }
    }
}

impl Imputer {
    /// An imputer that chooses its own width and budget.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of hidden units. The default is four for each column, from 256 to 2,048.
    pub fn hidden(self, units: usize) -> Self {
        Self { hidden: Some(units), ..self }
    }

    setup_options!();
    validation_option!();

    /// Trains on the rows of `x`. Missing cells are left out of the error.
    ///
    /// # Errors
    /// If an option is invalid, a cell is infinite, a column has no value at all, there are no
    /// rows, or training diverges.
    pub fn fit<T: Float>(&self, x: &ArrayRef2<T>) -> Result<ImputerModel> {
        self.train(Table::of(x))
    }

    fn train(&self, x: Table<'_>) -> Result<ImputerModel> {
        let (columns, key) = (x.columns(), self.setup.training.key());
        let hidden = self.hidden.unwrap_or(
            columns
                .saturating_mul(knob("imul", 4.) as usize)
                .clamp(knob("ihid", 256.) as usize, 2048),
        );
        check_widths(&[columns, hidden])?;
        let mut inputs = self.setup.prepare(Rows::Table(x), columns, None)?;
        let output = Output::like(&inputs, Activation::Linear);
        let task = HiddenCells { scaler: &output.scaler };
        let act = if knob("itanh", 0.) > 0. { Activation::Tanh } else { Activation::Relu };
        let mut layers = output.random_layers(hidden, act, key.child(0));
        if knob("ideep", 0.) > 0. {
            layers.insert(1, crate::Layer::random(hidden, hidden, act, 1.0, key.child(5)));
        }
        let (low, high) = extremes(x);
        let ranges = model::scaled_ranges(&inputs.scaler, &low, &high);
        let job = Job {
            stage: Stage::Layer(1),
            network: Architecture { layers, tied: false, frozen: 0, whole_output: false },
            loss: Loss::Squared,
            task: &task,
            validation_task: &task,
            pool: None,
            refills: Some(Refills { count: knob("iref", 4.) as usize, ranges: &ranges }),
            baseline: output.survey.baseline() * f64::from(MOST_HIDDEN) / 2.0,
            recipe: recipe(x.rows(), columns),
            key: key.child(1),
        };
        let trained = job.train(&mut inputs, &self.setup.training)?;
        Ok(ImputerModel {
            scaler: inputs.scaler,
            layers: trained.layers,
            low,
            high,
            history: vec![trained.history],
        })
    }
}

fn recipe(rows: usize, columns: usize) -> Recipe {
    let _ = columns;
    Recipe {
        batch_size: knob("ibatch", 64.) as usize,
        steps: knob("isteps", 3000.) as usize,
        rate: knob("irate", 5e-3),
        weight_decay: knob("iwd", 0.0) / rows as f64,
        dropout: knob("idrop", 0.0),
        ends_on_plateau: false,
    }
}

/// Each column's lowest and highest value.
fn extremes(x: Table<'_>) -> (Vec<f64>, Vec<f64>) {
    let (mut low, mut high) =
        (vec![f64::INFINITY; x.columns()], vec![f64::NEG_INFINITY; x.columns()]);
    with_view!(x, x => for row in x.rows() {
        for ((low, high), &cell) in low.iter_mut().zip(&mut high).zip(row) {
            (*low, *high) = (low.min(cell.into()), high.max(cell.into()));
        }
    });
    (low, high)
}

/// Each row hides a random share of its cells, up to this.
const MOST_HIDDEN: f32 = 0.5;

/// The input is a row with some cells hidden, and those cells are the target.
struct HiddenCells<'a> {
    scaler: &'a Scaler,
}

impl Task for HiddenCells<'_> {
    fn load(
        &self,
        batch: Batch<'_>,
        mut inputs: Slice<'_>,
        mut targets: Slice<'_>,
        scratch: &mut Buffer,
    ) -> Loaded {
        targets.gather(self.scaler, batch.x, batch.rows);
        sums::copy(inputs.cells.view_mut(), targets.cells.view());
        let g = knob("ig", 0.0) as f32;
        if g > 0.0 {
            noise::draw(
                inputs.cells.view_mut(),
                inputs.first_column,
                batch.key.child(2),
                Draw::Gaussian(g),
            );
        }
        let (most, vis) = (knob("imost", 0.5) as f32, knob("ivis", 0.0) as f32);
        let mut draws =
            scratch.shaped(batch.rows.len(), inputs.cells.columns(), inputs.cells.stride());
        noise::draw(draws.view_mut(), inputs.first_column, batch.key.child(0), Draw::Uniform);
        for row in 0..batch.rows.len() {
            let share = most * batch.key.child(1).child(row as u64).fraction();
            let cells = inputs.cells.row_mut(row).iter_mut().zip(targets.cells.row_mut(row));
            for ((input, target), &draw) in cells.zip(draws.row(row)) {
                *input = if draw < share { f32::NAN } else { *input };
                *target = if draw < share || draw > 1.0 - vis { *target } else { f32::NAN };
            }
        }
        Loaded::Both
    }
}
