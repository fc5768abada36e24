//! What charts share: the page, axes, legends and colours.

use std::ops::Range;

use plotters::coord::Shift;
use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use super::{extremes, printable};

pub(super) type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
pub(super) type Chart<'a, 'b> =
    ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;
pub(super) type Drawn<T = ()> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

pub(super) const FONT: &str = "sans-serif";
const TICKS: usize = 8;
/// The most characters of a name that are drawn.
const LONGEST_NAME: usize = 32;
const GRID: RGBColor = RGBColor(230, 230, 230);
/// Tableau's ten colours.
const PALETTE: [u32; 10] = [
    0x1f77b4, 0xff7f0e, 0x2ca02c, 0xd62728, 0x9467bd, 0x8c564b, 0xe377c2, 0x7f7f7f, 0xbcbd22,
    0x17becf,
];

/// The colour of a series. Past the palette, each hue is a golden angle from the last.
pub(super) fn colour(series: usize) -> RGBAColor {
    match PALETTE.get(series).map(|colour| colour.to_be_bytes()) {
        Some([_, red, green, blue]) => RGBColor(red, green, blue).to_rgba(),
        None => HSLColor((series as f64 * 0.382).fract(), 0.7, 0.35).to_rgba(),
    }
}

/// A white page with a title, and below it what `draw` draws.
pub(super) fn page(size: (u32, u32), title: &str, draw: impl FnOnce(&Area<'_>) -> Drawn) -> String {
    let mut svg = String::new();
    let render = |page: Area<'_>| {
        page.fill(&WHITE)?;
        draw(&page.margin(8, 0, 0, 0).titled(&printable(title), (FONT, 22))?)?;
        page.present()
    };
    render(SVGBackend::with_string(&mut svg, size).into_drawing_area())
        .expect("drawing into a string cannot fail");
    svg
}

pub(super) struct Axis<'a> {
    name: &'a str,
    range: Range<f64>,
    ticks: usize,
}

impl<'a> Axis<'a> {
    /// Reaches a little past all `values`, and has a length even if they are all the same.
    pub fn around(name: &'a str, values: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = extremes(values);
        let size = low.abs().max(high.abs());
        // Plotters never finds the ticks of a range that is lost in rounding.
        let least = (1e-9 * size).max(1e-12);
        let margin = if low == high { 0.1 * size.max(1.0) } else { least.max(0.04 * (high - low)) };
        Self::over(name, low - margin..high + margin)
    }

    pub fn over(name: &'a str, range: Range<f64>) -> Self {
        Self { name, range, ticks: TICKS }
    }

    /// From 1 to `count`, with whole numbers only.
    pub fn counting(name: &'a str, count: usize) -> Self {
        Self { name, range: 0.4..count as f64 + 0.6, ticks: count.min(TICKS) }
    }

    /// Without a name or ticks.
    pub fn blank(range: Range<f64>) -> Self {
        Self { name: "", range, ticks: 0 }
    }

    pub fn start(&self) -> f64 {
        self.range.start
    }

    /// How far along it a `value` lies, from 0 to 1.
    pub fn share(&self, value: f64) -> f64 {
        (value - self.range.start) / (self.range.end - self.range.start)
    }

    /// Where its ticks are.
    pub fn round_values(&self) -> Vec<f64> {
        RangedCoordf64::from(self.range.clone()).key_points(self.ticks)
    }

    pub fn label(&self, tick: f64) -> String {
        // Rounding to a thousandth of the axis removes the noise in a tick's last digits.
        let decimals = 3 - (self.range.end - self.range.start).log10().floor() as i32;
        let steps = (tick * 10_f64.powi(decimals)).round() as i64;
        let tick: f64 = format!("{steps}e{}", -decimals).parse().expect("it is a number");
        match tick.abs() {
            0.0 | 1e-4..1e6 => tick.to_string(),
            _ => format!("{tick:e}"),
        }
    }
}

/// An empty chart with a light grid.
pub(super) fn chart<'a, 'b>(area: &'a Area<'b>, x: Axis<'_>, y: Axis<'_>) -> Drawn<Chart<'a, 'b>> {
    let mut chart = ChartBuilder::on(area)
        .margin(12)
        .x_label_area_size(42)
        .y_label_area_size(60)
        .build_cartesian_2d(x.range.clone(), y.range.clone())?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .label_style((FONT, 15))
        .x_desc(x.name)
        .y_desc(y.name)
        .x_labels(x.ticks)
        .y_labels(y.ticks)
        .x_label_formatter(&|&tick| x.label(tick))
        .y_label_formatter(&|&tick| y.label(tick))
        .draw()?;
    Ok(chart)
}

/// The width that [`legend`] needs for short names.
pub(super) const LEGEND_WIDTH: u32 = 100;

/// Names the series, in the order of their colours.
pub(super) fn legend(area: &Area<'_>, names: impl IntoIterator<Item = String>) -> Drawn {
    names.into_iter().enumerate().try_for_each(|(series, name)| {
        let top = 16 + 20 * series as i32;
        area.draw(&Circle::new((8, top + 5), 5, colour(series).filled()))?;
        area.draw(&Text::new(name, (20, top), (FONT, 15)))
    })
}

/// A user's name for something, as it can be drawn.
pub(super) fn shorten(name: &str) -> String {
    match name.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => printable(&name[..end]) + "…",
        None => printable(name),
    }
}

/// Room for the longest of some `names`. The viewer chooses the font, so this is an estimate.
pub(super) fn text_width(names: &[String]) -> u32 {
    let of_char = |c: char| match c {
        '\u{2e80}'.. => 13,
        _ if c.is_uppercase() => 10,
        _ => 8,
    };
    names.iter().map(|name| name.chars().map(of_char).sum()).max().unwrap_or(0)
}
