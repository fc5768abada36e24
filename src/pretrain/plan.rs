//! From a pre-trainer's options to the configuration of each layer, and from those to a stack.

use super::greedy::{self, LayerConfig, Pretrained};
use super::{Kind, Pretrainer, auto, images};
use crate::autoencoder::reconstruction::{check_size, defaults};
use crate::data::Rows;
use crate::error::{check_columns, check_option};
use crate::model::{Geometry, Network, cells_of};
use crate::objective::Code;
use crate::training::{Dataset, Defaults, steps_for};
use crate::{Activation, Error, Noise, Result, Sparsity, Stack, Training};

// Without noise, a layer as wide as its input learns worse features than a random one.
const FIRST_NOISE: Noise = Noise::Swap(0.5);
const LATER_NOISE: Noise = Noise::Swap(0.2);

impl Pretrainer {
    pub(super) fn train(&self, mut rows: Rows<'_>, overrides: &Training) -> Result<Stack> {
        let (columns, geometries) = self.shapes(&mut rows)?;
        let widths =
            Vec::from_iter(geometries.iter().map(|own| own.local.units).chain(self.widths.clone()));
        self.check(&widths)?;
        let earlier = self.start.as_ref().map(Stack::scaler);
        self.setup.keep_scaling(earlier)?;
        let mut data = self.setup.prepare(rows.reborrow(), columns, earlier)?;
        let is_auto = matches!(self.kind, Kind::Auto);
        if is_auto && earlier.is_none() {
            data.scaler.enrich(&mut data.rows)?;
        }
        let configs = Vec::from_iter(
            (1..).zip(widths).map(|(layer, width)| self.config(layer, width, &data, overrides)),
        );
        let Pretrained { encoders, history, .. } = match self.kind {
            Kind::Auto => auto::pretrain(&mut data, &configs),
            Kind::Images(..) => images::pretrain(&mut data, &configs, &geometries),
            _ => greedy::pretrain(&mut data, &configs, None),
        }?;
        Ok(Stack { is_auto, ..Stack::new(Network::new(data.scaler, encoders, history)) })
    }

    /// The number of columns, and any local layers. Refuses sizes that make no network.
    fn shapes(&self, rows: &mut Rows<'_>) -> Result<(usize, Vec<Geometry>)> {
        let check_dense = |inputs: Option<usize>| {
            check_size(&Vec::from_iter(inputs.into_iter().chain(self.widths.clone())))
        };
        let (mut image, layers) = match &self.kind {
            Kind::Shapeless => {
                return Err(Error::Conflict(
                    "`local_layers` and `dense_layers` are for `Pretrainer::images`",
                ));
            }
            Kind::Images(shape, layers) => (*shape, layers),
            Kind::Auto if self.inputs.is_none() => {
                let columns = rows.columns()?;
                return check_columns(columns)
                    .and(check_dense(Some(columns)))
                    .map(|()| (columns, Vec::new()));
            }
            _ => return check_dense(self.inputs).map(|()| (self.inputs.unwrap_or(0), Vec::new())),
        };
        let (columns, mut geometries) = (cells_of(image)?, Vec::new());
        for &local in layers {
            let geometry = Geometry::new(image, local)?;
            check_size(&[geometry.patch_cells(), local.units])?;
            image = geometry.output_shape();
            geometries.push(geometry);
        }
        check_option(!geometries.is_empty(), "the number of local layers", 0.0, "at least 1")?;
        if !self.widths.is_empty() {
            check_dense(Some(image.iter().product()))?;
        }
        Ok((columns, geometries))
    }

    /// Checks the options of layers with these `widths`.
    fn check(&self, widths: &[usize]) -> Result<()> {
        if self.start.is_some() && self.activation.is_some() {
            return Err(Error::Conflict("a resumed stack keeps its activations"));
        }
        for (&layer, options) in self.by_layer.iter().chain([(&1, &self.all_layers)]) {
            let exists = (1..=widths.len()).contains(&layer);
            check_option(exists, "the layer", layer as f64, "from 1 to the number of layers")?;
            if matches!(self.kind, Kind::Auto) && options.tied == Some(true) {
                return Err(Error::Conflict(
                    "the layers of `auto` rebuild the row, so they cannot be tied",
                ));
            }
            options.noise.map_or(Ok(()), Noise::check)?;
            self.setup.check(&options.training)?;
        }
        (1..).zip(widths).try_for_each(|(layer, &width)| {
            let (code, activation) = self.code(layer);
            code.check(width, activation)
        })
    }

    /// The number of local layers.
    fn depth(&self) -> usize {
        if let Kind::Images(_, layers) = &self.kind { layers.len() } else { 0 }
    }

    /// What is asked of a layer's code, and its activation.
    fn code(&self, layer: usize) -> (Code, Activation) {
        let (own, all) = (self.by_layer.get(&layer).unwrap_or(&self.all_layers), &self.all_layers);
        let (sparsity, activation) = match self.kind {
            Kind::Auto => (Sparsity::None, Activation::Relu),
            Kind::Images(..) => (images::demands(layer <= self.depth()).1, Activation::Relu),
            _ => (Sparsity::None, Activation::Tanh),
        };
        let sparsity = own.sparsity.or(all.sparsity).unwrap_or(sparsity);
        let earlier = self.start.as_ref().map(|stack| stack.layers()[layer - 1].activation);
        (
            Code {
                layer: 0,
                sparsity,
                contraction: own.contraction.or(all.contraction).unwrap_or(0.0),
            },
            earlier.or(self.activation).or(sparsity.activation()).unwrap_or(activation),
        )
    }

    fn config(
        &self,
        layer: usize,
        width: usize,
        data: &Dataset<'_>,
        overrides: &Training,
    ) -> LayerConfig {
        let (own, rows) = (self.by_layer.get(&layer).unwrap_or(&self.all_layers), data.survey.rows);
        let noise = own.noise.or(self.all_layers.noise).unwrap_or(match self.kind {
            Kind::Auto => auto::NOISE,
            Kind::Images(..) => images::demands(layer <= self.depth()).0,
            _ if layer == 1 => FIRST_NOISE,
            _ => LATER_NOISE,
        });
        let defaults = match (&self.kind, noise) {
            (Kind::Auto, _) => auto::defaults(rows),
            (Kind::Images(..), _) => images::DEFAULTS,
            // Undoing swaps is harder than copying, and takes larger weights. A few rows would
            // only be memorised in the extra steps.
            (_, Noise::Swap(_)) => {
                let steps = steps_for(rows.saturating_mul(6).clamp(1800, 3600), rows);
                Defaults { rate: 0.015, steps, ..defaults(rows) }
            }
            _ => defaults(rows),
        };
        let start = self.start.as_ref().map(|stack| match layer {
            1 => stack.layers()[0].carried_over(stack.scaler(), &data.scaler),
            _ => stack.layers()[layer - 1].clone(),
        });
        let (code, activation) = self.code(layer);
        LayerConfig {
            width,
            activation,
            tied: own.tied.or(self.all_layers.tied).unwrap_or(false),
            noise,
            code,
            training: overrides.or(&own.training).or(&self.setup.training),
            defaults: if start.is_some() { defaults.gentler() } else { defaults },
            start,
        }
    }
}
