use super::*;
use crate::collectives::Layout;
use crate::schedule::testing::Run;

const HEADER: &str = r#"<algo name="pair" proto="Simple" nchannels="1" nchunksperloop="2" ngpus="2"
  coll="allreduce" inplace="1" outofplace="0" minBytes="8" maxBytes="0">"#;

/// Two GPUs swap their buffers, and a second block of each adds what arrived.
fn pair() -> String {
    let step = |number, kind, [source, target]: [&str; 2], depid| {
        format!(
            "<step s='{number}' type='{kind}' srcbuf='{source}' srcoff='0' dstbuf='{target}' dstoff='0' \
             cnt='2' depid='{depid}' deps='0' hasdep='{number}'/>\n"
        )
    };
    let gpu = |id| {
        let (send, receive) = (step(0, "s", ["i", "?"], -1), step(1, "r", ["?", "s"], -1));
        let (peer, add) = (1 - id, step(0, "re", ["s", "i"], 0));
        format!(
            "<gpu id='{id}' i_chunks='2' o_chunks='0' s_chunks='2'>\n\
             <tb id='0' send='{peer}' recv='{peer}' chan='0'>\n{send}{receive}</tb>\n\
             <tb id='1' send='-1' recv='-1' chan='0'>\n{add}</tb>\n</gpu>\n"
        )
    };
    format!("{HEADER}\n{}{}</algo>\n", gpu(0), gpu(1))
}

fn fault(text: &str) -> (Option<usize>, String) {
    let error = parse_algorithm(text).and_then(|algorithm| algorithm.verify()).unwrap_err();
    (error.line, error.message)
}

#[test]
fn a_dependency_holds_until_the_next_step_that_announces_itself() {
    let algorithm = parse_algorithm(&pair()).unwrap();
    assert_eq!((algorithm.verify(), algorithm.chunks_sent()), (Ok(vec![]), 4));
    assert_eq!(algorithm.header.sizes, 8..=u64::MAX);
}

#[test]
fn the_old_dialect_has_one_placement_and_an_exclusive_bound() {
    let header = |bounds| {
        let text = pair().replace(r#" outofplace="0" minBytes="8" maxBytes="0""#, bounds);
        parse_algorithm(&text.replace("allreduce", "reduce_scatter")).unwrap().header
    };
    let Header { sizes, in_place, out_of_place, collective, is_old_dialect, .. } = header("");
    assert_eq!((sizes, collective), (0..=(128 << 20) - 1, "reducescatter"));
    assert!(is_old_dialect && in_place && !out_of_place);
    assert_eq!(header(" maxBytes='100'").sizes, 0..=99);
}

#[test]
fn a_long_chunk_runs_the_program_once_for_each_slice() {
    const MIB: u64 = 1 << 20;
    let algorithm = parse_algorithm(&pair()).unwrap();
    let schedule = algorithm.schedule(&Layout::bare(2), 10 * MIB).unwrap();
    let transfers = Run::to_the_end(&schedule, 1).transfers;
    let sizes: Vec<_> = transfers.iter().filter(|it| it.from == 0).map(|it| it.bytes).collect();
    assert_eq!(sizes, [4 * MIB, 4 * MIB, 2 * MIB]);
}

#[test]
fn a_broadcast_may_have_any_root() {
    let gpu = |id, peers, kind| {
        format!(
            "<gpu id='{id}' s_chunks='0'><tb id='0' {peers} chan='0'><step s='0' type='{kind}' srcbuf='i' \
             srcoff='0' dstbuf='o' dstoff='0' cnt='2' depid='-1' hasdep='0'/></tb></gpu>"
        )
    };
    let gpus = gpu(0, "send='-1' recv='1'", "r") + &gpu(1, "send='0' recv='-1'", "s");
    let text = HEADER.replace("allreduce", "broadcast") + &gpus + "</algo>";
    assert_eq!(parse_algorithm(&text).unwrap().verify(), Ok(vec![]));
}

#[test]
fn a_removed_step_is_named() {
    let without = |line: usize| {
        let text = pair();
        let lines = (1..).zip(text.lines()).filter(|&(number, _)| number != line);
        fault(&lines.map(|(_, line)| line).collect::<Vec<_>>().join("\n")).1
    };
    assert_eq!(without(5), "gpu 0, thread block 0, step 0: it is missing before step 1");
    assert!(without(6).contains("waits for ever for gpu 0, thread block 0, step 0"));
    assert!(without(9).contains("gpu 0: no step writes output 0"));
}

#[test]
fn a_missing_send_or_receive_is_named_where_it_is_missing() {
    let gpu = |id, peers, kind, count| {
        let step = |number| {
            format!(
                "<step s='{number}' type='{kind}' srcbuf='i' srcoff='0' dstbuf='o' dstoff='0' \
                 cnt='1' depid='-1' hasdep='0'/>\n"
            )
        };
        let steps: String = (0..count).map(step).collect();
        format!("<gpu id='{id}' s_chunks='0'><tb id='0' {peers} chan='0'>\n{steps}</tb></gpu>\n")
    };
    for (sends, receives, line, start) in [
        (1, 0, 6, "gpu 1, thread block 0, step 0: a receive is missing"),
        (0, 1, 3, "gpu 0, thread block 0, step 0: a send is missing"),
        (2, 1, 8, "gpu 1, thread block 0, step 1 or an earlier one: a receive is missing"),
    ] {
        let gpus =
            gpu(0, "send='1' recv='-1'", "s", sends) + &gpu(1, "send='-1' recv='0'", "r", receives);
        let found = fault(&format!("{HEADER}\n{gpus}</algo>"));
        assert!(found.0 == Some(line) && found.1.starts_with(start), "{found:?}");
    }
}

#[test]
fn faults_name_their_line() {
    let cases = [
        (
            "type='re'",
            "type='cpy'",
            9,
            "fails in place: gpu 0, thread block 1, step 0: is the last to write",
        ),
        ("outofplace=\"0\"", "outofplace=\"1\"", 0, "fails out of place"),
        ("s_chunks='2'", "s_chunks='1'", 6, "needs 2 chunks of scratch"),
        ("send='1'", "send='-1'", 5, "needs a peer"),
        ("send='1'", "send='0'", 4, "has its own gpu as send"),
        ("type='s'", "type='x'", 5, "use one of s, r, rcs"),
        ("ngpus=\"2\"", "ngpus=\"1000000000000\"", 1, "from 1 to 1048576"),
        ("ngpus=\"2\"", "ngpus=\"3\"", 1, "but 2 <gpu> elements"),
        ("</gpu>\n</algo>", "", 12, "<gpu> is not closed"),
    ];
    for (old, new, line, part) in cases {
        let found = fault(&pair().replace(old, new));
        assert!(found.0.unwrap_or(0) == line && found.1.contains(part), "{new}: {found:?}");
    }
}
