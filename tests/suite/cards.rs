//! What other cards get, on a fake driver with their published attributes.

use crate::driver::{fake_driver, on};
use crate::fixtures::{Sandbox, header, npy};
use serde_json::Value;
use std::fs;

/// One of each kind that users have, as the fake driver names them.
pub const CARDS: [&str; 9] = ["T4", "A100", "3090", "4090", "L4", "H100", "B200", "5090", "GB10"];

pub const MANUAL: &str = include_str!("../../docs/devices.md");

pub struct Bench {
    driver: Sandbox,
    sandbox: Sandbox,
}

/// A line of the fake driver's log.
#[derive(Debug)]
struct Launch {
    kernel: String,
    shared_bytes: usize,
    /// A matrix's rows and columns, or one number.
    arguments: Vec<Vec<u64>>,
}

impl Launch {
    /// The operations of this launch, which is of a GEMM kernel on plain panels. Such panels have K down their rows.
    fn flops(&self) -> f64 {
        let [a, b, _, mode] = &self.arguments[..] else { panic!("{self:?}") };
        let is_triangle = mode[0] & kernels::gemm::mode::UPPER != 0;
        (a[0] * a[1] * b[1]) as f64 * if is_triangle { 1.0 } else { 2.0 }
    }
}

impl Bench {
    pub fn new() -> Self {
        Self { driver: fake_driver(), sandbox: Sandbox::new() }
    }

    /// A file of zeros that takes no room. `descr` ends in the size of an element.
    pub fn zeros(&self, name: &str, descr: &str, (rows, cols): (usize, usize)) {
        let start = npy(1, &header(descr, "False", &format!("({rows}, {cols})")), &[]);
        fs::write(self.sandbox.path(name), &start).unwrap();
        let length = start.len() + rows * cols * descr[2..].parse::<usize>().unwrap();
        fs::File::options().write(true).open(self.sandbox.path(name)).unwrap().set_len(length as u64).unwrap();
    }

    pub fn command(&self, cards: &str, line: &str, settings: &[(&str, usize)]) -> assert_cmd::Command {
        let mut command = on(&self.driver, &self.sandbox, line, settings);
        command.env("FAKE_CARDS", cards).env("FAKE_LAUNCHES", self.driver.path("launches"));
        command
    }

    pub fn report(&self, cards: &str, line: &str, settings: &[(&str, usize)]) -> Value {
        let outcome = self.command(cards, &format!("{line} --json"), settings).assert().success();
        serde_json::from_slice(&outcome.get_output().stdout).unwrap()
    }

    /// The job's launches of GEMM kernels, up to its first download. It is stopped there, so that no result is written.
    fn gemm_launches(&self, card: &str, line: &str) -> Vec<Launch> {
        fs::write(self.driver.path("launches"), "").unwrap();
        let mut command = self.command(card, line, &[]);
        self.sandbox.refuses_command(command.env("FAKE_FAIL_IN", "cuMemcpyDtoHAsync_v2"), &["copy from the GPU"]);
        let parse = |line: &str| {
            let words: Vec<&str> = line.split(' ').collect();
            let numbers = |word: &&str| word.split('x').map(|number| number.parse().unwrap()).collect();
            let arguments = words[2..].iter().map(numbers).collect();
            Launch { kernel: words[0].into(), shared_bytes: words[1].parse().unwrap(), arguments }
        };
        let log = fs::read_to_string(self.driver.path("launches")).unwrap();
        let launches: Vec<Launch> = log.lines().filter(|line| line.starts_with("gemm_")).map(parse).collect();
        assert!(!launches.is_empty(), "{log}");
        launches
    }
}

