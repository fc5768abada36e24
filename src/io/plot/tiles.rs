//! Sheets of small grey images.
//!
//! Plotters would spend a rectangle of 80 bytes on each pixel. Here each grey is one path, of
//! about 7 bytes for each run of pixels.

use ndarray::{Array1, ArrayRef2};

use super::{check_values, extremes, printable};
use crate::error::check_shape;
use crate::{Float, Result};

const GREYS: usize = 32;
/// The width that a sheet is enlarged towards, by a whole factor so that pixels stay sharp.
const SHEET_WIDTH: usize = 720;
const MOST_ZOOM: usize = 16;
const TITLE_HEIGHT: usize = 36;
const PAIRS_ACROSS: usize = 12;
/// The extra pixels between one line of pairs and the next.
const PAIR_GAP: usize = 4;

/// The shape of a tile: `(height, width)`, or `[height, width, channels]` as
/// [`Layer::patch_shape`](crate::Layer::patch_shape) gives it.
#[derive(Clone, Copy, Debug)]
pub struct TileShape([usize; 3]);

impl From<(usize, usize)> for TileShape {
    fn from((height, width): (usize, usize)) -> Self {
        Self([height, width, 1])
    }
}

impl From<[usize; 3]> for TileShape {
    fn from(shape: [usize; 3]) -> Self {
        Self(shape)
    }
}

/// A tile for each column of `weights`, `pixels × units`, as [`Layer::weights`](crate::Layer::weights)
/// gives them. `shape` is that of an image, or of a local layer's patch. In each tile 0 is mid-grey, and
/// the largest weight is black if positive or white if negative. Channels lie one below another.
///
/// # Errors
/// If `weights` is empty, does not have a row for each pixel, or has a value that cannot be drawn.
pub fn weight_tiles<T: Float>(
    weights: &ArrayRef2<T>,
    shape: impl Into<TileShape>,
    title: &str,
) -> Result<String> {
    let TileShape([height, width, channels]) = shape.into();
    let shape = (height.saturating_mul(channels), width);
    check_shape("rows of weights, one for each pixel", pixels(shape), weights.nrows())?;
    check_values("the weights", weights)?;
    let across = weights.ncols().min((2 * weights.ncols()).isqrt().next_multiple_of(4));
    let mut sheet = Sheet::new(shape);
    for (unit, weights) in weights.columns().into_iter().enumerate() {
        let plane = |channel: usize| {
            weights.iter().skip(channel).step_by(channels).map(|weight| weight.widen())
        };
        let weights = Array1::from_iter((0..channels).flat_map(plane));
        let largest = extremes(weights.abs()).1;
        sheet.draw(sheet.corner(unit / across, unit % across), &weights, (-largest, largest));
    }
    Ok(sheet.into_svg(title))
}

/// Each of `rows`, `n × pixels`, above the same row of `reconstructed`. `shape` is an image's height
/// and width. The lowest value in `rows` is white, and the highest is black.
///
/// # Errors
/// If there are no rows, the shapes disagree, or a value cannot be drawn.
pub fn reconstructions<T: Float>(
    rows: &ArrayRef2<T>,
    reconstructed: &ArrayRef2<T>,
    shape: (usize, usize),
    title: &str,
) -> Result<String> {
    check_shape("reconstructed rows", rows.nrows(), reconstructed.nrows())?;
    let range = extremes(rows.iter().map(|cell| cell.widen()));
    let mut sheet = Sheet::new(shape);
    let halves = [("the rows", rows), ("the reconstructions", reconstructed)];
    for (half, (what, images)) in halves.into_iter().enumerate() {
        check_shape("columns, one for each pixel", pixels(shape), images.ncols())?;
        check_values(what, images)?;
        for (row, image) in images.rows().into_iter().enumerate() {
            let line = row / PAIRS_ACROSS;
            let (top, left) = sheet.corner(2 * line + half, row % PAIRS_ACROSS);
            sheet.draw((top + line * PAIR_GAP, left), &image.mapv(T::widen), range);
        }
    }
    Ok(sheet.into_svg(title))
}

fn pixels((height, width): (usize, usize)) -> usize {
    height.saturating_mul(width)
}

/// A grid of tiles, a pixel apart.
struct Sheet {
    tile: (usize, usize),
    height: usize,
    width: usize,
    /// From white to black: the strokes so far, and the place where the last one ended.
    paths: [(String, (isize, isize)); GREYS],
}

impl Sheet {
    fn new(tile: (usize, usize)) -> Self {
        Self { tile, height: 0, width: 0, paths: Default::default() }
    }

    /// The top and left of a place in the grid.
    fn corner(&self, row: usize, column: usize) -> (usize, usize) {
        (1 + row * (self.tile.0 + 1), 1 + column * (self.tile.1 + 1))
    }

    /// Draws `image` from a corner, with `low` white and `high` black.
    fn draw(&mut self, (top, left): (usize, usize), image: &Array1<f64>, (low, high): (f64, f64)) {
        let (height, width) = self.tile;
        self.height = self.height.max(top + height + 1);
        self.width = self.width.max(left + width + 1);

        let darkness = |value: f64| if low < high { (value - low) / (high - low) } else { 0.5 };
        let grey = |&value: &f64| ((darkness(value) * GREYS as f64) as usize).min(GREYS - 1);
        let greys: Vec<usize> = image.iter().map(grey).collect();
        for (y, line) in (top as isize..).zip(greys.chunks(width)) {
            let mut x = left as isize;
            for run in line.chunk_by(usize::eq) {
                let (strokes, pen) = &mut self.paths[run[0]];
                *strokes += &format!("m{} {}h{}", x - pen.0, y - pen.1, run.len());
                x += run.len() as isize;
                *pen = (x, y);
            }
        }
    }

    fn into_svg(self, title: &str) -> String {
        let zoom = (SHEET_WIDTH / self.width).clamp(1, MOST_ZOOM);
        let (width, height) = (self.width * zoom, self.height * zoom + TITLE_HEIGHT);
        let title =
            printable(title).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let paths = String::from_iter(self.paths.iter().enumerate().map(|(grey, (strokes, _))| {
            // Just short of white, so that a blank tile shows against the page.
            let level = 245 - 245 * grey / (GREYS - 1);
            format!("<path stroke=\"rgb({level},{level},{level})\" d=\"M0 0{strokes}\"/>\n")
        }));
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">
<rect width="{width}" height="{height}" fill="#fff"/>
<text x="{middle}" y="24" text-anchor="middle" font-family="sans-serif" font-size="18">{title}</text>
<g transform="translate(0 {TITLE_HEIGHT}) scale({zoom}) translate(0 .5)" fill="none" shape-rendering="crispEdges">
{paths}</g>
</svg>
"##,
            middle = width / 2
        )
    }
}
