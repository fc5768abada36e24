//! Imputation: a denoising autoencoder that fills the gaps in a row, and then improves on its own
//! guesses, pass after pass.

mod model;

use ndarray::{Array1, ArrayRef2, ArrayView2, Zip};

pub use self::model::ImputerModel;
use crate::autoencoder::reconstruction::{Output, check_size};
use crate::data::{Rows, Table, with_view};
use crate::error::check_columns;
use crate::model::{Architecture, Network, Refills};
use crate::objective::{Objective, Target};
use crate::training::{
    Dataset, Defaults, Problem, Setup, Trained, setup_options, steps_for, validation_option,
};
use crate::{Activation, Columns, Float, Noise, Result, Stage, Training};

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
        check_size(&[columns, hidden])?;
        let mut data = self.setup.prepare(Rows::Table(x), columns, None)?;
        let (low, high) = extremes(x, data.scaler.columns());
        let refills = model::refills(TRAINING_REFILLS, &data.scaler, &low, &high);
        let trainer = Trainer { output: Output::like(&data, Activation::Linear), refills, hidden };

        let is_small = (FEWEST_FOR_TRIALS..FEWEST_FOR_FREE.max(10 * columns)).contains(&rows);
        let regularisation = if is_small && training.chooses_its_budget() {
            trainer.best_regularisation(&mut data, training)?
        } else {
            FREE
        };
        let Trained { layers, history } = trainer.train(&mut data, regularisation, training)?;
        Ok(ImputerModel::new(Network::new(data.scaler, layers, vec![history]), low, high))
    }
}

/// How strongly the network is held back.
#[derive(Clone, Copy)]
struct Regularisation {
    activation: Activation,
    dropout: f64,
    noise: f64,
}

/// Best given enough rows, or few but clean ones.
const FREE: Regularisation =
    Regularisation { activation: Activation::Relu, dropout: 0.0, noise: 0.0 };
/// Best on few and noisy rows, where the free network learns the noise and overshoots.
const STRONG: Regularisation =
    Regularisation { activation: Activation::Tanh, dropout: 0.4, noise: 0.4 };

/// Between these numbers of rows, a trial on held-out rows decides between the two, unless the
/// caller has fixed the epochs.
const FEWEST_FOR_TRIALS: usize = 10;
const FEWEST_FOR_FREE: usize = 4000;

/// The most passes before a training step. Later ones change the guesses too little to matter.
const TRAINING_REFILLS: usize = 4;

/// Each row hides a random share of its cells, up to this.
const MOST_HIDDEN: f32 = 0.5;

struct Trainer {
    output: Output,
    refills: Refills,
    hidden: usize,
}

impl Trainer {
    fn best_regularisation(
        &self,
        data: &mut Dataset<'_>,
        training: &Training,
    ) -> Result<Regularisation> {
        let trial = if data.validation.is_some() {
            training.trial()
        } else {
            training.trial().hold_out(0.2)
        };
        let mut error = |regularisation: Regularisation| -> Result<Option<f64>> {
            Ok(self.train(data, regularisation, &trial)?.history.validation_errors.last().copied())
        };
        Ok(if error(STRONG)? < error(FREE)? { STRONG } else { FREE })
    }

    fn train(
        &self,
        data: &mut Dataset<'_>,
        regularisation: Regularisation,
        training: &Training,
    ) -> Result<Trained> {
        let (stage, rows) = (Stage::Layer(1), data.survey.rows);
        let layers = self.output.random_layers(
            self.hidden,
            regularisation.activation,
            training.stage_key(stage),
        );
        let corruption = data.corruption(&[Noise::Gaussian(regularisation.noise)])?;
        let target = Target::HiddenCells { most: MOST_HIDDEN, refills: self.refills.clone() };
        let problem = Problem {
            stage,
            architecture: Architecture::new(layers),
            objective: Objective::new(&data.scaler, corruption, target),
            baseline: self.output.baseline() * f64::from(MOST_HIDDEN) / 2.0,
            defaults: Defaults {
                steps: steps_for(rows.clamp(3000, 8000), rows),
                rate: 5e-3 * (256.0 / self.hidden as f64).min(1.0),
                dropout: regularisation.dropout,
                decoupled_decay: 0.1,
                ..Defaults::PLAIN
            },
        };
        problem.solve(data, training)
    }
}

/// Each column's lowest and highest value.
fn extremes(x: Table<'_>, columns: &Columns) -> (Vec<f64>, Vec<f64>) {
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
    let (mut low, mut high) = with_view!(x, x => of(x));
    for (j, column) in
        columns.iter().enumerate().filter(|(_, column)| !column.missing_codes().is_empty())
    {
        let cells = (0..x.rows()).map(|row| x.get(row, j)).filter(|&cell| !column.is_gap(cell));
        (low[j], high[j]) =
            cells.fold((f64::MAX, f64::MIN), |(low, high), cell| (cell.min(low), cell.max(high)));
    }
    (low, high)
}
