//! Predicting some of a row's cells from the others, which is how outliers are found and how gaps are
//! filled. There are two ways: a `network` that trains with cells hidden, and a `gaussian`.

mod gaussian;
mod network;
mod row;
mod sample;
mod watch;

pub(crate) use gaussian::{Gaussian, Precision, ROUNDS, normal};
pub(crate) use network::{problem, with_gap_flags};
pub(crate) use row::Row;
pub(crate) use sample::{Sample, compute, thinned};
pub(crate) use watch::{Steps, Watch};
