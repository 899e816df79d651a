//! Parquet and ORC.

use std::sync::Arc;

use cubekv::Result;
use cubekv::arrow::array::{
    ArrayRef, Decimal128Array, DictionaryArray, Float64Array, Int16Array, Int64Array, RecordBatch,
    StringArray,
};
use cubekv::arrow::datatypes::Int8Type;
use datafusion::parquet::arrow::ArrowWriter;

use crate::sandbox::{Sandbox, cells, refused};

fn batch(keys: ArrayRef, values: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter([("unused", keys.clone()), ("V", values), ("k", keys)]).unwrap()
}

fn parquet(values: ArrayRef) -> Vec<u8> {
    let batch = batch(Arc::new(DictionaryArray::<Int8Type>::from_iter(vec!["a"; values.len()])), values);
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn read(files: &[Vec<u8>], options: &str) -> Result<Vec<String>> {
    let sandbox = Sandbox::new();
    files.iter().enumerate().for_each(|(at, file)| drop(sandbox.write(&format!("t/part-{at}"), file)));
    Ok(cells(&sandbox.build(&format!(
        "dimensions = ['k']\nmeasures.s = 'sum(v)'\nfilter = 'v <> 7'\n[tables.t]\npath = 't'\n{options}"
    ))?))
}

fn decimals(digits: &[i128], precision: u8, scale: i8) -> ArrayRef {
    Arc::new(Decimal128Array::from(digits.to_vec()).with_precision_and_scale(precision, scale).unwrap())
}

#[test]
fn orc_is_read() {
    let rows = batch(
        Arc::new(StringArray::from(vec![Some("a"), None, Some("a")])),
        Arc::new(Int64Array::from(vec![1, 2, 7])),
    );
    let mut file = Vec::new();
    let mut writer = orc_rust::ArrowWriterBuilder::new(&mut file, rows.schema()).try_build().unwrap();
    writer.write(&rows).unwrap();
    writer.flush_stripe().unwrap();
    writer.write(&rows).unwrap();
    writer.close().unwrap();
    assert_eq!(read(&[file], "").unwrap(), ["NULL|4", "a|2"]);
}

#[test]
fn later_files_widen_a_type() {
    let files = [
        parquet(Arc::new(Int16Array::from(vec![1, 7]))),
        parquet(decimals(&[250], 5, 2)),
        parquet(decimals(&[1], 20, 3)),
    ];
    assert_eq!(read(&files, "").unwrap(), ["a|3.501"]);
    assert_eq!(
        read(&[parquet(Arc::new(StringArray::from(vec!["1", "2"])))], "types.v = 'int'").unwrap(),
        ["a|3"]
    );
}

#[test]
fn no_digit_is_lost() {
    let (large, half) = (
        parquet(Arc::new(Int64Array::from(vec![1, (1 << 53) + 1]))),
        parquet(Arc::new(Float64Array::from(vec![0.5]))),
    );
    refused(read(&[large.clone(), half], ""), &["part-0, row 2", "9007199254740993"]);
    refused(read(&[parquet(decimals(&[1239], 9, 3))], "types.v = 'decimal(9,2)'"), &["1.239"]);
    refused(
        read(&[large.clone(), parquet(Arc::new(StringArray::from(vec!["1"])))], ""),
        &["part-1", "string", "`types`"],
    );
    refused(read(&[large[..large.len() - 3].to_vec()], "format = 'parquet'"), &["part-0", "Parquet"]);
}
