//! One thread's part of a network in training, and the passes through it.

use std::ops::Range;

use super::learning::Trainee;
use super::weights::{Request, Scratch, Shape, Weights};
use super::{Crossing, Dropout, Layer, Level, Pass, Plan, Route, Split};
use crate::data::{Table, with_view};
use crate::kernels::affine::Pick;
use crate::kernels::{Buffer, Left, Matrix, View, ViewMut, sums};

/// A shard's block of one layer.
pub(super) struct Part {
    rows: Range<usize>,
    columns: Range<usize>,
    /// Those rows and columns of the weights; none in a layer that is tied to another.
    pub block: Trainee,
    /// One row, for the shard's own outputs.
    pub bias: Trainee,
    /// All units of the side that is not cut, if it is split: input values, or output deltas.
    pub gathered: Matrix,
}

/// Where the leaves of a level meet.
struct Cuts {
    /// Among the shard's own units, counted from their first.
    own: Vec<usize>,
    all: Vec<usize>,
}

pub(crate) struct Shard<'a> {
    pub plan: &'a Plan,
    pub index: usize,
    pub levels: Vec<Level>,
    pub(super) parts: Vec<Part>,
    cuts: Vec<Cuts>,
    pub(super) scratch: Scratch,
    pub(super) paired: Buffer,
}

impl<'a> Shard<'a> {
    /// Takes shard number `index` of `layers`, with `moments` floats of state for each weight.
    pub fn new(plan: &'a Plan, index: usize, layers: &[Layer], moments: usize) -> Self {
        let cuts = plan.levels.iter().map(|split| Cuts {
            own: split.cuts(split.leaves_of(index)),
            all: split.cuts(0..split.leaves),
        });
        let part = |(number, layer)| Part::new(plan, index, number, layer, moments);
        Self {
            plan,
            index,
            levels: (0..=layers.len()).map(|level| Level::new(plan, index, level)).collect(),
            parts: layers.iter().enumerate().map(part).collect(),
            cuts: cuts.collect(),
            scratch: Scratch::empty(),
            paired: Buffer::empty(),
        }
    }

    /// Puts the shards' weights together again.
    pub fn assemble(plan: &Plan, shards: &[&Self]) -> Vec<Layer> {
        let mut layers: Vec<Layer> = Vec::new();
        for (number, ends) in plan.levels.windows(2).enumerate() {
            let activation = plan.layers[number].activation;
            let mut layer = match layers.first().filter(|_| plan.tied) {
                Some(encoder) => encoder.transposed(activation),
                None => Layer::zeros(ends[0].width, ends[1].width, activation),
            };
            for shard in &shards[..ends[0].owners.max(ends[1].owners)] {
                let Part { rows, columns, block, bias, .. } = &shard.parts[number];
                let (corner, size) = ([rows.start, columns.start], [rows.len(), columns.len()]);
                layer.weights.copy(corner, &block.weights, [0, 0], size);
                let units = shard.levels[number + 1].units.clone();
                layer.bias[units.clone()].copy_from_slice(&bias.weights.cells[..units.len()]);
            }
            layers.push(layer);
        }
        layers
    }

    /// This shard's inputs and outputs.
    pub fn ends(&mut self) -> (&mut Level, &mut Level) {
        let [input, .., output] = &mut self.levels[..] else { unreachable!("there is a layer") };
        (input, output)
    }

    /// Names the rows of `x` that will be loaded next, so that products can fetch them.
    pub fn expect_rows(&mut self, x: Table<'_>, rows: &[u32]) {
        let columns = self.levels[0].units.clone();
        with_view!(x, x => self.scratch.ahead.expect_rows(x, Pick::Listed(rows), columns));
    }

    /// Likewise for the mail that [`Shard::receive`] will read from the `coming` inboxes.
    pub fn expect_mail(&mut self, pass: Pass, layer: usize, rows: usize, coming: &[*const f32]) {
        let Route { from, to, crossing } = self.plan.route(pass, layer);
        let (source, own) = (&self.plan.levels[from], &self.levels[to].units);
        for owner in (0..source.owners).filter(|&owner| owner != self.index) {
            let (first, padded_width) = match crossing {
                Crossing::Summed => (own.start, self.plan.levels[to].padded_width(own.len())),
                _ => (0, source.padded_width(source.units_of(owner).len())),
            };
            self.scratch
                .ahead
                .expect_first(coming[owner].wrapping_add(rows * first), rows * padded_width);
        }
    }

    /// Likewise for the `outbox` that the next message will be written to.
    pub fn expect_to_send(&mut self, outbox: &[f32]) {
        self.scratch.ahead.claim(outbox);
    }

    /// The part that holds a layer's weights, and whether a pass reads them transposed.
    #[inline]
    fn holder(&self, pass: Pass, layer: usize) -> (usize, bool) {
        let is_borrowed = self.plan.tied && layer == 1;
        (if is_borrowed { 0 } else { layer }, (pass == Pass::Forward) == is_borrowed)
    }

