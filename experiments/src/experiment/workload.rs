//! From `[workload]` to a schedule and the host of each rank.

use std::sync::Arc;

use spraynet_files::config::{Problem, Source};
use spraynet_sim::topology::Topology;
use spraynet_traces::collectives::Kind;
use spraynet_traces::htsim::{Matrix, StartUnit, parse_matrix};
use spraynet_traces::{Schedule, bisection, incast, permutation};
use spraynet_transport::units::{Bytes, Rate};

use super::flow_file::Ns3File;
use super::imported::Imported;
use super::inputs::{Format, Input, in_file, warnings_of};
use super::traffic::link_rates;
use super::{Draft, Stream};
use crate::config::{HostList, WorkloadKind};

const DEFAULT_SIZE: Bytes = Bytes(2_000_000);

/// A `.cm` file.
pub(super) struct MatrixFile {
    pub(super) matrix: Arc<Matrix>,
    pub(super) source: Arc<Source>,
}

/// A job's `file`, read.
pub(super) enum WorkloadFile {
    Matrix(MatrixFile),
    Ns3(Ns3File),
    /// With the ranks that it is to run on, if the file or the config says.
    Imported(Arc<Imported>, Option<u32>),
}

impl WorkloadFile {
    pub(super) fn matrix(&self) -> Option<&MatrixFile> {
        if let Self::Matrix(file) = self { Some(file) } else { None }
    }

    /// How many it is made for.
    fn hosts(&self) -> Option<u32> {
        match self {
            Self::Matrix(file) => Some(file.matrix.nodes),
            Self::Ns3(file) => Some(file.flows.nodes()),
            Self::Imported(_, ranks) => *ranks,
        }
    }
}

