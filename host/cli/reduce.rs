//! `tiled reduce`: its results go to files, or are printed.

use super::arguments::{Options, Reduce};
use super::inputs::Part;
use super::print;
use super::results::{NewMatrix, Results};
use crate::ops::{Operation, integers, values};
use crate::{DType, Error, ErrorKind, Per, Result, View};
use serde_json::{Map, Value, json};

pub fn run(command: &Reduce, options: &Options) -> Result<()> {
    let a = Part::open(&command.source)?;
    let (per, numpy_shape) = result_shape(command, &a)?;
    let new = |(number, statistic): (usize, &crate::Statistic)| {
        let dtype = command.run.dtype.unwrap_or(statistic.natural_dtype(a.file.dtype()));
        NewMatrix::new(command.outputs.get(number).map(|path| &**path), dtype, &numpy_shape)
    };
    let matrices: Vec<NewMatrix> = command.statistics.iter().enumerate().map(new).collect();

    let mut results = Results::create(&matrices, &command.run)?;
    let engine = results.engine(options)?;
    let report = results.compute(&engine, Operation::Reduce(a.view(), per, command.statistics.clone()))?;
    let mut shown = Map::new();
    for (number, statistic) in
        command.statistics.iter().enumerate().filter(|_| per == Per::Matrix || command.outputs.is_empty())
    {
        let as_value = |mut cells: Vec<Value>| if per == Per::Matrix { cells.swap_remove(0) } else { cells.into() };
        shown.extend(results.read(number, numbers)?.map(|cells| (statistic.name().into(), as_value(cells))));
    }
    results.commit(&report)?;

    if options.json {
        let mut object = json!(report);
        if let Some(first) = shown.values().next().cloned() {
            object["values"] = shown.into();
            if per == Per::Matrix {
                object["value"] = first;
            }
        }
        return print::out(&object.to_string());
    }
    if !command.outputs.is_empty() || command.run.dry_run {
        print::report(&matrices, &report, false)?;
    }
    shown.iter().try_for_each(|(name, value)| {
        let label = if command.statistics.len() > 1 { format!("{name} ") } else { String::new() };
        print::out(&format!("{label}{}", value.to_string().replace(['"', '[', ']'], "").replace(',', " ")))
    })
}

/// A vector's one axis is axis 0.
fn result_shape(command: &Reduce, a: &Part) -> Result<(Per, Vec<usize>)> {
    let (axes, (rows, cols)) = (a.axes() as isize, a.view().shape());
    if let Some(axis) = command.axis.filter(|axis| !(-axes..axes).contains(axis)) {
        let what = if axes == 1 { "a vector" } else { "a single number" };
        return Err(Error::new(
            ErrorKind::Shape,
            format!("{} is {what}, and has no axis {axis}", command.source.a.display()),
        ));
    }
    let (per, kept, length) = match command.axis.filter(|_| axes == 2).map(|axis| axis.rem_euclid(2)) {
        None => (Per::Matrix, vec![1; a.axes()], None),
        Some(0) => (Per::Column, vec![1, cols], Some(cols)),
        Some(_) => (Per::Row, vec![rows, 1], Some(rows)),
    };
    Ok((per, if command.keepdims { kept } else { length.into_iter().collect() }))
}

/// Integers stay exact. JSON has no numbers for what is not finite, so those are "nan", "inf" and "-inf".
fn numbers(view: View) -> Result<Vec<Value>> {
    let float = |value: f64| if value.is_finite() { value.into() } else { value.to_string().to_lowercase().into() };
    Ok(match view.dtype() {
        dtype if dtype.is_float() => values(view)?.into_iter().map(float).collect(),
        DType::Bool => integers(view)?.into_iter().map(|cell| json!(cell != 0)).collect(),
        _ => integers(view)?.into_iter().map(|cell| json!(cell)).collect(),
    })
}
