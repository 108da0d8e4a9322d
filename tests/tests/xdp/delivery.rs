//! Every byte arrives, in each mode, with UDP at the other end, and over a bad wire.

use std::io::{Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream, UdpSocket};
use std::time::Duration;

use serde_json::{Value, json};
use spraynet_datapath::Statistics;
use spraynet_tests::Pair;

use crate::engines::*;
use crate::relay::{Faults, relay};

/// Around nothing, a line, and one and two packets at an MTU of 1500 and of 3498.
const SIZES: [usize; 17] =
    [0, 1, 2, 3, 127, 128, 1407, 1408, 1409, 2816, 3327, 3328, 3329, 0, 65_537, 1 << 20, 3_000_001];

#[test]
fn messages_of_all_sizes_arrive_in_each_mode_and_version_of_ip() {
    for (mode, runs, attached, ips, mtu) in [
        ("auto", "xdp copy", 1, Pair::IPV4, 3498),
        ("copy", "xdp copy", 1, Pair::IPV6, 1500),
        ("generic", "xdp generic", 2, Pair::IPV4, 1500),
        ("generic", "xdp generic", 2, Pair::IPV6, 9000),
    ] {
        let Some(link) = Link::new(1, mtu) else { return };
        let [near, far] = [0, 1]
            .map(|side| open(&link[side], ips[side], xdp_with(json!({ "mode": mode }))).unwrap());
        assert_eq!(near.description().mode, runs);
        assert_eq!(program(&link[0]).unwrap()["mode"], attached);
        exchange(&near, &far, &SIZES);
        assert_fast(&near);
        assert_fast(&far);
    }
}

#[test]
fn a_driver_without_xdp_gets_generic_mode_unless_another_is_asked_for() {
    let Some(link) = Link::new(1, 1500) else { return };
    link[0].run(
        "ip address flush dev wire
         ip link add upper link wire up type macvlan
         ip address add 10.77.0.1/24 dev upper",
    );
    let refusal = open(&link[0], Pair::IPV4[0], xdp_with(json!({ "mode": "copy" }))).unwrap_err();
    assert!(refusal.to_string().contains("upper has no copy mode"), "{refusal}");
    let near = link.engine(0, xdp());
    assert_eq!(near.description().mode, "xdp generic");
    exchange(&near, &link.engine(1, xdp()), &[1 << 20]);
    assert_fast(&near);
}

#[test]
fn a_short_answer_and_the_ack_before_it_take_one_datagram() {
    let Some(link) = Link::new(1, 1500) else { return };
    let (near, far) = (link.engine(0, xdp()), link.engine(1, udp()));
    let listener = far.listen().unwrap();
    let ends = [(&near, near.connect(listener.address())), (&far, listener.wait())];
    // An ACK waits only for a prompt answer, and a loaded machine is not always prompt.
    eventually("fewer datagrams than messages and ACKs", || {
        for size in (0..1400).step_by(7) {
            for [(_, sender), (engine, receiver)] in [[&ends[0], &ends[1]], [&ends[1], &ends[0]]] {
                let received = receiver.receive(vec![0; size]);
                let _sent = sender.send(noise(size));
                assert_eq!(finish(engine, &received), Ok(size));
                assert!(received.into_buffer() == noise(size));
            }
        }
        [&near, &far].map(|engine| engine.statistics()).iter().all(|side| {
            assert_eq!((side.malformed, side.transport.rejected), (0, 0));
            side.sent_packets < side.transport.data_packets + side.transport.acks
        })
    });
}

#[test]
fn rings_of_64_slots_carry_everything() {
    let Some(link) = Link::new(1, 1500) else { return };
    let [near, far] = [0, 1].map(|side| link.engine(side, xdp_with(json!({ "ring": 64 }))));
    exchange(&near, &far, &SIZES);
    assert_fast(&far);
}

#[test]
fn udp_and_af_xdp_talk_both_ways() {
    for (ips, mode) in [(Pair::IPV4, "copy"), (Pair::IPV6, "copy"), (Pair::IPV4, "generic")] {
        let Some(link) = Link::new(1, 1500) else { return };
        let ours = || open(&link[0], ips[0], xdp_with(json!({ "mode": mode }))).unwrap();
        let theirs = open(&link[1], ips[1], udp()).unwrap();

        // A veth leaves checksums unfinished, so these packets are the kernel's to vouch for.
        let engine = ours();
        exchange(&engine, &theirs, &SIZES);
        let statistics = engine.statistics();
        assert!(statistics.fast_path_share() < 0.01 && statistics.dropped == 0, "{statistics:?}");
        drop(engine);

        link[1].run("ethtool -K wire tx off");
        let engine = ours();
        exchange(&theirs, &engine, &SIZES);
        assert_fast(&engine);
        assert_eq!(link[1].run("nstat -asz '*InCsumErrors' | awk '/^Udp/ && $2'"), "");
    }
}

