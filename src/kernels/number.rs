//! The number types that kernels read and write.

use ndarray::NdFloat;

use super::memory::Plain;

/// `f32` or `f64`.
pub trait Number: NdFloat + Plain {
    fn widen(self) -> f64;
    fn narrow(value: f64) -> Self;
}

impl Number for f32 {
    #[inline(always)]
    fn widen(self) -> f64 {
        self.into()
    }

    #[inline(always)]
    fn narrow(value: f64) -> Self {
        value as Self
    }
}

impl Number for f64 {
    #[inline(always)]
    fn widen(self) -> f64 {
        self
    }

    #[inline(always)]
    fn narrow(value: f64) -> Self {
        value
    }
}
