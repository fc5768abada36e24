//! The connection to an adapter, which a process opens once, and the faults that it can report.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};

use pollster::block_on;
use wgpu::{CooperativeScalarType, DeviceType, ErrorFilter, Features};

use super::program::Step;
use crate::kernels::threads::lock;
use crate::{Error, GpuFault, Result};

/// A device, with the shaders that have been compiled for it.
pub(crate) struct Gpu {
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    pub(super) traits: Traits,
    pub name: String,
    pipelines: Mutex<HashMap<String, wgpu::ComputePipeline>>,
    /// What has made the device useless.
    ruin: Arc<OnceLock<GpuFault>>,
}

/// What plans take into account.
#[derive(Clone, Copy)]
pub(super) struct Traits {
    /// The bytes of the largest tensor.
    pub largest: usize,
    /// The most tensors in a dispatch.
    pub bindings: usize,
    /// About how many workgroups run at once.
    pub cores: usize,
    /// The side of its cooperative matrices, if it has any that suit `cooperative.wgsl`.
    pub fragment: Option<usize>,
    pub is_software: bool,
}

impl Gpu {
    /// The process's connection. One that was lost is replaced.
    pub fn shared() -> Result<Arc<Self>> {
        static SHARED: Mutex<Option<Arc<Gpu>>> = Mutex::new(None);
        #[cfg(test)]
        if let Some(gpu) = super::tests::STAND_IN.with_borrow(Clone::clone) {
            return Ok(gpu);
        }
        let mut shared = lock(&SHARED);
        match shared.as_ref().filter(|gpu| gpu.ruin.get().is_none()) {
            Some(gpu) => Ok(gpu.clone()),
            None => Ok(shared.insert(Arc::new(Self::connect()?)).clone()),
        }
    }

    pub(super) fn connect() -> Result<Self> {
        let adapter = best_adapter().ok_or(Error::Gpu(GpuFault::NoAdapter))?;
        let (info, limits, fragment) = (adapter.get_info(), adapter.limits(), fragment(&adapter));
        let largest = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
        let is_software = info.device_type == DeviceType::Cpu;
        let traits = Traits {
            largest: largest.min(i32::MAX as u64) as usize,
            bindings: limits.max_storage_buffers_per_shader_stage.min(24) as usize,
            // No API tells. These are a processor's, an integrated adapter's and a large card's.
            cores: match info.device_type {
                DeviceType::Cpu => 2,
                DeviceType::IntegratedGpu => 16,
                _ => 128,
            },
            fragment,
            is_software,
        };
        let descriptor = wgpu::DeviceDescriptor {
            required_features: fragment.map_or(Features::empty(), |_| MIXED) | Features::IMMEDIATES,
            required_limits: wgpu::Limits { max_immediate_size: Step::BYTES, ..limits },
            #[expect(unsafe_code, reason = "cooperative matrices are experimental in wgpu")]
            // SAFETY: only `cooperative.wgsl` uses them, in uniform control flow and within its arrays.
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
            ..Default::default()
        };
        let (device, queue) = block_on(adapter.request_device(&descriptor)).map_err(refused)?;

        let ruin = Arc::new(OnceLock::new());
        let [on_loss, on_error] = [ruin.clone(), ruin.clone()];
        device.set_device_lost_callback(move |reason, message| {
            on_loss.get_or_init(|| GpuFault::Lost(format!("{reason:?} {message}").trim().into()));
        });
        // wgpu's own handler panics.
        device.on_uncaptured_error(Arc::new(move |error| {
            on_error.get_or_init(|| fault(error));
        }));
        Ok(Self { device, queue, traits, name: info.name, pipelines: Mutex::default(), ruin })
    }

