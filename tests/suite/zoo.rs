//! A small fitted model of every type and variant, for the tests of files and exports.

use std::fs::File;
use std::ops::ControlFlow;
use std::path::Path;

use layerwise::ndarray::{Array2, ArrayD, s};
use layerwise::*;
use ndarray_npy::NpzWriter;

use crate::support::*;

#[derive(Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "there are only a few of them")]
pub enum Model {
    Stack(Stack),
    Autoencoder(AutoencoderModel),
    Classifier(Classifier),
    Regressor(Regressor),
    Outlier(OutlierModel),
    Imputer(ImputerModel),
    Pca(PcaModel),
}

/// Evaluates an expression with the typed model inside a [`Model`].
macro_rules! with_model {
    ($any:expr, $model:ident => $body:expr) => {
        match $any {
            Model::Stack($model) => $body,
            Model::Autoencoder($model) => $body,
            Model::Classifier($model) => $body,
            Model::Regressor($model) => $body,
            Model::Outlier($model) => $body,
            Model::Imputer($model) => $body,
            Model::Pca($model) => $body,
        }
    };
}
pub(crate) use with_model;

impl Model {
    /// Reads a model of the type that `name` starts with.
    pub fn from_bytes(name: &str, bytes: &[u8]) -> Result<Self> {
        match name.split('-').next().unwrap() {
            "stack" => Stack::from_bytes(bytes).map(Self::Stack),
            "autoencoder" => AutoencoderModel::from_bytes(bytes).map(Self::Autoencoder),
            "classifier" => Classifier::from_bytes(bytes).map(Self::Classifier),
            "regressor" => Regressor::from_bytes(bytes).map(Self::Regressor),
            "outlier" => OutlierModel::from_bytes(bytes).map(Self::Outlier),
            "imputer" => ImputerModel::from_bytes(bytes).map(Self::Imputer),
            "pca" => PcaModel::from_bytes(bytes).map(Self::Pca),
            other => panic!("no type of model is called {other}"),
        }
    }

