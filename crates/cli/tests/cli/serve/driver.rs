use serde_json::{Value, json};

use super::{ENDLESS, PASSWORD, Server};
use crate::process::Scratch;

const LOGIN: &str = "/session/v1/login-request";

pub struct Driver<'a> {
    server: &'a Server,
    authorization: String,
}

fn log_in(server: &Server, place: &str, user: &str, password: &str) -> Value {
    let body = json!({ "data": { "LOGIN_NAME": user, "PASSWORD": password } }).to_string();
    server.send("POST", &format!("{LOGIN}{place}"), &[], body.as_bytes()).json(200)
}

impl<'a> Driver<'a> {
    pub fn new(server: &'a Server) -> Self {
        let token = log_in(server, "", "admin", PASSWORD)["data"]["token"].take();
        Self { server, authorization: format!("Snowflake Token={token}") }
    }

    fn call(&self, method: &str, path: &str, body: Value) -> Value {
        let headers = [("authorization", &*self.authorization)];
        self.server.send(method, path, &headers, body.to_string().as_bytes()).json(200)
    }

    fn request(&self, id: &str, body: Value) -> Value {
        self.call("POST", &format!("/queries/v1/query-request?requestId={id}"), body)
    }

    pub fn query(&self, text: &str) -> Value {
        self.call("POST", "/queries/v1/query-request", json!({ "sqlText": text }))
    }

    #[track_caller]
    pub fn data(&self, text: &str) -> Value {
        let mut answer = self.query(text);
        assert_eq!(answer["success"], true, "{answer}");
        answer["data"].take()
    }
}

#[test]
fn a_session_lasts_from_login_to_logout() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    assert_eq!(log_in(&server, "", "admin", "wrong")["code"], "390100");
    assert_eq!(log_in(&server, "", "guest", PASSWORD)["code"], "390100");
    let placed =
        log_in(&server, "?databaseName=db&schemaName=%22s%22&warehouse=a-b", "ADMIN", PASSWORD);
    let names = json!({ "databaseName": "DB", "schemaName": "s", "warehouseName": "a-b", "roleName": "ACCOUNTADMIN" });
    assert_eq!(placed["data"]["sessionInfo"], names);

    let driver = Driver::new(&server);
    driver.data("CREATE TABLE t (n INT)");
    let changed = driver.data("ALTER SESSION SET autocommit=False");
    assert_eq!(changed["parameters"][0], json!({ "name": "AUTOCOMMIT", "value": false }));
    assert_eq!(driver.data("INSERT OVERWRITE INTO t VALUES (1)")["statementTypeId"], 0x3100);
    driver.call("POST", "/session?delete=true", json!({}));
    assert_eq!(driver.query("COMMIT")["code"], "390111");
    // The lock is free, and the row is gone.
    assert_eq!(server.rows("DELETE FROM t"), json!([["0"]]));
}

#[test]
fn a_resent_request_joins_the_first() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    let driver = Driver::new(&server);
    driver.data("CREATE TABLE t (n INT)");
    let insert = |id| driver.request(id, json!({ "sqlText": "INSERT INTO t VALUES (1)" }));
    let answers = std::thread::scope(|threads| {
        [(); 8].map(|()| threads.spawn(|| insert("a"))).map(|thread| thread.join().unwrap())
    });
    assert!(answers.iter().all(|answer| *answer == answers[0]));
    let id = &insert("b")["data"]["queryId"];
    assert_eq!(
        driver.data("SELECT COUNT(*), LAST_QUERY_ID() FROM t")["rowset"],
        json!([["2", id]])
    );
}

#[test]
fn describing_changes_nothing() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    let driver = Driver::new(&server);
    driver.data("CREATE TABLE t AS SELECT 1.5 AS n");
    let describe =
        |text: &str| driver.request(&text[..4], json!({ "sqlText": text, "describeOnly": true }));
    assert_eq!(describe("INSERT INTO t VALUES (?)")["data"]["arrayBindSupported"], true);
    assert_eq!(describe("DROP TABLE t")["success"], true);
    let query = describe("SELECT n FROM t WHERE n > ?")["data"].take();
    assert_eq!([&query["rowtype"][0]["scale"], &query["total"]], [1, 0]);
    assert_eq!(driver.data("SELECT * FROM t")["rowset"], json!([["1.5"]]));
}

#[test]
fn statements_of_a_session_run_in_order_and_can_be_aborted() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    let driver = Driver::new(&server);
    let start = |id, text| {
        let answer = driver.request(id, json!({ "sqlText": text, "asyncExec": true }));
        answer["data"]["queryId"].as_str().unwrap().to_owned()
    };
    let endless = start("a", ENDLESS);
    let second = start("b", "SET n = 1");
    start("c", "SET n = $n + 1");
    let status = |id| driver.call("GET", &format!("/monitoring/queries//{id}"), json!({}));
    assert_eq!(status(&second)["data"]["queries"][0]["status"], "RUNNING");
    driver.call("POST", "/queries/v1/abort-request?requestId=new", json!({ "requestId": "a" }));
    assert_eq!(driver.data("SELECT $n")["rowset"], json!([["2"]]));
    assert_eq!(
        driver.call("GET", &format!("/queries/{endless}/result"), json!({}))["code"],
        "000604"
    );
    assert_eq!(status(&second)["data"]["queries"][0]["status"], "SUCCESS");
}

