//! What every other part of tiled uses: errors, their advice, cancelling, locks, and the host's cores.

mod advice;
mod allocation;
mod cancel;
mod cores;
mod error;
mod locks;
mod names;

pub use advice::{Advice, Setting};
pub use allocation::{available_host_bytes, can_allocate, filled, try_filled};
pub use cancel::{POLLING_INTERVAL, abandonable, cancellable, cancellation_point, cancelled};
pub use cores::on_all_cores;
pub use error::{Error, ErrorKind, Result, size};
pub use locks::locked;