#[test]
fn auto_passes_over_a_pascal_card() {
    let (bench, line) = (Bench::new(), "transpose a.npy -o out.npy");
    let notice =
        "note: the GPU is older than Turing (compute capability 7.5), so the kernels run on the CPU, in the emulator\n";
    bench.command("1080", line, &[]).assert().success().stderr(notice);
    assert_eq!(bench.report("1080", line, &[("VERSION", 10020)])["emulated"], true);
    assert_eq!(bench.report("1080,T4", line, &[])["device"], "Tesla T4");
    let mut by_number = bench.command("1080,T4", &format!("{line} --device cuda:0"), &[]);
    bench.sandbox.refuses_command(&mut by_number, &["GTX 1080 has compute capability 6.1", "7.5 or later"]);
}

#[test]
fn a_card_of_one_gibibyte_has_a_budget() {
    let (bench, card) = (Bench::new(), [("MEMORY", 1 << 30), ("FREE", 800 << 20)]);
    bench.zeros("x.npy", "<f4", (30_000, 30_000));
    for budget in ["", "--device-memory 4g"] {
        let report = bench.report("T4", &format!("matmul x.npy x.npy -o out.npy --dry-run {budget}"), &card);
        assert!((256 << 20..=512 << 20).contains(&report["peak_device_bytes"].as_u64().unwrap()), "{report}");
    }
}

#[test]
fn an_integrated_gpu_takes_its_budget_from_what_the_host_has_available() {
    let bench = Bench::new();
    let budget = |card| {
        // With a full page cache, the driver says that next to nothing is free.
        let settings = [("MEMORY", 1 << 50), ("FREE", 64 << 20)];
        bench.report(card, "transpose a.npy -o out.npy", &settings)["device_budget_bytes"].as_f64().unwrap()
    };
    let meminfo = fs::read_to_string("/proc/meminfo").unwrap();
    let kib = meminfo.split("MemAvailable:").nth(1).unwrap().split_whitespace().next().unwrap();
    // About half: other tests take and free memory meanwhile.
    assert!((0.25..0.9).contains(&(budget("Orin") / 1024.0 / kib.parse::<f64>().unwrap())));
    assert_eq!(budget("3060"), f64::from(32 << 20));
}

#[test]
fn both_blocks_of_the_plain_f32_kernel_fit_on_an_rtx_card() {
    let bench = Bench::new();
    bench.zeros("x.npy", "<f4", (2048, 2048));
    for card in ["3060", "4090"] {
        for Launch { kernel, shared_bytes, .. } in bench.gemm_launches(card, "matmul x.npy x.npy -o out.npy") {
            assert!(kernel.starts_with("gemm_plain_pipelined") && 2 * (shared_bytes + 1024) <= 100 << 10, "{kernel}");
        }
    }
}

#[test]
fn an_h20_does_not_get_the_three_part_product() {
    let bench = Bench::new();
    bench.zeros("x.npy", "<f4", (8192, 8192));
    for line in ["matmul x.npy x.npy -o out.npy", "gram x.npy -o out.npy"] {
        let splits = |card| bench.gemm_launches(card, line).iter().any(|launch| launch.kernel.contains("bf16x3"));
        assert_eq!((splits("H100"), splits("H20")), (true, false), "{line}");
    }
}

#[test]
fn no_launch_of_a_large_f64_product_has_over_half_a_second_of_arithmetic() {
    let bench = Bench::new();
    // Integers of 32 bits are multiplied in f64.
    bench.zeros("wide.npy", "<i4", (4096, 24_576));
    // With each card's published f64 rate.
    for (card, flops_per_second) in [("3060", 0.199e12), ("4090", 1.29e12)] {
        for job in ["matmul wide.npy wide.npy --transpose-a", "gram wide.npy"] {
            let launches = bench.gemm_launches(card, &format!("{job} -o out.npy --dtype f32"));
            assert!(launches.iter().all(|launch| launch.kernel.contains("f64")), "{launches:?}");
            let longest = launches.iter().map(Launch::flops).fold(0.0, f64::max) / flops_per_second;
            assert!(longest < 0.5, "{job} on a {card}: {longest} s");
        }
    }
}

