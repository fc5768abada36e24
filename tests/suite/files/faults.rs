//! Files that are damaged, and files that are intact but wrong.

use std::collections::{BTreeMap, HashMap};

use layerwise::{Classifier, Error, FileFault, Stack};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};

use super::{FIXTURES, NEWEST, fixture, fixture_path, recorded_rows};
use crate::memory::peak;
use crate::zoo::{Model, specimen, with_model};

/// A fixture or a specimen taken apart, which can be put together again with a correct checksum.
#[derive(Clone)]
struct Parts {
    description: Value,
    tensors: BTreeMap<String, (Dtype, Vec<usize>, Vec<u8>)>,
}

impl Parts {
    fn of(name: &str) -> Self {
        let bytes =
            if FIXTURES.contains(&name) { fixture(name) } else { specimen(name).model.to_bytes() };
        let header = SafeTensors::read_metadata(&bytes).unwrap().1;
        let description = header.metadata().as_ref().unwrap()["layerwise"].parse().unwrap();
        let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter();
        let tensors =
            tensors.map(|(name, t)| (name, (t.dtype(), t.shape().into(), t.data().into())));
        Self { description, tensors: tensors.collect() }
    }

    fn with_setting(mut self, pointer: &str, value: Value) -> Self {
        *self.description.pointer_mut(pointer).unwrap() = value;
        self
    }

    fn with_value(mut self, tensor: &str, index: usize, value: f64) -> Self {
        let (dtype, _, bytes) = self.tensors.get_mut(tensor).unwrap();
        match dtype {
            Dtype::F32 => bytes.as_chunks_mut().0[index] = (value as f32).to_le_bytes(),
            _ => bytes.as_chunks_mut().0[index] = value.to_le_bytes(),
        }
        self
    }

    fn with_shape(mut self, tensor: &str, new: &[usize]) -> Self {
        let (dtype, shape, bytes) = self.tensors.get_mut(tensor).unwrap();
        bytes.resize(new.iter().product::<usize>() * dtype.bitsize() / 8, 0);
        *shape = new.into();
        self
    }

    /// The name and shape of each of the model's own tensors.
    fn shapes(&self) -> impl Iterator<Item = (&str, &[usize])> {
        let all = self.tensors.iter().map(|(name, (_, shape, _))| (&name[..], &shape[..]));
        all.filter(|&(name, _)| name != "checksum")
    }

    fn seal(&self) -> Vec<u8> {
        let views = self.tensors.iter().map(|(name, (dtype, shape, bytes))| {
            (name, TensorView::new(*dtype, shape.clone(), bytes).unwrap())
        });
        let metadata = HashMap::from([("layerwise".into(), self.description.to_string())]);
        let mut bytes = safetensors::serialize(views, Some(metadata)).unwrap();
        let (content, checksum) = bytes.split_last_chunk_mut().unwrap();
        *checksum = crc32fast::hash(content).to_le_bytes();
        bytes
    }
}

#[track_caller]
fn fault(name: &str, bytes: &[u8]) -> FileFault {
    match Model::from_bytes(name, bytes) {
        Err(Error::ModelFile { path: None, fault }) => fault,
        other => panic!("{name} gave {other:?}"),
    }
}

#[track_caller]
fn assert_invalid(name: &str, parts: Parts, complaint: &str) {
    let fault = fault(name, &parts.seal());
    assert!(matches!(&fault, FileFault::Invalid(text) if text.contains(complaint)), "{fault}");
}

#[test]
fn every_cut_and_every_altered_byte_is_refused_in_bounded_memory() {
    let mut generator = Xoshiro256PlusPlus::seed_from_u64(0);
    for name in FIXTURES {
        let bytes = fixture(name);
        for at in 0..bytes.len() {
            assert!(matches!(fault(name, &bytes[..at]), FileFault::Damaged(_)));
            let mut altered = bytes.clone();
            altered[at] ^= generator.random_range(1..=u8::MAX);
            assert!(peak(|| fault(name, &altered)) < 16 * bytes.len());
        }
        assert!(matches!(fault(name, &[&bytes[..], &[0]].concat()), FileFault::Damaged(_)));
    }
}

