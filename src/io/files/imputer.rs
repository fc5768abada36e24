//! How an imputer is stored.

use ndarray::{Array2, Axis, concatenate};
use serde::{Deserialize, Serialize};

use super::Stored;
use super::container::{Reader, Writer};
use super::masked::{read_shaped, require_gap_flags};
use super::parts::{NetworkSettings, read_bounds, require_reconstruction};
use crate::error::file_fault::{FileFault, require};
use crate::imputer::{Filling, Linear, Mix, Rare};
use crate::masked::{Gaussian, with_gap_flags};
use crate::model::Network;
use crate::{Activation, ImputerModel, Layer};

const REFILLS_OF_FORMAT_1: usize = 5;
/// Each refill costs memory, so a file may not ask for any number.
const MOST_REFILLS: usize = 64;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ImputerSettings {
    network: NetworkSettings,
    refills: Option<usize>,
    mix: Option<MixSettings>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct MixSettings {
    rare: Vec<usize>,
}

impl Stored for ImputerModel {
    const NAME: &str = "ImputerModel";
    type Settings = ImputerSettings;

    fn write(&self, file: &mut Writer) -> Self::Settings {
        file.list("range.low", &self.filling.low);
        file.list("range.high", &self.filling.high);
        ImputerSettings {
            network: NetworkSettings::write(file, &self.network),
            refills: Some(self.filling.refills),
            mix: self.mix.as_ref().map(|mix| MixSettings::write(file, mix)),
        }
    }

    fn read(settings: Self::Settings, file: &mut Reader<'_>) -> Result<Self, FileFault> {
        let mut network = settings.network.read(file)?;
        require_reconstruction(&network, &network.scaler)?;
        require(network.scaler.allow_missing, "an imputer must allow missing cells")?;
        if network.scaler.encoding.is_none() {
            add_idle_gap_flags(&mut network);
        }
        require_gap_flags(&network)?;
        let (low, high) = read_bounds(file, "range", network.scaler.len())?;
        let refills = settings.refills.unwrap_or(REFILLS_OF_FORMAT_1);
        require(refills <= MOST_REFILLS, format_args!("{refills} refills are too many"))?;
        let mix = settings.mix.map(|mix| mix.read(file, &network)).transpose()?;
        Ok(Self::new(network, Filling { refills, low, high }, mix))
    }
}

/// Format 1 has no gap flags. With weights of 0 they change no result.
fn add_idle_gap_flags(network: &mut Network) {
    let first = &network.layers[0];
    let weights = concatenate![Axis(0), first.matrix(), Array2::zeros(first.matrix().dim())];
    network.layers[0] =
        Layer::from_weights(weights, first.activation).with_bias(first.bias().to_vec());
    network.scaler = with_gap_flags(network.scaler.clone(), Vec::new());
}

impl MixSettings {
    fn write(file: &mut Writer, Mix { linear, weights, spread }: &Mix) -> Self {
        linear.gaussian.write(file);
        file.array("mix.weights", weights);
        file.array("mix.spread", spread);
        let Some(Rare { features, layer, noise }) = &linear.rare else {
            return Self { rare: Vec::new() };
        };
        file.array("linear.rare.weight", &layer.matrix().t());
        file.array("linear.rare.bias", &layer.bias());
        file.array("linear.rare.noise", noise);
        Self { rare: features.clone() }
    }

    fn read(
        self,
        file: &mut Reader<'_>,
        Network { scaler, .. }: &Network,
    ) -> Result<Mix, FileFault> {
        let (columns, rebuilt, rare) = (scaler.len(), scaler.rebuilt(), self.rare);
        let is_listed_well = rare.is_sorted_by(|a, b| a < b) && rare.last() < Some(&rebuilt);
        require(
            is_listed_well,
            format_args!("the rare features do not rise, or are not below {rebuilt}"),
        )?;
        let mut linear =
            Linear { gaussian: Gaussian::read(file, scaler.width() - columns)?, rare: None };
        if !rare.is_empty() {
            let weights = read_shaped(file, "linear.rare.weight", [rare.len(), rebuilt])?;
            let bias = read_shaped(file, "linear.rare.bias", rare.len())?;
            let layer =
                Layer::from_weights(weights.reversed_axes(), Activation::Linear).with_bias(bias);
            let noise = read_shaped(file, "linear.rare.noise", rare.len())?;
            linear.rare = Some(Rare { features: rare, layer, noise });
        }
        Ok(Mix {
            linear,
            weights: read_shaped(file, "mix.weights", [2, columns])?,
            spread: read_shaped(file, "mix.spread", columns)?,
        })
    }
}
