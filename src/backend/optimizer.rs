//! Optimisers, and how their rate changes over a run.

use super::Gating;
use crate::Result;
use crate::error::{check_option, check_probability};

/// How a gradient becomes a step. The gradient is that of a batch's mean error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Optimizer {
    pub(crate) rate: f64,
    pub(super) momentum: f64,
    /// Adam's β₂, or `None` for SGD.
    pub(super) beta2: Option<f64>,
}

impl Optimizer {
    /// Adam with β₁ = 0.9, β₂ = 0.999 and ε = 1e-8, whose square is added under the root. The rate
    /// is constant unless a [`schedule`](crate::Training::schedule) is set.
    pub fn adam(rate: f64) -> Self {
        Self { rate, momentum: 0.9, beta2: Some(0.999) }
    }

    /// Stochastic gradient descent: `velocity = momentum × velocity + gradient`, then
    /// `weights −= rate × velocity`. The momentum is 0 unless set.
    pub fn sgd(rate: f64) -> Self {
        Self { rate, momentum: 0.0, beta2: None }
    }

    /// Sets SGD's momentum or Adam's β₁: at least 0 and below 1.
    #[must_use]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// Adam with a shorter memory, which follows the shrinking gradients of a short run.
    pub(crate) fn quick_adam(rate: f64) -> Self {
        Self { beta2: Some(0.99), ..Self::adam(rate) }
    }

    pub(crate) fn check(self) -> Result<()> {
        let is_valid = self.rate > 0.0 && self.rate.is_finite();
        check_option(is_valid, "the learning rate", self.rate, "positive and finite")?;
        check_probability("the momentum", self.momentum)
    }
}

/// Gradient descent, with nothing left to choose.
pub(crate) struct Descent {
    pub batch_size: usize,
    pub optimizer: Optimizer,
    pub schedule: Schedule,
    /// What each layer's rate is multiplied by.
    pub layer_rates: Vec<f64>,
    /// As in AdamW: each step takes `rate × decoupled_decay` of a weight off it.
    pub decoupled_decay: f64,
    pub gating: Option<Gating>,
}

impl Descent {
    /// The rate of a `layer`, when a share `progress` of the stage is done.
    #[inline]
    pub fn rate(&self, layer: usize, progress: f64) -> f64 {
        self.optimizer.rate * self.schedule.factor(progress) * self.layer_rates[layer]
    }
}

/// How the learning rate changes over a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Schedule {
    /// The optimiser's rate throughout.
    Constant,
    /// Rises over the first 5% of the steps, then falls to 0 along a straight line.
    Linear,
    /// Rises over the first 5% of the steps, then falls to 0 along half a cosine.
    Cosine,
}

impl Schedule {
    /// The share of the full rate, when a share `progress` of the stage is done.
    pub(super) fn factor(self, progress: f64) -> f64 {
        const WARM_UP: f64 = 0.05;
        let left = ((1.0 - progress) / (1.0 - WARM_UP)).max(0.0);
        match self {
            Self::Constant => 1.0,
            _ if progress < WARM_UP => progress / WARM_UP,
            Self::Linear => left,
            Self::Cosine => 0.5 - 0.5 * (std::f64::consts::PI * left).cos(),
        }
    }
}
