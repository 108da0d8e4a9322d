//! What a rank does and asserts. Each scenario is given its rank, 0 or 1.

mod endings;
mod messages;
mod setup;

use crate::comm::{Comm, connect_both};
use crate::nccl::Net;
use crate::process::on_thread;

pub(crate) fn run(scenario: &str, rank: usize) {
    match scenario {
        "describe" => setup::describe(),
        "crowd" => setup::crowd(rank),
        "every-device" => setup::every_device(),
        "refused" => setup::refused(),
        "misuse" => setup::misuse(),
        "stream" => messages::stream(),
        "communicators" => messages::communicators(),
        "full-queues" => with_comms(rank, messages::full_queues),
        "short-receive" => with_comms(rank, messages::short_receive),
        "panic" => with_comms(rank, messages::panic),
        "fork" => with_comms(rank, endings::fork),
        "hasty-sender" => endings::hasty_sender(rank),
        "exit-after-receive" => endings::exit_after_receive(rank, libc::exit),
        "vanish-after-receive" => endings::exit_after_receive(rank, libc::_exit),
        "exit-while-sending" => endings::exit_while_sending(rank),
        "abort" => endings::abort(rank),
        "abort-while-connecting" => endings::abort_while_connecting(),
        "killed" => with_comms(rank, endings::killed),
        "begin-while-closing" => endings::begin_while_closing(rank),
        "rounds" => endings::rounds(),
        _ => panic!("no scenario is called {scenario}"),
    }
}

/// The whole life of a communicator. `work` gets the comm that sends and the one that receives, on
/// the progress thread.
fn with_comms(rank: usize, work: impl FnOnce(usize, &Comm, &Comm) + Send) {
    let net = Net::open().unwrap();
    let (out, into) = connect_both(&net, 0);
    on_thread(|| work(rank, &out, &into));
    out.close();
    into.close();
    net.close();
}
