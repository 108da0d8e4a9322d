//! What a collective is told of the hosts, with the rings of `workload.graph`.

use spraynet_files::config::Problem;
use spraynet_sim::server::{Channel, RingNics, Server, parse_graph_xml};
use spraynet_traces::ParseError;
use spraynet_traces::collectives::{self, Generation};
use spraynet_transport::units::Rate;

use super::inputs::{in_file, warnings_of};
use super::{Draft, Format};

/// What a job's graph file prescribes, by channel.
#[derive(Default)]
pub(super) struct Rings {
    orders: Vec<Vec<u32>>,
    pub(super) nics: Vec<RingNics>,
}

impl Draft<'_> {
    /// `None` if the ranks have no GPUs, and so none of NCCL's costs.
    pub(super) fn layout_server(&self) -> Option<collectives::Server> {
        let server = self.server.as_ref()?;
        let slots = || 0..server.ranks();
        let between = slots().skip(1).map(|slot| server.between(slot - 1, slot).rate).min();
        let first_nic = |slot| server.own_nics(slot)[0];
        let routes = || slots().map(|slot| server.to_and_from(slot, first_nic(slot)));
        let to_nic = routes().map(|[outward, inward]| outward.rate.min(inward.rate)).max()?;
        let bundle = slots().map(|slot| server.own_nics(slot).len() as u64).min()?;
        Some(collectives::Server {
            ranks: server.ranks(),
            gpu: Generation::of_sm(server.spec().sm?),
            nvlink: server.planned_nvlink_rate(),
            pcie: between.unwrap_or(to_nic),
            nic_of_rank: slots().map(first_nic).collect(),
            nic_rate: Rate::from_bps(self.nic_rate?.bps().saturating_mul(bundle)),
            gpudirect: routes().any(|routes| routes.iter().all(|route| !route.is_staged)),
            rings: self.rings.orders.clone(),
        })
    }

    pub(super) fn read_graph(&mut self) -> Result<Rings, Problem> {
        let Some(path) = &self.job.graph else { return Ok(Rings::default()) };
        let refuse =
            |cause, cure| Err(self.tree.blame("workload.graph", Problem::new(cause).cure(cure)));
        let Some(server) = self.server.as_ref().filter(|server| server.spec().sm.is_some()) else {
            let cause = "a graph orders the GPUs of a host, and these hosts have none";
            return refuse(cause, "add a [host] with a `preset` or a `file`");
        };
        if self.job.ring.is_some() {
            return refuse("`graph` and `ring` both give the order of the ring", "keep one");
        }
        let input = self.shared.inputs.open(&self.tree, path, Format::NcclGraph)?;
        let read = || {
            let file = parse_graph_xml(input.source.text())?;
            let nics = file.rings.iter().map(|ring| ring_nics(ring, server));
            Ok((nics.collect::<Result<Vec<_>, _>>()?, file))
        };
        let (nics, file) = read().map_err(|error| in_file(&input.source, error))?;
        self.warnings.extend(warnings_of(&input.source, &file.warnings));
        self.job.graph = Some(input.stored_path());
        Ok(Rings {
            orders: file.rings.into_iter().map(|ring| ring.gpus).collect(),
            nics: nics.into_iter().collect::<Option<_>>().unwrap_or_default(),
        })
    }
}

/// Also refuses a ring that is for another host.
fn ring_nics(ring: &Channel, server: &Server) -> Result<Option<RingNics>, ParseError> {
    let (gpus, ranks) = (&ring.gpus, server.ranks());
    let refuse = |message| ParseError::at(ring.line, message);
    if gpus.len() != ranks as usize {
        let count = gpus.len();
        return Err(refuse(format!(
            "this ring has {count} GPUs, and a host has {ranks} ranks; set host.ranks = {count}"
        )));
    } else if let Some(gpu) = gpus.iter().find(|&&gpu| gpu >= ranks) {
        return Err(refuse(format!(
            "this ring has GPU {gpu}, and a host's ranks are on GPUs 0 to {}",
            ranks - 1
        )));
    }
    let Some((entry, exit)) = ring.nics else { return Ok(None) };
    let nic = |dev| {
        let cure = "use the [host] that the graph was made for";
        server.nic_with_dev(dev).ok_or_else(|| {
            refuse(format!(
                "this ring uses NIC {dev}, which is the nearest to none of the host's ranks; {cure}"
            ))
        })
    };
    Ok(Some(RingNics { slots: (gpus[gpus.len() - 1], gpus[0]), nics: (nic(exit)?, nic(entry)?) }))
}
