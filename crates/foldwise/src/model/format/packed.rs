//! Arrays of numbers in a model file: a JSON array if short, and otherwise base64 of little-endian floats.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

/// Shorter arrays stay readable.
const MIN_PACKED_LENGTH: usize = 64;

/// Finite numbers, stored with every bit.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "StoredArray", try_from = "StoredArray")]
pub struct PackedArray(pub Vec<f64>);

#[derive(Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "an array of numbers, or an object with the key `f32` or `f64`")]
enum StoredArray {
    Plain(Vec<f64>),
    Single { f32: String },
    Double { f64: String },
}

impl From<PackedArray> for StoredArray {
    fn from(PackedArray(values): PackedArray) -> Self {
        if values.len() < MIN_PACKED_LENGTH {
            Self::Plain(values)
        } else if values.iter().all(|&value| f64::from(value as f32) == value) {
            let bytes: Vec<u8> = values.iter().flat_map(|&value| (value as f32).to_le_bytes()).collect();
            Self::Single { f32: BASE64_STANDARD.encode(bytes) }
        } else {
            let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
            Self::Double { f64: BASE64_STANDARD.encode(bytes) }
        }
    }
}

fn decode_elements<T, const SIZE: usize>(text: &str, decode: impl Fn([u8; SIZE]) -> T) -> Result<Vec<T>, String> {
    let bytes = BASE64_STANDARD.decode(text).map_err(|cause| format!("a packed array is not base64: {cause}"))?;
    match bytes.as_chunks() {
        (elements, []) => Ok(elements.iter().copied().map(decode).collect()),
        _ => Err(format!("a packed array must hold a whole number of {SIZE}-byte elements")),
    }
}

fn decode_floats<const SIZE: usize>(text: &str, decode: impl Fn([u8; SIZE]) -> f64) -> Result<Vec<f64>, String> {
    let values = decode_elements(text, decode)?;
    if values.iter().all(|value| value.is_finite()) {
        Ok(values)
    } else {
        Err(format!("a packed array must hold finite {SIZE}-byte floats"))
    }
}

impl TryFrom<StoredArray> for PackedArray {
    type Error = String;

    fn try_from(stored: StoredArray) -> Result<Self, String> {
        Ok(Self(match stored {
            StoredArray::Plain(values) => values,
            StoredArray::Single { f32: text } => decode_floats(&text, |bytes| f32::from_le_bytes(bytes).into())?,
            StoredArray::Double { f64: text } => decode_floats(&text, f64::from_le_bytes)?,
        }))
    }
}

impl PackedArray {
    pub fn from_singles(values: &[f32]) -> Self {
        Self(values.iter().copied().map(f64::from).collect())
    }

    pub fn to_singles(&self) -> Vec<f32> {
        self.0.iter().map(|&value| value as f32).collect()
    }
}

/// Integers, stored as base64 of the narrowest little-endian type that holds them.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "StoredIntegers", try_from = "StoredIntegers")]
pub struct PackedIntegers(pub Vec<u32>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum StoredIntegers {
    U8(String),
    U16(String),
    U32(String),
}

impl From<PackedIntegers> for StoredIntegers {
    fn from(PackedIntegers(values): PackedIntegers) -> Self {
        let encode = |size: usize| {
            let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(size)).collect();
            BASE64_STANDARD.encode(bytes)
        };
        match values.iter().copied().max().unwrap_or(0) {
            ..=0xff => Self::U8(encode(1)),
            0x100..=0xffff => Self::U16(encode(2)),
            _ => Self::U32(encode(4)),
        }
    }
}

impl TryFrom<StoredIntegers> for PackedIntegers {
    type Error = String;

    fn try_from(stored: StoredIntegers) -> Result<Self, String> {
        Ok(Self(match stored {
            StoredIntegers::U8(text) => decode_elements(&text, |[byte]| byte.into())?,
            StoredIntegers::U16(text) => decode_elements(&text, |bytes| u16::from_le_bytes(bytes).into())?,
            StoredIntegers::U32(text) => decode_elements(&text, u32::from_le_bytes)?,
        }))
    }
}

impl From<&Vec<f64>> for PackedArray {
    fn from(values: &Vec<f64>) -> Self {
        Self(values.clone())
    }
}

pub fn pack_rows(rows: &[Vec<f64>]) -> Vec<PackedArray> {
    rows.iter().map(PackedArray::from).collect()
}

pub fn unpack_rows(rows: Vec<PackedArray>) -> Vec<Vec<f64>> {
    rows.into_iter().map(|row| row.0).collect()
}
