//! What has been measured so far, and how it becomes a record.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use spraynet_datapath::{Connection, Description, Engine, Io, Statistics};
use spraynet_files::results::{self, Counters, Datapath, Process, Record, Status, Summary};
use spraynet_transport::{Choice, PathHistory};

use super::{CAP, Identity};

const FIRST_BIN: Duration = Duration::from_millis(10);
const MOST_PROBLEMS: usize = 100;

#[derive(Default)]
pub(super) struct Ledger {
    /// The open ones, by device.
    pub(super) engines: BTreeMap<usize, Vec<Engine>>,
    /// Of the first engine of each interface that has been open.
    descriptions: BTreeMap<String, Description>,
    /// Of the engines that have been closed.
    closed: Statistics,
    /// By number.
    watched: BTreeMap<u64, Watched>,
    /// How many connections have sent.
    senders: u64,
    problems: Vec<String>,
}

struct Watched {
    /// `None` once it is closed.
    connection: Option<Arc<Connection>>,
    dst: Option<u32>,
    peer: String,
    history: PathHistory,
}

impl Watched {
    fn read(&mut self, now: Duration) {
        if let Some(connection) = &self.connection {
            connection.read_into(&mut self.history, now);
        }
    }
}

impl Ledger {
    pub(super) fn open_device(&mut self, number: usize, engines: &[Engine]) {
        let description = engines[0].description();
        self.descriptions.insert(description.interface.name.clone(), description.clone());
        self.engines.insert(number, engines.to_vec());
    }

    pub(super) fn close_device(&mut self, number: usize) {
        let engines = self.engines.remove(&number).unwrap_or_default();
        engines.iter().for_each(|engine| self.closed += engine.statistics());
    }

    /// Numbers a connection that is about to send, and watches it if fewer than `cap` are watched
    /// or a closed one can make room: the one that sent least.
    pub(super) fn watch(
        &mut self,
        connection: &Arc<Connection>,
        peer: &Identity,
        cap: usize,
        now: Duration,
    ) -> u64 {
        let number = self.senders;
        self.senders += 1;
        if self.watched.len() >= cap {
            let closed = self.watched.iter().filter(|(_, it)| it.connection.is_none());
            let sent =
                |it: &Watched| it.history.totals().iter().map(|path| path.bytes).sum::<u64>();
            let Some((&least, _)) = closed.min_by_key(|(_, it)| sent(it)) else { return number };
            self.watched.remove(&least);
        }
        connection.watch();
        let watched = Watched {
            connection: Some(connection.clone()),
            dst: peer.rank,
            peer: format!("{peer} at {}", connection.peer().ip()),
            history: PathHistory::new(FIRST_BIN, now),
        };
        self.watched.insert(number, watched);
        number
    }

    pub(super) fn close_connection(&mut self, number: u64, now: Duration) {
        if let Some(watched) = self.watched.get_mut(&number) {
            watched.read(now);
            watched.connection = None;
        }
    }

    pub(super) fn add_problem(&mut self, problem: String) {
        self.problems.extend((self.problems.len() < MOST_PROBLEMS).then_some(problem));
    }

    /// Takes the readings that are due, and says when the next one is.
    pub(super) fn read_due(&mut self, now: Duration) -> Option<Duration> {
        let open = self.watched.values_mut().filter(|it| it.connection.is_some());
        let next = |watched: &mut Watched| {
            if watched.history.due() <= now {
                watched.read(now);
            }
            watched.history.due()
        };
        open.map(next).min()
    }

    pub(super) fn record(&mut self, mut process: Process, now: Duration) -> Record {
        let mut all = self.closed;
        self.engines.values().flatten().for_each(|engine| all += engine.statistics());
        let connections = self.watched.iter_mut().map(|(&number, watched)| {
            watched.read(now);
            let Watched { dst, peer, history, .. } = &*watched;
            let measured = results::Connection::measured(history.totals(), history);
            results::Connection {
                number,
                src: process.rank,
                dst: *dst,
                peer: peer.clone(),
                ..measured
            }
        });
        let connections: Vec<_> = connections.collect();
        process.interfaces = self.descriptions.keys().cloned().collect();
        (process.sent_bytes, process.received_bytes) = (all.sent_bytes, all.received_bytes);
        process.quarantines = all.transport.quarantines;
        process.connections_omitted = self.senders - connections.len() as u64;

        let first = self.descriptions.values().next();
        let (io, transport) = (first.map(|it| it.io), first.and_then(|it| it.transport.as_ref()));
        let name =
            |policy: Option<&Choice>| policy.map_or(Io::Tcp.to_string(), |it| it.name.clone());
        let warnings = [
            (process.connections_omitted > 0).then(|| format!(
                "the tables of paths have {} of the {} connections that sent; raise {CAP} for more",
                connections.len(), self.senders
            )),
            (io == Some(Io::Tcp)).then(|| "the kernel's TCP has no paths, and its packets are not counted".into()),
        ];
        let modes: BTreeSet<_> = self.descriptions.values().map(|it| it.mode.clone()).collect();
        let summary = Summary {
            backend: "nccl".to_owned(),
            lb: name(transport.and_then(|it| it.lb.as_ref())),
            cc: name(transport.and_then(|it| it.cc.as_ref())),
            credit: transport.iter().flat_map(|it| &it.credit).map(|it| &*it.name).collect(),
            status: match (self.problems.is_empty(), process.is_running) {
                (false, _) => Status::Failed,
                (true, true) => Status::Partial,
                (true, false) => Status::Ok,
            },
            problems: self.problems.clone(),
            warnings: warnings.into_iter().flatten().collect(),
            elapsed_us: now.as_micros() as f64,
            counters: Counters {
                drops: all.dropped + all.unsent,
                marks: all.marked,
                ..Counters::of_transport(all.transport)
            },
            datapath: Some(Datapath {
                modes: modes.into_iter().collect(),
                fast_path_share: (io == Some(Io::Xdp)).then(|| all.fast_path_share()),
                host_drops: all.dropped + all.unsent,
                ..Datapath::default()
            }),
            process: Some(process),
            ..Summary::default()
        };
        let config = serde_json::json!({ "transport": transport, "datapath": { "io": io } });
        Record { summary, config, connections, ..Record::default() }
    }
}