/// What the two engines counted, of which the first runs AF_XDP.
fn over_a_bad_wire(ips: [IpAddr; 2], other: Value, faults: Faults) -> Option<[Statistics; 2]> {
    let (link, Pair { sides: [middle, beyond] }) = (Link::new(2, 1500)?, Pair::new(2, 1500)?);
    // The relay would pass on an unfinished checksum as it is.
    beyond.run("ethtool -K wire tx off");
    let mut counted = None;
    relay([&link[1], &middle], faults, || {
        let near = open(&link[0], ips[0], xdp()).unwrap();
        let far = open(&beyond, ips[1], other).unwrap();
        exchange(&near, &far, &SIZES[..16]);
        counted = Some([near.statistics(), far.statistics()]);
    });
    counted
}

#[test]
fn lost_packets_are_sent_again() {
    for lost in [1, 10] {
        let faults = Faults { lost, ..Faults::default() };
        for side in over_a_bad_wire(Pair::IPV4, xdp(), faults).into_iter().flatten() {
            assert!(side.transport.retransmits >= 2 * lost, "{side:?}");
        }
    }
}

#[test]
fn repeated_and_reordered_packets_are_delivered_once() {
    let faults = Faults { repeated: 10, delayed: 10, ..Faults::default() };
    for side in over_a_bad_wire(Pair::IPV4, xdp(), faults).into_iter().flatten() {
        assert!(side.transport.duplicates > 20, "{side:?}");
    }
}

#[test]
fn a_bit_flipped_on_the_wire_never_reaches_the_application() {
    let faults = Faults { lost: 1, repeated: 1, delayed: 1, damaged: 10 };
    for (ips, other) in [(Pair::IPV4, xdp()), (Pair::IPV6, xdp()), (Pair::IPV4, udp())] {
        let Some([near, _]) = over_a_bad_wire(ips, other, faults) else { return };
        assert!(near.dropped > 20 && near.malformed == 0, "{near:?}");
        assert!(near.fast_path_share() > 0.9, "{near:?}");
    }
}

#[test]
fn other_traffic_passes_and_strays_reach_the_engine() {
    let Some(link) = Link::new(1, 1500) else { return };
    link[0].run("ip address add 10.77.0.3/24 dev wire");
    link[1].run("ethtool -K wire tx off");
    let engine = link.engine(0, xdp());
    let ours = engine.description().local;

    link[1].run("ping -c1 -W30 10.77.0.1; ping -c1 -W30 -s 4000 10.77.0.1; ping -c1 -W30 fd77::1");
    let listener = link[0].enter(|| TcpListener::bind(ours).unwrap());
    link[1].enter(|| TcpStream::connect(ours).unwrap().write_all(b"Sy by TCP").unwrap());
    let mut text = String::new();
    listener.accept().unwrap().0.read_to_string(&mut text).unwrap();
    assert_eq!(text, "Sy by TCP");

    let sender = link[1].enter(|| UdpSocket::bind("10.77.0.2:0").unwrap());
    for neighbour in [("10.77.0.1", 0), ("10.77.0.3", ours.port())] {
        let socket = link[0].enter(|| UdpSocket::bind(neighbour).unwrap());
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        sender.send_to(b"Sy next door", socket.local_addr().unwrap()).unwrap();
        assert_eq!(socket.recv(&mut [0; 100]).unwrap(), 12);
    }
    let fragmented = [&b"Sy"[..], &[0; 4000]].concat();
    for stray in [&b"no magic"[..], b"S", &fragmented] {
        sender.send_to(stray, ours).unwrap();
    }
    eventually("the strays arrive", || engine.statistics().slow_path == 3);
    assert_eq!(redirected(&link[0]), [0]);

    sender.send_to(b"Sy, but no packet", ours).unwrap();
    eventually("ours arrives", || engine.statistics().malformed == 4);
    assert_eq!((redirected(&link[0]), engine.statistics().slow_path), (vec![1], 3));
}

#[test]
#[ignore = "takes 9 GB of memory and half a minute"]
fn a_message_of_over_4_gib_arrives_exactly() {
    let Some(link) = Link::new(1, 3498) else { return };
    // No divisor of 4 GiB, so an offset that wrapped would bring other bytes.
    let period = noise(61 << 16);
    let message = period.repeat((1 << 32) / period.len() + 2);
    let (len, [near, far]) = (message.len(), [0, 1].map(|side| link.engine(side, xdp())));
    let listener = far.listen().unwrap();
    let send = near.connect(listener.address()).send(message);
    let incoming = listener.wait();
    let receive = incoming.receive(vec![0; len]);
    assert_eq!([receive.wait(), send.wait()], [Ok(len), Ok(len)]);
    assert!(receive.into_buffer().chunks(period.len()).all(|chunk| chunk == period));
    assert_fast(&far);
}

#[test]
fn an_engine_that_has_been_spinning_is_still_woken_by_the_next_packet() {
    let Some(link) = Link::new(1, 1500) else { return };
    // So all that it sends takes the fast path, and no stray does the waking.
    link[0].run("ethtool -K wire tx off");
    let (near, far) = (link.engine(0, udp()), link.engine(1, xdp()));
    let listener = far.listen().unwrap();
    let (outgoing, incoming) = (near.connect(listener.address()), listener.wait());
    for _ in 0..500 {
        let (send, receive) = (outgoing.send([1]), incoming.receive([0; 1]));
        while receive.poll().and(send.poll()).is_none() {}
    }
    // Until its last timer has passed.
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(finish(&near, &outgoing.send([2])), Ok(1));
}
