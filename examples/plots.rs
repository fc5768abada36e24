//! Draws every kind of plot, from the embedded digits or from USPS.
//!
//! `cargo run --release --features plot --example plots -- OUTPUT_FOLDER [USPS_FOLDER]`

mod common;

use std::path::PathBuf;
use std::{env, fs};

use common::Outcome;
use layerwise::ndarray::{Array2, Axis, s};
use layerwise::plot::Colours;
use layerwise::{
    Activation, Autoencoder, Column, Columns, DeepAutoencoder, Denoising, Noise, Pca, Scaling,
    Training, plot,
};

const SHAPE: (usize, usize) = (16, 16);

fn main() -> Outcome {
    let mut arguments = env::args_os().skip(1).map(PathBuf::from);
    let folder = arguments.next().ok_or("usage: plots OUTPUT_FOLDER [USPS_FOLDER]")?;
    let (train, test) = common::digits(arguments.next())?;
    fs::create_dir_all(&folder)?;
    let save = |name: &str, svg: String| fs::write(folder.join(name), svg);

    // To see through heavy noise, each unit has to respond to a whole stroke.
    let autoencoder = Autoencoder::new(256, 48).tied(true).activation(Activation::Relu);
    let denoiser = Denoising::new(autoencoder, Noise::Gaussian(1.0))
        .scaling(Scaling::None)
        .training(Training::new().epochs(300).weight_decay(0.03).dropout(0.2))
        .fit(&soft_ink(&train.x))?;
    let weights = denoiser.encoder()[0].weights();
    save("tiles.svg", plot::weight_tiles(&weights, SHAPE, "What each hidden unit looks for")?)?;

    let rows = soft_ink(&test.x).slice_move(s![..24, ..]);
    let (rebuilt, title) = (denoiser.reconstruct(&rows)?, "Digits above their reconstructions");
    save("reconstructions.svg", plot::reconstructions(&rows, &rebuilt, SHAPE, title)?)?;

    let deep = DeepAutoencoder::new(&[256, 64, 2]).validation(&test.x).fit(&train.x)?;
    save("curves.svg", plot::learning_curves(deep.history(), "Pre-training, then fine-tuning")?)?;
    let (codes, title) = (deep.encode(&train.x)?, "Digits in two numbers, learned without labels");
    save("codes.svg", plot::scatter(&codes, &train.labels, title)?)?;
    let names = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"];
    save("named.svg", plot::scatter(&codes, Colours::named(&train.labels, names), title)?)?;
    let errors = Colours::continuous(&deep.errors(&train.x)?, "error");
    save("errors.svg", plot::scatter(&codes, errors, "Where two numbers are too few")?)?;

    let pixel = |j| Column::number(format!("row {}, column {}", j / SHAPE.1, j % SHAPE.1));
    let (pixels, title) = (Columns::new((0..256).map(pixel)), "The pixels that are rebuilt worst");
    let means = deep.column_errors(&test.x)?.mean_axis(Axis(0)).ok_or("there are no test rows")?;
    save("columns.svg", plot::column_bars(&means, &pixels, title)?)?;

    let pca = Pca::new(30).fit(&train.x)?;
    save("scree.svg", plot::scree(&pca.explained_variance_ratio(), "Principal components")?)?;
    Ok(())
}

/// Pixels from 0 to 1, each averaged with its neighbours: enlarged digits are made of blocks.
fn soft_ink(images: &Array2<f32>) -> Array2<f32> {
    let (height, width) = SHAPE;
    let near = |at: usize, size: usize| [at.saturating_sub(1), at, (at + 1).min(size - 1)];
    Array2::from_shape_fn(images.dim(), |(image, pixel)| {
        let (rows, columns) = (near(pixel / width, height), near(pixel % width, width));
        let block = rows.map(|row| columns.map(|column| images[[image, row * width + column]]));
        (block.as_flattened().iter().sum::<f32>() / 9.0 + 1.0) / 2.0
    })
}
