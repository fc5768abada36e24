//! Computing a [`Term`] for a block of rows, one operation after another.

use std::ops::Range;

use super::forward::Packed;
use super::weights::Scratch;
use crate::data::Scaler;
use crate::kernels::{Buffer, Left, View, ViewMut, cellwise, padded, sums};
use crate::model::{Layer, Node, Operation, Term};

/// A term, ready to compute.
pub(crate) struct Formula {
    steps: Vec<Step>,
    /// Each layer once, however often it is applied.
    layers: Vec<Packed>,
    /// The most numbers for each row in each register.
    registers: Vec<usize>,
    /// A quicker formula for the rows whose gap flags, which are these inputs, are all 0.
    shortcut: Option<(Box<Formula>, Range<usize>)>,
}

struct Step {
    node: Node<usize>,
    /// Where its result is kept until the last step that reads it.
    register: usize,
    /// Its number among the layers, if it is one.
    layer: usize,
    /// Its constants as a padded row, if it has any.
    constants: Buffer,
}

impl Formula {
    pub fn new(term: &Term) -> Self {
        let nodes = term.nodes();
        let mut last_reader = vec![usize::MAX; nodes.len()];
        for (reader, node) in nodes.iter().enumerate() {
            node.operands.iter().for_each(|&operand| last_reader[operand] = reader);
        }
        // For each register, the last step that reads what it holds.
        let (mut busy_until, mut layers) = (Vec::new(), Vec::<Layer>::new());
        let mut step = |(number, node): (usize, Node<usize>)| {
            let register = place_of(&mut busy_until, |&last| last < number, 0);
            busy_until[register] = last_reader[number];
            let (mut layer, mut constants) = (0, Buffer::empty());
            match &node.operation {
                Operation::Layer(own) => layer = place_of(&mut layers, |it| it == own, own.clone()),
                Operation::ZipWith(_, row) => constants = Buffer::copied(row.iter().copied()),
                _ => {}
            }
            Step { node, register, layer, constants }
        };
        let steps = Vec::from_iter(nodes.into_iter().enumerate().map(&mut step));
        let mut registers = vec![0; busy_until.len()];
        for Step { node, register, .. } in &steps {
            registers[*register] = node.width.max(registers[*register]);
        }
        Self { steps, layers: layers.iter().map(Packed::new).collect(), registers, shortcut: None }
    }

    /// The same, but a row without gaps gets the `simple` term. The `scaler` flags every column's gaps.
    pub fn or_without_gaps(self, simple: &Term, scaler: &Scaler) -> Self {
        let flags = scaler.width() - scaler.len()..scaler.width();
        Self { shortcut: Some((Box::new(Self::new(simple)), flags)), ..self }
    }

    pub(super) fn width(&self) -> usize {
        self.steps[self.steps.len() - 1].node.width
    }

    /// About the multiply-adds that a row takes.
    pub(super) fn work(&self) -> usize {
        let of_step = |step: &Step| match &step.node.operation {
            Operation::Layer(layer) => layer.weight_count(),
            _ => 8 * step.node.width,
        };
        self.steps.iter().map(of_step).sum()
    }

