//! Public data sets, read in the form that their publishers ship. `docs/results.md` says where
//! to get them.
#![allow(dead_code, reason = "each example uses a part")]

use std::error::Error;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use flate2::read::GzDecoder;
use layerwise::ndarray::{Array1, Array2, Axis, s};

pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// Square images, one in each row, and their labels.
#[derive(Clone)]
pub struct Images {
    pub x: Array2<f32>,
    pub labels: Array1<usize>,
}

impl Images {
    pub fn select(&self, rows: &[usize]) -> Self {
        Self { x: self.x.select(Axis(0), rows), labels: self.labels.select(Axis(0), rows) }
    }

    /// The rows for which `keep(row, label)` holds.
    pub fn filter(&self, keep: impl Fn(usize, usize) -> bool) -> Self {
        self.select(
            &(0..self.x.nrows()).filter(|&row| keep(row, self.labels[row])).collect::<Vec<_>>(),
        )
    }

    /// This many rows of `each` digit: its rows number `draw`, `draw + 50` and so on, or closer ones if it
    /// has too few for that.
    pub fn some(&self, each: usize, draw: usize) -> Self {
        let some_of = |digit: usize| {
            let rows = (0..self.x.nrows()).filter(move |&row| self.labels[row] == digit);
            let step = (rows.clone().count() / each).clamp(1, 50);
            rows.skip(draw).step_by(step).take(each)
        };
        self.select(&(0..10).flat_map(some_of).collect::<Vec<_>>())
    }

    /// The percentage of rows that `classifier` gets wrong.
    pub fn error(&self, classifier: &layerwise::Classifier) -> Outcome<f64> {
        let wrong =
            classifier.predict(&self.x)?.iter().zip(&self.labels).filter(|(a, b)| a != b).count();
        Ok(100.0 * wrong as f64 / self.labels.len() as f64)
    }
}

/// Training images, then test images.
pub type Split = (Images, Images);

/// The embedded 8×8 digits (see `examples/data/README.md`), with pixels in −1..1.
pub fn small_digits() -> Outcome<Split> {
    let table = parse(include_str!("../data/optdigits.csv"), 65)?;
    let all = Images {
        x: table.slice(s![.., ..64]).mapv(|ink| ink / 8.0 - 1.0),
        labels: table.column(64).mapv(|label| label as usize),
    };
    Ok((all.filter(|row, _| row % 4 != 3), all.filter(|row, _| row % 4 == 3)))
}

/// 16×16 digits: USPS if its `folder` is given, or else the embedded ones with each pixel doubled.
pub fn digits(folder: Option<impl AsRef<Path>>) -> Outcome<Split> {
    if let Some(folder) = folder {
        return usps(folder.as_ref());
    }
    let enlarge = |small: Images| Images {
        x: Array2::from_shape_fn((small.x.nrows(), 256), |(row, i)| {
            small.x[[row, i / 32 * 8 + i % 16 / 2]]
        }),
        labels: small.labels,
    };
    small_digits().map(|(train, test)| (enlarge(train), enlarge(test)))
}

/// `zip.train.gz` and `zip.test.gz`: 16×16 pixels in −1..1.
pub fn usps(folder: &Path) -> Outcome<Split> {
    let read = |name: &str| -> Outcome<Images> {
        let table = parse(&String::from_utf8(unzip(&folder.join(name))?)?, 257)?;
        Ok(Images {
            x: table.slice(s![.., 1..]).to_owned(),
            labels: table.column(0).mapv(|label| label as usize),
        })
    };
    Ok((read("zip.train.gz")?, read("zip.test.gz")?))
}

/// The four gzipped IDX files: 28×28 pixels, scaled to 0..1.
pub fn mnist(folder: &Path) -> Outcome<Split> {
    let read = |part: &str| -> Outcome<Images> {
        let pixels = unzip(&folder.join(format!("{part}-images-idx3-ubyte.gz")))?;
        let labels = unzip(&folder.join(format!("{part}-labels-idx1-ubyte.gz")))?;
        let labels: Array1<usize> = labels.iter().skip(8).map(|&label| label.into()).collect();
        let pixels = pixels.iter().skip(16).map(|&ink| f32::from(ink) / 255.0).collect();
        Ok(Images { x: Array2::from_shape_vec((labels.len(), 784), pixels)?, labels })
    };
    Ok((read("train")?, read("t10k")?))
}

/// One of ADBench's `.npz` tables: its rows, and whether each is an outlier.
pub fn adbench(path: &Path) -> Outcome<(Array2<f64>, Array1<bool>)> {
    let mut file = ndarray_npy::NpzReader::new(open(path)?)?;
    macro_rules! read_any {
        ($name:literal: $($number:ty),*) => {
            None$(.or_else(|| file.by_name($name).ok().map(|a: ndarray::ArrayD<$number>| a.mapv(|v| v as f64))))*
                .ok_or(concat!("no numeric array ", $name))?
        };
    }
    let x = read_any!("X": f64, f32, i64, i32, i16, u16, u8).into_dimensionality()?;
    Ok((x, read_any!("y": f64, i64, i32, u8).iter().map(|&y| y == 1.0).collect()))
}

fn open(path: &Path) -> Outcome<File> {
    Ok(File::open(path).map_err(|error| format!("{}: {error}", path.display()))?)
}

fn unzip(path: &Path) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    GzDecoder::new(open(path)?).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn parse(text: &str, columns: usize) -> Outcome<Array2<f32>> {
    let cells = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|cell| !cell.is_empty());
    let cells: Vec<f32> = cells.map(str::parse).collect::<Result<_, _>>()?;
    Ok(Array2::from_shape_vec((cells.len() / columns, columns), cells)?)
}
