//! Messages arrive whole, whoever drives the engines.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use spraynet_datapath::{Connection, Engine, Error, Io, Listener, Request, Settings};

use crate::support::*;

#[test]
fn every_size_around_a_boundary_arrives_exactly() {
    let edges = [1, 128, 1408, 4096, 45 * 1408, 64_000, 1 << 20, 5_000_000];
    let sizes: Vec<_> = edges.into_iter().flat_map(|edge| [edge - 1, edge, edge + 1]).collect();
    for (io, transport) in [
        (Io::Udp, json!({})),
        (Io::Udp, json!({ "mtu": 1408 })),
        (Io::Udp, json!({ "mtu": 1408, "burst": 1, "lb": "p2c-rtt", "cc": "cubic" })),
        (Io::Udp, json!({ "mtu": 8192, "burst": 100, "staging": 8192 })),
        (Io::Tcp, json!({})),
    ] {
        Ends::new(builder(transport).io(io)).exchange(&sizes);
    }
}

#[test]
fn the_engines_own_threads_finish_what_nobody_polls() {
    for (io, offload) in [(Io::Udp, false), (Io::Udp, true), (Io::Tcp, false)] {
        let engines = [(); 2].map(|()| builder(json!({})).io(io).offload(offload).open().unwrap());
        let listener = engines[1].listen().unwrap();
        let send = engines[0].connect(listener.address()).send(message(3, 20_000_000));
        let far = listener.wait();
        let receive = far.receive(vec![UNTOUCHED; 20_000_000]);
        eventually("both finish", || send.is_finished() && receive.is_finished());
        assert_holds(receive, &send.into_buffer());
    }
}

#[test]
fn an_ack_leaves_with_a_prompt_answer_and_alone_when_none_comes() {
    // A short answer shares the ACK's datagram, and a longer one its burst.
    answer_promptly::<500>();
    answer_promptly::<2000>();
}

fn answer_promptly<const LEN: usize>() {
    let ends = Ends::new(builder(json!({})).spin(Duration::ZERO));
    let pass = |from: &Connection, to: &Connection| {
        let (receive, send) = (to.receive([0; LEN]), from.send([7; LEN]));
        while receive.poll().is_none() {}
        assert_eq!(receive.into_buffer(), [7; LEN]);
        send
    };
    let mut last = None;
    eventually("packets share bursts", || {
        for _ in 0..100 {
            last = Some((pass(&ends.near, &ends.far), pass(&ends.far, &ends.near)));
        }
        let sent = ends.engines[1].statistics();
        sent.transport.acks + sent.transport.data_packets > sent.sent_bursts + 50
    });
    eventually("the last is acknowledged", || last.as_ref().unwrap().1.is_finished());
}

#[test]
fn threads_share_engines_while_polling_and_waiting() {
    fn is_shareable<T: Send + Sync>() {}
    is_shareable::<(Engine, Listener, Connection, Request<Vec<u8>>, Error)>();
    for (io, offload) in [(Io::Udp, false), (Io::Udp, true), (Io::Tcp, true)] {
        let engines = [(); 2].map(|()| builder(json!({})).io(io).offload(offload).open().unwrap());
        let work = |thread: usize| {
            let ends = Ends::between(engines.clone());
            for round in 0..40 {
                let sent: Arc<[u8]> = message(thread, round * round * 300).into();
                let receive = ends.far.receive(vec![UNTOUCHED; sent.len()]);
                let send = ends.near.send(sent.clone());
                while thread.is_multiple_of(2) && send.poll().is_none() {
                    std::thread::yield_now();
                }
                assert_holds(receive, &sent);
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|n| drop(scope.spawn(move || work(n)))));
    }
}

#[test]
fn data_changes_path_every_burst_and_the_paths_statistics_add_up() {
    let ends = Ends::new(builder(json!({ "mtu": 1408, "lb": "oblivious" })));
    assert_eq!(ends.engines[0].description().transport.as_ref().unwrap().burst, Some(45));
    ends.near.watch();
    ends.exchange(&[30_000_000]);
    let (paths, statistics) = (ends.near.path_stats(), ends.engines[0].statistics());
    let resent = statistics.transport.retransmits * 1408;
    let bytes: u64 = paths.iter().map(|path| path.bytes).sum();
    assert!((30_000_000..=30_000_000 + resent).contains(&bytes), "{bytes}");
    assert!(paths.len() == 16 && paths.iter().all(|path| path.mean_rtt().is_some()));
    assert!(statistics.sent_bursts < statistics.sent_packets / 4, "{statistics:?}");
    assert_eq!((statistics.malformed, statistics.fast_path_share()), (0, 1.0));
}

#[test]
fn engines_take_the_first_free_ports_and_say_what_they_run() {
    let Some(namespace) = spraynet_tests::Namespace::new() else { return };
    namespace.enter(|| {
        let table = json!({ "interfaces": "lo", "engines": 2, "ports": "7000-7002" });
        let settings: Settings = serde_json::from_value(table).unwrap();
        let open = || builder(json!({ "lb": "ecmp" })).datapath(&settings).open_all();
        let engines: [Engine; 2] = open().unwrap().remove(0).try_into().unwrap();
        let expected = "udp on lo (127.0.0.1:7001), lb ecmp, cc ebb, 16 paths, mtu 64000";
        assert_eq!(engines[1].to_string(), expected);
        let error = open().unwrap_err().to_string();
        assert!(error.contains("7000-7002") && error.contains("choose other ports"), "{error}");
        Ends::between(engines).exchange(&[1_000_000]);
    });
}

#[test]
fn a_wrong_setting_names_its_key_and_the_cure() {
    let error = |builder: spraynet_datapath::Builder| builder.open().unwrap_err().to_string();
    let wrong_policy = error(builder(json!({})).balancer("rep"));
    assert!(wrong_policy.starts_with("transport.lb") && wrong_policy.contains("`reps`"));
    assert!(error(builder(json!({})).interface("nothing")).starts_with("datapath.interfaces"));
    if !cfg!(feature = "xdp") {
        assert!(error(builder(json!({})).io(Io::Xdp)).contains("--features xdp"));
    }
}
