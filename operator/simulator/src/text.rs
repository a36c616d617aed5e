//! Input files, which may be gzipped.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use flate2::bufread::MultiGzDecoder;

/// Some ten million jobs.
const LOG_MEBIBYTES: u64 = 1024;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The text of a log. Only its comments can be more than ASCII, and any encoding will do for those.
pub fn read_text(path: &Path) -> io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&read(path, LOG_MEBIBYTES)?).0.into_owned())
}

/// The text of a file in which every character counts.
pub fn read_exact_text(path: &Path, mebibytes: u64) -> io::Result<String> {
    let bytes = read(path, mebibytes)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let line = text.lines().take_while(|it| !it.contains(char::REPLACEMENT_CHARACTER)).count();
        let complaint = format!("line {} is not UTF-8: save the file in that encoding", line + 1);
        return Err(io::Error::other(complaint));
    }
    Ok(text.into_owned())
}

fn read(path: &Path, mebibytes: u64) -> io::Result<Vec<u8>> {
    let most = mebibytes << 20;
    let within_limit = |length: u64| match length <= most {
        true => Ok(()),
        false => Err(io::Error::other(format!("it holds more than {mebibytes} MiB"))),
    };
    let file = File::open(path)?;
    within_limit(file.metadata()?.len())?;
    let mut bytes = Vec::new();
    // A pipe has no length until it has been read.
    within_limit(file.take(most + 1).read_to_end(&mut bytes)? as u64)?;
    if !bytes.starts_with(&GZIP_MAGIC) {
        return Ok(bytes);
    }
    // Measuring it first takes no memory, however far it expands.
    let content = || MultiGzDecoder::new(&bytes[..]).take(most + 1);
    within_limit(io::copy(&mut content(), &mut io::sink())?)?;
    let mut expanded = Vec::new();
    content().read_to_end(&mut expanded)?;
    Ok(expanded)
}
