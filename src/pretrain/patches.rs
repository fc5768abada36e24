//! The rows that a local layer's autoencoder trains on: a bounded sample of patches, from a sample of
//! the images as the layers so far see them.

use std::ops::ControlFlow;

use ndarray::{Array2, ArrayView1};

use crate::backend::{Compiled, Pipeline};
use crate::data::{Rows, Table};
use crate::error::check_rows;
use crate::model::{Geometry, Network, Readout};
use crate::random::{Key, Stream};
use crate::training::Dataset;
use crate::{Layer, Result, Training};

/// The most patches in a sample, and the most cells.
const PATCHES: usize = 1 << 16;
const CELLS: usize = 1 << 24;
/// Neighbouring patches are much alike, so an image gives one in this many, if there are enough images.
const THINNING: usize = 16;
/// The most cells of feature maps that are held at a time.
const BLOCK_CELLS: usize = 1 << 20;

/// A row for each patch.
pub(super) struct Patches {
    pub training: Array2<f32>,
    pub validation: Option<Array2<f32>>,
}

impl Patches {
    /// The patches of `geometry` in the outputs of the layers `below`. Whole images are held out, and the
    /// same ones for every layer.
    pub fn sample(
        data: &mut Dataset<'_>,
        below: &[Layer],
        geometry: Geometry,
        (training, key): (&Training, Key),
    ) -> Result<Self> {
        let network = Compiled::new(Network::new(data.scaler.clone(), below.to_vec(), Vec::new()));
        let network = network.on(training.chosen_device())?;
        let pipeline = network.pipeline().threads(data.threads).mixed(training.is_mixed());
        let (sampler, total) = (Sampler { pipeline, geometry, key }, data.survey.rows);
        let held = (total as f64 * training.hold_out.unwrap_or(0.0)) as usize;
        let is_held =
            |row: usize| training.key().stream(Stream::HoldOut).spreads_to(row, held, total);

        let columns = data.scaler.len();
        let validation = match (data.validation, training.hold_out) {
            (Some((x, _)), _) => {
                Some(sampler.take(&mut Rows::Table(x), columns, x.rows(), 8, &|_| true)?)
            }
            (None, Some(_)) => {
                check_rows("the share held out", 1, held)?;
                Some(sampler.take(&mut data.rows, columns, held, 8, &is_held)?)
            }
            (None, None) => None,
        };
        let training =
            sampler.take(&mut data.rows, columns, total - held, 1, &|row| !is_held(row))?;
        Ok(Self { training, validation })
    }
}

struct Sampler<'a> {
    pipeline: Pipeline<'a>,
    geometry: Geometry,
    key: Key,
}

impl Sampler<'_> {
    /// Patches of the `count` images that are `eligible`, up to one `part` of a full sample.
    fn take(
        &self,
        rows: &mut Rows<'_>,
        columns: usize,
        count: usize,
        part: usize,
        eligible: &dyn Fn(usize) -> bool,
    ) -> Result<Array2<f32>> {
        let (places, cells) = (self.geometry.patches().count(), self.geometry.patch_cells());
        let wanted = ((CELLS / cells).min(PATCHES) / part).max(256);
        let images = count.min(wanted.div_ceil(places.div_ceil(THINNING)).max(wanted.min(1024)));
        let each = (wanted / images).clamp(1, places);
        let mut patches = Vec::with_capacity(images * each * cells);
        let (mut first, mut seen) = (0, 0);
        rows.read(columns, &mut |x| {
            let is_picked = |_: &usize| {
                seen += 1;
                seen <= count && self.key.spreads_to(seen - 1, images, count)
            };
            let picked =
                Vec::from_iter((0..x.rows()).filter(|row| eligible(first + row)).filter(is_picked));
            for block in picked.chunks(BLOCK_CELLS.div_ceil(self.pipeline.outputs().max(columns))) {
                for (row, map) in block.iter().zip(self.maps(x, block)?.rows()) {
                    let places = self.key.child((first + row) as u64).spread(each, places);
                    places.into_iter().for_each(|place| self.copy(&mut patches, map, place));
                }
            }
            first += x.rows();
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(Array2::from_shape_vec((patches.len() / cells, cells), patches)
            .expect("patches are whole"))
    }

    fn maps(&self, x: Table<'_>, rows: &[usize]) -> Result<Array2<f32>> {
        // A source of chunks may have changed since its cells were checked, and the copy has other numbers.
        self.pipeline
            .table(x.copy_rows(rows).table(), Readout::Outputs)
            .or_else(|error| self.pipeline.scaler().check(x, "the training data").and(Err(error)))
    }

    fn copy(&self, patches: &mut Vec<f32>, map: ArrayView1<'_, f32>, place: usize) {
        let (map, channels) =
            (map.to_slice().expect("rows are contiguous"), self.geometry.channels());
        for pixel in self.geometry.pixels_at(place) {
            match pixel {
                Some(pixel) => patches.extend(&map[pixel * channels..][..channels]),
                None => patches.resize(patches.len() + channels, 0.0),
            }
        }
    }
}
