//! A site server queries only its own scheduler, and returns a recording only for the job of its owner.

use serde_json::json;

use crate::harness::{SACCT_HEADER, Site, TestHome, capture_output, format_sacct_rows, list_files, record_pbs_job};

/// The peak of alice's job 2 in the site fixture: in bytes, as the reports print it, and as seff prints it.
const RECORDED_PEAKS: [&str; 3] = ["527022969", "503 MiB", "502.61 MB"];

/// Ids whose suffix is not the name of the site's PBS server, `head.example.org`.
const FOREIGN_IDS: [&str; 9] = [
    "2.x@other.invalid",
    "2.other.invalid",
    "2.other",
    "2[1].other",
    "2[].other",
    "2.head@other.invalid",
    "2.head.other.invalid",
    "2.head.example.org@other.invalid",
    "2.head.example.org.other.invalid",
];

/// Job 2 is alice's on the site's server. Any other server reports it as bob's, with the same node and times.
const QSTAT_SCRIPT: &str = r#"echo "$*" >> qstat.log
case "$*" in
    --version) echo 'pbs_version = 23.06.06'; exit ;;
    -Bf) printf 'Server: head.example.org\n    job_history_enable = True\n'; exit ;;
    *'2[1]'*other*) id='2[1].other.invalid' owner=bob ;;
    *other*) id=2.other.invalid owner=bob ;;
    *' 2'*) id=2.head.example.org owner=alice ;;
    *) exit ;;
esac
cat <<END
Job Id: $id
    Job_Name = spike
    Job_Owner = $owner@head
    job_state = F
    Exit_status = 0
    ctime = Mon Jan  4 16:21:54 2027
    qtime = Mon Jan  4 16:21:54 2027
    stime = Mon Jan  4 16:21:55 2027
    obittime = Mon Jan  4 16:22:02 2027
    exec_host = cn03/0
    Resource_List.ncpus = 1
    Resource_List.mem = 900mb
    resources_used.walltime = 00:00:07
END"#;

fn start_pbs_site() -> Site {
    let home = TestHome::new();
    home.copy_fixture("store-format-1-site", "store").install_script("qstat", QSTAT_SCRIPT);
    Site::start(home)
}

/// Returns the arguments other than options that the server has passed to qstat.
fn read_qstat_operands(site: &Site) -> Vec<String> {
    let log = site.home.read_file("qstat.log");
    log.split_whitespace().filter(|argument| !argument.starts_with('-')).map(str::to_owned).collect()
}

fn contains_recorded_peak(text: &str) -> bool {
    RECORDED_PEAKS.iter().any(|peak| text.contains(peak))
}

fn percent_encode(text: &str, should_encode: fn(char) -> bool) -> String {
    text.chars().map(|c| if should_encode(c) { format!("%{:02X}", c as u8) } else { c.to_string() }).collect()
}

#[test]
fn client_gets_not_found_for_id_of_another_pbs_server() {
    let site = start_pbs_site();
    for id in FOREIGN_IDS {
        for command in ["job", "job --format json", "jobs --format json", "seff", "advise", "top --once"] {
            // alice owns the site's job 2, so the suffix is the only reason to refuse her request.
            for user in ["bob", "alice"] {
                let output = site.run_command(user, &format!("{command} {id}"));
                let context = format!("{user}: {command} {id}: {}{}", output.stdout, output.stderr);
                assert!(!contains_recorded_peak(&output.stdout), "{context}");
                assert!(output.expect_failure(1).starts_with("jobmeter: job 2"), "{context}");
            }
        }
    }
    assert_eq!(read_qstat_operands(&site), [""; 0]);
}

#[test]
fn client_never_gets_recording_of_another_user_through_another_pbs_server() {
    let site = start_pbs_site();
    for command in ["job --format json", "job", "seff"] {
        let output = site.run_command("bob", &format!("{command} 2.x@other.invalid"));
        assert!(!contains_recorded_peak(&output.stdout), "{command}: {}", output.stdout);
        // The owner does get the peak, so the assertion above can detect it.
        assert!(contains_recorded_peak(&site.run_command("alice", &format!("{command} 2")).expect_success()));
    }
}

#[test]
fn id_of_another_pbs_server_is_dropped_from_id_list() {
    let site = start_pbs_site();
    let output = site.run_command("alice", "jobs 1 2.other.invalid --columns id --format csv");
    assert_eq!(output.stdout.lines().collect::<Vec<_>>(), ["id", "1"]);
    assert!(output.expect_failure(1).starts_with("jobmeter: job 2"));
    let operands = read_qstat_operands(&site);
    assert!(operands.iter().all(|operand| ["1", "1[]"].contains(&operand.as_str())), "{operands:?}");
}

#[test]
fn http_routes_return_404_for_id_of_another_pbs_server() {
    let site = start_pbs_site();
    let tokens = ["bob", "alice"].map(|user| site.log_in(user));
    let views = ["/jobs", "/running", "/advice", "/api/jobs", "/api/top", "/api/advise"];
    for id in FOREIGN_IDS {
        for encoded_id in [percent_encode(id, |c| "[]".contains(c)), percent_encode(id, |_| true)] {
            let paths =
                views.iter().flat_map(|view| [format!("{view}/{encoded_id}"), format!("{view}?search={encoded_id}")]);
            for path in paths {
                for token in &tokens {
                    let (status, body) = site.server.fetch_text(&path, token);
                    assert!(!contains_recorded_peak(&body), "{path} returns the recording");
                    assert_eq!((status, body.contains("job 2")), (404, true), "{path}");
                }
            }
        }
    }
    assert_eq!(read_qstat_operands(&site), [""; 0]);
}

