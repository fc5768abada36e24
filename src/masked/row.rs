//! A row as terms, from which formulas start.

use std::ops::Range;

use ndarray::Array1;

use crate::data::Scaler;
use crate::data::encoding::Levels;
use crate::model::Term;

/// The inputs of a scaler that flags every column's gaps: features, and then those flags.
pub(crate) struct Row<'a> {
    pub scaler: &'a Scaler,
    pub inputs: Term,
    /// The numbers and the indicators, and then any ramps. Those of a gap are 0.
    pub features: Term,
    /// For each column, 1 in a gap and else 0.
    pub gaps: Term,
    /// For each feature, 0 in a gap and else 1. `None` spares the work if no row has a gap.
    pub known: Option<Term>,
    /// The column that each feature comes from.
    pub sources: Vec<usize>,
    /// Each column's number or indicators among the features.
    pub spans: Vec<Range<usize>>,
}

impl<'a> Row<'a> {
    pub fn new(scaler: &'a Scaler, has_gaps: bool) -> Self {
        let encoding = scaler.encoding.as_ref().expect("gaps are flagged");
        let (inputs, count) = (Term::inputs(scaler.width()), scaler.width() - scaler.len());
        let (gaps, sources) = (inputs.pick(count..scaler.width()), &encoding.sources()[..count]);
        Self {
            scaler,
            features: inputs.pick(0..count),
            known: has_gaps.then(|| gaps.complement().pick(sources.to_vec())),
            sources: sources.to_vec(),
            spans: (0..scaler.len()).map(|column| encoding.span(column)).collect(),
            inputs,
            gaps,
        }
    }

    /// A `term` of each feature, with 0 in the gaps.
    pub fn where_known(&self, term: Term) -> Term {
        match &self.known {
            Some(known) => term * known,
            None => term,
        }
    }

    /// A column's levels, if it is a category.
    pub fn levels(&self, column: usize) -> Option<&'a Levels> {
        self.scaler.encoding.as_ref()?.levels[column].as_ref()
    }

    /// Whether a `feature` is a number itself, and neither an indicator nor a ramp.
    pub fn is_number(&self, feature: usize) -> bool {
        feature < self.scaler.rebuilt() && self.levels(self.sources[feature]).is_none()
    }

    /// For each number and indicator, 1 if it is an indicator.
    pub fn is_indicator(&self) -> Array1<f32> {
        let sources = &self.sources[..self.scaler.rebuilt()];
        sources.iter().map(|&column| f32::from(self.levels(column).is_some())).collect()
    }

    /// For each number and indicator, the share that was subtracted from it: 0 for a number.
    pub fn shares(&self) -> Array1<f32> {
        let of_column = |column| self.levels(column).map_or(&[0.0][..], |levels| &levels.shares);
        (0..self.spans.len()).flat_map(of_column).copied().collect()
    }
}