    /// Does some `work` with the device, and returns the fault that it caused, if any.
    pub(super) fn guard<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let scopes = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory]
            .map(|filter| self.device.push_error_scope(filter));
        let value = work();
        let errors = Vec::from_iter(scopes.into_iter().rev().filter_map(|own| block_on(own.pop())));
        match errors.into_iter().next().map(fault).or_else(|| self.ruin.get().cloned()) {
            Some(fault) => Err(self.explain(fault)),
            None => Ok(value),
        }
    }

    /// The `fault`, unless it only follows from the device's ruin, which wgpu reports once it is idle.
    pub(super) fn explain(&self, fault: GpuFault) -> Error {
        self.poll(None);
        Error::Gpu(self.ruin.get().cloned().unwrap_or(fault))
    }

    /// Blocks until a `submission` is done.
    pub(super) fn wait(&self, submission: wgpu::SubmissionIndex) -> Result<()> {
        self.guard(|| self.poll(Some(submission)))
    }

    fn poll(&self, submission_index: Option<wgpu::SubmissionIndex>) {
        let until = wgpu::PollType::Wait { submission_index, timeout: None };
        // wgpu panics if the device is lost while it waits.
        if !matches!(catch_unwind(AssertUnwindSafe(|| self.device.poll(until))), Ok(Ok(_))) {
            self.ruin.get_or_init(|| GpuFault::Lost("it stopped answering".into()));
        }
    }

    /// The compiled `source`, which has `bindings` of these kinds.
    pub(super) fn pipeline(
        &self,
        source: String,
        bindings: impl Iterator<Item = wgpu::BufferBindingType>,
    ) -> Result<wgpu::ComputePipeline> {
        // The lock is held throughout, since fits that run side by side want the same shaders.
        let mut pipelines = lock(&self.pipelines);
        if let Some(pipeline) = pipelines.get(&source) {
            return Ok(pipeline.clone());
        }
        let entries = Vec::from_iter((0..).zip(bindings).map(|(binding, ty)| {
            let ty =
                wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
            let visibility = wgpu::ShaderStages::COMPUTE;
            wgpu::BindGroupLayoutEntry { binding, visibility, ty, count: None }
        }));
        let pipeline = self.guard(|| self.compile(&source, &entries))?;
        Ok(pipelines.entry(source).or_insert(pipeline).clone())
    }

    fn compile(
        &self,
        source: &str,
        entries: &[wgpu::BindGroupLayoutEntry],
    ) -> wgpu::ComputePipeline {
        let (device, label) = (&self.device, None);
        let source = wgpu::ShaderSource::Wgsl(source.into());
        #[expect(unsafe_code, reason = "checks in a product's loops keep them from being unrolled")]
        // SAFETY: every loop has a bound, every divisor is a size above 0, and every index follows
        // from the shapes that the tensors were allocated with. No cell of the caller's is an index
        // until it has been compared with its limit.
        let module = unsafe {
            device.create_shader_module_trusted(
                wgpu::ShaderModuleDescriptor { label, source },
                wgpu::ShaderRuntimeChecks::unchecked(),
            )
        };
        let group =
            device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries });
        let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label,
            bind_group_layouts: &[Some(&group)],
            immediate_size: Step::BYTES,
        });
        device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&layout),
            module: &module,
            entry_point: None,
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        })
    }
}

const MIXED: Features = Features::SHADER_F16.union(Features::EXPERIMENTAL_COOPERATIVE_MATRIX);

/// A card before an integrated adapter, and software last. `WGPU_ADAPTER_NAME` narrows the choice.
fn best_adapter() -> Option<wgpu::Adapter> {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.flags = wgpu::InstanceFlags::empty();
    let instance = wgpu::Instance::new(descriptor.with_env());
    let wanted = std::env::var("WGPU_ADAPTER_NAME").unwrap_or_default().to_lowercase();
    block_on(instance.enumerate_adapters(wgpu::Backends::PRIMARY))
        .into_iter()
        .filter(|adapter| adapter.get_info().name.to_lowercase().contains(&wanted))
        .min_by_key(|adapter| match adapter.get_info().device_type {
            DeviceType::DiscreteGpu => 0,
            DeviceType::IntegratedGpu => 1,
            DeviceType::VirtualGpu | DeviceType::Other => 2,
            DeviceType::Cpu => 3,
        })
}

/// The kernel gives each lane eight cells of a fragment: 16 × 16 in a subgroup of 32, or 8 × 8 in one of 8.
fn fragment(adapter: &wgpu::Adapter) -> Option<usize> {
    let info = adapter.get_info();
    let suits = |shape: &wgpu::CooperativeMatrixProperties| {
        (shape.ab_type, shape.cr_type) == (CooperativeScalarType::F16, CooperativeScalarType::F32)
            && [shape.n_size, shape.k_size] == [shape.m_size; 2]
            && [info.subgroup_min_size, info.subgroup_max_size] == [shape.m_size.pow(2) / 8; 2]
    };
    let shape = adapter.cooperative_matrix_properties().into_iter().find(suits)?;
    adapter.features().contains(MIXED).then_some(shape.m_size as usize)
}

fn fault(error: wgpu::Error) -> GpuFault {
    match error {
        wgpu::Error::OutOfMemory { .. } => GpuFault::OutOfMemory,
        other => GpuFault::Refused(other.to_string()),
    }
}

pub(super) fn refused(cause: impl ToString) -> Error {
    Error::Gpu(GpuFault::Refused(cause.to_string()))
}
