//! The policies that a config can name, in the command and in the plugin.

pub(crate) fn all() -> spraynet_transport::Registry {
    let mut registry = spraynet_policies::registry();
    registry.add(crate::policy::definition());
    registry
}
