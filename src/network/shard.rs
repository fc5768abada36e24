//! One thread's part of a network in training: its forward pass, backward pass and update.

use std::ops::Range;

use super::plan::MAX_SHARDS;
use super::weights::{PANEL, Product, Scratch, Weights, pieces};
use super::{Layer, Plan, Split};
use crate::data::{Table, with_view};
use crate::kernels::affine::Pick;
use crate::kernels::noise::{self, Draw, Key};
use crate::kernels::team::Mail;
use crate::kernels::update::Update;
use crate::kernels::{Addend, Buffer, Left, Matrix, Right, View, ViewMut, multiply, sums};
use ndarray::Axis;

/// Rows of a gradient that are computed and applied together, so that it never leaves L1.
const GRADIENT_ROWS: usize = 48;

/// Values cross a layer forwards, and deltas backwards. Either takes a `send`, a barrier unless the
/// layer is local, and a `receive`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pass {
    Forward,
    Backward,
    /// Only brings a layer the deltas that its update needs.
    Last,
}

/// Which hidden units sit out a step.
#[derive(Clone, Copy)]
pub(crate) struct Dropout {
    pub probability: f32,
    pub key: Key,
}

/// A shard's units of one level, for each row of a batch.
pub(crate) struct Level {
    pub units: Range<usize>,
    pub values: Matrix,
    pub deltas: Matrix,
    /// Where its leaves meet, counted from its first unit.
    cuts: Vec<usize>,
}

/// A shard's block of one layer.
struct Part {
    rows: Range<usize>,
    columns: Range<usize>,
    weights: Weights,
    moments: Vec<Buffer>,
    bias: Matrix,
    bias_moments: Buffer,
    /// All units of the side that is not cut: its input values, or its output deltas.
    gathered: Matrix,
}

pub(crate) struct Shard<'a> {
    pub plan: &'a Plan,
    pub index: usize,
    pub levels: Vec<Level>,
    parts: Vec<Part>,
    scratch: Scratch,
    lefts: [Buffer; 2],
}

impl<'a> Shard<'a> {
    /// Takes shard number `index` of `layers`, with `moments` floats of state for each weight.
    pub fn new(plan: &'a Plan, index: usize, layers: &[Layer], moments: usize) -> Self {
        let levels: Vec<Level> =
            (0..=layers.len()).map(|level| Level::new(plan, index, level)).collect();
        let part = |(number, layer)| Part::new(plan, &levels, number, layer, moments);
        let parts = layers.iter().enumerate().map(part).collect();
        Self { plan, index, levels, parts, scratch: Scratch::empty(), lefts: Default::default() }
    }

    /// Puts the shards' weights together again.
    pub fn assemble(plan: &Plan, shards: &[&Self]) -> Vec<Layer> {
        let layer = |(number, ends): (usize, &[Split])| {
            let mut layer =
                Layer::zeros(ends[0].width, ends[1].width, plan.layers[number].activation);
            for shard in shards {
                let (Part { rows, columns, weights, .. }, is_turned) = shard.holder(number);
                let get = |row: usize, column: usize| {
                    weights.get(row - rows.start, column - columns.start)
                };
                if is_turned {
                    layer
                        .weights
                        .fill(columns.clone(), rows.clone(), |row, column| get(column, row));
                } else {
                    layer.weights.fill(rows.clone(), columns.clone(), get);
                }
                let units = shard.levels[number + 1].units.clone();
                layer.bias[units].copy_from_slice(shard.parts[number].bias.row(0));
            }
            layer
        };
        plan.levels.windows(2).enumerate().map(layer).collect()
    }

    /// This shard's inputs and outputs.
    pub fn ends(&mut self) -> (&mut Level, &mut Level) {
        let [input, .., output] = &mut self.levels[..] else { unreachable!("there is a layer") };
        (input, output)
    }

    /// Names the rows of `x` that the next step will read, so that products can fetch them.
    pub fn expect(&mut self, x: Table<'_>, rows: &[u32]) {
        let columns = self.levels[0].units.clone();
        with_view!(x, x => self.scratch.ahead.expect(x.slice_axis_move(Axis(1), columns.into()), Pick::Listed(rows)));
    }

    /// The part that holds a layer's weights, and whether the layer uses them transposed.
    fn holder(&self, layer: usize) -> (&Part, bool) {
        (&self.parts[if self.plan.tied { 0 } else { layer }], self.plan.tied && layer == 1)
    }

