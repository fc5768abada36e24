//! Local layers, on images and signals.

use std::convert::Infallible;
use std::ops::ControlFlow;

use layerwise::ndarray::{Array1, Array2, Axis, array, s};
use layerwise::*;
use proptest::prelude::*;

use crate::memory::peak;
use crate::refusals::assert_names;
use crate::support::*;

/// Signals of 64 steps with a short wave somewhere in their noise. Its frequency is the class.
fn waves(rows: usize, seed: u64) -> (Array2<f64>, Array1<usize>) {
    let (mut x, draws) = (normal(rows, 64, seed) * 0.4, uniform(rows, 2, seed + 1));
    for (row, mut signal) in x.outer_iter_mut().enumerate() {
        let (start, frequency) =
            ((24.0 + 24.0 * draws[[row, 0]]) as usize, [0.5, 1.0, 1.7][row % 3]);
        for step in 0..16 {
            signal[start + step] += (frequency * step as f64 + 3.0 * draws[[row, 1]]).sin();
        }
    }
    (x, Array1::from_shape_fn(rows, |row| row % 3))
}

/// Small, ragged layers for images of 6 × 7 × 2.
fn small() -> Pretrainer {
    let layers = [
        Local::new(5, [3, 2]).padding([1, 0]).max_pool([2, 2], [2, 1]),
        Local::new(19, [2, 2]).stride([1, 2]).mean_pool([2, 1], [1, 1]),
    ];
    Pretrainer::images([6, 7, 2]).local_layers(layers).dense_layers(&[4]).training(epochs(1))
}

#[test]
fn patches_padding_strides_and_pools_have_their_known_answers() -> Result<()> {
    // Two channels: the numbers 1 to 9, and ten times those.
    let image =
        Array2::from_shape_fn((1, 18), |(_, cell)| (cell / 2 + 1) as f32 * [1.0, 10.0][cell % 2]);
    let encode = |weights: Array2<f32>, local: Local| {
        let layer = Layer::new(&weights, &Array1::zeros(local.units), Activation::Linear)?;
        Stack::from_layers(&[layer.on_patches([3, 3, 2], local)?])?
            .encode(&image)
            .map(|y| y.row(0).to_vec())
    };
    // The first pixel's first channel, plus the last pixel's second.
    let corners = Array2::from_shape_fn((8, 1), |(cell, _)| f32::from(cell == 0 || cell == 7));
    let square = Local::new(1, [2, 2]);
    assert_eq!(encode(corners.clone(), square)?, [51.0, 62.0, 84.0, 95.0]);
    assert_eq!(
        encode(corners.clone(), square.padding([1, 1]).stride([2, 3]))?,
        [10.0, 0.0, 70.0, 6.0]
    );
    assert_eq!(encode(corners.clone(), square.max_pool([2, 1], [1, 1]))?, [84.0, 95.0]);
    assert_eq!(encode(corners, square.mean_pool([1, 2], [1, 2]))?, [56.5, 89.5]);
    let swapped = array![[0.0, -1.0], [1.0, 0.0]];
    assert_eq!(
        encode(swapped, Local::new(2, [1, 1]).max_pool([3, 2], [1, 1]))?,
        [80.0, -1.0, 90.0, -2.0]
    );
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_chosen_layers_fit_any_shape(height in 1..45_usize, width in 1..300_usize, channels in 1..5_usize, is_signal: bool) {
        let shape = if is_signal { [1, width, channels] } else { [height, width % 45 + 1, channels] };
        let x = normal(3, shape.iter().product(), 1);
        let stack = Pretrainer::images(shape).untrained(&x).unwrap();
        let [.., last, dense] = stack.layers() else { panic!("{stack}") };
        prop_assert!(last.output_shape()[..2].iter().all(|&side| side <= 3) && dense.local().is_none());
        let (codes, mut code) = (stack.encode(&x).unwrap(), vec![0.0; 256]);
        stack.encode_row(&x.row(2).to_vec(), &mut code).unwrap();
        prop_assert_eq!(code, codes.row(2).to_vec());
    }
}

#[test]
fn pre_training_on_signals_beats_its_control_with_few_labels() -> Result<()> {
    let ((x, labels), (new, answers)) = (waves(1500, 1), waves(1500, 5));
    let pretrainer = Pretrainer::images([1, 64, 1]);
    let errors = [pretrainer.fit(&x)?, pretrainer.untrained(&x)?].map(|stack| {
        let classifier = FineTuner::new(&stack)
            .classify(&x.slice(s![..24, ..]), &labels.slice(s![..24]))
            .unwrap();
        1.0 - accuracy(&classifier.predict(&new).unwrap(), &answers)
    });
    assert!(errors[0] < 0.06 && errors[0] < 0.75 * errors[1], "{errors:?}");
    Ok(())
}

