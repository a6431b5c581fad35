//! CSV files with a header, as spreadsheets and people save them.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

const DELIMITERS: [u8; 4] = *b",;\t|";

/// What a spreadsheet calls a last row of sums, which would pass for one vast node.
const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];

/// How many rows of titles and notes may come before the header.
const MAX_PREAMBLE: usize = 50;

/// The largest number in a cell. Sums of millions of them, or one as MiB in bytes, fit a `u64`.
const MAX_NUMBER: f64 = 1e12;

/// One data row, whose cells are found by the name of their column.
pub(crate) struct Row<'a> {
    header: &'a [String],
    cells: &'a StringRecord,
}

impl Row<'_> {
    /// The cell of `column`, which is empty if the file has no such column.
    pub(crate) fn text(&self, column: &str) -> &str {
        let at = self.header.iter().position(|name| name == column);
        at.and_then(|at| self.cells.get(at)).unwrap_or_default()
    }

    /// The whole number in `column`. A spreadsheet's `12000.0` and `1.2E+04` are read too.
    pub(crate) fn number(&self, column: &str) -> Result<u64> {
        let text = self.text(column);
        ensure!(!text.is_empty(), "{column} is empty: it must be a whole number");
        let grouped = text.rsplit_once(['.', ',']).is_some_and(|(_, last)| {
            last.len() == 3 && last.bytes().all(|digit| digit.is_ascii_digit())
        });
        ensure!(!grouped, "{column} is {text:?}: write it with no thousands or decimal separator");
        match text.replace(',', ".").parse::<f64>() {
            Ok(n) if n.fract() == 0.0 && (0.0..=MAX_NUMBER).contains(&n) => Ok(n as u64),
            _ => bail!("{column} is {text:?}: it must be a whole number from 0 to {MAX_NUMBER}"),
        }
    }
}

/// The text of a file, gzipped or plain, in UTF-8 unless a byte-order mark says otherwise.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let file = path.display();
    let stored = std::fs::read(path).with_context(|| format!("cannot read {file}"))?;
    let plain: Box<dyn Read> = match stored.starts_with(&GZIP_MAGIC) {
        true => Box::new(MultiGzDecoder::new(stored.as_slice())),
        false => Box::new(stored.as_slice()),
    };
    let mut bytes = Vec::new();
    let read = DecodeReaderBytesBuilder::new().strip_bom(true).build(plain).read_to_end(&mut bytes);
    read.with_context(|| format!("{file} is damaged after {} bytes of text", bytes.len()))?;
    Ok(String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n"))
}

/// Parses each row below the header that has all of `columns`. Empty rows are not counted.
pub(crate) fn read<T>(
    path: &Path,
    columns: &[&str],
    parse: impl Fn(&Row<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    let text = read_text(path)?;
    let file = path.display();
    let Header { names, delimiter, row } =
        Header::find(&text, columns).with_context(|| file.to_string())?;
    let parse = |cells: &StringRecord| {
        let extra = cells.iter().skip(names.len()).find(|cell| !cell.is_empty());
        if let Some(extra) = extra {
            bail!("{extra:?} lies beyond the header's {} columns", names.len());
        }
        ensure!(
            !cells.iter().any(|cell| cell.contains('\n') && cell.contains(char::from(delimiter))),
            "a quoted cell runs on into the next row: is a closing quote missing?"
        );
        let is_total = |word: &&str| cells[0].eq_ignore_ascii_case(word);
        ensure!(!TOTALS.iter().any(is_total), "this looks like a row of totals: remove it");
        parse(&Row { header: &names, cells })
    };
    let mut rows = Vec::new();
    for cells in records(&text, delimiter).skip(row + 1) {
        let cells = cells.with_context(|| file.to_string())?;
        if cells.iter().any(|cell| !cell.is_empty()) {
            rows.push(
                parse(&cells).with_context(|| format!("{file}, line {}", line(&text, &cells)))?,
            );
        }
    }
    ensure!(!rows.is_empty(), "{file} has no rows below its header");
    Ok(rows)
}

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    reader.from_reader(text.as_bytes()).into_records()
}

/// The reader's position for a row is that of any empty lines before it.
fn line(text: &str, cells: &StringRecord) -> u64 {
    cells.position().map_or(0, |at| {
        let empty = text.bytes().skip(at.byte() as usize).take_while(|&byte| byte == b'\n');
        at.line() + empty.count() as u64
    })
}

struct Header {
    names: Vec<String>,
    delimiter: u8,
    row: usize,
}

impl Header {
    /// The row, under any delimiter, that names the most of `columns`.
    fn find(text: &str, columns: &[&str]) -> Result<Self> {
        let candidates = DELIMITERS.into_iter().flat_map(|delimiter| {
            let rows = records(text, delimiter).take(MAX_PREAMBLE).flatten().enumerate();
            rows.map(move |(row, cells)| {
                let names = cells.iter().map(|name| name.to_lowercase().replace([' ', '-'], "_"));
                Self { names: names.collect(), delimiter, row }
            })
        });
        let header = candidates.min_by_key(|header| header.missing(columns).len());
        let header = header.context("the file is empty")?;
        let missing = header.missing(columns);
        ensure!(missing.is_empty(), "the header lacks these columns: {}", missing.join(", "));
        for (at, name) in header.names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            ensure!(!header.names[..at].contains(name), "the header has {name:?} twice");
        }
        Ok(header)
    }

    fn missing<'a>(&self, columns: &[&'a str]) -> Vec<&'a str> {
        columns.iter().copied().filter(|column| !self.names.iter().any(|n| n == column)).collect()
    }
}
