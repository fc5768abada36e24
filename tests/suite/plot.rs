//! What the plots hold, and what they refuse.

use layerwise::ndarray::{Array1, Array2, ArrayRef1, array, aview1};
use layerwise::plot::Colours;
use layerwise::*;

use crate::support::*;

fn history() -> Vec<History> {
    let pretrainer = Pretrainer::new(&[4, 3, 2]).training(epochs(5).hold_out(0.2));
    pretrainer.fit(&surface(50, 4, 0)).unwrap().history().to_vec()
}

/// The plots that take any numbers, each of the four `values`.
fn plots_of(values: [f64; 4], title: &str) -> [Result<String>; 5] {
    let (row, mut history) = (ndarray::arr2(&[values]), history());
    history[0].errors = values.to_vec();
    history[0].validation_errors.clear();
    [
        plot::learning_curves(&history, title),
        plot::scatter(&row.to_shape((2, 2)).unwrap(), &array![0, usize::MAX], title),
        plot::column_bars(
            &row.row(0),
            &Columns::new(["a", "b", "c", "d"].map(Column::number)),
            title,
        ),
        plot::weight_tiles(&row.t(), (2, 2), title),
        plot::reconstructions(&row, &row, (2, 2), title),
    ]
}

#[test]
fn titles_stay_text() {
    let title = "<b>R&D</b>\0";
    let scree = plot::scree(&array![0.5], title);
    for svg in plots_of([1.0, 2.0, 3.0, 4.0], title).into_iter().chain([scree]) {
        let svg = svg.unwrap();
        assert!(svg.contains("&lt;b&gt;R&amp;D&lt;/b&gt;") && !svg.contains('\0'));
    }
}

#[test]
fn constant_tiny_and_huge_ranges_are_drawn() {
    for centre in [0.0, 5e-324, 1e-15, 1.0, -1e9, 1e17, 4e99] {
        for step in [0.0, 1e-300, 1e-16 * centre, 3e-16 * centre, 1e-7, centre] {
            let values = [centre, centre - step, centre + step, centre];
            let shaded =
                plot::scatter(&normal(4, 2, 0), Colours::continuous(&aview1(&values), ""), "");
            for svg in plots_of(values, "").into_iter().chain([shaded]) {
                let svg = svg.unwrap();
                assert!(svg.len() < 30_000 && !svg.contains("NaN"), "{centre} ± {step}");
            }
        }
    }
    assert!(plot::scree(&array![0.0], "").unwrap().ends_with("</svg>\n"));
}

#[test]
fn values_that_cannot_be_drawn_are_named() {
    for (value, complaint) in [(f64::NAN, "NaN"), (f64::INFINITY, "infinity"), (1e300, "too large")]
    {
        for svg in plots_of([1.0, value, 3.0, 4.0], "") {
            assert!(refusal(svg).contains(complaint));
        }
        assert!(refusal(plot::scree(&array![value], "")).contains(complaint));
    }
    assert!(refusal(plot::scree(&array![3.0], "")).contains("from 0 to 1"));
}

#[test]
fn empty_and_mismatched_shapes_are_refused() {
    let zeros = |rows, columns| Array2::<f32>::zeros((rows, columns));
    let refusals = [
        (plot::learning_curves(&[], ""), "epochs"),
        (plot::scree(&array![], ""), "at least 1 row"),
        (plot::scatter(&zeros(0, 2), &array![], ""), "at least 1 row"),
        (plot::scatter(&zeros(1, 3), &array![0], ""), "2 columns of codes"),
        (plot::scatter(&zeros(2, 2), &array![0], ""), "2 labels"),
        (plot::scatter(&zeros(1, 2), Colours::named(&array![1], ["a"]), ""), "number of names"),
        (plot::scatter(&zeros(2, 2), Colours::continuous(&array![0.0], ""), ""), "2 values"),
        (plot::scatter(&zeros(1, 2), Colours::continuous(&array![1e300], ""), ""), "too large"),
        (plot::column_bars(&array![0.0], &Columns::new([]), ""), "0 values"),
        (plot::weight_tiles(&zeros(4, 0), (2, 2), ""), "no columns"),
        (plot::weight_tiles(&zeros(0, 4), (0, 2), ""), "at least 1 row"),
        (plot::weight_tiles(&zeros(4, 1), (usize::MAX, 2), ""), "each pixel"),
        (plot::reconstructions(&zeros(2, 4), &zeros(1, 4), (2, 2), ""), "2 reconstructed rows"),
        (plot::reconstructions(&zeros(1, 4), &zeros(1, 5), (2, 2), ""), "each pixel"),
    ];
    for (svg, complaint) in refusals {
        assert!(refusal(svg).contains(complaint), "{complaint}");
    }
}