    /// The first half of a pass that is not local: everything that needs only this shard's units.
    pub fn send(&mut self, pass: Pass, layer: usize, rows: usize, outbox: &mut [f32]) {
        let Route { from, to, crossing } = self.plan.route(pass, layer);
        if self.levels[from].units.is_empty() {
            return;
        }
        let own = self.levels[from].signal(pass).top(rows);
        if crossing == Crossing::Gathered {
            return sums::copy(ViewMut::new(outbox, rows, own.columns(), own.padded_width()), own);
        }
        // One contiguous block of partial sums for each owner of the destination, our own last.
        let (split, (holder, transposed)) = (&self.plan.levels[to], self.holder(pass, layer));
        let left = Left::prepare(own, self.plan.layers[layer].is_mixed, &mut self.paired);
        for owner in (1..=split.owners).map(|step| (self.index + step) & (split.owners - 1)) {
            let (units, cuts) = (split.units_of(owner), &self.cuts[from].own);
            let cells = &mut outbox[rows * units.start..];
            let out = ViewMut::new(cells, rows, units.len(), split.padded_width(units.len()));
            let request = Request { left, transposed, first: units.start, cuts, bias: None };
            self.parts[holder].block.weights.multiply(out, request, &mut self.scratch);
        }
    }

    /// Completes this shard's units of a pass's destination.
    pub fn receive(
        &mut self,
        pass: Pass,
        layer: usize,
        rows: usize,
        dropout: Dropout,
        inboxes: &[Buffer],
    ) {
        let Route { from, to, crossing } = self.plan.route(pass, layer);
        if self.levels[to].units.is_empty() {
            return;
        }
        let (split, (holder, transposed)) = (&self.plan.levels[from], self.holder(pass, layer));
        if crossing == Crossing::Gathered {
            self.parts[layer].gather(split, rows, inboxes);
        }
        let [source, destination] = self.levels.get_disjoint_mut([from, to]).expect("two levels");
        let (part, is_mixed) = (&self.parts[layer], self.plan.layers[layer].is_mixed);
        let (out, bias) = match pass {
            Pass::Forward => (destination.values.top_mut(rows), Some(&part.bias.weights.cells[..])),
            Pass::Backward => (destination.deltas.top_mut(rows), None),
            Pass::DeltasOnly => return,
        };
        if crossing == Crossing::Summed {
            let start = rows * destination.units.start;
            let letters =
                sums::Parts::new(inboxes[..split.owners].iter().map(|inbox| &inbox[start..]));
            sums::tree_sum(out, &letters, bias);
        } else {
            let whole = if split.is_shared() { source.signal(pass) } else { &part.gathered };
            let left = Left::prepare(whole.top(rows), is_mixed, &mut self.paired);
            let cuts = if self.plan.has_tree(from, to) { &self.cuts[from].all[..] } else { &[] };
            let request = Request { left, transposed, first: 0, cuts, bias };
            self.parts[holder].block.weights.multiply(out, request, &mut self.scratch);
        }
        destination.activate(self.plan, to, pass, rows, dropout);
    }
}

impl Part {
    /// Joins the units of a `split` level that its owners have sent.
    fn gather(&mut self, split: &Split, rows: usize, inboxes: &[Buffer]) {
        for (owner, inbox) in inboxes[..split.owners].iter().enumerate() {
            let units = split.units_of(owner);
            let sent = View::new(inbox, rows, units.len(), split.padded_width(units.len()));
            sums::copy(self.gathered.block_mut(0..rows, units), sent);
        }
    }

    fn new(plan: &Plan, shard: usize, number: usize, layer: &Layer, moments: usize) -> Self {
        let (inputs, outputs) = (&plan.levels[number], &plan.levels[number + 1]);
        let (rows, columns, whole) = match plan.is_cut_by_inputs(number) {
            true => (inputs.units_of(shard), 0..outputs.width, outputs),
            false => (0..inputs.width, outputs.units_of(shard), inputs),
        };
        let is_idle = rows.is_empty() || columns.is_empty();
        let (rows, columns) =
            if is_idle || plan.tied && number == 1 { (0..0, 0..0) } else { (rows, columns) };
        let (corner, size) = ([rows.start, columns.start], [rows.len(), columns.len()]);
        let padded_width = outputs.padded_width(outputs.width);
        let mut weights = Weights::zeros(Shape { rows: size[0], columns: size[1], padded_width });
        weights.copy([0, 0], &layer.weights, corner, size);

        let own = &layer.bias[outputs.units_of(shard)];
        let mut bias = Weights::zeros(Shape { rows: 1, columns: own.len(), padded_width });
        bias.cells[..own.len()].copy_from_slice(own);

        let (moments, gradients) = match plan.stores_gradients() {
            _ if number < plan.frozen => (0, 0),
            true => (moments, plan.slabs.own_leaves()),
            false => (moments, 0),
        };
        let gathered_rows = if is_idle || whole.is_shared() { 0 } else { plan.slabs.rows };
        Self {
            rows,
            columns,
            block: Trainee::new(weights, moments, gradients),
            bias: Trainee::new(bias, moments, gradients),
            gathered: Matrix::zeros(gathered_rows, whole.width, whole.stride(whole.width)),
        }
    }
}
