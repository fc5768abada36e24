//! The adapter against the reference, and what only an adapter can get wrong.

use std::cell::RefCell;
use std::io::Write;
use std::sync::Arc;

use ndarray::{Array2, s};

use super::code::Code;
use super::plan::Plan;
use super::product::{Product, Tiling};
use super::program::{Program, Step};
use super::recorder::Recorder;
use super::tensor::{Extent, Tensor};
use super::{Engine, Gpu};
use crate::backend::tests::{self as specified, DEVICE, forty_steps, local, rows};
use crate::backend::{Descent, Resources};
use crate::data::{Rows, Table};
use crate::model::Architecture;
use crate::objective::{Objective, Target};
use crate::*;

thread_local! {
    /// What a test puts in the place of the process's connection.
    pub(super) static STAND_IN: RefCell<Option<Arc<Gpu>>> = const { RefCell::new(None) };
}

/// The adapter. Without one, the test is skipped, unless `LAYERWISE_REQUIRE_GPU` is set.
fn adapter() -> Option<Arc<Gpu>> {
    match Gpu::shared() {
        Err(Error::Gpu(GpuFault::NoAdapter))
            if std::env::var_os("LAYERWISE_REQUIRE_GPU").is_none() =>
        {
            skip("there is no GPU adapter");
            None
        }
        gpu => Some(gpu.unwrap()),
    }
}

fn skip(reason: &str) {
    // Unlike `eprintln`, this is shown for a test that passes.
    let test = std::thread::current();
    writeln!(std::io::stderr(), "skipped {}: {reason}", test.name().unwrap_or("a test")).ok();
}

/// Runs the processor's tests against the reference on the adapter.
macro_rules! as_specified {
    ($module:ident: $($test:ident,)*) => {$(
        #[test]
        fn $test() {
            if adapter().is_some() {
                DEVICE.set(Device::Gpu);
                $module::$test();
                DEVICE.set(Device::Cpu);
            }
        }
    )*};
}

as_specified! { specified:
    autoencoders_with_each_activation_noise_and_tying,
    batches_of_several_micro_batches,
    stacks_with_gaps_and_deep_autoencoders_with_decoupled_decay,
    labels_and_values_above_frozen_layers,
    categories_under_each_noise_and_with_emphasis,
    gates_and_row_weights,
    the_adversarial_term,
    a_fit_can_be_read_and_given_weights_without_losing_its_place,
}

as_specified! { local:
    local_layers_with_each_pooling_under_labels_and_values,
    local_layers_with_unlabelled_rows,
    sparse_and_contractive_codes,
}

fn tensor_of(gpu: &Gpu, cells: &Array2<f32>) -> Tensor {
    let tensor = gpu.matrix(cells.nrows(), cells.ncols()).unwrap();
    let mut padded = Array2::zeros((cells.nrows(), tensor.pitch()));
    padded.slice_mut(s![.., ..cells.ncols()]).assign(cells);
    gpu.write(&tensor.buffer, 0, padded.as_slice().unwrap()).unwrap();
    tensor
}

/// The largest error of a product of ragged sides, as a share of its largest sum.
fn product_error(gpu: &Gpu, tiling: Tiling, is_deep: [bool; 2], shape: [usize; 3]) -> f32 {
    let [height, depth, columns] = shape;
    let [left, right] = [rows(height, depth), rows(columns, depth).mapv(f32::cos)];
    let stored = |side: &Array2<f32>, is_deep| {
        tensor_of(gpu, &if is_deep { side.t().to_owned() } else { side.clone() })
    };
    let (sums, mut plan) = (gpu.matrix(height, columns).unwrap(), Plan::new(gpu, 0));
    let finish = "fn $finish(i: u32, j: u32, sum: vec4f) { $set_sums(i, j, $sums(i, j) + sum); }";
    let product = Product {
        rows: sums.rows,
        columns,
        depth: Extent::fixed(depth),
        sides: (Code::default().quads("left", &stored(&left, is_deep[0])))
            .quads("right", &stored(&right, is_deep[1])),
        is_deep,
        finish: Code::new(finish).quads_mut("sums", &sums),
    };
    plan.multiply_as(tiling, product).unwrap();
    let mut recorder = Recorder::new(gpu);
    recorder.run(&Program::new(plan).unwrap(), Step::default()).unwrap();
    let found = recorder.download(&[(&sums, height)]).unwrap().remove(0).into_array(gpu).unwrap();
    let largest = |cells: Array2<f32>| cells.abs().into_iter().max_by(f32::total_cmp).unwrap();
    let expected = left.dot(&right.t());
    largest(found - &expected) / largest(expected)
}

fn assert_products(gpu: &Gpu, kernels: impl Iterator<Item = Tiling>, errors: std::ops::Range<f32>) {
    for kernel in kernels {
        for is_deep in [[false, true], [false, false], [true, true]] {
            for (parts, shape) in [(1, [131, 150, 133]), (1, [1, 7, 2]), (3, [37, 301, 66])] {
                let error = product_error(gpu, Tiling { parts, ..kernel }, is_deep, shape);
                assert!(errors.contains(&error), "{error}: {kernel:?}, {is_deep:?}, {shape:?}");
            }
        }
    }
}

#[test]
fn each_kernel_multiplies_ragged_sides_whichever_way_they_lie() {
    let Some(gpu) = adapter() else { return };
    assert_products(&gpu, Tiling::kernels(&Plan::new(&gpu, 0)), 0.0..2e-6);
}