#[test]
fn a_tile_is_black_where_its_weights_are_highest() {
    let svg = plot::weight_tiles(&array![[2.0, 2.0, -2.0, 0.0]].t(), (2, 2), "").unwrap();
    assert!(svg.contains(r#"rgb(0,0,0)" d="M0 0m1 1h2""#));
    assert!(svg.contains(r#"rgb(245,245,245)" d="M0 0m1 2h1""#));
}

#[test]
fn curves_have_a_panel_for_each_stage() {
    let svg = plot::learning_curves(&history(), "").unwrap();
    assert!(["layer 1", "layer 2", "validation"].iter().all(|name| svg.contains(name)));
}

#[test]
fn a_scatter_draws_points_in_the_same_place_once() {
    let codes = Array2::from_shape_fn((9000, 2), |(row, _)| (row % 3) as f32);
    let labels = Array1::from_shape_fn(9000, |row| row % 3);
    let circles = plot::scatter(&codes, &labels, "").unwrap().matches("<circle").count();
    assert_eq!(circles, 3 + 3, "the points and the legend");
}

#[test]
fn labels_come_in_any_array_or_not_at_all() {
    let (codes, labels) = (normal(2, 2, 0), array![3, 8]);
    let (expected, plain): (_, &ArrayRef1<usize>) =
        (plot::scatter(&codes, &labels, "").unwrap(), &labels);
    assert_eq!(plot::scatter(&codes, plain, "").unwrap(), expected);
    assert_eq!(plot::scatter(&codes, labels.view(), "").unwrap(), expected);
    assert_eq!(plot::scatter(&codes, std::sync::Arc::new(labels), "").unwrap(), expected);
    assert_eq!(plot::scatter(&codes, Colours::none(), "").unwrap().matches("<circle").count(), 2);
}

#[test]
fn names_stay_text_and_are_cut_short() {
    let (name, codes) = (format!("<i>&\0{}", "é".repeat(99)), normal(1, 2, 0));
    for svg in [
        plot::scatter(&codes, Colours::named(&array![1], ["unused", &name]), ""),
        plot::scatter(&codes, Colours::continuous(&array![f32::NAN], &name), ""),
        plot::column_bars(&array![1.0], &Columns::new([Column::number(&name)]), ""),
    ] {
        let svg = svg.unwrap();
        assert!(svg.contains("&lt;i&gt;&amp; é") && svg.contains("é…") && !svg.contains("unused"));
    }
}

#[test]
fn higher_values_are_lighter_and_gaps_are_grey() {
    let colours = Colours::continuous(&array![-5.0, 0.0, 70.0, 100.0, f64::NAN], "");
    let svg = plot::scatter(&normal(5, 2, 0), colours, "").unwrap();
    let fills = svg.split("<circle").skip(1).map(|rest| &rest.split_once('#').unwrap().1[..6]);
    let fills = Vec::from_iter(fills);
    assert!(fills[..4].is_sorted_by(|a, b| a[2..4] < b[2..4]), "green rises in {fills:?}");
    assert_eq!(fills[4], "BEBEBE");
}

#[test]
fn only_the_longest_bars_are_drawn_and_in_order() {
    let columns = Columns::new((0..50).map(|j| Column::number(format!("<{j}>"))));
    let values = Array1::from_shape_fn(50, |j| if j == 3 { -99.0 } else { j as f32 });
    let svg = plot::column_bars(&values, &columns, "").unwrap();
    let place = |j: usize| svg.find(&format!("&lt;{j}&gt;"));
    assert!([10, 3, 49, 11].map(place).is_sorted() && place(10).is_none() && place(3).is_some());
    assert!(svg.contains("the largest 40 of 50 columns"));
}
