//! Windows that move over an image: copying patches out, and pooling.

use fearless_simd::prelude::*;

use super::simd::{Vector, lanes, load, splat, store, vectorized};
use super::{LINE, View, ViewMut, padded};

/// A window of some `size`, at every `stride` of an `image`. Pixels and places count line by line.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sweep {
    pub image: [usize; 2],
    pub size: [usize; 2],
    pub stride: [usize; 2],
}

impl Sweep {
    /// The window's places, down and across.
    pub fn places(&self) -> [usize; 2] {
        [0, 1].map(|axis| (self.image[axis] - self.size[axis]) / self.stride[axis] + 1)
    }

    pub fn count(&self) -> usize {
        self.places().iter().product()
    }

    /// The first pixel of the window at a `place`.
    pub fn corner(&self, place: usize) -> usize {
        let across = self.places()[1];
        place / across * self.stride[0] * self.image[1] + place % across * self.stride[1]
    }

    /// The pixels of the window at a `place`.
    pub fn pixels(self, place: usize) -> impl Iterator<Item = usize> {
        let corner = self.corner(place);
        (0..self.size[0]).flat_map(move |y| {
            let first = corner + y * self.image[1];
            first..first + self.size[1]
        })
    }
}

/// Where a patch's cells are, from its corner: in some `lines`, `pitch` apart, of `run` cells each.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Runs {
    pub lines: usize,
    pub run: usize,
    pub pitch: usize,
}

impl Runs {
    /// The cells from a patch's corner on that whole vectors of its runs touch.
    pub fn reach(&self) -> usize {
        (self.lines - 1) * self.pitch + padded(self.run)
    }

    /// Copies the patch at each of the `corners` into a row of `out`, which must be a line of the
    /// cache wider than a patch.
    pub fn gather(self, mut out: ViewMut<'_>, image: &[f32], corners: &[u32]) {
        let (Self { lines, run, pitch }, stride) = (self, out.stride());
        assert!(out.rows() == corners.len() && out.columns() >= lines * run + LINE);
        assert!(
            corners.iter().max().is_none_or(|&last| last as usize + self.reach() <= image.len())
        );
        let out = out.flat_mut().as_mut_ptr();
        vectorized!(padded(run), simd => {
            // A run's last vector spills over the start of the next, which is written after it.
            for (line, at) in (0..lines).flat_map(|line| (0..run).step_by(lanes(simd)).map(move |at| (line, at))) {
                for (row, &corner) in corners.iter().enumerate() {
                    // SAFETY: both assertions leave room for a whole vector from any cell of a patch.
                    unsafe { copy(simd, out.add(row * stride + line * run + at), image.as_ptr().add(corner as usize + line * pitch + at)) };
                }
            }
        });
    }
}

/// # Safety
/// Both sides must have a whole vector.
#[inline(always)]
unsafe fn copy<S: Simd>(_: S, to: *mut f32, from: *const f32) {
    // SAFETY: the caller vouches for both.
    unsafe { to.cast::<Vector<S>>().write_unaligned(from.cast::<Vector<S>>().read_unaligned()) };
}

/// The rows of a map that each pool takes: its corner's, plus each of the offsets.
#[derive(Clone, Debug)]
pub(crate) struct Pools {
    corners: Vec<usize>,
    offsets: Vec<usize>,
}

impl Pools {
    pub fn new(sweep: Sweep) -> Self {
        let corners = (0..sweep.count()).map(|place| sweep.corner(place)).collect();
        Self { corners, offsets: sweep.pixels(0).collect() }
    }

    pub fn count(&self) -> usize {
        self.corners.len()
    }

    /// Writes each pool's largest cell in each column of `map`. If `winners` has room, it gets the
    /// `tags` of their rows, as the bits of floats; the first's, in a tie.
    pub fn max(&self, mut out: ViewMut<'_>, winners: &mut [f32], map: View<'_>, tags: &[u32]) {
        let (cells, stride, out) = (map.flat(), map.stride(), out.flat_mut());
        vectorized!(stride, simd => for (pool, &corner) in self.corners.iter().enumerate() {
            let tag = |row: usize| f32::from_bits(tags[row]);
            for column in (0..stride).step_by(lanes(simd)) {
                let cells = &cells[corner * stride + column..];
                let (mut best, mut winner) = (load(simd, cells), splat(simd, tag(corner)));
                if winners.is_empty() {
                    for offset in &self.offsets[1..] {
                        let other = load(simd, &cells[offset * stride..]);
                        best = other.simd_gt(best).select(other, best);
                    }
                } else {
                    for offset in &self.offsets[1..] {
                        let other = load(simd, &cells[offset * stride..]);
                        let wins = other.simd_gt(best);
                        (best, winner) = (wins.select(other, best), wins.select(splat(simd, tag(corner + offset)), winner));
                    }
                    store(simd, winner, &mut winners[pool * stride + column..]);
                }
                store(simd, best, &mut out[pool * stride + column..]);
            }
        });
    }

    /// Writes each pool's mean in each column of `map`.
    pub fn mean(&self, mut out: ViewMut<'_>, map: View<'_>) {
        let share = 1.0 / self.offsets.len() as f32;
        out.flat_mut().fill(0.0);
        vectorized!(map.stride(), _simd => for (pool, corner) in self.corners.iter().enumerate() {
            self.offsets.iter().for_each(#[inline(always)] |offset| add(out.row_mut(pool), map.row(corner + offset), share));
        });
    }

    /// The transpose of [`Self::mean`], from the pools' `deltas` without padding.
    pub fn spread(&self, mut map: ViewMut<'_>, deltas: &[f32]) {
        let share = 1.0 / self.offsets.len() as f32;
        map.flat_mut().fill(0.0);
        vectorized!(map.stride(), _simd => for (deltas, corner) in deltas.chunks(map.columns()).zip(&self.corners) {
            self.offsets.iter().for_each(#[inline(always)] |offset| add(map.row_mut(corner + offset), deltas, share));
        });
    }
}

#[inline(always)]
fn add(sums: &mut [f32], terms: &[f32], factor: f32) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}
