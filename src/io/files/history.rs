//! How the record of a stage of training is stored.

use serde::{Deserialize, Serialize};

use super::container::{Reader, Writer};
use crate::error::file_fault::{FileFault, require};
use crate::{HeldOut, History, Stage, Stop};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct HistorySettings {
    stage: StageName,
    kept_epoch: usize,
    #[serde(with = "StopName")]
    stop: Stop,
    held_out_rows: Option<usize>,
    used_pool: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    shifts: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dead_units: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    adapter: Option<String>,
}

impl HistorySettings {
    pub fn write(file: &mut Writer, index: usize, history: &History) -> Self {
        let &History {
            stage,
            baseline,
            kept_epoch,
            stop,
            held_out,
            used_pool,
            shifts,
            dead_units,
            ..
        } = history;
        file.list(&format!("history.{index}.errors"), &history.errors);
        file.list(&format!("history.{index}.validation_errors"), &history.validation_errors);
        file.list(&format!("history.{index}.baseline"), &[baseline]);
        let held_out_rows = held_out.map(|HeldOut { rows, error, baseline, noise }| {
            file.list(&format!("history.{index}.held_out"), &[error, baseline, noise]);
            rows
        });
        let stage = match stage {
            Stage::Layer(layer) => StageName::Layer(layer),
            // Only callbacks see trials.
            Stage::Whole | Stage::Trial(_) | Stage::ClosedForms => StageName::Whole,
        };
        Self {
            stage,
            kept_epoch,
            stop,
            held_out_rows,
            used_pool,
            shifts,
            dead_units,
            adapter: history.adapter.clone(),
        }
    }

    pub fn read(self, file: &mut Reader<'_>, index: usize) -> Result<History, FileFault> {
        let Self { stage, kept_epoch, stop, held_out_rows, used_pool, shifts, dead_units, adapter } =
            self;
        let errors = file.list(&format!("history.{index}.errors"))?;
        let validation_errors = file.list(&format!("history.{index}.validation_errors"))?;
        let baseline = file.list_of(1, &format!("history.{index}.baseline"))?[0];
        require(
            kept_epoch <= errors.len() && [0, errors.len()].contains(&validation_errors.len()),
            format_args!("history.{index} disagrees with itself on the number of epochs"),
        )?;
        let held_out = held_out_rows.map(|rows| {
            let found = file.list_of(3, &format!("history.{index}.held_out"))?;
            Ok(HeldOut { rows, error: found[0], baseline: found[1], noise: found[2] })
        });
        let held_out = held_out.transpose()?;
        let stage = match stage {
            StageName::Layer(layer) => Stage::Layer(layer),
            StageName::Whole => Stage::Whole,
        };
        Ok(History {
            stage,
            errors,
            validation_errors,
            baseline,
            kept_epoch,
            stop,
            held_out,
            used_pool,
            shifts,
            dead_units,
            adapter,
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StageName {
    Layer(usize),
    Whole,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Stop", rename_all = "snake_case")]
enum StopName {
    Completed,
    Plateau,
    EarlyStopping,
    Callback,
}
