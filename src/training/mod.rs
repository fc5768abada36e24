//! The one training loop that every method uses: options, epochs, validation and stopping.

mod defaults;
mod feed;
mod fit;
mod options;
mod order;
mod pace;
mod relay;
mod setup;

pub(crate) use defaults::{Defaults, steps_for};
pub(crate) use feed::readings;
pub(crate) use fit::{Fit, Problem, Trained};
pub use options::Training;
pub(crate) use order::Order;
pub use relay::Relay;
#[cfg(feature = "files")]
pub(crate) use relay::RelayedStage;
pub(crate) use relay::relay_method;
pub(crate) use setup::{Dataset, Setup, setup_options, validation_option};