    /// The first half of a pass: everything that needs only this shard's units.
    pub fn send(&mut self, pass: Pass, layer: usize, rows: usize, outbox: &mut Buffer) {
        let route = Route::new(self.plan, pass, layer);
        let source = &self.levels[route.from];
        if source.units.is_empty() || self.plan.layers[layer].is_local {
            return;
        }
        let own = source.signal(pass).top(rows);
        if !route.is_summed {
            return sums::copy(outbox.shaped(rows, own.columns(), own.lanes()), own);
        }
        // One contiguous block of partial sums for each owner of the destination, our own last.
        let (split, holder) = (&self.plan.levels[route.to], &self.parts[route.holder]);
        let left = Left::prepare(own, self.plan.layers[layer].is_mixed, &mut self.lefts[0]);
        outbox.shaped(rows, split.width, split.lanes(split.width));
        for owner in (1..=split.owners).map(|step| (self.index + step) & (split.owners - 1)) {
            let units = split.units_of(owner);
            let out = ViewMut::new(
                &mut outbox[rows * units.start..],
                rows,
                units.len(),
                split.lanes(units.len()),
            );
            let product = Product {
                left,
                transposed: route.is_turned,
                first: units.start,
                cuts: &source.cuts,
                bias: None,
            };
            holder.weights.multiply(out, product, &mut self.scratch);
        }
    }

    /// The second half of a pass, which completes this shard's units of the destination.
    pub fn receive(
        &mut self,
        pass: Pass,
        layer: usize,
        rows: usize,
        dropout: Dropout,
        mail: &Mail<'_>,
    ) {
        let (route, plan) = (Route::new(self.plan, pass, layer), self.plan.layers[layer]);
        let [source, destination] =
            self.levels.get_disjoint_mut([route.from, route.to]).expect("two levels");
        if destination.units.is_empty() {
            return;
        }
        let split = &self.plan.levels[route.from];
        let inboxes = mail.inboxes.iter().take(split.owners).enumerate();
        if !plan.is_local && !route.is_summed {
            for (owner, inbox) in inboxes.clone() {
                let units = split.units_of(owner);
                let sent = View::new(inbox, rows, units.len(), split.lanes(units.len()));
                sums::copy(self.parts[layer].gathered.block_mut(0..rows, units), sent);
            }
        }
        let bias = (pass == Pass::Forward).then(|| self.parts[layer].bias.padded_row(0));
        let out = match pass {
            Pass::Forward => destination.values.top_mut(rows),
            Pass::Backward => destination.deltas.top_mut(rows),
            Pass::Last => return,
        };
        if !plan.is_local && route.is_summed {
            let mut parts: [&[f32]; MAX_SHARDS] = [&[]; MAX_SHARDS];
            inboxes
                .for_each(|(owner, inbox)| parts[owner] = &inbox[rows * destination.units.start..]);
            sums::tree_sum(out, &parts[..split.owners], bias);
        } else {
            let whole =
                if plan.is_local { source.signal(pass) } else { &self.parts[layer].gathered };
            let left = Left::prepare(whole.top(rows), plan.is_mixed, &mut self.lefts[0]);
            let cuts = if route.is_summed { &source.cuts[..] } else { &[] };
            let product = Product { left, transposed: route.is_turned, first: 0, cuts, bias };
            self.parts[route.holder].weights.multiply(out, product, &mut self.scratch);
        }
        destination.activate(self.plan, route.to, pass, rows, dropout);
    }

    /// Moves this shard's weights and biases of a layer against their gradient.
    pub fn update(&mut self, layer: usize, rows: usize, update: &Update) {
        let (plan, levels) = (self.plan, &self.levels);
        let (part, later) = self.parts[layer..].split_first_mut().expect("the layer exists");
        if part.bias.columns() > 0 {
            let mut gradient =
                self.scratch.panel.shaped(1, part.bias.columns(), part.bias.stride());
            sums::column_sums(gradient.flat_mut(), levels[layer + 1].deltas.top(rows));
            let unpenalised = Update { decay: 0.0, elimination: 0.0, shrinkage: 0.0, ..*update };
            unpenalised.apply(part.bias.view_mut(), &mut part.bias_moments, gradient.flat());
        }
        if part.weights.panels.is_empty() {
            return;
        }
        // The gradient is inputsᵀ · deltas. Tied weights add the transpose of the decoder's.
        let is_mixed = plan.layers[layer].is_mixed;
        let [left_scratch, tied_scratch] = &mut self.lefts;
        let (inputs, deltas) = operands(plan, levels, layer, &part.gathered, rows);
        let left = Left::prepare_transposed(inputs, is_mixed, left_scratch);
        let tied = plan.tied.then(|| operands(plan, levels, 1, &later[0].gathered, rows));
        let tied = tied.map(|(codes, errors)| {
            (Left::prepare_transposed(errors, is_mixed, tied_scratch), codes)
        });

        let Scratch { panel: gradient, right, tied_right, ahead } = &mut self.scratch;
        let panels = part.weights.panels.iter_mut().zip(&mut part.moments);
        for ((panel, moments), columns) in panels.zip(pieces(0..part.columns.len(), PANEL)) {
            let right = Right::prepare(deltas.select_columns(columns.clone()), &left, right);
            let tied = tied.map(|(left, codes)| {
                (left, Right::prepare(codes.select_columns(columns), &left, tied_right))
            });
            for block in pieces(0..panel.rows(), GRADIENT_ROWS) {
                let per_row = update.rule.moments() * panel.stride();
                let moments = &mut moments[block.start * per_row..block.end * per_row];

                let mut gradient = gradient.shaped(block.len(), panel.columns(), panel.stride());
                multiply(
                    gradient.view_mut(),
                    left.select_rows(block.clone()),
                    right,
                    &[],
                    Addend::Nothing,
                    ahead,
                );
                if let Some((left, right)) = tied {
                    multiply(
                        gradient.view_mut(),
                        left.select_rows(block.clone()),
                        right,
                        &[],
                        Addend::Output,
                        ahead,
                    );
                }

                update.apply(panel.rows_mut(block), moments, gradient.flat());
            }
        }
    }
}

