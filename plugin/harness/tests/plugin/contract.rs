//! What NCCL relies on.

use crate::job::{ABIS, Rank, run};

#[test]
fn many_connects_and_accepts_under_loss_and_none_blocks() {
    Rank::new().faults("loss=0.1").passes("crowd");
}

#[test]
fn messages_arrive_with_their_true_sizes_empty_ones_too() {
    for log in Rank::new().passes("stream") {
        log.has_no_warning();
    }
}

#[test]
fn messages_survive_loss_duplicates_reordering_and_dying_paths() {
    let faults = "loss=0.02, duplication=0.02, reordering=0.02, dead_paths=0.1, dead_after=10ms";
    for log in Rank::new().config("transport.mtu = 4096").faults(faults).passes("stream") {
        log.says(&["WARN NET/spraynet: SPRAYNET_TEST_FAULTS=loss", "udp with injected faults"]);
    }
}

#[test]
fn the_tcp_baseline_carries_the_same_messages() {
    for scenario in ["stream", "full-queues"] {
        Rank::new().with("SPRAYNET_IO", "tcp").passes(scenario)[0].says(&["tcp on lo"]);
    }
}

#[test]
fn communicators_share_the_engines_from_their_own_threads() {
    let logs = Rank::new().config("datapath.engines = 3").passes("communicators");
    for log in &logs {
        log.says(&["engines 3", "threads of the plugin: 3"]).has_no_warning();
    }
    assert_eq!(logs[1].0.matches("ABI v11").count(), 1, "{}", logs[1].0);
}

#[test]
fn a_full_queue_gives_a_null_request() {
    Rank::new().passes("full-queues");
}

#[test]
fn a_receive_smaller_than_its_message_is_an_error_that_is_logged_once() {
    let rank = Rank::new();
    for log in ABIS.map(|abi| run([&rank, &rank], abi, "short-receive")).as_flattened() {
        assert_eq!(log.0.matches("longer than the buffer").count(), 1, "{}", log.0);
    }
}

#[test]
fn misuse_is_refused_with_its_cause() {
    for log in Rank::new().passes("misuse") {
        log.says(&["no device -1", "does not run spraynet", "host memory", "one way", "1 GiB"]);
    }
}

#[test]
fn a_sender_may_close_and_exit_as_soon_as_it_is_done() {
    Rank::new().passes("hasty-sender");
    Rank::new().faults("loss=0.05").passes("hasty-sender");
}

#[test]
fn an_exit_straight_after_the_last_receive_repeats_a_lost_ack() {
    let sender = Rank::new().config("transport.min_rto = '2ms'");
    let receiver = sender.clone().faults("loss=0.2");
    // That ACK is lost in one run of five.
    for abi in ABIS.repeat(12) {
        run([&sender, &receiver], abi, "exit-after-receive");
    }
}

#[test]
fn the_ack_has_left_when_a_receive_is_reported() {
    Rank::new().passes("vanish-after-receive");
}

#[test]
fn an_exit_delivers_what_is_being_sent() {
    let receiver = Rank::new().config("[transport]\nmin_rto = '2ms'\nmtu = 1024");
    for abi in ABIS {
        run([&receiver.clone().faults("loss=0.05"), &receiver], abi, "exit-while-sending");
    }
}

#[test]
fn the_exit_of_a_forked_child_harms_nothing() {
    Rank::new().passes("fork");
}

#[test]
fn an_abort_never_touches_freed_buffers_and_tells_the_peer() {
    let rank = Rank::new();
    for abi in ABIS {
        let [aborted, peer] = run([&rank, &rank], abi, "abort");
        aborted.has_no_warning();
        peer.says(&["the peer closed the connection"]);
    }
}

#[test]
fn finalize_clears_what_an_abort_while_connecting_leaves() {
    run([&Rank::new(), &Rank::new()], "v11", "abort-while-connecting");
}

#[test]
fn a_killed_peer_gives_a_remote_error() {
    let rank = Rank::new().config("transport.peer_timeout = '2s'");
    for abi in ABIS {
        run([&rank, &rank.clone().expect_killed()], abi, "killed")[0].says(&["silent for 2s"]);
    }
}

#[test]
fn a_goodbye_to_a_dead_peer_holds_up_no_other_communicator() {
    // Goodbyes are repeated at intervals that grow from `min_rto`.
    let rank = Rank::new().config("transport = { min_rto = '250ms', peer_timeout = '2s' }");
    for abi in ABIS {
        run([&rank, &rank.clone().expect_killed()], abi, "begin-while-closing");
    }
}

#[test]
fn a_hundred_rounds_leak_no_thread_or_descriptor() {
    for log in Rank::new().config("datapath.engines = 2").passes("rounds") {
        log.has_no_warning();
    }
}
