//! The fields of Chakra's `et_def.proto` that matter to a simulation. Decoding skips the rest.

use prost::{Message, Oneof};

#[derive(Clone, PartialEq, Message)]
pub(super) struct Node {
    #[prost(uint64, tag = "1")]
    pub(super) id: u64,
    #[prost(int32, tag = "3")]
    pub(super) kind: i32,
    #[prost(uint64, repeated, tag = "5")]
    pub(super) data_deps: Vec<u64>,
    #[prost(uint64, tag = "7")]
    pub(super) duration_micros: u64,
    #[prost(message, optional, tag = "8")]
    pub(super) inputs: Option<Inputs>,
    #[prost(message, repeated, tag = "10")]
    pub(super) attributes: Vec<Attribute>,
}

pub(super) const METADATA: i32 = 1;
pub(super) const SEND: i32 = 5;
pub(super) const RECEIVE: i32 = 6;
pub(super) const COLLECTIVE: i32 = 7;

#[derive(Clone, PartialEq, Message)]
pub(super) struct Inputs {
    #[prost(bytes, tag = "1")]
    pub(super) values: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Attribute {
    #[prost(string, tag = "1")]
    pub(super) name: String,
    #[prost(oneof = "Value", tags = "3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 28, 29")]
    pub(super) value: Option<Value>,
}

#[derive(Clone, PartialEq, Oneof)]
pub(super) enum Value {
    #[prost(double, tag = "3")]
    Double(f64),
    #[prost(float, tag = "5")]
    Float(f32),
    #[prost(int32, tag = "7")]
    Int32(i32),
    #[prost(int64, tag = "9")]
    Int64(i64),
    #[prost(uint32, tag = "11")]
    Uint32(u32),
    #[prost(uint64, tag = "13")]
    Uint64(u64),
    #[prost(sint32, tag = "15")]
    Sint32(i32),
    #[prost(sint64, tag = "17")]
    Sint64(i64),
    #[prost(fixed32, tag = "19")]
    Fixed32(u32),
    #[prost(fixed64, tag = "21")]
    Fixed64(u64),
    #[prost(sfixed32, tag = "23")]
    Sfixed32(i32),
    #[prost(sfixed64, tag = "25")]
    Sfixed64(i64),
    #[prost(bool, tag = "27")]
    Flag(bool),
    #[prost(message, tag = "28")]
    Flags(Flags),
    #[prost(string, tag = "29")]
    Text(String),
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Flags {
    #[prost(bool, repeated, tag = "1")]
    pub(super) values: Vec<bool>,
}

impl Node {
    pub(super) fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    /// An attribute that must be a whole number up to `most`, if it is there.
    pub(super) fn number(&self, name: &str, most: u64) -> Result<Option<u64>, String> {
        let Some(attribute) = self.attribute(name) else { return Ok(None) };
        let number = attribute.whole().ok_or_else(|| format!("has a {name} that is no integer"))?;
        match u64::try_from(number) {
            Ok(number) if number <= most => Ok(Some(number)),
            _ => Err(format!("has {name} {number}, which is not from 0 to {most}")),
        }
    }

    pub(super) fn required(&self, name: &str, most: u64) -> Result<u64, String> {
        self.number(name, most)?.ok_or_else(|| format!("lacks the attribute {name}"))
    }
}

impl Attribute {
    /// Writers choose freely among the kinds of number, and may leave a zero out.
    pub(super) fn whole(&self) -> Option<i128> {
        let from_float = |value: f64| (value.fract() == 0.0).then_some(value as i128);
        match self.value {
            None => Some(0),
            Some(Value::Double(value)) => from_float(value),
            Some(Value::Float(value)) => from_float(value.into()),
            Some(Value::Int32(it) | Value::Sint32(it) | Value::Sfixed32(it)) => Some(it.into()),
            Some(Value::Int64(it) | Value::Sint64(it) | Value::Sfixed64(it)) => Some(it.into()),
            Some(Value::Uint32(value) | Value::Fixed32(value)) => Some(value.into()),
            Some(Value::Uint64(value) | Value::Fixed64(value)) => Some(value.into()),
            Some(Value::Flag(value)) => Some(value.into()),
            Some(Value::Flags(_) | Value::Text(_)) => None,
        }
    }
}