impl Draft<'_> {
    /// The job's file, if it has one. It comes first, since it can size the fabric.
    pub(super) fn file(&mut self) -> Result<Option<WorkloadFile>, Problem> {
        let Some(path) = &self.job.file else { return Ok(None) };
        let input = self.shared.inputs.open(&self.tree, path, Format::Matrix)?;
        self.refuse_keys_of_other_files(input.format)?;
        let named =
            if input.format == Format::Chakra { input.name.as_ref() } else { path.as_path() };
        let stem = named.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        self.job.name.get_or_insert(stem);
        self.job.file = Some(input.stored_path());
        Ok(Some(match input.format {
            Format::Ns3Flows => WorkloadFile::Ns3(self.ns3_file(&input)?),
            Format::Matrix => WorkloadFile::Matrix(self.matrix(&input)?),
            _ => {
                let file = self.import(&input)?;
                let ranks = self.job.ranks.or(file.ranks());
                WorkloadFile::Imported(file, ranks)
            }
        }))
    }

    /// For a fabric that has no size of its own: room for all jobs, if any has a file.
    pub(super) fn wanted_hosts(&self, files: &[Option<WorkloadFile>]) -> Option<u32> {
        let of_files = files.iter().flatten().filter_map(WorkloadFile::hosts).max()?;
        let of_files = of_files.div_ceil(self.ranks_per_host());
        let listed = self.config.workload.iter().flat_map(|job| &job.hosts).flat_map(|it| &it.0);
        Some(listed.fold(of_files, |hosts, &host| hosts.max(host + 1)))
    }

    fn matrix(&mut self, input: &Input) -> Result<MatrixFile, Problem> {
        let (source, unit) = (input.source.clone(), self.job.start_unit);
        let matrix = self.shared.matrices.get(format!("{unit:?} {}", input.name), || {
            parse_matrix(source.text(), unit).map(Arc::new).map_err(|error| in_file(&source, error))
        })?;
        self.warnings.extend(warnings_of(&source, &matrix.warnings));
        self.job.start_unit.get_or_insert(StartUnit::Us);
        Ok(MatrixFile { matrix, source })
    }

    /// The job's schedule, and the host of each of its ranks.
    pub(super) fn workload(
        &mut self,
        file: Option<&WorkloadFile>,
        topology: &Topology,
    ) -> Result<(Schedule, Vec<u32>), Problem> {
        let fabric_hosts = topology.servers();
        let chosen = self.job.hosts.take();
        let is_chosen = chosen.is_some();
        let mut hosts = chosen.map_or_else(|| (0..fabric_hosts).collect(), |chosen| chosen.0);
        if let Some(absent) = hosts.iter().find(|&&host| host >= fabric_hosts) {
            let cause = format!("there is no host {absent}: the fabric has {fabric_hosts}");
            let problem = Problem::new(cause).cure(format!("use hosts 0-{}", fabric_hosts - 1));
            return Err(self.tree.blame("workload.hosts", problem));
        }
        self.job.hosts = Some(HostList(hosts.clone()));
        self.place(&mut hosts, topology);
        hosts = self.fill_hosts(&hosts)?;
        let schedule = match file {
            Some(WorkloadFile::Matrix(file)) => self.fit(file, hosts.len() as u32, is_chosen)?,
            Some(WorkloadFile::Ns3(file)) => file.schedule(
                topology,
                hosts.len() as u32,
                *self.job.scale.get_or_insert_default(),
            )?,
            Some(WorkloadFile::Imported(file, _)) => self.imported(file, hosts.len() as u32)?,
            None => self.generate(link_rates(topology, &hosts, self.ranks_per_host()))?,
        };
        hosts.truncate(schedule.ranks() as usize);
        Ok((schedule, hosts))
    }

    fn fit(&mut self, file: &MatrixFile, hosts: u32, chosen: bool) -> Result<Schedule, Problem> {
        let Matrix { nodes, highest_host, highest_host_line, .. } = *file.matrix;
        let owner = if chosen { "`workload.hosts`" } else { "the fabric" };
        if highest_host >= hosts {
            let cause =
                format!("a flow names host {highest_host}, but {owner} has only {hosts} hosts");
            let problem = Problem::new(cause).at(&file.source.line(highest_host_line));
            return Err(
                problem.cure(format!("the file is for {nodes} hosts; give {owner} as many"))
            );
        }
        if nodes != hosts {
            let idle = if hosts > nodes { "the other hosts stay idle" } else { "its flows fit" };
            self.warnings.push(Problem::new(format!(
                "{} is for {nodes} hosts, and {owner} has {hosts}: {idle}",
                file.source.name()
            )));
        }
        Ok(file.matrix.schedule.scaled(*self.job.scale.get_or_insert_default()))
    }

    /// `rates` has the link rate of each rank.
    fn generate(&mut self, rates: Vec<Rate>) -> Result<Schedule, Problem> {
        let kind = *self.job.kind.get_or_insert_default();
        let name = serde_json::to_value(kind).ok().and_then(|it| it.as_str().map(str::to_owned));
        self.job.name = self.job.name.take().or(name);
        let (ranks, seed) = (rates.len() as u32, self.rng(Stream::Workload).next_u64());
        let schedule = match kind {
            WorkloadKind::Permutation => permutation(ranks, self.size(), seed),
            WorkloadKind::Bisection => bisection(ranks, self.size()),
            WorkloadKind::Incast => {
                let (senders, bytes) = (*self.job.senders.get_or_insert(ranks - 1), self.size());
                match (self.job.period, self.job.duration) {
                    (Some(period), _) => {
                        return self.periodic_incast(&rates, senders, bytes, period);
                    }
                    (None, Some(_)) => {
                        let problem = Problem::new(
                            "`duration` applies only to an incast that repeats",
                        )
                        .cure("add a period such as period = \"1ms\", or remove `duration`");
                        return Err(self.tree.blame("workload.duration", problem));
                    }
                    (None, None) => incast(ranks, senders, bytes),
                }
            }
            WorkloadKind::Poisson => return self.poisson(rates),
            WorkloadKind::OnOff => return self.on_off(rates),
            WorkloadKind::Allreduce => return self.collective(Kind::AllReduce, ranks, seed),
            WorkloadKind::Allgather => return self.collective(Kind::AllGather, ranks, seed),
            WorkloadKind::Reducescatter => {
                return self.collective(Kind::ReduceScatter, ranks, seed);
            }
            WorkloadKind::Alltoall => return self.collective(Kind::AllToAll, ranks, seed),
            WorkloadKind::Broadcast => return self.collective(Kind::Broadcast, ranks, seed),
            WorkloadKind::Reduce => return self.collective(Kind::Reduce, ranks, seed),
            WorkloadKind::Gather => return self.collective(Kind::Gather, ranks, seed),
            WorkloadKind::Scatter => return self.collective(Kind::Scatter, ranks, seed),
            WorkloadKind::Sendrecv => return self.collective(Kind::SendRecv, ranks, seed),
            WorkloadKind::Stream => return self.stream(ranks),
            WorkloadKind::Training => return self.training(ranks, seed),
        };
        schedule.map_err(|error| self.blame(&format!("workload.{}", error.key()), &error))
    }

    pub(super) fn size(&mut self) -> u64 {
        self.job.size.get_or_insert(DEFAULT_SIZE).0
    }
}
