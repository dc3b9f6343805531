//! The personal dashboard.

use serde_json::json;

use crate::harness::{BASE_TIME, SACCT_HEADER, Server, TestHome, format_sacct_rows};
use crate::support::collect_field;

/// Serves 250 single jobs and an array of 30 tasks. Returns the server and its token.
fn start_dashboard(home: &TestHome) -> (Server, String) {
    let single_jobs = (1..=250)
        .map(|id| format_sacct_rows(&id.to_string(), &format!("run{id}"), "ann", BASE_TIME + 60 * id, 3600, 100));
    let tasks = (0..30)
        .map(|index| format_sacct_rows(&format!("300_{index}"), "sweep", "ben", BASE_TIME + 60 * 151, 3600, 100));
    home.write_file("jobs.txt", single_jobs.chain(tasks).fold(SACCT_HEADER.to_owned(), |input, rows| input + &rows))
        .run_command("import jobs.txt")
        .expect_success();
    let server = Server::start(&mut home.build_command("serve"));
    let token = server.get_token().to_owned();
    (server, token)
}

#[test]
fn api_matches_command_output_and_requires_token() {
    let home = TestHome::new();
    let (server, token) = start_dashboard(&home);
    assert!(server.url.starts_with("http://127.0.0.1:"));
    for (path, command) in [
        ("/api/jobs", "jobs --all-users --since 2025-01-01"),
        ("/api/jobs?user=ben&state=CD", "jobs --user ben --since 2025-01-01"),
        ("/api/jobs/7", "job 7"),
        ("/api/jobs/300_2", "job 300_2"),
        ("/api/usage?by=user&per=hour&tz=Asia/Kolkata", "usage --by user --per hour --tz Asia/Kolkata"),
        ("/api/waste", "waste"),
        ("/api/advise/300", "advise 300"),
    ] {
        assert_eq!(
            server.fetch_json(path, &token),
            home.run_command(&format!("{command} --format json")).parse_json(),
            "{path}"
        );
        assert_eq!([server.fetch_text(path, "").0, server.fetch_text(path, &token[1..]).0], [401; 2], "{path}");
    }
    let first_response = server.send_request(&format!("/?token={token}"), &[]);
    let cookie = first_response.headers()["set-cookie"].to_str().unwrap();
    assert!(cookie.contains("HttpOnly"));
    assert_eq!(server.send_request("/usage", &[("cookie", cookie.split(';').next().unwrap())]).status(), 200);
}

#[test]
fn query_parameters_cannot_access_files() {
    let home = TestHome::new();
    let (server, token) = start_dashboard(&home);
    for path in [
        "/api/jobs?from=jobs.txt",
        "/api/jobs?output=x",
        "/api/usage?groups=jobs.txt",
        "/api/waste?letters=x",
        "/advice?script=jobs.txt",
        "/jobs?since=never",
    ] {
        assert_eq!(server.fetch_text(path, &token).0, 400, "{path}");
    }
    for path in ["/api/jobs/999", "/jobs/..%2Fjobs.txt", "/api/jobs/--from=jobs.txt", "/nothing"] {
        assert_eq!(server.fetch_text(path, &token).0, 404, "{path}");
    }
    assert_eq!(collect_field(&server.fetch_json("/api/jobs?name=--output%3Dx", &token), "id"), json!([]));
    assert!(!home.get_path("x").exists());
    assert!(home.run_command("serve --listen 0.0.0.0:0").expect_failure(1).contains("allow_unencrypted"));
}

#[test]
fn history_pagination_lists_each_job_once_and_does_not_split_array() {
    let home = TestHome::new();
    let (server, token) = start_dashboard(&home);
    let mut next_path = Some("/jobs".to_owned());
    let mut row_ids = Vec::new();
    while let Some(path) = next_path {
        let page = server.fetch_text(&path, &token).1;
        row_ids.extend(
            page.split("<td><a href=\"/jobs/").skip(1).map(|rest| rest.split(['>', '<']).nth(1).unwrap().to_owned()),
        );
        next_path = page
            .split_once("\">Older jobs")
            .map(|(before, _)| before.rsplit('"').next().unwrap().replace("&amp;", "&"));
    }
    let mut expected: Vec<String> = (1..=250).rev().map(|id| id.to_string()).collect();
    expected.insert(99, "300_[×30]".into());
    assert_eq!(row_ids, expected);
}
