//! Plots of training and of variance.

use ndarray::{ArrayRef1, aview1};
use plotters::prelude::*;

use super::canvas::{Area, Axis, Chart, Drawn, FONT, LEGEND_WIDTH, chart, colour, legend, page};
use super::check_values;
use crate::error::check_option;
use crate::{History, Result};

const PANEL: (u32, u32) = (380, 280);
const PANELS_ACROSS: usize = 3;

/// A panel for each stage of a model's `history` that ran: its training error by epoch, and its
/// validation error if it has one.
///
/// # Errors
/// If no epoch ran, or an error cannot be drawn.
pub fn learning_curves(history: &[History], title: &str) -> Result<String> {
    let stages: Vec<&History> = history.iter().filter(|stage| !stage.errors.is_empty()).collect();
    check_option(!stages.is_empty(), "the number of epochs to plot", 0.0, "at least 1")?;
    for errors in stages.iter().flat_map(|stage| curves(stage)) {
        check_values("the errors", &aview1(errors).insert_axis(ndarray::Axis(1)))?;
    }
    let (down, across) = (stages.len().div_ceil(PANELS_ACROSS), stages.len().min(PANELS_ACROSS));
    let (width, height) = (PANEL.0 * across as u32, PANEL.1 * down as u32);
    let series = stages.iter().map(|stage| curves(stage).count()).fold(0, usize::max);

    Ok(page((width + LEGEND_WIDTH, height + 40), title, |page| {
        let (panels, margin) = page.split_horizontally(width);
        for (panel, stage) in panels.split_evenly((down, across)).iter().zip(&stages) {
            draw_stage(&panel.titled(&stage.stage.to_string(), (FONT, 17))?, stage)?;
        }
        let names = ["training", "validation"].map(String::from);
        legend(&margin.margin(24, 0, 0, 0), names.into_iter().take(series))
    }))
}

fn curves(stage: &History) -> impl Iterator<Item = &Vec<f64>> {
    [&stage.errors, &stage.validation_errors].into_iter().filter(|errors| !errors.is_empty())
}

fn draw_stage(panel: &Area<'_>, stage: &History) -> Drawn {
    let errors = Axis::around("error", curves(stage).flatten().copied());
    let mut chart = chart(panel, Axis::counting("epoch", stage.errors.len()), errors)?;
    curves(stage).enumerate().try_for_each(|(series, errors)| draw_line(&mut chart, series, errors))
}

/// Joins `values` at 1, 2 and so on, and marks each if there are few.
fn draw_line(chart: &mut Chart<'_, '_>, series: usize, values: &[f64]) -> Drawn {
    let mut points: Vec<_> = (1..).map(f64::from).zip(values.iter().copied()).collect();
    points.dedup_by_key(|point| chart.backend_coord(point));
    let line = LineSeries::new(points, colour(series).filled().stroke_width(2));
    chart.draw_series(line.point_size(if values.len() <= 32 { 3 } else { 0 })).map(drop)
}

/// A bar for each component's share of the variance, and a line for their running total. `shares`
/// is a PCA model's `explained_variance_ratio()`.
///
/// # Errors
/// If there are no shares, or one is not from 0 to 1.
pub fn scree(shares: &ArrayRef1<f64>, title: &str) -> Result<String> {
    check_values("the shares of variance", &shares.view().insert_axis(ndarray::Axis(1)))?;
    for &share in shares {
        check_option((0.0..=1.0).contains(&share), "a share of variance", share, "from 0 to 1")?;
    }
    let percentages = shares.mapv(|share| 100.0 * share);
    let mut totals = percentages.clone();
    totals.accumulate_axis_inplace(ndarray::Axis(0), |before, total| *total += before);
    let variance = Axis::over("% of the variance", 0.0..1.04 * percentages.sum().max(1.0));

    Ok(page((620 + LEGEND_WIDTH, 400), title, |page| {
        let (panel, margin) = page.split_horizontally(620);
        let mut chart = chart(&panel, Axis::counting("component", shares.len()), variance)?;
        let bar = |(at, &height)| {
            Rectangle::new([(at - 0.4, 0.0), (at + 0.4, height)], colour(0).filled())
        };
        chart.draw_series((1..).map(f64::from).zip(&percentages).map(bar))?;
        draw_line(&mut chart, 1, &totals.to_vec())?;
        legend(&margin, ["each", "total"].map(String::from))
    }))
}
