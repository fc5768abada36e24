//! How layers, scalers and histories are stored. The names here are the format's, and must not
//! follow a renaming in the rest of the crate.

use ndarray::{Array1, Array2};
use serde::{Deserialize, Serialize};

use super::container::{Reader, Writer};
use crate::data::{Findings, Scaler};
use crate::error::file_fault::{FileFault, require};
use crate::model::{Network, check_chain};
use crate::{Activation, History, Layer, Scaling, Stage, Stop};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NetworkSettings {
    input: ScalerSettings,
    activations: Vec<LayerSettings>,
    history: Vec<HistorySettings>,
}

impl NetworkSettings {
    pub fn write(file: &mut Writer, network: &Network) -> Self {
        let (layers, history) =
            (network.layers.iter().enumerate(), network.history.iter().enumerate());
        Self {
            input: ScalerSettings::write(file, "input", &network.scaler),
            activations: layers.map(|(i, layer)| LayerSettings::write(file, i, layer)).collect(),
            history: history.map(|(i, stage)| HistorySettings::write(file, i, stage)).collect(),
        }
    }

    pub fn read(self, file: &mut Reader<'_>) -> Result<Network, FileFault> {
        let layers = self.activations.into_iter().enumerate().map(|(i, layer)| layer.read(file, i));
        let layers: Vec<Layer> = layers.collect::<Result<_, _>>()?;
        check_chain(&layers).map_err(FileFault::invalid)?;
        let scaler = self.input.read(file, "input", layers[0].inputs())?;
        let history = self.history.into_iter().enumerate().map(|(i, stage)| stage.read(file, i));
        Ok(Network::new(scaler, layers, history.collect::<Result<_, _>>()?))
    }
}

pub(super) fn require_linear_output(network: &Network) -> Result<(), FileFault> {
    require(network.last_layer().activation == Activation::Linear, "the last layer is not linear")
}

pub(super) fn require_reconstruction(network: &Network) -> Result<(), FileFault> {
    let (inputs, outputs) = (network.scaler.len(), network.outputs());
    require(inputs == outputs, format_args!("{outputs} outputs cannot rebuild {inputs} columns"))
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

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ScalerSettings {
    #[serde(with = "ScalingName")]
    rule: Scaling,
    allow_missing: bool,
    constant: Vec<usize>,
    clipped: Vec<usize>,
    missing: Vec<usize>,
}

impl ScalerSettings {
    pub fn write(file: &mut Writer, name: &str, scaler: &Scaler) -> Self {
        let affine = scaler.affine();
        file.list(&format!("{name}.low"), &affine.low);
        file.list(&format!("{name}.high"), &affine.high);
        file.list(&format!("{name}.centre"), &affine.centre);
        file.list(&format!("{name}.spread"), &affine.spread);
        let Findings { constant, clipped, missing, .. } = scaler.findings.clone();
        Self { rule: scaler.rule, allow_missing: scaler.allow_missing, constant, clipped, missing }
    }

    pub fn read(
        self,
        file: &mut Reader<'_>,
        name: &str,
        columns: usize,
    ) -> Result<Scaler, FileFault> {
        let (low, high) = read_bounds(file, name, columns)?;
        let centre = file.list_of(columns, &format!("{name}.centre"))?;
        let spread = file.list_of(columns, &format!("{name}.spread"))?;
        let is_usable = |&spread: &f64| spread == 0.0 || spread > 0.0 && spread.recip().is_finite();
        require(
            spread.iter().all(is_usable),
            format_args!("{name}.spread is negative or too small to divide by"),
        )?;
        let Self { rule, allow_missing, constant, clipped, missing } = self;
        for listed in [&constant, &clipped, &missing] {
            require_columns(listed, columns)?;
        }
        let mut scaler = Scaler::new(low, high, centre, spread);
        (scaler.rule, scaler.allow_missing) = (rule, allow_missing);
        scaler.findings = Findings { constant, clipped, missing, ..Findings::default() };
        Ok(scaler)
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
#[serde(deny_unknown_fields)]
struct HistorySettings {
    #[serde(with = "StageName")]
    stage: Stage,
    kept_epoch: usize,
    #[serde(with = "StopName")]
    stop: Stop,
}

impl HistorySettings {
    fn write(file: &mut Writer, index: usize, history: &History) -> Self {
        file.list(&format!("history.{index}.errors"), &history.errors);
        file.list(&format!("history.{index}.validation_errors"), &history.validation_errors);
        file.list(&format!("history.{index}.baseline"), &[history.baseline]);
        Self { stage: history.stage, kept_epoch: history.kept_epoch, stop: history.stop }
    }

    fn read(self, file: &mut Reader<'_>, index: usize) -> Result<History, FileFault> {
        let Self { stage, kept_epoch, stop } = self;
        let errors = file.list(&format!("history.{index}.errors"))?;
        let validation_errors = file.list(&format!("history.{index}.validation_errors"))?;
        let baseline = file.list_of(1, &format!("history.{index}.baseline"))?[0];
        require(
            kept_epoch <= errors.len() && [0, errors.len()].contains(&validation_errors.len()),
            format_args!("history.{index} disagrees with itself on the number of epochs"),
        )?;
        Ok(History {
            stage,
            errors,
            validation_errors,
            baseline,
            kept_epoch,
            stop,
            held_out: None,
            used_pool: None,
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Activation", rename_all = "snake_case")]
enum ActivationName {
    Tanh,
    Linear,
    Logistic,
    Relu,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Scaling", rename_all = "snake_case")]
enum ScalingName {
    Robust,
    Standard,
    None,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Stage", rename_all = "snake_case")]
enum StageName {
    Layer(usize),
    Whole,
    Trial(usize),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Stop", rename_all = "snake_case")]
enum StopName {
    Completed,
    Plateau,
    EarlyStopping,
    Callback,
}
