//! What detectors and imputers both store: values for each feature, and Gaussians.

use ndarray::{Array, Array1, Array2, Dimension, IntoDimension};

use super::container::{Reader, Writer};
use crate::error::file_fault::{FileFault, require};
use crate::masked::{Gaussian, Precision};
use crate::model::Network;
use crate::{Activation, Layer};

/// A tensor that must have this `shape`.
pub(super) fn read_shaped<Shape: IntoDimension>(
    file: &mut Reader<'_>,
    name: &str,
    shape: Shape,
) -> Result<Array<f32, Shape::Dim>, FileFault> {
    let (values, shape): (Array<f32, Shape::Dim>, _) = (file.array(name)?, shape.into_dimension());
    let complaint = format_args!("{name} does not have the shape {:?}", shape.slice());
    require(values.raw_dim() == shape, complaint).map(|()| values)
}

/// A `count` of values that can be divided by.
pub(super) fn read_positive(
    file: &mut Reader<'_>,
    name: &str,
    count: usize,
) -> Result<Array1<f32>, FileFault> {
    let values = read_shaped(file, name, count)?;
    require_positive(&values, name).map(|()| values)
}

fn require_positive(values: &Array1<f32>, name: &str) -> Result<(), FileFault> {
    let is_positive = values.iter().all(|&value| value >= f32::MIN_POSITIVE);
    require(is_positive, format_args!("{name} is not positive"))
}

/// Refuses a network whose inputs do not end in a flag for each column.
pub(super) fn require_gap_flags(network: &Network) -> Result<(), FileFault> {
    let (encoding, columns) = (network.scaler.encoding.as_ref(), 0..network.scaler.len());
    let has_flags = encoding.is_some_and(|encoding| encoding.gap_flags.iter().copied().eq(columns));
    require(has_flags, "not every column has a gap flag")
}

impl Precision {
    pub(super) fn write(&self, file: &mut Writer, name: &str) {
        for (index, block) in self.0.iter().enumerate() {
            file.array(&format!("{name}.{index}"), &block.matrix());
        }
    }

    pub(super) fn read(
        file: &mut Reader<'_>,
        name: &str,
        features: usize,
    ) -> Result<Self, FileFault> {
        let blocks = Self::blocks(features).enumerate().map(|(index, block)| {
            let matrix: Array2<f32> =
                read_shaped(file, &format!("{name}.{index}"), [block.len(); 2])?;
            Ok(Layer::from_weights(matrix, Activation::Linear))
        });
        let precision = Self(blocks.collect::<Result<_, FileFault>>()?);
        require_positive(&precision.diagonal(), &format!("the diagonal of {name}"))
            .map(|()| precision)
    }
}

impl Gaussian {
    pub(super) fn write(&self, file: &mut Writer) {
        file.array("linear.mean", &self.mean);
        self.precision.write(file, "linear.precision");
    }

    pub(super) fn read(file: &mut Reader<'_>, features: usize) -> Result<Self, FileFault> {
        Ok(Self {
            mean: read_shaped(file, "linear.mean", features)?,
            precision: Precision::read(file, "linear.precision", features)?,
        })
    }
}
