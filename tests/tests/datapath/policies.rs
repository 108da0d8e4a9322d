//! Every policy that needs no telemetry runs on real packets.

use serde_json::json;
use spraynet_transport::Kind;
use spraynet_transport::policy::Signal;

use crate::support::*;

#[test]
fn each_policy_moves_data_whole() {
    for policy in spraynet_policies::registry().describe() {
        let mut transport = json!({ policy.kind.key(): policy.name });
        if policy.needs.contains(&Signal::Telemetry) {
            let refusal = builder(transport).open().expect_err("hosts have no telemetry");
            assert!(refusal.to_string().contains("telemetry"), "{refusal}");
            continue;
        }
        if policy.kind == Kind::Credit {
            transport["cc"] = "none".into();
        }
        // The last is longer than any first window, and than the credit taken on trust.
        Ends::new(builder(transport)).exchange(&[0, 1000, 100_000, 6_000_000]);
    }
}
