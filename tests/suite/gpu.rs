//! `Device::Gpu` as a caller meets it. The back end's own tests hold it to the reference.

use layerwise::*;

#[cfg(not(feature = "gpu"))]
#[test]
fn a_build_without_the_feature_says_so() {
    let (x, training) = (ndarray::Array2::<f32>::eye(4), Training::new().device(Device::Gpu));
    let refusal = Autoencoder::new(4, 2).training(training).fit(&x).unwrap_err();
    assert!(matches!(refusal, Error::Gpu(GpuFault::NotBuilt)), "{refusal}");
    assert!(matches!(Device::Gpu.name(), Err(Error::Gpu(GpuFault::NotBuilt))));
}

#[cfg(feature = "gpu")]
mod adapter;

#[test]
fn the_processor_is_the_default_and_names_its_instructions() {
    assert_eq!(Device::default().name().unwrap(), instruction_set());
}
