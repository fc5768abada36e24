//! One thread's part of a network in training, and the passes through it.
//!
//! A layer's weights are cut along its wider side. A pass then needs one of two collectives:
//!
//! ```text
//! from the wide side: reduce-scatter                 from the narrow side: all-gather
//!
//!           send              receive                      send         receive
//! shard 0   x₀·W₀ = [a₀ b₀]   a₀ + a₁ = s₀           shard 0   h₀       [h₀ h₁]·V₀ = s₀
//!                       ╳                                        ╳
//! shard 1   x₁·W₁ = [a₁ b₁]   b₀ + b₁ = s₁           shard 1   h₁       [h₀ h₁]·V₁ = s₁
//! ```
//!
//! The backward pass is the other one of the two, with the weights transposed. A pass from a
//! replicated level needs neither.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, s};

use super::level::{Dropout, Level};
use super::parameters::Parameters;
use super::plan::{Collective, Pass, Plan, Route};
use super::split::Split;
use super::weights::{Request, Scratch, Shape, Weights};
use crate::Layer;
use crate::data::{Table, with_view};
use crate::kernels::affine::Pick;
use crate::kernels::update::Update;
use crate::kernels::{Buffer, Left, Matrix, View, ViewMut, padded, sums, tree};

/// A shard's block of one layer.
struct Part {
    rows: Range<usize>,
    columns: Range<usize>,
    /// Those rows and columns of the weights; none in a layer that is tied to another.
    block: Parameters,
    /// One row, for the shard's own outputs.
    bias: Parameters,
    /// All units of the side that is not cut, if it is split: input values, or output deltas.
    gathered: Matrix,
}

/// Where the leaves of a level meet.
struct Cuts {
    all: Vec<usize>,
    /// Each own subtree's place among the shard's units, and the cuts within it.
    own: Vec<(Range<usize>, Vec<usize>)>,
}

impl Cuts {
    fn new(split: &Split, shard: usize) -> Self {
        let first = split.units_of(shard).start;
        let subtree = |leaves: Range<usize>| {
            let units = split.units(leaves.clone());
            (units.start - first..units.end - first, split.cuts(leaves))
        };
        Self {
            all: split.cuts(0..split.deal.leaves),
            own: split.deal.subtrees_of(shard).map(subtree).collect(),
        }
    }
}

pub(super) struct Shard {
    pub plan: Arc<Plan>,
    pub index: usize,
    pub levels: Vec<Level>,
    parts: Vec<Part>,
    cuts: Vec<Cuts>,
    scratch: Scratch,
    paired: Buffer,
}

impl Shard {
    /// Shard number `index`, with weights of 0 and `moments` floats of state for each.
    pub fn new(plan: &Arc<Plan>, index: usize, moments: usize) -> Self {
        Self {
            plan: Arc::clone(plan),
            index,
            levels: (0..plan.levels.len()).map(|level| Level::new(plan, index, level)).collect(),
            parts: (0..plan.layers.len())
                .map(|layer| Part::new(plan, index, layer, moments))
                .collect(),
            cuts: plan.levels.iter().map(|split| Cuts::new(split, index)).collect(),
            scratch: Scratch::empty(),
            paired: Buffer::empty(),
        }
    }

    /// Takes its part of each of the `layers`.
    pub fn scatter(&mut self, layers: &[Layer]) {
        for ((part, layer), level) in self.parts.iter_mut().zip(layers).zip(&self.levels[1..]) {
            part.block
                .weights
                .assign(layer.matrix().slice(s![part.rows.clone(), part.columns.clone()]));
            part.bias.weights.assign(layer.bias().slice(s![ndarray::NewAxis, level.units.clone()]));
        }
    }