    /// The results for `x`, with the names and in the order of the ONNX outputs.
    pub fn outputs<T: Float>(&self, x: &Array2<T>) -> Result<Vec<(&'static str, ArrayD<f64>)>> {
        let wide = |values: ArrayD<T>| values.mapv(|value| value.to_f64().unwrap());
        macro_rules! verbs {
            ($model:ident: $($name:literal = $verb:ident),*) => {
                vec![$(($name, wide($model.$verb(x)?.into_dyn()))),*]
            };
        }
        Ok(match self {
            Self::Stack(model) => verbs!(model: "codes" = encode),
            Self::Autoencoder(model) => {
                verbs!(model: "codes" = encode, "reconstruction" = reconstruct, "errors" = errors)
            }
            Self::Pca(model) => {
                verbs!(model: "codes" = encode, "reconstruction" = reconstruct, "errors" = errors)
            }
            Self::Classifier(model) => {
                let labels = ("labels", model.predict(x)?.mapv(|label| label as f64).into_dyn());
                [vec![labels], verbs!(model: "probabilities" = probabilities)].concat()
            }
            Self::Regressor(model) => verbs!(model: "predictions" = predict),
            Self::Outlier(model) if model.threshold().is_ok() => {
                let flags = ("flags", model.flags(x)?.mapv(f64::from).into_dyn());
                [verbs!(model: "scores" = scores), vec![flags]].concat()
            }
            Self::Outlier(model) => verbs!(model: "scores" = scores),
            Self::Imputer(model) => verbs!(model: "imputed" = impute),
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        with_model!(self, model => model.to_bytes())
    }

    /// Writes the rows `x` and the results for them to an `.npz` file.
    pub fn record<T: Float>(&self, path: &Path, x: &Array2<T>) {
        let mut file = NpzWriter::new(File::create(path).unwrap());
        file.add_array("x", &x.mapv(|cell| cell.to_f64().unwrap())).unwrap();
        for (name, values) in self.outputs(x).unwrap() {
            file.add_array(name, &values).unwrap();
        }
        file.finish().unwrap();
    }
}

/// A model, and new rows that it accepts.
pub struct Specimen {
    pub name: &'static str,
    pub model: Model,
    pub x: Array2<f64>,
}

pub fn specimens() -> &'static [Specimen] {
    static ALL: std::sync::OnceLock<Vec<Specimen>> = std::sync::OnceLock::new();
    ALL.get_or_init(|| fit_all().unwrap())
}

/// Six columns: plain, tiny, huge, far from 0, constant, and with one wild cell.
fn awkward(rows: usize, seed: u64) -> Array2<f64> {
    let units = ndarray::array![1.0, 1e-6, 1e6, 1.0, 0.0, 1.0];
    let mut x = surface(rows, 6, seed) * units + ndarray::array![0.0, 0.0, 0.0, 1e9, 7.0, 0.0];
    x[[3, 5]] = 500.0;
    x
}

/// A seventh of the cells are missing, and all of the first row.
fn with_gaps(mut x: Array2<f64>) -> Array2<f64> {
    x.iter_mut().step_by(7).for_each(|cell| *cell = f64::NAN);
    x.row_mut(0).fill(f64::NAN);
    x
}

/// Names that must stay text, and every kind of column.
fn mixed_columns() -> Columns {
    Columns::new([
        Column::category("\"kind\"\n<é>\\", ["b", "a", "\0", "never seen"]).missing_code(-1.0),
        Column::number("income").missing_code(-200.0).missing_code(-99.9),
        Column::integer("rooms"),
        Column::number("long tail"),
        Column::category("shop", (0..1000).map(|shop| format!("shop {shop}"))),
        Column::number("undeclared code"),
    ])
}

/// Rows of those columns. `new` ones have levels that are unseen or unlisted.
fn mixed(rows: usize, new: bool) -> Array2<f64> {
    let mut x = surface(rows, 6, 1 + u64::from(new));
    for (i, mut row) in x.rows_mut().into_iter().enumerate() {
        row[0] = match i % 11 {
            1 => -1.0,
            2 | 3 if new => (i % 11 + 1) as f64,
            _ => (row[0] + 1.5).floor().clamp(0.0, 2.0),
        };
        row[1] = [-200.0, -99.9].get(i % 9).copied().unwrap_or(30.0 + 9.0 * row[1]);
        row[2] = (4.0 + 3.0 * row[2]).round();
        row[3] *= if i % 23 == 4 { 1e3 } else { 1.0 };
        row[4] = if new && i == 5 { 1000 } else { i * i * i % 997 * (i % 3).min(1) } as f64;
        row[5] = if i % 16 == 6 { -9999.0 } else { row[5] };
    }
    with_gaps(x)
}

fn fit_mixed() -> Result<Vec<Specimen>> {
    let (columns, x) = (mixed_columns(), mixed(300, false));
    let hidden = surface(300, 6, 1);
    let (three, targets) = (labels(&hidden, 3), &hidden.slice(s![.., ..2]) * 1e3 + 5e3);
    let classify = |stack| {
        let tuner = FineTuner::new(stack).training(epochs(4)).class_names(["x", "\"y\"", "ζ"]);
        tuner.classify(&x, &three).map(Model::Classifier)
    };
    let regress = |stack| {
        let tuner = FineTuner::new(stack).training(epochs(4)).target_names(["price", "<b>"]);
        tuner.regress(&x, &targets).map(Model::Regressor)
    };
    let stack = Pretrainer::new(&[6, 5]).columns(&columns).training(epochs(8)).fit(&x)?;
    let auto = Pretrainer::auto().columns(&columns).training(epochs(2)).fit(&x)?;
    let autoencoder = Autoencoder::new(6, 4).columns(&columns).training(epochs(40)).fit(&x)?;
    let detector = OutlierDetector::new().hidden(8).columns(&columns).training(epochs(8));
    let imputer = Imputer::new().hidden(8).columns(&columns).training(epochs(40));
    let mut moved = x.clone();
    moved.column_mut(2).mapv_inplace(|rooms| rooms + 40.0);
    let resumed = Pretrainer::resume(&stack).training(epochs(2)).fit(&moved)?;
    let all = [
        ("classifier-mixed", classify(&stack)?),
        ("classifier-auto", classify(&auto)?),
        ("regressor-mixed", regress(&stack)?),
        ("regressor-auto", regress(&auto)?),
        ("stack-mixed", Model::Stack(stack.clone())),
        ("stack-auto", Model::Stack(auto.clone())),
        ("stack-resumed", Model::Stack(resumed)),
        ("autoencoder-mixed", Model::Autoencoder(autoencoder)),
        ("outlier-mixed", Model::Outlier(detector.fit(&x)?)),
        ("imputer-mixed", Model::Imputer(imputer.fit(&x)?)),
    ];
    Ok(all.map(|(name, model)| Specimen { name, model, x: mixed(48, true) }).into())
}

pub fn specimen(name: &str) -> &'static Specimen {
    specimens().iter().find(|specimen| specimen.name == name).unwrap()
}

