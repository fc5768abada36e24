//! Arithmetic on rows, written down instead of done. A model whose results take more than a chain of
//! layers states them once as a [`Term`], which a back end computes and ONNX exports.

use std::ops::{Add, Div, Mul, Range, Sub};
use std::rc::Rc;

use ndarray::{ArcArray2, Array1};

use super::Layer;
use crate::kernels::cellwise::{Function, Operator};

/// Some numbers for each row, which depend on that row alone.
#[derive(Clone)]
pub(crate) struct Term(Rc<Node<Term>>);

/// An operation and what it applies to.
pub(crate) struct Node<Operand> {
    pub operation: Operation,
    pub operands: Vec<Operand>,
    pub width: usize,
}

#[derive(Clone)]
pub(crate) enum Operation {
    /// What a network would get: the encoded row, with 0 for a gap.
    Inputs,
    /// For each column, 1 if the caller's cell is a gap, and else 0.
    Missing,
    Map(Function),
    /// Two operands of one width, place by place.
    Zip(Operator),
    /// An operand and a constant for each place.
    ZipWith(Operator, Vec<f32>),
    Layer(Layer),
    /// The numbers at these places.
    Pick(Vec<usize>),
    /// The operands side by side.
    Join,
    /// The sum of each span of places.
    Sums(Vec<Range<usize>>),
    /// The largest in each span of places.
    Maxima(Vec<Range<usize>>),
    /// The place of the largest number, or of the first of those.
    ArgMax,
    /// For each number, the row of a table that it is the index of.
    LookUp(ArcArray2<f32>),
}

/// The right side of an operator: a term, a constant for each place, or one for all.
pub(crate) trait Operand {
    fn after(self, left: &Term, operator: Operator) -> Term;
}

impl Operand for &Term {
    /// A single number on the right applies to every place.
    fn after(self, left: &Term, operator: Operator) -> Term {
        let right = if self.width() == 1 { self.pick(vec![0; left.width()]) } else { self.clone() };
        assert_eq!(left.width(), right.width());
        Term::new(Operation::Zip(operator), vec![left.clone(), right], left.width())
    }
}

impl Operand for Term {
    fn after(self, left: &Term, operator: Operator) -> Term {
        (&self).after(left, operator)
    }
}

impl Operand for &Array1<f32> {
    fn after(self, left: &Term, operator: Operator) -> Term {
        assert_eq!(left.width(), self.len());
        left.then(Operation::ZipWith(operator, self.to_vec()), self.len())
    }
}

impl Operand for f32 {
    fn after(self, left: &Term, operator: Operator) -> Term {
        Array1::from_elem(left.width(), self).after(left, operator)
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<Right: Operand> $operator<Right> for &Term {
            type Output = Term;
            fn $method(self, right: Right) -> Term {
                right.after(self, Operator::$operator)
            }
        }
        impl<Right: Operand> $operator<Right> for Term {
            type Output = Term;
            fn $method(self, right: Right) -> Term {
                right.after(&self, Operator::$operator)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl Term {
    fn new(operation: Operation, operands: Vec<Self>, width: usize) -> Self {
        Self(Rc::new(Node { operation, operands, width }))
    }

    fn then(&self, operation: Operation, width: usize) -> Self {
        Self::new(operation, vec![self.clone()], width)
    }

    pub fn inputs(width: usize) -> Self {
        Self::new(Operation::Inputs, Vec::new(), width)
    }

    pub fn missing(width: usize) -> Self {
        Self::new(Operation::Missing, Vec::new(), width)
    }

    pub fn join(terms: impl IntoIterator<Item = Self>) -> Self {
        let terms = Vec::from_iter(terms);
        match &terms[..] {
            [only] => only.clone(),
            _ => Self::new(Operation::Join, terms.clone(), terms.iter().map(Self::width).sum()),
        }
    }

    pub fn width(&self) -> usize {
        self.0.width
    }

    pub fn max(&self, right: impl Operand) -> Self {
        right.after(self, Operator::Max)
    }

    pub fn min(&self, right: impl Operand) -> Self {
        right.after(self, Operator::Min)
    }

    pub fn squared(&self) -> Self {
        self * self
    }

    /// `1 − x`, which swaps the ones and the zeros of a mask.
    pub fn complement(&self) -> Self {
        self * -1.0 + 1.0
    }

    pub fn sqrt(&self) -> Self {
        self.then(Operation::Map(Function::Sqrt), self.width())
    }

    pub fn exp(&self) -> Self {
        self.then(Operation::Map(Function::Exp), self.width())
    }

    pub fn floor(&self) -> Self {
        self.then(Operation::Map(Function::Floor), self.width())
    }

    pub fn through(&self, layers: &[Layer]) -> Self {
        layers.iter().fold(self.clone(), |inputs, layer| {
            assert_eq!(inputs.width(), layer.inputs());
            inputs.then(Operation::Layer(layer.clone()), layer.outputs())
        })
    }

    pub fn pick(&self, places: impl IntoIterator<Item = usize>) -> Self {
        let places = Vec::from_iter(places);
        if places.iter().copied().eq(0..self.width()) {
            return self.clone();
        }
        let width = places.len();
        self.then(Operation::Pick(places), width)
    }

    /// The `spans` follow one another, and cover all places.
    pub fn sums(&self, spans: &[Range<usize>]) -> Self {
        self.pooled(Operation::Sums(spans.into()), spans.len())
    }

    /// The `spans` are as for [`Self::sums`].
    pub fn maxima(&self, spans: &[Range<usize>]) -> Self {
        self.pooled(Operation::Maxima(spans.into()), spans.len())
    }

    fn pooled(&self, operation: Operation, spans: usize) -> Self {
        if spans == self.width() { self.clone() } else { self.then(operation, spans) }
    }

    pub fn sum(&self) -> Self {
        self.sums(std::slice::from_ref(&(0..self.width())))
    }

    pub fn arg_max(&self) -> Self {
        self.then(Operation::ArgMax, 1)
    }

    /// The rows of `table` that these whole numbers are the indices of, side by side.
    pub fn look_up(&self, table: impl Into<ArcArray2<f32>>) -> Self {
        let table = table.into();
        let table =
            if table.is_standard_layout() { table } else { table.as_standard_layout().to_shared() };
        let width = self.width() * table.ncols();
        self.then(Operation::LookUp(table), width)
    }

    /// Each node once, after its operands, which it names by their places in the list.
    pub fn nodes(&self) -> Vec<Node<usize>> {
        type Places = std::collections::HashMap<*const Node<Term>, usize>;
        fn visit(term: &Term, nodes: &mut Vec<Node<usize>>, places: &mut Places) -> usize {
            if let Some(&place) = places.get(&Rc::as_ptr(&term.0)) {
                return place;
            }
            let operands = term.0.operands.iter().map(|term| visit(term, nodes, places)).collect();
            nodes.push(Node { operation: term.0.operation.clone(), operands, width: term.width() });
            places.insert(Rc::as_ptr(&term.0), nodes.len() - 1);
            nodes.len() - 1
        }
        let mut nodes = Vec::new();
        visit(self, &mut nodes, &mut Places::new());
        nodes
    }
}
