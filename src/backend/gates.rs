//! A learned gate on each column, which lets a network turn to the few columns that matter much faster
//! than its weights can. Its ramps have a second gate. An input is multiplied by `g = eᵃ`, and `a` follows
//! `∂E/∂a = Σ (input × ∂E/∂input) + penalty × g` with Adam. Gates end up inside the first layer.

use crate::Layer;
use crate::data::{Encoding, Scaler};

/// Adam's β₁ and β₂.
pub(super) const BETAS: [f32; 2] = [0.9, 0.99];
/// The largest size of `a`.
pub(super) const LIMIT: f32 = 8.0;

/// How gates learn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Gating {
    pub rate: f64,
    /// λ of `λ Σ g`.
    pub penalty: f64,
}

pub(super) struct Gates {
    pub gating: Gating,
    /// The gate of each input.
    pub sources: Vec<usize>,
    gates: Vec<Gate>,
    /// Each input's gate.
    pub factors: Vec<f32>,
    steps: i32,
}

#[derive(Clone, Copy, Default)]
struct Gate {
    log: f32,
    value: f32,
    gradient: f32,
    moments: [f32; 2],
}

impl Gates {
    /// Open gates.
    pub fn new(gating: Gating, scaler: &Scaler) -> Self {
        let mut sources = scaler
            .encoding
            .as_ref()
            .map_or_else(|| Vec::from_iter(0..scaler.len()), Encoding::sources);
        sources[scaler.rebuilt()..].iter_mut().for_each(|source| *source += scaler.len());
        let gates = vec![
            Gate { value: 1.0, ..Gate::default() };
            sources.iter().max().map_or(0, |last| last + 1)
        ];
        Self { gating, factors: vec![1.0; sources.len()], sources, gates, steps: 0 }
    }

    /// Adds each input's `Σ (input × ∂E/∂input)` over some rows to the gradient.
    pub fn accumulate(&mut self, sums: &[f32]) {
        self.sources.iter().zip(sums).for_each(|(&gate, sum)| self.gates[gate].gradient += sum);
    }

    /// Takes a step, at this share of the full rate.
    pub fn descend(&mut self, share: f64) {
        self.steps = self.steps.saturating_add(1);
        let (rate, [first, second]) =
            ((share * self.gating.rate) as f32, BETAS.map(|beta| 1.0 - beta.powi(self.steps)));
        for Gate { log, value, gradient, moments: [m, v] } in &mut self.gates {
            let g = std::mem::take(gradient) + self.gating.penalty as f32 * *value;
            (*m, *v) =
                (BETAS[0] * *m + (1.0 - BETAS[0]) * g, BETAS[1] * *v + (1.0 - BETAS[1]) * g * g);
            *log = (*log - rate * *m / first / (*v / second + 1e-16).sqrt()).clamp(-LIMIT, LIMIT);
            *value = log.exp();
        }
        self.factors
            .iter_mut()
            .zip(&self.sources)
            .for_each(|(factor, &gate)| *factor = self.gates[gate].value);
    }

    /// The same network without gates.
    pub fn fold_into(&self, layers: &mut [Layer]) {
        layers[0] = layers[0].clone().with_inputs_scaled(&self.factors);
    }

    /// Opens every gate again, for weights that have them inside.
    pub fn reopen(&mut self) {
        self.gates.iter_mut().for_each(|gate| (gate.log, gate.value) = (0.0, 1.0));
        self.factors.fill(1.0);
    }
}
