//! SIMD arithmetic and threads. Each kernel is written once, generic over the instruction set.
//!
//! Its `unsafe` is always behind a safe function that checks its bounds.
#![allow(unsafe_code)]

mod activation;
pub(crate) mod affine;
#[cfg(target_arch = "x86_64")]
mod bf16;
pub(crate) mod caches;
pub(crate) mod cellwise;
pub(crate) mod classes;
pub(crate) mod gemm;
pub(crate) mod groups;
pub(crate) mod interrupt;
pub(crate) mod loss;
mod math;
mod matrix;
pub(crate) mod memory;
pub(crate) mod noise;
mod number;
mod operand;
mod pool;
mod prefetch;
mod product;
pub(crate) mod restore;
mod runs;
pub(crate) mod scatter;
pub(crate) mod simd;
pub(crate) mod sums;
mod sweep;
#[cfg(feature = "pca")]
pub(crate) mod symmetric;
pub(crate) mod tails;
pub(crate) mod team;
#[cfg(test)]
mod tests;
pub(crate) mod threads;
mod transpose;
pub(crate) mod tree;
pub(crate) mod update;
pub(crate) mod winners;
pub(crate) mod winograd;

pub use activation::Activation;
pub(crate) use caches::caches;
pub use interrupt::Interrupt;
pub(crate) use matrix::{Buffer, LINE, Matrix, View, ViewMut, odd_lines, padded};
pub(crate) use number::Number;
pub(crate) use operand::{Left, Right};
pub(crate) use prefetch::Prefetcher;
pub(crate) use product::{Merge, multiply};
pub(crate) use runs::{GROUP, copy_rows, runs};
pub use simd::instruction_set;
pub(crate) use simd::vectorized;
pub(crate) use sweep::{Pools, Runs, Sweep};
pub(crate) use transpose::transpose;
