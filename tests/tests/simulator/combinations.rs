//! Every policy in the registry, with every other and on every kind of queue, with and without PFC.

use std::ops::ControlFlow;
use std::sync::Arc;

use serde_json::json;
use spraynet_sim::topology::{Params, leaf_spine};
use spraynet_sim::{Ending, Fabric, Job, QueueKind, Scenario, Simulation, Switching};
use spraynet_tests::Sandbox;
use spraynet_transport::policy::Signal;
use spraynet_transport::{Kind, Profile};

use crate::library::names;

const HOSTS: u32 = 6;

/// Each `lb`, `cc` and `credit`.
fn combinations() -> Vec<[&'static str; 3]> {
    let credits = [names(Kind::Credit), vec!["none"]].concat();
    let mut all = Vec::new();
    for lb in names(Kind::Balancer) {
        for cc in names(Kind::Control) {
            all.extend(credits.iter().map(|&credit| [lb, cc, credit]));
        }
    }
    all
}

/// Runs the simulator in this process, since writing a result folder costs more than such a run.
#[test]
fn every_combination_finishes_a_lossy_incast() {
    let registry = spraynet_policies::registry();
    let mut need_marks = registry.describe();
    need_marks.retain(|policy| policy.needs.contains(&Signal::Ecn));
    let params = Params { hosts: Some(HOSTS.into()), ..Params::default() };
    let topology = Arc::new(leaf_spine(&params).unwrap().topology);
    let schedule = spraynet_traces::incast(HOSTS, HOSTS - 1, 250_000).unwrap();
    let queues = [QueueKind::Droptail, QueueKind::Ecn, QueueKind::Trimming];
    for (queue, pfc) in queues.into_iter().flat_map(|queue| [(queue, false), (queue, true)]) {
        let switching = Switching { queue, pfc, path_loss: 0.003, ..Switching::default() };
        let fabric = Fabric::new(topology.clone(), switching, 4096).unwrap();
        for (seed, policies @ [lb, cc, credit]) in (0..).zip(combinations()) {
            let settings = json!({ "lb": lb, "cc": cc, "credit": credit });
            let settings = serde_json::from_value(settings).unwrap();
            let profile = Profile::new(&settings, &registry, fabric.network());
            let lacks_marks = queue == QueueKind::Droptail
                && need_marks.iter().any(|it| policies.contains(&it.name));
            assert_eq!(profile.is_err(), lacks_marks, "{policies:?} on {switching:?}");
            let Ok(profile) = profile.map(Arc::new) else { continue };
            let job = Job::new(schedule.clone(), (0..HOSTS).collect(), profile);
            let scenario = Scenario {
                server: None,
                fabric: fabric.clone(),
                faults: Vec::new(),
                jobs: vec![job],
                seed,
                watched_connections: 1,
                threads: 1,
            };
            let outcome = Simulation::new(scenario).unwrap().run(|_| ControlFlow::Continue(()));
            let ending = (outcome.ending, outcome.problems);
            assert_eq!(ending, (Ending::Done, vec![]), "{policies:?} on {switching:?}");
        }
    }
}

#[test]
fn a_policy_that_needs_marks_is_refused_on_droptail_before_the_run() {
    for policy in spraynet_policies::registry().describe() {
        if policy.needs.contains(&Signal::Ecn) {
            let (key, name) = (policy.kind.key(), policy.name);
            let config = format!("fabric.queue = 'droptail'\ntransport.{key} = '{name}'");
            let (finished, results) = Sandbox::new().run_text(&config, &[]);
            finished.exits(2).says(&[&format!("{name} needs ECN marks"), "fabric.queue"]);
            assert!(!results.folder.exists());
        }
    }
}