fn fit_all() -> Result<Vec<Specimen>> {
    // Each pair is the training rows, then the new ones.
    let plain = (surface(200, 6, 1), surface(24, 6, 2));
    let odd = (awkward(200, 1), awkward(24, 2));
    let gappy = (with_gaps(odd.0.clone()), with_gaps(odd.1.clone()));
    let bounded = (plain.0.mapv(f64::tanh), plain.1.mapv(f64::tanh));
    let mut all = fit_mixed()?;
    let mut add = |name, rows: &(_, Array2<f64>), model| {
        all.push(Specimen { name, model, x: rows.1.clone() })
    };
    let quick = || epochs(8);

    let pretrainer = || Pretrainer::new(&[6, 5, 3]).training(quick());
    let stack = pretrainer().training(quick().hold_out(0.2)).fit(&odd.0)?;
    add("stack", &odd, Model::Stack(stack.clone()));
    let logistic = pretrainer().activation(Activation::Logistic).scaling(Scaling::None);
    add("stack-unscaled", &plain, Model::Stack(logistic.fit(&plain.0)?));
    let stopped = pretrainer().training(quick().callback(|_| ControlFlow::Break(())));
    add("stack-stopped", &gappy, Model::Stack(stopped.allow_missing(true).fit(&gappy.0)?));

    let autoencoder = || Autoencoder::new(6, 3).training(quick());
    add("autoencoder", &odd, Model::Autoencoder(autoencoder().tied(true).fit(&odd.0)?));
    let relu = autoencoder().activation(Activation::Relu).scaling(Scaling::Standard);
    add("autoencoder-gaps", &gappy, Model::Autoencoder(relu.allow_missing(true).fit(&gappy.0)?));
    let deep = DeepAutoencoder::new(&[6, 5, 2]).bounded(-1.0, 1.0).training(quick());
    add("autoencoder-deep", &bounded, Model::Autoencoder(deep.fit(&bounded.0)?));

    let tuner = || FineTuner::new(&stack).training(epochs(40));
    let three = labels(&plain.0, 3) * 4 + 1;
    add("classifier", &odd, Model::Classifier(tuner().classify(&odd.0, &three)?));
    let narrow = Pretrainer::new(&[6, 4, 1]).training(quick()).fit(&plain.0)?;
    let two = labels(&plain.0, 2) * 4 + 1;
    let binary = FineTuner::new(&narrow).training(epochs(40)).classify(&plain.0, &two)?;
    add("classifier-binary", &plain, Model::Classifier(binary));
    let targets = &plain.0.slice(s![.., ..2]) * 1e3 + 5e3;
    add("regressor", &odd, Model::Regressor(tuner().regress(&odd.0, &targets)?));

    let auto = Pretrainer::auto().allow_missing(true).training(epochs(2)).fit(&gappy.0)?;
    let ensemble = FineTuner::new(&auto).training(epochs(4)).unlabelled(&gappy.0);
    add("classifier-ensemble", &gappy, Model::Classifier(ensemble.classify(&gappy.0, &two)?));

    let detector = || OutlierDetector::new().hidden(8).training(quick());
    let rated = detector().false_alarm_rate(0.1).allow_missing(true).fit(&gappy.0)?;
    add("outlier", &gappy, Model::Outlier(rated));
    let default = detector().fit(&plain.0)?;
    add("outlier-no-threshold", &plain, Model::Outlier(default.with_false_alarm_rate(1e-6)?));
    add("outlier-default-rate", &plain, Model::Outlier(default));

    let imputer = Imputer::new().hidden(8).training(epochs(40));
    add("imputer", &gappy, Model::Imputer(imputer.fit(&gappy.0)?));

    let images = (with_gaps(surface(200, 84, 1)), with_gaps(surface(24, 84, 2)));
    let layers = [
        Local::new(5, [3, 2]).padding([1, 0]).max_pool([2, 2], [2, 1]),
        Local::new(19, [2, 2]).stride([1, 2]).mean_pool([2, 1], [1, 1]),
    ];
    let local =
        Pretrainer::images([6, 7, 2]).local_layers(layers).allow_missing(true).training(epochs(2));
    add("stack-local", &images, Model::Stack(local.clone().dense_layers(&[]).fit(&images.0)?));
    let local = local.dense_layers(&[9]).layer_sparsity(3, Sparsity::TopK(6)).fit(&images.0)?;
    let local = FineTuner::new(&local).shifts(1).training(quick()).classify(&images.0, &three)?;
    add("classifier-local", &images, Model::Classifier(local));
    let sparse = Autoencoder::new(6, 9).sparsity(Sparsity::TopK(4)).training(quick());
    add("autoencoder-sparse", &plain, Model::Autoencoder(sparse.fit(&plain.0)?));

    add("pca", &odd, Model::Pca(Pca::new(2).standardize(true).whiten(true).fit(&odd.0)?));
    add("pca-plain", &plain, Model::Pca(Pca::new(3).fit(&plain.0)?));
    add("pca-uncentred", &plain, Model::Pca(LinearAutoencoder::new(2).fit(&plain.0)?));
    Ok(all)
}
