//! Imputation: a denoising autoencoder that fills the gaps in a row, and then improves on its own
//! guesses, pass after pass.

pub(crate) mod model;

use ndarray::{Array1, ArrayRef2, ArrayView2, Zip};

pub use self::model::ImputerModel;
use crate::autoencoder::reconstruction::Output;
use crate::data::{Ranges, Rows, Scaler, Table, with_view};
use crate::error::check_columns;
use crate::kernels::noise::{self, Draw};
use crate::kernels::sums;
use crate::network::{Architecture, Refills, check_widths};
use crate::training::{
    Batch, Inputs, Job, Loaded, Loss, Recipe, Setup, Slice, Task, Trained, setup_options,
    steps_for, validation_option,
};
use crate::{Activation, Float, Result, Stage, Training};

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

    /// The number of hidden units. The default is four for each column but at most one for each row,
    /// and from 256 to 2,048.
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
        let (rows, columns, training) = (x.rows(), x.columns(), &self.setup.training);
        let hidden = self.hidden.unwrap_or(columns.saturating_mul(4).min(rows).clamp(256, 2048));
        check_columns(columns)?;
        check_widths(&[columns, hidden])?;
        let mut inputs = self.setup.prepare(Rows::Table(x), columns, None)?;
        let (low, high) = extremes(x);
        let ranges = model::scaled_ranges(&inputs.scaler, &low, &high);
        let trainer = Trainer { output: Output::like(&inputs, Activation::Linear), ranges, hidden };

        let is_small = (FEWEST_FOR_TRIALS..FEWEST_FOR_BOLD.max(10 * columns)).contains(&rows);
        let caution = if is_small && training.chooses_its_budget() {
            trainer.best_caution(&mut inputs, training)?
        } else {
            BOLD
        };
        let Trained { layers, history, .. } = trainer.train(&mut inputs, caution, training)?;
        Ok(ImputerModel { input: inputs.scaler, layers, low, high, history: vec![history] })
    }
}

/// How strongly the network is held back.
#[derive(Clone, Copy)]
struct Caution {
    activation: Activation,
    dropout: f64,
    noise: f32,
}

/// Best given enough rows, or few but clean ones.
const BOLD: Caution = Caution { activation: Activation::Relu, dropout: 0.0, noise: 0.0 };
/// Best on few and noisy rows, where the bold network learns the noise and overshoots.
const WARY: Caution = Caution { activation: Activation::Tanh, dropout: 0.4, noise: 0.4 };

/// Between these numbers of rows, a trial on held-out rows decides between the two, unless the
/// caller has fixed the epochs.
const FEWEST_FOR_TRIALS: usize = 10;
const FEWEST_FOR_BOLD: usize = 4000;

/// The most passes before a training step. Later ones change the guesses too little to matter.
const TRAINING_REFILLS: usize = 4;

struct Trainer {
    output: Output,
    ranges: Ranges,
    hidden: usize,
}

impl Trainer {
    fn best_caution(&self, inputs: &mut Inputs<'_>, training: &Training) -> Result<Caution> {
        let trial = if inputs.validation.is_some() {
            training.trial()
        } else {
            training.trial().hold_out(0.2)
        };
        let mut error = |caution: Caution| -> Result<Option<f64>> {
            Ok(self.train(inputs, caution, &trial)?.history.validation_errors.last().copied())
        };
        Ok(if error(WARY)? < error(BOLD)? { WARY } else { BOLD })
    }

    fn train(
        &self,
        inputs: &mut Inputs<'_>,
        caution: Caution,
        training: &Training,
    ) -> Result<Trained> {
        let (key, rows) = (training.key(), inputs.survey.rows);
        let task = HiddenCells { scaler: &self.output.scaler, noise: caution.noise };
        let layers = self.output.random_layers(self.hidden, caution.activation, key.child(0));
        let recipe = Recipe {
            steps: steps_for(rows.clamp(3000, 8000), rows),
            rate: 5e-3 * (256.0 / self.hidden as f64).min(1.0),
            dropout: caution.dropout,
            shrinkage: 0.1,
            ..Recipe::PLAIN
        };
        let job = Job {
            stage: Stage::Layer(1),
            network: Architecture { layers, tied: false, frozen: 0, whole_output: false },
            loss: Loss::Squared,
            task: &task,
            validation_task: &task,
            pool: None,
            refills: Some(Refills { count: TRAINING_REFILLS, ranges: &self.ranges }),
            baseline: self.output.survey.baseline() * f64::from(MOST_HIDDEN) / 2.0,
            recipe,
            key: key.child(1),
        };
        job.train(inputs, training)
    }
}

/// Each column's lowest and highest value.
fn extremes(x: Table<'_>) -> (Vec<f64>, Vec<f64>) {
    fn of<T: Float>(x: ArrayView2<'_, T>) -> (Vec<f64>, Vec<f64>) {
        let [mut low, mut high] =
            [T::infinity(), T::neg_infinity()].map(|far| Array1::from_elem(x.ncols(), far));
        for row in x.rows() {
            Zip::from(&mut low).and(&mut high).and(row).for_each(|low, high, &cell| {
                (*low, *high) = (
                    if cell < *low { cell } else { *low },
                    if cell > *high { cell } else { *high },
                );
            });
        }
        (low.mapv(T::widen).to_vec(), high.mapv(T::widen).to_vec())
    }
    with_view!(x, x => of(x))
}

/// Each row hides a random share of its cells, up to this.
const MOST_HIDDEN: f32 = 0.5;

/// The input is a row with some cells hidden, and those cells are the target.
struct HiddenCells<'a> {
    scaler: &'a Scaler,
    /// The deviation of Gaussian noise on the other cells.
    noise: f32,
}

impl Task for HiddenCells<'_> {
    fn load(&self, batch: Batch<'_>, mut inputs: Slice<'_>, mut targets: Slice<'_>) -> Loaded {
        targets.gather(self.scaler, batch.x, batch.rows);
        sums::copy(inputs.cells.view_mut(), targets.cells.view());
        if batch.is_training && self.noise > 0.0 {
            noise::draw(
                inputs.cells.view_mut(),
                inputs.first_column,
                batch.key.child(2),
                Draw::Gaussian(self.noise),
            );
        }
        let share = |row: usize| MOST_HIDDEN * batch.key.child(1).child(row as u64).fraction();
        noise::hide(inputs.cells, targets.cells, inputs.first_column, batch.key.child(0), share);
        Loaded::Both
    }
}
