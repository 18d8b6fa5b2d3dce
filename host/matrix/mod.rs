//! Matrices on the host: element types, strided views, and .npy files.

mod dtype;
mod file;
mod input;
mod memory_file;
mod npy;
mod pending;
mod rect;
mod stores;
mod transfer;
mod view;

pub use dtype::{DType, Element};
pub use file::{MatrixFile, OutputFile};
pub use input::Input;
pub use view::{PinnedAddress, View, ViewMut};

pub(crate) use file::{as_matrix, result_bytes};
pub(crate) use pending::{PendingFile, remove_unfinished_files};
pub(crate) use rect::Rect;
pub(crate) use stores::Stores;
pub(crate) use view::{Remote, Storage};
