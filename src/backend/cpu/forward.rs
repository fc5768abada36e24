//! Taking a block of scaled rows through finished layers.

use super::local::Windows;
use super::plan::suits_bf16;
use super::tiles::Tiles;
use super::weights::{Request, Scratch, Shape, Weights, panels};
use crate::kernels::{
    Buffer, LINE, Left, Merge, Right, View, ViewMut, multiply, padded, transpose, winners,
};
use crate::{Activation, Layer};

/// Work space that holds one level's values at a time.
pub(super) struct Block {
    pub current: Buffer,
    pub next: Buffer,
    pub scratch: Scratch,
    /// For the inputs in `bf16`.
    paired: Buffer,
}

impl Block {
    pub const fn empty() -> Self {
        Self {
            current: Buffer::empty(),
            next: Buffer::empty(),
            scratch: Scratch::empty(),
            paired: Buffer::empty(),
        }
    }

    /// Replaces the current values, which have the shape `from`, by values of the shape `to`.
    #[inline(always)]
    pub fn advance(
        &mut self,
        from: [usize; 2],
        to: [usize; 2],
        step: impl FnOnce(ViewMut<'_>, View<'_>, &mut Scratch),
    ) {
        let inputs = self.current.dense(from[0], from[1]).into_view();
        step(self.next.dense(to[0], to[1]), inputs, &mut self.scratch);
        std::mem::swap(&mut self.current, &mut self.next);
    }

    /// Takes the current `rows` through `layers`. From the layer numbered `turn` on, the block is
    /// held transposed, which changes no bit.
    pub fn pass(&mut self, layers: &[Packed], rows: usize, turn: usize, mixed: bool) {
        let (plain, turned) = layers.split_at(turn.min(layers.len()));
        for layer in plain {
            let inputs = self.current.dense(rows, layer.inputs()).into_view();
            let (mut outputs, scratch) =
                (self.next.dense(rows, layer.outputs()), &mut self.scratch);
            let mixed = mixed && layer.suits_bf16();
            if let Some(windows) = &layer.windows {
                (0..rows).for_each(|row| {
                    windows.forward(
                        layer,
                        [outputs.row_mut(row), &mut []],
                        inputs.row(row),
                        mixed,
                        scratch,
                    )
                });
            } else {
                layer.forward(outputs, Left::prepare(inputs, mixed, &mut self.paired), scratch);
            }
            std::mem::swap(&mut self.current, &mut self.next);
        }
        let (Some(first), Some(last)) = (turned.first(), turned.last()) else { return };
        self.advance([rows, first.inputs()], [first.inputs(), rows], |out, x, _| transpose(out, x));
        for layer in turned {
            self.advance(
                [layer.inputs(), rows],
                [layer.outputs(), rows],
                |out, inputs, scratch| {
                    layer.forward_turned(out, inputs, scratch);
                },
            );
        }
        self.advance([last.outputs(), rows], [rows, last.outputs()], |out, y, _| transpose(out, y));
    }
}

/// The layer from which a large block is best transposed. Vectors then lie across its rows, and
/// narrow layers waste no lanes on padding.
pub(super) fn best_turn(layers: &[Packed]) -> usize {
    // Costs are in multiply-adds of one float.
    let turning = |width: usize| 6 * padded(width);
    let cost = |layer: &Packed, lanes: usize| {
        let activation = if layer.activation == Activation::Linear { 3 } else { 16 };
        (layer.inputs() + activation) * lanes
    };
    let cost_of_turn = |&turn: &usize| {
        let (plain, turned) = layers.split_at(turn);
        let turns = turned
            .first()
            .zip(turned.last())
            .map(|(a, b)| turning(a.inputs()) + turning(b.outputs()));
        // Half a line is hardly quicker than a whole one.
        plain.iter().map(|layer| cost(layer, padded(layer.outputs()).max(LINE - 2))).sum::<usize>()
            + turned.iter().map(|layer| cost(layer, layer.outputs())).sum::<usize>()
            + turns.unwrap_or(0)
    };
    // A transposed block of a wider level would not stay in the cache.
    let is_narrow = |layer: &&Packed| {
        layer.inputs().max(layer.outputs()) <= 8 * LINE
            && layer.windows.is_none()
            && layer.winners.is_none()
    };
    let earliest = layers.len() - layers.iter().rev().take_while(is_narrow).count();
    (earliest..=layers.len()).rev().min_by_key(cost_of_turn).unwrap_or(layers.len())
}

/// A layer in the layout that products read.
pub(super) struct Packed {
    pub weights: Weights,
    pub bias: Buffer,
    pub activation: Activation,
    pub windows: Option<Windows>,
    pub tiles: Option<Tiles>,
    pub winners: Option<usize>,
    inputs: usize,
    outputs: usize,
}

impl Packed {
    pub fn new(layer: &Layer) -> Self {
        let (rows, columns) = layer.matrix().dim();
        let mut weights = Weights::zeros(Shape { rows, columns, padded_width: padded(columns) });
        weights.assign(layer.matrix());
        Self {
            tiles: layer.geometry.and_then(|geometry| Tiles::new(geometry, &weights)),
            weights,
            bias: Buffer::copied(layer.bias().iter().copied()),
            activation: layer.activation,
            windows: layer.geometry.map(Windows::new),
            winners: layer.winners,
            inputs: layer.inputs(),
            outputs: layer.outputs(),
        }
    }

    pub fn inputs(&self) -> usize {
        self.inputs
    }

    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// The multiply-adds for one row.
    pub fn work(&self) -> usize {
        let Shape { rows, columns, .. } = self.weights.shape;
        (rows + 1) * columns * self.windows.as_ref().map_or(1, Windows::places)
    }

    pub fn suits_bf16(&self) -> bool {
        suits_bf16(self.weights.shape.rows, self.weights.shape.columns)
    }

    pub fn keep_winners(&self, outputs: ViewMut<'_>, scratch: &mut Scratch) {
        if let Some(k) = self.winners {
            winners::keep_in_rows(outputs, k, &mut scratch.right);
        }
    }

    pub fn forward(&self, mut outputs: ViewMut<'_>, left: Left<'_>, scratch: &mut Scratch) {
        let request = Request { bias: Some(&self.bias), ..Request::plain(left) };
        self.weights.multiply(outputs.view_mut(), request, scratch);
        self.activation.apply(outputs.view_mut());
        self.keep_winners(outputs, scratch);
    }

    /// Like `forward`, with a row for each unit.
    fn forward_turned(&self, mut outputs: ViewMut<'_>, inputs: View<'_>, scratch: &mut Scratch) {
        for units in panels(0..self.outputs()) {
            let left = Left::transposed(self.weights.view(units.clone()));
            let (right, merge) = (
                Right::prepare(inputs, &left, &mut scratch.right),
                Merge::Raised(&self.bias[units.clone()]),
            );
            multiply(outputs.rows_mut(units), left, right, &[], merge, &mut scratch.prefetcher);
        }
        self.activation.apply(outputs);
    }
}