#[test]
fn a_long_job_in_weak_f64_suggests_residues() {
    let bench = Bench::new();
    bench.zeros("x.npy", "<f8", (16_384, 16_384));
    let plan = |card, options| bench.report(card, &format!("matmul x.npy x.npy -o out.npy --dry-run {options}"), &[]);
    assert!(plan("4090", "")["notices"][0].as_str().unwrap().contains("ozaki"));
    for report in [
        plan("H100", ""),
        plan("4090", "--rows :100"),
        plan("4090", "--precision ozaki"),
        plan("3060", "--precision ozaki"),
    ] {
        assert!(report["notices"].is_null(), "{report}");
    }
}

#[test]
fn residues_give_way_with_a_notice_where_they_cannot_run_or_would_be_far_slower() {
    let bench = Bench::new();
    bench.zeros("thin.npy", "<f4", (500_000_000, 16));
    bench.zeros("wide.npy", "<f4", (100_000, 16_384));
    let with = |card, file, precision| {
        bench.report(card, &format!("gram {file} -o out.npy --precision {precision} --dry-run"), &[])
    };
    // Residues need far more device memory than any other format.
    let takes_residues =
        |card, file| with(card, file, "ozaki")["peak_device_bytes"] != with(card, file, "full")["peak_device_bytes"];
    for (card, file, cause) in [("H100", "thin.npy", "slower"), ("T4", "wide.npy", "Ampere")] {
        assert!(with(card, file, "ozaki")["notices"].to_string().contains(cause) && !takes_residues(card, file));
    }
    for card in ["H100", "A100", "4090"] {
        assert!(with(card, "wide.npy", "ozaki")["notices"].is_null() && takes_residues(card, "wide.npy"));
    }
}

#[test]
fn a_weak_card_beside_a_strong_one_takes_few_rows_of_a_pca_and_all_stay_cached() {
    let bench = Bench::new();
    bench.zeros("x.npy", "|i1", (400_000, 100_000));
    let report = bench.report("H100,T4", "pca x.npy -k 10 --device all --dry-run", &[]);
    let uploads: Vec<f64> = each(&report, "bytes_uploaded").iter().map(|bytes| bytes.as_f64().unwrap()).collect();
    assert!(uploads[0] > 6.0 * uploads[1] && uploads[0] + uploads[1] < 1.02 * 4e10, "{uploads:?}");
}

/// An RTX 3060 has the weakest f64 of these cards: two units in each of 28 multiprocessors.
const F64_INSTRUCTIONS_PER_SECOND: f64 = 28.0 * 2.0 * 1.777e9;

const MEMORY_BYTES_PER_SECOND: f64 = 360e9;

#[test]
fn a_tile_of_a_huge_matrix_is_a_short_launch_on_a_weak_card() {
    let bench = Bench::new();
    bench.zeros("x.npy", "|i1", (200_000, 200_000));
    // Each of these launches one kernel over a tile. The costs of a cell are well above what the kernels take.
    let (arithmetic, moving) = (200.0 / F64_INSTRUCTIONS_PER_SECOND, 10.0 / MEMORY_BYTES_PER_SECOND);
    for (line, seconds_per_cell) in [
        ("reduce std x.npy --axis 0", arithmetic),
        ("map div x.npy 3", arithmetic),
        ("copy x.npy --subtract 1 --divide 3 --dtype f16", arithmetic),
        ("random 200000x200000", arithmetic),
        ("transpose x.npy", moving),
    ] {
        let report = bench.report("3060", &format!("{line} -o out.npy --dry-run"), &[]);
        let cells = 200_000f64.powi(2) / report["tiles"].as_f64().unwrap();
        assert!(cells * seconds_per_cell < 0.5, "{line}: {report}");
    }
}

/// One field of the report of each device that takes part.
fn each(report: &Value, key: &str) -> Vec<Value> {
    report["devices"].as_array().unwrap().iter().map(|own| own[key].clone()).collect()
}

