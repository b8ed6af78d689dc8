//! SQL reaches only the directories that the operator named.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::Server;
use crate::process::Scratch;

const OUTSIDE: &str = "outside the directories";

#[test]
fn no_path_leads_out_of_the_allowed_directories() {
    let scratch = Scratch::new();
    scratch.write("open/rows.csv", "1\n");
    scratch.write("open-not/secret.csv", "666\n");
    scratch.write("bucket/rows.csv", "2\n");
    symlink("../open-not", scratch.path("open/folder")).unwrap();
    symlink("../open-not/secret.csv", scratch.path("open/file.csv")).unwrap();
    symlink("../open-not", scratch.path("bucket/folder")).unwrap();
    scratch.write("open-not/a\tb", "");
    scratch.write("open/deep/empty.csv", "");
    symlink("../../open-not", scratch.path("open/deep/folder")).unwrap();
    let earlier = "CREATE TABLE t (n INT); CREATE STAGE old URL = 'file://open-not/'";
    scratch.run(&["run", "--db", "db", "-c", earlier]).exits(0);
    let server = Server::start(&scratch, &["--allow-dir", "open", "--map-url", "s3://b=bucket"]);
    server.rows("CREATE STAGE s URL = 'file://open/'; CREATE STAGE b URL = 's3://b/'");

    for statement in [
        "COPY INTO t FROM 'file://open-not/secret.csv'",
        "COPY INTO t FROM 'file://open-not/missing.csv'",
        "COPY INTO t FROM 'file://open/../open-not/secret.csv'",
        "COPY INTO t FROM 'file://open/missing/../../open-not/secret.csv'",
        "COPY INTO t FROM 'file://open/folder/secret.csv'",
        "COPY INTO t FROM 'file://open/file.csv'",
        "COPY INTO t FROM 'file://ope'",
        "COPY INTO t FROM 's3://b/folder/'",
        "COPY INTO t FROM @s FILES = ('file.csv')",
        "COPY INTO t FROM @s/folder/",
        "COPY INTO t FROM @old",
        "COPY INTO 'file://open-not/out' FROM (SELECT 1)",
        "COPY INTO @s/folder/out FROM (SELECT 1)",
        "CREATE STAGE new URL = 'file://open-not/'",
        "ALTER STAGE s SET URL = 'file://.'",
        "SELECT $1 FROM @b/folder/",
        "LIST @old",
        "REMOVE @s/folder/",
        "PUT file://open-not/secret.csv @~",
        "PUT 'file://open/f*.csv' @~",
        "PUT file://open/rows.csv @s/folder",
        "GET @s file://open/folder/",
    ] {
        let reply = server.run(statement);
        assert!(reply.text().contains(OUTSIDE), "{statement}: {}", reply.text());
    }
    server.run("COPY INTO t FROM @s/../open-not/").refuses(422, "not a path within a stage");
    assert_eq!(scratch.path("open-not").read_dir().unwrap().count(), 2);

    server.rows("COPY INTO t FROM @s; COPY INTO t FROM @b; COPY INTO @s/new/out FROM t");
    assert_eq!(server.rows("SELECT $1 FROM @s/new/ ORDER BY 1"), json!([["1"], ["2"]]));
}

#[test]
fn the_databases_own_files_are_out_of_reach() {
    let scratch = Scratch::new();
    scratch.write("rows.csv", "1\n");
    Server::start(&scratch, &[]).run("PUT file://rows.csv @~").refuses(422, OUTSIDE);
    let server = Server::start(&scratch, &["--allow-dir", "."]);
    server.rows("PUT file://rows.csv @~; CREATE STAGE s URL = 'file://./'");
    assert_eq!(server.rows("SELECT METADATA$FILENAME FROM @s"), json!([["rows.csv"]]));
    for statement in ["PUT file://db/server/password @~", "GET @~ file://db/server/", "LIST @s/db/"]
    {
        server.run(statement).refuses(422, OUTSIDE);
    }
}
