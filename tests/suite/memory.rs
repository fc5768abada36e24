//! What fitting and inference allocate, counted on the calling thread.
#![allow(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use layerwise::ndarray::Array2;
use layerwise::*;

use crate::support::*;

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

thread_local! {
    static HELD: Cell<isize> = const { Cell::new(0) };
    static PEAK: Cell<isize> = const { Cell::new(0) };
    static CAP: Cell<isize> = const { Cell::new(isize::MAX) };
}

// SAFETY: every request fails, or goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if HELD.get() + layout.size() as isize > CAP.get() {
            return std::ptr::null_mut();
        }
        HELD.set(HELD.get() + layout.size() as isize);
        PEAK.set(PEAK.get().max(HELD.get()));
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The most bytes that `work` held at once.
pub fn peak<T>(work: impl FnOnce() -> T) -> usize {
    HELD.set(0);
    PEAK.set(0);
    drop(work());
    PEAK.get() as usize
}

#[test]
fn a_fit_holds_two_layers_of_codes_and_no_copy_of_the_data() {
    for rows in [5_000, 50_000] {
        let (training, by_rows) = (epochs(1).threads(1), normal(rows, 64, 1));
        // A quarter of a column-major table is copied at a time, with two numbers for each row.
        let staged = (size_of::<[f64; 64]>() + 8) * rows / 4 + 70_000;
        for (x, extra) in [(by_rows, 0), (normal(64, rows, 1).reversed_axes(), staged)] {
            let single = Autoencoder::new(64, 16).training(training.clone());
            let single = peak(|| single.fit(&x).unwrap());
            assert!(single < 4 * rows + 400_000 + extra, "{single}");
            let stack = Pretrainer::new(&[64, 16, 12, 8, 4]).training(training.clone());
            let stack = peak(|| stack.fit(&x).unwrap());
            assert!(stack < (4 * rows + extra).max(4 * (16 + 12 + 1) * rows) + 400_000, "{stack}");
        }
    }
}

#[test]
fn a_full_batch_of_a_column_major_table_is_not_copied() {
    let x = normal(64, 20_000, 1).reversed_axes();
    let training = epochs(1).threads(1).batch_size(20_000);
    let bytes = peak(|| Autoencoder::new(64, 16).training(training).fit(&x).unwrap());
    assert!(bytes < size_of::<f64>() * x.len() / 8, "{bytes}");
}

#[test]
fn chunks_take_the_same_memory_however_many_there_are() {
    let chunk: Array2<f32> = normal(10_000, 64, 1).mapv(|cell| cell as f32);
    for count in [8, 40] {
        let chunks = || Ok::<_, std::io::Error>((0..count).map(|_| Ok(chunk.view())));
        let bytes = peak(|| {
            Pretrainer::new(&[64, 8, 2]).training(epochs(1).threads(1)).fit_chunks(chunks).unwrap()
        });
        assert!(bytes < 24 << 20, "{bytes}");
    }
}

#[test]
fn no_trainer_holds_more_of_a_longer_source() {
    let x = surface(10_000, 6, 1);
    let (labels, training) = (labels(&x, 3), epochs(1).threads(1).window(5000));
    let stack = Pretrainer::new(&[6, 8]).untrained(&x).unwrap();
    let tuner = FineTuner::new(&stack).noise(Noise::Gaussian(0.0)).training(training.clone());
    let (detector, imputer) = (OutlierDetector::new().hidden(4), Imputer::new().hidden(8));
    let (detector, imputer) = (detector.training(training.clone()), imputer.training(training));
    let peaks = |count: usize| {
        let parts = || std::iter::repeat_n(x.view(), count).map(Ok::<_, std::io::Error>);
        let labelled = || Ok(parts().map(|x| x.map(|x| (x, labels.view()))));
        [
            peak(|| tuner.classify_chunks(labelled).unwrap()),
            peak(|| tuner.regress_chunks(|| Ok(parts().map(|x| x.map(|x| (x, x))))).unwrap()),
            peak(|| detector.fit_chunks(|| Ok(parts())).unwrap()),
            peak(|| imputer.fit_chunks(|| Ok(parts())).unwrap()),
        ]
    };
    let (short, long) = (peaks(6), peaks(60));
    assert!(
        short.iter().zip(long).all(|(short, long)| long < short + short / 10),
        "{short:?} {long:?}"
    );
}

