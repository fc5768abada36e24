//! Writes what `.ci/check_exports.py` checks in Python.

use std::fs;
use std::path::Path;

use layerwise::ndarray::array;
use layerwise::*;

use crate::support::*;
use crate::zoo::{Model, Specimen, specimen, specimens, with_model};

/// Those whose names end in `double` have a column that needs `float64`.
fn more_specimens() -> Result<Vec<Specimen>> {
    let x = surface(200, 3, 1);
    let (tiny, lopsided) = (&x * &array![1.0, 1e-33, 1.0], &x * &array![1e6, 1.0, 1.0]);
    // Whole numbers that `f32` holds exactly, around a mean that it does not.
    let distant = (&x * 5.0).round() + 1e7;
    let autoencoder = |x| Autoencoder::new(3, 2).training(epochs(8)).fit(x).map(Model::Autoencoder);
    let imputer = Imputer::new().hidden(4).training(epochs(8)).fit(&tiny)?;
    let mut gaps = tiny.clone();
    gaps.iter_mut().step_by(7).for_each(|cell| *cell = f64::NAN);
    let switches = normal(2000, 2, 1).mapv(|z| f64::from(z > 0.0));
    let mut seldom = x.clone();
    seldom.slice_mut(ndarray::s![30.., 1]).fill(f64::NAN);
    let rare = Imputer::new().hidden(4).training(epochs(8)).fit(&seldom)?;
    assert_eq!(ImputerModel::from_bytes(&rare.to_bytes())?, rare);
    let all = [
        ("imputer-rare", Model::Imputer(rare), &seldom),
        ("outlier-ties", Model::Outlier(OutlierDetector::new().fit(&switches)?), &switches),
        ("autoencoder-distant", autoencoder(&distant)?, &distant),
        ("autoencoder-double", autoencoder(&tiny)?, &tiny),
        ("imputer-double", Model::Imputer(imputer), &gaps),
        ("pca-distant", Model::Pca(Pca::new(1).fit(&distant)?), &distant),
        ("pca-double", Model::Pca(Pca::new(1).fit(&lopsided)?), &lopsided),
    ];
    Ok(all.map(|(name, model, x)| Specimen { name, model, x: x.clone() }).into())
}

#[test]
fn every_model_is_exported() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("exports");
    fs::create_dir_all(&folder).unwrap();
    for specimen in specimens().iter().chain(&more_specimens().unwrap()) {
        let (model, x) = (&specimen.model, &specimen.x);
        let path = |ending: &str| folder.join(format!("{}.{ending}", specimen.name));
        with_model!(model, model => {
            model.save(path("safetensors")).unwrap();
            model.export_onnx(path("float32.onnx")).unwrap();
            assert_eq!(fs::read(path("float32.onnx")).unwrap(), model.to_onnx::<f32>().unwrap());
            fs::write(path("float64.onnx"), model.to_onnx::<f64>().unwrap()).unwrap();
        });
        model.record(&path("float32.npz"), &x.mapv(|cell| cell as f32));
        model.record(&path("float64.npz"), x);
    }
}

#[test]
fn a_graph_grows_with_its_levels_and_not_with_their_square() {
    let Model::Stack(stack) = &specimen("stack-mixed").model else { unreachable!() };
    assert!(stack.to_onnx::<f32>().unwrap().len() < 50 * stack.columns()[4].levels().len());
}

#[test]
fn a_level_that_was_never_seen_is_a_gap() {
    let Specimen { model, x, .. } = specimen("classifier-auto");
    let [gap, unseen, unlisted] = [f64::NAN, 3.0, 4.0].map(|level| {
        let mut x = x.clone();
        x.column_mut(0).fill(level);
        model.outputs(&x).unwrap()
    });
    assert!(unseen == gap && unlisted == gap);
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_label_beyond_int64_is_refused() {
    let x = surface(2, 3, 0);
    let stack = Pretrainer::new(&[3, 2]).untrained(&x).unwrap();
    let classifier =
        FineTuner::new(&stack).training(epochs(1)).classify(&x, &array![0, usize::MAX]).unwrap();
    assert!(refusal(classifier.to_onnx::<f32>()).contains("class label"));
}
