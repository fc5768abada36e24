//! Tables that arrive and leave as Arrow record batches.

use std::sync::Arc;

use layerwise::arrow_array::types::{Int8Type, Int32Type};
use layerwise::arrow_array::*;
use layerwise::arrow_cast::cast;
use layerwise::arrow_schema::{DataType, TimeUnit};
use layerwise::ndarray::{Array2, array};
use layerwise::{Column, ColumnFault, Columns, Error, Stack};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

const GAP: f64 = f64::NAN;

fn batch(array: impl Array + 'static) -> RecordBatch {
    RecordBatch::try_from_iter([("c", Arc::new(array) as ArrayRef)]).unwrap()
}

fn text(cells: &[&str]) -> StringArray {
    StringArray::from(cells.to_vec())
}

fn dictionary(values: DataType) -> DataType {
    DataType::Dictionary(Box::new(DataType::UInt8), Box::new(values))
}

/// Cells in a form that makes gaps equal.
fn cells<'a>(x: impl IntoIterator<Item = &'a f64>) -> Vec<Option<f64>> {
    x.into_iter().map(|&cell| (!cell.is_nan()).then_some(cell)).collect()
}

#[track_caller]
fn assert_inferred(array: impl Array + 'static, column: Column, expected: &[f64]) {
    let kind = array.data_type().clone();
    let (columns, x) = Columns::from_arrow(&batch(array)).unwrap();
    assert_eq!((&columns[0], cells(&x)), (&column, cells(expected)), "{kind}");
}

#[track_caller]
fn assert_read(column: &Column, array: impl Array + 'static, expected: &[f64]) {
    let x = Columns::new([column.clone()]).read_arrow(&batch(array)).unwrap();
    assert_eq!(cells(&x), cells(expected));
}

#[track_caller]
fn fault<T: std::fmt::Debug>(result: layerwise::Result<T>) -> ColumnFault {
    match result {
        Err(Error::Column { name, fault }) if name == "c" => fault,
        other => panic!("{other:?}"),
    }
}

#[test]
fn every_type_of_number_is_read() {
    use DataType::*;
    let values = Int64Array::from(vec![Some(9), Some(3), None, Some(100)]).slice(1, 3);
    for kind in [Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Decimal128(9, 0)] {
        assert_inferred(cast(&values, &kind).unwrap(), Column::integer("c"), &[3.0, GAP, 100.0]);
    }
    let values = Float64Array::from(vec![Some(-2.5), None, Some(GAP)]);
    for kind in [Float16, Float32, Float64, Decimal32(5, 2), Decimal128(9, 2), Decimal256(40, 3)] {
        assert_inferred(cast(&values, &kind).unwrap(), Column::number("c"), &[-2.5, GAP, GAP]);
    }
    assert_inferred(NullArray::new(2), Column::number("c"), &[GAP; 2]);
    assert_inferred(text(&["", " "]), Column::number("c"), &[GAP; 2]);
}

#[test]
fn dates_and_times_are_seconds_at_any_resolution() {
    let (column, day) = (Column::number("c"), [86_400.0]);
    assert_inferred(Date32Array::from(vec![1]), column.clone(), &day);
    assert_read(&column, Date64Array::from(vec![86_400_000]), &day);
    let zoned = TimestampMicrosecondArray::from(vec![86_400_000_000]).with_timezone("Asia/Tokyo");
    assert_read(&column, zoned, &day);
    assert_read(&column, Time32MillisecondArray::from(vec![Some(1500), None]), &[1.5, GAP]);
    for kind in [DataType::Time64(TimeUnit::Nanosecond), DataType::Duration(TimeUnit::Nanosecond)] {
        assert_read(&column, cast(&Int64Array::from(vec![500_000_000]), &kind).unwrap(), &[0.5]);
    }
}

