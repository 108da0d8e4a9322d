//! The `[transport]` table: defaults, and errors that name key, cause and cure.

use serde_json::{Value, json};
use spraynet_transport::{Network, Profile, SettingsError};

use crate::pair::NETWORK;

const DROPTAIL: Network = Network { ecn: false, ..NETWORK };

fn resolve(settings: Value, network: Network) -> Result<Value, SettingsError> {
    let settings = serde_json::from_value(settings).unwrap();
    let profile = Profile::new(&settings, &spraynet_policies::registry(), network)?;
    Ok(serde_json::to_value(profile.settings()).unwrap())
}

#[test]
fn the_default_pair_is_the_same_on_any_fabric() {
    for network in [NETWORK, DROPTAIL] {
        let resolved = resolve(json!({}), network).unwrap();
        assert_eq!([&resolved["lb"]["name"], &resolved["cc"]["name"]], ["trail", "ebb"]);
    }
}

#[test]
fn resolved_settings_resolve_to_themselves() {
    let network = Network { telemetry: true, ..NETWORK };
    for policy in spraynet_policies::registry().describe() {
        let resolved =
            resolve(json!({ policy.kind.key(): policy.name.to_uppercase(), "mtu": 1500 }), network)
                .unwrap();
        assert_eq!(
            resolved[policy.kind.key()].as_object().unwrap().len(),
            1 + policy.parameters.len()
        );
        assert_eq!(resolve(resolved.clone(), network), Ok(resolved));
    }
}

#[test]
fn errors_name_the_key_and_the_cure() {
    for (settings, key, words) in [
        (json!({ "lb": "obliviuos" }), "lb", "did you mean `oblivious`"),
        (json!({ "cc": "dctcp" }), "cc", "needs ECN marks"),
        (json!({ "credit": "x" }), "credit", "the choices are none, eqds"),
        (json!({ "cc": { "name": "cubic", "betta": 1 } }), "cc.betta", "did you mean `beta`"),
        (json!({ "cc": { "name": "cubic", "beta": 7 } }), "cc.beta", "expected 0.1 to 0.99"),
        (json!({ "cc": { "name": "fixed", "rate": "0Gbps" } }), "cc.rate", "is zero"),
        (json!({ "paths": 0 }), "paths", "expected 1 to"),
        (json!({ "mtu": 100 }), "mtu", "expected 128B to"),
        (json!({ "peer_timeout": "1us" }), "peer_timeout", "out of range"),
    ] {
        let error = resolve(settings, DROPTAIL).unwrap_err();
        assert!(error.key == key && error.message.contains(words), "{error}");
    }
}
