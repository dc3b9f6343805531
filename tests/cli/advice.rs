//! Arrays, advice and waste, from saved output.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::{BASE_TIME, SACCT_HEADER, TestHome, format_sacct_rows};
use crate::support::{MIB, collect_field};

fn create_home() -> TestHome {
    let tasks = (1..=40).map(|index| {
        let rows = format_sacct_rows(&format!("9_{index}"), "sweep", "ann", BASE_TIME, 3600, 960 + index);
        if (7..=8).contains(&index) { rows.replace("COMPLETED", "FAILED") } else { rows }
    });
    let home = TestHome::new();
    home.write_file(
        "in",
        SACCT_HEADER.to_owned()
            + &tasks.collect::<String>()
            + &format_sacct_rows("10", "other", "bo", BASE_TIME, 3600, 7000),
    );
    home
}

#[test]
fn array_report_shows_distribution_and_indexes_to_resubmit() {
    let home = create_home();
    let array = home.run_command("9 --from in --format json").parse_json();
    assert_eq!(
        json!([array["tasks_by_state"], array["failed_indexes"], array["task_cpus_used"]["median"]]),
        json!([{"COMPLETED": 38, "FAILED": 2}, "7-8", 1.0])
    );
    assert_eq!(array["task_memory_peak_bytes"]["max"], 1000.0 * MIB);
    for format in ["table", "html"] {
        let report = home.run_command(&format!("9 --from in --format {format}")).expect_success();
        assert!(report.contains("--array=7-8") && report.contains("--cpus-per-task=1"), "{report}");
    }
}

#[test]
fn script_is_modified_only_with_write_and_only_in_option_values() {
    let home = create_home();
    let script =
        "#!/bin/bash\n#SBATCH -J sweep -c 4  # four\n#SBATCH --mem-per-cpu=2G\n#SBATCH --time=2-0\n./sweep -c 4\n";
    home.write_file("job.sh", script);
    std::fs::set_permissions(home.get_path("job.sh"), PermissionsExt::from_mode(0o750)).unwrap();
    let diff = home.run_command("advise --from in --script job.sh").expect_success();
    assert!(
        diff.contains("\n-#SBATCH -J sweep -c 4  # four\n") && diff.contains("\n+#SBATCH -J sweep -c 1  # four\n"),
        "{diff}"
    );
    assert_eq!(home.read_file("job.sh"), script);
    let advice = home.run_command("advise --from in --script job.sh --write --format json").parse_json();
    let mib = advice[0]["memory_bytes"].as_u64().unwrap() >> 20;
    let seconds = advice[0]["time_limit_seconds"].as_u64().unwrap();
    assert!((1050..1500).contains(&mib) && (6300..9000).contains(&seconds), "{advice}");
    let expected = script
        .replace("-c 4  ", "-c 1  ")
        .replace("2G", &format!("{mib}M"))
        .replace("2-0", &format!("{:02}:{:02}:00", seconds / 3600, seconds % 3600 / 60));
    assert_eq!(home.read_file("job.sh"), expected);
    assert_eq!(home.get_path("job.sh").metadata().unwrap().permissions().mode() & 0o777, 0o750);
}

#[test]
fn waste_ranks_users_and_writes_letters_above_threshold() {
    let home = create_home();
    let waste = home.run_command("waste --from in --format json").parse_json();
    assert_eq!(
        json!([collect_field(&waste, "name"), collect_field(&waste, "cpu_hours_idle")]),
        json!([["ann", "bo"], [120.0, 3.0]])
    );
    home.run_command("waste --from in --min-idle 10 --letters mail").expect_success();
    let letter = home.read_file("mail/ann.txt");
    assert!(
        letter.starts_with("To: ann\n") && letter.contains("120 core-hours") && letter.contains("--cpus-per-task=1"),
        "{letter}"
    );
    assert!(!home.get_path("mail/bo.txt").exists());
}

#[test]
fn array_is_not_merged_with_earlier_array_of_same_id() {
    let format_tasks = |count: i64, start: i64| {
        (0..count).map(move |index| format_sacct_rows(&format!("7_{index}"), "a", "ann", start, 600, 100))
    };
    let home = TestHome::new();
    home.write_file(
        "jobs",
        format_tasks(5, BASE_TIME)
            .chain(format_tasks(3, BASE_TIME + 9 * 86_400))
            .fold(SACCT_HEADER.to_owned(), |input, rows| input + &rows),
    );
    let table = home.run_command("jobs --from jobs").expect_success();
    assert!(table.contains("7_[×5]") && table.contains("7_[×3]"), "{table}");
    assert_eq!(home.run_command("7 --from jobs --format json").parse_json()["tasks"], 3);
}
