//! Predicts one column of a CSV or Parquet file from the others, with and without pre-training.
//!
//! `cargo run --release --features table-example --example table -- [FILE TARGET]`
//!
//! A target of text is classified, and one of numbers regressed. Without arguments, this finds the
//! species of the embedded penguins.

use std::error::Error;
use std::fs::{self, File};
use std::io::Cursor;
use std::process::ExitCode;

use arrow_csv::reader::{Format, ReaderBuilder};
use layerwise::arrow_array::RecordBatch;
use layerwise::ndarray::Axis;
use layerwise::{ColumnKind, Columns, FineTuner, Pretrainer, Stack};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use regex::Regex;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    let outcome = match &Vec::from_iter(std::env::args().skip(1))[..] {
        [] => read_csv(include_str!("data/penguins.csv")).and_then(|table| learn(table, "species")),
        [path, target] => read(path)
            .map_err(|error| format!("cannot read {path}: {error}").into())
            .and_then(|table| learn(table, target)),
        _ => Err("usage: table [FILE TARGET]".into()),
    };
    outcome
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn learn(mut table: RecordBatch, name: &str) -> Outcome {
    let names = Vec::from_iter(table.schema().fields().iter().map(|field| field.name().clone()));
    let place = names.iter().position(|found| found.trim() == name);
    let place = place.ok_or_else(|| format!("there is no column {name:?} among {names:?}"))?;
    let (target, y) = Columns::from_arrow(&table.project(&[place])?)?;
    // pandas and R write their row numbers as a column.
    let is_index = |name: &str| name.is_empty() || name.starts_with("__index_level_");
    let is_input = |&j: &usize| j != place && !is_index(&names[j]);
    table = table.project(&Vec::from_iter((0..names.len()).filter(is_input)))?;
    let (columns, x) = Columns::from_arrow(&table)?;

    let labelled = Vec::from_iter((0..x.nrows()).filter(|&row| !y[[row, 0]].is_nan()));
    if labelled.is_empty() {
        return Err(format!("the target {name:?} has no value in any row").into());
    }
    println!("{} rows of {} columns, {} with a target\n", x.nrows(), x.ncols(), labelled.len());
    let (rows, y) = (x.select(Axis(0), &labelled), y.select(Axis(0), &labelled));
    let fine_tune = |stack: &Stack| -> Outcome<_> {
        let tuner = FineTuner::new(stack);
        Ok(if target[0].kind() == ColumnKind::Category {
            let labels = y.column(0).mapv(|level| level as usize);
            let model = tuner.class_names(target[0].levels()).classify(&rows, &labels)?;
            (model.to_string(), model.history()[0].held_out)
        } else {
            let model = tuner.target_names([name]).regress(&rows, &y)?;
            (model.to_string(), model.history()[0].held_out)
        })
    };

    // Pre-training needs no target, so it learns from every row.
    let pretrainer = Pretrainer::auto().columns(&columns);
    let (summary, with) = fine_tune(&pretrainer.fit(&x)?)?;
    let (_, without) = fine_tune(&pretrainer.untrained(&x)?)?;
    println!("{summary}\n");
    match with.zip(without) {
        Some((with, without)) => {
            println!("error on {} held-out rows", with.rows);
            println!("  with pre-training    {:.4}", with.error);
            println!("  without              {:.4}", without.error);
            println!("  predicting the mean  {:.4}", with.baseline);
        }
        None => println!("No rows were held out, so there are no errors to compare."),
    }
    Ok(())
}

fn read(path: &str) -> Outcome<RecordBatch> {
    if !path.to_lowercase().ends_with(".parquet") {
        return read_csv(&fs::read_to_string(path)?);
    }
    let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?;
    Ok(reader.with_batch_size(usize::MAX).build()?.next().ok_or("there are no rows")??)
}

fn read_csv(text: &str) -> Outcome<RecordBatch> {
    let header = text.lines().next().unwrap_or_default();
    let delimiter = b"|\t;,".iter().max_by_key(|&&mark| header.matches(char::from(mark)).count());
    let format = Format::default()
        .with_header(true)
        .with_delimiter(*delimiter.unwrap_or(&b','))
        .with_null_regex(Regex::new("^ *(NA|N/A|#N/A|NULL|null)? *$")?);
    let (schema, rows) = format.infer_schema(Cursor::new(text), None)?;
    let reader = ReaderBuilder::new(schema.into()).with_format(format).with_batch_size(rows.max(1));
    Ok(reader.build(Cursor::new(text))?.next().ok_or("there are no rows")??)
}
