//! How layers are stored. Their weights have the names and shapes that PyTorch's would.

use ndarray::{Array1, Array2, Array4};
use serde::{Deserialize, Serialize};

use super::container::{Reader, Writer};
use crate::error::file_fault::{FileFault, require};
use crate::{Activation, Layer, Local, Pooling};

#[derive(Serialize, Deserialize)]
pub(super) struct ActivationSettings(#[serde(with = "ActivationName")] Activation);

/// What a layer has that a plain dense one does not.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Structure {
    Dense,
    TopK(usize),
    Local {
        image: [usize; 3],
        patch: [usize; 2],
        stride: [usize; 2],
        padding: [usize; 2],
        #[serde(with = "PoolingName")]
        pooling: Pooling,
        pool: [usize; 2],
        pool_stride: [usize; 2],
    },
}

pub(super) fn write(
    file: &mut Writer,
    index: usize,
    layer: &Layer,
) -> (ActivationSettings, Structure) {
    let name = format!("layers.{index}.weight");
    let structure = match layer.local() {
        Some(Local { patch, stride, padding, pooling, pool, pool_stride, .. }) => {
            file.array(&name, &layer.filters());
            Structure::Local {
                image: layer.input_shape(),
                patch,
                stride,
                padding,
                pooling,
                pool,
                pool_stride,
            }
        }
        None => {
            file.array(&name, &layer.weights().t());
            layer.winners.map_or(Structure::Dense, Structure::TopK)
        }
    };
    file.array(&format!("layers.{index}.bias"), &layer.bias());
    (ActivationSettings(layer.activation), structure)
}

pub(super) fn read(
    file: &mut Reader<'_>,
    index: usize,
    (ActivationSettings(activation), structure): (ActivationSettings, Structure),
) -> Result<Layer, FileFault> {
    let name = format!("layers.{index}.weight");
    let invalid = |error| FileFault::invalid(format_args!("layers.{index}: {error}"));
    let bias: Array1<f32> = file.array(&format!("layers.{index}.bias"))?;
    if let Structure::Local { image, patch, stride, padding, pooling, pool, pool_stride } =
        structure
    {
        let filters: Array4<f32> = file.array(&name)?;
        let (units, channels, height, width) = filters.dim();
        require(
            [height, width] == patch,
            format_args!("{name} does not have patches of {patch:?}"),
        )?;
        let local = Local { units, patch, stride, padding, pooling, pool, pool_stride };
        let filters = filters.permuted_axes([2, 3, 1, 0]);
        let weights =
            filters.to_shape((height * width * channels, units)).map_err(FileFault::invalid)?;
        let layer = Layer::new(&weights, &bias, activation);
        return layer.and_then(|layer| layer.on_patches(image, local)).map_err(invalid);
    }
    let weights: Array2<f32> = file.array(&name)?;
    let mut layer = Layer::new(&weights.t(), &bias, activation).map_err(invalid)?;
    if let Structure::TopK(k) = structure {
        let units = layer.units();
        require(
            (1..=units).contains(&k),
            format_args!("layers.{index} keeps {k} of {units} units"),
        )?;
        layer.winners = Some(k);
    }
    Ok(layer)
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
#[serde(remote = "Pooling", rename_all = "snake_case")]
enum PoolingName {
    Max,
    Mean,
}
