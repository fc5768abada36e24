//! Codes of two numbers, and the ways to colour them.

use std::collections::{BTreeSet, HashSet};

use ndarray::{ArrayBase, ArrayRef1, ArrayRef2, Data, Ix1};
use plotters::prelude::*;

use super::canvas::{
    Area, Axis, Drawn, FONT, LEGEND_WIDTH, chart, colour, legend, page, shorten, text_width,
};
use super::{check_values, extremes};
use crate::error::{check_option, check_shape};
use crate::{Float, Result};

const PANEL_WIDTH: u32 = 620;
/// The most labels that fit in the legend.
const LEGEND_ROWS: usize = 25;
/// Stops of van der Walt and Smith's viridis, which stays in order in grey and for the colour-blind.
const VIRIDIS: [[u8; 3]; 5] =
    [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
const SHADES: usize = 64;
const GAP: RGBColor = RGBColor(190, 190, 190);

/// How [`scatter`] colours its points.
#[derive(Clone, Debug)]
pub struct Colours(Scheme);

#[derive(Clone, Debug)]
enum Scheme {
    None,
    Labels { labels: Vec<usize>, names: Option<Vec<String>> },
    Values { values: Vec<f64>, name: String },
}

impl Colours {
    /// One colour for all points, and no legend.
    pub fn none() -> Self {
        Self(Scheme::None)
    }

    /// A colour for each label. The legend calls the label `i` `names[i]`.
    pub fn named(
        labels: &ArrayRef1<usize>,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let names = Some(names.into_iter().map(Into::into).collect());
        Self(Scheme::Labels { labels: labels.to_vec(), names })
    }

    /// A shade for each value, beside a colour bar with this `name`. NaN is a gap, and grey.
    pub fn continuous<T: Float>(values: &ArrayRef1<T>, name: impl Into<String>) -> Self {
        let values = values.iter().map(|value| value.widen()).collect();
        Self(Scheme::Values { values, name: name.into() })
    }
}

/// What can colour a [`scatter`]: an array of labels, or [`Colours`].
pub trait ToColours {
    /// The colours that it stands for.
    fn to_colours(&self) -> Colours;
}

impl ToColours for Colours {
    fn to_colours(&self) -> Colours {
        self.clone()
    }
}

impl ToColours for ArrayRef1<usize> {
    fn to_colours(&self) -> Colours {
        Colours(Scheme::Labels { labels: self.to_vec(), names: None })
    }
}

impl<S: Data<Elem = usize>> ToColours for ArrayBase<S, Ix1> {
    fn to_colours(&self) -> Colours {
        (**self).to_colours()
    }
}

/// A generic argument is not dereferenced as a plain one would be.
macro_rules! through_pointers {
    ($($pointer:ty),*) => {$(
        impl<C: ToColours + ?Sized> ToColours for $pointer {
            fn to_colours(&self) -> Colours {
                (**self).to_colours()
            }
        }
    )*};
}
through_pointers!(&C, &mut C, Box<C>, std::rc::Rc<C>, std::sync::Arc<C>);

/// A point for each row of `codes`, `n × 2`. `colours` is an array with a label for each row, or any
/// other [`Colours`]. A legend names the lowest 25 labels.
///
/// ```
/// use layerwise::ndarray::array;
/// use layerwise::plot::{Colours, scatter};
///
/// let (codes, labels) = (array![[0.0, 1.0], [2.0, 0.5]], array![1, 0]);
/// scatter(&codes, &labels, "By label")?;
/// scatter(&codes, Colours::none(), "Plain")?;
/// scatter(&codes, Colours::named(&labels, ["north", "south"]), "By region")?;
/// scatter(&codes, Colours::continuous(&array![31.5, 54.0], "income"), "By income")?;
/// # Ok::<(), layerwise::Error>(())
/// ```
///
/// # Errors
/// If there are no rows, not two columns, or not one label or value for each row; if a label has no
/// name; or if a code or a value cannot be drawn.
pub fn scatter<T: Float>(
    codes: &ArrayRef2<T>,
    colours: impl ToColours,
    title: &str,
) -> Result<String> {
    check_shape("columns of codes", 2, codes.ncols())?;
    check_values("the codes", codes)?;
    let (series, key) = match colours.to_colours().0 {
        Scheme::None => (vec![Some(0); codes.nrows()], Key::Legend(Vec::new())),
        Scheme::Labels { labels, names } => {
            check_shape("labels", codes.nrows(), labels.len())?;
            by_label(&labels, names.as_deref())?
        }
        Scheme::Values { values, name } => {
            check_shape("values to colour by", codes.nrows(), values.len())?;
            by_value(&values, &name)?
        }
    };
    let axis = |name, column| Axis::around(name, codes.column(column).mapv(T::widen));

    Ok(page((PANEL_WIDTH + key.width(), 580), title, |page| {
        let (panel, margin) = page.split_horizontally(PANEL_WIDTH);
        let chart = chart(&panel, axis("code 1", 0), axis("code 2", 1))?;
        let mut covered = HashSet::new();
        for (code, &series) in codes.rows().into_iter().zip(&series) {
            let point = (code[0].widen(), code[1].widen());
            // Points that would only hide one another make a large file no clearer.
            let (x, y) = chart.backend_coord(&point);
            if covered.insert((x / 2, y / 2, series)) {
                let style = key.colour(series).mix(0.75);
                chart.plotting_area().draw(&Circle::new(point, 3, style.filled()))?;
            }
        }
        match &key {
            Key::Legend(names) => legend(&margin, names.iter().cloned()),
            Key::Bar { name, range } => draw_bar(&margin, name, *range),
        }
    }))
}

/// What explains the colours.
enum Key {
    Legend(Vec<String>),
    Bar { name: String, range: (f64, f64) },
}

impl Key {
    fn width(&self) -> u32 {
        match self {
            Self::Legend(names) if names.is_empty() => 0,
            Self::Legend(names) => LEGEND_WIDTH.max(30 + text_width(names)),
            Self::Bar { name, .. } => 130.max(10 + text_width(std::slice::from_ref(name))),
        }
    }

    fn colour(&self, series: Option<usize>) -> RGBAColor {
        let of_series = if matches!(self, Self::Legend(_)) { colour } else { shade };
        series.map_or(GAP.to_rgba(), of_series)
    }
}

/// Each label's place among the distinct ones.
fn by_label(labels: &[usize], names: Option<&[String]>) -> Result<(Vec<Option<usize>>, Key)> {
    let classes = Vec::from_iter(BTreeSet::from_iter(labels.iter().copied()));
    if let (Some(names), Some(&last)) = (names, classes.last()) {
        check_option(last < names.len(), "a label", last as f64, "below the number of names")?;
    }
    let name = |&label: &usize| names.map_or(label.to_string(), |names| shorten(&names[label]));
    let series = labels.iter().map(|label| classes.binary_search(label).ok());
    Ok((series.collect(), Key::Legend(classes.iter().take(LEGEND_ROWS).map(name).collect())))
}

/// Each value's shade.
fn by_value(values: &[f64], name: &str) -> Result<(Vec<Option<usize>>, Key)> {
    let without_gaps =
        ndarray::aview1(values).mapv(|value| if value.is_nan() { 0.0 } else { value });
    check_values("the values to colour by", &without_gaps.insert_axis(ndarray::Axis(1)))?;
    let (low, high) = extremes(values.iter().copied());
    let range = if low <= high { (low, high) } else { (0.0, 0.0) };
    let axis = Axis::around("", [range.0, range.1]);
    let shade =
        |&value: &f64| (!value.is_nan()).then(|| (axis.share(value) * SHADES as f64) as usize);
    Ok((values.iter().map(shade).collect(), Key::Bar { name: shorten(name), range }))
}

fn shade(number: usize) -> RGBAColor {
    let at = (number.min(SHADES - 1) as f64 + 0.5) / SHADES as f64 * (VIRIDIS.len() - 1) as f64;
    let (below, above) = (VIRIDIS[at as usize], VIRIDIS[at as usize + 1]);
    let [red, green, blue] = std::array::from_fn(|i| {
        (f64::from(below[i]) * (1.0 - at.fract()) + f64::from(above[i]) * at.fract()) as u8
    });
    RGBColor(red, green, blue).to_rgba()
}

fn draw_bar(area: &Area<'_>, name: &str, (low, high): (f64, f64)) -> Drawn {
    const STEP: i32 = 7;
    const BOTTOM: i32 = 38 + STEP * SHADES as i32;
    area.draw(&Text::new(name, (4, 14), (FONT, 15)))?;
    for number in 0..SHADES {
        let bottom = BOTTOM - STEP * number as i32;
        // Neighbours overlap, so that no seam shows.
        area.draw(&Rectangle::new([(4, bottom - STEP - 1), (22, bottom)], shade(number).filled()))?;
    }
    let axis = Axis::around("", [low, high]);
    axis.round_values().into_iter().try_for_each(|value| {
        let y = BOTTOM - (axis.share(value) * f64::from(STEP) * SHADES as f64) as i32;
        area.draw(&PathElement::new([(22, y), (27, y)], BLACK))?;
        area.draw(&Text::new(axis.label(value), (30, y - 5), (FONT, 15)))
    })
}
