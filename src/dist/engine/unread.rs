//! Finds the structs in a value that have fields which serde does not read, as under `#[serde(skip)]`.
//!
//! Serde never mentions such a field, but it takes up memory. While a derived `Deserialize` runs, the types of the
//! struct and of each field that it reads are known. If the struct is larger than those fields and their padding, it
//! has another. What that one holds cannot be seen, so this finds types, and not values that have changed.

use std::alloc::Layout;
use std::any::type_name;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;

use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor,
};

type Name = &'static str;

#[derive(Default)]
pub(super) struct Reading {
    /// The types that have more fields than were read.
    pub incomplete: BTreeSet<Name>,
    /// The names of the fields that were read, of any struct or variant.
    pub fields: BTreeSet<Name>,
}

/// Decodes `bytes`, which must be known to hold a `T`.
pub(super) fn read<T: DeserializeOwned>(bytes: &[u8]) -> Reading {
    let reading = RefCell::default();
    let inner = &mut postcard::Deserializer::from_bytes(bytes);
    let _ = T::deserialize(Watching { inner, reading: &reading, fields: None });
    reading.into_inner()
}

/// Whether `whole` is larger than `fields` need. They need most if they keep their order, as under `repr(C)`.
fn has_more(whole: Layout, fields: &[Layout]) -> bool {
    let end = fields.iter().fold(0_usize, |end, field| end.next_multiple_of(field.align()) + field.size());
    whole.size() > end.next_multiple_of(whole.align())
}

/// A deserializer or one of its helpers, which does what `inner` does and watches for structs.
struct Watching<'a, X> {
    inner: X,
    reading: &'a RefCell<Reading>,
    /// Where the visitor of a struct, and then its sequence, list the fields.
    fields: Option<&'a RefCell<Vec<Layout>>>,
}

impl<'a, X> Watching<'a, X> {
    fn wrap<Y>(&self, inner: Y) -> Watching<'a, Y> {
        Watching { inner, reading: self.reading, fields: None }
    }

    fn read_struct<'de, V: Visitor<'de>, R, E>(
        self,
        visitor: V,
        read: impl FnOnce(X, Watching<'_, V>) -> Result<R, E>,
    ) -> Result<R, E> {
        let (reading, fields) = (self.reading, RefCell::default());
        let value = read(self.inner, Watching { inner: visitor, reading, fields: Some(&fields) })?;
        // Code that was written by hand may well work out the other fields from those that it reads.
        let is_derived = type_name::<V>().contains("::deserialize::__Visitor");
        if is_derived && has_more(Layout::new::<V::Value>(), &fields.borrow()) {
            reading.borrow_mut().incomplete.insert(type_name::<V::Value>());
        }
        Ok(value)
    }
}

/// Methods that take a visitor, which they watch if it is that of a `container`.
macro_rules! pass_on {
    ($error:ty; leaves: $($leaf:ident)*; containers: $($container:ident($($argument:ident: $type:ty),*))*) => {
        $(fn $leaf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, $error> {
            self.inner.$leaf(visitor)
        })*

        $(fn $container<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, $error> {
            let visitor = self.wrap(visitor);
            self.inner.$container($($argument,)* visitor)
        })*
    };
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Watching<'_, D> {
    type Error = D::Error;

    pass_on! {
        D::Error;
        leaves: deserialize_any deserialize_bool deserialize_char deserialize_f32 deserialize_f64
            deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
            deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
            deserialize_str deserialize_string deserialize_bytes deserialize_byte_buf
            deserialize_unit deserialize_identifier deserialize_ignored_any;
        containers: deserialize_option() deserialize_seq() deserialize_map() deserialize_tuple(len: usize)
            deserialize_newtype_struct(name: Name) deserialize_enum(name: Name, variants: &'static [Name])
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, name: Name, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_unit_struct(name, visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        name: Name,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.read_struct(visitor, |inner, visitor| inner.deserialize_tuple_struct(name, len, visitor))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: Name,
        fields: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.reading.borrow_mut().fields.extend(fields);
        self.read_struct(visitor, |inner, visitor| inner.deserialize_struct(name, fields, visitor))
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

/// Postcard calls only these on the visitor of a container.
impl<'de, V: Visitor<'de>> Visitor<'de> for Watching<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    fn visit_none<E: serde::de::Error>(self) -> Result<V::Value, E> {
        self.inner.visit_none()
    }

    fn visit_some<D: Deserializer<'de>>(self, inner: D) -> Result<V::Value, D::Error> {
        let inner = self.wrap(inner);
        self.inner.visit_some(inner)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<V::Value, D::Error> {
        let inner = self.wrap(inner);
        self.inner.visit_newtype_struct(inner)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, inner: A) -> Result<V::Value, A::Error> {
        self.inner.visit_seq(Watching { inner, reading: self.reading, fields: self.fields })
    }

    fn visit_map<A: MapAccess<'de>>(self, inner: A) -> Result<V::Value, A::Error> {
        let inner = self.wrap(inner);
        self.inner.visit_map(inner)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, inner: A) -> Result<V::Value, A::Error> {
        let inner = self.wrap(inner);
        self.inner.visit_enum(inner)
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Watching<'_, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, inner: D) -> Result<S::Value, D::Error> {
        let inner = self.wrap(inner);
        self.inner.deserialize(inner)
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Watching<'_, A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        self.fields.inspect(|fields| fields.borrow_mut().push(Layout::new::<S::Value>()));
        self.inner.next_element_seed(self.wrap(seed))
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Watching<'_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_key_seed(self.wrap(seed))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.next_value_seed(self.wrap(seed))
    }
}

impl<'a, 'de, A: EnumAccess<'de>> EnumAccess<'de> for Watching<'a, A> {
    type Error = A::Error;
    type Variant = Watching<'a, A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self::Variant), A::Error> {
        let (tag, inner) = self.inner.variant_seed(seed)?;
        Ok((tag, Watching { inner, reading: self.reading, fields: None }))
    }
}

/// An enum is as large as its largest variant, so its size says nothing about the fields of this one.
impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Watching<'_, A> {
    type Error = A::Error;

    pass_on!(A::Error; leaves: ; containers: tuple_variant(len: usize));

    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        let seed = self.wrap(seed);
        self.inner.newtype_variant_seed(seed)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        self.reading.borrow_mut().fields.extend(fields);
        let visitor = self.wrap(visitor);
        self.inner.struct_variant(fields, visitor)
    }
}
