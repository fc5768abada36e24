//! Threads change how long a fit takes, and nothing else.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;

use layerwise::*;
use rayon::prelude::*;

use crate::support::*;

fn pool(threads: usize) -> rayon::ThreadPool {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap()
}

#[track_caller]
fn assert_same_at_any_thread_count<M: PartialEq + Send>(fit: impl Fn() -> Result<M> + Sync) {
    let alone = pool(1).install(&fit).unwrap();
    for threads in [2, 3, 16] {
        assert!(pool(threads).install(&fit).unwrap() == alone, "{threads} threads differ from one");
    }
}

#[test]
fn the_same_bits_at_any_thread_count() {
    let x = surface(300, 791, 1).mapv(|cell| cell as f32);
    let labels = labels(&x.mapv(f64::from), 3);
    for precision in [Precision::Single].into_iter().chain(has_bf16().then_some(Precision::Mixed)) {
        let training = epochs(2)
            .batch_size(65)
            .dropout(0.1)
            .weight_decay(1e-4)
            .hold_out(0.1)
            .precision(precision);
        let pretrainer = Pretrainer::new(&[791, 131, 830, 70, 5]).training(training.clone());
        let pretrainer = pretrainer
            .noise(Noise::Gaussian(0.1))
            .layer_noise(1, Noise::SaltAndPepper(0.1))
            .layer_tied(2, true)
            .layer_tied(3, true);
        assert_same_at_any_thread_count(|| pretrainer.fit(&x));
        let deep =
            DeepAutoencoder::new(&[791, 200, 200, 7]).bounded(-2.0, 2.0).training(training.clone());
        assert_same_at_any_thread_count(|| deep.fit(&x));

        let gaps = crate::imputer::with_gaps(&x.mapv(f64::from));
        assert_same_at_any_thread_count(|| {
            Imputer::new().hidden(150).training(training.clone()).fit(&gaps)
        });
        assert_same_at_any_thread_count(|| {
            OutlierDetector::new().allow_missing(true).training(training.clone()).fit(&gaps)
        });

        let stack = pretrainer.fit(&x).unwrap();
        let tuner = FineTuner::new(&stack).training(training);
        assert_same_at_any_thread_count(|| tuner.clone().unlabelled(&x).classify(&x, &labels));
        assert_same_at_any_thread_count(|| tuner.clone().freeze(1).regress(&x, &x));
    }
}

#[test]
fn trials_side_by_side_give_the_same_ensemble() {
    let x = surface(60, 5, 1);
    let stack = Pretrainer::auto().untrained(&x).unwrap();
    let tuner = FineTuner::new(&stack).training(epochs(3));
    assert_same_at_any_thread_count(|| tuner.classify(&x, &labels(&x, 3)));
}

fn fit(training: Training) -> AutoencoderModel {
    Autoencoder::new(256, 64).training(training.epochs(3)).fit(&surface(600, 256, 1)).unwrap()
}

#[test]
fn fits_run_side_by_side_and_inside_a_pool() {
    let expected = fit(Training::new().threads(1));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert!(fit(Training::new()) == expected));
        }
    });
    assert!(pool(2).install(|| (0..6).into_par_iter().all(|_| fit(Training::new()) == expected)));
}

#[test]
fn a_fit_never_waits_for_a_busy_pool() {
    // The pool's other thread is stuck until the fit has ended.
    let barrier = Barrier::new(2);
    pool(2).broadcast(|context| {
        barrier.wait();
        if context.index() == 0 {
            assert_eq!(fit(Training::new()).history()[0].errors.len(), 3);
        }
        barrier.wait();
    });
}

#[test]
fn a_callback_that_panics_leaves_the_pool_free() {
    let pool = pool(2);
    let training = Training::new().callback(|_| panic!("from the callback"));
    assert!(catch_unwind(AssertUnwindSafe(|| pool.install(|| fit(training)))).is_err());
    assert_eq!(pool.broadcast(|context| context.index()), [0, 1]);
}

#[test]
fn large_batches_give_the_same_bits_whether_threads_own_rows_or_units() {
    // 1,100 leaves a short last batch, some of whose slabs are empty.
    for (widths, batch) in [([21, 9, 3], 1100), ([150, 70, 3], 2400), ([400, 400, 3], 700)] {
        let x = surface(2400, widths[0], 1);
        let training = epochs(2).batch_size(batch).dropout(0.1).hold_out(0.02);
        let pretrainer = Pretrainer::new(&widths).noise(Noise::Masking(0.2)).layer_tied(2, true);
        let pretrainer = pretrainer.training(training.clone());
        assert_same_at_any_thread_count(|| pretrainer.fit(&x));
        let (stack, labels) = (pretrainer.fit(&x).unwrap(), labels(&x, 3));
        let tuner = FineTuner::new(&stack).training(training.clone());
        assert_same_at_any_thread_count(|| tuner.classify(&x, &labels));
        assert_same_at_any_thread_count(|| tuner.clone().freeze(1).regress(&x, &x));
        let (imputer, gaps) =
            (Imputer::new().hidden(20).training(training), crate::imputer::with_gaps(&x));
        assert_same_at_any_thread_count(|| imputer.fit(&gaps));
    }
}

#[test]
fn column_major_rows_give_the_same_bits_however_many_sweeps_they_take() -> Result<()> {
    for (rows, columns, batch) in [(9, 2, 1), (1001, 13, 16), (9000, 70, 300)] {
        let x = surface(rows, columns, 1);
        let by_columns = x.t().as_standard_layout().into_owned().reversed_axes();
        let training = epochs(2).batch_size(batch).hold_out(0.3);
        let pretrainer =
            Pretrainer::new(&[columns, 5]).noise(Noise::Gaussian(0.1)).training(training.clone());
        let stack = pretrainer.fit(&x)?;
        assert!(pretrainer.fit(&by_columns)? == stack);
        assert_eq!(stack.encode(&by_columns)?, stack.encode(&x)?);
        let (tuner, labels) = (FineTuner::new(&stack).training(training), labels(&x, 2));
        assert!(tuner.classify(&by_columns, &labels)? == tuner.classify(&x, &labels)?);
        assert!(tuner.regress(&by_columns, &by_columns)? == tuner.regress(&x, &x)?);
    }
    Ok(())
}
