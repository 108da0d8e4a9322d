//! A recording is a list of steps: the time since the last, an input, and the decision it drew.
//!
//! Their encoding follows the order of these variants and fields, and the wire format. Any change
//! to those is a new version of the file.

use std::fmt;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use spraynet_transport::packet::{Body, Packet};
use spraynet_transport::{Event, Placement, Transmit, wire};

/// A call that can change the core.
#[derive(Debug, Deserialize, Serialize)]
pub(super) enum Input {
    Listen {
        key: u64,
    },
    StopListening {
        key: u64,
    },
    Connect {
        to: SocketAddr,
        key: u64,
    },
    Send {
        connection: u64,
        token: u64,
        len: u64,
    },
    Receive {
        connection: u64,
        token: u64,
        capacity: u64,
    },
    Close {
        connection: u64,
    },
    Abort {
        connection: u64,
    },
    Packet {
        from: SocketAddr,
        packet: Encoded,
        waited_picos: u64,
        marks: u8,
    },
    Timeout,
    Transmit,
    Sequels {
        most: u32,
    },
    Event,
    /// Not a call: the recording has reached its cap.
    Cap,
}

/// A packet's header, and only the length of its payload.
#[derive(Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) struct Encoded {
    header: Vec<u8>,
    payload: u16,
}

impl Encoded {
    pub(super) fn of(packet: &Packet) -> Self {
        let mut header = vec![0; wire::header_len(packet) as usize];
        wire::encode(packet, &mut header);
        Self { header, payload: if let Body::Data(data) = packet.body { data.len } else { 0 } }
    }

    pub(super) fn decode(&self) -> Option<Packet> {
        let mut packet = Packet::default();
        wire::decode(&self.header, &mut packet).ok()?;
        if let Body::Data(data) = &mut packet.body {
            data.len = self.payload;
        }
        Some(packet)
    }
}

/// What the core answered.
#[derive(Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum Decision {
    Nothing,
    Opened { connection: u64 },
    Refused,
    Matched { message: u32 },
    Posted { token: u64, offset: u64 },
    Staged { message: u32, offset: u64 },
    Sent { to: SocketAddr, packet: Encoded, payload: Option<(u64, u64)>, continues: bool },
    Sequels { count: u32, last: Encoded },
    Told { news: News, connection: u64, token: u64, is_ok: bool },
}

/// The kinds of [`Event`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum News {
    Connected,
    Accepted,
    Sent,
    Received,
    Failed,
    Closed,
}

impl Decision {
    pub(super) fn of_send<E>(result: &Result<(), E>) -> Self {
        if result.is_ok() { Self::Nothing } else { Self::Refused }
    }

    pub(super) fn of_receive<E>(result: &Result<u32, E>) -> Self {
        result.as_ref().map_or(Self::Refused, |&message| Self::Matched { message })
    }

    pub(super) fn of_placement(placement: &Option<Placement>) -> Self {
        match *placement {
            Some(Placement::Posted { token, offset }) => Self::Posted { token, offset },
            Some(Placement::Staged { message, offset }) => Self::Staged { message, offset },
            None => Self::Nothing,
        }
    }

    pub(super) fn of_transmit(transmit: &Option<Transmit<SocketAddr>>, packet: &Packet) -> Self {
        transmit.map_or(Self::Nothing, |Transmit { to, payload, continues, .. }| {
            // A link-local address's scope is not encoded.
            let to = SocketAddr::new(to.ip(), to.port());
            Self::Sent { to, packet: Encoded::of(packet), payload, continues }
        })
    }

    pub(super) fn of_sequels(count: u32, last: &Packet) -> Self {
        if count == 0 { Self::Nothing } else { Self::Sequels { count, last: Encoded::of(last) } }
    }

