//! Tests of the public API.

#[cfg(feature = "pca")]
mod pca;
