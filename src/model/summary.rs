//! The short descriptions that models display.

use std::fmt::{Formatter, Result};

use super::{Layer, Network, Sides};
use crate::data::findings::list;

/// A line on the network, one for each kind of notable column, and one for each stage of training.
pub(crate) fn network(
    f: &mut Formatter<'_>,
    name: &str,
    network: &Network,
    weights: usize,
) -> Result {
    let (scaler, chains) = (&network.scaler, network.chains());
    let size = |layer: &Layer, shape: [usize; 3], width: usize| {
        layer.local().map_or(width.to_string(), |_| Sides(&shape).to_string())
    };
    let (layers, first) = (chains[0].0, &chains[0].0[0]);
    write!(f, "{name} {}", size(first, first.input_shape(), scaler.len()))?;
    layers.iter().try_for_each(|layer| {
        write!(f, "-{}", size(layer, layer.output_shape(), layer.outputs()))
    })?;
    if chains.len() > 1 {
        write!(f, " in an ensemble of {}", chains.len())?;
    }
    write!(f, ": {weights} weights, scaling {:?}", scaler.rule)?;
    if let Some(encoding) = &scaler.encoding {
        write!(f, "\n  {} columns encoded as {} inputs", scaler.len(), scaler.width())?;
        let is_shared = |&j: &usize| {
            encoding.levels[j]
                .as_ref()
                .is_some_and(|levels| levels.slots.len() > levels.shares.len())
        };
        let shared =
            Vec::from_iter((0..scaler.len()).filter(is_shared).map(|j| scaler.columns().label(j)));
        list(f, "so many levels that the rarer ones share inputs", shared.into_iter())?;
    }
    scaler.findings.describe(f, "", scaler.columns())?;
    network.history.iter().try_for_each(|stage| write!(f, "\n  {stage}"))
}