    pub(super) fn of_event(event: &Option<Event>) -> Self {
        let (news, connection, token, is_ok) = match *event {
            None => return Self::Nothing,
            Some(Event::Connected { connection }) => (News::Connected, connection, 0, true),
            Some(Event::Accepted { connection, .. }) => (News::Accepted, connection, 0, true),
            Some(Event::Sent { connection, token, result }) => {
                (News::Sent, connection, token, result.is_ok())
            }
            Some(Event::Received { connection, token, result }) => {
                (News::Received, connection, token, result.is_ok())
            }
            Some(Event::Failed { connection, .. }) => (News::Failed, connection, 0, false),
            Some(Event::Closed { connection }) => (News::Closed, connection, 0, true),
        };
        Self::Told { news, connection: connection.0, token, is_ok }
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Listen { .. } | Self::StopListening { .. } => f.write_str("a listener changed"),
            Self::Connect { to, .. } => write!(f, "it was to connect to {to}"),
            Self::Send { len, .. } => write!(f, "it was given a message of {len} bytes"),
            Self::Receive { capacity, .. } => {
                write!(f, "it was given a buffer of {capacity} bytes")
            }
            Self::Close { .. } | Self::Abort { .. } => f.write_str("it was to close a connection"),
            Self::Packet { from, packet, .. } => write!(f, "{packet:#} came from {}", from.ip()),
            Self::Timeout => f.write_str("a timer was due"),
            Self::Transmit => f.write_str("the link had room for a packet"),
            Self::Sequels { most } => write!(f, "a burst had room for {most} more packets"),
            Self::Event => f.write_str("it was asked what has finished"),
            Self::Cap => f.write_str("the recording reached its cap"),
        }
    }
}

/// The alternate form is shorter, and may be the same for packets that differ.
impl fmt::Display for Encoded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(packet) = self.decode() else { return f.write_str("a malformed packet") };
        match packet.body {
            _ if !f.alternate() => return write!(f, "{packet:?}"),
            Body::Data(data) => {
                write!(f, "data packet {}", data.sequence)?;
                f.write_str(if data.attempt > 0 { " again" } else { "" })?;
                f.write_str(if data.urgent { " (asking for an ACK at once)" } else { "" })
            }
            Body::Ack(ack) => write!(f, "an ACK up to {} with credit {}", ack.end, ack.credit),
            Body::Probe(_) => f.write_str("a probe"),
            Body::Connect(_) | Body::Accept(_) | Body::Refuse(_) => f.write_str("a handshake"),
            Body::Close(_) | Body::Closed => f.write_str("a close"),
        }?;
        write!(f, " on path {}", packet.path.0)
    }
}

/// The alternate form is that of its packet.
impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => f.write_str("did nothing"),
            Self::Opened { connection } => write!(f, "chose the connection id {connection:#x}"),
            Self::Refused => f.write_str("refused it"),
            Self::Matched { message } => write!(f, "matched it with message {message}"),
            Self::Posted { token, offset } => write!(f, "put it at {offset} in buffer {token}"),
            Self::Staged { message, offset } => {
                write!(f, "kept it aside for {offset} in message {message}")
            }
            Self::Sent { to, packet, continues, .. } => {
                f.write_str("sent ")?;
                packet.fmt(f)?;
                write!(f, " to {to}{}", if *continues { ", with more to follow" } else { "" })
            }
            Self::Sequels { count, last } => {
                write!(f, "sent {count} more, up to ")?;
                last.fmt(f)
            }
            Self::Told { news, connection, token, is_ok } => {
                let how = if *is_ok { "has finished" } else { "has failed" };
                match news {
                    News::Sent => write!(f, "said that send {token} {how}"),
                    News::Received => write!(f, "said that receive {token} {how}"),
                    News::Connected | News::Accepted => write!(f, "opened {connection:#x}"),
                    News::Failed => write!(f, "gave up {connection:#x}"),
                    News::Closed => write!(f, "closed {connection:#x}"),
                }
            }
        }
    }
}
