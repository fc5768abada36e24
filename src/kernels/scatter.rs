//! Backpropagation through a local layer, one delta at a time. For the delta δ of unit j at a place:
//!
//! ```text
//! ∂E/∂Wⱼ += δ × patch(place)          ∂E/∂patch(place) += δ × Wⱼ
//! ```
//!
//! Under max pooling only a pool's winner has a delta, and under ReLU only some of those, so a matrix
//! product would spend most of its time on zeros.

use fearless_simd::prelude::*;

use super::simd::{Vector, lanes, load, splat, store, vectorized};
use super::{Runs, padded};

/// Places whose deltas are listed at a time.
const BLOCK: usize = 256;

/// One image's deltas, with a row for each of `count` places or pools and a column for each unit.
pub(crate) struct Deltas<'a> {
    pub cells: &'a [f32],
    pub count: usize,
    pub units: usize,
    pub stride: usize,
    pub corners: Corners<'a>,
}

/// Where in the image each delta's patch starts.
#[derive(Clone, Copy)]
pub(crate) enum Corners<'a> {
    ByRow(&'a [u32]),
    /// As the bits of floats, in padded rows.
    ByCell(&'a [f32]),
}

/// The gradients that are wanted. Weights have a row for each unit, in which each run is padded with 0.
pub(crate) struct Gradients<'a> {
    /// The image, and the gradients of the weights and of the biases. The first one's padding gets junk.
    pub of_layer: Option<(&'a [f32], &'a mut [f32], &'a mut [f32])>,
    /// The weights, and the gradient of the image.
    pub of_image: Option<(&'a [f32], &'a mut [f32])>,
}

impl Runs {
    /// The floats that a unit's weights take.
    pub fn unit_stride(&self) -> usize {
        padded(self.lines * padded(self.run))
    }

    /// Adds what some `deltas` contribute to the `gradients`.
    pub fn scatter(self, deltas: &Deltas<'_>, mut gradients: Gradients<'_>, taps: &mut Vec<usize>) {
        let lengths = gradients.of_layer.iter().map(|own| own.0.len());
        let length = lengths.chain(gradients.of_image.iter().map(|own| own.1.len())).min();
        let Some(length) = length else { return };
        let last_corner = length.checked_sub(self.reach()).expect("a patch fits") as u32;
        let mut list = [(0, 0.0); BLOCK];
        vectorized!(padded(self.run), simd => {
            // Where each vector of a unit's weights meets the image, from a patch's corner.
            taps.clear();
            taps.extend((0..self.lines).flat_map(|line| (0..padded(self.run)).step_by(lanes(simd)).map(move |at| line * self.pitch + at)));
            for first in (0..deltas.count).step_by(BLOCK) {
                for unit in 0..deltas.units {
                    let (list, sum) = deltas.list(&mut list, first, unit, last_corner);
                    gradients.of_layer.iter_mut().for_each(|(_, _, of_bias)| of_bias[unit] += sum);
                    let mut done = if list.is_empty() { taps.len() } else { 0 };
                    while done < taps.len() {
                        let (taps, at) = (&taps[done..], unit * self.unit_stride() + done * lanes(simd));
                        // SAFETY: no listed corner is past the last, and no tap's vector is past the reach.
                        done += unsafe {
                            match taps.len() {
                                6.. => gradients.add::<_, 6>(simd, list, taps, at),
                                5 => gradients.add::<_, 5>(simd, list, taps, at),
                                3.. => gradients.add::<_, 3>(simd, list, taps, at),
                                _ => gradients.add::<_, 1>(simd, list, taps, at),
                            }
                        };
                    }
                }
            }
        });
    }
}

impl Deltas<'_> {
    /// The corner and the value of a `unit`'s deltas that are not 0, in the block from the `first` row
    /// on, and their sum.
    #[inline(always)]
    fn list<'a>(
        &self,
        list: &'a mut [(u32, f32); BLOCK],
        first: usize,
        unit: usize,
        last_corner: u32,
    ) -> (&'a [(u32, f32)], f32) {
        let (mut count, mut sum, width) = (0, 0.0, padded(self.units));
        for row in first..self.count.min(first + BLOCK) {
            let corner = match self.corners {
                Corners::ByRow(corners) => corners[row],
                Corners::ByCell(corners) => corners[row * width + unit].to_bits(),
            };
            let delta = self.cells[row * self.stride + unit];
            list[count % BLOCK] = (corner.min(last_corner), delta);
            (count, sum) = (count + usize::from(delta.to_bits() << 1 != 0), sum + delta);
        }
        (&list[..count], sum)
    }
}

impl Gradients<'_> {
    /// Deals with the first `N` of the `taps`, whose weights start `at` that float, and returns `N`.
    ///
    /// # Safety
    /// The image and its gradient must have a whole vector at each listed corner plus each tap.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant indices keep the arrays in registers")]
    unsafe fn add<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        list: &[(u32, f32)],
        taps: &[usize],
        at: usize,
    ) -> usize {
        let (taps, width) = (*taps.first_chunk::<N>().expect("there are that many"), lanes(simd));
        let mut held = [splat(simd, 0.0); N];
        if let Some((image, of_weights, _)) = &mut self.of_layer {
            let of_weights = &mut of_weights[at..][..N * width];
            for n in 0..N {
                held[n] = load(simd, &of_weights[n * width..]);
            }
            for &(corner, delta) in list {
                let patch = image.as_ptr().wrapping_add(corner as usize);
                for n in 0..N {
                    // SAFETY: the caller vouches for this vector.
                    let cells = unsafe { patch.add(taps[n]).cast::<Vector<S>>().read_unaligned() };
                    held[n] = cells.mul_add(delta, held[n]);
                }
            }
            for n in 0..N {
                store(simd, held[n], &mut of_weights[n * width..]);
            }
        }
        if let Some((weights, of_image)) = &mut self.of_image {
            let weights = &weights[at..][..N * width];
            for n in 0..N {
                held[n] = load(simd, &weights[n * width..]);
            }
            for &(corner, delta) in list {
                let patch = of_image.as_mut_ptr().wrapping_add(corner as usize);
                for n in 0..N {
                    // SAFETY: as above.
                    unsafe {
                        let cells = patch.add(taps[n]).cast::<Vector<S>>();
                        cells.write_unaligned(held[n].mul_add(delta, cells.read_unaligned()));
                    }
                }
            }
        }
        N
    }
}
