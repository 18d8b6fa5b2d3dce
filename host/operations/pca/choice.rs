//! Chooses a PCA's method by a small model of each one's time, and says how much of the matrix to cache.

use super::lanczos::{BLOCK_UNIT, block_width, device_bytes};
use super::{Pca, PcaMethod};
use crate::base::size;
use crate::matrix::Storage;
use crate::pass::Prepared;
use crate::{DType, Result, engine::Sequence};

/// Up to this order a Gram matrix is decomposed whole, in a fraction of a second, whatever its spectrum.
const LARGEST_DIRECT_ORDER: usize = 768;

/// Lanczos on a Gram matrix beats decomposing it whole only if its order is more than so many blocks.
const FEWEST_BLOCKS_FOR_LANCZOS: usize = 8;

/// A Gram matrix of a larger order would take tens of gigabytes of the host's memory.
const LARGEST_GRAM_ORDER: usize = 32_768;

const UPLOAD_BYTES_PER_SECOND: f64 = 45e9;

const PROLOGUE_ELEMENTS_PER_SECOND: f64 = 150e9;

/// The rates of the two methods' kernels, as multiples of the device's peak rate without tensor cores.
const GRAM_RATE: f64 = 1.5;
const ITERATION_RATE: f64 = 0.4;

/// In a Gram matrix's pass, this share of the faster of the upload and the kernels is not hidden behind the slower.
const UNHIDDEN_SHARE: f64 = 0.3;

/// The dense algebra repays its launches on the device if a block of vectors has at least this many elements.
const FEWEST_ELEMENTS_ON_DEVICE: usize = 50_000;

/// The dense algebra holds up to this many matrices at once, and the device rounds each one's memory up.
const MOST_MATRICES: usize = 16;

/// The cache, the prepared copy and a pass's tiles are one allocation each, and the device rounds each allocation up.
const ALLOCATIONS_WITH_A_COPY: usize = 3;

/// The time of the dense algebra for one element of a large Gram matrix.
const SECONDS_PER_GRAM_ELEMENT: f64 = 5e-9;

/// The time of the dense algebra in one iteration, and for each element of its block of vectors.
const SECONDS_PER_ITERATION: f64 = 3e-3;
const SECONDS_PER_BLOCK_ELEMENT: f64 = 5e-9;

/// A cache leaves the passes a quarter of the budget for their tiles, up to this size.
const ROOM_FOR_TILES: usize = 768 << 20;

/// The device memory that a pass needs for one element of a Gram matrix.
const DEVICE_BYTES_PER_GRAM_ELEMENT: usize = 24;

/// The device memory that a pass needs for one element of a block of vectors. It is enough to continue in f64.
const DEVICE_BYTES_PER_BLOCK_ELEMENT: usize = 96;

/// A stored row of the prepared copy is a whole number of sectors of f32.
const ALIGNED_ELEMENTS: usize = 8;

pub struct Choice {
    pub uses_gram: bool,
    /// Whether the Gram method's dense algebra runs on the device.
    pub decomposes_on_device: bool,
    /// The same for the iterative method.
    pub iterates_on_device: bool,
    /// What the Gram method's cache leaves of each device's budget, if that method reads the matrix several times.
    pub room_beside_gram_cache: Option<usize>,
    /// What the iterative method's cache leaves of each device's budget, if there is room for a cache.
    pub room_beside_cache: Option<usize>,
    /// The device memory that the iterative method leaves unused, once the whole matrix is on the device.
    unused_bytes: usize,
    /// A guess at how many products the iterative method takes.
    pub products: usize,
    /// Why this method was chosen, in words.
    pub reason: String,
}

/// How many vectors a Gram matrix is multiplied by at once. The whole order means a dense decomposition.
pub fn gram_width(order: usize, count: usize) -> usize {
    let width = block_width(order, count);
    if order > LARGEST_DIRECT_ORDER.max(FEWEST_BLOCKS_FOR_LANCZOS * width) { width } else { order }
}

/// The elements that a stored row of this length takes in the prepared copy.
pub fn padded_length(length: usize) -> usize {
    length.next_multiple_of(ALIGNED_ELEMENTS)
}

impl Choice {
    /// Whether an iteration with blocks of this width should apply the steps of `a` once, and keep the result on the device.
    ///
    /// Otherwise each GEMM runs the prologue, which takes longer than the GEMM itself. The thin GEMM needs no prologue.
    pub fn copies(&self, a: &Prepared, arithmetic: DType, width: usize) -> bool {
        let (rows, cols) = a.elements.as_stored().0.shape();
        let suits_thin_gemm = width <= BLOCK_UNIT
            && arithmetic == DType::F32
            && matches!(a.elements.dtype(), DType::F32 | DType::I8 | DType::U8)
            && a.only_shifts_and_scales_stored_columns();
        let bytes = rows.saturating_mul(padded_length(cols)).saturating_mul(arithmetic.size());
        a.has_steps() && !suits_thin_gemm && bytes <= self.unused_bytes
    }

