//! Pieces of WGSL, together with the numbers and tensors that they use.
//!
//! Several tasks share a dispatch, so each writes its own names with a `$`. Sizes and options are
//! arguments, not text, so that one compiled shader serves many networks. A line with `#r`, `#c` or
//! `#q` is repeated for each value of those, which keeps a product's sums in registers.

use std::fmt::Write;

use super::tensor::{Extent, Tensor};

#[derive(Clone, Default)]
pub(super) struct Code {
    text: String,
    pub arguments: Vec<Argument>,
    pub bindings: Vec<Binding>,
}

#[derive(Clone)]
pub(super) struct Argument {
    pub name: String,
    pub kind: &'static str,
    pub bits: u32,
}

#[derive(Clone)]
pub(super) struct Binding {
    pub name: String,
    pub item: &'static str,
    pub buffer: wgpu::Buffer,
    pub is_written: bool,
}

impl Code {
    pub fn new(text: &str) -> Self {
        Self::default().text(text)
    }

    pub fn text(mut self, text: &str) -> Self {
        self.text.extend([text, "\n"]);
        self
    }

    pub fn and(mut self, other: Self) -> Self {
        self.arguments.extend(other.arguments);
        self.bindings.extend(other.bindings);
        self.text(&other.text)
    }

    /// Defines `$name` in the text itself.
    pub fn constant(self, name: &str, value: usize) -> Self {
        self.text(&format!("const ${name} = {value}u;"))
    }

    /// Defines `$name` as a `u32`.
    pub fn count(mut self, name: &str, value: impl Into<usize>) -> Self {
        self.arguments.push(Argument { name: name.into(), kind: "u32", bits: value.into() as u32 });
        self
    }

    /// Defines `$name` as an `f32`.
    pub fn number(mut self, name: &str, value: impl Into<f64>) -> Self {
        let bits = (value.into() as f32).to_bits();
        self.arguments.push(Argument { name: name.into(), kind: "f32", bits });
        self
    }

    /// Defines `$name()` as the rows of an `extent` in the step.
    pub fn extent(self, name: &str, extent: Extent) -> Self {
        self.count(&format!("{name}_each"), extent.each)
            .count(&format!("{name}_extra"), extent.extra)
            .text(&format!(
                "fn ${name}() -> u32 {{ return now.rows * ${name}_each + ${name}_extra; }}"
            ))
    }

    /// Defines `$name` as an array of `item`s.
    pub fn list(mut self, name: &str, item: &'static str, buffer: &wgpu::Buffer) -> Self {
        let (name, buffer) = (name.into(), buffer.clone());
        self.bindings.push(Binding { name, item, buffer, is_written: false });
        self
    }

    /// Like [`Self::list`], for one that is changed.
    pub fn list_mut(self, name: &str, item: &'static str, buffer: &wgpu::Buffer) -> Self {
        self.list(name, item, buffer).written()
    }

    /// Defines `$name(i, j)` as a cell, which must exist.
    pub fn cells(self, name: &str, tensor: &Tensor) -> Self {
        self.bind(name, "f32", tensor, tensor.pitch()).text(&format!(
            "fn ${name}(i: u32, j: u32) -> f32 {{ return ${name}_items[${name}_at(i, j)]; }}"
        ))
    }

    /// Defines `$name(i, j)` as quad `j` of row `i`, or zeros beyond the edge.
    pub fn quads(self, name: &str, tensor: &Tensor) -> Self {
        let code = self.bind(name, "vec4f", tensor, tensor.quads());
        code.extent(&format!("{name}_rows"), tensor.rows).text(&format!(
            "fn ${name}(i: u32, j: u32) -> vec4f {{
                var quad = vec4f();
                if i < ${name}_rows() && j < ${name}_pitch {{ quad = ${name}_items[${name}_at(i, j)]; }}
                return quad;
            }}"
        ))
    }

    /// Also defines `$set_name(i, j, cell)`.
    pub fn cells_mut(self, name: &str, tensor: &Tensor) -> Self {
        self.cells(name, tensor).setter(name, "f32")
    }

    /// Also defines `$set_name(i, j, quad)`. The quad must exist, and its padding be 0.
    pub fn quads_mut(self, name: &str, tensor: &Tensor) -> Self {
        self.quads(name, tensor).setter(name, "vec4f")
    }

    fn bind(self, name: &str, item: &'static str, tensor: &Tensor, pitch: usize) -> Self {
        self.list(&format!("{name}_items"), item, &tensor.buffer)
            .count(&format!("{name}_pitch"), pitch)
            .count(&format!("{name}_is_ahead"), tensor.is_ahead)
            .text(&format!(
                "fn ${name}_at(i: u32, j: u32) -> u32 {{
                    return (now.loaded * ${name}_is_ahead + i) * ${name}_pitch + j;
                }}"
            ))
    }

    fn setter(self, name: &str, item: &str) -> Self {
        self.written().text(&format!(
            "fn $set_{name}(i: u32, j: u32, value: {item}) {{ ${name}_items[${name}_at(i, j)] = value; }}"
        ))
    }

    fn written(mut self) -> Self {
        self.bindings.last_mut().expect("something is bound").is_written = true;
        self
    }

    /// Plain WGSL, in which its own names start with `prefix`.
    pub fn resolve(&self, prefix: &str) -> String {
        let mut pieces = self.text.split('$');
        let mut text = String::from(pieces.next().unwrap_or_default());
        for piece in pieces {
            let name = piece.split(|c: char| !c.is_alphanumeric() && c != '_').next();
            let is_argument = self.arguments.iter().any(|own| Some(own.name.as_str()) == name);
            let _ = write!(text, "{}{prefix}{piece}", if is_argument { "arguments." } else { "" });
        }
        text
    }
}

/// `text` with each line that has a marker repeated for that marker's values.
pub(super) fn unroll(text: &str, markers: [(&str, usize); 3]) -> String {
    markers.into_iter().fold(text.into(), |text: String, (marker, count)| {
        let copies = |line: &str| {
            let count = if line.contains(marker) { count } else { 1 };
            String::from_iter((0..count).map(|at| line.replace(marker, &at.to_string()) + "\n"))
        };
        text.lines().map(copies).collect()
    })
}
