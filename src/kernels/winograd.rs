//! Winograd's F(2 × 2, 3 × 3), after Lavin and Gray (2016). The four sums `Y` of a 3 × 3 filter `g` on a
//! 4 × 4 tile `d` take 16 products for each channel, in place of 36:
//!
//! ```text
//! Y = Aᵀ [ Σ over channels of (G g Gᵀ) ⊙ (Bᵀ d B) ] A
//! ```
//!
//! Each of the 16 sums over channels is a matrix product. Here are the three transforms around them.

use fearless_simd::prelude::*;

use super::simd::{Vector, lanes, load, splat, store, vectorized};
use super::{LINE, View, ViewMut};

/// The cells of a transformed tile.
pub(crate) const PLANES: usize = 16;

/// A transform `line` of `FROM` vectors to `TO`, applied to each row of a square and then to each column.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant indices keep the squares in registers")]
fn both_ways<S: Simd, const FROM: usize, const TO: usize>(
    simd: S,
    read: impl Fn(usize, usize) -> Vector<S>,
    line: impl Fn([Vector<S>; FROM]) -> [Vector<S>; TO],
    mut write: impl FnMut(usize, usize, Vector<S>),
) {
    let (mut rows, mut cells) = ([[splat(simd, 0.0); TO]; FROM], [splat(simd, 0.0); FROM]);
    for y in 0..FROM {
        for x in 0..FROM {
            cells[x] = read(y, x);
        }
        rows[y] = line(cells);
    }
    for x in 0..TO {
        for y in 0..FROM {
            cells[y] = rows[y][x];
        }
        let column = line(cells);
        for y in 0..TO {
            write(y, x, column[y]);
        }
    }
}

/// `G g Gᵀ`. Both sides have a column for each unit, and a row for each channel of each of their cells.
pub(crate) fn of_weights(mut out: ViewMut<'_>, weights: View<'_>) {
    let channels = weights.rows() / 9;
    vectorized!(out.stride(), simd => for channel in 0..channels {
        for at in (0..weights.padded_width()).step_by(lanes(simd)) {
            both_ways(
                simd,
                #[inline(always)] |y, x| load(simd, &weights.padded_row((3 * y + x) * channels + channel)[at..]),
                #[inline(always)] |[a, b, c]| [a, (a + c + b) * 0.5, (a + c - b) * 0.5, c],
                #[inline(always)] |y, x, cells| store(simd, cells, &mut out.padded_row_mut((4 * y + x) * channels + channel)[at..]),
            );
        }
    });
}

/// Where a tile is: its first cell in the image, and the row of its first sum in the map.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tile {
    pub corner: usize,
    pub place: usize,
}

/// `Bᵀ d B` for some `tiles` of an `image` whose lines are `pitch` cells apart. A row of `out` has one tile's
/// planes, each of its `channels` and their padding to a line of the cache.
pub(crate) fn of_image(
    mut out: ViewMut<'_>,
    image: &[f32],
    tiles: &[Tile],
    [pitch, channels]: [usize; 2],
) {
    let plane = channels.next_multiple_of(LINE);
    vectorized!(LINE, simd => for (row, tile) in tiles.iter().enumerate() {
        for at in (0..channels).step_by(lanes(simd)) {
            let (out, image) = (&mut out.padded_row_mut(row)[at..], &image[tile.corner + at..]);
            both_ways(
                simd,
                #[inline(always)] |y, x| load(simd, &image[y * pitch + x * channels..]),
                #[inline(always)] |[a, b, c, d]| [a - c, b + c, c - b, b - d],
                #[inline(always)] |y, x, cells| store(simd, cells, &mut out[(4 * y + x) * plane..]),
            );
        }
    });
}

/// `Aᵀ M A + bias`, into a `map` that is this many places `across`. A row of `products` has one tile's planes,
/// `PLANE` floats apart.
pub(crate) fn to_map<const PLANE: usize>(
    mut map: ViewMut<'_>,
    products: View<'_>,
    tiles: &[Tile],
    across: usize,
    bias: &[f32],
) {
    let (width, stride, map) = (map.padded_width(), map.stride(), map.flat_mut());
    vectorized!(stride, simd => for (row, tile) in tiles.iter().enumerate() {
        for at in (0..width.min(PLANE)).step_by(lanes(simd)) {
            let products = &products.padded_row(row)[at..][..(PLANES - 1) * PLANE + lanes(simd)];
            let (bias, map) = (load(simd, &bias[at..]), &mut map[tile.place * stride + at..]);
            both_ways(
                simd,
                #[inline(always)] |y, x| load(simd, &products[(4 * y + x) * PLANE..]),
                #[inline(always)] |[a, b, c, d]| [a + b + c, b - c - d],
                #[inline(always)] |y, x, sums| store(simd, sums + bias, &mut map[(y * across + x) * stride..]),
            );
        }
    });
}
