//! What a back end knows about the network under the transport.

use serde::{Deserialize, Serialize};

use crate::policy::Signal;
use crate::units::{Duration, Rate};

/// What a back end knows about its network. Defaults of the core and of policies scale from it.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Network {
    /// The speed of a host's link.
    pub rate: Rate,
    /// The round trip of a full packet and its ACK on the longest idle path.
    pub base_rtt: Duration,
    /// How long the slowest switch queue takes to drain when full.
    pub queue_time: Duration,
    /// What the hosts add.
    pub hosts: Hosts,
    /// Bytes that the layers below add to each packet.
    pub overhead: u32,
    /// Switches mark packets when queues build.
    pub ecn: bool,
    /// Switches cut packets to their header instead of dropping them.
    pub trimming: bool,
    /// If switches pause their neighbours instead of dropping, how long that can hold a packet.
    pub pause_time: Option<Duration>,
    /// Switches spread the packets of one path over several routes.
    pub reorders: bool,
    /// Switches write a record into each packet that asks for it.
    pub telemetry: bool,
}

/// How real hosts differ from simulated ones.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Hosts {
    /// How long a packet and its ACK usually wait in the two hosts. Delay samples leave this out,
    /// but a window must cover it.
    pub delay: Duration,
    /// How late a host may be in answering.
    pub jitter: Duration,
    /// Bytes of packets on one path that cost about as much to send as one does. 0 if each packet
    /// costs the same.
    pub send_bytes: u32,
    /// Bytes that can arrive at this host, unread, without any being dropped.
    pub receive_bytes: Option<u64>,
    /// How many endpoints receive from this host's link, each unaware of the others.
    pub endpoints: u32,
}

impl Hosts {
    /// Hosts that take no time and hold any amount, as simulated ones do.
    pub const IDEAL: Self = Self {
        delay: Duration::ZERO,
        jitter: Duration::ZERO,
        send_bytes: 0,
        receive_bytes: None,
        endpoints: 1,
    };
}

impl Network {
    /// The headers of Ethernet, IPv4 and UDP.
    pub const IPV4_OVERHEAD: u32 = 14 + 20 + 8;

    pub(crate) fn provides(&self, signal: Signal) -> bool {
        match signal {
            Signal::Ecn => self.ecn,
            Signal::Trimming => self.trimming,
            Signal::Telemetry => self.telemetry,
        }
    }
}
