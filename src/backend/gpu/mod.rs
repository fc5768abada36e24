//! The back end for graphics adapters, on `wgpu`.
//!
//! A step is a `plan` of tasks, each a piece of WGSL `code`, which a `program` merges into a few
//! dispatches. A `routine` plans what `reference.rs` computes, from `network`, `loss` and `update`.
//! `source` and `loader`
//! bring the rows, and `engine` records whole runs of steps without waiting for any.

mod adversary;
mod code;
mod context;
mod engine;
mod gating;
mod inference;
mod loader;
mod local;
mod loss;
mod network;
mod plan;
mod product;
mod program;
mod recorder;
mod records;
mod routine;
mod source;
mod sparse;
mod tensor;
#[cfg(test)]
pub(super) mod tests;
mod update;
mod weights;

pub(super) use context::Gpu;
pub(super) use engine::Engine;
pub(super) use inference::Resident;
