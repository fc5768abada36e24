//! What a relay stores between two legs.

use ndarray::{Ix1, aview1};
use serde::{Deserialize, Serialize};

use super::Stored;
use super::container::{Reader, Writer};
use crate::Relay;
use crate::error::file_fault::{FileFault, require};
use crate::training::RelayedStage;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RelaySettings {
    parts: Vec<usize>,
    /// Each stage's epochs, and its legs that are over.
    stages: Vec<(usize, usize)>,
}

impl Stored for Relay {
    const NAME: &str = "Relay";
    type Settings = RelaySettings;

    fn write(&self, file: &mut Writer) -> Self::Settings {
        for (index, stage) in self.stages.iter().enumerate() {
            file.array(&format!("stages.{index}.weights"), &aview1(&stage.weights));
            file.list(&format!("stages.{index}.errors"), &stage.errors);
        }
        let stages = self.stages.iter().map(|stage| (stage.epochs, stage.legs)).collect();
        RelaySettings { parts: self.parts.clone(), stages }
    }

    fn read(settings: Self::Settings, file: &mut Reader<'_>) -> Result<Self, FileFault> {
        let mut relay = Self::new(&settings.parts).map_err(FileFault::invalid)?;
        for (index, (epochs, legs)) in settings.stages.into_iter().enumerate() {
            let weights = file.array::<f32, Ix1>(&format!("stages.{index}.weights"))?.to_vec();
            let errors = file.list(&format!("stages.{index}.errors"))?;
            require(epochs > 0 && !errors.is_empty(), format_args!("stage {index} is empty"))?;
            relay.stages.push(RelayedStage { weights, epochs, errors, legs });
        }
        Ok(relay)
    }
}
