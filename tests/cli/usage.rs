//! `usage`: allocated and used cores by group and period.

use serde_json::{Value, json};

use crate::harness::{BASE_TIME, SACCT_HEADER, TestHome, format_sacct_rows};
use crate::support::collect_field;

fn create_home() -> TestHome {
    let home = TestHome::new();
    let rows = [
        format_sacct_rows("1", "a", "ann", BASE_TIME + 18 * 3600, 12 * 3600, 9),
        format_sacct_rows("2", "a", "bo", BASE_TIME + 3 * 86_400, 6 * 3600, 9),
    ];
    home.write_file("in", SACCT_HEADER.to_owned() + &rows.concat());
    home
}

#[test]
fn idle_day_is_zero_and_uncovered_day_is_null() {
    let home = create_home();
    home.run_command("import in").expect_success();
    for source in ["--from in", "", "--user ann,bo"] {
        let usage = home
            .run_command(&format!("usage --by account --since 2025-03-08 --until 2025-03-13 --format json {source}"))
            .parse_json();
        assert_eq!(collect_field(&usage, "avg_cpus_allocated"), json!([null, 1.0, 1.0, 0.0, 1.0, null]), "{source}");
        assert_eq!(collect_field(&usage, "cpu_hours_used"), json!([null, 6.0, 6.0, 0.0, 6.0, null]), "{source}");
        assert_eq!(collect_field(&usage, "jobs"), json!([null, 1, 1, 0, 1, null]), "{source}");
    }
}

#[test]
fn requeued_resized_and_suspended_runs_count_their_allocated_time() {
    let rows = "JobID|User|State|Submit|Start|End|Elapsed|AllocCPUS\n\
        1|ann|REQUEUED|2025-03-09T01:00:00|2025-03-09T01:00:00|2025-03-09T02:00:00|01:00:00|4\n\
        1|ann|RESIZING|2025-03-09T02:00:00|2025-03-09T03:00:00|2025-03-09T04:00:00|01:00:00|4\n\
        1|ann|COMPLETED|2025-03-09T04:00:00|2025-03-09T03:00:00|2025-03-09T09:00:00|04:00:00|2\n";
    let day =
        &TestHome::new().write_file("in", rows).run_command("usage --by user --from in --format json").parse_json()[0];
    assert_eq!(json!([day["cpu_hours_allocated"], day["cpu_hours_used"], day["jobs"]]), json!([14.0, null, 3]));
}

#[test]
fn user_without_group_is_listed_under_no_group() {
    let usage = create_home()
        .write_file("groups.csv", "Our people\nUser;Group\nAnn;Optics\n")
        .run_command("usage --by group --groups groups.csv --per total --from in --format json")
        .parse_json();
    assert_eq!(
        json!([collect_field(&usage, "name"), collect_field(&usage, "cpu_hours_allocated")]),
        json!([["(no group)", "Optics"], [24.0, 48.0]])
    );
}

#[test]
fn estimated_layout_is_marked() {
    let rows = format!(
        "JobID|Start|End|AllocCPUS|NodeList\n1|{BASE_TIME}|{0}|6|n[1-3]\n2|{BASE_TIME}|{0}|3|n4\n",
        BASE_TIME + 3600
    );
    let home = TestHome::new();
    let usage: Value = home.write_file("in", rows).run_command("usage --by node --from in --format json").parse_json();
    assert_eq!(
        json!([collect_field(&usage, "cpu_hours_allocated"), collect_field(&usage, "cpu_hours_estimated")]),
        json!([[2.0, 2.0, 2.0, 3.0], [2.0, 2.0, 2.0, 0.0]])
    );
    assert!(home.run_command("usage --by node --from in").expect_success().contains("partly estimated"));
}
