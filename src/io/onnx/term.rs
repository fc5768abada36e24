//! A [`Term`] as nodes, an operation at a time. Every value here is `float32`.

use std::ops::Range;

use super::graph::{Graph, Type, Value};
use super::layers::Placed;
use super::steps::Input;
use crate::Layer;
use crate::model::{Node, Operation, Term};

impl Graph {
    /// The value of a `term` for these `rows`.
    pub fn term(&mut self, term: &Term, rows: Input) -> Value {
        // A layer's weights are stored once, however often it is applied.
        let (mut values, mut layers) = (Vec::new(), Vec::<(Layer, Vec<Placed>)>::new());
        for Node { operation, operands, .. } in term.nodes() {
            let x = Vec::from_iter(operands.iter().map(|&operand| values[operand]));
            values.push(match operation {
                Operation::Inputs => rows.scaled,
                Operation::Missing => {
                    self.cast(rows.missing.expect("gaps are flagged"), Type::Float)
                }
                Operation::Map(function) => self.apply(&format!("{function:?}"), &x),
                Operation::Zip(operator) => self.apply(&format!("{operator:?}"), &x),
                Operation::ZipWith(operator, constants) => {
                    let is_one = constants.iter().all(|&constant| constant == constants[0]);
                    let constants = if is_one { &constants[..1] } else { &constants };
                    self.by_column(&format!("{operator:?}"), x[0], constants)
                }
                Operation::Layer(layer) => {
                    let place = layers.iter().position(|(earlier, _)| *earlier == layer);
                    let place = place.unwrap_or_else(|| {
                        layers.push((layer.clone(), self.place(&[layer])));
                        layers.len() - 1
                    });
                    self.forward(&layers[place].1, x[0])
                }
                Operation::Pick(places) => self.select(x[0], &places),
                Operation::Join => self.join(&x),
                Operation::Sums(spans) => self.pool(x[0], &spans, Self::sums),
                Operation::Maxima(spans) => self.pool(x[0], &spans, |graph, span| {
                    let place = graph.arg_max(span);
                    graph.apply_with("GatherElements", &[span, place], &[("axis", 1)])
                }),
                Operation::ArgMax => {
                    let place = self.arg_max(x[0]);
                    self.cast(place, Type::Float)
                }
                Operation::LookUp(table) => {
                    let (table, indices) = (self.array(&table), self.cast(x[0], Type::Int64));
                    let found = self.apply("Gather", &[table, indices]);
                    self.apply("Flatten", &[found])
                }
            });
        }
        values[values.len() - 1]
    }

    /// Each row's sum, as a column.
    fn sums(&mut self, rows: Value) -> Value {
        let axes = self.list(&[1_i64]);
        self.apply("ReduceSum", &[rows, axes])
    }

    fn arg_max(&mut self, rows: Value) -> Value {
        self.apply_with("ArgMax", &[rows], &[("axis", 1)])
    }

    /// `rows` with each span of several places reduced to one.
    fn pool(
        &mut self,
        rows: Value,
        spans: &[Range<usize>],
        reduce: fn(&mut Self, Value) -> Value,
    ) -> Value {
        let parts = Vec::from_iter(spans.chunk_by(|a, b| a.len() + b.len() == 2).map(|run| {
            let part = self.slice(rows, run[0].start..run[run.len() - 1].end);
            if run[0].len() == 1 { part } else { reduce(self, part) }
        }));
        self.join(&parts)
    }
}
