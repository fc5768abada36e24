//! Plain arithmetic on rows, cell by cell.

use fearless_simd::prelude::*;

use super::simd::{Vector, lanes, load, numbers, splat, store, vectorized};
use super::{View, ViewMut};

/// The names are ONNX's.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Function {
    Sqrt,
    Exp,
    Floor,
}

/// The names are ONNX's.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Max,
    Min,
}

pub(crate) fn map(mut out: ViewMut<'_>, cells: View<'_>, function: Function) {
    vectorized!(out.stride(), _simd => for row in 0..out.rows() {
        let pairs = out.row_mut(row).iter_mut().zip(cells.row(row));
        match function {
            Function::Sqrt => pairs.for_each(|(out, cell)| *out = cell.sqrt()),
            Function::Exp => pairs.for_each(|(out, cell)| *out = cell.exp()),
            Function::Floor => pairs.for_each(|(out, cell)| *out = cell.floor()),
        }
    });
}

/// `right` gives the padded row that goes with each row of `left`.
pub(crate) fn zip<'a>(
    mut out: ViewMut<'_>,
    left: View<'_>,
    right: impl Fn(usize) -> &'a [f32],
    operator: Operator,
) {
    vectorized!(out.stride(), simd => for row in 0..out.rows() {
        let [left, right] = [left.padded_row(row), right(row)].map(|row| row.chunks_exact(lanes(simd)));
        for ((out, a), b) in out.padded_row_mut(row).chunks_exact_mut(lanes(simd)).zip(left).zip(right) {
            store(simd, operator.apply(simd, load(simd, a), load(simd, b)), out);
        }
    });
}

impl Operator {
    #[inline(always)]
    fn apply<S: Simd>(self, _: S, a: Vector<S>, b: Vector<S>) -> Vector<S> {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            // A NaN on the left stays, so that an overflow shows in the result.
            Self::Max => a.simd_lt(b).select(b, a),
            Self::Min => a.simd_gt(b).select(b, a),
        }
    }
}

/// Writes the place of each row's largest cell, or of the first of those.
pub(crate) fn arg_max(mut out: ViewMut<'_>, cells: View<'_>) {
    vectorized!(cells.stride(), simd => for row in 0..cells.rows() {
        let (mut largest, mut places) = (splat(simd, f32::MIN), numbers(simd));
        for (index, chunk) in cells.padded_row(row).chunks_exact(lanes(simd)).enumerate() {
            let (chunk, own) = (load(simd, chunk), numbers(simd) + (index * lanes(simd)) as u32);
            let wins = chunk.simd_gt(largest) & own.simd_lt(cells.columns() as u32);
            (largest, places) = (wins.select(chunk, largest), wins.select(own, places));
        }
        let most = largest.as_slice().iter().fold(f32::MIN, |most, &cell| if cell > most { cell } else { most });
        let firsts = largest.simd_eq(most).select(places, places + cells.columns() as u32);
        out.row_mut(row)[0] = firsts.as_slice().iter().fold(u32::MAX, |first, &place| first.min(place)) as f32;
    });
}
