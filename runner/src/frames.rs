//! The bytes of a state file: a first line, and then frames.
//!
//! A frame is its payload's length (8 bytes), the length's CRC-32, the payload, the payload's CRC-32
//! and a newline. Numbers are little-endian. A crash can leave the last frame cut short, or ending
//! in zeros where the file had grown and the data had not arrived. The newline tells both from damage.

use std::io;

const TITLE: &str = "wharfinger state file, version ";
const VERSION: &str = "1";

/// The start of a file whose snapshots are of `kind`.
pub(crate) fn first_line(kind: &str) -> Vec<u8> {
    format!("{TITLE}{VERSION}, {kind}\n").into_bytes()
}

pub(crate) fn frame(payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), payload, &checksum(payload), b"\n"].concat()
}

/// The payloads of a file of `kind`, without a last one that was torn.
pub(crate) fn payloads<'a>(file: &'a [u8], kind: &str) -> io::Result<Vec<&'a [u8]>> {
    let written = &file[..file.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
    let mut rest = written.strip_prefix(&first_line(kind)[..]).ok_or_else(|| misfit(file, kind))?;
    let mut payloads = Vec::new();
    while let Some((length, after)) = rest.split_first_chunk::<8>()
        && let Some((sum, body)) = after.split_first_chunk::<4>()
    {
        let damaged = || invalid(format!("it is damaged at byte {}", written.len() - rest.len()));
        if *sum != checksum(length) {
            return Err(damaged());
        }
        let length = usize::try_from(u64::from_le_bytes(*length)).map_err(|_| damaged())?;
        let Some((payload, after)) = body.split_at_checked(length) else { break };
        let Some((end, after)) = after.split_first_chunk::<5>() else { break };
        if end[..4] != checksum(payload) || end[4] != b'\n' {
            return Err(damaged());
        }
        payloads.push(payload);
        rest = after;
    }
    Ok(payloads)
}

pub(crate) fn invalid(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}

fn misfit(file: &[u8], kind: &str) -> io::Error {
    let line = file.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let line = String::from_utf8_lossy(&line[..line.len().min(100)]);
    match line.strip_prefix(TITLE).and_then(|rest| rest.split_once(", ")) {
        Some((VERSION, other)) => {
            invalid(format!("it holds the state of {other:?}, not of {kind:?}"))
        }
        Some((version, _)) => {
            invalid(format!("its version, {version:?}, is newer than this release"))
        }
        None => invalid("it is not a state file"),
    }
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32fast::hash(bytes).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file() -> Vec<u8> {
        [first_line("x"), frame(b"first"), frame(b"second\0")].concat()
    }

    #[test]
    fn a_last_write_that_is_torn_anywhere_loses_only_itself() {
        let (whole, first) = (file(), file().len() - frame(b"second\0").len());
        for cut in first..whole.len() {
            for zeros in [0, whole.len() - cut, 4096] {
                let torn = [&whole[..cut], &vec![0; zeros]].concat();
                assert_eq!(payloads(&torn, "x").unwrap(), [b"first"], "{cut} {zeros}");
            }
        }
        assert_eq!(payloads(&whole, "x").unwrap().len(), 2);
    }

    #[test]
    fn any_flipped_bit_is_an_error() {
        for bit in 0..8 * file().len() {
            let mut damaged = file();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(payloads(&damaged, "x").is_err(), "{bit}");
        }
    }
}
