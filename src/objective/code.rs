//! What is asked of an autoencoder's code `y = θ(s)`, besides that it rebuilds the row.

use crate::error::check_option;
use crate::{Activation, Error, Result};

/// What keeps most units of a code silent for any one row, so that each comes to stand for one thing.
/// The code may then be wider than the row.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Sparsity {
    /// Nothing.
    #[default]
    None,
    /// Adds `λ Σⱼ |yⱼ|` to a row's error. An untied decoder can evade it by growing, so tie the weights
    /// or decay them.
    L1(f64),
    /// Adds `weight × Σⱼ KL(target ‖ ρⱼ)` to a batch's mean error, where `ρⱼ` is unit j's mean output
    /// in the batch. The code must be logistic.
    Kl {
        /// The mean output that each unit should have, between 0 and 1.
        target: f64,
        /// How much that counts.
        weight: f64,
    },
    /// Each row keeps its k largest units, and the others give 0 (Makhzani and Frey, 2014).
    TopK(usize),
    /// Each unit keeps its largest output in every so many rows of a batch, and gives 0 for the others
    /// (Makhzani and Frey, 2015). Every unit then learns, however rare its pattern is.
    Lifetime(usize),
}

impl Sparsity {
    /// The activation that suits it, if it is any.
    pub(crate) fn activation(self) -> Option<Activation> {
        match self {
            Self::None => None,
            Self::Kl { .. } => Some(Activation::Logistic),
            _ => Some(Activation::Relu),
        }
    }
}

/// The demands on the outputs of one layer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Code {
    /// That layer, counted from 0.
    pub layer: usize,
    /// `TopK` is the layer's own business: see `Layer::winners`.
    pub sparsity: Sparsity,
    /// λ of `λ ‖∂y/∂x‖² = λ Σⱼ θ'(sⱼ)² Σᵢ Wᵢⱼ²` for each row (Rifai et al., 2011).
    pub contraction: f64,
}

impl Code {
    pub fn asks_anything(&self) -> bool {
        self.sparsity != Sparsity::None || self.contraction != 0.0
    }

    /// Refuses what a layer of this many `units` and this `activation` cannot do.
    pub fn check(&self, units: usize, activation: Activation) -> Result<()> {
        let check_weight = |name: &'static str, weight: f64| {
            check_option((0.0..=1e15).contains(&weight), name, weight, "from 0 to 1e15")
        };
        check_weight("the contractive penalty", self.contraction)?;
        match self.sparsity {
            Sparsity::None => Ok(()),
            Sparsity::L1(lambda) => check_weight("the L1 penalty", lambda),
            Sparsity::Kl { .. } if activation != Activation::Logistic => {
                Err(Error::Conflict("a KL penalty needs a logistic code"))
            }
            Sparsity::Kl { target, weight } => {
                let is_share = target > 0.0 && target < 1.0;
                check_option(is_share, "the KL penalty's target", target, "between 0 and 1")?;
                check_weight("the KL penalty's weight", weight)
            }
            Sparsity::TopK(k) => check_option(
                (1..=units).contains(&k),
                "the number of units that a row keeps",
                k as f64,
                "from 1 to the width of the code",
            ),
            Sparsity::Lifetime(rows) => check_option(
                rows > 0,
                "the number of rows that compete for a unit",
                0.0,
                "at least 1",
            ),
        }
    }

    pub fn winners(&self) -> Option<usize> {
        if let Sparsity::TopK(k) = self.sparsity { Some(k) } else { None }
    }

    /// The rows of a batch that compete for each unit: 1 if they do not.
    pub fn rivals(&self) -> usize {
        if let Sparsity::Lifetime(rows) = self.sparsity { rows } else { 1 }
    }

    /// Whether anything is added to the error.
    pub fn has_penalty(&self) -> bool {
        matches!(self.sparsity, Sparsity::L1(_) | Sparsity::Kl { .. }) || self.contraction != 0.0
    }

    pub fn needs_means(&self) -> bool {
        matches!(self.sparsity, Sparsity::Kl { .. })
    }

    /// For one row's output `y` of a unit: the penalties' derivative by the unit's sum, and the factor
    /// by which their derivative by each of its weights is that weight. `mean` is the unit's `ρ`, and
    /// `length` is its `Σᵢ Wᵢⱼ²`.
    #[inline(always)]
    pub fn derivatives(&self, activation: Activation, y: f32, mean: f32, length: f32) -> [f32; 2] {
        // θ'(s), and its own derivative by y.
        let (slope, bend) = match activation {
            Activation::Tanh => (1.0 - y * y, -2.0 * y),
            Activation::Logistic => (y * (1.0 - y), 1.0 - 2.0 * y),
            Activation::Relu => (f32::from(y > 0.0), 0.0),
            Activation::Linear => (1.0, 0.0),
        };
        let of_sparsity = match self.sparsity {
            Sparsity::L1(lambda) => (lambda as f32).copysign(y),
            Sparsity::Kl { target, weight } => {
                let mean = mean.clamp(1e-6, 1.0 - 1e-6);
                weight as f32 * (mean - target as f32) / (mean * (1.0 - mean))
            }
            _ => 0.0,
        };
        let of_slope = 2.0 * self.contraction as f32 * slope;
        [(of_sparsity + of_slope * bend * length) * slope, of_slope * slope]
    }
}
