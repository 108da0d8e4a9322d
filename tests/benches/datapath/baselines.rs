//! What the datapaths are compared with. The TCP loops use nothing of spraynet.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use spraynet_datapath::Interface;
use spraynet_datapath::xdp::Bare;
use spraynet_tests::Pair;

use crate::rounds::Sample;
use crate::{Bench, PINGPONG_TIME, RECEIVER, SENDER, SMALL_MESSAGE, STREAM_TIME, WARMUP};

fn gbps(bytes: u64, time: Duration) -> f64 {
    bytes as f64 * 8e-9 / time.as_secs_f64()
}

/// The sender's end and the receiver's.
fn tcp_pair(bench: &Bench) -> [TcpStream; 2] {
    let listener = bench.on(RECEIVER, || TcpListener::bind((Pair::IPV4[RECEIVER], 0)).unwrap());
    let sender = bench.on(SENDER, || TcpStream::connect(listener.local_addr().unwrap()).unwrap());
    [sender, listener.accept().unwrap().0]
}

/// Blocking calls of `size` bytes on default sockets.
pub(crate) fn tcp_stream(bench: &Bench, size: usize) -> Sample {
    let [mut sender, mut receiver] = tcp_pair(bench);
    let send = move || {
        let (buffer, began) = (vec![1; size], Instant::now());
        while began.elapsed() < WARMUP + STREAM_TIME {
            sender.write_all(&buffer).unwrap();
        }
    };
    let receive = move || {
        let (mut buffer, mut bytes, began) = (vec![1; size], 0, Instant::now());
        while began.elapsed() < WARMUP && receiver.read(&mut buffer).unwrap() > 0 {}
        let began = Instant::now();
        while let len @ 1.. = receiver.read(&mut buffer).unwrap() {
            bytes += len as u64;
        }
        gbps(bytes, began.elapsed())
    };
    let read = || std::fs::read_to_string("/proc/sys/net/ipv4/tcp_congestion_control").unwrap();
    let what =
        format!("kernel TCP ({}), calls of {} KiB", bench.on(SENDER, read).trim(), size >> 10);
    (bench.on_both(send, receive).1, what)
}

pub(crate) fn tcp_round_trip(bench: &Bench) -> Sample {
    let ends = tcp_pair(bench);
    for end in &ends {
        end.set_nodelay(true).and_then(|()| end.set_nonblocking(true)).unwrap();
    }
    let [mut asker, mut answerer] = ends;
    let ask = move || {
        let (mut message, mut trips, began) = ([1; SMALL_MESSAGE], Vec::new(), Instant::now());
        while began.elapsed() < WARMUP + PINGPONG_TIME {
            let sent = Instant::now();
            asker.write_all(&message).unwrap();
            assert!(spin_for(&mut asker, &mut message));
            trips.extend((sent > began + WARMUP).then(|| sent.elapsed()));
        }
        trips.sort();
        trips[trips.len() / 2].as_secs_f64() * 1e6
    };
    let answer = move || {
        let mut message = [0; SMALL_MESSAGE];
        while spin_for(&mut answerer, &mut message) {
            answerer.write_all(&message).unwrap();
        }
    };
    (bench.on_both(ask, answer).0, "kernel TCP, both ends spinning".to_owned())
}

/// Fills `message` without ever sleeping. Returns false if the stream has ended.
fn spin_for(stream: &mut TcpStream, mut message: &mut [u8]) -> bool {
    while !message.is_empty() {
        match stream.read(message) {
            Ok(0) => return false,
            Ok(len) => message = &mut message[len..],
            Err(error) => assert_eq!(error.kind(), ErrorKind::WouldBlock),
        }
    }
    true
}

/// With buffers as large as those of `spraynet perf`.
pub(crate) fn bare_xdp_stream(bench: &Bench) -> Sample {
    let address = |side: usize| SocketAddr::new(Pair::IPV4[side], 9);
    let [mut sender, mut receiver] = [SENDER, RECEIVER].map(|side| {
        bench.on(side, || {
            let interface = &Interface::select(Some(Pair::INTERFACE)).unwrap()[0];
            Bare::open(interface, address(side)).unwrap()
        })
    });
    let (source, mut buffer) = (vec![1; 1 << 20], vec![1; 4 << 20]);
    let ((), (bytes, time)) = bench.on_both(
        || sender.send(address(RECEIVER), &source, STREAM_TIME),
        || receiver.receive(&mut buffer, WARMUP),
    );
    (gbps(bytes, time), "bare AF_XDP: no protocol, no checksums".to_owned())
}