#[test]
fn text_is_trimmed_and_sorted_and_a_dictionary_keeps_its_order() {
    let values = StringArray::from(vec![Some("b"), Some(" a "), None, Some(" "), Some("a")]);
    for kind in [DataType::Utf8, DataType::LargeUtf8, DataType::Utf8View] {
        let (plain, packed) =
            (cast(&values, &kind).unwrap(), cast(&values, &dictionary(kind)).unwrap());
        assert_inferred(plain, Column::category("c", ["a", "b"]), &[1.0, 0.0, GAP, GAP, 0.0]);
        assert_inferred(packed, Column::category("c", ["b", "a"]), &[0.0, 1.0, GAP, GAP, 1.0]);
    }
    let levels = Arc::new(Int64Array::from(vec![Some(30), Some(4), None, Some(5)]));
    let coded = DictionaryArray::<Int8Type>::new(vec![1, 2, 0].into(), levels);
    assert_inferred(coded, Column::category("c", ["30", "4", "5"]), &[1.0, GAP, 0.0]);
    let empty = DictionaryArray::<Int8Type>::new(vec![None].into(), Arc::new(text(&[])));
    assert_inferred(empty, Column::number("c"), &[GAP]);
    let truths = BooleanArray::from(vec![Some(true), None]);
    assert_inferred(truths, Column::category("c", ["false", "true"]), &[1.0, GAP]);
}

#[test]
fn numbers_that_were_left_as_text_are_numbers_but_digits_are_codes() {
    assert_inferred(text(&[" 1.5", "2", ""]), Column::number("c"), &[1.5, 2.0, GAP]);
    assert_inferred(text(&[" 12", " 7"]), Column::integer("c"), &[12.0, 7.0]);
    assert_inferred(text(&["12", "7"]), Column::category("c", ["12", "7"]), &[0.0, 1.0]);
    assert_inferred(text(&[" 12", " 07"]), Column::category("c", ["07", "12"]), &[1.0, 0.0]);
    assert_inferred(text(&["2", "3+"]), Column::category("c", ["2", "3+"]), &[0.0, 1.0]);
    assert_inferred(text(&["NA", "EU"]), Column::category("c", ["EU", "NA"]), &[1.0, 0.0]);
}

#[test]
fn a_later_batch_may_have_other_types() {
    let digits = Column::category("c", ["07", "12", "012"]).missing_code(-1.0);
    assert_read(&digits, Int32Array::from(vec![12, 7, 8, -1]), &[1.0, 0.0, 3.0, GAP]);
    assert_read(&digits, Float32Array::from(vec![12.0, f32::NAN, 7.5]), &[1.0, GAP, 3.0]);
    assert_read(&digits, text(&["012", "7"]), &[2.0, 3.0]);
    let words = Column::category("c", ["north", "south "]);
    let packed = DictionaryArray::<Int32Type>::from_iter(["south", "east", " north"]);
    assert_read(&words, packed, &[1.0, 2.0, 0.0]);
    assert_read(&words, Float64Array::from(vec![None, Some(GAP)]), &[GAP; 2]);
    assert_read(&words, NullArray::new(1), &[GAP]);
    assert_read(&Column::category("c", ["FALSE", "TRUE"]), BooleanArray::from(vec![true]), &[1.0]);
    assert_read(&Column::category("c", ["false", "true"]), text(&["True", "yes"]), &[1.0, 2.0]);
    let whole = Column::integer("c");
    assert_read(&whole, Float64Array::from(vec![3.0, GAP]), &[3.0, GAP]);
    assert_read(&whole, text(&[" 3", ""]), &[3.0, GAP]);
    assert_read(
        &whole,
        cast(&Int64Array::from(vec![5]), &dictionary(DataType::Int64)).unwrap(),
        &[5.0],
    );
}

