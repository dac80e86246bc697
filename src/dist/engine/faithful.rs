//! Refuses a value that would arrive changed.
//!
//! Postcard writes no names, so it is right only if a type's `Serialize` and `Deserialize` agree on positions, and
//! several of serde's attributes break that silently. So encoding notes each struct and variant that it meets. A value
//! with one that this thread has not sent before is decoded again, and must come back the same. That cannot show
//! a field which is skipped both ways, so `unread` looks for those.

use std::any::type_name;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::env;
use std::fmt::Display;
use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;
use serde::ser::{self, Serialize, Serializer};

use super::watchdog::say;
use super::{codec, unread};

const SKIPPED_FIELDS: &str = "SERRANO_SKIPPED_FIELDS";

/// A struct or a variant in a value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    /// The full name of its Rust type.
    owner: &'static str,
    /// The name of the variant or the struct, or of a field that was `left_out`.
    name: &'static str,
    index: u32,
    fields: usize,
    left_out: bool,
}

/// A part by the address of its type's name. Two addresses for one name only cost a second check.
type Key = (usize, u32, usize, bool);

thread_local! {
    static TRUSTED: RefCell<FxHashSet<Key>> = RefCell::default();
}

/// Appends `value`, or gives the reason why it cannot travel.
pub(crate) fn encode<T: Serialize + DeserializeOwned>(value: &T, out: &mut Vec<u8>) -> Result<(), String> {
    let (start, new) = (out.len(), RefCell::new(FxHashSet::default()));
    let note = |part: Part| {
        let key = (part.owner.as_ptr().addr(), part.index, part.fields, part.left_out);
        if !TRUSTED.with_borrow(|trusted| trusted.contains(&key)) {
            new.borrow_mut().insert(key);
        }
    };
    codec::encode(&Noting::new(value, &Notes { part: &note, field: None }), out).map_err(codec::reason)?;
    let new = new.into_inner();
    if !new.is_empty() && check(value, &out[start..])? {
        TRUSTED.with_borrow_mut(|trusted| trusted.extend(new));
    }
    Ok(())
}

/// Says whether other values with the same parts need no check.
#[cold]
fn check<T: Serialize + DeserializeOwned>(value: &T, encoded: &[u8]) -> Result<bool, String> {
    const LOPSIDED: &str = "serde writes other fields or variants than it reads; remove `skip_serializing`, \
                            `skip_serializing_if` and `skip_deserializing`, and put skipped variants last";
    let (mut bytes, (sent, sent_bytes, written)) = (encoded, survey(value)?);
    if let Some(Part { owner, name, .. }) = sent.iter().find(|part| part.left_out) {
        return Err(format!(
            "the field `{name}` of `{owner}` is sometimes left out; remove `skip_serializing_if`"
        ));
    }
    let copy = codec::decode::<T>(&mut bytes).map_err(|cause| format!("{cause}; perhaps {LOPSIDED}"))?;
    let (arrived, arrived_bytes, _) = survey(&copy)?;
    if let (Some(lost), Some(found)) = (sent.difference(&arrived).next(), arrived.difference(&sent).next()) {
        let (owner, lost, found) = (lost.owner, lost.name, found.name);
        return Err(format!("`{lost}` of `{owner}` would arrive as `{found}`, because {LOPSIDED}"));
    }
    if !bytes.is_empty() || sent != arrived || sent_bytes != arrived_bytes {
        return Err(format!("it would arrive changed, because {LOPSIDED}"));
    }
    let reading = unread::read::<T>(encoded);
    reading.incomplete.into_iter().try_for_each(report_skipped_field)?;
    // One field may be read in place of another, which shows only in a value where the two differ.
    Ok(written.is_subset(&reading.fields))
}

