//! Computing a [`Term`] for a block of rows, one operation after another.

use std::ops::Range;

use super::forward::Packed;
use super::weights::Scratch;
use crate::kernels::{Buffer, Left, View, ViewMut, cellwise, padded, sums};
use crate::model::{Layer, Node, Operation, Term};

/// A term, ready to compute.
pub(crate) struct Formula {
    steps: Vec<Step>,
    /// Each layer once, however often it is applied.
    layers: Vec<Packed>,
    registers: usize,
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
        let steps = nodes.into_iter().enumerate().map(&mut step).collect();
        Self {
            steps,
            layers: layers.iter().map(Packed::new).collect(),
            registers: busy_until.len(),
        }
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

    /// The term's values for the rows with these `inputs` and `cells`.
    pub(super) fn run<'a>(
        &self,
        [inputs, cells]: [View<'_>; 2],
        registers: &'a mut Vec<Buffer>,
        scratch: &mut Scratch,
    ) -> ViewMut<'a> {
        let rows = inputs.rows();
        registers.resize(self.registers.max(registers.len()), Buffer::empty());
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
