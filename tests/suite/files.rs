//! Text files as people and their programs save them.

use std::io::Write;

use cubekv::Result;

use crate::sandbox::{Sandbox, cells, refused};

const CLEAN: &str = "day,city,amount\n2024-04-03,Zürich,1234.50\n2024-04-25,Bern,-2.25\n";
const CLEAN_CELLS: [&str; 2] = ["2024-04-03|Zürich|1234.50", "2024-04-25|Bern|-2.25"];

fn read(name: &str, content: impl AsRef<[u8]>, options: &str) -> Result<Vec<String>> {
    let sandbox = Sandbox::new();
    sandbox.write(name, content);
    let table = format!("[tables.t]\npath = '{}'\n{options}", name.split('/').next().unwrap());
    Ok(cells(&sandbox.build(&format!("dimensions = ['day', 'city']\nmeasures.s = 'sum(amount)'\n{table}"))?))
}

#[test]
fn spellings_give_the_clean_cube() {
    let variants = [
        CLEAN.to_owned(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().replace(',', "\t"),
        CLEAN.replace(',', "|").replace('\n', "|\n"),
        CLEAN.replace(',', ", "),
        CLEAN.replace("1234.50", "1.2345E+03"),
        format!("sep=;\n{}", CLEAN.replace(',', ";").replace("1234.50", "1.234,50").replace("2.25", "2,25")),
        format!(
            "Sales, by city\nExported:,2024-05-01,by hand\n\n{}\n,,\n",
            CLEAN.replace("day,city,amount", " Day ,CITY,Amount")
        ),
        format!(
            "\"{}\"\n",
            CLEAN.trim_end().replace(',', "\",\"").replace('\n', "\"\n\"").replace("1234", "1,234")
        ),
        CLEAN.replace("2024-04-03", "03/04/2024").replace("2024-04-25", "25/04/2024"),
        CLEAN.replace("2024-04-03", "4/3/2024").replace("2024-04-25", "4/25/2024"),
        CLEAN.replace("2024-04-03", "03.04.2024").replace("2024-04-25", "2024/04/25"),
        CLEAN.replace("2024-04-03", "3-Apr-2024").replace("2024-04-25", "\"April 25, 2024\""),
    ];
    for text in variants {
        assert_eq!(
            read("t.csv", &text, "").unwrap_or_else(|error| panic!("{text}\n{error}")),
            CLEAN_CELLS,
            "{text}"
        );
    }
}

#[test]
fn encodings_and_compression() {
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1: Vec<u8> = CLEAN.chars().map(|character| character as u8).collect();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    let gzip = gzip.finish().unwrap();
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zip.start_file("t.csv", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(CLEAN.as_bytes()).unwrap();

    assert_eq!(read("t.csv", utf16, "").unwrap(), CLEAN_CELLS);
    assert_eq!(read("t.csv", &latin1, "encoding = 'latin1'").unwrap(), CLEAN_CELLS);
    assert_eq!(read("t.csv.gz", &gzip, "").unwrap(), CLEAN_CELLS);
    assert_eq!(read("t.csv.zst", zstd::encode_all(CLEAN.as_bytes(), 1).unwrap(), "").unwrap(), CLEAN_CELLS);
    assert_eq!(read("t.zip", zip.finish().unwrap().into_inner(), "").unwrap(), CLEAN_CELLS);
    refused(read("t.csv", &latin1, ""), &["t.csv", "line 2", "`encoding`"]);
    refused(read("t.csv.gz", &gzip[..gzip.len() - 9], ""), &["t.csv.gz"]);
}

#[test]
fn json_lines_and_hive_text() {
    let json = "{\"day\":\"2024-04-03\",\"city\":\"Z\\u00fcrich\",\"amount\":1234.50,\"tags\":[1]}\n\n\
                {\"amount\":-2.25,\"City\":\"Bern\",\"day\":\"2024-04-25\"}\n";
    assert_eq!(read("t.jsonl", json, "").unwrap(), CLEAN_CELLS);
    assert_eq!(
        read("t.jsonl", "{\"day\":null,\"city\":\"007\",\"amount\":1}\n{\"amount\":2}", "").unwrap(),
        ["NULL|NULL|2", "NULL|007|1"]
    );
    refused(read("t.jsonl", json.replace("-2.25", "-"), ""), &["t.jsonl", "line 3"]);

    let columns = "format = 'hive'\ncolumns = ['city string', 'amount int']";
    assert_eq!(
        read("t/day=2024-04-03/000000_0", "\"a\x011\n\\N\x012\n\x01\\N\n", columns).unwrap(),
        ["2024-04-03|NULL|2", "2024-04-03||NULL", "2024-04-03|\"a|1"]
    );
    assert_eq!(
        read("t/city=a%2Fb/day=__HIVE_DEFAULT_PARTITION__/0.csv", "amount\n1\n", "").unwrap(),
        ["NULL|a/b|1"]
    );
}

#[test]
fn text_stays_text() {
    let cities = |values: &str| {
        read(
            "t.csv",
            format!(
                "day,amount,city\n{}",
                values.split('|').map(|city| format!(",1,{city}\n")).collect::<String>()
            ),
            "",
        )
        .unwrap()
        .join(" ")
        .replace("NULL|", "")
    };
    assert_eq!(cities("501|00501"), "00501|1 501|1");
    assert_eq!(cities("NA|US"), "NA|1 US|1");
    assert_eq!(cities("1|12x"), "1|1 12x|1");
    assert_eq!(cities("+41441234567|+41441234568"), "+41441234567|1 +41441234568|1");
    assert_eq!(cities("\"\"|\"a\"\"b,\nc\"|5\" disk| x"), "|1  x|1 5\" disk|1 a\"b,\nc|1");
}

#[test]
fn what_is_unclear_or_wrong_is_named_with_its_place() {
    let cases: [(String, &str, &[&str]); 14] = [
        (format!("{CLEAN}Total:,,1232.25\n\n"), "", &["line 4", "total_row"]),
        (CLEAN.replace("0\n", "0 CHF\n").replace("5\n", "5 CHF\n"), "", &["line 2", "`1234.50 CHF`"]),
        (CLEAN.replace("-2.25", "12x"), "", &["t.csv, line 3", "`amount`", "12x"]),
        (CLEAN.replace("-2.25", "N/A"), "", &["line 3", "nulls = [\"N/A\"]"]),
        (CLEAN.replace("-2.25", "1.239"), "types.amount = 'decimal(9,2)'", &["line 3", "`amount`", "1.239"]),
        (CLEAN.replace("2024-04-03", "03/04/2024"), "", &["line 2", "date_format"]),
        (CLEAN.replace("2024-04-25", "25/04/24"), "", &["25/04/24", "date_format"]),
        (CLEAN.replace("2024-04-25", "2024-02-30"), "types.day = 'date'", &["line 3", "2024-02-30"]),
        ("day;city;amount\n;a;1.234\n".into(), "", &["1.234", "decimal = "]),
        (CLEAN.replace("Bern", "Bern, BE"), "", &["line 3", "4 fields"]),
        (CLEAN.replace("Bern", "\"Bern"), "", &["line 3", "never closed"]),
        (CLEAN.repeat(2), "", &["line 4", "repeats the column names"]),
        (
            CLEAN.replace("city,", "city,CITY,").replace("h,", "h,,").replace("n,", "n,,"),
            "",
            &["two columns named"],
        ),
        (String::new(), "", &["is empty"]),
    ];
    for (text, options, words) in cases {
        refused(read("t.csv", text, options), words);
    }
    assert_eq!(read("t.csv", format!("{CLEAN},TOTAL,1"), "total_row = true").unwrap(), CLEAN_CELLS);
    assert_eq!(read("t.csv", format!("{CLEAN},TOTAL,1"), "total_row = false").unwrap()[0], "NULL|TOTAL|1.00");
    let options = "decimal = ','\nnulls = ['?']\ndate_format = '%m/%d/%y'";
    assert_eq!(
        read("t.csv", "day;city;amount\n03/04/24;?;1.234\n", options).unwrap(),
        ["2024-03-04|NULL|1234"]
    );
}

#[test]
fn a_late_value_widens_its_column() {
    // Several blocks, with quoted line breaks across their ends.
    let text = format!("day,city,amount\n{},b,0.001\n", ",\"a\n\"\"\n\",1\n".repeat(300_000));
    assert_eq!(read("t.csv", &text, "").unwrap(), ["NULL|a\n\"\n|300000.000", "NULL|b|0.001"]);
    refused(read("t.csv", text + ",b,x\n", ""), &["line 900003"]);
}

#[test]
fn files_of_one_table_go_by_their_headers() {
    let sandbox = Sandbox::new();
    sandbox.write("t/1.csv", "k,v\na,1\n");
    sandbox.write("t/2.tsv", "V\tk\n2.5\ta\n");
    sandbox.write("t/3.csv", "");
    sandbox.write("t/_SUCCESS", "done");
    let build =
        |path| sandbox.build(&format!("dimensions = ['k']\nmeasures.s = 'sum(v)'\ntables.t = '{path}'"));
    assert_eq!(cells(&build("t").unwrap()), ["a|3.5"]);
    assert_eq!(cells(&build("t/*").unwrap()), ["a|3.5"]);
    sandbox.write("t/4.csv", "k,value\na,1\n");
    refused(build("t"), &["4.csv has no column `v`"]);
    refused(build("u/*.csv"), &["no file matches", "u/*.csv"]);
}
