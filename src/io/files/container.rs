//! A safetensors file of float tensors, with one metadata key and a checksum.

use std::collections::HashMap;

use ndarray::{Array, ArrayD, ArrayRef, Dimension, Ix1};
use safetensors::tensor::{Metadata, TensorView};
use safetensors::{Dtype, SafeTensors};

use crate::Float;
use crate::error::file_fault::{FileFault, require};

/// There is only one, because several would be written in a random order.
const METADATA_KEY: &str = "layerwise";
/// A tensor with the CRC-32 of all bytes before it. Having the narrowest type, it is written last.
const CHECKSUM: &str = "checksum";
const CHECKSUM_BYTES: usize = size_of::<u32>();

/// A number type that tensors can have.
pub(super) trait Element: Float {
    const DTYPE: Dtype;
    fn to_bytes(self) -> impl IntoIterator<Item = u8>;
    fn from_bytes(bytes: &[u8]) -> Vec<Self>;
}

macro_rules! element {
    ($float:ty, $dtype:ident) => {
        impl Element for $float {
            const DTYPE: Dtype = Dtype::$dtype;
            fn to_bytes(self) -> impl IntoIterator<Item = u8> {
                self.to_le_bytes()
            }
            fn from_bytes(bytes: &[u8]) -> Vec<Self> {
                bytes.as_chunks().0.iter().map(|&cell| Self::from_le_bytes(cell)).collect()
            }
        }
    };
}
element!(f32, F32);
element!(f64, F64);

struct Tensor {
    name: String,
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Writer(Vec<Tensor>);

impl Writer {
    pub fn array<T: Element, D: Dimension>(&mut self, name: &str, values: &ArrayRef<T, D>) {
        let mut bytes = Vec::with_capacity(values.len() * size_of::<T>());
        values.iter().for_each(|value| bytes.extend(value.to_bytes()));
        let shape = values.shape().to_vec();
        self.0.push(Tensor { name: name.into(), dtype: T::DTYPE, shape, bytes });
    }

    pub fn list(&mut self, name: &str, values: &[f64]) {
        self.array(name, &ndarray::aview1(values));
    }

    /// Writes no tensor if there are no `values`.
    pub fn list_if_any(&mut self, name: &str, values: &[f64]) {
        if !values.is_empty() {
            self.list(name, values);
        }
    }

    pub fn finish(mut self, description: String) -> Vec<u8> {
        let (shape, bytes) = (vec![CHECKSUM_BYTES], vec![0; CHECKSUM_BYTES]);
        self.0.push(Tensor { name: CHECKSUM.into(), dtype: Dtype::U8, shape, bytes });
        let views = self.0.iter().map(|Tensor { name, dtype, shape, bytes }| {
            (name, TensorView::new(*dtype, shape.clone(), bytes).expect("the bytes fill the shape"))
        });
        let metadata = HashMap::from([(METADATA_KEY.into(), description)]);
        let mut file = safetensors::serialize(views, Some(metadata)).expect("the views are valid");
        let (content, checksum) = file.split_last_chunk_mut().expect("there is a checksum");
        *checksum = crc32fast::hash(content).to_le_bytes();
        file
    }
}

pub(super) struct Reader<'a> {
    file: &'a [u8],
    /// What the tensors' offsets count from.
    data: &'a [u8],
    header: Metadata,
    unread: usize,
}

impl<'a> Reader<'a> {
    /// Checks that the tensors exactly fill the file, and returns its description too.
    pub fn open(file: &'a [u8]) -> Result<(Self, String), FileFault> {
        let (length, header) = SafeTensors::read_metadata(file).map_err(FileFault::damaged)?;
        let description = header.metadata().as_ref().and_then(|keys| keys.get(METADATA_KEY));
        let description = description.ok_or(FileFault::Foreign)?.clone();
        let (data, unread) = (&file[size_of::<u64>() + length..], header.tensors().len());
        Ok((Self { file, data, header, unread }, description))
    }

    pub fn verify_checksum(&mut self) -> Result<(), FileFault> {
        let (content, checksum) = self.file.split_last_chunk().expect("there is a header");
        if crc32fast::hash(content) != u32::from_le_bytes(*checksum) {
            return Err(FileFault::damaged("the checksum does not match"));
        }
        self.tensor(CHECKSUM, Dtype::U8).map(drop)
    }

    /// A tensor of finite values.
    pub fn array<T: Element, D: Dimension>(
        &mut self,
        name: &str,
    ) -> Result<Array<T, D>, FileFault> {
        let (shape, bytes) = self.tensor(name, T::DTYPE)?;
        let values = ArrayD::from_shape_vec(shape, T::from_bytes(bytes))
            .and_then(ArrayD::into_dimensionality)
            .map_err(|_| FileFault::invalid(format_args!("{name} has the shape {shape:?}")))?;
        let is_finite = values.iter().all(|value| value.is_finite());
        require(is_finite, format_args!("{name} holds NaN or infinity"))?;
        Ok(values)
    }

    /// Any number of finite values.
    pub fn list(&mut self, name: &str) -> Result<Vec<f64>, FileFault> {
        Ok(self.array::<f64, Ix1>(name)?.to_vec())
    }

    /// Exactly `count` finite values.
    pub fn list_of(&mut self, count: usize, name: &str) -> Result<Vec<f64>, FileFault> {
        let values = self.list(name)?;
        let found = values.len();
        require(found == count, format_args!("{name} has {found} values, not {count}"))?;
        Ok(values)
    }

    /// Like [`Self::list_of`], but no tensor is expected for a `count` of 0.
    pub fn list_if_any(&mut self, count: usize, name: &str) -> Result<Vec<f64>, FileFault> {
        if count == 0 { Ok(Vec::new()) } else { self.list_of(count, name) }
    }

    /// Refuses tensors that the model has no use for, such as a layer that is not listed.
    pub fn finish(self) -> Result<(), FileFault> {
        require(self.unread == 0, format_args!("it has {} unexpected tensor(s)", self.unread))
    }

    fn tensor(&mut self, name: &str, dtype: Dtype) -> Result<(&[usize], &'a [u8]), FileFault> {
        let missing = || FileFault::invalid(format_args!("{name} is missing"));
        let info = self.header.info(name).ok_or_else(missing)?;
        require(info.dtype == dtype, format_args!("{name} is {}, not {dtype}", info.dtype))?;
        self.unread -= 1;
        Ok((&info.shape, &self.data[info.data_offsets.0..info.data_offsets.1]))
    }
}