    pub fn new(pca: &Pca, a: &Prepared, arithmetic: DType, sequence: &Sequence) -> Result<Self> {
        let machine = sequence.machine()?;
        let ((rows, cols), is_f64) = (a.shape(), arithmetic == DType::F64);
        let (order, width, elements) = (rows.min(cols), block_width(cols, pca.count), rows as f64 * cols as f64);
        // A sparse matrix or a file of genotypes crosses PCIe and lies in the cache in its packed form.
        let packed = a.elements.packed_parts();
        let stored = if packed.is_empty() { &[a.elements][..] } else { &packed[..] };
        let bytes: usize = stored.iter().map(|part| part.shape().0 * part.shape().1 * part.dtype().size()).sum();

        // The dense algebra takes up to half of the budget. It is far faster on the host than on the emulator.
        let on_device = |order: usize, width: usize, beside: usize| {
            let (bytes, pays) = (
                device_bytes(order, width).saturating_add(beside).saturating_add(MOST_MATRICES * machine.granularity),
                order.saturating_mul(width) >= FEWEST_ELEMENTS_ON_DEVICE,
            );
            let is_wanted = (pays && !sequence.is_emulated()) || sequence.overrides().dense_on_device;
            (is_wanted && bytes <= machine.device_budget / 2).then_some(bytes)
        };
        let squares = order.saturating_mul(order);
        let for_decomposing =
            on_device(order, gram_width(order, pca.count), squares.saturating_mul(2 * size_of::<f64>()));
        let for_basis = on_device(cols, width.min(rows), 0);

        // A matrix that the caller has cached, or that lies on the device, needs no cache of ours.
        let held_already = match (a.elements.cached(), a.elements.storage()) {
            (Some(part), _) => Some(bytes.min(part.bytes())),
            (_, Storage::Resident(..)) => Some(bytes),
            _ => None,
        };
        let budget_beside = |needed: usize| {
            machine.device_budget.saturating_sub(ROOM_FOR_TILES.min(machine.device_budget / 4).saturating_add(needed))
        };
        let cache_beside = |needed: usize| if held_already.is_some() { 0 } else { budget_beside(needed) };
        let for_blocks = cols.saturating_mul(width).saturating_mul(DEVICE_BYTES_PER_BLOCK_ELEMENT);
        let needed_to_iterate = for_blocks.saturating_add(for_basis.unwrap_or(0));
        let for_iterating = cache_beside(needed_to_iterate);
        let unused_bytes = match sequence.device_count() == 1 && !sequence.is_dry() {
            true => {
                let cached = if held_already.is_some() { 0 } else { bytes };
                budget_beside(needed_to_iterate)
                    .saturating_sub(cached.saturating_add(ALLOCATIONS_WITH_A_COPY * machine.granularity))
            }
            false => 0,
        };
        // Iterations may follow the Gram method, so its cache leaves room for them too.
        let for_gram = match cols > rows || pca.scores || !a.is_plain() {
            true => {
                cache_beside(squares.saturating_mul(DEVICE_BYTES_PER_GRAM_ELEMENT).max(for_decomposing.unwrap_or(0)))
            }
            false => 0,
        };
        let for_gram = for_gram.min(for_iterating);
        let streaming =
            |cache: usize| (bytes - held_already.unwrap_or(cache).min(bytes)) as f64 / UPLOAD_BYTES_PER_SECOND;

        let peak = machine.multiprocessors as f64 * machine.multiprocessor_flops
            / if is_f64 { machine.f64_slowdown } else { 1.0 };
        let (first_pass, products) = (streaming(0), if is_f64 { 12 } else { 7 });
        // The thin GEMM applies the PCA's own shift and scale by itself. Steps before those take a prologue for each GEMM.
        let prologue = if a.has_steps() { elements / PROLOGUE_ELEMENTS_PER_SECOND } else { 0.0 };
        let syrk = prologue + elements * order as f64 / (GRAM_RATE * peak);
        let by_gram = (order as f64).powi(2) * SECONDS_PER_GRAM_ELEMENT
            + match cols <= rows {
                true => first_pass.max(syrk) + UNHIDDEN_SHARE * first_pass.min(syrk),
                false => first_pass + syrk.max(streaming(for_gram)) + streaming(for_gram),
            };
        let product =
            (2.0 * prologue + 4.0 * elements * width as f64 / (ITERATION_RATE * peak)).max(streaming(for_iterating));
        let between = SECONDS_PER_ITERATION + cols as f64 * width as f64 * SECONDS_PER_BLOCK_ELEMENT;
        let by_iterating = first_pass + products as f64 * (product + between);

        let times =
            format!("about {by_gram:.2} s by the Gram matrix, and {by_iterating:.2} s by {products} iterations");
        let (uses_gram, reason) = match pca.method {
            PcaMethod::Auto if order <= LARGEST_DIRECT_ORDER => (true, format!("the shorter side is only {order}")),
            PcaMethod::Auto if order > LARGEST_GRAM_ORDER => {
                (false, format!("the Gram matrix would take {}", size(order.saturating_mul(8 * order))))
            }
            PcaMethod::Auto => (by_gram <= by_iterating, format!("a GPU like this takes {times}")),
            asked => (asked == PcaMethod::Gram, "it was asked for".into()),
        };
        let room_beside = |cache: usize| (cache > 0).then(|| machine.device_budget - cache);
        let (room_beside_gram_cache, room_beside_cache) = (room_beside(for_gram), room_beside(for_iterating));
        let (decomposes_on_device, iterates_on_device) = (for_decomposing.is_some(), for_basis.is_some());
        Ok(Self {
            uses_gram,
            decomposes_on_device,
            iterates_on_device,
            room_beside_gram_cache,
            room_beside_cache,
            unused_bytes,
            products,
            reason,
        })
    }
}
