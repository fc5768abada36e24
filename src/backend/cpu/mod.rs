//! The engine for processors.
//!
//! `engine` divides training by a `plan`. Each thread is a `worker` that takes its `shard` of the
//! network through the same `program`. `leaves` is a second engine, for local layers and penalised codes.
//! `inference` applies finished networks.

mod adversarial;
mod batch;
mod compiled;
mod engine;
mod formula;
mod forward;
mod inference;
pub(super) mod leaves;
mod level;
mod local;
mod parameters;
mod plan;
mod planner;
mod program;
mod shard;
mod split;
#[cfg(test)]
mod tests;
mod tiles;
mod weights;
mod worker;

pub(crate) use compiled::{Compiled, network_accessors};
pub(super) use engine::Engine;
pub(crate) use engine::check_memory;
pub(crate) use formula::Formula;
pub(crate) use inference::Pipeline;