#[test]
fn pages_need_their_key() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    let query =
        "SELECT REPEAT('x', 500) || value FROM TABLE(FLATTEN(ARRAY_GENERATE_RANGE(0, 2000)))";
    let data = Driver::new(&server).data(query);
    let url = data["chunks"][0]["url"].as_str().unwrap();
    let (name, key) = data["chunkHeaders"].as_object().unwrap().iter().next().unwrap();
    server.send("GET", url, &[], b"").refuses(404, "unknown");
    server.send("GET", url, &[(name, "guess")], b"").refuses(404, "unknown");
    let page = server.send("GET", url, &[(name, key.as_str().unwrap())], b"").text();
    let rows: Vec<Value> = serde_json::from_str(&format!("[{page}]")).unwrap();
    assert_eq!(rows.len() + data["rowset"].as_array().unwrap().len(), 2000);
}

#[test]
fn put_takes_the_drivers_file_and_never_the_servers() {
    let scratch = Scratch::new();
    scratch.write("in/rows.csv", "666\n");
    let server = Server::start(&scratch, &["--allow-dir", "in", "--max-upload", "100"]);
    let driver = Driver::new(&server);
    let put = |options: &str, contents: &[u8]| {
        let data = driver.data(&format!("PUT file://in/rows.csv @~ {options}"));
        server.send("PUT", data["stageInfo"]["presignedUrl"].as_str().unwrap(), &[], contents)
    };
    assert_eq!([put("", b"1\n").status, put("", b"1\n").status], [200, 200]);
    put("", b"2\n").refuses(409, "OVERWRITE");
    put("OVERWRITE = TRUE", &[b'3'; 101]).refuses(413, "limit of 100");
    assert_eq!(server.rows("SELECT $1 FROM @~/rows.csv"), json!([["1"]]));
    assert_eq!(put("OVERWRITE = TRUE", b"2\n").status, 200);
    assert_eq!(server.rows("SELECT $1 FROM @~"), json!([["2"]]));

    server.send("PUT", "/uploads/guess", &[], b"4\n").refuses(404, "No upload");
    for refused in [
        "EXECUTE IMMEDIATE 'GET @~ file://in/'",
        "EXECUTE IMMEDIATE 'PUT file://in/rows.csv @~'",
        "PUT 'file://in/*' @~",
    ] {
        assert_eq!(driver.query(refused)["code"], "000002", "{refused}");
    }
}

#[test]
fn no_statement_takes_the_place_of_another() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    let driver = Driver::new(&server);
    let [one, other] =
        [1, 2].map(|n| driver.request("", json!({ "sqlText": format!("SELECT {n}") })));
    assert_ne!(one["data"]["queryId"], other["data"]["queryId"]);
    for (kind, value) in [("FIXED", json!([])), ("TIMESTAMP_TZ", json!("0 -2147482208"))] {
        let bindings = json!({ "1": { "type": kind, "value": value } });
        let failed = driver.request("", json!({ "sqlText": "SELECT ?", "bindings": bindings }));
        assert!(
            failed["success"] == false && failed["data"]["queryId"] != other["data"]["queryId"],
            "{failed}"
        );
    }
}

#[test]
fn describes_parameters_and_columns_as_jdbc_reads_them() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    let driver = Driver::new(&server);
    driver.data("CREATE TABLE t (n INT NOT NULL, s STRING)");
    let body = json!({ "sqlText": "SELECT n, s FROM t WHERE n IN (?, ?)", "describeOnly": true });
    let data = &driver.request("a", body)["data"];
    assert_eq!([&data["version"], &data["numberOfBinds"]], [1, 2]);
    assert_eq!(data["metaDataOfBinds"].as_array().unwrap().len(), 2);
    assert_eq!([&data["rowtype"][0]["nullable"], &data["rowtype"][1]["nullable"]], [false, true]);

    driver.data("INSERT INTO t (n) VALUES (1), (2), (3)");
    driver.data("ALTER SESSION SET rows_per_resultset = 2, JDBC_QUERY_RESULT_FORMAT = 'JSON'");
    assert_eq!(driver.data("SELECT n FROM t ORDER BY n")["rowset"], json!([["1"], ["2"]]));
}

#[test]
fn an_upload_fails_if_its_stage_was_replaced() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    let driver = Driver::new(&server);
    driver.data("CREATE STAGE s");
    let url = driver.data("PUT file://a.csv @s")["stageInfo"]["presignedUrl"].take();
    let url = url.as_str().unwrap();
    driver.data("CREATE OR REPLACE STAGE s");
    let reply = server.send("PUT", &url[url.find("/uploads").unwrap()..], &[], b"1\n");
    assert!(reply.status >= 400 && reply.text().contains("replaced"), "{}", reply.text());
    assert_eq!(server.rows("LIST @s"), json!([]));
}
