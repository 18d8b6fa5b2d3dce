//! Selections, packed sources and the inputs that a request keeps, against the same on arrays in memory.

use crate::cases::{devices, engine_with_tile_memory, layout, on_one_device, seeded, settings};
use crate::fixtures::{Sandbox, header, load, noise, npy, save};
use crate::sources::npz;
use ndarray::{Array2, Axis, aview1};
use parquet::{data_type::FloatType, file::writer::SerializedFileWriter, schema::parser::parse_message_type};
use proptest::collection::vec;
use proptest::prelude::*;
use tiled::{Engine, Input, MatrixFile, Report, Request, SparseVectors, Statistic, View};

/// A .bed file with a row of these codes for each variant.
pub fn bed(codes: &Array2<u8>) -> Vec<u8> {
    let byte = |four: &[u8]| four.iter().rfold(0, |byte, code| byte << 2 | code);
    let rows = codes.rows().into_iter().flat_map(|row| row.to_vec().chunks(4).map(byte).collect::<Vec<_>>());
    [0x6c, 0x1b, 1].into_iter().chain(rows).collect()
}

/// The members of the file that SciPy writes for the CSR matrix `[[0, 5, 0], [7, 0, 6]]`.
pub fn sparse_members() -> [(&'static str, Vec<u8>); 5] {
    let member = |descr, shape, data: &[u8]| npy(1, &header(descr, "False", shape), data);
    [
        ("indices.npy", member("<i4", "(3,)", bytemuck::cast_slice(&[1, 2, 0]))),
        ("indptr.npy", member("<i4", "(3,)", bytemuck::cast_slice(&[0, 1, 3]))),
        ("format.npy", member("|S3", "()", b"csr")),
        ("shape.npy", member("<i8", "(2,)", bytemuck::cast_slice(&[2i64, 3]))),
        ("data.npy", member("<f4", "(3,)", bytemuck::cast_slice(&[5f32, 6.0, 7.0]))),
    ]
}

pub fn archive(members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    npz(&members.iter().map(|(name, bytes)| (*name, &bytes[..])).collect::<Vec<_>>())
}

fn write_genotypes(sandbox: &Sandbox, codes: &Array2<u8>) -> MatrixFile {
    std::fs::write(sandbox.path("g.bed"), bed(codes)).unwrap();
    std::fs::write(sandbox.path("g.bim"), "variant\n".repeat(codes.nrows())).unwrap();
    std::fs::write(sandbox.path("g.fam"), "individual\r\n".repeat(codes.ncols()) + "\n").unwrap();
    MatrixFile::open(sandbox.path("g.bed")).unwrap()
}

fn copied(engine: &Engine, input: Input) -> (Array2<f64>, Report) {
    let mut output = Array2::zeros((input.shape()[0], input.shape()[1]));
    let report = engine.copy(input, output.view_mut()).unwrap();
    (output, report)
}

/// The indices of one selection, which are taken modulo the axis's length. They are sorted if the flag is set.
type Picks = (Vec<usize>, bool);

fn picks() -> impl Strategy<Value = Option<Picks>> {
    proptest::option::weighted(0.7, (vec(0..1000usize, 1..120), any::<bool>()))
}

/// Selects from a matrix and from its cache of so many bytes, and compares both with the same selection of `expected`.
fn check_selections(
    engine: &Engine,
    matrix: View,
    mut expected: Array2<f64>,
    axes: &[Option<Picks>],
    cache_bytes: usize,
) {
    let cache = engine.cache(matrix, Some(cache_bytes)).unwrap();
    let mut inputs = [Input::from(matrix), cache.view().into()];
    for (axis, (indices, is_sorted)) in axes.iter().enumerate().filter_map(|(n, picks)| Some((n % 2, picks.as_ref()?)))
    {
        let mut indices: Vec<usize> = indices.iter().map(|index| index % expected.len_of(Axis(axis))).collect();
        if *is_sorted {
            indices.sort();
        }
        inputs = inputs.map(|input| input.select(axis, &indices[..]).unwrap());
        expected = expected.select(Axis(axis), &indices);
    }
    // The second read of the cache finds it full.
    for input in [&inputs[0], &inputs[1], &inputs[1]] {
        assert_eq!(copied(engine, input.clone()).0, expected);
    }
}

/// An engine whose tiles are large, small, or spread over two devices.
fn engine_number(number: usize) -> Engine {
    match number {
        0 => on_one_device().verify(true).open().unwrap(),
        1 => engine_with_tile_memory(24 << 10),
        _ => Engine::builder().device(devices(2)).open().unwrap(),
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn of_a_dense_matrix(
        shape in (1..90usize, 1..90usize), layout in layout(), settings in settings(), axes in vec(picks(), 3), held in 0..150usize,
    ) {
        prop_assume!(settings.is_roomy());
        let (engine, elements) = (settings.open(), noise(shape.0 * shape.1, 1));
        let stored = layout.input(&engine, shape, &elements);
        let cache_bytes = size_of_val(&elements[..]) * held / 100;
        check_selections(&engine, stored.view(), Array2::from_shape_vec(shape, elements).unwrap(), &axes, cache_bytes);
    }

    #[test]
    fn of_genotypes(shape in (1..90usize, 1..150usize), engine in 0..3usize, axes in vec(picks(), 4), held in 0..150usize) {
        let mut random = fastrand::Rng::with_seed(1);
        let (sandbox, codes) = (Sandbox::new(), Array2::from_shape_fn(shape, |_| random.u8(..4)));
        let expected = codes.t().mapv(|code| [2.0, -127.0, 1.0, 0.0][usize::from(code)]);
        let (file, cache_bytes) = (write_genotypes(&sandbox, &codes), codes.len() * held / 400);
        check_selections(&engine_number(engine), file.view(), expected, &axes, cache_bytes);
    }

    #[test]
    fn of_a_sparse_matrix(
        rows in vec(vec((0..70usize, 1..9i16), 0..40), 1..40), is_by_columns in any::<bool>(), engine in 0..3usize,
        axes in vec(picks(), 4), held in 0..150usize,
    ) {
        let (mut dense, mut indptr) = (Array2::zeros((rows.len(), 70)), vec![0u64]);
        for (row, entries) in rows.iter().enumerate() {
            entries.iter().for_each(|&(col, value)| dense[(row, col)] += f64::from(value));
            indptr.push(indptr[row] + entries.len() as u64);
        }
        let (indices, data): (Vec<u32>, Vec<i16>) = rows.concat().into_iter().map(|(col, value)| (col as u32, value)).unzip();
        let vectors = SparseVectors {
            indptr: Input::from_array(aview1(&indptr)),
            indices: Input::from_array(aview1(&indices)),
            data: Input::from_array(aview1(&data)),
        };
        let dense = if is_by_columns { dense.reversed_axes() } else { dense };
        let input = if is_by_columns { Input::csc(dense.dim(), vectors) } else { Input::csr(dense.dim(), vectors) }.unwrap();
        let cache_bytes = (16 * rows.len() + 6 * data.len()) * held / 100;
        check_selections(&engine_number(engine), input.stored().unwrap(), dense, &axes, cache_bytes);
    }
}

#[test]
fn an_input_that_is_read_twice_is_kept_as_far_as_it_fits() {
    let a = Array2::from_shape_vec((4000, 8), noise(32_000, 2)).unwrap();
    let bytes = size_of::<f64>() * a.len();
    let standardized = (&a - &a.mean_axis(Axis(0)).unwrap()) / a.std_axis(Axis(0), 0.0);
    let two_devices = Engine::builder().device(devices(2)).open().unwrap();
    for engine in [on_one_device().open().unwrap(), two_devices] {
        let (copy, report) = copied(&engine, Input::from(a.view()).standardize());
        assert!((copy - &standardized).iter().all(|error| error.abs() < 1e-12));
        assert!((bytes..bytes + bytes / 20).contains(&report.bytes_uploaded), "{}", report.bytes_uploaded);
        assert_eq!(report.bytes_from_cache, bytes);
        assert_eq!(copied(&engine, a.view().into()).1.bytes_from_cache, 0);
    }

    let long = Array2::<f32>::ones((1 << 20, 4));
    let engine = on_one_device().device_memory(16 << 20).dry_run(true).open().unwrap();
    let report = engine.run(Request::gram(Input::from(long.view()).standardize().clip(-3.0, 3.0))).unwrap();
    assert!((8 << 20..16 << 20).contains(&report.bytes_from_cache), "{}", report.bytes_from_cache);
    assert!(report.peak_device_bytes <= 16 << 20);
}

#[test]
fn columns_of_a_csc_matrix_that_every_tile_needs_are_uploaded_once() {
    let (rows, cols, per_column) = (1 << 20, 64, 1024);
    let indptr: Vec<i32> = (0..=cols).map(|col| col * per_column).collect();
    let indices: Vec<i32> = (0..cols * per_column).map(|entry| entry % per_column * 1000).collect();
    let data = vec![1f32; indices.len()];
    let (indptr, indices) = (Input::from_array(aview1(&indptr)), Input::from_array(aview1(&indices)));
    let a =
        Input::csc((rows, cols as usize), SparseVectors { indptr, indices, data: Input::from_array(aview1(&data)) });
    let engine = on_one_device().device_memory(64 << 20).dry_run(true).open().unwrap();
    let report = engine.run(Request::gram(a.unwrap())).unwrap();
    assert!(report.tiles > 4 && report.bytes_uploaded < 9 * data.len(), "{report:?}");
}

#[test]
fn a_selection_that_does_not_fit_its_axis_is_refused() {
    let a = Array2::<f32>::zeros((3, 2));
    let refusal = |outcome: tiled::Result<Input>| outcome.unwrap_err().to_string();
    assert!(refusal(Input::from(a.view()).select(0, [0, 3])).contains("the index 3 is outside"));
    assert!(refusal(Input::from(a.view()).select(1, [-3])).contains("the index -3 is outside"));
    assert!(refusal(Input::from(a.view()).select(0, [true, false])).contains("the mask has 2 elements"));
    assert!(refusal(Input::from(a.view()).reshape(&[4, -1])).contains("as many elements"));
    let total = Request::reduce(Input::from(a.view()).reshape(&[-1, 1, 3]).unwrap(), [Statistic::Sum]).axes([2]);
    assert_eq!(total.results().unwrap()[0].shape(), [2, 1]);
}

#[test]
fn the_command_selects_and_then_takes_its_steps_in_order() {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("mask.npy"), npy(1, &header("|b1", "False", "(3,)"), &[1, 0, 1])).unwrap();
    save(&sandbox.path("rows.npy"), &[3], &[-1i32, 0, 1]);
    save(&sandbox.path("totals.npy"), &[3, 1], &[2.0, 1.0, 4.0]);
    let output = |line: &str| {
        sandbox.run(&format!("{line} -o out.npy"));
        load::<f64>(&sandbox.path("out.npy")).1
    };
    let part = "a.npy --rows rows.npy --cols mask.npy";
    assert_eq!(output(&format!("copy {part}")), [4.0, 6.0, 1.0, 3.0, 4.0, 6.0]);
    let steps = "--step div:totals.npy --step square --step sub:2 --step abs --step clip::6 --step mul:2 --step add:-1";
    assert_eq!(output(&format!("copy {part} {steps}")), [3.0, 11.0, 1.0, 11.0, 1.0, -0.5]);
    assert_eq!(output("copy a.npy --missing 5 --step log --step standardize --step fill:9 --cols 1:2"), [0.0, 9.0]);
    assert_eq!(output("matmul a.npy a.npy --cols mask.npy --cols-b :1 --step-b sqrt"), [7.0, 16.0]);
    assert_eq!(output("matmul a.npy a.npy --rows 1: --step-b reshape:-1,2"), [49.0, 64.0]);
    assert_eq!(output("reduce sum a.npy --step mul:2 --step reshape:3x1x2 --axis 2"), [6.0, 14.0, 22.0]);
    assert_eq!(output("transpose a.npy --step reshape:1,3,2 --axes 2,0,1"), [1.0, 3.0, 5.0, 2.0, 4.0, 6.0]);

    sandbox.refuses("copy a.npy --rows mask.npy -o x.npy", &["a.npy", "the mask has 3 elements, and the axis has 2"]);
    sandbox.refuses("copy a.npy --rows totals.npy -o x.npy", &["totals.npy", "booleans"]);
    sandbox.refuses("copy a.npy --step reshape:4,-1 -o x.npy", &["cannot reshape a.npy (2 x 3)"]);
    sandbox.command("copy a.npy --step reshape -o x.npy").assert().code(2);
    sandbox.command("copy a.npy --step sin -o x.npy").assert().code(2);
}

#[test]
fn the_command_reads_genotypes_and_sparse_matrices() {
    let sandbox = Sandbox::new();
    write_genotypes(&sandbox, &ndarray::array![[0, 1, 3], [2, 2, 0]]);
    std::fs::write(sandbox.path("s.npz"), archive(&sparse_members())).unwrap();
    assert_eq!(sandbox.json("info g.bed")["shape"], serde_json::json!([3, 2]));
    assert_eq!(sandbox.json("info s.npz")["shape"], serde_json::json!([2, 3]));
    // The genotypes are [[2, 1], [1, 1], [0, 2]], where the first variant's mean has taken the place of its missing call.
    sandbox.run("matmul s.npz g.bed -o out.npy");
    assert_eq!(load::<f32>(&sandbox.path("out.npy")).1, [5.0, 5.0, 14.0, 19.0]);
}

#[test]
fn a_nan_beside_the_nulls_of_a_parquet_column_is_a_value() {
    let (sandbox, schema) = (Sandbox::new(), parse_message_type("message m { optional float x; }").unwrap());
    let file = std::fs::File::create(sandbox.path("x.parquet")).unwrap();
    let mut writer = SerializedFileWriter::new(file, schema.into(), Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    // The column is 1, null, NaN, 3.
    column.typed::<FloatType>().write_batch(&[1.0, f32::NAN, 3.0], Some(&[1, 0, 1, 1]), None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.close().unwrap();

    assert_eq!(sandbox.run("reduce count,sum x.parquet --verify"), "count 3\nsum nan\n");
    assert_eq!(sandbox.run("reduce count,sum x.parquet --missing nan --verify"), "count 2\nsum 4.0\n");
    let file = MatrixFile::open(sandbox.path("x.parquet")).unwrap();
    let (filled, _) = copied(&on_one_device().verify(true).open().unwrap(), Input::from(&file).fill(7.0));
    assert_eq!(format!("{:?}", filled.column(0).to_vec()), "[1.0, 7.0, NaN, 3.0]");
}
