//! The time and the peak memory of each feature, and how they grow with the rows, columns and levels.
//!
//! `cargo bench --bench features --features arrow -- [SEED] [PARTS]`, where a part is `pca`, `detector`,
//! `imputer`, `tables`, `arrow`, `chunks` or `pauses`.
//! The seed draws the cells, and moves each size by up to a tenth.
#![allow(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::convert::Infallible;
use std::hint::black_box;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use layerwise::ndarray::{Array1, Array2, Axis};
use layerwise::*;
use ndarray_rand::RandomExt;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
/// Counting smaller blocks would slow the threads down.
const COUNTED: usize = 4096;

fn count(bytes: usize) {
    if bytes >= COUNTED {
        PEAK.fetch_max(HELD.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    }
}

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size());
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size());
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        if layout.size() >= COUNTED {
            HELD.fetch_sub(layout.size(), Relaxed);
        }
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Prints the median milliseconds of as many runs as fit in 0.1 s, and the most megabytes that one held.
fn measure<T>(name: &str, mut work: impl FnMut() -> Result<T>) -> Result<T> {
    let (mut times, before) = (Vec::new(), HELD.load(Relaxed));
    PEAK.store(before, Relaxed);
    loop {
        let start = Instant::now();
        let result = black_box(work()?);
        times.push(start.elapsed().as_secs_f64() * 1e3);
        if times.iter().sum::<f64>() > 100.0 || times.len() == 99 {
            times.sort_by(f64::total_cmp);
            let megabytes = (PEAK.load(Relaxed) - before) as f64 / 1e6;
            print!(" | {name} {:.2} ms, {megabytes:.0} MB", times[times.len() / 2]);
            return Ok(result);
        }
    }
}

/// Prints the microseconds for each of the first rows of `x`, alone.
fn each_row<T>(x: &Array2<f32>, mut work: impl FnMut(&[f32]) -> Result<T>) -> Result<()> {
    let rows = || x.outer_iter().take(200).filter_map(|row| row.to_slice());
    let mut pass = || {
        let start = Instant::now();
        rows().try_for_each(|row| work(row).map(|result| drop(black_box(result))))?;
        Ok(start.elapsed().as_secs_f64() * 1e6 / rows().count() as f64)
    };
    let times = [pass(), pass(), pass()].into_iter().collect::<Result<Vec<f64>>>()?;
    print!(" | one row {:.2} µs", times.into_iter().fold(f64::MAX, f64::min));
    Ok(())
}

struct Draws {
    rng: Xoshiro256PlusPlus,
    /// What all sizes are multiplied by.
    stretch: f64,
}

impl Draws {
    /// Rows near a curved surface of 12 dimensions. With `levels`, every fourth column is a category.
    fn table(&mut self, (rows, columns, levels): (usize, usize, usize)) -> (Columns, Array2<f32>) {
        let [rows, columns] =
            [rows, columns].map(|size| (size as f64 * self.stretch).round() as usize);
        print!("\n{rows} × {columns}");
        let mut normal = |shape| Array2::<f32>::random_using(shape, StandardNormal, &mut self.rng);
        let x =
            normal((rows, 12)).dot(&normal((12, columns))) * 0.3 + normal((rows, columns)) * 0.1;
        let mut x = x.mapv_into(f32::tanh);
        let describe = |j: usize| match levels > 0 && j.is_multiple_of(4) {
            true => {
                x.column_mut(j)
                    .mapv_inplace(|cell| ((cell + 1.0) * 0.4999 * levels as f32).floor());
                Column::category(j.to_string(), (0..levels).map(|level| format!("level {level}")))
            }
            false => Column::number(j.to_string()),
        };
        let columns = (0..columns).map(describe).collect();
        if levels > 0 {
            print!(", {levels} levels");
        }
        (columns, x)
    }

    fn with_gaps(&mut self, x: &Array2<f32>) -> Array2<f32> {
        x.mapv(|cell| if self.rng.random_bool(0.1) { f32::NAN } else { cell })
    }
}