#[test]
fn shifts_are_refused_where_the_place_is_the_answer() -> Result<()> {
    let draw = |seed: u64| {
        let places = uniform(400, 1, seed).mapv(|u| (32.0 + 8.0 * u).floor());
        let spike = Array2::from_shape_fn((400, 64), |(row, step)| {
            f64::from(step as f64 == places[[row, 0]])
        });
        (spike + normal(400, 64, seed) * 0.02, places)
    };
    let ((x, places), (new, answers)) = (draw(1), draw(2));
    let stack = Pretrainer::images([1, 64, 1]).training(epochs(2)).fit(&x)?;
    let regressor = FineTuner::new(&stack).regress(&x, &places)?;
    assert_eq!(regressor.history()[0].shifts, Some(0));
    assert!(r_squared(&regressor.predict(&new)?, &answers) > 0.98, "{regressor}");
    let shifted = FineTuner::new(&stack).shifts(5).training(epochs(2)).regress(&x, &places)?;
    assert!(shifted.to_string().contains("shifted by up to 5 pixel"), "{shifted}");
    Ok(())
}

#[test]
fn a_channel_is_scaled_as_one_and_anew_if_it_moves() -> Result<()> {
    let mut x = normal(60, 84, 1);
    x.slice_mut(s![.., 1..;2]).mapv_inplace(|cell| 500.0 + 100.0 * cell);
    x.column_mut(0).fill(0.0);
    let stack = small().fit(&x)?;
    let (centre, spread) = (stack.scaler().centre(), stack.scaler().spread());
    assert!(centre == centre[..2].repeat(42) && spread == spread[..2].repeat(42));
    assert!((centre[1] - 500.0).abs() < 10.0 && (spread[1] / spread[0] - 100.0).abs() < 10.0);

    x.slice_mut(s![.., ..;2]).mapv_inplace(|cell| cell + 1e3);
    let resumed = Pretrainer::resume(&stack).training(epochs(1)).fit(&x)?;
    let moved = resumed.scaler().centre();
    assert!(
        moved == moved[..2].repeat(42) && (moved[0] - 1e3).abs() < 1.0 && moved[1] == centre[1]
    );
    Ok(())
}

#[test]
fn resuming_carries_on_from_the_same_layers() -> Result<()> {
    let x = surface(200, 84, 1);
    let stack = small().training(epochs(6)).fit(&x)?;
    assert_eq!(Pretrainer::resume(&stack).untrained(&x)?.layers(), stack.layers());
    let still = epochs(1).optimizer(Optimizer::sgd(1e-12));
    let resumed = Pretrainer::resume(&stack).training(still).fit(&x)?;
    assert!((resumed.encode(&x)? - stack.encode(&x)?).abs().iter().all(|&apart| apart < 1e-2));
    Ok(())
}

#[test]
fn threads_and_chunks_change_no_bit() -> Result<()> {
    let (x, pool) = (surface(150, 16 * 18 * 3, 1), surface(70, 16 * 18 * 3, 2));
    let (labels, pretrainer) = (labels(&x, 3), Pretrainer::images([16, 18, 3]).dense_layers(&[20]));
    let fit = |threads: usize, precision: Precision| {
        let training = epochs(1).precision(precision);
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let stack = pretrainer.clone().training(training.clone()).fit(&x)?;
            let tuner = FineTuner::new(&stack).shifts(1).unlabelled(&pool);
            Ok::<_, Error>((tuner.training(training).classify(&x, &labels)?, stack))
        })
    };
    let alone = fit(1, Precision::Single)?;
    assert!(fit(3, Precision::Single)? == alone && fit(16, Precision::Single)? == alone);
    if has_bf16() {
        let mixed = fit(1, Precision::Mixed)?;
        assert!(mixed != alone && fit(5, Precision::Mixed)? == mixed);
    }
    let chunks = || Ok::<_, Infallible>(x.axis_chunks_iter(Axis(0), 37).map(Ok));
    assert!(pretrainer.training(epochs(1)).fit_chunks(chunks)?.layers() == alone.1.layers());
    Ok(())
}

#[test]
fn labelled_chunks_train_local_layers() -> Result<()> {
    let (x, labels) = waves(300, 1);
    let stack = Pretrainer::images([1, 64, 1]).training(epochs(2)).fit(&x)?;
    let parts = || x.axis_chunks_iter(Axis(0), 70).zip(labels.axis_chunks_iter(Axis(0), 70));
    let tuner = FineTuner::new(&stack).training(epochs(10));
    let classifier = tuner.classify_chunks(|| Ok::<_, Infallible>(parts().map(Ok)))?;
    let (new, answers) = waves(300, 5);
    assert!(accuracy(&classifier.predict(&new)?, &answers) > 0.9);
    Ok(())
}

#[test]
fn neither_all_patches_nor_all_maps_are_held() {
    // All patches would take 1.1 GB, and all of the first layer's maps 1.4 GB.
    let x = normal(4, 32 * 32, 1).mapv(|cell| cell as f32);
    let x = x.row(0);
    let x = x.broadcast((14_000, 32 * 32)).unwrap();
    let layers = [Local::new(32, [5, 5]), Local::new(4, [3, 3]).max_pool([13, 13], [13, 13])];
    let pretrainer = Pretrainer::images([32, 32, 1]).local_layers(layers).dense_layers(&[]);
    let pretrainer = pretrainer.training(epochs(1).threads(1));
    let held = peak(|| {
        pretrainer.fit(&x).unwrap().with_threads(1).encode(&x.slice(s![..2000, ..])).unwrap()
    });
    assert!(held < 90 << 20, "{held}");
}

