//! What training reports, as it goes and afterwards.

use std::fmt;

use crate::Stage;

/// What a callback is told after each epoch. Errors are as in [`History`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Epoch {
    /// What is being trained.
    pub stage: Stage,
    /// The epoch that has just ended, counted from 1 in each stage.
    pub epoch: usize,
    /// The epoch that this stage is expected to end with. A plateau or early stopping lowers it.
    pub epochs: usize,
    /// The mean error of the epoch's training rows.
    pub error: f64,
    /// The mean error of the validation rows, if there are any.
    pub validation_error: Option<f64>,
}

/// Why a stage ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// It ran all of its epochs.
    Completed,
    /// The error levelled off, so the rest of the default budget was shortened.
    Plateau,
    /// The error did not improve for [`patience`](crate::Training::patience) epochs.
    EarlyStopping,
    /// The callback asked for it, in this stage or an earlier one.
    Callback,
}

/// The record of one stage.
///
/// An error is the mean over rows of `Σᵢ (outputᵢ − targetᵢ)²` in scaled units, or of the
/// cross-entropy for a classifier. Penalties are not included. Training errors are taken while the
/// weights change, with any noise and dropout. Validation errors of autoencoders have the noise
/// too, the same in every epoch.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct History {
    /// What was trained.
    pub stage: Stage,
    /// The training error of each epoch.
    pub errors: Vec<f64>,
    /// The validation error after each epoch; empty without validation rows.
    pub validation_errors: Vec<f64>,
    /// The error of always predicting the mean. A stage that ends near it has learned nothing.
    pub baseline: f64,
    /// The epoch whose weights were kept: the best on the validation rows, or else the last.
    pub kept_epoch: usize,
    /// Why it ended.
    pub stop: Stop,
    /// For fine-tuning: the error of rows that did not train the network that predicted them, unless
    /// there were too few to hold any out, or the options left nothing to choose.
    pub held_out: Option<HeldOut>,
    /// For fine-tuning that was given unlabelled rows: whether it used them.
    pub used_pool: Option<bool>,
    /// For fine-tuning local layers: the most pixels that training shifted an image by.
    pub shifts: Option<usize>,
    /// For a sparse or contractive autoencoder: how many units of its code give the same for each of
    /// about 1,000 training rows or patches, to a thousandth of the widest unit's range.
    pub dead_units: Option<usize>,
    /// The name of the GPU that it ran on, if it did.
    pub adapter: Option<String>,
}

/// What cross-validation found. Errors are as in [`History`]. The same rows also chose the settings,
/// so with few of them the error is somewhat hopeful.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct HeldOut {
    /// The number of rows that were held out, in all folds together.
    pub rows: usize,
    /// Their mean error.
    pub error: f64,
    /// The error of predicting the mean for them.
    pub baseline: f64,
    /// The strength of the input noise that they chose, from 0 up.
    pub noise: f64,
}

impl History {
    pub(crate) fn new(stage: Stage, baseline: f64) -> Self {
        Self {
            stage,
            errors: Vec::new(),
            validation_errors: Vec::new(),
            baseline,
            kept_epoch: 0,
            stop: Stop::Completed,
            held_out: None,
            used_pool: None,
            shifts: None,
            dead_units: None,
            adapter: None,
        }
    }

    /// The training error of the epoch whose weights were kept, unless no epoch ran.
    pub fn error(&self) -> Option<f64> {
        self.errors.get(self.kept_epoch.checked_sub(1)?).copied()
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(error) = self.error() else { return write!(f, "{}: not trained", self.stage) };
        write!(f, "{}: error {error:.4} (the mean gives {:.4})", self.stage, self.baseline)?;
        if let Some(error) = self.validation_errors.get(self.kept_epoch - 1) {
            write!(f, ", validation {error:.4}")?;
        }
        let stop = match self.stop {
            Stop::Completed => "",
            Stop::Plateau => ", on a plateau",
            Stop::EarlyStopping => ", stopped early",
            Stop::Callback => ", stopped by the callback",
        };
        write!(f, " in epoch {} of {}{stop}", self.kept_epoch, self.errors.len())?;
        self.adapter.iter().try_for_each(|adapter| write!(f, ", on {adapter}"))?;
        self.dead_units.iter().try_for_each(|dead| write!(f, "; dead units: {dead}"))?;
        if let Some(HeldOut { rows, error, baseline, noise }) = self.held_out {
            write!(f, "\n  held-out error {error:.4} (the mean gives {baseline:.4})")?;
            write!(f, " on {rows} rows, which chose a noise of {noise}")?;
        }
        if let Some(pixels @ 1..) = self.shifts {
            write!(f, "\n  images were shifted by up to {pixels} pixel(s)")?;
        }
        match self.used_pool {
            Some(true) => f.write_str("\n  the pool of unlabelled rows was used"),
            Some(false) => {
                f.write_str("\n  the pool of unlabelled rows did not help, and was not used")
            }
            None => Ok(()),
        }
    }
}
