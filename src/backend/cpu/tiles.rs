//! The sums of a local layer with 3 × 3 patches, in under half the multiply-adds: see `kernels/winograd.rs`.

use super::weights::{PANEL, Scratch, Shape, Weights, panels};
use crate::kernels::winograd::{self, PLANES, Tile};
use crate::kernels::{Buffer, LINE, Left, Merge, Right, ViewMut, multiply, odd_lines};
use crate::model::Geometry;

/// The most tiles in one product.
const BLOCK: usize = 42;

pub(super) struct Tiles {
    tiles: Vec<Tile>,
    geometry: Geometry,
    /// A row for each channel of each plane.
    weights: Weights,
}

impl Tiles {
    /// For a layer with these `weights`, if it is of the kind that gains. With few channels or units, the
    /// transforms would cost more than they save.
    pub fn new(geometry: Geometry, weights: &Weights) -> Option<Self> {
        let (patches, channels) = (geometry.patches(), geometry.channels());
        let [down, across] = patches.places();
        if patches.size != [3, 3]
            || patches.stride != [1, 1]
            || channels.min(geometry.local.units) < LINE
            || down.min(across) < 2
        {
            return None;
        }
        // The last tile of an odd side overlaps the one before it.
        let starts = |places: usize| (0..places).step_by(2).map(move |start| start.min(places - 2));
        let places = starts(down).flat_map(|y| starts(across).map(move |x| y * across + x));
        let tiles =
            places.map(|place| Tile { corner: patches.corner(place) * channels, place }).collect();
        let mut own = Self {
            tiles,
            geometry,
            weights: Weights::zeros(Shape { rows: PLANES * channels, ..weights.shape }),
        };
        own.update(weights);
        Some(own)
    }

    /// Takes on the layer's new `weights`.
    pub fn update(&mut self, weights: &Weights) {
        for units in panels(0..weights.shape.columns) {
            let out = self.weights.shape.view_mut(&mut self.weights.cells, units.clone());
            winograd::of_weights(out, weights.view(units));
        }
    }

    /// Writes the `map` of sums for a padded `image`.
    pub fn sums(
        &self,
        mut map: ViewMut<'_>,
        image: &[f32],
        bias: &[f32],
        [planes, products]: [&mut Buffer; 2],
        scratch: &mut Scratch,
    ) {
        let (patches, channels) = (self.geometry.patches(), self.geometry.channels());
        let plane = channels.next_multiple_of(LINE);
        for tiles in self.tiles.chunks(self.tiles.len().div_ceil(self.tiles.len().div_ceil(BLOCK)))
        {
            let [mut planes, mut products] =
                [(&mut *planes, plane), (&mut *products, PANEL)].map(|(room, width)| {
                    room.shaped(tiles.len(), PLANES * width, odd_lines(PLANES * width))
                });
            winograd::of_image(
                planes.view_mut(),
                image,
                tiles,
                [patches.image[1] * channels, channels],
            );
            for units in panels(0..map.columns()) {
                for number in 0..PLANES {
                    let left = Left::new(
                        planes.view().select_columns(number * plane..number * plane + channels),
                    );
                    let weights = self
                        .weights
                        .view(units.clone())
                        .select_rows(number * channels..(number + 1) * channels);
                    let stride = products.stride();
                    let out = ViewMut::new(
                        &mut products.flat_mut()[number * PANEL..],
                        tiles.len(),
                        units.len(),
                        stride,
                    );
                    multiply(
                        out,
                        left,
                        Right::prepare(weights, &left, &mut scratch.right),
                        &[],
                        Merge::Replace,
                        &mut scratch.prefetcher,
                    );
                }
                winograd::to_map::<PANEL>(
                    map.columns_mut(units.clone()),
                    products.view(),
                    tiles,
                    patches.places()[1],
                    &bias[units.start..],
                );
            }
        }
    }
}
