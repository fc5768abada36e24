//! A graph under construction.

use std::ops::Range;

use ndarray::{ArrayRef, Dimension, aview1};
use prost::Message;

use super::proto::{self, Attribute, Node, Property, Tensor, ValueInfo};
use crate::Result;
use crate::error::check_option;
use crate::kernels::Number;

/// Those of ONNX 1.12: no later operator is needed, and older runtimes can read them.
const IR_VERSION: i64 = 8;
const OPSET: i64 = 17;

/// ONNX's numbers for element types.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Type {
    Float = 1,
    Int64 = 7,
    Bool = 9,
    Double = 11,
}

/// A number type that constants can have.
pub(super) trait Element: Copy {
    const TYPE: Type;
    fn to_bytes(self) -> impl IntoIterator<Item = u8>;
}

macro_rules! elements {
    ($($number:ty: $name:ident),*) => {$(
        impl Element for $number {
            const TYPE: Type = Type::$name;
            fn to_bytes(self) -> impl IntoIterator<Item = u8> {
                self.to_le_bytes()
            }
        }
    )*};
}
elements!(f32: Float, f64: Double, i64: Int64);

/// A constant, or the result of a node.
#[derive(Clone, Copy)]
pub(super) struct Value {
    number: usize,
    pub cells: Type,
}

pub(super) struct Graph {
    proto: proto::Graph,
    properties: Vec<Property>,
    /// The name of each [`Value`].
    names: Vec<String>,
    /// The type of the caller's rows and results.
    pub cells: Type,
}

impl Graph {
    pub fn new(name: &str, cells: Type) -> Self {
        let proto = proto::Graph { name: name.into(), ..Default::default() };
        Self { proto, properties: Vec::new(), names: Vec::new(), cells }
    }

    /// Declares the input, and returns it in the `precision` to compute in.
    pub fn input(&mut self, columns: usize, precision: Type) -> Value {
        self.proto.inputs.push(ValueInfo::rows("x", self.cells as i32, Some(columns)));
        let x = self.named("x".into(), self.cells);
        self.cast(x, precision)
    }

    /// Declares an output of the caller's type. Without a `width` it has one number for each row.
    pub fn output(&mut self, name: &str, value: Value, width: Option<usize>) {
        self.output_as(self.cells, name, value, width);
    }

    pub fn output_as(&mut self, cells: Type, name: &str, value: Value, width: Option<usize>) {
        self.proto.outputs.push(ValueInfo::rows(name, cells as i32, width));
        let value = self.cast(value, cells);
        self.node(name.into(), "Identity", &[value], Vec::new());
    }

    pub fn property(&mut self, key: &str, value: String) {
        self.properties.push(Property { key: key.into(), value });
    }

    pub fn array<T: Element, D: Dimension>(&mut self, values: &ArrayRef<T, D>) -> Value {
        let name = format!("constant_{}", self.names.len());
        self.proto.initializers.push(Tensor {
            dims: values.shape().iter().map(|&size| size as i64).collect(),
            data_type: T::TYPE as i32,
            name: name.clone(),
            raw_data: values.iter().flat_map(|value| value.to_bytes()).collect(),
        });
        self.named(name, T::TYPE)
    }

    pub fn list<T: Element>(&mut self, values: &[T]) -> Value {
        self.array(&aview1(values))
    }

    /// Numbers in the type of `like`, which they are to be combined with. None becomes infinite.
    pub fn reals<D: Dimension>(&mut self, values: &ArrayRef<f64, D>, like: Value) -> Value {
        match like.cells {
            Type::Double => self.array(&values.mapv(|value| value.clamp(f64::MIN, f64::MAX))),
            _ => self.array(&values.mapv(|value| (value as f32).clamp(f32::MIN, f32::MAX))),
        }
    }

    pub fn apply(&mut self, operator: &str, inputs: &[Value]) -> Value {
        self.apply_with(operator, inputs, &[])
    }

    pub fn apply_with(
        &mut self,
        operator: &str,
        inputs: &[Value],
        attributes: &[(&str, i64)],
    ) -> Value {
        let attributes = attributes.iter().map(|&(name, i)| Attribute::integer(name, i));
        self.apply_all(operator, inputs, attributes.collect())
    }

    pub fn apply_all(
        &mut self,
        operator: &str,
        inputs: &[Value],
        attributes: Vec<Attribute>,
    ) -> Value {
        self.node(format!("{operator}_{}", self.names.len()), operator, inputs, attributes)
    }

    /// Applies an operator to `rows` and a constant for each column, or one for all of them.
    pub fn by_column<T: Number>(&mut self, operator: &str, rows: Value, values: &[T]) -> Value {
        let values = self.reals(&aview1(values).mapv(T::widen), rows);
        self.apply(operator, &[rows, values])
    }

    /// These `columns` of `rows`, in any order and any number of times.
    pub fn select(&mut self, rows: Value, columns: &[usize]) -> Value {
        let columns = self.list(&Vec::from_iter(columns.iter().map(|&column| column as i64)));
        self.apply_with("Gather", &[rows, columns], &[("axis", 1)])
    }

    pub fn slice(&mut self, rows: Value, columns: Range<usize>) -> Value {
        let [start, end, axis] = [columns.start, columns.end, 1].map(|at| self.list(&[at as i64]));
        self.apply("Slice", &[rows, start, end, axis])
    }

    /// The columns of all `parts`, side by side.
    pub fn join(&mut self, parts: &[Value]) -> Value {
        match parts {
            &[only] => only,
            _ => self.apply_with("Concat", parts, &[("axis", 1)]),
        }
    }

    /// Adds no node if the type is right already: tract cannot run a cast from `int64` to itself.
    pub fn cast(&mut self, value: Value, to: Type) -> Value {
        if value.cells == to {
            return value;
        }
        Value { cells: to, ..self.apply_with("Cast", &[value], &[("to", to as i64)]) }
    }

    pub fn into_bytes(self) -> Result<Vec<u8>> {
        let model = proto::Model {
            ir_version: IR_VERSION,
            producer_name: env!("CARGO_PKG_NAME").into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            graph: self.proto,
            opset_import: proto::OperatorSet { version: OPSET },
            metadata_props: self.properties,
        };
        let size = model.encoded_len();
        check_option(size < 1 << 31, "the ONNX graph's size in bytes", size as f64, "under 2 GiB")?;
        Ok(model.encode_to_vec())
    }

    fn node(
        &mut self,
        output: String,
        operator: &str,
        inputs: &[Value],
        attributes: Vec<Attribute>,
    ) -> Value {
        let unused = (operator == "TopK").then(|| format!("{output}_indices"));
        self.proto.nodes.push(Node {
            inputs: inputs.iter().map(|input| self.names[input.number].clone()).collect(),
            outputs: [output.clone()].into_iter().chain(unused).collect(),
            op_type: operator.into(),
            attributes,
        });
        let cells = match operator {
            "Equal" | "Greater" | "Less" => Type::Bool,
            "ArgMax" => Type::Int64,
            "Where" => inputs[1].cells,
            _ => inputs[0].cells,
        };
        self.named(output, cells)
    }

    fn named(&mut self, name: String, cells: Type) -> Value {
        self.names.push(name);
        Value { number: self.names.len() - 1, cells }
    }
}
