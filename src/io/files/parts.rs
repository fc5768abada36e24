//! How networks and their layers are stored, and the checks that several models share.

use ndarray::{Array1, Array2, aview1};
use serde::{Deserialize, Serialize};

use super::container::{Reader, Writer};
use super::history::HistorySettings;
use super::scaler::ScalerSettings;
use crate::data::Scaler;
use crate::error::file_fault::{FileFault, require};
use crate::model::{Member, Network, check_chain};
use crate::{Activation, Layer};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NetworkSettings {
    input: ScalerSettings,
    activations: Vec<LayerSettings>,
    /// The depth of each member of an ensemble.
    #[serde(default)]
    members: Vec<usize>,
    history: Vec<HistorySettings>,
}

impl NetworkSettings {
    pub fn write(file: &mut Writer, network: &Network) -> Self {
        let (layers, history) =
            (network.layers.iter().enumerate(), network.history.iter().enumerate());
        let (members, weights): (Vec<usize>, Vec<f32>) =
            network.members.iter().map(|member| (member.depth, member.weight)).unzip();
        if !members.is_empty() {
            file.array("member_weights", &aview1(&weights));
        }
        Self {
            input: ScalerSettings::write(file, "input", &network.scaler),
            activations: layers.map(|(i, layer)| LayerSettings::write(file, i, layer)).collect(),
            members,
            history: history.map(|(i, stage)| HistorySettings::write(file, i, stage)).collect(),
        }
    }

    /// One chain of layers.
    pub fn read(self, file: &mut Reader<'_>) -> Result<Network, FileFault> {
        require(self.members.is_empty(), "only a classifier or a regressor can be an ensemble")?;
        self.read_chains(file)
    }

    /// One chain of layers or an ensemble of them, with linear outputs.
    pub fn read_predictor(self, file: &mut Reader<'_>) -> Result<Network, FileFault> {
        let network = self.read_chains(file)?;
        let mut last_layers = network.chains().into_iter().filter_map(|(chain, _)| chain.last());
        let is_linear = last_layers.all(|layer| layer.activation == Activation::Linear);
        require(is_linear, "the last layer is not linear").map(|()| network)
    }

    fn read_chains(self, file: &mut Reader<'_>) -> Result<Network, FileFault> {
        let layers = self.activations.into_iter().enumerate().map(|(i, layer)| layer.read(file, i));
        let layers: Vec<Layer> = layers.collect::<Result<_, _>>()?;
        let members = read_members(file, &self.members, layers.len())?;
        let scaler = self.input.read(file, "input")?;
        let history = self.history.into_iter().enumerate().map(|(i, stage)| stage.read(file, i));
        let network =
            Network { scaler, layers, members, history: history.collect::<Result<_, _>>()? };
        for (chain, _) in network.chains() {
            check_chain(chain).map_err(FileFault::invalid)?;
            let (inputs, width) = (chain[0].inputs(), network.scaler.width());
            require(
                inputs == width,
                format_args!("a first layer takes {inputs} inputs, not {width}"),
            )?;
            require(
                chain[chain.len() - 1].outputs() == network.outputs(),
                "the members differ in their number of outputs",
            )?;
        }
        Ok(network)
    }
}

fn read_members(
    file: &mut Reader<'_>,
    depths: &[usize],
    layers: usize,
) -> Result<Vec<Member>, FileFault> {
    if depths.is_empty() {
        return Ok(Vec::new());
    }
    require(
        depths.iter().try_fold(layers, |left, &depth| left.checked_sub(depth)) == Some(0),
        format_args!("the members do not divide {layers} layers"),
    )?;
    let weights: Array1<f32> = file.array("member_weights")?;
    require(weights.len() == depths.len(), "member_weights is not one value for each member")?;
    Ok(depths.iter().zip(weights).map(|(&depth, weight)| Member { depth, weight }).collect())
}

/// Refuses a network whose outputs are not a row in the form that `scaler` gives it.
pub(super) fn require_reconstruction(network: &Network, scaler: &Scaler) -> Result<(), FileFault> {
    let (columns, outputs) = (network.scaler.len(), network.outputs());
    require(
        scaler.len() == columns && scaler.rebuilt() == outputs,
        format_args!("{outputs} outputs cannot rebuild {columns} columns"),
    )
}

#[derive(Serialize, Deserialize)]
struct LayerSettings(#[serde(with = "ActivationName")] Activation);

impl LayerSettings {
    fn write(file: &mut Writer, index: usize, layer: &Layer) -> Self {
        // PyTorch's weights are outputs × inputs.
        file.array(&format!("layers.{index}.weight"), &layer.weights().t());
        file.array(&format!("layers.{index}.bias"), &layer.bias());
        Self(layer.activation)
    }

    fn read(self, file: &mut Reader<'_>, index: usize) -> Result<Layer, FileFault> {
        let weights: Array2<f32> = file.array(&format!("layers.{index}.weight"))?;
        let bias: Array1<f32> = file.array(&format!("layers.{index}.bias"))?;
        Layer::new(&weights.t(), &bias, self.0)
            .map_err(|error| FileFault::invalid(format_args!("layers.{index}: {error}")))
    }
}

/// The tensors `name.low` and `name.high`.
pub(super) fn read_bounds(
    file: &mut Reader<'_>,
    name: &str,
    columns: usize,
) -> Result<(Vec<f64>, Vec<f64>), FileFault> {
    let low = file.list_of(columns, &format!("{name}.low"))?;
    let high = file.list_of(columns, &format!("{name}.high"))?;
    let is_ordered = low.iter().zip(&high).all(|(low, high)| low <= high);
    require(is_ordered, format_args!("{name}.low is above {name}.high"))?;
    Ok((low, high))
}

pub(super) fn require_columns(listed: &[usize], columns: usize) -> Result<(), FileFault> {
    let last = listed.iter().max().unwrap_or(&0);
    require(*last < columns, format_args!("column {last} is listed, but there are only {columns}"))
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Activation", rename_all = "snake_case")]
enum ActivationName {
    Tanh,
    Linear,
    Logistic,
    Relu,
}
