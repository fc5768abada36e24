//! A local layer is a dense one whose rows are patches, and whose outputs are then pooled. A dense
//! layer is thus a local one with a single patch, and these are then all the identity.

use ndarray::Axis;

use super::Matrix;
use crate::Pooling;
use crate::model::Geometry;
use crate::objective::Shift;
use crate::random::Key;

/// Where each cell of the patch at a `place` is in the image, unless it is padding.
fn cells(geometry: Geometry, place: usize) -> impl Iterator<Item = Option<usize>> {
    let channels = geometry.channels();
    geometry
        .pixels_at(place)
        .flat_map(move |pixel| (0..channels).map(move |channel| Some(pixel? * channels + channel)))
}

/// A row for each place of each of the `images`.
pub(super) fn patches(geometry: Geometry, images: &Matrix) -> Matrix {
    let places = geometry.patches().count();
    let mut patches = Matrix::zeros((images.nrows() * places, geometry.patch_cells()));
    for (row, mut patch) in patches.outer_iter_mut().enumerate() {
        for (cell, source) in patch.iter_mut().zip(cells(geometry, row % places)) {
            *cell = source.map_or(0.0, |source| images[[row / places, source]]);
        }
    }
    patches
}

/// The transpose of [`patches`]: each cell of an image gets the sum of its copies' `deltas`.
pub(super) fn unpatched(geometry: Geometry, deltas: &Matrix) -> Matrix {
    let places = geometry.patches().count();
    let mut images = Matrix::zeros((deltas.nrows() / places, geometry.image.iter().product()));
    for (row, patch) in deltas.outer_iter().enumerate() {
        for (delta, source) in patch.iter().zip(cells(geometry, row % places)) {
            source.into_iter().for_each(|source| images[[row / places, source]] += delta);
        }
    }
    images
}

/// Pooling as a linear map: which output takes what share of which cell of the map.
pub(super) struct Shares {
    terms: Vec<([usize; 2], [usize; 2], f32)>,
    outputs: (usize, usize),
    map: (usize, usize),
}

impl Shares {
    /// For a `map` of sums with a row for each place of each image. The largest sum has the largest output.
    pub fn new(geometry: Geometry, map: &Matrix) -> Self {
        let (pools, places, units) = (geometry.pools(), geometry.patches().count(), map.ncols());
        let (outputs, mut terms) = ((map.nrows() / places, pools.count() * units), Vec::new());
        for (image, output) in ndarray::indices(outputs) {
            let pixels = pools.pixels(output / units);
            let mut cells =
                Vec::from_iter(pixels.map(|place| [image * places + place, output % units]));
            if geometry.local.pooling == Pooling::Max {
                cells = vec![
                    cells.into_iter().reduce(|a, b| if map[b] > map[a] { b } else { a }).unwrap(),
                ];
            }
            terms.extend(
                cells.iter().map(|&cell| ([image, output], cell, 1.0 / cells.len() as f32)),
            );
        }
        Self { terms, outputs, map: map.dim() }
    }

    pub fn pool(&self, map: &Matrix) -> Matrix {
        let mut outputs = Matrix::zeros(self.outputs);
        self.terms.iter().for_each(|&(output, cell, share)| outputs[output] += share * map[cell]);
        outputs
    }

    pub fn unpool(&self, deltas: &Matrix) -> Matrix {
        let mut map = Matrix::zeros(self.map);
        self.terms.iter().for_each(|&(output, cell, share)| map[cell] += share * deltas[output]);
        map
    }
}

/// Each of the `images`, moved as its own child of `key` says.
pub(super) fn shifted(shift: Option<Shift>, images: Matrix, key: Key) -> Matrix {
    let Some(shift @ Shift { image: [height, width, channels], .. }) = shift else { return images };
    Matrix::from_shape_fn(images.dim(), |(row, cell)| {
        let ([dy, dx], pixel) = (shift.draw(key.child(row as u64)), cell / channels);
        let y = (pixel / width).saturating_add_signed(dy).min(height - 1);
        let x = (pixel % width).saturating_add_signed(dx).min(width - 1);
        images[[row, (y * width + x) * channels + cell % channels]]
    })
}

/// 1 for the cells of a code `y` that are among their row's largest `winners`, and are their column's
/// largest in their group of `rivals`. The others get 0.
pub(super) fn survivors(y: &Matrix, winners: Option<usize>, rivals: usize) -> Matrix {
    Matrix::from_shape_fn(y.dim(), |(row, unit)| {
        if winners.is_none() && rivals == 1 {
            return 1.0;
        }
        let beats = |&&other: &&f32| other > y[[row, unit]];
        let group = y.axis_chunks_iter(Axis(0), rivals).nth(row / rivals).unwrap();
        let is_top = winners.is_none_or(|k| y.row(row).iter().filter(beats).count() < k);
        f32::from(is_top && group.column(unit).iter().find(beats).is_none())
    })
}
