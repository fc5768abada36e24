//! Some rows on their way through the network and back.

use std::cell::RefCell;

use super::super::level::Dropout;
use super::super::local::Trace;
use super::super::weights::{Request, Scratch, panels};
use super::network::{Learner, Network};
use crate::kernels::noise::{self, Draw};
use crate::kernels::{Buffer, Left, Merge, Right, View, ViewMut, multiply, sums, winners};
use crate::objective::Code;

thread_local! {
    /// For products, and for their left side in `bf16`.
    static SCRATCH: RefCell<(Scratch, Buffer)> = const { RefCell::new((Scratch::empty(), Buffer::empty())) };
}

pub(super) struct Pass {
    pub rows: usize,
    /// The width, values and deltas of the inputs, and then of each layer's outputs.
    widths: Vec<usize>,
    values: Vec<Buffer>,
    deltas: Vec<Buffer>,
    /// What each local layer keeps of each row.
    kept: Vec<Buffer>,
    /// The penalties' share of the code's deltas.
    of_code: Buffer,
    /// Of each layer's weights and biases, laid out like them.
    pub gradients: Vec<[Buffer; 2]>,
}

/// What happens to the rows besides the layers.
#[derive(Clone, Copy, Default)]
pub(super) struct Treatment<'a> {
    pub dropout: Dropout,
    pub code: Code,
    /// If the code is to be penalised: each unit's mean in the batch, and each row's share of that.
    pub penalised: Option<(&'a [f32], f32)>,
}

/// What a backward pass is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    Weights,
    Inputs,
}

impl Pass {
    pub fn new(network: &Network) -> Self {
        let (layers, depth) =
            (network.layers.iter().map(|layer| &layer.packed), network.layers.len());
        let widths = layers
            .clone()
            .take(1)
            .map(|first| first.inputs())
            .chain(layers.map(|layer| layer.outputs()));
        let [values, deltas, kept] = [(); 3].map(|()| vec![Buffer::empty(); depth + 1]);
        let gradients = (0..depth).map(|index| network.sizes(index).map(Buffer::zeros)).collect();
        Self {
            rows: 0,
            widths: widths.collect(),
            values,
            deltas,
            kept,
            of_code: Buffer::empty(),
            gradients,
        }
    }

    /// The values and the deltas of a `level`.
    pub fn level(&mut self, level: usize) -> [ViewMut<'_>; 2] {
        [&mut self.values[level], &mut self.deltas[level]]
            .map(|cells| cells.dense(self.rows, self.widths[level]))
    }

    /// The inputs, and the last layer's values and deltas.
    pub fn ends(&mut self) -> [ViewMut<'_>; 3] {
        let last = self.widths.len() - 1;
        let (below, top) = self.values.split_at_mut(last);
        [(&mut below[0], 0), (&mut top[0], last), (&mut self.deltas[last], last)]
            .map(|(cells, level)| cells.dense(self.rows, self.widths[level]))
    }

    /// Takes the inputs through the first `depth` layers.
    pub fn forward(&mut self, network: &Network, depth: usize, treatment: Treatment<'_>) {
        for index in 0..depth {
            self.apply(network, index);
            let (layer, is_code) = (&network.layers[index].packed, index == treatment.code.layer);
            if let Some((means, share)) = treatment.penalised.filter(|_| is_code) {
                self.penalise(network, treatment.code, means, share);
            }
            let [mut outputs, _] = self.level(index + 1);
            SCRATCH.with_borrow_mut(|(scratch, _)| layer.keep_winners(outputs.view_mut(), scratch));
            if is_code && treatment.code.rivals() > 1 {
                winners::keep_in_columns(outputs.view_mut(), treatment.code.rivals());
            }
            if index + 1 < network.layers.len() {
                drop_out(outputs, index + 1, treatment.dropout);
            }
        }
    }

    /// Computes one layer's outputs.
    pub fn apply(&mut self, network: &Network, index: usize) {
        let (layer, (below, above)) =
            (&network.layers[index].packed, self.values.split_at_mut(index + 1));
        let inputs = below[index].dense(self.rows, layer.inputs()).into_view();
        let (mut outputs, mixed) =
            (above[0].dense(self.rows, layer.outputs()), network.mixed && layer.suits_bf16());
        SCRATCH.with_borrow_mut(|(scratch, paired)| {
            if let Some(windows) = &layer.windows {
                let mut kept = self.kept[index].dense(self.rows, windows.kept());
                for row in 0..self.rows {
                    windows.forward(
                        layer,
                        [outputs.row_mut(row), kept.row_mut(row)],
                        inputs.row(row),
                        mixed,
                        scratch,
                    );
                }
                return;
            }
            let (owner, transposed) = owner(network, index);
            let request = Request {
                transposed,
                bias: Some(&layer.bias),
                ..Request::plain(Left::prepare(inputs, mixed, paired))
            };
            network.layers[owner].packed.weights.multiply(outputs.view_mut(), request, scratch);
            layer.activation.apply(outputs);
        });
    }

