//! How the encoding of categories, ramps and gap flags is stored.

use ndarray::{Array1, Array3, aview1};
use serde::{Deserialize, Serialize};

use super::container::{Reader, Writer};
use super::parts::require_columns;
use crate::Columns;
use crate::data::encoding::{Encoding, Levels, RAMPS, Ramps};
use crate::error::file_fault::{FileFault, require};

/// A share is a sum in `f32`, so it can pass 1 by rounding.
const LARGEST_SHARE: f32 = 1.01;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct EncodingSettings {
    /// One for each category, in the order of the columns.
    categories: Vec<LevelSettings>,
    ramps: Vec<usize>,
    gap_flags: Vec<usize>,
}

impl EncodingSettings {
    pub fn write(file: &mut Writer, name: &str, encoding: &Encoding) -> Self {
        let Encoding { levels, ramps, gap_flags, .. } = encoding;
        if !ramps.is_empty() {
            let parts = ramps.iter().map(|ramps| [ramps.starts, ramps.slopes, ramps.means]);
            file.array(&format!("{name}.ramps"), &Array3::from(Vec::from_iter(parts)));
        }
        let category = |(j, levels): (usize, &Option<Levels>)| {
            let Levels { counts, slots, shares, .. } = levels.as_ref()?;
            file.array(&format!("{name}.columns.{j}.shares"), &aview1(shares));
            Some(LevelSettings { counts: counts.clone(), slots: slots.clone() })
        };
        Self {
            categories: levels.iter().enumerate().filter_map(category).collect(),
            ramps: ramps.iter().map(|ramps| ramps.column).collect(),
            gap_flags: gap_flags.clone(),
        }
    }

    pub fn read(
        self,
        file: &mut Reader<'_>,
        name: &str,
        columns: &Columns,
    ) -> Result<Option<Encoding>, FileFault> {
        let Self { categories, ramps, gap_flags } = self;
        let places = Vec::from_iter((0..columns.len()).filter(|&j| columns[j].is_category()));
        require(
            categories.len() == places.len(),
            format_args!("{name} encodes {} of {} categories", categories.len(), places.len()),
        )?;
        let mut levels = vec![None; columns.len()];
        for (j, category) in places.into_iter().zip(categories) {
            let name = format!("{name}.columns.{j}");
            levels[j] = Some(category.read(file, &name, columns[j].levels().len())?);
        }
        require_columns(&gap_flags, columns.len())?;
        require_columns(&ramps, columns.len())?;
        require(ramps.iter().all(|&j| levels[j].is_none()), "a category has ramps")?;
        Ok(Encoding::new(levels, read_ramps(file, &format!("{name}.ramps"), &ramps)?, gap_flags))
    }
}

fn read_ramps(
    file: &mut Reader<'_>,
    name: &str,
    columns: &[usize],
) -> Result<Vec<Ramps>, FileFault> {
    if columns.is_empty() {
        return Ok(Vec::new());
    }
    let (values, shape): (Array3<f32>, _) = (file.array(name)?, [columns.len(), 3, RAMPS]);
    require(values.shape() == shape, format_args!("{name} does not have the shape {shape:?}"))?;
    let ramps = columns.iter().enumerate().map(|(i, &column)| {
        let [starts, slopes, means] =
            [0, 1, 2].map(|part| std::array::from_fn(|ramp| values[[i, part, ramp]]));
        Ramps { column, starts, slopes, means }
    });
    Ok(ramps.collect())
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LevelSettings {
    counts: Vec<u64>,
    slots: Vec<u32>,
}

impl LevelSettings {
    fn read(self, file: &mut Reader<'_>, name: &str, levels: usize) -> Result<Levels, FileFault> {
        let Self { counts, slots } = self;
        let shares: Array1<f32> = file.array(&format!("{name}.shares"))?;
        require(
            counts.len() == levels && slots.len() == levels,
            format_args!("{name} needs a count and a slot for each of {levels} levels"),
        )?;
        let rows = counts.iter().try_fold(0_u64, |rows, &count| rows.checked_add(count));
        require(rows > Some(0), format_args!("{name} counts no rows, or too many"))?;
        require(
            slots.iter().all(|&slot| (slot as usize) < shares.len()),
            format_args!("{name} has a slot without a share"),
        )?;
        require(
            shares.iter().all(|share| (0.0..=LARGEST_SHARE).contains(share)),
            format_args!("{name}.shares is out of range"),
        )?;
        Ok(Levels::new(counts, slots, shares.to_vec()))
    }
}
