//! The weights that all leaves read, and the optimiser's step on them.

use ndarray::Array2;

use super::super::forward::Packed;
use super::super::weights::panels;
use crate::Layer;
use crate::kernels::tree::Terms;
use crate::kernels::update::Update;
use crate::kernels::{Buffer, Runs, View, ViewMut, padded, threads, transpose};
use crate::model::Architecture;

/// The floats that a thread updates at a time.
const PIECE: usize = 8 << 10;

pub(super) struct Network {
    pub layers: Vec<Learner>,
    /// Whether the second layer uses the first one's weights, and has none of its own.
    pub tied: bool,
    pub frozen: usize,
    pub mixed: bool,
}

/// A layer in training.
pub(super) struct Learner {
    pub packed: Packed,
    /// A local layer's weights, in the layout of their gradient. These are the ones that are updated.
    pub by_unit: Buffer,
    /// Of the weights, and of the biases.
    moments: [Buffer; 2],
    /// The layer as it came, for all that is not a weight.
    given: Layer,
}

impl Network {
    /// With `moments` floats of state for each weight.
    pub fn new(
        Architecture { layers, tied, frozen }: Architecture,
        moments: usize,
        mixed: bool,
    ) -> Self {
        let mut network =
            Self { layers: layers.iter().map(Learner::new).collect(), tied, frozen, mixed };
        for index in 0..layers.len() {
            network.layers[index].moments =
                network.sizes(index).map(|size| Buffer::zeros(moments * size));
        }
        network
    }

    /// The floats in the gradients of a layer's weights and biases.
    pub fn sizes(&self, index: usize) -> [usize; 2] {
        let Learner { packed, by_unit, .. } = &self.layers[index];
        let weights = if packed.windows.is_some() { by_unit } else { &packed.weights.cells };
        match index {
            _ if index < self.frozen => [0, 0],
            1 if self.tied => [0, packed.bias.len()],
            _ => [weights.len(), packed.bias.len()],
        }
    }

    /// About the floats that a row needs on its way through and back.
    pub fn floats_of_row(&self) -> usize {
        let kept = |packed: &Packed| packed.windows.as_ref().map_or(0, |windows| windows.kept());
        self.layers.iter().map(|layer| 2 * layer.packed.inputs() + kept(&layer.packed)).sum()
    }

    pub fn layers(&self) -> Vec<Layer> {
        let mut layers =
            Vec::from_iter(self.layers.iter().map(|Learner { packed, given, .. }| {
                let mut weights = Array2::zeros(given.matrix().dim());
                packed.weights.assign_to(weights.view_mut());
                given.with_weights(weights).with_bias(packed.bias.iter().copied())
            }));
        if self.tied {
            layers[1] = layers[1].with_weights(layers[0].weights().reversed_axes());
        }
        layers
    }

    pub fn set_layers(&mut self, layers: &[Layer]) {
        for (own, layer) in self.layers.iter_mut().zip(layers) {
            *own = Learner { moments: std::mem::take(&mut own.moments), ..Learner::new(layer) };
        }
    }

    /// Moves each layer, by its `update`, against the sum of each leaf's `gradients` for it.
    pub fn descend(
        &mut self,
        gradients: &[&[[Buffer; 2]]],
        update: impl Fn(usize) -> Update,
        threads: usize,
    ) {
        let mut pieces = Vec::new();
        for (index, Learner { packed, by_unit, moments, .. }) in self.layers.iter_mut().enumerate()
        {
            let weights =
                if packed.windows.is_some() { by_unit } else { &mut packed.weights.cells };
            let of_weights = update(index);
            let parts = [
                (weights, of_weights),
                (&mut packed.bias, Update { penalties: None, ..of_weights }),
            ];
            for (part, ((cells, update), moments)) in parts.into_iter().zip(moments).enumerate() {
                let own =
                    cells.chunks_mut(PIECE).zip(moments.chunks_mut(update.rule.moments() * PIECE));
                pieces.extend(
                    own.enumerate().map(|(piece, own)| (own, update, [index, part, piece * PIECE])),
                );
            }
        }
        threads::for_each(
            threads,
            pieces.into_iter(),
            |((cells, moments), update, [index, part, start])| {
                update.apply(
                    cells,
                    moments,
                    &Terms::leaves(gradients.iter().map(|leaf| &leaf[index][part][start..])),
                );
            },
        );
        self.layers[self.frozen..].iter_mut().for_each(Learner::repack);
    }
}

impl Learner {
    fn new(layer: &Layer) -> Self {
        let (packed, mut by_unit) = (Packed::new(layer), Buffer::empty());
        if let Some(runs @ Runs { run, .. }) = packed.windows.as_ref().map(|windows| windows.runs) {
            by_unit = Buffer::zeros(layer.units() * runs.unit_stride());
            for ((cell, unit), &weight) in layer.matrix().indexed_iter() {
                by_unit[unit * runs.unit_stride() + cell / run * padded(run) + cell % run] = weight;
            }
        }
        Self { packed, by_unit, moments: Default::default(), given: layer.clone() }
    }

    /// Brings a local layer's packed weights up to date. Junk in the gradient has moved the padding of
    /// the others, which must be 0.
    fn repack(&mut self) {
        let Packed { weights, windows: Some(windows), tiles, .. } = &mut self.packed else {
            return;
        };
        let (Runs { lines, run, .. }, stride, shape) =
            (windows.runs, windows.runs.unit_stride(), weights.shape);
        for (line, units) in
            (0..lines).flat_map(|line| panels(0..shape.columns).map(move |units| (line, units)))
        {
            let cells = &mut self.by_unit[units.start * stride + line * padded(run)..];
            cells
                .chunks_mut(stride)
                .take(units.len())
                .for_each(|unit| unit[run..padded(run)].fill(0.0));
            let mut panel: ViewMut<'_> = shape.view_mut(&mut weights.cells, units.clone());
            transpose(
                panel.rows_mut(line * run..(line + 1) * run),
                View::new(cells, units.len(), run, stride),
            );
        }
        tiles.iter_mut().for_each(|tiles| tiles.update(weights));
    }
}
