//! A file's bytes as UTF-8, whatever its compression and encoding.

use std::io::{self, BufRead, BufReader, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::table::read::input::Input;
use crate::{Error, Result};

pub type Stream = Box<dyn Read + Send>;

/// Raised on the first byte that is not UTF-8, so that reading can start again in the right encoding.
#[derive(Debug, thiserror::Error)]
#[error("the text is not UTF-8")]
struct NotUtf8;

pub fn is_not_utf8(error: &Error) -> bool {
    matches!(error, Error::Io { cause, .. } if cause.get_ref().is_some_and(|inner| inner.is::<NotUtf8>()))
}

pub fn as_utf8(bytes: &[u8]) -> io::Result<&str> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| io::Error::other(NotUtf8))
}

/// The text of the file. Bytes that should be UTF-8 pass unchecked.
pub fn open(input: &Input, encoding: Option<&'static Encoding>) -> Result<Stream> {
    let mut builder = DecodeReaderBytesBuilder::new();
    builder
        .encoding(encoding.filter(|&encoding| encoding != UTF_8))
        .bom_override(true)
        .strip_bom(true)
        .utf8_passthru(true);
    Ok(Box::new(builder.build(unpack(input)?)))
}

/// Finds an encoding by its WHATWG label or its name in Python.
pub fn find_encoding(name: &str) -> Option<&'static Encoding> {
    let hyphenated = name.trim().to_ascii_lowercase().replace(['_', ' '], "-");
    let joined = hyphenated.replace('-', "");
    let alias = match joined.as_str() {
        "utf8sig" | "u8" | "cp65001" => "utf-8",
        "utf16" | "utf16le" | "u16" => "utf-16le",
        "utf16be" => "utf-16be",
        "latin" | "8859" => "latin1",
        "latin7" => "iso-8859-13",
        "latin8" => "iso-8859-14",
        "latin9" => "iso-8859-15",
        "latin10" | "iso885916" => "iso-8859-16",
        "cp874" | "tis620" => "windows-874",
        "cp932" | "shiftjis" | "mskanji" => "shift_jis",
        "cp936" | "ms936" | "euccn" => "gbk",
        "cp949" | "ms949" | "uhc" | "euckr" => "euc-kr",
        "cp950" | "ms950" | "big5hkscs" => "big5",
        "eucjp" | "ujis" => "euc-jp",
        "iso2022jp" => "iso-2022-jp",
        "macroman" => "macintosh",
        "maccyrillic" => "x-mac-cyrillic",
        other => other,
    };
    [name, &hyphenated, alias].into_iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
}

/// Fails at the first byte that is invalid in `encoding`, or in the encoding of the byte-order mark.
pub fn validate(input: &Input, encoding: &'static Encoding) -> Result<()> {
    let mut stream = BufReader::with_capacity(1 << 16, unpack(input)?);
    let mut decoder = encoding.new_decoder();
    let mut decoded = vec![0; 1 << 18];
    let mut line = 1;
    loop {
        let bytes = stream.fill_buf().map_err(|cause| Error::io(&input.name, cause))?;
        let is_last = bytes.is_empty();
        let (result, read_count, written_count) =
            decoder.decode_to_utf8_without_replacement(bytes, &mut decoded, is_last);
        line += memchr::memchr_iter(b'\n', &decoded[..written_count]).count();
        if let DecoderResult::Malformed(..) = result {
            let name = decoder.encoding().name();
            let message =
                format!("a byte is not valid {name}. Correct it, or name the file's encoding with --encoding.");
            return Err(Error::row(&input.name, format!("line {line}"), message));
        }
        if is_last {
            return Ok(());
        }
        stream.consume(read_count);
    }
}

fn unpack(input: &Input) -> Result<Stream> {
    let is_gzipped = input.start()?.starts_with(&[0x1f, 0x8b]);
    Ok(if is_gzipped { Box::new(MultiGzDecoder::new(input.reader())) } else { Box::new(input.reader()) })
}

/// UTF-16 without a byte-order mark, as databases export it.
pub fn unmarked_utf16(input: &Input) -> Result<Option<&'static Encoding>> {
    Ok(match input.start()?[..] {
        [1..=127, 0, 1..=127, 0, ..] => Some(UTF_16LE),
        [0, 1..=127, 0, 1..=127, ..] => Some(UTF_16BE),
        _ => None,
    })
}

/// The likeliest legacy encoding, from lines anywhere in the file that are not plain ASCII.
pub fn detect(input: &Input) -> Result<&'static Encoding> {
    const ENOUGH_BYTES: usize = 1 << 18;
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let (mut stream, mut line) = (BufReader::with_capacity(1 << 16, unpack(input)?), Vec::new());
    let (mut fed, mut is_needed) = (0, false);
    while fed < ENOUGH_BYTES {
        line.clear();
        if stream.by_ref().take(1 << 20).read_until(b'\n', &mut line).map_err(|cause| Error::io(&input.name, cause))?
            == 0
        {
            break;
        }
        is_needed |= str::from_utf8(&line).is_err();
        if !line.is_ascii() && (is_needed || fed < ENOUGH_BYTES / 2) {
            detector.feed(&line, false);
            fed += line.len();
        }
    }
    Ok(detector.guess(None, Utf8Detection::Deny))
}
