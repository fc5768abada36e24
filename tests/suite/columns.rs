//! Tables with names, categories, gaps and missing codes.

use layerwise::ndarray::{Array1, Array2, Axis, array, s};
use layerwise::*;

use crate::memory::peak;
use crate::refusals::assert_names;
use crate::support::*;

fn columns() -> Columns {
    Columns::new([
        Column::number("income").missing_code(-200.0),
        Column::integer("rooms"),
        Column::category("region", ["north", "south", "east", "west", "moon"]),
    ])
}

/// Income and rooms follow the region, though not in its order. Nobody lives on the moon.
fn table(rows: usize, seed: u64) -> Array2<f64> {
    let noise = normal(rows, 2, seed);
    Array2::from_shape_fn((rows, 3), |(row, column)| match column {
        0 => [40.0, 90.0, 20.0, 60.0][row % 4] + 2.0 * noise[[row, 0]],
        1 => ([2.0, 5.0, 8.0, 3.0][row % 4] + 0.4 * noise[[row, 1]]).round(),
        _ => (row % 4) as f64,
    })
}

#[test]
fn a_category_is_rebuilt_as_a_level_under_any_noise() -> Result<()> {
    let x = table(400, 1);
    let mut hidden = x.clone();
    hidden.column_mut(2).fill(f64::NAN);
    for noise in
        [Noise::Swap(0.3), Noise::Masking(0.3), Noise::Gaussian(0.8), Noise::SaltAndPepper(0.3)]
    {
        let model = Denoising::new(Autoencoder::new(3, 16), noise).columns(&columns()).fit(&x)?;
        assert_eq!((model.inputs(), model.columns()), (3, &columns()));
        assert_eq!(model.reconstruct(&x)?.column(2), x.column(2));
        if noise == Noise::Masking(0.3) {
            assert_eq!(model.reconstruct(&hidden)?.column(2), x.column(2));
        }
        let errors = model.column_errors(&x)?;
        assert!(errors.column(2).iter().all(|error| (0.0..0.3).contains(error)), "{noise:?}");
        assert!((errors.sum_axis(Axis(1)) - model.errors(&x)?).abs().sum() < 1e-9);
    }
    Ok(())
}

#[test]
fn a_missing_code_is_a_gap_in_either_float_type() -> Result<()> {
    let (mut coded, mut gaps) = (table(300, 1), table(300, 1));
    coded.slice_mut(s![..;7, 0]).fill(-200.0);
    gaps.slice_mut(s![..;7, 0]).fill(f64::NAN);
    let autoencoder = Autoencoder::new(3, 4).columns(&columns()).training(epochs(5));
    let model = autoencoder.fit(&coded)?;
    assert_eq!(model, autoencoder.fit(&gaps)?);
    assert_eq!(model.errors(&coded)?, model.errors(&gaps)?);
    assert!(model.to_string().contains("partly missing: \"income\""));

    let inexact = Columns::new([Column::number("a").missing_code(-99.9)]);
    let stack =
        Pretrainer::new(&[1, 2]).columns(&inexact).untrained(&array![[1.0], [2.0], [-99.9]])?;
    assert_eq!(stack.encode_to(0, &array![[-99.9_f32]])?, array![[0.0]]);
    Ok(())
}

#[test]
fn a_level_that_training_never_saw_is_a_gap_until_it_is_seen() -> Result<()> {
    let mut x = table(400, 1);
    let labels = Array1::from_shape_fn(400, |row| row % 2);
    for pretrainer in [Pretrainer::new(&[3, 16]), Pretrainer::auto()] {
        x.column_mut(2).assign(&table(400, 1).column(2));
        let stack = pretrainer.columns(&columns()).fit(&x)?;
        let classifier = FineTuner::new(&stack).classify(&x, &labels)?;
        let p = classifier.probabilities(&array![
            [50.0, 3.0, f64::NAN],
            [50.0, 3.0, 4.0],
            [50.0, 3.0, 5.0],
            [50.0, 3.0, 1.0]
        ])?;
        assert!(p.row(0) == p.row(1) && p.row(0) == p.row(2) && p.row(0) != p.row(3));

        x.slice_mut(s![..;3, 2]).fill(4.0);
        let on_the_moon = x.column(2).mapv(|region| usize::from(region == 4.0));
        assert_eq!(FineTuner::new(&stack).classify(&x, &on_the_moon)?.predict(&x)?, on_the_moon);
    }
    Ok(())
}

#[test]
fn thousands_of_levels_cost_no_more_than_hundreds() -> Result<()> {
    let fit = |levels: usize| {
        let columns = Columns::new([
            Column::number("size"),
            Column::category("shop", (0..levels).map(|level| level.to_string())),
        ]);
        // Half of the rows are in 20 common shops, which decide the label.
        let shop = |row: usize| {
            if row.is_multiple_of(2) { row / 2 % 20 * 7 } else { 200 + row * 31 % (levels - 200) }
        };
        let mut x = normal(4000, 2, 1);
        x.column_mut(1).indexed_iter_mut().for_each(|(row, cell)| *cell = shop(row) as f64);
        let labels = Array1::from_shape_fn(4000, |row| shop(row) % 2 * (1 - row % 2));
        let training = epochs(5).threads(1);
        let stack =
            Pretrainer::new(&[2, 16]).columns(&columns).training(training.clone()).fit(&x).unwrap();
        let classifier = FineTuner::new(&stack).training(training).classify(&x, &labels).unwrap();
        assert!(accuracy(&classifier.predict(&x).unwrap(), &labels) > 0.99);
        assert!(stack.to_string().contains("share inputs: \"shop\""));
        stack.weight_count()
    };
    assert_eq!(fit(300), fit(5000));
    assert!(peak(|| fit(5000)) < 2 * peak(|| fit(300)));
    Ok(())
}

