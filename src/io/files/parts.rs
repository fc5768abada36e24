//! How networks are stored, and the checks that several models share.

use ndarray::{Array1, aview1};
use serde::{Deserialize, Serialize};

use super::container::{Reader, Writer};
use super::history::HistorySettings;
use super::layers::{self, ActivationSettings, Structure};
use super::scaler::ScalerSettings;
use crate::data::Scaler;
use crate::error::file_fault::{FileFault, require};
use crate::model::{Member, Network, check_chain};
use crate::{Activation, Layer};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NetworkSettings {
    input: ScalerSettings,
    activations: Vec<ActivationSettings>,
    /// One for each layer, or none if all are dense.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    structures: Vec<Structure>,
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
        let (activations, mut structures): (_, Vec<_>) =
            layers.map(|(i, layer)| layers::write(file, i, layer)).unzip();
        if network.layers.iter().all(Layer::is_plain) {
            structures.clear();
        }
        Self {
            input: ScalerSettings::write(file, "input", &network.scaler),
            activations,
            structures,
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
        let is_linear =
            last_layers.all(|layer| layer.activation == Activation::Linear && layer.is_plain());
        require(is_linear, "the last layer is not linear").map(|()| network)
    }

    fn read_chains(self, file: &mut Reader<'_>) -> Result<Network, FileFault> {
        require(
            [0, self.activations.len()].contains(&self.structures.len()),
            "the structures are not one for each layer",
        )?;
        let structures =
            self.structures.into_iter().chain(std::iter::repeat_with(|| Structure::Dense));
        let layers = self
            .activations
            .into_iter()
            .zip(structures)
            .enumerate()
            .map(|(i, layer)| layers::read(file, i, layer));
        let layers: Vec<Layer> = layers.collect::<Result<_, _>>()?;
        let members = read_members(file, &self.members, layers.len())?;
        let scaler = self.input.read(file, "input")?;
        let history = self.history.into_iter().enumerate().map(|(i, stage)| stage.read(file, i));
        let network =
            Network { members, ..Network::new(scaler, layers, history.collect::<Result<_, _>>()?) };
        for (chain, _) in network.chains() {
            check_chain(chain).map_err(FileFault::invalid)?;
            require(
                chain[0].local().is_none() || network.scaler.encoding.is_none(),
                "an image cannot have categories",
            )?;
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
        network.layers[0].local().is_none(),
        "a network that rebuilds its rows has no local layers",
    )?;
    require(
        scaler.len() == columns && scaler.rebuilt() == outputs,
        format_args!("{outputs} outputs cannot rebuild {columns} columns"),
    )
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
