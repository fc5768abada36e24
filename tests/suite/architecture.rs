//! Imports point down the list of parts in `docs/design.md`, so they form no circle.

use std::fs;
use std::path::Path;

/// From the top down.
const PARTS: &str = "io selection outliers imputer masked deep denoising finetune pretrain autoencoder stack pca \
                     training backend objective model data kernels random error stage";

fn code(path: &Path) -> String {
    if path.is_dir() && !path.ends_with("tests") {
        return fs::read_dir(path).unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    let text = if path.file_stem().unwrap() == "tests" {
        String::new()
    } else {
        fs::read_to_string(path).unwrap()
    };
    text.lines().filter(|line| !line.trim().starts_with("//")).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

#[test]
fn imports_point_down() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (parts, root) = (Vec::from_iter(words(PARTS)), code(&source.join("lib.rs")));
    // The part that a name at the crate's root is, or comes from.
    let rank = |name: &str| {
        let mut exports =
            root.split("pub use ").skip(1).map(|rest| rest.split(';').next().unwrap());
        let export = exports.find(|export| words(export).any(|word| word == name));
        parts.iter().position(|&part| {
            part == export.and_then(|export| words(export).next()).unwrap_or(name)
        })
    };
    for entry in fs::read_dir(&source).unwrap() {
        let path = entry.unwrap().path();
        let part = path.file_stem().unwrap().to_str().unwrap();
        // A macro's `$crate::` is imported by whoever uses it.
        for used in
            code(&path).replace("$crate", "").split("crate::").skip(1).filter(|_| part != "lib")
        {
            let names = match used.strip_prefix('{') {
                Some(list) => list.split('}').next().unwrap(),
                None => words(used).next().unwrap(),
            };
            for name in words(names) {
                assert!(rank(part).is_some() && rank(name) >= rank(part), "{part} imports {name}");
            }
        }
    }
}
