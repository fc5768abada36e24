//! A plan as dispatches. A dispatch costs microseconds however little it does, so tasks that do not
//! depend on each other share one, and each workgroup picks its task by its number.

use std::fmt::Write;
use std::sync::Arc;

use super::Gpu;
use super::plan::{Grid, Plan, Task};
use crate::random::{Key, Stream};
use crate::{Activation, Result};

/// The most tasks in a dispatch.
const TASKS: usize = 4;
/// The most workgroups along one side of a dispatch.
const WIDEST: u32 = 1 << 15;

/// What changes from one run of a program to the next.
#[derive(Clone, Copy, Default)]
pub(super) struct Step {
    /// Its first batch draws from this key's first child.
    pub key: Key,
    /// The rows of its batch.
    pub rows: usize,
    /// The first one's place in the order of rows, and among those that are loaded.
    pub first: usize,
    pub loaded: usize,
    /// The share of the full rate.
    pub share: f32,
    /// What undoes the bias of Adam's two moments.
    pub corrections: [f32; 2],
    /// The reach, nudge and masking of unlabelled rows.
    pub perturbation: [f32; 3],
}

impl Step {
    pub const BYTES: u32 = 64;

    fn words(&self, ends: [u32; TASKS]) -> [u32; 16] {
        let ([first, second], [reach, nudge, masking]) = (self.corrections, self.perturbation);
        let mut words = [0; 16];
        words[..2].copy_from_slice(&[self.key.0 as u32, (self.key.0 >> 32) as u32]);
        words[2..5].copy_from_slice(&[self.rows, self.first, self.loaded].map(|n| n as u32));
        words[5..11]
            .copy_from_slice(&[self.share, first, second, reach, nudge, masking].map(f32::to_bits));
        words[12..].copy_from_slice(&ends);
        words
    }
}

#[derive(Clone)]
pub(super) struct Program(Arc<[Dispatch]>);

struct Dispatch {
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
    grids: Vec<Grid>,
}

impl Program {
    /// Gives each task the earliest dispatch that has room, after those that it depends on.
    pub fn new(Plan { gpu, tasks, .. }: Plan<'_>) -> Result<Self> {
        let mut waves: Vec<Vec<Task>> = Vec::new();
        for task in tasks {
            let blocked = waves.iter().rposition(|wave| wave.iter().any(|own| clash(own, &task)));
            let has_room = |wave: &&mut Vec<Task>| {
                let all = || wave.iter().chain([&task]);
                wave.len() < TASKS
                    && all().map(|own| own.code.bindings.len()).sum::<usize>()
                        <= gpu.traits.bindings
                    && (task.header.is_empty()
                        || all().all(|own| ["", task.header].contains(&own.header)))
            };
            match waves[blocked.map_or(0, |last| last + 1)..].iter_mut().find(has_room) {
                Some(wave) => wave.push(task),
                None => waves.push(vec![task]),
            }
        }
        waves.iter().map(|wave| Dispatch::new(gpu, wave)).collect::<Result<_>>().map(Self)
    }

    pub fn dispatches(&self) -> usize {
        self.0.len()
    }

    pub fn record(&self, pass: &mut wgpu::ComputePass<'_>, step: &Step) {
        for Dispatch { pipeline, bindings, grids } in self.0.iter() {
            let mut groups = 0;
            let ends = std::array::from_fn(|task| {
                groups += grids.get(task).map_or(0, |grid| grid.groups(step.rows) as u32);
                groups
            });
            pass.set_pipeline(pipeline);
            pass.set_bind_group(0, bindings, &[]);
            pass.set_immediates(0, bytemuck::cast_slice(&step.words(ends)));
            pass.dispatch_workgroups(groups.min(WIDEST), groups.div_ceil(WIDEST), 1);
        }
    }
}

/// Whether either task writes what the other uses.
fn clash(a: &Task, b: &Task) -> bool {
    a.code.bindings.iter().any(|a| {
        b.code.bindings.iter().any(|b| a.buffer == b.buffer && (a.is_written || b.is_written))
    })
}

impl Dispatch {
    fn new(gpu: &Gpu, tasks: &[Task]) -> Result<Self> {
        let arguments = tasks.iter().flat_map(|task| &task.code.arguments);
        let arguments = gpu.list(&Vec::from_iter(arguments.map(|argument| argument.bits)))?;
        let bindings = || tasks.iter().flat_map(|task| &task.code.bindings);
        let kinds = bindings()
            .map(|binding| wgpu::BufferBindingType::Storage { read_only: !binding.is_written });
        let pipeline =
            gpu.pipeline(link(tasks), [wgpu::BufferBindingType::Uniform].into_iter().chain(kinds))?;

        let buffers = [&arguments].into_iter().chain(bindings().map(|binding| &binding.buffer));
        let entries = Vec::from_iter((0..).zip(buffers).map(|(binding, buffer)| {
            wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() }
        }));
        let bindings = gpu.guard(|| {
            gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &pipeline.get_bind_group_layout(0),
                entries: &entries,
            })
        })?;
        Ok(Self { pipeline, bindings, grids: tasks.iter().map(|task| task.grid).collect() })
    }
}

/// The numbers that shaders and the host have to agree on.
const CONSTANTS: [(&str, usize); 9] = [
    ("TANH", Activation::Tanh as usize),
    ("LOGISTIC", Activation::Logistic as usize),
    ("RELU", Activation::Relu as usize),
    ("NOISE", Stream::Noise as usize),
    ("DROPOUT", Stream::Dropout as usize),
    ("SHIFTS", Stream::Shifts as usize),
    ("UNLABELLED_SHIFTS", Stream::UnlabelledShifts as usize),
    ("NUDGE", Stream::Nudge as usize),
    ("UNLABELLED_MASKING", Stream::UnlabelledMasking as usize),
];

/// One shader for some `tasks`.
fn link(tasks: &[Task]) -> String {
    let [mut declarations, mut fields, mut branches] = [const { String::new() }; 3];
    let mut slots = 1..;
    for (number, Task { code, .. }) in tasks.iter().enumerate() {
        let prefix = format!("t{number}_");
        for argument in &code.arguments {
            let _ = writeln!(fields, "{prefix}{}: {},", argument.name, argument.kind);
        }
        for (binding, slot) in code.bindings.iter().zip(&mut slots) {
            let access = if binding.is_written { "read_write" } else { "read" };
            let _ = writeln!(
                declarations,
                "@group(0) @binding({slot}) var<storage, {access}> {prefix}{}: array<{}>;",
                binding.name,
                binding.item.replace('$', &prefix)
            );
        }
        declarations += &code.resolve(&prefix);
        let start = number.checked_sub(1).map_or("0".into(), |last| format!("now.ends[{last}]"));
        let _ = write!(
            branches,
            "if group < now.ends[{number}] {{ {prefix}main(group - {start}, lane); }} else "
        );
    }
    let header = tasks.iter().map(|task| task.header).max().unwrap_or_default();
    let constants = CONSTANTS.map(|(name, value)| format!("const {name} = {value}u;")).join("\n");
    let prelude =
        [include_str!("shaders/prelude.wgsl"), include_str!("shaders/random.wgsl")].concat();
    format!(
        "{header}\n{constants}\n{prelude}\n{declarations}
        struct Arguments {{ {fields} }}
        @group(0) @binding(0) var<uniform> arguments: Arguments;
        @compute @workgroup_size(LANES)
        fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {{
            let group = id.y * {WIDEST} + id.x;
            {branches} {{}}
        }}"
    )
}
