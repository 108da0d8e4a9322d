//! Settings checked against a registry and a network, with every default worked out.

use std::fmt::Display;
use std::ops::RangeInclusive;

use crate::packet::{ConnectionId, MAX_FATES, MAX_SPAN, TELEMETRY_BYTES, Terms};
use crate::policy::{Configured, Signal};
use crate::receiver::Intake;
use crate::registry::Kind;
use crate::settings::{MAX_PAYLOAD, PAYLOAD_STEP};
use crate::units::{Bytes, Duration};
use crate::{Choice, Network, Recovery, Registry, Rng, Settings, SettingsError, wire};

const MAX_PATHS: u32 = 16_384;
const DEFAULT_ACK_EVERY: u32 = 4;
/// As in UCCL over AF_XDP.
const DEFAULT_DUPLICATE_ACKS: u32 = 10;
/// As in UCX.
pub(crate) const DEFAULT_RNR_DELAY: Duration = Duration::from_millis(1);
/// A default burst takes no longer than this on the host's link, or spraying would be too coarse.
const MAX_BURST_TIME: Duration = Duration::from_micros(200);
const MAX_STAGING: Bytes = Bytes(1 << 30);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_secs(86_400);

/// All that connections with the same settings share. It never changes.
pub struct Profile {
    pub(crate) network: Network,
    /// What a data packet has on the wire besides payload.
    pub(crate) data_overhead: u32,
    pub(crate) payload: u16,
    pub(crate) paths: u16,
    pub(crate) burst: u16,
    /// Whether `burst` is only the longest, and the fabric's speed decides below that.
    pub(crate) shortens_bursts: bool,
    pub(crate) ack_every: usize,
    pub(crate) min_rto: Duration,
    pub(crate) peer_timeout: Duration,
    pub(crate) quarantine: bool,
    pub(crate) telemetry: bool,
    pub(crate) recovery: Recovery,
    pub(crate) duplicate_acks: u32,
    pub(crate) data_note_bytes: [u8; 2],
    pub(crate) ack_note_bytes: [u8; 2],
    pub(crate) staging_packets: u32,
    pub(crate) balancer: Configured,
    pub(crate) control: Configured,
    pub(crate) credit: Option<Configured>,
    settings: Settings,
}

impl Profile {
    /// Checks `settings`, and refuses policies whose needs `network` does not meet.
    pub fn new(
        settings: &Settings,
        registry: &Registry,
        network: Network,
    ) -> Result<Self, SettingsError> {
        let balancer = registry.configure(Kind::Balancer, settings.lb.as_ref(), &network)?;
        let control = registry.configure(Kind::Control, settings.cc.as_ref(), &network)?;
        let credit = match &settings.credit {
            Some(choice) if !choice.name.eq_ignore_ascii_case(Choice::NO_CREDIT) => {
                Some(registry.configure(Kind::Credit, Some(choice), &network)?)
            }
            Some(choice) if !choice.parameters.is_empty() => {
                return Err(SettingsError::new("credit", "`none` takes no parameters"));
            }
            _ => None,
        };

        let payload = settings.payload();
        if let Some(mtu) = settings.mtu {
            check("mtu", mtu, Bytes(PAYLOAD_STEP.into())..=Bytes(MAX_PAYLOAD.into()))?;
        }
        check("paths", settings.paths, 1..=MAX_PATHS)?;
        // A packet that is only slow can wait in a full queue at each of up to six hops.
        let slowest = network.base_rtt + network.queue_time * 6 + network.hosts.jitter;
        let slowest = slowest.max(network.pause_time.unwrap_or_default().min(MAX_TIMEOUT / 64));
        let min_rto = settings.min_rto.unwrap_or(slowest);
        check("min_rto", min_rto, Duration::from_nanos(1)..=MAX_TIMEOUT / 4)?;
        let least_patience = min_rto.max(network.base_rtt) * 4;
        let patience = (least_patience * 16).clamp(DEFAULT_TIMEOUT, MAX_TIMEOUT);
        let peer_timeout = settings.peer_timeout.unwrap_or(patience);
        check("peer_timeout", peer_timeout, least_patience..=MAX_TIMEOUT)?;
        // Until its first ACK a sender cannot know what is posted, so this must outlast a window.
        let bdp = network.rate.bytes_in(network.base_rtt + network.hosts.delay);
        let enough = Bytes(bdp.saturating_mul(4).clamp(1 << 20, MAX_STAGING.0));
        let staging = settings.staging.unwrap_or(enough);
        check("staging", staging, Bytes(payload.into())..=MAX_STAGING)?;

        let data_note_bytes = [&balancer, &control].map(|policy| policy.definition.data_note_bytes);
        let credit_bytes = if credit.is_some() { wire::CREDIT } else { 0 };
        let telemetry = [&balancer, &control]
            .iter()
            .any(|policy| policy.definition.description.needs.contains(&Signal::Telemetry));
        let extensions = credit_bytes
            + u32::from(data_note_bytes[0] + data_note_bytes[1])
            + u32::from(telemetry) * TELEMETRY_BYTES;
        let packets_in = |sends: u64| {
            let bytes = sends * u64::from(network.hosts.send_bytes);
            let bytes = bytes.min(network.rate.bytes_in(MAX_BURST_TIME)) as u32;
            (bytes / (wire::DATA_HEADER + extensions + payload)).clamp(1, MAX_FATES as u32)
        };
        let burst = settings.burst.unwrap_or(packets_in(1));
        // An ACK costs both hosts a fair part of what a burst does.
        let batch = packets_in(2);
        check("burst", burst, 1..=1024)?;
        // An ACK has room for one packet's records.
        let ack_every =
            settings.ack_every.unwrap_or(if telemetry { 1 } else { batch.max(DEFAULT_ACK_EVERY) });
        check("ack_every", ack_every, 1..=MAX_FATES as u32)?;
        let counts_duplicates = settings.recovery == Recovery::DuplicateAcks;
        if settings.duplicate_acks.is_some() && !counts_duplicates {
            let message = "it has no effect here; remove it, or set recovery = \"duplicate-acks\"";
            return Err(SettingsError::new("duplicate_acks", message));
        }
        let duplicate_acks = settings.duplicate_acks.unwrap_or(DEFAULT_DUPLICATE_ACKS);
        check("duplicate_acks", duplicate_acks, 1..=MAX_SPAN as u32)?;
        let rnr_delay = rnr_delay(settings, peer_timeout)?;
        let choice = |policy: &Configured| Choice {
            name: policy.definition.description.name.to_owned(),
            parameters: policy.parameters.clone(),
        };
        Ok(Self {
            settings: Settings {
                lb: Some(choice(&balancer)),
                cc: Some(choice(&control)),
                credit: Some(credit.as_ref().map_or(Choice::named(Choice::NO_CREDIT), choice)),
                mtu: Some(Bytes(payload.into())),
                burst: Some(burst),
                ack_every: Some(ack_every),
                duplicate_acks: counts_duplicates.then_some(duplicate_acks),
                min_rto: Some(min_rto),
                staging: Some(staging),
                peer_timeout: Some(peer_timeout),
                rnr_delay,
                ..settings.clone()
            },
            network,
            data_overhead: network.overhead + wire::DATA_HEADER + extensions,
            payload: payload as u16,
            paths: settings.paths as u16,
            burst: burst as u16,
            shortens_bursts: settings.burst.is_none() && burst > 1,
            ack_every: ack_every as usize,
            min_rto,
            peer_timeout,
            quarantine: settings.quarantine,
            telemetry,
            recovery: settings.recovery,
            duplicate_acks,
            data_note_bytes,
            ack_note_bytes: [&balancer, &control].map(|policy| policy.definition.ack_note_bytes),
            staging_packets: (staging.0 / u64::from(payload)).min(MAX_SPAN) as u32,
            balancer,
            control,
            credit,
        })
    }

