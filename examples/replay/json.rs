//! Reads JSON files, gzipped or plain, with errors that name the place.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;
use serde::de::DeserializeOwned;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The records of a file that holds them one after another, or as one array.
pub(crate) fn read_records<T: DeserializeOwned>(path: &Path, what: &str) -> Result<Vec<T>> {
    let text = read_text(path)?;
    ensure!(!text.trim().is_empty(), "the file is empty");
    let mut json = serde_json::Deserializer::from_str(&text);
    if text.trim_start().starts_with('[') {
        let records = serde_path_to_error::deserialize(&mut json)?;
        json.end()?;
        return Ok(records);
    }
    let mut records = Vec::new();
    while json.end().is_err() {
        let record = serde_path_to_error::deserialize(&mut json);
        records.push(record.with_context(|| format!("{what} number {}", records.len() + 1))?);
    }
    Ok(records)
}

fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path)?;
    let plain: Box<dyn Read> = match bytes.starts_with(&GZIP_MAGIC) {
        true => Box::new(MultiGzDecoder::new(bytes.as_slice())),
        false => Box::new(bytes.as_slice()),
    };
    let mut text = Vec::new();
    let read = DecodeReaderBytes::new(plain).read_to_end(&mut text);
    read.with_context(|| format!("damaged after {} bytes of text", text.len()))?;
    String::from_utf8(text).context("the file is not UTF-8 text")
}