#[test]
fn cooperative_matrices_multiply_to_half_precision() {
    let Some(gpu) = adapter() else { return };
    if gpu.traits.fragment.is_none() {
        return skip("the adapter has no cooperative matrices");
    }
    let kernels = Tiling::kernels(&Plan { is_mixed: true, ..Plan::new(&gpu, 0) });
    assert_products(&gpu, kernels.filter(|kernel| kernel.fragment.is_some()), 2e-6..5e-3);
}

/// Runs a `test` on a connection of its own, after an `edit`.
fn on_stand_in(edit: impl FnOnce(&mut Gpu), test: impl FnOnce(&Arc<Gpu>)) {
    let mut gpu = Gpu::connect().unwrap();
    edit(&mut gpu);
    let gpu = Arc::new(gpu);
    STAND_IN.set(Some(gpu.clone()));
    test(&gpu);
    STAND_IN.set(None);
}

fn on_gpu() -> Training {
    forty_steps().device(Device::Gpu)
}

#[test]
fn a_table_beyond_the_largest_buffer_is_streamed_to_the_same_weights() {
    let (Some(_), x) = (adapter(), rows(700, 13)) else { return };
    let fit = || {
        let denoising = Denoising::new(Autoencoder::new(13, 5), Noise::Gaussian(0.3));
        denoising.training(on_gpu().epochs(2).hold_out(0.2)).fit(&x).unwrap()
    };
    let kept = fit();
    on_stand_in(
        |gpu| gpu.traits.largest = 7000,
        |_| {
            let streamed = fit();
            assert_eq!(streamed.encoder(), kept.encoder());
            let errors = |model: &AutoencoderModel| model.history()[0].validation_errors[1];
            approx::assert_relative_eq!(errors(&streamed), errors(&kept), max_relative = 1e-5);
            let refusal = Autoencoder::new(13, 500).training(on_gpu()).fit(&x).unwrap_err();
            assert!(matches!(refusal, Error::Gpu(GpuFault::OutOfMemory)), "{refusal}");
        },
    );
}

#[test]
fn a_device_that_is_lost_in_a_fit_is_an_error() {
    let (Some(_), x) = (adapter(), rows(90, 13)) else { return };
    on_stand_in(
        |_| {},
        |gpu| {
            let device = gpu.device.clone();
            let training = on_gpu().callback(move |_| {
                device.destroy();
                std::ops::ControlFlow::Continue(())
            });
            let refusal = Autoencoder::new(13, 5).training(training).fit(&x).unwrap_err();
            assert!(matches!(refusal, Error::Gpu(GpuFault::Lost(_))), "{refusal}");
        },
    );
}

#[test]
fn a_very_deep_sum_is_not_cut_short() {
    let Some(_) = adapter() else { return };
    let (x, training) = (rows(600_000, 2), Training::new().epochs(1).batch_size(600_000));
    let [found, expected] = [Device::Gpu, Device::Cpu].map(|device| {
        let training = training.clone().optimizer(Optimizer::sgd(0.1)).device(device);
        Autoencoder::new(2, 1).training(training).fit(&x).unwrap().encoder()[0].weights()
    });
    assert!((found - expected).abs().sum() < 1e-4);
}

#[test]
fn mixed_precision_uses_cooperative_matrices_and_reaches_the_same_error() {
    let (Some(gpu), x) = (adapter(), rows(256, 130)) else { return };
    // With one core, the largest tiles are the fastest even for a network as small as this.
    on_stand_in(
        |gpu| gpu.traits.cores = 1,
        |_| {
            let [mixed, single] = [Precision::Mixed, Precision::Single].map(|precision| {
                let training = on_gpu().epochs(3).batch_size(128).precision(precision);
                let model = Autoencoder::new(130, 120).training(training).fit(&x).unwrap();
                model.history()[0].error().unwrap()
            });
            approx::assert_relative_eq!(mixed, single, max_relative = 0.01);
            assert_eq!(mixed != single, gpu.traits.fragment.is_some());
        },
    );
}

#[test]
fn the_plans_of_a_large_card_are_as_specified() {
    let Some(_) = adapter() else { return };
    on_stand_in(
        |gpu| gpu.traits.cores = 128,
        |_| {
            let (x, training) = (rows(3000, 70), on_gpu().epochs(4).batch_size(1500));
            let [found, expected] = [true, false].map(|is_found| {
                specified::ON_REFERENCE.set(!is_found);
                let model = Autoencoder::new(70, 9).training(training.clone()).fit(&x).unwrap();
                model.encoder()[0].weights()
            });
            specified::ON_REFERENCE.set(false);
            assert!((found - expected).abs().mean().unwrap() < 1e-6);
        },
    );
}

#[test]
fn a_step_of_an_autoencoder_is_four_dispatches() {
    let (Some(_), x) = (adapter(), rows(128, 256)) else { return };
    let setup = crate::training::Setup::default();
    let mut data = setup.prepare(Rows::Table(Table::of(&x)), 256, None).unwrap();
    let corruption = data.corruption(&[Noise::Masking(0.3)]).unwrap();
    let objective = Objective::new(&data.scaler, corruption, Target::Row(data.scaler.clone()));
    let layers = [(256, 64), (64, 256)].map(|(d, h)| Layer::zeros(d, h, Activation::Tanh));
    let descent = Descent {
        batch_size: 128,
        optimizer: Optimizer::adam(1e-3),
        schedule: Schedule::Constant,
        layer_rates: vec![1.0; 2],
        decoupled_decay: 0.0,
        gating: None,
    };
    let (device, precision) = (Device::Gpu, Precision::Single);
    let resources = Resources { device, threads: 1, precision, steps: 1 };
    let engine = Engine::new(Architecture::new(layers.into()), objective, descent, resources);
    assert_eq!(engine.unwrap().training.step.dispatches(), 4);
}
