//! Categories, ramps and gap flags: the twin of `Encoding`. Every value here is `float32`.

use super::graph::{Graph, Type, Value};
use crate::data::encoding::{Encoding, Levels, Ramps};

/// What stands for the indicator of a gap, or of a level that training never saw.
const NO_SLOT: f32 = -1.0;

/// What rows hold, as an encoding sees them.
#[derive(Clone, Copy)]
pub(super) struct Indicators {
    /// For each rebuilt input, 1 if it is the indicator of its category's level, and else 0.
    pub hot: Value,
    /// For each column, 1 unless it holds a gap or a level that training never saw.
    pub known: Value,
}

impl Graph {
    /// Looks all categories up in one table, so the graph grows by only a number for each level.
    pub fn indicators(&mut self, encoding: &Encoding, x: Value, missing: Value) -> Indicators {
        // A number is looked up too, and always finds the first entry.
        let (mut table, mut offsets, mut unlisted) = (vec![0.0], Vec::new(), Vec::new());
        for levels in &encoding.levels {
            let count = levels.as_ref().map_or(0, |levels| levels.slots.len());
            offsets.push(if count == 0 { 0 } else { table.len() as i64 });
            unlisted.push(count as f64);
            if let Some(levels) = levels {
                let slots = (0..=count).map(|level| levels.slot(level as f32));
                table.extend(slots.map(|slot| slot.map_or(NO_SLOT, |slot| slot as f32)));
            }
        }
        let levels = self.zero_where(Some(missing), x);
        let levels = self.clamp(levels, &[0.0], &unlisted);
        let (levels, offsets) = (self.cast(levels, Type::Int64), self.list(&offsets));
        let (places, table) = (self.apply("Add", &[levels, offsets]), self.list(&table));
        let (slots, none) = (self.apply("Gather", &[table, places]), self.list(&[NO_SLOT]));
        let slots = self.apply("Where", &[missing, none, slots]);

        let known = self.by_column("Greater", slots, &[NO_SLOT]);
        let slots = self.for_rebuilt(encoding, slots);
        let own = by_rebuilt(encoding, NO_SLOT - 1.0, |_, slot| slot as f32);
        let hot = self.by_column("Equal", slots, &own);
        Indicators { hot: self.cast(hot, Type::Float), known: self.cast(known, Type::Float) }
    }

    /// A network's inputs, from scaled `cells` that are 0 in gaps.
    pub fn encode(&mut self, encoding: &Encoding, cells: Value, rows: Indicators) -> Value {
        let numbers = self.for_rebuilt(encoding, cells);
        let numbers = self.by_column("Mul", numbers, &by_rebuilt(encoding, 1.0, |_, _| 0.0));
        let centred = self.subtract_shares(encoding, rows.hot);
        let mut parts = vec![self.apply("Add", &[numbers, centred])];

        let sources = encoding.sources();
        let (sources, flagged) = sources.split_at(encoding.width() - encoding.gap_flags.len());
        if !encoding.ramps.is_empty() {
            let all = |part: fn(&Ramps) -> &[f32]| {
                Vec::from_iter(encoding.ramps.iter().flat_map(part).copied())
            };
            let z = self.select(cells, &sources[encoding.rebuilt()..]);
            let z = self.by_column("Sub", z, &all(|ramps| &ramps.starts));
            let z = self.by_column("Mul", z, &all(|ramps| &ramps.slopes));
            let heights = self.clamp(z, &[0.0], &[1.0]);
            parts.push(self.by_column("Sub", heights, &all(|ramps| &ramps.means)));
        }
        let (inputs, known) = (self.join(&parts), self.select(rows.known, sources));
        let mut parts = vec![self.apply("Mul", &[inputs, known])];
        if !flagged.is_empty() {
            let known = self.select(rows.known, flagged);
            parts.push(self.complement(known));
        }
        self.join(&parts)
    }

    /// An autoencoder's `outputs`, with each category's scores turned into their softmax.
    pub fn softmax(&mut self, encoding: &Encoding, outputs: Value) -> Value {
        self.map_categories(encoding, outputs, |graph, _, scores| graph.apply("Softmax", &[scores]))
    }

    /// The scaled cells that an autoencoder's `outputs` stand for, with each category's best level.
    pub fn decode(&mut self, encoding: &Encoding, outputs: Value) -> Value {
        self.map_categories(encoding, outputs, |graph, levels, scores| {
            let (slots, modes): (Vec<usize>, Vec<f32>) = (levels.modes().iter().enumerate())
                .filter_map(|(slot, mode)| mode.map(|level| (slot, level as f32)))
                .unzip();
            let (scores, modes) = (graph.select(scores, &slots), graph.list(&modes));
            let best = graph.apply_with("ArgMax", &[scores], &[("axis", 1), ("keepdims", 1)]);
            graph.apply("Gather", &[modes, best])
        })
    }

    /// Values whose squares add up to the errors of each row's categories: the distance of their
    /// probabilities from their levels, and 1 more for a level that training never saw.
    pub fn category_residuals(
        &mut self,
        encoding: &Encoding,
        outputs: Value,
        rows: Indicators,
        missing: Value,
    ) -> Value {
        let missing = self.cast(missing, Type::Float);
        let present = self.complement(missing);
        let unseen = self.apply("Sub", &[present, rows.known]);
        let counted = self.for_rebuilt(encoding, present);
        let counted = self.by_column("Mul", counted, &by_rebuilt(encoding, 0.0, |_, _| 1.0));
        let probabilities = self.softmax(encoding, outputs);
        let residuals = self.apply("Sub", &[probabilities, rows.hot]);
        let residuals = self.apply("Mul", &[residuals, counted]);
        self.join(&[residuals, unseen])
    }

    /// Repeats each column of `rows` for each of its rebuilt inputs.
    pub fn for_rebuilt(&mut self, encoding: &Encoding, rows: Value) -> Value {
        self.select(rows, &encoding.sources()[..encoding.rebuilt()])
    }

    fn subtract_shares(&mut self, encoding: &Encoding, rows: Value) -> Value {
        self.by_column("Sub", rows, &by_rebuilt(encoding, 0.0, |levels, slot| levels.shares[slot]))
    }

    fn complement(&mut self, rows: Value) -> Value {
        let one = self.list(&[1.0_f32]);
        self.apply("Sub", &[one, rows])
    }

    /// `outputs` with each category's scores replaced by what `map` makes of them.
    fn map_categories(
        &mut self,
        encoding: &Encoding,
        outputs: Value,
        map: impl Fn(&mut Self, &Levels, Value) -> Value,
    ) -> Value {
        let (mut parts, mut first) = (Vec::new(), 0);
        for run in encoding.levels.chunk_by(|a, b| a.is_none() && b.is_none()) {
            let inputs = encoding.span(first).start..encoding.span(first + run.len() - 1).end;
            let part = self.slice(outputs, inputs);
            parts.push(run[0].as_ref().map_or(part, |levels| map(self, levels, part)));
            first += run.len();
        }
        self.join(&parts)
    }
}

/// A constant for each rebuilt input: one for all numbers, and one for each indicator.
fn by_rebuilt(
    encoding: &Encoding,
    of_number: f32,
    of_indicator: fn(&Levels, usize) -> f32,
) -> Vec<f32> {
    let of_column = |levels: &Option<Levels>| match levels {
        Some(levels) => (0..levels.shares.len()).map(|slot| of_indicator(levels, slot)).collect(),
        None => vec![of_number],
    };
    encoding.levels.iter().flat_map(of_column).collect()
}
