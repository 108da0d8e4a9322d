//! Collectives, streams and training steps on an idle fabric, against their closed forms.

use spraynet_tests::{Row, Sandbox, read_csv};

use crate::{OVERHEAD, assert_near};

const MIB: f64 = 1_048_576.0;
/// Over two links of 1us, with a packet stored and forwarded between them.
const ONE_WAY_US: f64 = 2.0 + 0.3336;

/// The row of a job on hosts under one switch.
fn job(hosts: u32, workload: &str) -> Row {
    let config = format!(
        "fabric = {{ hosts = {hosts}, leaves = 1, spines = 1 }}\nworkload = {{ {workload} }}"
    );
    read_csv(&Sandbox::new().simulate(&config, &[]).folder.join("jobs.csv")).remove(0)
}

/// On a link of 100Gbps that also carries an ACK of 103 bytes for every four packets the other way.
fn micros(bytes: f64) -> f64 {
    bytes / 4096.0 * (4096.0 + OVERHEAD + 103.0 / 4.0) * 8.0 / 100e3
}

#[test]
fn a_ring_all_reduce_meets_its_closed_form() {
    let time = |size| job(8, &format!("kind = 'allreduce', size = '{size}MiB'")).number("time_us");
    // Its 14 steps follow each other, unless a chunk has slices that hide each other's latency.
    assert_near(time(8), 14.0 * (micros(MIB) + ONE_WAY_US), 0.005);
    assert_near(time(32), 14.0 * micros(4.0 * MIB) + 2.0 * ONE_WAY_US, 0.005);
}

#[test]
fn every_collective_comes_near_the_time_of_its_busiest_link() {
    for (keys, buffers, tolerance) in [
        ("kind = 'allreduce', algorithm = 'halving-doubling'", 1.5, 0.03),
        ("kind = 'allreduce', protocol = 'LL', channels = 3", 3.0, 0.02),
        ("kind = 'allgather', protocol = 'll128', channels = 2", 0.75 * 128.0 / 120.0, 0.03),
        ("kind = 'reduce_scatter'", 0.75, 0.02),
        ("kind = 'alltoall'", 0.75, 0.06),
        ("kind = 'sendrecv'", 1.0, 0.02),
        ("kind = 'scatter', root = 3", 0.75, 0.02),
        // The last chunk of 512KiB has two more hops to go.
        ("kind = 'broadcast', root = 2", 1.0 + 2.0 / 16.0, 0.02),
        ("kind = 'reduce'", 1.0 + 2.0 / 16.0, 0.02),
    ] {
        let time = job(4, &format!("{keys}, size = '8MiB'")).number("time_us");
        assert!((time / micros(buffers * 8.0 * MIB) - 1.0).abs() < tolerance, "{keys}: {time}");
    }
}

#[test]
fn a_tree_beats_a_ring_on_small_sizes() {
    let time = |algorithm| {
        job(32, &format!("kind = 'allreduce', size = 8, algorithm = '{algorithm}'"))
            .number("time_us")
    };
    assert_near(time("ring"), 63.0 * 2.0, 0.02);
    assert_near(time("tree"), (2.0 * 5.0 + 1.0) * 2.0, 0.02);
}

#[test]
fn a_stream_sends_its_window_in_each_round_trip_until_the_link_is_full() {
    let time = |keys| job(2, &format!("kind = 'stream', messages = 400, {keys}")).number("time_us");
    assert_near(time("size = 8, window = 1"), 4.0, 0.02);
    assert_near(time("size = 8, window = 4"), 1.0, 0.02);
    assert_near(time("size = '64KiB'"), micros(65536.0), 0.01);
}

#[test]
fn overlap_hides_all_gradients_but_the_last() {
    let step = |overlap| {
        let model = "model = { layers = 4, hidden = 256 }, tflops = 20";
        job(4, &format!("kind = 'training', {model}, overlap = {overlap}"))
    };
    let (hidden, after) = (step(true), step(false));
    let operations = 3.0 * 2048.0 * 4.0 * (24.0 * 256.0 * 256.0 + 4.0 * 2048.0 * 256.0);
    assert_near(hidden.number("compute_us"), operations / 20e6, 1e-6);
    let layer = 6.0 * (micros(24.0 * 256.0 * 256.0 / 4.0) + ONE_WAY_US) + 2.0;
    assert_near(hidden.number("exposed_us"), layer, 0.02);
    assert_near(after.number("exposed_us"), 4.0 * layer, 0.02);
    assert_near(after.number("step_us"), operations / 20e6 + 4.0 * layer, 0.01);
}
