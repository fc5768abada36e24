//! Several trials at once, where there are threads to spare beside their folds.

use super::settings::Settings;
use super::trial::{Trial, Trials};
use crate::kernels::threads;
use crate::{Device, Result, Stage};

impl Trials<'_> {
    /// Runs a trial of each of the `entries`, up to the first that a callback stops. Callbacks see one
    /// trial after another, and a GPU holds the rows for each fit, so with either only a trial's folds
    /// run side by side.
    pub fn run_each(&self, entries: &[(Settings, Stage)]) -> Result<Vec<Trial>> {
        let limit = self.training.thread_limit();
        let is_in_turn =
            self.training.has_callbacks() || self.training.chosen_device() != Device::Cpu;
        let at_once = if is_in_turn { 1 } else { limit / self.folds.each.len() };
        let mut trials = Vec::new();
        for entries in entries.chunks(at_once.max(1)) {
            let share =
                Trials { training: self.training.clone().threads(limit / entries.len()), ..*self };
            for trial in threads::map(entries.len(), |number| {
                share.run(entries[number].0, entries[number].1)
            }) {
                trials.push(trial?);
            }
            if trials.last().is_some_and(Trial::was_stopped) {
                break;
            }
        }
        Ok(trials)
    }
}
