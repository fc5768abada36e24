//! A value for each column of a table.

use ndarray::ArrayRef1;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::canvas::{Axis, FONT, chart, colour, page, shorten, text_width};
use super::check_values;
use crate::error::check_shape;
use crate::{Columns, Float, Result};

const MOST_BARS: usize = 40;

/// A named bar for each of the `columns`, such as the mean of its
/// [`column_errors`](crate::AutoencoderModel::column_errors). The longest is on top, and only the
/// longest 40 are drawn.
///
/// # Errors
/// If there are no values, not one for each column, or one cannot be drawn.
pub fn column_bars<T: Float>(
    values: &ArrayRef1<T>,
    columns: &Columns,
    title: &str,
) -> Result<String> {
    check_shape("values, one for each column", columns.len(), values.len())?;
    let row = values.view().insert_axis(ndarray::Axis(0));
    check_values("the values", &row).map_err(|error| columns.name_in(error))?;
    let mut bars = Vec::from_iter(values.iter().map(|value| value.widen()).enumerate());
    bars.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
    bars.truncate(MOST_BARS);
    let names = Vec::from_iter(bars.iter().map(|&(j, _)| match columns[j].name() {
        "" => columns.label(j),
        name => shorten(name),
    }));
    let note = match columns.len() {
        ..=MOST_BARS => String::new(),
        count => format!("the largest {MOST_BARS} of {count} columns"),
    };
    let (margin, count) = (text_width(&names).saturating_sub(40), bars.len());

    Ok(page((margin + 620, 110 + 22 * count as u32), title, |page| {
        let panel = page.margin(0, 0, margin, 12);
        let lengths = Axis::around(&note, bars.iter().map(|bar| bar.1).chain([0.0]));
        let (left, places) = (lengths.start(), Axis::blank(0.0..count as f64));
        let mut chart = chart(&panel, lengths, places)?;
        let style = TextStyle::from((FONT, 15)).pos(Pos::new(HPos::Right, VPos::Center));
        for (place, (&(_, value), name)) in bars.iter().zip(names).enumerate() {
            let y = (count - place) as f64 - 0.5;
            let bar = Rectangle::new([(0.0, y - 0.35), (value, y + 0.35)], colour(0).filled());
            chart.draw_series([bar])?;
            let ((x, y), corner) = (chart.backend_coord(&(left, y)), page.get_base_pixel());
            page.draw(&Text::new(name, (x - corner.0 - 8, y - corner.1), &style))?;
        }
        Ok(())
    }))
}