/// The input values and output deltas that belong to a shard's block of a layer.
fn operands<'a>(
    plan: &Plan,
    levels: &'a [Level],
    layer: usize,
    gathered: &'a Matrix,
    rows: usize,
) -> (View<'a>, View<'a>) {
    let (values, deltas) = (&levels[layer].values, &levels[layer + 1].deltas);
    let (values, deltas) = match plan.layers[layer] {
        layer if layer.is_local => (values, deltas),
        layer if layer.cut_by_inputs => (values, gathered),
        _ => (gathered, deltas),
    };
    (values.top(rows), deltas.top(rows))
}

/// The way that one pass takes through one layer.
struct Route {
    from: usize,
    to: usize,
    /// Whether the source is the side that is cut, so that shards produce partial sums.
    is_summed: bool,
    /// The part with the weights, and whether this pass reads them transposed.
    holder: usize,
    is_turned: bool,
}

impl Route {
    #[inline]
    fn new(plan: &Plan, pass: Pass, layer: usize) -> Self {
        let (is_forward, is_borrowed) = (pass == Pass::Forward, plan.tied && layer == 1);
        let (from, to) = if is_forward { (layer, layer + 1) } else { (layer + 1, layer) };
        let is_summed = plan.layers[layer].cut_by_inputs == is_forward;
        let holder = if is_borrowed { 0 } else { layer };
        Self { from, to, is_summed, holder, is_turned: is_forward == is_borrowed }
    }
}

impl Level {
    fn new(plan: &Plan, shard: usize, level: usize) -> Self {
        let split = &plan.levels[level];
        let units = split.units_of(shard);
        let cuts =
            split.leaves_of(shard).skip(1).map(|leaf| split.start(leaf) - units.start).collect();
        let matrix = || Matrix::zeros(plan.batch, units.len(), split.stride(units.len()));
        Self { values: matrix(), deltas: matrix(), units, cuts }
    }

    fn signal(&self, pass: Pass) -> &Matrix {
        if pass == Pass::Forward { &self.values } else { &self.deltas }
    }

    /// Takes the sums that have just arrived through the activation and dropout, either way.
    fn activate(&mut self, plan: &Plan, level: usize, pass: Pass, rows: usize, dropout: Dropout) {
        let Some(layer) = level.checked_sub(1) else { return };
        let (activation, mut values) = (plan.layers[layer].activation, self.values.top_mut(rows));
        let signal = if pass == Pass::Forward {
            activation.apply(values.view_mut());
            values
        } else {
            activation.chain(self.deltas.top_mut(rows), values.view(), 1.0 - dropout.probability);
            self.deltas.top_mut(rows)
        };
        if dropout.probability > 0.0 && level < plan.layers.len() {
            noise::draw(
                signal,
                self.units.start,
                dropout.key.child(level as u64),
                Draw::Mask(dropout.probability),
            );
        }
    }
}

impl Part {
    fn new(plan: &Plan, levels: &[Level], number: usize, layer: &Layer, moments: usize) -> Self {
        let (inputs, outputs) = (&plan.levels[number], &plan.levels[number + 1]);
        let (own_inputs, own_outputs) =
            (levels[number].units.clone(), levels[number + 1].units.clone());
        let (rows, columns, whole) = match plan.layers[number].cut_by_inputs {
            true => (own_inputs, 0..outputs.width, outputs),
            false => (0..inputs.width, own_outputs.clone(), inputs),
        };
        let is_idle = rows.is_empty() || columns.is_empty();
        let (rows, columns) =
            if is_idle || plan.tied && number == 1 { (0..0, 0..0) } else { (rows, columns) };
        let mut weights = Weights::zeros(rows.len(), columns.len(), outputs.lanes(outputs.width));
        weights.fill(0..rows.len(), 0..columns.len(), |r, c| {
            layer.weights.get(rows.start + r, columns.start + c)
        });
        let mut bias = Matrix::zeros(1, own_outputs.len(), outputs.lanes(own_outputs.len()));
        bias.row_mut(0).copy_from_slice(&layer.bias[own_outputs]);

        let moments = if number < plan.frozen { 0 } else { moments };
        let state = |weights: &Matrix| Buffer::zeros(moments * weights.flat().len());
        let gathered_rows = if is_idle || plan.layers[number].is_local { 0 } else { plan.batch };
        Self {
            moments: weights.panels.iter().map(state).collect(),
            bias_moments: state(&bias),
            gathered: Matrix::zeros(gathered_rows, whole.width, whole.stride(whole.width)),
            rows,
            columns,
            weights,
            bias,
        }
    }
}
