//! The one training loop that every method uses.

mod engine;
mod feed;
mod history;
mod inputs;
mod noise;
mod optimizer;
mod options;
mod order;
mod pace;
mod pool;
mod program;
mod run;
mod task;
mod teacher;
mod worker;

pub use history::{Epoch, History, Stage, Stop};
pub(crate) use inputs::{Inputs, Setup, setup_options, validation_option};
pub(crate) use noise::Corruption;
pub use noise::Noise;
pub use optimizer::{Optimizer, Schedule};
pub use options::{Precision, Training};
pub(crate) use options::{Recipe, steps_for};
pub(crate) use order::Order;
pub(crate) use pool::{Pool, Strength};
pub(crate) use run::{Job, Trained};
pub(crate) use task::{Batch, Loaded, Loss, Slice, Task};