/// Such a field is often a cache that is meant to stay behind, so by default it is not refused.
fn report_skipped_field(owner: Name) -> Result<(), String> {
    static REPORTED: Mutex<BTreeSet<Name>> = Mutex::new(BTreeSet::new());
    let finding = format!("`{owner}` has a field that serde skips, which arrives as its default");
    match env::var_os(SKIPPED_FIELDS).filter(|choice| !choice.is_empty() && choice != "warn") {
        None if REPORTED.lock().unwrap_or_else(PoisonError::into_inner).insert(owner) => {
            say(&format!("{finding}; remove `#[serde(skip)]`, or set {SKIPPED_FIELDS} to allow or refuse"));
        }
        None => {}
        Some(choice) if choice == "allow" => {}
        Some(choice) if choice == "refuse" => return Err(format!("{finding}; remove `#[serde(skip)]`")),
        Some(choice) => {
            return Err(format!(
                "{finding}, and `{SKIPPED_FIELDS}` is {choice:?}; it must be warn, allow or refuse"
            ));
        }
    }
    Ok(())
}

/// The parts of a value, how often each byte occurs in its encoding, and the names of its fields. None of them depends
/// on a hash table's order.
type Survey = (BTreeSet<Part>, [usize; 256], BTreeSet<Name>);

fn survey<T: Serialize>(value: &T) -> Result<Survey, String> {
    let (parts, fields) = (RefCell::new(BTreeSet::new()), RefCell::new(BTreeSet::new()));
    let (part, field) =
        (|part| _ = parts.borrow_mut().insert(part), |name| _ = fields.borrow_mut().insert(name));
    let (mut bytes, mut counts) = (Vec::new(), [0; 256]);
    codec::encode(&Noting::new(value, &Notes { part: &part, field: Some(&field) }), &mut bytes)
        .map_err(codec::reason)?;
    bytes.into_iter().for_each(|byte| counts[usize::from(byte)] += 1);
    Ok((parts.into_inner(), counts, fields.into_inner()))
}

/// Who hears of each part, and of each named field.
struct Notes<'a> {
    part: &'a dyn Fn(Part),
    field: Option<&'a dyn Fn(Name)>,
}

/// A value, a serializer or one of its compounds, which does what `inner` does and tells `note` of each part.
struct Noting<'a, S> {
    inner: S,
    owner: &'static str,
    note: &'a Notes<'a>,
}

impl<'a, 'v, T: ?Sized> Noting<'a, &'v T> {
    fn new(inner: &'v T, note: &'a Notes<'a>) -> Self {
        Self { inner, owner: type_name::<T>(), note }
    }
}

impl<T: Serialize + ?Sized> Serialize for Noting<'_, &T> {
    fn serialize<S: Serializer>(&self, inner: S) -> Result<S::Ok, S::Error> {
        self.inner.serialize(Noting { inner, owner: self.owner, note: self.note })
    }
}

impl<'a, S> Noting<'a, S> {
    fn meet(self, name: &'static str, index: u32, fields: usize) -> Self {
        (self.note.part)(Part { owner: self.owner, name, index, fields, left_out: false });
        self
    }

    fn open<C, E>(self, start: impl FnOnce(S) -> Result<C, E>) -> Result<Noting<'a, C>, E> {
        Ok(Noting { inner: start(self.inner)?, owner: self.owner, note: self.note })
    }
}

macro_rules! leaves {
    ($($method:ident($($type:ty)?))*) => {
        $(leaves!(@one $method $(value: $type)?);)*
    };
    (@one $method:ident $($value:ident: $type:ty)?) => {
        #[inline]
        fn $method(self $(, $value: $type)?) -> Result<S::Ok, S::Error> {
            self.inner.$method($($value)?)
        }
    };
}

type Name = &'static str;

