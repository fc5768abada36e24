//! Matrices in the adapter's memory. Rows are padded with zeros to whole quads, which are four cells.

use bytemuck::Pod;
use wgpu::BufferUsages;

use super::Gpu;
use crate::{Error, GpuFault, Result};

/// A number of rows that may depend on the step: `each` for every row of its batch, and `extra`.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub each: usize,
    pub extra: usize,
}

impl Extent {
    pub const BATCH: Self = Self { each: 1, extra: 0 };

    pub fn fixed(extra: usize) -> Self {
        Self { each: 0, extra }
    }

    pub fn times(self, factor: usize) -> Self {
        Self { each: self.each * factor, extra: self.extra * factor }
    }

    /// The rows in a step whose batch has this many.
    pub fn at(self, batch: usize) -> usize {
        self.each * batch + self.extra
    }
}

#[derive(Clone)]
pub(super) struct Tensor {
    pub buffer: wgpu::Buffer,
    pub rows: Extent,
    pub columns: usize,
    /// Whether it holds the rows of many steps, among which a step's own start at `Step::loaded`.
    pub is_ahead: bool,
}

impl Tensor {
    pub fn quads(&self) -> usize {
        self.columns.div_ceil(4)
    }

    /// The cells from one row to the next.
    pub fn pitch(&self) -> usize {
        4 * self.quads()
    }

    /// The rows that it has room for.
    pub fn capacity(&self) -> usize {
        self.buffer.size() as usize / size_of::<f32>() / self.pitch()
    }
}

impl Gpu {
    /// Zeros, with room for a step whose batch has up to `batch` rows.
    pub(super) fn tensor(&self, rows: Extent, columns: usize, batch: usize) -> Result<Tensor> {
        let cells = rows.at(batch).max(1).saturating_mul(columns.next_multiple_of(4));
        let buffer = self.buffer(cells.saturating_mul(size_of::<f32>()), BufferUsages::STORAGE)?;
        Ok(Tensor { buffer, rows, columns, is_ahead: false })
    }

    /// Zeros of a fixed shape.
    pub(super) fn matrix(&self, rows: usize, columns: usize) -> Result<Tensor> {
        self.tensor(Extent::fixed(rows), columns, 0)
    }

    /// A copy of some `items`.
    pub(super) fn list<T: Pod>(&self, items: &[T]) -> Result<wgpu::Buffer> {
        // An empty list still has to be bound.
        let bytes = size_of_val(items).max(size_of::<T>()).next_multiple_of(16);
        let buffer = self.buffer(bytes, BufferUsages::STORAGE | BufferUsages::UNIFORM)?;
        self.write(&buffer, 0, items).map(|()| buffer)
    }

    /// Writes `items` from place `first` on: after what has been submitted, and before what has not.
    pub(super) fn write<T: Pod>(&self, to: &wgpu::Buffer, first: usize, items: &[T]) -> Result<()> {
        let offset = (first * size_of::<T>()) as u64;
        self.guard(|| self.queue.write_buffer(to, offset, bytemuck::cast_slice(items)))
    }

    pub(super) fn buffer(&self, bytes: usize, usage: BufferUsages) -> Result<wgpu::Buffer> {
        if bytes > self.traits.largest {
            return Err(Error::Gpu(GpuFault::OutOfMemory));
        }
        let is_bound = usage.contains(BufferUsages::STORAGE);
        let copied = if is_bound { BufferUsages::COPY_SRC } else { BufferUsages::empty() };
        self.guard(|| {
            self.device.create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size: bytes as u64,
                usage: usage | copied | BufferUsages::COPY_DST,
                mapped_at_creation: false,
            })
        })
    }
}