#[test]
fn errors_name_the_column() -> Result<()> {
    let (x, trainer) =
        (table(50, 1), Pretrainer::new(&[3, 4]).columns(&columns()).training(epochs(1)));
    let with = |column: usize, value: f64| {
        let mut x = x.clone();
        x[[7, column]] = value;
        x
    };
    let stack = trainer.fit(&x)?;
    for bad in [-1.0, 0.5, 6.0, f64::INFINITY] {
        assert_names(trainer.fit(&with(2, bad)), "\"region\"");
        assert_names(
            stack.encode(&with(2, bad)),
            "at row 7, column 2 is not the index of one of 5 levels",
        );
    }
    assert_names(trainer.fit(&with(2, 5.0)), "\"region\": 5 in the training data");
    assert_names(stack.encode(&with(1, f64::INFINITY)), "\"rooms\": infinity in the data at row 7");
    assert_names(
        trainer.fit(&(&x * &array![0.0, 1.0, 1.0] - array![200.0, 0.0, 0.0])),
        "\"income\": column 0 has no value",
    );
    assert_names(trainer.clone().allow_missing(false).fit(&x), "gaps are not allowed");
    assert_names(
        Pretrainer::new(&[2, 4]).columns(&columns()).fit(&x),
        "expected 2 described columns, found 3",
    );
    assert_names(
        DeepAutoencoder::new(&[3, 2]).columns(&columns()).bounded(0.0, 100.0).fit(&x),
        "a category has no bounds",
    );

    for (last, words) in [
        (Column::number("a"), "\"a\" appears more than once"),
        (Column::category("c", ["x", "y", "x"]), "lists the level \"x\" more than once"),
        (Column::category("c", Vec::<String>::new()), "has 0 levels"),
        (Column::number("c").missing_code(f64::NAN), "a code must be finite"),
    ] {
        let columns = Columns::new([Column::number("a"), Column::number("b"), last]);
        assert_names(Pretrainer::auto().columns(&columns).fit(&x), words);
    }
    let others = Columns::new(["a", "b", "c"].map(Column::number));
    assert_names(FineTuner::new(&stack).columns(&others).regress(&x, &x), "keeps its columns");
    Ok(())
}

#[test]
fn classes_and_targets_keep_their_names() -> Result<()> {
    let x = table(60, 1);
    let stack = Pretrainer::new(&[3, 8]).columns(&columns()).untrained(&x)?;
    let (tuner, labels) =
        (FineTuner::new(&stack).training(epochs(1)), Array1::from_shape_fn(60, |row| row % 2 * 2));
    let classifier = tuner.clone().class_names(["low", "unused", "high"]).classify(&x, &labels)?;
    assert!(
        classifier.class_names() == ["low", "high"]
            && classifier.to_string().contains("\"low\", \"high\"")
    );
    assert_eq!(
        FineTuner::resume_classifier(&classifier).classify(&x, &labels)?.class_names(),
        ["low", "high"]
    );
    assert_names(
        tuner.clone().class_names(["low", "high"]).classify(&x, &labels),
        "the highest label is 2",
    );

    let mut prices = x.slice(s![.., ..1]).to_owned();
    assert_eq!(
        tuner.clone().target_names(["price"]).regress(&x, &prices)?.targets()[0].name(),
        "price"
    );
    prices[[3, 0]] = f64::INFINITY;
    assert_names(
        tuner.target_names(["price"]).regress(&x, &prices),
        "\"price\": infinity in the targets",
    );
    Ok(())
}

#[test]
fn auto_is_the_same_from_chunks_in_any_layout_and_for_one_row() -> Result<()> {
    let mut x = table(300, 1);
    x.slice_mut(s![..;9, 0]).fill(f64::NAN);
    let (labels, by_columns) = (
        Array1::from_shape_fn(300, |row| row % 2),
        x.t().as_standard_layout().into_owned().reversed_axes(),
    );
    let pretrainer = Pretrainer::auto().columns(&columns()).training(epochs(3));
    let stack = pretrainer.fit(&x)?;
    assert_eq!(pretrainer.fit(&by_columns)?, stack);
    let streamed = pretrainer
        .fit_chunks(|| Ok::<_, std::io::Error>(x.axis_chunks_iter(Axis(0), 77).map(Ok)))?;
    assert!(
        (streamed.encode(&x)? - stack.encode(&x)?).iter().all(|difference| difference.abs() < 1e-3)
    );

    let classifier = FineTuner::new(&stack).training(epochs(3)).classify(&x, &labels)?;
    assert_eq!(
        FineTuner::new(&stack).training(epochs(3).threads(1)).classify(&by_columns, &labels)?,
        classifier
    );
    assert!(classifier.members().len() > 1);
    let (row, mut p) = (x.row(9).to_vec(), [0.0; 2]);
    classifier.probabilities_row(&row, &mut p)?;
    assert_eq!(classifier.probabilities(&x)?.row(9).to_vec(), p);
    assert_eq!(peak(|| classifier.predict_row(&row).unwrap()), 0);
    Ok(())
}
