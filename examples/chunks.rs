//! Fits a stack and PCA to more rows than are ever in memory, and reports the time and peak memory.
//!
//! `cargo run --release --example chunks [MILLIONS_OF_ROWS]`

use std::convert::Infallible;
use std::error::Error;
use std::time::Instant;

use layerwise::ndarray::Array2;
use layerwise::{Pca, Pretrainer};

const CHUNK_ROWS: usize = 10_000;

fn main() -> Result<(), Box<dyn Error>> {
    let millions: usize = std::env::args().nth(1).map_or(Ok(1), |number| number.parse())?;
    // Stands in for reading a file: each chunk is a new array of 64 columns.
    let pattern =
        Array2::from_shape_fn((CHUNK_ROWS, 64), |(i, j)| ((i * (1 + j % 8) + j) as f32).sin());
    let read = |chunk: usize| Ok::<_, Infallible>(&pattern * (1.0 + (chunk % 7) as f32 / 10.0));
    let open = || Ok((0..millions * 1_000_000 / CHUNK_ROWS).map(read));

    let start = Instant::now();
    println!("{}\n  in {:.1?}", Pretrainer::new(&[64, 16, 4]).fit_chunks(open)?, start.elapsed());
    let start = Instant::now();
    println!("{}\n  in {:.1?}", Pca::new(16).fit_chunks(open)?, start.elapsed());

    // Only Linux has this file.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    if let Some(peak) = status.lines().find_map(|line| line.strip_prefix("VmHWM:")) {
        println!("Peak memory: {}", peak.trim());
    }
    Ok(())
}