#[test]
fn all_takes_the_cards_that_a_job_gains_from_and_a_list_takes_every_one() {
    let (bench, cards) = (Bench::new(), "4090,1080,4090,4090");
    bench.zeros("x.npy", "<f4", (20_000, 20_000));
    let used = |line: &str| each(&bench.report(cards, &format!("copy {line} -o out.npy --dry-run"), &[]), "id");
    assert_eq!(used("x.npy"), ["cuda:0"]);
    assert_eq!(used("x.npy --device all"), ["cuda:0", "cuda:2", "cuda:3"]);
    assert_eq!(used("x.npy --rows :3500 --device all"), ["cuda:0", "cuda:2"]);
    assert_eq!(used("a.npy --device all"), ["cuda:0"]);
    assert_eq!(used("a.npy --device cuda:3,0,3"), ["cuda:3", "cuda:0", "cuda:3"]);
    let mut with_pascal = bench.command(cards, "copy a.npy -o out.npy --device cuda:0,1", &[]);
    bench.sandbox.refuses_command(&mut with_pascal, &["cuda:1", "GTX 1080"]);
}

#[test]
fn unequal_cards_get_parts_by_their_attributes_whatever_is_free() {
    let bench = Bench::new();
    bench.zeros("x.npy", "<f8", (32_768, 32_768));
    let ratio = |job: &str, settings: &[_]| {
        let report = bench.report("A100,T4", &format!("{job} -o out.npy --device cuda:0,1 --dry-run"), settings);
        let results = each(&report, "bytes_downloaded");
        results[0].as_f64().unwrap() / results[1].as_f64().unwrap()
    };
    // In f64 an A100 is 77 times a T4, and its PCIe has twice the rate.
    for (job, expected) in [("matmul x.npy x.npy", 50.0..90.0), ("transpose x.npy", 1.9..2.1)] {
        let found = ratio(job, &[]);
        assert!(expected.contains(&found) && found == ratio(job, &[("FREE", 2 << 30)]), "{job}: {found}");
    }
}

#[test]
fn a_card_that_is_named_twice_divides_its_memory_and_all_share_the_pinned_budget() {
    let bench = Bench::new();
    bench.zeros("x.npy", "<f4", (100_000, 100_000));
    let plan = |options| bench.report("T4", &format!("matmul x.npy x.npy -o out.npy --dry-run {options}"), &[]);
    let (once, twice) = (plan(""), plan("--device cuda:0,0 --pinned-memory 8MiB"));
    assert_eq!(each(&twice, "device_budget_bytes"), [once["device_budget_bytes"].as_u64().unwrap() / 2; 2]);
    assert!((1..=8 << 20).contains(&twice["peak_pinned_bytes"].as_u64().unwrap()), "{twice}");
}

#[test]
fn the_manuals_table_is_what_the_command_lists() {
    let listed = Bench::new().report(&CARDS.join(","), "devices", &[]);
    assert_eq!(listed["devices"].as_array().unwrap().len(), CARDS.len());
    for (card, device) in CARDS.iter().zip(listed["devices"].as_array().unwrap()) {
        // A kernel's name is its family's, and then its types.
        let family = |dtype| {
            let name = device["kernels"][dtype].as_str().unwrap();
            if name.contains("_mma_wide_") {
                "mma_wide"
            } else {
                name.split('_').find(|word| !matches!(*word, "gemm" | "plain")).unwrap()
            }
        };
        let families = ["f64", "f32", "bf16", "i8"].map(family).join("` | `");
        let cells = format!("| {} | `{families}` |", device["ptx"].as_str().unwrap());
        assert!(MANUAL.lines().any(|row| row.contains(card) && row.contains(&cells)), "{card}: {cells}");
    }
}

#[test]
fn without_a_usable_gpu_the_command_lists_the_emulator() {
    let bench = Bench::new();
    assert_eq!(each(&bench.report("H100", "devices", &[("FAIL", 0), ("CODE", 100)]), "id"), ["emulator"]);
    let printed = String::from_utf8(bench.command("1080", "devices", &[]).output().unwrap().stdout).unwrap();
    assert!(printed.starts_with("cuda:0: cannot be used: ") && printed.contains("\nemulator: "), "{printed}");
}
