//! The graph of an imputer.

use super::Exported;
use super::graph::Graph;
use crate::{ImputerModel, Result};

impl Exported for ImputerModel {
    fn build(&self, graph: &mut Graph) -> Result<()> {
        let rows = graph.scaled_input(self.scaler());
        let guesses =
            graph.term(&Self::guesses(&self.network, &self.filling, self.mix.as_ref()), rows);
        let guesses = graph.restore(self.scaler(), guesses);
        let guesses = graph.clamp(guesses, &self.filling.low, &self.filling.high);
        let guesses = graph.round_integers(self.columns(), guesses);
        let missing = rows.missing.expect("an imputer allows missing cells");
        let imputed = graph.apply("Where", &[missing, guesses, rows.x]);
        graph.output("imputed", imputed, Some(self.inputs()));
        Ok(())
    }
}
