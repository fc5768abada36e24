//! The graph of each type of model.

use super::Exported;
use super::graph::{Graph, Type};
use crate::error::check_option;
use crate::kernels::restore::Units;
use crate::{AutoencoderModel, Classifier, Layer, Regressor, Result, Stack};

fn last_width(layers: &[Layer]) -> Option<usize> {
    layers.last().map(Layer::outputs)
}

impl Exported for Stack {
    fn build(&self, graph: &mut Graph) -> Result<()> {
        let rows = graph.scaled_input(self.scaler());
        let codes = graph.layers(self.layers(), rows.scaled);
        graph.output("codes", codes, last_width(self.layers()));
        Ok(())
    }
}

impl Exported for AutoencoderModel {
    fn build(&self, graph: &mut Graph) -> Result<()> {
        let rows = graph.scaled_input(self.scaler());
        let codes = graph.layers(self.encoder(), rows.scaled);
        let outputs = graph.layers(self.decoder(), codes);
        let reconstruction = graph.restore(&self.output, outputs);
        let errors = graph.errors(&self.output, outputs, rows, Units::Original);
        graph.output("codes", codes, last_width(self.encoder()));
        graph.output("reconstruction", reconstruction, Some(self.inputs()));
        graph.output("errors", errors, None);
        Ok(())
    }
}

impl Exported for Classifier {
    fn build(&self, graph: &mut Graph) -> Result<()> {
        let highest = self.classes[self.classes.len() - 1];
        let fits = i64::try_from(highest).is_ok();
        check_option(fits, "a class label", highest as f64, "under 2⁶³ for ONNX")?;
        let classes: Vec<i64> = self.classes.iter().map(|&label| label as i64).collect();

        let rows = graph.scaled_input(self.scaler());
        graph.describe_classes(&self.classes, self.class_names());
        let mut scores = graph.chains(&self.network, rows.scaled);
        if last_width(self.layers()) == Some(1) {
            // A single output is the second class's score, against 0 for the first.
            scores = graph.by_column("Mul", scores, &[0.0_f32, 1.0]);
        }
        let best = graph.apply_with("ArgMax", &[scores], &[("axis", 1), ("keepdims", 0)]);
        let classes = graph.list(&classes);
        let labels = graph.apply("Gather", &[classes, best]);
        let probabilities = graph.apply("Softmax", &[scores]);
        graph.output_as(Type::Int64, "labels", labels, None);
        graph.output("probabilities", probabilities, Some(self.classes.len()));
        Ok(())
    }
}

impl Exported for Regressor {
    fn build(&self, graph: &mut Graph) -> Result<()> {
        let rows = graph.scaled_input(self.scaler());
        graph.describe_targets(self.targets());
        let outputs = graph.chains(&self.network, rows.scaled);
        let predictions = graph.restore(&self.output, outputs);
        graph.output("predictions", predictions, last_width(self.layers()));
        Ok(())
    }
}

#[cfg(feature = "pca")]
impl Exported for crate::PcaModel {
    fn build(&self, graph: &mut Graph) -> Result<()> {
        let (count, columns) = self.components.dim();
        let scales = &self.code_scale.view().insert_axis(ndarray::Axis(1)) * &self.scale;
        let mean = self.mean.to_vec();
        let x = graph.input(columns, self.precision(graph));
        let encoder = graph.reals(&(&self.components / &scales).t(), x);
        let decoder = graph.reals(&(&self.components * &scales), x);

        let centred = graph.subtract_centre(x, &mean);
        let codes = graph.apply("MatMul", &[centred, encoder]);
        let decoded = graph.apply("MatMul", &[codes, decoder]);
        let reconstruction = graph.add_centre(decoded, &mean);
        let residuals = graph.apply("Sub", &[centred, decoded]);
        let errors = graph.sums_of_squares(residuals);
        graph.output("codes", codes, Some(count));
        graph.output("reconstruction", reconstruction, Some(columns));
        graph.output("errors", errors, None);
        Ok(())
    }
}

#[cfg(feature = "pca")]
impl crate::PcaModel {
    /// Products round in proportion to the whole variance. So `float32` will not do if a code, or
    /// what the codes leave out, has a tiny share of it, as beside one huge column.
    fn precision(&self, graph: &Graph) -> Type {
        const SMALLEST_SHARE: f64 = 1e-5;

        let (shares, (count, columns)) = (&self.variance_ratio, self.components.dim());
        let leaves_out = count < columns - self.constant_columns.len() && shares[count - 1] > 0.0;
        if shares.iter().any(|&share| share > 0.0 && share < SMALLEST_SHARE)
            || leaves_out && 1.0 - shares.sum() < SMALLEST_SHARE
        {
            return Type::Double;
        }
        let spreads = [self.variance[0].sqrt(), self.code_scale[0]].map(|code| &self.scale * code);
        graph.precision(&self.mean.to_vec(), &Vec::from_iter(spreads.into_iter().flatten()))
    }
}