#[test]
fn whole_images_are_held_out_and_a_callback_stops_the_rest() -> Result<()> {
    let x = surface(80, 84, 1);
    for pretrainer in
        [small().training(epochs(2).hold_out(0.25)), small().validation(&x).training(epochs(2))]
    {
        assert!(
            pretrainer.fit(&x)?.history().iter().all(|stage| stage.validation_errors.len() == 2)
        );
    }
    let stopped = small().training(epochs(9).callback(|_| ControlFlow::Break(()))).fit(&x)?;
    assert_eq!(Vec::from_iter(stopped.history().iter().map(|stage| stage.errors.len())), [1, 0, 0]);
    assert!(
        stopped.to_string().starts_with("Stack 6×7×2-3×5×5-1×2×19-4: 620 weights"),
        "{stopped}"
    );
    Ok(())
}

#[test]
fn blank_images_and_gaps_give_finite_features() -> Result<()> {
    let mut gaps = surface(30, 84, 1);
    gaps.column_mut(3).fill(f64::NAN);
    for x in [Array2::zeros((30, 84)), Array2::ones((1, 84)), gaps] {
        assert!(
            small().allow_missing(true).fit(&x)?.encode(&x)?.iter().all(|code| code.is_finite())
        );
    }
    Ok(())
}

#[test]
fn what_does_not_fit_is_refused_with_its_sizes() -> Result<()> {
    let mut x = surface(20, 84, 1);
    let with = |layers: &[Local]| small().local_layers(layers.to_vec()).fit(&x);
    let unit = Local::new(2, [3, 3]);
    assert_names(
        with(&[Local::new(2, [9, 3]).padding([1, 0])]),
        "a patch of 9 × 3 does not fit in 8 × 7",
    );
    assert_names(
        with(&[unit, unit.max_pool([3, 3], [1, 1])]),
        "a pool of 3 × 3 does not fit in 2 × 3",
    );
    assert_names(with(&[unit.stride([1, 0])]), "a patch's stride is 0");
    assert_names(with(&[unit.padding([usize::MAX, 0])]), "the padding");
    assert_names(with(&[Local::new(0, [1, 1])]), "number of units is 0");
    assert_names(with(&[Local::new(1 << 27, [1, 1])]), "[6, 7, 134217728]");
    assert_names(with(&[]), "the number of local layers is 0");
    assert_names(Pretrainer::images([6, 7, 1]).fit(&x), "expected 42 columns, found 84");
    assert_names(Pretrainer::images([6, 0, 2]).fit(&x), "[6, 0, 2]");
    assert_names(Pretrainer::images([usize::MAX, 7, 2]).fit(&x), "an image of");
    assert_names(Pretrainer::auto().local_layers([unit]).fit(&x), "are for `Pretrainer::images`");
    let columns = (0..84).map(|j| Column::category(j.to_string(), ["a"])).collect();
    assert_names(small().columns(&columns).fit(&x), "not categories");

    let (stack, dense) = (small().fit(&x)?, Pretrainer::new(&[84, 3]).untrained(&x)?);
    let shifted = |stack, pixels| FineTuner::new(stack).shifts(pixels).classify(&x, &labels(&x, 2));
    assert_names(shifted(&stack, 7), "the shift is 7");
    assert_names(shifted(&dense, 1), "only images can be shifted");
    let first = &stack.layers()[0];
    assert_names(
        dense.layers()[0].clone().on_patches([6, 7, 2], unit),
        "expected 18 rows of weights",
    );
    let turned = Layer::new(&Array2::<f32>::zeros((5, 1)), &array![0.0], Activation::Relu)?;
    let turned = turned.on_patches([5, 3, 5], Local::new(1, [1, 1]))?;
    assert_names(
        Stack::from_layers(&[first.clone(), turned]),
        "expected 3 lines of pixels, found 5",
    );

    // No pool takes the last pixel, but its cells are checked all the same.
    let blind = with(&[Local::new(2, [1, 1]).max_pool([2, 2], [2, 2])])?;
    x[[7, 83]] = f64::NAN;
    assert_names(blind.encode(&x), "row 7, column 83");
    assert_names(small().fit(&x), "row 7, column 83");
    Ok(())
}

#[test]
#[cfg(feature = "plot")]
fn a_local_layer_has_a_tile_for_each_unit_with_its_channels_below_one_another() -> Result<()> {
    let layer = small().fit(&surface(20, 84, 1))?.layers()[0].clone();
    let planes = layer.filters().into_shape_with_order((5, 12)).unwrap().reversed_axes();
    let tiles = plot::weight_tiles(&layer.weights(), layer.patch_shape(), "")?;
    assert_eq!(tiles, plot::weight_tiles(&planes, (6, 2), "")?);
    Ok(())
}
