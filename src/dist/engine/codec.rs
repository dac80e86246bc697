//! Turns messages into bytes and back: plain data by copying, anything else through postcard.

use bytemuck::Pod;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::primitives::plain::Plain;

/// Function pointers, so that one handle type serves both encodings. They are called once a block where
/// that is possible.
pub(crate) struct Codec<T> {
    pub encoder: Encoder<T>,
    /// Decodes exactly `count` messages.
    pub decode: fn(bytes: &[u8], count: usize) -> Result<Vec<T>, String>,
}

pub(crate) enum Encoder<T> {
    Plain(Plain<T>),
    Serde(Encode<T>),
}

/// Appends a value, or gives the reason why it cannot travel.
pub(crate) type Encode<T> = fn(&T, &mut Vec<u8>) -> Result<(), String>;

impl<T> Codec<T> {
    pub fn plain() -> Self
    where
        T: Pod,
    {
        const { assert!(size_of::<T>() > 0, "a plain message needs a size; use `Rank::handler` for `()`") };
        Self { encoder: Encoder::Plain(Plain::new()), decode: decode_plain }
    }

    pub fn serde() -> Self
    where
        T: Serialize + DeserializeOwned,
    {
        Self { encoder: Encoder::Serde(super::faithful::encode), decode: decode_serde }
    }
}

fn decode_plain<T: Pod>(bytes: &[u8], count: usize) -> Result<Vec<T>, String> {
    if count.checked_mul(size_of::<T>()) != Some(bytes.len()) {
        return Err(format!("{} bytes are not {count} messages of {} bytes", bytes.len(), size_of::<T>()));
    }
    Ok(match bytemuck::try_cast_slice(bytes) {
        Ok(aligned) => aligned.to_vec(),
        Err(_) => bytemuck::pod_collect_to_vec(bytes),
    })
}

pub(crate) fn reason(cause: postcard::Error) -> String {
    match cause {
        postcard::Error::WontImplement | postcard::Error::SerializeSeqLengthUnknown => {
            "it needs a format that describes itself, as `untagged`, `tag`, `flatten` and JSON values do, or has a \
             sequence of unknown length; use plain structs and enums"
                .into()
        }
        cause => cause.to_string(),
    }
}

/// Appends `value`, unchecked: users' types go through `faithful`. An empty encoding becomes one byte, so that a
/// block's length bounds its count.
pub(crate) fn encode<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> postcard::Result<()> {
    let start = out.len();
    *out = postcard::to_extend(value, std::mem::take(out))?;
    if out.len() == start {
        out.push(0);
    }
    Ok(())
}

/// Decodes one value and steps over it.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T, String> {
    let undecodable = |cause| format!("cannot decode a `{}`: {}", std::any::type_name::<T>(), reason(cause));
    let (value, rest) = postcard::take_from_bytes(bytes).map_err(undecodable)?;
    *bytes = if rest.len() == bytes.len() { rest.get(1..).ok_or("a message is missing")? } else { rest };
    Ok(value)
}

pub(crate) fn decode_serde<T: DeserializeOwned>(mut bytes: &[u8], count: usize) -> Result<Vec<T>, String> {
    let messages = (0..count).map(|_| decode(&mut bytes)).collect::<Result<_, _>>()?;
    if bytes.is_empty() {
        Ok(messages)
    } else {
        Err(format!("{} bytes follow the last message", bytes.len()))
    }
}

impl<T> Clone for Codec<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Codec<T> {}

impl<T> Clone for Encoder<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Encoder<T> {}