    /// The term's values for up to 128 rows with these `inputs` and `cells`.
    pub(super) fn run<'a>(
        &self,
        [inputs, cells]: [View<'_>; 2],
        registers: &'a mut Vec<Buffer>,
        scratch: &mut Scratch,
    ) -> ViewMut<'a> {
        let (rows, simple) = (inputs.rows(), self.shortcut.as_ref().map(|(simple, _)| &**simple));
        // Whichever kind of row comes first, the next needs no more room.
        for widths in [Some(self), simple].into_iter().flatten().map(|own| &own.registers) {
            registers.resize(registers.len().max(3 + widths.len()), Buffer::empty());
            registers[3..]
                .iter_mut()
                .zip(widths)
                .for_each(|(room, &width)| _ = room.dense(rows, width));
        }
        let ([own_inputs, own_cells, out], rest) =
            registers.split_first_chunk_mut().expect("there are three");
        let Some((simple, flags)) = &self.shortcut else {
            return self.compute([inputs, cells], rest, scratch);
        };
        let has_gaps = |row: usize| {
            inputs.row(row)[flags.clone()].iter().fold(false, |any, &flag| any | (flag != 0.0))
        };
        assert!(rows <= u128::BITS as usize);
        let mut out = out.dense(rows, self.width());
        let gaps = (0..rows).fold(0_u128, |gaps, row| gaps | u128::from(has_gaps(row)) << row);
        for (formula, kind) in [(self, 1), (simple, 0)] {
            let own = || (0..rows).filter(|row| gaps >> row & 1 == kind);
            let count = own().count();
            let mut copies = [
                own_inputs.dense(count, inputs.columns()),
                own_cells.dense(count, cells.columns()),
            ];
            for (copy, all) in copies.iter_mut().zip([inputs, cells]) {
                own()
                    .enumerate()
                    .for_each(|(place, row)| copy.row_mut(place).copy_from_slice(all.row(row)));
            }
            if count > 0 {
                let values = formula.compute([copies[0].view(), copies[1].view()], rest, scratch);
                own()
                    .enumerate()
                    .for_each(|(place, row)| out.row_mut(row).copy_from_slice(values.row(place)));
            }
        }
        out
    }

    fn compute<'a>(
        &self,
        [inputs, cells]: [View<'_>; 2],
        registers: &'a mut [Buffer],
        scratch: &mut Scratch,
    ) -> ViewMut<'a> {
        let rows = inputs.rows();
        for Step { node, register, layer, constants } in &self.steps {
            let mut room = std::mem::take(&mut registers[*register]);
            let out = room.dense(rows, node.width);
            let operand = |index: usize| {
                let Step { node, register, .. } = &self.steps[node.operands[index]];
                View::new(&registers[*register], rows, node.width, padded(node.width))
            };
            match &node.operation {
                Operation::Inputs => sums::copy(out, inputs),
                Operation::Missing => by_row(out, cells, |out, cells| {
                    out.iter_mut()
                        .zip(cells)
                        .for_each(|(out, cell)| *out = f32::from(cell.is_nan()))
                }),
                Operation::Map(function) => cellwise::map(out, operand(0), *function),
                Operation::Zip(operator) => {
                    let right = operand(1);
                    cellwise::zip(out, operand(0), |row| right.padded_row(row), *operator);
                }
                Operation::ZipWith(operator, _) => {
                    cellwise::zip(out, operand(0), |_| constants, *operator)
                }
                Operation::Layer(_) => {
                    self.layers[*layer].forward(out, Left::new(operand(0)), scratch)
                }
                Operation::Pick(places) => pick(out, operand(0), places),
                Operation::Join => join(out, (0..node.operands.len()).map(operand)),
                Operation::Sums(spans) => pool(out, operand(0), spans, |a, b| a + b),
                Operation::Maxima(spans) => pool(out, operand(0), spans, f32::max),
                Operation::ArgMax => cellwise::arg_max(out, operand(0)),
                Operation::LookUp(table) => {
                    let cells = table.as_slice().expect("a table is in standard layout");
                    look_up(out, operand(0), cells, table.ncols());
                }
            }
            registers[*register] = room;
        }
        registers[self.steps[self.steps.len() - 1].register].dense(rows, self.width())
    }
}

/// The place of the first of the `items` that `suits`, or else of a `new` one.
fn place_of<T>(items: &mut Vec<T>, suits: impl Fn(&T) -> bool, new: T) -> usize {
    items.iter().position(suits).unwrap_or_else(|| {
        items.push(new);
        items.len() - 1
    })
}

fn by_row(mut out: ViewMut<'_>, x: View<'_>, write: impl Fn(&mut [f32], &[f32])) {
    (0..x.rows()).for_each(|row| write(out.row_mut(row), x.row(row)));
}

fn pick(out: ViewMut<'_>, x: View<'_>, places: &[usize]) {
    if x.columns() == 1 {
        by_row(out, x, |out, x| out.fill(x[0]));
    } else if places.is_sorted_by(|&a, &b| a + 1 == b) {
        by_row(out, x, |out, x| out.copy_from_slice(&x[places[0]..][..places.len()]));
    } else {
        by_row(out, x, |out, x| out.iter_mut().zip(places).for_each(|(out, &j)| *out = x[j]));
    }
}

fn join<'a>(mut out: ViewMut<'_>, parts: impl Iterator<Item = View<'a>>) {
    parts.fold(0, |first, part| {
        by_row(out.view_mut(), part, |out, x| out[first..][..x.len()].copy_from_slice(x));
        first + part.columns()
    });
}

fn pool(out: ViewMut<'_>, x: View<'_>, spans: &[Range<usize>], merge: impl Fn(f32, f32) -> f32) {
    by_row(out, x, |out, x| {
        for (out, span) in out.iter_mut().zip(spans) {
            *out = x[span.start + 1..span.end].iter().fold(x[span.start], |all, &x| merge(all, x));
        }
    });
}

fn look_up(out: ViewMut<'_>, indices: View<'_>, table: &[f32], width: usize) {
    let start = |index: f32| (index as usize * width).min(table.len() - width);
    by_row(out, indices, |out, indices| {
        for (out, &index) in out.chunks_exact_mut(width).zip(indices) {
            out.iter_mut().zip(&table[start(index)..]).for_each(|(out, &cell)| *out = cell);
        }
    });
}
