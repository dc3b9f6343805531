//! Prometheus and VictoriaMetrics, which scrape the agents or hold synthetic series of other exporters.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::harness::lab::{ALICE, LAB_DIRECTORY, ROOT};
use crate::harness::site::Site;
use crate::support::{assert_mib, assert_near};

const TOKEN: &str = "a-token-for-the-metrics-of-this-lab";
const PROMETHEUS_URL: &str = "http://127.0.0.1:9090";
const VICTORIA_METRICS_URL: &str = "http://127.0.0.1:8428";
const DATABASE_URLS: [&str; 2] = [PROMETHEUS_URL, VICTORIA_METRICS_URL];
const START_PROMETHEUS: &str = "setsid -f prometheus --config.file scrape.yml --storage.tsdb.path prometheus \
    --web.listen-address 127.0.0.1:9090 </dev/null &>prometheus.log";

/// Starts both databases on the head node. They scrape `targets` every second.
fn start_databases(targets: &[&str]) {
    let config = json!({
        "global": {"scrape_interval": "1s"},
        "scrape_configs": [{
            "job_name": "nodes",
            "bearer_token": TOKEN,
            "static_configs": [{"targets": targets, "labels": {"cluster": "lab"}}],
        }],
    });
    let script = format!(
        "rm -rf /run/metrics; mkdir /run/metrics; cd /run/metrics; echo '{config}' >scrape.yml
        {START_PROMETHEUS}
        setsid -f victoria-metrics -promscrape.config scrape.yml -storageDataPath victoria \
            -httpListenAddr 127.0.0.1:8428 -search.latencyOffset 1s </dev/null &>victoria.log"
    );
    ROOT.run_script(&script).expect_success();
    ROOT.wait_for_success(&format!("curl -f {PROMETHEUS_URL}/-/ready && curl -f {VICTORIA_METRICS_URL}/health"));
}

/// Waits until `query` matches exactly `series_count` series at each of `urls`.
#[track_caller]
fn wait_for_series(urls: &[&str], query: &str, series_count: usize) {
    for url in urls {
        ROOT.wait_for_success(&format!(
            "curl -s {VICTORIA_METRICS_URL}/internal/force_flush
            curl -s {url}/api/v1/query -d nocache=1 --data-urlencode 'query=count({query})' | grep -F '\"{series_count}\"]'"
        ));
    }
}

#[track_caller]
fn query_job_from(url: &str, arguments: &str) -> Value {
    let output = ALICE.run_script(&format!("jobmeter {arguments} --prometheus {url} --format json"));
    assert_eq!(output.stderr, "");
    output.parse_json()
}