#[test]
fn other_types_versions_and_programs_are_told_apart() {
    let newer = Parts::of("pca").with_setting("/format", json!(3)).with_setting("/model", json!(0));
    assert_eq!(fault("pca", &newer.seal()), FileFault::NewerFormat { found: 3, supported: 2 });
    let wrong = FileFault::WrongModel { expected: "Stack", found: "PcaModel".into() };
    assert_eq!(fault("stack", &fixture("pca")), wrong);
    let tensor = TensorView::new(Dtype::U8, vec![1], &[0]).unwrap();
    let foreign = safetensors::serialize([("weight", tensor)], None).unwrap();
    assert_eq!(fault("stack", &foreign), FileFault::Foreign);
}

#[test]
fn every_tensor_must_be_present_finite_and_of_the_right_shape() {
    for name in FIXTURES.into_iter().chain(NEWEST) {
        let parts = Parts::of(name);
        assert!(Model::from_bytes(name, &parts.seal()).is_ok());
        for (tensor, shape) in parts.shapes() {
            let mut without = parts.clone();
            without.tensors.remove(tensor);
            assert_invalid(name, without, tensor);
            assert_invalid(name, parts.clone().with_shape(tensor, &[shape, &[1]].concat()), tensor);
            for value in [f64::NAN, f64::INFINITY].into_iter().filter(|_| !shape.contains(&0)) {
                assert_invalid(name, parts.clone().with_value(tensor, 0, value), tensor);
            }
            // A stage may have run for any number of epochs.
            for axis in (0..shape.len()).filter(|_| !tensor.ends_with(".errors")) {
                let mut longer = shape.to_vec();
                longer[axis] += 1;
                assert_invalid(name, parts.clone().with_shape(tensor, &longer), "");
            }
        }
    }
}

#[test]
fn values_that_make_no_model_are_refused() {
    let cases = [
        ("stack", "input.spread", -1.0, "input.spread"),
        ("stack", "input.spread", 1e-320, "input.spread"),
        ("stack", "input.low", 1e300, "input.low is above"),
        ("autoencoder", "layers.1.weight", 0.123, "transposed"),
        ("outlier", "calibration", 1e300, "rising order"),
        ("outlier", "false_alarm_rate", 1.0, "between 0 and 1"),
        ("outlier", "threshold", 0.0, "threshold"),
        ("outlier-mixed", "cells.variance", 0.0, "not positive"),
        ("outlier-mixed", "linear.precision.0", -1.0, "not positive"),
        ("imputer", "range.high", -1e300, "range.low is above"),
        ("stack-mixed", "input.knees", -1.0, "input.knees"),
        ("stack-mixed", "input.seen.low", 1e300, "input.seen.low is above"),
        ("stack-mixed", "input.columns.0.shares", 2.0, "shares is out of range"),
        ("stack-mixed", "input.centre", 0.5, "is scaled"),
        ("pca", "scale", 0.0, "scale is out of range"),
        ("pca", "code_scale", 0.0, "code_scale is out of range"),
        ("pca", "components", 5.0, "length 1"),
    ];
    for (name, tensor, value, complaint) in cases {
        assert_invalid(name, Parts::of(name).with_value(tensor, 0, value), complaint);
    }
    assert_invalid("outlier", Parts::of("outlier").with_shape("calibration", &[0]), "empty");
}

