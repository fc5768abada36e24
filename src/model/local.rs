//! Local connections: one set of weights, applied to a patch at every place of an image.

use std::fmt;

use crate::error::check_option;
use crate::kernels::Sweep;
use crate::{Error, Result};

/// The most cells in one image at any depth, with its padding and before it is pooled.
const MAX_CELLS: usize = 1 << 28;

/// The sizes of a local (convolutional) layer. Each pair is a height and a width, so for a signal
/// the first is 1, or 0 for padding.
///
/// ```
/// use layerwise::Local;
///
/// let layer = Local::new(32, [5, 5]).padding([2, 2]).max_pool([2, 2], [2, 2]);
/// assert_eq!(layer.output_shape([28, 28, 1])?, [14, 14, 32]);
/// # Ok::<(), layerwise::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Local {
    /// The outputs at each place, which are the next layer's channels.
    pub units: usize,
    /// The pixels that a unit sees.
    pub patch: [usize; 2],
    /// The step from one patch to the next.
    pub stride: [usize; 2],
    /// The pixels of 0, in scaled units, that are added on each side.
    pub padding: [usize; 2],
    /// How a pool of neighbouring outputs becomes one.
    pub pooling: Pooling,
    /// The places in a pool.
    pub pool: [usize; 2],
    /// The step from one pool to the next.
    pub pool_stride: [usize; 2],
}

/// What a [`Local`] layer keeps of a unit's outputs at neighbouring places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pooling {
    /// The largest.
    Max,
    /// Their mean.
    Mean,
}

impl Local {
    /// This many `units` on every `patch`, with a stride of 1, and no padding or pooling.
    pub fn new(units: usize, patch: [usize; 2]) -> Self {
        let (stride, padding, pool, pool_stride) = ([1; 2], [0; 2], [1; 2], [1; 2]);
        Self { units, patch, stride, padding, pooling: Pooling::Max, pool, pool_stride }
    }

    /// Sets the step between patches. Pixels that are left over at the far edges are not seen.
    pub fn stride(self, stride: [usize; 2]) -> Self {
        Self { stride, ..self }
    }

    /// Sets the padding on each side, which must be less than the patch.
    pub fn padding(self, padding: [usize; 2]) -> Self {
        Self { padding, ..self }
    }

    /// Keeps each unit's largest output in every `pool`. Pools overlap if their `stride` is smaller.
    pub fn max_pool(self, pool: [usize; 2], stride: [usize; 2]) -> Self {
        Self { pooling: Pooling::Max, pool, pool_stride: stride, ..self }
    }

    /// Like [`max_pool`](Self::max_pool), for the mean.
    pub fn mean_pool(self, pool: [usize; 2], stride: [usize; 2]) -> Self {
        Self { pooling: Pooling::Mean, ..self.max_pool(pool, stride) }
    }

    /// The height, width and channels that it makes of an `image` with those.
    ///
    /// # Errors
    /// If a size is 0 or too large, or the patch or the pool does not fit.
    pub fn output_shape(self, image: [usize; 3]) -> Result<[usize; 3]> {
        Geometry::new(image, self).map(|geometry| geometry.output_shape())
    }
}

/// A local layer on images of one shape, which it is known to fit. An image is a row of cells in the
/// order height, width, channels. So is a patch, and so is the layer's output.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Geometry {
    pub image: [usize; 3],
    pub local: Local,
}

/// The cells in an image of this `shape`, unless it has none or too many.
pub(crate) fn cells_of(shape: [usize; 3]) -> Result<usize> {
    let cells = shape.into_iter().fold(1, usize::saturating_mul);
    (1..=MAX_CELLS).contains(&cells).then_some(cells).ok_or(Error::InvalidImage { shape })
}

impl Geometry {
    pub fn new(image: [usize; 3], local: Local) -> Result<Self> {
        cells_of(image)?;
        let sizes = [
            ("a local layer's number of units", [local.units; 2]),
            ("a side of a patch", local.patch),
            ("a patch's stride", local.stride),
            ("a side of a pool", local.pool),
            ("a pool's stride", local.pool_stride),
        ];
        for (name, size) in sizes.iter().flat_map(|&(name, pair)| pair.map(|size| (name, size))) {
            check_option((1..=MAX_CELLS).contains(&size), name, size as f64, "from 1 to 2²⁸")?;
        }
        for (padding, patch) in local.padding.into_iter().zip(local.patch) {
            check_option(padding < patch, "the padding", padding as f64, "less than the patch")?;
        }
        let check = |what: &'static str, Sweep { image, size, .. }: Sweep, depth: usize| {
            if size[0] > image[0] || size[1] > image[1] {
                return Err(Error::DoesNotFit { what, size, within: image });
            }
            cells_of([image[0], image[1], depth])
        };
        let geometry = Self { image, local };
        check("patch", geometry.patches(), image[2])?;
        check("pool", geometry.pools(), local.units)?;
        Ok(geometry)
    }

    /// A dense layer, seen as one patch that covers its `inputs`.
    pub fn whole(inputs: usize, units: usize) -> Self {
        Self { image: [1, 1, inputs], local: Local::new(units, [1, 1]) }
    }

    pub fn channels(&self) -> usize {
        self.image[2]
    }

    /// The patches, on the padded image.
    pub fn patches(&self) -> Sweep {
        let Local { patch, stride, padding, .. } = self.local;
        Sweep {
            image: [0, 1].map(|axis| self.image[axis] + 2 * padding[axis]),
            size: patch,
            stride,
        }
    }

    /// The pools, on the map of the patches' outputs.
    pub fn pools(&self) -> Sweep {
        Sweep {
            image: self.patches().places(),
            size: self.local.pool,
            stride: self.local.pool_stride,
        }
    }

    pub fn patch_shape(&self) -> [usize; 3] {
        [self.local.patch[0], self.local.patch[1], self.channels()]
    }

    pub fn patch_cells(&self) -> usize {
        self.patch_shape().iter().product()
    }

    pub fn output_shape(&self) -> [usize; 3] {
        let [height, width] = self.pools().places();
        [height, width, self.local.units]
    }

    /// Which pixel of the image each one of the patch at a `place` is, unless it is padding.
    pub fn pixels_at(&self, place: usize) -> impl Iterator<Item = Option<usize>> + use<> {
        let (patches, [height, width, _], [top, left]) =
            (self.patches(), self.image, self.local.padding);
        patches.pixels(place).map(move |pixel| {
            let (y, x) = (pixel / patches.image[1], pixel % patches.image[1]);
            let (y, x) = (y.wrapping_sub(top), x.wrapping_sub(left));
            (y < height && x < width).then(|| y * width + x)
        })
    }
}

/// A shape as `28×28×1`.
pub(crate) struct Sides<'a>(pub &'a [usize]);

impl fmt::Display for Sides<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(usize::to_string)).join("×"))
    }
}
