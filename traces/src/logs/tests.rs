use super::*;

const NCCL: &str = "\
# nThread 1 nGpus 1 minBytes 1000 maxBytes 4000000 step: 2(factor)
#  Rank  0 Group  0 Pid 11 on ash device  0 [0x07] Some GPU
#  Rank  1 Group  0 Pid 12 on ash device  1 [0x08] Some GPU
#  Rank  2 Group  0 Pid 11 on elm device  0 [0x07] Some GPU
#  Rank  3 Group  0 Pid 12 on elm device  1 [0x08] Some GPU
#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong
   1000    250  float  sum  -1   20.00   0.05   0.08  0   25.00   0.04   0.06  0
4000000  1000000  float  sum  -1   200.0  20.00  30.00  0   250.0  16.00  24.00  0
# Avg bus bandwidth    : 13.5
";

const IMB: &str = "\
# Benchmarking Multi-PingPong
# ( 3 groups of 2 processes each running simultaneous )
  #bytes #repetitions  t[usec]  Mbytes/sec
    1000   100   4.00   250.00
    2000 time-out.; Time limit is over
# Benchmarking Barrier
# #processes = 6
 #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]
   1000   1.00   3.00   2.25
# All processes entering MPI_Finalize
";

const UCX: &str = "\
| Test: tag match bandwidth |
| Window size: 16 |
|  |  | overhead (usec) | bandwidth (MB/s) | message rate (msg/s) |
[thread 0] 9000 99.000 110.000 110.000 8669.77 8669.77 9091 9091
Final: 20000 98.000 91.000 100.000 10480.00 9536.74 10989 10000
";

fn times(log: &Log) -> Vec<(u64, f64, Option<f64>)> {
    let rows = log.runs.iter().flat_map(|run| &run.rows);
    rows.map(|row| (row.bytes, row.time_us, row.in_place_us)).collect()
}

#[test]
fn an_nccl_log_gives_its_ranks_hosts_and_times() {
    let log = parse_log(NCCL).unwrap();
    let run = &log.runs[0];
    assert_eq!((run.name.as_deref(), run.is_name_inferred), (Some("allreduce"), true));
    assert_eq!((run.ranks, run.hosts(), &*run.devices[3].model), (Some(4), Some(2), "Some GPU"));
    assert_eq!(times(&log), [(1000, 20.0, Some(25.0)), (4_000_000, 200.0, Some(250.0))]);
    assert_eq!(log.warnings, [""; 0]);
}

#[test]
fn launchers_labels_make_no_difference() {
    for text in [NCCL, IMB, UCX] {
        for label in ["[1,0]<stdout>:", " 0: ", "[0] ", "ash: ", "2031-01-02 03:04:05 "] {
            let labelled: String = text.lines().map(|line| format!("{label}{line}\r\n")).collect();
            assert_eq!(parse_log(&labelled), parse_log(text), "{label}");
        }
    }
}

#[test]
fn a_row_survives_a_debug_message_in_its_middle() {
    let message = "ash:11:19 [0] NCCL INFO 4 channels\nelm:11:19 [0] NCCL INFO 2 3\n";
    for cut in ["sum  -1", "30.00  0"] {
        let log = parse_log(&NCCL.replace(cut, &format!("{cut}{message}"))).unwrap();
        assert_eq!(times(&log), times(&parse_log(NCCL).unwrap()), "{cut}");
        assert_eq!(log.runs.len(), 1);
    }
}

#[test]
fn every_layout_of_nccl_tests_is_read() {
    let layouts = [
        ("size count type time algbw busbw error time algbw", "200.0 20.00 15.00 N/A", "allgather"),
        (
            "size count type redop time algbw busbw error time algbw",
            "200.0 20.00 15.00 N/A",
            "alltoall",
        ),
        (
            "size count type root time algbw busbw error time algbw",
            "3 200.0 20.00 20.00 0e+00",
            "broadcast",
        ),
        (
            "bytes N type op time algbw busbw res time algbw",
            "sum 0.200 20.00 15.00 2e-07",
            "reducescatter",
        ),
        (
            "size count type redop root cputime algbw busbw #wrong cputime algbw",
            "sum 0 3.51 20.00 20.00 0",
            "reduce",
        ),
    ];
    let devices = &NCCL[..NCCL.find("#  size").unwrap()];
    for (header, cells, name) in layouts {
        let log = parse_log(&format!("{devices}# {header}\n4000000 1 float {cells}\n")).unwrap();
        assert_eq!(times(&log), [(4_000_000, 200.0, None)], "{header}");
        assert_eq!(log.runs[0].name.as_deref(), Some(name));
    }
}

