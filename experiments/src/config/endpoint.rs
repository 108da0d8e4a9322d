//! `[transport]` and `[datapath]` alone, for the commands that run no experiment.

use std::path::PathBuf;

use clap::Args;
use serde::{Deserialize, Serialize};
use spraynet_files::config::endpoint::{self, TABLES, is_ours};
use spraynet_files::config::{Assignment, Key, Node, Problem};
use spraynet_transport::units::{Duration, Rate};
use spraynet_transport::{Hosts, Network, Profile, Registry};

/// The flags that give the two tables. Later ones win: the config, `--set`, the others.
#[derive(Args)]
#[command(next_help_heading = "Transport and datapath")]
pub(crate) struct EndpointOptions {
    /// Take [transport] and [datapath] from this config
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Change a key of those tables, as in --set transport.burst=8
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// What carries the packets: udp, xdp, or the kernel's tcp as a baseline [default: udp]
    #[arg(long)]
    io: Option<String>,
    /// The interface, in the syntax of NCCL_SOCKET_IFNAME
    #[arg(long, short, value_name = "NAME")]
    interface: Option<String>,
    /// The load balancer
    #[arg(long, value_name = "NAME")]
    lb: Option<String>,
    /// The congestion control
    #[arg(long, value_name = "NAME")]
    cc: Option<String>,
    /// Payload per packet [default: the most that the interface carries]
    #[arg(long, value_name = "SIZE")]
    mtu: Option<String>,
    /// Engines on the interface [default: 1]
    #[arg(long, value_name = "N")]
    engines: Option<String>,
    /// The ports that engines receive on, as in 20000-20015 [default: any]
    #[arg(long, value_name = "PORTS")]
    data_ports: Option<String>,
}

/// The two tables.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Tables {
    pub(crate) transport: spraynet_transport::Settings,
    pub(crate) datapath: spraynet_datapath::Settings,
}

/// The two tables, and where each key was written.
pub(crate) struct Endpoint {
    pub(crate) tables: Tables,
    tree: Node,
}

impl EndpointOptions {
    pub(crate) fn read(&self) -> Result<Endpoint, Problem> {
        let cure = |key: &Key| format!("choose one: --set {key}=VALUE");
        let tree = endpoint::load(self.config.as_deref(), &self.assignments()?, cure)?;
        let endpoint = Endpoint { tables: tree.read()?, tree };
        endpoint.tables.datapath.check().map_err(|error| endpoint.blame(&error))?;
        Ok(endpoint)
    }

    fn assignments(&self) -> Result<Vec<Assignment>, Problem> {
        let mut assignments = Vec::new();
        for set in &self.set {
            let assignment = Assignment::parse("--set", set)?;
            if !is_ours(&assignment.key) {
                let cause = format!("`{}` has no effect on this command", assignment.key);
                let problem = Problem::new(cause).at(&assignment.place);
                return Err(problem.cure("name a key of `transport` or `datapath`"));
            }
            assignments.push(assignment);
        }
        for (flag, key, value) in [
            ("--io", "datapath.io", &self.io),
            ("--interface", "datapath.interfaces", &self.interface),
            ("--lb", "transport.lb", &self.lb),
            ("--cc", "transport.cc", &self.cc),
            ("--mtu", "transport.mtu", &self.mtu),
            ("--engines", "datapath.engines", &self.engines),
            ("--data-ports", "datapath.ports", &self.data_ports),
        ] {
            let Some(value) = value else { continue };
            if value.trim().is_empty() {
                return Err(Problem::new(format!("{flag} needs a value")));
            }
            assignments.push(Assignment::named(&format!("{flag} {value}"), key, value)?);
        }
        Ok(assignments)
    }
}

impl Endpoint {
    /// Refuses what no interface could run, before anything is opened or any peer is called.
    pub(crate) fn check_policies(&self, registry: &Registry) -> Result<(), Problem> {
        let quickest = Network {
            rate: Rate::from_gbps(100),
            base_rtt: Duration::from_micros(1),
            queue_time: Duration::from_micros(1),
            hosts: Hosts::IDEAL,
            overhead: Network::IPV4_OVERHEAD,
            ecn: true,
            trimming: false,
            telemetry: false,
            pause_time: None,
            reorders: false,
        };
        let profile = Profile::new(&self.tables.transport, registry, quickest);
        profile.map(drop).map_err(|error| self.blame(&error.into()))
    }

    /// The error, at the flag or the line that gave the setting, if one did.
    pub(crate) fn blame(&self, error: &spraynet_datapath::Error) -> Problem {
        match error {
            spraynet_datapath::Error::Setting { key, .. } => {
                endpoint::blame(&self.tree, key, Problem::new(error))
            }
            _ => Problem::new(error),
        }
    }

    /// `other`, with the keys that were given here in place of its own.
    pub(crate) fn laid_over(&self, other: &Tables) -> Tables {
        let json = |tables| serde_json::to_value(tables).expect("settings have text for keys");
        let (own, mut merged) = (json(&self.tables), json(other));
        for table in TABLES {
            for entry in self.tree.child(table).map_or(&[][..], Node::entries) {
                merged[table][&entry.key] = own[table][&entry.key].clone();
            }
        }
        serde_json::from_value(merged).expect("settings read what they write")
    }
}
