//! The graph of an outlier detector.

use super::Exported;
use super::graph::{Graph, Type, Value};
use crate::kernels::restore::Units;
use crate::{OutlierModel, Result};

impl Exported for OutlierModel {
    fn build(&self, graph: &mut Graph) -> Result<()> {
        let rows = graph.scaled_input(self.scaler());
        let mut scores = match &self.views {
            Some(views) => {
                let (column, axes) =
                    (graph.term(&views.score(&self.network), rows), graph.list(&[1_i64]));
                graph.apply("Squeeze", &[column, axes])
            }
            None => {
                let outputs = graph.layers(self.layers(), rows.scaled);
                graph.errors(self.scaler(), outputs, rows, Units::Scaled)
            }
        };
        if !self.scaler().allow_missing {
            scores = worst_where_nan(graph, rows.x, scores);
        }
        graph.output("scores", scores, None);
        if let Ok(threshold) = self.threshold() {
            let flags = graph.by_column("Greater", scores, &[threshold]);
            graph.output_as(Type::Bool, "flags", flags, None);
        }
        Ok(())
    }
}

/// A graph cannot refuse a row of `x` that has a NaN, so it gives that row the highest of `scores`.
fn worst_where_nan(graph: &mut Graph, x: Value, scores: Value) -> Value {
    let present = graph.apply("Equal", &[x, x]);
    let missing = graph.apply("Not", &[present]);
    let missing = graph.cast(missing, Type::Float);
    let counts = graph.sums_of_squares(missing);
    let has_nan = graph.by_column("Greater", counts, &[0.0]);
    let highest = graph.reals(&ndarray::aview1(&[f32::MAX.into()]), scores);
    graph.apply("Where", &[has_nan, highest, scores])
}
