use super::*;
use crate::server::tests::server;
use crate::server::{Speed, parse_graph_xml};

const NIC: Option<Rate> = Some(Rate::from_gbps(100));
const V100: &str = "'preset': 'v100-pcie', 'gpudirect': false";

fn best(json: &str, nic_rate: Option<Rate>) -> (Survey, String) {
    let server = server(json);
    let rings = Rings::new(&server, nic_rate);
    let survey = rings.survey();
    let rate = Speed(rings.bound(&survey.best).rate).to_string();
    (survey, rate)
}

#[test]
fn a_limit_on_far_reads_rules_out_the_orders_that_end_on_the_far_socket() {
    let (survey, rate) = best(&format!("{V100}, 'far_read_rate': '1.8GB/s'"), NIC);
    assert_eq!((&*rate, survey.is_complete), ("6GB/s", true));
    assert_eq!(survey.best[0].gpus, [0, 1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(survey.classes.iter().map(|class| class.count).sum::<usize>(), 40_320);
    let slowest = survey.classes.last().unwrap();
    assert_eq!((Speed(slowest.rate).to_string().as_str(), slowest.count), ("1.8GB/s", 20_160));
}

#[test]
fn among_equal_orders_the_one_that_ends_beside_the_nic_wins() {
    let (survey, _) = best(&format!("{V100}, 'nics_beside': [0]"), NIC);
    assert!(survey.best[0].gpus[7] < 4, "{survey:?}");
}

/// The order of the numbers ends on the wrong socket here.
#[test]
fn sixteen_gpus_are_searched_by_small_changes() {
    let keys = "'gpus': 16, 'switches': 4, 'nics_beside': [0], 'far_read_rate': '1GB/s'";
    let (survey, rate) = best(&format!("{V100}, {keys}"), NIC);
    assert_eq!((&*rate, survey.is_complete), ("6GB/s", false));
    assert!(survey.best[0].gpus[15] < 8 && survey.classes[0].rate.bps() <= 48_000_000_000);
}

#[test]
fn rings_are_added_until_all_nics_or_all_links_of_a_mesh_work() {
    let (survey, rate) = best("'preset': 'dgx-h100'", NIC);
    assert_eq!((survey.best.len(), &*rate, survey.ceiling), (8, "100GB/s", Rate::from_gbps(800)));
    // Five GPUs have 20 links between them, and four rings use each once.
    let (survey, rate) = best("'preset': 'h20', 'gpus': 5, 'nvlinks': 4, 'nvswitch': false", None);
    assert_eq!(
        (survey.best.len(), &*rate, Speed(survey.ceiling).to_string()),
        (4, "82.4GB/s", rate.clone())
    );
}

#[test]
fn the_xml_reads_back_and_has_nccls_names_of_the_paths() {
    let server = server(&format!("{V100}, 'gpus': 12, 'nics_beside': [11]"));
    let ring = Passage { gpus: (0..12).collect(), nics: Some((0, 0)) };
    let xml = Rings::new(&server, NIC).graph_xml(std::slice::from_ref(&ring), 2);
    let file = parse_graph_xml(&xml).unwrap();
    assert_eq!((file.rings.len(), &file.rings[1].gpus, file.warnings), (2, &ring.gpus, vec![]));
    assert!(
        xml.contains(r#"speedinter="3" latencyinter="0" typeintra="SYS" typeinter="SYS""#),
        "{xml}"
    );
    assert!(xml.contains(r#"<gpu dev="0xb"/>"#));

    let server = crate::server::tests::server("'preset': 'dgx-h100'");
    let ring = Passage { gpus: (0..8).collect(), nics: Some((0, 0)) };
    let xml = Rings::new(&server, NIC).graph_xml(&[ring], 1);
    assert!(xml.contains(r#"typeintra="NVL" typeinter="PXN""#), "{xml}");
}
