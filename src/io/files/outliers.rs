//! How an outlier detector is stored.

use std::num::NonZeroUsize;

use ndarray::aview1;
use serde::{Deserialize, Serialize};

use super::Stored;
use super::container::{Reader, Writer};
use super::masked::{read_positive, read_shaped, require_gap_flags};
use super::parts::{NetworkSettings, require_reconstruction};
use crate::OutlierModel;
use crate::error::file_fault::{FileFault, require};
use crate::masked::{Gaussian, Precision};
use crate::model::Network;
use crate::outliers::{Cells, KNOTS, Marginals, Prototypes, Scales, Views};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OutlierSettings {
    network: NetworkSettings,
    /// The centres in each codebook. Empty if there are no views, as in format 1.
    #[serde(default)]
    centres: Vec<NonZeroUsize>,
    #[serde(default)]
    rows_set_aside: usize,
}

impl Stored for OutlierModel {
    const NAME: &str = "OutlierModel";
    type Settings = OutlierSettings;

    fn write(&self, file: &mut Writer) -> Self::Settings {
        file.list("calibration", &self.calibration);
        file.list("false_alarm_rate", self.rate.as_slice());
        // It follows from those two, and is stored for programs that do not know how.
        file.list("threshold", self.threshold().ok().as_slice());
        self.views.iter().for_each(|views| write_views(file, views));
        let codebooks = self.views.iter().flat_map(|views| &views.prototypes.codebooks);
        OutlierSettings {
            network: NetworkSettings::write(file, &self.network),
            centres: codebooks.filter_map(|centres| NonZeroUsize::new(centres.nrows())).collect(),
            rows_set_aside: self.set_aside,
        }
    }

    fn read(settings: Self::Settings, file: &mut Reader<'_>) -> Result<Self, FileFault> {
        let OutlierSettings { network, centres, rows_set_aside: set_aside } = settings;
        let network = network.read(file)?;
        require_reconstruction(&network, &network.scaler)?;
        let views =
            (!centres.is_empty()).then(|| read_views(file, &network, &centres)).transpose()?;
        let calibration = file.list("calibration")?;
        require(
            calibration.first().is_some_and(|&least| least >= 0.0) && calibration.is_sorted(),
            "calibration is empty, negative or not in rising order",
        )?;
        let rate = match file.list("false_alarm_rate")?[..] {
            [] => None,
            [rate] if rate > 0.0 && rate < 1.0 => Some(rate),
            _ => {
                return Err(FileFault::invalid("false_alarm_rate is not a number between 0 and 1"));
            }
        };
        let model = Self { calibration, rate, set_aside, ..Self::new(network, views) };
        require(
            file.list("threshold")? == model.threshold().ok().as_slice(),
            "the threshold does not follow from the calibration scores and the rate",
        )?;
        Ok(model)
    }
}

fn write_views(file: &mut Writer, Views { cells, prototypes, marginals, scales }: &Views) {
    cells.linear.write(file);
    file.array("cells.blend", &cells.blend);
    file.array("cells.variance", &cells.variance);
    for (index, centres) in prototypes.codebooks.iter().enumerate() {
        file.array(&format!("prototypes.centres.{index}"), centres);
    }
    prototypes.metric.write(file, "prototypes.metric");
    file.array("marginals.start", &marginals.start);
    file.array("marginals.step", &marginals.step);
    file.array("marginals.surprises", &marginals.surprises);
    file.array("scales", &aview1(&[scales.cell, scales.prototype, scales.offset, scales.slope]));
}

fn read_views(
    file: &mut Reader<'_>,
    network: &Network,
    centres: &[NonZeroUsize],
) -> Result<Views, FileFault> {
    require_gap_flags(network)?;
    let features = network.scaler.rebuilt();
    require(network.scaler.width() == features + network.scaler.len(), "a detector has no ramps")?;
    let cells = Cells {
        linear: Gaussian::read(file, features)?,
        blend: read_shaped(file, "cells.blend", features)?,
        variance: read_positive(file, "cells.variance", features)?,
    };
    let codebooks = centres.iter().enumerate().map(|(index, count)| {
        read_shaped(file, &format!("prototypes.centres.{index}"), [count.get(), features])
            .map(Into::into)
    });
    let prototypes = Prototypes {
        codebooks: codebooks.collect::<Result<_, _>>()?,
        metric: Precision::read(file, "prototypes.metric", features)?,
    };
    let marginals = Marginals {
        start: read_shaped(file, "marginals.start", features)?,
        step: read_positive(file, "marginals.step", features)?,
        surprises: read_shaped(file, "marginals.surprises", [features, KNOTS])?,
    };
    let scales = read_shaped(file, "scales", 4)?;
    let [cell, prototype, offset, slope] = std::array::from_fn(|place| scales[place]);
    Ok(Views { cells, prototypes, marginals, scales: Scales { cell, prototype, offset, slope } })
}