    /// Notes the penalties' derivatives by the sums of the `code`, and adds those by its weights.
    fn penalise(&mut self, network: &Network, code: Code, means: &[f32], share: f32) {
        let layer = &network.layers[code.layer].packed;
        let (units, weights) = (layer.outputs(), &layer.weights);
        let [mut lengths, mut factors] = [(); 2].map(|()| Buffer::zeros(units));
        for own in panels(0..units).filter(|_| code.contraction != 0.0) {
            sums::column_products(
                &mut lengths[own.start..],
                weights.view(own.clone()),
                weights.view(own),
            );
        }
        let (outputs, mut of_sums) = (
            self.values[code.layer + 1].dense(self.rows, units),
            self.of_code.dense(self.rows, units),
        );
        for row in 0..self.rows {
            for (unit, (of_sum, &y)) in
                of_sums.row_mut(row).iter_mut().zip(outputs.row(row)).enumerate()
            {
                let mean = means.get(unit).copied().unwrap_or(0.0);
                let [by_sum, factor] = code.derivatives(layer.activation, y, mean, lengths[unit]);
                (*of_sum, factors[unit]) = (share * by_sum, factors[unit] + share * factor);
            }
        }
        for own in panels(0..units).filter(|_| code.contraction != 0.0) {
            let mut gradient =
                weights.shape.view_mut(&mut self.gradients[code.layer][0], own.clone());
            ndarray::Zip::from(gradient.array_mut())
                .and(weights.view(own.clone()).array())
                .and_broadcast(&factors[own])
                .for_each(|gradient, weight, factor| *gradient += factor * weight);
        }
    }

    /// From the last layer's deltas: adds to the gradients, or else finds the inputs' deltas.
    pub fn backward(&mut self, network: &Network, treatment: Treatment<'_>, wanted: Wanted) {
        let lowest = if wanted == Wanted::Weights { network.frozen } else { 0 };
        for index in (lowest..network.layers.len()).rev() {
            if index + 1 < network.layers.len() {
                self.chain(network, index, treatment);
            }
            self.propagate(
                network,
                index,
                wanted == Wanted::Weights,
                index > lowest || wanted == Wanted::Inputs,
            );
        }
    }

    /// Takes a hidden layer's deltas back through dropout, any competition and the activation.
    fn chain(
        &mut self,
        network: &Network,
        index: usize,
        Treatment { dropout, code, penalised }: Treatment<'_>,
    ) {
        let layer = &network.layers[index].packed;
        let [outputs, mut deltas] = [&mut self.values, &mut self.deltas]
            .map(|levels| levels[index + 1].dense(self.rows, layer.outputs()));
        if layer.windows.as_ref().is_none_or(|windows| windows.pools_sums()) {
            layer.activation.chain(deltas.view_mut(), outputs.view(), 1.0 - dropout.probability);
        }
        drop_out(deltas.view_mut(), index + 1, dropout);
        if layer.winners.is_some() || index == code.layer && code.rivals() > 1 {
            winners::silence_losers(deltas.view_mut(), outputs.view());
        }
        if index == code.layer && penalised.is_some() {
            deltas
                .flat_mut()
                .iter_mut()
                .zip(self.of_code.iter())
                .for_each(|(delta, more)| *delta += more);
        }
    }

    /// From a layer's deltas: adds to its gradients if it `learns`, and finds the deltas of its inputs
    /// if it `passes_on`.
    fn propagate(&mut self, network: &Network, index: usize, learns: bool, passes_on: bool) {
        let (Learner { packed: layer, by_unit, .. }, (below, above)) =
            (&network.layers[index], self.deltas.split_at_mut(index + 1));
        let (inputs, deltas) = (
            self.values[index].dense(self.rows, layer.inputs()).into_view(),
            above[0].dense(self.rows, layer.outputs()).into_view(),
        );
        let mut of_inputs =
            below[index].dense(if passes_on { self.rows } else { 0 }, layer.inputs());
        if let Some(windows) = &layer.windows {
            let kept = self.kept[index].dense(self.rows, windows.kept());
            for row in 0..self.rows {
                let trace =
                    Trace { image: inputs.row(row), kept: kept.row(row), deltas: deltas.row(row) };
                let of_layer = learns.then_some(&mut self.gradients[index]);
                windows.backward(
                    (layer, by_unit),
                    trace,
                    of_layer,
                    passes_on.then(|| of_inputs.row_mut(row)),
                );
            }
            return;
        }
        let ((owner, is_turned), mixed) =
            (owner(network, index), network.mixed && layer.suits_bf16());
        let weights = &network.layers[owner].packed.weights;
        SCRATCH.with_borrow_mut(|(scratch, paired)| {
            if passes_on {
                let request = Request {
                    transposed: !is_turned,
                    ..Request::plain(Left::prepare(deltas, mixed, paired))
                };
                weights.multiply(of_inputs, request, scratch);
            }
            if learns {
                let (left, right) = if is_turned { (deltas, inputs) } else { (inputs, deltas) };
                let left = Left::prepare_transposed(left, mixed, paired);
                for own in panels(0..right.columns()) {
                    add_product(
                        weights.shape.view_mut(&mut self.gradients[owner][0], own.clone()),
                        left,
                        right.select_columns(own),
                        scratch,
                    );
                }
                add_product(
                    self.gradients[index][1].dense(1, deltas.columns()),
                    Left::ones(self.rows),
                    deltas,
                    scratch,
                );
            }
        });
    }
}

/// The layer that holds a layer's weights, and whether it holds them transposed.
fn owner(network: &Network, index: usize) -> (usize, bool) {
    if network.tied { (0, index == 1) } else { (index, false) }
}

fn add_product(sums: ViewMut<'_>, left: Left<'_>, right: View<'_>, scratch: &mut Scratch) {
    let right = Right::prepare(right, &left, &mut scratch.right);
    multiply(sums, left, right, &[], Merge::Add, &mut scratch.prefetcher);
}

fn drop_out(signal: ViewMut<'_>, level: usize, dropout: Dropout) {
    if dropout.probability > 0.0 {
        let key = dropout.key.child(level as u64).skip(dropout.first_row);
        noise::draw(signal, 0, key, Draw::Mask(dropout.probability));
    }
}
