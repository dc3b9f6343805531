//! Output formats: escaping, width, filters and output files.

use std::process::Stdio;

use calamine::{Data, Reader};
use serde_json::json;

use crate::harness::{BASE_TIME, SACCT_HEADER, TestHome, capture_output, format_sacct_rows};
use crate::support::{CommandOutput, collect_field};

fn create_home() -> TestHome {
    let home = TestHome::new();
    let array_rows: String = (1..=3)
        .map(|index| format_sacct_rows(&format!("9_{index}"), "sweep", "ann", BASE_TIME, 100 * index, 100))
        .collect();
    let unsafe_name_rows = format_sacct_rows("7", "=1+1\x1b[2J\u{9b}", "ann", BASE_TIME, 3600, 900)
        + &format_sacct_rows("8", &"</script><b>日本語".repeat(9), "bo", BASE_TIME, 60, 50);
    home.write_file("in", [SACCT_HEADER, &unsafe_name_rows, &array_rows].concat());
    home
}

#[test]
fn job_name_is_escaped_in_every_format() {
    let home = create_home();
    for command in ["jobs", "job 7", "advise", "waste --by kind"] {
        for format in ["table", "json", "jsonl", "csv", "html"] {
            let text = home.run_command(&format!("{command} --from in --format {format}")).expect_success();
            assert!(text.contains("1+1") && !text.contains(['\x1b', '\u{9b}']), "{command} as {format}: {text}");
            assert!(format != "html" || !text.contains("<b>日"), "{command}");
        }
    }
    assert!(home.run_command("jobs --from in --format csv").expect_success().contains(",'=1+1"));
    home.run_command("jobs --from in --columns id,name,cpus --output jobs.xlsx").expect_success();
    let sheet =
        calamine::open_workbook_auto(home.get_path("jobs.xlsx")).unwrap().worksheet_range_at(0).unwrap().unwrap();
    assert!(
        matches!(&sheet[(1, 1)], Data::String(name) if name.starts_with("=1+1")) && sheet[(1, 2)] == Data::Float(4.0)
    );
}

#[test]
fn reports_fit_80_columns() {
    let home = create_home();
    for command in ["jobs", "job 8", "job 9", "advise", "usage --by user --per hour", "waste"] {
        let text = CommandOutput::from(
            home.build_command(&format!("{command} --from in")).env("COLUMNS", "80").output().unwrap(),
        )
        .expect_success();
        let is_too_wide = |line: &&str| {
            line.chars().map(|character| if ('一'..='鿿').contains(&character) { 2 } else { 1 }).sum::<usize>() > 80
        };
        assert_eq!(text.lines().find(is_too_wide), None, "{command}");
    }
}

#[test]
fn jobs_are_filtered_sorted_and_grouped_by_array() {
    let home = create_home();
    let list_ids = |options: &str| {
        collect_field(&home.run_command(&format!("jobs --from in --format json {options}")).parse_json(), "id")
    };
    assert_eq!(list_ids("--user ann --sort -elapsed"), json!(["7", "9_3", "9_2", "9_1"]));
    assert_eq!(list_ids("--name sw* --since 2025-03-09T00:03"), json!(["9_2", "9_3"]));
    home.write_file("logs/slurm-9_2.out", "").write_file("logs/run.o8", "");
    assert_eq!(list_ids("logs"), json!(["8", "9_2"]));
    let table = home.run_command("jobs --from in").expect_success();
    assert!(
        table.contains("9_[×3]") && table.contains("Total: 5 jobs") && table.contains("CPU efficiency 25%"),
        "{table}"
    );
    assert!(home.run_command("jobs --from in --tasks").expect_success().contains("9_2"));
    assert!(home.run_command("jobs --from in --columns id,colour").expect_failure(2).contains("cpu_efficiency"));
}

#[test]
fn seff_matches_slurm_format_as_subcommand_and_as_alias() {
    let home = create_home();
    let expected = "Job ID: 7\nCluster: \nUser/Group: ann/\nState: COMPLETED\nNodes: 1\nCores per node: 4\nCPU Utilized: 01:00:00\n\
        CPU Efficiency: 25.00% of 04:00:00 core-walltime\nJob Wall-clock time: 01:00:00\nMemory Utilized: 900.00 MB\n\
        Memory Efficiency: 10.99% of 8.00 GB (8.00 GB/node)\n";
    assert_eq!(home.run_command("seff 7 --from in").expect_success(), expected);
    let mut seff_alias = home.build_command("7 --from in");
    std::os::unix::process::CommandExt::arg0(&mut seff_alias, "/usr/bin/seff");
    assert_eq!(capture_output(&mut seff_alias).expect_success(), expected);
    assert_eq!(home.run_command("seff 99 --from in").expect_failure(2), "Job not found.\n");
}

#[test]
fn failed_command_leaves_output_file_unchanged() {
    let home = create_home();
    home.write_file("out.json", "original")
        .run_command("jobs --from in --from nowhere --output out.json")
        .expect_failure(1);
    assert_eq!(std::fs::read(home.get_path("out.json")).unwrap(), b"original");
    home.run_command("job 7 --from in --output out.json").expect_success();
    assert!(std::fs::read_to_string(home.get_path("out.json")).unwrap().contains("\"cpu_efficiency\": 0.25"));
}

#[test]
fn closed_stdout_pipe_exits_with_0_and_no_message() {
    let home = TestHome::new();
    home.write_file(
        "in",
        SACCT_HEADER.to_owned()
            + &(1..3000).map(|id| format_sacct_rows(&id.to_string(), "a", "ann", BASE_TIME, 60, 9)).collect::<String>(),
    );
    for format in ["table", "json", "csv"] {
        let mut child = home
            .build_command(&format!("jobs --from in --format {format}"))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        drop(child.stdout.take());
        let output = CommandOutput::from(child.wait_with_output().unwrap());
        assert_eq!((output.exit_code, output.stderr.as_str()), (Some(0), ""), "{format}");
    }
}
