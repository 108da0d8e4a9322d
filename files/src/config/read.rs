//! From a tree to serde types, with errors that keep their place.

use std::fmt;

use serde::de::{self, DeserializeOwned, Expected, IntoDeserializer, Unexpected, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use super::{Entry, Node, Problem, Value};

impl Node {
    /// Reads this value as a `T`. The variants of an enum may be named in any letter case.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        T::deserialize(self).map_err(|problem| problem.at(&self.place))
    }

    fn unexpected(&self) -> Unexpected<'_> {
        match &self.value {
            Value::Null => Unexpected::Unit,
            Value::Flag(flag) => Unexpected::Bool(*flag),
            Value::Number(_) => Unexpected::Other("a number"),
            Value::Text(text) => Unexpected::Str(text),
            Value::List(_) => Unexpected::Seq,
            Value::Table(_) => Unexpected::Map,
        }
    }

    fn mismatch(&self, expected: &str) -> Problem {
        <Problem as de::Error>::invalid_type(self.unexpected(), &expected).at(&self.place)
    }
}

/// Whether two names differ at most in letter case, hyphens and underscores.
pub fn is_spelt_like(name: &str, text: &str) -> bool {
    let letters = |text: &str| text.trim().replace(['-', '_'], "").to_lowercase();
    letters(name) == letters(text)
}

impl de::Error for Problem {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Unit => "null".to_owned(),
            Unexpected::Seq => "a list".to_owned(),
            Unexpected::Map => "a table".to_owned(),
            Unexpected::Float(number) => number.to_string(),
            other => other.to_string(),
        };
        let expected = expected.to_string();
        let expected = match expected.as_str() {
            "u8" => "a whole number from 0 to 255",
            "u16" => "a whole number from 0 to 65535",
            "u32" => "a whole number from 0 to 4294967295",
            "u64" | "usize" => "a whole number from 0",
            "f64" => "a number",
            "a boolean" => "true or false",
            "a sequence" => "a list",
            other => other,
        };
        Self::new(format!("expected {expected}, found {found}"))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("value", name, known)
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("key", name, known)
    }

    fn missing_field(name: &'static str) -> Self {
        Self::new(format!("the key `{name}` is missing"))
    }
}

impl<'de> Deserializer<'de> for &'de Node {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match &self.value {
            Value::Null => visitor.visit_unit(),
            Value::Flag(flag) => visitor.visit_bool(*flag),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(whole), _) => visitor.visit_u64(whole),
                (_, Some(negative)) => visitor.visit_i64(negative),
                _ => visitor.visit_f64(number.as_f64().unwrap_or(f64::NAN)),
            },
            Value::Text(text) => visitor.visit_borrowed_str(text),
            Value::List(items) => visitor.visit_seq(Items(items.iter())),
            Value::Table(entries) => visitor.visit_map(Entries(entries)),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match self.value {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        match &self.value {
            Value::Table(entries) => visitor.visit_map(Entries(entries)),
            _ => Err(self.mismatch("a table")),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let text = self.text();
        let text = text.ok_or_else(|| self.mismatch(&format!("one of {}", variants.join(", "))))?;
        let known = variants.iter().find(|variant| is_spelt_like(variant, text));
        visitor.visit_enum(known.map_or(text, |variant| variant).into_deserializer())
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        seq tuple tuple_struct map identifier ignored_any
    }
}

/// The items still to read. Here and in [`Entries`], an error gets the place of the item that
/// raised it, also if a type's own check did.
struct Items<'de>(std::slice::Iter<'de, Node>);

impl<'de> de::SeqAccess<'de> for Items<'de> {
    type Error = Problem;

    fn next_element_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Problem>
    where
        S: de::DeserializeSeed<'de>,
    {
        let read = |node: &'de Node| seed.deserialize(node).map_err(|error| error.at(&node.place));
        self.0.next().map(read).transpose()
    }
}

struct Entries<'de>(&'de [Entry]);

impl<'de> de::MapAccess<'de> for Entries<'de> {
    type Error = Problem;

    fn next_key_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Problem>
    where
        S: de::DeserializeSeed<'de>,
    {
        let read = |entry: &Entry| {
            let key = seed.deserialize(entry.key.as_str().into_deserializer());
            key.map_err(|error: Problem| error.at(&entry.place))
        };
        self.0.first().map(read).transpose()
    }

    fn next_value_seed<S>(&mut self, seed: S) -> Result<S::Value, Problem>
    where
        S: de::DeserializeSeed<'de>,
    {
        let entry = self.0.split_off_first().ok_or_else(|| Problem::new("a value has no key"))?;
        seed.deserialize(&entry.node).map_err(|error| error.at(&entry.node.place))
    }
}
