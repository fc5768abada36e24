//! Carrying on from a classifier without forgetting the classes that the new rows lack.
//!
//! Under a softmax every row pushes all other classes down, so a class with no rows would soon never be
//! predicted. Such classes are therefore left out of the softmax, and get their own weights back.

use ndarray::{Array1, Array2, ArrayView1, Axis, Zip};

use super::folds::Folds;
use super::search;
use super::task::Task;
use crate::data::Truth;
use crate::random::Key;
use crate::training::Trained;
use crate::{Activation, History, Layer, Result, Stage, Stop};

/// A bias that leaves a class no probability, and so no gradient.
const SILENCED: f32 = -100.0;
/// If more than this share of the new rows are put in absent classes, they contradict what
/// the model knew, and they prevail.
const CONTRADICTED: f64 = 0.25;

/// Trains the `layers` of a model further.
pub(super) fn train(task: &Task<'_>, layers: &[Layer]) -> Result<Trained> {
    let Truth::Labels(labels) = task.answers.truth else { return search::train(task, layers) };
    let mut is_present = vec![false; task.prior.len()];
    task.rows.iter().for_each(|&row| is_present[labels[row as usize] as usize] = true);
    // The caller's own validation rows can show what is forgotten.
    if !is_present.contains(&false) || task.validation.is_some() || task.training().skips_training()
    {
        return search::train(task, layers);
    }
    let present = Vec::from_iter((0..is_present.len()).filter(|&class| is_present[class]));
    let (hidden, old) = (&layers[..layers.len() - 1], &layers[layers.len() - 1]);
    let mut kept = Trained { layers: layers.to_vec(), history: History::new(Stage::Whole, 0.0) };
    if present.len() > 1 {
        let bias = Zip::from(old.bias())
            .and(&is_present)
            .map_collect(|&bias, &is_present| if is_present { bias } else { SILENCED });
        kept = search::train(task, &[hidden, &[old.clone().with_bias(bias)]].concat())?;
        kept.layers[hidden.len()] = rejoined(old, &kept.layers[hidden.len()], &present);
    }

    // How far each of some rows' best present class is ahead of its best absent one.
    let sample = Key(0).spread(1000, task.rows.len()).into_iter().map(|place| task.rows[place]);
    let sample = Folds::in_sample(task, sample.collect());
    let best = |row: ArrayView1<'_, f32>, wanted: bool| {
        (0..row.len())
            .filter(|&class| is_present[class] == wanted)
            .map(|class| row[class])
            .fold(f32::MIN, f32::max)
    };
    let leads = |layers: &[Layer]| -> Result<Array1<f32>> {
        Ok(sample.each[0]
            .scores(task, layers, 1)?
            .map_axis(Axis(1), |row| best(row, true) - best(row, false)))
    };
    let (before, after) = (leads(layers)?, leads(&kept.layers)?);
    let contradicting = before.iter().filter(|&&lead| lead < 0.0).count();
    if contradicting as f64 > CONTRADICTED * before.len() as f64
        && kept.history.stop != Stop::Callback
    {
        return search::train(task, layers);
    }
    // Growing surer of each other must not put the present classes further ahead.
    let (gain, last) = ((after - before).mean().unwrap_or(0.0), kept.layers.remove(hidden.len()));
    let bias = Zip::indexed(last.bias())
        .map_collect(|class, &bias| bias - gain * f32::from(is_present[class]));
    kept.layers.push(last.with_bias(bias));
    Ok(kept)
}

/// The `old` output layer, with what the `present` classes have learned in the `new` one. What they have
/// all moved by together says nothing about them, so it is left out.
fn rejoined(old: &Layer, new: &Layer, present: &[usize]) -> Layer {
    let with_bias = |layer: &Layer| {
        ndarray::concatenate![Axis(0), layer.matrix(), layer.bias().insert_axis(Axis(0))]
    };
    let (mut cells, inputs): (Array2<f32>, _) = (with_bias(old), old.inputs());
    let moves = (with_bias(new) - &cells).select(Axis(1), present);
    let together = moves.mean_axis(Axis(1)).expect("some classes are present");
    for (&class, own) in present.iter().zip(moves.columns()) {
        cells.column_mut(class).zip_mut_with(&(&own - &together), |cell, step| *cell += step);
    }
    let (weights, bias) = cells.view().split_at(Axis(0), inputs);
    Layer::from_weights(weights.to_owned(), Activation::Linear).with_bias(bias.iter().copied())
}
