//! How a scaler is stored, with its findings. What format 1 lacks has a default, which says that
//! there is no such tensor.

use ndarray::{Array1, aview1};
use serde::{Deserialize, Serialize};

use super::columns::ColumnSettings;
use super::container::{Reader, Writer};
use super::encoding::EncodingSettings;
use super::parts::{read_bounds, require_columns};
use crate::Scaling;
use crate::data::{Findings, Scaler};
use crate::error::file_fault::{FileFault, require};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ScalerSettings {
    #[serde(with = "ScalingName")]
    rule: Scaling,
    allow_missing: bool,
    constant: Vec<usize>,
    clipped: Vec<usize>,
    missing: Vec<usize>,
    #[serde(default)]
    long_tailed: Vec<usize>,
    #[serde(default)]
    refitted: Vec<usize>,
    #[serde(default)]
    suspected_codes: Vec<usize>,
    #[serde(default)]
    has_knees: bool,
    #[serde(default)]
    has_seen: bool,
    #[serde(default)]
    columns: Vec<ColumnSettings>,
    encoding: Option<EncodingSettings>,
}

impl ScalerSettings {
    pub fn write(file: &mut Writer, name: &str, scaler: &Scaler) -> Self {
        let affine = scaler.affine();
        file.list(&format!("{name}.low"), &affine.low);
        file.list(&format!("{name}.high"), &affine.high);
        file.list(&format!("{name}.centre"), &affine.centre);
        file.list(&format!("{name}.spread"), &affine.spread);
        let (has_knees, has_seen) = (!scaler.knees().is_empty(), !scaler.seen.is_empty());
        if has_knees {
            file.array(&format!("{name}.knees"), &aview1(scaler.knees()));
        }
        if has_seen {
            let (low, high): (Vec<f64>, Vec<f64>) = scaler.seen.iter().copied().unzip();
            file.list(&format!("{name}.seen.low"), &low);
            file.list(&format!("{name}.seen.high"), &high);
        }
        let Findings { constant, clipped, missing, long_tailed, codes, refitted } =
            scaler.findings.clone();
        let (suspected_codes, codes): (Vec<usize>, Vec<f64>) = codes.into_iter().unzip();
        file.list_if_any(&format!("{name}.suspected_codes"), &codes);
        let encoding = scaler.encoding.as_ref();
        Self {
            rule: scaler.rule,
            allow_missing: scaler.allow_missing,
            constant,
            clipped,
            missing,
            long_tailed,
            refitted,
            suspected_codes,
            has_knees,
            has_seen,
            columns: ColumnSettings::write(file, name, scaler.columns()),
            encoding: encoding.map(|encoding| EncodingSettings::write(file, name, encoding)),
        }
    }

    pub fn read(self, file: &mut Reader<'_>, name: &str) -> Result<Scaler, FileFault> {
        let mut scaler = read_affine(file, name)?;
        let count = scaler.len();
        (scaler.rule, scaler.allow_missing) = (self.rule, self.allow_missing);
        if self.has_knees {
            let knees: Array1<f32> = file.array(&format!("{name}.knees"))?;
            require(
                knees.len() == count && knees.iter().all(|&knee| knee > 0.0),
                format_args!("{name}.knees is not {count} positive values"),
            )?;
            scaler = scaler.with_knees(&knees.to_vec());
        }
        if self.has_seen {
            let (low, high) = read_bounds(file, &format!("{name}.seen"), count)?;
            scaler.seen = low.into_iter().zip(high).collect();
        }

        let Self { constant, clipped, missing, long_tailed, refitted, suspected_codes, .. } = self;
        for listed in [&constant, &clipped, &missing, &long_tailed, &refitted, &suspected_codes] {
            require_columns(listed, count)?;
        }
        let codes = file.list_if_any(suspected_codes.len(), &format!("{name}.suspected_codes"))?;
        let codes = suspected_codes.into_iter().zip(codes).collect();
        scaler.findings = Findings { constant, clipped, missing, long_tailed, codes, refitted };

        let columns = ColumnSettings::read(self.columns, file, name, count)?;
        for (j, column) in columns.iter().enumerate().filter(|(_, column)| column.is_category()) {
            let ends = [0.0, column.levels().len() as f64];
            require(
                ends.iter().all(|&index| scaler.scale_cell(j, index) == index),
                format_args!("the category {} is scaled", columns.label(j)),
            )?;
        }
        scaler.encoding = self.encoding.unwrap_or_default().read(file, name, &columns)?;
        Ok(scaler.with_columns(&columns))
    }
}

fn read_affine(file: &mut Reader<'_>, name: &str) -> Result<Scaler, FileFault> {
    let centre = file.list(&format!("{name}.centre"))?;
    require(!centre.is_empty(), format_args!("{name}.centre is empty"))?;
    let (low, high) = read_bounds(file, name, centre.len())?;
    let spread = file.list_of(centre.len(), &format!("{name}.spread"))?;
    let is_usable = |&spread: &f64| spread == 0.0 || spread > 0.0 && spread.recip().is_finite();
    require(
        spread.iter().all(is_usable),
        format_args!("{name}.spread is negative or too small to divide by"),
    )?;
    Ok(Scaler::new(low, high, centre, spread))
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Scaling", rename_all = "snake_case")]
enum ScalingName {
    Robust,
    Standard,
    None,
}
