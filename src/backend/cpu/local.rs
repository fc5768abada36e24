//! Taking one image through a local layer, and its deltas back. Only this image's feature map exists,
//! and only a block of its patches.

use std::cell::RefCell;

use super::forward::Packed;
use super::weights::{Request, Scratch};
use crate::Pooling;
use crate::kernels::restore::unpad;
use crate::kernels::scatter::{Corners, Deltas, Gradients};
use crate::kernels::{Buffer, LINE, Left, Pools, Runs, View, ViewMut, padded};
use crate::model::Geometry;

/// The cells of patches that are copied out for one product.
const BLOCK_CELLS: usize = 32 << 10;

/// A [`Geometry`], in the terms of the kernels.
#[derive(Clone)]
pub(super) struct Windows {
    pub geometry: Geometry,
    pub runs: Runs,
    /// Where each patch starts in the padded image.
    corners: Vec<u32>,
    pools: Pools,
}

#[derive(Default)]
struct Room {
    image: Buffer,
    of_image: Buffer,
    patches: Buffer,
    paired: Buffer,
    map: Buffer,
    pooled: Buffer,
    taps: Vec<usize>,
}

thread_local!(static ROOM: RefCell<Room> = RefCell::default());

/// What backpropagation has of one image.
pub(super) struct Trace<'a> {
    pub image: &'a [f32],
    pub kept: &'a [f32],
    /// Under max pooling `∂E/∂s` of each pool's winner, and else `∂E/∂y` of each pool.
    pub deltas: &'a [f32],
}

impl Windows {
    pub fn new(geometry: Geometry) -> Self {
        let (patches, channels) = (geometry.patches(), geometry.channels());
        let [lines, across] = patches.size;
        let corners = (0..patches.count()).map(|place| (patches.corner(place) * channels) as u32);
        Self {
            geometry,
            runs: Runs { lines, run: across * channels, pitch: patches.image[1] * channels },
            corners: corners.collect(),
            pools: Pools::new(geometry.pools()),
        }
    }

    pub fn places(&self) -> usize {
        self.corners.len()
    }

    /// An activation never falls, so it can come after the largest sum has been found.
    pub fn pools_sums(&self) -> bool {
        self.geometry.local.pooling == Pooling::Max
    }

    /// The floats that [`Self::forward`] keeps for the way back: the winners' corners, or the whole map.
    pub fn kept(&self) -> usize {
        let rows = if self.pools_sums() { self.pools.count() } else { self.places() };
        rows * padded(self.geometry.local.units)
    }

    /// Writes the `layer`'s `outputs` for an `image`, and fills `kept` unless it is empty.
    pub fn forward(
        &self,
        layer: &Packed,
        [outputs, kept]: [&mut [f32]; 2],
        image: &[f32],
        mixed: bool,
        scratch: &mut Scratch,
    ) {
        let units = self.geometry.local.units;
        ROOM.with_borrow_mut(|room| {
            let (image, mut map) =
                (self.pad(&mut room.image, image), room.map.dense(self.places(), units));
            let own = [&mut room.patches, &mut room.paired];
            match layer.tiles.as_ref().filter(|_| !mixed) {
                Some(tiles) => tiles.sums(map.view_mut(), image, &layer.bias, own, scratch),
                None => self.sums(map.view_mut(), (image, layer, mixed), own, scratch),
            }
            let mut pooled = room.pooled.dense(self.pools.count(), units);
            if self.pools_sums() {
                self.pools.max(pooled.view_mut(), kept, map.view(), &self.corners);
                layer.activation.apply(pooled.view_mut());
            } else {
                layer.activation.apply(map.view_mut());
                kept.copy_from_slice(&map.flat()[..kept.len()]);
                self.pools.mean(pooled.view_mut(), map.view());
            }
            unpad(outputs, pooled.view());
        });
    }

    /// Writes the `map` of a `layer`'s sums for a padded `image`.
    fn sums(
        &self,
        mut map: ViewMut<'_>,
        (image, layer, mixed): (&[f32], &Packed, bool),
        [patches, paired]: [&mut Buffer; 2],
        scratch: &mut Scratch,
    ) {
        let cells = self.geometry.patch_cells();
        let blocks = (self.places() * cells).div_ceil(BLOCK_CELLS);
        let rows = self.places().div_ceil(blocks).next_multiple_of(24);
        for (first, corners) in (0..).step_by(rows).zip(self.corners.chunks(rows)) {
            let mut patches = patches.dense(corners.len(), cells + LINE);
            self.runs.gather(patches.view_mut(), image, corners);
            let patches = patches.view().select_columns(0..cells);
            let left = Left::prepare(patches, mixed, paired);
            let request = Request { bias: Some(&layer.bias), ..Request::plain(left) };
            layer.weights.multiply(map.rows_mut(first..first + corners.len()), request, scratch);
        }
    }

    /// Adds to the gradients of the `layer`'s weights and biases, and writes that of the image, where
    /// those are wanted. The weights and their gradient are `by_unit`.
    pub fn backward(
        &self,
        (layer, by_unit): (&Packed, &[f32]),
        trace: Trace<'_>,
        of_layer: Option<&mut [Buffer; 2]>,
        of_image: Option<&mut [f32]>,
    ) {
        let units = self.geometry.local.units;
        ROOM.with_borrow_mut(|room| {
            let deltas = if self.pools_sums() {
                let (count, corners) = (self.pools.count(), Corners::ByCell(trace.kept));
                Deltas { cells: trace.deltas, count, units, stride: units, corners }
            } else {
                let (count, stride) = (self.places(), padded(units));
                let mut map = room.map.dense(count, units);
                self.pools.spread(map.view_mut(), trace.deltas);
                layer.activation.chain(map, View::new(trace.kept, count, units, stride), 1.0);
                Deltas {
                    cells: &room.map,
                    count,
                    units,
                    stride,
                    corners: Corners::ByRow(&self.corners),
                }
            };
            let gradients = Gradients {
                of_layer: of_layer.map(|[of_weights, of_bias]| {
                    (self.pad(&mut room.image, trace.image), &mut **of_weights, &mut **of_bias)
                }),
                of_image: of_image.is_some().then(|| (by_unit, self.blank(&mut room.of_image))),
            };
            self.runs.scatter(&deltas, gradients, &mut room.taps);
            for (line, start) in
                of_image.into_iter().flat_map(|out| out.chunks_mut(self.line())).zip(self.starts())
            {
                line.copy_from_slice(&room.of_image[start..][..line.len()]);
            }
        });
    }

    /// A padded image of zeros, with room for vectors that spill over its end.
    fn blank<'a>(&self, room: &'a mut Buffer) -> &'a mut [f32] {
        let cells = self.geometry.patches().image[0] * self.runs.pitch + LINE;
        room.dense(1, cells).flat_mut().fill(0.0);
        &mut room[..cells]
    }

    fn pad<'a>(&self, room: &'a mut Buffer, image: &[f32]) -> &'a [f32] {
        let padded = self.blank(room);
        for (line, start) in image.chunks(self.line()).zip(self.starts()) {
            padded[start..][..line.len()].copy_from_slice(line);
        }
        padded
    }

    /// The cells in a line of the image.
    fn line(&self) -> usize {
        self.geometry.image[1] * self.geometry.channels()
    }

    /// Where each of those lines starts in the padded image.
    fn starts(&self) -> impl Iterator<Item = usize> {
        let [top, left] = self.geometry.local.padding;
        (top * self.runs.pitch + left * self.geometry.channels()..).step_by(self.runs.pitch)
    }
}
