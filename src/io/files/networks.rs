//! What each type of network stores, and what must hold when it is read.

use serde::{Deserialize, Serialize};

use super::Stored;
use super::container::{Reader, Writer};
use super::parts::{NetworkSettings, require_reconstruction};
use super::scaler::ScalerSettings;
use crate::backend::Compiled;
use crate::error::file_fault::{FileFault, require};
use crate::{AutoencoderModel, Classifier, Regressor, Stack};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StackSettings {
    network: NetworkSettings,
    #[serde(default)]
    auto: bool,
}

impl Stored for Stack {
    const NAME: &str = "Stack";
    type Settings = StackSettings;

    fn write(&self, file: &mut Writer) -> Self::Settings {
        StackSettings { network: NetworkSettings::write(file, &self.network), auto: self.is_auto }
    }

    fn read(settings: Self::Settings, file: &mut Reader<'_>) -> Result<Self, FileFault> {
        Ok(Self { is_auto: settings.auto, ..Self::new(settings.network.read(file)?) })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AutoencoderSettings {
    network: NetworkSettings,
    output: ScalerSettings,
    code_depth: usize,
    tied: bool,
}

impl Stored for AutoencoderModel {
    const NAME: &str = "AutoencoderModel";
    type Settings = AutoencoderSettings;

    fn write(&self, file: &mut Writer) -> Self::Settings {
        AutoencoderSettings {
            network: NetworkSettings::write(file, &self.network),
            output: ScalerSettings::write(file, "output", &self.output),
            code_depth: self.code_depth,
            tied: self.tied,
        }
    }

    fn read(settings: Self::Settings, file: &mut Reader<'_>) -> Result<Self, FileFault> {
        let AutoencoderSettings { network, output, code_depth, tied } = settings;
        let network = network.read(file)?;
        let output = output.read(file, "output")?;
        require_reconstruction(&network, &network.scaler)?;
        require_reconstruction(&network, &output)?;
        let layers = &network.layers;
        require(
            (1..layers.len()).contains(&code_depth),
            format_args!("a code_depth of {code_depth} does not split {} layers", layers.len()),
        )?;
        require(
            !tied || layers.len() == 2 && layers[1].weights() == layers[0].weights().t(),
            "it is tied, but the decoder is not the encoder transposed",
        )?;
        Ok(Self::new(network, code_depth, tied, output))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ClassifierSettings {
    network: NetworkSettings,
    classes: Vec<usize>,
    #[serde(default)]
    class_names: Vec<String>,
}

impl Stored for Classifier {
    const NAME: &str = "Classifier";
    type Settings = ClassifierSettings;

    fn write(&self, file: &mut Writer) -> Self::Settings {
        let network = NetworkSettings::write(file, &self.network);
        ClassifierSettings {
            network,
            classes: self.classes.clone(),
            class_names: self.names.clone(),
        }
    }

    fn read(settings: Self::Settings, file: &mut Reader<'_>) -> Result<Self, FileFault> {
        let ClassifierSettings { network, classes, class_names: names } = settings;
        let network = network.read_predictor(file)?;
        require(
            classes.len() == network.outputs().max(2),
            format_args!("{} outputs cannot give {} classes", network.outputs(), classes.len()),
        )?;
        require(classes.is_sorted_by(|a, b| a < b), "the classes are not in rising order")?;
        require(
            [0, classes.len()].contains(&names.len()),
            format_args!("{} classes have {} names", classes.len(), names.len()),
        )?;
        Ok(Self { network: Compiled::new(network), classes, names })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RegressorSettings {
    network: NetworkSettings,
    output: ScalerSettings,
}

impl Stored for Regressor {
    const NAME: &str = "Regressor";
    type Settings = RegressorSettings;

    fn write(&self, file: &mut Writer) -> Self::Settings {
        RegressorSettings {
            network: NetworkSettings::write(file, &self.network),
            output: ScalerSettings::write(file, "output", &self.output),
        }
    }

    fn read(settings: Self::Settings, file: &mut Reader<'_>) -> Result<Self, FileFault> {
        let network = settings.network.read_predictor(file)?;
        let output = settings.output.read(file, "output")?;
        require(
            output.encoding.is_none() && output.len() == network.outputs(),
            format_args!("the targets are not {} plain numbers", network.outputs()),
        )?;
        Ok(Self { network: Compiled::new(network), output })
    }
}
