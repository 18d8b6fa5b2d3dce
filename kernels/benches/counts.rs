//! What the emulator counts for each rung of each ladder. These are not times, and are the same on any machine.

#[path = "../tests/counts/square.rs"]
mod square;

use kernels::{copy, product, reduction, transpose};
use simt::launch::{Kernel, Traffic};
use square::{N, counts_with};

const HEADINGS: [&str; 7] =
    ["sectors read", "per request", "written", "per request", "bank conflicts", "barriers", "atomics"];

fn main() {
    let rungs: [&[&Kernel]; 4] = [
        &[&copy::strided::COPY_STRIDED[0], &copy::coalesced::COPY_COALESCED[2]],
        &[
            &transpose::naive::TRANSPOSE_NAIVE[0],
            &transpose::shared_tile::TRANSPOSE_SHARED_TILE[0],
            &transpose::padded::TRANSPOSE_PADDED[2],
        ],
        &[
            &reduction::global_atomics::SUM_GLOBAL_ATOMICS[0],
            &reduction::shared_tree::SUM_SHARED_TREE[0],
            &reduction::warp_shuffles::SUM_WARP_SHUFFLES[0],
        ],
        &[
            &product::naive::PRODUCT_NAIVE[0],
            &product::shared_tiles::PRODUCT_SHARED_TILES[0],
            &product::register_tiles::PRODUCT_REGISTER_TILES[0],
            &product::pipelined::PRODUCT_PIPELINED[0],
            &product::tensor_cores::PRODUCT_TENSOR_CORES[0],
        ],
    ];
    println!("Counted by the emulator, on {N} x {N} matrices of 4-byte cells (8-byte for the tensor cores).");
    for ladder in rungs {
        println!("\n{}", row("", HEADINGS.map(String::from)));
        for kernel in ladder {
            let counts = counts_with(kernel, 0);
            let per_request =
                |traffic: Traffic| format!("{:.1}", traffic.sectors as f64 / traffic.requests.max(1) as f64);
            let cells = [
                counts.loads.sectors.to_string(),
                per_request(counts.loads),
                counts.stores.sectors.to_string(),
                per_request(counts.stores),
                counts.bank_conflicts.to_string(),
                counts.barriers.to_string(),
                counts.atomics.to_string(),
            ];
            println!("{}", row(kernel.name, cells));
        }
    }
}

fn row(name: &str, cells: [String; 7]) -> String {
    let padded = cells.iter().zip(HEADINGS).map(|(cell, heading)| format!("  {cell:>0$}", heading.len()));
    format!("{name:32}{}", padded.collect::<String>())
}