#[test]
fn settings_that_make_no_model_are_refused() {
    let cases = [
        ("stack", "/network/activations", json!([]), "widths"),
        ("stack", "/network/activations", json!(["tanh"]), "unexpected tensor"),
        ("stack", "/network/activations/0", json!("gelu"), "gelu"),
        ("stack", "/network/history/0/kept_epoch", json!(999), "epochs"),
        ("stack", "/network/input/constant", json!([6]), "column 6"),
        ("autoencoder", "/code_depth", json!(0), "code_depth"),
        ("autoencoder", "/code_depth", json!(2), "code_depth"),
        ("autoencoder-deep", "/tied", json!(true), "transposed"),
        ("classifier", "/classes", json!([1, 5]), "2 classes"),
        ("classifier", "/classes", json!([1, 5, 5]), "rising order"),
        ("regressor", "/network/activations/2", json!("tanh"), "not linear"),
        ("imputer-mixed", "/refills", json!(1000), "too many"),
        ("imputer-mixed", "/mix/rare", json!([999]), "rare features"),
        ("imputer", "/network/input/allow_missing", json!(false), "missing cells"),
        ("stack-mixed", "/network/input/columns", json!([]), "2 of 0 categories"),
        ("stack-mixed", "/network/input/encoding", json!(null), "0 of 2 categories"),
        ("stack-mixed", "/network/input/columns/1/name", json!("rooms"), "more than once"),
        ("stack-mixed", "/network/input/columns/0/levels/1", json!("b"), "more than once"),
        ("stack-mixed", "/network/input/columns/0/levels", json!(["a"]), "each of 1 levels"),
        ("stack-mixed", "/network/input/columns/0/kind", json!("number"), "not a category"),
        ("stack-mixed", "/network/input/columns/1/missing_codes", json!(u64::MAX), "2 values"),
        (
            "stack-mixed",
            "/network/input/encoding/categories/0/slots/0",
            json!(4),
            "without a share",
        ),
        (
            "stack-mixed",
            "/network/input/encoding/categories/0/counts",
            json!([0, 0, 0, 0]),
            "no rows",
        ),
        (
            "stack-mixed",
            "/network/input/encoding/categories/0/counts/0",
            json!(u64::MAX),
            "too many",
        ),
        ("stack-mixed", "/network/input/encoding/gap_flags", json!([1]), "a first layer takes"),
        ("stack-mixed", "/network/input/long_tailed", json!([6]), "column 6"),
        ("stack-mixed", "/network/input/refitted", json!([6]), "column 6"),
        ("stack-mixed", "/network/input/suspected_codes/0", json!(6), "column 6"),
        ("stack-mixed", "/network/history/0/stage", json!({"trial": 1}), "trial"),
        ("stack-auto", "/network/input/encoding/ramps/0", json!(0), "a category has ramps"),
        ("stack-auto", "/network/input/encoding/ramps/0", json!(6), "column 6"),
        ("stack-auto", "/network/input/encoding/gap_flags/0", json!(6), "column 6"),
        ("stack-auto", "/network/members", json!([1, 1]), "ensemble"),
        ("classifier-mixed", "/class_names", json!(["one"]), "1 names"),
        ("classifier-ensemble", "/network/members/0", json!(u64::MAX), "do not divide"),
        ("classifier-ensemble", "/network/members", json!([]), "layer inputs"),
        ("pca", "/rows", json!(1), "2 components"),
    ];
    for (name, setting, value, complaint) in cases {
        let parts = Parts::of(name).with_setting(&format!("/settings{setting}"), value);
        assert_invalid(name, parts, complaint);
    }
}

#[test]
fn what_was_held_out_and_the_use_of_the_pool_are_kept() {
    let mut parts = Parts::of("classifier-mixed")
        .with_setting("/settings/network/history/0/held_out_rows", json!(7))
        .with_setting("/settings/network/history/0/used_pool", json!(false));
    let values = [0.25, 0.5, 0.125].map(f64::to_le_bytes).concat();
    parts.tensors.insert("history.0.held_out".into(), (Dtype::F64, vec![3], values));
    let model = Classifier::from_bytes(&parts.seal()).unwrap();
    let (found, used_pool) = (model.history()[0].held_out.unwrap(), model.history()[0].used_pool);
    assert_eq!((found.rows, found.error, found.baseline, found.noise), (7, 0.25, 0.5, 0.125));
    assert_eq!(used_pool, Some(false));
    assert_eq!(Classifier::from_bytes(&model.to_bytes()).unwrap(), model);
}

#[test]
fn a_huge_empty_shape_allocates_nothing() {
    for shape in [[0, 1 << 30], [1 << 30, 0]] {
        let bytes = Parts::of("stack").with_shape("layers.0.weight", &shape).seal();
        assert!(peak(|| Stack::from_bytes(&bytes).unwrap_err()) < 16 * bytes.len());
    }
}

#[test]
fn extreme_values_that_load_give_no_nan() {
    let old = FIXTURES.map(|name| (name, recorded_rows(&fixture_path(name, "npz"))));
    for (name, x) in old.into_iter().chain(NEWEST.map(|name| (name, specimen(name).x.clone()))) {
        let parts = Parts::of(name);
        for (tensor, _) in parts.shapes().filter(|(_, shape)| !shape.contains(&0)) {
            for value in [0.0, 1e-300, 1e-40, 3e38, -3e38, f64::MAX, f64::MIN] {
                let bytes = parts.clone().with_value(tensor, 0, value).seal();
                let Ok(model) = Model::from_bytes(name, &bytes) else { continue };
                assert!(!with_model!(&model, model => model.to_string()).contains("NaN"));
                let results = [model.outputs(&x), model.outputs(&x.mapv(|cell| cell as f32))];
                for (output, values) in results.into_iter().flatten().flatten() {
                    assert!(!values.is_any_nan(), "{name}: {tensor} = {value} spoils {output}");
                }
            }
        }
    }
}
