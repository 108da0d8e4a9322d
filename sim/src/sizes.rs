//! A run waits much for memory, so what each packet touches must not grow unnoticed.

use crate::frame::Frame;
use crate::host::Host;
use crate::parcel::Parcel;
use crate::switch::{OutputPort, Switch};
use crate::wire::Wire;

#[test]
fn hot_structs_keep_their_cache_lines() {
    let lines = |bytes: usize| bytes.div_ceil(64);
    assert_eq!([size_of::<Frame>(), size_of::<Wire>(), size_of::<Parcel>()], [32, 56, 208]);
    let nodes = [size_of::<OutputPort>(), size_of::<Switch>(), size_of::<Host>()];
    assert_eq!(nodes.map(lines), [4, 2, 11]);
}