    /// Puts the shards' weights together again.
    pub fn assemble(plan: &Plan, shards: &[&Self]) -> Vec<Layer> {
        let mut layers: Vec<Layer> = Vec::new();
        for (number, ends) in plan.levels.windows(2).enumerate() {
            let (tied_to, activation) = (plan.tied_to(number), plan.layers[number].activation);
            let rows = if tied_to.is_some() { 0 } else { ends[0].width };
            let [mut weights, mut biases] = [rows, 1].map(|rows| {
                let cells = crate::kernels::memory::filled(rows * ends[1].width, 0.0);
                Array2::from_shape_vec((rows, ends[1].width), cells).expect("they fill the shape")
            });
            for shard in &shards[..ends[0].deal.owners.max(ends[1].deal.owners)] {
                let Part { rows, columns, block, bias, .. } = &shard.parts[number];
                block.weights.assign_to(weights.slice_mut(s![rows.clone(), columns.clone()]));
                bias.weights
                    .assign_to(biases.slice_mut(s![.., shard.levels[number + 1].units.clone()]));
            }
            let layer = match tied_to {
                Some(encoder) => layers[encoder].transposed(activation),
                None => Layer::from_weights(weights, activation),
            };
            layers.push(layer.with_bias(biases));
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
        with_view!(x, x => self.scratch.prefetcher.expect_rows(x, Pick::Listed(rows), columns));
    }

    /// The part that holds a layer's weights, and whether a pass reads them transposed.
    #[inline]
    fn holder(&self, pass: Pass, layer: usize) -> (usize, bool) {
        let tied_to = self.plan.tied_to(layer);
        (tied_to.unwrap_or(layer), (pass == Pass::Forward) == tied_to.is_some())
    }

    /// The first half of a pass that is not local: everything that needs only this shard's units.
    pub fn send(&mut self, pass: Pass, layer: usize, rows: usize, outbox: &mut [f32]) {
        let Route { from, to, collective } = self.plan.route(pass, layer);
        if self.levels[from].units.is_empty() {
            return;
        }
        let own = self.levels[from].signal(pass).top(rows);
        if collective == Collective::AllGather {
            return sums::copy(ViewMut::new(outbox, rows, own.columns(), own.padded_width()), own);
        }
        // For each subtree, one contiguous block of sums for each owner of the destination, our own last.
        let (split, (holder, transposed)) = (&self.plan.levels[to], self.holder(pass, layer));
        let (weights, next) =
            (&self.parts[holder].block.weights, split.deal.owners.min(self.index + 1));
        for (place, (terms, cuts)) in self.cuts[from].own.iter().enumerate() {
            let (own, outbox) = (
                own.select_columns(terms.clone()),
                &mut outbox[place * rows * padded(split.width)..],
            );
            let left = Left::prepare(own, self.plan.layers[layer].is_mixed, &mut self.paired);
            for units in (next..split.deal.owners).chain(0..next).map(|owner| split.units_of(owner))
            {
                let cells = &mut outbox[rows * units.start..];
                let out = ViewMut::new(cells, rows, units.len(), split.padded_width(units.len()));
                let request = Request { left, transposed, first: units.start, cuts, bias: None };
                weights.multiply_terms(out, request, terms.clone(), &mut self.scratch);
            }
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
        let Route { from, to, collective } = self.plan.route(pass, layer);
        if self.levels[to].units.is_empty() {
            return;
        }
        let (split, (holder, transposed)) = (&self.plan.levels[from], self.holder(pass, layer));
        if collective == Collective::AllGather {
            self.parts[layer].gather(split, rows, inboxes);
        }
        let [source, destination] = self.levels.get_disjoint_mut([from, to]).expect("two levels");
        let (part, is_mixed) = (&self.parts[layer], self.plan.layers[layer].is_mixed);
        let (out, bias) = match pass {
            Pass::Forward => (destination.values.top_mut(rows), Some(&part.bias.weights.cells[..])),
            Pass::Backward => (destination.deltas.top_mut(rows), None),
            Pass::DeltasOnly => return,
        };
        if collective == Collective::ReduceScatter {
            let (start, step) = (destination.units.start, padded(self.plan.levels[to].width));
            tree::sum(out, &split.deal.terms(inboxes, rows * start, rows * step), bias);
        } else {
            let whole = if split.is_replicated() { source.signal(pass) } else { &part.gathered };
            let left = Left::prepare(whole.top(rows), is_mixed, &mut self.paired);
            let cuts = if self.plan.has_tree(from, to) { &self.cuts[from].all[..] } else { &[] };
            let request = Request { left, transposed, first: 0, cuts, bias };
            self.parts[holder].block.weights.multiply(out, request, &mut self.scratch);
        }
        destination.activate(&self.plan, to, pass, rows, dropout);
    }

    /// Computes a layer's gradient on a micro-batch of the shard's own `leaf`, and stores or applies it.
    pub fn learn(&mut self, layer: usize, rows: usize, leaf: usize, update: &Update) {
        let (plan, (earlier, parts)) = (&*self.plan, self.parts.split_at_mut(layer));
        let (inputs, deltas) = (&self.levels[layer].values, &self.levels[layer + 1].deltas);
        let (part, scratch) = (&mut parts[0], &mut self.scratch);
        part.bias.learn(Left::ones(rows), deltas.top(rows), leaf, &for_bias(update), scratch);

        // The gradient is inputsᵀ · deltas. A tied decoder adds its transpose to the encoder's.
        let (inputs, deltas) = match (part.gathered.rows(), plan.is_cut_by_inputs(layer)) {
            (0, _) => (inputs, deltas),
            (_, true) => (inputs, &part.gathered),
            (_, false) => (&part.gathered, deltas),
        };
        let (left, right, block) = match plan.tied_to(layer) {
            Some(encoder) => (deltas, inputs, &mut earlier[encoder].block),
            None => (inputs, deltas, &mut part.block),
        };
        if block.weights.shape.len() > 0 {
            let is_mixed = plan.layers[layer].is_mixed;
            let left = Left::prepare_transposed(left.top(rows), is_mixed, &mut self.paired);
            block.learn(left, right.top(rows), leaf, update, scratch);
        }
    }

    /// Writes each input's `Σ input × ∂E/∂input` over the batch, through one own leaf of the first hidden
    /// level after another. That equals `Σ weight × ∂E/∂weight`, so no deltas need go back to the inputs.
    pub fn measure_inputs(&mut self, out: &mut [f32]) {
        let (part, split) = (&self.parts[0], &self.plan.levels[1]);
        for (leaf, totals) in
            split.deal.leaves_of(self.index).zip(out.chunks_mut(self.plan.levels[0].width))
        {
            let [start, end] = [leaf, leaf + 1].map(|leaf| split.start(leaf) - part.columns.start);
            part.block.row_products(totals, start..end, &mut self.scratch);
        }
    }

    /// Everything that is trained, each with its layer and whether it is a bias, and with where its
    /// gradients start in a message.
    fn trained(&mut self) -> impl Iterator<Item = (&mut Parameters, (usize, bool), usize)> {
        let (parts, mut end) = (self.parts.iter_mut().enumerate().skip(self.plan.frozen), 0);
        let subtrees = self.plan.micro_batches.deal.most_subtrees();
        parts
            .flat_map(|(layer, part)| {
                [(&mut part.block, (layer, false)), (&mut part.bias, (layer, true))]
            })
            .map(move |(parameters, kind)| {
                let start = end;
                end += subtrees * parameters.weights.cells.len();
                (parameters, kind, start)
            })
    }

    /// Sums this shard's stored gradients into `outbox`.
    pub fn send_gradients(&mut self, outbox: &mut [f32]) {
        let (deal, index) = (self.plan.micro_batches.deal, self.index);
        self.trained()
            .for_each(|(parameters, _, start)| parameters.send(&mut outbox[start..], &deal, index));
    }

    /// Applies the stored gradients, or those in `inboxes` if shards own rows.
    pub fn descend(&mut self, inboxes: &[Buffer], update_of: impl Fn(usize) -> Update) {
        let deal = self.plan.micro_batches.deal;
        for (parameters, (layer, is_bias), start) in self.trained() {
            let update = if is_bias { for_bias(&update_of(layer)) } else { update_of(layer) };
            let received = (deal.owners > 1)
                .then(|| deal.terms(inboxes, start, parameters.weights.cells.len()));
            parameters.descend(&update, received.as_ref());
        }
    }
}

/// Biases are not penalised.
fn for_bias(update: &Update) -> Update {
    Update { penalties: None, ..*update }
}

impl Part {
    /// Joins the units of a `split` level that its owners have sent.
    fn gather(&mut self, split: &Split, rows: usize, inboxes: &[Buffer]) {
        for (owner, inbox) in inboxes[..split.deal.owners].iter().enumerate() {
            let units = split.units_of(owner);
            let sent = View::new(inbox, rows, units.len(), split.padded_width(units.len()));
            sums::copy(self.gathered.block_mut(0..rows, units), sent);
        }
    }

    fn new(plan: &Plan, shard: usize, number: usize, moments: usize) -> Self {
        let (inputs, outputs) = (&plan.levels[number], &plan.levels[number + 1]);
        let (rows, columns, whole) = match plan.is_cut_by_inputs(number) {
            true => (inputs.units_of(shard), 0..outputs.width, outputs),
            false => (0..inputs.width, outputs.units_of(shard), inputs),
        };
        let is_idle = rows.is_empty() || columns.is_empty();
        let (rows, columns) =
            if is_idle || plan.tied_to(number).is_some() { (0..0, 0..0) } else { (rows, columns) };
        let padded_width = outputs.padded_width(outputs.width);
        let [weights, bias] = [(rows.len(), columns.len()), (1, outputs.units_of(shard).len())]
            .map(|(rows, columns)| Weights::zeros(Shape { rows, columns, padded_width }));
        let (moments, gradients) = match plan.stores_gradient(number) {
            _ if number < plan.frozen => (0, 0),
            true => (moments, plan.micro_batches.deal.each),
            false => (moments, 0),
        };
        let gathered_rows =
            if is_idle || whole.is_replicated() { 0 } else { plan.micro_batches.rows };
        Self {
            rows,
            columns,
            block: Parameters::new(weights, moments, gradients),
            bias: Parameters::new(bias, moments, gradients),
            gathered: Matrix::zeros(gathered_rows, whole.width, whole.stride(whole.width)),
        }
    }
}
