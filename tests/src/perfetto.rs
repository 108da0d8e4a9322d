//! Reads a Perfetto trace by the field numbers of its schema, and checks the rules of its tracks.

use std::collections::BTreeMap;
use std::path::Path;

use prost::encoding::{WireType, decode_key, decode_varint};

/// A slice, an instant or a counter's sample.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// The names of its track and of those above, from the top, joined by `/`.
    pub track: String,
    /// Empty for a sample.
    pub name: String,
    /// When it begins.
    pub nanos: u64,
    /// A sample's value, or a slice's nanoseconds.
    pub value: f64,
}

/// By field number: a number, or the bytes of a text or a message.
fn fields(mut bytes: &[u8]) -> Vec<(u32, u64, &[u8])> {
    let mut all = Vec::new();
    while !bytes.is_empty() {
        let (field, wire) = decode_key(&mut bytes).expect("a key");
        let number = match wire {
            WireType::SixtyFourBit => 8,
            _ => decode_varint(&mut bytes).expect("a number"),
        };
        let len = if wire == WireType::Varint { 0 } else { number as usize };
        all.push((field, number, bytes.split_off(..len).expect("a whole field")));
    }
    all
}

fn field(message: &[u8], wanted: u32) -> Option<(u64, &[u8])> {
    fields(message).into_iter().find(|it| it.0 == wanted).map(|(_, number, bytes)| (number, bytes))
}

/// All events of the file. Tracks must be described before they are used, samples must be on
/// counters, and the slices of a track must end and not overlap.
pub fn read(path: &Path) -> Vec<Event> {
    let bytes = std::fs::read(path).expect("a trace");
    let text =
        |it: Option<(u64, &[u8])>| String::from_utf8(it.unwrap_or_default().1.into()).unwrap();
    let (mut tracks, mut events) = (BTreeMap::<u64, (String, bool)>::new(), Vec::<Event>::new());
    let (mut open, mut busy_until) = (BTreeMap::new(), BTreeMap::new());
    for (_, _, packet) in fields(&bytes) {
        if let Some((_, track)) = field(packet, 60) {
            let above = field(track, 5).map(|(parent, _)| format!("{}/", tracks[&parent].0));
            let name = above.unwrap_or_default() + &text(field(track, 2));
            let known =
                tracks.insert(field(track, 1).unwrap().0, (name, field(track, 8).is_some()));
            assert_eq!(known, None);
            continue;
        }
        assert!(field(packet, 10).is_some_and(|(sequence, _)| sequence > 0));
        let (nanos, event) = (field(packet, 8).unwrap().0, field(packet, 11).unwrap().1);
        let (kind, uuid) = (field(event, 9).unwrap().0, field(event, 11).unwrap().0);
        let (track, is_counter) = tracks[&uuid].clone();
        let value = field(event, 44).map(|(_, bits)| f64::from_le_bytes(bits.try_into().unwrap()));
        assert_eq!((is_counter, value.is_some()), (kind == 4, kind == 4));
        if kind == 2 {
            let slice: &mut Event = &mut events[open.remove(&uuid).expect("an open slice")];
            slice.value = (nanos - slice.nanos) as f64;
            busy_until.insert(uuid, nanos);
            continue;
        } else if kind == 1 {
            assert!(
                open.insert(uuid, events.len()).is_none() && busy_until.get(&uuid) < Some(&nanos)
            );
        }
        let (name, value) = (text(field(event, 23)), value.unwrap_or_default());
        events.push(Event { track, name, nanos, value });
    }
    assert!(open.is_empty());
    events
}