#[test]
fn columns_are_matched_by_name() {
    let of = |names: &[&str]| {
        let array = |place| Arc::new(Int32Array::from(vec![place])) as ArrayRef;
        RecordBatch::try_from_iter(names.iter().zip((0..).map(array))).unwrap()
    };
    let columns = Columns::new(["b", "c"].map(Column::integer));
    assert_eq!(columns.read_arrow(&of(&["x", " c", "x", "b"])).unwrap(), array![[3.0, 1.0]]);
    assert_eq!(fault(columns.read_arrow(&of(&["b"]))), ColumnFault::Absent);
    assert_eq!(fault(columns.read_arrow(&of(&["c", "b", "c"]))), ColumnFault::Repeated);
    assert_eq!(fault(Columns::from_arrow(&of(&["c", "c"]))), ColumnFault::Repeated);
    assert_eq!(Columns::from_arrow(&of(&["b", " c"])).unwrap().0, columns);
    assert!(refusal(Columns::from_arrow(&of(&["", "c"]))).contains("no name"));

    let stack: Stack = layerwise::Pretrainer::new(&[2, 1]).untrained(&normal(9, 2, 0)).unwrap();
    assert_eq!(stack.columns().read_arrow(&of(&["c", "b"])).unwrap(), array![[0.0, 1.0]]);
    assert!(refusal(stack.columns().read_arrow(&of(&["c"]))).contains("2 columns"));
}

#[test]
fn what_cannot_be_a_column_is_named_with_its_cause() {
    let infer = |array: StringArray| fault(Columns::from_arrow(&batch(array)));
    let stray = |row, text: &str| ColumnFault::NotANumber { row, text: text.into() };
    for odd in ["NA", "?", "1,5", "1,234.5", "12%", "$3"] {
        assert_eq!(infer(text(&["1", odd, "2"])), stray(1, odd));
    }
    assert_eq!(infer(text(&["1,5", "2,5"])), stray(0, "1,5"));
    let readings = (0..99).map(|i| if i == 40 { "<0.5".into() } else { format!("{}.5", i % 30) });
    assert_eq!(infer(StringArray::from_iter_values(readings)), stray(40, "<0.5"));
    let lengths =
        |count| StringArray::from_iter_values((0..99).map(|i| format!("{} mm", i % count)));
    assert_eq!(infer(lengths(30)), stray(0, "0 mm"));
    assert!(Columns::from_arrow(&batch(lengths(3))).is_ok());
    let ids =
        |distinct| StringArray::from_iter_values((0..100).map(|i| format!("n{}", i % distinct)));
    assert_eq!(infer(ids(51)), ColumnFault::MostlyDistinct { distinct: 51, values: 100 });
    assert!(Columns::from_arrow(&batch(ids(50))).is_ok());
    assert!(
        Columns::from_arrow(&batch(cast(&ids(100), &dictionary(DataType::Utf8)).unwrap())).is_ok()
    );
    let bytes = batch(BinaryArray::from_iter_values([b"a"]));
    assert_eq!(fault(Columns::from_arrow(&bytes)), ColumnFault::UnsupportedType("Binary".into()));

    let read = |column, batch| fault(Columns::new([column]).read_arrow(&batch));
    assert_eq!(read(Column::number("c"), batch(text(&["1", "one"]))), stray(1, "one"));
    let indices = read(Column::category("c", ["a", "b"]), batch(Int8Array::from(vec![1])));
    assert_eq!(indices, ColumnFault::NotText { row: 0, value: "1".into() });
}

