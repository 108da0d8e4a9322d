//! Writes Chakra files field by field, without the schema that the reader uses.

use prost::encoding::{bytes, encode_varint, string, uint64};

/// The type of a node that takes 1 us.
pub const COMPUTE: u64 = 4;
/// The type of a send.
pub const SEND: u64 = 5;
/// The type of a receive.
pub const RECEIVE: u64 = 6;
/// The type of a collective.
pub const COLLECTIVE: u64 = 7;

/// A node that may wait for one other, with attributes that are whole numbers.
pub fn node(id: u64, kind: u64, after: Option<u64>, attributes: &[(&str, u64)]) -> Vec<u8> {
    let mut node = Vec::new();
    let duration = u64::from(kind == COMPUTE);
    [(1, id), (3, kind), (7, duration)]
        .iter()
        .for_each(|it| uint64::encode(it.0, &it.1, &mut node));
    uint64::encode_packed(5, after.as_slice(), &mut node);
    for &(name, value) in attributes {
        let mut attribute = Vec::new();
        string::encode(1, &name.to_owned(), &mut attribute);
        uint64::encode(13, &value, &mut attribute);
        bytes::encode(10, &attribute, &mut node);
    }
    node
}

/// The file of one rank.
pub fn file(nodes: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let (mut file, mut metadata) = (Vec::new(), Vec::new());
    string::encode(1, &"0.0.4".to_owned(), &mut metadata);
    for record in [metadata].into_iter().chain(nodes) {
        encode_varint(record.len() as u64, &mut file);
        file.extend(record);
    }
    file
}
