//! Rings as NCCL's graph XML, with all that `ncclTopoGetGraphFromXmlSub` in `graph/search.cc` needs.

use super::search::MOST_RINGS;
use super::{Passage, Rings};

impl Rings<'_> {
    /// The rings are repeated until there are about `channels`, since a channel is one thread block
    /// and too few cannot fill the links. NCCL then doubles them.
    ///
    /// NCCL's parser takes no declaration and no tabs.
    pub fn graph_xml(&self, rings: &[Passage], channels: u32) -> String {
        let repeats =
            (channels as usize).div_ceil(rings.len()).min(MOST_RINGS / rings.len()).max(1);
        let count = repeats * rings.len();
        let speed = self.bound(rings).rate.bps() as f64 / 8e9 / count as f64;
        let speed = ((speed * 1e3).floor() / 1e3).max(0.001);
        let hops = rings.iter().flat_map(|ring| self.hops(ring));
        let intra = hops.map(|route| route.path_type).max().unwrap_or_default().name();
        let inter = self.farthest_end(rings).map_or("PIX", |it| it.name());
        let crosses = rings.iter().any(|ring| ring.nics.is_some_and(|(entry, exit)| entry != exit));
        let is_same = rings.iter().all(|ring| ring.gpus == rings[0].gpus);
        let [crosses, is_same] = [crosses, is_same].map(u8::from);
        let channels: String = rings.iter().map(|ring| self.channel(ring)).collect();
        format!(
            "<graphs version=\"1\">\n  <graph id=\"0\" pattern=\"4\" crossnic=\"{crosses}\" \
             nchannels=\"{count}\" speedintra=\"{speed}\" speedinter=\"{speed}\" latencyinter=\"0\" \
             typeintra=\"{intra}\" typeinter=\"{inter}\" samechannels=\"{is_same}\">\n{}  </graph>\n\
             </graphs>\n",
            channels.repeat(repeats)
        )
    }

    fn channel(&self, ring: &Passage) -> String {
        // New versions read hexadecimal always, and old ones after `0x`.
        let line = |name: &str, dev: u32| match dev {
            ..10 => format!("      <{name} dev=\"{dev}\"/>\n"),
            _ => format!("      <{name} dev=\"{dev:#x}\"/>\n"),
        };
        let net = |nic: u32| line("net", self.server.nic_devs[nic as usize]);
        let [entry, exit] =
            ring.nics.map(|(entry, exit)| [entry, exit].map(net)).unwrap_or_default();
        let gpus: String = ring.gpus.iter().map(|&gpu| line("gpu", gpu)).collect();
        format!("    <channel>\n{entry}{gpus}{exit}    </channel>\n")
    }
}
