//! Choosing a width.

use layerwise::*;

use crate::support::*;

#[test]
fn the_narrowest_good_width_wins_unless_there_is_no_tolerance() {
    let rows = |count, seed| {
        normal(count, 3, seed).dot(&normal(3, 12, 9)) + normal(count, 12, seed + 2) * 0.1
    };
    let (train, held_out) = (rows(500, 0), rows(200, 1));
    let fit = |width| Autoencoder::new(12, width).activation(Activation::Linear).fit(&train);
    let search = WidthSearch::new(&[8, 1, 3, 2]);

    let choice = search.run(&held_out, fit).unwrap();
    assert_eq!((choice.width, &choice.model), (3, &fit(3).unwrap()));
    assert_eq!(Vec::from_iter(choice.errors.iter().map(|error| error.0)), [8, 1, 3, 2]);
    assert_eq!(choice.errors[2].1, mean_error(&choice.model, &held_out));
    assert_eq!(search.tolerance(0.0).run(&held_out, fit).unwrap().width, 8);
}

#[test]
fn bad_searches_are_refused() {
    let x = surface(20, 4, 0);
    let fit = |width| Autoencoder::new(4, width).training(epochs(1)).fit(&x);
    assert!(refusal(WidthSearch::new(&[]).run(&x, fit)).contains("candidates"));
    assert!(refusal(WidthSearch::new(&[2, 0]).run(&x, fit)).contains("widths"));
    assert!(refusal(WidthSearch::new(&[2]).tolerance(f64::NAN).run(&x, fit)).contains("tolerance"));
    assert!(refusal(WidthSearch::new(&[2]).run(&surface(0, 4, 0), fit)).contains("at least 1 row"));
}