/// Rows, columns and levels: a small table, and ten times each size of a middling one.
const SHAPES: [(usize, usize, usize); 8] = [
    (300, 12, 0),
    (5000, 20, 0),
    (50_000, 20, 0),
    (500_000, 20, 0),
    (5000, 200, 0),
    (5000, 20, 10),
    (5000, 20, 100),
    (5000, 20, 1000),
];

fn pca(draws: &mut Draws) -> Result<()> {
    for (rows, columns, k) in [
        (300, 12, 3),
        (7291, 256, 16),
        (60_000, 784, 30),
        (500, 20_000, 20),
        (1_000_000, 30, 5),
        (5000, 3000, 40),
    ] {
        let (_, x) = draws.table((rows, columns, 0));
        let (model, mut code) = (measure("fit", || Pca::new(k).fit(&x))?, vec![0.0; k]);
        measure("encode", || model.encode(&x))?;
        measure("reconstruct", || model.reconstruct(&x))?;
        each_row(&x, |row| model.encode_row(row, &mut code))?;
    }
    for shape in [(3000, 100, 0), (3000, 1000, 0)] {
        let x = draws.table(shape).1.mapv(f64::from);
        measure("f64, 10", || Pca::new(10).fit(&x))?;
        measure("99%", || Pca::keep_variance(0.99).fit(&x))?;
        measure("all", || Pca::new(x.ncols()).fit(&x))?;
    }
    Ok(())
}

fn detector(draws: &mut Draws) -> Result<()> {
    for shape in SHAPES {
        let (columns, x) = draws.table(shape);
        let detector = OutlierDetector::new().columns(&columns);
        let (model, gaps) = (measure("fit", || detector.fit(&x))?, draws.with_gaps(&x));
        measure("scores", || model.scores(&x))?;
        each_row(&x, |row| model.score_row(row))?;
        measure("fit with gaps", || detector.fit(&gaps))?;
        measure("scores with gaps", || model.scores(&gaps))?;
    }
    Ok(())
}

fn imputer(draws: &mut Draws) -> Result<()> {
    // One epoch leaves the time of all that is not the network's training.
    for shape in SHAPES {
        let (columns, x) = draws.table(shape);
        let (imputer, gaps) = (Imputer::new().columns(&columns), draws.with_gaps(&x));
        let imputer = imputer.training(Training::new().epochs(1));
        let (model, mut out) = (measure("one epoch", || imputer.fit(&gaps))?, vec![0.0; x.ncols()]);
        measure("impute", || model.impute(&gaps))?;
        measure("without gaps", || model.impute(&x))?;
        each_row(&gaps, |row| model.impute_row(row, &mut out))?;
    }
    Ok(())
}

fn tables(draws: &mut Draws) -> Result<()> {
    for shape in SHAPES {
        let (columns, x) = draws.table(shape);
        let pretrainer = Pretrainer::auto().columns(&columns).training(Training::new().epochs(1));
        measure("scaling", || pretrainer.untrained(&x))?;
        let (stack, mut code) = (measure("one epoch", || pretrainer.fit(&x))?, [0.0; 128]);
        measure("encode", || stack.encode(&x))?;
        each_row(&x, |row| stack.encode_row(row, &mut code))?;
    }
    Ok(())
}

#[cfg(feature = "arrow")]
fn arrow(draws: &mut Draws) -> Result<()> {
    use layerwise::arrow_array::RecordBatch;
    use layerwise::arrow_schema::DataType;

    for shape in [
        (300, 12, 10),
        (50_000, 20, 10),
        (500_000, 20, 10),
        (50_000, 200, 10),
        (50_000, 20, 10_000),
    ] {
        let (columns, x) = draws.table(shape);
        let batch = measure("to_arrow", || columns.to_arrow(&x))?;
        let as_text =
            columns.iter().zip(batch.columns()).map(|(column, array)| match column.kind() {
                ColumnKind::Category => {
                    (column.name(), arrow_cast::cast(array, &DataType::Utf8).unwrap())
                }
                _ => (column.name(), array.clone()),
            });
        let (text, row) = (RecordBatch::try_from_iter(as_text).unwrap(), batch.slice(7, 1));
        measure("from_arrow, text", || Columns::from_arrow(&text))?;
        measure("read_arrow, text", || columns.read_arrow(&text))?;
        measure("dictionaries", || columns.read_arrow(&batch))?;
        measure("100 single rows", || {
            (0..100).try_for_each(|_| columns.read_arrow(&row).map(drop))
        })?;
    }
    Ok(())
}

