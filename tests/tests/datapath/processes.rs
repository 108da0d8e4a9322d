//! A peer in another process, which is stopped or killed.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;
use spraynet_datapath::{Address, Connection, Engine};
use spraynet_transport::Error as Cause;

use crate::support::*;

const ROLE: &str = "SPRAYNET_TEST_PEER";
/// The test that becomes the peer when it is run with a control in that variable.
const HOST: &str = "processes::a_killed_peer_gives_a_typed_error_by_the_deadline";
const LEN: usize = 50_000_000;

/// A process that receives one message and answers with its drops.
struct Peer(Child);

impl Peer {
    fn start(cc: &str, engine: impl FnOnce() -> Engine) -> (Self, Engine, Connection) {
        if let Ok(cc) = std::env::var(ROLE) {
            Self::serve(&cc);
        }
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", HOST, "--nocapture"]).env(ROLE, cc);
        let mut peer = Self(command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
        let line = BufReader::new(peer.0.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let engine = engine();
        let connection = engine.connect(Address::new(line.parse::<SocketAddr>().unwrap(), 1));
        connection.receive([]).wait().unwrap();
        (peer, engine, connection)
    }

    fn serve(cc: &str) -> ! {
        let engine = builder(json!({ "cc": cc })).open().unwrap();
        let listener = engine.listen_with_key(1).unwrap();
        eprintln!("{}", listener.address().socket());
        let connection = engine.wait_until(PATIENCE, || listener.accept()).unwrap();
        let receive = connection.receive(vec![0; LEN]);
        drop(connection.send([]));
        receive.wait().unwrap();
        connection.send(engine.statistics().dropped.to_le_bytes()).wait().unwrap();
        let _ = connection.receive([]).wait();
        std::process::exit(0)
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
        self.0.wait().unwrap();
    }
}

#[test]
fn a_killed_peer_gives_a_typed_error_by_the_deadline() {
    let timeout = Duration::from_secs(1);
    let (peer, _engine, connection) =
        Peer::start("ebb", || builder(json!({})).peer_timeout(timeout).open().unwrap());
    let (send, receive) = (connection.send(vec![0; LEN]), connection.receive([0; 8]));
    drop(peer);
    let killed = Instant::now();
    for result in [send.wait(), receive.wait()] {
        assert!(matches!(cause(result), Cause::PeerSilent(time) if time.as_secs() == 1.0));
    }
    assert!(killed.elapsed() < timeout * 8, "the default deadline was used");
}

#[test]
fn a_stopped_peer_is_not_overrun_and_its_pause_is_no_delay_of_the_fabric() {
    let pause = Duration::from_secs(1);
    let transport = json!({ "cc": "none", "paths": 1, "min_rto": "10s" });
    let (peer, engine, connection) = Peer::start("none", || builder(transport).open().unwrap());
    connection.watch();
    peer.signal(Signal::SIGSTOP);
    let send = connection.send(vec![0; LEN]);
    std::thread::sleep(pause);
    let held = engine.statistics().transport.data_packets;
    peer.signal(Signal::SIGCONT);
    assert_eq!(send.wait(), Ok(LEN));
    assert_eq!(connection.receive([1; 8]).into_buffer(), [0; 8], "the peer dropped packets");

    let all = engine.statistics().transport.data_packets;
    let with_the_pause = pause.as_secs_f64() * held as f64 / all as f64;
    let mean = connection.path_stats()[0].mean_rtt().unwrap().as_secs();
    assert!(mean < with_the_pause / 2.0, "{mean} s, where the pause would give {with_the_pause}");
}
