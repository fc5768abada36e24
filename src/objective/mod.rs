//! What training minimises, as plain data. For a batch of B rows `x` and a network `g`:
//!
//! ```text
//! E = (1/B) Σ weight × loss(g(shift(encode(corrupt(scale(x))))), target(x))  +  penalties  +  consistency
//! ```
//!
//! `backend/reference.rs` computes the gradient of each term.

mod code;
mod consistency;
mod noise;
mod shift;
mod teacher;

pub(crate) use code::Code;
pub use code::Sparsity;
pub(crate) use consistency::{Consistency, Strength};
pub(crate) use noise::Corruption;
pub use noise::Noise;
pub(crate) use shift::Shift;
pub(crate) use teacher::Teacher;

use crate::data::{Encoding, Scaler};
use crate::model::Refills;

pub(crate) struct Objective<'a> {
    /// From the caller's rows to the network's inputs. A gap enters as 0.
    pub scaler: Scaler,
    pub corruption: Corruption,
    pub target: Target,
    /// How many times an autoencoder's loss counts a cell that noise has changed (Vincent et al., 2010).
    pub emphasis: f32,
    pub regularisers: Regularisers,
    pub code: Code,
    /// What moves each training image, labelled or not.
    pub shift: Option<Shift>,
    pub consistency: Option<Consistency<'a>>,
}

/// What the outputs `y` should be, and the loss that says how far off they are.
///
/// The squared error is `Σᵢ (yᵢ − tᵢ)²`, without the gaps in `t`. An output that is not linear is
/// trained on the loss that matches it, such as cross-entropy for the logistic, whose derivative by
/// the output's sum is `y − t`. A category is rebuilt under a softmax, on twice its cross-entropy, whose
/// derivative is `2(y − t)` as a number's is. For both, the squared error is still what is reported.
#[derive(Clone)]
pub(crate) enum Target {
    /// The clean row in these units, on squared error: an autoencoder.
    Row(Scaler),
    /// The row's own hidden cells, on squared error. Each row hides a random share of its cells, up
    /// to `most`, and a training step first refills them a random number of times.
    HiddenCells { most: f32, refills: Refills },
    /// The row's values in these units, on squared error.
    Values(Scaler),
    /// The row's label `c`, on the cross-entropy `−ln softmax(y)[c]`.
    Label { classes: usize },
}

/// What holds the weights back. Biases are not penalised.
#[derive(Clone, Copy, Default)]
pub(crate) struct Regularisers {
    /// λ of the weight decay `λ Σ w²`.
    pub decay: f32,
    /// λ of the weight elimination `λ Σ w² / (1 + w²)`.
    pub elimination: f32,
    /// The probability p that a hidden unit gives 0 in training. The others are divided by 1 − p.
    pub dropout: f32,
}

impl Objective<'_> {
    /// The loss alone.
    pub fn new(scaler: &Scaler, corruption: Corruption, target: Target) -> Self {
        let (scaler, regularisers) = (scaler.clone(), Regularisers::default());
        let (code, shift, consistency) = Default::default();
        Self { scaler, corruption, target, emphasis: 1.0, regularisers, code, shift, consistency }
    }

    /// Whether the inputs are corrupted. A denoising autoencoder is also validated on undoing noise.
    pub fn corrupts(&self, is_training: bool) -> bool {
        !self.corruption.noises.is_empty() && (is_training || matches!(self.target, Target::Row(_)))
    }

    /// The encoding whose categories the outputs rebuild, if they do.
    pub fn rebuilt(&self) -> Option<&Encoding> {
        self.scaler
            .encoding
            .as_ref()
            .filter(|_| matches!(self.target, Target::Row(_) | Target::HiddenCells { .. }))
    }

    pub fn refills(&self) -> Option<&Refills> {
        if let Target::HiddenCells { refills, .. } = &self.target { Some(refills) } else { None }
    }
}