    /// The settings with every default filled in.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The one that it was made for.
    pub fn network(&self) -> Network {
        self.network
    }

    /// What a data packet has on the wire besides payload.
    pub fn data_overhead(&self) -> u32 {
        self.data_overhead
    }

    /// Whether its data packets ask the switches for records.
    pub fn uses_telemetry(&self) -> bool {
        self.telemetry
    }

    /// The wire size of an ACK for one packet.
    pub fn least_ack_bytes(&self) -> u32 {
        let notes = u32::from(self.ack_note_bytes[0] + self.ack_note_bytes[1]);
        self.network.overhead
            + wire::ACK_HEADER
            + wire::FATE
            + notes
            + u32::from(self.telemetry) * TELEMETRY_BYTES
    }

    /// The longest wait between two tries, so that many fit before the peer is given up.
    pub(crate) fn max_backoff(&self) -> Duration {
        self.peer_timeout / 16
    }

    /// `base`, doubled for each of `tries`, up to that longest wait.
    pub(crate) fn back_off(&self, base: Duration, tries: u8) -> Duration {
        (base * (1 << tries.min(62))).min(self.max_backoff().max(base))
    }

    pub(crate) fn terms(&self, source: ConnectionId) -> Terms {
        let policies = [Some(&self.balancer), Some(&self.control), self.credit.as_ref()];
        Terms {
            source,
            payload: self.payload,
            staging: self.staging_packets,
            policies: policies.map(|policy| policy.map_or(0, fingerprint)),
            window: self.network.hosts.receive_bytes.map_or(0, |all| Intake::default().window(all)),
            ..Terms::default()
        }
    }
}

/// `None` if receivers are always ready.
fn rnr_delay(
    settings: &Settings,
    peer_timeout: Duration,
) -> Result<Option<Duration>, SettingsError> {
    let idle = |key, cure| {
        Err(SettingsError::new(key, format!("it has no effect here; remove it, or set {cure}")))
    };
    match (settings.receive_queue, settings.rnr_delay) {
        (None, None) => Ok(None),
        (None, Some(_)) => idle("rnr_delay", "receive_queue"),
        _ if settings.recovery != Recovery::GoBackN => {
            idle("receive_queue", "recovery = \"go-back-n\"")
        }
        (Some(_), delay) => {
            let delay = delay.unwrap_or(DEFAULT_RNR_DELAY.min(peer_timeout / 4));
            check("rnr_delay", delay, Duration::from_nanos(1)..=peer_timeout / 4)?;
            Ok(Some(delay))
        }
    }
}

/// 0 for a policy that lives at the sender alone, so that peers may differ in it.
fn fingerprint(policy: &Configured) -> u32 {
    let definition = &policy.definition;
    if definition.observer.is_none() && definition.description.kind != Kind::Credit {
        return 0;
    }
    let widths = [definition.data_note_bytes, definition.ack_note_bytes];
    let bytes = definition.description.name.bytes().chain(widths);
    bytes.fold(Rng::new(0), |hash, byte| hash.derive(byte.into())).next_u64() as u32 | 1
}

fn check<T: PartialOrd + Display>(
    key: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), SettingsError> {
    if range.contains(&value) {
        return Ok(());
    }
    let (low, high) = range.into_inner();
    Err(SettingsError::new(key, format!("{value} is out of range; expected {low} to {high}")))
}
