//! What the emulator counts for each rung, against values worked out on paper.

mod square;

use kernels::{copy, product, reduction, transpose};
use simt::launch::{Counts, Kernel, Traffic};
use square::{N, counts_with};

/// The warps that it takes to touch each cell of a matrix once.
const WARP_STEPS: usize = N * N / 32;

fn counts(kernel: &Kernel) -> Counts {
    counts_with(kernel, 0)
}

/// Each cell is touched once, with this many sectors for each request.
fn once(sectors_each: usize) -> Traffic {
    Traffic { requests: WARP_STEPS, sectors: WARP_STEPS * sectors_each, link_bytes: 0 }
}

#[test]
fn a_strided_copy_takes_a_sector_for_each_lane_and_a_coalesced_one_wastes_none() {
    let moves = |sectors| Counts { loads: once(sectors), stores: once(sectors), ..Counts::default() };
    assert_eq!(counts(&copy::strided::COPY_STRIDED[0]), moves(32));
    // 32 lanes of 1, 2, 4 and 8 bytes.
    assert_eq!(copy::coalesced::COPY_COALESCED.each_ref().map(counts), [1, 2, 4, 8].map(moves));
}

#[test]
fn only_host_memory_counts_as_the_link() {
    let link = |kernel, on_host| {
        [counts_with(kernel, on_host).loads.link_bytes, counts_with(kernel, on_host).stores.link_bytes]
    };
    assert_eq!(link(&copy::coalesced::COPY_COALESCED[2], 1), [4 * N * N, 0]);
    assert_eq!(link(&transpose::naive::TRANSPOSE_NAIVE[0], 2), [4 * N * N, 32 * N * N]);
}

#[test]
fn a_shared_tile_coalesces_the_writes_and_padding_removes_its_conflicts() {
    let naive = Counts { loads: once(4), stores: once(32), ..Counts::default() };
    assert_eq!(counts(&transpose::naive::TRANSPOSE_NAIVE[0]), naive);

    let tiled = |sectors, extra_turns_per_read: usize| Counts {
        loads: once(sectors),
        stores: once(sectors),
        shared_requests: 2 * WARP_STEPS,
        bank_conflicts: WARP_STEPS * extra_turns_per_read,
        barriers: (N / 64).pow(2),
        atomics: 0,
    };
    // A column lies in one bank: 32 turns for 1 with 4-byte cells, and twice 16 for 2 with 8-byte ones.
    assert_eq!(transpose::shared_tile::TRANSPOSE_SHARED_TILE.each_ref().map(counts), [tiled(4, 31), tiled(8, 30)]);
    assert_eq!(
        transpose::padded::TRANSPOSE_PADDED.each_ref().map(counts),
        [1, 2, 4, 8].map(|sectors| tiled(sectors, 0))
    );
}

#[test]
fn each_product_rung_asks_less_of_memory() {
    let figures = |kernel| {
        let Counts { loads, shared_requests, bank_conflicts, barriers, .. } = counts(kernel);
        [loads.sectors, shared_requests, bank_conflicts, barriers]
    };
    // A warp is 2 rows of 16 threads. At each depth it reads 1 sector of `a` and 2 of `b`.
    assert_eq!(figures(&product::naive::PRODUCT_NAIVE[0]), [WARP_STEPS * N * 3, 0, 0, 0]);
    // In each of 8 steps it loads 4 sectors of each, stores both, and makes 32 reads. 64 blocks pass 2 barriers.
    assert_eq!(
        figures(&product::shared_tiles::PRODUCT_SHARED_TILES[0]),
        [WARP_STEPS * 8 * 8, WARP_STEPS * 8 * 34, 0, 64 * 8 * 2]
    );

    // One block reads each factor once. At each depth, each of its 8 warps makes 4 wide reads.
    let both_factors = 2 * N * N * 4 / 32;
    assert_eq!(figures(&product::register_tiles::PRODUCT_REGISTER_TILES[0]), [both_factors, 8 * N * 4, 0, 2 * N / 16]);
    assert_eq!(figures(&product::pipelined::PRODUCT_PIPELINED[1]), [both_factors, 8 * N * 4, 0, N / 16]);
    // For every 8 of the depth, a warp loads 4 fragments of 4 values and 4 of 2.
    assert_eq!(figures(&product::tensor_cores::PRODUCT_TENSOR_CORES[0]), [2 * both_factors, 8 * N / 8 * 24, 0, N / 32]);
}

#[test]
fn each_reduction_rung_has_fewer_meetings() {
    // Each of the 4 blocks has 256 threads.
    let per_block = |atomics: usize, shared_requests: usize, barriers: usize| Counts {
        loads: once(4),
        atomics: 4 * atomics,
        shared_requests: 4 * shared_requests,
        barriers: 4 * barriers,
        ..Counts::default()
    };
    assert_eq!(counts(&reduction::global_atomics::SUM_GLOBAL_ATOMICS[0]), per_block(256, 0, 0));
    // 8 warps store. Then 4, 2 and six times 1 make two reads and a write, and one reads the result.
    assert_eq!(counts(&reduction::shared_tree::SUM_SHARED_TREE[0]), per_block(1, 8 + 12 * 3 + 1, 8));
    assert_eq!(counts(&reduction::warp_shuffles::SUM_WARP_SHUFFLES[0]), per_block(1, 8 + 8, 1));
}