fn chunks(draws: &mut Draws) -> Result<()> {
    let (_, x) = draws.table((50_000, 64, 0));
    let labels = Array1::from_iter(x.column(0).iter().map(|&cell| usize::from(cell > 0.0)));
    for copies in [4, 40] {
        print!("\n{copies} times those rows");
        let parts = || (0..copies).flat_map(|_| x.axis_chunks_iter(Axis(0), 10_000));
        let open = || Ok::<_, Infallible>(parts().map(Ok));
        let labels = || (0..copies).flat_map(|_| labels.axis_chunks_iter(Axis(0), 10_000));
        let labelled = || Ok::<_, Infallible>(parts().zip(labels()).map(Ok));
        measure("PCA", || Pca::new(16).fit_chunks(open))?;
        let stack = measure("pre-train", || Pretrainer::new(&[x.ncols(), 16, 4]).fit_chunks(open))?;
        measure("classify", || FineTuner::new(&stack).classify_chunks(labelled))?;
        measure("detector", || OutlierDetector::new().fit_chunks(open))?;
    }
    Ok(())
}

/// The longest that a callback waits to be called, and how long a fit goes on once it is told to stop.
fn pauses(draws: &mut Draws) -> Result<()> {
    for shape in [(50_000, 20, 0), (20_000, 300, 0), (5000, 20, 100)] {
        let (columns, x) = draws.table(shape);
        let x = draws.with_gaps(&x);
        for name in ["detector", "imputer"] {
            let fit = |last: usize| {
                let calls = Arc::new(Mutex::new(vec![Instant::now()]));
                let log = Arc::clone(&calls);
                let training = Training::new().epochs(2).callback(move |_| {
                    let mut calls = log.lock().unwrap();
                    calls.push(Instant::now());
                    if calls.len() > last {
                        ControlFlow::Break(())
                    } else {
                        ControlFlow::Continue(())
                    }
                });
                match name {
                    "detector" => {
                        drop(OutlierDetector::new().columns(&columns).training(training).fit(&x)?)
                    }
                    _ => drop(Imputer::new().columns(&columns).training(training).fit(&x)?),
                }
                let times = [&calls.lock().unwrap()[..], &[Instant::now()]].concat();
                Ok::<_, Error>(Vec::from_iter(times.windows(2).map(|pair| pair[1] - pair[0])))
            };
            let (all, stopped) = (fit(usize::MAX)?, fit(4)?);
            print!(
                " | {name} waits {:.0?}, stops in {:.0?}",
                all.iter().max().unwrap(),
                stopped[4]
            );
        }
    }
    Ok(())
}

type Part = fn(&mut Draws) -> Result<()>;

fn main() -> Result<()> {
    let words = Vec::from_iter(std::env::args().skip(1).filter(|word| !word.starts_with('-')));
    let seed = words.iter().find_map(|word| word.parse().ok());
    let parts: &[(&str, Part)] = &[
        ("pca", pca),
        ("detector", detector),
        ("imputer", imputer),
        ("tables", tables),
        #[cfg(feature = "arrow")]
        ("arrow", arrow),
        ("chunks", chunks),
        ("pauses", pauses),
    ];
    for (name, part) in parts {
        if words.len() == usize::from(seed.is_some()) || words.iter().any(|word| word == name) {
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed.unwrap_or(0));
            let stretch = if seed.is_some() { rng.random_range(0.9..1.1) } else { 1.0 };
            print!("{name}");
            part(&mut Draws { rng, stretch })?;
            println!("\n");
        }
    }
    Ok(())
}
