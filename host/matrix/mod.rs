//! Matrices on the host: element types, strided views, and files.

mod dtype;
mod file;
mod header;
mod input;
mod memory_file;
mod npy;
mod open_file;
mod output_file;
mod pending;
mod rect;
mod safetensors;
mod stores;
mod transfer;
mod view;

pub use dtype::{DType, Element};
pub use file::MatrixFile;
pub use input::Input;
pub use output_file::OutputFile;
pub use view::{PinnedAddress, View, ViewMut};

pub(crate) use file::{Opened, as_matrix};
pub(crate) use header::Contents;
pub(crate) use open_file::OpenFile;
pub(crate) use output_file::result_bytes;
pub(crate) use pending::{PendingFile, remove_unfinished_files};
pub(crate) use rect::Rect;
pub(crate) use safetensors::Tensors;
pub(crate) use stores::{Stores, claim};
pub(crate) use view::{Remote, Storage};