#[test]
fn an_old_rounding_error_is_neither_a_time_nor_a_wrong_value() {
    let header = "# size count type redop time algbw busbw error time algbw busbw error";
    let row = "8192 2048 float sum 162.8 0.05 0.09 5e-07 159.3 0.05 0.10";
    for (error, is_wrong) in [("5e-07", false), ("3e+01", true)] {
        let log = parse_log(&format!("{header}\n{row} {error}\n")).unwrap();
        assert_eq!(times(&log), [(8192, 162.8, Some(159.3))]);
        assert_eq!(log.runs[0].rows[0].has_wrong_values, is_wrong);
    }
}

#[test]
fn several_tests_in_one_file_keep_their_names() {
    let titled = |name| format!("# Collective test starting: {name}_perf\n{NCCL}");
    let log = parse_log(&(titled("all_gather") + &titled("sendrecv") + NCCL)).unwrap();
    let names: Vec<_> = log.runs.iter().map(|run| run.name.as_deref().unwrap()).collect();
    assert_eq!(names, ["allgather", "sendrecv", "allreduce"]);
}

#[test]
fn a_log_cut_off_anywhere_gives_only_true_rows() {
    for text in [NCCL, IMB, UCX] {
        let figures = |log: &Log| times(log).iter().map(|row| (row.0, row.1)).collect::<Vec<_>>();
        let mut whole = figures(&parse_log(text).unwrap());
        whole.push((1_000_000, 110.0));
        for end in 0..text.len() {
            let Ok(log) = parse_log(&text[..end]) else { continue };
            assert!(figures(&log).iter().all(|row| whole.contains(row)), "{log:?}");
        }
    }
    let log = parse_log(&NCCL[..NCCL.find("200.0").unwrap()]).unwrap();
    assert!(log.warnings[0].starts_with("line 8: the row of 4000000 bytes is left out"));
    assert_eq!(log.warnings[1], "line 7: the test is cut off after 1000 bytes");
}

#[test]
fn a_log_without_rows_says_so() {
    let error = parse_log(&NCCL[..NCCL.find("   1000 ").unwrap()]).unwrap_err();
    assert_eq!(error.line, Some(6));
    assert!(error.message.starts_with("this log of nccl-tests has no usable row"));
    assert!(parse_log("seed = 1 # see algbw and busbw").unwrap_err().message.contains("no output"));
}

#[test]
fn imb_sections_have_their_own_columns() {
    let log = parse_log(IMB).unwrap();
    let [ping_pong, barrier] = &log.runs[..] else { panic!("{log:?}") };
    assert!(ping_pong.is_ping_pong && (ping_pong.groups, ping_pong.ranks) == (Some(3), Some(2)));
    assert_eq!((barrier.ranks, barrier.rows[0].spread_us), (Some(6), Some((1.0, 3.0))));
    assert_eq!(times(&log), [(1000, 4.0, None), (0, 2.25, None)]);
    assert_eq!(log.warnings, ["line 5: the row is left out: the benchmark reports time-out"]);
}

#[test]
fn ucx_sizes_come_from_bandwidth_in_mebibytes() {
    let log = parse_log(UCX).unwrap();
    assert_eq!(times(&log), [(1_000_000, 100.0, None)]);
    assert_eq!((log.runs[0].window, log.runs[0].rows[0].percentile_us), (Some(16), Some(98.0)));
    for other_mode in [
        "| # iterations |\nFinal: 20,000 98.000 91.000 100.000 10480.00 9536.74 10,989 10,000",
        "| # iterations |\nFinal: 20000 100.000 9536.74 10000",
        "iterations,overall_lat,avg_bw\n20000,98.000,91.000,100.000,10480.00,9536.74,10989,10000",
    ] {
        assert_eq!(times(&parse_log(other_mode).unwrap()), times(&log), "{other_mode}");
    }
}
