//! A progress bar for training.

use std::ops::ControlFlow;
use std::sync::Mutex;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::kernels::threads::lock;
use crate::{Epoch, Training};

const RUNNING: &str = "{prefix:10} {bar:12} epoch {pos}/{len}, {wide_msg} {eta:>3} left";
const FINISHED: &str = "{prefix:10} {bar:12} epoch {pos}/{len}, {wide_msg}";

impl Training {
    /// Shows a line for each stage on standard error, with its layer, epoch, error and time left.
    /// It is updated after each epoch. Nothing is printed unless standard error is a terminal.
    pub fn progress_bar(self) -> Self {
        let current = Mutex::new(None::<Bar>);
        self.callback(move |epoch| {
            let mut current = lock(&current);
            if epoch.epoch == 1 || current.as_ref().is_some_and(|bar| bar.0.is_finished()) {
                // A fit that failed, or that another callback stopped, never ended its last bar.
                *current = None;
            }
            current.get_or_insert_with(|| Bar::start(epoch)).show(epoch);
            ControlFlow::Continue(())
        })
    }
}

/// The line of one stage.
struct Bar(ProgressBar);

impl Bar {
    fn start(epoch: &Epoch) -> Self {
        let bar = ProgressBar::new(epoch.epochs as u64)
            .with_style(style(RUNNING))
            .with_prefix(epoch.stage.to_string())
            .with_message(errors(epoch))
            .with_position(epoch.epoch as u64);
        // The first epoch ran before there was a bar, and would seem to have taken no time.
        bar.reset_eta();
        Self(bar)
    }

    fn show(&self, epoch: &Epoch) {
        self.0.update(|state| {
            state.set_len(epoch.epochs as u64);
            state.set_pos(epoch.epoch as u64);
        });
        if epoch.epoch < epoch.epochs {
            self.0.set_message(errors(epoch));
        } else {
            self.0.set_style(style(FINISHED));
            self.0.finish_with_message(errors(epoch));
        }
    }
}

impl Drop for Bar {
    /// An unfinished bar would erase itself, and with it the last line that was printed since.
    fn drop(&mut self) {
        self.0.set_draw_target(ProgressDrawTarget::hidden());
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}

fn errors(epoch: &Epoch) -> String {
    match epoch.validation_error {
        Some(validation) => format!("error {:.4}, val. {validation:.4}", epoch.error),
        None => format!("error {:.4}", epoch.error),
    }
}