/// Asserts that each query of the Grafana dashboard has a result, except those for GPUs, which the lab lacks.
fn assert_grafana_queries_match(job_id: &str) {
    let dashboard: Value = serde_json::from_str(include_str!("../../packaging/grafana.json")).unwrap();
    for target in dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let template = target["expr"].as_str().unwrap();
        let query = template.replace("$jobid", job_id).replace("$cluster", "lab").replace("$__rate_interval", "4s");
        let range = "-d start=$(date +%s -d '-3 min') -d end=$(date +%s) -d step=1";
        let script = format!("curl -s {PROMETHEUS_URL}/api/v1/query_range {range} --data-urlencode 'query={query}'");
        let response = ROOT.run_script(&script).parse_json();
        assert_eq!(response["data"]["result"].as_array().unwrap().is_empty(), query.contains("nvidia"), "{query}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn job_is_read_back_from_the_metrics_that_agents_export() {
    let site = Site::with_config(
        "allow_unencrypted = true\n[agent.metrics]\nlisten = '0.0.0.0:9306'\ntoken_file = '/etc/jobmeter/token'",
    );
    ROOT.run_script(&format!("umask 077; echo {TOKEN} > /etc/jobmeter/token")).expect_success();
    site.start_agents();
    start_databases(&["cn01:9306", "cn02:9306", "cn03:9306"]);
    wait_for_series(&DATABASE_URLS, "up == 1", 3);

    let script = "srun work hold 200 burn 2 pause; work hold 700; work pause sleep 3";
    let job_id = ALICE.run_job_until_pause("-N2 -n2 -w cn01,cn02 --mem=900", script, 2);
    wait_for_series(&DATABASE_URLS, &format!("cgroup_cpu_total_seconds{{jobid=\"{job_id}\"}} > 1.95"), 2);
    let script = format!("curl -sf -H 'authorization: Bearer {TOKEN}' cn02:9306/metrics");
    let exposition = ROOT.run_script(&script).expect_success();
    for expected in [
        &format!("cgroup_cpus{{jobid=\"{job_id}\",step=\"\",task=\"\",hostname=\"cn02\"}} 1"),
        "cgroup_memory_rss_bytes{",
        "} 20001",
    ] {
        assert!(exposition.contains(expected), "{expected} is missing from {exposition}");
    }
    assert_eq!(ALICE.run_script("curl -s -o /dev/null -w '%{http_code}' cn02:9306/metrics").expect_success(), "401");
    ALICE.resume_job(&job_id);
    ALICE.wait_for_pause(&job_id, 1);
    wait_for_series(&DATABASE_URLS, &format!("jobmeter_memory_peak_bytes{{jobid=\"{job_id}\"}} > 7e8"), 1);
    ALICE.finish_job(&job_id);
    wait_for_series(&DATABASE_URLS, &format!("timestamp(up) > {}", jiff::Timestamp::now().as_second() + 1), 3);

    for url in DATABASE_URLS {
        let job = query_job_from(url, &job_id);
        assert_eq!(job["memory_peak_source"], "measured", "{url}");
        assert_eq!(job["memory_peak_at_most_bytes"], Value::Null, "{url}");
        assert_mib(&job["nodes"][0]["memory_peak_bytes"], 700.0);
        assert_mib(&job["nodes"][1]["memory_peak_bytes"], 200.0);
        assert_near(&job["nodes"][1]["cpu_seconds"], 2.0, 0.25);
        let report = ALICE.run_script(&format!("jobmeter {job_id} --prometheus {url}")).expect_success();
        assert!(report.contains("Memory │"), "{report}");
    }
    assert_grafana_queries_match(&job_id);
    let warning = ALICE.run_script(&format!("jobmeter {job_id} --prometheus http://127.0.0.1:9")).stderr;
    assert!(warning.contains("without Prometheus"), "{warning}");
}

const CEEMS_DURATION_SECONDS: i64 = 10_800;
const CEEMS_INTERVAL_SECONDS: i64 = 30;

/// A synthetic metric of the CEEMS or DCGM exporter.
struct CeemsMetric {
    name: &'static str,
    /// `NODE` stands for the node's name.
    labels: &'static str,
    /// Maps the seconds since the job's start to the value.
    compute_value: fn(f64) -> f64,
}

const CEEMS_METRICS: [CeemsMetric; 5] = [
    CeemsMetric {
        name: "ceems_compute_unit_cpu_user_seconds_total",
        labels: r#"uuid="77""#,
        compute_value: |second| 1.5 * second,
    },
    CeemsMetric {
        name: "ceems_compute_unit_cpu_system_seconds_total",
        labels: r#"uuid="77""#,
        compute_value: |second| 0.5 * second,
    },
    CeemsMetric {
        name: "ceems_compute_unit_memory_rss_bytes",
        labels: r#"uuid="77""#,
        compute_value: |second| if second == 3030.0 { 8e9 } else { 1e9 },
    },
    CeemsMetric {
        name: "ceems_compute_unit_gpu_index_flag",
        labels: r#"uuid="77",index="0",gpuuuid="GPU-NODE",gpuiid="""#,
        compute_value: |_| 1.0,
    },
    CeemsMetric { name: "DCGM_FI_DEV_GPU_UTIL", labels: r#"gpuuuid="GPU-NODE",gpuiid="""#, compute_value: |_| 40.0 },
];

/// Returns the series of job 77 on the nodes g1 and g2, in the OpenMetrics format.
fn generate_ceems_series(start_time: i64) -> String {
    let mut text = String::new();
    for CeemsMetric { name, labels, compute_value } in CEEMS_METRICS {
        for node in ["g1", "g2"] {
            let labels = labels.replace("NODE", node);
            for second in (CEEMS_INTERVAL_SECONDS..=CEEMS_DURATION_SECONDS).step_by(CEEMS_INTERVAL_SECONDS as usize) {
                let value = compute_value(second as f64);
                writeln!(text, "{name}{{hostname=\"{node}\",{labels}}} {value} {}", start_time + second).unwrap();
            }
        }
    }
    text + "# EOF\n"
}

#[test]
#[ignore = "needs the lab"]
fn job_is_read_from_ceems_series() {
    let _site = Site::with_config("");
    let start_time = jiff::Timestamp::now().as_second() - 86_400;
    std::fs::write(LAB_DIRECTORY.join("home/root/ceems.txt"), generate_ceems_series(start_time)).unwrap();
    start_databases(&[]);
    let import_script = format!(
        "pkill -x prometheus; while pgrep -x prometheus; do sleep 0.1; done; cd /run/metrics
        promtool tsdb create-blocks-from openmetrics ~/ceems.txt prometheus
        {START_PROMETHEUS}
        sed '/^#/d; s/$/000/' ~/ceems.txt | curl -f --data-binary @- {VICTORIA_METRICS_URL}/api/v1/import/prometheus"
    );
    ROOT.run_script(&import_script).expect_success();
    let sample_count = CEEMS_DURATION_SECONDS / CEEMS_INTERVAL_SECONDS;
    for metric in CEEMS_METRICS {
        wait_for_series(&DATABASE_URLS, &format!("count_over_time({}[2d]) == {sample_count}", metric.name), 2);
    }

    for url in DATABASE_URLS {
        let query_job = |node_list: &str, tres: &str| {
            let header = "JobID|State|Start|End|AllocCPUS|NodeList|AllocTRES";
            let row = format!("77|COMPLETED|{start_time}|{}|8|{node_list}|{tres}", start_time + CEEMS_DURATION_SECONDS);
            ALICE.run_script(&format!("printf '%s\\n' '{header}' '{row}' >ceems-job.txt")).expect_success();
            query_job_from(url, "77 --from ceems-job.txt")
        };
        let small_job = query_job("g[1-2]", "gres/gpu=2");
        let large_job = query_job("g[1-1000]", "cpu=8");
        for node in [&small_job["nodes"][1], &large_job["nodes"][1]] {
            assert_eq!(
                json!([node["cpu_seconds"], node["memory_peak_bytes"]]),
                json!([21_600.0, 8_000_000_000u64]),
                "{url}"
            );
        }
        assert_eq!(
            json!([small_job["cpu_efficiency"], small_job["memory_peak_bytes"], small_job["gpu_utilization"]]),
            json!([0.5, 16_000_000_000u64, 0.4]),
            "{url}"
        );
    }
}

/// The lab's Slurm has no SLUIDs, so a mock `sacct` adds one, and the series are synthetic.
#[test]
#[ignore = "needs the lab"]
fn series_labeled_with_a_sluid_are_found() {
    const SLUID: &str = "s8FXKTA79XAR00";
    let _site = Site::with_config("");
    start_databases(&[]);
    let job_id = ALICE.run_job("--mem=100", "sleep 5");
    for metric in ["cgroup_cpu_total_seconds", "cgroup_memory_rss_bytes"] {
        let import_script = format!(
            r#"start=$(SLURM_TIME_FORMAT=%s sacct -nXP -j {job_id} -o start)
            for second in 1 2 3; do echo "{metric}{{jobid=\"{SLUID}\"}} $((second * 10)) $((start + second))000"; done |
                curl -f --data-binary @- {VICTORIA_METRICS_URL}/api/v1/import/prometheus"#
        );
        ROOT.run_script(&import_script).expect_success();
        wait_for_series(&[VICTORIA_METRICS_URL], &format!("count_over_time({metric}[1h]) == 3"), 1);
    }
    let mock_script = format!(
        r#"[[ $* = *OriginalSLUID* ]] || {{ real "$@"; exit; }}; real "${{@/,OriginalSLUID}}" | sed 's/$/|{SLUID}/'"#
    );
    let command = format!("jobmeter {job_id} --prometheus {VICTORIA_METRICS_URL} --format json");
    let job = ALICE.run_with_mock_sacct(&mock_script, &command).parse_json();
    assert_eq!(json!([job["memory_peak_source"], job["memory_peak_bytes"]]), json!(["measured", 30]));
    assert_ne!(ALICE.run_script(&command).parse_json()["memory_peak_source"], "measured");
}
