//! Writes what `.ci/check_exports.py` checks in Python.

use std::fs::{self, File};
use std::path::Path;

use layerwise::ndarray::{Array2, array};
use layerwise::*;
use ndarray_npy::NpzWriter;

use crate::support::*;
use crate::zoo::{Model, specimens, with_model};

fn write_results<T: Float>(path: &Path, model: &Model, x: &Array2<T>) {
    let mut file = NpzWriter::new(File::create(path).unwrap());
    file.add_array("x", &x.mapv(|cell| cell.to_f64().unwrap())).unwrap();
    for (name, values) in model.outputs(x).unwrap() {
        file.add_array(name, &values).unwrap();
    }
    file.finish().unwrap();
}

#[test]
fn every_model_is_exported() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("exports");
    fs::create_dir_all(&folder).unwrap();
    for specimen in specimens() {
        let (model, x) = (&specimen.model, &specimen.x);
        let path = |ending: &str| folder.join(format!("{}.{ending}", specimen.name));
        with_model!(model, model => {
            model.save(path("safetensors")).unwrap();
            model.export_onnx(path("float32.onnx")).unwrap();
            assert_eq!(fs::read(path("float32.onnx")).unwrap(), model.to_onnx::<f32>().unwrap());
            fs::write(path("float64.onnx"), model.to_onnx::<f64>().unwrap()).unwrap();
        });
        write_results(&path("float32.npz"), model, &x.mapv(|cell| cell as f32));
        write_results(&path("float64.npz"), model, x);
    }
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