#[test]
fn rows_leave_with_nulls_for_gaps_codes_and_unlisted_levels() {
    let columns = Columns::new([
        Column::number("income").missing_code(-99.9),
        Column::integer("rooms"),
        Column::category("region", ["north", "south"]),
    ]);
    let batch = columns.to_arrow(&array![[-99.9_f32, 2.6, 1.0], [1.5, f32::NAN, 2.0]]).unwrap();
    assert_eq!(**batch.column(0), Float32Array::from(vec![None, Some(1.5)]));
    assert_eq!(**batch.column(1), Int64Array::from(vec![Some(3), None]));
    let regions = cast(batch.column(2), &DataType::Utf8).unwrap();
    assert_eq!(*regions, StringArray::from(vec![Some("south"), None]));
    for (row, name) in
        [([0.0, 1e19, 0.0], "rooms"), ([0.0, 0.0, 0.5], "region"), ([0.0, 0.0, 3.0], "region")]
    {
        assert!(refusal(columns.to_arrow(&layerwise::ndarray::arr2(&[row]))).contains(name));
    }
    assert!(refusal(columns.to_arrow(&array![[0.0]])).contains("3 columns"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_table_comes_back_as_it_left(
        kinds in prop::collection::vec(0..3, 1..20),
        levels in prop::collection::btree_set("[a-cé0-2.,\"]{1,14}", 1..6),
        rows in 0..30_usize,
        seed in 0..1000_u64,
    ) {
        let columns = Columns::new(kinds.iter().enumerate().map(|(j, kind)| match kind {
            0 => Column::number(j.to_string()),
            1 => Column::integer(j.to_string()),
            _ => Column::category(j.to_string(), levels.iter().rev()),
        }));
        let noise = normal(rows, kinds.len(), seed);
        let x = Array2::from_shape_fn(noise.dim(), |(i, j)| match (noise[[i, j]], kinds[j]) {
            (1.0.., _) => GAP,
            (cell, 0) => cell,
            (cell, 1) => (cell * 1e9).round(),
            (cell, _) => ((cell * 1e3).abs() as usize % levels.len()) as f64,
        });
        let (found, back) = Columns::from_arrow(&columns.to_arrow(&x).unwrap()).unwrap();
        prop_assert_eq!((found, back.dim(), cells(&back)), (columns, x.dim(), cells(&x)));
    }
}

#[test]
fn columns_are_inferred_over_all_batches() {
    let infer = |batches: &[RecordBatch]| {
        Columns::from_arrow_chunks(batches.iter().map(Ok::<_, std::io::Error>))
            .map(|columns| columns[0].clone())
    };
    let (gaps, whole) = (batch(Float64Array::from(vec![GAP; 2])), batch(Int8Array::from(vec![1])));
    let (late, real) = (batch(text(&["b", "a"])), batch(Float32Array::from(vec![0.5])));
    let listed = batch(DictionaryArray::<Int8Type>::from_iter(["z", "b"]));
    for (batches, column) in [
        (
            vec![gaps.clone(), batch(text(&["c"])), late.clone()],
            Column::category("c", ["a", "b", "c"]),
        ),
        (vec![late.clone(), listed], Column::category("c", ["z", "b", "a"])),
        (vec![gaps.clone(), whole.clone(), gaps.clone()], Column::integer("c")),
        (vec![whole.clone(), real, whole.clone()], Column::number("c")),
        (vec![whole.clone(), batch(text(&["2.5"]))], Column::number("c")),
        (vec![batch(text(&["7"])), whole.clone()], Column::integer("c")),
        (
            vec![gaps, batch(BooleanArray::from(vec![true]))],
            Column::category("c", ["false", "true"]),
        ),
    ] {
        assert_eq!(infer(&batches).unwrap(), column);
        batches
            .iter()
            .for_each(|batch| drop(Columns::new([column.clone()]).read_arrow(batch).unwrap()));
    }
    assert_eq!(fault(infer(&[whole.clone(), late])), ColumnFault::Mixed("a".into()));
    let stray = fault(infer(&[batch(text(&["1.5", "2"])), batch(text(&["3", "NA"]))]));
    assert_eq!(stray, ColumnFault::NotANumber { row: 3, text: "NA".into() });
    let other = RecordBatch::try_from_iter([("d", whole.column(0).clone())]).unwrap();
    assert_eq!(fault(infer(&[whole, other])), ColumnFault::Absent);
    assert!(matches!(infer(&[]), Err(Error::NoColumns)));
}