#[test]
fn one_row_needs_no_allocation() -> Result<()> {
    let x = surface(50, 70, 1);
    let model = DeepAutoencoder::new(&[70, 90, 3]).training(epochs(1)).fit(&x)?;
    let stack = Pretrainer::new(&[70, 90, 3]).untrained(&x)?;
    let tuner = FineTuner::new(&stack).training(epochs(1));
    let (classifier, regressor) = (tuner.classify(&x, &labels(&x, 3))?, tuner.regress(&x, &x)?);
    let (row, mut short, mut long) = (x.row(7).to_vec(), [[0.0; 3]; 3], [[0.0; 70]; 2]);
    let mut all = || -> Result<usize> {
        stack.encode_row(&row, &mut short[0])?;
        model.encode_row(&row, &mut short[1])?;
        classifier.probabilities_row(&row, &mut short[2])?;
        model.reconstruct_row(&row, &mut long[0])?;
        regressor.predict_row(&row, &mut long[1])?;
        classifier.predict_row(&row)
    };
    assert_eq!(all()?, classifier.predict(&x)?[7]);
    assert_eq!(peak(|| all().unwrap()), 0);
    let detector = OutlierDetector::new().training(epochs(1)).fit(&x)?;
    assert_eq!(detector.score_row(&row)?, detector.scores(&x)?[7]);
    assert_eq!(peak(|| detector.score_row(&row).unwrap()), 0);
    let imputer = Imputer::new().hidden(8).training(epochs(1)).fit(&x)?;
    let (mut gap, mut outs) = (x.slice(ndarray::s![7..8, ..]).to_owned(), [[0.0; 70]; 2]);
    gap[[0, 3]] = f64::NAN;
    let mut others = || -> Result<_> {
        imputer.impute_row(gap.as_slice().unwrap(), &mut outs[0])?;
        model.decode_row(&short[1], &mut outs[1])?;
        Ok((model.error_row(&row)?, detector.p_value_row(&row)?, detector.flag_row(&row)?))
    };
    assert_eq!(
        others()?,
        (model.errors(&x)?[7], detector.p_values(&x)?[7], detector.flags(&x)?[7])
    );
    assert_eq!(peak(|| others().unwrap()), 0);
    assert_eq!((&outs[0][..], outs[1]), (imputer.impute(&gap)?.as_slice().unwrap(), long[0]));
    assert!(peak(|| stack.encode(&x)) > 0, "the counter works");

    let batches = [
        stack.encode(&x)?,
        model.encode(&x)?,
        classifier.probabilities(&x)?,
        model.reconstruct(&x)?,
        regressor.predict(&x)?,
    ];
    let rows = short.iter().map(|row| &row[..]).chain(long.iter().map(|row| &row[..]));
    assert!(rows.zip(&batches).all(|(row, batch)| batch.row(7).to_vec() == row));
    Ok(())
}

#[test]
fn what_does_not_fit_in_memory_is_refused_before_it_is_begun() {
    let (wide, narrow) = (Array2::<f32>::ones((3, 16383)), Array2::<f32>::ones((1, 2)));
    let stack = Pretrainer::new(&[2, 1000]).untrained(&narrow).unwrap();
    CAP.set(6 << 30);
    for outcome in [
        Pretrainer::new(&[16383, 16383]).fit(&wide).map(drop),
        DeepAutoencoder::new(&[16383, 8000, 16383]).fit(&wide).map(drop),
        stack.encode(&narrow.broadcast((1 << 24, 2)).unwrap()).map(drop),
    ] {
        assert!(matches!(outcome, Err(Error::OutOfMemory { .. })), "{outcome:?}");
    }
    CAP.set(isize::MAX);
}
