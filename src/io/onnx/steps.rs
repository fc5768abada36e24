//! The steps that models share, each the twin of one in `Scaler` or `Pipeline`.

use ndarray::aview1;

use super::encoding::Indicators;
use super::graph::{Graph, Type, Value};
use crate::data::Scaler;
use crate::kernels::Number;
use crate::kernels::restore::Units;
use crate::model::Network;
use crate::{Column, ColumnKind, Columns};

/// Where the crate's own exponential stops growing.
const LARGEST_EXPONENT: f32 = 40.0;

/// A network's input.
#[derive(Clone, Copy)]
pub(super) struct Input {
    /// In the caller's units.
    pub x: Value,
    /// As the first layer takes them.
    pub scaled: Value,
    /// Which cells are missing, if any may be.
    pub missing: Option<Value>,
}

impl Graph {
    /// The type to compute in, for columns with these centres and spreads. Some runtimes have no
    /// `float64`, so it is the caller's type unless a column is beyond the range of `float32`.
    pub fn precision(&self, centres: &[f64], spreads: &[f64]) -> Type {
        let fits = centres.iter().all(|centre| centre.abs() < 1e30)
            && spreads.iter().all(|&spread| spread == 0.0 || (1e-30..1e30).contains(&spread));
        if fits { self.cells } else { Type::Double }
    }

    fn precision_for(&self, scaler: &Scaler) -> Type {
        self.precision(&scaler.affine().centre, &scaler.affine().spread)
    }

    /// Declares and describes the input, then clips, scales, compresses and encodes it.
    pub fn scaled_input(&mut self, scaler: &Scaler) -> Input {
        self.describe_columns(scaler.columns());
        let (x, affine) = (self.input(scaler.len(), self.precision_for(scaler)), scaler.affine());
        let (missing, indicators) = self.inspect(scaler, x);
        // The bounds are centred too, so that rounding them does not depend on the column's offset.
        let [low, high] = [&affine.low, &affine.high]
            .map(|bounds| Vec::from_iter(bounds.iter().zip(&affine.centre).map(|(b, c)| b - c)));
        let centred = self.subtract_centre(x, &affine.centre);
        let clipped = self.clamp(centred, &low, &high);
        let scaled = self.by_column("Mul", clipped, &affine.factor);
        let scaled = self.zero_where(missing, scaled);
        let scaled = self.cast(scaled, Type::Float);
        let mut scaled = self.bend(scaled, scaler.knees(), |graph, excess| {
            let shifted = graph.by_column("Add", excess, &[1.0]);
            graph.apply("Log", &[shifted])
        });
        if let Some((encoding, indicators)) = scaler.encoding.as_ref().zip(indicators) {
            scaled = self.encode(encoding, scaled, indicators);
        }
        Input { x, scaled, missing }
    }

    /// The gaps and the levels that `scaler` finds in `x`, if it looks for any.
    fn inspect(&mut self, scaler: &Scaler, x: Value) -> (Option<Value>, Option<Indicators>) {
        // A NaN must not reach an index, whether it is allowed or not.
        if !scaler.allow_missing && scaler.encoding.is_none() {
            return (None, None);
        }
        // tract has no `IsNaN` for `float64`.
        let present = self.apply("Equal", &[x, x]);
        let mut missing = self.apply("Not", &[present]);
        let codes = Vec::from_iter(scaler.columns().iter().map(|column| codes(column, x.cells)));
        for turn in 0..codes.iter().map(Vec::len).max().unwrap_or(0) {
            // No valid cell is infinite.
            let codes = codes.iter().map(|codes| codes.get(turn).copied().unwrap_or(f64::INFINITY));
            let codes = match x.cells {
                Type::Double => self.list(&Vec::from_iter(codes)),
                _ => self.list(&Vec::from_iter(codes.map(|code| code as f32))),
            };
            let is_code = self.apply("Equal", &[x, codes]);
            missing = self.apply("Or", &[missing, is_code]);
        }
        let encoding = scaler.encoding.as_ref();
        (Some(missing), encoding.map(|encoding| self.indicators(encoding, x, missing)))
    }

    /// Replaces how far each cell lies beyond its knee by `curve` of that.
    fn bend(&mut self, cells: Value, knees: &[f32], curve: fn(&mut Self, Value) -> Value) -> Value {
        if knees.is_empty() {
            return cells;
        }
        let within = self.clamp(cells, &Vec::from_iter(knees.iter().map(|knee| -knee)), knees);
        let beyond = self.apply("Sub", &[cells, within]);
        let (side, excess) = (self.apply("Sign", &[beyond]), self.apply("Abs", &[beyond]));
        let excess = curve(self, excess);
        let beyond = self.apply("Mul", &[side, excess]);
        self.apply("Add", &[within, beyond])
    }

    /// The outputs of one chain of layers, or the weighted sum of an ensemble's.
    pub fn chains(&mut self, network: &Network, inputs: Value) -> Value {
        if network.members.is_empty() {
            return self.layers(&network.layers, inputs);
        }
        let terms = Vec::from_iter(network.chains().into_iter().map(|(layers, weight)| {
            let outputs = self.layers(layers, inputs);
            self.by_column("Mul", outputs, &[weight])
        }));
        terms[1..].iter().fold(terms[0], |sum, &term| self.apply("Add", &[sum, term]))
    }

