//! `algorithm = "auto"`: a collective that follows a tuning table.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use spraynet_files::config::{Node, Problem, Value};
use spraynet_traces::Schedule;
use spraynet_traces::collectives::{Algorithm, Layout, Request};
use spraynet_traces::selection::{Pick, Table, Tuning};

use super::inputs::{Format, in_file};
use super::{Content, Draft, Imported};

impl Draft<'_> {
    /// Fills in what `request` leaves open, or gives the schedule of an MSCCL file to run instead.
    pub(super) fn follow_table(
        &mut self,
        request: &mut Request,
        layout: &Layout,
    ) -> Result<Option<Schedule>, Problem> {
        let is_auto = request.algorithm.take_if(|it| *it == Algorithm::Auto).is_some();
        let Some(path) = self.job.table.clone() else {
            let problem = Problem::new("algorithm = \"auto\" needs a table")
                .cure("write one with `spraynet algo tune`, and name it in `workload.table`");
            return if is_auto {
                Err(self.tree.blame("workload.algorithm", problem))
            } else {
                Ok(None)
            };
        };
        let input = self.shared.inputs.open(&self.tree, &path, Format::Table)?;
        let table = Table::parse(input.source.text()).map_err(|it| in_file(&input.source, it))?;
        self.job.table = Some(input.stored_path());
        if !is_auto {
            // No error, so that a sweep can set `auto` beside the others.
            self.warn_of_table("`table` has effect only in runs with algorithm = \"auto\"");
            return Ok(None);
        }
        let (name, ranks, size) = (request.kind.name(), layout.ranks, request.size);
        let hosts = ranks.div_ceil(self.ranks_per_host());
        let Some(tuning) = table.tuning(name, ranks, Some(hosts)) else {
            self.warn_of_table(&format!(
                "the table has no {name} of {ranks} ranks on {hosts} hosts, so NCCL's choice runs"
            ));
            return Ok(None);
        };
        let files = self.files_beside(&path, tuning)?;
        for pick in tuning.picks(size) {
            match pick {
                Pick::File(name) => {
                    if let Content::Algorithm(file) = &files[name.as_str()].content
                        && (file.header.kind, file.header.ranks) == (Some(request.kind), ranks)
                        && file.header.sizes.contains(&size)
                        && size.is_multiple_of(file.header.chunks.into())
                        // A file has its own protocol, channels, root and even shares.
                        && *request == (Request { seed: request.seed, ..Request::new(request.kind, size) })
                    {
                        let schedule =
                            file.schedule(layout, size).map_err(|it| self.refuse(&it))?;
                        return Ok(Some(schedule.named(&pick.to_string())));
                    }
                }
                Pick::BuiltIn(setting) if setting.is_ours() => {
                    request.algorithm = setting.method.and_then(|method| method.ours);
                    request.protocol = request.protocol.or(setting.protocol);
                    request.channels = request.channels.or(setting.channels);
                    return Ok(None);
                }
                Pick::BuiltIn(_) => {}
            }
        }
        self.warn_of_table(&format!("the table has no choice for {size} bytes, so NCCL's runs"));
        Ok(None)
    }

    /// All that `tuning` names, so that the result folder has those of every size.
    fn files_beside<'t>(
        &mut self,
        table: &Path,
        tuning: &'t Tuning,
    ) -> Result<BTreeMap<&'t str, Arc<Imported>>, Problem> {
        // Their paths start where the table's does.
        let origin =
            Node { value: Value::Null, place: self.tree.place_of("workload.table").clone() };
        let open = |name| {
            let input =
                self.shared.inputs.open(&origin, &table.with_file_name(name), Format::Msccl);
            let input = input.map_err(|it| it.cure("put the table's MSCCL files beside it"))?;
            Ok((name, self.import(&input)?))
        };
        tuning.files().into_iter().map(open).collect()
    }

    fn warn_of_table(&mut self, cause: &str) {
        self.warnings.push(self.tree.blame("workload.table", Problem::new(cause)));
    }
}