impl<'a, S: Serializer> Serializer for Noting<'a, S> {
    type Ok = S::Ok;
    type Error = S::Error;
    type SerializeSeq = Noting<'a, S::SerializeSeq>;
    type SerializeTuple = Noting<'a, S::SerializeTuple>;
    type SerializeTupleStruct = Noting<'a, S::SerializeTupleStruct>;
    type SerializeTupleVariant = Noting<'a, S::SerializeTupleVariant>;
    type SerializeMap = Noting<'a, S::SerializeMap>;
    type SerializeStruct = Noting<'a, S::SerializeStruct>;
    type SerializeStructVariant = Noting<'a, S::SerializeStructVariant>;

    leaves! {
        serialize_bool(bool) serialize_char(char) serialize_f32(f32) serialize_f64(f64)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_str(&str) serialize_bytes(&[u8]) serialize_none() serialize_unit() serialize_unit_struct(Name)
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.inner.collect_str(value)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.inner.serialize_some(&Noting::new(value, self.note))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        let value = Noting::new(value, self.note);
        self.meet(name, 0, 1).inner.serialize_newtype_struct(name, &value)
    }

    fn serialize_unit_variant(self, name: Name, index: u32, variant: Name) -> Result<S::Ok, S::Error> {
        self.meet(variant, index, 0).inner.serialize_unit_variant(name, index, variant)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        index: u32,
        variant: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        let value = Noting::new(value, self.note);
        self.meet(variant, index, 1).inner.serialize_newtype_variant(name, index, variant, &value)
    }

    fn serialize_seq(self, len: Option<usize>) -> Result<Self::SerializeSeq, S::Error> {
        self.open(|inner| inner.serialize_seq(len))
    }

    fn serialize_tuple(self, len: usize) -> Result<Self::SerializeTuple, S::Error> {
        self.open(|inner| inner.serialize_tuple(len))
    }

    fn serialize_map(self, len: Option<usize>) -> Result<Self::SerializeMap, S::Error> {
        self.open(|inner| inner.serialize_map(len))
    }

    fn serialize_tuple_struct(self, name: Name, len: usize) -> Result<Self::SerializeTupleStruct, S::Error> {
        self.meet(name, 0, len).open(|inner| inner.serialize_tuple_struct(name, len))
    }

    fn serialize_struct(self, name: Name, len: usize) -> Result<Self::SerializeStruct, S::Error> {
        self.meet(name, 0, len).open(|inner| inner.serialize_struct(name, len))
    }

    fn serialize_tuple_variant(
        self,
        name: Name,
        index: u32,
        variant: Name,
        len: usize,
    ) -> Result<Self::SerializeTupleVariant, S::Error> {
        self.meet(variant, index, len).open(|inner| inner.serialize_tuple_variant(name, index, variant, len))
    }

    fn serialize_struct_variant(
        self,
        name: Name,
        index: u32,
        variant: Name,
        len: usize,
    ) -> Result<Self::SerializeStructVariant, S::Error> {
        self.meet(variant, index, len).open(|inner| inner.serialize_struct_variant(name, index, variant, len))
    }
}

macro_rules! compounds {
    ($($trait:ident: $($method:ident($($key:ident)?))+ $([$skip:ident])?;)*) => {$(
        impl<C: ser::$trait> ser::$trait for Noting<'_, C> {
            type Ok = C::Ok;
            type Error = C::Error;

            $(#[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($key: Name,)? value: &T) -> Result<(), C::Error> {
                $(self.note.field.inspect(|hear| hear($key));)?
                self.inner.$method($($key,)? &Noting::new(value, self.note))
            })+

            $(fn $skip(&mut self, name: Name) -> Result<(), C::Error> {
                (self.note.part)(Part { owner: self.owner, name, index: 0, fields: 0, left_out: true });
                self.inner.$skip(name)
            })?

            fn end(self) -> Result<C::Ok, C::Error> {
                self.inner.end()
            }
        }
    )*};
}

compounds! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key() serialize_value();
    SerializeStruct: serialize_field(key) [skip_field];
    SerializeStructVariant: serialize_field(key) [skip_field];
}
