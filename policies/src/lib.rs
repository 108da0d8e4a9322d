//! The load balancers, congestion controls and credit schedulers that come with spraynet.
//!
//! Each is one file, written against the public traits of `spraynet_transport::policy` exactly as
//! a policy in another crate would be.

mod balancers {
    pub(crate) mod bitmap;
    pub(crate) mod ecmp;
    pub(crate) mod flowlet;
    pub(crate) mod oblivious;
    pub(crate) mod p2c_rtt;
    pub(crate) mod plb;
    pub(crate) mod reps;
    pub(crate) mod round_robin;
    pub(crate) mod trail;
}

mod controls {
    pub(crate) mod cubic;
    pub(crate) mod dcqcn;
    pub(crate) mod dctcp;
    pub(crate) mod ebb;
    pub(crate) mod fixed;
    pub(crate) mod hpcc;
    pub(crate) mod none;
    pub(crate) mod nscc;
    mod pace;
    pub(crate) mod swift;
    pub(crate) mod timely;
}

mod credit {
    pub(crate) mod eqds;
}

mod timing;

use spraynet_transport::Registry;

/// A registry of all built-in policies. Add your own to it.
pub fn registry() -> Registry {
    let mut registry = Registry::new();
    registry
        .add(balancers::ecmp::definition())
        .add(balancers::round_robin::definition())
        .add(balancers::oblivious::definition())
        .add(balancers::p2c_rtt::definition())
        .add(balancers::reps::definition())
        .add(balancers::bitmap::definition())
        .add(balancers::plb::definition())
        .add(balancers::flowlet::definition())
        .add(balancers::trail::definition())
        .add(controls::none::definition())
        .add(controls::fixed::definition())
        .add(controls::cubic::definition())
        .add(controls::dctcp::definition())
        .add(controls::timely::definition())
        .add(controls::swift::definition())
        .add(controls::nscc::definition())
        .add(controls::dcqcn::definition())
        .add(controls::hpcc::definition())
        .add(controls::ebb::definition())
        .add(credit::eqds::definition())
        .prefer(&["trail", "ebb"]);
    registry
}
