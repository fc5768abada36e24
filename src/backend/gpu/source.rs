//! Where a run's records are. A table that lasts and fits stays on the adapter, and only the order of its
//! rows travels. Any other is streamed through a window, while the adapter works on the part before.

use super::Gpu;
use super::program::Program;
use super::recorder::Recorder;
use super::records::{Layout, WINDOW};
use super::tensor::Tensor;
use crate::backend::Run;
use crate::data::{Table, Truth, with_view};
use crate::{Error, GpuFault, Result};

/// The training and the validation rows.
const MOST_KEPT: usize = 2;

pub(super) struct Source {
    pub layout: Layout,
    threads: usize,
    /// Each table that has been offered, with its records if they fit.
    kept: Vec<(Address, Option<Sheet>)>,
    window: Option<Sheet>,
}

/// Where a table and its answers lie, and its strides.
type Address = ([usize; 4], [isize; 2]);

/// Records, and the order in which they are taken.
pub(super) struct Sheet {
    pub records: Tensor,
    pub order: wgpu::Buffer,
    /// What loads them into each tensor of inputs.
    loaders: Vec<(wgpu::Buffer, Program)>,
}

impl Source {
    pub fn new(layout: Layout, threads: usize) -> Self {
        Self { layout, threads, kept: Vec::new(), window: None }
    }

    /// Uploads the table of a `run` if it is to stay, and returns the most rows to present at a time.
    pub fn prepare(&mut self, recorder: &mut Recorder<'_>, run: Run<'_>) -> Result<usize> {
        let gpu = recorder.gpu;
        if run.is_lasting && self.kept.iter().all(|(own, _)| *own != address(run)) {
            self.kept.drain(..self.kept.len().saturating_sub(MOST_KEPT - 1));
            let sheet = match Sheet::new(gpu, run.x.rows(), self.layout.width) {
                Err(Error::Gpu(GpuFault::OutOfMemory)) => None,
                sheet => Some(sheet?),
            };
            if let Some(Sheet { records, .. }) = &sheet {
                let rows = Vec::from_iter(0..run.x.rows() as u32);
                let whole = Run::new(run.x, run.answers, &rows, run.key);
                self.layout.upload(recorder, records, whole, self.threads)?;
            }
            self.kept.push((address(run), sheet));
        }
        let width =
            if self.place(run).is_some() { 1 } else { self.layout.width.next_multiple_of(4) };
        Ok(WINDOW.min(gpu.traits.largest / size_of::<f32>()) / width)
    }

    /// The sheet whose order is now the rows of this `part` of a run.
    pub fn present(&mut self, recorder: &mut Recorder<'_>, part: Run<'_>) -> Result<&mut Sheet> {
        let (gpu, count) = (recorder.gpu, part.rows.len());
        if let Some(place) = self.place(part) {
            let sheet = self.kept[place].1.as_mut().expect("it is kept");
            return sheet.set_order(gpu, part.rows).map(|()| sheet);
        }
        let window = match self.window.take().filter(|own| own.records.capacity() >= count) {
            Some(window) => window,
            None => {
                let mut window = Sheet::new(gpu, count, self.layout.width)?;
                window.set_order(gpu, &Vec::from_iter(0..count as u32)).map(|()| window)?
            }
        };
        self.layout.upload(recorder, &window.records, part, self.threads)?;
        Ok(self.window.insert(window))
    }

    fn place(&self, run: Run<'_>) -> Option<usize> {
        let is_kept = |(own, sheet): &(_, Option<_>)| *own == address(run) && sheet.is_some();
        self.kept.iter().position(is_kept).filter(|_| run.is_lasting)
    }
}

impl Sheet {
    fn new(gpu: &Gpu, rows: usize, width: usize) -> Result<Self> {
        let records = gpu.matrix(rows, width)?;
        Ok(Self { records, order: gpu.list(&[0_u32])?, loaders: Vec::new() })
    }

    /// The program that loads it into these `inputs`, which `make` makes the first time.
    pub fn loader(
        &mut self,
        inputs: &Tensor,
        make: impl FnOnce(&Self) -> Result<Program>,
    ) -> Result<Program> {
        if let Some((_, program)) = self.loaders.iter().find(|(own, _)| *own == inputs.buffer) {
            return Ok(program.clone());
        }
        let program = make(self)?;
        self.loaders.push((inputs.buffer.clone(), program.clone()));
        Ok(program)
    }

    fn set_order(&mut self, gpu: &Gpu, rows: &[u32]) -> Result<()> {
        if size_of_val(rows) <= self.order.size() as usize {
            return gpu.write(&self.order, 0, rows);
        }
        (self.order, self.loaders) = (gpu.list(rows)?, Vec::new());
        Ok(())
    }
}

fn address(Run { x, answers, .. }: Run<'_>) -> Address {
    let start = |x: Table<'_>| with_view!(x, x => x.as_ptr().addr());
    let truth = match answers.truth {
        Truth::None => 0,
        Truth::Labels(labels) => labels.as_ptr().addr(),
        Truth::Values(values) => start(values),
    };
    let weights = answers.weights.map_or(0, |weights| weights.as_ptr().addr());
    let strides = with_view!(x, x => [x.strides()[0], x.strides()[1]]);
    ([start(x), x.rows(), truth, weights], strides)
}