#[test]
fn suffix_of_own_pbs_server_is_accepted_and_removed() {
    let site = start_pbs_site();
    let [alice_token, bob_token] = ["alice", "bob"].map(|user| site.log_in(user));
    for id in ["2", "2.head", "2.head.example.org"] {
        let path = format!("/api/jobs/{id}");
        let client_job = site.run_command("alice", &format!("job {id} --format json")).parse_json();
        for job in [client_job, site.server.fetch_json(&path, &alice_token)] {
            assert_eq!(json!([job["user"], job["memory_peak_bytes"]]), json!(["alice", 527_022_969]), "{id}");
        }
        assert!(site.run_command("bob", &format!("job {id}")).expect_failure(1).starts_with("jobmeter: job 2"));
        assert_eq!(site.server.fetch_text(&path, &bob_token).0, 404, "{id}");
    }
    let operands = read_qstat_operands(&site);
    assert!(operands.contains(&"2".to_owned()), "{operands:?}");
    assert!(operands.iter().all(|operand| ["2", "2[]"].contains(&operand.as_str())), "{operands:?}");
}

#[test]
fn caller_cannot_select_slurm_cluster_of_site_server() {
    let home = TestHome::new();
    home.copy_fixture("store-format-1-site", "store");
    let config = "ClusterName = lab\nSLURM_VERSION = 24.11.5\nAccountingStorageType = accounting_storage/slurmdbd";
    for name in ["sacct", "sacctmgr", "scontrol", "sinfo", "squeue", "sstat"] {
        let log_call = format!("echo \"{name} $* $SLURM_CLUSTERS\" >> slurm.log");
        home.install_script(
            name,
            &format!("{log_call}\n[ \"{name} $*\" != 'scontrol show config' ] || echo '{config}'"),
        );
    }
    let site = Site::start(home);
    let token = site.log_in("bob");
    let id_views = ["/jobs/2", "/running/2", "/advice/2", "/api/jobs/2", "/api/top/2", "/api/advise/2"];
    let list_views = ["/jobs", "/running", "/advice", "/usage", "/waste"];
    let api_views = ["/api/jobs", "/api/top", "/api/advise", "/api/usage", "/api/waste"];
    for view in id_views.iter().chain(&list_views).chain(&api_views) {
        for query in
            ["cluster=other", "cluster=all", "cluster=other&search=2", "clusters=other", "M=other", "user=-Mother"]
        {
            let (status, body) = site.server.fetch_text(&format!("{view}?{query}"), &token);
            assert!([200, 400, 404].contains(&status), "{view}?{query}: {status} {body}");
            assert!(!contains_recorded_peak(&body), "{view}?{query} returns the recording");
        }
    }
    for command in ["job", "jobs", "seff", "advise", "top --once"] {
        for arguments in ["2 -M other", "2 --cluster all", "2.other"] {
            let mut client = site.build_command("bob", &format!("{command} {arguments}"));
            let output = capture_output(client.env("SLURM_CLUSTERS", "other"));
            assert_eq!(output.exit_code, Some(1), "{command} {arguments}: {}", output.stderr);
            assert!(!contains_recorded_peak(&output.stdout), "{command} {arguments}: {}", output.stdout);
        }
    }
    let log = site.home.read_file("slurm.log");
    assert!(log.lines().any(|line| line.starts_with("sacct ") && line.contains(" 2")), "no lookup of job 2: {log}");
    let selects_cluster = |argument: &&str| {
        argument.contains("other") || ["-M", "-L", "--cluster", "--allclusters"].iter().any(|o| argument.starts_with(o))
    };
    assert_eq!(log.split_whitespace().find(selects_cluster), None);
}

#[test]
fn recording_of_another_owner_is_ignored() {
    let recording_home = TestHome::new();
    let recorded_job = record_pbs_job(&recording_home, "alice", "sleep 1");
    let start = recorded_job["start"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
    let node = format!("|{}|", recorded_job["node_list"].as_str().unwrap());
    let seconds = recorded_job["elapsed_seconds"].as_i64().unwrap() + 1;
    for (user, expected_source) in [("alice", "measured"), ("bob", "accounting")] {
        let home = TestHome::new();
        for file in list_files(&recording_home.get_path("store")) {
            home.write_file(file.strip_prefix(recording_home.get_path("")).unwrap(), std::fs::read(&file).unwrap());
        }
        let rows = format_sacct_rows("7", "early", user, start, seconds, 100).replace("|n1|", &node);
        home.write_file("jobs.txt", SACCT_HEADER.to_owned() + &rows).run_command("import jobs.txt").expect_success();
        let job = home.run_command("job 7 --offline --format json").parse_json();
        assert_eq!(json!([job["user"], job["memory_peak_source"]]), json!([user, expected_source]));
    }
}