    /// A network's `outputs` in the caller's units.
    pub fn restore(&mut self, scaler: &Scaler, outputs: Value) -> Value {
        let stretched = self.stretch(scaler, outputs);
        self.add_centre(stretched, &scaler.affine().centre)
    }

    /// Each row's squared distance from a network's `outputs`, without its missing cells.
    pub fn errors(&mut self, scaler: &Scaler, outputs: Value, rows: Input, units: Units) -> Value {
        let stretched = self.stretch(scaler, outputs);
        let x = self.cast(rows.x, stretched.cells);
        let centred = self.subtract_centre(x, &scaler.affine().centre);
        let mut residuals = self.apply("Sub", &[stretched, centred]);
        if units == Units::Scaled {
            residuals = self.by_column("Mul", residuals, &scaler.affine().factor);
        }
        let mut residuals = self.zero_where(rows.missing, residuals);
        if let (Some(encoding), Some(missing)) = (&scaler.encoding, rows.missing) {
            let is_number = encoding.levels.iter().map(|levels| f32::from(levels.is_none()));
            let numbers = self.by_column("Mul", residuals, &Vec::from_iter(is_number));
            // After training was resumed, the output may know fewer levels than the input.
            let indicators = self.indicators(encoding, rows.x, missing);
            let categories = self.category_residuals(encoding, outputs, indicators, missing);
            let categories = self.cast(categories, numbers.cells);
            residuals = self.join(&[numbers, categories]);
        }
        let errors = self.sums_of_squares(residuals);
        let largest = if self.cells == Type::Float { f32::MAX.into() } else { f64::MAX };
        self.by_column("Min", errors, &[largest])
    }

    /// Rounds the cells of whole-number columns, with ties to even.
    pub fn round_integers(&mut self, columns: &Columns, rows: Value) -> Value {
        let is_whole = |column: &Column| f32::from(column.kind() == ColumnKind::Integer);
        let is_whole = Vec::from_iter(columns.iter().map(is_whole));
        if !is_whole.contains(&1.0) {
            return rows;
        }
        // tract has no `Round` for `float64`, so only what lies above an even number is rounded.
        let halves = self.by_column("Mul", rows, &[0.5]);
        let halves = self.apply("Floor", &[halves]);
        let even = self.by_column("Mul", halves, &[2.0]);
        let rest = self.apply("Sub", &[rows, even]);
        let rest = self.cast(rest, Type::Float);
        let rest = self.apply("Round", &[rest]);
        let rest = self.cast(rest, rows.cells);
        let rounded = self.apply("Add", &[even, rest]);
        let rounded = self.by_column("Mul", rounded, &is_whole);
        let others =
            self.by_column("Mul", rows, &Vec::from_iter(is_whole.iter().map(|is| 1.0 - is)));
        self.apply("Add", &[rounded, others])
    }

    pub fn subtract_centre(&mut self, rows: Value, centre: &[f64]) -> Value {
        terms(centre, rows.cells).iter().fold(rows, |rows, term| self.by_column("Sub", rows, term))
    }

    pub fn add_centre(&mut self, rows: Value, centre: &[f64]) -> Value {
        terms(centre, rows.cells).iter().rfold(rows, |rows, term| self.by_column("Add", rows, term))
    }

    pub fn sums_of_squares(&mut self, rows: Value) -> Value {
        let (squares, axes) = (self.apply("Mul", &[rows, rows]), self.list(&[1_i64]));
        self.apply_with("ReduceSum", &[squares, axes], &[("keepdims", 0)])
    }

    pub fn clamp<T: Number>(&mut self, rows: Value, low: &[T], high: &[T]) -> Value {
        let raised = self.by_column("Max", rows, low);
        self.by_column("Min", raised, high)
    }

    fn stretch(&mut self, scaler: &Scaler, outputs: Value) -> Value {
        let encoding = scaler.encoding.as_ref();
        let cells = encoding.map_or(outputs, |encoding| self.decode(encoding, outputs));
        let cells = self.bend(cells, scaler.knees(), |graph, excess| {
            let excess = graph.by_column("Min", excess, &[LARGEST_EXPONENT]);
            let grown = graph.apply("Exp", &[excess]);
            graph.by_column("Sub", grown, &[1.0])
        });
        let cells = self.cast(cells, self.precision_for(scaler));
        self.by_column("Mul", cells, &scaler.affine().spread)
    }

    pub fn zero_where(&mut self, missing: Option<Value>, rows: Value) -> Value {
        let Some(missing) = missing else { return rows };
        let zero = self.reals(&aview1(&[0.0]), rows);
        self.apply("Where", &[missing, zero, rows])
    }
}

/// `values` as a sum of terms of this type, the largest first. One `float32` would misplace a column
/// that lies far from 0, so a second holds what rounding took from the first.
fn terms(values: &[f64], cells: Type) -> Vec<Vec<f64>> {
    let rest = values.iter().map(|&value| value - f64::from(value as f32)).collect();
    if cells == Type::Double { vec![values.into()] } else { vec![values.into(), rest] }
}

/// The cells of this type that are a missing code of the `column`, as either float type holds it.
fn codes(column: &Column, cells: Type) -> Vec<f64> {
    let mut codes = Vec::new();
    for &code in column.missing_codes() {
        let rounded = f64::from(code as f32);
        codes.push(rounded);
        codes.extend((cells == Type::Double && rounded != code).then_some(code));
    }
    codes
}
