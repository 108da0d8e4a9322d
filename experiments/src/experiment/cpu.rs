//! From `[cpu]` to hosts that packets take time on.

use spraynet_datapath::REAL_HOSTS;
use spraynet_files::config::Problem;
use spraynet_sim::{Cost, Cpu, Fabric};
use spraynet_transport::Hosts;
use spraynet_transport::units::{Bytes, Duration};

use super::Draft;
use crate::config;

/// Far below the peer timeout, and far above any host.
const LONGEST: Duration = Duration::from_millis(100);
const LARGEST_BATCH: Bytes = Bytes(1 << 20);

impl Draft<'_> {
    /// The transport then makes the allowances that it makes on real hosts.
    pub(super) fn with_cpu(&mut self, fabric: Fabric) -> Result<Fabric, Problem> {
        let Some(config::Cpu { send, receive, latency, jitter, batch, buffer, mtu }) =
            self.config.cpu
        else {
            return Ok(fabric);
        };
        let times = [
            ("cpu.send.packet", send.packet),
            ("cpu.send.message", send.message),
            ("cpu.receive.packet", receive.packet),
            ("cpu.receive.message", receive.message),
            ("cpu.latency", latency),
            ("cpu.jitter", jitter),
        ];
        if let Some((key, time)) = times.into_iter().find(|&(_, time)| time > LONGEST) {
            let message = format!("{time} is out of range; expected at most {LONGEST}");
            return Err(self.blame(key, &message));
        }
        let batch = batch.unwrap_or_default();
        if batch > LARGEST_BATCH {
            let message = format!("{batch} is out of range; expected at most {LARGEST_BATCH}");
            return Err(self.blame("cpu.batch", &message));
        }
        let payload = Bytes(self.config.largest_payload().into());
        if let Some(buffer) = buffer.filter(|&buffer| buffer < payload) {
            let message = format!("{buffer} holds no packet; expected {payload} or more");
            return Err(self.blame("cpu.buffer", &message));
        }
        if let Some(Bytes(mtu)) = mtu.filter(|&mtu| mtu != payload) {
            let cause = format!(
                "these costs are of packets of {mtu} bytes, and the run's have {}",
                payload.0
            );
            let cure =
                format!("set transport.mtu = {mtu}, or measure with `perf --mtu {}`", payload.0);
            self.warnings.push(self.tree.blame("cpu.mtu", Problem::new(cause).cure(cure)));
        }
        let cost = |config::Cost { packet, message }| Cost { packet, message };
        let cpu = Cpu { send: cost(send), receive: cost(receive), latency, jitter };
        let (send_bytes, receive_bytes) = (batch.0 as u32, buffer.map(|buffer| buffer.0));
        Ok(fabric.with_cpu(cpu, Hosts { send_bytes, receive_bytes, ..REAL_HOSTS }))
    }
}
