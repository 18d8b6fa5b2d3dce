//! Cancelling work on the host that has no steps to stop between, such as a verification.

use super::{Error, ErrorKind, Result};
use std::cell::OnceCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// How often a thread that waits asks whether it should go on.
pub const POLLING_INTERVAL: Duration = Duration::from_millis(20);

thread_local! {
    /// Set only on the threads of [`cancellable`].
    static IS_CANCELLED: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
}

/// The error with which a cancelled job ends.
pub fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the job was cancelled")
}

/// Fails if this thread works for a [`cancellable`] call that has been cancelled.
pub fn cancellation_point() -> Result<()> {
    let is_cancelled = IS_CANCELLED.with(|flag| flag.get().is_some_and(|flag| flag.load(Relaxed)));
    if is_cancelled { Err(cancelled()) } else { Ok(()) }
}

/// Runs `work` while the calling thread polls. If `poll` fails, the work ends at its next [`cancellation_point`].
///
/// The work has a thread pool of its own, so its parallel iterators see the flag too.
pub fn cancellable<R: Send>(work: impl FnOnce() -> Result<R> + Send, poll: impl Fn() -> Result<()>) -> Result<R> {
    let is_cancelled = Arc::new(AtomicBool::new(false));
    let flag = is_cancelled.clone();
    let pool = rayon::ThreadPoolBuilder::new()
        .start_handler(move |_| IS_CANCELLED.with(|own| drop(own.set(flag.clone()))))
        .build()
        .map_err(|cause| Error::new(ErrorKind::Io, format!("cannot start threads: {cause}")))?;

    let (sender, receiver) = mpsc::channel();
    let outcome = pool.in_place_scope(|scope| {
        scope.spawn(move |_| drop(sender.send(work())));
        receive(&receiver, poll).inspect_err(|_| is_cancelled.store(true, Relaxed))
    });
    outcome?.expect("work that sends nothing has panicked, and the scope passes that on")
}

/// Runs `work` that has no cancellation points, such as a large decomposition, while the calling thread polls. If `poll`
/// fails, this returns at once, and the work runs to its end in the background.
pub fn abandonable<R: Send + 'static>(
    work: impl FnOnce() -> R + Send + 'static,
    poll: impl Fn() -> Result<()>,
) -> Result<R> {
    let (sender, receiver) = mpsc::channel();
    let thread = std::thread::Builder::new().spawn(move || drop(sender.send(work())));
    let thread = thread.map_err(|cause| Error::new(ErrorKind::Io, format!("cannot start a thread: {cause}")))?;
    let pass_on_panic = || std::panic::resume_unwind(thread.join().expect_err("work that sends nothing has panicked"));
    Ok(receive(&receiver, poll)?.unwrap_or_else(pass_on_panic))
}

/// Waits for another thread's result, unless `poll` fails first. The result is `None` if that thread has panicked.
fn receive<R>(receiver: &mpsc::Receiver<R>, poll: impl Fn() -> Result<()>) -> Result<Option<R>> {
    loop {
        match receiver.recv_timeout(POLLING_INTERVAL) {
            Err(mpsc::RecvTimeoutError::Timeout) => poll()?,
            ended => return Ok(ended.ok()),
        }
    }
}
