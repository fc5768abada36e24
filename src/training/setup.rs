//! What every trainer does before it trains: check the options and the rows, and fit the scaling.

use super::Training;
use crate::data::{Answers, Check, OwnedTable, Rows, Scaler, Survey, Table};
use crate::error::check_shape;
use crate::objective::Corruption;
use crate::{Columns, Error, Noise, Result, Scaling};

const WHAT: &str = "the training data";

/// The options that every network trainer has.
#[derive(Clone, Debug, Default)]
pub(crate) struct Setup {
    pub training: Training,
    pub columns: Option<Columns>,
    pub scaling: Option<Scaling>,
    pub allow_missing: Option<bool>,
    pub validation: Option<OwnedTable>,
    /// The channels of each pixel, if the rows are images.
    pub channels: Option<usize>,
}

/// Writes the setters of a trainer's `setup` field.
macro_rules! setup_options {
    () => {
        /// Sets the options that all trainers share.
        pub fn training(mut self, training: $crate::Training) -> Self {
            self.setup.training = training;
            self
        }

        /// Says what the columns are. Gaps are then allowed, a category is encoded inside the model, and
        /// the model keeps the names. Widths still count these columns, however they are encoded.
        pub fn columns(mut self, columns: &$crate::Columns) -> Self {
            self.setup.columns = Some(columns.clone());
            self
        }

        /// Sets how columns are scaled. The model keeps the scaling and applies it by itself.
        pub fn scaling(mut self, scaling: $crate::Scaling) -> Self {
            self.setup.scaling = Some(scaling);
            self
        }
    };
    (and missing cells) => {
        $crate::training::setup_options!();

        /// Lets NaN mark a missing cell, in training and in the model. Such a cell enters the
        /// network as 0 in scaled units, and is left out of every error.
        pub fn allow_missing(mut self, allow: bool) -> Self {
            self.setup.allow_missing = Some(allow);
            self
        }
    };
}
pub(crate) use setup_options;

/// Writes the setter for validation rows without labels.
macro_rules! validation_option {
    () => {
        /// Keeps a copy of these rows, measures the error on them after every epoch, and returns
        /// the weights that did best. [`Training::patience`](crate::Training::patience) stops early.
        pub fn validation<T: $crate::Float>(mut self, x: &ndarray::ArrayRef2<T>) -> Self {
            self.setup.validation = Some($crate::data::Table::of(x).to_owned());
            self
        }
    };
}
pub(crate) use validation_option;

/// Checked rows to train on, with their scaling.
pub(crate) struct Dataset<'a> {
    pub rows: Rows<'a>,
    pub scaler: Scaler,
    pub survey: Survey,
    pub answers: Answers<'a>,
    pub validation: Option<(Table<'a>, Answers<'a>)>,
    /// The most threads for passes over the rows outside training.
    pub threads: usize,
}

impl<'a> Dataset<'a> {
    fn new(
        rows: Rows<'a>,
        (scaler, survey): (Scaler, Survey),
        validation: Option<Table<'a>>,
        threads: usize,
    ) -> Self {
        let validation = validation.map(|x| (x, Answers::default()));
        Self { rows, scaler, survey, answers: Answers::default(), validation, threads }
    }

    /// A `count` of these same `rows`, in the same units. Their survey is that of the whole.
    pub fn part<'b>(&self, rows: Rows<'b>, count: usize) -> Dataset<'b> {
        let survey = Survey { rows: count, ..self.survey.clone() };
        Dataset::new(rows, (self.scaler.clone(), survey), None, self.threads)
    }

    /// Some `noises`, ready for these rows.
    pub fn corruption(&mut self, noises: &[Noise]) -> Result<Corruption> {
        Corruption::new(noises, &mut self.rows, &self.scaler, &self.survey)
    }

    /// A layer's outputs, which the next layer takes as they are.
    pub fn unscaled(
        mut rows: Rows<'a>,
        columns: usize,
        validation: Option<Table<'a>>,
        threads: usize,
    ) -> Result<Self> {
        let scaler = Scaler::identity(columns);
        let survey = Survey::take(&mut rows, &scaler, "a layer's outputs", threads)?;
        Ok(Self::new(rows, (scaler, survey), validation, threads))
    }
}

impl Setup {
    /// Checks the options of a stage that has some of its `own`.
    pub fn check(&self, own: &Training) -> Result<()> {
        let training = own.or(&self.training);
        if self.validation.is_some() && training.hold_out.is_some() {
            return Err(Error::Conflict("give validation rows or a share to hold out, not both"));
        }
        training.check()
    }

    /// Refuses to change the scaling of a model whose training is resumed.
    pub fn keep_scaling(&self, earlier: Option<&Scaler>) -> Result<()> {
        match (self.scaling, earlier) {
            (Some(rule), Some(earlier)) if rule != earlier.rule => {
                Err(Error::Conflict("a resumed model keeps its scaling"))
            }
            _ => Ok(()),
        }
    }

    /// Checks `rows`. They are scaled by `earlier`, the scaler of a model that training continues
    /// from, unless there is none or another rule was asked for.
    pub fn prepare<'a>(
        &'a self,
        mut rows: Rows<'a>,
        columns: usize,
        earlier: Option<&Scaler>,
    ) -> Result<Dataset<'a>> {
        self.check(&Training::new())?;
        let threads = self.training.thread_limit();
        let described = match (earlier.map(Scaler::columns), &self.columns) {
            (Some(earlier), Some(given)) if earlier != given => {
                return Err(Error::Conflict("a model that is trained further keeps its columns"));
            }
            (Some(columns), _) | (None, Some(columns)) => columns.clone(),
            (None, None) => Columns::unnamed(columns),
        };
        described.check()?;
        check_shape("described columns", columns, described.len())?;
        let allow_missing = self
            .allow_missing
            .unwrap_or(earlier.map_or(self.columns.is_some(), |scaler| scaler.allow_missing));
        if !allow_missing && described.iter().any(|column| !column.missing_codes().is_empty()) {
            return Err(Error::Conflict("a missing code marks a gap, but gaps are not allowed"));
        }
        let channels = earlier.map_or(self.channels, |scaler| scaler.channels);
        let check = Check { columns: &described, allow_missing, what: WHAT, threads, channels };
        let (scaler, survey) = match (earlier, self.scaling) {
            (None, rule) => rule.unwrap_or_default().fit(&mut rows, check)?,
            (Some(earlier), Some(rule)) if rule != earlier.rule => {
                earlier.replaced(rule, &mut rows, check)?
            }
            (Some(earlier), _) => earlier.continued(&mut rows, check)?,
        };
        let validation = self.validation.as_ref().map(OwnedTable::table);
        let baton = self.training.baton.as_ref();
        if let Some(validation) = validation {
            let what =
                if baton.is_some() { "the rows drawn from a part" } else { "the validation data" };
            Survey::take(&mut Rows::Table(validation), &scaler, what, threads)?;
        }
        let survey = Survey { rows: baton.map_or(survey.rows, |baton| baton.rows()), ..survey };
        Ok(Dataset::new(rows, (scaler, survey), validation, threads))
    }
}
