//! Users other than ADMIN, at each route. Key pairs are tested with the real clients.

use serde_json::{Value, json};

use super::{STATEMENTS, Server};
use crate::process::Scratch;

const SETUP: &str = "
    CREATE TABLE hidden AS SELECT 424242 AS k; CREATE DYNAMIC TABLE hidden_copy SCHEDULER = DISABLE AS SELECT k FROM hidden;
    ALTER ACCOUNT SET ACCESS_CONTROL = ENFORCE; CREATE USER ada PASSWORD = 'first'; CREATE ROLE airflow;
    CREATE USER robot TYPE = SERVICE; GRANT ROLE airflow TO USER robot;
    GRANT USAGE ON DATABASE snowmelt TO ROLE airflow; GRANT USAGE ON SCHEMA public TO ROLE airflow;
    GRANT OPERATE ON DYNAMIC TABLE hidden_copy TO ROLE airflow";

fn post(server: &Server, token: &str, path: &str, body: Value) -> super::Reply {
    server.send_as(token, "POST", path, body.to_string().as_bytes())
}

#[test]
fn a_user_with_no_grants_learns_nothing_at_any_route() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    server.rows(SETUP);
    let handle = server
        .submit("?requestId=one", json!({ "statement": "SELECT * FROM hidden" }))
        .json(200)["statementHandle"]
        .take();
    let handle = handle.as_str().unwrap();
    let log_in =
        |password| post(&server, "", "/api/token", json!({ "user": "ada", "password": password }));
    log_in("wrong").refuses(401, "Incorrect");
    let token = log_in("first").json(200)["token"].take();
    let token = token.as_str().unwrap();
    let run = |options: &str, text: &str| {
        post(&server, token, &format!("{STATEMENTS}{options}"), json!({ "statement": text }))
    };

    assert_eq!(
        run("?requestId=one", "SELECT CURRENT_USER(), CURRENT_ROLE()").json(200)["data"],
        json!([["ADA", "PUBLIC"]])
    );
    run("", "SELECT * FROM hidden").refuses(422, "does not exist or not authorized");
    run("", &format!("SELECT * FROM TABLE(RESULT_SCAN('{handle}'))"))
        .refuses(422, "none of this session");
    post(&server, token, STATEMENTS, json!({ "statement": "SELECT 1", "role": "AIRFLOW" }))
        .refuses(400, "not granted");
    server.send_as(token, "GET", &format!("{STATEMENTS}/{handle}"), b"").refuses(404, "unknown");
    server
        .send_as(token, "POST", &format!("{STATEMENTS}/{handle}/cancel"), b"")
        .refuses(404, "unknown");
    let refreshed =
        post(&server, token, "/api/refresh", json!({ "tables": ["hidden_copy"] })).json(200);
    assert_eq!((&refreshed["tables"], &refreshed["error"]["code"]), (&json!([]), &json!("002003")));
    assert!(server.get("/metrics").text().contains("HIDDEN"));
    assert!(!server.send_as(token, "GET", "/metrics", b"").text().contains("HIDDEN"));

    let login = post(
        &server,
        "",
        "/session/v1/login-request",
        json!({ "data": { "LOGIN_NAME": "Ada", "PASSWORD": "first" } }),
    )
    .json(200);
    let session = format!("Snowflake Token={}", login["data"]["token"]);
    for (method, path) in [
        ("GET", format!("/queries/{handle}/result")),
        ("GET", format!("/monitoring/queries/{handle}")),
        ("POST", format!("/queries/{handle}/abort-request")),
    ] {
        server.send(method, &path, &[("authorization", &session)], b"{}").refuses(200, "unknown");
    }
    server.rows("ALTER ACCOUNT SET ACCESS_CONTROL = OFF");
    run("", "SELECT 1").refuses(401, "no longer");
    log_in("first").refuses(401, "Incorrect");
}

#[test]
fn a_service_can_refresh_its_tables_and_do_nothing_else() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    server.rows(SETUP);
    let made = server
        .run("ALTER USER robot ADD PROGRAMMATIC ACCESS TOKEN nightly ROLE_RESTRICTION = 'airflow'")
        .json(200);
    server.get(made["statementStatusUrl"].as_str().unwrap()).refuses(404, "only once");
    let token = made["data"][0][1].as_str().unwrap();
    let refresh = || post(&server, token, "/api/refresh", json!({ "tables": ["hidden_copy"] }));
    server.rows("INSERT INTO hidden VALUES (1)");
    assert_eq!(refresh().json(200)["tables"][0]["inserted"], 1);
    for (statement, reason) in [
        ("SELECT * FROM hidden_copy", "must have SELECT"),
        ("DROP DYNAMIC TABLE hidden_copy", "must have OWNERSHIP"),
        ("USE ROLE PUBLIC", "not assigned"),
        ("ALTER USER ADD PAT another ROLE_RESTRICTION = 'airflow'", "cannot change"),
    ] {
        post(&server, token, STATEMENTS, json!({ "statement": statement })).refuses(422, reason);
    }
    server.rows("ALTER USER robot ROTATE PAT nightly EXPIRE_ROTATED_TOKEN_AFTER_HOURS = 0");
    refresh().refuses(401, "Programmatic access token is invalid");
}
