//! What a PCA model stores, and what must hold when it is read.

use ndarray::{Array1, Array2};
use serde::{Deserialize, Serialize};

use super::Stored;
use super::container::{Reader, Writer};
use super::parts::require_columns;
use crate::PcaModel;
use crate::error::file_fault::{FileFault, require};

/// How far from 1 a component's squared length may be: well above any solver's rounding.
const LENGTH_TOLERANCE: f64 = 1e-2;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PcaSettings {
    constant: Vec<usize>,
    rows: usize,
    centred: bool,
    standardized: bool,
    whitened: bool,
}

impl Stored for PcaModel {
    const NAME: &str = "PcaModel";
    type Settings = PcaSettings;

    fn write(&self, file: &mut Writer) -> Self::Settings {
        file.array("components", &self.components);
        file.array("mean", &self.mean);
        file.array("scale", &self.scale);
        file.array("code_scale", &self.code_scale);
        file.array("variance", &self.variance);
        file.array("variance_ratio", &self.variance_ratio);
        let &Self { rows, centred, standardized, whitened, .. } = self;
        let constant = self.constant_columns.clone();
        PcaSettings { constant, rows, centred, standardized, whitened }
    }

    fn read(settings: Self::Settings, file: &mut Reader<'_>) -> Result<Self, FileFault> {
        let PcaSettings { constant, rows, centred, standardized, whitened } = settings;
        let components: Array2<f64> = file.array("components")?;
        let (count, columns) = components.dim();
        require(
            (1..=columns.min(rows)).contains(&count),
            format_args!("{rows} rows of {columns} columns cannot have {count} components"),
        )?;
        require(
            components.outer_iter().all(|row| (row.dot(&row) - 1.0).abs() < LENGTH_TOLERANCE),
            "the components are not of length 1",
        )?;
        require_columns(&constant, columns)?;

        let mut vector = |length, name, is_valid: fn(f64) -> bool| {
            let values = Array1::from(file.list_of(length, name)?);
            let are_valid = values.iter().copied().all(is_valid);
            require(are_valid, format_args!("{name} is out of range")).map(|()| values)
        };
        let is_divisor = |value| value >= f64::MIN_POSITIVE;
        Ok(Self {
            mean: vector(columns, "mean", f64::is_finite)?,
            scale: vector(columns, "scale", is_divisor)?,
            components,
            code_scale: vector(count, "code_scale", is_divisor)?,
            variance: vector(count, "variance", |variance| variance >= 0.0)?,
            variance_ratio: vector(count, "variance_ratio", |share| (0.0..=1.0).contains(&share))?,
            constant_columns: constant,
            rows,
            centred,
            standardized,
            whitened,
            runtime: Default::default(),
        })
    }
}
