//! Saving and loading models. `docs/files.md` describes the format.
//!
//! `container` is the checksummed safetensors file, `networks`, `outliers`, `imputer` and `pca` say what
//! each type of model is made of, and the other modules store what models have in common. The names
//! in their settings are the format's, and must not follow a renaming in the rest of the crate.

mod columns;
mod container;
mod encoding;
mod history;
mod imputer;
mod layers;
mod masked;
mod networks;
mod outliers;
mod parts;
#[cfg(feature = "pca")]
mod pca;
mod relay;
mod scaler;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::error::file_fault::{FileFault, require};
use container::{Reader, Writer};

use super::disk;
use crate::{Error, Result};

/// The version that is written, and the newest that can be read.
const FORMAT: u64 = 2;

/// A type of model that has a file format.
trait Stored: Sized {
    /// The type's name in a file.
    const NAME: &str;
    /// All that is not a tensor. It has no floats, so nothing is rounded to text.
    type Settings: Serialize + DeserializeOwned;

    fn write(&self, file: &mut Writer) -> Self::Settings;

    /// Checks everything that the model's methods rely on.
    fn read(settings: Self::Settings, file: &mut Reader<'_>) -> Result<Self, FileFault>;
}

/// The JSON in a file's metadata.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Description<Settings> {
    format: u64,
    model: String,
    settings: Settings,
}

/// The part of a [`Description`] that every version has.
#[derive(Deserialize)]
struct Version {
    format: u64,
}

fn encode<M: Stored>(model: &M) -> Vec<u8> {
    let mut file = Writer::default();
    let settings = model.write(&mut file);
    let description = Description { format: FORMAT, model: M::NAME.into(), settings };
    file.finish(serde_json::to_string(&description).expect("settings are plain data"))
}

fn decode<M: Stored>(bytes: &[u8]) -> Result<M, FileFault> {
    let (mut file, description) = Reader::open(bytes)?;
    // The version comes first, since a newer one may have another kind of checksum.
    let Version { format } = serde_json::from_str(&description).map_err(FileFault::damaged)?;
    if format > FORMAT {
        return Err(FileFault::NewerFormat { found: format, supported: FORMAT });
    }
    file.verify_checksum()?;
    require(format > 0, "there is no format 0")?;

    let Description { model, settings: IgnoredAny, .. } = parse(&description)?;
    if model != M::NAME {
        return Err(FileFault::WrongModel { expected: M::NAME, found: model });
    }
    let model = M::read(parse(&description)?.settings, &mut file)?;
    file.finish()?;
    Ok(model)
}

fn parse<S: DeserializeOwned>(description: &str) -> Result<Description<S>, FileFault> {
    serde_json::from_str(description).map_err(FileFault::invalid)
}

fn load<M: Stored>(path: &Path) -> Result<M> {
    let bytes =
        read(path).map_err(|source| Error::Io { action: "read", path: path.into(), source })?;
    decode(&bytes).map_err(|fault| Error::ModelFile { path: Some(path.into()), fault })
}

/// Reads no more than the file's size, which `fs::read` would from an endless device.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let (size, mut bytes) = (file.metadata()?.len(), Vec::new());
    bytes.try_reserve_exact(size as usize)?;
    file.take(size).read_to_end(&mut bytes)?;
    Ok(bytes)
}

macro_rules! file_methods {
    ($($model:ident),*) => {$(
        impl crate::$model {
            /// Writes the model to one safetensors file. The file is replaced atomically and
            /// synced, and keeps its permissions if it exists.
            ///
            /// # Errors
            /// [`Error::Io`] if it cannot be written. No partial file is left at `path`.
            pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
                disk::write(path.as_ref(), &self.to_bytes())
            }

            /// Reads a model that [`save`](Self::save) wrote. It is equal to the one saved.
            ///
            /// # Errors
            /// [`Error::Io`] if the file cannot be read, and [`Error::ModelFile`] if it is damaged,
            /// inconsistent, of another type of model or of a newer format.
            pub fn load(path: impl AsRef<Path>) -> Result<Self> {
                load(path.as_ref())
            }

            /// What [`save`](Self::save) writes. A model always gives the same bytes.
            pub fn to_bytes(&self) -> Vec<u8> {
                encode(self)
            }

            /// Reads a saved model from memory, such as `include_bytes!`, at any alignment.
            ///
            /// # Errors
            /// [`Error::ModelFile`], as for [`load`](Self::load).
            pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
                decode(bytes).map_err(|fault| Error::ModelFile { path: None, fault })
            }
        }
    )*};
}
file_methods!(Stack, AutoencoderModel, Classifier, Regressor, OutlierModel, ImputerModel, Relay);
#[cfg(feature = "pca")]
file_methods!(PcaModel);
