//! Saving and loading.

mod faults;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use layerwise::ndarray::{Array2, ArrayD};
use layerwise::*;
use ndarray_npy::NpzReader;

use crate::support::*;
use crate::zoo::{Model, Specimen, specimen, specimens};

const FIXTURES: [&str; 8] = [
    "stack",
    "autoencoder",
    "autoencoder-deep",
    "classifier",
    "regressor",
    "outlier",
    "imputer",
    "pca",
];

/// Specimens that between them have every part of the newest format.
const NEWEST: [&str; 11] = [
    "stack-local",
    "classifier-local",
    "autoencoder-sparse",
    "stack-resumed",
    "autoencoder-mixed",
    "classifier-mixed",
    "classifier-ensemble",
    "regressor-mixed",
    "outlier-mixed",
    "imputer-mixed",
    "pca-plain",
];

fn folder_of(format: u64) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/data/format-{format}"))
}

fn fixture_path(name: &str, ending: &str) -> PathBuf {
    folder_of(1).join(format!("{name}.{ending}"))
}

fn fixture(name: &str) -> Vec<u8> {
    fs::read(fixture_path(name, "safetensors")).unwrap()
}

/// The rows `x`, or one of a model's results for them.
fn recorded(path: &Path, array: &str) -> ArrayD<f64> {
    NpzReader::new(File::open(path).unwrap()).unwrap().by_name(array).unwrap()
}

fn recorded_rows(path: &Path) -> Array2<f64> {
    recorded(path, "x").into_dimensionality().unwrap()
}

fn stack() -> Stack {
    Stack::from_bytes(&fixture("stack")).unwrap()
}

#[test]
fn a_loaded_model_is_equal_and_gives_the_same_bits() {
    for specimen in specimens() {
        let (name, model, x) = (specimen.name, &specimen.model, &specimen.x);
        let bytes = model.to_bytes();
        let unaligned = [&[0], &bytes[..]].concat();
        let loaded = Model::from_bytes(name, &unaligned[1..]).unwrap();
        assert_eq!(&loaded, model, "{name}");
        assert_eq!(loaded.to_bytes(), bytes, "{name}");
        assert_eq!(loaded.outputs(x).unwrap(), model.outputs(x).unwrap(), "{name}");
        let single = x.mapv(|cell| cell as f32);
        assert_eq!(loaded.outputs(&single).unwrap(), model.outputs(&single).unwrap(), "{name}");
    }
}

#[test]
#[ignore = "run once, when a format is final"]
fn write_the_fixtures_of_the_newest_format() {
    let folder = folder_of(2);
    fs::create_dir_all(&folder).unwrap();
    // A fixture is never written twice.
    let is_new = |name: &&str| !folder.join(format!("{name}.npz")).exists();
    for Specimen { name, model, x } in NEWEST.into_iter().filter(is_new).map(specimen) {
        fs::write(folder.join(format!("{name}.safetensors")), model.to_bytes()).unwrap();
        model.record(&folder.join(format!("{name}.npz")), x);
    }
}

#[test]
fn files_of_every_format_give_their_recorded_results_and_can_be_saved_again() {
    let folders = (1..).map_while(|format| fs::read_dir(folder_of(format)).ok());
    let mut records = Vec::from_iter(folders.flatten().map(|entry| entry.unwrap().path()));
    records.retain(|path| path.extension().is_some_and(|ending| ending == "npz"));
    assert!(records.len() >= FIXTURES.len());
    for record in &records {
        let name = record.file_stem().unwrap().to_str().unwrap();
        let bytes = fs::read(record.with_extension("safetensors")).unwrap();
        let model = Model::from_bytes(name, &bytes).unwrap();
        assert_eq!(Model::from_bytes(name, &model.to_bytes()).unwrap(), model);
        for (output, found) in model.outputs(&recorded_rows(record)).unwrap() {
            let expected = recorded(record, output);
            assert_eq!(found.shape(), expected.shape());
            // Instruction sets round differently, by a small share of a column's size.
            let sizes = expected.abs().mean_axis(ndarray::Axis(0)).unwrap();
            let slack = (expected.abs() + sizes) * 1e-4 - (found - expected).abs();
            assert!(slack.iter().all(|&slack| slack >= 0.0), "{name}: {output}");
        }
    }
}

#[test]
fn saving_replaces_the_file_and_leaves_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    fs::write(&path, "old").unwrap();
    let old = File::open(&path).unwrap();
    stack().save(&path).unwrap();
    assert_eq!(Stack::load(&path).unwrap(), stack());
    assert_eq!(std::io::read_to_string(old).unwrap(), "old", "it was not written in place");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
#[cfg(unix)]
fn a_new_file_has_ordinary_permissions_and_an_old_one_keeps_its_own() {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempfile::tempdir().unwrap();
    let (path, ordinary) = (folder.path().join("model"), folder.path().join("ordinary"));
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    fs::write(&ordinary, "").unwrap();
    stack().save(&path).unwrap();
    assert_eq!(mode(&path), mode(&ordinary));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    stack().save(&path).unwrap();
    assert_eq!(mode(&path), 0o640);
}

#[cfg(target_os = "linux")]
mod as_other_users {
    #![allow(unsafe_code, reason = "the standard library cannot change users")]

    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

    use super::*;

    const OTHER: u32 = 54_321;

    #[test]
    fn root_leaves_a_file_with_its_owner() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model");
        fs::write(&path, "old").unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        if chown(&path, Some(OTHER), Some(OTHER + 1)).is_err() {
            return eprintln!("skipped: only root can give a file away");
        }
        stack().save(&path).unwrap();
        let new = fs::metadata(&path).unwrap();
        assert_eq!((new.uid(), new.gid(), new.mode() & 0o777), (OTHER, OTHER + 1, 0o600));
    }

    #[test]
    fn a_folder_that_cannot_be_opened_to_sync_still_takes_the_file() {
        let (folder, stack) = (tempfile::tempdir().unwrap(), stack());
        let path = folder.path().join("model");
        fs::write(&path, "old").unwrap();
        let set_mode = |mode| fs::set_permissions(&folder, fs::Permissions::from_mode(mode));
        set_mode(0o333).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                // SAFETY: this only makes the thread an ordinary user of files, if it was root.
                unsafe { libc::setfsuid(OTHER) };
                assert!(File::open(&folder).is_err());
                stack.save(&path).unwrap();
            });
        });
        set_mode(0o700).unwrap();
        assert_eq!(Stack::load(&path).unwrap(), stack);
    }
}

#[test]
fn errors_name_the_path_and_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let (absent, taken) = (folder.path().join("absent/model"), folder.path().join("taken"));
    for result in [stack().save(&absent), Stack::load(&absent).map(drop)] {
        let Err(Error::Io { path, source, .. }) = result else { panic!("{result:?}") };
        assert_eq!((&path, source.kind()), (&absent, std::io::ErrorKind::NotFound));
    }
    fs::create_dir(&taken).unwrap();
    assert!(refusal(stack().save(&taken)).ends_with("taken: it is not a regular file"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "the draft was removed");

    let message = refusal(Classifier::load(fixture_path("stack", "safetensors")));
    assert!(message.ends_with("stack.safetensors: it holds a model of type Stack, not Classifier"));
}
