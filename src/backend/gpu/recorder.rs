//! Sending programs to the adapter without waiting for them, and reading results back.

use std::collections::VecDeque;
use std::sync::mpsc;

use ndarray::{Array2, ArrayView2, s};

use super::Gpu;
use super::context::refused;
use super::program::{Program, Step};
use super::tensor::Tensor;
use crate::{GpuFault, Result};

/// The dispatches in the first passes, and then in all others. The adapter works on one pass while the
/// host records the next, and is idle until it has the first.
const PASSES: [usize; 4] = [16, 32, 64, 128];
/// The most passes that the host gets ahead by.
const AHEAD: usize = 16;

pub(super) struct Recorder<'a> {
    pub gpu: &'a Gpu,
    waiting: Vec<(Program, Step)>,
    dispatches: usize,
    submitted: VecDeque<wgpu::SubmissionIndex>,
}

/// The first rows of a tensor, on their way to the host.
pub(super) struct Download {
    buffer: wgpu::Buffer,
    shape: [usize; 3],
    submission: wgpu::SubmissionIndex,
    mapped: mpsc::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

impl<'a> Recorder<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        Self { gpu, waiting: Vec::new(), dispatches: 0, submitted: VecDeque::new() }
    }

    pub fn run(&mut self, program: &Program, step: Step) -> Result<()> {
        self.waiting.push((program.clone(), step));
        self.dispatches += program.dispatches();
        let pass = PASSES[self.submitted.len().min(PASSES.len() - 1)];
        if self.dispatches >= pass { self.submit(|_| {}).map(drop) } else { Ok(()) }
    }

    /// Submits what is waiting, and then copies the first rows of each tensor.
    pub fn download(&mut self, tensors: &[(&Tensor, usize)]) -> Result<Vec<Download>> {
        let room = |&(tensor, rows): &(&Tensor, usize)| {
            self.gpu.buffer(rows * tensor.pitch() * size_of::<f32>(), wgpu::BufferUsages::MAP_READ)
        };
        let buffers = tensors.iter().map(room).collect::<Result<Vec<_>>>()?;
        let submission = self.submit(|encoder| {
            for ((tensor, _), buffer) in tensors.iter().zip(&buffers) {
                encoder.copy_buffer_to_buffer(&tensor.buffer, 0, buffer, 0, buffer.size());
            }
        })?;
        let start = |(&(tensor, rows), buffer): (&(&Tensor, usize), wgpu::Buffer)| {
            let (sender, mapped) = mpsc::channel();
            buffer.map_async(wgpu::MapMode::Read, .., move |outcome| {
                // Nobody listens once a fit has failed.
                let _ = sender.send(outcome);
            });
            let shape = [rows, tensor.columns, tensor.pitch()];
            Download { buffer, shape, submission: submission.clone(), mapped }
        };
        self.gpu.guard(|| tensors.iter().zip(buffers).map(start).collect())
    }

    /// Submits what has been written, what is waiting, and what `then` records.
    pub fn submit(
        &mut self,
        then: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<wgpu::SubmissionIndex> {
        let gpu = self.gpu;
        let submission = gpu.guard(|| {
            let mut encoder = gpu.device.create_command_encoder(&Default::default());
            let mut pass = encoder.begin_compute_pass(&Default::default());
            self.waiting.drain(..).for_each(|(program, step)| program.record(&mut pass, &step));
            drop(pass);
            then(&mut encoder);
            gpu.queue.submit([encoder.finish()])
        })?;
        let submission = submission
            .ok_or_else(|| gpu.explain(GpuFault::Lost("it takes no more work".into())))?;
        self.dispatches = 0;
        self.submitted.push_back(submission.clone());
        if self.submitted.len() > AHEAD {
            self.submitted.pop_front().map_or(Ok(()), |oldest| gpu.wait(oldest))?;
        }
        Ok(submission)
    }
}

impl Download {
    /// Waits for the rows, and shows them to `reader`.
    pub fn read<T>(self, gpu: &Gpu, reader: impl FnOnce(ArrayView2<'_, f32>) -> T) -> Result<T> {
        gpu.wait(self.submission)?;
        let outcome = self.mapped.recv().map_err(refused)?;
        outcome.map_err(|error| gpu.explain(GpuFault::Refused(error.to_string())))?;
        let ([rows, columns, pitch], bytes) =
            (self.shape, self.buffer.get_mapped_range(..).map_err(refused)?);
        let cells = ArrayView2::from_shape((rows, pitch), bytemuck::cast_slice(&bytes));
        Ok(reader(cells.expect("the buffer has that shape").slice(s![.., ..columns])))
    }

    pub fn into_array(self, gpu: &Gpu) -> Result<Array2<f32>> {
        self.read(gpu, |cells| cells.to_owned())
    }
}
